"""Maximum-likelihood moments of incomplete rows, by EM (Dempster, Laird and Rubin 1977)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from directsem import stacks
from directsem.failures import Failure, marked, no_failures
from directsem.moments.complete import CrossProducts
from directsem.moments.source import Features, Moments, Source, stretches
from directsem.stacks import Array, or_zero, upper_triangle

MAX_VARIABLES = 100
"""The information matrix of the moments, which the standard errors need, has p^4 / 4 entries."""
_MAX_ITERATIONS = 1000
_TOLERANCE = 1e-8
_SINGULAR = 1e7
"""A variance inflation factor past which the covariance matrix counts as singular."""


@dataclass(frozen=True)
class _Gaps:
    """The incomplete rows that lack the same number of cells, k."""

    rows: Array
    cells: Array
    """(k, rows): the numbers of the cells that each lacks."""
    patterns: Array
    """(k, patterns): the distinct sets of missing columns."""
    pattern_of: Array
    scatter: sparse.csr_array
    """Adds each row's k x k block into a flat p x p matrix."""


def _indicator(positions: Array, size: int) -> sparse.csr_array:
    count = len(positions)
    return sparse.csr_array((np.ones(count), (positions, np.arange(count))), (size, count))


class ExpectationMaximization(Source):
    """Only the missing cells are worked on in each step: the rest of the sums of squares never changes."""

    def __init__(self, values: Array, weights: Array | None, unbiased: bool) -> None:
        super().__init__(values, weights, unbiased)
        self._absent = np.isnan(values[0])
        self._cell_count = int(np.count_nonzero(self._absent))

    @property
    def draw_cells(self) -> int:
        return self.size**2 + 2 * self._cell_count

    @property
    def draw_seconds(self) -> float:
        steps = 10 + 60 * self._cell_count / (self.size * self.n)
        return super().draw_seconds + steps * (3e-8 * self._cell_count + 1e-8 * self.size**2)

    @cached_property
    def _known(self) -> CrossProducts:
        return CrossProducts(or_zero(self.values), None)

    @cached_property
    def _by_column(self) -> list[tuple[int, slice, Array]]:
        """Missing cells are numbered column by column.

        For each column: its cells, and their rows with a 1 added.
        """
        ends, found = np.cumsum(self._absent.sum(axis=1)).tolist(), []
        for column in np.flatnonzero(self._absent.any(axis=1)).tolist():
            rows = self._known.values[0][:, self._absent[column]].T
            found.append(
                (
                    column,
                    slice(ends[column] - len(rows), ends[column]),
                    np.hstack([rows, np.ones((len(rows), 1))]),
                )
            )
        return found

    @cached_property
    def _gaps(self) -> list[_Gaps]:
        counts, numbered, gaps = self._absent.sum(axis=0), np.flatnonzero(self._absent), []
        for count in np.unique(counts[counts > 0]):
            rows = np.flatnonzero(counts == count)
            missing = np.nonzero(self._absent[:, rows].T)[1].reshape(len(rows), count).T
            patterns, pattern_of = np.unique(missing, axis=1, return_inverse=True)
            cells = np.searchsorted(numbered, missing * self.n + rows)
            scatter = _indicator((missing[:, None] * self.size + missing).ravel(), self.size**2)
            gaps.append(_Gaps(rows, cells, patterns, pattern_of.ravel(), scatter))
        return gaps

    def _expect(self, mean: Array, precision: Array, weights: list[Array]) -> Array:
        """What the missing cells are expected to add to the sums of squares, with their sums in a last row.

        With K the precision matrix, the missing part M of a row has covariance K_MM^-1 given the rest, and
        its expected value is the one that zeroes part M of K (x - mean). `weights` are (rows, draws) for each
        gap.
        """
        p, draws = mean.shape
        pulls = np.concatenate([-precision, np.einsum("ijb,jb->ib", precision, mean)[:, None]], axis=1)
        cells, added = np.empty((self._cell_count, draws)), np.zeros((p + 1, p, draws))
        for column, span, rows in self._by_column:
            np.matmul(rows, pulls[column], out=cells[span])
        among = np.zeros((p * p, draws))
        for gaps, weight in zip(self._gaps, weights, strict=True):
            conditional = stacks.invert(precision[gaps.patterns[:, None], gaps.patterns])[0].take(
                gaps.pattern_of, axis=2
            )
            expected = np.einsum("ijrb,jrb->irb", conditional, cells.take(gaps.cells, axis=0))
            cells[gaps.cells] = expected * weight
            conditional += expected * expected[:, None]
            conditional *= weight
            among += gaps.scatter @ conditional.reshape(-1, draws)
        for column, span, rows in self._by_column:
            added[:, column] = rows.T @ cells[span]
        added[:p] += stacks.transposed(added[:p]) + among.reshape(p, p, draws)
        return added

    def _iterate(self, multipliers: Array, start_mean: Array, start_covariance: Array) -> Moments:
        weights = self.weighted(multipliers)
        known, by_gap = (
            self._known.sums(weights),
            [np.ascontiguousarray(weights[:, gaps.rows].T) for gaps in self._gaps],
        )
        n, known = known[-1, -1], known[:, :-1]
        mean, covariance = np.repeat(start_mean, len(n), -1), np.repeat(start_covariance, len(n), -1)
        failures, active = no_failures(len(n)), np.arange(len(n))
        for _ in range(_MAX_ITERATIONS):
            old_mean, old = mean.take(active, -1), covariance.take(active, -1)
            precision, log_determinant = stacks.invert(old)
            inflation = (stacks.diagonal(precision) * stacks.diagonal(old)).max(axis=0)
            singular = np.isnan(log_determinant) | ~(inflation < _SINGULAR)
            averages = (known.take(active, -1) + self._expect(old_mean, precision, by_gap)) / n[active]
            new_mean = averages[-1]
            new = (averages[:-1] + stacks.transposed(averages[:-1])) / 2 - new_mean * new_mean[:, None]
            sd = np.sqrt(stacks.diagonal(old))
            change = np.maximum(
                np.abs((new - old) / sd / sd[:, None]).max(axis=(0, 1)),
                np.abs((new_mean - old_mean) / sd).max(axis=0),
            )
            mean[:, active], covariance[:, :, active] = new_mean, new
            failures[active[singular]] = Failure.EM_SINGULAR
            # On the way to a singular matrix the steps shrink with its smallest eigenvalue.
            going = ~singular & ~(change * np.maximum(inflation / 100, 1) < _TOLERANCE)
            if not going.all():
                active, by_gap = active[going], [weight.compress(going, axis=1) for weight in by_gap]
            if not len(active):
                break
        failures = marked(failures, np.isin(np.arange(len(n)), active), Failure.EM_NOT_CONVERGED)
        return Moments(mean, covariance * self.inflation(n), n, failures)

    @cached_property
    def base(self) -> Moments:
        start = np.diag(np.nanvar(self.values[0], axis=1))[..., None]
        return self._iterate(np.ones((1, self.n)), np.nanmean(self.values[0], axis=1)[:, None], start)

    def moments(self, multipliers: Array) -> Moments:
        return self._iterate(multipliers, self.base.mean, self.base.covariance)

    @cached_property
    def _precision(self) -> Array:
        return stacks.invert(self.base.covariance / self.inflation(self.base.n))[0][..., 0]

    def _patterns(self, rows: slice) -> tuple[Array, Array, Array]:
        """Each pattern's inverse covariance K, zero-padded; each row's pattern; and (K (x - mean), 1)."""
        absent, full = self._absent[:, rows].T, self._precision
        keys = np.ascontiguousarray(np.packbits(absent, axis=1))
        _, first, pattern_of = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), True, True)
        gap = absent[first]
        block = stacks.batch_last(np.where(gap[:, :, None] & gap[:, None], full, np.eye(self.size)))
        lost = stacks.batch_first(stacks.quadratic(block, stacks.batch_last(full * gap[:, :, None])))
        inverses = (full - lost) * ~(gap[:, :, None] | gap[:, None])
        centered = or_zero(self.values[0, :, rows] - self.base.mean).T
        pulled = np.einsum("rij,rj->ri", inverses[pattern_of], centered)
        return inverses, pattern_of, np.hstack([pulled, np.ones((len(pulled), 1))])

    def _scores(self, rows: slice) -> Array:
        first, second = self.triangle
        inverses, pattern_of, pulled = self._patterns(rows)
        expected = np.pad(inverses, ((0, 0), (0, 1), (0, 1)))[:, first, second]
        scores = pulled[:, first] * pulled[:, second] - expected[pattern_of]
        halved: Array = (scores * np.where(first == second, 0.5, 1.0)).T
        return halved

    @cached_property
    def _information(self) -> tuple[tuple[Array, Array], Array]:
        """The observed information of one row, as an LU factor on a unit diagonal, and that scale.

        Along D = [d covariance, d mean] its quadratic form is the sum over patterns of tr(D' K D M), where M
        is the weighted sum of (z, 1)(z, 1)' with z = K (x - mean), less half the pattern's weight times K.
        """
        p, (first, second) = self.size, self.triangle
        upper = upper_triangle(p + 1)
        index = np.empty((p + 1, p + 1), dtype=int)
        index[upper] = index[upper[::-1]] = np.arange(len(upper[0]))
        weights, products = self.weighted(np.ones(self.n)), np.zeros((len(upper[0]), len(upper[0])))
        for rows in stretches(self.n, 2**22 // p**2):
            inverses, pattern_of, pulled = self._patterns(rows)
            packed = np.pad(inverses, ((0, 0), (0, 1), (0, 1)))[:, upper[0], upper[1]]
            members = _indicator(pattern_of, len(packed))
            outer = members @ (pulled[:, upper[0]] * pulled[:, upper[1]] * weights[rows, None])
            products += packed.T @ (outer - packed * outer[:, -1:] / 2)
        information = np.zeros((len(first), len(first)))
        for i, j in ((first, second), (second, first)):
            for k, m in ((first, second), (second, first)):
                information += products[index[i[:, None], k], index[j[:, None], m]]
        half = np.where(first == second, 0.5, 1.0)
        information *= half * half[:, None] / self.n
        scale = 1 / np.sqrt(np.abs(np.diag(information)))
        # Variables that are never seen together leave their covariance without information.
        scale[~np.isfinite(scale)] = np.nan
        return linalg.lu_factor(information * scale * scale[:, None], check_finite=False), scale[:, None]

    def _solved(self, columns: Array) -> Array:
        factor, scale = self._information
        solved: Array = linalg.lu_solve(factor, columns * scale, check_finite=False) * scale
        return solved

    def _through_information(self, coefficients: Array) -> Array:
        return self._solved(coefficients.reshape(-1, coefficients.shape[-1]).T).T.reshape(coefficients.shape)

    def entries(self, rows: slice) -> Array:
        return self._solved(self._scores(rows))

    def projector(self, left: Array, right: Array) -> Features:
        coefficients = self._through_information(self.coefficients(left, right))
        return lambda rows: coefficients @ self._scores(rows)

    def normal_covariance(self, left: Array, right: Array) -> Array:
        coefficients = self.coefficients(left, right)
        covariance: Array = self._through_information(coefficients) @ coefficients.mT / self.n
        return covariance
