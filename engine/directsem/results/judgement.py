"""Runs the tests of a fit. The estimates depend on none of them, so one that fails becomes a warning."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from directsem.diagnostics import products
from directsem.diagnostics.bunching import about_bunched_items
from directsem.diagnostics.fit_notices import about_instruments, about_tests
from directsem.diagnostics.hausman import hausman
from directsem.diagnostics.levels import about_levels, about_unsplit, level_fits
from directsem.diagnostics.model_notices import about_weak_scales
from directsem.diagnostics.overall_fit import overall_fit
from directsem.diagnostics.pooled_tests import PooledTests
from directsem.diagnostics.reference import reference_fit
from directsem.diagnostics.residual_test import ResidualTest
from directsem.diagnostics.suggestions import Suggestions
from directsem.errors import DirectSEMError
from directsem.estimators.likelihood.iterative import Iterative
from directsem.estimators.likelihood.levels import TwoLevelML
from directsem.inference.fit import Fit
from directsem.inference.pooling import refitted
from directsem.model.compile import without_group_equal
from directsem.results.equations import LocalTests
from directsem.results.estimates import Estimates
from directsem.schema.base import Notice, Test
from directsem.schema.equations import Equation
from directsem.schema.fit import OverallFit, Suggestion


def _product_test(estimates: Estimates) -> Test | None:
    fit = estimates.fit
    if not (rows := [row for row in fit.table.product_rows if fit.table.parameters[row].free]):
        return None
    places = np.repeat(np.arange(fit.groups), len(rows)), np.tile(rows, fit.groups)
    return estimates.test(estimates.tested[places], np.eye(len(places[0])), *places)


class Optional:
    """Runs parts of a result, and keeps a warning for each that fails."""

    def __init__(self) -> None:
        self.warnings: list[Notice] = []

    def __call__[T, U](self, what: str, compute: Callable[[], T], otherwise: U) -> T | U:
        try:
            return compute()
        except np.linalg.LinAlgError:
            self.warnings.append(
                Notice(
                    code="not_computed",
                    message=f"{what} could not be computed, because a matrix is singular.",
                )
            )
            return otherwise


def equality_test(fit: Fit) -> Test | None:
    """Wald's test of `group_equal`, on an unpenalised fit without it."""
    table, groups = fit.table, fit.groups
    if not table.reading.group_equal:
        return None
    loose, rows = without_group_equal(table)
    try:
        fit.estimator.accept(loose, fit.settings.method)
        estimates = Estimates(*refitted(fit, lambda own: own.widened(loose)))
    except DirectSEMError as error:
        return Test(note=f"The model without 'group_equal' has no fit. {error.detail}")
    places = np.repeat(np.arange(groups), len(rows)), np.tile(np.array(rows, dtype=int), groups)
    contrast = np.kron(np.hstack([-np.ones((groups - 1, 1)), np.eye(groups - 1)]), np.eye(len(rows)))
    return estimates.test(contrast @ estimates.tested[places], contrast, *places)


def _product_checks(estimates: Estimates, overall: OverallFit, optional: Optional) -> Iterator[Notice]:
    """Fills in their tests."""
    fit = estimates.fit
    significant = np.array([[row["p"] < 1 - fit.settings.level for row in rows] for rows in estimates.rows])
    checks: dict[str, Callable[[], products.Check | None]] = {
        "squares": lambda: products.squares(fit, significant)
    }
    if overall.scope == "measurement":
        checks["structural"] = lambda: products.structure(fit)
    if (
        fit.estimator.assumes_normal_factors
        and not (fit.table.ordinal or fit.imputed)
        and any(set(parts) & set(fit.table.latent) for parts in fit.table.products)
    ):
        checks["normal_factors"] = lambda: products.normal_factors(fit)
    for name, check in checks.items():
        if found := optional(f"The test '{name}'", check, None):
            setattr(overall, name, found.test)
            yield from filter(None, [found.warning])


@dataclass
class Judgement:
    fit: OverallFit
    equations: list[Equation]
    suggestions: list[Suggestion]
    warnings: list[Notice]
    modification_indices: list[Suggestion] | None = None


def _overall(fit: Fit, optional: Optional) -> tuple[Iterative | str, OverallFit]:
    """The model's own fit or why there is none, and its tests. With imputations it is that of their stack."""
    singular, pooled = "A matrix is singular.", None
    each = [
        optional("The model's own fit", partial(reference_fit, own), singular) for own in fit.imputed or [fit]
    ]
    fitted, reference = [own for own in each if not isinstance(own, str)], each[0]
    if fit.imputed and len(fitted) < len(each):
        reference = next(f"In data set {i}: {own}" for i, own in enumerate(each, 1) if isinstance(own, str))
    elif fit.imputed:
        pooled = PooledTests(fitted)
        reference = pooled.stack if pooled.stack.minimum.converged[0] else "The stacked data sets have none."
    overall = optional("Overall fit", lambda: overall_fit(fit, reference, pooled), None) or overall_fit(
        fit, singular
    )
    return reference, overall if fit.imputed else overall.model_copy(update=fit.estimator.own_fit())


def _levels(fit: Fit, reference: Iterative | str, overall: OverallFit) -> Judgement:
    if isinstance(reference, TwoLevelML):
        overall.levels = list(level_fits(reference, overall.scaling_factor or 1.0, len(fit.imputed) or 1))
        overall.srmr = sum(own.srmr or 0.0 for own in overall.levels)
    return Judgement(
        overall,
        [],
        [],
        [*about_tests([], overall, [], [], False), *about_levels(overall.levels), *about_unsplit(fit)],
    )


def _suggestions(reference: Iterative, scaling: float, every: bool = False) -> Suggestions:
    paths, groups = reference.fitted_paths, reference.sample.group_names
    return Suggestions(
        reference.paths.table, paths, reference.tangent(), reference.binding, scaling, groups, every
    )


def _indices(fit: Fit, reference: Iterative, overall: OverallFit, every: bool) -> list[Suggestion]:
    """All or the best. Those of stacked imputations count each row once."""
    copies = len(fit.imputed) or 1
    found = _suggestions(reference, (overall.scaling_factor or 1.0) * copies, every)
    return [
        own.model_copy(update={"unadjusted": (own.unadjusted or 0.0) / copies})
        for own in (found.every() if every else found.overall())
    ]


def _pooled(fit: Fit, reference: Iterative | str, overall: OverallFit) -> Judgement:
    rejected = overall.chi_square.p is not None and overall.chi_square.p < 0.05
    found = (
        _indices(fit, reference, overall, every=False) if rejected and not isinstance(reference, str) else []
    )
    return Judgement(overall, [], found, list(about_tests([], overall, found, [], False)))


def judge(estimates: Estimates, optional: Optional, every_index: bool = False) -> Judgement:
    fit = estimates.fit
    reference, overall = _overall(fit, optional)
    overall.products = optional("The test of the products", lambda: _product_test(estimates), None)
    if fit.table.two_level:
        return _levels(fit, reference, overall)
    found = (
        _pooled(fit, reference, overall) if fit.imputed else _single(estimates, reference, overall, optional)
    )
    if every_index and not isinstance(reference, str):
        found.modification_indices = _indices(fit, reference, overall, every=True)
    found.warnings += about_bunched_items(fit)
    if fit.table.products and estimates.uncertainty:
        found.warnings += _product_checks(estimates, overall, optional)
    return found


def _single(
    estimates: Estimates, reference: Iterative | str, overall: OverallFit, optional: Optional
) -> Judgement:
    """The tests that need one sample of one level."""
    fit, estimator = estimates.fit, estimates.fit.estimator
    residuals, inflation = None, 1.0
    if not (fit.table.reading.thresholds or fit.table.restrictions):
        residuals = ResidualTest(estimator)
        overall.browne, inflation = optional("Browne's test", residuals.run, (None, 1.0))
    local = optional("The equations", lambda: LocalTests.of(estimates), None)
    equations = optional("The equations' tests", local.listed, list[Equation]()) if local else []
    tested, suggestions, contrast = (
        overall.chi_square if overall.chi_square.p is not None else overall.browne,
        [],
        None,
    )
    if not isinstance(reference, str):
        contrast = optional("Hausman's test", lambda: hausman(fit, reference), None)
        overall.hausman = contrast.test if contrast else None
    doubts = [test.p for test in (tested, overall.hausman) if test and test.p is not None]
    if (
        tested
        and tested.p is not None
        and (min(doubts) < 0.05 or reference is estimator or any(e.suspects for e in equations))
    ):
        groups = fit.sample.group_names
        if not isinstance(reference, str):
            candidates = _suggestions(reference, overall.scaling_factor or 1.0)
            implied = reference.fitted_paths.implied(reference.space.values(reference.minimum.point))
        else:
            assert residuals
            free = np.zeros((0, residuals.space.size, 1))
            candidates = Suggestions(
                estimator.paths.table, estimator.paths, residuals.tangent, free, inflation, groups
            )
            implied = residuals.implied
        suggestions = candidates.overall()
        if local and equations:
            local.explain_suspects(equations, candidates, implied)
    warnings = list(
        about_tests(
            equations, overall, suggestions, contrast.paths if contrast else [], fit.settings.se == "robust"
        )
    )
    if local and local.own:
        warnings += [*about_instruments(equations), *about_weak_scales(fit)]
    return Judgement(overall, equations, suggestions, warnings)
