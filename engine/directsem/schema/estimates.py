"""Estimates, with their errors and intervals."""

from typing import Literal

from directsem.schema.base import Number, ParameterName, Record, Test
from directsem.schema.measures import AtLevel


class Estimate(Record):
    est: Number = None
    se: Number = None
    est_debiased: Number = None
    """The companion fit's estimate. Where it is given, the interval is that fit's, widened to hold `est`."""
    se_debiased: Number = None
    z: Number = None
    p: Number = None
    """From the interval's own method: it is below 1 - `level` exactly when the interval excludes 0."""
    ci_lower: Number = None
    ci_upper: Number = None
    df: Number = None
    """With imputations: Barnard and Rubin's degrees of freedom."""
    fmi: Number = None
    """With imputations: the fraction of missing information."""
    note: str | None = None


class StandardizedEstimate(Estimate):
    std: Number = None
    """Fully standardised."""
    std_se: Number = None
    std_ci_lower: Number = None
    std_ci_upper: Number = None
    std_p: Number = None
    """The p that goes with the standardised interval."""


class Parameter(StandardizedEstimate, AtLevel, ParameterName):
    """A row of the parameter table, with lavaan's names, scales and origins."""

    label: str | None = None
    group: str | None = None
    free: bool = True
    sign_crossing: Number = None
    """Share of bootstrap draws on the other side of zero from `est`."""


class Effect(StandardizedEstimate, AtLevel):
    kind: Literal["direct", "indirect", "total"]
    source: str
    target: str
    group: str | None = None


class RSquared(AtLevel):
    name: str
    group: str | None = None
    value: Number


class Difference(Estimate, AtLevel, ParameterName):
    """`second` minus `first`: two groups, or two estimators."""

    first: str
    second: str
    group: str | None = None


class Groups(Record):
    n: dict[str, int]
    differences: list[Difference]
    """Of unstandardised values, each group against the first (every pair, up to four groups)."""
    equality: Test | None = None
    """Wald test of the `group_equal` constraints."""


class BootstrapSummary(Record):
    draws: int
    used: int
    failed: dict[str, int]
    """Draws without a value, by reason."""
    improper: int
    """Draws with an improper value. They stay among those used."""
    interval: str
    p_from: Literal["interval", "wald"] = "wald"
    """What p-values, bands and Johnson-Neyman bounds come from. Results of release 0.2.0 have `wald`."""


class ComparedParameter(AtLevel, ParameterName):
    label: str | None = None
    group: str | None = None
    estimates: dict[str, StandardizedEstimate]
    """By estimator."""
    differences: list[Difference]
    """Of `est`: each estimator against the first (every pair, up to four estimators)."""
