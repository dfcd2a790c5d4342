"""One-factor maximum likelihood for many correlation matrices at once, with error variances kept at 0 or
above.
"""

from collections.abc import Sequence

import numpy as np

from directsem import stacks
from directsem.stacks import Array

MAX_ITERATIONS = 200


def one_factor(
    correlation: Array, correlated: Sequence[tuple[int, int]], signs: Array, start: Array | None = None
) -> tuple[Array, Array]:
    """Standardised loadings (NaN without a solution) and which error variances are on the boundary: (k,
    batch).
    """
    if len(correlation) == 3:
        return three_items(correlation)
    if start is None:
        signs = np.broadcast_to(signs, correlation.shape[1:])
        total = stacks.dot(correlation, signs[:, None])
        start = np.clip(0.9 * total / np.sqrt(stacks.dot(total, signs)), -0.95, 0.95)
    return newton(correlation, correlated, start)


def three_items(correlation: Array) -> tuple[Array, Array]:
    """The model is saturated. On the boundary one item is the factor, and the likelihood picks which."""
    opposite = correlation[[1, 0, 0], [2, 2, 1]]
    squares = opposite.prod(axis=0) / opposite**2
    inside = ((squares > 0) & (squares < 1)).all(axis=0)
    loadings = np.sqrt(np.abs(squares)) * np.sign(correlation[0])
    if inside.all():
        return loadings, np.zeros(loadings.shape, dtype=bool)
    item = np.abs(opposite).argmin(axis=0)
    edge = np.take_along_axis(correlation, item[None, None], axis=0)[0]
    return np.where(inside, loadings, edge), ~inside & (np.arange(3)[:, None] == item)


class _Likelihood:
    """log det Sigma + tr(R Sigma^-1), in the loadings, error variances and error covariances."""

    def __init__(self, size: int, correlated: Sequence[tuple[int, int]]) -> None:
        self.size, items = size, np.arange(size)
        first, second = np.array(correlated, dtype=int).reshape(-1, 2).T
        # Each parameter moves Sigma along h (l r' + r l'), with l and r among the unit vectors and the
        # loadings.
        self.left = np.concatenate([items, items, first])
        self.right = np.concatenate([np.full(size, size), items, second])
        self.half = np.where(self.left == self.right, 0.5, 1.0)[:, None]

    def at(self, point: Array, correlation: Array) -> tuple[Array, Array]:
        k = self.size
        implied = point[:k] * point[:k, None]
        implied[self.left[k:], self.right[k:]] += point[k:]
        implied[self.right[2 * k :], self.left[2 * k :]] += point[2 * k :]
        inverse, log_determinant = stacks.invert(implied)
        return log_determinant + np.einsum("ijb,ijb->b", inverse, correlation), inverse

    def _extended(self, matrix: Array, loadings: Array) -> Array:
        k = self.size
        whole = np.empty((k + 1, k + 1, loadings.shape[1]))
        whole[:k, :k] = matrix
        whole[:k, k] = whole[k, :k] = stacks.dot(matrix, loadings[:, None])
        whole[k, k] = stacks.dot(whole[k, :k], loadings)
        return whole

    def _traces(self, a: Array, b: Array) -> Array:
        """tr(A D_i B D_j) for each pair of directions D."""
        left, right = self.left, self.right
        cross = a[left[:, None], right] * b[right[:, None], left]
        same = (
            a[left[:, None], left] * b[right[:, None], right]
            + b[left[:, None], left] * a[right[:, None], right]
        )
        traces: Array = (same + cross + stacks.transposed(cross)) * self.half * self.half[:, None]
        return traces

    def step(self, point: Array, correlation: Array, inverse: Array) -> Array:
        """Newton's step where the Hessian is definite, else Fisher's, holding variances at zero."""
        k = self.size
        sandwich = stacks.multiply(stacks.multiply(inverse, correlation), inverse)
        metric, fitted = self._extended(inverse, point[:k]), self._extended(sandwich, point[:k])
        gradient = 2 * self.half * (metric - fitted)[self.left, self.right]
        hessian = self._traces(metric, 2 * fitted - metric)
        hessian[:k, :k] += 2 * (inverse - sandwich)
        moves = np.ones(point.shape, dtype=bool)
        moves[k : 2 * k] = (point[k : 2 * k] > 0) | (gradient[k : 2 * k] < 0)
        both, held = moves & moves[:, None], stacks.identity(len(point), hessian) * ~moves
        descent = (-gradient * moves)[:, None]
        step, definite = stacks.solve(hessian * both + held, descent)
        if not definite.all():
            rest = metric[..., ~definite]
            information = (
                self._traces(rest, rest) * both[..., ~definite] + stacks.identity(len(point), rest) * 1e-3
            )
            step[..., ~definite] = stacks.solve(information, descent[..., ~definite])[0]
        bounded: Array = step[:, 0] / np.maximum(1.0, 2 * np.abs(step).max(axis=(0, 1)))
        return bounded


def newton(correlation: Array, correlated: Sequence[tuple[int, int]], start: Array) -> tuple[Array, Array]:
    k, batch = correlation.shape[1:]
    likelihood = _Likelihood(k, correlated)
    point = np.concatenate([start, 1 - start**2, np.zeros((len(correlated), batch))])
    value, inverse = likelihood.at(point, correlation)
    step, active = likelihood.step(point, correlation, inverse), np.arange(batch)
    for _ in range(MAX_ITERATIONS):
        trial, matrices = point[:, active] + step[:, active], correlation[..., active]
        trial[k : 2 * k] = np.maximum(trial[k : 2 * k], 0.0)
        new, inverse = likelihood.at(trial, matrices)
        better = new <= value[active] + 1e-13
        moved = active[better]
        point[:, moved], value[moved] = trial[:, better], new[better]
        going = np.abs(step[:, active]).max(axis=0) > 1e-7
        step[:, active] /= 4
        fresh = better & going
        if fresh.any():
            step[:, active[fresh]] = likelihood.step(
                trial[:, fresh], matrices[..., fresh], inverse[..., fresh]
            )
        active = active[going]
        if not len(active):
            break
    value[active] = np.nan
    return np.where(np.isfinite(value), point[:k], np.nan), point[k : 2 * k] <= 0
