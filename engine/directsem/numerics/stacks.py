"""Linear algebra on stacks of small matrices, shaped (rows, columns, *batch).

With the batch last, each matrix entry is one contiguous vector, so elimination runs at vector speed where
LAPACK would pay for a call on every tiny matrix. Large matrices and short batches still go to BLAS and
LAPACK. Nothing here raises: one singular matrix must not cost its batch.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

type Array = NDArray[Any]

RANK_TOLERANCE = 1e-10
"""A column is dependent if the earlier ones leave less than this share of its variance."""

_LARGEST_BY_VECTORS = 56
"""Larger matrices go to LAPACK even in a long batch."""

ZERO, ONE = -2, -1
"""Positions of the two constants that `flatten` appends."""


def or_zero(a: Array) -> Array:
    """Zero in place of whatever is not finite."""
    return np.where(np.isfinite(a), a, 0.0)


@lru_cache(maxsize=32)
def upper_triangle(size: int) -> tuple[Array, Array]:
    first, second = np.triu_indices(size)
    return first, second


def batch_first(a: Array) -> Array:
    return a.transpose(*range(2, a.ndim), 0, 1)


def batch_last(a: Array) -> Array:
    return a.transpose(a.ndim - 2, a.ndim - 1, *range(a.ndim - 2))


def transposed(a: Array) -> Array:
    return a.swapaxes(0, 1)


def diagonal(a: Array) -> Array:
    along = a.diagonal()
    return along.transpose(-1, *range(along.ndim - 1))


def identity(size: int, like: Array) -> Array:
    """An identity matrix that broadcasts against the stack `like`."""
    return np.eye(size).reshape(size, size, *[1] * (like.ndim - 2))


def zeros(rows: int, columns: int, batch: int) -> Array:
    """A stack of zeros. Large matrices each lie together in memory, as LAPACK wants them."""
    if rows > _LARGEST_BY_VECTORS:
        return batch_last(np.zeros((batch, rows, columns)))
    return np.zeros((rows, columns, batch))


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
    return np.asarray(index)


def multiply(a: Array, b: Array) -> Array:
    """The matrix product."""
    product: Array
    if a.shape[0] * a.shape[1] * b.shape[1] <= 800 and math.prod(a.shape[2:]) >= 8:
        product = np.einsum("ik...,kj...->ij...", a, b)
    else:
        product = np.ascontiguousarray(batch_last(batch_first(a) @ batch_first(b)))
    return product


def dot(a: Array, b: Array) -> Array:
    """Inner products along the first axis."""
    return np.einsum("k...,k...->...", a, b)


def _each(a: Array, batch: tuple[int, ...]) -> Array:
    """The matrices of a stack that broadcasts to `batch`, along one axis."""
    a = a if a.shape[2:] == batch else np.broadcast_to(a, (*a.shape[:2], *batch))
    return a.reshape(*a.shape[:2], -1).transpose(2, 0, 1)


def _stacked(matrices: Array, like: Array) -> Array:
    return matrices.transpose(1, 2, 0).reshape(*matrices.shape[1:], *like.shape[2:])


def _roots(a: Array) -> list[Array] | None:
    """Lower Cholesky factors. Nothing unless LAPACK is the faster route and every matrix has full rank."""
    size, batch = len(a), math.prod(a.shape[2:])
    if size < 2 or not batch or (size <= _LARGEST_BY_VECTORS and batch > 3 * size):
        return None
    roots, matrices = [], _each(a, a.shape[2:]).mT
    for matrix in matrices:
        root, failed = lapack.dpotrf(matrix, lower=True)
        if failed:
            return None
        roots.append(root)
    return roots if (_pivots(roots) ** 2 > RANK_TOLERANCE * matrices.diagonal(0, 1, 2)).all() else None


def _pivots(roots: list[Array]) -> Array:
    return np.array([root.diagonal() for root in roots])


def _eliminate(a: Array, b: Array | None, lower: bool = False) -> tuple[Array, Array]:
    """Cholesky's method on `a` with `b` appended, skipping dependent columns.

    Returns U, where U[:, :n] is upper triangular with U'U = a and U[:, n:] = U'^-1 b, and the reciprocals of
    U's diagonal, which are zero for the columns skipped. The lower triangle of U is left as it was.
    `lower` says that `b` is lower triangular, which halves the work on it.
    """
    size = len(a)
    upper = np.empty((size, size + (0 if b is None else b.shape[1]), *a.shape[2:]))
    upper[:, :size] = a
    if b is not None:
        upper[:, size:] = b
    floor = RANK_TOLERANCE * np.abs(diagonal(a))
    reciprocal = np.zeros((size, *a.shape[2:]))
    for j in range(size):
        end = size + j + 1 if lower else None
        row = upper[j, j:end]
        if j:
            row -= np.einsum("k...,ki...->i...", upper[:j, j], upper[:j, j:end])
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
    if _roots(a):
        return _all_true(a)
    return _eliminate(a, None)[1].all(axis=0)


def lower_root(a: Array) -> Array:
    """Cholesky's L, with LL' = a."""
    return transposed(_eliminate(a, None)[0]) * np.tri(len(a))[..., None]


def solve(a: Array, b: Array) -> tuple[Array, Array]:
    """a^- b for symmetric `a`, by a generalised inverse, and whether `a` is positive definite."""
    if b.size and (roots := _roots(a)):
        pairs = zip(roots, _each(b, a.shape[2:]), strict=True)
        return _stacked(
            np.array([lapack.dpotrs(root, own, lower=True)[0] for root, own in pairs]), a
        ), _all_true(a)
    size = len(a)
    upper, reciprocal = _eliminate(a, b)
    solution = upper[:, size:]
    for j in reversed(range(size)):
        if j < size - 1:
            solution[j] -= np.einsum("k...,ki...->i...", upper[j, j + 1 : size], solution[j + 1 :])
        solution[j] *= reciprocal[j]
    return solution, np.asarray(reciprocal.all(axis=0))


def whiten(a: Array, b: Array) -> Array:
    """w such that w'w is b' a^- b, for positive semidefinite `a`."""
    if b.size and (roots := _roots(a)):
        pairs = zip(roots, _each(b, a.shape[2:]), strict=True)
        return _stacked(np.array([lapack.dtrtrs(root, own, lower=True)[0] for root, own in pairs]), a)
    return _eliminate(a, b)[0][:, len(a) :]


def quadratic(a: Array, b: Array) -> Array:
    """b' a^- b for positive semidefinite `a`."""
    whitened = whiten(a, b)
    return multiply(transposed(whitened), whitened)


def invert(a: Array) -> tuple[Array, Array]:
    """The inverse of each symmetric matrix and its log determinant, NaN unless it is positive definite."""
    if roots := _roots(a):
        whitened = np.array([lapack.dtrtri(root, lower=True)[0] for root in roots])
        log_determinant = 2 * np.log(_pivots(roots)).sum(axis=1).reshape(a.shape[2:])
        return np.ascontiguousarray(_stacked(whitened.mT @ whitened, a)), log_determinant
    upper, reciprocal = _eliminate(a, identity(len(a), a), lower=True)
    whitened = upper[:, len(a) :]
    logs = np.log(np.where(reciprocal > 0, reciprocal, np.nan))
    return multiply(transposed(whitened), whitened), -2 * logs.sum(axis=0)


def invert_present(a: Array, present: Array) -> tuple[Array, Array]:
    """`invert` for the rows and columns that are `present`, (size, *batch), with zeros in the others."""
    both = present[:, None] & present
    inverse, log_determinant = invert(np.where(both, a, identity(len(both), both)))
    return inverse * both, log_determinant


def solve_general(a: Array, b: Array) -> Array:
    """a^-1 b for any square `a`, and NaN where it is singular."""
    matrices = batch_first(a)
    unit = np.eye(len(a))
    finite = np.isfinite(matrices).all(axis=(-2, -1), keepdims=True)
    scale = np.sqrt(np.abs(matrices.diagonal(0, -2, -1)))[..., None]
    scale = np.where(scale > 0, scale, 1.0)
    scaled = np.where(finite, matrices / (scale * scale.mT), unit)
    regular = finite & (np.linalg.slogdet(scaled)[0] != 0)[..., None, None]
    inverse = np.linalg.inv(np.where(regular, scaled, unit))
    # Unlike a norm, this measure of ill condition does not depend on the variables' units.
    regular &= np.abs(inverse * scaled.mT).max(axis=(-2, -1), keepdims=True) < 1 / RANK_TOLERANCE
    return batch_last(np.where(regular, inverse @ (batch_first(b) / scale) / scale, np.nan))


def solve_symmetric(a: Array, b: Array) -> tuple[Array, Array]:
    """a^-1 b for symmetric `a` that may be indefinite (NaN if singular), and whether it is definite."""
    solution, definite = solve(a, b)
    if not definite.all():
        solution[:, :, ~definite] = solve_general(a[:, :, ~definite], b[:, :, ~definite])
    return solution, definite


def block_diagonal(blocks: Array) -> Array:
    """(groups, ..., m, n) to (..., groups x m, groups x n)."""
    groups, (m, n) = len(blocks), blocks.shape[-2:]
    if groups == 1:
        return blocks[0]
    matrix = np.zeros((*blocks.shape[1:-2], groups * m, groups * n))
    for group, block in enumerate(blocks):
        matrix[..., group * m : (group + 1) * m, group * n : (group + 1) * n] = block
    return matrix


def principal_signs(correlation: Array) -> Array:
    """The signs of the first principal component, with the first variable positive: (variables, batch)."""
    component = np.linalg.eigh(or_zero(batch_first(correlation)))[1][..., -1].T
    # Binary items can give an entry of exactly zero, whose sign must not be left to rounding.
    signs = np.sign(component.round(9))
    first = np.take_along_axis(signs, np.argmax(signs != 0, axis=0)[None], axis=0)
    return np.where(signs * first < 0, -1.0, 1.0)


def bordered(matrix: Array, vectors: Array, size: int) -> Array:
    """V'MV for V = [I, `vectors`], where I is the first `size` unit vectors."""
    side = multiply(matrix, vectors)
    whole = np.empty((size + side.shape[1], size + side.shape[1], side.shape[2]))
    whole[:size, :size] = matrix[:size, :size]
    whole[:size, size:], whole[size:, :size] = side[:size], transposed(side[:size])
    whole[size:, size:] = multiply(transposed(vectors), side)
    return whole


def matrix_root(covariance: Array) -> Array:
    """X with X X' equal to each covariance matrix, which may be singular.

    It is NaN for one that is not finite.
    """
    finite = np.isfinite(covariance).all(axis=(-2, -1), keepdims=True)
    scale = np.sqrt(np.abs(covariance.diagonal(0, -2, -1)))[..., None]
    safe, unit = np.where(scale > 0, scale, 1.0), np.eye(covariance.shape[-1])
    correlation = np.where(finite, covariance / (safe * safe.mT), unit)
    try:
        root = np.linalg.cholesky(correlation + 1e-13 * unit)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(correlation)
        root = vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :]
        finite &= values.min(axis=-1)[..., None, None] > -1e-6
    return np.where(finite, root * scale, np.nan)
