"""What every estimator provides. Only `estimate` and `linear_values` have no default."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from directsem.errors import DirectSEMError, invalid, listing
from directsem.estimators.references import Work
from directsem.model.paths import Paths, linear_paths
from directsem.model.table import Table
from directsem.moments.sample import Sample, Sources
from directsem.moments.source import Features, Moments
from directsem.numerics import stacks
from directsem.numerics.failures import EXPLANATIONS, Failure, no_failures
from directsem.numerics.stacks import Array
from directsem.schema.base import Notice
from directsem.schema.request import Method

Options = Mapping[str, Any]


@dataclass(frozen=True)
class Settings:
    """A request's choices for one estimator, with the defaults filled in."""

    name: str
    estimator: type[Estimator[Any]]
    method: Method
    """The options that belong to the estimator."""
    se: str = "none"
    draws: int = 0
    interval: str = "percentile"
    level: float = 0.95
    seed: int = 1
    ordinal: tuple[str, ...] = ()
    """The request's, which are known before the data are seen."""

    def described(self, units: int | None = None) -> dict[str, Any]:
        """In the request's own terms. `units` is the number of rows or clusters."""
        options: dict[str, Any] = {"estimator": self.estimator.name, "se": self.se}
        if self.se == "bootstrap":
            options["bootstrap"] = {"draws": self.draws, "interval": self.interval}
        return options | self.estimator.described(self.method, units)


@dataclass(frozen=True)
class Statistics:
    """What an estimator takes from the data. Each field of a subclass is (entries, batch).

    The batch runs over groups, then replications, then draws.
    """

    def stacked(self) -> Array:
        return np.concatenate([getattr(self, each.name) for each in fields(self)])

    def unstacked(self, stacked: Array) -> Self:
        """A record with this one's fields and sizes, from the output of `stacked`."""
        ends = np.cumsum([len(getattr(self, each.name)) for each in fields(self)])
        return type(self)(*np.split(stacked, ends[:-1]))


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


def linear_solution(paths: Paths, values: Array) -> Solution:
    """What follows from the values of a model without products."""
    errors, count = paths.errors(values), len(paths.table.latent)
    observed, parents = paths.variances(*paths.effects(values), errors)
    factors = parents[:count, :count]
    scales = np.sqrt(np.concatenate([observed, stacks.diagonal(factors)]))
    return Solution(
        values, scales, scales, factors, paths.errors_definite(errors), no_failures(values.shape[1])
    )


@dataclass(frozen=True)
class Influence:
    """To first order, the statistics' error is `coefficients` times the weighted means of row features."""

    coefficients: Statistics
    """Each field is (entries, groups, replications, groups, features)."""
    features: Sequence[Features]
    """For each group: (replications, features, rows).

    With none, `coefficients` is a root of the covariance.
    """
    covariance: Array | None = None
    """Of the features' means, where it is known or comes from normal theory: (replications, groups x K, the
    same).
    """


@dataclass(frozen=True)
class Context:
    """What an estimator's sentences in the methods paragraph may draw on."""

    options: Options
    products: Sequence[Sequence[str]]
    has_factors: bool
    n: int | None
    cite: Callable[[Work], str]
    widened: bool
    """False for a result of release 0.2.0 or earlier, whose intervals need not hold the estimate."""


class Estimator[Own: Statistics](ABC):
    """`estimate` reads the data, and `solve` is a smooth function of its statistics alone.

    Resampling runs both on a batch. Analytic errors linearise the first and differentiate the second.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    """What a report calls it, within a sentence."""
    options: ClassVar[tuple[str, ...]] = ()
    """The fields of `Method` that belong to it."""
    default_se: ClassVar[str] = "bootstrap"
    unbiased: ClassVar[bool] = False
    """Whether its covariances divide by N - 1."""
    needs_every_factor: ClassVar[bool] = False
    """Whether a row with gaps is of use only if it has an item of every factor."""

    nearly_efficient: ClassVar[bool] = False
    """Whether its paths can agree with ML's to first order, as they do for equally good items."""
    always_robust: ClassVar[bool] = False
    """Whether its analytic errors are a sandwich whatever `se` says."""
    takes_levels: ClassVar[bool] = False
    assumes_normal_factors: ClassVar[bool] = False
    """Whether its products are biased if they are not, so that a fit is checked against one that is not."""
    missing_methods: ClassVar[tuple[str, ...]] = ("listwise", "two_stage", "available")
    """Those that it takes. If `fiml` is among them, that is what `auto` means."""

    debiased = False
    """Whether intervals and tests are those of the `companion`, or would be if that differed."""
    least_batch = 128
    """The draws to compute at once, memory allowing, even if they overflow the cache."""
    tuning_fits = 0
    """How many fits it takes to choose any tuning constants."""

    def __init__(
        self, table: Table, sample: Sample, settings: Settings, sources: Sources | None = None
    ) -> None:
        """`sources` are another estimator's for the same columns, so that moments are computed once."""
        self.table, self.settings, self.groups = table, settings, len(sample.counts)
        if table.two_level:
            sample = sample.with_levels(table.observed)
        sample = sample.with_products(table.columns, table.uncentered)
        self.sample = sample.select([*table.observed, *self.further_columns(table, settings.method)])
        self.sources = sources or Sources(self.sample, self.unbiased)
        self.paths = linear_paths(table)
        self.own_cells = self.groups * len(table.variables) ** 2
        self.own_seconds = 5e-6 + 2e-8 * self.own_cells
        """Roughly the memory, in numbers, and the time that one draw takes beyond its moments."""

    # Before the data

    @classmethod
    def table_for(cls, table: Table) -> Table:
        """The form of the model that it fits."""
        return table

    @classmethod
    def accept(cls, table: Table, method: Method) -> None:
        """Raises the reason, if it cannot fit this model with these options."""
        if table.products:
            raise DirectSEMError("unsupported_model", f"'{cls.name}' takes no products.")

    @classmethod
    def further_columns(cls, table: Table, method: Method) -> list[str]:
        """Those that it reads beyond the model's."""
        return []

    @classmethod
    def complete_columns(cls, table: Table, ordinal: Collection[str]) -> list[str]:
        """Those in which a row may have no gap."""
        return []

    @classmethod
    def rows_needed(cls, table: Table, method: Method) -> int:
        return 2 + max(1, *(sum(table.parameters[r].free for r in rows) for rows in table.incoming.values()))

    @classmethod
    def described(cls, method: Method, units: int | None) -> dict[str, Any]:
        """Its own options, with their defaults."""
        return method.model_dump(mode="json", include=set(cls.options))

    @classmethod
    def for_tests(cls, settings: Settings) -> Settings:
        """Settings without any penalty, since tests need consistent estimates."""
        return settings

    # Estimates

    @abstractmethod
    def estimate(self, multipliers: Array | None) -> tuple[Own, Array]:
        """The statistics and the `Failure` of each row of weight multipliers, or of the sample itself."""

    @abstractmethod
    def linear_values(self, statistics: Own) -> Array:
        """The parameters of `paths.table`, without any penalty."""

    def solve(self, statistics: Own) -> Solution:
        return linear_solution(self.paths, self.linear_values(statistics))

    def influence(self, robust: bool) -> Influence:
        raise invalid(f'\'{self.name}\' has no analytic errors. Use "se": "bootstrap" or "jackknife".')

    def widened(self, table: Table) -> Estimator[Any]:
        """The same estimator for a model with further parameters, which a test needs."""
        return type(self)(table, self.sample, self.for_tests(self.settings))

    def companion(self) -> Estimator[Any] | None:
        """A less biased estimator, from which intervals and tests are taken."""
        return None

    @cached_property
    def estimated(self) -> tuple[Own, Array]:
        return self.estimate(None)

    @property
    def statistics(self) -> Own:
        """Of the sample itself."""
        return self.estimated[0]

    @property
    def moments(self) -> Moments:
        """The sample's own, free of the model, by which it is described."""
        return self.sources.base

    @cached_property
    def linear(self) -> Array:
        """`linear_values` of the sample itself."""
        return self.linear_values(self.statistics)

    # What the reader is told

    def explain(self, failure: Failure) -> str:
        """Why the sample itself has no estimate."""
        return EXPLANATIONS[failure]

    def notices(self) -> Iterator[Notice]:
        return iter(())

    def own_fit(self) -> dict[str, Any]:
        """Fields of the result's `OverallFit` that only it can give."""
        return {}

    def improper_parts(self, group: int, definite: bool) -> Iterator[str]:
        """What is improper beyond the table's own values."""
        return iter(())

    def factor_details(self, factor: str, group: int) -> dict[str, Any]:
        """Further fields of the result's `Factor`."""
        return {}

    @classmethod
    def methods_text(cls, context: Context) -> Iterator[str]:
        yield f"The model was estimated by {cls.title}."

    @classmethod
    def errors_text(cls, context: Context) -> str:
        """Where analytic errors come from, for independent rows."""
        return "a sandwich estimator"

    # Costs

    @cached_property
    def draw_cells(self) -> int:
        return max(self.own_cells, sum(source.draw_cells for source in self.sources.each))

    @cached_property
    def draw_seconds(self) -> float:
        return self.own_seconds + sum(source.draw_seconds for source in self.sources.each)

    def by_group(self, batch_first: Array) -> Array:
        """(batch, ...) of the sample itself as (groups, replications, ...)."""
        return batch_first.reshape(self.groups, self.sample.replications, *batch_first.shape[1:])


def concerning(explanation: str, names: Sequence[str]) -> str:
    return f"{explanation} This concerns {listing(names)}." if names else explanation
