"""The likelihood of one sample as an objective: its rows' posteriors, summed in stretches and over groups."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from directsem.estimators.lms.form import Form
from directsem.estimators.lms.posterior import Answers, Posterior
from directsem.estimators.lms.quadrature import Placement
from directsem.model.space import Space
from directsem.numerics.batching import CACHE_CELLS, KEPT_CELLS, stretches
from directsem.numerics.stacks import Array

_MOST_MOVES = 10
_SETTLED = 0.4
"""In a row's own standard deviations. Nodes that were this near find its posterior at once."""


@dataclass(frozen=True)
class Groups:
    """Each group's answers, and weights on its rows that average 1 over all groups."""

    answers: Sequence[Answers]
    weights: Sequence[Array]


class Marginal:
    """F = -2 log L / N, less its constant, near one point: a batch of one."""

    def __init__(self, form: Form, space: Space, point: Array, groups: Groups, points: int) -> None:
        self.form, self.space, self.point, self.groups, self.points = form, space, point, groups, points
        self.values = space.values(point)
        self.implied = form.paths.implied(form.normal_values(self.values))
        self.n, self.nodes = sum(map(len, groups.weights)), points ** len(form.factors)
        self._kept: dict[int, list[Posterior]] = {}

    @cached_property
    def _sums(self) -> tuple[Array, Array]:
        """The log-likelihood and its score in the table's rows, from one pass."""
        value, score = np.zeros(1), np.zeros(self.values.shape)
        for group in range(self.space.groups):
            for posterior, weights in self.posteriors(group):
                value += weights @ posterior.log_likelihood
                score[:, group] += posterior.score(weights)
        return value, score

    @property
    def value(self) -> Array:
        return -2 * self._sums[0] / self.n

    @cached_property
    def gradient(self) -> Array:
        return -2 * self.space.reduce(self._sums[1][self.space.rows]) / self.n

    def _stretches(self, answers: Answers) -> Iterator[tuple[Array, int]]:
        """Rows that fit in memory together, and the cells that their posteriors keep.

        Those whose items are needed along one axis only stay apart from the others.
        """
        form, rows = self.form, np.arange(len(answers.pattern_of))
        cheap = (
            answers.placement.is_diagonal
            if form.items and answers.placement
            else np.zeros(len(rows), dtype=bool)
        )
        count = len(form.normal_fitted)
        for own, item_nodes in ((rows[cheap], self.points), (rows[~cheap], self.nodes)):
            kept = self.nodes * len(form.varying) + 2 * item_nodes * len(form.items)
            cells = self.nodes * count + item_nodes * (len(self.space.rows) - count)
            cells = max(cells, count**2 if answers.patterns.shape[1] > 1 else 0, form.paths.size**2)
            yield from (
                (own[some], len(own[some]) * kept) for some in stretches(len(own), 32 * CACHE_CELLS // cells)
            )

    def posteriors(self, group: int) -> Iterator[tuple[Posterior, Array]]:
        """For each stretch of the group's rows, with their weights."""
        found: Iterable[Posterior] | None = self._kept.get(group)
        if found is None:
            answers, implied = self.groups.answers[group], self.implied.of(np.array([group]))
            parts, cells = zip(*self._stretches(answers), strict=True)
            found = (
                Posterior(self.form, self.values[:, group], implied, answers, rows, self.points)
                for rows in parts
            )
            if sum(cells) * self.space.groups <= KEPT_CELLS:
                found = self._kept[group] = list(found)
        return ((posterior, self.groups.weights[group][posterior.rows]) for posterior in found)

    @cached_property
    def derivatives(self) -> tuple[Array, Array]:
        """`Posterior.derivatives` in the rows that are fitted, with the groups last."""
        rows, found = self.space.rows, []
        for group in range(self.space.groups):
            parts = [each.derivatives(weights) for each, weights in self.posteriors(group)]
            found.append([np.sum(each, axis=0) for each in zip(*parts, strict=True)])
        information, slopes = (np.stack(each, axis=-1) for each in zip(*found, strict=True))
        return information[rows[:, None], rows], slopes[:, rows]

    def statistics(self, group: int) -> Array:
        """The group's mean of `Posterior.statistics`."""
        total = np.sum([each.statistics() @ weights for each, weights in self.posteriors(group)], axis=0)
        return np.asarray(total / self.groups.weights[group].sum())

    def _score_products(self, group: int) -> Array:
        rows = self.space.rows
        parts = ((each.row_scores()[rows], weights) for each, weights in self.posteriors(group))
        return np.asarray(sum(scores * weights @ scores.T for scores, weights in parts))

    def curvature(self, members: Array, expected: bool) -> Array:
        """The `expected` one is the mean product of the rows' scores."""
        groups = range(self.space.groups)
        matrices = (
            np.stack([*map(self._score_products, groups)], axis=-1) if expected else self.derivatives[0]
        )
        return 2 * self.space.reduce_both(matrices) / self.n

    def replaced(self, points: int) -> Marginal:
        """With this many nodes, which have been moved to the rows' posteriors until they stay there."""
        current = self
        for _ in range(_MOST_MOVES):
            moved, distance = [], 0.0
            for group, answers in enumerate(self.groups.answers):
                parts = [(each.rows, each.placement, each.placed()) for each, _ in current.posteriors(group)]
                rows, old, new = zip(*parts, strict=True)
                distance = max(distance, *map(Placement.distance, new, old, strict=True))
                moved.append(
                    replace(answers, placement=Placement.joined(new).of(np.argsort(np.concatenate(rows))))
                )
            groups = replace(self.groups, answers=moved)
            if not distance > _SETTLED:
                break
            current = Marginal(self.form, self.space, self.point, groups, self.points)
        return Marginal(self.form, self.space, self.point, groups, points)
