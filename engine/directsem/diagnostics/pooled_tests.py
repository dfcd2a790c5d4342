"""The test of fit over m imputations, from their stack (Chan and Meng 2022).

With d the statistic of the stack over m, and d̄ the mean of the m statistics, the imputations add
(m + 1) / (m - 1) (d̄ - d) to the mean of d under the model. That joins the scaling factor, and so every index.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean
from typing import Any

import numpy as np
from scipy import special

from directsem.diagnostics.hypotheses import chi_square, imputation_df
from directsem.estimators.likelihood.iterative import ChiSquare, Iterative
from directsem.moments.design import Design, one_stratum
from directsem.moments.sample import Sample
from directsem.numerics.stacks import Array
from directsem.schema.base import Test


def stacked_rows(samples: Sequence[Sample]) -> Sample:
    """All rows as one sample, in which each data set has clusters of its own."""
    first, spans = (
        samples[0],
        [(i, own.groups[g]) for g in range(len(samples[0].counts)) for i, own in enumerate(samples)],
    )

    def joined(each: Sequence[Any]) -> Array:
        return np.concatenate([each[i][..., span] for i, span in spans], axis=-1)

    values = joined([own.values + (own.center - first.center) for own in samples])
    design = Design(n := values.shape[-1], one_stratum(n))
    if first.design.clusters is not None:
        design = replace(
            design,
            clusters=joined([np.asarray(own.design.clusters) + i * n for i, own in enumerate(samples)]),
        )
    return replace(
        first,
        values=values,
        design=design,
        counts=tuple(np.sum([own.counts for own in samples], axis=0).tolist()),
        weights=None if first.weights is None else joined([own.weights for own in samples]),
        incomplete=any(own.incomplete for own in samples),
    )


def pooled(parts: Sequence[ChiSquare], stack: float) -> tuple[ChiSquare, float]:
    """From each imputation's test and the stack's statistic; and what the imputations add to its mean."""
    first, count = parts[0], len(parts)
    if first.df <= 0:
        return first, 0.0
    value, mean = stack / count, fmean(part.value for part in parts)
    scaling, gap = fmean(part.scaling for part in parts), max(mean - value, 0.0)
    added = (count + 1) / (count - 1) * gap
    increase = added / (scaling * first.df)
    # A statistic that is also shifted has another slope, but takes its mean c df to df all the same.
    slope = (
        fmean(((p.scaled or 0.0) - p.df) / (p.value - p.scaling * p.df) for p in parts)
        if first.shifted
        else 1 / scaling
    )
    scaled, population = first.df + slope * (value / (1 + increase) - scaling * first.df), None
    if all(known := [part.population for part in parts]):
        statistic, factor = np.mean(np.array(known), axis=0).tolist()
        population = statistic - gap * factor / scaling, factor * (1 + increase)
    return ChiSquare(value, first.df, scaling * (1 + increase), scaled, population, first.shifted), added


def pooled_chi_square(statistic: float, df: int, count: int, increase: float) -> Test:
    """Its p is that of F = statistic / df, which allows for the small number of imputations."""
    test = chi_square(statistic, df)
    if test.statistic is not None:
        test.p = float(special.fdtrc(df, imputation_df(df, count, increase), test.statistic / df))
    return test


class PooledTests:
    def __init__(self, each: Sequence[Iterative]) -> None:
        self.each, first = each, each[0]
        self.sample, self.groups, self.rows_in_test = first.sample, first.groups, first.rows_in_test
        self.stack = type(first)(first.table, stacked_rows([own.sample for own in each]), first.settings)
        self._test = cache(
            lambda scaled: pooled([own.test(scaled) for own in each], self.stack.test(False).value)
        )

    def test(self, scaled: bool) -> ChiSquare:
        return self._test(scaled)[0]

    def baseline(self, scaled: bool) -> ChiSquare:
        return pooled([own.baseline(scaled) for own in self.each], self.stack.baseline(False).value)[0]

    def further(self, scaled: bool) -> dict[str, Any]:
        """Fields of `OverallFit`."""
        own, added = self._test(scaled)
        if own.df <= 0 or own.scaled is None or not np.isfinite(own.scaled):
            return {}
        increase = added / (own.scaling * own.df - added)
        return {
            "chi_square": pooled_chi_square(own.scaled, own.df, len(self.each), increase),
            "between_imputations": added,
        }
