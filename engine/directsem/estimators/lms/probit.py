"""An ordinal item at each node: P(answer c) = Φ(u) - Φ(l), for the bounds b = (τ - a - β'v) / σ.

τ are the thresholds below and above c, v the item's predictors, and σ² its error variance. The parameters are
in that order: τ, a, β, σ². Arrays broadcast to (*grid, rows), and span only the axes along which v varies.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from directsem.estimators.lms.form import OrdinalItem
from directsem.estimators.lms.quadrature import onto
from directsem.moments import bivariate
from directsem.numerics import stacks
from directsem.numerics.stacks import Array


class ProbitPart:
    def __init__(self, item: OrdinalItem, values: Array, codes: Array, predictors: list[Array]) -> None:
        """`codes` count categories from 0, and a missing answer has the code after the last."""
        self.rows = [*item.thresholds, item.intercept, *item.slopes, item.variance]
        self.predictors, self.variance, self.cuts = predictors, values[item.variance], len(item.thresholds)
        self.codes = codes
        cuts = values[item.thresholds]
        ends = np.array([[-np.inf, *cuts, -np.inf], [*cuts, np.inf, np.inf]])[:, codes]
        expected = values[item.intercept] + sum(
            b * v for b, v in zip(values[item.slopes], predictors, strict=True)
        )
        self.bounds = np.clip(
            (ends - expected) / np.sqrt(self.variance), -4 * bivariate.FAR, 4 * bivariate.FAR
        )
        self.probability = bivariate.interval_probability(*self.bounds)

    @cached_property
    def _gradient(self) -> Array:
        """d, of log P in the two bounds."""
        gradient = bivariate.density(self.bounds) / self.probability
        gradient[0] *= -1
        return gradient

    def _chained(self, gradient: Array, total: Callable[[Array], Array]) -> Array:
        """Σ d D, where D holds each bound's derivatives in the parameters and d is a `gradient` in the
        bounds.

        `total` may sum each row's nodes.
        """
        (lower, upper), both, cuts = map(total, gradient), gradient[0] + gradient[1], np.arange(self.cuts)
        rest = [
            both,
            *(both * v for v in self.predictors),
            stacks.dot(gradient, self.bounds) / (2 * np.sqrt(self.variance)),
        ]
        thresholds = np.equal.outer(cuts, self.codes - 1) * lower + np.equal.outer(cuts, self.codes) * upper
        return np.concatenate([thresholds, [-total(each) for each in rest]]) / np.sqrt(self.variance)

    def node_scores(self) -> Array:
        """(parameters, *grid, rows)."""
        return self._chained(self._gradient, np.asarray)

    def row_scores(self, weights: Array) -> Array:
        """Their means under each row's `weights`: (parameters, rows)."""
        return self._chained(self._gradient * weights, partial(onto, shape=self.codes.shape)).reshape(
            len(self.rows), -1
        )

    def information(self, weights: Array) -> Array:
        """The weighted sum of the negative Hessian ss' + Σ b d DD' - Σ d ∂²b, where only σ² gives b a
        curvature.
        """
        size, weights = len(self.rows), weights.ravel()
        scores = self.node_scores().reshape(size, -1)
        total: Array = scores * weights @ scores.T
        for unit, curvature in zip(np.eye(2), self.bounds * self._gradient, strict=True):
            design = self._chained(np.multiply.outer(unit, np.ones(curvature.shape)), np.asarray).reshape(
                size, -1
            )
            total += design * (curvature.ravel() * weights) @ design.T
        through_variance = scores @ weights / (2 * self.variance)
        total[-1] += through_variance
        total[:, -1] += through_variance
        total[-1, -1] += through_variance[-1]
        return total
