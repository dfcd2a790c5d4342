"""Each row's figures: its distance from the others, and its influence on the paths."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import special

from directsem.analyses.cases import answers
from directsem.analyses.distances import distances
from directsem.errors import DirectSEMError, within_group
from directsem.inference.fit import Fit
from directsem.inference.sandwich import linearize
from directsem.moments.sample import Sample
from directsem.numerics import stacks
from directsem.numerics.batching import CACHE_CELLS, stretches
from directsem.numerics.stacks import Array, or_zero
from directsem.schema.cases import Reason

_CHANCE = 0.01
"""That any row of clean normal data is flagged, for each of distance and influence."""
_MOST_CELLS = 2**24


def distance_p(squares: Array, cells: Array, n: Array) -> Array:
    """N D² / (N - 1)² is Beta(p / 2, (N - p - 1) / 2) for a normal row of p cells (Wilks 1963).

    `squares` has the divisor N, and so is D² times N / (N - 1).
    """
    return special.betaincc(cells / 2, (n - cells - 1) / 2, np.clip(squares / (n - 1), 0.0, 1.0))


def free_paths(fit: Fit) -> dict[str, tuple[int, int]]:
    """The group and row of each, by name. One that is equal in all groups stands once."""
    table = fit.table
    shared = set(table.shared) if fit.groups > 1 else set()
    return {
        f"'{table.parameters[row]}'{within_group(None if row in shared else group)}": (
            0 if row in shared else g,
            row,
        )
        for g, group in enumerate(fit.sample.group_names)
        for row in table.rows("~")
        if (p := table.by_group[g][row]) and p.free
    }


class Figures:
    """Arrays run over the sample's rows. `as_answered` gives the sample before any item was reversed."""

    def __init__(self, fit: Fit, as_answered: Callable[[], Sample] | None) -> None:
        self.fit, self.sample, self.as_answered = fit, fit.sample, as_answered
        # A rare level of a text predictor, or a product, is far from normal by design.
        table = fit.table
        self.names = [name for name in table.inputs if name not in table.text_columns]
        self._at = [self.sample.names.index(name) for name in self.names]
        whole = len(self._at) == len(self.sample.names)
        self.values = self.sample.values[0] if whole else self.sample.values[0, self._at]
        self.paths = free_paths(fit)

    def _moments(self, group: int, own: Array, kept: Array) -> tuple[Array, Array]:
        """Of the answers as numbers: the fit's own where it has them, and otherwise pair by pair."""
        sample, source = self.sample, self.fit.estimator.sources.each[group]
        if not (sample.categories or sample.weights is not None or sample.missing == "available"):
            at, base = np.array(self._at)[kept], source.base
            return base.mean[at, 0], base.covariance[at[:, None], at, 0] / source.inflation(base.n)
        mean = np.nanmean(own, axis=1)
        scaled = or_zero(own - mean[:, None]) / np.sqrt((own == own).sum(axis=1, keepdims=True))
        return mean, scaled @ scaled.T

    @cached_property
    def _graded(self) -> Array:
        """Which columns are more than binary, by some rows spread over the sample."""
        steps = np.diff(np.sort(self.values[:, :: -(-self.sample.n // 500)], axis=1), axis=1)
        return (steps > 0).sum(axis=1) > 1

    @cached_property
    def _measured(self) -> Array:
        return self.values if self._graded.all() else self.values[self._graded]

    @cached_property
    def _normal(self) -> Array:
        """Over those columns: each row's D², its log-determinant, its cells and its group's size."""
        kept, found = self._graded, np.full((4, self.sample.n), np.nan)
        for group, span in enumerate(self.sample.groups if kept.any() else ()):
            own = self._measured[:, span]
            mean, covariance = self._moments(group, own, kept)
            if own.shape[1] > len(own) + 2 and stacks.is_definite(covariance[..., None])[0]:
                found[:2, span], found[3, span] = distances(own, mean, covariance), own.shape[1]
                found[2, span] = (own == own).sum(axis=0) if self.sample.incomplete else len(own)
        return found

    def distance(self, rows: Array | slice) -> tuple[Array, Array]:
        """D², with the usual divisor N - 1, and its p."""
        squares, _, cells, n = self._normal[:, rows]
        return squares * (n - 1) / n, distance_p(squares, cells, n)

    @cached_property
    def influence(self) -> Array:
        """Each row's first-order share of each path's estimate, over the error that the other rows give it:
        (paths, rows). An estimator without analytic errors has none.
        """
        fit, sample = self.fit, self.sample
        if not 0 < len(self.paths) * sample.n <= _MOST_CELLS:
            return np.zeros((0, sample.n))
        part = fit.parts[0]
        try:
            linear = linearize(part, robust=True)
        except DirectSEMError:
            return np.zeros((0, sample.n))
        outputs = part.est_index[*np.array(list(self.paths.values())).T]
        maps = linear.through(linear.coefficients, outputs)[0].reshape(len(outputs), fit.groups, -1)
        shares = np.hstack(
            [
                maps[:, g] @ features(rows).reshape(maps.shape[2], -1) / count
                for g, (features, count) in enumerate(zip(linear.features, sample.counts, strict=True))
                for rows in stretches(count, max(2 * CACHE_CELLS // maps.shape[2], 256))
            ]
        )
        shares *= 1.0 if sample.weights is None else sample.weights
        return or_zero(shares / np.sqrt(np.vecdot(shares, shares)[:, None] - shares**2))

    @cached_property
    def outside(self) -> tuple[Array, Array, Array]:
        return answers.excess(self.values)

    @cached_property
    def copies(self) -> Array:
        """The row that each duplicates, or -1. A match that chance could explain does not count."""
        found = answers.earlier_copies(self.values)
        if len(rows := np.flatnonzero(found >= 0)):
            _, log_determinant, cells, _ = self._normal[:, rows]
            # People give a few easy patterns far more often than a normal density says, so take its peak.
            peak = -(log_determinant + cells * np.log(2 * np.pi)) / 2
            expected = peak + answers.log_cell_volumes(self._measured, rows) + 2 * np.log(self.sample.n)
            found[rows[~(expected < np.log(_CHANCE)) | self._same_answers[rows]]] = -1
        return found

    @cached_property
    def _same_answers(self) -> Array:
        """It takes reversed items to tell this from holding one view."""
        table, loadings = self.fit.table, self.fit.point.std[:, 0, 0]
        signs = [{loadings[table.row["=~", f, i]] > 0 for i in own} for f, own in table.indicators.items()]
        items = [name for name in self.names if name not in table.structural]
        if not items or not (self.as_answered or any(len(own) > 1 for own in signs)):
            return np.zeros(self.sample.n, dtype=bool)
        sample = (self.as_answered() if self.as_answered else self.sample).select(items)
        return answers.same_answers(sample.values[0] + sample.center)

    @cached_property
    def reasons(self) -> dict[Reason, Array]:
        """Which rows have each, gravest first.

        A normal row's influence is about z₁z₂ / √N, which passes t / √N with a chance below exp(-t).
        """
        n, (squares, _, cells, _) = self.sample.n, self._normal
        bound = max(np.log(n * max(len(self.influence), 1) / _CHANCE) / np.sqrt(n), 0.5)
        outside, far = np.zeros((2, n), dtype=bool)
        outside[self.outside[1]] = True
        rows = np.flatnonzero(squares > cells + 3 * np.sqrt(2 * cells))
        far[rows] = self.distance(rows)[1] < _CHANCE / n
        return {
            "out_of_range": outside,
            "influence": (np.abs(self.influence) > bound).any(axis=0),
            "duplicate": self.copies >= 0,
            "same_answer": self._same_answers,
            "distance": far,
        }
