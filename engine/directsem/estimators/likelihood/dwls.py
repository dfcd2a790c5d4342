"""`dwls`: diagonally weighted least squares for ordinal items, with the errors and test of lavaan's WLSMV."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import islice
from typing import cast

import numpy as np

from directsem.errors import DirectSEMError, invalid, listing, series, within_group
from directsem.estimators import references as works
from directsem.estimators.base import Context, Influence, Settings
from directsem.estimators.likelihood.corrections import (
    least_squares_traces,
    normal_metric,
    residual_trace,
    scaled_and_shifted,
)
from directsem.estimators.likelihood.iterative import ChiSquare, Iterative, TableValues, require_identified
from directsem.estimators.likelihood.start import starting_values
from directsem.model.identification import generic_point
from directsem.model.paths import linear_paths
from directsem.model.table import Table
from directsem.moments import em
from directsem.moments.responses import Responses
from directsem.moments.sample import Sample, Sources
from directsem.moments.source import Features
from directsem.numerics import stacks
from directsem.numerics.batching import CACHE_CELLS, KEPT_CELLS, stretches
from directsem.numerics.failures import Failure, quietly
from directsem.numerics.optimizer import Objective
from directsem.numerics.stacks import Array, or_zero
from directsem.objectives.least_squares import ImpliedStatistics, LeastSquares, layout_of
from directsem.objectives.likelihood import discrepancy
from directsem.objectives.tangent import DenseTangent, Tangent
from directsem.schema.request import Method


@lru_cache(maxsize=64)
@quietly
def _require_identified(table: Table) -> None:
    layout = layout_of(linear_paths(table))
    point = generic_point(layout.paths, layout.space)
    ones = np.ones((len(layout.first), table.groups))
    require_identified(
        table.linear, LeastSquares(layout, point, ones, ones).curvature(np.arange(1), True), point
    )


class DiagonallyWeighted(Iterative):
    name = "dwls"
    title = "diagonally weighted least squares"
    always_robust = True
    missing_methods = ("listwise", "available")

    def __init__(
        self, table: Table, sample: Sample, settings: Settings, sources: Sources | None = None
    ) -> None:
        super().__init__(table, sample, settings, sources)
        if settings.se == "standard":
            raise invalid(
                '\'dwls\' has only a sandwich for analytic errors. Leave "se" out, or use "robust".'
            )
        self.fitted_paths, self.layout, sample = self.paths, layout_of(self.paths), self.sample
        x = self.layout.covariates
        if sample.incomplete and np.isnan(sample.values[:, x]).any():
            gaps = [
                name for name in table.covariates if np.isnan(sample.values[:, table.position[name]]).any()
            ]
            raise invalid(
                f"'dwls' is conditional on the covariates {listing(gaps)}, which have gaps. Filter those "
                'rows out, or use "missing": "listwise".'
            )
        # Diagonal weights depend on where the covariates' zero lies, so that must be the data's own.
        values = sample.values + sample.center.T[..., None] if x else sample.values
        self.responses = [
            Responses(values[..., span], source.weights, sample.categories, x, None if x else source)
            for span, source in zip(sample.groups, self.sources.each, strict=True)
        ]
        self.given = (
            Sources(replace(sample.select(table.covariates), incomplete=False), unbiased=False) if x else None
        )
        self.own_cells = self.groups * len(self.layout.first) * len(self.space.rows)
        self.own_seconds = 1e-7 * self.own_cells + sum(each.draw_seconds for each in self.responses)

    @classmethod
    def accept(cls, table: Table, method: Method) -> None:
        super().accept(table, method)
        if not table.ordinal:
            raise invalid("'dwls' needs 'ordinal' items.")
        if not {name for parts in table.products for name in parts} <= set(table.exogenous) - set(
            table.ordinal
        ):
            raise invalid(
                "'dwls' takes only products of covariates that are not listed in 'ordinal', as polychoric "
                "correlations say nothing of others."
            )
        if len(table.observed) > em.MAX_VARIABLES:
            raise DirectSEMError(
                "limit_exceeded", f"'dwls' takes at most {em.MAX_VARIABLES} observed variables."
            )
        _require_identified(table)

    @classmethod
    def rows_needed(cls, table: Table, method: Method) -> int:
        return len(table.observed) + 1

    def _statistics(self, multipliers: Array | None) -> tuple[Array, Array, Array]:
        """s, the sum of the weights, and the failures, for all groups."""
        spans = zip(self.responses, self.sample.groups, strict=True)
        found = [
            each.base if multipliers is None else each.moments(multipliers[:, span]) for each, span in spans
        ]
        vector, layout = np.hstack([each.vector for each in found]), self.layout
        if not layout.covariates:
            means = np.flatnonzero((layout.second == self.paths.size) & (layout.sign[:, 0] > 0))
            vector[means] += self.sample.centers(1 if multipliers is None else len(multipliers))[
                layout.first[means]
            ]
        return (
            vector,
            np.concatenate([each.n for each in found]),
            np.concatenate([each.failures for each in found]),
        )

    def _influence(self, group: int, rows: slice) -> Array:
        """Each row's on s, before its sampling weight."""
        weights, influence = self.sources.each[group].weights, self._kept[group](rows)
        return np.asarray(influence.copy() if weights is None else influence / weights[rows])

    @cached_property
    def _kept(self) -> list[Features]:
        cells = self.sample.replications * len(self.layout.first)
        whole = [
            each.influence(slice(0, each.n)) if each.n * cells <= KEPT_CELLS else None
            for each in self.responses
        ]
        return [
            own.influence if kept is None else partial(lambda kept, rows: kept[..., rows], kept)
            for own, kept in zip(self.responses, whole, strict=True)
        ]

    @cached_property
    def weights(self) -> Array:
        """1 / diag(Γ), (statistics, groups x replications). Draws keep the sample's."""
        size = CACHE_CELLS * 16 // (self.sample.replications * len(self.layout.first))
        squares = [
            sum(np.vecdot(block, block) for block in map(influence, stretches(n, size))) / n
            for influence, n in zip(self._kept, self.sample.counts, strict=True)
        ]
        found, vector = np.vstack(squares).T, self._statistics(None)[0]
        # The variance of a balanced binary column has no sampling error, to first order.
        rows = self.responses[0].variance_rows
        found[rows] = np.maximum(found[rows], 1e-3 * vector[rows] ** 2)
        return 1 / found

    def objective(self, multipliers: Array | None) -> tuple[Objective, Array]:
        vector, n, failures = self._statistics(multipliers)
        batch = len(n) // self.groups
        weights = np.repeat(self.weights, batch // self.sample.replications, axis=1) * (n - 1) / self.sample.n

        def objective(point: Array, members: Array) -> LeastSquares:
            some = self.space.in_every_group(members, batch)
            return LeastSquares(self.layout, point, vector[:, some], weights[:, some])

        return objective, failures

    def starting_values(self, cautious: bool) -> Array:
        layout, p, vector = self.layout, self.paths.size, or_zero(self._statistics(None)[0])
        cuts, scales = len(layout.threshold_rows), np.ones((p + 1, 1))
        # With an error variance of 1, a typical item's response has a variance of 2.
        scales[layout.items] = 1.0 if layout.by_scales else 2**0.5
        vector = vector * scales[layout.first] * scales[layout.second]
        moments = np.eye(p + 1)[..., None] * scales**2 + np.zeros(vector.shape[1])
        moments[layout.first[cuts:], layout.second[cuts:]] = moments[
            layout.second[cuts:], layout.first[cuts:]
        ] = vector[cuts:]
        covariance = moments[:p, :p]
        if self.given:
            slopes = covariance[:, layout.covariates]
            covariance[:, layout.covariates] = covariance[layout.covariates] = 0.0
            covariance += stacks.multiply(
                stacks.multiply(slopes, self.given.base.covariance), stacks.transposed(slopes)
            )
        values = starting_values(self.paths, covariance, moments[p, :p], self.sample.counts, cautious)
        values[layout.threshold_rows], values[layout.scale_rows] = vector[:cuts], 1.0
        return values

    def values_at(self, point: Array, multipliers: Array | None) -> Array:
        """With the covariates' own moments. The other derived rows follow in `linear_values`."""
        values, table = self.space.values(point), self.paths.table
        if self.given:
            moments, names = self.given.moments(multipliers), table.covariates
            values[[table.intercept_row(name) for name in names]] = moments.mean + self.given.sample.centers(
                len(moments.n) // len(self.given.base.n)
            )
            values[np.array([[table.row["~~", *sorted((a, b))] for b in names] for a in names])] = (
                moments.covariance
            )
        return values

    def linear_values(self, statistics: TableValues) -> Array:
        layout, values = self.layout, statistics.values.copy()
        fitted = np.repeat(self.space.known, values.shape[1], axis=1)
        fitted[self.space.rows] = values[self.space.rows]
        rows = layout.variance_rows + layout.scale_rows
        rows = [row for row in rows if self.paths.table.parameters[row].derived]
        values[rows] = ImpliedStatistics(layout, fitted).values[rows]
        return values

    def influence(self, robust: bool) -> Influence:
        """(Δ'WΔ)⁻¹ Δ'W times the statistics' error."""
        weighted = self.by_group(
            stacks.batch_first(self.local.implied.jacobian * self.local.weights[:, None])
        )
        features = [
            partial(lambda g, rows: weighted[g].mT @ self._influence(g, rows), g) for g in range(self.groups)
        ]
        coefficients = self.on_rows(self.through(self.inverse_information, np.ones(self.groups)))
        fitted = Influence(TableValues(coefficients), features)
        return self._with_covariates(self.given, fitted) if self.given else fitted

    def _with_covariates(self, given: Sources, fitted: Influence) -> Influence:
        """Adds the errors of the covariates' own moments."""
        table, (first, second) = self.paths.table, given.each[0].triangle
        names = table.covariates
        rows = [
            table.intercept_row(names[i])
            if j == len(names)
            else table.row["~~", *sorted((names[i], names[j]))]
            for i, j in zip(first, second, strict=True)
        ]
        coefficients = cast(TableValues, fitted.coefficients).values
        own = np.zeros((*coefficients.shape[:-1], len(rows)))
        for group in range(self.groups):
            own[rows, group, :, group, range(len(rows))] = 1.0

        def features(group: int, some: slice) -> Array:
            return np.concatenate([fitted.features[group](some), given.each[group].entries(some)], axis=1)

        together = TableValues(np.concatenate([coefficients, own], axis=-1))
        return Influence(together, [partial(features, group) for group in range(self.groups)])

    def explain(self, failure: Failure) -> str:
        sample = self.sample
        empty = (
            f"'{sample.names[column]}' has no answer {level:g}{within_group(group)}"
            for column, levels in sample.categories.items()
            for group, span in zip(sample.group_names, sample.groups, strict=True)
            for level in np.setdiff1d(levels, sample.values[0, column, span])
        )
        detail = f" Here {series(list(islice(empty, 5)))}." if failure == Failure.EMPTY_CATEGORY else ""
        return super().explain(failure) + detail

    # Tests, for a sample of one replication

    @cached_property
    def _gamma(self) -> Array:
        """N times the covariance of s, (groups, statistics, statistics)."""
        features = [partial(self._influence, group) for group in range(self.groups)]
        return self.sample.covariance_within(features, len(self.layout.first)) * self.sample.n

    def _chi_square(
        self, residuals: Array, df: int, traces: tuple[float, float], population: tuple[float, float] | None
    ) -> ChiSquare:
        value = self.sample.n * float(np.vdot(self.local.weights, residuals**2))
        return ChiSquare(value, df, traces[0] / df, scaled_and_shifted(value, df, *traces), population, True)

    @cached_property
    def _whitened_gamma(self) -> Array:
        root = np.sqrt(self.local.weights.T)
        return self._gamma * root[:, None] * root[..., None]

    def _as_if_continuous(self, implied: Array) -> tuple[float, Array] | None:
        """The ML statistic of the polychoric correlations, and its metric (Savalei 2021)."""
        layout, observed = self.layout, self.residual_moments()[0]
        precision, log_determinant = stacks.invert(implied)
        saturated = stacks.invert(observed)[1] + len(observed)
        value = discrepancy(precision, log_determinant, observed, np.zeros(observed.shape[1:])) - saturated
        # These indices see only correlations, so they would hide the misfit of tied or fixed thresholds.
        held = any(
            row in self.table.constrained or not self.table.parameters[row].free
            for row in self.table.rows("|")
        )
        if held or layout.covariates or len(layout.items) < self.paths.size or not np.isfinite(value).all():
            return None
        counts, pairs = np.array(self.sample.counts), slice(len(layout.threshold_rows), None)
        metric = np.zeros(self._gamma.shape)
        metric[:, pairs, pairs] = normal_metric(precision, layout.first[pairs], layout.second[pairs])
        return float(counts @ value), metric * ((counts - 1) / self.sample.n)[:, None, None]

    def test(self, scaled: bool) -> ChiSquare:
        local, inverse = self.local, self.inverse_information[..., 0]
        df = self.groups * len(self.layout.first) - self.free_count
        if df <= 0:
            return ChiSquare(0.0, df)
        jacobian, weights = stacks.batch_first(local.implied.jacobian), local.weights.T[..., None]
        traces, population = (
            least_squares_traces(self.space, inverse, jacobian * np.sqrt(weights), self._whitened_gamma),
            None,
        )
        if continuous := self._as_if_continuous(self.residual_moments()[1]):
            trace = residual_trace(
                self.space, inverse, jacobian, jacobian * weights, self._gamma, continuous[1]
            )
            population = continuous[0], trace / df
        return self._chi_square(local.residuals, df, traces, population)

    def test_name(self, scaled: bool) -> str:
        return "the scaled and shifted statistic of its fit by diagonally weighted least squares (WLSMV)"

    @property
    def rows_in_test(self) -> int:
        return self.sample.n - self.groups

    def baseline(self, scaled: bool) -> ChiSquare:
        layout, table = self.layout, self.table
        exogenous = [table.position[name] for name in table.exogenous]
        tested = (layout.first != layout.second) & np.isin(layout.second, layout.responses)
        tested &= ~(np.isin(layout.first, exogenous) & np.isin(layout.second, exogenous))
        if not (df := self.groups * int(tested.sum())):
            return ChiSquare(0.0, 0)
        gamma, population = self._whitened_gamma[:, tested][..., tested], None
        if continuous := self._as_if_continuous(
            np.repeat(np.eye(len(layout.responses))[..., None], self.groups, axis=2)
        ):
            population = continuous[0], float(np.vdot(continuous[1], self._gamma)) / df
        vector = self.local.residuals + self.local.implied.vector
        traces = float(gamma.trace(0, 1, 2).sum()), float(np.vdot(gamma, gamma))
        return self._chi_square(vector * tested[:, None], df, traces, population)

    def residual_moments(self) -> tuple[Array, Array, Array | None]:
        implied, y = self.local.implied, self.layout.responses
        fitted = (implied.moments * implied.scales * implied.scales[:, None])[y][:, y]
        return np.concatenate([each.base.covariance for each in self.responses], axis=-1), fitted, None

    def tangent(self) -> Tangent:
        local, weights = self.local, self.local.weights * self.sample.n
        return DenseTangent(
            local.implied.jacobian,
            local.implied.along,
            lambda a: a * weights[:, None],
            weights * local.residuals,
        )

    @classmethod
    def methods_text(cls, context: Context) -> Iterator[str]:
        scale = context.options.get("parameterization", "delta")
        yield (
            "The model was estimated by diagonally weighted least squares (WLSMV) "
            f"{context.cite(works.MUTHEN)}, in the {scale} parameterisation and conditional on any "
            "covariates."
        )
