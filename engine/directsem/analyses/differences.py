"""The chi-square difference test of two nested models, in the form that is valid for their estimator."""

import numpy as np

from directsem.analyses.assessed import Assessed
from directsem.analyses.surface import Surface
from directsem.diagnostics.hypotheses import chi_square
from directsem.diagnostics.pooled_tests import pooled_chi_square
from directsem.estimators.likelihood.corrections import scaled_and_shifted
from directsem.estimators.likelihood.dwls import DiagonallyWeighted
from directsem.estimators.likelihood.levels import TwoLevelML
from directsem.estimators.likelihood.ml import MaximumLikelihood
from directsem.numerics.stacks import Array
from directsem.schema.base import Test
from directsem.schema.fit import OverallFit
from directsem.schema.steps import Step

_SAME_MODEL = "It adds no restriction, so there is nothing to test."
_OPTIMIZER_ERROR = 1e-3


def difference_scaling(df: int, scaling: float, general_df: int, general_scaling: float) -> float:
    """c = (df₀ c₀ - df₁ c₁) / (df₀ - df₁), which divides T₀ - T₁ (Satorra and Bentler 2001)."""
    return (df * scaling - general_df * general_scaling) / (df - general_df)


def restriction_traces(restrictions: Array, inverse: Array, scores: Array) -> tuple[float, float]:
    """tr M and tr M² for M = (A P A')⁻¹ A P B P A' (Satorra 2000).

    `restrictions` A is (df, k). `inverse` P is the general model's inverse information, and `scores` B the
    covariance of its scores, both (k, k).
    """
    spread = restrictions @ inverse
    ratio = np.linalg.solve(spread @ restrictions.T, spread @ scores @ spread.T)
    return float(ratio.trace()), float(np.vdot(ratio, ratio.T))


def _traces(restricted: Assessed, general: Assessed, df: int) -> tuple[float, float]:
    """A spans the general model's directions that the restricted one's Jacobian does not reach."""
    wide, narrow = Surface(general.estimator), Surface(restricted.estimator)
    within = np.linalg.lstsq(wide.jacobian, narrow.jacobian)[0]
    restrictions = (wide.directions @ np.linalg.svd(within)[0][:, -df:]).T
    own = general.estimator
    inverse = (
        own.inverse_hessian if isinstance(own, MaximumLikelihood | TwoLevelML) else own.inverse_information
    )
    inverse = inverse[..., 0] / general.sample.n
    return restriction_traces(
        restrictions, inverse, general.basis.T @ general.score_covariance @ general.basis
    )


def difference_test(restricted: Assessed, general: Assessed) -> Test:
    """`restricted` is nested in `general`, and both are fitted to the same rows."""
    df, rise = restricted.df - general.df, restricted.statistic - general.statistic
    if df <= 0:
        return Test(df=0, note=_SAME_MODEL)
    if np.isnan(rise):
        return Test(df=df, note=restricted.overall.chi_square.note)
    if rise < -_OPTIMIZER_ERROR:
        return Test(df=df, note="The restricted model fits better, so the other missed its best solution.")
    trace, square, note = _moments(restricted, general, df)
    added = [each.overall.between_imputations or 0.0 for each in (restricted, general)]
    increase = max(added[0] - added[1], 0.0) / trace
    statistic = scaled_and_shifted(rise / (1 + increase), df, trace, square)
    if general.imputations:
        return pooled_chi_square(statistic, df, general.imputations, increase).model_copy(
            update={"note": note}
        )
    return chi_square(statistic, df, note)


def _moments(restricted: Assessed, general: Assessed, df: int) -> tuple[float, float, str | None]:
    """The difference's mean and half its variance in complete data, as far as the test allows for them."""
    if isinstance(general.estimator, DiagonallyWeighted):
        return *_traces(restricted, general, df), None
    scaling, note = 1.0, None
    if general.robust:
        scaling = difference_scaling(restricted.df, restricted.scaling, general.df, general.scaling)
    if not scaling > 0:
        note = (
            "The usual scaling factor of the difference is not positive, so this has that of Satorra (2000)."
        )
        scaling = _traces(restricted, general, df)[0] / df
    return scaling * df, scaling**2 * df, note


def _change(own: OverallFit, other: OverallFit, index: str) -> float | None:
    """A model without degrees of freedom fits perfectly."""
    perfect = float(index == "cfi")
    new, old = (perfect if fit.chi_square.df == 0 else getattr(fit, index) for fit in (own, other))
    return None if new is None or old is None else new - old


def step(name: str, model: str, own: Assessed, against: tuple[str, Assessed] | None) -> Step:
    if against is None:
        return Step(name=name, model=model, fit=own.overall)
    cfi, rmsea, srmr = (_change(own.overall, against[1].overall, index) for index in ("cfi", "rmsea", "srmr"))
    return Step(
        name=name,
        model=model,
        fit=own.overall,
        against=against[0],
        difference=difference_test(own, against[1]),
        cfi_change=cfi,
        rmsea_change=rmsea,
        srmr_change=srmr,
    )
