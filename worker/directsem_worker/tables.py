"""Immutable columns in Redis, in pieces, so that no command is large and a job fetches only what it uses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from directsem.data.columns import Column, Columns
from directsem_worker.store import FORMAT, Store, key, new_id, require_format

PIECE_ROWS = 2**18
BATCH_BYTES = 2**21
STAGING_SECONDS = 3600
MISSING_BYTE = -128


class Manifest(BaseModel):
    format: int = FORMAT
    rows: int
    types: dict[str, str]
    """Each column's NumPy type, in order. In `i1` the lowest value means missing."""


class Labels(BaseModel):
    levels: tuple[str, ...] | None = None
    label: str | None = None
    value_labels: list[tuple[float, str]] = []


def _compact(values: NDArray[np.float64]) -> NDArray[Any]:
    """Most survey answers fit in a byte. Anything else is stored exactly as it is."""
    with np.errstate(invalid="ignore"):
        small = values.astype("i1")
    exact = (small == values) & (small != MISSING_BYTE)
    if not exact.all():
        missing = np.isnan(values)
        if not (exact | missing).all():
            return np.ascontiguousarray(values, "<f8")
        small[missing] = MISSING_BYTE
    return small


def stage(store: Store, owner: str, columns: Columns) -> dict[str, Any]:
    """Write a table that expires unless a record takes hold of it. Gives the arguments for doing so."""
    pieces: dict[str, bytes | memoryview] = {}
    types = {}
    rows = 0
    for position, (name, column) in enumerate(columns.items()):
        values = _compact(column.values)
        rows, types[name] = len(values), values.dtype.str
        for start in range(0, rows, PIECE_ROWS):
            pieces[f"{position}:{start}"] = values[start : start + PIECE_ROWS].data.cast("B")
        if column.levels is not None or column.label is not None or column.value_labels:
            labels = Labels(
                levels=column.levels, label=column.label, value_labels=list(column.value_labels.items())
            )
            pieces[f"{position}:labels"] = labels.model_dump_json().encode()
    # Written last, so that its presence shows that the table is whole.
    pieces["manifest"] = Manifest(rows=rows, types=types).model_dump_json().encode()

    size = sum(len(field) + len(piece) for field, piece in pieces.items())
    if size > BATCH_BYTES:
        store.apply("room", bytes=size, **store.allowance(owner))
    id = new_id()
    batch: dict[str, bytes | memoryview] = {}
    pipeline, batch_size = store.redis.pipeline(), 0
    for field, piece in pieces.items():
        if batch_size > BATCH_BYTES:
            pipeline.hset(key("table", id), mapping=batch).expire(key("table", id), STAGING_SECONDS).execute()
            batch, batch_size = {}, 0
        batch[field] = piece
        batch_size += len(piece)
    pipeline.hset(key("table", id), mapping=batch).expire(key("table", id), STAGING_SECONDS)
    return {"table": id, "table_bytes": size, "after": pipeline}


def manifest(store: Store, id: str) -> Manifest:
    stored = store.redis.hget(key("table", id), "manifest")
    if stored is None:
        raise store.refusal("table_gone")
    found = Manifest.model_validate_json(stored)
    require_format(found.format)
    return found


def load(store: Store, id: str, names: Sequence[str] | None = None) -> dict[str, Column]:
    """The named columns, or all of them."""
    layout = manifest(store, id)
    positions = {name: position for position, name in enumerate(layout.types)}
    names = list(positions if names is None else names)
    starts = range(0, layout.rows, PIECE_ROWS)
    columns_at_once = max(1, BATCH_BYTES // (8 * layout.rows + 1))
    columns = {}
    for first in range(0, len(names), columns_at_once):
        batch = names[first : first + columns_at_once]
        fields = [f"{positions[name]}:{part}" for name in batch for part in ("labels", *starts)]
        parts = iter(store.redis.hmget(key("table", id), fields))
        for name in batch:
            labels, pieces = next(parts), [next(parts) for _ in starts]
            if None in pieces:
                raise store.refusal("table_gone")
            columns[name] = _column(np.frombuffer(b"".join(pieces), layout.types[name]), labels)
    return columns


def _column(stored: NDArray[Any], labels: bytes | None) -> Column:
    values = stored.astype(np.float64)
    if stored.itemsize == 1:
        values[stored == MISSING_BYTE] = np.nan
    if labels is None:
        return Column(values)
    given = Labels.model_validate_json(labels)
    return Column(values, given.levels, given.label, dict(given.value_labels))
