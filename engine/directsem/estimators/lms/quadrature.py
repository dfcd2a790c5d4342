"""Adaptive Gauss-Hermite quadrature (Naylor and Smith 1982): each row has its nodes where its factors lie.

With k = m + L u, ∫ f(k) dk = |L| (2π)^(d/2) E[f(m + L u) exp(u'u / 2)] for a standard normal u.

Bunched ordinal answers skew the integrand. There u gives way to (exp(au - a²/2) - 1) / a, whose skewness is
about 3a. Five such nodes are as exact as nine plain ones. And where a row's factors are only loosely
correlated, L is taken as diagonal, so that an item is needed along one axis of the grid only.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from directsem.numerics import stacks
from directsem.numerics.stacks import Array

_LOOSE = 0.5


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
    bend: Array
    """a: (d, rows)."""

    @classmethod
    def at(cls, mean: Array, covariance: Array, ordinal: bool) -> Placement:
        """Without any bend."""
        if ordinal:
            unit, sd = stacks.identity(len(mean), covariance), np.sqrt(stacks.diagonal(covariance))
            strongest = np.abs(covariance / sd / sd[:, None] - unit).max(axis=(0, 1), initial=0.0)
            covariance = np.where(strongest < _LOOSE, covariance * unit, covariance)
        return cls(
            mean,
            np.broadcast_to(stacks.lower_root(covariance), (len(mean), *mean.shape)),
            np.zeros(mean.shape),
        )

    @classmethod
    def joined(cls, parts: Sequence[Placement]) -> Placement:
        return cls(
            *(np.concatenate([getattr(part, each.name) for part in parts], -1) for each in fields(cls))
        )

    def of(self, rows: Array) -> Placement:
        return Placement(self.center[:, rows], self.root[..., rows], self.bend[:, rows])

    @property
    def is_diagonal(self) -> Array:
        return ~self.root[np.tril_indices(len(self.root), -1)].any(axis=0)

    def bent(self, nodes: Array, weights: Array) -> Placement:
        """To the skewness of L⁻¹(k - m), for `nodes` k, (d, nodes, rows), with these `weights`."""
        units = list[Array]()
        for own, row in zip(nodes - self.center[:, None], self.root, strict=True):
            units.append(
                (own - sum(slope * u for slope, u in zip(row, units, strict=False))) / row[len(units)]
            )
        skewness = np.reshape([stacks.dot(u * u * u, weights) for u in units], self.bend.shape)
        return replace(self, bend=np.clip(skewness / 3, -0.3, 0.3))

    def distance(self, other: Placement) -> float:
        """The most that a row's centre or spread differs, in its standard deviations."""
        own, theirs = (np.sqrt((each.root**2).sum(axis=1)) for each in (self, other))
        return float(((np.abs(self.center - other.center) + np.abs(own - theirs)) / own).max(initial=0.0))

    def nodes(self, points: int) -> tuple[list[Array], Array]:
        """Each factor's values, which broadcast to (*grid, rows); and the log weights."""
        units, log_weights = rule(points, len(self.center))
        log_weights = log_weights + np.log(stacks.diagonal(self.root)).sum(axis=0)
        if self.bend.any():
            shifted = [u - a / 2 for a, u in zip(self.bend, units, strict=True)]
            units = [u * special.exprel(a * u) for a, u in zip(self.bend, shifted, strict=True)]
            log_weights += sum(a * u for a, u in zip(self.bend, shifted, strict=True))
        steps = (
            sum(slope * u for slope, u in zip(row, units, strict=True) if slope.any()) for row in self.root
        )
        return [center + step for center, step in zip(self.center, steps, strict=True)], log_weights
