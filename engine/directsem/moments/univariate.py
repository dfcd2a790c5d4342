"""Each column's regression on the covariates, the first stage of Muthen (1984): ordered probit, or linear.

Parameters are (k, replications, draws), and row weights (replications, draws, rows), zero in the gaps.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from directsem.moments import bivariate
from directsem.moments.polychoric import cut_points
from directsem.numerics import stacks
from directsem.numerics.failures import Failure
from directsem.numerics.stacks import Array, or_zero

ALL = slice(None)
_MOST_STEPS = 30
_SETTLED = 1e-5
"""Convergence is quadratic: after a step that moves no bound by this much, the error is near its square."""


class Coefficients(NamedTuple):
    """A regression's parameters by kind, along the first axis. A kind that it lacks is empty."""

    thresholds: Array
    intercept: Array
    slopes: Array
    variance: Array


def cross_products(left: Array, right: Array) -> Array:
    """Sums over rows: (k, ..., rows) and (l, ..., rows) give (k, l, ...)."""
    return stacks.batch_last(np.moveaxis(left, 0, -2) @ np.moveaxis(right, 0, -1))


def probit_step(design: Array, bounds: Array, weights: Array) -> tuple[Array, Array]:
    """Newton's step for Σ w log(Φ(u) - Φ(l)), and whether it exists (McKelvey and Zavoina 1975).

    `bounds` b = (l, u) are linear in the parameters with slopes `design` D, (2, k, replications, 1, rows).
    With d the gradient in b, a row's score is s = Σ d D, and its negative Hessian is s s' + Σ b d D D'.
    """
    by_bounds = bivariate.interval_scores(bounds)
    scores = by_bounds[0] * design[0] + by_bounds[1] * design[1]
    weighted = scores * weights
    information = cross_products(weighted, scores)
    for slopes, curvature in zip(design, bounds * by_bounds * weights, strict=True):
        information += cross_products(slopes * curvature, slopes)
    step, regular = stacks.solve(information, weighted.sum(axis=-1)[:, None])
    return step[:, 0], regular


def least_squares(design: Array, outcome: Array, weights: Array) -> tuple[Array, Array]:
    """b = (X'WX)⁻¹ X'Wy, and whether it is unique. X is (k, replications, 1, rows); y has no first axis."""
    weighted = design * weights
    slopes, regular = stacks.solve(cross_products(weighted, design), cross_products(weighted, outcome[None]))
    return slopes[:, 0], regular


class Regression(ABC):
    def __init__(self, values: Array, covariates: Array) -> None:
        """`values` are (replications, rows), and `covariates` (q, replications, rows)."""
        self.values, self.covariates = values[:, None], covariates[:, :, None]

    @cached_property
    def present(self) -> Array:
        return ~np.isnan(self.values)

    @abstractmethod
    def fit(self, weights: Array, start: Array | None) -> tuple[Array, Array]:
        """The parameters, and each sample's `Failure`."""

    @abstractmethod
    def split(self, parameters: Array) -> Coefficients: ...

    @abstractmethod
    def residuals(self, parameters: Array, rows: slice) -> Array:
        """Each row's standardised residual: (its 2 bounds or 1 value, replications, draws, rows)."""

    @abstractmethod
    def scores(self, parameters: Array, rows: slice, gradient: Array | None = None) -> Array:
        """Rows' derivatives of a log-likelihood in the parameters, from its `gradient` in the `residuals`.

        Without a gradient, the likelihood is this column's own.
        """

    def predicted(self, parameters: Array, rows: slice) -> Array:
        return stacks.dot(self.split(parameters).slopes[..., None], self.covariates[..., rows])


class Probit(Regression):
    """P(y ≤ c | x) = Φ(t_c - b'x). The parameters are the thresholds t, then the slopes b."""

    def __init__(self, values: Array, covariates: Array, levels: Array) -> None:
        super().__init__(values, covariates)
        self.levels = levels

    @cached_property
    def codes(self) -> Array:
        return np.searchsorted(self.levels[:-1], np.where(self.present, self.values, -np.inf)).astype(
            np.uint8
        )

    def _chosen(self, rows: slice) -> Array:
        """Whether each row is in each category: (categories, replications, 1, rows)."""
        return np.equal.outer(np.arange(len(self.levels)), self.codes[..., rows])

    def split(self, parameters: Array) -> Coefficients:
        count = len(self.levels) - 1
        return Coefficients(parameters[:count], parameters[:0], parameters[count:], parameters[:0])

    def _design(self, rows: slice) -> Array:
        chosen, covariates = self._chosen(rows), self.covariates[..., rows]
        return np.array([np.concatenate([cuts, -covariates]) for cuts in (chosen[1:], chosen[:-1])])

    def residuals(self, parameters: Array, rows: slice) -> Array:
        far = np.full((1, *parameters.shape[1:]), np.inf)
        cuts, codes = np.concatenate([-far, self.split(parameters).thresholds, far]), self.codes[..., rows]
        bounds = np.take_along_axis(cuts[..., None], np.array([codes, codes + 1]), axis=0)
        outermost = np.sign(bounds) * 3 * bivariate.FAR
        return np.where(np.isinf(bounds), outermost, bounds - self.predicted(parameters, rows))

    def scores(self, parameters: Array, rows: slice, gradient: Array | None = None) -> Array:
        if gradient is None:
            gradient = bivariate.interval_scores(self.residuals(parameters, rows))
        return stacks.dot(gradient[:, None], self._design(rows))

    def _keeping_order(self, parameters: Array, step: Array) -> Array:
        """The step, shortened so that it closes no gap between thresholds by more than nine tenths."""
        gaps, changes = (np.diff(self.split(each).thresholds, axis=0) for each in (parameters, step))
        return step / (-changes / (0.9 * gaps)).max(axis=0, initial=1.0)

    def fit(self, weights: Array, start: Array | None) -> tuple[Array, Array]:
        counts, design = np.vecdot(self._chosen(ALL), weights), self._design(ALL)
        if start is None:
            start = np.concatenate([cut_points(counts), np.zeros((len(self.covariates), *counts.shape[1:]))])
        empty, reach = (counts <= 0).any(axis=0), np.abs(design).max(axis=(0, -1))
        parameters = np.where(empty, np.nan, start)
        for _ in range(_MOST_STEPS):
            step, regular = probit_step(design, self.residuals(parameters, ALL), weights)
            parameters += np.where(regular, self._keeping_order(parameters, step), np.nan)
            moving = regular & (stacks.dot(np.abs(step), reach) > _SETTLED)
            if not moving.any():
                break
        # Slopes never settle where the covariates separate the categories.
        return parameters, np.select([empty, moving | ~regular], [Failure.EMPTY_CATEGORY, Failure.SEPARATION])


class Linear(Regression):
    """y = a + b'x + e, with normal e of variance v. The parameters are a, b and v, which has divisor N."""

    def split(self, parameters: Array) -> Coefficients:
        return Coefficients(parameters[:0], parameters[:1], parameters[1:-1], parameters[-1:])

    @property
    def is_binary(self) -> bool:
        """Whether its residuals take only two values."""
        return not len(self.covariates) and len(np.unique(self.values[self.present])) == 2

    def _design(self, rows: slice) -> Array:
        return np.concatenate([np.ones((1, *self.values[..., rows].shape)), self.covariates[..., rows]])

    def residuals(self, parameters: Array, rows: slice) -> Array:
        own = self.split(parameters[..., None])
        errors = self.values[..., rows] - own.intercept - self.predicted(parameters, rows)
        return or_zero(errors / np.sqrt(own.variance))

    def scores(self, parameters: Array, rows: slice, gradient: Array | None = None) -> Array:
        """Of f(z) - log(v) / 2, where z = e / √v: -f' (1, x) / √v in (a, b), and -(z f' + 1) / 2v in v."""
        z, variance = self.residuals(parameters, rows), self.split(parameters).variance[..., None]
        gradient = -z if gradient is None else gradient
        return -np.concatenate(
            [gradient * self._design(rows) / np.sqrt(variance), (z * gradient + 1) / (2 * variance)]
        )

    def fit(self, weights: Array, start: Array | None) -> tuple[Array, Array]:
        design, outcome = self._design(ALL), or_zero(self.values)
        slopes, regular = least_squares(design, outcome, weights)
        squares = np.vecdot((outcome - stacks.dot(slopes[..., None], design)) ** 2, weights)
        varies = squares > 1e-13 * np.vecdot(outcome**2, weights)
        failures = np.select([~regular, ~varies], [Failure.SINGULAR_EQUATION, Failure.CONSTANT_VARIABLE])
        return np.concatenate([slopes, [squares / weights.sum(axis=-1)]]), failures
