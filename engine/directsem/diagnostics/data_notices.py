"""Warnings about the rows, the columns and the draws."""

from collections.abc import Iterator

import numpy as np

from directsem.data.missing import dependent_gaps
from directsem.errors import listing, within_group
from directsem.inference.fit import Fit
from directsem.moments.polychoric import Polychoric
from directsem.numerics.stacks import Array
from directsem.schema.base import Notice
from directsem.schema.estimates import BootstrapSummary
from directsem.schema.measures import Rows


def _sparse_tables(fit: Fit) -> Iterator[Notice]:
    names = fit.sample.names
    for group, source in zip(fit.sample.group_names, fit.estimator.sources.each, strict=True):
        if isinstance(source, Polychoric) and (pairs := source.sparse_pairs()):
            yield Notice(
                code="sparse_table",
                message=f"Empty cells{within_group(group)} would give a correlation of 1 or -1 for "
                f"{listing([f'{names[i]} ~~ {names[j]}' for i, j in pairs])}, so half a case was moved into "
                "them. Such a correlation is poorly determined, and intervals that rest on it can be too "
                "narrow. Merge rare categories, or drop an item that repeats another.",
            )


def _binary_outcomes(fit: Fit) -> Iterator[Notice]:
    table, sample = fit.table, fit.sample

    def two_valued(values: Array) -> bool:
        return len(np.unique(values[~np.isnan(values)])) <= 2

    binary = [
        name
        for column, (name, values) in enumerate(zip(table.observed, sample.values[0], strict=False))
        if table.incoming[name] and column not in sample.categories and len(values)
        # A few rows settle it for nearly every column.
        if len({v for v in values[:20].tolist() if v == v}) <= 2 and two_valued(values)
    ]
    if binary:
        yield Notice(
            code="binary_outcome",
            message=f"{listing(binary)}: only two values, fitted as continuous. Coefficients are then "
            "differences in probability (a linear probability model). For a probit model of a linear "
            "equation, list the name under 'ordinal'.",
        )


def about_data(fit: Fit) -> Iterator[Notice]:
    yield from _binary_outcomes(fit)
    yield from _sparse_tables(fit)
    if fit.sample.missing == "available" and (cause := dependent_gaps(fit.sample)):
        yield Notice(
            code="gaps_not_random",
            message=f"This fit assumes cells missing completely at random, but {cause}. That can bias the "
            "paths.",
        )
    if fit.estimator.sources.was_smoothed:
        yield Notice(
            code="smoothed_moments",
            message="The correlations, estimated pair by pair, were not positive definite. Their smallest "
            "eigenvalues were raised to 0.001.",
        )
    if (df := fit.sample.design.df) is not None and df < 12:
        yield Notice(
            code="few_clusters",
            message=f"The design has only {df} degree(s) of "
            f"freedom{' in its smallest group' * (fit.groups > 1)}, so "
            "standard errors are unreliable and tend to be too small.",
        )


def about_sampling(rows: Rows, bootstrap: BootstrapSummary | None) -> Iterator[Notice]:
    if lost := rows.dropped.get("missing cells"):
        yield Notice(
            code="rows_dropped",
            message=f"{lost} of {lost + rows.used} rows were left out for missing cells. This assumes: "
            f"{rows.assumption}",
        )
    if bootstrap and bootstrap.used < 0.99 * bootstrap.draws:
        causes = ", ".join(
            f"{count} for {reason.replace('_', ' ')}" for reason, count in bootstrap.failed.items()
        )
        yield Notice(
            code="failed_draws",
            message=f"Only {bootstrap.used} of {bootstrap.draws} draws have a value ({causes}), so "
            "intervals may be too narrow.",
        )
