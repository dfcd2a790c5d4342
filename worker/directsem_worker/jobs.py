"""Storing a job, and reading it back."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from directsem.data.columns import Columns
from directsem.errors import DirectSEMError
from directsem.jobs.plan import Chunk, Plan
from directsem.report.draws import Histogram
from directsem.results.draws import DrawLayout
from directsem.results.format_1 import recovered_layout
from directsem.schema.results import CompareResult, FitResult, Result, named_fits
from directsem_worker import draws
from directsem_worker.chunks import StoredChunks
from directsem_worker.store import Once, Record, Store, new_id
from directsem_worker.work import RELEASE, Work, queue_for

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
ENDED = (b"succeeded", b"failed", b"cancelled")
STATE = (
    *("status", "about", "created", "started", "finished", "done", "error", "name", "busy"),
    *("webhook", "webhook_failures", "webhook_problem"),
)
_RESULT: TypeAdapter[Result] = TypeAdapter(Result)


class Endpoint(BaseModel):
    url: str
    secret: str


class About(BaseModel):
    """What is known of a job from the start."""

    kind: Literal["fit", "compare", "invariance", "simulate"]
    total: int
    seconds: float
    dataset_id: str | None = None
    dataset_version: int | None = None
    dataset_name: str | None = None
    notes: tuple[str, ...] = ()
    webhook: Endpoint | None = None


class Failure(BaseModel):
    """Why a job failed."""

    code: str
    detail: str
    line: int | None = None
    column: int | None = None


def moment(milliseconds: bytes | int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=int(milliseconds))


def submit(
    store: Store,
    owner: str,
    *,
    plan: Plan,
    about: About,
    work: Work,
    request: bytes,
    table: dict[str, Any],
    once: Once | None,
    name: str | None,
) -> str:
    """Store the job and give its id. `table` names a stored table, or comes from `tables.stage`."""
    _, (id,) = store.apply(
        "submit",
        about.model_dump_json().encode(),
        work.model_dump_json().encode(),
        request,
        id=new_id(),
        queue=queue_for(plan),
        slices=work.slices,
        draw_bytes=int(plan.stored_bytes) if work.stride or work.keeps_draws else 0,
        webhook=about.webhook is not None,
        max_queued=store.settings.max_key_queued_jobs,
        once=once,
        name=name,
        **table,
        **store.room.allowance(owner),
    )
    return str(id.decode())


@dataclass(frozen=True)
class FinishedJob:
    """A job that succeeded, for exports. `result` and `request` are JSON."""

    store: Store
    id: str
    record: Record

    @classmethod
    def read(cls, store: Store, id: str, owner: str) -> FinishedJob:
        record = store.read("job", id, (*STATE, "result", "request", "work", "table", "trace"), owner)
        if record["status"] != b"succeeded":
            raise DirectSEMError(
                "no_result", f"Job {id} has no result: its status is {record['status'].decode()}."
            )
        return cls(store, id, record)

    @property
    def result(self) -> bytes:
        return self.record["result"]

    @property
    def request(self) -> bytes:
        return self.record["request"]

    @property
    def work(self) -> Work:
        return Work.model_validate_json(self.record["work"])

    def parsed(self) -> Result:
        return _RESULT.validate_json(self.result)

    def columns(self) -> Columns | None:
        """Those that the job read."""
        return self.work.data(self.store, self.record["table"].decode())

    @cached_property
    def trace(self) -> draws.Trace | None:
        """Format 1 has none, and holds all its draws."""
        return draws.Trace.model_validate_json(self.record["trace"]) if self.record["trace"] else None

    def chunks(self) -> Iterator[Chunk]:
        """Those that were stored, or else the same ones made again."""
        work = self.work
        if work.keeps_draws or not self.trace:
            yield from StoredChunks(self.store, self.id, len(work.chunk_sizes))
            return
        try:
            plan = work.plan(self.store, self.request, self.record["table"].decode())
            yield from draws.remade(plan, self.trace, work.release)
        except (DirectSEMError, ValidationError) as error:
            # Another release may refuse a request that the job's own accepted.
            raise error if work.release == RELEASE else draws.changed(work.release) from None

    def histograms(self, result: Result) -> list[Histogram]:
        if self.trace:
            return self.trace.histograms
        # The draws of a job from another release may not be readable, and the rest of the report still is.
        with suppress(DirectSEMError):
            return draws.histograms(result, self.draw_layout(), self.chunks())
        return []

    def draw_layout(self) -> DrawLayout:
        if self.trace:
            return self.trace.layout
        result = self.parsed()
        if not isinstance(result, FitResult | CompareResult) or not (
            summary := next(iter(named_fits(result).values())).bootstrap
        ):
            raise DirectSEMError("no_draws", 'This job has no draws. Submit it with "se": "bootstrap".')
        return recovered_layout(result, summary.draws, len(next(self.chunks())))
