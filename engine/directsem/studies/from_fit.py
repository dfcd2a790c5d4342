"""The study that repeats a finished fit: its estimates, groups, categories, gaps and clusters."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from directsem.errors import listing
from directsem.limits import ACCEPTED
from directsem.model.compile import compile_model
from directsem.model.reading import Reading
from directsem.model.statements import Parameter, Statements, plain_name
from directsem.model.table import Table
from directsem.results.levels import with_marked_names
from directsem.schema.request import Clusters, GroupTies, MissingCells, ModelOptions
from directsem.schema.results import FitResult
from directsem.studies.population import refusal


def _valued(p: Parameter, values: Sequence[float | None]) -> Parameter:
    """With one value, or one for each group."""
    if None in values:
        raise refusal(f"The fit has no estimate of '{p}', so it cannot be a population.")
    bare = Parameter(plain_name(p.lhs), p.op, tuple(map(plain_name, p.parts)), level=p.level)
    each = tuple(replace(bare, value=value) for value in values)
    return each[0] if len(set(values)) == 1 else replace(bare, each=each)


def _population(result: FitResult, table: Table, groups: Sequence[str | None]) -> str:
    estimates: dict[tuple[str, str, str, str | None], float | None] = {
        (p.lhs, p.op, p.rhs, p.group): p.est for p in with_marked_names(result).parameters
    }
    # Under a direct estimator the thresholds are no parameters.
    cuts = {
        (d.name, "|", f"t{i}", d.group): cut
        for d in result.descriptives
        for i, cut in enumerate(d.thresholds or (), 1)
    }
    thresholds = [Parameter(name, op, (number,)) for name, op, number, group in cuts if group == groups[0]]
    estimates = {**cuts, **estimates}
    # An estimator may have freed covariances that the model's text leaves out.
    freed = (Parameter(a, op, (b,)) for a, op, b, group in estimates if op == "~~" and group == groups[0])
    rows = [p for p in table.parameters if p.op not in ("|", "~*~")]
    rows += [
        *(p for p in freed if p.key not in table.row and {p.lhs, p.rhs} <= set(table.variables)),
        *thresholds,
    ]
    valued = [_valued(p, [estimates.get((p.lhs, p.op, p.rhs, group), 0.0) for group in groups]) for p in rows]
    return Statements(sorted(valued, key=lambda p: p.level or 0)).syntax()


def _sampling(result: FitResult, table: Table) -> dict[str, Any]:
    rows, found = result.rows, dict[str, Any]()
    asked = rows.received - rows.dropped.get("filters", 0)
    if result.groups:
        found["groups"] = {name: float(n) for name, n in result.groups.n.items()}
    if result.design and result.design.clusters:
        icc = (
            None if table.two_level else min(max(fmean(d.icc or 0.0 for d in result.descriptives), 0.0), 0.99)
        )
        found["clusters"] = Clusters(size=max(2, round(asked / result.design.clusters)), icc=icc)
    if rates := {
        name: min(count / asked, 0.8) for name, count in rows.missing_cells.items() if name in table.inputs
    }:
        found |= {"missing_cells": MissingCells(rate=rates)} | (
            {"missing": "listwise"} if rows.method == "listwise" else {}
        )
    return found


def study_of(result: FitResult) -> dict[str, Any]:
    """The fields of a request that simulates a finished fit, with each estimate as a value."""
    for notice in result.warnings:
        if notice.code == "omitted_covariance":
            raise refusal(
                "A study would simulate a zero covariance that this fit's data contradict. Refit first. "
                f"{notice.message}"
            )
    options = result.options
    meaning = {name: options[name] for name in ModelOptions.model_fields if name in options}
    table = compile_model(result.model, ACCEPTED, Reading.of(ModelOptions(**meaning)))
    if table.columns:
        raise refusal("A model with covariances of products cannot be a population.")
    ignored = [name for name in ("weights", "strata", "imputation", "plausible_values") if options.get(name)]
    shares = [d.icc for d in result.descriptives if d.icc is not None and not table.two_level] or [0.0]
    uneven = (
        f"The fit's intraclass correlations run from {min(shares):.2f} to {max(shares):.2f}, and the "
        "population gives all variables their mean. For the right power, fit the model with 'level:' blocks."
    )
    caveat = f"The fit used {listing(ignored)}, and the population does not. Real power may be much lower."
    return {
        "population": _population(result, table, list(result.groups.n) if result.groups else [None]),
        "model": result.model,
        "caveats": [caveat] * bool(ignored) + [uneven] * (max(shares) - min(shares) > 0.2),
        # One that was asked for by name is part of the analysis to be planned.
        **({} if result.estimator_reason else {"estimator": result.estimator}),
        **meaning,
        **{name: options[name] for name in (*GroupTies.model_fields, "ordinal") if options.get(name)},
        **_sampling(result, table),
    }
