"""From a request and its data to the model, the rows and each estimator's settings."""

from dataclasses import dataclass, replace

from directsem.data.columns import Column, Columns
from directsem.data.missing import Needs
from directsem.data.rows import Intake, from_columns
from directsem.data.screening import require_distinct, require_rows
from directsem.data.summaries import from_moments
from directsem.data.survey import design_columns
from directsem.errors import invalid
from directsem.estimators.base import Settings
from directsem.estimators.default import candidates, choose
from directsem.estimators.likelihood.levels import ROBUST_CLUSTERS
from directsem.estimators.registry import require_accepted
from directsem.estimators.settings import needs_of, resolve
from directsem.limits import Limits
from directsem.model.compile import compile_model
from directsem.model.reading import Reading
from directsem.model.table import Table
from directsem.numerics.stacks import Array
from directsem.schema.prepare import RowFilter
from directsem.schema.request import CompareRequest, DataAnalysis

_CHOSEN = "(rows chosen)"


def methods_of(
    request: DataAnalysis, table: Table, default: str, limits: Limits, clusters: int = 0
) -> list[Settings]:
    """Each estimator's settings, refusing errors that the data or the design do not allow."""
    comparing, design = (
        isinstance(request, CompareRequest),
        [o for o, _ in design_columns(request) if o != "group"],
    )
    if table.two_level:
        design = [option for option in design if option != "cluster"]
    default_se = (
        "standard"
        if request.moments
        else "replicate"
        if request.replicate_weights
        else "bootstrap"
        if comparing
        else ("standard" if not design and clusters < ROBUST_CLUSTERS else "robust")
        if table.two_level
        else None
    )
    methods = resolve(
        request,
        request.estimators if isinstance(request, CompareRequest) else [],
        default,
        default_se,
        limits,
        bool(design),
    )
    if len({(m.se, m.draws, m.interval) for m in methods}) > 1:
        raise invalid(
            "A comparison runs every estimator on the same draws, so give 'se' and 'bootstrap' once, "
            "outside 'estimators'."
        )
    se = methods[0].se
    if request.moments and se not in ("standard", "none"):
        raise invalid(f'"se": "{se}" needs rows of data. With \'moments\', use "standard" or "none".')
    if design and se == "standard":
        raise invalid(
            f'"se": "standard" would ignore \'{design[0]}\'. Leave "se" out, or use "robust", for '
            "design-based errors."
        )
    if se == "replicate" and not request.replicate_weights:
        raise invalid('"se": "replicate" needs \'replicate_weights\'.')
    if request.replicate_weights and se in ("bootstrap", "jackknife"):
        raise invalid(f'"se": "{se}" would ignore \'replicate_weights\'. Leave "se" out.')
    return methods


def drafted[Request: DataAnalysis](request: Request, limits: Limits) -> tuple[Request, Table]:
    """The model before the data are seen. As in lavaan, a variable that has thresholds in it is ordinal."""
    table = compile_model(request.model, limits, Reading.of(request))
    if implied := [p.lhs for p in table.parameters if p.op == "|" and p.lhs not in request.ordinal]:
        ordinal = list(dict.fromkeys([*request.ordinal, *implied]))
        return request.model_copy(update={"ordinal": ordinal}), table
    return request, table


def first_needs(request: DataAnalysis, table: Table, limits: Limits) -> Needs:
    """Of the estimators named, or of the first that the default would try."""
    return needs_of(
        table, methods_of(request, table, request.estimator or candidates(request, table)[0].name, limits)
    )


@dataclass(frozen=True)
class Prepared:
    table: Table
    intake: Intake
    methods: list[Settings]
    reason: str | None
    """Why the default estimator was chosen."""


def _among(
    only: Array, request: DataAnalysis, draft: Table, needs: Needs, columns: Columns, limits: Limits
) -> Intake:
    """A last filter leaves the other rows out, so all keep their numbers and their place in a design."""
    rule = RowFilter(column=_CHOSEN, value=1)
    steps = request.prepare.model_copy(update={"filters": [*request.prepare.filters, rule]})
    own = request.model_copy(update={"prepare": steps})
    intake = from_columns(own, draft, needs, {**columns, _CHOSEN: Column(only.astype(float))}, limits)
    rows = from_columns(request, draft, needs, columns, limits).rows
    lost = {"missing cells in another model": rows.used - intake.rows.used}
    changes = {"used": intake.rows.used, "dropped": rows.dropped | {k: n for k, n in lost.items() if n}}
    return replace(intake, rows=rows.model_copy(update=changes))


def prepared(
    request: DataAnalysis,
    draft: Table,
    columns: Columns | None,
    limits: Limits,
    only: Array | None = None,
    like: Intake | None = None,
) -> Prepared:
    """`only` marks the rows that may be used. `like` is of another imputation of these data."""

    def take(needs: Needs) -> tuple[Intake, Table]:
        if request.moments:
            intake = from_moments(request, request.moments, draft, needs.columns)
        elif only is not None:
            intake = _among(only, request, draft, needs, columns or {}, limits)
        else:
            intake = from_columns(request, draft, needs, columns or {}, limits, like)
        return intake, compile_model(request.model, limits, intake.reading)

    if (columns is None) == (request.moments is None):
        raise invalid("Give either data or 'moments', and not both.")
    intake, table = take(needs := first_needs(request, draft, limits))
    name, reason = request.estimator or "", None
    if not name:
        name, reason = choose(
            request,
            table,
            min(intake.sample.counts),
            bool(intake.rows.missing_cells),
            intake.sample,
        )
    methods = methods_of(request, table, name, limits, intake.sample.design.occupied)
    if intake.rows.missing_cells and needs_of(draft, methods) != needs:
        intake, table = take(needs_of(draft, methods))
    sample = intake.sample
    for settings in methods:
        require_accepted(table, settings)
        least = settings.estimator.rows_needed(settings.estimator.table_for(table), settings.method)
        require_rows(sample.counts, sample.group_names, least, intake.rows.dropped)
    require_distinct(sample.names, sample.values[0])
    return Prepared(table, intake, methods, reason)
