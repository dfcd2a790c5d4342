"""Moments within and between clusters, by analysis of variance (Muthén 1994), as one block-diagonal matrix.

Σ_W is the pooled covariance of the rows about their clusters' means. Those means have the covariance
Σ_B + Σ_W / n, so Σ_B is their covariance less the mean of Σ_W / n.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from directsem.model.statements import level_of, plain_name
from directsem.moments.complete import CrossProducts
from directsem.moments.source import Moments, Source
from directsem.numerics import stacks
from directsem.numerics.batching import indicator
from directsem.numerics.failures import Failure, marked, no_failures
from directsem.numerics.stacks import Array, or_zero

_HALF_WEIGHT = 5
"""A cluster of n rows counts n / (n + 5) between clusters, which is best for an intraclass correlation of
1/6.
"""


class Levels:
    """Where the two levels' variables stand among a table's observed ones."""

    def __init__(self, names: Sequence[str]) -> None:
        self.within, self.between = (
            np.flatnonzero([level_of(name) == level for name in names]) for level in (1, 2)
        )
        first, second = ([plain_name(names[i]) for i in own] for own in (self.within, self.between))
        self.sharing = np.equal.outer(first, second) * 1.0
        """M: (within, between), 1 for the two parts of a column."""
        self.shared_within, self.shared_between = np.nonzero(self.sharing)


def cluster_means(values: Array, clusters: Array) -> Array:
    """Of the cells that are there: (columns, clusters)."""
    members = indicator(clusters, clusters.max() + 1)
    return np.asarray((members @ or_zero(values).T / (members @ ~np.isnan(values).T)).T)


def intraclass_correlations(values: Array, clusters: Array) -> Array:
    """(MS_B - MS_W) / (MS_B + (n - 1) MS_W), where n = (N - Σ n_j² / N) / (J - 1) (Donner 1986)."""
    members = indicator(clusters, clusters.max() + 1)
    sizes, sums = (
        members @ ~np.isnan(values).T,
        members @ or_zero(values - np.nanmean(values, axis=1, keepdims=True)).T,
    )
    total, count, between = (
        sizes.sum(axis=0),
        np.count_nonzero(sizes, axis=0),
        or_zero(sums**2 / sizes).sum(axis=0),
    )
    within, between = (total * np.nanvar(values, axis=1) - between) / (total - count), between / (count - 1)
    size = (total - (sizes**2).sum(axis=0) / total) / (count - 1)
    return np.asarray((between - within) / (between + (size - 1) * within))


class TwoLevel(Source):
    """Of one replication. A gap takes its cluster's mean, which is good enough only for starting values."""

    def __init__(self, values: Array, names: Sequence[str], clusters: Array) -> None:
        super().__init__(values, None, unbiased=False)
        self.levels = levels = Levels(names)
        _, self.first_rows, self.clusters, self.sizes = np.unique(clusters, True, True, True)
        self.means = or_zero(cluster_means(values[0], self.clusters))
        self.deviations = or_zero(values[0, levels.within] - self.means[levels.within][:, self.clusters])
        self.shares = self.sizes / (self.sizes + _HALF_WEIGHT)
        self._only_within = levels.within[~levels.sharing.any(axis=1)]

    @cached_property
    def _products(self) -> tuple[CrossProducts, CrossProducts]:
        between = CrossProducts(self.means[None, self.levels.between], self.shares)
        return CrossProducts(self.deviations[None], None), between

    def _in_between(self, within: Array) -> Array:
        """M' Σ_W M."""
        levels = self.levels
        found = np.zeros((len(levels.between), len(levels.between), *within.shape[2:]))
        found[np.ix_(levels.shared_between, levels.shared_between)] = within[
            np.ix_(levels.shared_within, levels.shared_within)
        ]
        return found

    def moments(self, multipliers: Array) -> Moments:
        """Every row of a cluster has the same multiplier."""
        levels, counts = self.levels, multipliers[:, self.first_rows].astype(float)
        within = self._products[0].sums(multipliers)[:-1, :-1] / (counts @ (self.sizes - 1))
        sums, n = self._products[1].sums(counts), counts @ self.sizes
        center, count = sums[-1, :-1] / sums[-1, -1], len(self.sizes)
        among = (sums[:-1, :-1] / sums[-1, -1] - center * center[:, None]) * count / (count - 1)
        between = among - self._in_between(within) * (counts @ (self.shares / self.sizes)) / sums[-1, -1]
        mean, covariance = np.zeros((self.size, len(n))), np.zeros((self.size, self.size, len(n)))
        mean[levels.between], mean[self._only_within] = (
            center,
            self.means[self._only_within] * self.sizes @ counts.T / n,
        )
        covariance[np.ix_(levels.within, levels.within)] = within
        covariance[np.ix_(levels.between, levels.between)] = between
        failures = marked(
            no_failures(len(n)), ~(stacks.diagonal(covariance) > 0).all(axis=0), Failure.NO_BETWEEN_VARIANCE
        )
        return Moments(mean, covariance, n, failures)

    @cached_property
    def _by_cluster(self) -> Array:
        """U of each cluster, which is N times its share of the moments' error: (p + 1, p + 1, clusters)."""
        levels, base, p = self.levels, self.base, self.size
        blocks = np.ix_(levels.within, levels.within), np.ix_(levels.between, levels.between)
        within, between = (base.covariance[block] for block in blocks)
        members = indicator(self.clusters, len(self.sizes))
        squares = np.array([(members @ (self.deviations * own).T).T for own in self.deviations])
        found, gaps = np.zeros((p + 1, p + 1, len(self.sizes))), self.means - base.mean
        shares, own = self.shares / self.shares.sum(), gaps[levels.between]
        found[blocks[0]] = (squares - within * (self.sizes - 1)) / (self.sizes - 1).sum()
        found[blocks[1]] = shares * (
            own * own[:, None] / (1 - 1 / len(shares)) - between - self._in_between(within) / self.sizes
        )
        found[blocks[1]] -= self._in_between(found[blocks[0]]) * (shares @ (1 / self.sizes))
        found[levels.between, p], found[self._only_within, p] = (
            own * shares,
            gaps[self._only_within] * self.sizes / self.n,
        )
        return found * self.n

    def entries(self, rows: slice) -> Array:
        """A cluster's rows share its influence."""
        return np.asarray((self._by_cluster[self.triangle] / self.sizes)[None, :, self.clusters[rows]])
