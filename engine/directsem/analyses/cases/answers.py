"""Signs of a bad row that need no model. `values` is (columns, rows), with NaN for a gap."""

import numpy as np

from directsem.numerics.stacks import Array, or_zero

_QUANTILE_ROWS = 4000
_FEW_ITEMS, _MANY_ITEMS = 6, 15


def excess(values: Array) -> tuple[Array, Array, Array]:
    """The cells far outside their column's range: their columns, their rows, and how many ranges out.

    The range leaves out 1% of the values at each end. Far is more than its width again, and more in small
    samples.
    """
    ordered = np.sort(values[:, :: -(-values.shape[1] // _QUANTILE_ROWS)], axis=1)
    counts, every = (ordered == ordered).sum(axis=1), np.arange(len(values))
    cut = np.minimum(1 + counts // 100, counts // 2)
    low, high = ordered[every, cut], ordered[every, counts - 1 - cut]
    reach = np.where(high > low, (high - low) * (1 + 40 / np.maximum(counts, 1)), np.inf)
    columns, rows = np.nonzero((values > (high + reach)[:, None]) | (values < (low - reach)[:, None]))
    cells = values[columns, rows]
    return columns, rows, np.maximum(cells - high[columns], low[columns] - cells) / (high - low)[columns]


def earlier_copies(values: Array) -> Array:
    """For each row, the first one with the same cells, or -1 if that is itself."""
    key = np.zeros(values.shape[1])
    for weight, column in zip(np.sqrt(np.arange(len(values)) + np.pi), values, strict=True):
        key += weight * np.where(column == column, column, np.e)
    ordered, found = np.sort(key), np.full(len(key), -1)
    rows = np.flatnonzero(np.isin(key, ordered[1:][ordered[1:] == ordered[:-1]]))
    _, first, kinds = np.unique(key[rows], return_index=True, return_inverse=True)
    own, other = values[:, rows], values[:, rows[first[kinds]]]
    same = ((own == other) | (np.isnan(own) & np.isnan(other))).all(axis=0) & (rows != rows[first[kinds]])
    found[rows[same]] = rows[first[kinds]][same]
    return found


def log_cell_volumes(values: Array, rows: Array) -> Array:
    """For some rows, the sum over their answers of the log of the column's usual step between values."""
    steps = np.diff(np.sort(values[:, :_QUANTILE_ROWS], axis=1), axis=1)
    usual = np.array([np.median(own[own > 0]) if (own > 0).any() else np.inf for own in steps])
    return or_zero(np.log(usual)[:, None] + 0 * values[:, rows]).sum(axis=0)


def same_answers(values: Array) -> Array:
    """Whether a row gives one answer to every item. The scale's middle counts only with many items."""
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    same = high - low < 1e-9
    if not same.any():
        return same
    answered, (bottom, top) = (
        (values == values).sum(axis=0),
        np.nanquantile(values[:, :_QUANTILE_ROWS], [0.01, 0.99]),
    )
    off_centre = np.abs(low - (bottom + top) / 2) >= (top - bottom) / 4
    return same & (answered >= np.where(off_centre & (top - bottom > 1.5), _FEW_ITEMS, _MANY_ITEMS))
