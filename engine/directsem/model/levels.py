"""A two-level model as one table: each variable has a part within clusters, a part between them, or both.

The parts are variables of their own, so labels, constraints and effects need know nothing of levels.
"""

from collections.abc import Sequence
from dataclasses import replace

from directsem.model.defaults import Defaults, Key, Roles, distinct
from directsem.model.reading import Reading
from directsem.model.statements import Parameter, marked_name


def at_level(p: Parameter, level: int) -> Parameter:
    return replace(
        p, lhs=marked_name(p.lhs, level), parts=tuple(marked_name(n, level) for n in p.parts), level=level
    )


def completed_levels(stated: Sequence[Parameter], reading: Reading, group: int) -> dict[Key, Parameter]:
    """lavaan's defaults at each level. Within clusters only a variable that has no other part has a mean."""
    for p in stated:
        if len(p.parts) > 1 or p.op in ("|", "~*~"):
            what = "Products" if len(p.parts) > 1 else "Ordinal items"
            raise p.place.error(
                "unsupported_model", f"{what} cannot be used with 'level:' blocks, as in '{p}'."
            )
    found = [distinct(p for p in stated if p.level == level) for level in (1, 2)]
    if not all(found) or any(p.level is None for p in stated):
        place = next((p for p in stated if p.level is None), stated[0]).place
        raise place.error(
            "invalid_model",
            "A two-level model needs a block 'level: 1' and then a block 'level: 2', with every term in one.",
        )
    roles = [Roles(list(own.values()), reading) for own in found]
    within, between = (Defaults(*pair, reading, group).completed() for pair in zip(found, roles, strict=True))
    only_within = set(roles[0].observed) - set(roles[1].observed)
    for key, p in within.items():
        if p.op == "~1" and p.default and p.lhs not in only_within:
            within[key] = replace(p, value=0.0)
    rows = [*(at_level(p, 1) for p in within.values()), *(at_level(p, 2) for p in between.values())]
    return {p.key: p for p in rows}
