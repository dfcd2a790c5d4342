"""Adaptive Gauss-Hermite quadrature (Naylor and Smith 1982): each row has its nodes where its factors lie.

With k = m + L u, ∫ f(k) dk = |L| (2π)^(d/2) E[f(m + L u) exp(u'u / 2)] for a standard normal u.

Bunched ordinal answers skew the integrand. There L is diagonal, and u gives way to (exp(au - a²/2) - 1) / a,
whose skewness is about 3a. Five such nodes are as exact as nine plain ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from directsem.numerics import stacks
from directsem.numerics.stacks import Array


@lru_cache(maxsize=32)
def rule(points: int, dimensions: int) -> tuple[list[Array], Array]:
    """Each u along its own axis of a grid, and the logs of the weights times exp(u'u / 2): (*grid, 1)."""
    nodes, weights = hermegauss(points)
    logs = np.log(weights / weights.sum()) + nodes**2 / 2
    return list(np.ix_(*[nodes] * dimensions, [0])[:-1]), np.asarray(sum(np.ix_(*[logs] * dimensions, [0.0])))


def onto(array: Array, shape: Sequence[int]) -> Array:
    """Sums over the axes of the grid along which `shape`, (*grid, rows), does not vary."""
    axes = tuple(axis for axis in range(-len(shape), -1) if shape[axis] < array.shape[axis])
    return np.asarray(array.sum(axes, keepdims=True)) if axes else array


@dataclass(frozen=True)
class Placement:
    """Where each row's nodes lie."""

    center: Array
    """m: (d, rows)."""
    root: Array
    """L: (d, d, rows), lower triangular."""
    bend: Array | None = None
    """a: (d, rows). With it, a function of one factor is needed along one axis of the grid only."""

    @classmethod
    def at(cls, mean: Array, covariance: Array, skewness: Array | None) -> Placement:
        if skewness is None:
            return cls(mean, np.broadcast_to(stacks.lower_root(covariance), (len(mean), *mean.shape)))
        root = np.sqrt(covariance * stacks.identity(len(mean), covariance)) * np.ones(mean.shape[1])
        return cls(mean, root, np.clip(skewness / 3, -0.3, 0.3))

    @classmethod
    def joined(cls, parts: Sequence[Placement]) -> Placement:
        bends = [part.bend for part in parts if part.bend is not None]
        center, root = np.hstack([part.center for part in parts]), np.dstack([part.root for part in parts])
        return cls(center, root, np.hstack(bends) if bends else None)

    def of(self, rows: slice) -> Placement:
        return Placement(
            self.center[:, rows], self.root[..., rows], None if self.bend is None else self.bend[:, rows]
        )

    def distance(self, other: Placement) -> float:
        """The most that a row's centre or spread differs, in its standard deviations."""
        own, theirs = stacks.diagonal(self.root), stacks.diagonal(other.root)
        return float(((np.abs(self.center - other.center) + np.abs(own - theirs)) / own).max(initial=0.0))

    def nodes(self, points: int) -> tuple[list[Array], Array]:
        """Each factor's values, which broadcast to (*grid, rows); and the log weights."""
        units, log_weights = rule(points, len(self.center))
        scales = stacks.diagonal(self.root)
        if self.bend is None:
            steps = [sum(own[j] * units[j] for j in range(i + 1)) for i, own in enumerate(self.root)]
            stretch = 0.0
        else:
            exponents = [a * (u - a / 2) for a, u in zip(self.bend, units, strict=True)]
            parts = zip(scales, self.bend, units, exponents, strict=True)
            steps = [scale * (u - a / 2) * special.exprel(exponent) for scale, a, u, exponent in parts]
            stretch = sum(exponents)
        values = [center + step for center, step in zip(self.center, steps, strict=True)]
        return values, np.log(scales).sum(axis=0) + stretch + log_weights
