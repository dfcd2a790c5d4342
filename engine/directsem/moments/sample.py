"""The numbers that a fit runs on."""

import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from directsem.model.statements import level_of, marked_name, plain_name
from directsem.moments.complete import Complete, Given
from directsem.moments.design import Design
from directsem.moments.em import ExpectationMaximization
from directsem.moments.levels import TwoLevel
from directsem.moments.pairwise import Pairwise
from directsem.moments.polychoric_influence import PolychoricSource
from directsem.moments.source import Features, Moments, Source, smoothed
from directsem.numerics.batching import CACHE_CELLS, indicator, stretches
from directsem.numerics.stacks import Array

Missing = Literal["listwise", "fiml", "two_stage", "available"]


@dataclass(frozen=True)
class Sample:
    names: tuple[str, ...]
    values: Array
    """(replications, columns, rows), less `center`. Rows are in order of group.

    Real data is one replication.
    """
    center: Array
    """(columns, replications)."""
    design: Design
    counts: tuple[int, ...]
    """Rows in each group."""
    group_names: tuple[str | None, ...] = (None,)
    weights: Array | None = None
    """They sum to each group's count."""
    shares: tuple[float, ...] = (1.0,)
    """Each group's share of the population."""
    missing: Missing = "listwise"
    incomplete: bool = False
    categories: dict[int, Array] = field(default_factory=dict)
    """For each ordinal column, its values in order."""
    covariance: Array | None = None
    """Given in place of rows."""
    has_means: bool = True
    labels: Mapping[str, dict[float, str]] = field(default_factory=dict)
    """For a column whose values have names."""

    @property
    def n(self) -> int:
        return sum(self.counts)

    @property
    def replications(self) -> int:
        return len(self.values)

    @cached_property
    def groups(self) -> list[slice]:
        ends = np.cumsum(self.counts).tolist()
        return [slice(end - count, end) for end, count in zip(ends, self.counts, strict=True)]

    @property
    def is_survey(self) -> bool:
        return self.weights is not None or self.design.declared

    @property
    def is_plain(self) -> bool:
        """Whether textbook tests hold: rows are independent, equally weighted, complete and continuous."""
        return not (self.is_survey or self.incomplete or self.categories)

    @property
    def population_weights(self) -> Array:
        """Weights that sum to 1 over all groups."""
        weights: Array = np.repeat(np.array(self.shares) / self.counts, self.counts)
        return weights if self.weights is None else weights * self.weights

    def is_binary(self, name: str) -> bool:
        column = self.values[0, self.names.index(name)]
        return not ((np.nanmin(column) < column) & (column < np.nanmax(column))).any()

    def select(self, names: Sequence[str]) -> Sample:
        if tuple(names) == self.names:
            return self
        index = [self.names.index(name) for name in names]
        return replace(
            self,
            names=tuple(names),
            values=self.values[:, index],
            center=self.center[index],
            categories={new: self.categories[old] for new, old in enumerate(index) if old in self.categories},
            covariance=None if self.covariance is None else self.covariance[np.ix_(index, index)],
        )

    def with_products(self, products: Mapping[str, Sequence[str]], uncentered: Collection[str]) -> Sample:
        """With a column for each product that it lacks."""
        if not (new := {name: parts for name, parts in products.items() if name not in self.names}):
            return self
        raw = self.values + (self.center.T * [name in uncentered for name in self.names])[..., None]
        columns = np.stack(
            [raw[:, [self.names.index(p) for p in parts]].prod(axis=1) for parts in new.values()], 1
        )
        center = np.nanmean(columns, axis=-1)
        values = np.concatenate([self.values, columns - center[..., None]], axis=1)
        return replace(
            self, names=(*self.names, *new), values=values, center=np.vstack([self.center, center.T])
        )

    def with_levels(self, parts: Sequence[str]) -> Sample:
        """With a column for each of a two-level model's `parts`.

        One that has a partner between has no mean.
        """
        if self.names == tuple(parts):
            return self
        sample = self.select([plain_name(name) for name in parts])
        has_mean = [level_of(name) == 2 or marked_name(plain_name(name), 2) not in parts for name in parts]
        return replace(sample, names=tuple(parts), center=sample.center * np.array(has_mean)[:, None])

    def repeated(self, tuned: Array, draws: int) -> Array:
        """Stretches a last axis over (groups x) replications to one over their draws too."""
        return tuned if tuned.shape[-1] == 1 or draws == 1 else np.repeat(tuned, draws, axis=-1)

    def centers(self, draws: int) -> Array:
        """`center` for a batch."""
        return self.repeated(np.tile(self.center, len(self.counts)), draws)

    def pooled(self, means: Array, n: Array) -> Array:
        """The mean over groups of `means`, (K, batch), repeated for each group."""
        groups = len(self.counts)
        if groups == 1:
            return means
        weights = n.reshape(groups, -1) * (np.array(self.shares) / self.counts)[:, None]
        pooled = (means.reshape(len(means), groups, -1) * weights).sum(axis=1) / weights.sum(axis=0)
        return np.tile(pooled, groups)

    def spread(self, features: Sequence[Features], cells: int) -> Iterator[tuple[int | None, Array]]:
        """Blocks X such that the sum of X X' is the design-based covariance of the features' weighted means.

        `features` has one entry a group, and `cells` is the memory that one row takes. A block comes with its
        group, or with None if it holds all groups' features, one group after another.
        """
        design, groups = self.design, len(self.counts)

        def blocks() -> Iterator[tuple[int, slice, Array]]:
            for group, (span, count) in enumerate(zip(self.groups, self.counts, strict=True)):
                for rows in stretches(count, max(2 * CACHE_CELLS // cells, 256 if cells < 2**14 else 32)):
                    whole = slice(span.start + rows.start, span.start + rows.stop)
                    scale = (count * (count - 1)) ** -0.5 if design.df is None else 1 / count
                    block = features[group](rows)
                    block *= scale if self.weights is None else self.weights[whole] * scale
                    yield group, whole, block

        if design.replicates is not None:
            moves: list[Array | float] = [0.0] * groups
            for group, rows, block in blocks():
                moves[group] += block @ (design.replicates[:, rows] - 1).T
            yield None, np.concatenate(moves, axis=-2) * np.sqrt(design.replicate_scales)
            return
        if not design.declared:
            yield from ((group, block) for group, _, block in blocks())
            return
        factor = design.correction * np.sqrt(design.inflation)
        if design.clusters is not None:
            totals = _totals(blocks, design.clusters, len(design.strata), groups)
            means = _summed(totals, design.strata, len(design.sizes)) / design.sizes
            yield None, (totals - means[..., design.strata]) * factor[design.strata]
            return
        means = _totals(blocks, design.strata, len(design.sizes), groups) / design.sizes
        for group, rows, block in blocks():
            deviations, width = -means[..., design.strata[rows]], block.shape[-2]
            deviations[..., group * width : (group + 1) * width, :] += block
            yield None, deviations * factor[design.strata[rows]]
        if design.vacant:
            # The rows outside the subpopulation count as zero, so those of a stratum all deviate alike.
            outside = np.bincount(design.strata[design.occupied :], minlength=len(design.sizes))
            yield None, -means * factor * np.sqrt(outside)

    def root_of(self, features: Sequence[Features], shape: tuple[int, ...]) -> Array:
        """X such that X X' is `covariance_of`, with a column for each unit."""
        width, groups, parts = shape[-1], len(self.counts), []
        for group, block in self.spread(features, int(np.prod(shape))):
            around = (0, 0) if group is None else (group * width, (groups - group - 1) * width)
            parts.append(np.pad(block, [*[(0, 0)] * (block.ndim - 2), around, (0, 0)]))
        return np.concatenate(parts, axis=-1)

    def covariance_of(self, features: Sequence[Features], shape: tuple[int, ...]) -> Array:
        """The design-based covariance of features shaped (..., K): (..., groups x K, groups x K)."""
        width, groups = shape[-1], len(self.counts)
        total = np.zeros((*shape[:-1], groups * width, groups * width))
        for group, block in self.spread(features, int(np.prod(shape))):
            span = slice(None) if group is None else slice(group * width, (group + 1) * width)
            total[..., span, span] += block @ block.mT
        return total

    def covariance_within(self, features: Sequence[Features], width: int) -> Array:
        """Each group's own block of `covariance_of`, for one replication: (groups, K, K)."""
        total = np.zeros((len(self.counts), width, width))
        for group, block in self.spread(features, width):
            blocks = block.reshape(-1, width, block.shape[-1])
            total[slice(None) if group is None else slice(group, group + 1)] += blocks @ blocks.mT
        return total


def stacked(samples: Sequence[Sample]) -> Sample:
    """Samples of one size, design and set of categories, as the replications of one."""
    return replace(
        samples[0],
        values=np.concatenate([sample.values for sample in samples]),
        center=np.hstack([sample.center for sample in samples]),
    )


def _summed(block: Array, labels: Array, count: int) -> Array:
    """Sums the last axis by label."""
    members = indicator(labels, count)
    return (members @ block.reshape(-1, len(labels)).T).T.reshape(*block.shape[:-1], count)


def _totals(
    blocks: Callable[[], Iterator[tuple[int, slice, Array]]], labels: Array, count: int, groups: int
) -> Array:
    totals = np.zeros(0)
    for group, rows, block in blocks():
        width = block.shape[-2]
        if not totals.size:
            totals = np.zeros((*block.shape[:-2], groups * width, count))
        present, local = np.unique(labels[rows], return_inverse=True)
        totals[..., group * width : (group + 1) * width, present] += _summed(block, local, len(present))
    return totals


class Sources:
    """A source for each group. `values` may add columns to the sample's."""

    def __init__(self, sample: Sample, unbiased: bool, values: Array | None = None) -> None:
        self.sample = sample
        values = sample.values if values is None else values
        self.each = [self._source(values[..., span], span, unbiased) for span in sample.groups]
        self._recent: tuple[Callable[[], Array | None], Moments] | None = None
        """Estimators that share these sources ask for the same draws, one after the other."""
        self._pairwise = bool(sample.categories) or (sample.incomplete and sample.missing == "available")

    def _source(self, values: Array, span: slice, unbiased: bool) -> Source:
        sample = self.sample
        weights = None if sample.weights is None else sample.weights[span]
        if sample.covariance is not None:
            return Given(sample.covariance, sample.n, unbiased)
        if level_of(sample.names[0]):
            return TwoLevel(values, sample.names, np.asarray(sample.design.clusters)[span])
        if sample.categories:
            return PolychoricSource(values, weights, unbiased, sample.categories)
        if not sample.incomplete:
            return Complete(values, weights, unbiased)
        kind = Pairwise if sample.missing == "available" else ExpectationMaximization
        return kind(values, weights, unbiased)

    @cached_property
    def _base(self) -> tuple[Moments, Array]:
        joined = Moments.joined([source.base for source in self.each])
        return smoothed(joined) if self._pairwise else (joined, np.zeros(len(joined.n), dtype=bool))

    @property
    def base(self) -> Moments:
        return self._base[0]

    @property
    def was_smoothed(self) -> bool:
        return bool(self._base[1].any())

    def moments(self, multipliers: Array | None) -> Moments:
        # The whole sample always comes first, because it gives iterative sources their starting values.
        base = self.base
        if multipliers is None:
            return base
        if self._recent is None or self._recent[0]() is not multipliers:
            spans = zip(self.each, self.sample.groups, strict=True)
            joined = Moments.joined([source.moments(multipliers[:, span]) for source, span in spans])
            self._recent = weakref.ref(multipliers), smoothed(joined)[0] if self._pairwise else joined
        return self._recent[1]
