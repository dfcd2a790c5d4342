"""The plan of a Monte Carlo or power study."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy import special

from directsem.errors import DirectSEMError, invalid, suggestion
from directsem.estimators.base import Settings
from directsem.inference.fit import IMPROPER
from directsem.inference.sandwich import analytic
from directsem.inference.uncertainty import critical_value
from directsem.jobs.plan import Chunk, Memo, Plan, chunk_size
from directsem.limits import Limits
from directsem.model.levels import at_level
from directsem.model.statements import level_of
from directsem.model.syntax import parse
from directsem.numerics.batching import stretches
from directsem.numerics.failures import quietly
from directsem.results.assemble import versions
from directsem.results.comparison import described
from directsem.results.estimates import as_rows
from directsem.results.levels import with_plain_names
from directsem.schema.base import Notice
from directsem.schema.request import GroupTies, ModelOptions, PowerTarget, StudyRequest
from directsem.schema.results import StudyResult
from directsem.schema.studies import SampleSize, StudyRow
from directsem.studies.replications import MEASURES, Replications
from directsem.studies.search import Search
from directsem.studies.summary import performance

_PILOT_ROWS = 5000
_LARGEST_SEARCH = 200_000
_SEARCH_REACH = 8
"""How many times its largest planned size a search may go to."""
_NOTABLE_SHARE = 0.05
"""Of samples that fail or are improper."""


class StudyPlan(Plan):
    @quietly
    def __init__(self, request: StudyRequest, limits: Limits) -> None:
        self.request, self.study = request, Replications(request, limits)
        self.sizes = sorted(set(request.n))
        if request.target:
            self.target = self._find(request.target.parameter, limits)
            if any(settings.se == "none" for settings in self.study.methods):
                raise invalid('\'target\' needs tests, so "se" cannot be "none".')
            around = self._sizes_around(request.target)
            self._reach = min(_SEARCH_REACH * max(around, default=0), _LARGEST_SEARCH)
            self.sizes = sorted({*self.sizes, *around})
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
        fixed = 3 * self.stored_bytes // len(self.sizes) + 8 * draws
        row_bytes = 48 * len(self.study.sampling.table.variables)
        limits.enforce("max_job_bytes", fixed + row_bytes * self.sizes[-1], "The job's estimated memory")
        self._most_rows = (limits.max_job_bytes - fixed) // row_bytes
        costs = {n: self.study.cost(n) for n in self.sizes}
        self._chunks = [
            (n, some, batch)
            for n, (seconds, batch) in costs.items()
            for some in stretches(request.replications, chunk_size(seconds, batch))
        ]
        self.chunk_sizes = [some.stop - some.start for _, some, _ in self._chunks]
        self.seconds = request.replications * sum(seconds for seconds, _ in costs.values())
        if request.target:
            # Each estimator's search adds a size or two.
            self.seconds *= 1 + 2 * len(self.study.methods) / len(self.sizes)

    def _find(self, text: str, limits: Limits) -> int:
        """The position of a parameter, given by its label or in model syntax, among those reported.

        With groups it is that of the label's group, or else the first.
        """
        study, table, quantities = self.study, self.study.table, self.study.quantities.tolist()
        if text.strip() in study.tests:
            return len(study.true) - len(study.tests) + study.tests.index(text.strip())
        labels = {d.name: (None, index) for index, d in enumerate(table.definitions, len(table.parameters))}
        group, index = {**table.labels, **labels}.get(text.strip(), (None, None))
        if index is None and "~" in text and len(terms := parse(text, limits).parameters) == 1:
            rows = [
                table.row[key]
                for key in (p.key for p in (terms[0], at_level(terms[0], 1), at_level(terms[0], 2)))
                if key in table.row
            ]
            if len(rows) > 1:
                raise invalid(
                    f"'target.parameter' is '{text}', which both levels have. Give one a label, and name "
                    "that."
                )
            index = next(iter(rows), None)
        if index not in quantities:
            known = [*labels, *table.labels, *study.tests, *(str(p) for p in table.parameters if p.free)]
            raise invalid(
                f"'target.parameter' is '{text}', which is not a free parameter of the "
                f"model.{suggestion(text, known)}"
            )
        return (group or 0) * len(quantities) + int(quantities.index(index))

    def _shortfall(self, values: Chunk, settings: Settings, power: float) -> float:
        """By what the size of this sample must be multiplied for the target's test to have that power."""
        study = self.study
        sample, (group, place) = study.single(values, settings), divmod(self.target, len(study.quantities))
        if (test := self.target - len(study.true) + len(study.tests)) >= 0:
            statistics, df, _ = study.equality(sample, settings)[test]
            return float(
                special.chndtrinc(special.chdtri(df, 1 - settings.level), df, 1 - power)
                / max(statistics[0] - df, 1e-9)
            )
        fit = study.fitted(sample, settings.estimator.for_tests(settings))
        quantity = study.places(fit)[place]
        if (output := fit.est_index[group, quantity]) < 0:
            return math.inf
        se = analytic(fit, robust=settings.se != "standard").summary(settings.level).se[0, output]
        est, true = fit.point.est[quantity, group, 0], study.truth[0][study.quantities[place], group]
        # A wrong model, or categories, can move the estimate far from the population's value.
        z = (true if abs(est - true) < 3 * se else est) / se
        return float(((critical_value(settings.level, None) + special.ndtri(power)) / z) ** 2)

    def _sizes_around(self, target: PowerTarget) -> list[int]:
        """One large sample gives the standard error, which shrinks with the root of N.

        There are none for an effect beyond the search, if the request has sizes enough for a power curve.
        """
        values = self.study.data(_PILOT_ROWS, slice(0, 1))[0]
        guesses = [
            _PILOT_ROWS * self._shortfall(values.copy(), settings, target.power)
            for settings in self.study.methods
        ]
        if not np.max(guesses) <= _LARGEST_SEARCH:
            if len(self.sizes) > 1:
                return []
            raise DirectSEMError(
                "limit_exceeded",
                f"'{target.parameter}' is fixed, zero or so small that it needs more than "
                f"{_LARGEST_SEARCH:,} rows, the limit of the search.",
            )
        ends = max(0.6 * min(guesses), self._least), max(2.2 * max(guesses), 6 * self._least)
        return [round(n) for n in np.geomspace(*ends, 4 if len(self.sizes) > 1 else 6)]

    @property
    def _least(self) -> int:
        study = self.study
        rows = max(10, *(s.estimator.rows_needed(study.table, s.method) + 2 for s in study.methods))
        clusters = 2 + sum(level_of(name) == 2 for name in study.table.observed)
        rows = max(rows, clusters * self.request.clusters.size) if self.request.clusters else rows
        return math.ceil(rows / float(study.sampling.shares.min()))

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
                    if np.isnan(fields["true"]) and label["lhs"] not in study.tests
                    else None
                )
                note = note or (
                    'Coverage and power need an "se" other than "none".' if settings.se == "none" else None
                )
                yield StudyRow(**{**label, **fields, **counts}, estimator=settings.name, n=n, note=note)

    def _search(
        self, target: PowerTarget, rows: dict[int, list[StudyRow]], method: int, memo: Memo
    ) -> SampleSize:
        """One estimator's sample size. The sizes that it simulates join `rows`."""
        study, replications = self.study, self.request.replications

        def power(n: int) -> float:
            if n not in rows:
                seconds, batch = study.cost(n)
                parts = [
                    memo(f"{n}/{some.start}", partial(study.run, n, some, batch))
                    for some in stretches(replications, chunk_size(seconds, batch))
                ]
                rows[n] = list(self._rows(n, np.concatenate(parts, axis=1)))
            row = rows[n][method * len(study.true) + self.target]
            # A sample without a test cannot find the effect.
            return (row.power or 0.0) * (row.used / replications)

        critical, most = critical_value(self.request.level, None), min(self._reach, self._most_rows)
        search = Search(power, target, replications, critical, self._least, most)
        return search.run(study.methods[method].name, list(rows))

    def _warnings(self, summary: Sequence[StudyRow], needed: Sequence[SampleSize]) -> Iterator[Notice]:
        request, population = self.request, self.study.sampling.populations[0]
        yield from (Notice(code="caveat", message=text) for text in request.caveats)
        answers, many = {(size.estimator, size.n) for size in needed}, _NOTABLE_SHARE * request.replications
        for (estimator, n), row in {(row.estimator, row.n): row for row in summary}.items():
            if row.failed > many:
                yield Notice(
                    code="failed_replications",
                    message=f"'{estimator}' failed in {row.failed} samples at N = {n}; its figures describe "
                    "the rest.",
                )
            if row.improper > many and (not needed or (estimator, n) in answers):
                yield Notice(
                    code="improper_replications",
                    message=f"'{estimator}' gave an improper solution in {row.improper} of "
                    f"{request.replications} samples ({row.improper / request.replications:.0%}) at N = {n}, "
                    "such as a negative variance. They count towards power, but a study of this size risks "
                    "a result that cannot be reported. Plan for more rows.",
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

    def finish(self, chunks: Sequence[Chunk]) -> StudyResult:
        return self.finish_in_parts(chunks, lambda _, compute: compute())

    @quietly
    def finish_in_parts(self, chunks: Sequence[Chunk], memo: Memo) -> StudyResult:
        request, study, rows, pending = self.request, self.study, dict[int, list[StudyRow]](), []
        for (n, some, _), chunk in zip(self._chunks, chunks, strict=True):
            pending.append(chunk)
            if some.stop == request.replications:
                rows[n], pending = list(self._rows(n, np.concatenate(pending, axis=1))), []
        methods = range(len(study.methods))
        needed = (
            [self._search(request.target, rows, method, memo) for method in methods] if request.target else []
        )
        summary = [row for n in sorted(rows) for row in rows[n]]
        named = {
            *ModelOptions.model_fields,
            "missing",
            "ordinal",
            "level",
            "seed",
            "distribution",
            "likert",
            "missing_cells",
            "target",
        }
        result = StudyResult(
            estimators=[settings.name for settings in study.methods],
            n=sorted(rows),
            replications=request.replications,
            population=study.sampling.stated.syntax,
            population_values=[
                value
                for own, group in zip(study.sampling.populations, study.sampling.names, strict=True)
                for value in own.listed(group)
            ],
            model=study.table.syntax,
            options=request.model_dump(mode="json", include=named)
            | request.model_dump(
                mode="json", include={*GroupTies.model_fields, "clusters", "groups"}, exclude_defaults=True
            )
            | {"standardized": bool(request.standardized)}
            | described(study.methods),
            versions=versions(),
            warnings=list(self._warnings(summary, needed)),
            summary=summary,
            sample_size=needed,
        )
        return with_plain_names(result) if study.table.two_level or study.sampling.table.two_level else result
