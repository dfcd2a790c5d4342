"""Answers that pile up at one end of a scale bend the lines between factors, and so distort a product."""

import json
from collections.abc import Iterator

import numpy as np

from directsem.errors import listing
from directsem.inference.fit import Fit
from directsem.model.table import Table
from directsem.numerics.stacks import Array
from directsem.schema.base import Notice

_MOST_CATEGORIES = 11
_SKEWED, _PILED = 0.6, 1 / 3
"""The means over a factor's items from which a standardised product is off by about 0.03."""


def _items_of(table: Table, name: str) -> list[str]:
    return (
        [item for own in table.indicators[name] for item in _items_of(table, own)]
        if name in table.latent
        else [name]
    )


def _shape(column: Array) -> tuple[float, float] | None:
    """Of an item with few categories: its skewness, and if it has four or more, the share at its fuller
    end.
    """
    # A few rows settle it for nearly every continuous column.
    if len({value for value in column[:50].tolist() if value == value}) > _MOST_CATEGORIES:
        return None
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) > _MOST_CATEGORIES:
        return None
    shares = counts / counts.sum()
    deviations = values - shares @ values
    return abs(shares @ deviations**3) / (shares @ deviations**2) ** 1.5, shares[[0, -1]].max() * (
        len(values) > 3
    )


def about_bunched_items(fit: Fit) -> Iterator[Notice]:
    table, values = fit.table, fit.sample.values[0]
    involved = {name for row in table.product_rows for name in table.parameters[row].variables}
    items = {factor: _items_of(table, factor) for factor in table.latent if factor in involved}
    shapes = {name: _shape(values[table.position[name]]) for own in items.values() for name in own}
    known = {
        factor: [s for name in own if (s := shapes[name]) and name not in table.ordinal]
        for factor, own in items.items()
    }
    if bunched := [
        f for f, own in known.items() if len(own) > 1 and (np.mean(own, axis=0) > (_SKEWED, _PILED)).any()
    ]:
        ordinal = dict.fromkeys([*table.ordinal, *(name for name, shape in shapes.items() if shape)])
        yield Notice(
            code="bunched_items",
            message=f"The answers to the items of {listing(bunched)} pile up at one end of a short scale. "
            "Taken as continuous, such items can halve an interaction or create one. Add "
            f'"ordinal": {json.dumps(list(ordinal), ensure_ascii=False)}.',
        )
