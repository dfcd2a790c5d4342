"""The model's own fit by ML, or with ordinal items by DWLS, by which every estimator's result is judged."""

from functools import lru_cache

from directsem.data.screening import require_rows
from directsem.errors import DirectSEMError, invalid
from directsem.estimators.likelihood.dwls import DiagonallyWeighted
from directsem.estimators.likelihood.iterative import Iterative
from directsem.estimators.likelihood.levels import TwoLevelML
from directsem.estimators.likelihood.ml import MaximumLikelihood
from directsem.inference.fit import Fit
from directsem.model.compile import as_in_lavaan
from directsem.model.table import Table
from directsem.moments import em
from directsem.numerics.failures import Failure
from directsem.schema.request import Method


@lru_cache(maxsize=64)
def _form(table: Table) -> Table:
    """The whole model, or if it has products of factors, its measurement part."""
    table = as_in_lavaan(table)
    return table if table.columns else table.linear


def reference_estimator(fit: Fit) -> Iterative:
    """Raises the reason if the model or the data allow none."""
    kind: type[Iterative] = DiagonallyWeighted if fit.table.ordinal else MaximumLikelihood
    kind = TwoLevelML if fit.table.two_level else kind
    table, sample = _form(fit.table), fit.sample
    if not isinstance(fit.estimator, kind):
        kind.accept(table, Method())
        require_rows(sample.counts, sample.group_names, kind.rows_needed(table, Method()), {})
        if sample.incomplete and len(table.observed) > em.MAX_VARIABLES:
            raise invalid(f"With missing cells it takes at most {em.MAX_VARIABLES} variables.")
    return fit.related(kind, table)


def reference_fit(fit: Fit) -> Iterative | str:
    """The converged fit, or why there is none."""
    try:
        reference = reference_estimator(fit)
    except DirectSEMError as error:
        return error.detail
    failure = Failure(reference.estimated[1].max())
    return reference.explain(failure) if failure else reference
