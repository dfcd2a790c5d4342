"""Runs the tests of a fit. The estimates depend on none of them, so one that fails becomes a warning."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from directsem.diagnostics import products
from directsem.diagnostics.bunching import about_bunched_items
from directsem.diagnostics.fit_notices import about_instruments, about_tests
from directsem.diagnostics.hausman import hausman
from directsem.diagnostics.hypotheses import joint_test
from directsem.diagnostics.model_notices import about_weak_scales
from directsem.diagnostics.overall_fit import overall_fit
from directsem.diagnostics.reference import reference_fit
from directsem.diagnostics.residual_test import ResidualTest
from directsem.diagnostics.suggestions import Suggestions
from directsem.errors import DirectSEMError
from directsem.inference.fit import Fit
from directsem.inference.sandwich import analytic
from directsem.model.compile import without_group_equal
from directsem.results.equations import LocalTests
from directsem.results.estimates import Estimates
from directsem.schema.base import Notice, Test
from directsem.schema.equations import Equation
from directsem.schema.fit import OverallFit, Suggestion

_NO_ERRORS = 'It needs standard errors, and "se" is "none".'


def _product_test(estimates: Estimates) -> Test | None:
    fit = estimates.fit
    rows = [row for row in fit.table.product_rows if fit.table.parameters[row].free]
    if not rows or estimates.uncertainty is None:
        return Test(note=_NO_ERRORS) if rows else None
    groups, quantities = np.repeat(np.arange(fit.groups), len(rows)), np.tile(rows, fit.groups)
    return joint_test(
        estimates.tested[groups, quantities], estimates.covariance(groups, quantities), estimates.df
    )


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
        settings = fit.estimator.for_tests(fit.settings)
        settings.estimator.accept(loose, settings.method)
        free = Fit(settings.estimator(loose, fit.sample, settings))
        estimates = Estimates(free, analytic(free, robust=fit.settings.se != "standard"))
    except DirectSEMError as error:
        return Test(note=f"The model without 'group_equal' has no fit. {error.detail}")
    places = np.repeat(np.arange(groups), len(rows)), np.tile(np.array(rows, dtype=int), groups)
    contrast = np.kron(np.hstack([-np.ones((groups - 1, 1)), np.eye(groups - 1)]), np.eye(len(rows)))
    return joint_test(
        contrast @ estimates.tested[places],
        contrast @ estimates.covariance(*places) @ contrast.T,
        estimates.df,
    )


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
        and not fit.table.ordinal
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


def judge(estimates: Estimates, optional: Optional) -> Judgement:
    fit, estimator = estimates.fit, estimates.fit.estimator
    reference = optional("The model's own fit", lambda: reference_fit(fit), "A matrix is singular.")
    overall = optional("Overall fit", lambda: overall_fit(fit, reference), None) or overall_fit(
        fit, "A matrix is singular."
    )
    overall = overall.model_copy(update=estimator.own_fit())
    overall.products = optional("The test of the products", lambda: _product_test(estimates), None)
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
            paths, scaling = reference.fitted_paths, overall.scaling_factor or 1.0
            candidates = Suggestions(
                reference.paths.table, paths, reference.tangent(), reference.binding, scaling, groups
            )
            implied = paths.implied(reference.space.values(reference.minimum.point))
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
    warnings += about_bunched_items(fit)
    if fit.table.products and estimates.uncertainty:
        warnings += _product_checks(estimates, overall, optional)
    return Judgement(overall, equations, suggestions, warnings)
