"""Recoding that a request asks for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from directsem.data.columns import Column, Columns
from directsem.schema import Strict


class Prepare(Strict):
    """How to recode the data before the fit."""


@dataclass(frozen=True)
class Prepared:
    columns: dict[str, Column]
    """The wanted columns under their new names, each with every row received."""
    kept: NDArray[np.bool_]
    """Which rows pass the filters."""
    notes: list[str]
    """What was mapped or assumed, a sentence each."""


def visible_names(options: Prepare, stored: Collection[str]) -> list[str]:
    """The column names that a request may use, after renaming."""
    return list(stored)


def source_names(options: Prepare, wanted: Sequence[str], stored: Collection[str]) -> list[str]:
    """The stored columns that `prepare` reads to make the `wanted` ones."""
    return list(wanted)


def prepare(
    columns: Columns, options: Prepare, *, numeric: Sequence[str], predictors: Sequence[str], keys: Sequence[str]
) -> Prepared:
    """Recode the wanted columns.

    `numeric` come back as numbers. `predictors` may also come back as text with a few levels, the reference
    first. `keys` (groups, clusters, strata, weights) are identifiers, and are not screened as answers.
    """
    wanted = {name: columns[name] for name in (*numeric, *predictors, *keys)}
    return Prepared(wanted, np.ones(len(next(iter(wanted.values())).values), bool), [])
