"""The list of an owner's jobs."""

from contextlib import suppress
from functools import cache

from pydantic_core import from_json

from directsem.errors import DirectSEMError
from directsem_service.settings import Settings
from directsem_service.views import JobPage, JobSummary, job_summary
from directsem_worker.jobs import STATE
from directsem_worker.store import Store

SEARCHED_AT_ONCE = 500


def jobs_page(store: Store, _: Settings, owner: str, limit: int, cursor: str | None, search: str) -> str:
    """With `search`, those whose name, dataset's name or request hold each of its words."""

    @cache
    def dataset_name(id: str) -> str | None:
        """The jobs of earlier releases do not hold it."""
        with suppress(DirectSEMError):
            name: str | None = from_json(store.read("dataset", id, ["description"], owner)["description"])[
                "name"
            ]
            return name
        return None

    words, found = search.casefold().split(), list[JobSummary]()
    fields, count = ((*STATE, "request"), SEARCHED_AT_ONCE) if words else (STATE, limit + 1)
    while True:
        records, cursor = store.page("job", owner, fields, count, cursor)
        for id, record in records.items():
            job = job_summary(id, record)
            job.dataset_name = job.dataset_name or (job.dataset_id and dataset_name(job.dataset_id))
            text = (
                f"{job.name or ''} {job.dataset_name or ''} {record.get('request', b'').decode()}".casefold()
            )
            if all(word in text for word in words):
                found.append(job)
        if cursor is None or len(found) > limit:
            following = found[limit - 1].id if len(found) > limit else None
            return JobPage(items=found[:limit], next=following).model_dump_json()
