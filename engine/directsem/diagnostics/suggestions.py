"""Which omitted covariance, cross-loading or path would explain the misfit, by score tests (Sörbom 1989)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from directsem.model.paths import Paths
from directsem.model.space import fitted_space
from directsem.model.statements import Parameter
from directsem.model.table import Table
from directsem.numerics import stacks
from directsem.numerics.batching import stretches
from directsem.numerics.normal import Directions
from directsem.numerics.restricted import restricted_inverse
from directsem.numerics.stacks import Array, or_zero
from directsem.objectives.tangent import Tangent
from directsem.schema.fit import Suggestion

_MOST_TESTED = 600


@lru_cache(maxsize=16)
def _candidates(table: Table, paths: Paths) -> tuple[list[Parameter], Directions]:
    """The parameters that the model lacks or fixes, and their directions."""
    taken = {p.key for p in table.parameters}
    taken |= {
        ("=~" if p.op == "~" else "~", p.rhs, p.lhs)
        for p in table.parameters
        if p.op in ("=~", "~") and p.value != 0
    }
    with_error = [name for name in table.observed if table.incoming[name]]
    items = [name for name in table.observed if name not in table.structural]
    outcomes = [name for name in table.structural if table.incoming[name]]
    exogenous = [name for name in table.structural if name not in outcomes and name not in table.covariates]
    pairs = [*combinations(with_error, 2), *combinations(exogenous, 2)]
    pairs += [(a, b) for a, b in combinations(outcomes, 2) if a in table.latent]
    found = [Parameter(a, "~~", (b,)) for a, b in pairs]
    found += [Parameter(factor, "=~", (item,)) for factor in table.latent for item in items]
    causes = [name for name in table.structural if name in paths.parents]
    found += [
        Parameter(to, "~", (by,))
        for to in outcomes
        for by in causes
        if to != by and ("~", by, to) not in taken
    ]
    fixed = [
        replace(p, value=None)
        for row, p in enumerate(table.parameters)
        if not p.free and set(table.covariates).isdisjoint((p.lhs, p.rhs) if p.op != "~" else ())
        if p.op == "~~"
        or (p.op == "~1" and table.restricts_means)
        or (p.op in ("=~", "~") and p.rhs in table.position and table.ends(row)[1][0] in paths.parents)
    ]
    found = [*(p for p in found if p.key not in taken), *fixed]
    return found, Directions(*np.array([paths.direction(p) for p in found], dtype=int).reshape(-1, 2).T)


def score_tests(score: Array, own: Array, cross: Array, inverse: Array) -> tuple[Array, Array]:
    """g² / (i - c'I⁻¹c) for each candidate, and its expected value g / (i - c'I⁻¹c).

    `score` g and `own` information i are (K,); `cross` c is (k, K), and `inverse` I⁻¹ is (k, k).
    """
    left = own - stacks.dot(cross, inverse @ cross)
    change = np.where(left > 1e-8 * own, score / left, 0.0)
    return or_zero(change * score), change


class Suggestions:
    """Each candidate is tested in each group. `scaling` is by how much the data inflate a statistic."""

    def __init__(
        self,
        table: Table,
        paths: Paths,
        tangent: Tangent,
        binding: Array,
        scaling: float,
        groups: Sequence[str | None],
        every: bool = False,
    ) -> None:
        """`paths` are those of the tangent's table, which may add rows to `table`."""
        space, self.groups, self.scaling = fitted_space(paths.table), groups, scaling
        self._listed: dict[int, Suggestion] = {}
        self.candidates, self.directions = _candidates(table, paths)
        inverse = or_zero(restricted_inverse(space.reduce_both(tangent.information), binding)[..., 0])
        step = inverse @ space.reduce(tangent.own_score)[:, 0]
        self.statistics, self.changes = np.zeros((2, len(groups), len(self.candidates)))
        promising = np.arange(len(self.candidates))
        if len(promising) > _MOST_TESTED and not every:
            # Leaving out a candidate's overlap with the model's directions gives a cheap lower bound.
            parts = (self.directions[some] for some in stretches(len(promising), _MOST_TESTED))
            bound = np.concatenate(
                [(tangent.score(some) ** 2 / tangent.lengths(some)).max(axis=1) for some in parts]
            )
            promising = np.argsort(-or_zero(bound), kind="stable")[:_MOST_TESTED]
        for some in (
            promising[part]
            for part in stretches(len(promising), 2**21 // max(len(space.rows) * len(groups), 1))
        ):
            directions = self.directions[some]
            cross, own, score = (
                tangent.cross(directions),
                tangent.lengths(directions),
                tangent.score(directions),
            )
            for g in range(len(groups)):
                reduced = space.reduce(cross * (np.arange(len(groups)) == g))[..., 0]
                found = score_tests(score[:, g] - step @ reduced, own[:, g], reduced, inverse)
                self.statistics[g, some], self.changes[g, some] = found

    @cached_property
    def _ranked(self) -> Array:
        """The significant ones, numbered group after group."""
        order = np.argsort(-self.statistics.round(5), axis=None, kind="stable")
        return np.asarray(order[self.statistics.flat[order] > special.chdtri(1, 0.05) * self.scaling])

    def _suggestion(self, number: int) -> Suggestion:
        g, index = divmod(number, len(self.candidates))
        p, statistic = self.candidates[index], float(self.statistics[g, index])
        same = np.flatnonzero(np.abs(self.statistics[g] - statistic) < 1e-5 * statistic)
        fields: dict[str, Any] = {"lhs": p.lhs, "op": p.op, "rhs": p.rhs, "group": self.groups[g]}
        return Suggestion(
            **fields,
            statistic=statistic / self.scaling,
            unadjusted=statistic,
            p=special.chdtrc(1, statistic / self.scaling),
            change=self.changes[g, index],
            equivalent=[str(self.candidates[i]) for i in same[:10] if i != index],
        )

    def _best(self, ranked: Array, most: int) -> list[Suggestion]:
        numbers = ranked[:most].tolist()
        self._listed |= {number: self._suggestion(number) for number in numbers if number not in self._listed}
        return [self._listed[number] for number in numbers]

    def overall(self) -> list[Suggestion]:
        return self._best(self._ranked, 10)

    def every(self) -> list[Suggestion]:
        return [self._suggestion(number) for number in np.flatnonzero(self.statistics > 0).tolist()]

    def explaining(self, vectors: Array, instrument: int, residual: Array, group: int) -> list[Suggestion]:
        """The candidates that would make an observed column correlate with a residual.

        `vectors` is V over the columns, each row and then each vector on one scale. `residual` weights its
        rows.
        """
        ranked = self._ranked[self._ranked // len(self.candidates) == group]
        on_residual, directions = (
            residual @ vectors / np.abs(residual).max(),
            self.directions[ranked % len(self.candidates)],
        )
        moved = vectors[instrument, directions.left] * on_residual[directions.right]
        moved += vectors[instrument, directions.right] * on_residual[directions.left]
        return self._best(ranked[np.abs(moved) > 1e-8], 3)
