"""The mean structure, once loadings and paths are known."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from directsem.model.paths import Network
from directsem.model.space import Space
from directsem.model.table import Table
from directsem.numerics import stacks
from directsem.numerics.stacks import Array


class Means:
    """Takes any intercepts a⁰ that reproduce the sample's means, and finds those that the model allows.

    With T the total effects on the observed variables, they minimise the sum over groups of
    n (a - a⁰)' T'Σ⁻¹T (a - a⁰). So a factor's mean draws on every item whose intercept is tied.
    """

    def __init__(self, table: Table) -> None:
        self.table, latent = table, list(table.latent)
        self.rows = [table.intercept_row(name) for name in table.variables]
        self.own = [table.intercept_row(name) for name in latent]
        self.only_origins = not table.restricts_means and not np.isnan(table.fixed_values[self.own]).any()
        slopes = table.rows("=~", "~")
        if not self.only_origins:
            self.space, self.network = Space(table, self.rows), Network(table, list(table.variables), slopes)
            return
        ends = {
            row: (to, by[0])
            for row in slopes
            for to, by in [table.ends(row)]
            if len(by) == 1 and by[0] in latent
        }
        self.network = Network(table, latent, list(ends))
        self._slopes = [row for row, (to, _) in ends.items() if to not in latent]
        self._factors = [latent.index(ends[row][1]) for row in self._slopes]
        self._members = np.array(
            [[ends[row][0] == name for row in self._slopes] for name in table.observed], float
        )

    def _shift(self, values: Array) -> None:
        """The usual case, without restrictions.

        Adding d to a factor takes slope times d from what it affects.
        """
        wanted = self.table.fixed_values[self.own, None]
        shifts = stacks.dot(
            stacks.transposed(self.network.total(values)), (wanted - values[self.own])[:, None]
        )
        values[self.rows[: len(self._members)]] -= self._members @ (
            values[self._slopes] * shifts[self._factors]
        )
        values[self.own] = wanted

    def _metric(self, values: Array, covariance: Array) -> Array:
        effects = self.network.total(values)[: len(covariance)]
        if self.table.two_level:
            # Only the sum of a column's two parts has a mean in the data.
            parts = self.table.parts_of_columns[..., None]
            effects = stacks.multiply(parts, effects)
            covariance = stacks.multiply(stacks.multiply(parts, covariance), stacks.transposed(parts))
        usable = stacks.is_definite(covariance)
        variances = np.abs(stacks.diagonal(covariance))
        unweighted = stacks.identity(len(covariance), covariance) * np.where(variances > 0, variances, 1.0)
        return stacks.quadratic(np.where(usable, covariance, unweighted), effects)

    def apply(self, values: Array, covariance: Callable[[], Array], counts: Sequence[float]) -> None:
        """Changes the intercepts among `values`, (rows, batch), in place. `covariance` gives Σ."""
        if self.only_origins:
            self._shift(values)
        elif self.space.size:
            metric = self._metric(values, covariance()) * np.repeat(counts, values.shape[1] // len(counts))
            values[self.rows] = self.space.expand(self.space.nearest(values[self.rows], metric))
        else:
            values[self.rows] = self.space.expand(np.zeros((0, values.shape[1] // len(counts))))

    @cached_property
    def identified(self) -> bool:
        if self.only_origins or not self.space.size:
            return True
        table, random = self.table, np.random.default_rng(0)
        slopes = Space(table, table.rows("=~", "~"))
        values = slopes.values(random.uniform(0.2, 0.6, (slopes.size, 1)))
        metric = self._metric(values, np.repeat(np.eye(len(table.observed))[..., None], table.groups, axis=2))
        return bool(stacks.is_definite(self.space.reduce_both(metric))[0])


@lru_cache(maxsize=64)
def means_of(table: Table) -> Means:
    return Means(table)
