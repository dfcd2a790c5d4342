"""Test statistics as results."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from directsem.inference.uncertainty import Uncertainty
from directsem.numerics import stacks
from directsem.numerics.stacks import Array
from directsem.schema.base import Test

NO_DEGREES_OF_FREEDOM = "The model has no degrees of freedom, so it cannot be tested."


def chi_square(statistic: float, df: float, note: str | None = None) -> Test:
    if not np.isfinite(statistic):
        return Test(
            df=df, note="The statistic cannot be computed, because a matrix that it needs is singular."
        )
    statistic = max(float(statistic), 0.0)
    return Test(statistic=statistic, df=df, p=float(special.chdtrc(df, statistic)), note=note)


def wald(statistic: float, df: int, design_df: int | None) -> Test:
    """Under a survey design, the adjusted Wald F of Korn and Graubard."""
    if design_df is None or not np.isfinite(statistic):
        return chi_square(statistic, df)
    spare = design_df - df + 1
    if spare < 1:
        return Test(
            df=df, note=f"The design has {design_df} degrees of freedom, too few to test {df} restrictions."
        )
    f = max(float(statistic), 0.0) * spare / (design_df * df)
    return Test(statistic=f, df=df, df2=spare, p=float(special.fdtrc(df, spare, f)))


def joint_test(values: Array, covariance: Array, design_df: int | None) -> Test:
    """That all `values` are zero. Those that repeat others, under equality constraints, count once."""
    if not (np.isfinite(values).all() and np.isfinite(covariance).all()):
        return Test(note="Some of the estimates have no standard error.")
    scale = np.sqrt(np.diag(covariance))
    scale[scale == 0] = 1.0
    roots, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
    kept = roots > stacks.RANK_TOLERANCE
    if design_df is not None and design_df < len(values):
        return wald(0.0, len(values), design_df)
    if not kept.any():
        return Test(note="There is nothing to test.")
    return wald(
        float(((values / scale @ vectors[:, kept]) ** 2 / roots[kept]).sum()), int(kept.sum()), design_df
    )


def imputation_df(df: float, count: int, increase: float) -> float:
    """The denominator's degrees of freedom for a relative `increase` in variance (Li, Raghunathan and Rubin
    1991).
    """
    t, inverse = df * (count - 1), 1 / max(increase, 1e-6)
    return (
        4 + (t - 4) * (1 + (1 - 2 / t) * inverse) ** 2 if t > 4 else t * (1 + 1 / df) * (1 + inverse) ** 2 / 2
    )


def contrast_test(gaps: Array, contrast: Array, index: Array, uncertainty: Uncertainty) -> Test:
    """That `gaps` are zero, which move as `contrast` times the estimates at `index`.

    With imputations it is D₁ = g'W⁻¹g / k (1 + r), where r is the mean of (1 + 1/m) B over W.
    """
    total = contrast @ uncertainty.covariance(index) @ contrast.T
    if not (pooled := uncertainty.between):
        return joint_test(gaps, total, uncertainty.df)
    root = contrast @ np.where(index[:, None] >= 0, pooled.root[0, index], 0.0)
    tests = [joint_test(each, total - root @ root.T, None) for each in (gaps, *root.T)]
    statistic, df = tests[0].statistic, int(tests[0].df or 0)
    if statistic is None:
        return tests[0]
    increase = sum(test.statistic or 0.0 for test in tests[1:]) / df
    complete = wald(statistic / (1 + increase), df, int(pooled.complete_df))
    if complete.statistic is None or not complete.df2:
        return complete
    df2 = 1 / (1 / imputation_df(df, len(root.T), increase) + 1 / complete.df2)
    return Test(statistic=complete.statistic, df=df, df2=df2, p=special.fdtrc(df, df2, complete.statistic))


def add_holm(tests: Sequence[Test]) -> None:
    ranked = sorted((test for test in tests if test.p is not None), key=lambda test: test.p or 0.0)
    highest = 0.0
    for rank, test in enumerate(ranked):
        test.p_holm = highest = max(highest, min(1.0, (len(ranked) - rank) * (test.p or 0.0)))
