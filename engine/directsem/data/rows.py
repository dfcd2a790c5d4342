"""A sample from a dataset's columns, with an account of every row."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from directsem.data import levels
from directsem.data.columns import Column, Columns
from directsem.data.imputations import require_one_data_set
from directsem.data.missing import ASSUMPTIONS, Needs, missing_method, usable_rows
from directsem.data.prepare import Prepared, prepare, visible_names
from directsem.data.screening import (
    ordinal_categories,
    require_known,
    require_overlap,
    require_rows,
    require_variation,
)
from directsem.data.survey import design_columns, group_codes, make_design, normalized_weights, value_text
from directsem.errors import DirectSEMError, invalid, suggestion
from directsem.limits import Limits
from directsem.model.compile import compile_model
from directsem.model.reading import Reading
from directsem.model.table import Table
from directsem.moments.design import Design
from directsem.moments.sample import Missing, Sample
from directsem.numerics.stacks import Array, or_zero
from directsem.schema.measures import Rows
from directsem.schema.request import DataAnalysis


@dataclass(frozen=True)
class Intake:
    table: Table
    """As it is before the groups and categories are known."""
    sample: Sample
    rows: Rows
    positions: Array | slice
    """Where each row of the sample stands among those received."""

    @property
    def reading(self) -> Reading:
        return reading_for(self.table, self.sample)


def reading_for(table: Table, sample: Sample) -> Reading:
    """The table's, with what the data add."""
    categories = tuple((sample.names[column], len(levels)) for column, levels in sample.categories.items())
    return replace(table.reading, groups=sample.group_names, categories=categories)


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


def _prepared(request: DataAnalysis, table: Table, outside: Sequence[str], columns: Columns) -> Prepared:
    names, keys = [*table.inputs, *outside], design_columns(request)
    require_known(
        table,
        [
            *keys,
            *(
                ("auxiliary" if name in (request.auxiliary or ()) else "instruments", name)
                for name in outside
            ),
        ],
        visible_names(request.prepare, columns),
    )
    if request.group in names:
        raise invalid(f"'{request.group}' is the group, so it cannot also be a variable of the model.")
    for name in request.ordinal:
        if name not in names:
            hint = suggestion(name, names)
            raise invalid(f"'ordinal' names '{name}', which is not an observed variable of the model.{hint}")
    stated = (
        table.statements.parameters if table.two_level else [p for p in table.parameters if not p.default]
    )
    predictors = {name for p in stated if p.op == "~" for name in p.parts} - set(request.ordinal)
    predictors -= {p.lhs for p in stated if p.op != "~~" or p.lhs == p.rhs} | {
        p.rhs for p in stated if p.op == "=~"
    }
    return prepare(
        columns,
        request.prepare,
        numeric=[name for name in names if name not in predictors],
        predictors=[name for name in names if name in predictors],
        keys=[name for _, name in keys],
    )


def _select_rows(
    request: DataAnalysis, table: Table, names: list[str], prepared: Prepared, needs: Needs
) -> tuple[Array, Missing, Rows]:
    data, kept = prepared.columns, prepared.kept.copy()
    dropped = Counter({"filters": int(np.count_nonzero(~kept))})

    def drop(reason: str, usable: Array) -> None:
        dropped[reason] += int(np.count_nonzero(kept & ~usable))
        kept[~usable] = False

    present = np.empty((len(names), len(kept)), dtype=bool)
    for own, name in zip(present, names, strict=True):
        np.equal(data[name].values, data[name].values, out=own)
    counts = np.zeros(len(names), dtype=int) if present.all() else np.count_nonzero(~present & kept, axis=1)
    gaps = {name: count for name, count in zip(names, counts.tolist(), strict=True) if count}
    for name in (name for name, count in gaps.items() if count == kept.sum()):
        raise DirectSEMError(
            "empty_column", f"'{name}' has no values in the rows used. Remove it from the model."
        )
    for option, name in design_columns(request):
        drop(f"no {option}", ~np.isnan(data[name].values))
    if request.weights:
        drop("zero weight", data[request.weights].values != 0)
    method: Missing = "listwise"
    answered, notes = kept & present.any(axis=0), list(prepared.notes)
    if (gaps and answered.any()) or request.missing != "auto":
        groups = data[request.group].values[answered] if request.group else np.zeros(answered.sum())
        smallest = min(np.unique(groups, return_counts=True)[1], default=0)
        share = np.count_nonzero(~present & answered) / max(len(groups) * len(names), 1)
        method, reason = missing_method(
            request.missing, table, bool(request.ordinal), needs, int(smallest), share
        )
        notes += [reason] if reason else []
    usable, assumption = usable_rows(method, present, table, names, needs), ASSUMPTIONS[method]
    if method == "fiml" and (answered & ~usable).any():
        assumption += " For the rows left out, it does not depend on the outcomes either."
    drop("missing cells", usable)
    return (
        kept,
        method,
        Rows(
            received=len(kept),
            used=int(np.count_nonzero(kept)),
            dropped=+dropped,
            missing_cells=gaps,
            method=method,
            assumption=assumption if gaps else None,
            notes=notes,
        ),
    )


def from_columns(
    request: DataAnalysis,
    table: Table,
    needs: Needs,
    columns: Columns,
    limits: Limits,
    like: Intake | None = None,
) -> Intake:
    """`like` is of other plausible values of the same rows, whose design may then serve."""
    outside = needs.columns
    if table.two_level:
        levels.require_options(request)
    prepared, names = _prepared(request, table, outside, columns), [*table.inputs, *outside]
    require_one_data_set(request, columns, prepared.kept)
    kept, method, rows = _select_rows(request, table, names, prepared, needs)
    require_rows([rows.used], [None], 3, rows.dropped)
    data = prepared.columns
    arrays = {name: data[name].values for name in names}
    texts = {
        name: _indicator_columns(name, data[name], kept) for name in names if data[name].levels is not None
    }
    if texts:
        indicators = tuple((name, tuple(made)) for name, made in texts.items())
        table = compile_model(request.model, limits, replace(table.reading, indicators=indicators))
        arrays |= {name: values for made in texts.values() for name, values in made.items()}
        names = [*table.inputs, *outside]
    positions, group_names, counts = group_codes(request, data, kept, table.orders_groups, limits)
    require_rows(counts, group_names, 3, rows.dropped)
    if request.group:
        codes = data[request.group].values
        members = (prepared.kept & (codes == code) for code in codes[positions[np.cumsum(counts) - 1]])
        rows.missing_by_group = {
            str(group): {name: int(np.isnan(data[name].values[own]).sum()) for name in rows.missing_cells}
            for group, own in zip(group_names, members, strict=True)
        }
    limits.enforce(
        "max_model_parameters", len(table.parameters) * len(counts), "The parameter count over all groups"
    )
    limits.enforce("max_job_bytes", 32 * len(names) * rows.used, "The job's estimated memory")
    weights, shares = normalized_weights(request, data, positions, counts)
    if (
        like
        and not request.imputation
        and np.array_equal(np.arange(rows.received)[like.positions], positions)
    ):
        design = like.sample.design
    else:
        design = make_design(request, data, positions, counts, group_names)
    used = slice(None) if rows.used == rows.received and len(counts) == 1 else positions
    values = np.empty((len(names), rows.used))
    for own, name in zip(values, names, strict=True):
        own[:] = arrays[name][used]
    incomplete = method != "listwise" and any(np.isnan(own).any() for own in values)
    if table.two_level and design.clusters is not None:
        ids = data[str(request.cluster)]
        levels.require_parts(
            table,
            names,
            values,
            design.clusters,
            lambda row: f"'{value_text(ids, ids.values[positions[row]])}'",
        )
    sample = make_sample(
        names, values, design, method, incomplete, request.ordinal, counts, group_names, weights, shares
    )
    labels = {name: dict(data[name].value_labels) for name in names if name in data}
    for name, made in texts.items():
        labels |= {
            column: {0.0: (data[name].levels or "")[0], 1.0: column[len(name) + 1 : -1]} for column in made
        }
    return Intake(table, replace(sample, labels=labels), rows, used)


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
    population = np.repeat(np.array(shares) / counts, counts)
    population *= 1.0 if weights is None else weights
    if incomplete:
        center = np.array([or_zero(own) @ population / (~np.isnan(own) @ population) for own in values])
    else:
        center = values @ population
    center[[name in ordinal for name in names]] = 0.0
    values -= center[:, None]
    categories = {i: ordinal_categories(name, values[i]) for i, name in enumerate(names) if name in ordinal}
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
