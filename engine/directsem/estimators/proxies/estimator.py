"""`mom` and `croon`: regressions on the factors' moments, corrected for the error in their proxies."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement
from typing import Any, ClassVar

import numpy as np

from directsem.errors import DirectSEMError, invalid, listing
from directsem.estimators import references as works
from directsem.estimators.base import (
    Context,
    Influence,
    Settings,
    Solution,
    Statistics,
    concerning,
)
from directsem.estimators.coefficients import Coefficients
from directsem.estimators.direct import Direct, marking
from directsem.estimators.proxies import formulas, wording
from directsem.estimators.proxies.blocks import Blocks
from directsem.estimators.proxies.influence import (
    leverage_factors,
    measurement_forms,
    measurement_slopes,
    proxy_forms,
)
from directsem.estimators.proxies.measurement import Measured, Measurement, Perturbation, Signs
from directsem.estimators.proxies.rows import Proxies, ProxyRows
from directsem.estimators.structural import Structural
from directsem.model.statements import only_within
from directsem.model.table import Table
from directsem.model.terms import Monomial
from directsem.moments.sample import Sample, Sources
from directsem.moments.source import Features, Moments
from directsem.numerics import stacks
from directsem.numerics.failures import Failure, marked, no_failures
from directsem.numerics.stacks import Array, upper_triangle
from directsem.schema.base import Notice
from directsem.schema.request import Method, SmallSample


@dataclass(frozen=True)
class ProxyStatistics(Statistics):
    measurement: Array
    """The values of the measurement table, with the structural variables' means and covariances."""
    higher: Array
    """The latent moments of the third order and above that come from the rows."""
    uncorrected: Array
    """Under a small-sample correction, those of the proxies themselves."""
    errors: Array
    """The proxies' error variances."""
    directions: Array
    """1 or -1, as each factor runs with or against the sample's own."""
    n: Array


@lru_cache(maxsize=64)
def _structure(table: Table, name: str, from_other_blocks: bool) -> Blocks:
    return Blocks(marking(table, name).marked, name, from_other_blocks)


@lru_cache(maxsize=64)
def _steps(model: Blocks, pooling: float) -> tuple[Measurement, Structural, Coefficients]:
    equations = [(model.terms.names[r.target], r.rows[: r.free]) for r in model.regressions]
    return Measurement(model, pooling), Structural(model.table), Coefficients(model.table, equations)


def _small_sample(method: Method) -> SmallSample | None:
    return SmallSample() if method.small_sample is True else method.small_sample or None


class ProxyEstimator(Direct[ProxyStatistics]):
    options: ClassVar[tuple[str, ...]] = ("normal_factors",)
    needs_every_factor = always_robust = nearly_efficient = True
    from_other_blocks: ClassVar[bool]
    """Whether a block's weights and loadings come from its correlations with the other blocks."""

    def __init__(
        self, table: Table, sample: Sample, settings: Settings, sources: Sources | None = None
    ) -> None:
        super().__init__(table, sample, settings, sources)
        self.model = _structure(table, self.name, self.from_other_blocks)
        model, terms, sample = self.model, self.model.terms, self.sample
        self.small_sample = small = _small_sample(settings.method)
        self.measurement, self.structural, self.coefficients = _steps(model, small.pooling if small else 0.0)
        self.size = size = len(terms.names)
        pairs = [[tuple(sorted(a + b)) for b in [*terms.monomials, ()]] for a in terms.monomials]
        higher = sorted({monomial for row in pairs for monomial in row if len(monomial) > 2})
        exogenous = {
            r.target for r in model.regressions if not r.rows and terms.names[r.target] in table.latent
        }
        self.assumed = [m for m in higher if settings.method.normal_factors and set(m) <= exogenous]
        if settings.method.normal_factors and not self.assumed:
            raise invalid("'normal_factors' has no effect: the model has no product of exogenous factors.")
        self.higher = [monomial for monomial in higher if monomial not in self.assumed]
        self.by_row = sample.incomplete and sample.missing == "available" and not sample.categories
        """Whether second moments, too, come from each row's own proxies."""
        self.second: list[Monomial] = list(combinations_with_replacement(range(size), 2))
        self.rows = ProxyRows(model, sample, [*(self.second if self.by_row else []), *self.higher])
        self.raw_rows = ProxyRows(model, sample, higher if small else [])
        self._index = self._lookup(pairs, [*self.higher, *self.assumed])
        self._raw_index = self._lookup(pairs, higher)
        self._place_rows()
        self.own_cells = self.groups * max(
            len(table.observed) ** 2, len(terms.monomials) ** 2, len(table.measurement.parameters)
        )
        passes = len(self.rows.powers) + len(self.raw_rows.powers)
        self.own_seconds = (
            self.groups * (2e-6 * len(table.observed) + 1e-8 * self.own_cells) + 1e-9 * passes * sample.n
        )

    @classmethod
    def accept(cls, table: Table, method: Method) -> None:
        _structure(table, cls.name, cls.from_other_blocks)

    @classmethod
    def rows_needed(cls, table: Table, method: Method) -> int:
        block = 0 if cls.from_other_blocks else max(map(len, table.indicators.values()), default=0)
        return max(4, block + 1, super().rows_needed(table, method))

    @classmethod
    def described(cls, method: Method, units: int | None) -> dict[str, Any]:
        small = _small_sample(method)
        options = {
            "normal_factors": bool(method.normal_factors),
            "small_sample": small.model_dump() if small else False,
        }
        return {option: options[option] for option in cls.options}

    @classmethod
    def for_tests(cls, settings: Settings) -> Settings:
        small = settings.method.small_sample
        return (
            replace(settings, method=settings.method.model_copy(update={"small_sample": None}))
            if small
            else settings
        )

    def _lookup(self, pairs: list[list[Monomial]], higher: list[Monomial]) -> Array:
        """Where each moment stands in [means, second moments, `higher`]."""
        size = self.size
        position: dict[Monomial, int] = {(a,): a for a in range(size)}
        position |= {(a, b): size + a * size + b for a in range(size) for b in range(a, size)}
        position |= {monomial: size + size * size + index for index, monomial in enumerate(higher)}
        return np.array([[position[monomial] for monomial in row] for row in pairs])

    def _place_rows(self) -> None:
        table, measured = self.marked, self.marked.measurement
        at, indicators = table.position, set(table.observed) - set(table.structural)
        loadings = [(row, at[measured.parameters[row].rhs]) for row in measured.rows("=~")]
        self._loading_rows, self._loading_items = np.array(loadings, dtype=int).reshape(-1, 2).T
        self._intercept_rows = [measured.intercept_row(table.observed[item]) for item in self._loading_items]
        self._item_variance_rows = [
            measured.variance_row(table.observed[item]) for item in self._loading_items
        ]
        errors = [
            (r, at[p.lhs], at[p.rhs])
            for r, p in enumerate(measured.parameters)
            if p.op == "~~" and p.free and p.lhs in indicators
        ]
        self._error_rows, self._error_first, self._error_second = np.array(errors, dtype=int).reshape(-1, 3).T
        self._variables = np.array([at[name] for name in table.structural])
        self._free_terms = [term for r in self.model.regressions for term in r.terms[: r.free]]
        self._outcomes = np.eye(self.size, len(self.model.terms.monomials))
        for r in self.model.regressions:
            self._outcomes[r.target, list(r.terms[r.free :])] -= table.fixed_values[list(r.rows[r.free :])]

    @cached_property
    def signs(self) -> Signs:
        return self.measurement.signs(self.sources.base)

    @cached_property
    def measured(self) -> Measured:
        return self.measure(self.sources.base)

    def measure(self, moments: Moments, perturbation: Perturbation | None = None) -> Measured:
        draws = len(moments.n) // len(self.sources.base.n)
        means = moments.mean + self.sample.centers(draws)
        signs = Signs(
            self.sample.repeated(self.signs.items, draws), self.sample.repeated(self.signs.blocks, draws)
        )
        return self.measurement.measure(moments, means, signs, perturbation)

    def shifts(self, means: Array, n: Array) -> Array:
        """Each structural variable's mean, measured from its zero in products."""
        centred = np.array([name not in self.marked.uncentered for name in self.marked.structural])
        return means - self.sample.pooled(means, n) * centred[:, None]

    def proxies(self, rows: ProxyRows, moments: Moments, measured: Measured) -> Proxies:
        shifts = self.shifts(measured.means, moments.n)
        return Proxies(rows, moments, measured, shifts, corrected=rows is self.rows)

    def statistics_of(
        self, moments: Moments, measured: Measured, multipliers: Array | None
    ) -> tuple[ProxyStatistics, Array]:
        batch, weights, of = len(moments.n), measured.weights, self.measurement.block_of
        from_rows = [
            self.proxies(rows, moments, measured).means(multipliers, moments.n)
            if rows.powers
            else np.zeros((0, batch))
            for rows in (self.rows, self.raw_rows)
        ]
        values = np.repeat(self.marked.measurement.known_values, batch, axis=1)
        values[self._loading_rows] = measured.loadings[self._loading_items]
        values[self._intercept_rows] = measured.intercepts[self._loading_items]
        i, j = self._error_first, self._error_second
        errors = (
            moments.covariance[i, j] - measured.loadings[i] * measured.loadings[j] * measured.variances[of[i]]
        )
        values[self._error_rows] = np.where(measured.boundary[i] & (i == j)[:, None], 0.0, errors)
        values[self.structural.mean_rows] = measured.means
        if self.by_row:
            first, second = np.array(self.second).T
            shifts = self.shifts(measured.means, moments.n)
            values[self.structural.covariance_rows[first, second]] = (
                from_rows[0][: len(first)] - shifts[first] * shifts[second]
            )
            from_rows[0] = from_rows[0][len(first) :]
        else:
            among_proxies = self.measurement.between(moments.covariance, weights)
            covariance = formulas.latent_covariance(among_proxies, measured.errors)
            first, second = upper_triangle(self.size)
            values[self.structural.covariance_rows[first, second]] = covariance[first, second]
        direction = measured.direction * self.sample.repeated(
            self.measured.direction, batch // len(self.sources.base.n)
        )
        higher, uncorrected = from_rows
        return ProxyStatistics(
            values, higher, uncorrected, measured.errors, direction, moments.n[None]
        ), measured.failures

    def estimate(self, multipliers: Array | None) -> tuple[ProxyStatistics, Array]:
        moments = self.sources.moments(multipliers)
        return self.statistics_of(
            moments, self.measured if multipliers is None else self.measure(moments), multipliers
        )

    def marked_values(self, statistics: ProxyStatistics) -> Array:
        return statistics.measurement if self.marked.products else self._solve(statistics, None).values

    def _term_moments(
        self, shifts: Array, covariance: Array, higher: Array, index: Array
    ) -> tuple[Array, Array]:
        """The terms' means about the centre, and their covariances."""
        second = (covariance + shifts * shifts[:, None]).reshape(-1, shifts.shape[1])
        moments = np.concatenate([shifts, second, higher]).take(index, axis=0)
        means = moments[:, -1]
        among = moments[:, :-1] - means * means[:, None]
        among[: self.size, : self.size] = covariance
        return means, among

    def _regress(self, among: Array, n: Array, penalty: float) -> tuple[Array, Array, Array]:
        """The free paths, the matrix of their normal equations, and whether that is definite."""
        count = len(self._free_terms)
        slopes, normals = np.empty((count, len(n))), np.zeros((count, count, len(n)))
        definite, start = stacks.is_definite(among[: self.size, : self.size]), 0
        for r in self.model.regressions:
            if not r.free:
                continue
            terms, span = np.array(r.terms[: r.free]), slice(start, start + r.free)
            with_outcome = (self._outcomes[r.target] @ among)[:, None]
            normal, target = among[terms[:, None], terms], with_outcome[terms]
            if r.instruments is not None:
                instruments = np.array(r.instruments)
                normal, target, regular = formulas.instrumented(
                    among[instruments[:, None], instruments],
                    among[instruments[:, None], terms],
                    with_outcome[instruments],
                )
                definite &= regular
            if penalty:
                normal = normal + stacks.identity(r.free, normal) * stacks.diagonal(among)[
                    terms
                ] * penalty / (n - 1)
            solved, regular = formulas.paths(normal, target)
            slopes[span], normals[span, span], start = solved[:, 0], normal, span.stop
            definite &= regular
        return slopes, normals, definite

    def _solve(self, statistics: ProxyStatistics, small: SmallSample | None) -> Solution:
        table, size, structural = self.marked, self.size, self.structural
        measured, higher, errors, n = (
            statistics.measurement,
            statistics.higher,
            statistics.errors,
            statistics.n[0],
        )
        covariance, centers = measured[structural.covariance_rows], measured[structural.mean_rows]
        shifts = self.shifts(centers, n)
        if self.assumed:
            higher = np.concatenate(
                [higher, np.array([formulas.normal_moment(m, shifts, covariance) for m in self.assumed])]
            )
        means, among = self._term_moments(shifts, covariance, higher, self._index)
        if small:
            uncorrected = covariance + stacks.identity(size, covariance) * errors
            among = formulas.fuller(
                self._term_moments(shifts, uncorrected, statistics.uncorrected, self._raw_index)[1],
                among,
                n,
                small.alpha,
            )
        means[:size] = centers
        slopes, normals, definite = self._regress(among, n, small.penalty if small else 0.0)
        layout = self.coefficients
        values = np.repeat(table.known_values, len(n), axis=1)
        values[structural.own_rows] = measured[structural.measurement_rows]
        values[layout.slope_rows], values[layout.intercept_rows] = layout.solve(
            slopes, lambda: normals, means[self._free_terms], self._outcomes @ means, n
        )
        structural.fill_disturbances(values, among[:, :size], from_indicators=False)
        failures = marked(
            no_failures(len(n)),
            np.isnan(values[layout.intercept_rows]).any(axis=0),
            Failure.SINGULAR_EQUATION,
        )
        loading_scales, own = np.empty((len(table.variables), len(n))), stacks.diagonal(covariance)
        common = measured[self._loading_rows] ** 2 * own[self.measurement.block_of[self._loading_items]]
        loading_scales[self._loading_items] = np.sqrt(common + measured[self._item_variance_rows])
        loading_scales[self._variables] = np.sqrt(own) * statistics.directions
        scales = loading_scales.copy()
        scales[self._variables] = np.sqrt(stacks.diagonal(among)[:size]) * statistics.directions
        # A proxy's error variance below zero is a quality above 1.
        definite &= (errors >= -1e-12 * np.abs(own)).all(axis=0)
        factors = len(table.latent)
        return Solution(values, scales, loading_scales, among[:factors, :factors], definite, failures)

    def marked_solution(self, statistics: ProxyStatistics) -> Solution:
        return self._solve(statistics, self.small_sample)

    def influence(self, robust: bool) -> Influence:
        """The measurement step is differentiated numerically, and the latent moments add their own rows."""
        base, measured, step = self.sources.base, self.measured, self.measurement
        first, second = np.array(self.second).T if self.by_row else np.triu_indices(self.size, 1)
        forms = measurement_forms(step, base, self.signs)
        if not self.by_row:
            forms = [*forms, proxy_forms(step, measured, first, second)]
        left, right = (
            self.by_group(stacks.batch_first(np.concatenate(side, 1))) for side in zip(*forms, strict=True)
        )
        from_rows = [self.proxies(rows, base, measured) for rows in (self.rows, self.raw_rows) if rows.powers]
        means = [proxies.means(None, base.n) for proxies in from_rows]

        def features(group: int) -> Features:
            project = self.sources.each[group].projector(left[group], right[group])
            own = [proxies.features(group, mean) for proxies, mean in zip(from_rows, means, strict=True)]
            factors = self._leverage_factors(group) if self.marked.products else None

            def of_rows(rows: slice) -> Array:
                block = np.concatenate([project(rows), *(each(rows) for each in own)], axis=-2)
                return block if factors is None else np.multiply(block, factors[..., rows], out=block)

            return of_rows

        def perturbed(moments: Moments, perturbation: Perturbation) -> Array:
            return self.statistics_of(moments, self.measure(moments, perturbation), None)[0].stacked()

        stacked = self.statistics.stacked()
        slopes = measurement_slopes(perturbed, stacked, step, measured, self.sources, self.draw_cells)
        at = self.statistics.unstacked(np.arange(len(stacked)))
        direct = np.concatenate(
            [at.measurement[self.structural.covariance_rows[first, second]], at.higher, at.uncorrected]
        )
        coefficients = np.pad(slopes, [(0, 0)] * 4 + [(0, len(direct))])
        for group in range(self.groups):
            coefficients[direct, group, :, group, slopes.shape[-1] + np.arange(len(direct))] = 1.0
        # Summary statistics have no rows for a sandwich, so there the data count as normal.
        given = self.sample.covariance is not None
        covariance = self.sources.each[0].normal_covariance(left[0], right[0]) if given else None
        return Influence(
            self.statistics.unstacked(coefficients), [features(g) for g in range(self.groups)], covariance
        )

    def _leverage_factors(self, group: int) -> Array:
        model, base, source = self.model, self.sources.base, self.sources.each[group]
        used = dict.fromkeys(
            t for r in model.regressions if max(r.terms, default=0) >= self.size for t in r.terms
        )
        rows = ProxyRows(model, self.sample, [model.terms.monomials[term] for term in used])
        proxies = self.proxies(rows, base, self.measured)
        terms = proxies.features(group, proxies.means(None, base.n))(slice(0, source.n))
        return leverage_factors(terms, source.weighted(np.ones(source.n)))

    def explain(self, failure: Failure) -> str:
        names = []
        if failure == Failure.SINGULAR_EQUATION:
            values = self.solve(self.statistics).values
            names = [name for name, rows in self.marked.incoming.items() if np.isnan(values[rows]).any()]
        elif failure in (Failure.FACTOR_ANALYSIS_FAILED, Failure.UNDEFINED_LOADINGS):
            names = [
                b.name for b in self.model.blocks if not np.isfinite(self.measured.loadings[b.columns]).all()
            ]
        return concerning(super().explain(failure), names)

    def notices(self) -> Iterator[Notice]:
        if self.measurement.uses_others.any():
            among = self.measurement.sum_correlations(self.sources.base, self.signs.items)
            yield from wording.about_weak_blocks(self.measurement, among, self.sample)
        if self.small_sample and self.settings.se != "none":
            yield wording.SHRUNK_ESTIMATES

    def improper_parts(self, group: int, definite: bool) -> Iterator[str]:
        table, own, errors = self.marked, self.measured.variances[:, group], self.measured.errors[:, group]
        above_one = np.flatnonzero(errors < -1e-12 * np.abs(own))
        for index in above_one:
            quality = (own / (own + errors))[index] ** 0.5
            yield f"the proxy quality of '{table.structural[index]}' is {quality:.4g}"
        if not definite and not len(above_one):
            outcomes = dict.fromkeys(
                table.parameters[row].lhs for row in table.product_rows or table.rows("~")
            )
            yield f"the corrected moments of the predictors of {listing(outcomes)} are not positive definite"

    def factor_details(self, factor: str, group: int) -> dict[str, Any]:
        """The weights on the standardised items, and the correlation of proxy and factor."""
        index, columns = (
            self.marked.latent.index(factor),
            [self.marked.position[i] for i in self.marked.indicators[factor]],
        )
        variance, error = self.measured.variances[index, group], self.measured.errors[index, group]
        weights = (self.measured.weights * self.sources.base.sd)[columns, group] / np.sqrt(variance + error)
        return {"weights": weights.tolist(), "quality": np.sqrt(variance / (variance + error))}

    @classmethod
    def errors_text(cls, context: Context) -> str:
        return "a sandwich estimator" + " that includes the measurement step" * context.has_factors


class MethodOfMoments(ProxyEstimator):
    name = "mom"
    title = "the method of moments"
    from_other_blocks = True

    @classmethod
    def methods_text(cls, context: Context) -> Iterator[str]:
        return wording.methods_text(
            context,
            "Dijkstra's non-iterative method of moments, which corrects the moments of weighted sums of "
            "items for "
            "measurement error as consistent PLS does {}",
            works.DIJKSTRA,
        )


class Croon(ProxyEstimator):
    name = "croon"
    title = "Croon's method"
    options = (*ProxyEstimator.options, "small_sample")
    from_other_blocks = False
    takes_levels = True

    @classmethod
    def accept(cls, table: Table, method: Method) -> None:
        if table.two_level and method.small_sample:
            raise invalid("'small_sample' cannot be used with 'level:' blocks.")
        # Its moments between clusters would not be adjusted for them, as they are in lavaan.
        if table.two_level and (unsplit := only_within(table.observed)):
            problem = (
                f"it needs every variable of level 1 at level 2 as well, which {listing(unsplit)} is not"
            )
            raise DirectSEMError("unsupported_model", f"'croon' cannot be used here: {problem}.")
        super().accept(table, method)

    @classmethod
    def methods_text(cls, context: Context) -> Iterator[str]:
        return wording.methods_text(
            context,
            "Croon's method {}: each factor's items were analysed as a block, and the moments of their "
            "unit-weighted sums were corrected for measurement error",
            works.CROON,
        )
