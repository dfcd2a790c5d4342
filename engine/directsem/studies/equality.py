"""The power of a test of invariance: Wald's test of each class of `group_equal`, in a batch of samples."""

from collections.abc import Iterator

import numpy as np

from directsem.diagnostics.hypotheses import wald
from directsem.estimators.base import Settings
from directsem.estimators.registry import suited
from directsem.inference.fit import Fit
from directsem.inference.sandwich import analytic
from directsem.limits import ACCEPTED
from directsem.model.compile import reread, without_group_equal
from directsem.model.syntax import parse
from directsem.model.table import Table
from directsem.moments.sample import Sample
from directsem.numerics import stacks
from directsem.numerics.stacks import Array, or_zero


def equality_tests(table: Table, sample: Sample, settings: Settings) -> Iterator[tuple[Array, int, Array]]:
    """For each class, given those before it: the statistics, their degrees of freedom, and their p."""
    classes, held = table.reading.group_equal, frozenset[tuple[str, ...]]()
    for count in range(1, len(classes) + 1):
        tied = settings.estimator.table_for(
            reread(table, group_equal=classes[:count], group_partial=_exceptions(table, count))
        )
        loose, rows = without_group_equal(tied, held)
        held |= {tied.parameters[row].key for row in tied.shared}
        fit = Fit(suited(settings.estimator, table)(loose, sample, settings.estimator.for_tests(settings)))
        index = fit.tested_index[:, rows]
        pairs = np.stack([index[1:].ravel(), np.tile(index[0], fit.groups - 1)], axis=1)
        gaps = analytic(fit, robust=settings.se != "standard").linear(pairs, np.array([1.0, -1.0]))
        statistics = stacks.quadratic(
            stacks.batch_last(or_zero(gaps.columns @ gaps.columns.mT)), gaps.center.T[:, None]
        )[0, 0]
        statistics = np.where(np.isfinite(gaps.columns).all(axis=(1, 2)), statistics, np.nan)
        yield (
            statistics,
            len(pairs),
            np.array([wald(own, len(pairs), sample.design.df).p for own in statistics], dtype=float),
        )


def _exceptions(table: Table, count: int) -> tuple[str, ...]:
    """Those of `group_partial` that concern the first classes."""
    classes = table.reading.group_equal[:count]
    tied = reread(table, group_equal=classes, group_partial=())
    keys = {tied.parameters[row].key for row in tied.shared}
    return tuple(
        text
        for text in table.reading.group_partial
        if any(p.key in keys for p in parse(text, ACCEPTED).parameters)
    )
