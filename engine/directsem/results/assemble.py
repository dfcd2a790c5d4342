"""Puts a fit, its uncertainty and its diagnostics together."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import version
from statistics import fmean
from typing import Any

import numpy as np

from directsem.data.missing import ASSUMPTIONS
from directsem.diagnostics import reliability
from directsem.diagnostics.data_notices import about_data, about_sampling
from directsem.diagnostics.model_notices import (
    about_default_zeros,
    about_groups,
    about_model,
)
from directsem.diagnostics.solution_notices import about_estimates
from directsem.diagnostics.wald import Wald
from directsem.errors import series
from directsem.inference.fit import IMPROPER, Fit
from directsem.inference.uncertainty import Uncertainty
from directsem.numerics.failures import Failure
from directsem.numerics.stacks import Array
from directsem.results.conditional import about_routes, conditional_effects
from directsem.results.estimates import Estimates
from directsem.results.judgement import Optional, equality_test, judge
from directsem.results.moderators import Moderators
from directsem.results.probing import Prober
from directsem.results.scoring import scoring
from directsem.schema.base import Notice, Record
from directsem.schema.estimates import BootstrapSummary, Groups
from directsem.schema.measures import DesignSummary, Rows
from directsem.schema.probes import Probe
from directsem.schema.request import DataAnalysis, ModelOptions
from directsem.schema.results import FitResult


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in ("directsem", "numpy", "scipy")}


def bootstrap_summary(status: Array, interval: str) -> BootstrapSummary:
    codes, counts = np.unique(status[status > 0], return_counts=True)
    failed = {Failure(int(code)).name.lower(): int(count) for code, count in zip(codes, counts, strict=True)}
    improper = int(np.count_nonzero(status == IMPROPER))
    return BootstrapSummary(
        draws=len(status),
        used=len(status) - sum(failed.values()),
        failed=failed,
        improper=improper,
        interval=interval,
        p_from="interval",
    )


def data_options(request: DataAnalysis, rows: Rows) -> dict[str, Any]:
    named = {
        "ordinal",
        "weights",
        "cluster",
        "strata",
        "finite_population",
        "replicate_weights",
        "group",
        "group_equal",
        "probe",
        "level",
        "seed",
        "bollen_stine",
    }
    options = request.model_dump(mode="json", include=named)
    options |= request.model_dump(
        mode="json",
        include={"cutoffs", "wald", "cases", "extras", "imputation", "plausible_values"},
        exclude_defaults=True,
    )
    options["prepare"] = request.prepare.model_dump(mode="json", exclude_defaults=True)
    meaning = {*ModelOptions.model_fields, "group_partial", "group_labels", "group_order"}
    options |= request.model_dump(mode="json", include=meaning, exclude_defaults=True)
    return options | {"missing": "auto" if request.moments else rows.method}


def _design(fit: Fit) -> DesignSummary | None:
    sample, design = fit.sample, fit.sample.design
    if not sample.is_survey:
        return None
    weights = sample.population_weights
    return DesignSummary(
        clusters=None if design.clusters is None else len(design.strata),
        strata=len(design.sizes) if design.declared else None,
        df=design.df,
        effective_n=float(weights.sum() ** 2 / (weights @ weights)),
    )


def _averaged(values: Sequence[Any]) -> Any:
    """Of like records, with the mean of each of their numbers."""
    first = values[0]
    if isinstance(first, float):
        return None if None in values else fmean(values)
    if isinstance(first, list):
        return [_averaged(own) for own in zip(*values, strict=True)]
    if isinstance(first, Record):
        return first.model_copy(
            update={name: _averaged([vars(v)[name] for v in values]) for name in vars(first)}
        )
    return first


def _descriptions(fit: Fit) -> dict[str, Any]:
    """What needs no uncertainty. With imputations it is their mean."""
    if fit.imputed:
        each = [_descriptions(own) for own in fit.imputed]
        return {name: _averaged([own[name] for own in each]) for name in each[0]}
    observed, p = list(fit.table.observed), len(fit.table.observed)
    return {
        "factors": reliability.factors(fit),
        "factor_correlations": reliability.factor_correlations(fit),
        "htmt": reliability.htmt(fit),
        "descriptives": reliability.descriptives(fit),
        "correlations": reliability.matrices(fit, observed, fit.estimator.moments.correlation[:p, :p]),
    }


def _about_solution(fit: Fit) -> Iterator[Notice]:
    """With imputations, the first of each kind of warning, and which data sets raise one."""
    found: dict[str, tuple[Notice, list[int]]] = {}
    for number, own in enumerate(fit.imputed, 1):
        for notice in about_estimates(own):
            found.setdefault(notice.code, (notice, []))[1].append(number)
    for notice, numbers in found.values():
        which = dict.fromkeys(numbers)
        who = "every data set" if len(which) == len(fit.imputed) else f"data set {series(which)}"
        yield notice.model_copy(update={"message": f"In {who}: {notice.message}"})
    yield from () if fit.imputed else about_estimates(fit)


def fit_result(
    request: DataAnalysis,
    fit: Fit,
    rows: Rows,
    uncertainty: Uncertainty | None,
    status: Array | None,
    optional: Optional,
    wald: Wald | None = None,
) -> FitResult:
    """`status` is that of each bootstrap draw."""
    table, estimator, sample, settings = fit.table, fit.estimator, fit.sample, fit.settings
    if sample.missing != "listwise" and "fiml" in estimator.missing_methods:
        rows = rows.model_copy(
            update={"method": "fiml", "assumption": rows.assumption and ASSUMPTIONS["fiml"]}
        )
    estimates = Estimates(fit, uncertainty)
    extras = getattr(request, "extras", ())
    judgement = judge(estimates, optional, "modification_indices" in extras)
    bootstrap, groups = None if status is None else bootstrap_summary(status, settings.interval), None
    if fit.groups > 1:
        sizes = dict(zip(map(str, sample.group_names), sample.counts, strict=True))
        equality = optional("The test of 'group_equal'", lambda: equality_test(fit), None)
        groups = Groups(n=sizes, differences=estimates.group_differences(), equality=equality)
    moderators, probes = Moderators(fit, request.probe), list[Probe]()
    if table.products:
        probes = optional("Probing", Prober(estimates, moderators).probes, probes)
    warnings = [
        *_about_solution(fit),
        *about_data(fit),
        *about_groups(fit, bool(request.group_order)),
        *about_default_zeros(fit),
        *judgement.warnings,
        *about_routes(table),
        *moderators.warnings[:3],
        *about_sampling(rows, bootstrap),
    ]
    described = _descriptions(fit)
    return FitResult(
        estimator=estimator.name,
        n=sample.n,
        model=table.syntax,
        options=settings.described(sample.design.occupied) | data_options(request, rows),
        versions=versions(),
        warnings=[*warnings, *about_model(table), *optional.warnings],
        rows=rows,
        design=_design(fit),
        parameters=estimates.parameters(),
        r2=estimates.r_squared(),
        equations=judgement.equations,
        bootstrap=bootstrap,
        fit=judgement.fit,
        suggestions=judgement.suggestions,
        modification_indices=judgement.modification_indices,
        covariance=estimates.parameter_covariance().tolist() if "covariance" in extras else None,
        effects=estimates.effects(),
        probes=probes,
        conditional_effects=conditional_effects(estimates, moderators),
        imputations=len(fit.imputed) or None,
        wald=wald and wald.test(estimates.tested, estimates.covariance, estimates.test),
        groups=groups,
        scoring=scoring(fit, described["descriptives"]),
        **described,
    )
