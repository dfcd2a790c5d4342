"""Simulates samples and fits them, many at a time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from directsem.data.missing import missing_method, usable_rows
from directsem.data.rows import make_sample, reading_for
from directsem.data.screening import require_rows
from directsem.errors import DirectSEMError, invalid
from directsem.estimators.base import Settings
from directsem.estimators.default import choose
from directsem.estimators.registry import require_accepted
from directsem.estimators.settings import needs_of, resolve
from directsem.inference.fit import Fit
from directsem.inference.resampling import Resampling
from directsem.inference.sandwich import analytic
from directsem.inference.uncertainty import Uncertainty
from directsem.limits import ACCEPTED, Limits
from directsem.model.compile import compile_model
from directsem.model.reading import Reading
from directsem.model.table import Table
from directsem.moments.design import Design, one_stratum
from directsem.moments.sample import Sample, stacked
from directsem.numerics.batching import KEPT_CELLS, stretches
from directsem.numerics.stacks import Array
from directsem.schema.request import StudyRequest
from directsem.studies.population import Population, freed_model
from directsem.studies.scale import require_clear_scale
from directsem.studies.shapes import Distribution
from directsem.studies.survey_effects import Questionnaire

MEASURES = 4
"""For each parameter a replication keeps the estimate, its error, and whether it covers the truth and zero.
"""
_UNUSABLE = 255


def _analysis_model(request: StudyRequest, population: Population, limits: Limits) -> Table:
    """Ordinal items are taken to have every category that `likert` gives them."""
    model, likert = request.model or freed_model(population.table, population.values), request.likert
    count = likert.categories or len(likert.thresholds or ()) + 1 if likert else 0
    reading = replace(
        Reading.of(request), groups=(None,), categories=tuple((name, count) for name in request.ordinal)
    )
    if request.center is None and population.products_are_centered and compile_model(model, limits).products:
        reading = replace(reading, center=True)
    table = compile_model(model, limits, reading)
    for p in table.parameters:
        for name in p.variables:
            if name in table.inputs and name not in population.table.observed:
                raise p.place.error(
                    "unknown_variable", f"'{name}' is in the model, but the population does not observe it."
                )
    return table


class Replications:
    def __init__(self, request: StudyRequest, limits: Limits) -> None:
        self.request = request
        standardized, distribution = bool(request.standardized), Distribution(request.distribution)
        self.population = Population(
            compile_model(request.population, limits), standardized, distribution, request.center
        )
        self.questionnaire = Questionnaire(self.population, request.likert, request.missing_cells)
        source = self.population.table
        self.table = table = _analysis_model(request, self.population, limits)
        default = request.estimator or choose(request, table, min(request.n, default=10**6))[0]
        self.methods = resolve(request, request.estimators, default, None, limits)
        self.names = [*table.inputs, *needs_of(table, self.methods).columns]
        for settings in self.methods:
            require_accepted(table, settings)
            if settings.se == "replicate":
                raise invalid('A study has no replicate weights, so "se" cannot be "replicate".')
        for name in self.names:
            if name not in source.observed:
                raise invalid(f"'instruments' names '{name}', which the population does not observe.")
        items = [source.observed[item] for item in self.questionnaire.items] if request.likert else []
        self.rescaled = bool(set(items) & set(self.names) - set(request.ordinal))
        """Whether category codes are fitted as numbers, in other units than the population's."""
        for name in request.ordinal:
            if name not in items or name not in self.names:
                raise invalid(
                    f"'ordinal' needs items of the model that 'likert' cuts, which fails for '{name}'."
                )
        if request.missing != "auto" and not request.missing_cells:
            raise invalid("'missing' has no effect without 'missing_cells'.")
        missing_method(request.missing, table, bool(request.ordinal), needs_of(table, self.methods), 0, 0.0)
        self._columns = [source.position[name] for name in self.names]
        self._recent: tuple[tuple[int, int], Array] | None = None
        """Neighbouring batches usually share a block."""
        self.irregular = bool(request.missing_cells or request.ordinal)
        """Samples with gaps or categories are checked one by one, and then batched with those like them."""
        defined = range(len(table.parameters), len(table.parameters) + len(table.definitions))
        hidden = ("~1",) if request.standardized or request.ordinal else ()
        shown = [
            i
            for i, p in enumerate(table.parameters)
            if p.op not in (*hidden, "|", "~*~")
            and (p.free or (request.standardized and p.op == "=~" and p.value))
        ]
        if request.standardized:
            always_one = {table.variance_row(name) for name in table.variables if not table.incoming[name]}
            shown = [row for row in shown if row not in always_one]
        self.quantities = np.array([*shown, *defined], dtype=int)
        self.truth = self._truth()
        self.true = self.truth[standardized][self.quantities]
        self.width = MEASURES * len(self.quantities) + 1
        if request.standardized is None:
            require_clear_scale(self.population, distribution)

    def _truth(self) -> tuple[Array, Array]:
        """In the rows of `table`, and the units of the estimators' own form of it."""
        forms = [settings.estimator.table_for(self.table) for settings in self.methods]
        if len({bool(form.covariates) for form in forms}) > 1 and not self.request.standardized:
            raise invalid(
                "These estimators give ordinal items different units when there are covariates. Compare them "
                'with "standardized": true.'
            )
        return self.population.truth(self.table, self.request.ordinal, forms[0].covariates)

    def _block(self, n: int) -> int:
        """Replications made from one seed, so sample i depends on the seed, N and the population alone."""
        return max(1, min(256, 2**18 // (n * len(self.population.table.variables))))

    def _simulated(self, n: int, block: int) -> Array:
        if self._recent is None or self._recent[0] != (n, block):
            random = np.random.default_rng([self.request.seed, n, block])
            values = self.population.sample(random, self._block(n), n)
            self._recent = (n, block), self.questionnaire.apply(values, random)
        return self._recent[1]

    def data(self, n: int, some: slice) -> Array:
        size = self._block(n)
        return np.concatenate(
            [
                self._simulated(n, block)[
                    max(some.start - block * size, 0) : some.stop - block * size, self._columns
                ]
                for block in range(some.start // size, -(-some.stop // size))
            ]
        )

    def batched(self, values: Array, center: Array) -> Sample:
        n = values.shape[-1]
        categories = {
            self.names.index(name): np.arange(1.0, count + 1) for name, count in self.table.ordinal.items()
        }
        return Sample(
            tuple(self.names), values, center, Design(n, one_stratum(n)), (n,), categories=categories
        )

    def single(self, values: Array, settings: Settings) -> Sample:
        request, present = self.request, ~np.isnan(values)
        needs = needs_of(self.table, [settings])
        method = missing_method(
            request.missing, self.table, bool(request.ordinal), needs, values.shape[1], 1 - present.mean()
        )[0]
        values = values[:, usable_rows(method, present, self.table, self.names, needs)]
        n = values.shape[1]
        require_rows([n], [None], settings.estimator.rows_needed(self.table, settings.method), {})
        return make_sample(
            self.names,
            values,
            Design(n, one_stratum(n)),
            method,
            bool(np.isnan(values).any()),
            request.ordinal,
            (n,),
        )

    def cost(self, n: int) -> tuple[float, int]:
        """Roughly the seconds that one replication takes, and how many to fit at once."""
        sample = self.batched(np.broadcast_to(0.0, (1, len(self.names), n)), np.zeros((len(self.names), 1)))
        seconds, cells = 1e-8 * n * len(self.population.table.variables), 1
        for settings in self.methods:
            require_rows([n], [None], settings.estimator.rows_needed(self.table, settings.method), {})
            fit = Fit.of(self.table, sample, settings)
            draws = sum(series.count for series in Resampling(sample.design, settings, 0).series.values())
            folds = 2 * fit.estimator.tuning_fits
            evaluations = (
                1
                + folds
                + draws
                + (len(self.table.parameters) if settings.se in ("standard", "robust") else 0) / 3
            )
            seconds += evaluations * fit.draw_seconds * (10 if self.irregular else 1)
            cells = max(
                cells,
                fit.size * (draws + len(self.table.parameters)) // 8,
                fit.estimator.draw_cells * min(draws + 1, 128),
            )
        if not self.irregular:
            return seconds, max(1, min(self._block(n), 2**19 // cells))
        if any(settings.se == "bootstrap" for settings in self.methods):
            # Its draws already fill a batch.
            return seconds + 0.005 * len(self.methods), 1
        moments = len(self.names) ** 2 // 2
        batch = min(self._block(n), 2**19 // cells, KEPT_CELLS // (2 * moments * max(moments, n)))
        return seconds + 0.0005 * len(self.methods), max(1, batch)

    def _alike(self, values: Array, settings: Settings) -> Iterator[tuple[list[int], Sample]]:
        """Replications that can be fitted together, and their sample."""
        if not self.irregular:
            center = values.mean(axis=-1)
            yield list(range(len(values))), self.batched(values - center[..., None], center.T)
            return
        kinds: dict[object, dict[int, Sample]] = {}
        for index, own in enumerate(values):
            # What the service would refuse in real data, such as a constant column, is a failed replication.
            with suppress(DirectSEMError):
                sample = self.single(own, settings)
                levels = [own.tobytes() for own in sample.categories.values()]
                kinds.setdefault((sample.n, sample.missing, sample.incomplete, *levels), {})[index] = sample
        yield from ((list(samples), stacked(list(samples.values()))) for samples in kinds.values())

    def _uncertainty(self, fit: Fit, seed: int) -> Uncertainty | None:
        resampling = Resampling(fit.sample.design, fit.settings, seed)
        if series := resampling.series:
            draws = {
                kind: resampling.run([fit], kind, slice(0, each.count))[:-1] for kind, each in series.items()
            }
            return resampling.uncertainty(fit.outputs, draws)
        return None if fit.settings.se == "none" else analytic(fit, robust=fit.settings.se == "robust")

    def fitted(self, sample: Sample, settings: Settings) -> Fit:
        """A sample may lack a category, and then has fewer thresholds."""
        table = (
            compile_model(self.table.syntax, ACCEPTED, reading_for(self.table, sample))
            if sample.categories
            else self.table
        )
        return Fit.of(table, sample, settings)

    def places(self, fit: Fit) -> Array:
        """Where `quantities` stand among those of a fit, whose estimator may have added rows."""
        size, own = len(self.table.parameters), fit.table
        rows = [
            own.row[self.table.parameters[i].key] if i < size else i - size + len(own.parameters)
            for i in self.quantities.tolist()
        ]
        return np.array(rows, dtype=int)

    def _measure(self, sample: Sample, settings: Settings, seed: int) -> Array:
        fit, standardized = self.fitted(sample, settings), self.request.standardized
        quantities = self.places(fit)
        found = np.full((MEASURES, len(quantities), sample.replications), np.nan)
        found[0] = (fit.point.std if standardized else fit.point.est)[quantities, 0]
        if (fit.point.status <= 0).any() and (uncertainty := self._uncertainty(fit, seed)):
            summary = uncertainty.summary(settings.level)
            plain, tested, std = (
                index[0, quantities] for index in (fit.est_index, fit.tested_index, fit.std_index)
            )
            found[1] = summary.se.T[std if standardized else plain]
            for slot, index, value in (
                (2, std if standardized else tested, self.true[:, None]),
                (3, np.where(tested < 0, std, tested), 0.0),
            ):
                lower, upper = summary.lower.T[index], summary.upper.T[index]
                if fit.companion:
                    own = np.where(
                        (index == std)[:, None], fit.point.std[quantities, 0], fit.point.est[quantities, 0]
                    )
                    lower, upper = np.minimum(lower, own), np.maximum(upper, own)
                found[slot] = np.where(
                    np.isnan(lower + value), np.nan, ((lower <= value) & (value <= upper)) == (slot == 2)
                )
        found[np.isinf(found)] = np.nan
        return np.vstack([found.reshape(-1, sample.replications), fit.point.status])

    def _batches(self, n: int, some: slice, batch: int) -> Iterator[Array]:
        for part in stretches(some.stop - some.start, batch):
            first = some.start + part.start
            values = self.data(n, slice(first, some.start + part.stop))
            seed = int(np.random.SeedSequence([self.request.seed, n, first]).generate_state(1)[0])
            found = np.full((len(self.methods), self.width, len(values)), np.nan)
            found[:, -1] = _UNUSABLE
            for own, settings in zip(found, self.methods, strict=True):
                for members, sample in self._alike(values, settings):
                    with suppress(DirectSEMError):
                        own[:, members] = self._measure(sample, settings, seed)
            yield found.reshape(-1, len(values))

    def run(self, n: int, some: slice, batch: int) -> Array:
        """Each estimator's measures and status, one below the other: (rows, replications)."""
        return np.concatenate(list(self._batches(n, some, batch)), axis=1)

    def labels(self) -> Sequence[dict[str, str]]:
        names = [{"lhs": p.lhs, "op": p.op, "rhs": p.rhs} for p in self.table.parameters]
        names += [{"lhs": d.name, "op": ":=", "rhs": d.expression.text} for d in self.table.definitions]
        return [names[index] for index in self.quantities]
