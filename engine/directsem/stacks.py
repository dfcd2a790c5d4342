"""Linear algebra on stacks of small matrices, shaped (rows, columns, *batch).

With the batch last, each matrix entry is one contiguous vector, so elimination runs at vector speed where
LAPACK would pay for a call on every tiny matrix. Large matrices and short batches still go to BLAS and LAPACK.
Nothing here raises: one singular matrix must not cost its batch.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

RANK_TOLERANCE = 1e-10
"""A column is dependent if the earlier ones leave less than this share of its variance."""

ZERO, ONE = -2, -1
"""Positions of the two constants that `flatten` appends."""


def batch_first(a: Array) -> Array:
    return a.transpose(*range(2, a.ndim), 0, 1)


def batch_last(a: Array) -> Array:
    return a.transpose(a.ndim - 2, a.ndim - 1, *range(a.ndim - 2))


def transposed(a: Array) -> Array:
    return a.swapaxes(0, 1)


def diagonal(a: Array) -> Array:
    index = np.arange(len(a))
    return a[index, index]


def identity(size: int, like: Array) -> Array:
    """An identity matrix that broadcasts against the stack `like`."""
    return np.eye(size).reshape(size, size, *[1] * (like.ndim - 2))


def flatten(a: Array) -> Array:
    """The entries of `a` in one axis, then a zero and a one, ready for `take` with a `pair_index`."""
    flat = np.empty((a.shape[0] * a.shape[1] + 2, *a.shape[2:]))
    flat[:ZERO].reshape(a.shape)[...] = a
    flat[ZERO], flat[ONE] = 0.0, 1.0
    return flat


def pair_index(rows: Array, columns: Array, width: int, square: bool = False) -> Array:
    """Where `flatten` puts each (row, column). A negative position is padding: zero, or one on a diagonal."""
    index = np.where((rows[:, None] < 0) | (columns[None] < 0), ZERO, rows[:, None] * width + columns[None])
    if square:
        along = np.arange(len(rows))
        index[along, along] = np.where(rows < 0, ONE, index[along, along])
    return index


def multiply(a: Array, b: Array) -> Array:
    """The matrix product."""
    product: Array
    if a.shape[0] * a.shape[1] * b.shape[1] <= 1500 and math.prod(a.shape[2:]) >= 8:
        product = np.einsum("ik...,kj...->ij...", a, b)
    else:
        product = np.ascontiguousarray(batch_first(a)) @ np.ascontiguousarray(batch_first(b))
        product = np.ascontiguousarray(batch_last(product))
    return product


def dot(a: Array, b: Array) -> Array:
    """Inner products along the first axis."""
    total: Array = np.einsum("k...,k...->...", a, b)
    return total


def _lapack_factor(a: Array) -> Array | None:
    """Batch-first Cholesky factors, if LAPACK is the faster route and every matrix has full rank."""
    size, batch = len(a), math.prod(a.shape[2:])
    if size == 1 or (size <= 72 and batch > 24 + size):
        return None
    matrices = batch_first(a)
    try:
        factor: Array = np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return None
    regular = factor.diagonal(0, -2, -1) ** 2 > RANK_TOLERANCE * matrices.diagonal(0, -2, -1)
    return factor if regular.all() else None


def _eliminate(a: Array, b: Array | None) -> tuple[Array, Array]:
    """Cholesky's method on `a` with `b` appended, skipping dependent columns.

    Returns U, where U[:, :n] is upper triangular with U'U = a and U[:, n:] = U'^-1 b, and the reciprocals of
    U's diagonal, which are zero for the columns skipped. The lower triangle of U is left as it was.
    """
    size = len(a)
    upper = np.empty((size, size + (0 if b is None else b.shape[1]), *a.shape[2:]))
    upper[:, :size] = a
    if b is not None:
        upper[:, size:] = b
    floor = RANK_TOLERANCE * np.abs(diagonal(a))
    reciprocal = np.zeros((size, *a.shape[2:]))
    for j in range(size):
        row = upper[j, j:]
        if j:
            row -= np.einsum("k...,ki...->i...", upper[:j, j], upper[:j, j:])
        regular = row[0] > floor[j]
        np.divide(regular, np.sqrt(np.where(regular, row[0], 1.0)), out=reciprocal[j])
        row *= reciprocal[j]
        if size > 16 and j % 4 == 3 and not regular.any():
            # With fewer rows than columns the rank is soon used up, and the rest is wasted work.
            rest = upper[: j + 1, j + 1 : size]
            if not (diagonal(a)[j + 1 :] - dot(rest, rest) > floor[j + 1 :]).any():
                upper[j + 1 :] = 0.0
                break
    return upper, reciprocal


def _all_true(a: Array) -> Array:
    return np.ones(a.shape[2:], dtype=bool)


def is_definite(a: Array) -> Array:
    """Whether each symmetric matrix is positive definite."""
    if _lapack_factor(a) is not None:
        return _all_true(a)
    return np.asarray(_eliminate(a, None)[1].all(axis=0))


def solve(a: Array, b: Array) -> tuple[Array, Array]:
    """a^- b for symmetric `a`, by a generalised inverse, and whether `a` is positive definite."""
    if _lapack_factor(a) is not None:
        return batch_last(np.linalg.solve(batch_first(a), batch_first(b))), _all_true(a)
    size = len(a)
    upper, reciprocal = _eliminate(a, b)
    solution = upper[:, size:]
    for j in reversed(range(size)):
        if j < size - 1:
            solution[j] -= np.einsum("k...,ki...->i...", upper[j, j + 1 : size], solution[j + 1 :])
        solution[j] *= reciprocal[j]
    return solution, np.asarray(reciprocal.all(axis=0))


def quadratic(a: Array, b: Array) -> Array:
    """b' a^- b for positive semidefinite `a`."""
    if _lapack_factor(a) is not None:
        right = batch_first(b)
        return batch_last(right.mT @ np.linalg.solve(batch_first(a), right))
    whitened = _eliminate(a, b)[0][:, len(a) :]
    return multiply(transposed(whitened), whitened)


def invert(a: Array) -> tuple[Array, Array]:
    """The inverse of each symmetric matrix and its log determinant, NaN unless it is positive definite."""
    factor = _lapack_factor(a)
    if factor is not None:
        inverse = np.ascontiguousarray(batch_last(np.linalg.inv(batch_first(a))))
        return inverse, 2 * np.log(factor.diagonal(0, -2, -1)).sum(axis=-1)
    upper, reciprocal = _eliminate(a, identity(len(a), a))
    whitened = upper[:, len(a) :]
    logs = np.log(np.where(reciprocal > 0, reciprocal, np.nan))
    return multiply(transposed(whitened), whitened), -2 * logs.sum(axis=0)


def solve_general(a: Array, b: Array) -> Array:
    """a^-1 b for any square `a`, and NaN where it is singular."""
    matrices = batch_first(a)
    scale = np.sqrt(np.abs(matrices.diagonal(0, -2, -1)))
    scale = np.where(scale > 0, scale, 1.0)[..., None]
    unit = np.eye(len(a))
    finite = np.isfinite(matrices).all(axis=(-2, -1))[..., None, None]
    scaled = np.where(finite, matrices / (scale * scale.mT), unit)
    regular = finite & (np.linalg.slogdet(scaled)[0] != 0)[..., None, None]
    inverse = np.linalg.inv(np.where(regular, scaled, unit))
    regular &= np.abs(inverse).max(axis=(-2, -1), keepdims=True) < 1 / RANK_TOLERANCE
    return batch_last(np.where(regular, inverse @ (batch_first(b) / scale) / scale, np.nan))


def solve_symmetric(a: Array, b: Array) -> tuple[Array, Array]:
    """a^-1 b for symmetric `a` that may be indefinite (NaN if singular), and whether it is definite."""
    solution, definite = solve(a, b)
    if not definite.all():
        solution[:, :, ~definite] = solve_general(a[:, :, ~definite], b[:, :, ~definite])
    return solution, definite


def bilinear_gram(metric: Array, left: Array, right: Array) -> Array:
    """Inner products of the matrices l r' + r l' under <A, B> = tr(W A W B) / 2. The batch comes first.

    `left` and `right` are (..., p, K) and `metric` is W. With W a covariance matrix, the result is also the
    covariance of the products (l'x)(r'x) for normal x.
    """
    weighted = metric @ right
    cross = left.mT @ weighted
    gram: Array = (left.mT @ metric @ left) * (right.mT @ weighted) + cross * cross.mT
    return gram
