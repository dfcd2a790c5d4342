"""The plan of a comparison of models: each one's fit, on the rows that all can use."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, combinations

import numpy as np

from directsem.analyses.assessed import Assessed
from directsem.analyses.differences import step
from directsem.analyses.nesting import compared
from directsem.data.columns import Columns
from directsem.diagnostics.reference import reference_fit
from directsem.errors import DirectSEMError, invalid, listing
from directsem.jobs.fit_plan import FitPlan
from directsem.jobs.plan import Chunk, Plan
from directsem.jobs.pooled_plan import PooledPlan, fit_plan, naming
from directsem.jobs.preparing import drafted
from directsem.limits import Limits
from directsem.model.compile import as_in_lavaan
from directsem.numerics.failures import quietly
from directsem.numerics.stacks import Array
from directsem.results.assemble import versions
from directsem.results.comparison import shared_warnings
from directsem.schema.base import Notice, Test
from directsem.schema.request import CompareRequest, DataAnalysis, FitRequest, OwnOptions, keeps_draws
from directsem.schema.results import CompareResult, FitResult
from directsem.schema.steps import ModelPair, Step

_NOTICES = {"equivalent": "equivalent_models", "different_variables": "different_variables"}


def fit_requests(request: CompareRequest, limits: Limits) -> dict[str, FitRequest]:
    """One for each model. The estimator defaults to the one whose fit is tested."""
    shared = {
        name: getattr(request, name) for name in request.model_fields_set & set(DataAnalysis.model_fields)
    }
    if keeps_draws(request):
        raise invalid("A comparison of models exports no draws. Leave out 'bootstrap.keep_draws'.")
    found, used = {}, set[str]()
    for name, model in request.models.items():
        with naming(f"Model '{name}'"):
            options = shared | request.model_options.get(name, OwnOptions()).model_dump(exclude_unset=True)
            own, table = drafted(FitRequest.model_construct(**options, model=model, cases=False), limits)
            if table.products and not as_in_lavaan(table).columns:
                raise invalid(
                    "Models with products of factors have no test of fit to compare. Use 'wald', or for all "
                    "products at once, 'fit.likelihood_ratio' under 'lms'."
                )
        ordinal = [item for item in own.ordinal if item in table.observed]
        estimator = request.estimator or ("dwls" if ordinal else "ml")
        found[name] = own.model_copy(update={"ordinal": ordinal, "estimator": estimator})
        used.update(ordinal)
    if idle := [item for item in request.ordinal if item not in used]:
        raise invalid(f"'ordinal' names {listing(idle)}, which no model has.")
    return found


def _steps(fits: dict[str, FitResult], models: dict[str, Assessed], pairs: list[ModelPair]) -> Iterator[Step]:
    for index, (name, own) in enumerate(models.items()):
        earlier = [pair for pair in pairs if pair.second == name]
        against = next((pair.first for pair in reversed(earlier) if pair.relation == "nested"), None)
        found = step(name, fits[name].model, own, (against, models[against]) if against else None)
        if index and not against:
            found.difference = Test(note=earlier[-1].conclusion)
        yield found


class ModelsPlan(Plan):
    @quietly
    def __init__(self, request: CompareRequest, columns: Columns | None, limits: Limits) -> None:
        requests = fit_requests(request, limits)

        def planned(
            only: Array | None = None, **changes: object
        ) -> Iterator[tuple[str, FitPlan | PooledPlan]]:
            for name, own in requests.items():
                with naming(f"Model '{name}'"):
                    yield name, fit_plan(own.model_copy(update=changes), columns, limits, only)

        self.plans, self.lost = dict(planned()), 0
        intakes = [plan.intake for plan in self.plans.values()]
        if columns is not None:
            uses = np.zeros((len(intakes), intakes[0].rows.received), dtype=bool)
            for own, intake in zip(uses, intakes, strict=True):
                own[intake.positions] = True
            self.lost = int(uses.any(axis=0).sum() - uses.all(axis=0).sum())
            if self.lost or len({intake.sample.group_names for intake in intakes}) > 1:
                # The order that some model depends on is harmless to the others.
                order = max(intakes, key=lambda intake: intake.table.orders_groups).sample.group_names
                only = uses.all(axis=0) if self.lost else None
                self.plans = dict(planned(only, group_order=list(order) if request.group else None))
        plans = self.plans.values()
        self._chunks = [(plan, index) for plan in plans for index in range(len(plan.chunk_sizes))]
        self.chunk_sizes = [plan.chunk_sizes[index] for plan, index in self._chunks]
        self.seconds = len(plans) * sum(plan.fits[0].seconds for plan in plans) / 2 + sum(
            p.seconds for p in plans
        )
        self.stored_bytes = sum(plan.stored_bytes for plan in plans)
        limits.enforce("max_stored_bytes", self.stored_bytes, "The size of the stored draws, in bytes,")
        memory = self.stored_bytes + sum(plan.fits[0].memory for plan in plans)
        limits.enforce("max_job_bytes", memory, "The job's estimated memory")

    def run_chunk(self, index: int) -> Chunk:
        plan, own = self._chunks[index]
        return plan.run_chunk(own)

    @quietly
    def finish(self, chunks: Sequence[Chunk]) -> CompareResult:
        fits, models = dict[str, FitResult](), dict[str, Assessed]()
        starts = accumulate((len(plan.chunk_sizes) for plan in self.plans.values()), initial=0)
        for (name, plan), start in zip(self.plans.items(), starts, strict=False):
            with naming(f"Model '{name}'"):
                result = plan.finish([chunks[start + index] for index in range(len(plan.chunk_sizes))])
                if isinstance(reference := reference_fit(plan.fits[0]), str):
                    raise DirectSEMError(
                        "no_overall_fit", f"It has no fit by ML or DWLS to test. {reference}"
                    )
            assert isinstance(result, FitResult)
            fits[name], models[name] = result, Assessed(reference, result.fit, result.imputations or 0)
        models = dict(sorted(models.items(), key=lambda pair: pair[1].df))
        pairs = [compared((a, b), models[a], models[b]) for a, b in combinations(models, 2)]
        notices = [
            Notice(code=_NOTICES[p.relation], message=p.conclusion) for p in pairs if p.relation in _NOTICES
        ]
        if self.lost:
            message = f"{self.lost} row(s) that only some of the models could use were left out of all."
            notices.append(Notice(code="common_rows", message=message))
        first = next(iter(fits.values()))
        return CompareResult(
            options=first.options,
            versions=versions(),
            warnings=[*notices, *shared_warnings(fits)],
            estimators=list(dict.fromkeys(fit.estimator for fit in fits.values())),
            n=first.n,
            model="\n\n".join(f"# {' '.join(name.split())}\n{fit.model}" for name, fit in fits.items()),
            parameters=[],
            fits=fits,
            steps=list(_steps(fits, models, pairs)),
            pairs=pairs,
        )
