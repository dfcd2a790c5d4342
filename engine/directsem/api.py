"""The library's entry points. Their options are those of a request to the service."""

from typing import Any, TypeVar, cast

from pydantic import BaseModel, ValidationError

from directsem.data.columns import columns_from
from directsem.errors import DirectSEMError
from directsem.explain import explain
from directsem.limits import DEFAULT_LIMITS, Limits
from directsem.model.spec import ModelSpec
from directsem.planning import one_thread, plan, run
from directsem.request import CompareRequest, FitRequest, Request, StudyRequest
from directsem.results.schema import CompareResult, FitResult, ModelCheck, Result, StudyResult
from directsem.studies.population import study_of

Model = str | ModelSpec | dict[str, Any]
Schema = TypeVar("Schema", bound=BaseModel)


def _validated(schema: type[Schema], fields: dict[str, Any]) -> Schema:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise DirectSEMError("invalid_request", "; ".join(problems)) from None


def _run(request: Request, data: Any, limits: Limits) -> Result:
    with one_thread():
        return run(plan(request, None if data is None else columns_from(data), limits))


def fit(model: Model, data: Any = None, *, limits: Limits = DEFAULT_LIMITS, **options: Any) -> FitResult:
    """Fits a model to a data frame, a mapping of columns or a list of rows, or to `moments=`."""
    return cast(FitResult, _run(_validated(FitRequest, {"model": model, **options}), data, limits))


def compare(
    model: Model, data: Any = None, *, limits: Limits = DEFAULT_LIMITS, **options: Any
) -> CompareResult:
    """Fits a model with each of `estimators=`, on the same rows and draws."""
    return cast(CompareResult, _run(_validated(CompareRequest, {"model": model, **options}), data, limits))


def simulate(
    population: Model | FitResult, *, limits: Limits = DEFAULT_LIMITS, **options: Any
) -> StudyResult:
    """Runs a Monte Carlo or power study of a model with values, or of a finished fit."""
    if isinstance(population, FitResult):
        options = study_of(population) | options
        population = options.pop("population")
    return cast(
        StudyResult, _run(_validated(StudyRequest, {"population": population, **options}), None, limits)
    )


def check(model: Model, *, limits: Limits = DEFAULT_LIMITS) -> ModelCheck:
    """Explains a model without data: its parameters, equations, instruments and usable estimators."""
    return explain(_validated(ModelSpec, model) if isinstance(model, dict) else model, limits)
