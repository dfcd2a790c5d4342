"""Variances and covariances of errors, which are linear in the observed covariances once slopes are fixed."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np

from directsem import stacks
from directsem.model.constraints import across_groups, solution_space
from directsem.model.paths import Paths
from directsem.stacks import Array

_MAX_ITERATIONS = 500
_TOLERANCE = 1e-9


def _through(matrix: Array, effects: Array) -> Array:
    """T' M T for T = [I, effects], flattened."""
    p, count, batch = effects.shape
    whole = np.empty((p + count, p + count, batch))
    whole[:p, :p] = matrix
    whole[:p, p:] = side = stacks.multiply(matrix, effects)
    whole[p:, :p] = stacks.transposed(side)
    whole[p:, p:] = stacks.multiply(stacks.transposed(effects), side)
    return whole.reshape(-1, batch)


class Variances:
    """Minimises tr(W (S - Sigma))^2, where Sigma is the sum over parameters (i, j) of x (t_i t_j' + t_j t_i').

    With G = T'WT, the normal equations have entries G_ik G_jl + G_il G_jk and right side (T'WSWT)_ij.
    """

    def __init__(self, paths: Paths) -> None:
        self.paths, table = paths, paths.table
        free = np.isnan(table.fixed_values[paths.error_rows])
        order = np.argsort(~free, kind="stable")
        rows, i, j = paths.error_rows[order], paths.first[order], paths.second[order]
        self.count = count = int(free.sum())
        self.rows = rows[:count]
        self._half = np.where(i == j, 0.5, 1.0)[:, None]
        self._fixed = (table.fixed_values[rows, None] * self._half)[count:]
        width = paths.size + len(paths.parents)
        self._own = i[:count] * width + j[:count]
        lower = np.tril_indices(count)
        a, b = np.triu_indices(count, 0, len(rows))
        self._index = [x[a] * width + y[b] for x, y in ((i, i), (j, j), (i, j), (j, i))]
        self._unpack = np.zeros((count, len(rows)), dtype=int)
        self._unpack[a, b] = np.arange(len(a))
        self._unpack[lower] = self._unpack[lower[::-1]]
        constraints = across_groups(table.constraints, self.rows.tolist(), 1, ())
        self.space = solution_space(constraints, count) if constraints else None

    def _step(self, effects: Array, metric: Array, target: Array) -> Array:
        gram = _through(metric, effects)
        packed, other = gram.take(self._index[0], 0), gram.take(self._index[2], 0)
        packed *= gram.take(self._index[1], 0)
        other *= gram.take(self._index[3], 0)
        packed += other
        normal, count = packed.take(self._unpack, 0), self.count
        right = _through(target, effects).take(self._own, 0)
        if len(self._fixed):
            right -= (normal[:, count:] * self._fixed).sum(axis=1)
        if self.space is None:
            solved, unique = stacks.solve(normal[:, :count], right[:, None])
            return np.where(unique, solved[:, 0] / self._half[:count], np.nan)
        offset, basis = self.space[0][:, None], self.space[1]
        halved = (basis * self._half[:count]).T
        right -= (normal[:, :count] * (offset * self._half[:count])).sum(axis=1)
        solved, unique = stacks.solve(
            np.tensordot(halved, halved @ normal[:, :count], 1), (halved @ right)[:, None]
        )
        return np.where(unique, offset + basis @ solved[:, 0], np.nan)

    def _reweighted(self, values: Array, effects: Array, covariance: Array) -> Array:
        """A step with normal-theory weights from `values`; NaN where those weights do not exist."""
        metric, log_determinant = stacks.invert(self.paths.covariance(effects, self.paths.errors(values)))
        target = stacks.multiply(stacks.multiply(metric, covariance), metric)
        return np.where(np.isnan(log_determinant), np.nan, self._step(effects, metric, target))

    def fill(self, values: Array, covariance: Array, steps: int | None) -> None:
        """Writes the free (co)variances into `values`, after one or two steps, or at convergence for None."""
        if not self.count:
            return
        effects, variances = self.paths.effects(values)[0], stacks.diagonal(covariance)
        weights = 1 / np.where(variances > 0, variances, 1.0)
        metric = stacks.identity(len(weights), covariance) * weights
        values[self.rows] = self._step(effects, metric, covariance * weights * weights[:, None])
        if steps == 2:
            second = self._reweighted(values, effects, covariance)
            values[self.rows] = np.where(np.isnan(second), values[self.rows], second)
        elif steps is None:
            self._converge(
                values, lambda at: self._reweighted(values[:, at], effects[..., at], covariance[..., at])
            )

    def _converge(self, values: Array, step: Callable[[Array], Array]) -> None:
        active, rows = np.arange(values.shape[1]), self.rows[:, None]
        for iteration in range(_MAX_ITERATIONS):
            old, new = values[rows, active], step(active)
            new = np.where(np.isnan(new), old, new)
            # Late steps are damped, which breaks the cycles that reweighting falls into under gross misfit.
            values[rows, active] = new if iteration < 50 else 0.8 * old + 0.2 * new
            active = active[(np.abs(new - old) > _TOLERANCE * np.abs(old)).any(axis=0)]
            if not len(active):
                return
        values[rows, active] = np.nan

    @cached_property
    def identified(self) -> bool:
        values = self.paths.generic_values()
        self.fill(values, np.eye(self.paths.size)[..., None], 1)
        return bool(np.isfinite(values).all())


@lru_cache(maxsize=16)
def variances_of(paths: Paths) -> Variances:
    return Variances(paths)
