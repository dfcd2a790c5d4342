"""Warnings about what a model says, and about defaults that its data contradict."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from directsem.errors import listing
from directsem.inference.fit import Fit
from directsem.model.statements import level_of
from directsem.model.table import Table
from directsem.model.tokens import quote
from directsem.schema.base import Notice


def about_model(table: Table) -> Iterator[Notice]:
    for p in table.parameters:
        if p.op == "=~" and p.repeated:
            yield Notice(
                code="repeated_item",
                message=f"'{p.rhs}' is listed twice for '{p.lhs}', and counts once. Check whether another "
                "item was meant.",
            )
    if predictors := [name for name in table.exogenous if name in table.ordinal]:
        yield Notice(
            code="ordinal_predictor",
            message=f"The slopes of {listing(predictors)} are those of a normal response behind the "
            "categories. lavaan takes such a predictor as a number: for that, and for a dummy variable, "
            "leave it out of 'ordinal'.",
        )
    for factor, row in table.markers.items():
        loadings = [p for p in table.parameters if p.op == "=~" and p.lhs == factor]
        ones = [p.rhs for p in loadings if p.value == 1 and p is not table.parameters[row]]
        if len(ones) == 1 and len(loadings) > 2 and table.parameters[row].scaled_by_default:
            yield Notice(
                code="two_fixed_loadings",
                message=f"Both '{table.marker(factor)}', as the first indicator, and '{ones[0]}' have "
                "loading 1 on "
                f"'{factor}'. To scale by '{ones[0]}' alone, put it first or write "
                f"NA*{table.marker(factor)}.",
            )


def about_weak_scales(fit: Fit) -> Iterator[Notice]:
    """Two items' squared correlations with all others stand in the ratio of their reliabilities."""
    table, p = fit.table, len(fit.table.observed)
    squares = fit.estimator.sources.base.correlation[:p, :p] ** 2 @ np.array(fit.sample.shares)
    totals, noise = squares.sum(axis=1) - 1, p / fit.sample.n
    for factor, items in table.indicators.items():
        others = [
            table.position[item]
            for item in items
            if item in table.observed and len(table.incoming[item]) == 1
        ]
        marker = table.position[table.marker(factor)] if factor in table.markers else None
        if (
            marker is not None
            and marker in others
            and table.parameters[table.markers[factor]].scaled_by_default
        ):
            ratios = (totals[others] - squares[marker, others] + noise) / (
                totals[marker] - squares[marker, others] + noise
            )
            if ratios.max() > 2:
                yield Notice(
                    code="weak_scaling_indicator",
                    message=f"'{table.observed[others[ratios.argmax()]]}' would be a much stronger scaling "
                    "indicator for "
                    f"'{factor}' than '{table.marker(factor)}': it looks about {ratios.max():.1f} times as "
                    "reliable. To switch, put it first.",
                )


def about_default_zeros(fit: Fit) -> Iterator[Notice]:
    """Covariances that lavaan's defaults leave out, though the model gives no reason for that."""
    table, correlation = fit.table, fit.estimator.sources.base.correlation @ np.array(fit.sample.shares)
    shown_by = {name: name for name in table.inputs} | {f: table.marker(f) for f in table.markers}
    rows = {None: fit.sample.n, 1: fit.sample.n, 2: fit.sample.design.occupied}
    exogenous = [n for n in table.structural if not table.incoming[n] and shown_by.get(n) in table.observed]
    pairs = [
        f"{quote(table.text_columns.get(a, a))} ~~ {quote(table.text_columns.get(b, b))}"
        for a, b in combinations(exogenous, 2)
        if b in table.observed
        and ("~~", *sorted((a, b))) not in table.row
        and table.reading.model_type != "lavaan"
        if abs(correlation[table.position[shown_by[a]], table.position[b]]) * rows[level_of(a)] ** 0.5 > 2.6
    ]
    if pairs:
        yield Notice(
            code="omitted_covariance",
            message="As in lavaan, an observed predictor does not covary by default with a factor, nor with "
            "other predictors once the model names its mean, its variance or a covariance. Here they do "
            "covary, which can distort the fit and standardised values, and under 'ml' or 'dwls' the paths. "
            f"Add {listing(dict.fromkeys(pairs))}.",
        )


def about_groups(fit: Fit, order_given: bool) -> Iterator[Notice]:
    table = fit.table
    if fit.groups > 1 and table.orders_groups and not order_given:
        yield Notice(
            code="group_order",
            message="As in lavaan, the groups are in the order in which they first appear: "
            f"{listing(fit.sample.group_names)}. The first is the reference for means and scales, and c() "
            "follows this order. 'group_order' sets another.",
        )
