"""What the service answers with."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from directsem.schema.recoding import Recoding
from directsem.schema.results import Result
from directsem_service.description import ColumnDescription
from directsem_worker.jobs import About, Failure, Status, moment
from directsem_worker.store import Record

_TIMES = ("created", "started", "finished")


class View(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Progress(View):
    """Draws or replications. A job with neither counts as one."""

    done: int
    total: int
    estimated_finish: datetime | None
    """Given while the job runs."""


class WebhookState(View):
    url: str
    secret: str
    status: Literal["pending", "delivered", "failed"]
    failures: int
    problem: str | None
    """Why the last attempt failed."""


class JobSummary(View):
    """A job without its request and result."""

    id: str
    name: str | None
    kind: Literal["fit", "compare", "invariance", "simulate"]
    status: Status
    progress: Progress
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    dataset_id: str | None
    dataset_name: str | None
    dataset_version: int | None
    """The version of the dataset that the job was given."""
    notes: list[str]
    """What was skipped or assumed while reading inline `data`."""
    error: Failure | None
    webhook: WebhookState | None


class Job(JobSummary):
    request: dict[str, Any]
    """The model and options as they were submitted."""
    result: Result | None
    """Given once the job has succeeded. It holds nothing that varies between runs."""


class JobPage(View):
    items: list[JobSummary]
    next: str | None
    """Send it as `cursor` to get the next page."""


class DatasetSummary(View):
    id: str
    name: str | None
    version: int
    """It starts at 1, and rises with each append or new reading."""
    rows: int
    created_at: datetime
    updated_at: datetime


class Dataset(DatasetSummary):
    columns: list[ColumnDescription]
    notes: list[str]
    """What was skipped or assumed while reading."""
    erased: list[str]
    """Columns that were erased. Appended rows do not bring them back."""
    recoding: Recoding
    """What the web page puts into the `prepare` of its requests."""


class Appended(Dataset):
    added: int
    """Rows that this request added. A repeated request adds none."""


class Received(View):
    """The answer to an append with a token."""

    added: int


class DatasetPage(View):
    items: list[DatasetSummary]
    next: str | None
    """Send it as `cursor` to get the next page."""


class Usage(View):
    """What the caller stores. Bytes include the draws of jobs that have not ended."""

    stored_bytes: int
    limit_bytes: int
    """The caller's share."""
    datasets: int
    jobs: int
    open_jobs: int
    """Queued or running."""
    server_stored_bytes: int
    """Of all users together."""
    server_limit_bytes: int


class Health(View):
    status: Literal["ok"] = "ok"


def _progress(record: Record, about: About) -> Progress:
    done = about.total if record["status"] == b"succeeded" else int(record["done"])
    finish = None
    if record["status"] == b"running":
        busy = int(record["busy"] or 0) / 1000
        left = busy * (about.total - done) / done if busy and done else about.seconds
        finish = datetime.now(UTC) + timedelta(seconds=left)
    return Progress(done=done, total=about.total, estimated_finish=finish)


def job_summary(id: str, record: Record) -> JobSummary:
    about = About.model_validate_json(record["about"])
    webhook = about.webhook and {
        **about.webhook.model_dump(),
        "status": record["webhook"].decode(),
        "failures": record["webhook_failures"] or 0,
        "problem": record["webhook_problem"] or None,
    }
    return JobSummary.model_validate(
        {
            "id": id,
            "name": record["name"].decode() or None,
            "kind": about.kind,
            "status": record["status"].decode(),
            "progress": _progress(record, about),
            **{f"{name}_at": moment(record[name]) if record[name] else None for name in _TIMES},
            "dataset_id": about.dataset_id,
            "dataset_name": about.dataset_name,
            "dataset_version": about.dataset_version,
            "notes": about.notes,
            "error": Failure.model_validate_json(record["error"]) if record["error"] else None,
            "webhook": webhook,
        }
    )


def job_json(id: str, record: Record) -> bytes:
    """A `Job`. The stored result is passed on untouched, which is fast and keeps its bytes."""
    summary = job_summary(id, record).model_dump_json().encode()
    return b'%b,"request":%b,"result":%b}' % (summary[:-1], record["request"], record["result"] or b"null")
