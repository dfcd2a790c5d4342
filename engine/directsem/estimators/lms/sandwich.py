"""The errors of `lms`. The free vector's error is A⁻¹ times the mean score s.

That of the moments of w is their own rows' mean, plus their derivative D times the free vector's error. A
row's features are its s in the fitted rows, then its own moments. Arrays have the replications first.
"""

from collections.abc import Sequence

import numpy as np

from directsem.estimators.base import Influence
from directsem.estimators.lms.search import Maximum
from directsem.estimators.lms.solution import LmsStatistics
from directsem.moments.sample import Sample
from directsem.moments.source import Features
from directsem.numerics import stacks
from directsem.numerics.stacks import Array


class Sandwich:
    def __init__(self, maxima: Sequence[Maximum], sample: Sample, statistics: LmsStatistics) -> None:
        self.maxima, self.sample, self.statistics = maxima, sample, statistics
        self.space = space = maxima[0].local.space
        groups, fitted, moments = space.groups, len(space.rows), len(statistics.moments)
        self.features = [self._features(group) for group in range(groups)]
        self.covariance = sample.covariance_of(self.features, (len(maxima), fitted + moments))
        """Ω, of the features' means."""
        self.basis = space.spread(np.eye(space.size)).reshape(groups, fitted, space.size)
        shares = np.array(sample.counts)[:, None, None] / sample.n
        self.score = np.pad(self.basis * shares, ((0, 0), (0, moments), (0, 0))).reshape(-1, space.size).T
        """The mean score in the free vector, from the features' means."""
        size = len(statistics.values)
        slopes = np.zeros((len(maxima), groups, size + moments, space.size))
        slopes[:, :, space.rows] = self.basis
        by_rows = np.array([stacks.batch_first(each.local.derivatives[1]) for each in maxima])
        slopes[:, :, size:] = by_rows @ self.basis / (shares * sample.n)
        self.inverse = np.array([each.inverse for each in maxima])
        self.by_score = slopes.reshape(len(maxima), -1, space.size) @ self.inverse
        own = np.zeros((size + moments, fitted + moments))
        own[size:, fitted:] = np.eye(moments)
        self.by_rows = np.kron(np.eye(groups), own)
        """The statistics' error is `by_score` times the mean score, plus this times the features' means."""

    def _features(self, group: int) -> Features:
        def of_rows(found: Maximum) -> Array:
            rows = found.local.space.rows
            parts = [
                (each.rows, each.row_scores()[rows], each.statistics())
                for each, _ in found.local.posteriors(group)
            ]
            order, scores, moments = map(np.hstack, zip(*parts, strict=True))
            return np.vstack([scores, moments - found.local.statistics(group)[:, None]])[:, np.argsort(order)]

        kept = np.array([of_rows(found) for found in self.maxima])
        return lambda rows: kept[..., rows].copy()

    def _as_statistics(self, coefficients: Array, groups: int) -> LmsStatistics:
        """From (replications, groups x statistics, `groups` x columns)."""
        shape = (len(coefficients), self.space.groups, -1, groups, coefficients.shape[-1] // groups)
        return self.statistics.unstacked(coefficients.reshape(shape).swapaxes(0, 2))

    def robust(self) -> Influence:
        """A⁻¹BA⁻¹, where B is the covariance of the scores."""
        coefficients = self._as_statistics(self.by_score @ self.score + self.by_rows, self.space.groups)
        return Influence(coefficients, self.features, self.covariance)

    def plain(self) -> Influence:
        """The scores have covariance A. What the moments' rows do not share with them is left as it is."""
        with_score = self.score @ self.covariance
        among, cross = (
            stacks.batch_last(with_score @ self.score.T),
            stacks.batch_last(with_score @ self.by_rows.T),
        )
        shared = stacks.batch_first(stacks.solve(among, cross)[0]).mT
        information = np.array([each.information for each in self.maxima]) / self.sample.n
        roots = [
            (self.by_score + shared) @ stacks.matrix_root(information),
            (self.by_rows - shared @ self.score) @ stacks.matrix_root(self.covariance),
        ]
        return Influence(self._as_statistics(np.concatenate(roots, axis=-1), 1), ())

    def design_effect(self, rows: Array) -> float:
        """tr[(RA⁻¹R')⁻ RA⁻¹BA⁻¹R'], where R picks some `rows` of the table in every group."""
        picked = self.basis[:, np.isin(self.space.rows, rows)].reshape(-1, self.space.size)
        influence = picked @ self.inverse[0] @ self.score
        plain, robust = (
            picked @ self.inverse[0] @ picked.T / self.sample.n,
            influence @ self.covariance[0] @ influence.T,
        )
        return float(np.trace(stacks.solve(plain[..., None], robust[..., None])[0][..., 0]))
