"""Columns from polars series, without a Python object for each cell."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray


def distinct_texts(series: pl.Series) -> tuple[NDArray[np.integer[Any]], list[str]]:
    """Each cell's position among the distinct texts, and those texts. A null is the empty text."""
    series = series.fill_null("")
    texts = series.unique(maintain_order=True)
    if len(texts) == len(series):
        return np.arange(len(series)), texts.to_list()
    return series.cast(pl.Enum(texts)).to_physical().to_numpy(), texts.to_list()


def numbers(series: pl.Series) -> NDArray[np.float64]:
    """A numeric series as floats in memory of numpy's own, so that polars can reuse the series' memory."""
    values = np.empty(len(series))
    values[:] = series.to_numpy()
    return values
