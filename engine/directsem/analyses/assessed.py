"""A model's fit by ML or DWLS, with what tests between models need of it."""

from functools import cached_property

import numpy as np

from directsem.diagnostics.overall_fit import overall_fit
from directsem.estimators.base import Influence
from directsem.estimators.likelihood.dwls import DiagonallyWeighted
from directsem.estimators.likelihood.iterative import Iterative
from directsem.inference.fit import Fit
from directsem.numerics.stacks import Array
from directsem.schema.fit import OverallFit


class Assessed:
    """`estimator` has converged on a sample of one replication. Its free vector has k entries."""

    def __init__(self, estimator: Iterative, overall: OverallFit | None = None, imputations: int = 0) -> None:
        """With `imputations`, `overall` is pooled and `estimator` is of the first data set."""
        self.estimator, self.sample, self.space = estimator, estimator.sample, estimator.space
        self.robust, self.imputations = estimator.scales_test, imputations
        self._overall = overall

    @cached_property
    def fit(self) -> Fit:
        return Fit(self.estimator)

    @cached_property
    def overall(self) -> OverallFit:
        return self._overall or overall_fit(self.fit, self.estimator)

    @property
    def statistic(self) -> float:
        """The unscaled chi-square. NaN if there is none."""
        test = self.overall.unadjusted or self.overall.chi_square
        return 0.0 if not self.df else np.nan if test.statistic is None else test.statistic

    @property
    def df(self) -> int:
        return int(self.overall.chi_square.df or 0)

    @property
    def scaling(self) -> float:
        """Without what any imputations add."""
        overall = self.overall
        return (
            (overall.scaling_factor or np.nan) - (overall.between_imputations or 0.0) / self.df
            if self.df
            else 0.0
        )

    @cached_property
    def _influence(self) -> Influence:
        return self.estimator.influence(self.robust)

    @cached_property
    def _feature_covariance(self) -> Array:
        """Of the means of the influence's features, one group after another."""
        influence = self._influence
        if influence.covariance is not None:
            return influence.covariance[0]
        width = influence.coefficients.stacked().shape[-1]
        return self.sample.covariance_of(influence.features, (1, width))[0]

    @cached_property
    def score_weights(self) -> Array:
        """What turns each group's mean row score into its part of the whole sample's: (groups,)."""
        ordinal = isinstance(self.estimator, DiagonallyWeighted)
        return np.array([self.sample.n if ordinal else count for count in self.sample.counts], dtype=float)

    @cached_property
    def score_covariance(self) -> Array:
        """B, the design-based covariance of the scores in each group's m fitted rows: (groups x m, same)."""
        groups, size = self.space.groups, len(self.space.rows)
        blocks = self._feature_covariance.reshape(groups, -1, groups, len(self._feature_covariance) // groups)
        weights = np.repeat(self.score_weights, size)
        return blocks[:, :size, :, :size].reshape(groups * size, -1) * weights * weights[:, None]

    @cached_property
    def basis(self) -> Array:
        """H, which turns the free vector into all groups' fitted rows: (groups x m, k)."""
        return self.space.spread(np.eye(self.space.size))

    def covariance(self, rows: list[int]) -> Array:
        """Of the estimates in some table rows, for one group after another."""
        own = self._influence.coefficients.stacked()[rows].swapaxes(0, 1)
        own = own.reshape(self.space.groups * len(rows), -1)
        return own @ self._feature_covariance @ own.T if self._influence.features else own @ own.T

    @cached_property
    def values(self) -> Array:
        """The table's, (rows, groups)."""
        return self.estimator.linear
