"""A finished job's numbers as CSV."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

from fastapi import APIRouter
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from directsem_service import downloads
from directsem_service.context import Id, Owner, Running, Service
from directsem_service.settings import Settings
from directsem_worker.jobs import FinishedJob
from directsem_worker.store import Store
lazy from directsem_service import exports

router = APIRouter(prefix="/v1/jobs/{id}", tags=["Exports"])


class CSV(StreamingResponse):
    media_type = "text/csv"

    def __init__(
        self, opening: bytes, rest: AsyncGenerator[bytes], headers: dict[str, str], status_code: int = 200
    ) -> None:
        async def blocks() -> AsyncGenerator[bytes]:
            yield opening
            async for block in rest:
                yield block

        super().__init__(blocks(), status_code, headers)
        self._rest = rest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # If the client leaves, the helper must stop at once.
        async with aclosing(self._rest):
            await super().__call__(scope, receive, send)


def _blocks(store: Store, _: Settings, id: str, owner: str, name: str) -> Iterator[bytes]:
    return exports.FILES[name](FinishedJob.read(store, id, owner))


async def _export(service: Service, id: str, owner: str, name: str) -> CSV:
    headers = await downloads.named(service, id, owner, f"{name}.csv")
    blocks = service.offloader.stream(owner, _blocks, id, owner, name)
    # Until the file begins, a refusal can still be sent. Empty blocks show that the work goes on.
    while not (opening := await anext(blocks)):
        pass
    return CSV(opening, blocks, headers)


@router.get("/parameters.csv", response_class=CSV)
async def export_parameters(id: Id, service: Running, owner: Owner) -> CSV:
    """The parameter table; for a comparison, one for each fit; for a study or invariance, its summary."""
    return await _export(service, id, owner, "parameters")


@router.get("/draws.csv", response_class=CSV)
async def export_draws(id: Id, service: Running, owner: Owner) -> CSV:
    """A row for each bootstrap draw. A failed draw's cells are empty."""
    return await _export(service, id, owner, "draws")


@router.get("/scores.csv", response_class=CSV)
async def export_scores(id: Id, service: Running, owner: Owner) -> CSV:
    """Factor scores, a row for each row of the data. Those of a row that was left out are empty."""
    return await _export(service, id, owner, "scores")


@router.get("/cases.csv", response_class=CSV)
async def export_cases(id: Id, service: Running, owner: Owner) -> CSV:
    """Each row's distance, its influence on each path, and any reason why it stands out."""
    return await _export(service, id, owner, "cases")
