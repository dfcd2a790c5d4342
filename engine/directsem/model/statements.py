"""The statements that a user made, before any defaults."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

from directsem.model.expressions import Expression
from directsem.model.tokens import NOWHERE, Place, quote

_LEVEL_MARKS = {1: "\u2009(within)", 2: "\u2009(between)"}
_MODIFIERS = ("label", "value", "start", "lower", "upper")


def marked_name(name: str, level: int | None) -> str:
    """That of a variable's part at one level."""
    return name + _LEVEL_MARKS[level] if name and level else name


def level_of(name: str) -> int | None:
    return next((level for level, mark in _LEVEL_MARKS.items() if name.endswith(mark)), None)


def plain_name(name: str) -> str:
    return name.removesuffix(_LEVEL_MARKS[1]).removesuffix(_LEVEL_MARKS[2])


def only_within(names: Collection[str]) -> list[str]:
    """The columns that have a part at level 1 and none at level 2."""
    within = (plain_name(name) for name in names if level_of(name) == 1)
    return [name for name in within if marked_name(name, 2) not in names]


@dataclass(frozen=True)
class Parameter:
    """One loading, path, covariance, intercept, threshold or scale factor."""

    lhs: str
    op: str
    parts: tuple[str, ...]
    """The right-hand side: one name, several for a product, none for an intercept."""
    label: str | None = None
    value: float | None = None
    freed: bool = False
    """Marked NA*."""
    start: float | None = None
    lower: float | None = None
    upper: float | None = None
    each: tuple[Parameter, ...] = ()
    """The modifiers that c() gives each group."""
    block: str | None = None
    """The name of the `group:` block that it stands in."""
    level: int | None = None
    default: bool = False
    """Added by the defaults, not named in the model."""
    scaled_by_default: bool = False
    """Fixed at 1 only for being a first loading."""
    derived: bool = False
    """Neither fixed nor fitted: it follows from the other parameters, or from the covariates alone."""
    repeated: bool = False
    """Named twice with nothing new, which is often a slip for another name."""
    place: Place = NOWHERE
    lhs_place: Place = NOWHERE

    @cached_property
    def rhs(self) -> str:
        return ":".join(self.parts)

    @property
    def free(self) -> bool:
        return self.value is None

    @cached_property
    def key(self) -> tuple[str, ...]:
        """The same for every spelling of the parameter."""
        if self.op == "~~":
            return ("~~", *sorted((self.lhs, self.rhs)))
        return (self.op, self.lhs, *sorted(self.parts))

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.lhs,) if self.op == "|" else (self.lhs, *self.parts)

    def __str__(self) -> str:
        return f"{self.lhs} {self.op} {self.rhs}".rstrip()

    def _modifiers(self) -> dict[str, str]:
        found = {"value": "NA"} if self.freed else {}
        for name in _MODIFIERS:
            if (given := getattr(self, name)) is not None:
                found[name] = quote(given) if name == "label" else repr(given).removesuffix(".0")
        return found

    def syntax(self) -> str:
        """The right-hand side as model text, with its modifiers."""
        texts, each = list(self._modifiers().items()), [p._modifiers() for p in self.each]
        for name in dict.fromkeys(name for own in each for name in own):
            entries = (own.get(name, '""' if name in ("label", "value") else "NA") for own in each)
            texts.append((name, f"c({', '.join(entries)})"))
        modifiers = [text if name in ("label", "value") else f"{name}({text})" for name, text in texts]
        return "*".join([*modifiers, ":".join(map(quote, self.parts)) or ("0" if self.op == "=~" else "1")])


def merged(first: Parameter, second: Parameter) -> Parameter:
    """Two mentions of one parameter, as in `NA*x + a*x`."""
    given = {name: {getattr(first, name), getattr(second, name)} - {None} for name in _MODIFIERS}
    freed, each = first.freed or second.freed, first.each or second.each
    uneven = first.each and second.each and len(first.each) != len(second.each)
    if uneven or (freed and given["value"]) or any(len(values) > 1 for values in given.values()):
        raise second.place.error(
            "conflicting_terms", f"'{first}' is given twice, with labels or values that conflict. Keep one."
        )
    if first.each and second.each:
        each = tuple(map(merged, first.each, second.each, strict=True))
    return replace(
        first, freed=freed, each=each, **{name: values.pop() for name, values in given.items() if values}
    )


@dataclass(frozen=True)
class Definition:
    name: str
    expression: Expression
    place: Place


@dataclass(frozen=True)
class Relation:
    """An equality or inequality between expressions in labels."""

    left: Expression
    op: str
    right: Expression
    place: Place

    def __str__(self) -> str:
        return f"{self.left.text} {self.op} {self.right.text}"


@dataclass(eq=False)
class Statements:
    parameters: list[Parameter] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)

    @property
    def blocks(self) -> list[str]:
        return list(dict.fromkeys(p.block for p in self.parameters if p.block is not None))

    @property
    def two_level(self) -> bool:
        return any(p.level for p in self.parameters)

    @property
    def groups(self) -> int:
        """How many groups the model itself speaks of."""
        return max(1, len(self.blocks), *(len(p.each) for p in self.parameters))

    def syntax(self) -> str:
        lines: list[str] = []
        previous, block, level = None, None, None
        for parameter in self.parameters:
            if parameter.block != block:
                previous, block, level = None, parameter.block, None
                lines.append(f"group: {quote(block or '')}")
            if parameter.level != level:
                previous, level = None, parameter.level
                lines.append(f"level: {level}")
            head = f"{quote(parameter.lhs)} {parameter.op.removesuffix('1')} "
            if head == previous:
                lines[-1] += " + " + parameter.syntax()
            else:
                lines.append(head + parameter.syntax())
            previous = head
        lines += [f"{quote(d.name)} := {d.expression.text}" for d in self.definitions]
        return "\n".join([*lines, *map(str, self.relations)])
