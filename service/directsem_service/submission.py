"""From a request's body to a stored job. Whatever can be known without fitting is refused here."""

import base64
import secrets
from dataclasses import dataclass
from typing import Any

import httpx
from pydantic_core import from_json

from directsem.data.columns import Columns
from directsem.errors import DirectSEMError, invalid
from directsem.files import ImportOptions, read_data
from directsem.jobs import planning
from directsem.limits import Limits
from directsem.schema.request import keeps_draws
from directsem.schema.results import FitResult
from directsem.studies.from_fit import study_of
from directsem_service.bodies import (
    SERVICE_FIELDS,
    CheckBody,
    CompareJob,
    FitJob,
    InvarianceJob,
    StudyJob,
    Webhook,
    job_body,
)
from directsem_service.parsing import json_object, validated
from directsem_service.receiving import Body
from directsem_service.settings import Settings
from directsem_worker import jobs, tables
from directsem_worker.addresses import check_destination
from directsem_worker.store import Once, Store, retried
from directsem_worker.work import Work

# A character can take twelve bytes as JSON escapes.
BYTES_PER_CHARACTER = 12


@dataclass(frozen=True)
class Source:
    columns: Columns | None = None
    table: str | None = None
    version: int | None = None
    rows: int | None = None
    notes: tuple[str, ...] = ()
    name: str | None = None


def model_in(body: Body, limits: Limits) -> CheckBody:
    limits.enforce("max_model_characters", body.size // BYTES_PER_CHARACTER, "The least length of this model")
    return validated(CheckBody, json_object(body.read(), "The body"))


def submit(store: Store, settings: Settings, owner: str, sent: Body, once: Once | None) -> str:
    """Store the job and give its id."""
    if earlier := store.earlier(once, "once", "job", owner):
        return earlier
    body = job_body(json_object(sent.read(), "The body"))
    webhook = body.webhook and _endpoint(body.webhook, settings)
    if isinstance(body, StudyJob):
        if keeps_draws(body):
            raise invalid("A study has no draws to keep. Leave out 'bootstrap.keep_draws'.")
        body, source, dataset_id = _with_population(store, owner, body), Source(), None
    else:
        source, dataset_id = _source(store, settings, owner, body), body.dataset_id
    plan = planning.plan(body, source.columns, settings.limits)
    about = jobs.About(
        kind=body.kind,
        total=sum(plan.chunk_sizes) or 1,
        seconds=plan.seconds,
        dataset_id=dataset_id,
        dataset_version=source.version,
        dataset_name=source.name,
        notes=source.notes,
        webhook=webhook,
    )
    names = None if source.columns is None else list(source.columns)
    work = Work.of(plan, names, settings.limits, keeps_draws=keeps_draws(body), rows=source.rows)
    request = body.model_dump_json(exclude=SERVICE_FIELDS, exclude_unset=True).encode()

    def store_job(table: dict[str, Any]) -> str:
        return jobs.submit(
            store,
            owner,
            plan=plan,
            about=about,
            work=work,
            request=request,
            table=table,
            once=once,
            name=body.name,
        )

    if source.table:
        try:
            return store_job({"table": source.table, "rows": source.rows})
        except DirectSEMError as error:
            # If that version has just been replaced or deleted, the job keeps its own copy.
            if error.code != "table_gone":
                raise
    return store_job({} if source.columns is None else tables.stage(store, owner, source.columns.items()))


def _source(
    store: Store, settings: Settings, owner: str, body: FitJob | CompareJob | InvarianceJob
) -> Source:
    if body.data is not None:
        data = read_data(body.data, ImportOptions(), settings.import_limits)
        names = planning.needed_columns(body, list(data.columns), settings.limits)
        return Source({name: data.columns[name] for name in names}, notes=tuple(data.notes))
    if (dataset_id := body.dataset_id) is None:
        return Source()

    def fetch() -> Source:
        record = store.read("dataset", dataset_id, ("table", "version", "rows", "description"), owner)
        table = record["table"].decode()
        layout = tables.manifest(store, table)
        names = planning.needed_columns(body, layout.names, settings.limits)
        rows = int(record["rows"] or layout.rows)
        cells = rows * len(names)
        settings.limits.enforce("max_job_bytes", 8 * cells, "The size in bytes of the model's columns")
        columns, name = tables.load(store, table, names, rows), from_json(record["description"])["name"]
        return Source(columns, table, int(record["version"]), rows, name=name)

    return retried(fetch)


def _with_population(store: Store, owner: str, body: StudyJob) -> StudyJob:
    if body.population_job_id is None:
        return body
    stored = jobs.FinishedJob.read(store, body.population_job_id, owner).result
    if from_json(stored)["kind"] != "fit":
        raise DirectSEMError("invalid_request", "'population_job_id' must name a job of kind 'fit'.")
    fields = study_of(FitResult.model_validate_json(stored))
    given = {name for name in body.model_fields_set if getattr(body, name)} - {"population"}
    given |= {"estimator"} if body.estimators else set()
    return body.model_copy(update={name: value for name, value in fields.items() if name not in given})


def _endpoint(webhook: Webhook, settings: Settings) -> jobs.Endpoint:
    try:
        host = httpx.URL(str(webhook.url)).raw_host.decode()
    except (httpx.InvalidURL, UnicodeError) as error:
        raise DirectSEMError("invalid_request", f"'webhook.url': {error}") from None
    # A name is looked up only at delivery, since its addresses may change before then.
    check_destination(host, [], settings)
    secret = webhook.secret or f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    return jobs.Endpoint(url=str(webhook.url), secret=secret)
