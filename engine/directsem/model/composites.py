"""The companion fit's instruments: a few sums of items, which avoid the bias of many instruments."""

from directsem.model.equations import Equation, System

Sums = tuple[tuple[int, ...], ...]

ROWS_PER_SQUARED_SURPLUS = 25
"""The bias of 2SLS, in standard errors, grows as surplus instruments over the root of N."""


def families(system: System) -> list[tuple[str, ...]]:
    """For each column, the factor that each of its parts measures; a covariate is its own family."""
    factor_of = {item: f for f, items in reversed(system.table.indicators.items()) for item in items}
    names = [factor_of.get(name, name) for name in system.variables]
    return [tuple(sorted(names[index] for index in parts)) for parts in system.monomials]


def _reduced(system: System, equation: Equation, family: list[tuple[str, ...]], n: float) -> Sums:
    """The finest grouping that N can afford: single items, a sum a factor, or own sums and one of the rest."""
    single = tuple((column,) for column in equation.instruments)
    exogenous = tuple((column,) for column in equation.predictors if column in equation.instruments)
    members: dict[tuple[str, ...], list[int]] = {}
    for column in equation.instruments:
        if column not in equation.predictors:
            members.setdefault(family[column], []).append(column)
    options = [single, (*exogenous, *map(tuple, members.values()))]
    own = dict.fromkeys(family[column] for column in equation.endogenous)
    if own.keys() <= members.keys():
        rest = tuple(column for key, columns in members.items() if key not in own for column in columns)
        options.append((*exogenous, *(tuple(members[key]) for key in own), *([rest] if rest else [])))
    chosen = single
    for sums in options:
        if sums is single or system.identifies(sums, equation):
            chosen = sums
            if ROWS_PER_SQUARED_SURPLUS * (len(sums) - equation.free) ** 2 <= n or not equation.endogenous:
                break
    return chosen if len(chosen) < len(single) else single


def composites(system: System, n: float) -> list[Sums]:
    """For each regression, its companion instruments as sums of columns."""
    family = families(system)
    return [_reduced(system, equation, family, n) for equation in system.regressions]
