"""The bootstrap draws that a report plots."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from directsem.numerics.stacks import Array
from directsem.results.draws import DrawLayout, draw_name
from directsem.results.levels import with_marked_names
from directsem.schema.estimates import Parameter
from directsem.schema.results import FitResult

MOST_DRAWS = 10_000
"""More would not change a histogram, and would have to be fetched."""
MOST_PARAMETERS = 12


class Histogram(BaseModel):
    """All that a report needs of a parameter's draws. It has no bars if they do not vary."""

    parameter: Parameter
    draws: int
    counts: list[int] = []
    edges: list[float] = []


@dataclass(frozen=True)
class Distribution:
    parameter: Parameter
    draws: NDArray[np.float64]
    """Of the fit that the interval comes from, NaN where a draw failed."""

    def histogram(self) -> Histogram:
        found, draws = Histogram(parameter=self.parameter, draws=len(self.draws)), self.draws
        draws = draws[np.isfinite(draws)]
        # Instrumental estimates have heavy tails, and a few far draws would squeeze the rest into one bar.
        low, high = np.quantile(draws, [0.005, 0.995]).tolist() if len(draws) else (0, 0)
        if high - low > 1e-9 * abs(high):
            counts, edges = np.histogram(draws, min(40, int(len(draws) ** 0.5) + 1), (low, high))
            found.counts, found.edges = counts.tolist(), edges.tolist()
        return found


def distributions(result: FitResult, layout: DrawLayout, chunks: Iterable[Array]) -> list[Distribution]:
    """Of the defined parameters and paths, or of the loadings if there are none."""
    position = {name: index for index, name in enumerate(layout.positions)}

    def column(p: Parameter) -> int | None:
        """A companion fit that would equal the estimator has no draws of its own."""
        plain = position.get(draw_name(p.lhs, p.op, p.rhs, p.group))
        return position.get(draw_name(p.lhs, p.op, p.rhs, p.group, debiased=True), plain)

    varying = [p for p in with_marked_names(result).parameters if column(p) is not None]
    chosen = [p for op in (":=", "~") for p in varying if p.op == op] or [p for p in varying if p.op == "=~"]
    chosen = chosen[:MOST_PARAMETERS]
    columns, blocks = np.array([column(p) for p in chosen], dtype=int), list[Array]()
    for rows in layout.rows(chunks):
        blocks.append(rows[:, columns])
        if sum(map(len, blocks)) >= MOST_DRAWS:
            break
    return list(map(Distribution, chosen, np.concatenate(blocks)[:MOST_DRAWS].T, strict=True))
