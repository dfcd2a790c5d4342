"""Which equalities fail: a score test and an effect size for each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from directsem.analyses.assessed import Assessed
from directsem.analyses.invariance.models import Family, Ladder
from directsem.numerics import stacks
from directsem.numerics.stacks import Array

_NEGLIGIBLE = 1e-7


def dmacs(intercept: Array, loading: Array, mean: Array, variance: Array, sd: Array) -> Array:
    """√E[(Δτ + Δλ η)²] / SD = √[(Δτ + Δλ κ)² + Δλ² φ] / SD (Nye and Drasgow 2011).

    `intercept` Δτ and `loading` Δλ are differences from the reference. η has the other group's `mean` κ and
    `variance` φ, and `sd` is the item's, pooled over both. Each is (groups,).
    """
    return np.sqrt((intercept + loading * mean) ** 2 + loading**2 * variance) / sd


def pooled_sd(variances: Array, counts: Array) -> Array:
    """√[((n₁ - 1) v₁ + (n - 1) v) / (n₁ + n - 2)] of the first with each of the others."""
    squares = (counts - 1) * variances
    return np.sqrt((squares[0] + squares[1:]) / (counts[0] + counts[1:] - 2))


@dataclass(frozen=True)
class Release:
    """What freeing one family would do."""

    family: Family
    unadjusted: float
    statistic: float
    df: int
    changes: Array
    """The expected difference from the reference, in each other group and wave."""

    @property
    def p(self) -> float:
        return float(special.chdtrc(self.df, self.statistic))

    @property
    def strength(self) -> float:
        """It orders tests as p does, also where p is below the smallest number (Wilson and Hilferty 1931)."""
        spread = 2 / (9 * self.df)
        return float(((self.statistic / self.df) ** (1 / 3) - 1 + spread) / spread**0.5)


class ScoreTests:
    """s'I⁻¹s for the scores s of some rows and their information I, both net of the free parameters.

    With robust errors it is divided by tr(I⁻¹B) / df, where B is the covariance of s (Satorra 2000).
    """

    def __init__(self, ladder: Ladder, step: Assessed) -> None:
        self.ladder, self.step, tangent = ladder, step, step.estimator.tangent()
        self._at = {row: index for index, row in enumerate(step.space.rows.tolist())}
        self.information = linalg.block_diag(*stacks.batch_first(tangent.information))
        self._unit = np.sqrt(self.information.diagonal())
        self.score = tangent.own_score.T.ravel()
        self.covariance = step.score_covariance if step.robust else None
        self._absorb(step.basis, np.linalg.inv(step.basis.T @ self.information @ step.basis))

    def _absorb(self, directions: Array, inverse: Array) -> None:
        """Takes out what moves along `directions` would explain. `inverse` is their information's."""
        gain = self.information @ directions @ inverse
        self.score = self.score - gain @ (directions.T @ self.score)
        self.information = self.information - gain @ (directions.T @ self.information)
        if self.covariance is not None:
            half = self.covariance - gain @ (directions.T @ self.covariance)
            self.covariance = half - half @ directions @ gain.T

    def _positions(self, family: Family) -> Array:
        return np.array([g * len(self._at) + self._at[row] for g, row in self.ladder.places(family)[1:]])

    def _inverse(self, at: Array) -> tuple[Array, int]:
        """With its rank, which is 0 if freeing these rows gives the same model."""
        unit = self._unit[at]
        roots, vectors = np.linalg.eigh(self.information[at[:, None], at] / unit / unit[:, None])
        kept = vectors[:, roots > _NEGLIGIBLE] / unit[:, None]
        return kept / roots[roots > _NEGLIGIBLE] @ kept.T, kept.shape[1]

    def free(self, family: Family) -> None:
        """Later tests are those of the model without this equality, to first order."""
        at = self._positions(family)
        self._absorb(np.eye(len(self.score))[:, at], self._inverse(at)[0])

    def ranked(self, families: Collection[Family]) -> list[Release]:
        found = []
        for family in families:
            inverse, df = self._inverse(at := self._positions(family))
            changes = inverse @ self.score[at]
            value = max(float(changes @ self.score[at]), 0.0)
            trace = df if self.covariance is None else np.vdot(inverse, self.covariance[at[:, None], at])
            found += [Release(family, value, float(value * df / trace), df, changes)] if df else []
        return sorted(found, key=lambda release: -release.strength)


def effects(ladder: Ladder, step: Assessed, release: Release) -> Array:
    """dMACS of the expected changes. An ordinal item's is on the scale of its latent response."""
    table, p = ladder.table, release.family.first
    item, changes, none = p.rhs if p.op == "=~" else p.lhs, release.changes, np.zeros(1)

    def across(array: Array, rows: Sequence[int]) -> Array:
        return array[list(rows)].T.ravel()

    def variances(name: str) -> Array:
        return across(step.fit.point.solution.scales**2, [table.position[n] for n in ladder.waves_of(name)])

    sd = pooled_sd(variances(item), np.repeat(step.sample.counts, len(release.family.rows)))
    if p.op == "~~":
        error = abs(step.values[release.family.rows[0], 0])
        return np.abs(np.sqrt(np.maximum(error + changes, 0.0)) - np.sqrt(error)) / sd
    if p.op != "=~":
        return dmacs(changes, none, none, none, sd)
    means = across(step.values, ladder.family("~1", p.lhs).rows)
    return dmacs(none, changes, means[1:], variances(p.lhs)[1:], sd)
