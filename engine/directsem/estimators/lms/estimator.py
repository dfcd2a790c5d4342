"""`lms`: latent moderated structural equations (Klein and Moosbrugger 2000)."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from directsem.errors import listing
from directsem.estimators import references as works
from directsem.estimators.base import Context, Estimator, Influence, Settings, Solution, concerning
from directsem.estimators.likelihood.dwls import DiagonallyWeighted
from directsem.estimators.likelihood.iterative import Iterative
from directsem.estimators.likelihood.ml import MaximumLikelihood
from directsem.estimators.likelihood.saturated import criteria, log_likelihood
from directsem.estimators.lms.form import exact_indicator, form_of
from directsem.estimators.lms.likelihood import Groups
from directsem.estimators.lms.posterior import Answers
from directsem.estimators.lms.sandwich import Sandwich
from directsem.estimators.lms.search import (
    NEGLIGIBLE,
    Maximum,
    evaluation_seconds,
    for_test,
    maximize,
    refined,
    usual_points,
)
from directsem.estimators.lms.solution import LmsStatistics, Restored
from directsem.model.compile import reread
from directsem.model.identification import undetermined
from directsem.model.table import Table
from directsem.moments.sample import Sample, Sources
from directsem.numerics.failures import Failure, marked, no_failures
from directsem.numerics.optimizer import Minimum
from directsem.numerics.stacks import Array, or_zero
from directsem.schema.base import Notice, Test
from directsem.schema.fit import Convergence, Quadrature
from directsem.schema.request import Method


def _linear_estimator(table: Table) -> type[Iterative]:
    return DiagonallyWeighted if table.ordinal else MaximumLikelihood


class LatentModerated(Estimator[LmsStatistics]):
    name = "lms"
    title = "latent moderated structural equations (LMS)"
    default_se = "robust"
    missing_methods = ("listwise", "fiml")
    least_batch = 8
    assumes_normal_factors = True

    def __init__(
        self, table: Table, sample: Sample, settings: Settings, sources: Sources | None = None
    ) -> None:
        if sample.incomplete and sample.missing == "available":
            sample, sources = replace(sample, missing="fiml"), None
        super().__init__(table, sample, settings, sources)
        self.form = form = form_of(table)
        self.points = usual_points(form)
        self.own_cells = 32 * self.sample.n + 24 * form.space.size
        self.own_seconds = 6 * evaluation_seconds(form, self.sample.n, self.points)
        self.tuning_fits = 20

    @classmethod
    def table_for(cls, table: Table) -> Table:
        """A covariance left out among the predictors would bias the paths, as it does not under `croon`."""
        return reread(table, thresholds=bool(table.ordinal), joint_predictors=True)

    @classmethod
    def accept(cls, table: Table, method: Method) -> None:
        _linear_estimator(table).accept(form_of(table).linear, Method())

    @classmethod
    def complete_columns(cls, table: Table, ordinal: Collection[str]) -> list[str]:
        parts = {exact_indicator(table, name)[0] for parts in table.products for name in parts}
        predictors = {name for p in table.parameters if p.op == "~" and p.lhs in ordinal for name in p.parts}
        needed = parts | predictors | set(table.exogenous if ordinal else ())
        return [name for name in table.inputs if name in needed]

    @classmethod
    def rows_needed(cls, table: Table, method: Method) -> int:
        return len(table.observed) + len(table.products) + 1

    @cached_property
    def _fitted_sample(self) -> Sample:
        """In the origins that are fitted."""
        return replace(self.sample, center=self.sample.center * (not self.form.centered))

    @cached_property
    def without_products(self) -> Iterative:
        kind, table = _linear_estimator(self.table), self.form.linear
        settings = replace(self.settings, estimator=kind, method=Method.model_construct(), se="robust")
        return kind(table, self._fitted_sample, settings, self.sources)

    def _start(self) -> Array:
        """The solution without products, or if that is improper, the values that it started from."""
        linear, space = self.without_products, self.form.space
        values = linear.values_at(linear.minimum.point, None)
        variances = np.intersect1d(
            [self.table.variance_row(n) for n in self.table.variables], linear.space.rows
        )
        proper = (values[variances] > 0).all(axis=0).reshape(self.groups, -1).all(
            axis=0
        ) & linear.minimum.converged
        if not proper.all():
            values = np.where(np.tile(proper, self.groups), values, linear.starting_values(cautious=False))
        return space.closest(or_zero(values)[space.rows])

    def _replications(self) -> list[Groups]:
        """One for each replication."""
        sample = self._fitted_sample
        origins = sample.center * [[name not in self.table.uncentered] for name in sample.names]
        weights = np.ones(sample.n) if sample.weights is None else sample.weights
        return [
            Groups(
                [
                    Answers.of(self.form, sample, replication, span, origins[:, replication])
                    for span in sample.groups
                ],
                [weights[span] for span in sample.groups],
            )
            for replication in range(sample.replications)
        ]

    @cached_property
    def maxima(self) -> list[Maximum]:
        """Of each replication. A study's samples all keep the usual number of nodes."""
        found = [
            maximize(self.form, self.form.space, groups, start[:, None], self.points)
            for groups, start in zip(self._replications(), self._start().T, strict=True)
        ]
        return found if len(found) > 1 else [refined(found[0])]

    def widened(self, table: Table) -> Estimator[Any]:
        wider, local = LatentModerated(table, self.sample, self.settings), self.maxima[0].local
        form, own = wider.form, self.form
        if (form.factors, form.centered) == (own.factors, own.centered):
            values = np.zeros((len(table.parameters), self.groups))
            shared = [p.key for p in table.parameters if p.key in self.table.row]
            values[[table.row[key] for key in shared]] = local.values[[self.table.row[key] for key in shared]]
            (groups,) = wider._replications()
            pairs = zip(groups.answers, local.groups.answers, strict=True)
            groups = replace(groups, answers=[replace(new, placement=old.placement) for new, old in pairs])
            wider.maxima = [
                for_test(form, form.space, groups, form.space.closest(values[form.space.rows]), local.points)
            ]
        return wider

    def estimate(self, multipliers: Array | None) -> tuple[LmsStatistics, Array]:
        found: Iterable[Maximum] = self.maxima
        if multipliers is not None:
            by_group = [[own[span] for span in self.sample.groups] for own in multipliers]
            found = (each.refit(own) for each in self.maxima for own in by_group)
        groups = range(self.groups)
        values, moments, converged = zip(
            *((f.local.values, [f.local.statistics(g) for g in groups], f.converged) for f in found),
            strict=True,
        )
        failures = self.without_products.sample_objective[1] if multipliers is None else no_failures(1)
        failures = marked(failures, ~np.tile(converged, self.groups), Failure.NOT_CONVERGED)
        if multipliers is None:
            singular = np.tile([np.isnan(each.inverse[0, 0]) for each in self.maxima], self.groups)
            failures = marked(failures, singular, Failure.SINGULAR_INFORMATION)
        stacked = (np.stack(values, axis=-1), np.transpose(moments, (2, 1, 0)))
        return LmsStatistics(*(each.reshape(len(each), -1) for each in stacked)), failures

    def solve(self, statistics: LmsStatistics) -> Solution:
        return Restored(self.form, self.sample, statistics).solution()

    def linear_values(self, statistics: LmsStatistics) -> Array:
        return Restored(self.form, self.sample, statistics).measurement()

    @cached_property
    def _sandwich(self) -> Sandwich:
        return Sandwich(self.maxima, self.sample, self.statistics)

    def influence(self, robust: bool) -> Influence:
        return self._sandwich.robust() if robust else self._sandwich.plain()

    def _likelihood_ratio(self) -> Test | None:
        """Against the model without products. A sandwich scales it as in Satorra (2000)."""
        form, found, linear = self.form, self.maxima[0], self.without_products
        rows, df = np.array(form.table.product_rows), form.space.size - form.linear_space.size
        if not (df and np.isnan(form.table.fixed_values[rows]).all()):
            return None
        null: Maximum | Minimum = linear.minimum
        gap = linear.minimum.value - found.finer.value
        if form.items:
            start = form.linear_space.closest(found.local.values[form.linear_space.rows])
            null = for_test(form, form.linear_space, found.local.groups, start, found.local.points)
            gap = null.local.value - found.local.value
        if not null.converged:
            return Test(df=df, note="The model without products did not converge.")
        statistic = self.sample.n * max(float(gap[0]), 0.0)
        note = None
        if self.settings.se != "standard":
            note = f"Scaled for the actual data, from {statistic:.2f}."
            statistic *= df / self._sandwich.design_effect(rows)
        return Test(statistic=statistic, df=df, p=special.chdtrc(df, statistic), note=note)

    def own_fit(self) -> dict[str, Any]:
        found, form, linear = self.maxima[0], self.form, self.without_products
        has_means = not isinstance(linear, MaximumLikelihood) or linear.has_means
        value = log_likelihood(self.sample.select(form.columns), float(found.finer.value[0]))
        return criteria(self.sample, self.table.exogenous, value, form.space.size, has_means) | {
            "convergence": Convergence(converged=True, iterations=found.iterations),
            "likelihood_ratio": self._likelihood_ratio(),
            "quadrature": Quadrature(
                factors=form.factors,
                nodes=found.local.points,
                checked_with=found.finer.points,
                change=found.change,
                enough=found.change <= NEGLIGIBLE,
            ),
        }

    def explain(self, failure: Failure) -> str:
        if self.without_products.sample_objective[1].any():
            return self.without_products.explain(failure)
        information = self.maxima[0].local.curvature(np.arange(1), expected=True)[..., 0]
        names = undetermined(self.form.table, self.form.space, information, always=True)
        advice = " 'lms' also needs every error variance to stay above 0; 'croon' and '2sls' do not."
        return concerning(super().explain(failure), names[:5]) + advice

    def notices(self) -> Iterator[Notice]:
        if (found := self.maxima[0]).change > NEGLIGIBLE:
            yield Notice(
                code="few_nodes",
                message=f"The integral over {listing(self.form.factors)} is not settled: "
                f"{found.finer.points} nodes a dimension in place of {found.local.points} would move an "
                f"estimate by {found.change:.2f} of its standard error. Use fewer products, or 'croon'.",
            )

    @classmethod
    def methods_text(cls, context: Context) -> Iterator[str]:
        yield (
            "The model was estimated by latent moderated structural equations "
            f"{context.cite(works.KLEIN)}, that is, by maximum likelihood for normal exogenous factors and "
            "errors, with adaptive Gauss-Hermite quadrature."
        )
        if context.options.get("ordinal"):
            scale = context.options.get("parameterization", "delta")
            yield f"Ordinal items were probit regressions, reported in the {scale} parameterisation."

    @classmethod
    def errors_text(cls, context: Context) -> str:
        return "the observed information" if context.options["se"] == "standard" else "a sandwich estimator"
