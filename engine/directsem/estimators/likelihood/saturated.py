"""The model with free means and covariances, against which `ml` tests. Arrays have the groups first."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from directsem.estimators.likelihood.corrections import normal_metric
from directsem.moments.design import Design, one_stratum
from directsem.moments.em import ExpectationMaximization
from directsem.moments.sample import Sample, Sources
from directsem.numerics import stacks
from directsem.numerics.batching import CACHE_CELLS, stretches
from directsem.numerics.stacks import Array, upper_triangle
from directsem.objectives.likelihood import discrepancy


def saturated_value(sources: Sources) -> Array:
    """Each group's least F: log|S| + p, or with gaps, F at EM's moments. NaN where they do not exist."""
    base = sources.base
    precision, log_determinant = stacks.invert(base.covariance / sources.each[0].inflation(base.n))
    value: Array = np.where(base.failures > 0, np.nan, log_determinant + len(precision))
    for group, source in enumerate(sources.each):
        if isinstance(source, ExpectationMaximization):
            complete = source.completion(np.ones((1, source.n), dtype=np.uint8))
            mean, covariance, for_gaps = complete(
                base.mean[:, [group]], precision[..., [group]], np.zeros(1, dtype=int)
            )
            own = discrepancy(
                precision[..., [group]], log_determinant[[group]], covariance, mean - base.mean[:, [group]]
            )
            value[group] += (own + for_gaps)[0] - log_determinant[group] - len(precision)
    return value


def log_likelihood(sample: Sample, value: float) -> float:
    """-(N F + cells x log 2π) / 2, from F's `value` for the sample's columns."""
    cells: float = len(sample.names) * sample.n
    if sample.incomplete:
        present = np.count_nonzero(~np.isnan(sample.values[0]), axis=0)
        cells = present.sum() if sample.weights is None else present @ sample.weights
    return float(-(sample.n * value + cells * math.log(2 * math.pi)) / 2)


def normal_log_likelihood(values: Array) -> float:
    """At its maximum, for (columns, rows) that may have gaps."""
    values = values[:, ~np.isnan(values).all(axis=0)]
    (size, n), gaps = values.shape, bool(np.isnan(values).any())
    sample = Sample(
        ("",) * size, values[None], np.zeros((size, 1)), Design(n, one_stratum(n)), (n,), incomplete=gaps
    )
    return log_likelihood(sample, float(saturated_value(Sources(sample, unbiased=False))[0]))


def criteria(
    sample: Sample, exogenous: Sequence[str], joint: float, free: int, has_means: bool
) -> dict[str, Any]:
    """From the `joint` log-likelihood of all columns. As in lavaan, the one given is conditional on the
    `exogenous` ones, and a model without a mean structure does not count its intercepts.
    """
    count = free - (0 if has_means else len(sample.names))
    if q := len(exogenous):
        given = sample.select(exogenous)
        joint -= log_likelihood(
            given, saturated_value(Sources(given, unbiased=False)) @ given.counts / given.n
        )
        count -= len(sample.counts) * (q * (q + 1) // 2 + q * has_means)
    return information_criteria(joint, count, sample.n)


def information_criteria(value: float, count: int, n: int) -> dict[str, Any]:
    return {
        "log_likelihood": value,
        "parameters": count,
        "aic": 2 * count - 2 * value,
        "bic": math.log(n) * count - 2 * value,
    }


class Saturated:
    def __init__(self, sources: Sources, divisors: Array) -> None:
        """`divisors` turn each group's design-based errors into lavaan's."""
        self.sources, self.sample, base = sources, sources.sample, sources.base
        self.mean, self.covariance = (
            base.mean + self.sample.center,
            base.covariance / sources.each[0].inflation(base.n),
        )
        self.precision, log_determinant = stacks.invert(self.covariance)
        self.value, self.complete_value = saturated_value(sources), log_determinant + len(self.mean)
        self._rows = np.array(self.sample.counts) * divisors**2

    @cached_property
    def _likelihoods(self) -> list[Any]:
        return [cast(ExpectationMaximization, source).likelihood for source in self.sources.each]

    @cached_property
    def information(self) -> Array:
        """A₁, the observed information of one row with gaps."""
        return np.array([each.observed[0] for each in self._likelihoods])

    @cached_property
    def complete_information(self) -> Array:
        return normal_metric(self.precision, *self.sources.each[0].triangle)

    @cached_property
    def gamma(self) -> Array:
        """A₁⁻¹B₁A₁⁻¹, the covariance of EM's moments for one row."""
        features = [lambda rows, own=own: own.scores(rows).copy() for own in self._likelihoods]
        scores = (
            self.sample.covariance_within(features, self.information.shape[1]) * self._rows[:, None, None]
        )
        pairs = zip(self._likelihoods, scores, strict=True)
        return np.array([own.solved(own.solved(each[None]).mT)[0] for own, each in pairs])

    def _whitened(self, group: int) -> Callable[[slice], Array]:
        """z = L⁻¹(x - m), where S = LL'."""
        whiten, source = (
            np.linalg.inv(np.linalg.cholesky(self.covariance[..., group])),
            self.sources.each[group],
        )
        return lambda rows: whiten @ (source.values[0, :, rows] - source.base.mean)

    @cached_property
    def trace(self) -> float:
        """tr(A₁⁻¹B₁), summed over groups. For a complete row it is z'z + |zz' - I|² / 2."""
        sample, p = self.sample, len(self.mean)
        if sample.incomplete:
            return float(np.vdot(self.information, self.gamma))
        whitened, total = [self._whitened(group) for group in range(len(sample.counts))], 0.0
        if sample.design.df is None:
            for source, own in zip(self.sources.each, whitened, strict=True):
                squares = np.concatenate(
                    [(own(rows) ** 2).sum(axis=0) for rows in stretches(source.n, CACHE_CELLS // p)]
                )
                total += source.weighted(source.weighted((squares**2 + p) / 2)).mean()
            return float(total)
        first, second = upper_triangle(p)

        def features(group: int, rows: slice) -> Array:
            z, same = whitened[group](rows), (first == second)[:, None]
            products = (z[first] * z[second] - same) * np.where(same, 0.5**0.5, 1.0)
            return np.vstack([z, products]) * np.sqrt(self._rows[group])

        blocks = sample.spread([partial(features, group) for group in range(len(whitened))], p + len(first))
        return float(sum(np.vdot(block, block) for _, block in blocks))
