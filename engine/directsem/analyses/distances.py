"""How far each row lies from a normal distribution's centre, over the cells that it has."""

import numpy as np

from directsem.numerics.batching import CACHE_CELLS, stretches
from directsem.numerics.stacks import Array, or_zero


def distances(values: Array, mean: Array, covariance: Array) -> tuple[Array, Array]:
    """D² = z'Kz - (Kz)_M' K_MM⁻¹ (Kz)_M and log|Σ_OO| = log|Σ| + log|K_MM|, each (rows,).

    `values` is (p, rows). K is Σ⁻¹, and z is a row less the `mean`, with 0 in its missing cells M.
    """
    precision, count = np.linalg.inv(covariance), values.shape[1]
    squares, log_determinants = np.empty(count), np.full(count, np.linalg.slogdet(covariance)[1])
    for some in stretches(count, 4 * CACHE_CELLS // len(mean)):
        z = values[:, some] - mean[:, None]
        missing = np.isnan(z)
        gaps = missing.sum(axis=0) if missing.any() else np.zeros(0, dtype=int)
        z = or_zero(z) if len(gaps) else z
        weighted = precision @ z
        squares[some] = np.einsum("ir,ir->r", weighted, z)
        for size in np.unique(gaps[gaps > 0]).tolist():
            rows = np.flatnonzero(gaps == size)
            cells = np.nonzero(missing[:, rows].T)[1].reshape(-1, size)
            block, part = precision[cells[:, :, None], cells[:, None]], weighted[cells, rows[:, None]]
            squares[some.start + rows] -= np.vecdot(part, np.linalg.solve(block, part[..., None])[..., 0])
            log_determinants[some.start + rows] += np.linalg.slogdet(block)[1]
    return squares, log_determinants
