"""`ml` for two levels."""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from directsem.errors import invalid
from directsem.estimators.base import Influence, Settings
from directsem.estimators.likelihood.iterative import ChiSquare, Iterative, TableValues
from directsem.estimators.likelihood.ml import MaximumLikelihood
from directsem.estimators.likelihood.saturated import information_criteria, normal_log_likelihood
from directsem.estimators.likelihood.start import starting_values
from directsem.estimators.likelihood.tables import (
    independent_levels,
    require_identified_by_ml,
    saturated_levels,
)
from directsem.model.statements import level_of, marked_name, plain_name
from directsem.model.table import Table
from directsem.moments.levels import TwoLevel, cluster_means
from directsem.moments.sample import Sample, Sources
from directsem.moments.source import Features, Moments
from directsem.numerics import stacks
from directsem.numerics.failures import no_failures
from directsem.numerics.optimizer import Objective
from directsem.numerics.restricted import restricted_inverse
from directsem.numerics.stacks import Array, upper_triangle
from directsem.objectives.tangent import Tangent
from directsem.objectives.two_level import Clusters, TwoLevelLikelihood
from directsem.schema.request import Method

ROBUST_CLUSTERS = 100
"""With fewer, a sandwich is too small, and the scaled test rejects true models far too often."""


def _definite(source: TwoLevel) -> Array:
    """The source's covariance matrix, with Σ_B lifted to where its eigenvalues are clearly positive."""
    covariance, between = source.base.covariance[..., 0].copy(), np.ix_(*[source.levels.between] * 2)
    scale = source.means[source.levels.between].std(axis=1)
    roots, vectors = np.linalg.eigh(covariance[between] / scale / scale[:, None])
    covariance[between] = vectors * np.maximum(roots, 0.02) @ vectors.T * scale * scale[:, None]
    return covariance


class TwoLevelML(Iterative):
    name, title = MaximumLikelihood.name, MaximumLikelihood.title
    missing_methods = MaximumLikelihood.missing_methods
    takes_levels = True
    least_batch = 64
    cheap_hessian = False

    def __init__(
        self, table: Table, sample: Sample, settings: Settings, sources: Sources | None = None
    ) -> None:
        super().__init__(table, sample, settings, sources)
        self.fitted_paths, self.each = self.paths, cast(list[TwoLevel], self.sources.each)
        cells = self.sample.n if self.sample.incomplete else sum(len(source.sizes) for source in self.each)
        self.own_cells = cells * len(table.inputs) ** 2 // 2 + 24 * self.space.size
        self.own_seconds = 1e-4 + 2e-7 * self.own_cells

    @classmethod
    def accept(cls, table: Table, method: Method) -> None:
        if method.auxiliary:
            raise invalid("'auxiliary' cannot be used with 'level:' blocks.")
        require_identified_by_ml(table)

    @classmethod
    def rows_needed(cls, table: Table, method: Method) -> int:
        return len(table.observed) + 1

    @cached_property
    def clusters(self) -> list[Clusters]:
        return [Clusters(source) for source in self.each]

    def objective(self, multipliers: Array | None) -> tuple[Objective, Array]:
        rows = np.ones((1, self.sample.n)) if multipliers is None else multipliers
        weights = [
            rows[:, span][:, own.first_rows].T.astype(float)
            for span, own in zip(self.sample.groups, self.each, strict=True)
        ]

        def objective(point: Array, members: Array) -> TwoLevelLikelihood:
            return TwoLevelLikelihood(
                self.paths, point, self.clusters, self.sample.center, [own[:, members] for own in weights]
            )

        return objective, no_failures(self.groups * len(rows))

    @cached_property
    def _first_moments(self) -> tuple[Array, Array]:
        return np.stack([*map(_definite, self.each)], axis=-1), self.sources.base.mean + self.sample.center

    def starting_values(self, cautious: bool) -> Array:
        return starting_values(self.paths, *self._first_moments, self.sample.counts, cautious)

    # Errors

    @cached_property
    def inverse_hessian(self) -> Array:
        return restricted_inverse(self.local.curvature(np.arange(1), False) / 2, self.binding)

    @cached_property
    def _sandwich(self) -> tuple[Array, list[Features], Array, Array]:
        """A cluster's rows share its score.

        As in lavaan, the sum of squares is not inflated for their number.
        """

        def features(scores: Array, source: TwoLevel, rows: slice) -> Array:
            return np.asarray(scores[None, :, source.clusters[rows]])

        each: list[Features] = [
            partial(features, self.local.cluster_scores(g) / own.sizes, own)
            for g, own in enumerate(self.each)
        ]
        units = len(self.sample.design.strata)
        factors = np.array(self.sample.counts) / self.sample.n * np.sqrt(1 - 1 / units)
        covariance = self.sample.covariance_of(each, (1, len(self.space.rows)))
        return self.through(self.inverse_hessian, factors), each, covariance, factors

    def influence(self, robust: bool) -> Influence:
        """Plain errors use the observed information, as lavaan's do."""
        if robust:
            coefficients, features, covariance, _ = self._sandwich
            return Influence(TableValues(self.on_rows(coefficients)), features, covariance)
        return self.plain_influence(self.inverse_hessian)

    @property
    def trace(self) -> float:
        """tr(A⁻¹B)."""
        coefficients, _, covariance, factors = self._sandwich
        return self.sandwich_trace(coefficients, covariance, factors)

    # Tests

    def _variant(self, kind: type[TwoLevelML], table: Table) -> TwoLevelML:
        other = kind(table, self.sample, self.settings, self.sources)
        other.clusters, other._first_moments = self.clusters, self._first_moments
        return other

    @cached_property
    def saturated(self) -> TwoLevelML:
        return self._variant(_Saturated, saturated_levels(self.table))

    @cached_property
    def independent(self) -> TwoLevelML:
        null = self._variant(_Independent, independent_levels(self.table))
        null.saturated = self.saturated
        return null

    @cached_property
    def covariance(self) -> Array:
        """Σ at the solution."""
        return self.paths.implied(self.space.values(self.minimum.point)).covariance

    @property
    def moments(self) -> Moments:
        return replace(self.sources.base, covariance=self.saturated.covariance)

    def test(self, scaled: bool) -> ChiSquare:
        """Scaled as for one level, with clusters in place of rows."""
        df, saturated = self.groups * self.table.moment_count - self.free_count, self.saturated
        value = self.sample.n * float(self.minimum.value[0] - saturated.minimum.value[0])
        value = value if saturated.minimum.converged[0] else np.nan
        scaling = (saturated.trace - self.trace) / df if scaled and df > 0 else 1.0
        return ChiSquare(value, df, scaling, value / scaling if scaled else None, (value, scaling))

    def baseline(self, scaled: bool) -> ChiSquare:
        return self.independent.test(scaled)

    @property
    def scales_test(self) -> bool:
        return self.settings.se == "robust" or (
            super().scales_test and self.sample.design.occupied >= ROBUST_CLUSTERS
        )

    def test_name(self, scaled: bool) -> str:
        return (
            "the likelihood ratio of its two-level fit by maximum likelihood"
            + ", scaled for non-normality (MLR)" * scaled
        )

    def criteria(self) -> dict[str, float]:
        """As in lavaan, the likelihood is conditional on the exogenous predictors that only one level has,
        and no exogenous predictor's moments count as parameters.
        """
        table, sample = self.table, self.sample
        cells = sum(
            own.patterns.sum(axis=0)[own.pattern_of] @ own.sizes + own.seen_alone for own in self.clusters
        )
        value = -float(sample.n * self.minimum.value[0] + cells * math.log(2 * math.pi)) / 2
        for level in (1, 2):
            given = [
                table.position[name]
                for name in table.exogenous
                if level_of(name) == level and marked_name(plain_name(name), 3 - level) not in table.position
            ]
            for own in self.each if given else ():
                values = own.values[0, given]
                value -= normal_log_likelihood(values if level == 1 else cluster_means(values, own.clusters))
        moments = sum(set(table.parameters[row].variables) <= set(table.exogenous) for row in self.space.rows)
        return information_criteria(value, self.free_count - self.groups * moments, sample.n)

    def residual_moments(self) -> tuple[Array, Array, Array | None]:
        return self.saturated.covariance, self.covariance, None

    def tangent(self) -> Tangent:
        raise invalid("Score tests cannot be used with 'level:' blocks.")

    methods_text = MaximumLikelihood.methods_text


class _Independent(TwoLevelML):
    def starting_values(self, cautious: bool) -> Array:
        paths, (covariance, mean) = self.paths, self._first_moments
        values = np.zeros((len(paths.table.parameters), self.groups))
        values[paths.error_rows] = covariance[paths.first, paths.second]
        values[[paths.table.intercept_row(name) for name in paths.table.observed]] = mean
        return values


class _Saturated(TwoLevelML):
    def starting_values(self, cautious: bool) -> Array:
        table, (covariance, mean), levels = self.table, self._first_moments, self.each[0].levels
        values = np.repeat(table.known_values, self.groups, axis=1)
        root = stacks.lower_root(covariance[np.ix_(levels.between, levels.between)])
        values[table.rows("=~")] = stacks.transposed(root)[upper_triangle(len(root))]
        free = [row for row in table.rows("~~") if table.parameters[row].free]
        values[free] = covariance[np.ix_(levels.within, levels.within)][upper_triangle(len(levels.within))]
        values[[table.intercept_row(name) for name in table.observed]] = mean
        return values
