"""Why a sample in a batch has no estimate."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np

from directsem.numerics.stacks import Array


class Failure(IntEnum):
    """The numbers are stored with draws, so they never change."""

    NONE = 0
    CONSTANT_VARIABLE = 1
    SINGULAR_EQUATION = 2
    EM_SINGULAR = 3
    EM_NOT_CONVERGED = 4
    NO_OVERLAP = 5
    FACTOR_ANALYSIS_FAILED = 6
    UNDEFINED_LOADINGS = 7
    NOT_CONVERGED = 8
    SINGULAR_COVARIANCE = 9
    SINGULAR_INFORMATION = 10
    EMPTY_CATEGORY = 11
    SEPARATION = 12
    NO_BETWEEN_VARIANCE = 13


EXPLANATIONS = {
    Failure.CONSTANT_VARIABLE: "A variable of the model does not vary in the rows used. Remove it.",
    Failure.SINGULAR_EQUATION: (
        "An equation has no unique solution: its predictors are collinear, or its instruments do not predict "
        "them. Remove a redundant predictor, add rows, or use the 'ridge' estimator."
    ),
    Failure.EM_SINGULAR: (
        "The EM estimate of the covariance matrix is singular: too few rows are complete enough, or columns "
        'are collinear. Use "missing": "listwise" or "available".'
    ),
    Failure.EM_NOT_CONVERGED: (
        'EM did not converge, as too much is missing. Use "missing": "listwise" or "available".'
    ),
    Failure.NO_OVERLAP: "Two variables are never observed together. Remove one of them.",
    Failure.FACTOR_ANALYSIS_FAILED: (
        "The factor analysis of a block has no solution, as happens when its items are collinear. Remove a "
        "redundant item, or use another estimator."
    ),
    Failure.UNDEFINED_LOADINGS: (
        "A factor's loadings are undefined, because its scaling indicator is uncorrelated with the rest. "
        "Put another indicator first."
    ),
    Failure.NOT_CONVERGED: "The fit did not converge, so there are no estimates.",
    Failure.SINGULAR_COVARIANCE: (
        "The sample covariance matrix is singular, so the likelihood has no maximum: there are too few rows, "
        "or columns are collinear. Remove a redundant column, or use 'croon' or 'ridge'."
    ),
    Failure.SINGULAR_INFORMATION: (
        "These data do not determine every parameter, as happens when a factor's items are nearly "
        "uncorrelated, or when a variance is near zero. Simplify the model."
    ),
    Failure.EMPTY_CATEGORY: (
        "An ordinal item has a category that no row of a group has, so it has no threshold there. Merge that "
        "category with its neighbour."
    ),
    Failure.NO_BETWEEN_VARIANCE: (
        "A variable of level 2 varies no more between clusters than chance would make it. Keep it to level "
        "1, or use 'ml'."
    ),
    Failure.SEPARATION: (
        "The covariates are collinear, or predict an ordinal item perfectly. Remove one, or merge rare "
        "categories."
    ),
}


def no_failures(batch: int) -> Array:
    return np.zeros(batch, dtype=np.uint8)


def marked(failures: Array, where: Array | np.bool_, reason: Failure) -> Array:
    """`failures` with `reason` added where there is none yet."""
    return np.where(where & (failures == 0), np.uint8(reason), failures)


def quietly[**Arguments, Value](function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Without NumPy's warnings: a value that does not exist is NaN, and the result says why."""
    quiet: Callable[Arguments, Value] = np.errstate(all="ignore")(function)
    return quiet
