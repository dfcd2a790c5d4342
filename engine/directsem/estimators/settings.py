"""From a request's options to each estimator's settings, with conflicts refused."""

from collections.abc import Sequence
from typing import Any

from directsem.data.missing import Needs
from directsem.errors import invalid, listing
from directsem.estimators.base import Estimator, Settings
from directsem.estimators.registry import ESTIMATORS, named
from directsem.limits import Limits
from directsem.model.table import Table
from directsem.schema.request import Analysis, Bootstrap, Method, NamedMethod

_COMMON = ("estimator", "se", "bootstrap")


def given_options(method: Method) -> list[str]:
    """The options of particular estimators that are set."""
    return [o for o in Method.model_fields if o not in _COMMON and getattr(method, o) not in (None, False)]


def _require_effect(method: Method, estimators: Sequence[type[Estimator[Any]]]) -> None:
    for option in given_options(method):
        if not any(option in estimator.options for estimator in estimators):
            users = [name for name, estimator in ESTIMATORS.items() if option in estimator.options]
            chosen = dict.fromkeys(estimator.name for estimator in estimators)
            raise invalid(f"'{option}' applies to {listing(users)}, not to {listing(chosen)}.")


def _estimator_of(entry: Method, default: str) -> type[Estimator[Any]]:
    """An entry that names none gets the default, or else the first that takes its options."""
    usual, options = named(entry.estimator or default), set(given_options(entry))
    taking = (each for each in (usual, *ESTIMATORS.values()) if options <= set(each.options))
    return usual if entry.estimator else next(taking, usual)


def _inheriting(entry: Method, request: Method, estimator: type[Estimator[Any]]) -> Method:
    """An option given outside `estimators` goes to each that can take it."""
    options = {
        option: getattr(request if getattr(entry, option) is None else entry, option)
        for option in (*estimator.options, "se", "bootstrap")
    }
    if entry.se not in (None, "bootstrap"):
        options["bootstrap"] = entry.bootstrap
    elif entry.bootstrap:
        options["se"] = entry.se
    return Method.model_construct(**options)


def _unused_name(entry: NamedMethod, method: Method, usual: str, taken: Sequence[str]) -> str:
    if entry.name in taken:
        raise invalid(f"Two of 'estimators' are called '{entry.name}'. Give each its own 'name'.")
    variant = (
        method.instruments if method.instruments != "all" and isinstance(method.instruments, str) else usual
    )
    return next(
        name for name in (entry.name or usual, variant, f"{usual} {len(taken) + 1}") if name not in taken
    )


def resolve(
    request: Analysis,
    entries: Sequence[str | NamedMethod],
    default: str,
    default_se: str | None,
    limits: Limits,
    survey: bool = False,
) -> list[Settings]:
    """Settings for each entry of `estimators`, or for the request's one estimator."""
    if entries and request.estimator:
        raise invalid("Give either 'estimator' or 'estimators', not both.")
    default = request.estimator or default
    methods = [e if isinstance(e, NamedMethod) else NamedMethod(estimator=e) for e in entries or [default]]
    estimators = [_estimator_of(entry, default) for entry in methods]
    _require_effect(request, estimators)
    found: list[Settings] = []
    for entry, estimator in zip(methods, estimators, strict=True):
        _require_effect(entry, [estimator])
        if request.missing not in ("auto", *estimator.missing_methods):
            raise invalid(
                f'\'{estimator.name}\' does not take "missing": "{request.missing}". Use '
                f"{listing(estimator.missing_methods)}."
            )
        method = _inheriting(entry, request, estimator)
        usual = "robust" if survey and estimator.default_se == "standard" else estimator.default_se
        se = method.se or ("bootstrap" if method.bootstrap else default_se or usual)
        if method.bootstrap and se != "bootstrap":
            raise invalid(f'\'bootstrap\' has no effect with "se": "{se}". Remove one of the two.')
        bootstrap = method.bootstrap or Bootstrap()
        draws = bootstrap.draws if se == "bootstrap" else 0
        limits.enforce("max_draws", draws, "'bootstrap.draws'")
        name = _unused_name(entry, method, estimator.name, [settings.name for settings in found])
        found.append(
            Settings(
                name,
                estimator,
                method,
                se,
                draws,
                bootstrap.interval,
                request.level,
                request.seed,
                tuple(request.ordinal),
            )
        )
    return found


def needs_of(table: Table, methods: Sequence[Settings]) -> Needs:
    return Needs(
        tuple(dict.fromkeys(name for s in methods for name in s.estimator.further_columns(table, s.method))),
        any(s.estimator.needs_every_factor for s in methods),
        all("fiml" in s.estimator.missing_methods for s in methods),
        tuple(
            dict.fromkeys(name for s in methods for name in s.estimator.complete_columns(table, s.ordinal))
        ),
    )
