"""From a model's statements to its table."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from unicodedata import normalize

from directsem.errors import DirectSEMError, listing
from directsem.limits import Limits
from directsem.model.constraints import (
    Constraint,
    Restriction,
    as_constraint,
    bound,
    labels_used,
    ordered_definitions,
    reduced,
)
from directsem.model.defaults import Defaults, Key, Roles, distinct
from directsem.model.groups import count_groups, equal_keys, labels_within, stated_for
from directsem.model.levels import at_level, completed_levels
from directsem.model.reading import Reading
from directsem.model.statements import Definition, Parameter, Relation, Statements, plain_name
from directsem.model.table import OPERATORS, Table
from directsem.model.tokens import quote


def _require_clear_labels(parameters: list[Parameter], variables: Collection[str]) -> None:
    spellings: dict[str, str] = {}
    for p in parameters:
        if p.label in variables:
            raise p.place.error(
                "ambiguous_label",
                f"'{p.label}' is a variable, but before '*' it would only label '{p}'. For an interaction "
                f"write {quote(p.label or '')}:{quote(p.rhs)}; otherwise choose another label.",
            )
        if p.label and (other := spellings.setdefault(normalize("NFKC", p.label), p.label)) != p.label:
            raise p.place.error(
                "ambiguous_label",
                f"The labels '{other}' and '{p.label}' look alike but are typed differently. Retype them.",
            )


def _with_named_labels(parameters: list[Parameter], size: int) -> list[Parameter]:
    """equal("f=~x2") labels a parameter with another's name, which then becomes that one's label too."""
    wanted = {p.label for p in parameters if p.label and ("~" in p.label or "|" in p.label)}
    for index, p in enumerate(parameters if wanted else ()):
        name = f"{p.lhs}{p.op}{p.rhs}" + (f".g{index // size + 1}" if index >= size else "")
        if name in wanted:
            label = p.label or name
            parameters = [replace(q, label=label) if q is p or q.label == name else q for q in parameters]
            wanted.remove(name)
    for p in parameters:
        if p.label in wanted:
            raise p.place.error(
                "unknown_label", f"equal() names '{p.label}', which is not a parameter of the model."
            )
    return parameters


def _effects_coding(parameters: list[Parameter], at: dict[Key, int], roles: Roles) -> Iterator[Constraint]:
    """A factor's loadings average 1, and its indicators' intercepts 0 (Little, Slegers and Card 2006)."""
    for start, (factor, items) in product(range(0, len(parameters), len(at)), roles.indicators.items()):
        loadings = [start + at["=~", factor, item] for item in items]
        intercepts = [start + at["~1", item] for item in items]
        if items and all(parameters[row].free for row in loadings):
            yield Constraint(dict.fromkeys(loadings, 1.0), len(items), f"the effects coding of {factor}")
        if items and all(parameters[row].free for row in (*intercepts, start + at["~1", factor])):
            yield Constraint(dict.fromkeys(intercepts, 1.0), 0.0, f"the effects coding of {factor}")


def _split(
    constraints: list[Constraint], size: int, groups: int
) -> tuple[list[Constraint], list[Constraint]]:
    """Those that hold alike within every group, and the rest."""

    def form(c: Constraint) -> tuple[object, ...]:
        return (*sorted(c.weights.items()), c.value)

    forms = {form(c) for c in constraints}
    within = [
        c
        for c in constraints
        if max(c.weights) < size and all(form(c.shifted(g * size)) in forms for g in range(groups))
    ]
    copies = {form(c.shifted(g * size)) for c in within for g in range(groups)}
    return within, [c for c in constraints if form(c) not in copies]


class _Labels:
    """Where each label stands among all groups' rows, and the equalities that labels make."""

    def __init__(self, parameters: list[Parameter], size: int, within: set[str]) -> None:
        self.within, self.groups = within, len(parameters) // size
        self.first: dict[tuple[str, int], int] = {}
        self.constraints = []
        for row, p in enumerate(parameters):
            if p.label and (first := self.first.setdefault(self._key(p.label, row // size), row)) != row:
                self.constraints.append(
                    Constraint({first: -1.0, row: 1.0}, 0.0, f"{p.label}*{p.rhs or 1}", p.place)
                )
        self.places = {
            label: (None if label in within else row // size, row % size)
            for (label, _), row in self.first.items()
        }

    def _key(self, label: str, group: int) -> tuple[str, int]:
        return label, group if label in self.within else 0

    def row(self, group: int, label: str) -> int:
        return self.first[self._key(label, group)]

    def relations(
        self, relations: Sequence[Relation], definitions: Sequence[Definition]
    ) -> Iterator[Constraint | Restriction]:
        for relation in relations:
            each = not self.within.isdisjoint(labels_used([relation.left, relation.right], definitions))
            for group in range(self.groups if each else 1):
                yield as_constraint(relation, partial(self.row, group), definitions)


def _resolved(
    parameters: list[Parameter], constraints: list[Constraint]
) -> tuple[list[Parameter], list[Constraint]]:
    """Fixes each parameter that the equalities determine, and returns those left among free parameters."""
    involved = {row for c in constraints for row in c.weights}
    for row in involved:
        if (p := parameters[row]).derived:
            raise p.place.error(
                "unsupported_model", f"'{p}' follows from other parameters, so it takes no constraint."
            )
    fixed = [
        Constraint({row: 1.0}, value)
        for row in sorted(involved)
        if (value := parameters[row].value) is not None
    ]
    resolved, remaining = list(parameters), []
    for row, constraint in reduced([*fixed, *constraints]).items():
        if len(constraint.weights) == 1:
            resolved[row] = replace(resolved[row], value=constraint.value)
        else:
            remaining.append(constraint)
    return resolved, remaining


def _completed(
    statements: Statements, reading: Reading, limits: Limits
) -> tuple[list[dict[Key, Parameter]], Roles]:
    """Each group's parameters with their defaults, and the first group's roles."""
    found, every = [], list[Roles]()
    for group in range(count_groups(statements, reading)):
        terms = stated_for(statements, reading, group)
        levels = completed_levels(terms, reading, group) if statements.two_level else None
        stated = distinct(at_level(p, p.level) if p.level else p for p in terms)
        every.append(roles := Roles(list(stated.values()), reading))
        limits.enforce("max_model_variables", len(roles.observed), "The number of observed variables")
        limits.enforce("max_model_variables", len(roles.latent), "The number of factors")
        if odd := {*roles.observed, *roles.latent} ^ {*every[0].observed, *every[0].latent}:
            raise DirectSEMError(
                "unsupported_model",
                f"Every 'group:' block needs the same variables, and {listing(sorted(odd))} are not in all.",
            )
        if reading.groups:
            _require_clear_labels(list(stated.values()), {*map(plain_name, (*roles.observed, *roles.latent))})
        found.append(levels or Defaults(stated, roles, reading, group).completed())
        limits.enforce(
            "max_model_parameters",
            sum(map(len, found)),
            "The parameter count" + " over all groups" * bool(group),
        )
    return found, every[0]


def build_table(statements: Statements, reading: Reading, limits: Limits) -> Table:
    found, roles = _completed(statements, reading, limits)
    rows = sorted(
        {p.key: p for own in found for p in own.values()}.values(), key=lambda p: OPERATORS.index(p.op)
    )
    at, size, groups = {p.key: row for row, p in enumerate(rows)}, len(rows), len(found)
    stacked = [own.get(p.key) or Parameter(p.lhs, p.op, p.parts, value=0.0) for own in found for p in rows]
    stacked = _with_named_labels(stacked, size)
    labels = _Labels(stacked, size, labels_within(statements, reading, groups))
    definitions = ordered_definitions(statements, labels.places)
    relations = list(labels.relations(statements.relations, definitions))
    linear = [*labels.constraints, *(c for c in relations if isinstance(c, Constraint))]
    for key in sorted(equal_keys(rows, roles, reading, limits)):
        members = [g * size + at[key] for g, own in enumerate(found) if key in own]
        if all(stacked[row].free for row in members):
            linear += [Constraint({members[0]: -1.0, row: 1.0}, 0.0, "group_equal") for row in members[1:]]
    if reading.scaling == "effects":
        linear += _effects_coding(stacked, at, roles)
    stacked, linear = _resolved(stacked, linear)
    within, ties = _split(linear, size, groups)
    common = stacked[:size]
    for row, p in enumerate(common):
        if any(q.value != p.value for q in stacked[row::size]):
            common[row] = replace(p, value=None)
            own = ((index, stacked[index].value) for index in range(row, len(stacked), size))
            ties += [
                Constraint({index: 1.0}, value, str(p), p.place) for index, value in own if value is not None
            ]
    bounds = [
        bound(row, limit, sign, p)
        for row, p in enumerate(stacked)
        for limit, sign in ((p.lower, 1.0), (p.upper, -1.0))
        if limit is not None and p.free
    ]
    markers: dict[str, int] = {}
    for row, p in enumerate(common):
        if p.op == "=~" and p.value:
            markers.setdefault(p.lhs, row)
    return Table(
        parameters=tuple(common),
        observed=tuple(roles.observed),
        latent=tuple(roles.latent),
        markers=markers,
        constraints=tuple(within),
        definitions=definitions,
        groups=groups,
        ties=tuple(ties),
        restrictions=(*(r for r in relations if isinstance(r, Restriction)), *bounds),
        by_group=tuple(
            tuple(p if p.key in own else None for p in stacked[g * size : (g + 1) * size])
            for g, own in enumerate(found)
        ),
        labels=labels.places,
        exogenous=tuple(roles.exogenous),
        columns=roles.columns,
        statements=statements,
        reading=reading,
    )
