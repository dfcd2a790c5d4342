"""The sampling error of a vector of estimates, as a matrix root or as bootstrap draws.

Arrays are (replications, estimates, columns). Linear combinations act on both kinds alike.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import special

from directsem.numerics.batching import stretches
from directsem.numerics.failures import quietly
from directsem.numerics.stacks import Array, or_zero


@dataclass(frozen=True)
class Summary:
    """Each array is (replications, estimates)."""

    se: Array
    lower: Array
    upper: Array
    p: Array
    """Below 1 - level exactly where the interval excludes the null value."""
    crossing: Array | None = None
    used: Array | None = None
    df: Array | None = None
    fmi: Array | None = None
    """These two are given for pooled imputations."""


def barnard_rubin(share: Array, count: int, complete_df: float) -> tuple[Array, Array]:
    """The degrees of freedom of Barnard and Rubin (1999), and the fraction of missing information.

    `share` is λ = (1 + 1/m) B / T, for a `count` of m imputations. Then 1/df = λ² / (m - 1) + 1/df_obs.
    """
    observed = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - share)
    df = 1 / (share**2 / (count - 1) + 1 / observed)
    return df, share + (1 - share) * 2 / (df + 3)


def critical_value(level: float, df: Array | int | None) -> Any:
    tail = (1 + level) / 2
    return special.ndtri(tail) if df is None else special.stdtrit(df, tail)


def two_sided_p(z: Array, df: Array | int | None) -> Array:
    return 2 * (special.ndtr(-np.abs(z)) if df is None else special.stdtr(df, -np.abs(z)))


def wald_p(distance: Array, se: Array, df: Array | int | None) -> Array:
    return two_sided_p(distance / np.where(se > 0, se, np.nan), df)


def quantile_shares(ordered: Array, used: Array, value: Array) -> Array:
    """The least and greatest u at which the interpolated quantile Q(u) equals `value`: (2, estimates).

    `ordered` is (estimates, draws), with `used` numbers in each row. The two differ only for tied draws.
    """
    below: Array = np.count_nonzero([ordered < value[:, None], ordered <= value[:, None]], axis=-1)
    rows = np.arange(len(ordered))
    low, high = ordered[rows, below - 1], ordered[rows, np.minimum(below, used - 1)]
    shares: Array = (below - 1 + (value - low) / (high - low)) / (used - 1)
    return np.where(below == 0, 0.0, np.where(below == used, 1.0, shares))


def bca_scores(z: Array, bias: Array, acceleration: Array) -> Array:
    """w = z₀ + (z₀ + z) / (1 - a (z₀ + z)), so that BCa's end for the score z is Q(Φ(w)) (Efron 1987).

    `z` is (2, 1); `bias` z₀ and `acceleration` a are (estimates,).
    """
    stretch = 1 - acceleration * (bias + z)
    return np.where(stretch > 0, bias + (bias + z) / stretch, np.nan)


def nominal_scores(w: Array, bias: Array, acceleration: Array) -> Array:
    """z = (w - z₀) / (1 + a (w - z₀)) - z₀, the inverse of `bca_scores`; infinite where no z reaches w."""
    stretch = 1 + acceleration * (w - bias)
    return np.where(np.isfinite(w) & (stretch > 0), (w - bias) / stretch - bias, (w - bias) * np.inf)


def _combined(array: Array, index: Array, weights: Array) -> Array:
    total = np.zeros((len(array), len(index), *array.shape[2:]))
    for column, weight in zip(index.T, np.broadcast_to(weights, index.shape).T, strict=True):
        used = slice(None) if (column >= 0).all() else column >= 0
        total[:, used] += array[:, column[used]] * weight[used].reshape(-1, *[1] * (array.ndim - 2))
    return total


def _linearized(function: Callable[[Array], Array], values: Array, index: Array, root: Array) -> Array:
    """The delta method. An imaginary step gives a polynomial's derivatives without rounding."""
    slopes = function(values[:, None] + 1e-30j * np.eye(len(values))[:, index >= 0]).imag * 1e30
    return np.asarray(slopes @ root[:1, index[index >= 0]])


@dataclass(frozen=True)
class Between:
    """The part of a pooled covariance that comes from the imputations, as a root with a column for each."""

    root: Array
    complete_df: float

    def degrees(self, variance: Array) -> tuple[Array, Array]:
        share = np.minimum(or_zero(np.vecdot(self.root, self.root) / variance), 1 - 1e-6)
        return barnard_rubin(share, self.root.shape[-1], self.complete_df)


@dataclass(frozen=True)
class Uncertainty:
    """The covariance of the estimates is `columns` times its transpose."""

    center: Array
    columns: Array
    df: int | None
    between: Between | None = field(default=None, kw_only=True)

    def _moved(self, center: Array, columns: Array, linear: Callable[[Array], Array]) -> Self:
        """`linear` takes any other roots along."""
        between = self.between and replace(self.between, root=linear(self.between.root))
        return replace(self, center=center, columns=columns, between=between)

    def linear(self, index: Array, weights: Array) -> Self:
        """Weighted sums of the estimates in each row of `index`. A negative position is left out."""
        linear = partial(_combined, index=index, weights=weights)
        return self._moved(linear(self.center), linear(self.columns), linear)

    def polynomial(self, function: Callable[[Array], Array], values: Array, index: Array) -> Self:
        """Of a polynomial in `values`, which stand at `index` in the first replication or are constants.

        `function` takes (values, batch) to (results, batch).
        """
        linear = partial(_linearized, function, values, index)
        return self._moved(function(values[:, None]).T, linear(self.columns), linear)

    def covariance(self, index: Array) -> Array:
        """Of some estimates of the first replication. A negative position is a constant."""
        root = np.where(index[:, None] >= 0, self.columns[0, index], 0.0)
        return root @ root.T

    @property
    def is_wald(self) -> bool:
        """Whether intervals and tests follow from the covariance alone."""
        return self.between is None

    def summary(self, level: float, null: Array | float = 0.0) -> Summary:
        se = np.sqrt(np.vecdot(self.columns, self.columns))
        own, fmi = self.between.degrees(se**2) if self.between else (None, None)
        df = self.df if own is None else own
        reach = critical_value(level, df) * se
        return Summary(
            se, self.center - reach, self.center + reach, wald_p(self.center - null, se, df), df=own, fmi=fmi
        )


@dataclass(frozen=True)
class Draws(Uncertainty):
    """`columns` are bootstrap draws, NaN where there is no value."""

    interval: str
    jackknife: Array | None = None
    """Deviations of the jackknife, for BCa's acceleration."""

    def _moved(self, center: Array, columns: Array, linear: Callable[[Array], Array]) -> Self:
        jackknife = None if self.jackknife is None else linear(self.jackknife)
        return replace(super()._moved(center, columns, linear), jackknife=jackknife)

    def polynomial(self, function: Callable[[Array], Array], values: Array, index: Array) -> Self:
        draws = function(np.where(index[:, None] >= 0, self.columns[0, index], values[:, None]))
        return self._moved(
            function(values[:, None]).T, draws[None], partial(_linearized, function, values, index)
        )

    def covariance(self, index: Array) -> Array:
        draws = np.where(index[:, None] >= 0, self.columns[0, index], 0.0)
        draws = draws[:, np.isfinite(draws).all(axis=0)]
        draws -= draws.sum(axis=1, keepdims=True) / max(draws.shape[1], 1)
        return draws @ draws.T / (draws.shape[1] - 1 if draws.shape[1] > 1 else np.nan)

    @property
    def is_wald(self) -> bool:
        return self.interval == "normal" and super().is_wald

    def summary(self, level: float, null: Array | float = 0.0) -> Summary:
        count = self.columns.shape[-1]
        draws, center = self.columns.reshape(-1, count), self.center.ravel()
        acceleration = np.zeros(len(center))
        if self.jackknife is not None:
            deviations = or_zero(self.jackknife.reshape(len(center), -1))
            acceleration = or_zero(-(deviations**3).sum(axis=1) / (6 * (deviations**2).sum(axis=1) ** 1.5))
        nulls = np.broadcast_to(null, self.center.shape).ravel()
        own, fmi = (
            self.between.degrees(np.ma.masked_invalid(self.columns).var(axis=-1, ddof=1).filled(np.nan))
            if self.between
            else (None, None)
        )
        parts = [
            self._summary(
                draws[s], center[s], acceleration[s], nulls[s], level, self.df if own is None else own[0, s]
            )
            for s in stretches(len(center), 2**17 // count)
        ]
        se, lower, upper, p, crossing, used = (
            np.concatenate(each).reshape(self.center.shape) for each in zip(*parts, strict=True)
        )
        return Summary(se, lower, upper, p, crossing, used, own, fmi)

    @quietly
    def _summary(
        self,
        draws: Array,
        center: Array,
        acceleration: Array,
        null: Array,
        level: float,
        df: Array | int | None,
    ) -> tuple[Array, ...]:
        """p is 1 less the level at which an end of the interval reaches `null` (Hall 1992)."""
        ordered, z = np.sort(draws, axis=1), critical_value(level, df)
        deviations, used = ordered - center[:, None], np.full(len(center), draws.shape[1])
        if np.isnan(deviations[:, -1]).any():
            absent = np.isnan(deviations)
            deviations[absent], used = 0.0, used - np.count_nonzero(absent, axis=1)
        size = np.where(used > 1, used, np.nan)
        bias = deviations.sum(axis=1) / size
        se = np.sqrt(np.maximum(np.vecdot(deviations, deviations) - size * bias**2, 0.0) / (size - 1))
        opposite = [
            row.searchsorted(0.0, "right") if c >= 0 else n - row.searchsorted(0.0)
            for row, c, n in zip(ordered, center, used, strict=True)
        ]
        crossing, ends = np.array(opposite) / size, np.reshape([-z, z], (2, -1))
        if self.interval == "normal":
            return se, center - z * se, center + z * se, wald_p(center - null, se, df), crossing, used
        reached = 2 * center - null if self.interval == "basic" else null
        scores = special.ndtri(quantile_shares(ordered, used, reached))
        if self.interval == "bca":
            # Draws on a bound tie with the estimate only up to rounding.
            below = np.array(
                [
                    row.searchsorted(c - tie) + row.searchsorted(c + tie, "right")
                    for row, c, tie in zip(ordered, center, 1e-12 * (abs(center) + se), strict=True)
                ]
            )
            shift = special.ndtri(below / (2 * size))
            ends, scores = bca_scores(ends, shift, acceleration), nominal_scores(scores, shift, acceleration)
        position = special.ndtr(ends) * (size - 1)
        floor, rows = or_zero(position).astype(int), np.arange(len(center))
        low, high = ordered[rows, floor], ordered[rows, np.minimum(floor + 1, np.maximum(used - 1, 0))]
        lower, upper = low + (position - floor) * (high - low)
        if self.interval == "basic":
            lower, upper = 2 * center - upper, 2 * center - lower
        p = two_sided_p(np.maximum(np.maximum(scores[0], -scores[1]), 0.0), df)
        # B draws cannot show a p below 1 / (B + 1), but too few for the level must not change the verdict.
        p = np.maximum(p, np.minimum(1 / (size + 1), (1 - level) / 2))
        return se, lower, upper, np.where(np.isnan(lower + upper), np.nan, p), crossing, used


def jackknife_root(values: Array, strata: Array) -> Array:
    """Deviations from the stratum's mean, each times the root of (n - 1) / n."""
    order, sizes = np.argsort(strata, kind="stable"), np.bincount(strata)
    means = np.add.reduceat(values[..., order], np.cumsum(sizes) - sizes, axis=-1) / sizes
    return (values - means[..., strata]) * np.sqrt((sizes - 1) / sizes)[strata]
