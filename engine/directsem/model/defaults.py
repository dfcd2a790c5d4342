"""What lavaan adds to the statements of one group."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, combinations

from directsem.model.reading import Reading
from directsem.model.statements import Parameter, merged

Key = tuple[str, ...]
MAX_DEGREE = 4


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def distinct(parameters: Iterable[Parameter]) -> dict[Key, Parameter]:
    found: dict[Key, Parameter] = {}
    for p in parameters:
        if p.op in ("=~", "~") and p.lhs in p.parts:
            raise p.place.error("invalid_model", f"'{p.lhs}' stands on both sides of '{p}'.")
        if len(p.parts) > MAX_DEGREE:
            raise p.place.error(
                "limit_exceeded", f"The product '{p.rhs}' has more than the limit of {MAX_DEGREE} factors."
            )
        if p.op in ("=~", "~") and ("~" if p.op == "=~" else "=~", p.rhs, p.lhs) in found:
            raise p.place.error("conflicting_terms", f"'{p}' is given both as a loading and as a path.")
        if earlier := found.get(p.key):
            both = merged(earlier, p)
            p = replace(both, repeated=both.syntax() in (earlier.syntax(), p.syntax()))
        found[p.key] = p
    return found


class Roles:
    """The parts that a model's variables play."""

    def __init__(self, stated: Sequence[Parameter], reading: Reading) -> None:
        self.latent = _unique(p.lhs for p in stated if p.op == "=~")
        self.indicators: dict[str, list[str]] = {name: [] for name in self.latent}
        for p in stated:
            if p.op == "=~":
                self.indicators[p.lhs] += p.parts
        self.measured = Counter(name for names in self.indicators.values() for name in names)
        paths = [p for p in stated if p.op == "~"]
        self.columns = {p.rhs: p.parts for p in paths if len(p.parts) > 1 and reading.product_columns}
        """Products that are variables."""
        named = [*(p.rhs for p in stated if p.op == "=~" and p.parts), *(p.lhs for p in paths)]
        named += [name for p in stated for name in p.variables]
        self.observed = [n for n in _unique(named) if n not in self.indicators and n not in self.columns]
        self.observed += self.columns
        self.outcomes = {p.lhs for p in paths}
        self.predictors = {name for p in paths for name in p.parts} | self.columns.keys()
        modelled = {name for p in stated if p.op not in ("=~", "~") for name in p.variables}
        modelled |= self.outcomes | self.measured.keys()
        self.exogenous = [name for name in self.observed if name in self.predictors and name not in modelled]
        """The observed predictors of which the model says nothing else."""
        self.joint: list[str] = []
        """Exogenous variables of both kinds, if they all covary."""
        uncaused = [n for n in self.latent + self.observed if n not in self.outcomes | self.measured.keys()]
        factors = [name for name in uncaused if name in self.indicators]
        given = [name for name in uncaused if name in self.predictors and name not in self.indicators]
        if reading.joint_predictors and reading.model_type == "sem" and factors and given:
            self.joint, self.exogenous = factors + given, []
        self.ordinal = dict(reading.categories) if reading.thresholds else {}
        conditional = self.ordinal and not self.ordinal.keys() & set(self.exogenous)
        self.covariates = self.exogenous if conditional else []
        """Those that thresholds and correlations are conditional on."""


class Defaults:
    def __init__(self, stated: dict[Key, Parameter], roles: Roles, reading: Reading, group: int) -> None:
        self.found, self.roles, self.reading = (
            {k: p for k, p in stated.items() if p.parts or p.op == "~1"},
            roles,
            reading,
        )
        self.automatic = reading.model_type != "lavaan"
        self.equal = set(reading.group_equal) if group else set()
        """What this group shares with the first, which may free what is fixed there."""

    def _add(
        self, lhs: str, op: str, rhs: str | None, value: float | None = None, derived: bool = False
    ) -> None:
        p = Parameter(lhs, op, () if rhs is None else (rhs,), value=value, default=True, derived=derived)
        earlier = self.found.setdefault(p.key, p)
        if derived and not earlier.default:
            if earlier.value is not None:
                other = "theta" if op == "~~" else "delta"
                raise earlier.place.error(
                    "unsupported_model",
                    f"'{earlier}' follows from the other parameters here. To fix it, set "
                    f'"parameterization": "{other}".',
                )
            self.found[p.key] = replace(earlier, derived=True)

    def _scaled_by_thresholds(self, item: str) -> bool:
        """It takes two tied thresholds to give a response the first group's unit."""
        return "thresholds" in self.equal and self.roles.ordinal[item] > 2

    def _scale_by_markers(self) -> None:
        for factor, items in self.roles.indicators.items():
            if items and (p := self.found["=~", factor, items[0]]).free and not p.freed:
                self.found[p.key] = replace(p, value=1.0, scaled_by_default=True)

    def _variances(self) -> None:
        roles, theta = self.roles, self.reading.parameterization == "theta"
        lone = {
            items[0]
            for items in roles.indicators.values()
            if len(items) == 1 and roles.measured[items[0]] == 1
        }
        for name in roles.observed:
            if name in roles.ordinal:
                free = not theta or (self._scaled_by_thresholds(name) and "residuals" not in self.equal)
                self._add(name, "~~", name, None if free else 1.0, derived=not theta)
            else:
                free = name in roles.exogenous or (self.automatic and name not in lone)
                self._add(name, "~~", name, None if free else 0.0, derived=name in roles.covariates)
        unit = self.reading.scaling == "variance" and (
            "loadings" not in self.equal or "variances" in self.equal
        )
        for name in roles.latent:
            self._add(
                name,
                "~~",
                name,
                1.0 if unit else None if self.automatic or self.reading.scaling == "variance" else 0.0,
            )

    def _covariances(self) -> None:
        """Exogenous factors covary, as do outcomes that predict nothing, and exogenous observed
        predictors.
        """
        roles = self.roles
        structural = [name for name in roles.latent + roles.observed if name not in roles.measured]
        sources = [name for name in structural if name in roles.indicators and name not in roles.outcomes]
        sinks = [name for name in structural if name in roles.outcomes and name not in roles.predictors]
        for a, b in chain(combinations(sources, 2), combinations(sinks, 2)) if self.automatic else ():
            apart = self.reading.orthogonal and a in roles.indicators and b in roles.indicators
            self._add(a, "~~", b, 0.0 if apart else None)
        for a, b in combinations(roles.joint, 2):
            self._add(a, "~~", b)
        for a, b in combinations(roles.exogenous, 2):
            self._add(a, "~~", b, derived=a in roles.covariates)
        # The indicator columns of a text predictor are one variable, whatever else the model says of it.
        for _, columns in self.reading.indicators:
            for a, b in combinations([name for name in columns if name in roles.observed], 2):
                self._add(a, "~~", b)

    def _intercepts(self) -> None:
        """Factors have intercept 0 and observed variables a free one; in a growth model, the reverse."""
        roles, kind, equal = self.roles, self.reading.model_type, self.equal
        stated = {p.lhs: p for p in self.found.values() if p.op == "~1"}
        observed_free = kind == "sem" or (kind == "lavaan" and not stated)
        origins = set()
        for factor, items in roles.indicators.items():
            # A freed mean needs an origin. Where the model gives none, it is the first indicator's.
            unsaid = items and all(
                i in roles.observed and i not in roles.ordinal and i not in stated for i in items
            )
            if (
                unsaid
                and observed_free
                and factor in stated
                and stated[factor].free
                and not stated[factor].each
            ):
                origins.add(next((i for i in items if self.found["=~", factor, i].value), items[0]))
        for name in roles.observed:
            if name in roles.ordinal:
                free = "thresholds" in equal and "intercepts" not in equal
            else:
                free = name in roles.exogenous or (observed_free and name not in origins)
            self._add(name, "~1", None, None if free else 0.0, derived=name in roles.covariates)
        for name, items in roles.indicators.items():
            effects = (
                self.reading.scaling == "effects" and observed_free and not roles.ordinal.keys() & set(items)
            )
            free = kind == "growth" or effects or ("intercepts" in equal and "means" not in equal)
            self._add(name, "~1", None, None if free else 0.0)

    def _thresholds(self) -> None:
        theta = self.reading.parameterization == "theta"
        for name, count in self.roles.ordinal.items():
            for number in range(1, count):
                self._add(name, "|", f"t{number}")
            self._add(
                name, "~*~", name, None if theta or self._scaled_by_thresholds(name) else 1.0, derived=theta
            )
        for p in self.found.values() if self.reading.groups else ():
            count = self.roles.ordinal.get(p.lhs, 0)
            if p.op == "|" and p.rhs not in [f"t{number}" for number in range(1, count)]:
                raise p.place.error(
                    "invalid_model", f"'{p.lhs}' has {count} categories, so it has no threshold '{p.rhs}'."
                )
            if p.op == "~*~" and not (count and p.lhs == p.rhs):
                raise p.place.error(
                    "invalid_model", f"'{p}' needs one name twice, which 'ordinal' must list."
                )

    def completed(self) -> dict[Key, Parameter]:
        if self.automatic and self.reading.scaling == "marker":
            self._scale_by_markers()
        self._variances()
        self._covariances()
        self._intercepts()
        self._thresholds()
        return self.found
