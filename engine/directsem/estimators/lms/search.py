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
from directsem.numerics.optimizer import minimize
from directsem.numerics.stacks import Array, or_zero

NEGLIGIBLE = 0.1
"""A change of an estimate, in standard errors."""
_EXACT = 5e-4
"""How near an estimate comes to the maximum, likewise."""
_STEPS, _ROUNDS = 15, 8
_POINTS, _ORDINAL_POINTS = (1, 7, 5, 5, 4, 4, 3), (1, 9, 7, 6, 5, 5, 4)
"""Nodes along each axis, by the number of dimensions. Ordinal items skew the integrand, and get more."""
_MOST_NODES = 4 * 10**6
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

    def after(self, earlier: Maximum) -> Maximum:
        return replace(self, iterations=earlier.iterations + self.iterations)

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
        return _converge(first, 0.01, self.inverse, reduction=1e-4)


def _preconditioner(local: Marginal) -> Array:
    """A⁻¹ with A's eigenvalues made positive, so that a step leads away from a saddle."""
    information = or_zero(local.curvature(np.arange(1), expected=False)[..., 0] / 2)
    scale = np.sqrt(np.abs(np.diag(information)) + 1e-300)
    roots, vectors = np.linalg.eigh(information / scale / scale[:, None])
    return np.asarray(vectors / np.maximum(np.abs(roots), 1e-6) @ vectors.T / scale / scale[:, None])


def _descend(first: Marginal, tolerance: float, inverse: Array | None) -> Maximum:
    """A few quasi-Newton steps with the nodes held where they are. `inverse` is near A⁻¹."""
    best = first

    def objective(point: Array, _members: Array) -> Marginal:
        nonlocal best
        local = (
            first
            if point is first.point
            else Marginal(first.form, first.space, point, first.groups, first.points)
        )
        best = local if local.value <= best.value + 1e-12 else best
        return local

    inverse = None if inverse is None else inverse[..., None] / 2
    found = minimize(
        objective, first.point, secant_steps=_STEPS + 1, inverse=inverse, tolerance=tolerance, limit=_STEPS
    )
    return Maximum(best, bool(found.converged[0]), int(found.iterations[0]))


def _converge(first: Marginal, near: float, inverse: Array | None, reduction: float = 1.0) -> Maximum:
    """Until the maximum is within about `near` standard errors, and the squared distance has fallen to
    `reduction` of itself. On a long way the nodes follow.
    """
    tolerance = 2 * near**2 / first.n
    if inverse is not None:
        tolerance = min(
            tolerance, max(reduction * np.vdot(first.gradient, inverse @ first.gradient) / 2, 1e-14)
        )
    found = _descend(first, tolerance, inverse)
    for _ in range(_ROUNDS):
        if found.converged or not np.isfinite(found.local.value[0]):
            break
        moved = found.local.replaced(first.points)
        found = _descend(moved, tolerance, _preconditioner(moved)).after(found)
    return found


def maximize(form: Form, space: Space, groups: Groups, start: Array, points: int) -> Maximum:
    """First roughly and with few nodes, which are then moved to where the rows' factors now seem to lie."""
    few = min(points, 4 if form.items and len(form.factors) < 5 else 3)
    rough = _descend(first := Marginal(form, space, start, groups, few).replaced(few), 2 / first.n, None)
    return _converge(rough.local.replaced(points), _EXACT, _preconditioner(rough.local)).after(rough)


def for_test(form: Form, space: Space, groups: Groups, start: Array, points: int) -> Maximum:
    """Of a model whose `start` and nodes come from a similar one, as exactly as a test statistic needs."""
    first = Marginal(form, space, start, groups, points).replaced(points)
    return _converge(first, 0.03, _preconditioner(first))


def refined(found: Maximum) -> Maximum:
    """Takes more nodes until they change nothing, or would be too many."""
    while found.converged and found.change > NEGLIGIBLE and found.finer.n * found.finer.nodes <= _MOST_NODES:
        found = _converge(found.finer, _EXACT, found.inverse).after(found)
    return found
