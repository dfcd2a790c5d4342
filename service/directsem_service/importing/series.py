"""Columns from polars series, without a Python object for each cell."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from directsem.data.cells import MISSING_TEXT, is_number
from directsem.data.columns import Column

BLANKS = sorted(MISSING_TEXT)
_PIECE = 2**17


def distinct_texts(series: pl.Series) -> tuple[NDArray[np.integer[Any]], list[str]]:
    """Each cell's position among the distinct texts, and those texts. A null is the empty text."""
    if isinstance(series.dtype, pl.Categorical):
        # Its codes follow the order in which threads met the texts, which varies from run to run.
        distinct = series.unique(maintain_order=True)
        stored = (distinct.to_physical() + 1).fill_null(0).to_numpy()
        position = np.zeros(stored.max(initial=0) + 1, dtype=np.intp)
        position[stored] = np.arange(len(stored))
        codes = position.take((series.to_physical() + 1).fill_null(0).to_numpy())
        return codes, distinct.cast(pl.String).fill_null("").to_list()
    return distinct_texts(series.cast(categories()))


def identifiers(series: pl.Series) -> Column | None:
    """The column, if every row has a label of its own. Those need no reading one by one."""
    head = series.head(200)
    if series.has_nulls() or head.n_unique() < 200 or any(map(is_number, head)):
        return None
    texts = series.str.strip_chars()
    if texts.is_in(BLANKS).any() or texts.n_unique() < len(texts):
        return None
    return Column(np.arange(len(texts), dtype=np.float64), tuple(texts.to_list()))


def categories() -> pl.DataType:
    """A categorical type that shares its texts with no other data in the process."""
    return pl.Categorical(pl.Categories.random())


def numbers(series: pl.Series) -> NDArray[np.float64]:
    """A numeric series as floats in memory of numpy's own, so that polars can reuse the series' memory."""
    values = np.empty(len(series))
    for start in range(0, len(series), _PIECE):
        values[start : start + _PIECE] = series.slice(start, _PIECE).to_numpy()
    return values
