"""The result of each kind of job."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from directsem.schema.base import Notice, Number, Record, Test, arranged
from directsem.schema.cases import Case
from directsem.schema.cutoffs import SimulatedCutoffs
from directsem.schema.equations import Equation
from directsem.schema.estimates import (
    BootstrapSummary,
    ComparedParameter,
    Effect,
    Groups,
    Parameter,
    RSquared,
)
from directsem.schema.fit import OverallFit, Suggestion
from directsem.schema.invariance import ItemTest, LatentMean
from directsem.schema.measures import Descriptive, DesignSummary, Factor, Matrix, Rows, Scoring
from directsem.schema.probes import ConditionalEffect, Probe
from directsem.schema.steps import ModelPair, Step
from directsem.schema.studies import PopulationValue, SampleSize, StudyRow


class Outcome(Record):
    options: dict[str, Any]
    """The request's options with every default resolved."""
    versions: dict[str, str]
    warnings: Annotated[list[Notice], AfterValidator(arranged)]
    """The gravest first, with repeats merged."""


class FitResult(Outcome):
    kind: Literal["fit"] = "fit"
    estimator: str
    estimator_reason: str | None = None
    """Why it was chosen, if the request named none."""
    n: int
    model: str
    """The model as lavaan syntax."""
    rows: Rows
    design: DesignSummary | None = None
    parameters: list[Parameter]
    r2: list[RSquared]
    equations: list[Equation] = Field(default_factory=list)
    bootstrap: BootstrapSummary | None = None
    fit: OverallFit
    suggestions: list[Suggestion] = Field(default_factory=list)
    """Ranked, when a test rejects."""
    factors: list[Factor]
    factor_correlations: list[Matrix]
    htmt: list[Matrix]
    effects: list[Effect]
    probes: list[Probe] = Field(default_factory=list)
    conditional_effects: list[ConditionalEffect] = Field(default_factory=list)
    """Each route of a mediation, and effects at several values of their moderators."""
    imputations: int | None = None
    """How many data sets were pooled."""
    groups: Groups | None = None
    descriptives: list[Descriptive]
    correlations: list[Matrix]
    scoring: list[Scoring] = Field(default_factory=list)
    wald: Test | None = None
    """The joint test of the request's `wald`."""
    cutoffs: SimulatedCutoffs | None = None
    cases: list[Case] = Field(default_factory=list)
    """The rows that stand out, worst first, up to 100."""
    covariance: list[list[Number]] | None = None
    """If among `extras`: the covariance matrix of `est`, with a row and column for each of `parameters`."""
    modification_indices: list[Suggestion] | None = None
    """If among `extras`: every addition that the model's ML or DWLS fit could identify.

    Two levels have none.
    """


class CompareResult(Outcome):
    kind: Literal["compare"] = "compare"
    estimators: list[str]
    n: int
    model: str
    parameters: list[ComparedParameter]
    fits: dict[str, FitResult]
    """By estimator, or in a comparison of models, by model."""
    steps: list[Step] = Field(default_factory=list)
    """In a comparison of models: each one, by its degrees of freedom."""
    pairs: list[ModelPair] = Field(default_factory=list)


class InvarianceResult(Outcome):
    kind: Literal["invariance"] = "invariance"
    estimator: str
    n: int
    model: str
    rows: Rows
    groups: dict[str, int] | None = None
    """The rows of each. The first is the reference."""
    steps: list[Step]
    items: list[ItemTest]
    """Worst first."""
    group_partial: list[str]
    """The request's, and then what would free the equalities that fail. No step uses those."""
    partial: Step | None = None
    """The scalar model with them freed, against the configural one."""
    means: list[LatentMean]


def named_fits(result: FitResult | CompareResult) -> dict[str, FitResult]:
    """Each fit, by the prefix that the names of its exported columns take."""
    return (
        {"": result} if isinstance(result, FitResult) else {f"{n}: ": fit for n, fit in result.fits.items()}
    )


class StudyResult(Outcome):
    kind: Literal["simulate"] = "simulate"
    estimators: list[str]
    n: list[int]
    replications: int
    population: str
    model: str
    population_values: list[PopulationValue] = Field(default_factory=list)
    summary: list[StudyRow]
    sample_size: list[SampleSize] = Field(default_factory=list)


Result = Annotated[FitResult | CompareResult | InvarianceResult | StudyResult, Field(discriminator="kind")]
