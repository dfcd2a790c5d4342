"""Simulates samples and fits them, many at a time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from directsem.data.missing import missing_method, usable_rows
from directsem.data.rows import make_sample, reading_for
from directsem.data.screening import require_rows
from directsem.errors import DirectSEMError, invalid, listing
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
from directsem.model.statements import plain_name
from directsem.model.table import Table
from directsem.moments.sample import Sample, stacked
from directsem.numerics.batching import KEPT_CELLS, stretches
from directsem.numerics.stacks import Array
from directsem.schema.request import StudyRequest
from directsem.studies.equality import equality_tests
from directsem.studies.population import true_quantities
from directsem.studies.sampling import Sampling
from directsem.studies.scale import require_clear_scale

MEASURES = 4
"""For each parameter a replication keeps the estimate, its error, and whether it covers the truth and zero.
"""
_UNUSABLE = 255


def _analysis_model(request: StudyRequest, sampling: Sampling, limits: Limits) -> Table:
    """Ordinal items are taken to have every category that the population gives them."""
    model, categories = request.model or sampling.freed_model(), sampling.categories
    for name in request.ordinal:
        if name not in categories:
            raise invalid(
                f"'ordinal' needs items that 'likert' or the population's thresholds cut, and '{name}' is "
                "not one."
            )
    reading = replace(
        Reading.of(request),
        groups=sampling.names,
        categories=tuple((n, categories[n]) for n in request.ordinal),
    )
    centered = all(own.products_are_centered for own in sampling.populations)
    if request.center is None and centered and compile_model(model, limits).products:
        reading = replace(reading, center=True)
    if not request.model and len(sampling.names) > 1 and not request.group_labels:
        reading = replace(reading, group_labels="separate")
    table = compile_model(model, limits, reading)
    for p in table.parameters:
        for name in map(plain_name, p.variables):
            if name in table.inputs and name not in sampling.table.inputs:
                raise p.place.error(
                    "unknown_variable", f"'{name}' is in the model, but the population does not observe it."
                )
    if table.two_level and (request.ordinal or not request.clusters):
        raise invalid("A model with 'level:' blocks needs 'clusters', and takes no 'ordinal'.")
    return table


class Replications:
    def __init__(self, request: StudyRequest, limits: Limits) -> None:
        self.request, self.sampling = request, Sampling(request, limits)
        sampling, standardized, source = self.sampling, bool(request.standardized), self.sampling.table
        sampling.require_clusters()
        self.table = table = _analysis_model(request, sampling, limits)
        rows = round(min(request.n, default=10**6) * sampling.shares.min())
        default = request.estimator or choose(request, table, rows, bool(request.missing_cells))[0]
        clustered = bool(request.clusters) and not table.two_level
        self.methods = resolve(
            request, request.estimators, default, "standard" if table.two_level else None, limits, clustered
        )
        self.names = [*table.inputs, *needs_of(table, self.methods).columns]
        for settings in self.methods:
            require_accepted(table, settings)
            if settings.se == "replicate":
                raise invalid('A study has no replicate weights, so "se" cannot be "replicate".')
            if clustered and settings.se == "standard":
                raise invalid('"se": "standard" would ignore \'clusters\'. Leave "se" out.')
        for name in self.names:
            if name not in source.inputs:
                raise invalid(f"'instruments' names '{name}', which the population does not observe.")
        self.rescaled = bool(sampling.categories.keys() & set(self.names) - set(request.ordinal))
        """Whether category codes are fitted as numbers, in other units than the population's."""
        if idle := set(request.ordinal) - set(self.names):
            raise invalid(f"'ordinal' names {listing(sorted(idle))}, which the model does not have.")
        if request.missing != "auto" and not request.missing_cells:
            raise invalid("'missing' has no effect without 'missing_cells'.")
        missing_method(request.missing, table, bool(request.ordinal), needs_of(table, self.methods), 0, 0.0)
        self._columns = [source.inputs.index(name) for name in self.names]
        self._recent: tuple[tuple[int, int], Array] | None = None
        """Neighbouring batches usually share a block."""
        self.irregular = bool(request.missing_cells or request.ordinal or table.two_level)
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
        self.tests = () if all(s.se == "none" for s in self.methods) else table.reading.group_equal
        """The classes of `group_equal`, whose rows follow every group's quantities."""
        self.true = np.append(self.truth[standardized][self.quantities].T, [np.nan] * len(self.tests))
        self.width = MEASURES * len(self.true) + 1
        for population in sampling.populations if request.standardized is None else ():
            require_clear_scale(population, sampling.distribution)

    def _truth(self) -> tuple[Array, Array]:
        """In the rows of `table`, and the units of the estimators' own form of it."""
        forms = [settings.estimator.table_for(self.table) for settings in self.methods]
        if len({bool(form.covariates) for form in forms}) > 1 and not self.request.standardized:
            raise invalid(
                "These estimators give ordinal items different units when there are covariates. Compare them "
                'with "standardized": true.'
            )
        sampling = self.sampling
        return true_quantities(
            sampling.populations,
            self.table,
            self.request.ordinal,
            forms[0].covariates,
            sampling.shares.tolist(),
        )

    def _block(self, n: int) -> int:
        """Replications made from one seed, so sample i depends on the seed, N and the population alone."""
        return max(1, min(256, 2**18 // (n * len(self.sampling.table.variables))))

    def _simulated(self, n: int, block: int) -> Array:
        if self._recent is None or self._recent[0] != (n, block):
            random = np.random.default_rng([self.request.seed, n, block])
            self._recent = (n, block), self.sampling.draw(random, self._block(n), n)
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
        layout, groups = self.sampling.layout(n), self.sampling.names
        counts = layout.counts(len(groups))
        shares = tuple(count / n for count in counts)
        return Sample(
            tuple(self.names),
            values,
            center,
            layout.design,
            counts,
            groups,
            shares=shares,
            categories=categories,
        )

    def single(self, values: Array, settings: Settings) -> Sample:
        request, present = self.request, ~np.isnan(values)
        needs = needs_of(self.table, [settings])
        layout, groups = self.sampling.layout(values.shape[1]), self.sampling.names
        method = missing_method(
            request.missing,
            self.table,
            bool(request.ordinal),
            needs,
            min(layout.counts(len(groups))),
            1 - present.mean(),
        )[0]
        usable = usable_rows(method, present, self.table, self.names, needs)
        values, layout = values[:, usable], layout.of(usable)
        counts = layout.counts(len(groups))
        require_rows(counts, groups, settings.estimator.rows_needed(self.table, settings.method), {})
        shares, gaps = tuple(count / sum(counts) for count in counts), bool(np.isnan(values).any())
        return make_sample(
            self.names, values, layout.design, method, gaps, request.ordinal, counts, groups, None, shares
        )

    def cost(self, n: int) -> tuple[float, int]:
        """Roughly the seconds that one replication takes, and how many to fit at once."""
        sample = self.batched(np.broadcast_to(0.0, (1, len(self.names), n)), np.zeros((len(self.names), 1)))
        seconds, cells = 1e-8 * n * len(self.sampling.table.variables), 1
        for settings in self.methods:
            require_rows(
                sample.counts,
                sample.group_names,
                settings.estimator.rows_needed(self.table, settings.method),
                {},
            )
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
        if self.table.two_level or any(settings.se == "bootstrap" for settings in self.methods):
            # Its clusters or its draws already fill a batch.
            return seconds + 0.01 * len(self.methods), 1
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
                # Rows that were left out may have been in other clusters.
                alone = index if self.request.clusters and sample.n < values.shape[-1] else None
                kinds.setdefault((sample.counts, sample.missing, sample.incomplete, alone, *levels), {})[
                    index
                ] = sample
        yield from ((list(samples), stacked(list(samples.values()))) for samples in kinds.values())

    def _uncertainty(self, fit: Fit, seed: int) -> Uncertainty | None:
        resampling = Resampling(fit.sample.design, fit.settings, seed)
        if series := resampling.series:
            draws = {
                kind: resampling.run([fit], kind, slice(0, each.count))[:-1] for kind, each in series.items()
            }
            return resampling.uncertainty(fit.outputs, draws)
        return None if fit.settings.se == "none" else analytic(fit, robust=fit.settings.se == "robust")

    def _table_of(self, sample: Sample) -> Table:
        """A sample may lack a category, and then has fewer thresholds."""
        return (
            compile_model(self.table.syntax, ACCEPTED, reading_for(self.table, sample))
            if sample.categories
            else self.table
        )

    def equality(self, sample: Sample, settings: Settings) -> list[tuple[Array, int, Array]]:
        return list(equality_tests(self._table_of(sample), sample, settings))

    def fitted(self, sample: Sample, settings: Settings) -> Fit:
        return Fit.of(self._table_of(sample), sample, settings)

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
        est, standard = (
            np.vstack(list(own[quantities].swapaxes(0, 1))) for own in (fit.point.est, fit.point.std)
        )
        whole = np.full((MEASURES, len(self.true), sample.replications), np.nan)
        found = whole[:, : len(est)]
        found[0] = standard if standardized else est
        if (fit.point.status <= 0).any() and (uncertainty := self._uncertainty(fit, seed)):
            summary = uncertainty.summary(settings.level)
            plain, tested, std = (
                index[:, quantities].ravel() for index in (fit.est_index, fit.tested_index, fit.std_index)
            )
            found[1] = summary.se.T[std if standardized else plain]
            for slot, index, value in (
                (2, std if standardized else tested, self.true[: len(est), None]),
                (3, np.where(tested < 0, std, tested), 0.0),
            ):
                lower, upper = summary.lower.T[index], summary.upper.T[index]
                if fit.companion:
                    own = np.where((index == std)[:, None], standard, est)
                    lower, upper = np.minimum(lower, own), np.maximum(upper, own)
                found[slot] = np.where(
                    np.isnan(lower + value), np.nan, ((lower <= value) & (value <= upper)) == (slot == 2)
                )
        if self.tests and settings.se != "none":
            for own, (statistics, _, p) in zip(
                whole[:, len(est) :].swapaxes(0, 1), self.equality(sample, settings), strict=True
            ):
                own[0], own[3] = statistics, np.where(np.isnan(p), np.nan, p < 1 - settings.level)
        whole[np.isinf(whole)] = np.nan
        return np.vstack([whole.reshape(-1, sample.replications), fit.point.status])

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

    def labels(self) -> Sequence[dict[str, str | None]]:
        names = [{"lhs": p.lhs, "op": p.op, "rhs": p.rhs} for p in self.table.parameters]
        names += [{"lhs": d.name, "op": ":=", "rhs": d.expression.text} for d in self.table.definitions]
        rows = [
            {**names[index], "group": group} for group in self.sampling.names for index in self.quantities
        ]
        return [
            *rows,
            *({"lhs": name, "op": ":=", "rhs": "equal across groups", "group": None} for name in self.tests),
        ]
