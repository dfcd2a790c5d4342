"""From a dataset's columns to the sample that a model is fitted to, with an account of every row."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from directsem.data.columns import Column, Columns
from directsem.data.prepare import prepare, visible_names
from directsem.errors import DirectSEMError, listing, suggestion
from directsem.limits import Limits
from directsem.model.compile import compile_model
from directsem.model.table import Table
from directsem.moments import em
from directsem.moments.design import Design
from directsem.moments.sample import Missing, Sample
from directsem.request import DataAnalysis, SampleMoments
from directsem.results.schema import Rows
from directsem.screening import ordinal_categories, require_overlap, require_rows, require_variation
from directsem.settings import invalid
from directsem.stacks import Array
from directsem.survey import design_columns, group_codes, make_design, normalized_weights

TWO_STAGE_ROWS_PER_VARIABLE = 6
"""Below this, EM is singular in too many resamples. benchmarks/missing.py has the simulation."""

_ASSUMPTIONS = {
    "listwise": "Rows with gaps differ from complete rows only by chance (missing completely at random).",
    "two_stage": "Whether a cell is missing depends only on observed variables of the model (missing at random).",
    "available": "Cells are missing completely at random.",
}


@dataclass(frozen=True)
class Intake:
    table: Table
    sample: Sample
    rows: Rows
    positions: Array
    """Where each row of the sample stands among those received."""


def require_known(table: Table, others: Sequence[tuple[str, str]], known: Collection[str]) -> None:
    """Refuses a model variable, or a column that an option names, that the data lack."""
    lookup = set(known)
    absent = {name for name in table.observed if name not in lookup}
    for p in table.parameters if absent else ():
        for name, place in ((p.lhs, p.lhs_place), *((part, p.place) for part in p.parts)):
            if name in absent:
                hint = suggestion(name, [*known, *table.latent]) or f" The columns are {listing(known)}."
                raise place.error(
                    "unknown_variable", f"'{name}' is neither a column of the data nor a factor.{hint}"
                )
    for option, name in others:
        if name not in lookup:
            raise DirectSEMError(
                "unknown_variable",
                f"'{option}' names '{name}', which is not a column.{suggestion(name, known)}",
            )


def missing_method(
    requested: str, table: Table, ordinal: bool, variables: int, rows: int
) -> tuple[Missing, str | None]:
    """The method, and why `auto` fell back on listwise deletion. `rows` is the size of the smallest group."""
    obstacle = None
    if table.products:
        obstacle = "the model has products"
    elif ordinal:
        obstacle = "some items are ordinal"
    elif variables > em.MAX_VARIABLES:
        obstacle = f"the model has more than its limit of {em.MAX_VARIABLES} variables"
    if requested == "two_stage" and obstacle:
        raise invalid(f'"missing": "two_stage" cannot be used, as {obstacle}. Use "available" or "listwise".')
    if requested == "two_stage":
        return "two_stage", None
    if requested != "auto":
        return "available" if requested == "available" else "listwise", None
    if rows < TWO_STAGE_ROWS_PER_VARIABLE * variables:
        obstacle = obstacle or f"there are fewer than {TWO_STAGE_ROWS_PER_VARIABLE} rows a variable"
    return ("listwise", f"Two-stage EM was not used, as {obstacle}.") if obstacle else ("two_stage", None)


def usable_rows(method: Missing, present: Array, table: Table, names: Sequence[str], by_block: bool) -> Array:
    if method == "listwise":
        return np.asarray(present.all(axis=0))
    if method == "two_stage" or not by_block:
        return np.asarray(present.any(axis=0))
    blocks = [[names.index(item) for item in table.indicators.get(name, [name])] for name in table.structural]
    return np.asarray(np.all([present[items].any(axis=0) for items in blocks], axis=0))


def _indicator_columns(name: str, column: Column, kept: Array) -> dict[str, Array]:
    """One column for each level that the rows in use have, after the first."""
    levels = column.levels or ()
    used = np.unique(column.values[kept & ~np.isnan(column.values)]).astype(int)
    if len(used) < 2 or used[0] != 0:
        problem = "has only one level" if len(used) < 2 else f"never takes its reference level '{levels[0]}'"
        raise DirectSEMError(
            "constant_column", f"'{name}' {problem} in the rows used. Remove it, or set prepare.reference."
        )
    return {
        f"{name}[{levels[i]}]": np.where(np.isnan(column.values), np.nan, column.values == i)
        for i in used[1:]
    }


def from_columns(
    request: DataAnalysis,
    table: Table,
    outside: Sequence[str],
    columns: Columns,
    by_block: bool,
    limits: Limits,
) -> Intake:
    """`outside` are instruments that the model does not name. `by_block` is whether proxies must be formed."""
    names, keys = [*table.observed, *outside], design_columns(request)
    require_known(
        table, [*keys, *(("instruments", name) for name in outside)], visible_names(request.prepare, columns)
    )
    for option, name in [*keys, *(("ordinal", name) for name in request.ordinal)]:
        if option == "ordinal" and name not in names:
            raise invalid(
                f"'ordinal' names '{name}', which is not an observed variable of the model.{suggestion(name, names)}"
            )
        if option == "group" and name in names:
            raise invalid(f"'{name}' is the group, so it cannot also be a variable of the model.")
    if request.ordinal and table.products:
        raise invalid(
            "'ordinal' needs a linear model: polychoric correlations say nothing of products. Remove one of the two."
        )
    others = {
        name for p in table.parameters if not p.default for name in (p.lhs, *(p.parts if p.op != "~" else ()))
    }
    predictors = [name for name in table.observed if name not in others and name not in request.ordinal]
    numeric = [name for name in names if name not in predictors]
    prepared = prepare(
        columns, request.prepare, numeric=numeric, predictors=predictors, keys=[name for _, name in keys]
    )
    data, kept, notes = prepared.columns, prepared.kept.copy(), list(prepared.notes)
    dropped = {"filters": int((~kept).sum())}

    def drop(reason: str, usable: Array) -> None:
        dropped[reason] = dropped.get(reason, 0) + int(np.count_nonzero(kept & ~usable))
        kept[~usable] = False

    present = np.array([data[name].values == data[name].values for name in names])
    gaps = np.count_nonzero(~present & kept, axis=1) if not present.all() else np.zeros(len(names), dtype=int)
    for name, count in zip(names, gaps, strict=True):
        if count and count == kept.sum():
            raise DirectSEMError(
                "empty_column", f"'{name}' has no values in the rows used. Remove it from the model."
            )
    for option, name in keys:
        drop(f"no {option}", ~np.isnan(data[name].values))
    if request.weights:
        drop("zero weight", data[request.weights].values != 0)
    answered = kept & present.any(axis=0)
    smallest = (
        np.unique(data[request.group].values[answered], return_counts=True)[1]
        if request.group
        else [answered.sum()]
    )
    method, reason = missing_method(
        request.missing, table, bool(request.ordinal), len(names), min(smallest, default=0)
    )
    drop("missing cells", usable_rows(method, present, table, names, by_block))
    notes += [reason] if reason and gaps.any() else []
    dropped = {reason: count for reason, count in dropped.items() if count}
    require_rows([int(kept.sum())], [None], 3, dropped)

    arrays = {name: data[name].values for name in names}
    expansions = {
        name: _indicator_columns(name, data[name], kept) for name in names if data[name].levels is not None
    }
    if expansions:
        table = compile_model(
            request.model, limits, tuple((name, tuple(made)) for name, made in expansions.items())
        )
        arrays |= {name: values for made in expansions.values() for name, values in made.items()}
    positions, group_names, counts = group_codes(data.get(request.group or ""), kept, request.group, limits)
    require_rows(counts, group_names, 3, dropped)
    limits.enforce(
        "max_model_parameters", len(table.parameters) * len(counts), "The parameter count over all groups"
    )
    names = [*table.observed, *outside]
    limits.enforce("max_job_bytes", 32 * len(names) * len(positions), "The job's estimated memory")
    everything = len(positions) == len(kept) and len(counts) == 1
    values = np.array([arrays[name] if everything else arrays[name][positions] for name in names])
    weights, shares = normalized_weights(request, data, positions, counts)
    incomplete = bool(gaps.any()) and method != "listwise" and bool(np.isnan(values).any())
    design = make_design(request, data, positions, counts)
    sample = make_sample(
        names,
        values,
        design,
        method if gaps.any() or request.missing != "auto" else "listwise",
        incomplete,
        request.ordinal,
        counts,
        group_names,
        weights,
        shares,
    )
    missing_cells = {
        name: int(count)
        for name, count in zip([*compile_model(request.model, limits).observed, *outside], gaps, strict=True)
        if count
    }
    rows = Rows(
        received=len(kept),
        used=len(positions),
        dropped=dropped,
        missing_cells=missing_cells,
        method=sample.missing,
        assumption=_ASSUMPTIONS[method] if missing_cells else None,
        notes=notes,
    )
    return Intake(table, sample, rows, positions)


def make_sample(
    names: Sequence[str],
    values: Array,
    design: Design,
    missing: Missing,
    incomplete: bool,
    ordinal: Collection[str],
    counts: tuple[int, ...],
    group_names: tuple[str | None, ...] = (None,),
    weights: Array | None = None,
    shares: tuple[float, ...] = (1.0,),
) -> Sample:
    """Checks and centres `values`, (columns, rows), in place."""
    ends = np.cumsum(counts)
    for group, start, end in zip(group_names, ends - counts, ends, strict=True):
        require_variation(names, values[:, start:end], group, incomplete)
        if incomplete:
            require_overlap(names, values[:, start:end], group)
    population = np.repeat(np.array(shares) / counts, counts) * (1.0 if weights is None else weights)
    center = (
        np.nan_to_num(values) @ population / (~np.isnan(values) @ population)
        if incomplete
        else values @ population
    )
    center[[name in ordinal for name in names]] = 0.0
    values -= center[:, None]
    categories = {
        i: ordinal_categories(name, values[i], len(counts)) for i, name in enumerate(names) if name in ordinal
    }
    return Sample(
        tuple(names),
        values[None],
        center[:, None],
        design,
        counts,
        group_names,
        weights,
        shares,
        missing,
        incomplete,
        categories,
    )


def from_moments(
    request: DataAnalysis, moments: SampleMoments, table: Table, outside: Sequence[str]
) -> Intake:
    needs_rows = [option for option, _ in design_columns(request)]
    needs_rows += ["ordinal"] * bool(request.ordinal) + ["missing"] * (request.missing != "auto")
    needs_rows += ["prepare"] * bool(request.prepare.model_dump(exclude_defaults=True))
    if needs_rows or table.products:
        what = f"'{needs_rows[0]}'" if needs_rows else "A product"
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
            "'moments.covariance' is not positive semidefinite, so no data could have produced it. Check it for a typing error.",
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
