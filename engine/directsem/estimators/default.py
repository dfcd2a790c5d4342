"""The estimator of a request that names none."""

from typing import Any

from directsem.errors import DirectSEMError, invalid, listing
from directsem.estimators.base import Estimator
from directsem.estimators.registry import ESTIMATORS, accept
from directsem.estimators.settings import given_options
from directsem.model.compile import as_in_lavaan
from directsem.model.table import Table
from directsem.schema.request import Analysis, Method

_ORDER = ("croon", "ml", "dwls", "lms", "2sls", "mom", "ridge")
_LINEAR = _ORDER[:3]
"""A linear model that these refuse is not identified, even if 2SLS could find its slopes."""


def candidates(request: Analysis, table: Table) -> list[type[Estimator[Any]]]:
    """In order of preference. An option that belongs to some estimators leaves only those."""
    options = given_options(request)
    found = [ESTIMATORS[name] for name in _ORDER if set(options) <= set(ESTIMATORS[name].options)]
    if not found:
        raise invalid(f"No estimator takes {listing(options)} together.")
    found = [each for each in found if request.missing in ("auto", *each.missing_methods)] or found
    usual = [each for each in found if each.name in _LINEAR]
    return usual if usual and not table.products else found


def _obstacle(estimator: type[Estimator[Any]], table: Table, method: Method) -> DirectSEMError | None:
    try:
        accept(estimator, table, method)
    except DirectSEMError as error:
        return error
    if table.ordinal and table.exogenous and estimator.name == "croon" and not method.small_sample:
        # Polyserial correlations assume normal covariates, and give a response another scale than lavaan's.
        problem = "ordinal items are fitted given their covariates, as in lavaan"
        return None if table.ordinal.keys() & set(table.exogenous) else invalid(f"{problem}.")
    if (
        estimator.name == "croon"
        and table.restricts_means
        and not table.two_level
        and not (table.latent or table.products or method.small_sample)
    ):
        return invalid("it restricts the means of observed variables, which needs a fit of the whole model.")
    return None


def choose(request: Analysis, table: Table, rows: int, gaps: bool = False) -> tuple[str, str]:
    """The estimator's name, and why. `rows` is the size of the smallest group."""
    options, refused, short = given_options(request), dict[str, DirectSEMError](), list[str]()
    for estimator in (found := candidates(request, table)):
        obstacle = _obstacle(estimator, table, request)
        if table.two_level and gaps and request.missing == "auto" and "fiml" not in estimator.missing_methods:
            obstacle = obstacle or invalid("with two levels it would leave out the rows that have gaps.")
        if obstacle:
            refused[estimator.name] = obstacle
        elif rows < estimator.rows_needed(estimator.table_for(table), request):
            short.append(estimator.name)
            if set(options) <= set(ESTIMATORS["ridge"].options) and not _obstacle(
                ESTIMATORS["ridge"], table, request
            ):
                return "ridge", f"There are too few rows for {listing(short)}."
        elif "croon" in refused:
            return estimator.name, _sentence(refused["croon"])
        elif estimator.name != "croon":
            asked = listing(options) if options else f'"missing": "{request.missing}"'
            return estimator.name, f"It is the default with {asked}."
        else:
            return estimator.name, "It is the default for models that it can fit."
    if short:
        return short[0], ""
    # The most general estimator's refusal names the real fault.
    latent_products = table.products and not as_in_lavaan(table).columns
    general = (
        ("lms" if latent_products else "dwls") if table.ordinal else "croon" if latent_products else "ml"
    )
    return general if general in refused else found[0].name, ""


def _sentence(error: DirectSEMError) -> str:
    reason = error.args[1].removeprefix("'croon' cannot be used here: ")
    return f"The usual default, 'croon', does not suit this model, as {reason}"
