"""The likelihood of rows in clusters with random intercepts, with or without gaps (Lee 1990).

A row is y = μ_W + M b + w, with w ~ N(0, Σ_W) and its cluster's b ~ N(μ_B, Σ_B). With K a row's precision,
padded for its gaps, and r its residual, the rows say of b what one observation d = A⁻¹p with error covariance
A⁻¹ would, where A = Σ M'KM and p = Σ M'Kr. Variables of level 2 alone join d without error. So a cluster has

    -2 log L = Σ (log|Σ_W| + r'Kr) - p'A⁻¹p + log|A| + log|T| + d'T⁻¹d,  T = Σ_B + A⁻¹.

Σ_B is never inverted, so it may be singular. Arrays end in (patterns, cells, kinds or clusters, batch).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from directsem.model.paths import Paths
from directsem.model.space import fitted_space
from directsem.moments.levels import TwoLevel, cluster_means
from directsem.numerics import normal, stacks
from directsem.numerics.batching import CACHE_CELLS, indicator, stretches
from directsem.numerics.stacks import Array, or_zero
from directsem.objectives.likelihood import bordered


def _sum(matrix: Any, array: Array) -> Array:
    """`matrix` times the axis before the batch."""
    moved = np.moveaxis(array, -2, 0)
    return np.moveaxis(
        (matrix @ moved.reshape(len(moved), -1)).reshape(matrix.shape[0], *moved.shape[1:]), 0, -2
    )


def _times(matrices: Array, which: Array, vectors: Array) -> Array:
    """Each vector times the matrix that `which` gives it."""
    return np.einsum(
        "ij...,j...->i...", matrices if matrices.shape[2] == 1 else matrices[:, :, which], vectors
    )


def _around(outer: Array, inner: Array) -> Array:
    return stacks.multiply(stacks.multiply(outer, inner), outer)


class Clusters:
    """One group's rows. A cell is a cluster's rows that have one pattern of gaps, and clusters of one kind
    have the same T.
    """

    def __init__(self, source: TwoLevel) -> None:
        self.levels = levels = source.levels
        self.count, rows = len(source.sizes), source.values[0, levels.within]
        present = ~np.isnan(rows)
        self.patterns, pattern_of = present[:, :1], np.zeros(source.n, dtype=int)
        if not present.all():
            self.patterns, pattern_of = np.unique(present, axis=1, return_inverse=True)
        size = self.patterns.shape[1]
        cells, cell_of, self.sizes = np.unique(
            source.clusters * size + pattern_of, return_inverse=True, return_counts=True
        )
        self.cluster_of, self.pattern_of = np.divmod(cells, size)
        self.to_clusters, self.to_patterns = (
            indicator(self.cluster_of, self.count),
            indicator(self.pattern_of, size),
        )
        self.means = or_zero(cluster_means(rows, cell_of))
        deviations, members = or_zero(rows - self.means[:, cell_of]), indicator(cell_of, len(cells))
        self.scatter = np.array([(members @ (deviations * own).T).T for own in deviations])
        """Of each cell's rows about their mean."""
        between = cluster_means(source.values[0, levels.between], source.clusters)
        self.between, seen = or_zero(between), ~np.isnan(between)
        self.seen_alone = np.count_nonzero(seen[~levels.sharing.any(axis=0)])
        """The values of the variables that level 2 alone has."""
        first, self.kind_of = np.arange(self.count), np.arange(self.count)
        if size == 1 and seen.all():
            _, first, self.kind_of = np.unique(source.sizes, return_index=True, return_inverse=True)
        self.seen = seen[:, first]
        self.tally = sparse.csr_array((1.0 * self.sizes, (self.cluster_of, self.pattern_of)))[first]
        """(kinds, patterns): a cluster's rows."""
        self.to_kinds = indicator(self.kind_of, len(first))

    def scatter_by_pattern(self, weights: Array) -> Array:
        """For `weights` on the cells, (cells, batch)."""
        if self.patterns.shape[1] == 1:
            return (self.scatter @ weights)[:, :, None]
        return _sum(self.to_patterns, self.scatter[..., None] * weights)


class ClusterFit:
    """One group's clusters under a batch of moments: the table's `covariance` Σ, and its `mean` less the
    data's centre. `weights` are (clusters, batch).
    """

    def __init__(self, data: Clusters, covariance: Array, mean: Array, weights: Array) -> None:
        self.data, self.weights, levels = data, weights, data.levels
        w, b = levels.shared_within, levels.shared_between
        self.cell_weights, self.kind_weights = weights[data.cluster_of], data.to_kinds @ weights
        within, between = (
            covariance[np.ix_(own, own)][:, :, None] for own in (levels.within, levels.between)
        )
        self.precision, log_within = stacks.invert_present(within, data.patterns[..., None])
        residuals = (
            data.means[..., None] - (mean[levels.within] + levels.sharing @ mean[levels.between])[:, None]
        )
        weighted = _times(self.precision, data.pattern_of, residuals)
        evidence = _sum(data.to_clusters, weighted[w] * data.sizes[:, None])
        noise, log_noise = stacks.invert_present(
            _sum(data.tally, self.precision[np.ix_(w, w)]), data.seen[b, :, None]
        )
        total = np.repeat(between, noise.shape[2], axis=2)
        total[np.ix_(b, b)] += noise
        self.between_precision, log_total = stacks.invert_present(total, data.seen[..., None])
        gaps = data.between[..., None] - mean[levels.between, None]
        gaps[b] = _times(noise, data.kind_of, evidence)
        self.between_scores = _times(self.between_precision, data.kind_of, gaps)
        """T⁻¹d."""
        self.scatter = data.scatter_by_pattern(self.cell_weights)
        by_cell = (log_within[data.pattern_of] + stacks.dot(residuals, weighted)) * data.sizes[:, None]
        by_cluster = stacks.dot(gaps, self.between_scores) - stacks.dot(evidence, gaps[b])
        self.value = (
            stacks.dot(by_cell, self.cell_weights)
            + np.einsum("ijpb,ijpb->b", self.precision, self.scatter)
            + stacks.dot(by_cluster, weights)
            + stacks.dot(log_noise + log_total, self.kind_weights)
        )
        # Given the cluster's data, b - μ_B has the mean d - A⁻¹T⁻¹d and the covariance A⁻¹ - A⁻¹T⁻¹A⁻¹.
        residuals[w] -= (gaps[b] - _times(noise, data.kind_of, self.between_scores[b]))[:, data.cluster_of]
        self.within_scores = _times(self.precision, data.pattern_of, residuals)
        self.doubt = np.zeros((*within.shape[:2], *noise.shape[2:]))
        self.doubt[np.ix_(w, w)] = noise - _around(noise, self.between_precision[np.ix_(b, b)])

    def _joined(self, within: Array, within_mean: Array, between: Array, between_mean: Array) -> Array:
        levels = self.data.levels
        p = len(within) + len(between)
        whole = np.zeros((p + 1, p + 1, within.shape[2]))
        for own, block, mean in (
            (levels.within, within, within_mean),
            (levels.between, between, between_mean),
        ):
            whole[np.ix_(own, own)], whole[own, p], whole[p, own] = block, -mean, -mean
        return whole

    def residual(self) -> Array:
        """G, such that the value changes by tr(G dM) with M = [[Σ, μ], [μ', 0]]: (p + 1, p + 1, batch)."""
        data, rows = self.data, self.cell_weights * self.data.sizes[:, None]
        z, scores = self.within_scores, self.between_scores
        spread = self.scatter + _sum(data.tally.T, self.doubt * self.kind_weights)
        within = (self.precision * (data.to_patterns @ rows) - _around(self.precision, spread)).sum(axis=2)
        between = (self.between_precision * self.kind_weights).sum(axis=2)
        return self._joined(
            within - stacks.multiply(z * rows, stacks.transposed(z)),
            (z * rows).sum(axis=1),
            between - stacks.multiply(scores * self.weights, stacks.transposed(scores)),
            (scores * self.weights).sum(axis=1),
        )

    def residual_by_cluster(self) -> Array:
        """The same for each cluster of a batch of one, without weights."""
        data, z, scores, n = (
            self.data,
            self.within_scores,
            self.between_scores[..., 0],
            self.data.sizes[:, None],
        )
        precision = self.precision[:, :, data.pattern_of]
        spread = data.scatter[..., None] + n * self.doubt[:, :, data.kind_of[data.cluster_of]]
        by_cell = n * (precision - z * z[:, None]) - _around(precision, spread)
        return self._joined(
            _sum(data.to_clusters, by_cell)[..., 0],
            _sum(data.to_clusters, n * z)[..., 0],
            self.between_precision[:, :, data.kind_of, 0] - scores * scores[:, None],
            scores,
        )


class TwoLevelLikelihood:
    """F = -2 log L / N, less its constant, near a point for each member of a batch."""

    def __init__(
        self, paths: Paths, point: Array, data: Sequence[Clusters], center: Array, weights: Sequence[Array]
    ) -> None:
        self.paths, self.point, self.data, self.center, self.weights = paths, point, data, center, weights
        self.space = space = fitted_space(paths.table)
        self.directions, self.implied = paths.directions[space.rows], paths.implied(space.values(point))
        covariances, means = (
            np.split(each, len(data), -1) for each in (self.implied.covariance, self.implied.mean - center)
        )
        self.fits = [ClusterFit(*parts) for parts in zip(data, covariances, means, weights, strict=True)]
        self.n = sum(own.sizes.sum() for own in data)
        self.value: Array = sum(fit.value for fit in self.fits) / self.n
        residual = self.implied.inner(np.concatenate([fit.residual() for fit in self.fits], axis=-1))
        self.gradient: Array = space.reduce(normal.traces(residual, self.directions)) / self.n

    def cluster_scores(self, group: int) -> Array:
        """Of log L in the fitted rows, for a batch of one: (rows, clusters)."""
        residual = self.implied.of(np.array([group])).inner(self.fits[group].residual_by_cluster())
        return -normal.traces(residual, self.directions) / 2

    def _expected(self, members: Array) -> Array:
        """The information if all clusters were complete and of the mean size: that of the rows' deviations,
        of the cluster means' covariance, and of their mean.
        """
        found, directions = [], self.directions
        for group, data in enumerate(self.data):
            implied, levels, rows = (
                self.implied.of(group * len(self.value) + members),
                data.levels,
                data.sizes.sum(),
            )
            within = np.isin(np.arange(self.paths.size), levels.within)[:, None]
            parts = self.paths.table.parts_of_columns[..., None]
            scaled = parts * np.where(within, (data.count / rows) ** 0.5, 1.0)
            precision = stacks.invert(
                stacks.multiply(stacks.multiply(scaled, implied.covariance), stacks.transposed(scaled))
            )[0]
            metrics = (
                stacks.invert_present(implied.covariance, within)[0],
                stacks.multiply(stacks.multiply(stacks.transposed(scaled), precision), scaled),
            )
            inners = (implied.inner(bordered(metric, 0.0)) for metric in metrics)
            deviations, spread = (normal.information(inner, directions, directions) for inner in inners)
            observed = np.arange(self.paths.size)
            slopes = stacks.multiply(
                parts, implied.jacobian(directions, observed, np.full_like(observed, len(observed)))
            )
            of_means = stacks.multiply(stacks.transposed(slopes), stacks.multiply(precision, slopes))
            found.append((rows - data.count) * deviations + data.count * (spread + of_means))
        return np.asarray(2 * self.space.reduce_both(np.concatenate(found, axis=-1)) / self.n)

    def curvature(self, members: Array, expected: bool) -> Array:
        """The Hessian is by differences of the gradient, over a millionth of a row's standard error."""
        information, size = self._expected(members), self.space.size
        if expected:
            return information
        steps, hessians = 1e-6 / np.sqrt(stacks.diagonal(information)), np.empty((size, size * len(members)))
        moves = (np.eye(size)[..., None] * steps).reshape(size, -1)
        owners, cells = (
            np.tile(members, size),
            sum(own.patterns.size * len(own.means) + own.means.size for own in self.data),
        )
        for some in stretches(len(owners), 8 * CACHE_CELLS // cells):
            own = owners[some]
            moved = TwoLevelLikelihood(
                self.paths,
                self.point[:, own] + moves[:, some],
                self.data,
                self.center,
                [w[:, own] for w in self.weights],
            )
            hessians[:, some] = moved.gradient - self.gradient[:, own]
        hessians = hessians.reshape(size, size, -1) / steps
        return (hessians + stacks.transposed(hessians)) / 2
