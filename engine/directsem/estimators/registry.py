"""The estimators, by name."""

from collections.abc import Iterable
from typing import Any

from directsem.errors import DirectSEMError, listing, suggestion
from directsem.estimators.base import Estimator, Settings
from directsem.estimators.instruments.ridge import RidgeTwoStage
from directsem.estimators.instruments.two_stage import TwoStage
from directsem.estimators.likelihood.dwls import DiagonallyWeighted
from directsem.estimators.likelihood.levels import TwoLevelML
from directsem.estimators.likelihood.ml import MaximumLikelihood
from directsem.estimators.lms.estimator import LatentModerated
from directsem.estimators.proxies.estimator import Croon, MethodOfMoments
from directsem.model.table import Table
from directsem.schema.request import Method

ESTIMATORS: dict[str, type[Estimator[Any]]] = {
    estimator.name: estimator
    for estimator in (
        TwoStage,
        RidgeTwoStage,
        MethodOfMoments,
        Croon,
        MaximumLikelihood,
        DiagonallyWeighted,
        LatentModerated,
    )
}


_FOR_LEVELS: dict[type[Estimator[Any]], type[Estimator[Any]]] = {MaximumLikelihood: TwoLevelML}


def suited(estimator: type[Estimator[Any]], table: Table) -> type[Estimator[Any]]:
    """The estimator, or the class that does its work for this kind of model."""
    return _FOR_LEVELS.get(estimator, estimator) if table.two_level else estimator


def accept(estimator: type[Estimator[Any]], table: Table, method: Method) -> None:
    """Raises the reason, if it cannot fit this model with these options."""
    estimator = suited(estimator, table)
    if table.two_level and not estimator.takes_levels:
        raise DirectSEMError("unsupported_model", f"'{estimator.name}' takes no 'level:' blocks.")
    estimator.accept(estimator.table_for(table), method)


def named(name: str) -> type[Estimator[Any]]:
    if name not in ESTIMATORS:
        raise DirectSEMError(
            "invalid_request",
            f"estimator: '{name}' is not one of {listing(ESTIMATORS)}.{suggestion(name, ESTIMATORS)}",
        )
    return ESTIMATORS[name]


def refusals(table: Table, names: Iterable[str] = ESTIMATORS) -> dict[str, DirectSEMError]:
    """The estimators that cannot fit the model, each with its reason."""
    found = {}
    for name in names:
        try:
            accept(ESTIMATORS[name], table, Method())
        except DirectSEMError as error:
            found[name] = error
    return found


def require_accepted(table: Table, settings: Settings) -> None:
    """A refusal names the estimators that would serve."""
    try:
        accept(settings.estimator, table, settings.method)
    except DirectSEMError as error:
        refused = refusals(table)
        usable = [name for name in ESTIMATORS if name not in refused]
        if settings.estimator.name in refused and usable:
            error.detail += f" Estimators that can fit this model: {listing(usable)}."
        raise
