"""The engine names a variable's part at each level. A result gives the variable's own name, and `level`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

from directsem.model.statements import level_of, marked_name, plain_name
from directsem.schema.base import Record
from directsem.schema.measures import AtLevel, Matrix

_NAMES = (
    "lhs",
    "rhs",
    "name",
    "source",
    "target",
    "outcome",
    "scaling_indicator",
    "indicators",
    "through",
    "names",
)


def _renamed(record: AtLevel, rename: Callable[[str], str]) -> dict[str, Any]:
    given = {field: value for field in _NAMES if (value := vars(record).get(field))}
    return {
        field: rename(value) if isinstance(value, str) else [*map(rename, value)]
        for field, value in given.items()
    }


def _blocks(matrix: Matrix) -> Iterator[Matrix]:
    for level in (1, 2):
        own = [index for index, name in enumerate(matrix.names) if level_of(name) == level]
        if len(own) > 1:
            values = [[matrix.values[i][j] for j in own] for i in own]
            yield Matrix(names=[matrix.names[i] for i in own], values=values, group=matrix.group)


def _everywhere[Value](value: Value, change: Callable[[AtLevel], AtLevel]) -> Value:
    """A copy in which each record that may have a level is changed."""
    found: Any = value
    if isinstance(value, list) and value and isinstance(value[0], Record):
        parts = (
            own
            for each in value
            for own in (_blocks(each) if isinstance(each, Matrix) and not each.level else [each])
        )
        found = [_everywhere(each, change) for each in parts]
    elif isinstance(value, dict):
        found = {key: _everywhere(each, change) for key, each in value.items()}
    elif isinstance(value, Record):
        inner = {
            name: _everywhere(each, change)
            for name, each in vars(value).items()
            if isinstance(each, list | dict | Record)
        }
        found = value.model_copy(update=inner) if inner else value
        found = change(found) if isinstance(found, AtLevel) else found
    return cast(Value, found)


def with_plain_names[Kind: Record](result: Kind) -> Kind:
    def plain(record: AtLevel) -> AtLevel:
        first = next(value for field in _NAMES if (value := vars(record).get(field)))
        level = level_of(first if isinstance(first, str) else first[0])
        return record.model_copy(update=_renamed(record, plain_name) | {"level": level}) if level else record

    return _everywhere(result, plain)


def with_marked_names[Kind: Record](result: Kind) -> Kind:
    """For showing: each name says its level, as in the model's table."""

    def marked(record: AtLevel) -> AtLevel:
        return record.model_copy(
            update=_renamed(record, partial(marked_name, level=record.level)) | {"level": None}
        )

    has_levels = any(
        row.level
        for own in (result, *getattr(result, "fits", {}).values())
        for field in ("parameters", "population_values")
        for row in getattr(own, field, ())
    )
    return _everywhere(result, marked) if has_levels else result
