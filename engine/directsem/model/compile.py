"""Compiles models once and keeps them: a server sees the same few again and again."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import Any

from directsem.errors import invalid
from directsem.limits import ACCEPTED, Limits
from directsem.model.build import build_table
from directsem.model.centering import uncentered
from directsem.model.reading import Indicators, Reading
from directsem.model.statements import Parameter, Statements
from directsem.model.syntax import parse
from directsem.model.table import Table
from directsem.schema.model import ModelSpec


def _expanded(parameter: Parameter, indicators: Mapping[str, Sequence[str]]) -> list[Parameter]:
    choices = list(product(*(indicators.get(name, [name]) for name in (parameter.lhs, *parameter.parts))))
    if len(choices) > 1 and (parameter.label or parameter.each or not parameter.free):
        raise parameter.place.error(
            "unsupported_model",
            f"'{parameter}' stands for {len(choices)} indicator columns, so one label or value is ambiguous. "
            "Remove it, or map the levels to numbers.",
        )
    return [replace(parameter, lhs=names[0], parts=names[1:]) for names in choices]


@lru_cache(maxsize=64)
def _parsed(text: str, is_json: bool, limits: Limits, indicators: Indicators) -> Statements:
    statements = parse(ModelSpec.model_validate_json(text) if is_json else text, limits)
    if indicators:
        statements.parameters = [e for p in statements.parameters for e in _expanded(p, dict(indicators))]
    return statements


def _require_effect(table: Table) -> None:
    reading = table.reading
    for option, given, needed, what in (
        ("scaling", reading.scaling != "marker", table.latent, "a factor"),
        ("orthogonal", reading.orthogonal, len(table.latent) > 1, "two factors"),
        ("parameterization", reading.parameterization != "delta", reading.categories, "'ordinal'"),
        ("group_equal", reading.group_equal, table.groups > 1, "'group'"),
        ("group_labels", reading.group_labels, table.groups > 1, "'group'"),
    ):
        if given and not needed:
            raise invalid(f"'{option}' needs {what}.")


@lru_cache(maxsize=128)
def _compiled(statements: Statements, reading: Reading, limits: Limits) -> Table:
    table = build_table(statements, reading, limits)
    if reading.groups is None:
        return table
    _require_effect(table)
    names = uncentered(table, reading.center)
    return replace(table, uncentered=names) if names else table


def compile_model(model: str | ModelSpec, limits: Limits, reading: Reading | None = None) -> Table:
    reading = reading or Reading()
    text = model if isinstance(model, str) else model.model_dump_json()
    statements = _parsed(text, not isinstance(model, str), limits, reading.indicators)
    stated = statements.parameters
    products = {p.rhs for p in stated if p.op == "~" and len(p.parts) > 1}
    thresholds = reading.parameterization == "theta" or "thresholds" in reading.group_equal
    reading = replace(
        reading,
        thresholds=thresholds or any(p.op in ("|", "~*~") for p in stated),
        product_columns=any(p.op == "~~" and not products.isdisjoint(p.variables) for p in stated),
    )
    return _compiled(statements, reading, limits)


def reread(table: Table, statements: Statements | None = None, **changes: Any) -> Table:
    """The model under another reading, or other statements under its own."""
    reading = replace(table.reading, **changes)
    same = reading == table.reading and statements is None
    return table if same else _compiled(statements or table.statements, reading, ACCEPTED)


@lru_cache(maxsize=64)
def as_in_lavaan(table: Table) -> Table:
    """The same model with thresholds for its ordinal variables, and with observed products as variables."""
    # One that is fixed at 0 is still a variable there.
    parts = {name for p in table.parameters if p.op == "~" and len(p.parts) > 1 for name in p.parts}
    observed = bool(parts) and parts <= set(table.observed)
    return reread(table, thresholds=bool(table.ordinal), product_columns=observed)


@lru_cache(maxsize=64)
def without_group_equal(
    table: Table, held: frozenset[tuple[str, ...]] = frozenset()
) -> tuple[Table, list[int]]:
    """The model with the ties of `group_equal` released, but for the keys `held`, and the rows that they
    tied.

    A factor whose mean or scale those ties identify keeps one tied intercept or loading, as does each ordinal
    item its first two thresholds. Any choice gives the same model.
    """
    size = len(table.parameters)
    ties = [
        c
        for c in table.ties
        if c.text == "group_equal" and table.parameters[max(c.weights) % size].key not in held
    ]
    tied, kept = {max(c.weights) % size for c in ties}, set[int]()

    def keep(rows: Iterable[int], count: int = 1) -> None:
        kept.update([row for row in rows if row in tied - kept][:count])

    for factor, items in table.indicators.items():
        if table.intercept_row(factor) in table.constrained and table.intercept_row(factor) not in tied:
            keep(table.intercept_row(item) for item in items)
        if factor not in table.markers and table.variance_row(factor) in table.constrained:
            keep(table.row["=~", factor, item] for item in items)
    for name, count in table.ordinal.items() if table.reading.thresholds else ():
        keep((table.row["|", name, f"t{number}"] for number in range(1, count)), 2)
    released = [c for c in ties if max(c.weights) % size not in kept]
    return replace(table, ties=tuple(c for c in table.ties if c not in released)), sorted(tied - kept)
