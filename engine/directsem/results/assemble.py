"""Puts a fit, its uncertainty and its diagnostics together."""

from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from directsem.diagnostics import reliability
from directsem.diagnostics.data_notices import about_data, about_sampling
from directsem.diagnostics.model_notices import (
    about_default_zeros,
    about_groups,
    about_model,
)
from directsem.diagnostics.solution_notices import about_estimates
from directsem.diagnostics.wald import Wald
from directsem.inference.fit import IMPROPER, Fit
from directsem.inference.uncertainty import Uncertainty
from directsem.numerics.failures import Failure
from directsem.numerics.stacks import Array
from directsem.results.estimates import Estimates
from directsem.results.judgement import Optional, equality_test, judge
from directsem.results.probing import Prober
from directsem.results.scoring import scoring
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
    options |= request.model_dump(mode="json", include={"cutoffs", "wald", "cases"}, exclude_defaults=True)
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
    if rows.method == "two_stage" and "fiml" in estimator.missing_methods:
        rows = rows.model_copy(update={"method": "fiml"})
    estimates = Estimates(fit, uncertainty)
    judgement = judge(estimates, optional)
    bootstrap, groups = None if status is None else bootstrap_summary(status, settings.interval), None
    if fit.groups > 1:
        sizes = dict(zip(map(str, sample.group_names), sample.counts, strict=True))
        equality = optional("The test of 'group_equal'", lambda: equality_test(fit), None)
        groups = Groups(n=sizes, differences=estimates.group_differences(), equality=equality)
    probes: list[Probe] = []
    if table.products:
        probes = optional("Probing", lambda: Prober(estimates, request.probe).probes(request.probe), probes)
    warnings = [
        *about_estimates(fit),
        *about_data(fit),
        *about_groups(fit, bool(request.group_order)),
        *about_default_zeros(fit),
        *judgement.warnings,
        *about_sampling(rows, bootstrap),
    ]
    p, descriptives = len(table.observed), reliability.descriptives(fit)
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
        factors=reliability.factors(fit),
        factor_correlations=reliability.factor_correlations(fit),
        htmt=reliability.htmt(fit),
        effects=estimates.effects(),
        probes=probes,
        wald=wald and wald.test(estimates.tested, estimates.covariance, estimates.df),
        groups=groups,
        descriptives=descriptives,
        scoring=scoring(fit, descriptives),
        correlations=reliability.matrices(
            fit, list(table.observed), estimator.sources.base.correlation[:p, :p]
        ),
    )
