"""The model of each step. Ordinal items are identified as in Wu and Estabrook (2016).

Every step has the configural table's rows, and differs only in its ties. A factor has mean 0 and variance 1,
and an ordinal item intercept 0 and error variance 1, in the first group and wave. Elsewhere each is free once
the equalities determine it. So no item is a marker, and all are tested alike.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations, product

from directsem.errors import DirectSEMError, invalid, listing, suggestion
from directsem.limits import ACCEPTED
from directsem.model.compile import compile_model
from directsem.model.constraints import Constraint
from directsem.model.defaults import Key
from directsem.model.reading import Reading
from directsem.model.statements import Parameter, Statements
from directsem.model.syntax import parse
from directsem.model.table import Table
from directsem.model.tokens import quote

STEPS = ("configural", "thresholds", "metric", "scalar", "strict")
Waves = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Family:
    """One parameter in every group and wave."""

    first: Parameter
    """As the first wave names it."""
    rows: tuple[int, ...]
    """One for each wave."""

    @property
    def text(self) -> str:
        """As `group_partial` takes it."""
        p = self.first
        return f"{quote(p.lhs)} ~ 1" if p.op == "~1" else f"{quote(p.lhs)} {p.op} {quote(p.rhs)}"


def matched(table: Table, waves: Waves) -> dict[str, tuple[str, ...]]:
    """Each factor and item of the first wave, with its names in all waves."""
    found: dict[str, tuple[str, ...]] = {}
    for factors in waves:
        for name in factors:
            if name not in table.latent or not set(table.indicators[name]) <= set(table.observed):
                hint = suggestion(name, set(table.latent) - {name})
                raise invalid(f"'waves' names '{name}', which is not a factor with observed items.{hint}")
        if len({len(table.indicators[name]) for name in factors}) > 1:
            raise invalid(f"'waves' matches items by position, so {listing(factors)} need as many each.")
        for names in (factors, *zip(*(table.indicators[name] for name in factors), strict=True)):
            if found.setdefault(names[0], names) != names:
                raise invalid(f"'waves' matches '{names[0]}' in two different ways.")
    every = [name for names in found.values() for name in names]
    if twice := [name for name in dict.fromkeys(every) if every.count(name) > 1]:
        raise invalid(f"'waves' has {listing(twice)} in more than one wave. Each wave needs its own columns.")
    return found


def _refusal(p: Parameter, reason: str) -> DirectSEMError:
    return p.place.error("unsupported_model", f"A test of invariance cannot take '{p}': {reason}.")


def _kept_statements(table: Table) -> Iterator[Parameter]:
    """The user's, less what only sets a factor's unit."""
    scaled = set[str]()
    for p in table.statements.parameters:
        of_factor = p.lhs in table.latent and (p.op == "=~" or (p.op == "~~" and p.lhs == p.rhs))
        of_item = p.lhs in table.observed and p.op == "~~" and p.lhs == p.rhs
        if p.op == "~":
            raise _refusal(p, "it needs the measurement model alone, so leave the regressions out")
        if p.op == "=~" and p.rhs in table.latent:
            advice = "Leave it out here, or compare 'models' that differ in 'group_equal'"
            raise _refusal(p, f"the steps would leave a second-order factor untested. {advice}")
        if p.block is not None or p.lower is not None or p.upper is not None:
            raise _refusal(p, "it needs one model for all groups, without bounds")
        if p.op in ("~1", "|", "~*~") or ((of_factor or of_item) and (p.label or p.each)):
            raise _refusal(p, "the steps set it themselves. Leave it plain, or free it by 'group_partial'")
        if of_factor and p.value:
            if p.lhs in scaled:
                raise _refusal(p, f"'{p.lhs}' already has a fixed loading or variance, so leave this free")
            scaled.add(p.lhs)
        if p.op == "=~" and p.value != 0:
            yield replace(p, value=None, freed=False)
        elif p.op == "~~" and not of_factor:
            yield p


@lru_cache(maxsize=32)
def configural(draft: Table, waves: Waves, reading: Reading) -> Table:
    """With waves, the same item's errors covary over time."""
    if draft.restrictions:
        raise invalid(f"A test of invariance cannot take '{draft.restrictions[0].text}'. Leave it out.")
    kept = list(_kept_statements(draft))
    stated = {p.key for p in kept}
    pairs = (
        Parameter(a, "~~", (b,))
        for first, names in matched(draft, waves).items()
        if first in draft.observed
        for a, b in combinations(names, 2)
    )
    statements = Statements(
        [*kept, *(p for p in pairs if p.key not in stated)], [], draft.statements.relations
    )
    parameterization = "theta" if reading.categories else "delta"
    own = replace(reading, scaling="variance", parameterization=parameterization, group_equal=())
    return compile_model(statements.syntax(), ACCEPTED, replace(own, group_partial=()))


@dataclass(frozen=True)
class Rung:
    """A step's model."""

    table: Table
    tied: tuple[Family, ...]
    """What is equal across groups and waves."""
    released: tuple[Family, ...]
    """What is fixed in the first group and wave alone."""


class Ladder:
    def __init__(self, table: Table, waves: Waves) -> None:
        """`table` is the configural one."""
        self.table, self.same = table, matched(table, waves)
        later = {name for names in self.same.values() for name in names[1:]}
        self.factors = [
            name
            for name, items in table.indicators.items()
            if name not in later and (table.groups > 1 or name in self.same)
            if not set(items).isdisjoint(table.observed)
        ]
        measured = (item for factor in self.factors for item in table.indicators[factor])
        self.items = [item for item in dict.fromkeys(measured) if item in table.observed]
        for item in self.items:
            owners = [factor for factor in self.factors if item in table.indicators[factor]]
            if item in later or len({len(self.waves_of(name)) for name in (item, *owners)}) > 1:
                raise invalid(f"'{item}' belongs to a factor in 'waves' and to one that is not. List both.")
        self.steps = [name for name in STEPS if name != "thresholds" or table.ordinal]
        self.rung = lru_cache(maxsize=32)(self._rung)

    def waves_of(self, name: str) -> tuple[str, ...]:
        return self.same.get(name, (name,))

    def family(self, op: str, lhs: str, rhs: str | None = None) -> Family:
        lefts = self.waves_of(lhs)
        rights = self.waves_of(str(rhs)) if op in ("=~", "~~") else (rhs,) * len(lefts)
        rows = tuple(self.table.row[(op, a, b) if b else (op, a)] for a, b in zip(lefts, rights, strict=True))
        return Family(self.table.parameters[rows[0]], rows)

    def places(self, family: Family) -> list[tuple[int, int]]:
        """Each group and row. The first is the reference."""
        return list(product(range(self.table.groups), family.rows))

    def loadings(self, item: str) -> list[Family]:
        return [self.family("=~", f, item) for f in self.factors if item in self.table.indicators[f]]

    def thresholds(self, item: str) -> list[Family]:
        return [self.family("|", item, f"t{k}") for k in range(1, self.table.ordinal.get(item, 0))]

    @cached_property
    def _families(self) -> dict[Key, Family]:
        """Those that a step may tie, under each wave's name."""
        return {
            self.table.parameters[row].key: family
            for item in self.items
            for family in (
                *self.loadings(item),
                *self.thresholds(item),
                *(self.family("~1", item), self.family("~~", item, item)),
            )
            for row in family.rows
        }

    def named(self, texts: Sequence[str]) -> frozenset[Family]:
        stated = [p for text in texts for p in parse(text, ACCEPTED).parameters]
        for p in stated:
            if p.key not in self._families:
                raise invalid(f"'group_partial' names '{p}', which no step holds equal.")
        return frozenset(self._families[p.key] for p in stated)

    def _item(self, item: str, step: int, freed: frozenset[Family]) -> tuple[list[Family], list[Family]]:
        """What is tied, and what is released."""
        loadings, intercept, error = (
            self.loadings(item),
            self.family("~1", item),
            self.family("~~", item, item),
        )
        cuts = [family for family in self.thresholds(item) if family not in freed]
        ordinal = item in self.table.ordinal
        errors = [error] * (ordinal or error.first.free)
        by_step = [[], cuts, loadings, [intercept], errors]
        tied = [family for families in by_step[: step + 1] for family in families if family not in freed]
        if not ordinal:
            return tied, []
        if len(cuts) > 1:
            return tied, [family for family in (intercept, error) if tied and family not in tied]
        # One threshold cannot give a response both its origin and its unit, so it is tied with the rest.
        if error in tied:
            return tied, [intercept] * (bool(cuts) and intercept in freed)
        whole = cuts and intercept in tied and freed.isdisjoint(loadings)
        return (tied, [error]) if whole else ([], [])

    def _rung(self, name: str, freed: frozenset[Family]) -> Rung:
        table, tied, released = self.table, list[Family](), list[Family]()
        for item in self.items:
            equal, loose = self._item(item, STEPS.index(name), freed)
            tied, released = tied + equal, released + loose
        located = {f.first.lhs for f in tied if f.first.op == "~1"}
        located -= {item for item in table.ordinal if set(tied).isdisjoint(self.thresholds(item))}
        for factor in self.factors:
            if any(f.first.op == "=~" and f.first.lhs == factor for f in tied):
                released.append(self.family("~~", factor, factor))
            if not located.isdisjoint(table.indicators[factor]):
                released.append(self.family("~1", factor))
        return Rung(self._with_ties(tied, released) if tied else table, tuple(tied), tuple(released))

    def _with_ties(self, tied: list[Family], released: list[Family]) -> Table:
        """Their rows are all free in the table, so that each has a score."""
        table, size = self.table, len(self.table.parameters)
        parameters, ties = list(table.parameters), list(table.ties)
        for family in (*tied, *released):
            first, *others = (group * size + row for group, row in self.places(family))
            if family.first.value is not None:
                ties.append(Constraint({first: 1.0}, family.first.value))
            if family in tied:
                ties += [Constraint({first: -1.0, other: 1.0}) for other in others]
            for row in family.rows:
                parameters[row] = replace(parameters[row], value=None)
        return replace(table, parameters=tuple(parameters), ties=tuple(ties))

    def syntax(self, rung: Rung) -> str:
        """The step for `fit` or lavaan, with the theta parameterisation if there are ordinal items."""
        table = self.table
        modifiers = {row: ["NA"] for row in table.rows("=~")}
        modifiers |= {
            table.variance_row(f): [f"{table.fixed_values[table.variance_row(f)]:g}"] for f in table.latent
        }
        for number, family in enumerate(rung.tied, 1):
            for row in family.rows if family.first.free else ():
                modifiers[row] = [
                    *modifiers.get(row, ()),
                    self._for_groups(f"same.{number}", f"same.{number}"),
                ]
        for family in rung.released:
            modifiers |= {row: [self._for_groups("NA", "NA")] for row in family.rows}
            modifiers[family.rows[0]] = [self._for_groups(f"{family.first.value:g}", "NA")]
        lines = []
        for row, own in sorted(modifiers.items()):
            p = table.parameters[row]
            terms = (f"{modifier}*{quote(p.rhs) if p.parts else 1}" for modifier in own)
            lines.append(f"{quote(p.lhs)} {p.op.removesuffix('1')} {' + '.join(terms)}")
        written = {table.parameters[row].key for row in modifiers}
        rest = [p for p in table.statements.parameters if p.key not in written]
        return "\n".join([*lines, Statements(rest, [], table.statements.relations).syntax()]).strip()

    def _for_groups(self, first: str, other: str) -> str:
        groups = self.table.groups
        return first if groups == 1 else f"c({', '.join([first, *[other] * (groups - 1)])})"


@lru_cache(maxsize=32)
def ladder_of(table: Table, waves: Waves) -> Ladder:
    return Ladder(table, waves)
