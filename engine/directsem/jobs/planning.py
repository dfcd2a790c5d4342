"""From a request to its plan, and from a plan to its result."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from directsem.data.columns import Columns
from directsem.data.imputations import numbering_columns, plausible_sets
from directsem.data.prepare import source_names, visible_names
from directsem.data.screening import require_known
from directsem.data.survey import design_columns
from directsem.errors import DirectSEMError, invalid, listing
from directsem.jobs.fit_plan import FitPlan
from directsem.jobs.invariance_plan import InvariancePlan, settled
from directsem.jobs.models_plan import ModelsPlan, fit_requests
from directsem.jobs.plan import Chunk, Plan
from directsem.jobs.pooled_plan import fit_plan
from directsem.jobs.preparing import drafted, first_needs
from directsem.jobs.study_plan import StudyPlan
from directsem.limits import ACCEPTED, DEFAULT_LIMITS, Limits
from directsem.numerics.failures import quietly
from directsem.numerics.stacks import Array
from directsem.schema.request import CompareRequest, FitRequest, InvarianceRequest, Request, StudyRequest
from directsem.schema.results import Result

Watch = Callable[[int, Chunk], None]


def needed_columns(
    request: Request, stored_names: Collection[str], limits: Limits = DEFAULT_LIMITS
) -> list[str]:
    """The stored columns that a plan will read."""
    if isinstance(request, StudyRequest):
        return []
    if isinstance(request, CompareRequest) and request.models:
        each = (needed_columns(own, stored_names, limits) for own in fit_requests(request, limits).values())
        return list(dict.fromkeys(name for names in each for name in names))
    request = settled(request) if isinstance(request, InvarianceRequest) else request
    table = drafted(request, limits)[1]
    further = first_needs(request, table, limits).columns
    others = design_columns(request) + [
        ("auxiliary" if n in (request.auxiliary or ()) else "instruments", n) for n in further
    ]
    visible, plausible = visible_names(request.prepare, stored_names), request.plausible_values
    if idle := plausible.keys() - {*table.inputs, *further}:
        raise invalid(f"'plausible_values' names {listing(sorted(idle))}, which the model does not have.")
    others += [("plausible_values", name) for names in plausible.values() for name in names]
    others += [("imputation", request.imputation)] if request.imputation else []
    require_known(table, others, [*visible, *plausible])
    wanted = [
        name
        for name in (*table.inputs, *(name for _, name in others))
        if name not in plausible or name in visible
    ]
    # These show whether the request overlooks imputations.
    wanted += [name for names in plausible_sets(table.inputs, visible).values() for name in names]
    return list(
        dict.fromkeys(
            [*source_names(request.prepare, wanted, stored_names), *numbering_columns(stored_names)]
        )
    )


def plan(request: Request, columns: Columns | None = None, limits: Limits = DEFAULT_LIMITS) -> Plan:
    if isinstance(request, InvarianceRequest):
        return InvariancePlan(request, columns, limits)
    if isinstance(request, CompareRequest) and request.models:
        return ModelsPlan(request, columns, limits)
    if not isinstance(request, StudyRequest):
        if columns is not None and (request.imputation or request.plausible_values):
            columns = {name: columns[name] for name in needed_columns(request, list(columns), limits)}
        return fit_plan(request, columns, limits)
    if columns is not None:
        raise invalid("A study simulates its own data, so it takes none.")
    return StudyPlan(request, limits)


@quietly
def case_figures(request: dict[str, Any], columns: Columns | None) -> dict[str, Array]:
    """For each row received, what `cases` is chosen by. `request` is that of a finished job."""
    if request.get("kind", "fit") != "fit" or columns is None:
        raise DirectSEMError("no_cases", "Only a single fit to rows of data has figures for its cases.")
    with one_thread():
        own = fit_plan(FitRequest.model_validate(request), columns, ACCEPTED)
        if not isinstance(own, FitPlan) or own.fits[0].table.two_level:
            raise DirectSEMError("no_cases", "Cases are not examined with two levels or with imputations.")
        return own.cases().table(own.intake.rows.received)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> Any:
    """A context with BLAS on one thread, since the number of threads changes the last bits of results."""
    return _thread_pools().limit(limits=1)


class _Computed(Sequence[Chunk]):
    """Computes each chunk when it is read, so that no draws are held twice."""

    def __init__(self, plan: Plan, watch: Watch | None) -> None:
        self.plan, self.watch = plan, watch

    def __len__(self) -> int:
        return len(self.plan.chunk_sizes)

    def __getitem__(self, index: Any) -> Any:
        chunk = self.plan.run_chunk(index)
        if self.watch:
            self.watch(index, chunk)
        return chunk


def run(plan: Plan, watch: Watch | None = None) -> Result:
    """Runs a plan in this process. `watch` is given each chunk, with its index, once that is computed."""
    with one_thread():
        return plan.finish(_Computed(plan, watch))
