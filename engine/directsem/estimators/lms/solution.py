"""From the values that `lms` fits to those of the model: its centres, origins and units."""

from collections import Counter
from dataclasses import dataclass
from functools import reduce

import numpy as np

from directsem.estimators.base import Solution, Statistics
from directsem.estimators.lms.form import Form
from directsem.model.centering import lower_terms
from directsem.model.paths import Network
from directsem.moments.sample import Sample
from directsem.numerics import stacks
from directsem.numerics.failures import no_failures
from directsem.numerics.stacks import Array, upper_triangle


@dataclass(frozen=True)
class LmsStatistics(Statistics):
    values: Array
    """Of `Form.table`."""
    moments: Array
    """The rows' mean of E[w] and of the upper triangle of E[ww'].

    Unlike normal moments, they hold for any observed moderator.
    """


def _product(*factors: Array) -> Array:
    return reduce(stacks.multiply, factors)


def variable_moments(linear: Array, effects: Array, given: list[int], among: Array) -> Array:
    """Cov(v) for v = u + Γh, where u is normal and h is a function of the variables g = v[`given`].

    `linear` is Cov(u), `effects` Γ, and `among` the rows' Cov((g, h)). Of the last only the regression
    h = Bg + e is used, so that no origin of a product matters. With u[given] = (I - Γ[given] B) g - Γ[given]
    e, and the rest of u linear in u[given] but for an independent part, v is linear in uncorrelated g, e and
    that part.
    """
    size, turned = len(given), stacks.transposed
    slopes = turned(stacks.solve(among[:size, :size], among[:size, size:])[0])
    unexplained = among[size:, size:] - _product(slopes, among[:size, size:])
    regression = turned(stacks.solve(linear[given][:, given], linear[given])[0])
    undone = stacks.identity(size, slopes) - _product(effects[given], slopes)
    rest = linear[given][:, given] - _product(effects[given], unexplained, turned(effects[given]))
    own = stacks.solve_general(undone, turned(stacks.solve_general(undone, rest)))
    by_given = _product(regression, undone) + _product(effects, slopes)
    by_error = effects - _product(regression, effects[given])
    independent = linear - _product(regression, linear[given])
    return (
        _product(by_given, own, turned(by_given))
        + _product(by_error, unexplained, turned(by_error))
        + independent
    )


class Restored:
    """`values` are the model's, and `mean` and `covariance` those of all its variables."""

    def __init__(self, form: Form, sample: Sample, statistics: LmsStatistics) -> None:
        self.form, self.sample, self.table = form, sample, form.table
        self.values, self.at = statistics.values.copy(), form.table.position
        self.centers = sample.centers(self.values.shape[1] // len(sample.counts) // sample.replications)
        means = self._imply(statistics.moments)
        if form.moving:
            n = np.repeat(sample.counts, means.shape[1] // len(sample.counts))
            self._center_products(dict(zip(form.factors, sample.pooled(means, n), strict=False)))
        self._restore_origins()
        if form.items:
            self._restore_units()

    def _imply(self, moments: Array) -> Array:
        """Returns the means of w."""
        form, table, values, at = self.form, self.table, self.values, self.at
        size, t, batch = len(at), len(form.products), values.shape[1]
        means, rest = np.split(moments, [len(form.varying)])
        (first, second), among = upper_triangle(len(means)), np.empty((len(means), *means.shape))
        among[first, second] = among[second, first] = rest - means[first] * means[second]
        total = Network(table, list(at), table.rows("=~", "~")).total(values)
        self.errors, paths = np.zeros((size, size, batch)), np.zeros((size, t, batch))
        for row in table.rows("~~"):
            a, b = (at[name] for name in table.parameters[row].variables)
            self.errors[a, b] = self.errors[b, a] = values[row]
        for row in table.product_rows:
            paths[at[table.parameters[row].lhs], list(form.products).index(form.term(row))] = values[row]
        effects, given = stacks.multiply(total, paths), [at[name] for name in form.varying[:-t]]
        self.covariance = variable_moments(
            _product(total, self.errors, stacks.transposed(total)), effects, given, among
        )
        intercepts = values[[table.intercept_row(name) for name in at]]
        self.mean = (
            stacks.multiply(total, intercepts[:, None]) + stacks.multiply(effects, means[-t:, None])
        )[:, 0]
        return means

    def _center_products(self, means: dict[str, Array]) -> None:
        """Writing each factor as (F - mean) + mean adds a multiple of the product to its lower-order
        terms.
        """
        form, table, fitted = self.form, self.table, self.values.copy()
        zeros = {name: means[name] for name in form.moving}
        for name, (column, unit) in form.stand_ins.items():
            if column in form.known and not form.centered and column not in table.uncentered:
                shift = 0.0 if name == column else fitted[table.intercept_row(column)]
                zeros[name] = (self.centers[self.at[column]] - shift) * unit
        for row in table.product_rows:
            p = table.parameters[row]
            for parts in lower_terms(p.parts, form.moving):
                taken = (Counter(p.parts) - Counter(parts)).elements()
                added = fitted[row] * np.prod([means[name] for name in taken], axis=0)
                self.values[
                    table.row["~", p.lhs, *sorted(parts)] if parts else table.intercept_row(p.lhs)
                ] += added
                if len(parts) == 1:
                    self.values[table.intercept_row(p.lhs)] -= added * zeros.get(parts[0], 0.0)

    def _move(self, name: str, amount: Array) -> None:
        """Adds a constant to a variable. What it affects stays where it is, as products are centred."""
        table = self.table
        self.values[table.intercept_row(name)] += amount
        self.values[[row for row in table.rows("|") if table.parameters[row].lhs == name]] += amount
        self.mean[self.at[name]] += amount
        for row in table.rows("=~", "~"):
            to, by = table.ends(row)
            if by == (name,):
                self.values[table.intercept_row(to)] -= self.values[row] * amount

    def _restore_origins(self) -> None:
        """Columns get their own means back, and factors and responses the intercepts that the model fixes."""
        form, model = self.form, self.form.model
        for name in form.order:
            row = model.intercept_row(name)
            if name in form.columns:
                self._move(name, self.centers[self.at[name]] * form.centered)
                continue
            fixed = [np.nan if (p := own[row]) is None or p.free else p.value for own in model.by_group]
            gaps = np.array(fixed)[:, None] - self.values[row].reshape(model.groups, -1)
            # Where it is free, it is measured from the group in which it is fixed.
            reference = 0.0 if np.isnan(fixed).all() else gaps[np.argmin(np.isnan(fixed))]
            self._move(name, np.where(np.isnan(fixed)[:, None], reference, gaps).ravel())

    def _restore_units(self) -> None:
        """Under delta each response has variance 1 given any covariates, and a factor its marker's unit."""
        model, at, values = self.form.model, self.at, self.values
        given = [at[name] for name in model.covariates]
        variances = stacks.diagonal(self.covariance)
        if given:
            variances = variances - stacks.diagonal(
                stacks.quadratic(self.covariance[given][:, given], self.covariance[given])
            )
        units, scale_rows = np.ones(variances.shape), [model.row["~*~", name, name] for name in model.ordinal]
        items = [at[name] for name in model.ordinal]
        values[scale_rows] = variances[items] ** -0.5
        if model.reading.parameterization == "theta":
            return
        units[items], values[scale_rows] = values[scale_rows], 1.0
        for name in reversed(self.form.order):
            units[at[name]] = units[at[model.marker(name) if name in model.markers else name]]
        for row in model.rows("=~", "~"):
            to, by = model.ends(row)
            values[row] *= units[at[to]] / units[[at[name] for name in by]].prod(axis=0)
        for row in model.rows("~~", "~1", "|"):
            values[row] *= units[[at[name] for name in model.parameters[row].variables]].prod(axis=0)
        self.mean *= units
        self.covariance *= units * units[:, None]

    def solution(self) -> Solution:
        model, p = self.form.model, len(self.table.observed)
        values, fixed = self.values, ~np.isnan(model.fixed_values)
        values[fixed] = model.known_values[fixed]
        scales, varies = np.sqrt(stacks.diagonal(self.covariance)), stacks.diagonal(self.errors).any(axis=1)
        definite = stacks.is_definite(self.errors[varies][:, varies])
        return Solution(values, scales, scales, self.covariance[p:, p:], definite, no_failures(len(definite)))

    def measurement(self) -> Array:
        """The values of the model's measurement table."""
        model, at = self.form.model, self.at
        structural, found = set(model.structural), []
        for p in model.measurement.parameters:
            if p.lhs not in structural or p.op not in ("~~", "~1"):
                found.append(self.values[model.row[p.key]])
            else:
                found.append(self.mean[at[p.lhs]] if p.op == "~1" else self.covariance[at[p.lhs], at[p.rhs]])
        return np.array(found)
