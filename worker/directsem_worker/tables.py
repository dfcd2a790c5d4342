"""Immutable columns in Redis, in pieces, so that no command is large and a job fetches only what it uses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from directsem.data.columns import Column, Columns
from directsem.errors import DirectSEMError, listing
from directsem.numerics.failures import quietly
from directsem_worker import tails
from directsem_worker.naming import key
from directsem_worker.store import FORMAT, Store, new_id, require_format

PIECE_ROWS = 2**18
BATCH_BYTES = 2**20
STAGING_SECONDS = 3600
COMPACT_ROWS = 500
LEAST_TAIL_ROWS = 1000
MOST_NEW_CELLS = 200_000
"""Redis serves no one else while it appends them."""
MOST_DECIMALS = 6

Piece = bytes | memoryview


class Manifest(BaseModel):
    format: int = FORMAT
    rows: int
    """Those in the pieces. Appended ones follow in `tails`."""
    types: dict[str, tuple[str, int]]
    """Each column's NumPy type and decimal places, in order. An integer type's lowest value means missing."""
    added: dict[str, int] = {}
    """Columns that came with appended rows and have no pieces, with the row at which each begins."""
    erased: list[str] = []
    """Columns whose pieces are gone. They stay in `types`, since pieces are named by position there."""

    @property
    def names(self) -> list[str]:
        return [name for name in self.types if name not in self.erased]


class Labels(BaseModel):
    levels: tuple[str, ...] | None = None
    label: str | None = None
    value_labels: list[tuple[float, str]] = []
    level_labels: dict[str, str] = {}


@quietly
def _compact(values: NDArray[np.float64]) -> tuple[NDArray[Any], int]:
    """Answers have few digits, so a long column is stored as small integers if that changes no value."""
    sample = values[:: max(1, len(values) // COMPACT_ROWS)]
    for decimals in range(MOST_DECIMALS + 1 if len(values) >= COMPACT_ROWS else 0):
        scale = 10.0**decimals
        if not np.array_equal(np.rint(sample * scale) / scale, sample, equal_nan=True):
            continue
        scaled = np.rint(values * scale if decimals else values)
        missing = np.isnan(values)
        if not (((scaled / scale if decimals else scaled) == values) | missing).all():
            continue
        largest = max(np.fmax.reduce(scaled, initial=0), -np.fmin.reduce(scaled, initial=0))
        for integer in ("i1", "<i2", "<i4"):
            if largest <= np.iinfo(integer).max:
                scaled[missing] = np.iinfo(integer).min
                return scaled.astype(integer), decimals
        break
    return np.ascontiguousarray(values, "<f8"), 0


def _expand(stored: NDArray[Any], decimals: int) -> NDArray[np.float64]:
    values: NDArray[np.float64] = np.divide(stored, 10.0**decimals, dtype=np.float64)
    if stored.dtype.kind == "i":
        values[stored == np.iinfo(stored.dtype).min] = np.nan
    return values


def _labels(column: Column) -> bytes | None:
    if column.levels is None and column.label is None and not column.value_labels:
        return None
    labels = Labels.model_construct(
        levels=column.levels,
        label=column.label,
        value_labels=list(column.value_labels.items()),
        level_labels=dict(column.level_labels),
    )
    return labels.model_dump_json().encode()


def _pieces(columns: Iterable[tuple[str, Column]]) -> Iterator[tuple[str, Piece]]:
    types, rows = {}, 0
    for position, (name, column) in enumerate(columns):
        values, decimals = _compact(column.values)
        rows, types[name] = len(values), (values.dtype.str, decimals)
        for start in range(0, rows, PIECE_ROWS):
            yield f"{position}:{start}", values[start : start + PIECE_ROWS].data.cast("B")
        if labels := _labels(column):
            yield f"{position}:labels", labels
    # Written last, so that its presence shows that the table is whole.
    yield "manifest", Manifest(rows=rows, types=types).model_dump_json().encode()


def stage(store: Store, owner: str, columns: Iterable[tuple[str, Column]]) -> dict[str, Any]:
    """Write a table that expires unless a record takes hold of it.

    Gives the arguments of `Store.apply` for doing so. The last pieces go in that operation's transaction.
    """
    id, size, sent = new_id(), 0, 0
    batch: dict[str, Piece] = {}

    def pipeline() -> Any:
        return (
            store.redis.pipeline()
            .hset(key("table", id), mapping=batch)
            .expire(key("table", id), STAGING_SECONDS)
        )

    try:
        for field, piece in _pieces(columns):
            if size - sent > BATCH_BYTES:
                store.apply("room", after=pipeline(), bytes=size, **store.room.allowance(owner))
                batch, sent = {}, size
            batch[field] = piece
            size += len(field) + len(piece)
    except DirectSEMError:
        store.redis.unlink(key("table", id))
        raise
    return {"table": id, "table_bytes": size, "after": pipeline()}


def manifest(store: Store, id: str) -> Manifest:
    stored = store.redis.hget(key("table", id), "manifest")
    if stored is None:
        raise store.refusal("table_gone")
    found = Manifest.model_validate_json(stored)
    require_format(found.format)
    return found


def load(
    store: Store, id: str, names: Sequence[str] | None = None, rows: int | None = None
) -> dict[str, Column]:
    """The named columns, or all of them, up to `rows`. Without that, no appended row is read."""
    layout = manifest(store, id)
    positions = {name: position for position, name in enumerate(layout.types)}
    names = list(layout.names if names is None else names)
    if erased := [name for name in names if name in layout.erased]:
        raise DirectSEMError("unknown_variable", f"The column {listing(erased)} has been erased.")
    starts = range(0, layout.rows, PIECE_ROWS)
    columns_at_once = max(1, BATCH_BYTES // (8 * layout.rows + 1))
    columns = {}
    for first in range(0, len(names), columns_at_once):
        batch = names[first : first + columns_at_once]
        fields = [f"{positions[name]}:{part}" for name in batch for part in ("labels", *starts)]
        parts = iter(store.redis.hmget(key("table", id), fields))
        for name in batch:
            labels, pieces = next(parts), [next(parts) for _ in starts]
            if name in layout.added:
                values = np.full(layout.added[name], np.nan)
            elif None in pieces:
                raise store.refusal("table_gone")
            else:
                dtype, decimals = layout.types[name]
                values = _expand(np.frombuffer(b"".join(pieces), dtype), decimals)
            cells = tails.fetch(store, id, positions[name], (rows or layout.rows) - len(values))
            columns[name] = tails.extended(_labelled(values, labels), cells)
    return columns


class Stored(Mapping[str, Column]):
    """One version of a table. Each column is fetched when it is first asked for, and all or `kept` stay."""

    def __init__(self, store: Store, id: str, rows: int, kept: int | None = None) -> None:
        self.id, self.rows, self.layout = id, rows, manifest(store, id)
        self._names = dict.fromkeys(self.layout.names)
        self._column = lru_cache(kept)(lambda name: load(store, id, [name], rows)[name])

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Column:
        if name not in self:
            raise KeyError(name)
        return self._column(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def has_room_for(self, rows: int) -> bool:
        """Whether to append them. Otherwise the table is better written anew, as compact pieces.

        Since it has then grown by half, each row is written a few times at most.
        """
        appended = self.rows + rows - self.layout.rows
        return appended <= max(LEAST_TAIL_ROWS, self.layout.rows // 2) and rows * len(self) <= MOST_NEW_CELLS

    def extension(self, cells: Mapping[str, list[str]], merged: Columns) -> dict[str, Any] | None:
        """The arguments that append rows, or None if they change what the earlier rows hold.

        Each column has either its new `cells`, or all its rows in `merged`.
        """
        layout, cells, fields = self.layout.model_copy(deep=True), dict(cells), dict[str, str]()
        for name, after in merged.items():
            if name in self:
                before = self[name]
            else:
                before = replace(after, values=np.full(self.rows, np.nan), levels=after.levels and ())
                if labels := _labels(before):
                    fields[f"{len(layout.types)}:labels"] = labels.decode()
                layout.types[name], layout.added[name], layout.format = ("<f8", 0), self.rows, FORMAT
                fields["manifest"] = layout.model_dump_json()
            if (before.levels is None) != (after.levels is None):
                return None
            cells[name] = tails.cells_of(after, self.rows)
            made = tails.extended(before, cells[name])
            if _labels(made) != _labels(after) or not np.array_equal(
                made.values, after.values, equal_nan=True
            ):
                return None
        lists = {position: cells[name] for position, name in enumerate(layout.types) if name in cells}
        size = sum(len(cell.encode()) + 2 for own in lists.values() for cell in own)
        return {"lists": lists, "fields": fields, "width": len(layout.types), "bytes": size}


def erasure(store: Store, id: str, name: str) -> dict[str, Any] | None:
    """What the operation `erase_column` must change in this table, if it has the column."""
    layout = manifest(store, id)
    if name not in layout.names:
        return None
    position = list(layout.types).index(name)
    layout.erased.append(name)
    fields = [f"{position}:{part}" for part in ("labels", *range(0, layout.rows, PIECE_ROWS))]
    return {"id": id, "position": position, "fields": fields, "manifest": layout.model_dump_json()}


def _labelled(values: NDArray[np.float64], labels: bytes | None) -> Column:
    if labels is None:
        return Column(values)
    given = Labels.model_validate_json(labels)
    return Column(values, given.levels, given.label, dict(given.value_labels), given.level_labels)
