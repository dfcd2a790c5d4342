"""How two models of the same rows stand to each other, and which is the better."""

import math

import numpy as np

from directsem.analyses.assessed import Assessed
from directsem.analyses.differences import difference_test
from directsem.analyses.surface import Surface
from directsem.analyses.vuong import vuong
from directsem.diagnostics.fit_notices import p_text
from directsem.estimators.likelihood.ml import MaximumLikelihood
from directsem.numerics import stacks
from directsem.schema.steps import ModelPair

_EXACT = 1e-9


def is_nested(restricted: Assessed, general: Assessed) -> bool:
    """Whether `general` fits moments that `restricted` implies exactly (Bentler and Satorra 2010).

    They are taken a little off the solution, where an estimate could be zero by chance.
    """
    own = restricted.estimator
    point = own.minimum.point
    if not own.fitted_paths.table.restrictions:
        spread = np.sqrt(stacks.diagonal(own.inverse_information))
        point = point + 0.01 * spread * np.random.default_rng(0).choice([-1.0, 1.0], point.shape)
    return Surface(general.estimator).distance(Surface(own).at(point)) < _EXACT


def _nested(pair: ModelPair) -> str:
    text, p = f"'{pair.second}' is nested in '{pair.first}'", pair.difference.p if pair.difference else None
    if p is None:
        return f"{text}, but there is no test."
    verdict = "fits significantly worse" if p < 0.05 else "does not fit significantly worse"
    return f"{text}, and {verdict} ({p_text(p)})."


def _not_nested(pair: ModelPair) -> str:
    text = f"Neither of '{pair.first}' and '{pair.second}' is nested in the other."
    if pair.aic_difference is None or pair.bic_difference is None:
        return f"{text} Without a likelihood there is no AIC or Vuong test, so compare their indices."
    aic, bic = (pair.second if gap < 0 else pair.first for gap in (pair.aic_difference, pair.bic_difference))
    text += f" AIC and BIC favour '{aic}'." if aic == bic else f" AIC favours '{aic}', and BIC '{bic}'."
    if not (test := pair.vuong) or test.z is None or test.p is None:
        return text
    if (test.distinguishable_p or 0.0) >= 0.05:
        return f"{text} By Vuong's test, these data cannot tell them apart."
    better = f"favours '{pair.second if test.z > 0 else pair.first}'" if test.p < 0.05 else "favours neither"
    return f"{text} Vuong's test {better} ({p_text(test.p)})."


def compared(names: tuple[str, str], first: Assessed, second: Assessed) -> ModelPair:
    """`second` has at least as many degrees of freedom.

    AIC differs as T - 2 df does, and BIC as T - df log N, whichever variables each model takes as exogenous.
    """
    both = f"'{names[0]}' and '{names[1]}'"
    pair = ModelPair(first=names[0], second=names[1], relation="different_variables", conclusion="")
    if Surface(first.estimator).signature != Surface(second.estimator).signature:
        pair.conclusion = f"{both} explain different variables, so no test, AIC or BIC can rank them."
        return pair
    rise, df = second.statistic - first.statistic, second.df - first.df
    if likelihood := not first.sample.categories and math.isfinite(rise):
        pair.aic_difference, pair.bic_difference = rise - 2 * df, rise - math.log(first.sample.n) * df
    if not is_nested(second, first) or not (df or is_nested(first, second)):
        pair.relation = "not_nested"
        by_row = isinstance(first.estimator, MaximumLikelihood) and first.sample.covariance is None
        pair.vuong = vuong(first, second) if likelihood and by_row and not first.imputations else None
        pair.conclusion = _not_nested(pair)
    elif df:
        pair.relation, pair.difference = "nested", difference_test(second, first)
        pair.conclusion = _nested(pair)
    else:
        pair.relation = "equivalent"
        pair.conclusion = f"{both} are equivalent: they imply the same moments, so no data can separate them."
    return pair
