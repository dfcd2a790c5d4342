"""What the direct estimators share: each factor takes its unit and its zero from a scaling indicator.

They fit that form of the model, the marked table, and the result is then moved to the model's own scales and
origins.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from directsem.errors import DirectSEMError
from directsem.estimators.base import Estimator, Settings, Solution, Statistics
from directsem.model.means import means_of
from directsem.model.paths import linear_paths
from directsem.model.table import Table
from directsem.model.tokens import NOWHERE, Place
from directsem.moments.sample import Sample, Sources
from directsem.numerics.stacks import Array


def _refuse(place: Place, name: str, problem: str, code: str = "unsupported_model") -> DirectSEMError:
    return place.error(code, f"'{name}' cannot be used here: {problem}.")


def _require_direct_form(table: Table, name: str) -> None:
    size = len(table.parameters)
    for restriction in table.restrictions:
        raise _refuse(restriction.place, name, f"'{restriction.text}' is not a linear equality")
    if table.reading.thresholds:
        raise _refuse(NOWHERE, name, "it has no parameters for thresholds or the scales of ordinal items")
    for p in table.parameters if table.columns else ():
        if p.op == "~~" and not p.default and not table.columns.keys().isdisjoint(p.variables):
            raise _refuse(p.place, name, f"'{p}' gives a product a covariance")
    means = any(table.parameters[table.intercept_row(factor)].free for factor in table.latent)
    if table.ordinal and (table.products or table.restricts_means or means):
        raise _refuse(NOWHERE, name, "with 'ordinal' it takes neither products nor a model for the means")
    steps = {"=~": 0, "~": 0, "~1": 1 if table.latent or table.two_level else 0, "~~": 2}
    for c in (*table.constraints, *table.ties):
        if len({steps[table.parameters[row % size].op] for row in c.weights}) > 1:
            raise _refuse(c.place, name, f"'{c.text}' ties parameters that it estimates in separate steps")


class _Unit:
    """A factor with no fixed loading.

    Dividing it by c gives it its fixed variance, or meets its constraint.
    """

    def __init__(self, table: Table, factor: str, name: str) -> None:
        self.position, self.variance_row = table.position[factor], table.variance_row(factor)
        self.loadings = [row for row in table.rows("=~") if table.parameters[row].lhs == factor]
        self.variance = table.parameters[self.variance_row].value
        own = [c for c in table.constraints if c.value and c.weights.keys() <= set(self.loadings)]
        self.constraint = own[0] if own and not self.variance else None
        slopes = table.rows("=~", "~")
        self.times = [row for row in slopes if factor in table.ends(row)[1]]
        self.over = [
            *table.incoming[factor],
            *(r for r in table.rows("~~") if factor in table.parameters[r].variables),
        ]
        size = len(table.parameters)
        tied = {
            row % size
            for c in (*table.constraints, *table.ties)
            if c is not self.constraint
            for row in c.weights
        }
        held = [
            r
            for r in self.times + self.over
            if r in tied or not (table.parameters[r].free or r == self.variance_row)
        ]
        if (
            held
            or table.products
            or not self.loadings
            or self.variance == 0
            or not (self.variance or self.constraint)
        ):
            raise _refuse(
                table.parameters[[*held, *self.loadings, self.variance_row][0]].place,
                name,
                f"'{factor}' has no fixed loading, and cannot be given one without changing the model",
                "unscaled_factor",
            )
        self.over += [self.variance_row, table.intercept_row(factor)]

    def divide(self, values: Array, direction: Array | float) -> Array:
        """Changes `values` in place, and returns c."""
        if self.constraint:
            weights = self.constraint.weights
            unit: Array = self.constraint.value / (np.array(list(weights.values())) @ values[list(weights)])
        else:
            unit = np.sqrt(values[self.variance_row] / self.variance) * direction
        values[self.times] *= unit
        np.divide.at(values, self.over, unit)
        return unit


class Marking:
    def __init__(self, table: Table, name: str) -> None:
        self.table = self.marked = table
        self.units = [_Unit(table, factor, name) for factor in table.latent if factor not in table.markers]
        if not (table.latent or table.two_level):
            return
        markers = {f: table.markers[f] for f in table.latent if f in table.markers}
        markers |= {table.variables[unit.position]: unit.loadings[0] for unit in self.units}
        values: dict[int, float | None] = dict.fromkeys(table.rows("~1"))
        values |= {table.intercept_row(table.parameters[row].rhs): 0.0 for row in markers.values()}
        for unit in self.units:
            values |= {unit.loadings[0]: 1.0, unit.variance_row: None}
        dropped = {*values, *(row for unit in self.units for row in unit.loadings)}
        self.marked = table.with_rows(
            [replace(p, value=values[row]) if row in values else p for row, p in enumerate(table.parameters)],
            {row: row for row in range(len(table.parameters)) if row not in dropped},
            markers=markers,
        )

    def restore(self, solution: Solution, linear: Callable[[], Array], counts: Sequence[int]) -> Solution:
        """`linear` gives the marked values of the linear table."""
        if self.marked is self.table:
            return solution
        values, p = solution.values.copy(), len(self.table.observed)
        if self.units:
            units = np.ones(solution.scales.shape)
            for unit in self.units:
                units[unit.position] = unit.divide(values, np.sign(solution.scales[unit.position]))
            # The new unit also settles the factor's direction, so its scale is positive.
            moved = np.isin(np.arange(len(units)), [unit.position for unit in self.units])[:, None]
            scales, loading_scales = (
                np.where(moved, np.abs(own / units), own)
                for own in (solution.scales, solution.loading_scales)
            )
            solution = replace(
                solution,
                scales=scales,
                loading_scales=loading_scales,
                factor_covariance=solution.factor_covariance / units[p:] / units[p:, None],
            )
        paths = linear_paths(self.marked)
        means_of(self.table).apply(values, lambda: paths.implied(linear()).covariance, counts)
        fixed = ~np.isnan(self.table.fixed_values)
        values[fixed] = self.table.known_values[fixed]
        return replace(solution, values=values)


@lru_cache(maxsize=128)
def marking(table: Table, name: str) -> Marking:
    _require_direct_form(table, name)
    found = Marking(table, name)
    if found.marked is not table and not means_of(table).identified:
        raise _refuse(NOWHERE, name, "the model does not identify its factors' means", "unidentified")
    return found


class Direct[Own: Statistics](Estimator[Own]):
    default_se = "standard"

    def __init__(
        self, table: Table, sample: Sample, settings: Settings, sources: Sources | None = None
    ) -> None:
        super().__init__(table, sample, settings, sources)
        self.marked = marking(table, self.name).marked
        self.marked_paths = linear_paths(self.marked)

    @abstractmethod
    def marked_values(self, statistics: Own) -> Array:
        """The parameters of `marked_paths.table`, without any penalty."""

    @abstractmethod
    def marked_solution(self, statistics: Own) -> Solution: ...

    def linear_values(self, statistics: Own) -> Array:
        values = self.marked_values(statistics)
        scales = np.ones((len(self.table.variables), values.shape[1]))
        bare = Solution(
            values, scales, scales, scales[len(self.table.observed) :, None], scales[0], scales[0]
        )
        return marking(self.paths.table, self.name).restore(bare, lambda: values, self.sample.counts).values

    def solve(self, statistics: Own) -> Solution:
        solution = self.marked_solution(statistics)
        return marking(self.table, self.name).restore(
            solution, lambda: self.marked_values(statistics), self.sample.counts
        )
