"""Cut-offs for CFI, RMSEA and SRMR, simulated for one model and N (McNeish and Wolf 2023).

Normal samples are drawn from the fitted model, and from populations that add to it what it then lacks. A
cut-off is a value that nearly all samples with that misfit reach, and few without it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import batched

import numpy as np
lazy from scipy import stats

from directsem.diagnostics.overall_fit import srmr
from directsem.diagnostics.reference import reference_estimator, reference_fit
from directsem.errors import invalid, series
from directsem.estimators.likelihood.iterative import Iterative
from directsem.estimators.likelihood.ml import MaximumLikelihood
from directsem.inference.fit import Fit
from directsem.model.table import Table
from directsem.numerics import stacks
from directsem.numerics.stacks import Array
from directsem.objectives.likelihood import Likelihood
from directsem.schema.cutoffs import CutoffLevel, SimulatedCutoffs
from directsem.schema.fit import OverallFit

_STREAM = 12
_RESIDUAL_CORRELATION = 0.3
_INDICES = {"cfi": -1.0, "rmsea": 1.0, "srmr": 1.0}
"""With the sign that makes larger worse."""


@dataclass(frozen=True)
class Population:
    covariance: Array
    omitted: list[str]


def _simple_items(table: Table) -> dict[str, list[str]]:
    """For each factor, the items with one loading and no covariance."""
    linked = {
        n for p in map(table.parameters.__getitem__, table.rows("~~")) if p.lhs != p.rhs for n in p.variables
    }
    found = {
        factor: [i for i in items if i in table.observed and len(table.incoming[i]) == 1 and i not in linked]
        for factor, items in table.indicators.items()
    }
    return {factor: items for factor, items in found.items() if len(items) > 1}


def _level_count(table: Table) -> int:
    simple = list(_simple_items(table).values())
    return len(simple) - 1 if len(simple) != 1 else min(3, len(simple[0]) // 2)


class _Misfit:
    """Adds omitted terms to a fitted model's correlations, leaving each variance at 1."""

    def __init__(self, reference: Iterative) -> None:
        self.table, implied, p = reference.table, reference.local.implied, reference.paths.size
        self.sd, self.simple = np.sqrt(implied.covariance[..., 0].diagonal()), _simple_items(self.table)
        self.correlation = implied.covariance[..., 0] / self.sd / self.sd[:, None]
        among, self.omitted = implied.parent_covariance[..., 0], list[str]()
        self.among = among / np.sqrt(np.outer(among.diagonal(), among.diagonal()))
        self.with_factors = (
            implied.vectors[:p, len(among) : -1, 0] / self.sd[:, None] / np.sqrt(among.diagonal())
        )
        self.at = {factor: reference.paths.parents.index(factor) for factor in self.simple}
        self.loading = {
            item: self.with_factors[self.table.position[item], self.at[factor]]
            for factor, items in self.simple.items()
            for item in items
        }

    def population(self) -> Population:
        return Population(self.correlation * self.sd * self.sd[:, None], list(self.omitted))

    def correlated_errors(self) -> Iterator[Population]:
        """For one factor: correlations of .3 among a third, two thirds and all of the weakest items."""
        pairs = list(batched(sorted(self.loading, key=lambda item: abs(self.loading[item])), 2, strict=False))
        pairs, levels = [pair for pair in pairs if len(pair) == 2], _level_count(self.table)
        for level in range(1, levels + 1):
            for a, b in pairs[len(self.omitted) : round(level * len(pairs) / levels)]:
                errors = np.sqrt((1 - self.loading[a] ** 2) * (1 - self.loading[b] ** 2))
                i, j = self.table.position[a], self.table.position[b]
                self.correlation[[i, j], [j, i]] += _RESIDUAL_CORRELATION * errors
                self.omitted.append(f"{a} ~~ {_RESIDUAL_CORRELATION}*{b}")
            yield self.population()

    def cross_loadings(self) -> Iterator[Population]:
        """For several: at each level, a further factor's weakest item loads as highly on another factor.

        That is the most reliable one by Hancock's H which has none yet. With its loading λ and the factors'
        correlation φ, c stays below 95% of √(λ²φ² + 1 - λ²) - λφ, where the item's error would vanish.
        """
        loading, used = self.loading, list[str]()
        weakest = {factor: min(items, key=lambda i: abs(loading[i])) for factor, items in self.simple.items()}
        odds = {
            f: sum(loading[i] ** 2 / (1 - loading[i] ** 2) for i in own) for f, own in self.simple.items()
        }
        for own in sorted(weakest, key=lambda factor: abs(loading[weakest[factor]]))[:-1]:
            used.append(other := max((f for f in odds if f != own), key=lambda f: (f not in used, odds[f])))
            item, column = weakest[own], self.at[other]
            i, shared = self.table.position[item], loading[item] * self.among[self.at[own], column]
            room = np.sqrt(shared**2 + 1 - loading[item] ** 2) - abs(shared)
            size = np.copysign(min(abs(loading[item]), 0.95 * room), shared)
            self.correlation[i] += size * self.with_factors[:, column]
            self.correlation[i, i] = 1.0
            self.correlation[:, i] = self.correlation[i]
            self.with_factors[i] += size * self.among[column]
            self.omitted.append(f"{other} =~ {size:.3f}*{item}")
            yield self.population()


def cutoff(true: Array, misspecified: Array) -> float:
    """Where larger is worse: the 5th percentile under misfit if that is beyond the 95th under
    the true model, else the 10th if it is beyond the 90th, else NaN.
    """
    for share in (0.05, 0.1):
        if (value := np.quantile(misspecified, share)) > np.quantile(true, 1 - share):
            return float(value)
    return float("nan")


def _conclusion(overall: OverallFit, levels: list[CutoffLevel]) -> str:
    verdicts: dict[str, list[str]] = {}
    for index, sign in _INDICES.items():
        known = [(own.level, value) for own in levels if (value := getattr(own, index)) is not None]
        if (observed := getattr(overall, index)) is None or not known:
            continue
        within = next((level for level, value in known if sign * observed <= sign * value), None)
        verdict = (
            f"misfit smaller than level {within}" if within else "no more misfit than a true model shows"
        )
        if within is None:
            last = known[-1][0]
            verdict = (
                f"misfit as large as level {last} or more" if last else "more misfit than a true model shows"
            )
        verdicts.setdefault(verdict, []).append(index.upper())
    return " ".join(f"By {series(names)}: {verdict}." for verdict, names in verdicts.items())


class CutoffSimulation:
    """Its draws run over the levels, `draws` for each."""

    def __init__(self, fit: Fit, draws: int) -> None:
        table, sample = fit.table, fit.sample
        if (
            table.ordinal
            or table.products
            or fit.groups > 1
            or sample.is_survey
            or fit.settings.method.auxiliary
        ):
            raise invalid(
                "'cutoffs' simulates one group of independent, normal rows under a "
                "linear model, so it cannot "
                "be used with 'ordinal', 'group', 'auxiliary', products, weights or a survey design."
            )
        if not _simple_items(table):
            raise invalid("'cutoffs' needs a factor with two items that have no other loading or covariance.")
        reference = reference_estimator(fit)
        self.fit, self.draws, self.count = fit, draws, draws * (1 + _level_count(table))
        self.draw_seconds, self.batch = (
            5 * reference.own_seconds,
            int(np.clip(2**21 // reference.own_cells, 1, 500)),
        )

    @cached_property
    def _reference(self) -> MaximumLikelihood | str:
        reference = reference_fit(self.fit)
        if not isinstance(reference, MaximumLikelihood):
            return f"There are no cut-offs, as the model has no ML fit. {reference}"
        if reference.test(False).df <= 0 or Fit(reference).point.status[0]:
            return "There are no cut-offs, as the model has no degrees of freedom or an improper solution."
        return reference

    @cached_property
    def _populations(self) -> list[Population]:
        assert isinstance(self._reference, MaximumLikelihood)
        misfit = _Misfit(self._reference)
        return [
            misfit.population(),
            *(misfit.cross_loadings() if len(misfit.simple) > 1 else misfit.correlated_errors()),
        ]

    def _moments(self, reference: Iterative, draws: slice) -> tuple[Array, Array]:
        """Those of N normal rows: N S is Wishart on N - 1 degrees of freedom, and m is normal."""
        n, p, count = reference.sample.n, reference.paths.size, draws.stop - draws.start
        random = np.random.default_rng([self.fit.settings.seed, _STREAM, draws.start])
        roots = np.array([stacks.matrix_root(each.covariance[None])[0] for each in self._populations])
        roots = roots[np.arange(draws.start, draws.stop) // self.draws]
        squares = stats.wishart.rvs(n - 1, np.eye(p), count, random).reshape(count, p, p)
        errors = (roots @ random.normal(size=(count, p, 1)))[..., 0].T / np.sqrt(n)
        return reference.local.implied.mean + errors, stacks.batch_last(roots @ squares @ roots.mT / n)

    def run(self, draws: slice) -> Array:
        """CFI, RMSEA and SRMR in some samples, (3, draws)."""
        if isinstance(reference := self._reference, str):
            return np.full((3, draws.stop - draws.start), np.nan)
        (mean, covariance), n, paths = self._moments(reference, draws), reference.sample.n, reference.paths

        def rows(_mean: Array, _precision: Array, members: Array) -> tuple[Array, Array, float]:
            return mean[:, members], covariance[..., members], 0.0

        found = reference._minimized(
            lambda point, members: Likelihood(paths, point, rows, members, np.ones(len(members))),
            np.repeat(reference.minimum.point, mean.shape[1], axis=1),
            inverse=reference.inverse_information / 2,
            reduction=1e-6,
        )
        implied, log_determinant = (
            paths.implied(reference.space.values(found.point)),
            stacks.invert(covariance)[1],
        )
        x = [paths.table.position[name] for name in paths.table.exogenous]
        independent = np.log(np.delete(stacks.diagonal(covariance), x, axis=0)).sum(axis=0)
        independent += np.linalg.slogdet(stacks.batch_first(covariance[x][:, x]))[1]
        df, baseline_df = (
            reference.test(False).df,
            (paths.size * (paths.size - 1) - len(x) * (len(x) - 1)) // 2,
        )
        misfit = np.maximum(n * (found.value - log_determinant - paths.size) - df, 0.0)
        cfi = 1 - misfit / np.maximum(
            np.maximum(n * (independent - log_determinant) - baseline_df, misfit), 1e-300
        )
        residuals = srmr(covariance, implied.covariance, mean - implied.mean if reference.has_means else None)
        return np.where(found.converged, [cfi, np.sqrt(misfit / (df * n)), residuals], np.nan)

    def cutoffs(self, indices: Array, overall: OverallFit) -> SimulatedCutoffs:
        if isinstance(self._reference, str):
            return SimulatedCutoffs(levels=[], conclusion=self._reference)
        signs, levels = np.array(list(_INDICES.values())), []
        worse = [
            own[:, np.isfinite(own).all(axis=0)] * signs[:, None]
            for own in np.hsplit(indices, len(self._populations))
        ]
        for level, (own, population) in enumerate(zip(worse, self._populations, strict=True)):
            values = np.full(3, np.nan)
            if min(own.shape[1], worse[0].shape[1]) >= self.draws / 2:
                values = (
                    np.array(list(map(cutoff, worse[0], own, strict=True)))
                    if level
                    else np.quantile(own, 0.95, axis=1)
                )
            found = dict(zip(_INDICES, values * signs, strict=True))
            levels.append(CutoffLevel(level=level, omitted=population.omitted, draws=own.shape[1], **found))
        return SimulatedCutoffs(levels=levels, conclusion=_conclusion(overall, levels))
