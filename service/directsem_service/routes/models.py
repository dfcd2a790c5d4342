"""Explaining a model without data."""

from fastapi import APIRouter, Request, Response

from directsem.data.screening import require_known
from directsem.errors import invalid
from directsem.jobs.check import explain, model_for
from directsem.model.compile import compile_model
from directsem.model.reading import Reading
from directsem.schema.check import ModelCheck
from directsem_service import spec
from directsem_service.context import Owner, Running
from directsem_service.receiving import Body, received
from directsem_service.routes.parameters import JSON
from directsem_service.settings import Settings
from directsem_service.submission import model_in
from directsem_worker.store import Store

router = APIRouter(prefix="/v1/models", tags=["Models"])


def _check(_: Store, settings: Settings, body: Body) -> str:
    limits = settings.limits
    typed = model_in(body, limits)
    if typed.standardized and not typed.population:
        raise invalid("'standardized' has no effect without 'population'.")
    if typed.columns is not None:
        require_known(compile_model(typed.model, limits, Reading.of(typed)), [], typed.columns)
    model = (
        model_for(typed.model, typed.standardized, typed.center, limits) if typed.population else typed.model
    )
    return explain(model, limits, typed).model_dump_json()


@router.post("/check", response_model=ModelCheck, openapi_extra=spec.CHECK_BODY)
async def check_model(request: Request, service: Running, owner: Owner) -> Response:
    """The model's parameters, equations, instruments and identification, and what can estimate it."""
    async with received(request) as body:
        return JSON(await service.offloader.run(owner, _check, body))
