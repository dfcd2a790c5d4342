"""Draws samples from a study's population: its groups, its clusters and its questionnaire."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from directsem.errors import invalid
from directsem.limits import Limits
from directsem.model.compile import compile_model, reread
from directsem.model.statements import Parameter, Statements, level_of, plain_name
from directsem.moments.design import Design, one_stratum
from directsem.numerics.stacks import Array
from directsem.schema.request import StudyRequest
from directsem.studies.population import Population, refusal
from directsem.studies.shapes import Distribution
from directsem.studies.survey_effects import Questionnaire


@dataclass(frozen=True)
class Layout:
    """Where the rows of a sample belong. They are in order of group, and then of cluster."""

    groups: Array
    clusters: Array | None

    def of(self, rows: Array) -> Layout:
        return Layout(
            self.groups[rows],
            None if self.clusters is None else np.unique(self.clusters[rows], return_inverse=True)[1],
        )

    def counts(self, groups: int) -> tuple[int, ...]:
        return tuple(np.bincount(self.groups, minlength=groups).tolist())

    @property
    def design(self) -> Design:
        if self.clusters is None:
            return Design(len(self.groups), self.groups)
        df = min(len(np.unique(self.clusters[self.groups == group])) for group in np.unique(self.groups)) - 1
        if df < 1:
            raise invalid(f"A sample of {len(self.groups)} rows has a group with one cluster. Raise 'n'.")
        return Design(
            len(self.groups), one_stratum(self.clusters.max() + 1), self.clusters, declared=True, df=df
        )


def _without_thresholds(statements: Statements) -> Statements:
    return replace(statements, parameters=[p for p in statements.parameters if p.op != "|"])


class Sampling:
    def __init__(self, request: StudyRequest, limits: Limits) -> None:
        self.request, self.distribution = request, Distribution(request.distribution)
        self.stated = compile_model(request.population, limits)
        statements, count = self.stated.statements, self.stated.groups
        self.names: tuple[str | None, ...] = tuple(
            request.groups or statements.blocks or map(str, range(1, count + 1))
        )
        if len(self.names) == 1:
            self.names = (None,)
        if count not in (1, len(self.names)) or len(request.groups) == 1:
            raise invalid(
                "'groups' needs a name for each of the population's groups, of which there must be two or "
                "more."
            )
        self.shares = np.array(list(request.groups.values()) or [1.0] * count)
        self.shares /= self.shares.sum()
        self.table = table = reread(
            self.stated,
            _without_thresholds(statements),
            thresholds=any(p.op == "~*~" for p in statements.parameters),
        )
        self.populations = [self._population(table.by_group[g % count]) for g in range(len(self.names))]
        first, p = self.populations[0], len(table.observed)
        self._parts = table.parts_of_columns * np.where(self._between[:p], self._between_scale, 1.0)
        variances = self._parts**2 @ np.diag(first.covariance)[:p]
        self.questionnaire = Questionnaire(
            table, self._parts @ first.means[:p], np.sqrt(variances), request.likert, request.missing_cells
        )
        self.cuts = [self._cuts(self.stated.by_group[g % count]) for g in range(len(self.names))]

    def _population(self, own: Sequence[Parameter | None]) -> Population:
        rows = (p or replace(common, value=0.0) for p, common in zip(own, self.table.parameters, strict=True))
        table = replace(self.table, parameters=tuple(rows), groups=1, ties=())
        return Population(table, bool(self.request.standardized), self.distribution, self.request.center)

    def _cuts(self, own: Sequence[Parameter | None]) -> dict[int, Array]:
        found: dict[int, list[float]] = {}
        for p in sorted((p for p in own if p and p.op == "|"), key=lambda p: (len(p.rhs), p.rhs)):
            cuts = (
                found.setdefault(self.table.inputs.index(p.lhs), []) if p.lhs in self.table.inputs else None
            )
            if cuts is None or p.value is None or p.value < max(cuts, default=-np.inf):
                raise p.place.error(
                    "invalid_population",
                    f"'{p}' needs an item of the population, and a value above the threshold before it.",
                )
            cuts.append(p.value)
        return {item: np.array(cuts) for item, cuts in found.items()}

    @property
    def categories(self) -> dict[str, int]:
        """Of each item that is cut."""
        return {
            self.table.inputs[item]: len(cuts) + 1
            for item, cuts in (self.questionnaire.cuts | self.cuts[0]).items()
        }

    def require_clusters(self) -> None:
        clusters, levels = self.request.clusters, self.table.two_level
        if levels and not clusters:
            raise invalid("A population with 'level:' blocks needs 'clusters'.")
        if clusters and (clusters.icc is None) != (levels and not self.request.standardized):
            raise invalid(
                "'clusters.icc' has no effect, as the population gives each level's variances."
                if clusters.icc is not None
                else "'clusters' needs 'icc', the share of the variance that lies between them."
            )

    @cached_property
    def _between(self) -> Array:
        return np.array([level_of(name) == 2 for name in self.table.variables])

    @property
    def _between_scale(self) -> float:
        """Standardised parts all have variance 1, and this gives a column the `icc`."""
        icc = self.request.clusters.icc if self.request.clusters else None
        return 1.0 if icc is None else float(np.sqrt(icc / (1 - icc)))

    def layout(self, n: int) -> Layout:
        counts = np.diff(np.round(np.cumsum(self.shares) * n).astype(int), prepend=0)
        groups = one_stratum(n) if len(counts) == 1 else np.repeat(np.arange(len(counts)), counts)
        if not self.request.clusters:
            return Layout(groups, None)
        numbers = -(-counts // self.request.clusters.size)
        own = zip(counts, numbers, np.cumsum(numbers) - numbers, strict=True)
        return Layout(
            groups, np.concatenate([first + np.arange(rows) * number // rows for rows, number, first in own])
        )

    def draw(self, random: np.random.Generator, replications: int, n: int) -> Array:
        """The population's columns: (replications, columns, rows)."""
        layout, shape = self.layout(n), (replications, len(self.table.variables))
        sources = self.distribution.draw(random, (*shape, n))
        if layout.clusters is not None and self.request.clusters:
            shared = self.distribution.draw(random, (*shape, layout.clusters.max() + 1))[..., layout.clusters]
            share = self._between[:, None] * 1.0 if self.table.two_level else self.request.clusters.icc or 0.0
            sources = np.sqrt(1 - share) * sources + np.sqrt(share) * shared
        parts = np.split(sources, np.cumsum(layout.counts(len(self.names)))[:-1], axis=-1)
        values = (own.sample(part) for own, part in zip(self.populations, parts, strict=True))
        columns = (self._parts @ own if self.table.two_level else own for own in values)
        return np.concatenate(
            [
                self.questionnaire.apply(own, random, cuts)
                for own, cuts in zip(columns, self.cuts, strict=True)
            ],
            axis=-1,
        )

    def freed_model(self) -> str:
        """The population's loadings, paths and covariances, without their values but for lone items'
        errors.
        """
        table, values = self.table, self.populations[0].values
        used = np.any([own.values for own in self.populations], axis=0)
        kept = {
            row: None
            for row, p in enumerate(table.parameters)
            if not p.default and (p.op == "~" or (p.op != "~1" and used[row] and p.lhs != p.rhs))
        }
        if not kept:
            raise refusal("The population has no loading, path or covariance to estimate.")
        lone = [table.variance_row(items[0]) for items in table.indicators.values() if len(items) == 1]
        stated = {**kept, **{row: float(values[row]) for row in lone if values[row] > 1e-12}}
        # A variable that only has a variance at some level still belongs to it.
        named = {name for row in stated for name in table.parameters[row].variables}
        stated |= {
            table.variance_row(name): None for name in table.observed if table.two_level and name not in named
        }
        rows = [
            Parameter(plain_name(p.lhs), p.op, tuple(map(plain_name, p.parts)), p.label, value, level=p.level)
            for row, value in stated.items()
            for p in [table.parameters[row]]
        ]
        return Statements(sorted(rows, key=lambda p: p.level or 0), list(table.definitions)).syntax()
