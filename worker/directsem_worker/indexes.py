"""Whether a column already holds an id or a remark, found without reading the column.

An index is a Redis set of the column's cells. The first append that needs it makes it, and later ones add
to it. A dataset that is never appended to has none.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched, compress
from typing import Any

from directsem.errors import DirectSEMError
from directsem_worker import tails
from directsem_worker.naming import key
from directsem_worker.store import Store, new_id
from directsem_worker.tables import STAGING_SECONDS, Stored

LEAST_ROWS = 25_000
"""A shorter column is read in about the time that the rest of an append takes."""
MEMBER_BYTES = 24
"""What Redis needs for a set's member, besides its text."""
BATCH_CELLS = 5000


@dataclass(frozen=True)
class Indexes:
    """Those of a dataset's current table. `dataset` holds its id, owner, version and erasures."""

    store: Store
    table: Stored
    dataset: dict[str, Any]

    def among(self, name: str, cells: Collection[str]) -> set[str]:
        """Those of the cells, written as `tails.cells_of` does, that the column holds."""
        position = list(self.table.layout.types).index(name)
        index = key("index", self.table.id, str(position))
        asked = self.store.redis.pipeline().exists(index)
        for batch in batched(cells, BATCH_CELLS, strict=False):
            asked.smismember(index, batch)
        exists, *answers = asked.execute()
        if exists:
            return set(compress(cells, (found for batch in answers for found in batch)))
        column = self.table[name]
        held = tails.cells_of(column) if column.levels is None else column.levels
        if self.table.rows >= LEAST_ROWS:
            # An owner with no room for an index may still have room for the rows.
            with suppress(DirectSEMError):
                self._make(position, held)
        return set(cells).intersection(held)

    def _make(self, position: int, cells: Collection[str]) -> None:
        store, draft, size = self.store, new_id(), sum(map(len, cells)) + MEMBER_BYTES * len(cells)
        store.room.before_writing(size)
        store.apply("room", bytes=size, **store.room.allowance(self.dataset["owner"]))
        name = key("index", draft)
        for batch in batched(cells, BATCH_CELLS, strict=False):
            store.redis.pipeline().sadd(name, *batch).expire(name, STAGING_SECONDS).execute()
        store.apply(
            "adopt_index", draft=draft, table=self.table.id, position=position, bytes=size, **self.dataset
        )
