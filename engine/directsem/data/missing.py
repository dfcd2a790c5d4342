"""Which method handles missing cells, and which rows it can use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy import special

from directsem.errors import invalid
from directsem.model.table import Table
from directsem.moments import em
from directsem.moments.sample import Missing, Sample
from directsem.numerics.stacks import Array, or_zero

ASSUMPTIONS = {
    "listwise": "Rows with gaps differ from complete rows only by chance (missing completely at random).",
    **dict.fromkeys(
        ["two_stage", "fiml"],
        "Whether a cell is missing depends only on observed values of the columns used (missing at random).",
    ),
    "available": "Cells are missing completely at random.",
}


@dataclass(frozen=True)
class Needs:
    """What a job's estimators ask of the rows."""

    columns: tuple[str, ...] = ()
    """Beyond the model's."""
    every_factor: bool = False
    """Whether a row with gaps needs an item of every factor."""
    full_information: bool = False
    """Whether `auto` means `fiml`."""
    complete: tuple[str, ...] = ()
    """The columns in which a row may have no gap."""


def missing_method(
    requested: str, table: Table, ordinal: bool, needs: Needs, rows: int, share: float
) -> tuple[Missing, str | None]:
    """The method, and why `auto` fell back on listwise deletion.

    `rows` is the size of the smallest group, and `share` that of the cells that are missing.
    """
    obstacle, variables = None, len(table.observed) + len(needs.columns)
    if table.products and not needs.full_information:
        obstacle = "the model has products"
    elif table.two_level and not needs.full_information:
        obstacle = "the model has two levels"
    elif ordinal and not table.products:
        obstacle = "some items are ordinal"
    elif variables > em.MAX_VARIABLES:
        obstacle = f"the model has more than its limit of {em.MAX_VARIABLES} variables"
    if requested in ("two_stage", "fiml") and obstacle:
        raise invalid(
            f'"missing": "{requested}" cannot be used, as {obstacle}. Use "available" or "listwise".'
        )
    if requested == "available" and table.two_level:
        raise invalid('"missing": "available" cannot be used with two levels. Use "fiml" or "listwise".')
    if requested != "auto":
        return cast(Missing, requested), None
    if needs.full_information:
        return (
            ("listwise", f"Full-information ML was not used, as {obstacle}.") if obstacle else ("fiml", None)
        )
    if table.products and not ordinal:
        return "available", None
    # With fewer rows EM is singular in too many resamples, as benchmarks/missing.py shows.
    if rows < (needed := 3 + 35 * share) * variables:
        obstacle = obstacle or f"with {share:.0%} of cells missing it needs {needed:.1f} rows a variable"
    return ("listwise", f"Two-stage EM was not used, as {obstacle}.") if obstacle else ("two_stage", None)


def usable_rows(method: Missing, present: Array, table: Table, names: Sequence[str], needs: Needs) -> Array:
    if method == "listwise":
        return present.all(axis=0)
    usable = present.any(axis=0) & present[[names.index(name) for name in needs.complete]].all(axis=0)
    if method != "available" or not needs.every_factor:
        return usable
    blocks = [[names.index(item) for item in table.indicators.get(name, [name])] for name in table.structural]
    return usable & np.all([present[items].any(axis=0) for items in blocks], axis=0)


def dependent_gaps(sample: Sample) -> str | None:
    """Says which column's gaps shift another's mean the most, if by over 0.05 SD and beyond chance.

    That shift is what biases a method which assumes cells missing completely at random.
    """
    if not sample.incomplete:
        return None
    values = sample.values[0]
    present = (~np.isnan(values)).astype(float)
    z = or_zero(
        (values - np.nanmean(values, axis=1, keepdims=True)) / np.nanstd(values, axis=1, keepdims=True)
    )
    both, counts = present @ present.T, present.sum(axis=1)
    shifts = np.abs(or_zero(present @ z.T / both))
    # The rows that have both are a sample without replacement from those that have the second.
    errors = np.sqrt(np.maximum(1 / np.maximum(both, 1) - 1 / counts, 0))
    shifts *= (shifts > 0.05) & (shifts > -special.ndtri(0.005 / shifts.size) * errors)
    lacking, cause = np.unravel_index(shifts.argmax(), shifts.shape)
    found = f"whether '{sample.names[lacking]}' is missing depends on '{sample.names[cause]}'"
    return found if shifts.any() else None
