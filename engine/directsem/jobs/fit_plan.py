"""The plan of a fit or a comparison."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from directsem.analyses.cases.figures import Figures
from directsem.analyses.cases.listing import Cases
from directsem.analyses.cutoffs import CutoffSimulation
from directsem.data.columns import Columns
from directsem.data.imputations import about_plausible_values
from directsem.data.prepare import visible_names
from directsem.data.rows import Intake
from directsem.diagnostics.bollen_stine import BollenStine
from directsem.diagnostics.wald import Wald
from directsem.errors import DirectSEMError, invalid
from directsem.inference.fit import Fit
from directsem.inference.resampling import Resampling
from directsem.inference.sandwich import analytic
from directsem.inference.uncertainty import Uncertainty
from directsem.jobs.plan import Chunk, Plan, chunk_size
from directsem.jobs.preparing import Prepared, drafted, prepared
from directsem.limits import Limits
from directsem.moments.sample import Sample
from directsem.numerics.batching import stretches
from directsem.numerics.failures import Failure, quietly
from directsem.numerics.stacks import Array
from directsem.results.assemble import fit_result
from directsem.results.comparison import compare_result
from directsem.results.draws import DrawLayout, draw_name
from directsem.results.estimates import parameter_names
from directsem.results.judgement import Optional
from directsem.results.levels import with_plain_names
from directsem.results.moderators import require_moderators
from directsem.schema.base import arranged
from directsem.schema.request import CompareRequest, FitRequest
from directsem.schema.results import CompareResult, FitResult

_HEIGHTS = {"bollen_stine": 1, "cutoffs": 3}
"""Of the chunks that hold no estimates."""


class FitPlan(Plan):
    intake: Intake
    _chunks: list[tuple[str, slice]]

    @quietly
    def __init__(
        self,
        request: FitRequest | CompareRequest,
        columns: Columns | None,
        limits: Limits,
        only: Array | None = None,
        like: FitPlan | None = None,
    ) -> None:
        """`only` marks the rows that may be used. `like` is the plan for another imputation of these data."""
        request, draft = drafted(request, limits)
        if like:
            request = like._settled()
        ready = prepared(request, draft, columns, limits, only, like.intake if like else None)
        self._draft, self._columns, self._limits = draft, columns, limits
        self.request, self.intake, self.reason = request, ready.intake, ready.reason
        table, sample, methods = ready.table, ready.intake.sample, ready.methods
        require_moderators(table, request.probe)
        self.fits = [Fit.of(table, sample, settings) for settings in methods]
        self.starts = np.cumsum([0, *(fit.size + 1 for fit in self.fits)]).tolist()
        self.resampling = Resampling(sample.design, methods[0], request.seed)
        self.bollen_stine, self.cutoffs, self.wald = None, None, None
        for option in ("bollen_stine", "cutoffs") if table.two_level else ():
            if getattr(request, option, None):
                raise invalid(f"'{option}' cannot be used with 'level:' blocks.")
        seconds = sum(fit.draw_seconds for fit in self.fits)
        runs = [
            (kind, series.count, seconds, min(fit.batch for fit in self.fits))
            for kind, series in self.resampling.series.items()
        ]
        self.stored_bytes = 8 * self.starts[-1] * sum(run[1] for run in runs)
        if isinstance(request, FitRequest) and request.bollen_stine:
            limits.enforce("max_draws", request.bollen_stine.draws, "'bollen_stine.draws'")
            self.bollen_stine = test = BollenStine(self.fits[0])
            runs.append(("bollen_stine", request.bollen_stine.draws, test.draw_seconds, test.batch))
            self.stored_bytes += 8 * request.bollen_stine.draws
        if isinstance(request, FitRequest) and request.cutoffs:
            self.cutoffs = simulation = CutoffSimulation(self.fits[0], request.cutoffs.draws)
            limits.enforce("max_draws", simulation.count, "'cutoffs.draws' over all levels")
            runs.append(("cutoffs", simulation.count, simulation.draw_seconds, simulation.batch))
            self.stored_bytes += 8 * _HEIGHTS["cutoffs"] * simulation.count
        if request.moments and request.model_dump(include={"cases"}, exclude_unset=True).get("cases"):
            raise invalid("'cases' needs rows of data, not 'moments'.")
        if isinstance(request, FitRequest) and request.wald:
            if methods[0].se == "none":
                raise invalid('\'wald\' needs standard errors, and "se" is "none".')
            self.wald = Wald(self.fits[0].table, request.wald, limits)
        limits.enforce("max_stored_bytes", self.stored_bytes, "The size of the stored draws, in bytes,")
        limits.enforce(
            "max_job_bytes",
            self.stored_bytes + sum(fit.memory for fit in self.fits),
            "The job's estimated memory",
        )
        self.counts = {kind: count for kind, count, _, _ in runs}
        self._chunks = [
            (kind, some)
            for kind, count, each, batch in runs
            for some in stretches(count, chunk_size(each, batch))
        ]
        self._chunks = like._chunks if like else self._chunks
        self.chunk_sizes = [some.stop - some.start for _, some in self._chunks]
        self.seconds = sum(fit.seconds for fit in self.fits) + sum(count * each for _, count, each, _ in runs)

    def _require_estimates(self) -> None:
        for fit in self.fits:
            if (status := int(fit.point.status[0])) > 0:
                failure, who = Failure(status), f"'{fit.settings.name}': " if len(self.fits) > 1 else ""
                raise DirectSEMError(failure.name.lower(), who + fit.estimator.explain(failure))

    @quietly
    def run_chunk(self, index: int) -> Chunk:
        self._require_estimates()
        kind, draws = self._chunks[index]
        if self.bollen_stine and kind == "bollen_stine":
            return self.bollen_stine.run(draws)
        if self.cutoffs and kind == "cutoffs":
            return self.cutoffs.run(draws)
        return self.resampling.run(self.fits, kind, draws)[:, 0]

    def gathered(self, chunks: Sequence[Chunk]) -> dict[str, Array]:
        series = {
            kind: np.empty((_HEIGHTS.get(kind, self.starts[-1]), 1, count))
            for kind, count in self.counts.items()
        }
        for (kind, draws), chunk in zip(self._chunks, chunks, strict=True):
            series[kind][:, 0, draws] = chunk
        return series

    def _uncertainty(self, fit: Fit, own: dict[str, Array], optional: Optional) -> Uncertainty | None:
        if own:
            outputs = {kind: values[:-1] for kind, values in own.items()}
            return self.resampling.uncertainty(fit.outputs, outputs)
        if fit.settings.se == "none":
            return None
        return optional("Standard errors", lambda: analytic(fit, robust=fit.settings.se == "robust"), None)

    def _settled(self, **changes: object) -> FitRequest | CompareRequest:
        """The request, with what other data must not change: the estimator and the groups' order."""
        fit, groups = self.fits[0], self.intake.sample.group_names
        changes |= {"estimator": fit.estimator.name} if isinstance(self.request, FitRequest) else {}
        return self.request.model_copy(
            update=changes | {"group_order": list(groups) if fit.groups > 1 else None}
        )

    def _again(self, columns: Columns, **changes: object) -> Prepared:
        return prepared(self._settled(**changes), self._draft, columns, self._limits)

    def _without(self, number: int) -> Fit:
        columns = (self._columns or {}).items()
        ready = self._again(
            {name: replace(own, values=np.delete(own.values, number - 1)) for name, own in columns}
        )
        return Fit.of(ready.table, ready.intake.sample, ready.methods[0])

    def _as_answered(self) -> Sample:
        steps = self.request.prepare.model_copy(update={"reverse": []})
        return self._again(self._columns or {}, prepare=steps).intake.sample

    def cases(self) -> Cases:
        numbers = np.arange(1, self.intake.rows.received + 1)[self.intake.positions]
        return Cases(
            Figures(self.fits[0], self._as_answered if self.request.prepare.reverse else None), numbers
        )

    def errors(
        self, series: Mapping[str, Array]
    ) -> Iterator[tuple[Uncertainty | None, Array | None, Optional]]:
        """For each fit: its uncertainty, the status of its bootstrap draws, and what could not be
        computed.
        """
        self._require_estimates()
        for fit, start in zip(self.fits, self.starts, strict=False):
            own = {kind: series[kind][start : start + fit.size + 1] for kind in self.resampling.series}
            optional = Optional()
            yield (
                self._uncertainty(fit, own, optional),
                own["bootstrap"][-1, 0] if "bootstrap" in own else None,
                optional,
            )

    def together(self, series: Mapping[str, Array]) -> Uncertainty | None:
        """Of all fits' outputs, if they were resampled."""
        if not self.resampling.series:
            return None
        center = np.vstack([np.vstack([fit.outputs, fit.point.status]) for fit in self.fits])
        return self.resampling.uncertainty(center, series)

    def _add_cases(self, result: FitResult) -> None:
        cases, optional = self.cases(), Optional()
        result.cases = optional(
            "The odd cases", lambda: cases.listed(self._without, result.fit.chi_square.p), result.cases
        )
        result.warnings = arranged([*result.warnings, *(optional.warnings or cases.notices(result.cases))])

    @quietly
    def finish(self, chunks: Sequence[Chunk]) -> FitResult | CompareResult:
        series, table = self.gathered(chunks), self.fits[0].table
        results = [
            fit_result(self.request, fit, self.intake.rows, *errors, self.wald)
            for fit, errors in zip(self.fits, self.errors(series), strict=True)
        ]
        for result in results if self._columns is not None else ():
            names = visible_names(self.request.prepare, self._columns or {})
            result.warnings = arranged([*result.warnings, *about_plausible_values(table.inputs, names)])
        if self.bollen_stine:
            results[0].fit.bollen_stine = self.bollen_stine.test(series["bollen_stine"].ravel())
        if self.cutoffs:
            results[0].cutoffs = self.cutoffs.cutoffs(series["cutoffs"][:, 0], results[0].fit)
        if (
            isinstance(self.request, FitRequest)
            and self.request.cases
            and self._columns
            and not table.two_level
        ):
            self._add_cases(results[0])
        return self.outcome(self.fits, results, lambda: self.together(series))

    def outcome(
        self, fits: Sequence[Fit], results: Sequence[FitResult], together: Callable[[], Uncertainty | None]
    ) -> FitResult | CompareResult:
        found: FitResult | CompareResult = results[0]
        if isinstance(self.request, FitRequest):
            results[0].estimator_reason = self.reason
        else:
            found = compare_result(fits, results, together(), self.starts)
        return with_plain_names(found) if fits[0].table.two_level else found

    def draw_layout(self) -> DrawLayout | None:
        """Each estimate, then the companion's, then each fit's status."""
        if "bootstrap" not in self.counts:
            return None
        found = {}
        for fit, start in zip(self.fits, self.starts, strict=False):
            prefix = f"{fit.settings.name}: " if len(self.fits) > 1 else ""
            names = parameter_names(fit)
            for companion, index in enumerate((fit.est_index, fit.tested_index)[: len(fit.parts)]):
                for own, positions in zip(names, index.tolist(), strict=True):
                    for quantity, name in own.items():
                        if positions[quantity] >= 0:
                            column = draw_name(
                                name["lhs"], name["op"], name["rhs"], name["group"], companion > 0
                            )
                            found[prefix + column] = start + positions[quantity]
            found[f"{prefix}(improper)"] = start + fit.size
        statuses = [start - 1 for start in self.starts[1:]]
        return DrawLayout(draws=self.counts["bootstrap"], positions=found, statuses=statuses)
