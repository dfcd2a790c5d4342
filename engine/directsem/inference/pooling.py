"""Rubin's (1987) rules: the estimate is the mean over m imputations, and T = W + (1 + 1/m) B."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from directsem.errors import invalid
from directsem.estimators.base import Estimator, Solution
from directsem.inference.fit import Fit, Point
from directsem.inference.sandwich import analytic
from directsem.inference.uncertainty import Between, Draws, Uncertainty
from directsem.numerics.failures import Failure


def pooled_uncertainty(parts: Sequence[Uncertainty], rows: int) -> Uncertainty:
    """Bootstrap draws are put together, each set moved so that the whole has the variance T.

    Without a design, complete data would have `rows` less 1 degrees of freedom.
    """
    first, count = parts[0], len(parts)
    center = np.mean([part.center for part in parts], axis=0)
    gaps = np.stack([part.center - center for part in parts], axis=-1)
    between = Between(gaps * np.sqrt((1 + 1 / count) / (count - 1)), first.df or rows - 1)
    if not isinstance(first, Draws):
        roots = [*(part.columns / np.sqrt(count) for part in parts), between.root]
        return Uncertainty(center, np.concatenate(roots, axis=-1), first.df, between=between)
    moves = gaps * (np.sqrt((count + 1) / (count - 1)) - 1)
    draws = np.concatenate([part.columns + moves[..., [i]] for i, part in enumerate(parts)], axis=-1)
    return replace(first, center=center, columns=draws, between=between)


def _mean[Record: (Point, Solution)](records: Sequence[Record]) -> Record:
    parts = {
        name: [vars(each)[name] for each in records]
        for name, own in vars(records[0]).items()
        if not isinstance(own, Solution)
    }
    return replace(records[0], **{name: np.mean(own, axis=0) for name, own in parts.items()})


def pooled_fit(fits: Sequence[Fit]) -> Fit:
    """The first, with the mean of their estimates. Its `estimator` still describes only the first."""
    pooled = copy.copy(fits[0])
    pooled.imputed, pooled.linear = fits, np.mean([fit.linear for fit in fits], axis=0)
    pooled.point = replace(
        _mean([fit.point for fit in fits]), solution=_mean([fit.point.solution for fit in fits])
    )
    pooled.outputs = np.mean([fit.outputs for fit in fits], axis=0)
    pooled.companion = pooled_fit([fit.parts[-1] for fit in fits]) if pooled.companion else None
    return pooled


def refitted(fit: Fit, other: Callable[[Estimator[Any]], Estimator[Any]]) -> tuple[Fit, Uncertainty]:
    """Another model on the same data, with analytic errors, and pooled if this fit is."""
    fits = [Fit(other(each.estimator)) for each in fit.imputed or [fit]]
    for each in fits:
        if (status := each.point.status[0]) > 0:
            raise invalid(each.estimator.explain(Failure(status)))
    errors = [analytic(each, robust=fit.settings.se != "standard") for each in fits]
    return (
        (pooled_fit(fits), pooled_uncertainty(errors, fit.sample.n)) if fit.imputed else (fits[0], errors[0])
    )
