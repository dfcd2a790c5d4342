"""Factor scores from a result and the data that it was fitted to. Nothing is estimated again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from directsem.data.columns import Columns
from directsem.data.missing import Needs
from directsem.data.rows import Intake, from_columns
from directsem.errors import DirectSEMError
from directsem.estimators.instruments.system import outside_instruments
from directsem.estimators.registry import ESTIMATORS
from directsem.limits import ACCEPTED
from directsem.model.compile import compile_model
from directsem.model.reading import Reading
from directsem.model.table import Table
from directsem.numerics.failures import quietly
from directsem.numerics.stacks import Array, or_zero
from directsem.results.format_1 import recovered_scoring
from directsem.results.implied import implied_moments
from directsem.schema.measures import Factor, Scoring
from directsem.schema.request import DataAnalysis, ModelOptions
from directsem.schema.results import CompareResult, FitResult, Result, named_fits

_SELECTING = (
    *("prepare", "missing", "ordinal", "group", *ModelOptions.model_fields),
    *("weights", "cluster", "strata", "finite_population", "replicate_weights"),
)
"""The options that decide which rows and values a fit sees."""


@dataclass(frozen=True)
class Answers:
    """The rows of one group."""

    names: list[str]
    deviations: Array
    """(variables, rows): each value less its variable's mean. NaN marks a missing one."""


def regression_scores(covariance: Array, cross: Array, deviations: Array) -> Array:
    """f = C' Σ⁻¹ (x - m), from the cells that each row has (Thurstone 1935).

    `covariance` is Σ (p, p), `cross` is C = Cov(x, factors) (p, k), and `deviations` is x - m (p, rows).
    """
    patterns, pattern_of = np.ones((1, len(deviations)), dtype=bool), np.zeros(deviations.shape[1], dtype=int)
    if np.isnan(deviations).any():
        patterns, pattern_of = np.unique(~np.isnan(deviations.T), axis=0, return_inverse=True)
    by_pattern = np.split(np.argsort(pattern_of, kind="stable"), np.cumsum(np.bincount(pattern_of))[:-1])
    scores = np.empty((cross.shape[1], deviations.shape[1]))
    for present, rows in zip(patterns, by_pattern, strict=True):
        weights = np.linalg.lstsq(covariance[np.ix_(present, present)], cross[present])[0]
        scores[:, rows] = weights.T @ deviations[np.ix_(present, rows)]
    return scores


def proxy_scores(weights: Array, loadings: Array, deviations: Array) -> Array:
    """f = w'(x - m) / w'λ, over the items that each row has, so that f is the factor plus an error.

    `weights` is w and `loadings` is λ, both (items,); `deviations` is x - m (items, rows).
    """
    return weights @ or_zero(deviations) / ((weights * loadings) @ ~np.isnan(deviations))


def _proxy(factor: Factor, scoring: Scoring, answers: Answers) -> Array:
    loadings = {t.rhs: t.value for t in scoring.terms if t.op == "=~" and t.lhs == factor.name}
    items = factor.indicators
    return proxy_scores(
        np.array(factor.weights, dtype=float) / np.array([scoring.sds[item] for item in items], dtype=float),
        np.array([loadings[item] for item in items], dtype=float),
        answers.deviations[[answers.names.index(item) for item in items]],
    )


def _regression(factors: Sequence[Factor], scoring: Scoring, answers: Answers) -> Array:
    _, covariance = implied_moments(scoring.terms, [*answers.names, *(factor.name for factor in factors)])
    if not np.isfinite(covariance).all():
        return np.full((len(factors), answers.deviations.shape[1]), np.nan)
    # On one scale, the rank of Σ does not depend on the variables' units.
    p, sd = len(answers.names), np.array([scoring.sds[name] for name in answers.names], dtype=float)[:, None]
    return regression_scores(covariance[:p, :p] / sd / sd.T, covariance[:p, p:] / sd, answers.deviations / sd)


def _group_scores(factors: Sequence[Factor], scoring: Scoring, answers: Answers) -> Array:
    """(factors, rows): the proxies of an estimator that has them, or else regression scores."""
    if factors[0].weights is None:
        scores = _regression(factors, scoring, answers)
    else:
        scores = np.array([_proxy(factor, scoring, answers) for factor in factors])
    scores += np.array([scoring.means[factor.name] for factor in factors], dtype=float)[:, None]
    return scores


def _answers(intake: Intake, rows: slice, scoring: Scoring) -> Answers:
    sample, names = intake.sample, list(scoring.sds)
    deviations = np.empty((len(names), rows.stop - rows.start))
    for own, name in zip(deviations, names, strict=True):
        column = sample.names.index(name)
        values = sample.values[0, column, rows]
        if name in scoring.responses:
            # A missing answer sorts after every category.
            responses = np.array([*scoring.responses[name], None], dtype=float)
            own[:] = responses[np.searchsorted(sample.categories[column], values)]
        else:
            own[:] = values + (sample.center[column, 0] - np.array(scoring.means[name], dtype=float))
    return Answers(names, deviations)


def _is_as_fitted(intake: Intake, fit: FitResult) -> bool:
    """Whether the rows have the counts and means that the result reports."""
    sample = intake.sample
    spans = dict(zip(sample.group_names, sample.groups, strict=True))
    if (intake.rows.received, intake.rows.used) != (fit.rows.received, fit.rows.used):
        return False
    for d in fit.descriptives:
        if d.group not in spans or d.name not in sample.names:
            return False
        column, rows = sample.names.index(d.name), spans[d.group]
        values = sample.values[0, column, rows]
        present = ~np.isnan(values)
        mean = np.average(or_zero(values), weights=present * sample.population_weights[rows])
        same = np.isclose(mean + sample.center[column, 0], d.mean or 0.0, rtol=1e-12, atol=1e-9 * (d.sd or 0))
        if present.sum() != d.n or not same:
            return False
    return True


def _product_columns(table: Table, fits: Sequence[FitResult]) -> dict[str, tuple[str, ...]]:
    """The products that a fit took as variables."""
    described = {d.name for fit in fits for d in fit.descriptives}
    return {p.rhs: p.parts for p in table.parameters if len(p.parts) > 1 and p.rhs in described}


def _intake(fits: Sequence[FitResult], model: Any, columns: Columns) -> Intake:
    options = {name: value for name, value in fits[0].options.items() if name in _SELECTING}
    try:
        order = list(fits[0].groups.n) if fits[0].groups else None
        request = DataAnalysis.model_validate(options | {"model": model, "group_order": order})
        table = compile_model(request.model, ACCEPTED, Reading.of(request))
        given = [fit.options.get("instruments") for fit in fits]
        outside = {n: None for own in given if isinstance(own, dict) for n in outside_instruments(table, own)}
        outside |= {name: None for fit in fits for name in fit.options.get("auxiliary") or ()}
        needs = Needs(
            tuple(outside),
            any(fit.factors[0].weights is not None for fit in fits),
            request.missing == "fiml",
            tuple(
                name
                for fit in fits
                for name in ESTIMATORS[fit.estimator].complete_columns(table, request.ordinal)
            ),
        )
        intake = from_columns(request, table, needs, columns, ACCEPTED)
        intake = replace(
            intake,
            sample=intake.sample.with_products(
                _product_columns(table, fits), set(table.inputs) if request.center is False else ()
            ),
        )
    except DirectSEMError as error:
        detail = f"Factor scores cannot be given, because the fit's rows cannot be selected again: {error}"
        raise DirectSEMError("no_scores", detail) from None
    if not all(_is_as_fitted(intake, fit) for fit in fits):
        raise DirectSEMError(
            "no_scores",
            "Factor scores cannot be given, because the data no longer read as they did for this fit. "
            "Fit the model again.",
        )
    return intake


@quietly
def factor_scores(result: Result, model: Any, columns: Columns | None) -> dict[str, Array]:
    """Each factor's scores, one for every row received. NaN marks a row that was left out.

    `model` is the request's, in which text predictors still have their own names.
    """
    if columns is None or not isinstance(result, FitResult | CompareResult):
        raise DirectSEMError("no_scores", "Factor scores need a fit to rows of data.")
    fits = named_fits(result)
    if not all(fit.factors for fit in fits.values()):
        raise DirectSEMError("no_scores", "This model has no factors, so it has no factor scores.")
    if any(fit.imputations or fit.factors[0].level for fit in fits.values()):
        raise DirectSEMError("no_scores", "Factor scores are not given with two levels or with imputations.")
    intake, found = _intake(list(fits.values()), model, columns), dict[str, Array]()
    for prefix, fit in fits.items():
        parts = []
        for rows, scoring in zip(intake.sample.groups, fit.scoring or recovered_scoring(fit), strict=True):
            factors = [factor for factor in fit.factors if factor.group == scoring.group]
            parts.append(_group_scores(factors, scoring, _answers(intake, rows, scoring)))
        aligned = np.full((len(factors), fit.rows.received), np.nan)
        aligned[:, intake.positions] = np.hstack(parts)
        found |= {prefix + factor.name: scores for factor, scores in zip(factors, aligned, strict=True)}
    return found
