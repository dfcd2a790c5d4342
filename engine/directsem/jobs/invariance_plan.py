"""The plan of a test of measurement invariance."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from directsem.analyses.invariance import notices
from directsem.analyses.invariance.categories import with_common_categories
from directsem.analyses.invariance.climb import Climb
from directsem.analyses.invariance.fitting import estimator_for
from directsem.analyses.invariance.models import configural, ladder_of, matched
from directsem.analyses.invariance.permutation import Permutation, permuted_tests, statistics
from directsem.data.columns import Columns
from directsem.data.rows import from_columns, reading_for
from directsem.data.screening import require_distinct, require_rows
from directsem.diagnostics.data_notices import about_data, about_sampling
from directsem.diagnostics.model_notices import about_model
from directsem.errors import invalid
from directsem.estimators.settings import needs_of
from directsem.inference.fit import Fit
from directsem.jobs.plan import Chunk, Plan, chunk_size
from directsem.jobs.preparing import drafted, methods_of
from directsem.limits import Limits
from directsem.model.compile import compile_model
from directsem.numerics.batching import stretches
from directsem.numerics.failures import quietly
from directsem.results.assemble import data_options, versions
from directsem.schema.request import InvarianceRequest
from directsem.schema.results import InvarianceResult
from directsem.schema.steps import Step


def settled(request: InvarianceRequest) -> InvarianceRequest:
    """With its estimator, once the options that would have no effect are refused."""
    estimator = "dwls" if request.ordinal else "ml"
    for refused, reason in (
        (not (request.group or request.waves), "needs 'group' or 'waves'"),
        (request.moments, "needs rows of data, not 'moments'"),
        (request.estimator not in (None, estimator), f"has the 'estimator' '{estimator}' for these items"),
        (
            request.imputation or request.plausible_values,
            "takes no imputations. Compare its steps as 'models'",
        ),
        (request.group_equal, "sets 'group_equal' itself, step by step"),
        (request.model_type != "sem", "takes no 'model_type'"),
        (request.probe or request.center is not None, "has no products, so it takes no 'probe' or 'center'"),
        (
            request.parameterization != "delta" and not request.ordinal,
            "takes 'parameterization' only with 'ordinal'",
        ),
        (
            request.bootstrap or request.se in ("bootstrap", "jackknife", "none"),
            "takes no 'bootstrap', and its 'se' is \"robust\" or \"standard\". To "
            "resample, use 'permutations'",
        ),
    ):
        if refused:
            raise invalid(f"A test of invariance {reason}.")
    return request.model_copy(update={"estimator": estimator})


class InvariancePlan(Plan):
    @quietly
    def __init__(self, request: InvarianceRequest, columns: Columns | None, limits: Limits) -> None:
        self.request = request = settled(request)
        if columns is None:
            raise invalid("A test of invariance needs data.")
        draft, waves = drafted(request, limits)[1], tuple(map(tuple, request.waves))
        if draft.two_level:
            raise invalid(
                "A test of invariance takes no 'level:' blocks. Compare 'models' with and without the ties."
            )
        if not draft.latent:
            raise invalid("A test of invariance needs a factor, such as 'f =~ x1 + x2 + x3'.")
        configural(draft, waves, draft.reading)
        (settings,) = methods_of(request, draft, str(request.estimator), limits)
        # With a reference group, the groups come in lavaan's order.
        ordering = compile_model(request.model, limits, replace(draft.reading, group_equal=("intercepts",)))
        intake = from_columns(request, ordering, needs_of(draft, [settings]), columns, limits)
        sample, self.notices = with_common_categories(intake.sample, matched(draft, waves))
        table = configural(draft, waves, reading_for(draft, sample))
        limits.enforce("max_model_parameters", len(table.parameters) * table.groups, "The parameter count")
        settings.estimator.accept(table, settings.method)
        least = settings.estimator.rows_needed(table, settings.method)
        require_rows(sample.counts, sample.group_names, least, intake.rows.dropped)
        require_distinct(sample.names, sample.values[0])
        self.draft, self.rows, self.ladder = draft, intake.rows, ladder_of(table, waves)
        self.given, self.first = (
            self.ladder.named(request.group_partial),
            estimator_for(table, sample, settings),
        )
        fit, count = Fit(self.first), len(self.ladder.steps) + 1
        self.seconds, self.stored_bytes, self._chunks = count * fit.seconds, 0, list[slice]()
        if request.permutations:
            limits.enforce("max_draws", draws := request.permutations.draws, "'permutations.draws'")
            tables = [self.ladder.rung(name, self.given).table for name in self.ladder.steps]
            self.permutation = test = Permutation(self.ladder, tables, self.first)
            self._chunks = list(stretches(draws, min(chunk_size(test.draw_seconds, test.batch), test.batch)))
            self.seconds, self.stored_bytes = self.seconds + draws * test.draw_seconds, 8 * count * draws
        limits.enforce("max_job_bytes", count * fit.memory, "The job's estimated memory")
        self.chunk_sizes = [some.stop - some.start for some in self._chunks]

    @cached_property
    def _climb(self) -> Climb:
        return Climb(self.ladder, self.first, self.given)

    @quietly
    def run_chunk(self, index: int) -> Chunk:
        return self.permutation.run(self._chunks[index])

    def _add_permutations(self, steps: list[Step], chunks: Sequence[Chunk]) -> None:
        fitted, sample = self._climb.fitted.values(), self.first.sample
        observed = statistics([own.estimator.local.value for own in fitted], self.first)
        pairs = len(sample.counts) * len(sample.names) * (len(sample.names) - 1) // 2
        draws = np.hstack([chunks[index] for index in range(len(chunks))])[[*range(len(steps)), -1]]
        tests = permuted_tests(observed, draws, [*(own.df for own in fitted), pairs])
        for step, test in zip(steps, tests, strict=True):
            step.permutation = test if (step.difference or step.fit.chi_square).df else None

    @quietly
    def finish(self, chunks: Sequence[Chunk]) -> InvarianceResult:
        request, climb, sample = self.request, self._climb, self.first.sample
        steps, items, means = climb.steps(), climb.items(), list(climb.means(request))
        if request.permutations:
            self._add_permutations(steps, chunks)
        freed = [family.text for family in climb.failing]
        own_options = request.model_dump(mode="json", include={"waves", "permutations"})
        return InvarianceResult(
            options=self.first.settings.described() | data_options(request, self.rows) | own_options,
            versions=versions(),
            estimator=self.first.name,
            n=sample.n,
            model=self.draft.syntax,
            rows=self.rows,
            groups=dict(zip(map(str, sample.group_names), sample.counts, strict=True))
            if request.group
            else None,
            steps=steps,
            items=items,
            group_partial=[*request.group_partial, *freed],
            partial=climb.partial(),
            means=means,
            warnings=[
                *self.notices,
                *climb.notices,
                *notices.about_steps(steps, [f.text for f in climb.failing if f.first.op != "~~"], means),
                *notices.about_directions(self.ladder, climb.fitted["configural"].values),
                *notices.about_binary_items(self.ladder),
                *notices.about_permutations(steps, sum(self.chunk_sizes)),
                *about_data(climb.fitted["configural"].fit),
                *about_sampling(self.rows, None),
                *(notice for notice in about_model(self.draft) if notice.code == "repeated_item"),
            ],
        )
