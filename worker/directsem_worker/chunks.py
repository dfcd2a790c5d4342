"""A job's chunks in Redis: each one's shape, and its rows as little-endian doubles in pieces."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from directsem.errors import DirectSEMError
from directsem.jobs.plan import Chunk
from directsem_worker.naming import key
from directsem_worker.store import Store

PIECE_VALUES = 2**16
"""Redis serves no one else while it writes a piece to disk. At this size that takes about a millisecond."""

Batch = dict[str, bytes | memoryview]
_SHAPE = struct.Struct("<QQ")


def batches(chunks: Mapping[int | str, Chunk]) -> Iterator[Batch]:
    """The fields to store, about one piece's worth at a time."""
    batch: Batch = {}
    size = 0
    for index, chunk in chunks.items():
        values = np.ascontiguousarray(chunk, "<f8").ravel()
        for start in range(0, len(values), PIECE_VALUES):
            if size >= PIECE_VALUES:
                yield batch
                batch, size = {}, 0
            piece = values[start : start + PIECE_VALUES]
            batch[f"{index}:{start}"] = piece.data.cast("B")
            size += len(piece)
        # Written last, so that its presence shows that the chunk is whole.
        batch[str(index)] = _SHAPE.pack(*chunk.shape)
    yield batch


class StoredChunks(Sequence[Chunk]):
    """Fetches each chunk when it is asked for."""

    def __init__(self, store: Store, job_id: str, count: int) -> None:
        self._store, self._job_id, self._indices = store, job_id, range(count)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self[index] for index in self._indices[position]]
        return self.named(str(self._indices[position]))

    def holds(self, name: str) -> bool:
        return bool(self._store.redis.hexists(key("chunks", self._job_id), name))

    def named(self, name: str) -> Chunk:
        chunk = np.empty(_SHAPE.unpack(self._field(name)))
        for start in range(0, chunk.size, PIECE_VALUES):
            chunk.ravel()[start : start + PIECE_VALUES] = np.frombuffer(self._field(f"{name}:{start}"), "<f8")
        return chunk

    def _field(self, name: str) -> bytes:
        stored: bytes | None = self._store.redis.hget(key("chunks", self._job_id), name)
        if stored is None:
            raise DirectSEMError("not_found", "This job's draws are no longer stored.")
        return stored
