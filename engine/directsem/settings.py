"""A request's options for one estimator, with the defaults filled in and conflicts refused."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from directsem.errors import DirectSEMError, listing
from directsem.limits import Limits
from directsem.model.equations import outside_instruments
from directsem.model.table import Table
from directsem.request import Analysis, Bootstrap, Method, NamedMethod, Ridge, SmallSample

JUNG_GRID = tuple(step / 10 for step in range(101))
LEAVE_ONE_OUT_UNITS = 200
_TWO_STAGE = ("2sls", "ridge")
_APPLIES_TO = {
    "ridge": ("ridge",),
    "intervals": _TWO_STAGE,
    "instruments": _TWO_STAGE,
    "variances": _TWO_STAGE,
    "normal_factors": ("mom", "croon"),
    "small_sample": ("croon",),
}


def invalid(detail: str) -> DirectSEMError:
    return DirectSEMError("invalid_option", detail)


@dataclass(frozen=True)
class Settings:
    name: str
    estimator: str
    se: str = "none"
    draws: int = 0
    interval: str = "percentile"
    grid: tuple[float, ...] = ()
    """Ridge penalties to choose from. A single one is used as it is."""
    folds: int | None = None
    debiased: bool = False
    overid1: bool = False
    given: dict[str, list[str]] = field(default_factory=dict)
    iterated: bool = False
    normal_factors: bool = False
    small_sample: SmallSample | None = None
    level: float = 0.95
    seed: int = 1

    @property
    def two_stage(self) -> bool:
        return self.estimator in _TWO_STAGE

    def fold_count(self, units: int) -> int:
        return self.folds or (units if units <= LEAVE_ONE_OUT_UNITS else 10)

    def described(self, units: int | None = None) -> dict[str, Any]:
        """In the request's own terms."""
        options: dict[str, Any] = {"estimator": self.estimator, "se": self.se}
        if self.se == "bootstrap":
            options["bootstrap"] = {"draws": self.draws, "interval": self.interval}
        if len(self.grid) == 1:
            options["ridge"] = {"penalty": self.grid[0]}
        elif self.grid:
            options["ridge"] = {
                "grid": list(self.grid),
                "folds": self.fold_count(units) if units else self.folds,
            }
        if self.two_stage:
            options["intervals"] = "debiased" if self.debiased else "plain"
            options["instruments"] = "overid1" if self.overid1 else self.given or "all"
            options["variances"] = "iterated" if self.iterated else "two_step"
        else:
            options["normal_factors"] = self.normal_factors
        if self.estimator == "croon":
            options["small_sample"] = self.small_sample.model_dump() if self.small_sample else False
        return options


def _grid(ridge: Ridge) -> tuple[float, ...]:
    if ridge.penalty is None:
        if ridge.folds and ridge.grid and len(set(ridge.grid)) == 1:
            raise invalid("'ridge.folds' has no effect on a grid of one penalty.")
        return tuple(sorted(set(ridge.grid))) if ridge.grid else JUNG_GRID
    if ridge.grid or ridge.folds:
        raise invalid(
            "'ridge.penalty' replaces cross-validation, so 'ridge.grid' and 'ridge.folds' cannot join it."
        )
    return (ridge.penalty,)


def _settings(method: Method, name: str, request: Analysis, default_se: str, limits: Limits) -> Settings:
    estimator = str(method.estimator)
    se = method.se or ("bootstrap" if method.bootstrap else default_se)
    if method.bootstrap and se != "bootstrap":
        raise invalid(f'\'bootstrap\' has no effect with "se": "{se}". Remove one of the two.')
    if method.variances == "iterated" and request.ordinal:
        raise invalid(
            '"variances": "iterated" needs normal-theory weights, which \'ordinal\' items do not have.'
        )
    bootstrap = method.bootstrap or Bootstrap()
    if se == "bootstrap":
        limits.enforce("max_draws", bootstrap.draws, "'bootstrap.draws'")
    small = method.small_sample
    return Settings(
        name,
        estimator,
        se,
        bootstrap.draws if se == "bootstrap" else 0,
        bootstrap.interval,
        _grid(method.ridge or Ridge()) if estimator == "ridge" else (),
        method.ridge.folds if method.ridge else None,
        estimator in _TWO_STAGE and method.intervals != "plain",
        method.instruments == "overid1",
        method.instruments if isinstance(method.instruments, dict) else {},
        method.variances == "iterated",
        bool(method.normal_factors),
        SmallSample() if small is True else small or None,
        request.level,
        request.seed,
    )


def _require_effect(method: Method, estimators: Sequence[str]) -> None:
    for option, users in _APPLIES_TO.items():
        if getattr(method, option) not in (None, False) and not set(users) & set(estimators):
            raise invalid(
                f"'{option}' applies to {listing(users)}, not to {listing(dict.fromkeys(estimators))}."
            )


def resolve(
    request: Analysis,
    entries: Sequence[str | NamedMethod],
    table: Table,
    default_se: str | None,
    limits: Limits,
    survey: bool = False,
) -> list[Settings]:
    """Settings for each entry of `estimators`. An option given outside goes to each that can take it."""
    if entries and request.estimator:
        raise invalid("Give either 'estimator' or 'estimators', not both.")
    default = request.estimator or ("croon" if table.products else "2sls")
    methods = [e if isinstance(e, NamedMethod) else NamedMethod(estimator=e) for e in entries or [default]]
    estimators = [method.estimator or default for method in methods]
    _require_effect(request, estimators)
    found: list[Settings] = []
    for method, estimator in zip(methods, estimators, strict=True):
        _require_effect(method, [estimator])
        inherited = {
            option: getattr(request, option)
            for option in Method.model_fields
            if getattr(method, option) is None and estimator in _APPLIES_TO.get(option, (estimator,))
        }
        if method.se not in (None, "bootstrap"):
            inherited.pop("bootstrap", None)
        elif method.bootstrap:
            inherited.pop("se", None)
        merged = method.model_copy(update=inherited | {"estimator": estimator})
        name, taken = method.name or estimator, {settings.name for settings in found}
        if name in taken and method.name:
            raise invalid(f"Two of 'estimators' are called '{name}'. Give each its own 'name'.")
        if name in taken:
            name = (
                "overid1"
                if merged.instruments == "overid1" and "overid1" not in taken
                else f"{name} {len(found) + 1}"
            )
        usual = "bootstrap" if estimator == "ridge" else "robust" if survey else "standard"
        found.append(_settings(merged, name, request, default_se or usual, limits))
    return found


def outside_of(table: Table, methods: Sequence[Settings]) -> list[str]:
    return list(
        dict.fromkeys(name for settings in methods for name in outside_instruments(table, settings.given))
    )
