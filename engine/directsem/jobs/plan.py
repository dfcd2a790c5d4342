"""A checked job, cut into seeded chunks that may run in any order on any machine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from directsem.results.draws import DrawLayout
from directsem.schema.results import Result

type Chunk = NDArray[np.float64]
type Memo = Callable[[str, Callable[[], Chunk]], Chunk]
"""Gives the chunk of this name, from an earlier call or else by computing it."""

CHUNK_SECONDS = 0.15


class Plan(ABC):
    """Making a plan checks everything that can be known without fitting. The work happens on demand."""

    chunk_sizes: Sequence[int]
    """Draws or replications in each chunk. It follows from the request and data alone, and may be empty."""
    seconds: float
    """A rough estimate of the whole job's time on one core."""
    stored_bytes: int
    """Size of all chunks together."""

    @abstractmethod
    def run_chunk(self, index: int) -> Chunk:
        """A two-dimensional array, computed in well under a second where one draw allows that."""

    @abstractmethod
    def finish(self, chunks: Sequence[Chunk]) -> Result:
        """The result, from every chunk. Each is read once, so the sequence may be lazy."""

    def finish_in_parts(self, chunks: Sequence[Chunk], memo: Memo) -> Result:
        """The same. Work that only the chunks can decide on goes through `memo`, which may interrupt it."""
        return self.finish(chunks)

    def draw_layout(self) -> DrawLayout | None:
        """Where the chunks hold any bootstrap draws."""
        return None


def chunk_size(seconds_each: float, batch: int) -> int:
    """Whole batches for about `CHUNK_SECONDS`; less than one where a batch would delay a cancellation."""
    if batch * seconds_each > 10 * CHUNK_SECONDS:
        return max(1, int(10 * CHUNK_SECONDS / seconds_each))
    return batch * max(1, round(CHUNK_SECONDS / (batch * seconds_each)))
