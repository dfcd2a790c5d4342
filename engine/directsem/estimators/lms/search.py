"""Finds the maximum of one sample's likelihood, with enough nodes that more would not move it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from directsem.estimators.lms.form import Form
from directsem.estimators.lms.likelihood import Groups, Marginal
from directsem.model.space import Space
from directsem.numerics import stacks
from directsem.numerics.optimizer import inverse_curvature, minimize
from directsem.numerics.stacks import Array

NEGLIGIBLE = 0.05
"""A change of an estimate, in standard errors."""
_POINTS, _ORDINAL_POINTS = (1, 7, 5, 5, 4, 4, 3), (1, 9, 7, 6, 5, 5, 4)
"""Nodes along each axis, by the number of dimensions. Ordinal items skew the integrand, and get more."""
_MOST_NODES = 10**7
"""Over all rows, for a rule that is finer than the usual one."""


def usual_points(form: Form) -> int:
    return (_ORDINAL_POINTS if form.items else _POINTS)[len(form.factors)]


def evaluation_seconds(form: Form, rows: int, points: int) -> float:
    """Roughly, for the likelihood and its gradient."""
    per_row = 1e-8 * len(form.varying) * math.pow(points, len(form.factors)) + 1e-6 * len(form.items)
    return 5e-4 + 2e-4 * len(form.items) + rows * (per_row + 1e-8 * form.paths.size**2)


@dataclass(frozen=True)
class Maximum:
    local: Marginal
    """The likelihood there."""
    converged: bool
    iterations: int

    @cached_property
    def information(self) -> Array:
        """A, the observed information of one row, in the free vector."""
        return self.local.curvature(np.arange(1), expected=False)[..., 0] / 2

    @cached_property
    def inverse(self) -> Array:
        """A⁻¹, or NaN where this is no maximum."""
        inverse, log_determinant = stacks.invert(self.information[..., None])
        return np.where(np.isnan(log_determinant), np.nan, inverse[..., 0])

    @cached_property
    def finer(self) -> Marginal:
        """The same likelihood with more nodes, which are placed anew."""
        local = self.local
        more = max(2, local.points // 3) if len(local.form.factors) < 4 else 1
        return local.replaced(local.points + more)

    @cached_property
    def change(self) -> float:
        """The most that Newton's step under `finer` moves an estimate, in standard errors."""
        step = self.inverse @ self.finer.gradient[:, 0] / 2
        return float(np.abs(step / np.sqrt(np.diag(self.inverse) / self.local.n)).max())

    def refit(self, multipliers: Sequence[Array]) -> Maximum:
        """For a resample, which keeps the sample's nodes."""
        local = self.local
        weights = [own * times for own, times in zip(local.groups.weights, multipliers, strict=True)]
        first = Marginal(
            local.form, local.space, local.point, replace(local.groups, weights=weights), local.points
        )
        return _descend(first, 0.01, self.inverse[..., None] / 2, reduction=1e-4)


def _descend(first: Marginal, near: float, inverse: Array | None, reduction: float = 1.0) -> Maximum:
    """With the nodes held where they are, until the maximum is within about `near` standard errors, and the
    squared distance has fallen to `reduction` of itself. `inverse` is near that of F's Hessian.
    """
    last = first

    def objective(point: Array, _members: Array) -> Marginal:
        nonlocal last
        if point is not first.point:
            last = Marginal(first.form, first.space, point, first.groups, first.points)
        return last

    tolerance = 2 * near**2 / first.n
    if inverse is not None:
        tolerance = min(
            tolerance, max(reduction * np.vdot(first.gradient, inverse[..., 0] @ first.gradient), 1e-14)
        )
    found = minimize(objective, first.point, secant_steps=40, inverse=inverse, tolerance=tolerance, limit=60)
    return Maximum(last, bool(found.converged[0]), int(found.iterations[0]))


def maximize(
    form: Form, space: Space, groups: Groups, start: Array, points: int, near: float = 5e-4
) -> Maximum:
    """First roughly and with few nodes, which are then moved to where the rows' factors now seem to lie."""
    few = min(points, 4 if form.items and len(form.factors) < 5 else 3)
    first = Marginal(form, space, start, groups, few).replaced(few)
    rough = _descend(first, 1.0, None)
    if not rough.converged:
        return _descend(first.replaced(points), near, None)
    found = _descend(rough.local.replaced(points), near, inverse_curvature(rough.local, expected=False))
    return replace(found, iterations=rough.iterations + found.iterations)


def refined(found: Maximum) -> Maximum:
    """Takes more nodes until they change nothing, or would be too many."""
    for _ in range(4):
        if (
            not (found.converged and found.change > NEGLIGIBLE)
            or found.finer.n * found.finer.nodes > _MOST_NODES
        ):
            break
        better = _descend(found.finer, 5e-4, found.inverse[..., None] / 2)
        found = replace(better, iterations=found.iterations + better.iterations)
    return found
