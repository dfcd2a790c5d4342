"""Writes engine/directsem/library/options.py: the requests' fields as keywords that type checkers can see."""

import subprocess
import sys
import textwrap
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from directsem.estimators.registry import ESTIMATORS
from directsem.files import ImportOptions
from directsem.schema.base import Strict
from directsem.schema.request import (
    CompareRequest,
    EstimatorName,
    FitRequest,
    InvarianceRequest,
    ModelOptions,
    StudyRequest,
)

FILE = Path(__file__).parents[1] / "engine/directsem/library/options.py"
KEYWORDS: dict[str, tuple[type[BaseModel], set[str]]] = {
    "FitOptions": (FitRequest, {"kind", "model"}),
    "CompareOptions": (CompareRequest, {"kind", "model"}),
    "InvarianceOptions": (InvarianceRequest, {"kind", "model"}),
    "StudyOptions": (StudyRequest, {"kind", "population"}),
    "CheckOptions": (ModelOptions, set()),
    "ReadOptions": (ImportOptions, set()),
}
"""Each function's request, and the fields that are not among its keywords."""
HEAD = '''"""The library's keywords. `make generated` writes this file from the requests: do not edit it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Required, TypedDict
'''


class Module:
    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.classes: dict[str, str] = {}

    def spelled(self, annotation: Any) -> str:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if annotation == EstimatorName:
            return f"Literal{list(ESTIMATORS)}"
        if origin is Annotated:
            return self.spelled(arguments[0])
        if origin is Literal:
            return f"Literal{list(arguments)}"
        if origin in (Union, UnionType):
            return " | ".join(map(self.spelled, arguments))
        if origin:
            # A string is a sequence of strings, and would pass for a list of names.
            kind = "list" if arguments == (str,) else {list: "Sequence", dict: "Mapping"}.get(origin)
            return f"{kind or origin.__name__}[{', '.join(map(self.spelled, arguments))}]"
        if issubclass(annotation, BaseModel):
            name = annotation.__name__
            self.imports.add(f"from {annotation.__module__} import {name}")
            self.declare(f"{name}Dict", annotation, set())
            return f"{name}Dict | {name}"
        return "None" if annotation is NoneType else str(annotation.__name__)

    def declare(self, name: str, schema: type[BaseModel], without: set[str]) -> None:
        parent, base, inherited = schema.__bases__[0], "TypedDict", set[str]()
        if issubclass(parent, Strict) and parent.model_fields:
            base, inherited = f"{parent.__name__}Dict", set(parent.model_fields)
            self.declare(base, parent, without)
        lines = [f"class {name}({base}, total=False):"]
        for key, field in schema.model_fields.items():
            if key not in without | inherited:
                spelled = self.spelled(field.annotation)
                lines.append(f"    {key}: {f'Required[{spelled}]' if field.is_required() else spelled}")
                if field.description:
                    lines.append(
                        f'    """{textwrap.fill(field.description, 98, subsequent_indent="    ")}"""'
                    )
        self.classes[name] = "\n".join(lines)


def source() -> str:
    module = Module()
    for name, (schema, without) in KEYWORDS.items():
        module.declare(name, schema, without)
    text = "\n".join([HEAD, *sorted(module.imports), *module.classes.values()])
    for tidy in (["check", "--quiet", "--select", "I,F401", "--fix"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *tidy, "--stdin-filename", str(FILE)]
        text = subprocess.run(ruff, input=text, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    return text


if __name__ == "__main__":
    FILE.write_text(source(), "utf-8")
