"""What a user keeps with a dataset or a job: its name, and a dataset's recoding."""

from directsem.data.preview import preview
from directsem.errors import DirectSEMError, listing
from directsem.schema.base import Strict
from directsem.schema.recoding import ColumnRecoding, Recoding
from directsem_service import datasets
from directsem_service.bodies import Named
from directsem_service.parsing import json_object, validated
from directsem_service.receiving import Body
from directsem_service.settings import Settings
from directsem_worker import tables
from directsem_worker.store import Store, retried

MOST_BYTES = 2**21


def _read[Model: Strict](model: type[Model], body: Body) -> Model:
    _limit(body.size)
    return validated(model, json_object(body.read(), "The body"))


def _limit(size: int) -> None:
    if size > MOST_BYTES:
        raise DirectSEMError("limit_exceeded", f"A name or a recoding can take up to {MOST_BYTES:,} bytes.")


def rename_job(store: Store, _: Settings, owner: str, id: str, body: Body) -> None:
    store.read("job", id, (), owner)
    store.apply("rename_job", (_read(Named, body).name or "").encode(), id=id, owner=owner)


def recode(store: Store, _: Settings, owner: str, id: str, body: Body) -> None:
    """Columns that the body leaves out keep their recoding, so that two tabs do not undo each other's."""

    def attempt() -> None:
        record = store.read("dataset", id, datasets.FIELDS, owner)
        old, change = datasets.view(id, record), _read(Recoding, body)
        known = {column["name"] for column in old["columns"]}
        named = [
            *change.columns,
            *(rule.column for rule in change.filters if rule not in old["recoding"].filters),
        ]
        if unknown := [name for name in named if name not in known]:
            raise DirectSEMError("unknown_variable", f"The dataset has no column {listing(unknown)}.")
        columns = old["recoding"].columns | change.columns
        new = Recoding(
            columns={name: own for name, own in columns.items() if own != ColumnRecoding()},
            filters=change.filters if "filters" in change.model_fields_set else old["recoding"].filters,
        )
        text = new.model_dump_json(exclude_defaults=True).encode()
        _limit(len(text))
        store.apply("recode", text, record["recoding"], id=id, owner=owner, **datasets.as_read(old))

    retried(attempt)


def previewed(store: Store, _: Settings, owner: str, id: str, body: Body) -> str:
    def attempt() -> str:
        record = store.read("dataset", id, (*datasets.FIELDS, "table"), owner)
        rows = datasets.view(id, record)["rows"]
        columns = tables.Stored(store, record["table"].decode(), rows, kept=1)
        return preview(columns, _read(Recoding, body), rows).model_dump_json()

    return retried(attempt)
