"""Permutation tests of each step (Jorgensen, Kite, Chen and Short 2018).

Dealing the rows to the groups at random makes the groups alike and keeps any misfit that they share. The
permutations are the replications of one sample, so each step fits them as a batch.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from directsem.analyses.invariance.fitting import aligned, estimator_for, free_vector
from directsem.analyses.invariance.models import Ladder
from directsem.errors import invalid
from directsem.estimators.base import Settings
from directsem.estimators.likelihood.dwls import DiagonallyWeighted
from directsem.estimators.likelihood.iterative import Iterative
from directsem.model.table import Table
from directsem.moments.em import ExpectationMaximization
from directsem.moments.sample import Sample
from directsem.numerics import stacks
from directsem.numerics.optimizer import inverse_curvature, minimize
from directsem.numerics.stacks import Array
from directsem.objectives.likelihood import discrepancy
from directsem.schema.invariance import Permuted

_STREAM = 11
_ACCURACY = 0.01
"""Of a permutation's chi-square."""


def _likelihood_ends(estimator: Iterative) -> Array:
    """F of the saturated model and of independence: (2, replications)."""
    sample, total = estimator.sample, np.zeros((2, estimator.sample.replications))
    for source in estimator.sources.each:
        base = source.base
        precision, log_determinant = stacks.invert(base.covariance)
        least, variances = log_determinant + source.size, stacks.diagonal(base.covariance)
        present: Array | float = 1.0
        if isinstance(source, ExpectationMaximization):
            complete = source.completion(np.ones((1, source.n), dtype=np.uint8))
            mean, covariance, for_gaps = complete(base.mean, precision, np.arange(sample.replications))
            least = discrepancy(precision, log_determinant, covariance, mean - base.mean) + for_gaps
            variances, present = np.nanvar(source.values, axis=-1).T, 1 - np.isnan(source.values).mean(-1).T
        independent = (present * (np.log(variances) + 1)).sum(axis=0)
        total += np.where(base.failures > 0, np.nan, [least, independent]) * source.n / sample.n
    return total


def _ends(estimator: Iterative) -> Array:
    """The same for either estimator."""
    if not isinstance(estimator, DiagonallyWeighted):
        return _likelihood_ends(estimator)
    layout, count = estimator.layout, estimator.sample.replications
    shares = np.repeat((np.array(estimator.sample.counts) - 1) / estimator.sample.n, count)
    pairs = (layout.first != layout.second) & np.isin(layout.second, layout.responses)
    vector = np.hstack([each.base.vector for each in estimator.responses])
    squares = shares * (estimator.weights * vector**2)[pairs].sum(axis=0)
    return np.array([np.zeros(count), squares.reshape(-1, count).sum(axis=0)])


def statistics(values: Sequence[Array], estimator: Iterative) -> Array:
    """From each step's least F to its chi-square, with the baseline model's last: (steps + 1, batch)."""
    saturated, independent = _ends(estimator)
    return estimator.sample.n * (np.array([*values, independent]) - saturated)


def permuted_tests(observed: Array, draws: Array, dfs: Sequence[int]) -> list[Permuted]:
    """p = (1 + the number of permutations that are at least as extreme) / (1 + their number).

    `observed`, (steps + 1, 1), and `draws` are as `statistics` gives them, and `dfs` go with their rows.
    """
    both = np.hstack([observed, draws])
    misfit = np.maximum(both - np.array(dfs)[:, None], 0.0)
    cfi = 1 - misfit[:-1] / np.maximum(np.maximum(misfit[:-1], misfit[-1]), 1e-300)
    found = []
    for rise, change in zip(
        np.diff(both[:-1], axis=0, prepend=0), np.diff(cfi, axis=0, prepend=0), strict=True
    ):
        usable = np.isfinite(rise) & np.isfinite(change)
        if not usable[0] or (count := int(usable.sum())) < 2:
            found.append(Permuted(draws=0))
            continue
        rise, change = rise[usable], change[usable]
        found.append(
            Permuted(
                draws=count - 1,
                p=np.mean(rise >= rise[0]),
                cfi_p=np.mean(change <= change[0]),
                cfi_critical=np.quantile(change[1:], 0.05),
            )
        )
    return found


class Permutation:
    def __init__(self, ladder: Ladder, tables: Sequence[Table], configural: Iterative) -> None:
        sample = configural.sample
        if ladder.same or sample.is_survey or sample.design.replicates is not None:
            raise invalid(
                "'permutations' deals independent, equally weighted rows to the groups, so it cannot be used "
                "with 'waves', 'weights' or a survey design."
            )
        if configural.settings.method.auxiliary:
            raise invalid("'permutations' cannot be used with 'auxiliary'. Leave one out.")
        self.ladder, self.tables, self.sample = ladder, tables, sample
        self.settings: Settings = configural.settings
        self.draw_seconds = len(tables) * configural.draw_seconds * (10 if sample.incomplete else 1)
        cells = max(configural.draw_cells, sample.values.size * (20 if sample.categories else 1))
        self.batch = int(np.clip(2**21 // cells, 1, 250))

    @cached_property
    def _starts(self) -> list[tuple[Array, Array]]:
        """Each step's solution and inverse curvature when every group holds all the rows."""
        sample, groups = self.sample, len(self.sample.counts)
        alike: Sample = replace(sample, values=np.tile(sample.values, groups), counts=(sample.n,) * groups)
        pooled = estimator_for(self.ladder.table, alike, self.settings)
        values, found = aligned(self.ladder, pooled.space.values(pooled.minimum.point)), []
        for table in self.tables:
            own = estimator_for(table, alike, self.settings, pooled)
            start = free_vector(own, values)
            found.append((start, inverse_curvature(own.sample_objective[0](start, np.arange(1)), False)))
        return found

    def run(self, draws: slice) -> Array:
        """`statistics` of some permutations, which depend on the seed and on where they begin."""
        sample, count = self.sample, draws.stop - draws.start
        random = np.random.default_rng([self.settings.seed, _STREAM, draws.start])
        orders = random.permuted(np.tile(np.arange(sample.n), (count, 1)), axis=1)
        values = np.ascontiguousarray(sample.values[0][:, orders].swapaxes(0, 1))
        dealt = replace(sample, values=values, center=np.repeat(sample.center, count, axis=1))
        own, least = None, []
        for table, (start, inverse) in zip(self.tables, self._starts, strict=True):
            own = estimator_for(table, dealt, self.settings, own)
            objective, failures = own.sample_objective
            found = minimize(
                objective,
                np.repeat(start, count, axis=1),
                secant_steps=25,
                inverse=inverse,
                tolerance=_ACCURACY / sample.n,
                limit=60,
            )
            usable = found.converged & ~failures.reshape(-1, count).any(axis=0)
            least.append(np.where(usable, found.value, np.nan))
        assert own
        return statistics(least, own)
