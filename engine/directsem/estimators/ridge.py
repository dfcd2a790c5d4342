"""The second stage, with Jung's ridge penalty, and the choice of that penalty by cross-validation."""

from collections.abc import Callable, Sequence

import numpy as np

from directsem import stacks
from directsem.estimators.first_stage import FirstStage, Shape
from directsem.moments.sample import Sample
from directsem.moments.source import CACHE_CELLS, Moments, stretches
from directsem.stacks import Array, or_zero

_NO_PREDICTION = 1e-13


def second_stage(
    shape: Shape, explained: Array, sd: Array, penalty: Array | None
) -> tuple[Array, Array, Array]:
    """Slopes in the model's units, whether they are unique, and the matrix of the normal equations.

    `sd` is each variable's standard deviation in those units, and `penalty` is lambda / (N - 1).
    """
    k = shape.free
    outcome = sd[k:] * shape.outcome.reshape(*shape.outcome.shape[:2], *[1] * (sd.ndim - 2))
    target = (explained[:k, k:] * outcome).sum(axis=1, keepdims=True)
    normal = explained[:k, :k]
    if penalty is not None:
        normal = normal + stacks.identity(k, normal) * penalty
        target = np.broadcast_to(target, (k, 1, *normal.shape[2:]))
    if k == 1:
        unique = normal[0, 0] > _NO_PREDICTION
        standardized = target / np.where(unique, normal, np.inf)
    else:
        standardized, unique = stacks.solve(normal, target)
        unique &= (stacks.diagonal(normal) > _NO_PREDICTION).all(axis=0)
    return standardized[:, 0] / np.where(sd[:k] != 0, sd[:k], np.inf), unique, normal


def cross_validate(
    first_stage: FirstStage,
    moments_of: Callable[[Array], tuple[Moments, Moments]],
    sample: Sample,
    folds: Array,
    grid: Sequence[float],
    cells: int,
) -> Array:
    """Mean squared error of prediction in held-out rows: (equations, groups x replications, grid).

    `moments_of` gives the moments of training sets, and of all rows with products centred as in each of
    those. The held-out rows' sums of squares are the difference, which also serves where single rows have no
    meaning, as for EM and polychoric moments.
    """
    count, tuned = int(folds.max()) + 1, len(sample.counts) * sample.replications
    errors = np.zeros((sum(len(shape.members) for shape in first_stage.shapes), tuned, len(grid)))
    for some in stretches(count, min(16 * CACHE_CELLS // (cells * tuned), 2**25 // len(folds))):
        training, whole = moments_of((folds != np.arange(some.start, some.stop)[:, None]).view(np.uint8))
        shift = whole.mean - training.mean
        held_out = (whole.n - 1) * whole.covariance + whole.n * shift * shift[:, None]
        held_out = stacks.flatten((held_out - (training.n - 1) * training.covariance) / whole.n)
        held_out[:, training.failures > 0] = 0.0
        for shape, explained in zip(
            first_stage.shapes, first_stage.explained(training.correlation), strict=True
        ):
            squares = held_out.take(shape.pairs, 0) * shape.units * shape.units[:, None]
            sd, k = training.sd[shape.columns] * shape.units, shape.free
            outcome = (squares[:, k:] * shape.outcome).sum(axis=1)
            total = (outcome[k:] * shape.outcome).sum(axis=0)
            skipped = (sd[:k] == 0).any(axis=0) | (training.failures > 0)
            for part in stretches(len(grid), 4 * CACHE_CELLS // squares[:k, :k].size):
                penalty = np.array(grid[part]) / (training.n - 1)[:, None]
                slopes, unique, _ = second_stage(shape, explained[..., None], sd[..., None], penalty)
                fitted = np.einsum("ijeb,jebg->iebg", squares[:k, :k], slopes) - 2 * outcome[:k, ..., None]
                error = or_zero(stacks.dot(slopes, fitted) + total[..., None])
                error = np.where(unique | skipped[..., None], error / shape.units[-1, ..., None] ** 2, np.inf)
                errors[shape.members, :, part] += error.reshape(len(error), tuned, -1, error.shape[-1]).sum(
                    axis=2
                )
    return errors


def best_penalties(errors: Array, grid: Sequence[float]) -> Array:
    """Ties, up to rounding, go to the smaller penalty."""
    lowest = errors.min(axis=-1, keepdims=True)
    chosen: Array = np.array(grid)[(errors <= lowest + 1e-12 * np.abs(lowest)).argmax(axis=-1)]
    return chosen
