"""CSV files for Excel and R: UTF-8 with a byte-order mark, text quoted, missing values empty."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic_core import from_json

from directsem.jobs.planning import case_figures
from directsem.results.tables import parameter_columns, scores_of
lazy from directsem_worker.jobs import FinishedJob
lazy from directsem_worker.work import RELEASE

BLOCK_CELLS = 2**19
# Where the list separator is a semicolon, Excel also starts a cell after one, or after a line break.
_FORMULA_START = re.compile(r"""^(?=['\t\r])|(?:^|(?<=[;\r\n]))(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return _FORMULA_START.sub("'", cell)


def _lines(frame: pl.DataFrame) -> bytes:
    return frame.write_csv(include_header=False, quote_style="non_numeric", line_terminator="\r\n").encode()


def _header(names: Sequence[str]) -> bytes:
    return "\ufeff".encode() + _lines(pl.DataFrame([[as_text(name)] for name in names], orient="col"))


def parameters_csv(job: FinishedJob) -> Iterator[bytes]:
    columns = parameter_columns(from_json(job.result))

    def cell(value: Any) -> Any:
        if isinstance(value, bool):
            return str(value).upper()
        return as_text(value) if isinstance(value, str) else value

    frame = pl.DataFrame({name: list(map(cell, own)) for name, own in columns.items()})
    return iter([_header(list(columns)), _lines(frame)])


def _numbered(counter: str, names: Sequence[str], blocks: Iterable[NDArray[np.float64]]) -> Iterator[bytes]:
    """A first column counts from 1, so that a row with no values is not a blank line, which R would skip."""
    while counter in names:
        counter += "_"
    yield _header([counter, *names])
    written = 0
    for block in blocks:
        step = max(1, BLOCK_CELLS // len(names))
        for start in range(0, len(block), step):
            rows = block[start : start + step]
            frame = pl.from_numpy(np.where(np.isfinite(rows), rows, np.nan), orient="row").fill_nan(None)
            yield _lines(frame.with_row_index(offset=written + 1))
            written += len(rows)


def row_table(columns: Mapping[str, NDArray[np.float64]]) -> Iterator[bytes]:
    """Numbers for each row of the data."""
    return _numbered("row", list(columns), [np.column_stack(list(columns.values()))])


def draws_csv(job: FinishedJob) -> Iterator[bytes]:
    layout = job.draw_layout()
    blocks = layout.rows(job.chunks())
    # A refusal can be sent only before the file begins.
    if job.work.release != RELEASE:
        for _ in layout.rows(job.chunks()):
            yield b""
    yield from _numbered("draw", list(layout.positions), chain([next(blocks)], blocks))


def scores_csv(job: FinishedJob) -> Iterator[bytes]:
    return row_table(scores_of(job.parsed(), from_json(job.request), job.columns()))


def cases_csv(job: FinishedJob) -> Iterator[bytes]:
    return row_table(case_figures(from_json(job.request), job.columns()))


FILES = {"cases": cases_csv, "parameters": parameters_csv, "draws": draws_csv, "scores": scores_csv}
