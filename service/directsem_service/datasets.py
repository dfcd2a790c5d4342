"""Storing and describing datasets, and erasing their columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field, field_validator
from pydantic_core import from_json, to_json

from directsem.errors import DirectSEMError, listing, suggestion
from directsem.files import Imported, ImportOptions, read_file
from directsem.schema.recoding import Recoding
from directsem_service.description import describe
from directsem_service.parsing import Queried
from directsem_service.receiving import Body
from directsem_service.settings import Settings
from directsem_service.views import Dataset, DatasetPage, DatasetSummary
from directsem_worker import tables
from directsem_worker.jobs import About, moment
from directsem_worker.naming import key
from directsem_worker.store import Once, Record, Store, new_id, retried
from directsem_worker.work import Work

FIELDS = ("version", "created", "updated", "description", "recoding", "read_version")


class QueryOptions(ImportOptions, Queried):
    @field_validator("sheet", "encoding", mode="before")
    @classmethod
    def _blank_is_unset(cls, value: str | None) -> str | None:
        """A form sends a box that was left empty as an empty parameter."""
        return value or None


class UploadOptions(QueryOptions):
    name: str | None = Field(None, max_length=255, description="A name to show. The default is the file's.")
    empty: bool = Field(
        False, description="Send no body, and start with no rows, for a platform to append to."
    )


def view(id: str, record: Record) -> dict[str, Any]:
    """The fields of a `Dataset`, and the version at which its file was last read."""
    return {
        "id": id,
        "version": int(record["version"]),
        "created_at": moment(record["created"]),
        "updated_at": moment(record["updated"]),
        "erased": [],
        "recoding": Recoding.model_validate_json(record["recoding"] or b"{}"),
        "read_version": int(record["read_version"] or 1),
        **from_json(record["description"]),
    }


def shown(store: Store, _: Settings, owner: str, id: str) -> str:
    return Dataset.model_validate(view(id, store.read("dataset", id, FIELDS, owner))).model_dump_json()


def listed(store: Store, _: Settings, owner: str, limit: int, cursor: str | None) -> str:
    records, cursor = store.page("dataset", owner, FIELDS, limit, cursor)
    items = [DatasetSummary.model_validate(view(*record)) for record in records.items()]
    return DatasetPage(items=items, next=cursor).model_dump_json()


def staged(
    store: Store, owner: str, name: str | None, data: Imported, erased: Sequence[str] = ()
) -> tuple[bytes, dict[str, Any]]:
    """The description of `data`, and the arguments that store it."""
    table = tables.stage(store, owner, data.items())
    described = [describe(*named) for named in data.items()]
    description = {"name": name, "rows": data.rows, "columns": described, "notes": data.notes}
    return to_json(description | {"erased": erased}), table | {"total": data.rows} | store.room.allowance(
        owner
    )


def create(
    store: Store, settings: Settings, owner: str, body: Body, options: UploadOptions, once: Once | None
) -> str:
    if earlier := store.earlier(once, "once", "dataset", owner):
        return earlier
    if not options.empty:
        with body.as_file() as path:
            data = read_file(path, options, settings.import_limits)
    elif body.size:
        raise DirectSEMError("invalid_request", "With the option empty, send no data.")
    else:
        data = Imported({}, [], 0)
    description, table = staged(store, owner, options.name, data)
    _, (id,) = store.apply("create_dataset", description, id=new_id(), once=once, **table)
    return str(id.decode())


def read_again(
    store: Store, settings: Settings, owner: str, id: str, body: Body, options: QueryOptions
) -> None:
    """Replace the rows by the file's, as a new version. The name, recoding, erasures and tokens stay."""
    store.read("dataset", id, (), owner)
    with body.as_file() as path:
        data = read_file(path, options, settings.import_limits)

    def attempt() -> None:
        old = view(id, store.read("dataset", id, FIELDS, owner))
        if old["version"] > old["read_version"]:
            raise DirectSEMError(
                "has_appended_rows",
                "Rows have been appended to this dataset, and would be lost. Upload the file as a new one.",
            )
        kept = replace(data, columns={name: data[name] for name in data if name not in old["erased"]})
        description, table = staged(store, owner, old["name"], kept, old["erased"])
        store.apply("append_dataset", description, id=id, is_reading=True, **as_read(old), **table)

    retried(attempt)


def _without(recoding: Recoding, name: str) -> bytes:
    columns = {other: own for other, own in recoding.columns.items() if other != name}
    filters = [rule for rule in recoding.filters if rule.column != name]
    return Recoding(columns=columns, filters=filters).model_dump_json(exclude_defaults=True).encode()


def erase_column(store: Store, _: Settings, owner: str, id: str, name: str) -> None:
    """Remove a column from the dataset, and from the earlier versions that jobs hold."""

    def attempt() -> None:
        record = store.read("dataset", id, (*FIELDS, "table"), owner)
        old = view(id, record)
        if name in old["erased"]:
            return
        names = [column["name"] for column in old["columns"]]
        if name not in names:
            raise DirectSEMError("not_found", f"The dataset has no column '{name}'.{suggestion(name, names)}")
        if names == [name]:
            raise DirectSEMError("invalid_request", f"'{name}' is the only column. Delete the dataset.")
        jobs = dict(_jobs_on(store, owner, id))
        works = {job: Work.model_validate_json(held["work"]) for job, held in jobs.items()}
        if users := [job for job, work in works.items() if name in (work.columns or ())]:
            raise DirectSEMError(
                "column_in_use",
                f"Nothing was erased, because these jobs used '{name}' and their results may show its "
                f"values: {listing(users, 50)}. Delete them first.",
            )
        versions = {held["table"].decode() for held in (record, *jobs.values())}
        description = from_json(record["description"]) | {
            "columns": [column for column in old["columns"] if column["name"] != name],
            # A note on a column may quote its cells.
            "notes": [note for note in old["notes"] if not note.startswith(f"Column '{name}' ")],
            "erased": [*old["erased"], name],
        }
        erasures = [found for table in versions if (found := tables.erasure(store, table, name))]
        texts = to_json(description), _without(old["recoding"], name)
        store.apply("erase_column", *texts, id=id, owner=owner, tables=erasures, **as_read(old))

    retried(attempt)
    store.compact_journal()


def describe_anew(store: Store, id: str) -> None:
    record = store.read("dataset", id, ("table", "rows", "description"), None)
    stored = tables.Stored(store, record["table"].decode(), int(record["rows"]))
    found = {"rows": stored.rows, "columns": [describe(*named) for named in stored.items()]}
    store.redis.hset(key("dataset", id), "description", to_json(from_json(record["description"]) | found))


def as_read(dataset: dict[str, Any]) -> dict[str, Any]:
    """The arguments by which an operation sees whether the dataset has changed since."""
    return {"version": dataset["version"], "erasures": len(dataset["erased"])}


def _jobs_on(store: Store, owner: str, id: str) -> Iterator[tuple[str, Record]]:
    cursor = None
    while True:
        records, cursor = store.page("job", owner, ("about", "work", "table"), 500, cursor)
        for job, record in records.items():
            if About.model_validate_json(record["about"]).dataset_id == id:
                yield job, record
        if cursor is None:
            return
