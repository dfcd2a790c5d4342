"""Submitting, following, cancelling and deleting jobs."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterable
from contextlib import aclosing, suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field

from directsem.errors import DirectSEMError
from directsem_service import annotations, listing, spec, submission
from directsem_service.context import Id, Owner, Running, Service
from directsem_service.receiving import received
from directsem_service.routes.parameters import JSON, IdempotencyKey, PageQuery
from directsem_service.views import Job, JobPage, job_json, job_summary
from directsem_worker.jobs import ENDED, STATE
from directsem_worker.store import OUTAGES, Record

router = APIRouter(prefix="/v1/jobs", tags=["Jobs"])
logger = logging.getLogger(__name__)
WHOLE = (*STATE, "request", "result")
EVENT_SECONDS = 0.1
Prefer = Annotated[
    str | None,
    Header(alias="Prefer", description="`wait=N` holds the answer for up to N seconds, until the job ends."),
]


class JobQuery(PageQuery):
    search: str = Field(
        "", max_length=255, description="Words that the job's name, dataset's name or request must all hold."
    )


def _patience(prefer: str | None, service: Service) -> float:
    """RFC 7240 asks that other preferences be ignored."""
    wait = re.search(r'(?:^|,)\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', prefer or "", re.IGNORECASE)
    return min(float(wait[1]), service.settings.max_wait_seconds) if wait else 0


async def _waited_for(service: Service, id: str, owner: str, seconds: float) -> Record:
    """The job once it has ended or `seconds` have passed, or as it last stood if Redis goes away."""
    deadline = time.monotonic() + seconds
    async with aclosing(service.watcher.states(id, owner, WHOLE)) as states:
        record = await anext(states)
        with suppress(TimeoutError, *OUTAGES):
            while record["status"] not in ENDED and (left := deadline - time.monotonic()) > 0:
                async with asyncio.timeout(left):
                    record = await anext(states)
    return record


def _answer(id: str, record: Record, status: int = 200) -> Response:
    return Response(job_json(id, record), status, {"Location": f"{router.prefix}/{id}"}, "application/json")


@router.post(
    "",
    status_code=202,
    response_model=Job,
    response_description="The job is stored, and will end. `Location` says where to poll.",
    responses={200: {"model": Job, "description": "The job ended within `Prefer: wait`."}},
    openapi_extra=spec.JOB_BODY,
)
async def submit_job(
    request: Request,
    service: Running,
    owner: Owner,
    prefer: Prefer = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Fit a model, compare estimators, or run a simulation study."""
    async with received(request) as body:
        id = await service.offloader.run(owner, submission.submit, owner, body, body.once(idempotency_key))
    logger.info("job=%s accepted", id)
    await asyncio.to_thread(service.waker.wake)
    seconds = _patience(prefer, service)
    record = await _waited_for(service, id, owner, seconds)
    return _answer(id, record, 200 if seconds and record["status"] in ENDED else 202)


@router.get("", response_model=JobPage)
async def list_jobs(service: Running, owner: Owner, query: Annotated[JobQuery, Query()]) -> Response:
    """Your jobs, newest first."""
    return JSON(
        await service.offloader.run(owner, listing.jobs_page, owner, query.limit, query.cursor, query.search)
    )


@router.get("/{id}", response_model=Job)
async def get_job(id: Id, service: Running, owner: Owner, prefer: Prefer = None) -> Response:
    """The job's progress, and its result or error once it has ended."""
    return _answer(id, await _waited_for(service, id, owner, _patience(prefer, service)))


@router.patch("/{id}", response_model=Job, openapi_extra=spec.NAME_BODY)
async def rename_job(id: Id, request: Request, service: Running, owner: Owner) -> Response:
    """Give the job another name, or none."""
    async with received(request) as body:
        await service.offloader.run(owner, annotations.rename_job, owner, id, body)
    return await get_job(id, service, owner)


@router.delete("/{id}", status_code=204)
def delete_job(id: Id, service: Running, owner: Owner) -> None:
    """Stop the job if need be, and remove it with its result, draws and data. No webhook follows."""
    service.store.apply("delete_job", id=id, owner=owner)
    logger.info("job=%s deleted", id)


@router.post("/{id}/cancel", response_model=Job)
def cancel_job(id: Id, service: Running, owner: Owner) -> Response:
    """Stop a job that is queued or running."""
    service.store.apply("cancel", id=id, owner=owner)
    logger.info("job=%s cancelled", id)
    return _answer(id, service.store.read("job", id, WHOLE, owner))


def _require_job(id: Id, service: Running, owner: Owner) -> None:
    service.store.read("job", id, (), owner)


@router.get("/{id}/events", response_class=EventSourceResponse, dependencies=[Depends(_require_job)])
async def follow_job(id: Id, service: Running, owner: Owner) -> AsyncIterable[ServerSentEvent]:
    """An event for each change, holding the job without its request and result. It ends with the job."""
    last = None
    # If the job is deleted or Redis goes away, the stream ends and the client's next request says why.
    with suppress(DirectSEMError, *OUTAGES):
        async with aclosing(service.watcher.states(id, owner, STATE)) as states:
            async for record in states:
                if record != last:
                    yield ServerSentEvent(data=job_summary(id, record))
                    await asyncio.sleep(EVENT_SECONDS)
                last = record
