"""Each row's influence on the statistics that `dwls` fits, with products of scores for information."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from directsem.moments import bivariate
from directsem.moments.response_moments import Pair, ResponseMoments, ResponseStatistics, in_order
from directsem.moments.univariate import ALL, Linear, cross_products
from directsem.numerics import stacks
from directsem.numerics.batching import KEPT_CELLS
from directsem.numerics.failures import quietly
from directsem.numerics.stacks import Array

__all__ = ["ResponseMoments", "Responses"]


def regression_influence(inverse_information: Array, scores: Array) -> Array:
    """mean(s s')⁻¹ s, for scores s, (k, ..., rows): the first block row of Muthen's (1984) B⁻¹ times them."""
    return stacks.dot(inverse_information[..., None], scores[:, None])


def correlation_influence(score: Array, information: Array, through: Sequence[tuple[Array, Array]]) -> Array:
    """(s - Σ A u) / mean(s²): the second block row of Muthen's (1984) B⁻¹ times the scores.

    s is the pair's score in its correlation, (..., rows). For each of its two regressions, `through` has A,
    the mean product of s with the pair's scores in those parameters, (k, ...), and their influence u.
    """
    indirect = sum(stacks.dot(slopes[..., None], influence) for slopes, influence in through)
    return (score - indirect) / information[..., None]


def covariance_influence(rho: Array, sd: Array, on_rho: Array, on_log_sd: Array) -> Array:
    """For r s t, where `sd` is the product s t of two standard deviations: s t (dr + r d log(s t))."""
    return sd[..., None] * (on_rho + rho[..., None] * on_log_sd)


class Responses(ResponseStatistics):
    """The statistics with their rows' influence."""

    def _own_scores(self, column: int, rows: slice) -> Array:
        regression = self._regressions[column]
        return regression.scores(self._base.regressions[column], rows) * regression.present[..., rows]

    def _pair_gradient(self, pair: Pair, rows: slice) -> bivariate.Gradient:
        """With the rows last again, and no score in the correlation from a row with a gap."""
        formulas = (bivariate.pearson_gradient, bivariate.polyserial_gradient, bivariate.polychoric_gradient)
        formula, residuals = (
            formulas[sum(c in self._items for c in pair)],
            self._residuals(self._base.regressions, pair, rows),
        )
        score, first, second = (
            each.mT[..., None, :] for each in formula(self._base.correlation[pair].ravel(), *residuals)
        )
        return bivariate.Gradient(score * self._both(pair, rows), first, second)

    @cached_property
    def _inverse_information(self) -> dict[int, Array]:
        """Of each regression that tables do not give. Mean products of scores stand for the information."""
        found = {}
        for column in self._others if self._tables else range(len(self._regressions)):
            scores = self._own_scores(column, ALL)
            information = cross_products(scores * self.weights / self.n, scores)
            if isinstance(own := self._regressions[column], Linear) and own.is_binary:
                # Its two scores lie on a line, so the expected information serves.
                variance = self._base.regressions[column][-1]
                information = np.array([1 / variance, 0.5 / variance**2]) * np.eye(2)[..., None, None]
            found[column] = stacks.invert(information)[0]
        return found

    @cached_property
    def _pair_information(self) -> dict[Pair, tuple[Array, list[Array], Array | None]]:
        """Mean products of a pair's score in its correlation, with itself and with its other scores.

        The score itself is kept while there is room, as it is costly and every pass over the rows needs it.
        """
        found, room = (
            dict[Pair, tuple[Array, list[Array], Array | None]](),
            KEPT_CELLS // (self.replications * self.n),
        )
        for pair in self._scored_by_rows:
            score, *gradients = self._pair_gradient(pair, ALL)
            weighted = score * self.weights / self.n
            scores = (
                self._regressions[c].scores(self._base.regressions[c], ALL, g)
                for c, g in zip(pair, gradients, strict=True)
            )
            found[pair] = (
                np.vecdot(score, weighted),
                [np.vecdot(each, weighted) for each in scores],
                score if len(found) < room else None,
            )
        return found

    @quietly
    def influence(self, rows: slice) -> Array:
        """(replications, statistics, rows). The mean of its outer products is lavaan's Gamma.

        Unlike a `Source`'s entries, it is already multiplied by the sampling weights.
        """
        base, tables, size, weights = self._base, self._tables, len(self._regressions), self.weights[rows]
        batch, place = (self.replications, 1, len(weights)), np.zeros((size, size), dtype=int)
        place[np.triu_indices(size, 1)] = np.arange(len(self._pairs))
        place += place.T
        on_pairs = np.empty((len(self._pairs), *batch))
        own = {
            c: regression_influence(inverse, self._own_scores(c, rows))
            for c, inverse in self._inverse_information.items()
        }
        if tables:
            on_cuts = tables.on_cuts(rows).reshape(
                tables.width - 1, self.replications, len(self._items), *batch[1:]
            )
            own |= {c: on_cuts[: tables.sizes[item] - 1, :, item] for item, c in enumerate(self._items)}
            on_pairs[place[tables.pairs[:2]], tables.pairs[2], 0] = tables.on_pairs(rows, outer_product=True)
        columns, sd = [each.split(own[c]) for c, each in enumerate(self._regressions)], self._sd(base)
        for pair, (information, slopes, kept) in self._pair_information.items():
            through = [(each, own[column]) for each, column in zip(slopes, pair, strict=True)]
            score = self._pair_gradient(pair, rows).correlation if kept is None else kept[..., rows]
            on_rho = correlation_influence(score, information, through)
            on_log_sd = sum(columns[c].variance.sum(axis=0) / (2 * sd[c, ..., None] ** 2) for c in pair)
            on_pairs[place[pair]] = covariance_influence(
                base.correlation[pair], sd[pair[0]] * sd[pair[1]], on_rho, np.asarray(on_log_sd)
            )
        influence = in_order(columns, on_pairs)[:, :, 0].swapaxes(0, 1)
        influence *= np.where(base.failures[..., None], np.nan, weights)
        return influence
