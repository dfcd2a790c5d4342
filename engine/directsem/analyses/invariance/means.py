"""Differences between the factors' means, in a model that holds loadings and intercepts equal."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from directsem.analyses.assessed import Assessed
from directsem.analyses.invariance.items import pooled_sd
from directsem.analyses.invariance.models import Ladder, Rung
from directsem.inference.uncertainty import critical_value, wald_p
from directsem.model.paths import linear_paths
from directsem.numerics.stacks import Array
from directsem.schema.estimates import Estimate
from directsem.schema.request import ModelOptions

_STEP = 1e-6


@dataclass(frozen=True)
class MeanDifference:
    factor: str
    place: int
    """Among the factor's groups and waves, where the reference is 0."""
    estimate: Estimate
    d: float


def _unit(ladder: Ladder, factor: str, values: Array, options: ModelOptions) -> Array:
    """The reference's standard deviation of a factor, under the request's `scaling`. `values` are its own."""
    table = ladder.table
    items = table.indicators[factor][: 1 if options.scaling == "marker" else None]
    loadings = values[[table.row["=~", factor, item] for item in items]]
    if options.scaling == "variance":
        return np.sign(values[table.row["=~", factor, items[0]]])
    if options.parameterization == "delta" and (ordinal := [item in table.ordinal for item in items]).count(
        True
    ):
        paths = linear_paths(table)
        variances = paths.variances(*paths.effects(values), paths.errors(values))[0]
        loadings[ordinal] /= np.sqrt(variances[[table.position[item] for item in items]][ordinal])
    return loadings.mean(axis=0)


def mean_differences(
    ladder: Ladder, rung: Rung, step: Assessed, options: ModelOptions
) -> Iterator[MeanDifference]:
    """κ u for each mean κ and unit u, with the delta method's error. Cohen's d is κ over the pooled SD."""
    table, values, sample = ladder.table, step.values, step.sample
    size, groups = values.shape
    covariance = step.covariance(list(range(size)))
    steps = _STEP * np.sqrt(np.abs(covariance.diagonal()[:size])) + 1e-300
    moved = values[:, :1] + np.hstack([np.zeros((size, 1)), np.diag(steps)])
    reach = critical_value(step.estimator.settings.level, sample.design.df)
    for factor in ladder.factors:
        if (family := ladder.family("~1", factor)) not in rung.released:
            continue
        units, at = (
            _unit(ladder, factor, moved, options),
            [table.position[f] for f in ladder.waves_of(factor)],
        )
        variances = (step.fit.point.solution.scales[at] ** 2).T.ravel()
        sds = pooled_sd(variances, np.repeat(sample.counts, len(at)))
        for place, (group, row) in enumerate(ladder.places(family)[1:], 1):
            mean, slopes = values[row, group], np.zeros(groups * size)
            slopes[:size] = mean * (units[1:] - units[0]) / steps
            slopes[group * size + row] += units[0]
            est, se = mean * units[0], np.sqrt(slopes @ covariance @ slopes)
            estimate = Estimate(
                est=est,
                se=se,
                z=est / se,
                p=float(wald_p(est, se, sample.design.df)),
                ci_lower=est - reach * se,
                ci_upper=est + reach * se,
            )
            yield MeanDifference(factor, place, estimate, float(mean * np.sign(units[0]) / sds[place - 1]))
