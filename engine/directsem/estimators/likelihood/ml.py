"""`ml`: maximum likelihood, with full information where cells are missing."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from directsem.errors import invalid, listing
from directsem.estimators import references as works
from directsem.estimators.base import Context, Influence, Settings
from directsem.estimators.likelihood.corrections import residual_trace
from directsem.estimators.likelihood.iterative import ChiSquare, Iterative, TableValues
from directsem.estimators.likelihood.saturated import Saturated, criteria, log_likelihood
from directsem.estimators.likelihood.start import starting_values
from directsem.estimators.likelihood.tables import independence, require_identified_by_ml, with_auxiliary
from directsem.model.table import Table
from directsem.moments import em_influence
from directsem.moments.em import ExpectationMaximization
from directsem.moments.sample import Sample, Sources
from directsem.moments.source import Features, Moments
from directsem.numerics import normal, stacks
from directsem.numerics.failures import Failure, marked, no_failures
from directsem.numerics.normal import Directions
from directsem.numerics.optimizer import Objective
from directsem.numerics.restricted import restricted_inverse
from directsem.numerics.stacks import Array
from directsem.objectives.likelihood import Likelihood, Rows, bordered, discrepancy, second_order
from directsem.objectives.tangent import DenseTangent, NormalTangent, Tangent
from directsem.schema.request import Method


class MaximumLikelihood(Iterative):
    name = "ml"
    title = "maximum likelihood"
    options = ("auxiliary",)
    missing_methods = ("listwise", "fiml")

    def __init__(
        self, table: Table, sample: Sample, settings: Settings, sources: Sources | None = None
    ) -> None:
        if sample.incomplete and sample.missing == "available":
            sample, sources = replace(sample, missing="fiml"), None
        super().__init__(table, sample, settings, sources)
        auxiliary = tuple(settings.method.auxiliary or ())
        self.fitted_paths = with_auxiliary(self.paths.table, auxiliary) if auxiliary else self.paths
        self.shares = np.array(sample.counts) / sample.n
        count = self.space.size
        self.own_cells = max(
            self.groups * (self.fitted_paths.size + 2 * len(self.paths.parents)) ** 2, 24 * count
        )
        self.own_seconds = 2e-5 + 1e-7 * self.own_cells + 1e-9 * count**2
        self.own_seconds *= 30 if table.restrictions else 1

    @classmethod
    def accept(cls, table: Table, method: Method) -> None:
        super().accept(table, method)
        if table.ordinal or table.rows("|", "~*~"):
            raise invalid("'ml' takes no ordinal items.")
        if both := set(method.auxiliary or ()) & set(table.variables):
            raise invalid(
                f"'auxiliary' names {listing(sorted(both))} of the model, which needs no help to inform it."
            )
        require_identified_by_ml(table)

    @classmethod
    def further_columns(cls, table: Table, method: Method) -> list[str]:
        return list(dict.fromkeys(method.auxiliary or ()))

    @classmethod
    def rows_needed(cls, table: Table, method: Method) -> int:
        return len(table.observed) + len(method.auxiliary or ()) + 1

    def _plain(self, moments: Moments) -> tuple[Array, Array]:
        """The means, and the covariances with divisor N."""
        centers = self.sample.centers(len(moments.n) // len(self.sources.base.n))
        return moments.mean + centers, moments.covariance / self.sources.each[0].inflation(moments.n)

    def _with_gaps(self, multipliers: Array) -> Rows:
        steps = [
            cast(ExpectationMaximization, source).completion(multipliers[:, span])
            for source, span in zip(self.sources.each, self.sample.groups, strict=True)
        ]

        def rows(mean: Array, precision: Array, members: Array) -> tuple[Array, Array, Array]:
            center = self.sample.center[:, members // len(multipliers)]
            groups = zip(
                steps,
                np.split(mean, self.groups, axis=-1),
                np.split(precision, self.groups, axis=-1),
                strict=True,
            )
            means, covariances, rest = zip(
                *(step(own - center, k, members) for step, own, k in groups), strict=True
            )
            return (
                np.hstack([each + center for each in means]),
                np.concatenate(covariances, -1),
                np.concatenate(rest),
            )

        return rows

    def objective(self, multipliers: Array | None) -> tuple[Objective, Array]:
        sample, space = self.sample, self.space
        if sample.incomplete:
            weights = np.ones((1, sample.n), dtype=np.uint8) if multipliers is None else multipliers
            totals = [
                source.total(weights[:, span])
                for source, span in zip(self.sources.each, sample.groups, strict=True)
            ]
            n = np.concatenate([np.tile(each, sample.replications) for each in totals])
            rows, failures = self._with_gaps(weights), no_failures(len(n))
        else:
            moments = self.sources.moments(multipliers)
            (mean, covariance), n = self._plain(moments), moments.n
            failures = marked(moments.failures, ~stacks.is_definite(covariance), Failure.SINGULAR_COVARIANCE)
            mean = np.where(failures > 0, np.nan, mean)

            def rows(_mean: Array, _precision: Array, members: Array) -> tuple[Array, Array, float]:
                some = space.in_every_group(members, len(n) // self.groups)
                return mean.take(some, -1), covariance.take(some, -1), 0.0

        shares = (n.reshape(self.groups, -1) / n.reshape(self.groups, -1).sum(axis=0)).ravel()

        def objective(point: Array, members: Array) -> Likelihood:
            own = shares[space.in_every_group(members, len(n) // self.groups)]
            return Likelihood(self.fitted_paths, point, rows, members, own)

        return objective, failures

    def starting_values(self, cautious: bool) -> Array:
        mean, covariance = self._plain(self.sources.base)
        return starting_values(self.fitted_paths, covariance, mean, self.sample.counts, cautious)

    # Errors

    @cached_property
    def _patterns(self) -> list[em_influence.Likelihood]:
        """Each group's likelihood by patterns of gaps, at the solution."""
        implied = self.local.implied
        means, covariances = (
            np.split(implied.mean, self.groups, axis=-1),
            np.split(implied.covariance, self.groups, axis=-1),
        )
        return [
            em_influence.Likelihood(source.values, source.weights, mean - self.sample.center, covariance)
            for source, mean, covariance in zip(self.sources.each, means, covariances, strict=True)
        ]

    @cached_property
    def _jacobian(self) -> Array:
        """Δ of the moments in a source's order: (groups, replications, moments, m)."""
        return self.by_group(
            stacks.batch_first(
                self.local.implied.jacobian(self.local.directions, *self.sources.each[0].triangle)
            )
        )

    @cached_property
    def inverse_hessian(self) -> Array:
        """The inverse of one row's observed information."""
        local = self.local
        if not self.sample.incomplete:
            return restricted_inverse(
                local.curvature(np.arange(self.sample.replications), False) / 2, self.binding
            )
        blocks = self._jacobian.mT @ np.array([each.observed for each in self._patterns]) @ self._jacobian
        matrices = stacks.batch_last(blocks.reshape(-1, *blocks.shape[2:]))
        matrices = matrices + second_order(local.implied, local.residual, local.directions) / 2
        return restricted_inverse(self.space.reduce_both(matrices * local.shares), self.binding)

    def _scores(self, group: int) -> Features:
        """Each row's score h ((l'z)(r'z) - l'K₀r) in the fitted rows."""
        if self.sample.incomplete:
            jacobian, patterns = self._jacobian[group], self._patterns[group]
            return lambda rows: jacobian.mT @ patterns.scores(rows)
        local, values, directions = self.local, self.sources.each[group].values, self.local.directions
        vectors, precision = (
            self.by_group(stacks.batch_first(a))[group] for a in (local.implied.all_vectors, local.precision)
        )
        weighted = vectors[:, :-1].mT @ precision
        center = (self.by_group(local.implied.mean.T)[group] - self.sample.center.T)[..., None]
        offset = vectors[:, -1, :, None] - weighted @ center
        expected = (weighted @ vectors[:, :-1])[:, directions.left, directions.right, None]

        def scores(rows: slice) -> Array:
            along = weighted @ values[..., rows] + offset
            return (along[:, directions.left] * along[:, directions.right] - expected) * directions.half

        return scores

    @cached_property
    def _divisors(self) -> Array:
        """What turns each group's sandwich into lavaan's.

        That divides by N where a sandwich here has N - 1, and counts clusters within each group.
        """
        design, counts = self.sample.design, np.array(self.sample.counts)
        if design.df is None:
            return np.sqrt((counts - 1) / counts)
        if design.clusters is None or design.vacant or len(design.sizes) > 1 or design.replicates is not None:
            return np.ones(self.groups)
        clusters = np.array([len(np.unique(design.clusters[span])) for span in self.sample.groups])
        return np.sqrt(clusters / (clusters - 1) / design.inflation)

    @cached_property
    def _sandwich(self) -> tuple[Array, list[Features], Array]:
        features = [self._scores(group) for group in range(self.groups)]
        covariance = self.sample.covariance_of(features, (self.sample.replications, len(self.space.rows)))
        return self.through(self.inverse_hessian, self.shares * self._divisors), features, covariance

    def influence(self, robust: bool) -> Influence:
        """Robust errors are A⁻¹BA⁻¹, with the observed information A.

        Plain ones use the expected, but with gaps A.
        """
        if robust:
            coefficients, features, covariance = self._sandwich
            return Influence(TableValues(self.on_rows(coefficients)), features, covariance)
        inverse = (
            self.inverse_hessian
            if self.sample.incomplete or self.sample.missing == "fiml"
            else self.inverse_information
        )
        return self.plain_influence(inverse)

    # Tests, for a sample of one replication

    @cached_property
    def saturated(self) -> Saturated:
        return Saturated(self.sources, self._divisors)

    def test(self, scaled: bool) -> ChiSquare:
        """Scaled by c = [tr(A₁⁻¹B₁) - tr(A⁻¹B)] / df, where 1 marks the saturated model (Yuan and Bentler
        2000).
        """
        p, saturated = self.fitted_paths.size, self.saturated
        df = self.groups * p * (p + 3) // 2 - self.free_count
        value = self.sample.n * float(self.local.value[0] - self.shares @ saturated.value)
        scaling = 1.0
        if scaled and df > 0:
            coefficients, _, covariance = self._sandwich
            trace = self.sandwich_trace(coefficients, covariance, self.shares * self._divisors)
            scaling = (saturated.trace - trace - self._trace_of_means()) / df
        population = (
            self._as_if_complete(df, scaled) if self.sample.incomplete and df > 0 else (value, scaling)
        )
        return ChiSquare(value, df, scaling, value / scaling if scaled else None, population)

    def _trace_of_means(self) -> float:
        """The means' part of those traces, which lavaan leaves out of a model without them."""
        if self.has_means or self.sample.design.df is not None:
            return 0.0
        source, gap = self.sources.each[0], self.saturated.precision - self.local.precision
        if source.weights is None:
            return float(np.vdot(gap, self.saturated.covariance))
        deviations = source.weighted(source.values[0] - source.base.mean)
        return float(np.vdot(gap[..., 0], deviations @ deviations.T) / source.n)

    def _as_if_complete(self, df: int, robust: bool) -> tuple[float, float]:
        """The statistic of complete rows with EM's moments, and its scaling (Zhang and Savalei 2023)."""
        local, saturated, jacobian = self.local, self.saturated, self._jacobian[:, 0]
        log_determinant = stacks.invert(local.implied.covariance)[1]
        value = discrepancy(
            local.precision, log_determinant, saturated.covariance, saturated.mean - local.implied.mean
        )
        weighted = saturated.information * self.shares[:, None, None] @ jacobian
        inverse = restricted_inverse(
            self.space.reduce_both(stacks.batch_last(jacobian.mT @ weighted)), self.binding
        )[..., 0]
        metric = saturated.complete_information * self.shares[:, None, None]
        gamma = saturated.gamma if robust else np.linalg.pinv(saturated.information, hermitian=True)
        trace = residual_trace(
            self.space, inverse, jacobian, weighted, gamma / self.shares[:, None, None], metric
        )
        return self.sample.n * float(self.shares @ (value - saturated.complete_value)), trace / df

    def test_name(self, scaled: bool) -> str:
        kind = "full-information maximum likelihood" if self.sample.incomplete else "maximum likelihood"
        return f"the likelihood ratio of its fit by {kind}" + ", scaled for non-normality (MLR)" * scaled

    def baseline(self, scaled: bool) -> ChiSquare:
        null = _Independence(independence(self.paths.table), self.sample, self.settings, self.sources)
        null.saturated, null.has_means = self.saturated, self.has_means
        return null.test(scaled)

    @cached_property
    def has_means(self) -> bool:
        """Whether lavaan would give the model a mean structure, which counts among its parameters."""
        sample, stated = self.sample, any(p.op == "~1" and not p.default for p in self.table.parameters)
        implied = (
            self.groups > 1
            or sample.incomplete
            or sample.missing == "fiml"
            or sample.design.clusters is not None
        )
        return (
            stated
            or implied
            or self.table.reading.model_type == "growth"
            or (sample.covariance is not None and sample.has_means)
        )

    def criteria(self) -> dict[str, float]:
        sample = self.sample
        value = log_likelihood(sample, float(self.local.value[0]))
        return criteria(sample, self.table.exogenous, value, self.free_count, self.has_means)

    def residual_moments(self) -> tuple[Array, Array, Array | None]:
        p, implied, (mean, covariance) = self.paths.size, self.local.implied, self._plain(self.sources.base)
        return (
            covariance[:p, :p],
            implied.covariance[:p, :p],
            (mean - implied.mean)[:p] if self.has_means else None,
        )

    def tangent(self) -> Tangent:
        local, counts = self.local, np.array(self.sample.counts, dtype=float)
        if not self.sample.incomplete:
            return NormalTangent(
                local.directions, local.implied.inner(bordered(local.precision, 1.0)), -local.residual, counts
            )
        first, second = self.sources.each[0].triangle
        information = (
            stacks.batch_last(np.array([each.information(expected=True)[0] for each in self._patterns]))
            * counts
        )
        units = Directions(first, np.where(second == len(local.precision), len(local.residual) - 1, second))
        return DenseTangent(
            stacks.batch_last(self._jacobian[:, 0]),
            lambda directions: local.implied.jacobian(directions, first, second),
            partial(stacks.multiply, information),
            -normal.traces(local.residual, units) * counts / 2,
        )

    @classmethod
    def methods_text(cls, context: Context) -> Iterator[str]:
        yield "The model was estimated by maximum likelihood."
        if auxiliary := context.options.get("auxiliary"):
            yield (
                f"Auxiliary variables ({', '.join(auxiliary)}) entered as saturated correlates "
                f"{context.cite(works.GRAHAM)}."
            )
        if context.products:
            yield "Each product of observed variables entered as a variable of its own."

    @classmethod
    def errors_text(cls, context: Context) -> str:
        if context.options["se"] == "standard":
            return "the information matrix"
        return "a sandwich estimator that is robust to non-normality (MLR)"


class _Independence(MaximumLikelihood):
    """The baseline model."""

    def starting_values(self, cautious: bool) -> Array:
        """The solution, except where predictors or auxiliary columns covary and cells are missing."""
        paths, (mean, covariance) = self.fitted_paths, self._plain(self.sources.base)
        table, values = paths.table, np.zeros((len(paths.table.parameters), self.groups))
        if self.sample.incomplete:
            for group, source in enumerate(self.sources.each):
                own = np.ma.masked_invalid(source.values[0])
                center = np.ma.average(own, 1, source.weights, keepdims=True)
                mean[:, group] = center[:, 0] + self.sample.center[:, 0]
                ratio = np.sqrt(
                    np.ma.average((own - center) ** 2, 1, source.weights) / np.diag(covariance[..., group])
                )
                covariance[..., group] *= np.outer(ratio, ratio)
        values[paths.error_rows] = covariance[paths.first, paths.second]
        if cautious or self.settings.method.auxiliary:
            values[paths.error_rows[paths.first != paths.second]] = 0.0
        values[[table.intercept_row(name) for name in table.observed]] = mean
        return values
