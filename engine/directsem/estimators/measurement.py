"""The measurement step of `mom` and `croon`: loadings, and a proxy for each structural variable."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from directsem import stacks
from directsem.estimators.coefficients import Coefficients
from directsem.estimators.factor_analysis import one_factor
from directsem.estimators.first_stage import principal_signs
from directsem.failures import Failure, marked
from directsem.model.blocks import Block, Blocks
from directsem.moments.source import Moments
from directsem.stacks import Array, or_zero


@dataclass(frozen=True)
class Measured:
    """For p items and S structural variables, in the units of the scaling indicators."""

    loadings: Array
    """(p, batch). An observed variable's is 1."""
    intercepts: Array
    variances: Array
    """(S, batch)."""
    means: Array
    weights: Array
    """(p, batch): each proxy is its variable plus an error."""
    errors: Array
    """(S, batch): the variance of that error."""
    boundary: Array
    """(p, batch): error variances that are held at zero."""
    analysis: Array
    """(2, p, batch): the standardised loadings from factor analysis, and its boundaries."""
    direction: Array
    """(S, batch): 1 or -1, as the factor runs with or against its block's unit weights."""
    failures: Array


@dataclass(frozen=True)
class Signs:
    """Settled once by the whole sample.

    A sign that changed between resamples would be a jump in the estimate.
    """

    items: Array
    """(p, batch): from the block's first principal component, so that reversed items cannot cancel."""
    blocks: Array
    """(S, S, batch): of the correlations between blocks, with a zero diagonal."""


@dataclass(frozen=True)
class Nudge:
    """Marks moments as the sample's own with one small change each, for numerical derivatives."""

    pulls: Array
    """(p, batch): added to the items' covariances with the other blocks."""
    changed: Array
    """(p, batch): the items whose blocks' own correlations differ. Other blocks need no new analysis."""
    analysis: Array
    """`Measured.analysis` of the sample, for the batch."""


class Measurement:
    """Letters follow Dijkstra: u are a block's unit weights and w its weights from the other blocks."""

    def __init__(self, model: Blocks, groups: int, shared: Collection[int], pooling: float) -> None:
        self.pooling = pooling
        self.model, table, blocks = model, model.table, model.blocks
        self.block_of = np.zeros(len(table.observed), dtype=int)
        for index, block in enumerate(blocks):
            self.block_of[list(block.items)] = index
        self.members = (self.block_of == np.arange(len(blocks))[:, None]).astype(float)
        self.markers = np.array([block.items[0] for block in blocks])
        self.scales = np.array([block.scale for block in blocks])[:, None]
        self.first, self.second = np.nonzero(np.triu(self.block_of[:, None] == self.block_of))
        """The pairs of items within blocks, each item with itself too."""
        twice = np.where(self.first == self.second, 1.0, 2.0)
        self._pairs = self.members[:, self.first] * twice
        within = [(blocks[self.block_of[i]], i, j) for i, j in zip(self.first, self.second, strict=True)]
        self._clean = self._pairs * [b.clean_pairs[b.items.index(i), b.items.index(j)] for b, i, j in within]
        self.lone = np.array([len(block.items) == 1 for block in blocks])
        self._lone_errors = np.array([block.error for block in blocks])[:, None]
        self.borrows = np.array([model.borrows(block) for block in blocks])
        alike: dict[tuple[int, object], list[Block]] = {}
        for block in blocks:
            if len(block.items) > 1 and not model.borrows(block):
                alike.setdefault((len(block.items), block.correlated), []).append(block)
        self._analyses = [
            (np.array([b.items for b in same]).T, same[0].correlated) for same in alike.values()
        ]
        rows = {table.position[table.parameters[row].rhs]: row for row in table.rows("=~")}
        self.others = np.array([item for item in rows if item not in self.markers], dtype=int)
        """The items that scale nothing."""
        fixed = table.fixed_values[[rows[item] for item in self.others]]
        self._free = np.isnan(fixed)
        self._fixed = or_zero(fixed)[:, None]
        equations = [
            (table.observed[i], [rows[i]] if free else [])
            for i, free in zip(self.others, self._free, strict=True)
        ]
        self.coefficients = layout = Coefficients(table, equations, groups, shared)
        bound = ~self._free
        if layout.restricted:
            bound[layout.owner[layout.index[layout.index < len(layout.owner)]]] = True
        self._refit = np.isin(np.arange(len(blocks)), self.block_of[self.others[bound]])[:, None]

    def signs(self, moments: Moments) -> Signs:
        items = np.ones(moments.sd.shape)
        for own in (np.array(block.items) for block in self.model.blocks if len(block.items) > 1):
            items[own] = principal_signs(moments.correlation[own[:, None], own])
        among = self.sum_correlations(moments, items)
        return Signs(items, np.sign(among) * (1 - stacks.identity(len(among), among)))

    def _products(self, weights: Array) -> Array:
        products: Array = weights[self.first] * weights[self.second]
        return products

    def _normalized(self, weights: Array, within: Array) -> Array:
        normalized: Array = weights / np.sqrt(self._pairs @ (self._products(weights) * within))[self.block_of]
        return normalized

    def _strength(self, direction: Array, within: Array) -> Array:
        """The least-squares c^2 in: correlations of clean pairs = c^2 direction direction'."""
        products = self._products(direction)
        strength: Array = (self._clean @ (products * within)) / (self._clean @ products**2)
        return strength

    def unit_weights(self, moments: Moments, signs: Array) -> Array:
        return self._normalized(signs, moments.correlation[self.first, self.second])

    def sum_correlations(self, moments: Moments, signs: Array) -> Array:
        """Between the blocks' unit-weight sums: (S, S, batch)."""
        return self.between(moments.correlation, self.unit_weights(moments, signs))

    def between(self, covariance: Array, weights: Array) -> Array:
        """The covariances of the blocks' weighted sums."""
        return np.tensordot(self.members, (self.members @ (covariance * weights)) * weights[:, None], 1)

    def _analyze(self, moments: Moments, signs: Array, nudge: Nudge | None) -> Array:
        analysis = nudge.analysis.copy() if nudge else np.zeros((2, *moments.sd.shape))
        signs = np.broadcast_to(signs, moments.sd.shape)
        for items, correlated in self._analyses:
            if nudge:
                block, sample = np.nonzero(nudge.changed[items].any(axis=0))
                own = items[:, block]
                if len(block):
                    loadings, boundary = analysis[:, own, sample]
                    # Only then do the sample's loadings imply the rest of its solution.
                    start = None if correlated or boundary.any() else loadings
                    analysis[:, own, sample] = one_factor(
                        moments.correlation[own[:, None], own, sample], correlated, signs[own, sample], start
                    )
            else:
                matrices = moments.correlation[items[:, None], items].reshape(len(items), len(items), -1)
                found = one_factor(matrices, correlated, signs[items].reshape(len(items), -1))
                analysis[:, items] = np.reshape(found, (2, *items.shape, -1))
        return analysis

    def _pooled(self, loadings: Array, signs: Array, within: Array, n: Array) -> Array:
        """Standardised loadings drawn towards their block's common value, as if by `pooling` more rows.

        In a small sample the scaling indicator's loading can be near zero, and every path is divided by it.
        """
        common = np.sqrt(np.maximum(self._strength(signs, within), 0.0))[self.block_of] * signs
        own = np.clip(loadings, -1.0, 1.0) * np.sign(self.members @ (signs * loadings))[self.block_of]
        return np.where(
            self.lone[self.block_of, None], 1.0, (n * own + self.pooling * common) / (n + self.pooling)
        )

    def measure(self, moments: Moments, means: Array, signs: Signs, nudge: Nudge | None) -> Measured:
        of, sd, within = self.block_of, moments.sd, moments.correlation[self.first, self.second]
        failures = marked(moments.failures, ~sd.all(axis=0), Failure.CONSTANT_VARIABLE)
        direction, strength = np.ones_like(sd), np.ones((len(self.markers), sd.shape[1]))
        proxy = signs.items
        if self.borrows.any():
            with_sums = self.members @ (moments.correlation * self.unit_weights(moments, signs.items))
            pull = np.einsum("isb,isb->ib", with_sums, signs.blocks[of]) + (nudge.pulls if nudge else 0.0)
            direction = np.where(self.borrows[of, None], pull, 1.0)
            strength = np.where(self.borrows[:, None], self._strength(direction, within), 1.0)
            proxy = direction if self.model.estimator == "mom" else signs.items
        analysis = self._analyze(moments, signs.items, nudge)
        direction, boundary = (
            np.where((self.borrows | self.lone)[of, None], direction, analysis[0]),
            analysis[1] > 0,
        )
        failures = marked(failures, np.isnan(analysis[0]).any(axis=0), Failure.FACTOR_ANALYSIS_FAILED)
        if self.pooling:
            direction = self._pooled(
                direction * np.sqrt(np.maximum(strength, 0.0))[of], signs.items, within, moments.n
            )
            strength, boundary = np.ones_like(strength), np.zeros_like(boundary)
        unit = (direction * sd)[self.markers] / self.scales
        loadings = direction * sd / unit[of]
        variances = strength * unit**2 - self._lone_errors / self.scales**2
        factor_means = means[self.markers] / self.scales
        intercepts = np.zeros_like(loadings)
        loadings[self.others], intercepts[self.others] = self._restricted(
            loadings, means, factor_means, moments
        )
        if self._refit.any():
            variances = np.where(self._refit, self._strength(loadings / sd, within), variances)
            boundary &= ~self._refit[of]
        weights = proxy / sd
        weights /= (self.members @ (weights * loadings))[of]
        errors = (
            self._pairs @ (self._products(weights) * moments.covariance[self.first, self.second]) - variances
        )
        failures = marked(failures, ~np.isfinite(errors).all(axis=0), Failure.UNDEFINED_LOADINGS)
        agreement = np.sign(self.members @ (signs.items * loadings / sd))
        return Measured(
            loadings,
            intercepts,
            variances,
            factor_means,
            weights,
            errors,
            boundary,
            analysis,
            agreement,
            failures,
        )

    def _restricted(
        self, loadings: Array, means: Array, factor_means: Array, moments: Moments
    ) -> tuple[Array, Array]:
        """The loadings and intercepts of the items that scale nothing, under the model's constraints."""
        blocks, free = self.block_of[self.others], self._free

        def normal() -> Array:
            spread = (moments.sd[self.markers] / self.scales)[blocks[free]] ** 2
            diagonal: Array = np.eye(len(spread))[..., None] * spread
            return diagonal

        outcomes = means[self.others] - self._fixed * factor_means[blocks]
        slopes, intercepts = self.coefficients.solve(
            loadings[self.others[free]], normal, factor_means[blocks[free]], outcomes, moments.n
        )
        restricted = np.repeat(self._fixed, len(moments.n), axis=1)
        restricted[free] = slopes
        return restricted, intercepts
