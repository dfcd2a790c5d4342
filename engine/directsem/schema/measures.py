"""The rows, variables and factors of a fit."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from directsem.schema.base import Number, ParameterName, Record


class AtLevel(Record):
    level: int | None = None
    """In a two-level model: 1 within clusters, 2 between them."""


class Rows(Record):
    received: int
    used: int
    dropped: dict[str, int]
    """Rows left out, by reason."""
    missing_cells: dict[str, int]
    """By column, among rows that pass the filters."""
    missing_by_group: dict[str, dict[str, int]] | None = None
    """The same for each group."""
    method: str
    assumption: str | None = None
    notes: list[str] = Field(default_factory=list)
    """How answers were recoded."""


class DesignSummary(Record):
    clusters: int | None
    """All that were sampled in `strata`, with or without rows in the analysis."""
    strata: int | None
    """Those with rows in the analysis."""
    df: int | None
    """Design degrees of freedom, used by intervals and tests."""
    effective_n: float
    """Kish's effective sample size."""


class Matrix(AtLevel):
    names: list[str]
    values: list[list[float | None]]
    group: str | None = None

    @classmethod
    def of(cls, names: list[str], values: NDArray[Any], group: str | None) -> Self:
        """Checks the whole array at once, since a large model's matrices hold most of a result's numbers."""
        finite = np.isfinite(values)
        return cls(
            names=names,
            values=(
                values if finite.all() else np.where(finite, values.astype(object), np.array(None))
            ).tolist(),
            group=group,
        )


class Descriptive(Record):
    name: str
    group: str | None = None
    n: int
    mean: Number
    sd: Number
    min: Number = None
    max: Number = None
    skewness: Number = None
    kurtosis: Number = None
    """Excess kurtosis."""
    thresholds: list[Number] | None = None
    """For an ordinal item."""
    icc: Number = None
    """With `cluster`, the share of its variance that lies between clusters."""


class Factor(AtLevel):
    name: str
    group: str | None = None
    indicators: list[str]
    scaling_indicator: str | None
    omega: Number = None
    alpha: Number = None
    ave: Number = None
    weights: list[Number] | None = None
    """For `mom` and `croon`: the proxy's weights on the standardised items."""
    quality: Number = None
    """For `mom` and `croon`: the correlation of proxy and factor."""
    note: str | None = None


class ScoringTerm(ParameterName):
    value: Number


class Scoring(Record):
    """What one group's factor scores are made from, together with any `weights` of the factors."""

    group: str | None = None
    means: dict[str, Number]
    """Of the observed variables and the factors."""
    sds: dict[str, Number]
    """Of the observed variables."""
    responses: dict[str, list[Number]]
    """For an ordinal item, its response's mean in each category, less the overall mean."""
    terms: list[ScoringTerm]
    """The linear model: with products the measurement part, and for a ridge the slopes before the penalty."""
