"""The parameter map: a table's values, in all groups, as a linear function of one free vector."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from directsem.model.constraints import Constraint, solution_space
from directsem.model.table import Table
from directsem.numerics import stacks
from directsem.numerics.stacks import Array


class Space:
    """x = o + H c, where x holds m table rows for one group after another, and c is free.

    An array over the rows is (m, groups x batch), and one over c is (k, batch).
    """

    def __init__(self, table: Table, rows: Sequence[int]) -> None:
        self.rows, self.groups = np.array(rows, dtype=int), table.groups
        self.known = table.known_values
        size, values = len(rows), table.fixed_values[self.rows].tolist()
        fixed = [
            Constraint({g * size + i: 1.0}, v)
            for g in range(self.groups)
            for i, v in enumerate(values)
            if v == v
        ]
        self.size = self.groups * size
        self.offset, self.basis = np.zeros(self.size), None
        """H is None where it would be the identity."""
        if constraints := [*fixed, *table.constraints_on(rows)]:
            self.offset, self.basis = solution_space(constraints, self.size)
            self.size = self.basis.shape[1]

    def stacked(self, by_row: Array) -> Array:
        """(m, ..., groups x batch) as (groups x m, ..., batch)."""
        split = by_row.reshape(*by_row.shape[:-1], self.groups, by_row.shape[-1] // self.groups)
        return np.moveaxis(split, -2, 0).reshape(
            self.groups * len(by_row), *by_row.shape[1:-1], split.shape[-1]
        )

    def unstacked(self, stacked: Array) -> Array:
        return (
            stacked.reshape(self.groups, -1, stacked.shape[1])
            .swapaxes(0, 1)
            .reshape(-1, self.groups * stacked.shape[1])
        )

    def in_every_group(self, members: Array, batch: int) -> Array:
        """Where some members of a batch stand in groups x batch."""
        return (batch * np.arange(self.groups)[:, None] + members).ravel()

    def spread(self, free: Array) -> Array:
        """H c, with c in the first axis: (groups x m, ...)."""
        return free if self.basis is None else np.tensordot(self.basis, free, 1)

    def expand(self, free: Array) -> Array:
        return self.unstacked(free if self.basis is None else self.basis @ free + self.offset[:, None])

    def values(self, free: Array) -> Array:
        """The whole table's. Free rows outside the space are 0."""
        values = np.repeat(self.known, self.groups * free.shape[1], axis=1)
        values[self.rows] = self.expand(free)
        return values

    def reduce(self, by_row: Array) -> Array:
        """H'g, as for a gradient g. Further axes may stand before the batch."""
        stacked = by_row if self.groups == 1 else self.stacked(by_row)
        return stacked if self.basis is None else np.tensordot(self.basis.T, stacked, 1)

    def reduce_both(self, matrices: Array) -> Array:
        """H'AH, where A has each group's matrix, (m, m, groups x batch), on its diagonal."""
        if self.basis is None and self.groups == 1:
            return matrices
        blocks = stacks.batch_first(matrices).reshape(self.groups, -1, *matrices.shape[:2])
        if self.basis is None:
            return stacks.batch_last(stacks.block_diagonal(blocks))
        weighted = blocks @ self.basis.reshape(self.groups, 1, len(matrices), self.size)
        return stacks.batch_last(self.basis.T @ np.concatenate(list(weighted), axis=1))

    def closest(self, by_row: Array) -> Array:
        """`nearest`, by plain distance."""
        if self.basis is None:
            return self.stacked(by_row)
        return self.nearest(
            by_row, np.broadcast_to(np.eye(len(by_row))[..., None], (len(by_row), *by_row.shape))
        )

    def nearest(self, by_row: Array, metric: Array) -> Array:
        """c = (H'AH)⁻¹ H'A (x - o), the point nearest to x in the metric A. NaN if it is not unique."""
        gap = by_row - self.unstacked(np.repeat(self.offset[:, None], by_row.shape[1] // self.groups, axis=1))
        free, unique = stacks.solve(
            self.reduce_both(metric), self.reduce(stacks.dot(metric, gap[:, None]))[:, None]
        )
        return np.where(unique, free[:, 0], np.nan)


@lru_cache(maxsize=64)
def fitted_space(table: Table) -> Space:
    """Of the rows that a fit chooses."""
    return Space(table, [row for row, p in enumerate(table.parameters) if p.free and not p.derived])
