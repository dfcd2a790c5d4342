"""The parameter table: every parameter of a model, in every group, with the constraints on them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from directsem.model.constraints import Constraint, Restriction, renumbered, restated
from directsem.model.reading import Reading
from directsem.model.statements import Definition, Parameter, Statements, level_of, plain_name
from directsem.numerics.stacks import Array, or_zero

OPERATORS = ("=~", "~", "~~", "~1", "|", "~*~")


@dataclass(frozen=True, eq=False)
class Table:
    parameters: tuple[Parameter, ...]
    """The same rows for every group. A row has a value here only if it is fixed at that in all of them."""
    observed: tuple[str, ...]
    latent: tuple[str, ...]
    markers: dict[str, int]
    """The row of each factor's scaling loading. A factor with no fixed loading is absent."""
    constraints: tuple[Constraint, ...] = ()
    definitions: tuple[Definition, ...] = ()
    """In an order in which each can be evaluated."""
    uncentered: frozenset[str] = frozenset()
    """The variables that enter products as they are. The others are centred at their means."""
    groups: int = 1
    ties: tuple[Constraint, ...] = ()
    """Constraints that differ between groups or join them. Row r of group g is g x rows + r."""
    restrictions: tuple[Restriction, ...] = ()
    """Non-linear equalities and inequalities, with rows numbered likewise."""
    by_group: tuple[tuple[Parameter | None, ...], ...] = ()
    """Each group's own labels and values. None is a row that its block lacks."""
    labels: Mapping[str, tuple[int | None, int]] = field(default_factory=dict)
    """The group and row of each label. One that holds within each group has no group."""
    exogenous: tuple[str, ...] = ()
    """The observed predictors of which the model says nothing else."""
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The observed variables that are products of others."""
    statements: Statements = field(default_factory=Statements)
    reading: Reading = field(default_factory=Reading)

    @cached_property
    def syntax(self) -> str:
        return self.statements.syntax()

    @cached_property
    def text_columns(self) -> dict[str, str]:
        """For each indicator column that stands for a level of a text predictor, that predictor."""
        return {column: name for name, columns in self.reading.indicators for column in columns}

    @cached_property
    def inputs(self) -> list[str]:
        """The observed variables that are columns of the data."""
        return list(dict.fromkeys(plain_name(name) for name in self.observed if name not in self.columns))

    @cached_property
    def two_level(self) -> bool:
        return bool(self.observed and level_of(self.observed[0]))

    @cached_property
    def parts_of_columns(self) -> Array:
        """(inputs, observed): 1 where a variable is a column's part at some level."""
        return np.equal.outer(self.inputs, [*map(plain_name, self.observed)]) * 1.0

    @cached_property
    def moment_count(self) -> int:
        """The means and covariances of one group's continuous variables."""
        sizes = Counter(map(level_of, self.observed)).values()
        return sum(p * (p + 1) // 2 for p in sizes) + len(self.inputs) + len(self.columns)

    @property
    def orders_groups(self) -> bool:
        """Whether it matters which group comes first."""
        return self.statements.groups > 1 or self.reading.has_reference_group

    @cached_property
    def ordinal(self) -> dict[str, int]:
        return dict(self.reading.categories)

    @cached_property
    def covariates(self) -> list[str]:
        """Those that an ordinal model is conditional on."""
        return [name for name in self.exogenous if self.parameters[self.intercept_row(name)].derived]

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return self.observed + self.latent

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.variables)}

    @cached_property
    def row(self) -> dict[tuple[str, ...], int]:
        """By `Parameter.key`."""
        return {parameter.key: index for index, parameter in enumerate(self.parameters)}

    @cached_property
    def fixed_values(self) -> Array:
        """NaN where the parameter is free."""
        return np.array([np.nan if p.value is None else p.value for p in self.parameters])

    @cached_property
    def known_values(self) -> Array:
        """A column that is 0 where the parameter is free."""
        return or_zero(self.fixed_values)[:, None]

    def rows(self, *ops: str) -> list[int]:
        """The rows with these operators, leaving out paths and covariances that are fixed at zero."""
        return [row for op, rows in self._by_operator.items() if op in ops for row in rows]

    @cached_property
    def _by_operator(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {op: [] for op in OPERATORS}
        for row, p in enumerate(self.parameters):
            found[p.op] += [row] if p.value != 0 or p.op in ("~1", "|") else []
        return found

    def ends(self, row: int) -> tuple[str, tuple[str, ...]]:
        """The variable that a loading or path points to, and the term that it comes from."""
        p = self.parameters[row]
        return (p.rhs, (p.lhs,)) if p.op == "=~" else (p.lhs, p.parts)

    @cached_property
    def incoming(self) -> dict[str, list[int]]:
        """For each variable, the rows of the loadings and paths that point to it."""
        rows: dict[str, list[int]] = {name: [] for name in self.variables}
        for row in self.rows("=~", "~"):
            rows[self.ends(row)[0]].append(row)
        return rows

    @cached_property
    def indicators(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {name: [] for name in self.latent}
        for row in self.rows("=~"):
            found[self.parameters[row].lhs].append(self.parameters[row].rhs)
        return found

    @cached_property
    def structural(self) -> tuple[str, ...]:
        """The variables that are no factor's indicator."""
        measured = {name for names in self.indicators.values() for name in names}
        return tuple(name for name in self.latent + self.observed if name not in measured)

    @cached_property
    def product_rows(self) -> list[int]:
        return [row for row in self.rows("~") if len(self.parameters[row].parts) > 1]

    @cached_property
    def products(self) -> tuple[tuple[str, ...], ...]:
        """Each distinct product, with its parts sorted."""
        return tuple(dict.fromkeys(tuple(sorted(self.parameters[row].parts)) for row in self.product_rows))

    def constraints_on(self, rows: Sequence[int]) -> list[Constraint]:
        """Those among `rows`, restated for a vector that holds them for one group after another."""
        size, groups = len(self.parameters), range(self.groups)
        every = [*(c.shifted(g * size) for g in groups for c in self.constraints), *self.ties]
        return restated(every, [g * size + row for g in groups for row in rows])

    @cached_property
    def constrained(self) -> frozenset[int]:
        """The rows that are under a constraint in any group."""
        return frozenset(r % len(self.parameters) for c in (*self.constraints, *self.ties) for r in c.weights)

    @cached_property
    def shared(self) -> list[int]:
        """The rows that are equal in all groups."""
        size, same = len(self.parameters), {}
        for c in (
            *(c.shifted(g * len(self.parameters)) for g in range(self.groups) for c in self.constraints),
            *self.ties,
        ):
            if len(c.weights) == 2 and not c.value and not sum(c.weights.values()):
                same[max(c.weights)] = min(c.weights)
        equal = [
            len({same.get(g * size + row, g * size + row) for g in range(self.groups)}) == 1
            for row in range(size)
        ]
        return [row for row in range(size) if equal[row] and self.groups > 1]

    @cached_property
    def restricts_means(self) -> bool:
        """Whether the means have fewer free parameters than there are means."""
        rows = [row for row in self.rows("~1") if self.parameters[row].free]
        return len(rows) < len(self.observed) or not self.constrained.isdisjoint(rows)

    def marker(self, factor: str) -> str:
        return self.parameters[self.markers[factor]].rhs

    def intercept_row(self, name: str) -> int:
        return self.row["~1", name]

    def variance_row(self, name: str) -> int:
        return self.row["~~", name, name]

    def with_rows(self, parameters: Sequence[Parameter], moved: Mapping[int, int], **changes: Any) -> Table:
        """A table of other rows, which keeps the constraints among those that `moved` maps to their new
        places.
        """
        size, groups = len(self.parameters), range(self.groups)
        stacked = {g * size + old: g * len(parameters) + new for g in groups for old, new in moved.items()}
        restrictions = [r for r in self.restrictions if stacked.keys() >= set(r.rows)]
        fields: dict[str, Any] = {
            "parameters": tuple(parameters),
            "markers": {factor: moved[row] for factor, row in self.markers.items() if row in moved},
            "constraints": tuple(renumbered(self.constraints, moved)),
            "ties": tuple(renumbered(self.ties, stacked)),
            "restrictions": tuple(
                replace(r, rows=tuple(stacked[row] for row in r.rows)) for r in restrictions
            ),
            "definitions": (),
            "by_group": (),
            "labels": {},
        }
        return replace(self, **fields | changes)

    @cached_property
    def measurement(self) -> Table:
        """The loadings and errors alone, with the structural variables' covariances all free."""
        structural = set(self.structural)
        # Where no loading gives a variable its unit, its variance does; and a response has no free origin.
        responses = self.ordinal.keys() if self.reading.thresholds else set()
        unscaled = [
            n for n in self.structural if n in responses or (n in self.latent and n not in self.markers)
        ]
        kept = [
            i for i, p in enumerate(self.parameters) if p.op in ("=~", "|", "~*~") or p.lhs not in structural
        ]
        kept += [
            self.intercept_row(name) for name in self.structural if name in self.latent or name in responses
        ]
        kept += [self.variance_row(name) for name in unscaled]
        variances = [(name, name) for name in self.structural if name not in unscaled]
        columns = [name for name in self.structural if name in self.observed and name not in responses]
        parameters = [
            *(self.parameters[row] for row in kept),
            *(
                Parameter(a, "~~", (b,), default=True)
                for a, b in [*variances, *combinations(self.structural, 2)]
            ),
            *(Parameter(name, "~1", (), default=True) for name in columns),
        ]
        return self.with_rows(parameters, {old: new for new, old in enumerate(kept)})

    @cached_property
    def linear(self) -> Table:
        """What the moments can test: the model, or its measurement part if it has products that are no
        columns.
        """
        if not self.columns:
            return self.measurement if self.products else self
        return replace(
            self, parameters=tuple(replace(p, parts=(p.rhs,) if p.parts else ()) for p in self.parameters)
        )
