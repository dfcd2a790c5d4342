"""The parts of the OpenAPI document that FastAPI cannot see, because routes read their own bodies."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from directsem.estimators.registry import ESTIMATORS
from directsem.schema.recoding import Recoding
from directsem_service.bodies import JOB_BODIES, CheckBody, Named
from directsem_service.problems import Problem
from directsem_service.tokens import TokenOptions

_REFERENCE = "#/components/schemas/{model}"
_MODEL = "trust =~ t1 + t2 + t3\nloyal ~ trust"
_POPULATION = "A =~ 0.8*a1 + 0.7*a2 + 0.7*a3\nB =~ 0.8*b1 + 0.7*b2 + 0.7*b3\nB ~ 0.3*A"
_DATA = {
    "t1": [2, 4, 3, 5, 1, 4, 2, 5, 3, 1, 4, 3],
    "t2": [2, 5, 3, 4, 2, 4, 1, 5, 2, 1, 3, 4],
    "t3": [3, 4, 2, 5, 1, 5, 2, 4, 3, 2, 4, 3],
    "loyal": [2, 4, 4, 5, 2, 3, 1, 4, 3, 2, 5, 2],
}
_JOBS = {
    "fit": {"model": _MODEL, "data": _DATA},
    "bootstrap": {"model": _MODEL, "data": _DATA, "estimator": "ridge", "bootstrap": {"draws": 2000}},
    "compare": {"kind": "compare", "model": _MODEL, "data": _DATA, "estimators": ["2sls", "ridge"]},
    "simulate": {"kind": "simulate", "population": _POPULATION, "standardized": True, "n": [100, 400]},
}


def _reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": _REFERENCE.format(model=model.__name__)}


def _body(schema: dict[str, Any], examples: dict[str, Any], **others: Any) -> dict[str, Any]:
    json = {"schema": schema, "examples": {name: {"value": value} for name, value in examples.items()}}
    return {"requestBody": {"required": True, "content": {"application/json": json, **others}}}


_FILE = {"type": "string", "format": "binary"}
JOB_BODY = _body({"anyOf": [_reference(model) for model in JOB_BODIES.values()]}, _JOBS)
CHECK_BODY = _body(_reference(CheckBody), {"syntax": {"model": _MODEL}})
TOKEN_BODY = _body(_reference(TokenOptions), {"plain": {"name": "KoboToolbox"}})
NAME_BODY = _body(_reference(Named), {"plain": {"name": "Trust and loyalty, wave 1"}})
RECODING_BODY = _body(_reference(Recoding), {"reversal": {"columns": {"t2": {"reverse": [1, 5]}}}})
UPLOAD_BODY = _body(
    {"description": "Columns by name, or a list of rows.", "type": ["object", "array"]},
    {"columns": _DATA},
    **{
        "application/octet-stream": {"schema": _FILE},
        "application/x-www-form-urlencoded": {"schema": {"type": "object"}},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
        },
    },
)


def _with_estimators(node: Any) -> Any:
    """Lists the registry's names wherever a schema takes an estimator."""
    if isinstance(node, list):
        return [_with_estimators(each) for each in node]
    if not isinstance(node, dict):
        return node
    if node.get("format") == "estimator":
        return {"type": "string", "enum": list(ESTIMATORS)}
    return {key: _with_estimators(value) for key, value in node.items()}


def complete(document: dict[str, Any]) -> dict[str, Any]:
    models: list[type[BaseModel]] = [*JOB_BODIES.values(), CheckBody, TokenOptions, Named, Recoding, Problem]
    _, schemas = models_json_schema([(model, "validation") for model in models], ref_template=_REFERENCE)
    known = document["components"]["schemas"]
    # A dataset gives back its recoding as it took it.
    shared = known.keys() & schemas["$defs"].keys() - {"Recoding", "ColumnRecoding", "RowFilter"}
    assert not shared, "A request and a result have a class of the same name."
    schemas = dict(sorted((known | _with_estimators(schemas["$defs"])).items()))
    return document | {"components": document["components"] | {"schemas": schemas}}
