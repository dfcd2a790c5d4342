"""What the reader of a test of invariance is told."""

from collections.abc import Iterator, Sequence

import numpy as np

from directsem.analyses.invariance.models import Ladder
from directsem.diagnostics.fit_notices import p_text, rejection
from directsem.errors import listing, series
from directsem.numerics.stacks import Array
from directsem.schema.base import Notice
from directsem.schema.invariance import LatentMean
from directsem.schema.steps import Step

_HELD = {"thresholds": "thresholds", "metric": "loadings", "scalar": "intercepts"}


def about_binary_items(ladder: Ladder) -> Iterator[Notice]:
    if binary := [item for item in ladder.items if ladder.table.ordinal.get(item) == 2]:
        yield Notice(
            code="binary_items",
            message=f"{listing(binary)}: with two categories, an item's threshold, loading and intercept "
            "cannot be tested apart. All three are held equal from the scalar step on.",
        )


def about_directions(ladder: Ladder, values: Array) -> Iterator[Notice]:
    """`values` are a step's, (rows, groups)."""
    table = ladder.table
    for factor in ladder.factors:
        items = table.indicators[factor]
        signs = np.sign(values[[table.row["=~", factor, item] for item in items], 0])
        if signs[0] * signs.sum() < 0:
            yield Notice(
                code="reversed_factor",
                message=f"'{factor}' runs with its first item, '{items[0]}', and against most of its others. "
                "A higher mean of the factor then goes with lower answers to those.",
            )


def _rejects(step: Step) -> bool:
    return step.difference is not None and step.difference.p is not None and step.difference.p < 0.05


def _evidence(step: Step) -> str:
    change = "" if step.cfi_change is None else f", CFI {step.cfi_change:+.3f}"
    return f"({p_text((step.difference and step.difference.p) or 0.0)}{change})"


def about_steps(steps: Sequence[Step], freed: Sequence[str], means: Sequence[LatentMean]) -> Iterator[Notice]:
    """`freed` are the equalities that the search would add to `group_partial`."""
    fit = steps[0].fit
    if fit.chi_square.p is not None and fit.chi_square.p < 0.05:
        yield rejection("configural_rejected", "model before anything is held equal", fit, fit.chi_square.p)
    if failing := [f"{_HELD[s.name]} {_evidence(s)}" for s in steps if s.name in _HELD and _rejects(s)]:
        message = f"The tests reject equal {series(failing)}."
        if not freed:
            message += " No single item can be blamed: see 'items' for the largest differences."
        else:
            message += f" Freeing the worst in turn gives the 'group_partial' {listing(freed)}."
        if moved := [mean for mean in means if mean.shift is not None]:
            most = max(moved, key=lambda mean: abs(mean.shift or 0.0))
            message += (
                f" That moves Cohen's d most for '{most.factor}' in '{most.second}': from "
                f"{most.d or 0:.2f} to "
                f"{most.partial_d or 0:.2f}."
            )
        yield Notice(code="not_invariant", message=message)
    if steps[-1].name == "strict" and _rejects(steps[-1]):
        yield Notice(
            code="unequal_errors", message=f"The test rejects equal error variances {_evidence(steps[-1])}."
        )


def about_permutations(steps: Sequence[Step], draws: int) -> Iterator[Notice]:
    if (used := min((s.permutation.draws for s in steps if s.permutation), default=draws)) < 0.95 * draws:
        yield Notice(
            code="failed_permutations",
            message=f"Only {used} of {draws} permutations have a fit at every step, so their p-values may "
            "be off.",
        )
