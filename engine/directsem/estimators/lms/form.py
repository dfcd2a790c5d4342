"""A model as `lms` fits it, and the models that it refuses.

Once the factors in products are given, the products h are known numbers, and the rest of the model is linear.
Ordinal items are probit regressions, so their factors must be given too. Those d factors k are what each row
integrates over. At a node they join the continuous columns x in y = (x, k), which is normal given h.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from graphlib import CycleError, TopologicalSorter

import numpy as np

from directsem.errors import DirectSEMError, invalid, listing
from directsem.model.centering import lower_terms
from directsem.model.compile import reread
from directsem.model.constraints import Constraint
from directsem.model.graph import Graph, require_separate_indicators
from directsem.model.paths import Paths
from directsem.model.space import Space, fitted_space
from directsem.model.statements import Parameter
from directsem.model.table import Table
from directsem.model.tokens import NOWHERE, Place
from directsem.numerics import stacks
from directsem.numerics.normal import Directions
from directsem.numerics.stacks import Array

MOST_DIMENSIONS = 6


def _refusal(place: Place, problem: str, code: str = "unsupported_model") -> DirectSEMError:
    return place.error(code, f"'lms' cannot be used here: {problem}.")


@dataclass(frozen=True)
class OrdinalItem:
    """Its column and its rows of the table."""

    column: int
    thresholds: list[int]
    intercept: int
    slopes: list[int]
    variance: int
    predictors: list[str]


def exact_indicator(table: Table, name: str) -> tuple[str, float]:
    """The column that a variable is a multiple of, and that multiple; or else the variable itself."""
    items = table.indicators.get(name, [])
    lone = len(items) == 1 and name in table.markers and items[0] in {*table.observed} - {*table.ordinal}
    if lone and table.fixed_values[table.variance_row(items[0])] == 0:
        return items[0], 1 / table.fixed_values[table.markers[name]]
    return name, 1.0


def _require_supported(table: Table) -> None:
    if not table.products:
        raise invalid("'lms' needs a product. Without one it is 'ml'.")
    for restriction in table.restrictions:
        raise _refusal(restriction.place, f"'{restriction.text}' is not a linear equality")
    require_separate_indicators(table, "'lms'")
    for p in (table.parameters[row] for row in table.rows("~", "~~")):
        if p.op == "~~" and not p.default and not table.columns.keys().isdisjoint(p.variables):
            raise _refusal(p.place, f"'{p}' gives a product a covariance")
        if p.op == "~" and (ordinal := table.ordinal.keys() & set(p.parts)):
            raise _refusal(
                p.place,
                f"the predictor {listing(ordinal)} is ordinal. To take it as a number, leave it out of "
                "'ordinal'",
            )
        if p.op == "~~" and p.lhs != p.rhs and not table.ordinal.keys().isdisjoint(p.variables):
            raise _refusal(
                p.place,
                f"'{p}' correlates the error of an ordinal item. Fix it at 0, or give the pair a factor of "
                "their own",
            )


def _with_unit_errors(table: Table) -> Table:
    """The theta parameterisation, which is the same model if only markers tie the responses' units down."""
    if not table.ordinal or table.reading.parameterization == "theta":
        return table
    moved = set(table.ordinal)
    for _ in table.latent:
        moved |= {factor for factor in table.markers if table.marker(factor) in moved}
    for row, p in enumerate(table.parameters):
        fixed = p.value and not p.default and row not in table.markers.values()
        if (fixed or row in table.constrained) and not moved.isdisjoint(p.variables):
            raise _refusal(
                p.place,
                f"'{p}' is fixed or tied, and its unit comes from an ordinal item. Set "
                '"parameterization": "theta"',
            )
    return reread(table, parameterization="theta")


def _with_common_origins(table: Table) -> Table:
    """The same model, in which groups differ by their product factors' means and not by those of markers."""
    parameters, ties, size = list(table.parameters), list(table.ties), len(table.parameters)
    for factor in sorted({name for parts in table.products for name in parts} & table.markers.keys()):
        item, own = factor, table.intercept_row(factor)
        while item in table.markers:
            item = table.marker(item)
        row = table.intercept_row(item)
        if parameters[row].free and row not in table.constrained and not parameters[own].free:
            ties += [Constraint({row: -1.0, g * size + row: 1.0}, 0.0) for g in range(1, table.groups)]
            ties.append(Constraint({own: 1.0}, table.fixed_values[own]))
            parameters[own] = replace(parameters[own], value=None)
    return replace(table, parameters=tuple(parameters), ties=tuple(ties))


def _has_free_origins(table: Table) -> bool:
    """Whether a constant can be added to any column without changing the model."""
    columns = [table.intercept_row(name) for name in table.observed if name not in table.ordinal]
    rows = [*columns, *table.rows("|")]
    return (
        not table.uncentered
        and all(table.parameters[row].free and row not in table.constrained for row in rows)
        and not any(table.parameters[table.intercept_row(name)].free for name in table.latent)
    )


def _without_products(table: Table) -> Table:
    products = set(table.product_rows)
    rows = [replace(p, value=0.0) if row in products else p for row, p in enumerate(table.parameters)]
    return table.with_rows(rows, {row: row for row in range(len(rows)) if row not in products})


class Form:
    """`table` has the rows of the `model`'s table, in the units and origins that are fitted."""

    def __init__(self, model: Table) -> None:
        _require_supported(model)
        self.model, self.centered = model, _has_free_origins(model)
        """Whether the columns are fitted with their means removed."""
        self._conditional = table = _with_unit_errors(model)
        if table.groups > 1:
            self._conditional = table = _with_common_origins(table)
        rows = (replace(p, derived=p.op == "~*~") for p in table.parameters)
        self.table = table = replace(table, parameters=tuple(rows))
        self.space, self.order = fitted_space(table), self._causal_order()
        self.products = {":".join(parts): parts for parts in table.products}
        self.items = [self._item(name) for name in table.ordinal]
        self.stand_ins = {name: exact_indicator(table, name) for name in table.variables}
        parts = [self.stand_ins[name][0] for parts in table.products for name in parts]
        given = {*parts, *(self.stand_ins.get(n, (n,))[0] for item in self.items for n in item.predictors)}
        self.factors = [name for name in table.latent if name in given]
        """k."""
        self.known = [name for name in table.observed if name in given]
        """The columns that products or ordinal items depend on, which a row must have."""
        self.columns = [name for name in table.observed if name not in table.ordinal]
        """x."""
        self.varying = [*self.factors, *self.known, *self.products]
        """The entries of w, the vector that each node holds."""
        self.moving = self._factors_with_means()
        self._require_integrable()

    def _causal_order(self) -> list[str]:
        table = self.table
        causes = {n: [by for row in rows for by in table.ends(row)[1]] for n, rows in table.incoming.items()}
        try:
            return list(TopologicalSorter(causes).static_order())
        except CycleError as error:
            raise _refusal(NOWHERE, f"{listing(error.args[1][1:])} form a feedback loop") from None

    def term(self, row: int) -> str:
        """The name of what a loading or path multiplies."""
        return ":".join(sorted(self.table.ends(row)[1]))

    def _item(self, name: str) -> OrdinalItem:
        table, slopes = self.table, self.table.incoming[name]
        return OrdinalItem(
            table.position[name],
            [table.row["|", name, f"t{number}"] for number in range(1, table.ordinal[name])],
            table.intercept_row(name),
            slopes,
            table.variance_row(name),
            [self.term(row) for row in slopes],
        )

    def _factors_with_means(self) -> list[str]:
        """The factors in products whose mean need not be 0 as they are fitted, and which are centred
        afterwards.
        """
        table, descends = self.table, Graph(self.table).descends
        origins = [table.parameters[row].lhs for row in table.product_rows]
        origins += [name for name in table.latent if table.fixed_values[table.intercept_row(name)] != 0]
        origins += table.observed if table.groups > 1 or not self.centered else ()
        parts = {name for parts in table.products for name in parts} - table.uncentered
        moved = descends[:, [table.position[name] for name in origins]].any(axis=1)
        moving = [name for name in self.factors if name in parts and moved[table.position[name]]]
        for row in table.product_rows:
            self._require_lower_terms(row, moving)
        return moving

    def _require_lower_terms(self, row: int, moving: list[str]) -> None:
        table, p = self.table, self.table.parameters[row]
        for parts in lower_terms(p.parts, moving):
            if not parts and p.lhs not in self.columns:
                continue
            lower = table.row.get(("~", p.lhs, *sorted(parts)) if parts else ("~1", p.lhs))
            tied = lower in table.constrained and not {row, lower} <= set(table.shared)
            if lower is None or not table.parameters[lower].free or tied:
                raise _refusal(
                    p.place, f"to centre '{p.rhs}', '{p.lhs} ~ {':'.join(parts) or 1}' must be free"
                )

    def _require_integrable(self) -> None:
        table, place = self.table, self.table.parameters[self.table.product_rows[0]].place
        if len(self.factors) > MOST_DIMENSIONS:
            remedy = ". 'croon' needs none, if the items are left out of 'ordinal'" if self.items else ""
            raise _refusal(
                place,
                f"{listing(self.factors)} need an integral of {len(self.factors)} dimensions, past its limit "
                f"of {MOST_DIMENSIONS}{remedy}",
                "limit_exceeded",
            )
        graph = Graph(table)
        for p in (table.parameters[row] for row in table.product_rows):
            if not graph.clear_of([p.lhs])[[table.position[name] for name in p.parts]].all():
                raise _refusal(
                    p.place,
                    f"'{p.rhs}' is a product of a variable that may correlate with the disturbance of "
                    f"'{p.lhs}'",
                )
        if not stacks.is_definite(self.paths.implied(self.paths.generic_values()).covariance)[0]:
            raise _refusal(
                place,
                f"a variance fixed at 0 leaves no error between {listing(self.factors)} and their items",
            )

    @cached_property
    def normal_rows(self) -> list[int]:
        """The rows of `table` that do not belong to an ordinal item."""
        ordinal = self.table.ordinal.keys()
        return [row for row, p in enumerate(self.table.parameters) if ordinal.isdisjoint(p.variables)]

    @cached_property
    def normal_fitted(self) -> Array:
        return np.intersect1d(self.normal_rows, self.space.rows)

    @cached_property
    def directions(self) -> Directions:
        """Of `normal_fitted`."""
        return self.paths.directions[np.searchsorted(self.normal_rows, self.normal_fitted)]

    @cached_property
    def paths(self) -> Paths:
        """Of y. Its rows are `normal_rows`, then a variance and a mean of 0 for each product."""
        table = self.table
        rows = [
            replace(p, parts=(self.term(row),)) if row in table.product_rows else p
            for row in self.normal_rows
            for p in [table.parameters[row]]
        ]
        for name in self.products:
            rows += [Parameter(name, "~~", (name,), value=0.0), Parameter(name, "~1", (), value=0.0)]
        hidden = [name for name in table.latent if name not in self.factors]
        return Paths(Table(tuple(rows), (*self.columns, *self.factors), (*self.products, *hidden), {}))

    def normal_values(self, values: Array) -> Array:
        """Those of `paths.table`, from those of `table`."""
        return np.vstack([values[self.normal_rows], np.zeros((2 * len(self.products), values.shape[1]))])

    @cached_property
    def linear(self) -> Table:
        """The model without its products, as `ml` or `dwls` would take it."""
        return _without_products(self._conditional)

    @cached_property
    def linear_space(self) -> Space:
        """The part of `space` in which the products are 0."""
        return fitted_space(_without_products(self.table))


@lru_cache(maxsize=64)
def form_of(table: Table) -> Form:
    return Form(table)
