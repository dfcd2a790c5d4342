"""One estimator on one sample: its estimates, and their values in resamples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from directsem.estimators.base import Estimator, Settings, Solution, Statistics
from directsem.estimators.registry import suited
from directsem.inference.quantities import quantities_of
from directsem.model.table import Table
from directsem.moments.sample import Sample
from directsem.numerics.batching import CACHE_CELLS
from directsem.numerics.stacks import Array
from directsem.schema.request import Method

IMPROPER = -1
"""The status of a sample with an improper value. Otherwise the status is its `Failure`."""
_COUNTS_BYTES = 45 * 2**20
"""For a batch's counts of rows, so that memory stops growing with rows."""


@dataclass(frozen=True)
class Point:
    """The estimates from a batch of samples. `est` and `std` are (quantities, groups, replications)."""

    solution: Solution
    est: Array
    std: Array
    outputs: Array
    """(outputs, replications), without any companion's."""
    status: Array


class Fit:
    """The outputs, whose errors are wanted, are each group's estimates that are not fixed, raw and
    standardised.

    A companion's outputs follow, and then only it gives standardised ones.
    """

    def __init__(self, estimator: Estimator[Any]) -> None:
        self.estimator, self.table, self.settings = estimator, estimator.table, estimator.settings
        self.sample, self.groups = estimator.sample, estimator.groups
        self.quantities = quantities = quantities_of(self.table)
        self.companion = Fit(companion) if (companion := estimator.companion()) else None
        self.imputed: Sequence[Fit] = ()
        """Of a pooled fit, that of each data set."""
        self.linearized: dict[bool, Any] = {}
        """Kept by `sandwich.linearize`."""
        self._standardized = quantities.std_varying[: 0 if self.companion else None]
        width = len(quantities.varying) + len(self._standardized)
        self.own_size = self.size = self.groups * width
        starts = width * np.arange(self.groups)[:, None]
        self.est_index, self.std_index = np.full((2, self.groups, quantities.count), -1)
        self.est_index[:, quantities.varying] = starts + np.arange(len(quantities.varying))
        self.std_index[:, self._standardized] = starts + np.arange(len(quantities.varying), width)
        self.tested_index = self.est_index
        """(groups, quantities): where each stands among the outputs, or -1. Intervals use `tested_index`."""
        if self.companion:
            indices = (self.companion.est_index, self.companion.std_index)
            self.tested_index, self.std_index = (np.where(i < 0, -1, i + self.own_size) for i in indices)
            self.size += self.companion.size

    @classmethod
    def of(cls, table: Table, sample: Sample, settings: Settings) -> Self:
        settings = replace(settings, estimator=suited(settings.estimator, table))
        return cls(settings.estimator(settings.estimator.table_for(table), sample, settings))

    @property
    def parts(self) -> list[Fit]:
        """This fit, then any companion. Intervals and tests come from the last."""
        return [self, self.companion] if self.companion else [self]

    def related[Kind: Estimator[Any]](self, kind: type[Kind], table: Table, **method: Any) -> Kind:
        """Another estimator on the same rows, for a diagnostic: this fit's own, if that will do."""
        estimator, settings = self.estimator, self.settings
        if isinstance(estimator, kind):
            return estimator
        se = "standard" if settings.se == "standard" == kind.default_se else "robust"
        # With levels, the request's choice says how far a sandwich can be trusted.
        se = settings.se if table.two_level else se
        settings = replace(
            settings, name=kind.name, estimator=kind, method=Method.model_construct(**method), se=se
        )
        same = estimator.sources.each[0].size == len(table.observed) and self.sample.names == table.observed
        return kind(table, self.sample, settings, estimator.sources if same else None)

    def evaluate(self, statistics: Statistics, failures: Array) -> Point:
        solution, quantities = self.estimator.solve(statistics), self.quantities
        est, std = quantities.evaluate(solution)
        failures = np.where(failures > 0, failures, solution.failures).reshape(self.groups, -1).max(axis=0)
        improper = quantities.improper(solution, std).reshape(self.groups, -1).any(axis=0)
        est, std = (values.reshape(len(values), self.groups, -1) for values in (est, std))
        if failures.any():
            est[..., failures > 0] = std[..., failures > 0] = np.nan
        outputs: Array = np.concatenate([est[quantities.varying], std[self._standardized]])
        outputs = outputs.swapaxes(0, 1).reshape(self.own_size, -1)
        outputs[np.isinf(outputs)] = np.nan
        return Point(solution, est, std, outputs, np.where(failures > 0, failures, IMPROPER * improper))

    @cached_property
    def point(self) -> Point:
        return self.evaluate(*self.estimator.estimated)

    @cached_property
    def linear(self) -> Array:
        return self.estimator.linear

    def _together(self, points: Sequence[Point]) -> Array:
        both = np.vstack([*(point.outputs for point in points), points[0].status])
        both[:-1, points[0].status > 0] = np.nan
        return both

    @cached_property
    def outputs(self) -> Array:
        """Of the sample itself: (outputs, replications)."""
        return self._together([part.point for part in self.parts])[:-1]

    def resampled(self, multipliers: Array) -> Array:
        """The outputs and a last row of statuses, (outputs + 1, replications, draws)."""
        points = [part.evaluate(*part.estimator.estimate(multipliers)) for part in self.parts]
        return self._together(points).reshape(self.size + 1, -1, len(multipliers))

    @cached_property
    def batch(self) -> int:
        """Draws to compute at once: what the cache holds, or with many rows what keeps BLAS busy."""
        sample, cells = self.sample, self.estimator.draw_cells * self.sample.replications
        least = max(self.estimator.least_batch, 256 * (sample.n > 5000))
        wanted = min(max(2 * CACHE_CELLS // cells, least), 2**22 // cells, 1024)
        count_bytes = (sample.n + sample.design.vacant) * (8 if sample.design.declared else 1)
        wanted = int(max(1, min(wanted, _COUNTS_BYTES // count_bytes)))
        # Strides near a power of two map to the same cache lines, which makes transposing three times slower.
        return wanted | 1 if wanted < 32 else wanted // 8 * 8 + 4

    @property
    def draw_seconds(self) -> float:
        return self.estimator.draw_seconds + (self.companion.estimator.own_seconds if self.companion else 0.0)

    @property
    def seconds(self) -> float:
        """Roughly the time of the fit itself, with its diagnostics and analytic errors."""
        return 0.005 + self.draw_seconds * (
            self.estimator.tuning_fits + 10 + 4 * len(self.sample.names) * self.groups
        )

    @property
    def memory(self) -> int:
        """Roughly the bytes that the fit takes at its peak."""
        columns = self.estimator.sources.each[0].size
        data: int = 3 * columns * self.sample.values.shape[-1] + self.groups * columns**3
        parameters = self.groups * len(self.table.parameters)
        work = 2 * parameters * (parameters + self.size) + 8 * self.batch * self.estimator.draw_cells
        return 8 * (data + len(self.parts) * work)
