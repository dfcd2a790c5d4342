"""The library's entry points. Their options are those of a request to the service."""

import inspect
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack, cast

from pydantic import BaseModel, ValidationError

from directsem.data.columns import columns_from
from directsem.errors import DirectSEMError
from directsem.files import Imported, ImportLimits, ImportOptions, read_file
from directsem.jobs.check import explain
from directsem.jobs.planning import needed_columns
from directsem.library import running
from directsem.library.options import (
    CheckOptions,
    CompareOptions,
    FitOptions,
    InvarianceOptions,
    ReadOptions,
    StudyOptions,
)
from directsem.library.results import Comparison, Fit, Invariance, Source, Study
from directsem.limits import DEFAULT_LIMITS, Limits
from directsem.schema.check import ModelCheck
from directsem.schema.model import ModelSpec
from directsem.schema.request import (
    CompareRequest,
    FitRequest,
    InvarianceRequest,
    ModelOptions,
    Request,
    StudyRequest,
)
from directsem.schema.results import FitResult
from directsem.studies.from_fit import study_of

Model = str | ModelSpec | dict[str, Any]


_WITH_DRAWS = {("bootstrap",), ("bollen_stine",), ("cutoffs",), ("permutations",)}


def _validated[Schema: BaseModel](schema: type[Schema], fields: Mapping[str, Any]) -> Schema:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, e['loc']))}: {e['msg']}".removeprefix(": Value error, ")
            + ', such as {"draws": 1000}' * (e["loc"] in _WITH_DRAWS)
            for e in error.errors()
        )
        raise DirectSEMError("invalid_request", "; ".join(problems)) from None


def _with_keywords[Function: Callable[..., Any]](options: type) -> Callable[[Function], Function]:
    """Spells out `**options` in a function's signature, which is what `help` and notebooks go by."""

    def spell_out(function: Function) -> Function:
        signature = inspect.signature(function)
        keywords = (
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=...)
            for name in options.__annotations__
        )
        *own, _ = signature.parameters.values()
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *keywords])
        return function

    return spell_out


@_with_keywords(ReadOptions)
def read(
    path: str | PathLike[str], *, limits: ImportLimits | None = None, **options: Unpack[ReadOptions]
) -> Imported:
    """Reads a survey file of any supported format, with the options of an upload, such as `sheet=`."""
    return read_file(Path(path).expanduser(), _validated(ImportOptions, options), limits or ImportLimits())


def _source(data: Any) -> Source:
    if isinstance(data, str | PathLike):
        imported = read(data)
        # The caller never sees what `read` returned, and must still learn of rows that were left out.
        for note in imported.notes:
            logging.getLogger("directsem").warning("Note: %s", note)
        return Source(origin=f"the file {Path(data).name}", notes=imported.notes, columns=imported)
    if isinstance(data, Imported):
        return Source(notes=data.notes, columns=data)
    return Source(columns=None if data is None else columns_from(data))


def _run(request: Request, data: Any, limits: Limits, progress: bool | None) -> Any:
    stated = request.model_dump(mode="json", exclude_unset=True)
    stated |= {} if request.kind == "fit" else {"kind": request.kind}
    return running.run(request, replace(_source(data), request=stated), limits, progress)


@_with_keywords(FitOptions)
def fit(
    model: Model,
    data: Any = None,
    *,
    limits: Limits = DEFAULT_LIMITS,
    progress: bool | None = None,
    **options: Unpack[FitOptions],
) -> Fit:
    """Fits a model to a file, a data frame, a mapping of columns or a list of rows, or to `moments=`.

    Long work shows its progress in a terminal or a notebook, unless `progress` is False.
    """
    return cast(Fit, _run(_validated(FitRequest, {"model": model, **options}), data, limits, progress))


@_with_keywords(CompareOptions)
def compare(
    model: Model | None = None,
    data: Any = None,
    *,
    limits: Limits = DEFAULT_LIMITS,
    progress: bool | None = None,
    **options: Unpack[CompareOptions],
) -> Comparison:
    """Fits a model with each of `estimators=`, or each of `models=`, on the same rows and draws."""
    request = _validated(CompareRequest, {**options} if model is None else {"model": model, **options})
    return cast(Comparison, _run(request, data, limits, progress))


@_with_keywords(InvarianceOptions)
def invariance(
    model: Model,
    data: Any,
    *,
    limits: Limits = DEFAULT_LIMITS,
    progress: bool | None = None,
    **options: Unpack[InvarianceOptions],
) -> Invariance:
    """Tests whether a model's scales measure alike across the groups of `group=`, or across `waves=`."""
    request = _validated(InvarianceRequest, {"model": model, **options})
    return cast(Invariance, _run(request, data, limits, progress))


@_with_keywords(StudyOptions)
def simulate(
    population: Model | FitResult,
    *,
    limits: Limits = DEFAULT_LIMITS,
    progress: bool | None = None,
    **options: Unpack[StudyOptions],
) -> Study:
    """Runs a Monte Carlo or power study of a model with values, or of a finished fit."""
    given = study_of(population) if isinstance(population, FitResult) else {"population": population}
    if options.get("estimators"):
        given.pop("estimator", None)
    return cast(Study, _run(_validated(StudyRequest, {**given, **options}), None, limits, progress))


@_with_keywords(CheckOptions)
def check(
    model: Model, data: Any = None, *, limits: Limits = DEFAULT_LIMITS, **options: Unpack[CheckOptions]
) -> ModelCheck:
    """Explains a model: its parameters, equations, instruments and usable estimators.

    With `data`, it also refuses a variable that they lack.
    """
    stated = _validated(ModelSpec, model) if isinstance(model, dict) else model
    explained = explain(stated, limits, _validated(ModelOptions, options))
    if data is not None:
        needed_columns(
            _validated(FitRequest, {"model": model, **options}), list(_source(data).columns or ()), limits
        )
    return explained
