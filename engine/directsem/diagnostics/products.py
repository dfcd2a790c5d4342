"""Checks of a model with products: its structural part, omitted squares, and normal factors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from directsem.diagnostics.hypotheses import contrast_test, joint_test
from directsem.errors import DirectSEMError, p_text, series, within_group
from directsem.estimators.registry import ESTIMATORS, refusals
from directsem.inference.fit import Fit
from directsem.inference.pooling import refitted
from directsem.inference.sandwich import joint
from directsem.inference.uncertainty import Uncertainty
from directsem.model.space import Space
from directsem.model.table import Table
from directsem.model.widening import saturated_structure, with_squares
from directsem.moments.sample import Sample
from directsem.numerics.stacks import Array, or_zero
from directsem.schema.base import Notice, Test
from directsem.schema.request import Method


class Check(NamedTuple):
    test: Test
    warning: Notice | None = None


def _refitted(fit: Fit, table: Table, rows: Sequence[int]) -> tuple[Array, Uncertainty]:
    """Some rows' values in every group under another model, and their uncertainty."""
    fit.estimator.accept(table, fit.settings.method)
    wider, uncertainty = refitted(fit, lambda own: own.widened(table))
    own = uncertainty.linear(wider.tested_index[:, rows].reshape(-1, 1), np.ones(1))
    return wider.parts[-1].point.est[rows, :, 0].T.ravel(), own


def _names(fit: Fit, table: Table, rows: Sequence[int]) -> list[str]:
    return [
        f"'{table.parameters[row]}'{within_group(group)}" for group in fit.sample.group_names for row in rows
    ]


def structure(fit: Fit) -> Check:
    """Wald's test of the model's paths and covariances, against a structure that restricts none."""
    table = fit.table
    if not (wider := saturated_structure(table)):
        return Check(Test(df=0, note="The model omits no path, so its structural part cannot be tested."))
    structural = set(table.structural)
    rows = [
        r for r in wider.rows("~", "~~") if (p := wider.parameters[r]).lhs in structural and p.lhs != p.rhs
    ]
    absent = [replace(p, value=0.0) for row in rows if (p := wider.parameters[row]).key not in table.row]
    null = table.with_rows([*table.parameters, *absent], {row: row for row in range(len(table.parameters))})
    space = Space(null, [null.row[wider.parameters[row].key] for row in rows])
    try:
        values, uncertainty = _refitted(fit, wider, rows)
    except DirectSEMError as error:
        return Check(Test(note=f"The model with every path has no fit. {error.detail}"))
    # What the wider model lets vary and this one does not, in standard errors so that units do not matter.
    root = uncertainty.columns[0]
    scale = np.linalg.norm(root, axis=1, keepdims=True)
    if not np.isfinite(scale).all():
        return Check(Test(note="The model with every path has no standard errors."))
    scale[scale == 0] = 1.0
    own, free = (each.spread(np.eye(each.size)) / scale for each in (space, Space(wider, rows)))
    contrast = linalg.null_space(np.vstack([own.T, linalg.null_space(free.T).T])).T
    gaps, root = contrast @ ((values - space.offset) / scale[:, 0]), contrast @ (root / scale)
    test = contrast_test(gaps, contrast / scale.T, np.arange(len(values)), uncertainty)
    if test.p is None or test.p >= 0.05:
        return Check(test)
    z = (
        np.abs(contrast.T @ gaps)
        / np.linalg.norm(contrast.T @ root, axis=1)
        * (np.linalg.norm(contrast, axis=0) > 1e-8)
    )
    worst = _names(fit, wider, rows)[np.argmax(or_zero(z))]
    message = (
        f"The data reject the paths that the model omits, fixes or ties ({p_text(test.p)}), so the other "
        f"paths may be biased. The clearest is {worst}."
    )
    return Check(test, Notice(code="structure_rejected", message=message))


def squares(fit: Fit, significant: Array) -> Check | None:
    """Correlated predictors' product stands in for their squares (Ganzach 1997).

    `significant` is each row's verdict in the result, (groups, rows).
    """
    table, sample = fit.table, fit.sample
    parts = {name for product in table.products for name in product} & set(table.observed)
    binary = frozenset(name for name in parts if sample.is_binary(name))
    try:
        if not (wider := with_squares(table, binary)):
            return None
        added = [row for row in wider.product_rows if wider.parameters[row].key not in table.row]
        outcomes = {wider.parameters[row].lhs for row in added}
        own = [
            r
            for r in table.product_rows
            if (p := table.parameters[r]).lhs in outcomes and p.free and len(set(p.parts)) > 1
        ]
        values, uncertainty = _refitted(
            fit, wider, [*added, *(wider.row[table.parameters[row].key] for row in own)]
        )
    except DirectSEMError as error:
        return Check(Test(note=f"The model with the squares has no fit. {error.detail}"))
    is_square = np.tile(np.arange(len(added) + len(own)) < len(added), fit.groups)
    test = contrast_test(values[is_square], np.eye(is_square.sum()), np.flatnonzero(is_square), uncertainty)
    p = uncertainty.summary(fit.settings.level).p[0, ~is_square]
    before, after = significant[:, own].ravel(), p < 1 - fit.settings.level
    curved = test.p is not None and test.p < 0.05
    changed = np.flatnonzero((before != after) & np.isfinite(p) & (before | curved))
    if test.p is None or not len(changed):
        return Check(test)
    names = _names(fit, table, own)
    verdicts = [
        f"{names[i]} {'becomes' if after[i] else 'is no longer'} significant ({p_text(p[i])})"
        for i in changed
    ]
    reading = (
        "The squares matter, so a curve is probably being taken for an interaction or hiding one"
        if curved
        else "The squares are not significant either, so these data cannot tell an interaction from a curve"
    )
    lines = "; ".join(str(wider.parameters[row]) for row in added)
    message = (
        f"As a check, the model was refitted with squares added. Then {series(verdicts[:5])}. {reading} "
        f"({p_text(test.p)}). Add '{lines}' to see both."
    )
    return Check(test, Notice(code="omitted_squares", message=message))


def _with_every_factor(table: Table, sample: Sample) -> Sample:
    """A row that has no item of some factor gets no weight, and a value that then counts for nothing."""
    values, weights = (
        sample.values.copy(),
        np.ones(sample.n) if sample.weights is None else sample.weights.copy(),
    )
    for name in table.structural:
        items = [table.position[item] for item in table.indicators.get(name, [name])]
        if max(items) < len(table.observed):
            lacking = np.isnan(values[0, items]).all(axis=0)
            values[0, items[0], lacking] = weights[lacking] = 0.0
    if weights.all():
        return sample
    weights /= np.repeat([weights[span].mean() for span in sample.groups], sample.counts)
    return replace(sample, values=values, weights=weights, incomplete=bool(np.isnan(values).any()))


def normal_factors(fit: Fit) -> Check:
    """Hausman's test of the standardised products, against an estimator that takes any distribution."""
    table, refused = fit.table, refusals(fit.table, ("croon", "2sls"))
    name = next((name for name in ("croon", "2sls") if name not in refused), None)
    if name is None:
        return Check(Test(note="No estimator without that assumption can fit this model."))
    sample = _with_every_factor(table, fit.sample) if fit.sample.incomplete else fit.sample
    own = fit if sample is fit.sample else Fit.of(table, sample, fit.settings)
    settings = replace(fit.settings, name=name, estimator=ESTIMATORS[name], method=Method.model_construct())
    other = Fit.of(table, replace(sample, missing="available"), settings).parts[-1]
    rows = [row for row in table.product_rows if table.parameters[row].free]
    outputs = [each.std_index[:, rows].ravel() for each in (own, other)]
    first, second = (each.point.outputs[some, 0] for each, some in zip((own, other), outputs, strict=True))
    if not np.isfinite(first + second).all():
        return Check(Test(note=f"'{name}', which does without that assumption, has no estimate here."))
    root = np.subtract(*np.split(joint([own, other], outputs).columns[0], 2))
    test = joint_test(first - second, root @ root.T, sample.design.df)
    if test.p is None or test.p >= 0.05:
        return Check(test)
    worst = np.argmax(or_zero(np.abs(first - second) / np.linalg.norm(root, axis=1)))
    message = (
        f"The products differ from those of '{name}' by more than chance ({p_text(test.p)}): standardised, "
        f"{_names(fit, table, rows)[worst]} is {first[worst]:.3f} here and {second[worst]:.3f} there. "
        f"'{fit.estimator.name}' assumes normal factors and '{name}' does not, so prefer '{name}'."
    )
    return Check(test, Notice(code="factors_not_normal", message=message))
