"""What `ml` and `dwls` share: one parameter map, one optimiser, and what is said when it fails."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np

from directsem.errors import listing
from directsem.estimators.base import Estimator, Influence, Statistics, concerning
from directsem.model.compile import as_in_lavaan
from directsem.model.identification import undetermined
from directsem.model.paths import Paths
from directsem.model.space import Space, fitted_space
from directsem.model.table import Table
from directsem.numerics import stacks
from directsem.numerics.failures import Failure, marked
from directsem.numerics.optimizer import Minimum, Objective, inverse_curvature, minimize
from directsem.numerics.restricted import minimize_subject_to, restricted_inverse
from directsem.numerics.stacks import Array, or_zero
from directsem.objectives.tangent import Tangent
from directsem.schema.base import Notice
from directsem.schema.request import Method

_SECANT_STEPS = 25
_SMALL = 120**2
"""Below this many entries in all Hessians, forming them at each step is cheaper than more steps without."""


@dataclass(frozen=True)
class TableValues(Statistics):
    values: Array


@dataclass(frozen=True)
class ChiSquare:
    """A fit statistic T, and what corrects it for data that are not normal."""

    value: float
    df: int
    scaling: float = 1.0
    """T's mean under the model, over `df`."""
    scaled: float | None = None
    """T made to follow a chi-square."""
    population: tuple[float, float] | None = None
    """The ML statistic of complete, continuous data that indices refer to, and its scaling."""
    shifted: bool = False
    """Whether `scaled` has a chi-square's variance as well as its mean."""


def restriction_gaps(table: Table, point: Array) -> tuple[Array, Array]:
    """The table's restrictions at free vectors, (C, batch), and their derivatives, (C, k, batch)."""
    space, size = fitted_space(table), len(table.parameters)
    gaps, slopes = (
        np.zeros((len(table.restrictions), point.shape[1])),
        np.zeros((size, len(table.restrictions), table.groups, point.shape[1])),
    )
    values = space.values(point).reshape(size, table.groups, -1) if table.restrictions else slopes
    for index, restriction in enumerate(table.restrictions):
        groups, rows = np.divmod(np.array(restriction.rows, dtype=int), size)
        own = values[rows, groups]
        steps = 1e-5 * (np.abs(own) + 1e-3)
        moves = np.eye(len(rows))[..., None] * steps
        gaps[index] = restriction.gap(own)
        change = restriction.gap(own[:, None] + moves) - restriction.gap(own[:, None] - moves)
        slopes[rows, index, groups] = change / (2 * steps)
    return gaps, stacks.transposed(
        space.reduce(slopes[space.rows].reshape(len(space.rows), len(gaps), table.groups * point.shape[1]))
    )


def require_identified(table: Table, information: Array, point: Array) -> None:
    """`information` is (k, k, 1) at the arbitrary `point`. Equalities count towards its rank."""
    jacobian = or_zero(restriction_gaps(table, point)[1][[r.equality for r in table.restrictions], :, 0])
    if names := undetermined(table, fitted_space(table), information[..., 0] + jacobian.T @ jacobian):
        first = next(p for p in table.parameters if str(p) == names[0])
        raise first.place.error(
            "unidentified",
            f"The model is not identified: {listing(names)} can change without changing what it implies. Fix "
            "or remove one of them, or add an indicator or a covariate.",
        )


class Iterative(Estimator[TableValues]):
    default_se = "robust"
    least_batch = 1024
    """The last steps of a batch serve only a few draws, so batches should be few."""
    cheap_hessian = True
    fitted_paths: Paths
    """Of the table that is fitted, which may add rows to the model's."""

    @classmethod
    def table_for(cls, table: Table) -> Table:
        return as_in_lavaan(table)

    @classmethod
    def accept(cls, table: Table, method: Method) -> None:
        if table.products and not table.columns:
            raise table.parameters[table.product_rows[0]].place.error(
                "unsupported_model", f"'{cls.name}' takes no products of factors."
            )

    @abstractmethod
    def objective(self, multipliers: Array | None) -> tuple[Objective, Array]:
        """For each row of multipliers, or for the sample itself; and each group's `Failure`."""

    @abstractmethod
    def starting_values(self, cautious: bool) -> Array:
        """Of the fitted table, for the sample itself."""

    @abstractmethod
    def test(self, scaled: bool) -> ChiSquare:
        """Against the saturated model."""

    @abstractmethod
    def baseline(self, scaled: bool) -> ChiSquare:
        """The same for independence, in which only exogenous observed predictors covary."""

    @abstractmethod
    def residual_moments(self) -> tuple[Array, Array, Array | None]:
        """The sample's covariances and the model's, (p, p, groups), and the means' differences if they
        count.
        """

    @abstractmethod
    def tangent(self) -> Tangent: ...

    def values_at(self, point: Array, multipliers: Array | None) -> Array:
        return self.space.values(point)[: len(self.table.parameters)]

    @abstractmethod
    def test_name(self, scaled: bool) -> str: ...

    @property
    def scales_test(self) -> bool:
        """Whether the statistic that is reported is scaled for data that are not normal."""
        return self.sample.covariance is None and self.settings.se != "standard"

    @property
    def rows_in_test(self) -> int:
        """What the discrepancy is multiplied by."""
        return self.sample.n

    def criteria(self) -> dict[str, float]:
        """The log-likelihood and what follows from it, where there is one."""
        return {}

    @property
    def space(self) -> Space:
        return fitted_space(self.fitted_paths.table)

    @cached_property
    def sample_objective(self) -> tuple[Objective, Array]:
        return self.objective(None)

    def _minimized(
        self, objective: Objective, start: Array, secant_steps: int = _SECANT_STEPS, **options: Any
    ) -> Minimum:
        table = self.fitted_paths.table
        if not table.restrictions:
            return minimize(objective, start, secant_steps=secant_steps, tolerance=1e-12, **options)
        equality = np.array([restriction.equality for restriction in table.restrictions])
        return minimize_subject_to(objective, start, partial(restriction_gaps, table), equality)

    def _start(self, cautious: bool, shrinkage: float = 1.0) -> Array:
        """`shrinkage` multiplies the free loadings, which leaves each factor close to its marker."""
        table, values = self.fitted_paths.table, or_zero(self.starting_values(cautious))
        values[[row for row in table.rows("=~") if table.parameters[row].free]] *= shrinkage
        return self.space.closest(values[self.space.rows])

    @cached_property
    def minimum(self) -> Minimum:
        """Of the sample itself. One that is not found gets two more starts, and the other kind of step."""
        objective, failures = self.sample_objective
        small = (
            self.space.size**2 * self.sample.replications < _SMALL
            and self.cheap_hessian
            and not self.sample.incomplete
        )
        found = self._minimized(objective, self._start(cautious=False), 0 if small else _SECANT_STEPS)
        for shrinkage, secant_steps in ((1.0, _SECANT_STEPS if small else 0), (0.2, 0)):
            lost = np.flatnonzero(~found.converged & ~failures.reshape(self.groups, -1).any(axis=0))
            if not len(lost):
                break
            again = self._minimized(
                partial(lambda lost, at, some: objective(at, lost[some]), lost),
                self._start(True, shrinkage)[:, lost],
                secant_steps,
            )
            better = again.converged | ~np.isfinite(found.value[lost])
            for each in fields(found):
                getattr(found, each.name)[..., lost[better]] = getattr(again, each.name)[..., better]
        return found

    @cached_property
    def local(self) -> Any:
        """The objective at the sample's solution."""
        return self.sample_objective[0](self.minimum.point, np.arange(self.sample.replications))

    @cached_property
    def binding(self) -> Array:
        """The derivatives of the restrictions that hold with equality at the solution, and zeros for
        others.
        """
        table = self.fitted_paths.table
        if not table.restrictions:
            return np.zeros((0, self.space.size, self.sample.replications))
        gaps, jacobian = restriction_gaps(table, self.minimum.point)
        equality = np.array([r.equality for r in table.restrictions], dtype=bool)[:, None]
        near = np.abs(gaps) <= 1e-6 * np.sqrt((jacobian**2 / stacks.diagonal(self.information)).sum(axis=1))
        return jacobian * (equality | near)[:, None]

    @cached_property
    def information(self) -> Array:
        """Half the expected curvature at the solution, which for ML is one row's expected information."""
        return self.local.curvature(np.arange(self.sample.replications), True) / 2

    @cached_property
    def inverse_information(self) -> Array:
        return restricted_inverse(self.information, self.binding)

    @cached_property
    def _preconditioner(self) -> Array:
        return inverse_curvature(self.local, expected=False)

    @property
    def free_count(self) -> int:
        """The free parameters, less the equalities among them."""
        equalities = self.binding[[r.equality for r in self.fitted_paths.table.restrictions], :, 0]
        return self.space.size - (int(np.linalg.matrix_rank(equalities)) if len(equalities) else 0)

    def refit(self, multipliers: Array) -> tuple[Minimum, Array]:
        """Each draw starts at the sample's solution, and ends once its error is a small share of its way."""
        objective, failures = self.objective(multipliers)
        start, inverse = np.repeat(self.minimum.point, len(multipliers), axis=1), self._preconditioner
        inverse = self.sample.repeated(inverse, len(multipliers))
        return self._minimized(objective, start, inverse=inverse, reduction=1e-6, limit=100), failures

    def estimate(self, multipliers: Array | None) -> tuple[TableValues, Array]:
        found, failures = (
            (self.minimum, self.sample_objective[1]) if multipliers is None else self.refit(multipliers)
        )
        failures = marked(failures, np.tile(~found.converged, self.groups), Failure.NOT_CONVERGED)
        if multipliers is None and self.space.size and not failures.all():
            singular = np.isnan(self.inverse_information[0, 0])
            failures = marked(failures, np.tile(singular, self.groups), Failure.SINGULAR_INFORMATION)
        return TableValues(self.values_at(found.point, multipliers)), failures

    def linear_values(self, statistics: TableValues) -> Array:
        return statistics.values

    def on_rows(self, by_free: Array) -> Array:
        """From the free vector's errors, (k, replications, ...), to the table's: (rows, groups, replications,
        ...).
        """
        space = self.space
        found = np.zeros((len(space.known), self.groups, *by_free.shape[1:]))
        found[space.rows] = (
            space.spread(by_free).reshape(self.groups, len(space.rows), *by_free.shape[1:]).swapaxes(0, 1)
        )
        return found[: len(self.table.parameters)]

    def through(self, inverse: Array, factors: Array) -> Array:
        """A⁻¹H' for each group's scores in the fitted rows, times its factor: (k, replications, groups,
        m).
        """
        spread = self.space.spread(inverse).reshape(self.groups, len(self.space.rows), *inverse.shape[1:])
        return spread.transpose(2, 3, 0, 1) * factors[:, None]

    def plain_influence(self, inverse: Array) -> Influence:
        """For the inverse of one row's information."""
        root = stacks.matrix_root(stacks.batch_first(inverse) / self.sample.n)
        return Influence(TableValues(self.on_rows(root.swapaxes(0, 1)[:, :, None])), ())

    def sandwich_trace(self, coefficients: Array, covariance: Array, factors: Array) -> float:
        """tr(A⁻¹B), from the result of `through` for these `factors`, and the covariance of the mean
        scores.
        """
        weights = np.repeat(factors, len(self.space.rows))
        spread = self.space.spread(coefficients).reshape(len(weights), -1)
        return self.sample.n * float(np.vdot(spread * weights[:, None], covariance[0]))

    def explain(self, failure: Failure) -> str:
        table, text = self.fitted_paths.table, super().explain(failure)
        far = np.abs(self.sample.center[:, 0]) > 1000 * np.nanstd(self.sample.values[0], axis=1)
        if names := [name for name in compress(self.sample.names, far) if name in self.fitted_paths.parents]:
            return (
                f"The mean of {listing(names)} is over 1,000 standard deviations from zero, so its slope "
                "cannot be told from an intercept. Subtract a round number from it."
            )
        if failure == Failure.SINGULAR_INFORMATION:
            return concerning(text, undetermined(table, self.space, self.information[..., 0]))
        if failure != Failure.NOT_CONVERGED:
            return text
        if not np.isfinite(self.minimum.value[0]):
            return (
                f"{text} The fixed values imply a singular covariance matrix. Check for variances fixed at 0."
            )
        if table.restrictions:
            text += f" No solution may meet {listing(r.text for r in table.restrictions)}."
        drifting = undetermined(table, self.space, self.information[..., 0], always=True)
        return (
            f"{text} After {self.minimum.iterations[0]} steps, {listing(drifting, 5)} still moved while the "
            "fit hardly changed, so the data say too little about them. Simplify that part of the model, "
            "or bound a variance with lower(0)."
        )

    def notices(self) -> Iterator[Notice]:
        restrictions = zip(self.fitted_paths.table.restrictions, self.binding[..., 0], strict=True)
        if active := [r.text for r, slopes in restrictions if not r.equality and slopes.any()]:
            yield Notice(
                code="active_bound",
                message=f"The solution lies on the limit of {listing(active)}. Errors treat that as an "
                "equality, and the test of fit does not allow for it.",
            )
