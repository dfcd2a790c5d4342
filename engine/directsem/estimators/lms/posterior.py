"""The likelihood of Klein and Moosbrugger (2000): each row's is L = ∫ N(x, k | h(k)) Π P(item | k) dk.

Its derivatives are moments, over the row's posterior of k, of those of the integrand f. The score is
E[∂ log f] (Fisher 1925), and the information is E[-∂² log f] - Cov[∂ log f] (Louis 1982). Rows come last.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from directsem.estimators.lms.form import Form
from directsem.estimators.lms.normal_part import NormalPart
from directsem.estimators.lms.probit import ProbitPart
from directsem.estimators.lms.quadrature import Placement, onto
from directsem.model.paths import Implied
from directsem.moments.sample import Sample
from directsem.numerics.stacks import Array, or_zero, upper_triangle


@dataclass(frozen=True)
class Answers:
    """The rows of one group in one replication."""

    columns: Array
    """x, with 0 in its gaps."""
    known: Array
    """The columns of `Form.known`."""
    origins: Array
    """Their zeros in products."""
    codes: Array
    """Of the ordinal items."""
    patterns: Array
    """Which entries of y are there, for each pattern of gaps."""
    pattern_of: Array
    placement: Placement | None = None

    @classmethod
    def of(cls, form: Form, sample: Sample, replication: int, span: slice, origins: Array) -> Answers:
        """`sample` is in the origins that are fitted, and `origins` are each column's zero in products."""
        values, at = (
            sample.values[replication, :, span] + sample.center[:, replication, None],
            form.table.position,
        )
        columns, known, n = (
            values[[at[name] for name in form.columns]],
            [at[name] for name in form.known],
            values.shape[1],
        )
        present = np.vstack([~np.isnan(columns), np.ones((len(form.factors), n), dtype=bool)])
        patterns, pattern_of = present[:, :1], np.zeros(n, dtype=int)
        if not present.all():
            patterns, pattern_of = np.unique(present, axis=1, return_inverse=True)
        codes = [np.searchsorted(sample.categories[item.column], values[item.column]) for item in form.items]
        return cls(
            or_zero(columns), values[known], origins[known], np.reshape(codes, (-1, n)), patterns, pattern_of
        )


def posterior_products(weights: Array, first: Array, second: Array) -> Array:
    """The sum of `weights` times a b' over nodes and rows, for functions a and b, (entries, *grid, rows),
    that may each vary along only some axes of the grid.
    """
    weighted = first * onto(weights, np.broadcast_shapes(first.shape[1:], second.shape[1:]))
    return onto(weighted, second.shape[1:]).reshape(len(first), -1) @ second.reshape(len(second), -1).T


class Posterior:
    """The nodes of some rows, and their weights given each row's answers."""

    def __init__(
        self, form: Form, values: Array, implied: Implied, answers: Answers, rows: Array, points: int
    ) -> None:
        self.form, self.rows = form, rows
        self.normal = NormalPart(
            form, implied, answers.columns[:, rows], answers.patterns, answers.pattern_of[rows]
        )
        if answers.placement:
            self.placement = answers.placement.of(rows)
        else:
            self.placement = Placement.at(*self.normal.without_products(), bool(form.items))
        factors, logs = self.placement.nodes(points)
        known = answers.known[:, rows].reshape(-1, *[1] * len(factors), logs.shape[-1])
        at = dict(zip([*form.factors, *form.known], [*factors, *known], strict=True))
        origins = dict(zip(form.known, answers.origins, strict=True))
        for name, parts in form.products.items():
            sources = [form.stand_ins[part] for part in parts]
            at[name] = math.prod((at[source] - origins.get(source, 0.0)) * unit for source, unit in sources)
        self.w = np.stack(np.broadcast_arrays(*at.values(), logs)[:-1]).reshape(len(at), -1, logs.shape[-1])
        logs = logs + self.normal.log_density(self.w).reshape(logs.shape)
        self.items: dict[tuple[int, ...], list[ProbitPart]] = {}
        """Those of one factor vary along the same axis."""
        for item, codes in zip(form.items, answers.codes[:, rows], strict=True):
            codes = codes.reshape(*[1] * len(factors), -1)
            part = ProbitPart(item, values, codes, [at[name] for name in item.predictors])
            self.items.setdefault(part.probability.shape, []).append(part)
        for alike in self.items.values():
            logs += sum(np.log(part.probability) for part in alike)
        by_node = logs.reshape(self.w.shape[1:])
        peak = by_node.max(axis=0)
        by_node -= peak
        total = np.exp(by_node, out=by_node).sum(axis=0)
        by_node /= total
        self.weights, self.log_likelihood = logs, peak + np.log(total)

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """Each row's mean and covariance of w."""
        weights = self.weights.reshape(self.w.shape[1:])
        mean, covariance = (
            np.einsum("knr,nr->kr", self.w, weights),
            np.empty((len(self.w), *self.w.shape[::2])),
        )
        for index, entry in enumerate(self.w):
            products = np.einsum("knr,nr->kr", self.w[: index + 1], (entry - mean[index]) * weights)
            covariance[index, : index + 1] = covariance[: index + 1, index] = products
        return mean, covariance

    def placed(self) -> Placement:
        """Nodes that suit this posterior."""
        (mean, covariance), d, root = self.moments, len(self.form.factors), self.placement.root
        # Nodes that are far too wide put all weight on one, and would then shrink to a point.
        covariance = covariance[:d, :d] + 0.02 * np.einsum("ikr,jkr->ijr", root, root)
        placement = Placement.at(mean[:d], covariance, bool(self.items))
        return placement.bent(self.w[:d], self.weights.reshape(self.w.shape[1:])) if self.items else placement

    def _item_scores(self) -> Iterator[tuple[list[int], Array]]:
        """Each item's rows of the table, and each row's scores in them."""
        for shape, parts in self.items.items():
            margin = onto(self.weights, shape)
            for part in parts:
                yield (
                    part.rows,
                    part.row_scores(margin),
                )

    def row_scores(self) -> Array:
        """(rows of the table, rows of data)."""
        scores = np.zeros((len(self.form.table.parameters), len(self.log_likelihood)))
        scores[self.form.normal_fitted] = self.normal.row_scores(*self.moments)
        for rows, own in self._item_scores():
            scores[rows] = own
        return scores

    def score(self, weights: Array) -> Array:
        """The weighted sum of `row_scores`."""
        score = np.zeros(len(self.form.table.parameters))
        score[self.form.normal_fitted] = self.normal.score(*self.moments, weights)
        for rows, own in self._item_scores():
            score[rows] = own @ weights
        return score

    def statistics(self) -> Array:
        """Each row's E[w], then the upper triangle of its E[ww']."""
        mean, covariance = self.moments
        return np.vstack([mean, (covariance + mean * mean[:, None])[upper_triangle(len(mean))]])

    def derivatives(self, weights: Array) -> tuple[Array, Array]:
        """Summed over rows of data, and in the rows of the table: the information, and the derivatives of
        `statistics`, which are their posterior covariances with the score.
        """
        form, size, grid = self.form, len(self.form.table.parameters), self.weights.shape
        information, by_node = np.zeros((size, size)), self.weights * weights
        information[np.ix_(form.normal_fitted, form.normal_fitted)] = self.normal.information(
            *self.moments, weights
        )
        blocks = [(form.normal_fitted, self.normal.node_scores(self.w).reshape(-1, *grid))]
        for shape, parts in self.items.items():
            margin = onto(by_node, shape)
            for part in parts:
                information[np.ix_(part.rows, part.rows)] = part.information(margin)
            blocks.append(
                (np.concatenate([p.rows for p in parts]), np.concatenate([p.node_scores() for p in parts]))
            )
        products = (entry * self.w[index:] for index, entry in enumerate(self.w))
        statistics = np.concatenate([self.w, *products]).reshape(-1, *grid)
        slopes = np.zeros((len(statistics), size))
        for _, scores in blocks:
            flat = scores.reshape(len(scores), -1, grid[-1])
            flat -= np.einsum(
                "knr,nr->kr", flat, onto(self.weights, scores.shape[1:]).reshape(flat.shape[1:])
            )[:, None]
        for index, (rows, scores) in enumerate(blocks):
            slopes[:, rows] = posterior_products(by_node, statistics, scores)
            for others, theirs in blocks[index:]:
                information[np.ix_(rows, others)] -= posterior_products(by_node, scores, theirs)
                information[np.ix_(others, rows)] = information[np.ix_(rows, others)].T
        return information, slopes
