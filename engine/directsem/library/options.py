"""The library's keywords. `make generated` writes this file from the requests: do not edit it."""

from collections.abc import Mapping, Sequence
from typing import Literal, Required, TypedDict

from directsem.schema.model import Intercept, ModelSpec, Term
from directsem.schema.prepare import Prepare, RowFilter
from directsem.schema.request import (
    BollenStine,
    Bootstrap,
    Clusters,
    Cutoffs,
    Likert,
    MissingCells,
    NamedMethod,
    OwnOptions,
    Permutations,
    PowerTarget,
    ReplicateWeights,
    Ridge,
    SampleMoments,
    Shape,
    SmallSample,
)


class GroupTiesDict(TypedDict, total=False):
    group_equal: Sequence[
        Literal[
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
    ]
    """Parameters to hold equal across groups. `means`, `variances` and `covariances` are the factors'."""
    group_partial: list[str]
    """Exceptions to `group_equal`, such as `x3 ~ 1` or `f =~ x2`."""
    group_labels: Literal["equal", "separate"] | None
    """Whether a single label ties the groups, as in lavaan, or holds within each."""


class BootstrapDict(TypedDict, total=False):
    draws: int
    """Number of resamples."""
    interval: Literal["percentile", "bca", "basic", "normal"]
    """How intervals are made from the draws."""
    keep_draws: bool
    """Have the service store the draws, which it otherwise makes again from the seed for `draws.csv`."""


class RidgeDict(TypedDict, total=False):
    penalty: float | None
    """One penalty for every equation, instead of cross-validation."""
    grid: Sequence[float] | None
    """Penalties to try. The default is 0, 0.1, ..., 10."""
    folds: int | None
    """The default leaves one row out up to 200 rows, and takes ten seeded folds above."""


class SmallSampleDict(TypedDict, total=False):
    alpha: float
    """The error correction is cut by a further alpha / (N - 1) of itself."""
    pooling: float
    """A block's standardised loadings are drawn towards their common value, as if by this many more
    rows."""
    penalty: float
    """A ridge penalty on the standardised paths, on the scale of the `ridge` estimator's."""


class SampleMomentsDict(TypedDict, total=False):
    names: Required[list[str]]
    """The variables, in the order of the matrix."""
    covariance: Required[Sequence[Sequence[float]]]
    """The full covariance matrix, with divisor N - 1."""
    means: Sequence[float] | None
    """Without means there are no intercepts."""
    n: Required[int]
    """Sample size."""


class RowFilterDict(TypedDict, total=False):
    column: Required[str]
    """Any column of the data, under its new name if it is renamed."""
    op: Literal["==", "!=", "<", "<=", ">", ">=", "in", "not_in", "missing", "present"]
    """The comparison."""
    value: float | str | Sequence[float | str] | None
    """A number, a label or a date such as 2026-03-01; a list for `in` and `not_in`."""


class PrepareDict(TypedDict, total=False):
    rename: Mapping[str, str]
    """Old name to new name. The model and every other option use the new names."""
    missing_codes: Sequence[float | str] | Mapping[str, Sequence[float | str]]
    """Numbers or labels that mean no answer: one list for every column in use, or a list for each
    column."""
    split: Mapping[str, Sequence[float | str]]
    """A multiple-choice column with all its choices. `{"Q1": [1, 2]}` gives the 0/1 columns Q1_1 and
    Q1_2."""
    labels: Mapping[str, Mapping[str, float | str | None]] | Mapping[str, float | str | None]
    """Label to number, to another label, or to null: one map for all text columns, or one for each."""
    filters: Sequence[RowFilterDict | RowFilter]
    """Conditions that a row must all meet."""
    real_values: Sequence[float] | Mapping[str, Sequence[float]]
    """Numbers that look like missing codes but are answers: one list for all, or a list for each column."""
    reverse: list[str] | Mapping[str, tuple[float, float]]
    """Items to reverse: their names, or each name with the lowest and highest point of its scale."""
    reference: Mapping[str, float | str]
    """The reference level of a categorical predictor. It also makes number codes categorical."""


class ReplicateWeightsDict(TypedDict, total=False):
    columns: Required[list[str]]
    """One column for each replicate."""
    method: Literal["brr", "fay", "jk1", "jk2", "jkn", "sdr", "bootstrap"] | None
    """How the replicates were made, which sets the multiplier of their sum of squares."""
    rho: float | None
    """Fay's coefficient, needed for `fay` (PISA uses 0.5)."""
    scale: float | None
    """The multiplier of the sum of squares, in place of the method's."""
    scales: Sequence[float] | None
    """A further multiplier for each column's square. The stratified jackknife `jkn` needs them."""
    df: int | None
    """Degrees of freedom of tests and intervals. The default is the rank of the columns, less 1."""
    multipliers: bool
    """Whether the columns multiply `weights`. Otherwise they are full weights."""


class DataAnalysisDict(GroupTiesDict, total=False):
    model_type: Literal["sem", "growth", "lavaan"]
    """Which of lavaan's functions adds the default parameters.  `sem` is also its `cfa`; `lavaan` adds
    none."""
    scaling: Literal["marker", "variance", "effects"]
    """A factor's first loading is 1; or its variance is 1 (`std.lv`); or its loadings average 1."""
    orthogonal: bool
    """Factors covary only where the model says so."""
    parameterization: Literal["delta", "theta"]
    """For ordinal items: whether a response's variance or its error variance is 1."""
    center: bool | None
    """Whether variables are centred in products. Left out, they are, unless that would change the
    answer."""
    estimator: Literal["2sls", "ridge", "mom", "croon", "ml", "dwls", "lms"] | None
    """The default is `croon` where it can take the model, and otherwise `ml`, `dwls` or `lms`."""
    se: Literal["standard", "robust", "bootstrap", "jackknife", "replicate", "none"] | None
    """The default is `standard`; `bootstrap` for ridge; `robust` for `ml`, `dwls` and under a survey
    design."""
    bootstrap: BootstrapDict | Bootstrap | None
    """Giving this implies `"se": "bootstrap"`."""
    ridge: RidgeDict | Ridge | None
    intervals: Literal["debiased", "plain"] | None
    """For `2sls` and `ridge`.  By default an interval holds the estimate, and the interval from sums of
    items as instruments."""
    instruments: Literal["all", "overid1", "sums"] | Mapping[str, list[str]] | None
    """All that the model implies, one more than there are predictors, a few sums of items, or lists for
    the equations named."""
    variances: Literal["two_step", "iterated"] | None
    """For `2sls` and `ridge`: how variances and covariances are fitted. The default is `two_step`."""
    normal_factors: bool | None
    """For `mom` and `croon`: take the exogenous factors' higher moments from their correlations."""
    small_sample: SmallSampleDict | SmallSample | bool | None
    """For `croon`: apply Fuller's correction. `true` takes its default settings."""
    auxiliary: list[str] | None
    """For `ml`: columns that only inform the missing cells."""
    missing: Literal["auto", "listwise", "fiml", "two_stage", "available"]
    """`auto` is `fiml` under `ml`; else two-stage for continuous items, a linear model and enough rows;
    else listwise."""
    ordinal: list[str]
    """Columns to treat as ordered categories, by polychoric and polyserial correlations."""
    level: float
    """Coverage of intervals."""
    seed: int
    """The same request and seed give the same result."""
    moments: SampleMomentsDict | SampleMoments | None
    prepare: PrepareDict | Prepare
    weights: str | None
    """Column of sampling weights."""
    cluster: str | None
    """Column that names each row's cluster (primary sampling unit)."""
    strata: str | None
    """Column that names each row's stratum."""
    finite_population: str | None
    """Column with each stratum's number of clusters (without `cluster`, of rows) in the population."""
    replicate_weights: ReplicateWeightsDict | ReplicateWeights | None
    imputation: str | None
    """Column that numbers stacked imputed data sets. The original data, numbered 0, are left out."""
    plausible_values: Mapping[str, list[str]]
    """For a variable of the model, the columns of its plausible values.  Several variables pair up by
    position."""
    group: str | None
    """Column that splits the rows into groups, each with its own estimates."""
    group_order: list[str] | None
    """The groups' names in order, as lavaan's `group.label`."""
    probe: Mapping[str, Sequence[float]]
    """Values of a moderator at which to give simple slopes, in its own units (a factor's first
    indicator's)."""


class BollenStineDict(TypedDict, total=False):
    draws: int
    """Number of resamples."""


class CutoffsDict(TypedDict, total=False):
    draws: int
    """Samples for each level of misfit."""


class FitOptions(DataAnalysisDict, total=False):
    bollen_stine: BollenStineDict | BollenStine | None
    """Add a bootstrap test of overall fit, for small samples."""
    cutoffs: CutoffsDict | Cutoffs | None
    """Add cut-offs for the fit indices, simulated for this model and sample size."""
    wald: list[str]
    """Equalities among labels to test jointly, such as `a == b` and `c == 0`."""
    cases: bool
    """Whether to look for rows that stand out. None is ever removed."""
    extras: Sequence[Literal["covariance", "modification_indices"]]
    """Large parts of the result, which are otherwise left out."""


class MethodDict(TypedDict, total=False):
    estimator: Literal["2sls", "ridge", "mom", "croon", "ml", "dwls", "lms"] | None
    """The default is `croon` where it can take the model, and otherwise `ml`, `dwls` or `lms`."""
    se: Literal["standard", "robust", "bootstrap", "jackknife", "replicate", "none"] | None
    """The default is `standard`; `bootstrap` for ridge; `robust` for `ml`, `dwls` and under a survey
    design."""
    bootstrap: BootstrapDict | Bootstrap | None
    """Giving this implies `"se": "bootstrap"`."""
    ridge: RidgeDict | Ridge | None
    intervals: Literal["debiased", "plain"] | None
    """For `2sls` and `ridge`.  By default an interval holds the estimate, and the interval from sums of
    items as instruments."""
    instruments: Literal["all", "overid1", "sums"] | Mapping[str, list[str]] | None
    """All that the model implies, one more than there are predictors, a few sums of items, or lists for
    the equations named."""
    variances: Literal["two_step", "iterated"] | None
    """For `2sls` and `ridge`: how variances and covariances are fitted. The default is `two_step`."""
    normal_factors: bool | None
    """For `mom` and `croon`: take the exogenous factors' higher moments from their correlations."""
    small_sample: SmallSampleDict | SmallSample | bool | None
    """For `croon`: apply Fuller's correction. `true` takes its default settings."""
    auxiliary: list[str] | None
    """For `ml`: columns that only inform the missing cells."""


class NamedMethodDict(MethodDict, total=False):
    name: str | None
    """What the result calls it. The default is the estimator's name."""


class TermDict(TypedDict, total=False):
    name: Required[str]
    """A variable, or for a regression a product such as `trust:age`."""
    label: str | None
    """Parameters that share a label are equal, and `defined` can use it."""
    value: float | None
    """Fixes the coefficient."""
    free: bool
    """Frees a coefficient that is fixed by default, as `NA*` does."""


class InterceptDict(TypedDict, total=False):
    label: str | None
    value: float | None


class ModelSpecDict(TypedDict, total=False):
    factors: Mapping[str, Sequence[str | TermDict | Term]]
    """Each factor's indicators."""
    regressions: Mapping[str, Sequence[str | TermDict | Term]]
    """Each outcome's predictors."""
    covariances: Sequence[tuple[str, str | TermDict | Term]]
    """Pairs that covary; a variable paired with itself is its variance."""
    intercepts: Mapping[str, InterceptDict | Intercept]
    """Intercepts to label or fix."""
    defined: Mapping[str, str]
    """New parameters, as expressions in labels."""
    constraints: list[str]
    """Equalities and inequalities in labels, such as `a == b` or `a*b > 0`."""


class ModelOptionsDict(TypedDict, total=False):
    model_type: Literal["sem", "growth", "lavaan"]
    """Which of lavaan's functions adds the default parameters.  `sem` is also its `cfa`; `lavaan` adds
    none."""
    scaling: Literal["marker", "variance", "effects"]
    """A factor's first loading is 1; or its variance is 1 (`std.lv`); or its loadings average 1."""
    orthogonal: bool
    """Factors covary only where the model says so."""
    parameterization: Literal["delta", "theta"]
    """For ordinal items: whether a response's variance or its error variance is 1."""
    center: bool | None
    """Whether variables are centred in products. Left out, they are, unless that would change the
    answer."""


class OwnOptionsDict(ModelOptionsDict, total=False):
    group_equal: Sequence[
        Literal[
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
    ]
    group_partial: list[str]


class CompareOptions(DataAnalysisDict, total=False):
    estimators: Sequence[
        Literal["2sls", "ridge", "mom", "croon", "ml", "dwls", "lms"] | NamedMethodDict | NamedMethod
    ]
    models: Mapping[str, str | ModelSpecDict | ModelSpec]
    """Models by name, in place of `model` and `estimators`."""
    model_options: Mapping[str, OwnOptionsDict | OwnOptions]
    """Options that differ between the `models`, by their names."""


class PermutationsDict(TypedDict, total=False):
    draws: int
    """Number of times that the rows are dealt to the groups."""


class InvarianceOptions(DataAnalysisDict, total=False):
    waves: Sequence[list[str]]
    """For each construct, its factors in order of time. Their items match by position."""
    permutations: PermutationsDict | Permutations | None
    """Add a permutation test of each step, across groups."""


class ShapeDict(TypedDict, total=False):
    skewness: float
    kurtosis: float | None
    """Left out, it is that of a gamma distribution with this skewness."""


class LikertDict(TypedDict, total=False):
    categories: int | None
    """Equally wide categories over five standard deviations."""
    thresholds: Sequence[float] | None
    """Cut points, in standard deviations from the item's mean. With groups, those of the first."""


class MissingCellsDict(TypedDict, total=False):
    rate: Required[float | Mapping[str, float]]
    """Share of cells removed: from every item, or from each variable named."""
    depends_on: str | None
    """A variable that stays complete; cells go missing more often where it is high."""


class ClustersDict(TypedDict, total=False):
    size: Required[int]
    """Rows in each. The last ones are smaller if `n` is no multiple of it."""
    icc: float | None
    """The share of every variable's variance that lies between clusters.  A population with `level:`
    blocks needs it only if it is `standardized`."""


class PowerTargetDict(TypedDict, total=False):
    parameter: Required[str]
    """Such as `C ~ A:B`; a label; or a class of `group_equal`, for the test that it is equal."""
    power: float


class StudyOptions(GroupTiesDict, total=False):
    model_type: Literal["sem", "growth", "lavaan"]
    """Which of lavaan's functions adds the default parameters.  `sem` is also its `cfa`; `lavaan` adds
    none."""
    scaling: Literal["marker", "variance", "effects"]
    """A factor's first loading is 1; or its variance is 1 (`std.lv`); or its loadings average 1."""
    orthogonal: bool
    """Factors covary only where the model says so."""
    parameterization: Literal["delta", "theta"]
    """For ordinal items: whether a response's variance or its error variance is 1."""
    center: bool | None
    """Whether variables are centred in products. Left out, they are, unless that would change the
    answer."""
    estimator: Literal["2sls", "ridge", "mom", "croon", "ml", "dwls", "lms"] | None
    """The default is `croon` where it can take the model, and otherwise `ml`, `dwls` or `lms`."""
    se: Literal["standard", "robust", "bootstrap", "jackknife", "replicate", "none"] | None
    """The default is `standard`; `bootstrap` for ridge; `robust` for `ml`, `dwls` and under a survey
    design."""
    bootstrap: BootstrapDict | Bootstrap | None
    """Giving this implies `"se": "bootstrap"`."""
    ridge: RidgeDict | Ridge | None
    intervals: Literal["debiased", "plain"] | None
    """For `2sls` and `ridge`.  By default an interval holds the estimate, and the interval from sums of
    items as instruments."""
    instruments: Literal["all", "overid1", "sums"] | Mapping[str, list[str]] | None
    """All that the model implies, one more than there are predictors, a few sums of items, or lists for
    the equations named."""
    variances: Literal["two_step", "iterated"] | None
    """For `2sls` and `ridge`: how variances and covariances are fitted. The default is `two_step`."""
    normal_factors: bool | None
    """For `mom` and `croon`: take the exogenous factors' higher moments from their correlations."""
    small_sample: SmallSampleDict | SmallSample | bool | None
    """For `croon`: apply Fuller's correction. `true` takes its default settings."""
    auxiliary: list[str] | None
    """For `ml`: columns that only inform the missing cells."""
    missing: Literal["auto", "listwise", "fiml", "two_stage", "available"]
    """`auto` is `fiml` under `ml`; else two-stage for continuous items, a linear model and enough rows;
    else listwise."""
    ordinal: list[str]
    """Columns to treat as ordered categories, by polychoric and polyserial correlations."""
    level: float
    """Coverage of intervals."""
    seed: int
    """The same request and seed give the same result."""
    caveats: Sequence[str]
    """Shown among the result's warnings.  A study made from a fit says here what of that fit it does not
    simulate."""
    model: str | ModelSpecDict | ModelSpec | None
    """The model to fit. The default is the population's, with its values freed."""
    n: Sequence[int]
    """Sample sizes, over all groups and clusters. With `target` they may be left out."""
    replications: int
    """Samples for each size."""
    estimators: Sequence[
        Literal["2sls", "ridge", "mom", "croon", "ml", "dwls", "lms"] | NamedMethodDict | NamedMethod
    ]
    standardized: bool | None
    """Derive error variances so that every variable has variance 1, and report on that scale.  Left out,
    it is false, but a population whose values could be meant either way is refused."""
    distribution: ShapeDict | Shape | None
    """The default is normal."""
    likert: LikertDict | Likert | None
    missing_cells: MissingCellsDict | MissingCells | None
    clusters: ClustersDict | Clusters | None
    groups: Mapping[str, float]
    """Each group's name and relative size. Left out, a population with groups has them equally large."""
    target: PowerTargetDict | PowerTarget | None


class CheckOptions(TypedDict, total=False):
    model_type: Literal["sem", "growth", "lavaan"]
    """Which of lavaan's functions adds the default parameters.  `sem` is also its `cfa`; `lavaan` adds
    none."""
    scaling: Literal["marker", "variance", "effects"]
    """A factor's first loading is 1; or its variance is 1 (`std.lv`); or its loadings average 1."""
    orthogonal: bool
    """Factors covary only where the model says so."""
    parameterization: Literal["delta", "theta"]
    """For ordinal items: whether a response's variance or its error variance is 1."""
    center: bool | None
    """Whether variables are centred in products. Left out, they are, unless that would change the
    answer."""


class ReadOptions(TypedDict, total=False):
    sheet: str | None
    """A workbook's sheet, by name or by position from 1."""
    header_row: int | None
    """The row that holds the column names, from 1. With 0 the columns are named V1, V2 and so on."""
    separator: Literal["comma", "semicolon", "tab", "pipe", "space"] | None
    """What separates the cells of a text file."""
    decimal: Literal[".", ","] | None
    """The decimal mark of numbers written as text."""
    encoding: str | None
    """The character encoding, such as `cp1251` or `shift_jis`, if it is not Unicode or Windows-1252."""
    keep_identifying: bool
    """Keep IP addresses, names, e-mail addresses and coordinates."""
    keep_previews: bool
    """Keep the responses that Qualtrics marks as preview, test or spam."""
