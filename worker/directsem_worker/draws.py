"""What a finished job keeps in place of its draws, and how they are made again."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from directsem.errors import DirectSEMError
from directsem.jobs.plan import Chunk, Memo, Plan
from directsem.report.draws import Histogram, distributions
from directsem.results.draws import DrawLayout
from directsem.schema.results import FitResult, Result


class Trace(BaseModel):
    layout: DrawLayout
    checksums: list[int]
    """One for each chunk."""
    histograms: list[Histogram]


def _checksum(chunk: Chunk) -> int:
    return zlib.crc32(np.ascontiguousarray(chunk, "<f8").data)


class _Checksummed(Sequence[Chunk]):
    """Notes the checksum of each chunk that is read, which spares fetching it a second time."""

    def __init__(self, chunks: Sequence[Chunk]) -> None:
        self._chunks = chunks
        self.checksums = [0] * len(chunks)

    def __len__(self) -> int:
        return len(self._chunks)

    def __getitem__(self, index: Any) -> Any:
        chunk = self._chunks[index]
        self.checksums[index] = _checksum(chunk)
        return chunk


def histograms(result: Result, layout: DrawLayout, chunks: Iterable[Chunk]) -> list[Histogram]:
    plotted = distributions(result, layout, chunks) if isinstance(result, FitResult) else []
    return [each.histogram() for each in plotted]


def finish(plan: Plan, chunks: Sequence[Chunk], memo: Memo) -> tuple[Result, Trace | None]:
    """The result, with a trace if the job has bootstrap draws."""
    layout = plan.draw_layout()
    if layout is None:
        return plan.finish_in_parts(chunks, memo), None
    read = _Checksummed(chunks)
    result = plan.finish(read)
    return result, Trace(
        layout=layout, checksums=read.checksums, histograms=histograms(result, layout, chunks)
    )


def changed(release: str) -> DirectSEMError:
    return DirectSEMError(
        "draws_changed",
        f"This job's draws were made by DirectSEM {release} and not stored, and this release or machine does "
        'not give the same ones. The result stands. For draws, submit the job again with "keep_draws": true '
        "in 'bootstrap'.",
    )


def remade(plan: Plan, trace: Trace, release: str) -> Iterator[Chunk]:
    """The chunks that `release` made, or else a refusal."""
    if len(plan.chunk_sizes) != len(trace.checksums):
        raise changed(release)
    for index, checksum in enumerate(trace.checksums):
        chunk = plan.run_chunk(index)
        if _checksum(chunk) != checksum:
            raise changed(release)
        yield chunk
