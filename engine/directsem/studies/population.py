"""A model with values: its exact moments, samples from it, and the truth about a model fitted to them."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from directsem.errors import DirectSEMError, listing
from directsem.estimators.base import Solution
from directsem.inference.quantities import quantities_of
from directsem.model.graph import Graph
from directsem.model.means import means_of
from directsem.model.paths import Network
from directsem.model.table import Table
from directsem.numerics.stacks import Array, or_zero
from directsem.schema.studies import PopulationValue
from directsem.studies.polynomials import Polynomial, combined, expected, times
from directsem.studies.shapes import Distribution


def refusal(detail: str) -> DirectSEMError:
    return DirectSEMError("invalid_population", detail)


def _root(covariance: Array) -> Array:
    """Cholesky's factor, with zero columns where a variance is used up."""
    root = np.zeros_like(covariance)
    for j in range(len(root)):
        column = covariance[j:, j] - root[j:, :j] @ root[j, :j]
        if column[0] > 1e-12 * abs(covariance[j, j]):
            root[j:, j] = column / np.sqrt(column[0])
    return root


def _evaluated(table: Table, values: Array, sd: Array) -> tuple[Array, Array]:
    """The table's quantities, raw and standardised, from its values and its variables' deviations."""
    unused = np.zeros(0)
    return quantities_of(table).evaluate(Solution(values, sd, sd, unused, unused, unused))


class Population:
    """Variables are `total` times (intercepts + root z + product paths times products), for independent z."""

    def __init__(
        self, table: Table, standardized: bool, distribution: Distribution, center: bool | None = None
    ) -> None:
        self.table, self.distribution, at = table, distribution, table.position
        self.uncentered = set(table.observed if center is False else ())
        """The variables that enter products as they are."""
        if table.reading.thresholds or table.columns:
            raise refusal("A population has no scale factors and no covariances of products.")
        self.intercept_rows = np.array([table.intercept_row(name) for name in table.variables])
        for p in table.parameters:
            if p.free and not p.default:
                raise p.place.error(
                    "invalid_population", f"The population needs a value for '{p}', as in 0.5*{p.rhs or 1}."
                )
        self.values = values = or_zero(table.fixed_values)
        self._variance_rows = np.array([table.variance_row(name) for name in table.variables])
        unset = np.array([table.parameters[row].default for row in self._variance_rows])
        values[self._variance_rows[np.isnan(table.fixed_values[self._variance_rows])]] = 1.0
        self.total = Network(table, list(table.variables), table.rows("=~", "~")).total(values[:, None])[
            ..., 0
        ]
        if not np.isfinite(self.total).all():
            raise refusal("The population's feedback loop has no equilibrium. Make its paths smaller.")
        self.products = self._ordered_products()
        self.paths = np.zeros((len(at), len(self.products)))
        for row in table.product_rows:
            p = table.parameters[row]
            self.paths[at[p.lhs], self.products.index(tuple(sorted(p.parts)))] = values[row]
        self._update()
        if standardized:
            self._standardize(np.flatnonzero(unset))
        self._require_proper(standardized)
        if standardized:
            unset = np.array([table.parameters[row].default for row in self.intercept_rows])
            values[self.intercept_rows[unset]] = -(self.paths @ self.product_means)[unset]
        self.means = self.total @ (values[self.intercept_rows] + self.paths @ self.product_means)

    def _offset(self, name: str) -> float:
        """A variable's mean from its zero in products. It needs only the means of the products before it."""
        mean = self.total[self.table.position[name]] @ (
            self.values[self.intercept_rows] + self.paths @ self.product_means
        )
        return float(mean) if name in self.uncentered else 0.0

    @property
    def products_are_centered(self) -> bool:
        """Whether every observed variable in a product has mean 0, so that centring is no question."""
        names = [
            i for i, name in enumerate(self.table.observed) if any(name in parts for parts in self.products)
        ]
        return bool(np.allclose(self.means[names], 0.0))

    def _ordered_products(self) -> list[tuple[str, ...]]:
        table, descends = self.table, Graph(self.table).descends
        needs: dict[tuple[str, ...], list[tuple[str, ...]]] = {parts: [] for parts in table.products}
        for p in (table.parameters[row] for row in table.product_rows):
            for parts, earlier in needs.items():
                if descends[[table.position[name] for name in parts], table.position[p.lhs]].any():
                    earlier.append(tuple(sorted(p.parts)))
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError:
            raise refusal(
                "A product in the population lies within a feedback loop, which has no closed form."
            ) from None

    def _update(self) -> None:
        """The covariance matrix, from the products written as polynomials in z."""
        table, size, count = self.table, len(self.table.variables), len(self.products)
        self.errors = np.zeros((size, size))
        for row in table.rows("~~"):
            a, b = table.position[table.parameters[row].lhs], table.position[table.parameters[row].rhs]
            self.errors[a, b] = self.errors[b, a] = self.values[row]
        self.root = _root(self.errors)
        self.loadings = self.total @ np.hstack([self.root, self.paths])
        sources: list[Polynomial] = [{(i,): 1.0} for i in range(size)]
        covariance, self.product_means = np.eye(size + count), np.zeros(count)
        for index, parts in enumerate(self.products):
            term: Polynomial = {(): 1.0}
            for name in parts:
                deviation = zip(self.loadings[table.position[name]], sources, strict=False)
                term = times(term, combined([*deviation, (self._offset(name), {(): 1.0})]))
            moments = self.distribution.moments(2 * max(len(m) for each in (term, *sources) for m in each))
            self.product_means[index] = expected(term, moments)
            sources.append(combined([(1.0, term), (-self.product_means[index], {(): 1.0})]))
            used = {i for monomial in term for i in monomial}
            for other in [*used, *range(size, len(sources))]:
                covariance[other, size + index] = covariance[size + index, other] = expected(
                    times(sources[other], sources[-1]), moments
                )
        spread = self.total @ self.paths @ covariance[size:, :size] @ self.loadings[:, :size].T
        curved = self.loadings[:, size:] @ covariance[size:, size:] @ self.loadings[:, size:].T
        self.covariance = self.total @ self.errors @ self.total.T + spread + spread.T + curved

    def _standardize(self, unset: Array) -> None:
        """Variances are linear in the errors' apart from products, so a few Newton steps make them 1."""
        slopes = (self.total**2)[np.ix_(unset, unset)]
        for _ in range(100):
            gap = 1 - np.diag(self.covariance)[unset]
            if not np.abs(gap).max(initial=0) > 1e-13:
                break
            self.values[self._variance_rows[unset]] += np.linalg.lstsq(slopes, gap)[0]
            self._update()

    def _require_proper(self, standardized: bool) -> None:
        for name, variance, total in zip(
            self.table.variables, np.diag(self.errors), np.diag(self.covariance), strict=True
        ):
            if not (variance >= -1e-12 and 1e-40 < total < 1e40):
                remedy = (
                    "Its causes explain more than a variance of 1; make them smaller."
                    if standardized
                    else "Change it."
                )
                raise refusal(
                    f"The error variance of '{name}' in the population is {variance:.3g}, of a total of "
                    f"{total:.3g}. {remedy}"
                )
        scale = np.sqrt(np.diag(self.covariance))
        wrong = np.abs(self.root @ self.root.T - self.errors) / scale / scale[:, None] > 1e-8
        if wrong.any():
            names = listing(self.table.variables[i] for i in np.flatnonzero(wrong.any(axis=1)))
            raise refusal(f"The population's covariances of {names} are too large for their variances.")

    @property
    def standardized_values(self) -> Array:
        """Of each row of the table."""
        std = _evaluated(self.table, self.values[:, None], np.sqrt(np.diag(self.covariance))[:, None])[1]
        return std[: len(self.values), 0]

    def listed(self, group: str | None) -> list[PopulationValue]:
        """Every value but the zeros that the population leaves unsaid."""
        return [
            PopulationValue(lhs=p.lhs, op=p.op, rhs=p.rhs, group=group, value=value, std=std)
            for p, value, std in zip(
                self.table.parameters, self.values, self.standardized_values, strict=True
            )
            if value or not p.default
        ]

    def sample(self, draws: Array) -> Array:
        """The observed variables from `draws` of z: both are (replications, variables, rows)."""
        size, at = len(self.table.variables), self.table.position
        sources = np.pad(draws, ((0, 0), (0, len(self.products)), (0, 0)))
        for index, parts in enumerate(self.products):
            factors = self.loadings[[at[name] for name in parts]] @ sources + np.array(
                [[self._offset(n)] for n in parts]
            )
            sources[:, size + index] = factors.prod(axis=1) - self.product_means[index]
        p = len(self.table.observed)
        return self.loadings[:p] @ sources + self.means[:p, None]

    def response_variance(self, model: Table, name: str, covariates: list[str]) -> float:
        """What the model sets to 1 for an ordinal item: its error variance, or that given any covariates."""
        at, given = self.table.position[name], [self.table.position[x] for x in covariates]
        if model.reading.parameterization == "theta":
            return float(self.errors[at, at])
        cross = self.covariance[given, at]
        return float(
            self.covariance[at, at] - cross @ np.linalg.solve(self.covariance[np.ix_(given, given)], cross)
        )

    def _is_recoded(self, model: Table, factor: str) -> bool:
        """Whether it shares items with a factor whose fixed loadings are not the population's, as when time
        is counted from another wave. It is then a mixture of the population's factors.
        """
        for other, items in model.indicators.items():
            pairs = [
                (
                    value,
                    self.values[self.table.row[key]]
                    if (key := ("=~", other, item)) in self.table.row
                    else 0.0,
                )
                for item in items
                if (value := model.parameters[model.row["=~", other, item]].value) is not None
            ]
            shared = [f for f, own in model.indicators.items() if set(own) & set(items)]
            if factor in shared and len(shared) > 1 and len(pairs) > 1 and np.linalg.matrix_rank(pairs) > 1:
                return True
        return False

    def _unit(self, model: Table, name: str, ordinal: dict[str, float]) -> tuple[float, float]:
        """c and d such that the model's variable is c times the population's, plus d.

        `ordinal` holds each ordinal item's c.
        """
        own = self.table
        if name not in own.position or (name in model.latent) != (name in own.latent):
            return np.nan, np.nan
        if name in model.observed:
            c = ordinal.get(name, 1.0)
            return c, -c * self.means[own.position[name]] if name in ordinal else 0.0
        if self._is_recoded(model, name):
            return np.nan, np.nan
        if name not in model.markers:
            return self._unit_without_marker(model, name), 0.0
        marker, fixed = model.marker(name), model.fixed_values[model.markers[name]]
        c = self._unit(model, marker, ordinal)[0]
        if ("=~", name, marker) not in own.row:
            return np.nan, np.nan
        return c * self.values[own.row["=~", name, marker]] / fixed, 0.0

    def _unit_without_marker(self, model: Table, factor: str) -> float:
        """From the factor's fixed variance, or else from loadings that average 1."""
        rows = [self.table.row.get(("=~", factor, item)) for item in model.indicators[factor]]
        loadings = [0.0 if row is None else self.values[row] for row in rows] or [1.0]
        if variance := model.parameters[model.variance_row(factor)].value:
            at = self.table.position[factor]
            own = self.errors[at, at] if model.incoming[factor] else self.covariance[at, at]
            return float(np.copysign(np.sqrt(variance / own), loadings[0]))
        return float(np.mean(loadings)) if model.reading.scaling == "effects" else np.nan

    def truth(self, model: Table, responses: dict[str, float]) -> tuple[Array, Array]:
        """The model's values, before any restriction of its means, and its variables' standard deviations.

        A path that the population lacks is 0. `responses` holds each ordinal item's unit.
        """
        own, units = self.table, {name: self._unit(model, name, responses) for name in model.variables}
        index = {name: own.position.get(name, 0) for name in model.variables}
        values = np.empty(len(model.parameters))
        for row, p in enumerate(model.parameters):
            value = self.values[own.row[p.key]] if p.key in own.row else 0.0
            exogenous = not any(model.incoming[name] for name in p.variables)
            if p.op in ("|", "~*~"):
                values[row] = np.nan
            elif p.op == "~~":
                values[row] = (
                    (self.covariance[index[p.lhs], index[p.rhs]] if exogenous else value)
                    * units[p.lhs][0]
                    * units[p.rhs][0]
                )
            elif p.op == "~1":
                values[row] = (self.means[index[p.lhs]] if exogenous else value) * units[p.lhs][0] + units[
                    p.lhs
                ][1]
                linear = [r for r in model.incoming[p.lhs] if len(model.ends(r)[1]) == 1]
                values[row] -= sum(values[r] * units[model.ends(r)[1][0]][1] for r in linear)
            else:
                to, by = model.ends(row)
                values[row] = value * units[to][0] / np.prod([units[name][0] for name in by])
        return values, np.array(
            [abs(units[name][0]) * self.covariance[i, i] ** 0.5 for name, i in index.items()]
        )


def true_quantities(
    populations: Sequence[Population],
    model: Table,
    ordinal: Sequence[str],
    covariates: list[str],
    shares: Sequence[float],
) -> tuple[Array, Array]:
    """The model's quantities, raw and standardised: (quantities, groups)."""
    # Tied thresholds give every group the first one's units.
    units = [populations[0]] * len(populations) if "thresholds" in model.reading.group_equal else populations
    found = [
        own.truth(model, {name: unit.response_variance(model, name, covariates) ** -0.5 for name in ordinal})
        for own, unit in zip(populations, units, strict=True)
    ]
    values, scales = (np.transpose(each).copy() for each in zip(*found, strict=True))
    observed = [populations[0].table.position.get(name, 0) for name in model.observed]
    if model.latent:
        means_of(model).apply(
            values, lambda: np.dstack([p.covariance[np.ix_(observed, observed)] for p in populations]), shares
        )
    return _evaluated(model, values, scales)
