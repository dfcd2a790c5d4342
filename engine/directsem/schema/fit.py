"""How well a model fits, and what would improve it."""

from typing import Literal

from pydantic import Field

from directsem.schema.base import Number, ParameterName, Record, Test
from directsem.schema.measures import Matrix


class Suggestion(ParameterName):
    """An omitted or fixed parameter that would explain misfit."""

    statistic: Number
    """Score statistic, on one degree of freedom, scaled as the test of fit is."""
    unadjusted: Number = None
    """The same before scaling, which is the modification index."""
    group: str | None = None
    p: Number
    change: Number
    """By how much the parameter is expected to change."""
    equivalent: list[str] = Field(default_factory=list)
    """Other additions that the data cannot tell apart from this one."""


class Indices(Record):
    rmsea: Number = None
    rmsea_lower: Number = None
    """The ends of a 90% interval."""
    rmsea_upper: Number = None
    cfi: Number = None
    tli: Number = None


class Convergence(Record):
    converged: bool
    iterations: int


class Quadrature(Record):
    """How `lms` integrated, and whether more nodes would change its result."""

    factors: list[str]
    """One for each dimension."""
    nodes: int
    """In each dimension."""
    checked_with: int
    change: Number
    """The most that `checked_with` nodes would move an estimate, in standard errors."""
    enough: bool


class LevelFit(Indices):
    """One level's share of the model's misfit."""

    level: int
    chi_square: Test
    srmr: Number


class OverallFit(Indices):
    """The model's fit by ML, or with ordinal items by DWLS.

    The indices are `robust` if `chi_square` is scaled.
    """

    scope: Literal["model", "measurement"]
    """With products of factors only the measurement part is tested."""
    estimator: str | None = None
    """Whose fit this is. Results from before release 0.3.0 have none, and rest on Browne's statistic."""
    method: str
    chi_square: Test
    unadjusted: Test | None = None
    """The plain statistic, where `chi_square` is scaled."""
    scaling_factor: Number = None
    between_imputations: Number = None
    """With imputations: what they add to the mean of the unscaled statistic. `scaling_factor` includes it."""
    baseline: Test | None = None
    plain: Indices | None = None
    """From the unscaled statistics."""
    scaled: Indices | None = None
    """From the scaled statistics: lavaan's `.scaled`."""
    robust: Indices | None = None
    """Estimates of what ML would give for complete, continuous data from this population: lavaan's
    `.robust`.
    """
    srmr: Number = None
    log_likelihood: Number = None
    """Given any exogenous observed predictors.

    Under `lms` it is the whole model's, as are `aic` and `bic`.
    """
    parameters: int | None = None
    """The count in `aic` and `bic`."""
    aic: Number = None
    bic: Number = None
    convergence: Convergence | None = None
    browne: Test | None = None
    """Browne's residual-based test, from the estimator's own values."""
    bollen_stine: Test | None = None
    hausman: Test | None = None
    """Joint test that the estimator's standardised paths equal those of this fit."""
    products: Test | None = None
    """Joint test that every product's coefficient is zero."""
    likelihood_ratio: Test | None = None
    """Under `lms`, the same by the likelihood ratio against the model without products."""
    structural: Test | None = None
    """Where `scope` is `measurement`: joint test of the paths that the model omits, fixes or ties."""
    squares: Test | None = None
    """Joint test of the squares that the model's interactions omit."""
    normal_factors: Test | None = None
    """Under `lms`: joint test that its products equal those of an estimator that does not assume
    normality.
    """
    quadrature: Quadrature | None = None
    levels: list[LevelFit] = Field(default_factory=list)
    """With two levels `srmr` is the sum of theirs, as in lavaan."""
    residuals: list[Matrix] = Field(default_factory=list)
    """Observed minus implied correlations."""
    note: str | None = None
