"""What every estimator provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from directsem.failures import Failure
from directsem.model.paths import Paths
from directsem.model.table import Table
from directsem.moments.sample import Sample, Sources
from directsem.moments.source import Features
from directsem.settings import Settings
from directsem.stacks import Array


@dataclass(frozen=True)
class Core:
    """The statistics that an estimator takes from the data, (K, batch).

    The batch runs over fits (the textbook's, then any companion), groups, replications and draws.
    """

    values: Array
    failures: Array


@dataclass(frozen=True)
class Solution:
    values: Array
    """(table rows, batch)."""
    scales: Array
    """Each variable's standard deviation, signed so that a factor keeps its direction in every draw."""
    loading_scales: Array
    """The same, for standardising loadings. It differs only under a small-sample correction."""
    factor_covariance: Array
    definite: Array
    """Whether the matrices of latent moments and of errors are positive definite."""
    failures: Array


@dataclass(frozen=True)
class Linearization:
    """To first order, the error of the core is `coefficients` times the weighted means of row features."""

    coefficients: Array
    """(fits, replications, groups x K, groups x features)."""
    features: Callable[[int], Features]
    """For a group: (fits, replications, features, rows)."""
    normal_covariance: Array | None
    """Of the features' means, for the leading fits to which the textbook's formula applies, if it is asked
    for.
    """


class Estimator(ABC):
    """`core` reads the data, and `solve` is a smooth function of the core alone.

    Resampling runs both on a batch. Analytic errors linearise the first and differentiate the second.
    """

    sources: Sources
    paths: Paths
    """Of the linear model that overall fit tests: the whole, or with products its measurement part."""
    fits = 1
    own_cells: int
    own_seconds: float
    """Roughly the memory, in numbers, and the time that one draw takes beyond its moments."""

    def __init__(self, table: Table, sample: Sample, settings: Settings, shared: Collection[int]) -> None:
        self.table, self.sample, self.settings = table, sample, settings
        self.shared = shared
        """Table rows that are equal across groups."""
        self.groups = len(sample.counts)

    @abstractmethod
    def core(self, multipliers: Array | None) -> Core:
        """For each row of weight multipliers, or for the sample itself."""

    @abstractmethod
    def solve(self, core: Array) -> Solution: ...

    @abstractmethod
    def linear_values(self, core: Array) -> Array:
        """The parameters of `paths.table`."""

    @abstractmethod
    def linearize(self, textbook: bool) -> Linearization: ...

    @abstractmethod
    def culprits(self, failure: Failure) -> list[str]:
        """The outcomes or factors in which the sample itself fails."""

    @cached_property
    def base(self) -> Core:
        return self.core(None)

    @property
    def unpenalized(self) -> Array:
        """The core of the sample itself without any penalty or companion, which is what tests of fit need."""
        return self.base.values[:, : self.groups * self.sample.replications]

    @cached_property
    def draw_cells(self) -> int:
        return max(self.own_cells, sum(source.draw_cells for source in self.sources.each))

    @cached_property
    def draw_seconds(self) -> float:
        return self.own_seconds + sum(source.draw_seconds for source in self.sources.each)

    def by_group(self, batch_first: Array) -> Array:
        """(batch, ...) of the sample itself as (groups, fits, replications, ...)."""
        shape = (self.fits, self.groups, self.sample.replications, *batch_first.shape[1:])
        return batch_first.reshape(shape).swapaxes(0, 1)


def block_diagonal(blocks: Array) -> Array:
    """(groups, ..., m, n) to (..., groups x m, groups x n)."""
    groups, (m, n) = len(blocks), blocks.shape[-2:]
    if groups == 1:
        only: Array = blocks[0]
        return only
    matrix = np.zeros((*blocks.shape[1:-2], groups * m, groups * n))
    for group, block in enumerate(blocks):
        matrix[..., group * m : (group + 1) * m, group * n : (group + 1) * n] = block
    return matrix
