"""The statistics that `dwls` fits (Muthen 1984).

An ordinal column is a normal response cut at thresholds. Each column is regressed on the covariates alone,
and each pair's residual correlation is then estimated with those regressions held.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from directsem.moments import bivariate
from directsem.moments.polychoric import cut_points
from directsem.moments.polychoric_influence import PolychoricSource
from directsem.moments.source import Moments, Source
from directsem.moments.univariate import ALL, Coefficients, Linear, Probit, Regression
from directsem.numerics.batching import CACHE_CELLS, stretches
from directsem.numerics.failures import Failure, marked, quietly
from directsem.numerics.stacks import Array

Pair = tuple[int, int]


@dataclass(frozen=True)
class ResponseMoments:
    """Of the p columns that are not covariates. The batch runs over replications, then draws."""

    thresholds: Array
    """(thresholds, batch), item after item."""
    intercepts: Array
    """(p, batch), zero for ordinal columns."""
    slopes: Array
    """(p, covariates, batch)."""
    covariance: Array
    """(p, p, batch), of the residuals. An ordinal column's variance is 1; the others have divisor N."""
    vector: Array
    """Thresholds, continuous columns' intercepts, slopes by row, their variances, the upper covariances."""
    n: Array
    failures: Array


class Estimates(NamedTuple):
    """The two stages' results. Each array ends in (replications, draws)."""

    regressions: list[Array]
    correlation: Array
    failures: Array


def in_order(columns: Sequence[Coefficients], covariances: Array) -> Array:
    """Statistics as `ResponseMoments.vector` has them."""
    return np.concatenate([part for kind in zip(*columns, strict=True) for part in kind] + [covariances])


class ResponseStatistics:
    """One group's rows, (replications, columns, rows). Gaps are NaN, and are left out pair by pair.

    Without covariates, rows with the same answers are alike, and tables of counts do most of the work.
    """

    def __init__(
        self,
        values: Array,
        weights: Array | None,
        categories: Mapping[int, Array],
        covariates: Sequence[int],
        tables: Source | None = None,
    ) -> None:
        """`tables` may be the same columns' own source, so that its work is not done twice."""
        self.replications: int = len(values)
        self.n: int = values.shape[2]
        self.weights = np.ones(self.n) if weights is None else weights
        columns = [column for column in range(values.shape[1]) if column not in covariates]
        given = values[:, list(covariates)].swapaxes(0, 1)
        self._regressions: list[Regression] = [
            Probit(values[:, c], given, categories[c]) if c in categories else Linear(values[:, c], given)
            for c in columns
        ]
        self._items = [i for i, column in enumerate(columns) if column in categories]
        self._others = [i for i, column in enumerate(columns) if column not in categories]
        self._pairs = list(combinations(self._items + self._others, 2))
        """A mixed pair has its item first."""
        self._tables, self._fitted_by_rows, self._scored_by_rows = None, self._pairs, self._pairs
        if categories and not len(covariates):
            reusable = tables if isinstance(tables, PolychoricSource) and not tables.unbiased else None
            self._tables = reusable or PolychoricSource(
                values, weights, False, dict(sorted(categories.items()))
            )
            gaps = np.isnan(values[:, self._others]).any()
            self._fitted_by_rows = list(combinations(self._others, 2)) if gaps else []
            self._scored_by_rows = [pair for pair in self._pairs if pair[1] in self._others]

    @property
    def variance_rows(self) -> Array:
        """Where the continuous columns' variances stand in `vector`, counted from its end."""
        return np.arange(-len(self._others), 0) - len(self._pairs)

    @property
    def draw_cells(self) -> int:
        return 3 * len(self._regressions) ** 2 + (self._tables.draw_cells if self._tables else self.n // 4)

    @property
    def draw_seconds(self) -> float:
        items = sum(column in self._items for pair in self._fitted_by_rows for column in pair)
        pairs = self.n * (len(self._fitted_by_rows) * 3e-8 + items * 3e-7)
        return pairs + (self._tables.draw_seconds if self._tables else self.n * len(self._regressions) * 5e-7)

    def _tabulated(self, tables: PolychoricSource, moments: Moments, margins: Array) -> Estimates:
        batch = (self.replications, margins.shape[-1])
        margins = margins.reshape(tables.width, batch[0], -1, batch[1])
        cuts, scales = cut_points(margins), np.array([moments.mean, moments.sd**2])
        found = {column: scales[:, column].reshape(2, *batch) for column in self._others}
        found |= {c: cuts[: tables.sizes[item] - 1, :, item] for item, c in enumerate(self._items)}
        empty = ((margins > 0).sum(axis=0) < np.array(tables.sizes)[:, None]).any(axis=1)
        failures = marked(moments.failures, (moments.sd == 0).any(axis=0), Failure.CONSTANT_VARIABLE)
        return Estimates(
            [found[column] for column in range(tables.size)],
            moments.correlation.reshape(tables.size, tables.size, *batch).copy(),
            marked(failures, empty.ravel(), Failure.EMPTY_CATEGORY).reshape(batch),
        )

    def _regressed(self, multipliers: Array, start: Estimates | None) -> Estimates:
        batch, size = (self.replications, len(multipliers)), len(self._regressions)
        found, failures, weights = [], np.zeros(batch, dtype=np.uint8), multipliers * self.weights
        for column, regression in enumerate(self._regressions):
            own, failed = regression.fit(
                weights * regression.present, start.regressions[column] if start else None
            )
            failures[:] = np.where(failures, failures, failed)
            found.append(own)
        return Estimates(found, np.tile(np.eye(size)[..., None, None], batch), failures)

    def _both(self, pair: Pair, rows: slice) -> Array:
        first, second = (self._regressions[column].present[..., rows] for column in pair)
        return first & second

    def _residuals(self, regressions: list[Array], pair: Pair, rows: slice) -> list[Array]:
        """Each column's, with the batch last, as `bivariate` has them."""
        found = (self._regressions[column].residuals(regressions[column], rows) for column in pair)
        return [each.reshape(len(each), -1, each.shape[-1]).mT for each in found]

    def _correlate(self, found: Estimates, multipliers: Array, start: Estimates | None) -> None:
        """Fills in the correlations that tables do not give, and marks the pairs that no row has."""
        for pair in self._fitted_by_rows:
            first, second = self._residuals(found.regressions, pair, ALL)
            weights = (multipliers * self.weights * self._both(pair, ALL)).reshape(-1, self.n).T
            rho = np.broadcast_to(start.correlation[pair] if start else 0.0, found.failures.shape).ravel()
            if pair[1] in self._items:
                rho = rho if start else bivariate.rough_polychoric(weights, first, second)
                rho = bivariate.polychoric(weights[None], first, second, rho, bivariate.Rectangles)
            elif pair[0] in self._items:
                rho = bivariate.polyserial(weights, second[0], first[0], first[1], rho)
            else:
                rho = bivariate.pearson(weights, first[0], second[0], rho)
            found.correlation[pair] = found.correlation[pair[::-1]] = rho.reshape(found.failures.shape)
        for pair in self._scored_by_rows:
            if not (both := self._both(pair, ALL)[:, 0]).all():
                apart = (both * self.weights) @ multipliers.T == 0
                found.failures[:] = marked(found.failures, apart, Failure.NO_OVERLAP)

    @cached_property
    def _base(self) -> Estimates:
        ones, tables = np.ones((1, self.n)), self._tables
        found = (
            self._tabulated(tables, tables.base, tables.base_counts[1])
            if tables
            else self._regressed(ones, None)
        )
        self._correlate(found, ones, None)
        return found

    def _draws(self, multipliers: Array) -> Estimates:
        start, tables = self._base, self._tables
        if tables:
            found = self._tabulated(tables, *tables.moments_and_margins(multipliers))
        else:
            found = self._regressed(multipliers, start)
        self._correlate(found, multipliers, start)
        return found

    def _sd(self, found: Estimates) -> Array:
        sd = np.ones(found.correlation.shape[1:])
        for column in self._others:
            sd[column] = np.sqrt(self._regressions[column].split(found.regressions[column]).variance[0])
        return sd

    def _gathered(self, parts: Sequence[Estimates], totals: Array) -> ResponseMoments:
        def joined(arrays: Sequence[Array]) -> Array:
            whole = np.where(failures, np.nan, np.concatenate(arrays, axis=-1))
            return whole.reshape(*whole.shape[:-2], failures.size)

        failures = np.concatenate([part.failures for part in parts], axis=-1)
        columns = [
            regression.split(joined([part.regressions[column] for part in parts]))
            for column, regression in enumerate(self._regressions)
        ]
        covariance = joined([part.correlation * (sd := self._sd(part)) * sd[:, None] for part in parts])
        return ResponseMoments(
            np.concatenate([column.thresholds for column in columns]),
            np.array([column.intercept.sum(axis=0) for column in columns]),
            np.array([column.slopes for column in columns]),
            covariance,
            in_order(columns, covariance[np.triu_indices(len(columns), 1)]),
            np.tile(totals, self.replications),
            failures.ravel(),
        )

    @cached_property
    @quietly
    def base(self) -> ResponseMoments:
        return self._gathered([self._base], np.asarray(self.weights.sum()))

    @quietly
    def moments(self, multipliers: Array) -> ResponseMoments:
        """For each row of `multipliers`, (draws, rows), which multiply the sampling weights."""
        by_rows = self._fitted_by_rows or not self._tables
        step = CACHE_CELLS // (4 * self.replications * self.n) if by_rows else len(multipliers)
        parts = [self._draws(multipliers[draws]) for draws in stretches(len(multipliers), step)]
        return self._gathered(parts, np.einsum("dr,r->d", multipliers, self.weights))
