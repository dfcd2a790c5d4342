"""A sample from a covariance matrix and means."""

from collections.abc import Sequence

import numpy as np

from directsem.data.rows import Intake
from directsem.data.screening import require_known
from directsem.data.survey import design_columns
from directsem.errors import DirectSEMError, invalid
from directsem.model.table import Table
from directsem.moments.design import Design
from directsem.moments.sample import Sample
from directsem.schema.measures import Rows
from directsem.schema.request import DataAnalysis, SampleMoments


def from_moments(
    request: DataAnalysis, moments: SampleMoments, table: Table, outside: Sequence[str]
) -> Intake:
    needs_rows = [option for option, _ in design_columns(request)]
    needs_rows += (
        ["ordinal"] * bool(request.ordinal)
        + ["missing"] * (request.missing != "auto")
        + ["auxiliary"] * bool(request.auxiliary)
    )
    needs_rows += [option for option in ("imputation", "plausible_values") if getattr(request, option)]
    needs_rows += ["prepare"] * bool(request.prepare.model_dump(exclude_defaults=True))
    if needs_rows or table.products or table.two_level:
        what = f"'{needs_rows[0]}'" if needs_rows else "A product" if table.products else "A two-level model"
        raise invalid(f"{what} needs rows of data, so it cannot be used with 'moments'.")
    size = len(moments.names)
    if len(set(moments.names)) < size or {len(moments.covariance), *map(len, moments.covariance)} != {size}:
        raise DirectSEMError(
            "invalid_moments",
            f"'moments' needs distinct names and a full {size} by {size} covariance matrix.",
        )
    if moments.means is not None and len(moments.means) != size:
        raise DirectSEMError(
            "invalid_moments", f"'moments.means' has {len(moments.means)} values for {size} names."
        )
    require_known(table, [("instruments", name) for name in outside], moments.names)
    if moments.means is None and table.restricts_means:
        raise DirectSEMError("invalid_moments", "The model restricts the means, so it needs 'moments.means'.")
    for p in table.parameters if moments.means is None else ():
        if p.op == "~1" and not p.default:
            raise p.place.error("invalid_moments", f"'{p}' needs 'moments.means'.")
    names = [*table.observed, *outside]
    index = [moments.names.index(name) for name in names]
    covariance = np.array(moments.covariance)[np.ix_(index, index)]
    for name, variance in zip(names, np.diag(covariance), strict=True):
        if not 1e-50 < variance < 1e50:
            raise DirectSEMError(
                "invalid_moments",
                f"The variance of '{name}' is {variance:g}; it must be between 1e-50 and 1e50.",
            )
    correlation = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    i, j = np.unravel_index(np.abs(correlation - correlation.T).argmax(), correlation.shape)
    if not abs(correlation[i, j] - correlation[j, i]) <= 1e-8:
        raise DirectSEMError(
            "invalid_moments", f"'moments.covariance' is not symmetric at '{names[i]}' and '{names[j]}'."
        )
    if not np.abs(correlation).max() < 2 or np.linalg.eigvalsh(correlation)[0] < -1e-8:
        raise DirectSEMError(
            "invalid_moments",
            "'moments.covariance' is not positive semidefinite, so no data could have produced it. Check it "
            "for a typing error.",
        )
    center = np.zeros(len(names)) if moments.means is None else np.array(moments.means)[index]
    design, empty = Design(moments.n, np.zeros(0, dtype=int)), np.empty((1, len(names), 0))
    sample = Sample(
        tuple(names),
        empty,
        center[:, None],
        design,
        (moments.n,),
        covariance=(covariance + covariance.T) / 2,
        has_means=moments.means is not None,
    )
    rows = Rows(received=moments.n, used=moments.n, dropped={}, missing_cells={}, method="moments")
    return Intake(table, sample, rows, np.zeros(0, dtype=int))
