"""Stores a dataset's next version, at about the cost of the rows that are appended."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field
from pydantic_core import to_json

from directsem.data.cells import MISSING_TEXT, read_numbers
from directsem.data.columns import Column
from directsem.errors import DirectSEMError
from directsem.files import Imported, read_file
from directsem.files.delivery import Destination
from directsem_service import datasets
from directsem_service.appending import append_rows, verbatim_columns, with_notes, without_repeats
from directsem_service.description import ColumnDescription, describe, with_plain_rows
from directsem_service.receiving import Body
from directsem_service.settings import Settings
from directsem_service.views import Appended
from directsem_worker import tables, tails
from directsem_worker.indexes import MEMBER_BYTES, Indexes
from directsem_worker.store import Once, Store, retried

SMALL_ROWS = 1000
"""Below this, one more answer can change which scale is recognised, and all rows are quick to read."""


class AppendOptions(datasets.QueryOptions):
    id_column: str | None = Field(
        None,
        description="A column that identifies each response. Rows that are already stored are skipped. The "
        "default is the platform's own response id.",
    )
    multiple: list[str] = Field(
        [], description="In a posted response, a question whose answer lists the choices ticked."
    )
    token: str | None = Field(None, description="One of the dataset's tokens, in place of a key.")


def add_rows(
    store: Store,
    settings: Settings,
    owner: str,
    id: str,
    body: Body,
    options: AppendOptions,
    once: Once | None,
) -> tuple[int, list[str]]:
    """The number of rows added, and the notes on them."""
    if store.earlier(once, "appends", id):
        return 0, []
    with body.as_file() as path:
        return retried(lambda: _Next(store, settings, owner, id).append(path, options, once))


def append(
    store: Store,
    settings: Settings,
    owner: str,
    id: str,
    body: Body,
    options: AppendOptions,
    once: Once | None,
) -> str:
    """Gives an `Appended`, whose notes include those on this request."""
    added, notes = add_rows(store, settings, owner, id, body, options, once)
    dataset = datasets.view(id, store.read("dataset", id, datasets.FIELDS, owner))
    notes = list(dict.fromkeys([*dataset["notes"], *notes]))
    return Appended.model_validate(dataset | {"added": added, "notes": notes}).model_dump_json()


class _Next:
    """One attempt, from the version that is current now."""

    def __init__(self, store: Store, settings: Settings, owner: str, id: str) -> None:
        self._store, self._limits, self._owner = store, settings.import_limits, owner
        record = store.read("dataset", id, (*datasets.FIELDS, "table"), owner)
        self._old = datasets.view(id, record)
        self._stored = tables.Stored(store, record["table"].decode(), self._old["rows"])
        self._indexes = Indexes(store, self._stored, {"id": id, "owner": owner} | datasets.as_read(self._old))
        self._described = {column["name"]: ColumnDescription(**column) for column in self._old["columns"]}
        if list(self._described) != list(self._stored):
            raise store.refusal("table_gone")

    def append(self, path: Path, options: AppendOptions, once: Once | None) -> tuple[int, list[str]]:
        old, stored, new = self._old, self._stored, self._read(path, options)
        id_column = options.id_column or (None if once else new.id_column)
        if not (once or id_column):
            raise DirectSEMError(
                "idempotency_required",
                "Send an Idempotency-Key header, or name the column of response ids as ?id_column=NAME. "
                "Otherwise a repeated delivery cannot be told from a second person with the same answers.",
            )
        may_extend = stored.has_room_for(new.rows)
        plain = self._plain_columns(new, id_column) if may_extend else {}
        merged = self._merged(new, id_column, plain)
        if not (added := merged.rows - stored.rows):
            return 0, merged.notes
        notes = with_notes(old["notes"], merged.notes)
        cells = {name: tails.cells_of(_column_of(new, name)) for name in plain}
        if may_extend and (extension := stored.extension(cells, merged)):
            described = self._described | plain | {name: describe(name, merged[name]) for name in merged}
            kept = {"name": old["name"], "rows": merged.rows, "notes": notes, "erased": old["erased"]}
            description = to_json(kept | {"columns": list(described.values())})
            table: dict[str, Any] = {"table": stored.id, "extension": extension, "total": merged.rows}
            table |= self._store.room.allowance(self._owner) | {"member_bytes": MEMBER_BYTES}
        else:
            whole = replace(self._merged(new, id_column, {}) if plain else merged, notes=notes)
            description, table = datasets.staged(self._store, self._owner, old["name"], whole, old["erased"])
        verdict, _ = self._store.apply(
            "append_dataset",
            description,
            id=old["id"],
            added=added,
            once=once,
            **datasets.as_read(old),
            **table,
        )
        return added if verdict == "ok" else 0, merged.notes

    def _read(self, path: Path, options: AppendOptions) -> Imported:
        texts = (name for name, column in self._described.items() if column.level_count)
        verbatim = verbatim_columns(self._stored, texts, options.decimal)
        if options.id_column in self._stored:
            verbatim.append(str(options.id_column))
        labels = {name: column.label for name, column in self._described.items()}
        options = options.for_destination(Destination(labels, frozenset(options.multiple)))
        new = read_file(path, options.with_verbatim(verbatim), self._limits)
        if options.multiple and new.rows > 1:
            raise DirectSEMError(
                "invalid_option", "The option multiple is for one posted response. Remove it."
            )
        erased = set(self._old["erased"])
        erased |= {name for name, tick in new.ticks.items() if tick.question in erased}
        return replace(new, columns={name: new[name] for name in new if name not in erased})

    def _merged(self, new: Imported, id_column: str | None, plain: dict[str, ColumnDescription]) -> Imported:
        merged = append_rows(self._stored, self._stored.rows, new, self._limits, besides=plain)
        # There are plain columns only if no id is repeated.
        return merged if plain or id_column is None else without_repeats(merged, self._stored.rows, id_column)

    def _plain_columns(self, new: Imported, id_column: str | None) -> dict[str, ColumnDescription]:
        """The next descriptions of the columns that need not be joined to their old rows."""
        if self._stored.rows < SMALL_ROWS:
            return {}
        found = (
            with_plain_rows(before, _column_of(new, name), partial(self._indexes.among, name))
            for name, before in self._described.items()
        )
        plain = {after.name: after for after in found if after}
        return plain if id_column is None or self._has_new_ids(new, id_column) else {}

    def _has_new_ids(self, new: Imported, name: str) -> bool:
        if name not in self._stored or name not in new:
            return False
        after = new[name]
        if np.isnan(after.values).any() or len(np.unique(after.values)) < new.rows:
            return False
        if self._described[name].type == "text":
            return (
                after.levels is not None
                and MISSING_TEXT.isdisjoint(after.levels)
                and not self._indexes.among(name, after.levels)
            )
        # Ids are read as they were written, so numbers may come as text.
        numbers = after.values if after.levels is None else read_numbers(after.levels, None)
        return (
            numbers is not None
            and len(np.unique(numbers)) == new.rows
            and not np.isnan(numbers).any()
            # Zero is the one number with two spellings, since it can have a sign.
            and 0 not in numbers
            and not self._indexes.among(name, tails.cells_of(Column(np.array(numbers))))
        )


def _column_of(new: Imported, name: str) -> Column:
    return new.get(name) or Column(np.full(new.rows, np.nan))
