"""The plan of a Monte Carlo or power study."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from directsem.errors import DirectSEMError, suggestion
from directsem.inference.fit import IMPROPER, Fit
from directsem.inference.resampling import analytic
from directsem.inference.uncertainty import critical_value
from directsem.intake.screening import rows_needed
from directsem.limits import Limits
from directsem.model.syntax import parse
from directsem.moments.source import stretches
from directsem.plan import Chunk, Plan, chunk_size, quietly
from directsem.request import PowerTarget, StudyRequest
from directsem.results.assemble import versions
from directsem.results.comparison import described
from directsem.results.estimates import as_rows
from directsem.results.schema import Notice, StudyResult, StudyRow
from directsem.settings import invalid
from directsem.stacks import Mapper
from directsem.studies.replications import MEASURES, Replications
from directsem.studies.summary import performance, sample_size

_PILOT_ROWS = 5000
_LARGEST_SEARCH = 200_000


class StudyPlan(Plan):
    @quietly
    def __init__(self, request: StudyRequest, limits: Limits) -> None:
        self.request, self.study = request, Replications(request, limits)
        self.sizes = sorted(set(request.n))
        if request.target:
            self.target = self._find(request.target.parameter, limits)
            if any(settings.se == "none" for settings in self.study.methods):
                raise invalid('\'target\' needs tests, so "se" cannot be "none".')
            if len(self.sizes) < 2:
                self.sizes = sorted({*self.sizes, *self._sizes_around(request.target)})
        if not self.sizes:
            raise invalid("A study needs sample sizes in 'n', or a 'target' to search for.")
        limits.enforce("max_draws", request.replications, "'replications'")
        self.stored_bytes = (
            8 * self.study.width * len(self.study.methods) * request.replications * len(self.sizes)
        )
        limits.enforce(
            "max_stored_bytes", self.stored_bytes, "The size of the stored replications, in bytes,"
        )
        draws = max(settings.draws for settings in self.study.methods) * 4 * len(self.study.table.parameters)
        memory = 3 * self.stored_bytes // len(self.sizes) + 8 * (
            draws + 6 * self.sizes[-1] * len(self.study.population.table.variables)
        )
        limits.enforce("max_job_bytes", memory, "The job's estimated memory")
        costs = {n: self.study.cost(n) for n in self.sizes}
        self._chunks = [
            (n, some, batch)
            for n, (seconds, batch) in costs.items()
            for some in stretches(request.replications, chunk_size(seconds, batch))
        ]
        self.chunk_sizes = [some.stop - some.start for _, some, _ in self._chunks]
        self.seconds = request.replications * sum(seconds for seconds, _ in costs.values())

    def _find(self, text: str, limits: Limits) -> int:
        """The position of a parameter, given by its label or in model syntax, among those reported."""
        table, quantities = self.study.table, self.study.quantities.tolist()
        labels = {p.label: row for row, p in enumerate(table.parameters) if p.label}
        labels |= {d.name: index for index, d in enumerate(table.definitions, len(table.parameters))}
        index = labels.get(text.strip())
        if index is None and "~" in text and len(terms := parse(text, limits).parameters) == 1:
            index = table.row.get(terms[0].key)
        if index not in quantities:
            known = [*labels, *(str(p) for p in table.parameters if p.free)]
            raise invalid(
                f"'target.parameter' is '{text}', which is not a free parameter of the "
                f"model.{suggestion(text, known)}"
            )
        return int(quantities.index(index))

    def _sizes_around(self, target: PowerTarget) -> list[int]:
        """One large sample gives the standard error, which shrinks with the root of N."""
        study, quantity = self.study, self.study.quantities[self.target]
        values, guesses = study.data(_PILOT_ROWS, slice(0, 1))[0], []
        for settings in study.methods:
            fit = Fit(study.table, study.single(values, settings), replace(settings, grid=(), debiased=False))
            se = analytic(fit, robust=False).summary(settings.level).se[0, fit.est_index[0, quantity]]
            est, true = fit.point.est[quantity, 0, 0, 0], study.truth[0][quantity]
            # A wrong model, or categories, can move the estimate far from the population's value.
            z = (true if abs(est - true) < 3 * se else est) / se
            guesses.append(
                _PILOT_ROWS * ((critical_value(settings.level, None) + special.ndtri(target.power)) / z) ** 2
            )
        if fit.est_index[0, quantity] < 0 or not max(guesses) <= _LARGEST_SEARCH:
            raise DirectSEMError(
                "limit_exceeded",
                f"'{target.parameter}' is fixed, zero or so small that it needs more than "
                f"{_LARGEST_SEARCH:,} rows, the limit of the search.",
            )
        least = max(
            10,
            *(max(rows_needed(study.table, settings) + 2, settings.folds or 0) for settings in study.methods),
        )
        return [
            round(n)
            for n in np.geomspace(max(0.6 * min(guesses), least), max(2.2 * max(guesses), 6 * least), 6)
        ]

    @quietly
    def run_chunk(self, index: int) -> Chunk:
        return self.study.run(*self._chunks[index])

    def _rows(self, n: int, measures: Chunk) -> Iterator[StudyRow]:
        study = self.study
        for settings, own in zip(study.methods, np.split(measures, len(study.methods)), strict=True):
            counts = {"failed": int((own[-1] > 0).sum()), "improper": int((own[-1] == IMPROPER).sum())}
            numbers = as_rows(performance(study.true, *np.split(own[:-1], MEASURES)))
            for label, fields in zip(study.labels(), numbers, strict=True):
                note = (
                    "The population has no counterpart of this parameter."
                    if np.isnan(fields["true"])
                    else None
                )
                note = note or (
                    'Coverage and power need an "se" other than "none".' if settings.se == "none" else None
                )
                yield StudyRow(**(label | fields | counts), estimator=settings.name, n=n, note=note)

    def _warnings(self, summary: Sequence[StudyRow]) -> Iterator[Notice]:
        request, population = self.request, self.study.population
        yield from (Notice(code="caveat", message=text) for text in request.caveats)
        for (estimator, n), failed in {(row.estimator, row.n): row.failed for row in summary}.items():
            if failed > 0.05 * request.replications:
                yield Notice(
                    code="failed_replications",
                    message=f"'{estimator}' failed in {failed} samples at N = {n}; its figures describe the "
                    "rest.",
                )
        if self.study.rescaled and not request.standardized:
            yield Notice(
                code="changed_scale",
                message="Categories change the items' units, so unstandardised estimates differ from 'true' "
                "for that reason too.",
            )
        if request.standardized and np.abs(np.diag(population.covariance) - 1).max() > 1e-6:
            yield Notice(
                code="not_standardized",
                message="The variances that the population gives are kept, so not all variables have "
                "variance 1. 'true' is each value after standardising.",
            )

    @quietly
    def finish(self, chunks: Sequence[Chunk], mapper: Mapper = map) -> StudyResult:
        request, study, summary, pending = self.request, self.study, list[StudyRow](), []
        for (n, some, _), chunk in zip(self._chunks, chunks, strict=True):
            pending.append(chunk)
            if some.stop == request.replications:
                summary += self._rows(n, np.concatenate(pending, axis=1))
                pending = []
        needed = []
        for index, settings in enumerate(study.methods if request.target else []):
            assert request.target
            count = len(study.quantities)
            rows = summary[index * count + self.target :: count * len(study.methods)]
            # A sample without a test cannot find the effect.
            powers = np.array([(row.power or 0.0) * row.used / request.replications for row in rows])
            needed.append(
                sample_size(
                    settings.name,
                    request.target.parameter,
                    request.target.power,
                    self.sizes,
                    powers,
                    request.replications,
                )
            )
        named = {
            "missing",
            "ordinal",
            "level",
            "seed",
            "standardized",
            "distribution",
            "likert",
            "missing_cells",
            "target",
        }
        return StudyResult(
            estimators=[settings.name for settings in study.methods],
            n=self.sizes,
            replications=request.replications,
            population=study.population.table.syntax,
            model=study.table.syntax,
            options=request.model_dump(mode="json", include=named) | described(study.methods),
            versions=versions(),
            warnings=list(self._warnings(summary)),
            summary=summary,
            sample_size=needed,
        )
