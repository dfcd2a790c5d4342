"""Moments of the normal responses behind ordinal items, beside those of any continuous columns."""

from collections.abc import Mapping
from copy import copy
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse, special

from directsem import stacks
from directsem.failures import Failure, marked
from directsem.moments import bivariate
from directsem.moments.complete import Complete
from directsem.moments.pairwise import Pairwise
from directsem.moments.source import CACHE_CELLS, Moments, Source, stretches
from directsem.stacks import Array, or_zero

MAX_CATEGORIES = 12


def cut_points(counts: Array) -> Array:
    """From counts (categories, ...), the inner cut points. An empty category has two equal ones."""
    cumulative = np.cumsum(counts, axis=0)
    cuts: Array = np.clip(special.ndtri(cumulative[:-1] / cumulative[-1]), -bivariate.FAR, bivariate.FAR)
    return cuts


class Polychoric(Source):
    """A response has mean 0 and variance 1, unless `anchors` are given.

    Groups need one scale: with anchors, each response is scaled so that its cut points have the mean and
    spread of the anchors, which are the cut points of all groups together.
    """

    def __init__(
        self,
        values: Array,
        weights: Array | None,
        unbiased: bool,
        categories: Mapping[int, Array],
        anchors: Mapping[int, Array] | None,
    ) -> None:
        super().__init__(values, weights, unbiased)
        self.items = np.array(list(categories))
        self.others = np.setdiff1d(np.arange(self.size), self.items)
        self.sizes = [len(levels) for levels in categories.values()]
        self.width = max(self.sizes)
        self.anchors = anchors
        self.codes = np.array(
            [np.searchsorted(levels, values[0, column]) for column, levels in categories.items()]
        )
        self.codes[np.isnan(values[0, self.items])] = self.width
        self.first, self.second = np.triu_indices(len(self.items), 1)
        kind = Pairwise if np.isnan(values[:, self.others]).any() else Complete
        self.continuous = kind(values[:, self.others], weights, unbiased)
        self._start = np.zeros((self.size, self.size, 1))
        self._outer_product = False

    @property
    def draw_cells(self) -> int:
        return self.size**2 + len(self.first) * self.width**2 // 2

    @property
    def draw_seconds(self) -> float:
        pairs = len(self.first) * (self.n * 5e-10 + self.width**2 * 1e-7)
        return (
            super().draw_seconds
            + pairs
            + len(self.items) * len(self.others) * (self.n * 2e-9 + min(self.n, 500) * 1.5e-7)
        )

    def _tally(self, rows: slice) -> sparse.csc_array:
        """Maps rows to the cells of each pair's table, then of each item's margin.

        A last category is missing.
        """
        side, codes = self.width + 1, self.codes[:, rows]
        pairs, items = len(self.first), len(self.items)
        cells = (codes[self.first] * side + codes[self.second]) * pairs + np.arange(pairs)[:, None]
        cells = np.vstack([cells, side * side * pairs + codes * items + np.arange(items)[:, None]])
        starts = np.arange(0, cells.size + 1, len(cells))
        shape = (side * side * pairs + side * items, cells.shape[1])
        return sparse.csc_array((np.ones(cells.size), cells.T.ravel(), starts), shape)

    @cached_property
    def _whole_tally(self) -> sparse.csr_array:
        return self._tally(slice(0, self.n)).tocsr()

    def _counts(self, weights: Array) -> tuple[Array, Array]:
        """Tables (categories, categories, pairs, draws) and margins (categories, items, draws)."""
        step, side, draws = 2**22 // (len(self.first) + len(self.items)), self.width + 1, weights.shape[1]
        if self.n <= step:
            counts = self._whole_tally @ weights
        else:
            counts = sum(self._tally(rows) @ weights[rows] for rows in stretches(self.n, step))
        tables, margins = np.split(np.asarray(counts), [side * side * len(self.first)])
        tables = tables.reshape(side, side, len(self.first), draws)[:-1, :-1]
        return tables, margins.reshape(side, len(self.items), draws)[:-1]

    def _without_empty_corner(self, tables: Array) -> Array:
        """One empty cell in a 2 x 2 table gives a correlation of 1. Half a case moves in; margins stay."""
        rows, columns = tables.sum(axis=1) > 0, tables.sum(axis=0) > 0
        small = (rows.sum(axis=0) == 2) & (columns.sum(axis=0) == 2)
        if not small.any():
            return tables
        pattern = (rows * (-1.0) ** rows.cumsum(axis=0))[:, None] * (
            columns * (-1.0) ** columns.cumsum(axis=0)
        )
        empty = (pattern != 0) & (tables == 0)
        direction = (pattern * empty).sum(axis=(0, 1)) * (small & (empty.sum(axis=(0, 1)) == 1))
        amount = np.minimum(np.where(tables > 0, tables, np.inf).min(axis=(0, 1)) / 2, 0.5)
        moved: Array = tables + pattern * direction * amount
        return moved

    def _bounds(self, cuts: Array, item: int, codes: Array) -> tuple[Array, Array]:
        """The cut points below and above each row's answer, (rows, draws).

        A missing answer gets the whole line.
        """
        far = np.full((1, cuts.shape[-1]), 3 * bivariate.FAR)
        inner = np.where(np.abs(cuts[:, item]) < bivariate.FAR, cuts[:, item], 3 * cuts[:, item])
        return np.vstack([-far, inner, -far])[codes], np.vstack([inner, far, far])[codes]

    def _standardized(self, moments: Moments, other: int, x: Array) -> Array:
        sd = moments.sd[other] / np.sqrt(self.inflation(moments.n))
        z: Array = (x[:, None] - moments.mean[other]) / sd
        return z

    @cached_property
    def _supports(self) -> dict[tuple[int, int], tuple[sparse.csr_array, Array, Array]]:
        pairs = product(range(len(self.items)), range(len(self.others)))
        return {
            (item, other): bivariate.support(self.codes[item], self.continuous.values[0, other])
            for item, other in pairs
        }

    def _scales(self, cuts: Array) -> tuple[Array, Array]:
        """Each response's mean and standard deviation, (items, draws)."""
        mean, sd = np.zeros(cuts.shape[1:]), np.ones(cuts.shape[1:])
        reach = -special.ndtri(0.5 / self.n)
        for item, anchor in enumerate((self.anchors or {}).values()):
            own = np.clip(cuts[: len(anchor), item], -reach, reach)
            sd[item] = anchor.std() / own.std(axis=0)
            mean[item] = anchor.mean() - sd[item] * own.mean(axis=0)
        return mean, sd

    def moments(self, multipliers: Array) -> Moments:
        weights = np.ascontiguousarray(self.weighted(multipliers).T)
        draws = weights.shape[1]
        tables, margins = self._counts(weights)
        cuts, start = cut_points(margins), np.broadcast_to(self._start, (self.size, self.size, draws))
        correlation = np.zeros_like(start) + np.eye(self.size)[..., None]
        a, b = self.items[self.first], self.items[self.second]
        correlation[a, b] = correlation[b, a] = bivariate.polychoric(
            self._without_empty_corner(tables), cuts[:, self.first], cuts[:, self.second], start[a, b]
        )
        mean, sd = np.empty((self.size, draws)), np.empty((self.size, draws))
        mean[self.items], sd[self.items] = self._scales(cuts)
        rest = self.continuous.moments(multipliers)
        mean[self.others], sd[self.others] = rest.mean, rest.sd
        correlation[self.others[:, None], self.others] = rest.correlation
        for (item, other), (gather, codes, x) in self._supports.items():
            i, j = self.items[item], self.others[other]
            z, bounds = self._standardized(rest, other, x), self._bounds(cuts, item, codes)
            correlation[i, j] = correlation[j, i] = bivariate.polyserial(
                gather @ weights, z, *bounds, start[i, j]
            )
        constant = ((margins > 0).sum(axis=0) < 2).any(axis=0) | ~np.isfinite(sd).all(axis=0)
        failures = marked(rest.failures, constant, Failure.CONSTANT_VARIABLE)
        failures = marked(failures, (tables.sum(axis=(0, 1)) == 0).any(axis=0), Failure.NO_OVERLAP)
        return Moments(mean, correlation * sd * sd[:, None], rest.n, failures)

    @cached_property
    def base(self) -> Moments:
        moments = self.moments(np.ones((1, self.n)))
        self._start = moments.correlation
        return moments

    @cached_property
    def _base_counts(self) -> tuple[Array, Array]:
        return self._counts(self.weighted(np.ones(self.n))[:, None])

    @cached_property
    def cuts(self) -> Array:
        return cut_points(self._base_counts[1])

    @cached_property
    def _cut_influence(self) -> Array:
        """[cut, item, answer]: how a row with that answer moves that cut point."""
        cuts, share = self.cuts, self._base_counts[1].sum(axis=0) / self.n
        below = np.arange(self.width) <= np.arange(self.width - 1)[:, None, None]
        influence = (
            (below - special.ndtr(cuts)) / bivariate.density(cuts) / share * (np.abs(cuts) < bivariate.FAR)
        )
        return np.pad(influence, ((0, 0), (0, 0), (0, 1)))

    @cached_property
    def _pair_influence(self) -> Array:
        """[first answer, second answer, pair]: the score, less what reaches it through the cut points."""
        first, second = self.cuts[:, self.first, 0], self.cuts[:, self.second, 0]
        rho = self.base.correlation[self.items[self.first], self.items[self.second], 0]
        grid = bivariate.Grid(first, second)
        probabilities, slope = grid.probabilities(rho), grid.slopes(rho)[0]
        score = np.where(probabilities > 1e-13, slope / probabilities, 0.0)
        share = self._base_counts[0].sum(axis=(0, 1))[:, 0] / self.n
        influence = np.pad(score / share, ((0, 1), (0, 1), (0, 0)))
        if self._outer_product:
            score = score * self._base_counts[0][..., 0] / (share * self.n * probabilities)
        for own, other, items, view, scores in (
            (first, second, self.first, influence, score),
            (second, first, self.second, stacks.transposed(influence), stacks.transposed(score)),
        ):
            through = (bivariate.cut_slopes(own, other, rho) * -np.diff(scores, axis=0)).sum(axis=1)
            view -= np.einsum("cp,cpa->ap", through, self._cut_influence[:, items])[:, None]
        scaled: Array = influence / (score * slope).sum(axis=(0, 1))
        return scaled

    def _serial_scores(
        self, item: int, other: int, codes: Array, x: Array, nudge: Array
    ) -> tuple[Array, Array]:
        """Scores after adding each column of `nudge` to the cut points, and to z's mean and log sd."""
        rho = self.base.correlation[self.items[item], self.others[other]]
        z = (self._standardized(self.continuous.base, other, x) - nudge[-2]) / (1 + nudge[-1])
        slope, bend = bivariate.polyserial_scores(
            rho, z, *self._bounds(self.cuts + nudge[:-2, None], item, codes)
        )
        return or_zero(slope), or_zero(bend)

    @cached_property
    def _serial_slopes(self) -> dict[tuple[int, int], tuple[Array, float]]:
        """For each polyserial, how its mean score moves with each nuisance parameter, and its information."""
        step, weights, found = 1e-6, self.weighted(np.ones(self.n)) / self.n, {}
        nudge = np.hstack([np.zeros((self.width + 1, 1)), step * np.eye(self.width + 1)])
        for (item, other), (gather, codes, x) in self._supports.items():
            slope, bend = (
                (gather @ weights) @ part for part in self._serial_scores(item, other, codes, x, nudge)
            )
            found[item, other] = (slope[1:] - slope[0]) / step, -float(bend[0])
        return found

    @cached_property
    def _scale_slopes(self) -> tuple[Array, Array]:
        step = 1e-6
        nudged = self._scales(self.cuts + step * np.eye(self.width - 1)[:, None])
        (mean, sd), (new_mean, new_sd) = self._scales(self.cuts), nudged
        return (new_mean - mean) / step, (new_sd / sd - 1) / step

    def normal_covariance(self, left: Array, right: Array) -> Array:
        """Muthen's (1984), with products of scores for the information, which needs normal responses."""
        textbook = copy(self)
        textbook._outer_product = True
        vars(textbook).pop("_pair_influence", None)
        features = textbook.projector(left, right)
        blocks = map(features, stretches(self.n, max(256, CACHE_CELLS // self.size**2)))
        return np.asarray(sum(block @ block.mT for block in blocks) / self.n**2)

    def entries(self, rows: slice) -> Array:
        p, codes, items, others = self.size, self.codes[:, rows], self.items, self.others
        count, sd = codes.shape[1], self.base.sd
        on_cuts = self._cut_influence[:, np.arange(len(items))[:, None], codes]
        on_mean, on_log_sd = np.empty((p, count)), np.empty((p, count))
        on_mean[items], on_log_sd[items] = (np.einsum("ic,cir->ir", s, on_cuts) for s in self._scale_slopes)
        rest = np.zeros((len(others) + 1, len(others) + 1, count))
        rest[self.continuous.triangle] = self.continuous.entries(rows)
        on_mean[others], on_log_sd[others] = (
            rest[:-1, -1],
            stacks.diagonal(rest[:-1, :-1]) / (2 * sd[others] ** 2),
        )
        on_rho = np.zeros((p, p, count))
        pairs = np.arange(len(self.first))[:, None]
        on_rho[items[self.first], items[self.second]] = self._pair_influence[
            codes[self.first], codes[self.second], pairs
        ]
        for (item, other), (slopes, information) in self._serial_slopes.items():
            j = others[other]
            score = self._serial_scores(
                item, other, codes[item], self.values[0, j, rows], np.zeros((self.width + 1, 1))
            )[0][:, 0]
            nuisance = np.vstack([on_cuts[:, item], on_mean[j] / sd[j], on_log_sd[j]])
            on_rho[items[item], j] = (score + slopes @ nuisance) / information
        influence = np.zeros((p + 1, p + 1, count))
        influence[:p, :p] = (on_rho + stacks.transposed(on_rho)) * (sd * sd.T)[..., None]
        influence[:p, :p] += self.base.covariance * (on_log_sd + on_log_sd[:, None])
        influence[others[:, None], others] = rest[:-1, :-1]
        influence[:p, p] = on_mean
        entries: Array = influence[self.triangle]
        return entries
