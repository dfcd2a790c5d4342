"""An ordinal item at each node: P(answer c) = Φ(u) - Φ(l), for the bounds b = (τ - a - β'v) / σ.

τ are the thresholds below and above c, v the item's predictors, and σ² its error variance. The parameters are
in that order: τ, a, β, σ². Arrays broadcast to (*grid, rows), and span only the axes along which v varies.
"""

from functools import cached_property

import numpy as np

from directsem.estimators.lms.form import OrdinalItem
from directsem.moments import bivariate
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

    @cached_property
    def _design(self) -> Array:
        """D, each bound's derivatives in the parameters: (2, parameters, *grid, rows)."""
        design = np.empty((2, len(self.rows), *self.probability.shape))
        for own, cut, bound in zip(design, (self.codes - 1, self.codes), self.bounds, strict=True):
            own[: self.cuts], own[self.cuts] = np.equal.outer(np.arange(self.cuts), cut), -1.0
            for slope, predictor in zip(own[self.cuts + 1 : -1], self.predictors, strict=True):
                slope[...] = -predictor
            own[-1] = -bound / (2 * np.sqrt(self.variance))
        design /= np.sqrt(self.variance)
        return design

    @cached_property
    def node_scores(self) -> Array:
        """s = Σ d D: (parameters, *grid, rows)."""
        return np.asarray(self._gradient[0] * self._design[0] + self._gradient[1] * self._design[1])

    def information(self, weights: Array) -> Array:
        """The weighted sum of the negative Hessian ss' + Σ b d DD' - Σ d ∂²b, where only σ² gives b a
        curvature.
        """
        size, scores = len(self.rows), self.node_scores
        total: Array = (scores * weights).reshape(size, -1) @ scores.reshape(size, -1).T
        for design, curvature in zip(self._design, self.bounds * self._gradient * weights, strict=True):
            total += (design * curvature).reshape(size, -1) @ design.reshape(size, -1).T
        through_variance = (scores * weights).reshape(size, -1).sum(axis=1) / (2 * self.variance)
        total[-1] += through_variance
        total[:, -1] += through_variance
        total[-1, -1] += through_variance[-1]
        return total
