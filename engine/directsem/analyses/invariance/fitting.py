"""Fits the steps to one sample. They share its statistics, and each starts from another's solution."""

from functools import cache
from typing import cast

import numpy as np

from directsem.analyses.invariance.models import Ladder
from directsem.estimators.base import Settings
from directsem.estimators.likelihood.iterative import Iterative
from directsem.estimators.likelihood.ml import MaximumLikelihood
from directsem.model.table import Table
from directsem.moments.sample import Sample
from directsem.numerics.optimizer import minimize
from directsem.numerics.stacks import Array

_OF_THE_SAMPLE = ("baseline", "saturated", "responses", "weights", "_kept", "_gamma", "_whitened_gamma")
"""What an estimator keeps that does not depend on the model's ties."""
_FEW_PARAMETERS = 120


def estimator_for(
    table: Table, sample: Sample, settings: Settings, like: Iterative | None = None
) -> Iterative:
    """`like` has the same variables and rows, and lends what depends on those alone."""
    made = cast(Iterative, settings.estimator(table, sample, settings, like.sources if like else None))
    if isinstance(made, MaximumLikelihood):
        made.has_means = True
    lent = vars(like) if like else {"baseline": cache(made.baseline)}
    vars(made).update({name: lent[name] for name in _OF_THE_SAMPLE if name in lent})
    return made


def free_vector(estimator: Iterative, values: Array) -> Array:
    """The point nearest to the table's `values`, (rows, groups), which averages whatever is tied."""
    space = estimator.space
    stacked = space.stacked(values[space.rows])
    if space.basis is None:
        return stacked
    return np.linalg.solve(space.basis.T @ space.basis, space.basis.T @ (stacked - space.offset[:, None]))


def aligned(ladder: Ladder, values: Array) -> Array:
    """The configural values, with each factor pointing the same way in every group and wave."""
    table, values = ladder.table, values.copy()
    for first in ladder.factors:
        reference = values[[table.row["=~", first, item] for item in table.indicators[first]], 0]
        for factor in ladder.waves_of(first):
            loadings = values[[table.row["=~", factor, item] for item in table.indicators[factor]]]
            touching = [
                row for row, p in enumerate(table.parameters) if (p.lhs == factor) != (p.rhs == factor)
            ]
            values[touching] *= np.where(reference @ loadings < 0, -1.0, 1.0)
    return values


def started(estimator: Iterative, values: Array) -> Iterative:
    """Its own starting values serve only if these lead nowhere."""
    start = free_vector(estimator, values)
    # Newton's last step squares its error, so it can stop sooner.
    newton = len(start) < _FEW_PARAMETERS and not estimator.sample.incomplete and not estimator.table.ordinal
    steps, tolerance = (0, 1e-7) if newton else (25, 1e-12)
    found = minimize(estimator.sample_objective[0], start, secant_steps=steps, tolerance=tolerance)
    if found.converged.all():
        estimator.minimum = found
    return estimator
