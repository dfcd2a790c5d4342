"""The plan of a fit to imputed data sets or plausible values: the same plan for each, and then Rubin's
rules.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from directsem.data.columns import Columns
from directsem.data.imputations import data_sets
from directsem.errors import DirectSEMError, invalid
from directsem.inference.pooling import pooled_fit, pooled_uncertainty
from directsem.inference.uncertainty import Uncertainty
from directsem.jobs.fit_plan import FitPlan
from directsem.jobs.plan import Chunk, Plan
from directsem.limits import Limits
from directsem.numerics.failures import Failure, quietly
from directsem.numerics.stacks import Array
from directsem.results.assemble import fit_result
from directsem.results.draws import DrawLayout
from directsem.schema.request import CompareRequest, FitRequest
from directsem.schema.results import CompareResult, FitResult

_FROM_DATA = {failure.name.lower() for failure in Failure} | {"constant_column"}
"""Any other refusal of the first data set is about the request."""


@contextmanager
def naming(who: str, codes: Collection[str] | None = None) -> Iterator[None]:
    try:
        yield
    except DirectSEMError as error:
        if codes is not None and error.code not in codes:
            raise
        error.detail = f"{who}: {error.detail}"
        raise


class PooledPlan(Plan):
    """A chunk holds the same draws of every data set, one below the other."""

    @quietly
    def __init__(
        self, request: FitRequest | CompareRequest, columns: Columns, limits: Limits, only: Array | None
    ) -> None:
        for option in ("bollen_stine", "cutoffs"):
            if getattr(request, option, None):
                raise invalid(f"'{option}' cannot be used with imputations or plausible values.")
        self.plans: dict[str, FitPlan] = {}
        for name, own in data_sets(request, columns).items():
            with naming(name, None if self.plans else _FROM_DATA):
                self.plans[name] = plan = FitPlan(
                    request, own, limits, only, self.first if self.plans else None
                )
                if (plan.intake.reading, plan.counts) != (self.first.intake.reading, self.first.counts):
                    raise invalid(
                        "It differs from the first in its groups, categories or design, so they cannot be "
                        "pooled."
                    )
            limits.enforce(
                "max_job_bytes",
                sum(fit.memory for p in self.plans.values() for fit in p.fits),
                "The job's estimated memory",
            )
        first, count = self.first, len(self.plans)
        if isinstance(request, CompareRequest) and first.fits[0].settings.se in ("standard", "robust"):
            raise invalid('To compare estimators over imputations, "se" must resample, or be "none".')
        self.intake, self.fits, self.chunk_sizes = first.intake, first.fits, first.chunk_sizes
        self.seconds, self.stored_bytes = count * first.seconds, count * first.stored_bytes
        limits.enforce("max_stored_bytes", self.stored_bytes, "The size of the stored draws, in bytes,")

    @property
    def first(self) -> FitPlan:
        return next(iter(self.plans.values()))

    def _each[Value](self, action: Callable[[FitPlan], Value]) -> Iterator[Value]:
        for name, plan in self.plans.items():
            with naming(name):
                yield action(plan)

    def run_chunk(self, index: int) -> Chunk:
        return np.vstack(list(self._each(lambda plan: plan.run_chunk(index))))

    @quietly
    def finish(self, chunks: Sequence[Chunk]) -> FitResult | CompareResult:
        first, plans, n = self.first, list(self.plans.values()), self.intake.sample.n
        parts = [np.split(chunk, len(plans)) for chunk in map(chunks.__getitem__, range(len(chunks)))]
        series = {plan: plan.gathered([own[i] for own in parts]) for i, plan in enumerate(plans)}
        errors, fits, results = list(self._each(lambda plan: list(plan.errors(series[plan])))), [], []

        def pooled(each: Iterable[Uncertainty | None]) -> Uncertainty | None:
            known = list(filter(None, each))
            return pooled_uncertainty(known, n) if len(known) == len(plans) else None

        for index, own in enumerate(zip(*errors, strict=True)):
            uncertainties, statuses, optionals = zip(*own, strict=True)
            status = None if statuses[0] is None else np.concatenate(statuses)
            optional = max(optionals, key=lambda each: len(each.warnings))
            fits.append(pooled_fit([plan.fits[index] for plan in plans]))
            results.append(
                fit_result(
                    first.request,
                    fits[-1],
                    self.intake.rows,
                    pooled(uncertainties),
                    status,
                    optional,
                    first.wald,
                )
            )
        return first.outcome(fits, results, lambda: pooled(plan.together(series[plan]) for plan in plans))

    def draw_layout(self) -> DrawLayout | None:
        if not (layout := self.first.draw_layout()):
            return None
        starts = {name: index * self.first.starts[-1] for index, name in enumerate(self.plans)}
        positions = {
            f"{name}: {column}": start + row
            for name, start in starts.items()
            for column, row in layout.positions.items()
        }
        statuses = [start + row for start in starts.values() for row in layout.statuses]
        return DrawLayout(draws=layout.draws, positions=positions, statuses=statuses)


def fit_plan(
    request: FitRequest | CompareRequest, columns: Columns | None, limits: Limits, only: Array | None = None
) -> FitPlan | PooledPlan:
    if columns is not None and (request.imputation or request.plausible_values):
        return PooledPlan(request, columns, limits, only)
    return FitPlan(request, columns, limits, only)
