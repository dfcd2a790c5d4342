"""The estimator of a request that names none."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from directsem.data.missing import dependent_gaps
from directsem.errors import DirectSEMError, invalid, listing
from directsem.estimators.base import Estimator
from directsem.estimators.registry import ESTIMATORS, accept
from directsem.estimators.settings import given_options
from directsem.model.compile import as_in_lavaan
from directsem.model.statements import marked_name
from directsem.model.table import Table
from directsem.moments.levels import intraclass_correlations
from directsem.moments.sample import Sample
from directsem.schema.request import Analysis, Method

_ORDER = ("croon", "ml", "dwls", "lms", "2sls", "mom", "ridge")
_LINEAR = _ORDER[:3]
"""A linear model that these refuse is not identified, even if 2SLS could find its slopes."""
_LEAST_SHARE = 0.005
"""An intraclass correlation below this leaves nothing to divide by between clusters."""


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


def _data_obstacles(request: Analysis, table: Table, sample: Sample) -> Iterator[str]:
    """What these rows have against an estimator without full information."""
    if table.two_level:
        shares = intraclass_correlations(sample.values[0], np.asarray(sample.design.clusters))
        low = [name for name, share in zip(sample.names, shares, strict=True) if share < _LEAST_SHARE]
        if flat := [name for name in low if marked_name(name, 2) in table.observed]:
            yield f"it finds hardly any variance between clusters in {listing(flat)}."
    elif table.products and request.missing == "auto" and (cause := dependent_gaps(sample)):
        yield f"it assumes cells missing completely at random, and {cause}."


def choose(
    request: Analysis, table: Table, rows: int, gaps: bool = False, sample: Sample | None = None
) -> tuple[str, str]:
    """The estimator's name, and why. `rows` is the size of the smallest group."""
    found = candidates(request, table)
    against = next(_data_obstacles(request, table, sample), None) if sample else None
    if against and all(_obstacle(each, table, request) for each in found if "fiml" in each.missing_methods):
        against = None
    options, refused, short = given_options(request), dict[str, DirectSEMError](), list[str]()
    for estimator in found:
        obstacle = _obstacle(estimator, table, request)
        if table.two_level and gaps and request.missing == "auto" and "fiml" not in estimator.missing_methods:
            obstacle = obstacle or invalid("with two levels it would leave out the rows that have gaps.")
        if against and "fiml" not in estimator.missing_methods:
            obstacle = obstacle or invalid(against)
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
