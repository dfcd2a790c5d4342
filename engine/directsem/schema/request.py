"""What a job asks for. An option left out takes a default that depends on the model and the data."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from directsem.schema.base import Strict
from directsem.schema.model import ModelSpec
from directsem.schema.prepare import Prepare

EstimatorName = Annotated[str, Field(json_schema_extra={"format": "estimator"})]
"""A key of the registry, which lies above this layer."""
ErrorType = Literal["standard", "robust", "bootstrap", "jackknife", "replicate", "none"]
IntervalType = Literal["percentile", "bca", "basic", "normal"]
GroupClass = Literal[
    "loadings",
    "intercepts",
    "regressions",
    "thresholds",
    "residuals",
    "residual_covariances",
    "means",
    "variances",
    "covariances",
]
Penalty = Annotated[float, Field(ge=0, le=1e12)]


class Bootstrap(Strict):
    """Settings for `"se": "bootstrap"`."""

    draws: int = Field(1000, ge=2)
    """Number of resamples."""
    interval: IntervalType = "percentile"
    """How intervals are made from the draws."""
    keep_draws: bool = False
    """Have the service store the draws, which it otherwise makes again from the seed for `draws.csv`."""


class Ridge(Strict):
    """Settings for the `ridge` estimator."""

    penalty: Penalty | None = None
    """One penalty for every equation, instead of cross-validation."""
    grid: list[Penalty] | None = Field(None, min_length=1, max_length=2000)
    """Penalties to try. The default is 0, 0.1, ..., 10."""
    folds: int | None = Field(None, ge=2, le=5000)
    """The default leaves one row out up to 200 rows, and takes ten seeded folds above."""


class SmallSample(Strict):
    """Fuller's correction for `croon`, which keeps the latent moments positive definite."""

    alpha: float = Field(4.0, ge=0, le=1000)
    """The error correction is cut by a further alpha / (N - 1) of itself."""
    pooling: float = Field(30.0, ge=0, le=1e6)
    """A block's standardised loadings are drawn towards their common value, as if by this many more rows."""
    penalty: Penalty = 0.0
    """A ridge penalty on the standardised paths, on the scale of the `ridge` estimator's."""


class BollenStine(Strict):
    """Settings for the bootstrap test of overall fit."""

    draws: int = Field(1000, ge=2)
    """Number of resamples."""


class Permutations(Strict):
    """Settings for the permutation tests of invariance."""

    draws: int = Field(1000, ge=20)
    """Number of times that the rows are dealt to the groups."""


class Cutoffs(Strict):
    """Settings for simulated cut-offs of CFI, RMSEA and SRMR."""

    draws: int = Field(500, ge=100)
    """Samples for each level of misfit."""


class ReplicateWeights(Strict):
    """Replicate weights that a survey's producer supplies."""

    columns: list[str] = Field(min_length=2)
    """One column for each replicate."""
    method: Literal["brr", "fay", "jk1", "jk2", "jkn", "sdr", "bootstrap"] | None = None
    """How the replicates were made, which sets the multiplier of their sum of squares."""
    rho: float | None = Field(None, ge=0, lt=1)
    """Fay's coefficient, needed for `fay` (PISA uses 0.5)."""
    scale: float | None = Field(None, gt=0, le=1e12)
    """The multiplier of the sum of squares, in place of the method's."""
    scales: list[Annotated[float, Field(ge=0, le=1e12)]] | None = None
    """A further multiplier for each column's square. The stratified jackknife `jkn` needs them."""
    df: int | None = Field(None, ge=1, le=10**9)
    """Degrees of freedom of tests and intervals. The default is the rank of the columns, less 1."""
    multipliers: bool = False
    """Whether the columns multiply `weights`. Otherwise they are full weights."""


class SampleMoments(Strict):
    """Summary statistics, given instead of rows."""

    names: list[str]
    """The variables, in the order of the matrix."""
    covariance: list[list[float]]
    """The full covariance matrix, with divisor N - 1."""
    means: list[float] | None = None
    """Without means there are no intercepts."""
    n: int = Field(ge=2, le=10**12)
    """Sample size."""


class Method(Strict):
    """An estimator and its options."""

    estimator: EstimatorName | None = None
    """The default is `croon` where it can take the model, and otherwise `ml`, `dwls` or `lms`."""
    se: ErrorType | None = None
    """The default is `standard`; `bootstrap` for ridge; `robust` for `ml`, `dwls` and under a survey
    design.
    """
    bootstrap: Bootstrap | None = None
    """Giving this implies `"se": "bootstrap"`."""
    ridge: Ridge | None = None
    intervals: Literal["debiased", "plain"] | None = None
    """For `2sls` and `ridge`.

    By default an interval holds the estimate, and the interval from sums of items as instruments.
    """
    instruments: Literal["all", "overid1", "sums"] | dict[str, list[str]] | None = None
    """All that the model implies, one more than there are predictors, a few sums of items, or lists for the
    equations named.
    """
    variances: Literal["two_step", "iterated"] | None = None
    """For `2sls` and `ridge`: how variances and covariances are fitted. The default is `two_step`."""
    normal_factors: bool | None = None
    """For `mom` and `croon`: take the exogenous factors' higher moments from their correlations."""
    small_sample: SmallSample | bool | None = None
    """For `croon`: apply Fuller's correction. `true` takes its default settings."""
    auxiliary: list[str] | None = Field(None, min_length=1, max_length=50)
    """For `ml`: columns that only inform the missing cells."""


class NamedMethod(Method):
    """One of several estimators in a comparison or a study."""

    name: str | None = Field(None, min_length=1, max_length=100)
    """What the result calls it. The default is the estimator's name."""


class ModelOptions(Strict):
    """What decides a model's meaning, beside its text."""

    model_type: Literal["sem", "growth", "lavaan"] = "sem"
    """Which of lavaan's functions adds the default parameters.

    `sem` is also its `cfa`; `lavaan` adds none.
    """
    scaling: Literal["marker", "variance", "effects"] = "marker"
    """A factor's first loading is 1; or its variance is 1 (`std.lv`); or its loadings average 1."""
    orthogonal: bool = False
    """Factors covary only where the model says so."""
    parameterization: Literal["delta", "theta"] = "delta"
    """For ordinal items: whether a response's variance or its error variance is 1."""
    center: bool | None = None
    """Whether variables are centred in products. Left out, they are, unless that would change the answer."""


class Analysis(Method, ModelOptions):
    """What every kind of job has."""

    missing: Literal["auto", "listwise", "fiml", "two_stage", "available"] = "auto"
    """`auto` is `fiml` under `ml`; else two-stage for continuous items, a linear model and enough rows; else
    listwise.
    """
    ordinal: list[str] = Field(default_factory=list)
    """Columns to treat as ordered categories, by polychoric and polyserial correlations."""
    level: float = Field(0.95, ge=0.5, le=0.9999)
    """Coverage of intervals."""
    seed: int = Field(1, ge=0, lt=2**63)
    """The same request and seed give the same result."""


class GroupTies(Strict):
    group_equal: list[GroupClass] = Field(default_factory=list)
    """Parameters to hold equal across groups. `means`, `variances` and `covariances` are the factors'."""
    group_partial: list[str] = Field(default_factory=list, max_length=1000)
    """Exceptions to `group_equal`, such as `x3 ~ 1` or `f =~ x2`."""
    group_labels: Literal["equal", "separate"] | None = None
    """Whether a single label ties the groups, as in lavaan, or holds within each."""


class DataAnalysis(GroupTies, Analysis):
    """A model fitted to data."""

    model: str | ModelSpec
    """lavaan syntax, or the same as JSON."""
    moments: SampleMoments | None = None
    prepare: Prepare = Field(default_factory=Prepare)
    weights: str | None = None
    """Column of sampling weights."""
    cluster: str | None = None
    """Column that names each row's cluster (primary sampling unit)."""
    strata: str | None = None
    """Column that names each row's stratum."""
    finite_population: str | None = None
    """Column with each stratum's number of clusters (without `cluster`, of rows) in the population."""
    replicate_weights: ReplicateWeights | None = None
    imputation: str | None = None
    """Column that numbers stacked imputed data sets. The original data, numbered 0, are left out."""
    plausible_values: dict[str, Annotated[list[str], Field(min_length=2, max_length=1000)]] = Field(
        default_factory=dict
    )
    """For a variable of the model, the columns of its plausible values.

    Several variables pair up by position.
    """
    group: str | None = None
    """Column that splits the rows into groups, each with its own estimates."""
    group_order: list[str] | None = None
    """The groups' names in order, as lavaan's `group.label`."""
    probe: dict[str, Annotated[list[float], Field(min_length=1, max_length=20)]] = Field(default_factory=dict)
    """Values of a moderator at which to give simple slopes, in its own units (a factor's first indicator's).
    """


class FitRequest(DataAnalysis):
    """Fit one model with one estimator."""

    kind: Literal["fit"] = "fit"
    bollen_stine: BollenStine | None = None
    """Add a bootstrap test of overall fit, for small samples."""
    cutoffs: Cutoffs | None = None
    """Add cut-offs for the fit indices, simulated for this model and sample size."""
    wald: list[str] = Field(default_factory=list, max_length=200)
    """Equalities among labels to test jointly, such as `a == b` and `c == 0`."""
    cases: bool = True
    """Whether to look for rows that stand out. None is ever removed."""
    extras: list[Literal["covariance", "modification_indices"]] = Field(default_factory=list)
    """Large parts of the result, which are otherwise left out."""


class OwnOptions(ModelOptions):
    """Options of one model in a comparison, in place of the request's."""

    group_equal: list[GroupClass] = Field(default_factory=list)
    group_partial: list[str] = Field(default_factory=list, max_length=1000)


class CompareRequest(DataAnalysis):
    """Compare several estimators of one model, or several models, on the same rows."""

    kind: Literal["compare"] = "compare"
    model: str | ModelSpec = ""
    """lavaan syntax, or the same as JSON. It goes with `estimators`."""
    estimators: list[EstimatorName | NamedMethod] = Field(default_factory=list, min_length=2, max_length=8)
    models: dict[Annotated[str, Field(min_length=1, max_length=100)], str | ModelSpec] = Field(
        default_factory=dict, min_length=2, max_length=8
    )
    """Models by name, in place of `model` and `estimators`."""
    model_options: dict[str, OwnOptions] = Field(default_factory=dict)
    """Options that differ between the `models`, by their names."""

    @model_validator(mode="after")
    def _compares_one_thing(self) -> Self:
        given = self.model_fields_set & {"model", "estimators", "models"}
        if given not in ({"models"}, {"model", "estimators"}):
            raise ValueError("Give either 'models', or 'model' with 'estimators'")
        if unknown := sorted(self.model_options.keys() - self.models.keys()):
            raise ValueError(f"'model_options' names '{unknown[0]}', which is not among 'models'")
        return self


class InvarianceRequest(DataAnalysis):
    """Test whether a scale measures alike across groups or waves."""

    kind: Literal["invariance"] = "invariance"
    waves: list[Annotated[list[str], Field(min_length=2)]] = Field(default_factory=list, max_length=100)
    """For each construct, its factors in order of time. Their items match by position."""
    permutations: Permutations | None = None
    """Add a permutation test of each step, across groups."""


class Shape(Strict):
    """Skewness and excess kurtosis of every independent source of variation in a population."""

    skewness: float = Field(0, ge=-5, le=5)
    kurtosis: float | None = Field(None, ge=-1.1, le=50)
    """Left out, it is that of a gamma distribution with this skewness."""


class Likert(Strict):
    """Cuts simulated items into categories coded from 1."""

    categories: int | None = Field(None, ge=2, le=12)
    """Equally wide categories over five standard deviations."""
    thresholds: list[float] | None = Field(None, min_length=1, max_length=11)
    """Cut points, in standard deviations from the item's mean. With groups, those of the first."""


Rate = Annotated[float, Field(gt=0, le=0.8)]


class MissingCells(Strict):
    """Removes cells from simulated items."""

    rate: Rate | dict[str, Rate]
    """Share of cells removed: from every item, or from each variable named."""
    depends_on: str | None = None
    """A variable that stays complete; cells go missing more often where it is high."""


class Clusters(Strict):
    """Puts simulated rows into clusters, such as schools."""

    size: int = Field(ge=2, le=100_000)
    """Rows in each. The last ones are smaller if `n` is no multiple of it."""
    icc: float | None = Field(None, ge=0, lt=1)
    """The share of every variable's variance that lies between clusters.

    A population with `level:` blocks needs it only if it is `standardized`.
    """


class PowerTarget(Strict):
    """Asks for the sample size at which one parameter's test reaches a power."""

    parameter: str
    """Such as `C ~ A:B`; a label; or a class of `group_equal`, for the test that it is equal."""
    power: float = Field(0.8, ge=0.2, le=0.99)


class StudyRequest(GroupTies, Analysis):
    """Fit many simulated samples."""

    kind: Literal["simulate"] = "simulate"
    population: str | ModelSpec
    """A model with a value on every loading and path."""
    caveats: list[Annotated[str, Field(max_length=1000)]] = Field(default_factory=list, max_length=20)
    """Shown among the result's warnings.

    A study made from a fit says here what of that fit it does not simulate.
    """
    model: str | ModelSpec | None = None
    """The model to fit. The default is the population's, with its values freed."""
    n: list[Annotated[int, Field(ge=3, le=2_000_000)]] = Field(default_factory=list, max_length=50)
    """Sample sizes, over all groups and clusters. With `target` they may be left out."""
    replications: int = Field(500, ge=2)
    """Samples for each size."""
    estimators: list[EstimatorName | NamedMethod] = Field(default_factory=list, max_length=8)
    standardized: bool | None = None
    """Derive error variances so that every variable has variance 1, and report on that scale.

    Left out, it is false, but a population whose values could be meant either way is refused.
    """
    distribution: Shape | None = None
    """The default is normal."""
    likert: Likert | None = None
    missing_cells: MissingCells | None = None
    clusters: Clusters | None = None
    groups: dict[str, Annotated[float, Field(gt=0)]] = Field(default_factory=dict, max_length=100)
    """Each group's name and relative size. Left out, a population with groups has them equally large."""
    target: PowerTarget | None = None


Request = FitRequest | CompareRequest | InvarianceRequest | StudyRequest


def keeps_draws(request: Request) -> bool:
    methods = [request, *getattr(request, "estimators", ())]
    return any((given := getattr(method, "bootstrap", None)) and given.keep_draws for method in methods)
