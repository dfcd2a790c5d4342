"""Estimates with their errors, tests and intervals, as rows of a result."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from directsem.diagnostics.hypotheses import contrast_test
from directsem.inference.fit import Fit
from directsem.inference.uncertainty import Summary, Uncertainty
from directsem.model.constraints import labels_used
from directsem.numerics.stacks import Array
from directsem.schema.base import Test
from directsem.schema.estimates import Difference, Effect, Parameter, RSquared

Fields = dict[str, Any]


def contrast_pairs(count: int) -> list[tuple[int, int]]:
    """Every pair of a few, or each of many against the first."""
    return list(combinations(range(count), 2)) if count <= 4 else [(0, other) for other in range(1, count)]


def _at(values: Array, index: Array) -> Array:
    return np.where(index >= 0, values[0, index], np.nan)


def _pooling(summary: Summary, index: Array) -> dict[str, Array]:
    own = {"df": summary.df, "fmi": summary.fmi}
    return {name: _at(values, index) for name, values in own.items() if values is not None}


def as_rows(columns: dict[str, Array]) -> list[Fields]:
    return [dict(zip(columns, row, strict=True)) for row in np.array(list(columns.values())).T.tolist()]


def inferred(
    est: Array, tested: Array, se: Array, summary: Sequence[Array], debiased: bool
) -> dict[str, Array]:
    """The fields of an `Estimate`. `summary` is the error, interval and p of `tested`."""
    spread, lower, upper, p = summary
    z, p = np.where(spread > 0, [tested / spread, p], np.nan)
    lower, upper, p = widened(est, lower, upper, p) if debiased else (lower, upper, p)
    columns = {"est": est, "se": se, "z": z, "p": p, "ci_lower": lower, "ci_upper": upper}
    return columns | {"est_debiased": tested, "se_debiased": spread} if debiased else columns


def parameter_names(fit: Fit) -> list[dict[int, Fields]]:
    """For each group, the quantities that the parameter table lists.

    Without thresholds, an ordinal response has no origin. A definition that is the same for all groups stands
    once, after the last.
    """
    table, sample, found = fit.table, fit.sample, []
    hidden = set(
        table.variables if not sample.has_means else () if table.reading.thresholds else table.ordinal
    )
    for group, own in zip(sample.group_names, table.by_group, strict=True):
        rows = (
            (row, p)
            for row, p in enumerate(own)
            if p and not (p.op == "~1" and p.default and p.lhs in hidden)
        )
        found.append(
            {
                row: {"lhs": p.lhs, "op": p.op, "rhs": p.rhs, "label": p.label, "group": group}
                for row, p in rows
            }
        )
    for index, d in enumerate(table.definitions, len(table.parameters)):
        name = {"lhs": d.name, "op": ":=", "rhs": d.expression.text, "label": d.name}
        if any(table.labels[label][0] is None for label in labels_used([d.expression], table.definitions)):
            for names, group in zip(found, sample.group_names, strict=True):
                names[index] = name | {"group": group}
        else:
            found[-1][index] = name | {"group": None}
    return found


def widened(est: Array, lower: Array, upper: Array, p: Array) -> tuple[Array, Array, Array]:
    """A companion's interval that also holds `est`, and its p. With `est` beyond 0, no level excludes 0."""
    opposite = np.where(lower > 0, est <= 0, np.where(upper < 0, est >= 0, False))
    return np.minimum(lower, est), np.maximum(upper, est), np.where(opposite, 1.0, p)


class Estimates:
    """A fit's quantities, and weighted sums of them, under one account of their uncertainty."""

    def __init__(self, fit: Fit, uncertainty: Uncertainty | None) -> None:
        self.fit, self.uncertainty = fit, uncertainty
        self.est, self.tested = (fit.parts[which].point.est[..., 0].T for which in (0, -1))
        """(groups, quantities)."""
        self.df, self.debiased = fit.sample.design.df, fit.estimator.debiased

    def _summary(self, uncertainty: Uncertainty | None, size: int, null: Array | float = 0.0) -> Summary:
        return (
            uncertainty.summary(self.fit.settings.level, null)
            if uncertainty
            else Summary(*np.full((4, 1, size), np.nan))
        )

    def _note(self, row: Fields, used: float | None = None) -> str | None:
        settings = self.fit.settings
        if row["est"] != row["est"]:
            return "It has no value in this sample; see the warnings."
        if self.uncertainty and row["se"] != row["se"]:
            causes = {
                "bootstrap": "too few draws have a value",
                "jackknife": "leaving out one unit left it without a value",
            }
            return (
                "It has no standard error, because "
                f"{causes.get(settings.se, 'the sample is too small or a matrix is singular')}."
            )
        if self.uncertainty and row["ci_lower"] != row["ci_lower"]:
            return "It has no interval: the companion fit has no value, or for BCa all draws lie on one side."
        if row.get("std", 0.0) != row.get("std", 0.0):
            return "It has no standardised value, because a variance is not positive."
        return f"It has a value in {used:.0f} draws." if used is not None and used < self._most_used else None

    @cached_property
    def _outputs(self) -> Summary:
        return self._summary(self.uncertainty, self.fit.size)

    @cached_property
    def _most_used(self) -> int:
        return 0 if self._outputs.used is None else int(self._outputs.used.max())

    @cached_property
    def rows(self) -> list[list[Fields]]:
        """The numbers of each quantity, by group."""
        fit, summary, found = self.fit, self._outputs, []
        parts = (summary.se, summary.lower, summary.upper, summary.p)
        for g, (plain, tested, std) in enumerate(
            zip(fit.est_index, fit.tested_index, fit.std_index, strict=True)
        ):
            spread, lower, upper, p = (_at(part, tested) for part in parts)
            se = _at(summary.se, plain)
            fixed = plain < 0
            fixed[: len(fit.table.parameters)] |= [not (q and q.free) for q in fit.table.by_group[g]]
            if self.uncertainty:
                se[fixed] = spread[fixed] = 0.0
                lower[fixed] = upper[fixed] = self.est[g, fixed]
            columns = inferred(self.est[g], self.tested[g], se, (spread, lower, upper, p), self.debiased)
            columns |= _pooling(summary, np.where(fixed, -1, tested))
            columns["std"] = fit.point.std[:, g, 0]
            columns |= {
                name: _at(part, std)
                for name, part in zip(("std_se", "std_ci_lower", "std_ci_upper", "std_p"), parts, strict=True)
            }
            if self.debiased:
                names = ("std_ci_lower", "std_ci_upper", "std_p")
                columns.update(
                    zip(names, widened(columns["std"], *(columns[name] for name in names)), strict=True)
                )
            # An exogenous variable's standardised variance is 1 in every sample, up to rounding.
            columns["std_p"][columns["std_se"] < 1e-8] = np.nan
            used: list[Any] = [None] * len(plain)
            if summary.crossing is not None and summary.used is not None:
                columns["sign_crossing"], used = (
                    _at(summary.crossing, plain),
                    _at(summary.used, plain).tolist(),
                )
            found.append(as_rows(columns))
            for row, count in zip(found[-1], used, strict=True):
                row["note"] = self._note(row, count)
        return found

    def _sums(
        self, values: Array, index: Array, groups: Array, quantities: Array, weights: Array
    ) -> tuple[Array, Summary]:
        """Fixed terms have no place among the outputs."""
        groups, quantities, weights = np.broadcast_arrays(groups, quantities, weights)
        terms, positions = values[groups, quantities] * weights, index[groups, quantities]
        constant = np.where(positions < 0, terms, 0.0).sum(axis=1)
        summary = self._summary(
            self.uncertainty and self.uncertainty.linear(positions, weights), len(terms), -constant
        )
        return terms.sum(axis=1), replace(
            summary, lower=summary.lower + constant, upper=summary.upper + constant
        )

    def intervals(self, groups: Array, quantities: Array, weights: Array) -> Array:
        """The ends of the intervals of `sums`, (2, sums)."""
        summary = self._sums(self.tested, self.fit.tested_index, groups, quantities, weights)[1]
        ends, est = (
            (summary.lower[0], summary.upper[0], summary.p[0]),
            (self.est[groups, quantities] * weights).sum(axis=-1),
        )
        return np.array((widened(est, *ends) if self.debiased else ends)[:2])

    def _derived(self, summarized: Callable[[Array, Array], tuple[Array, Summary]]) -> list[Fields]:
        """`summarized` takes the quantities' values, and their places among the outputs."""
        est, plain = summarized(self.est, self.fit.est_index)
        tested, summary = (
            summarized(self.tested, self.fit.tested_index) if self.fit.companion else (est, plain)
        )
        parts = [summary.se[0], summary.lower[0], summary.upper[0], summary.p[0]]
        columns = inferred(est, tested, plain.se[0], parts, self.debiased)
        return [
            row | {"note": self._note(row)}
            for row in as_rows(columns | _pooling(summary, np.arange(len(est))))
        ]

    def sums(self, groups: Array, quantities: Array, weights: Array) -> list[Fields]:
        """One weighted sum for each row of the arguments, which broadcast to (sums, terms)."""
        return self._derived(lambda values, index: self._sums(values, index, groups, quantities, weights))

    def polynomial(self, function: Callable[[Array], Array], group: int, rows: list[int]) -> list[Fields]:
        """The results of a polynomial in some parameters of a group, as `Uncertainty.polynomial` takes it."""

        def summarized(values: Array, index: Array) -> tuple[Array, Summary]:
            own, at = values[group, rows], index[group, rows]
            results = function(own[:, None])[:, 0]
            return results, self._summary(
                self.uncertainty and self.uncertainty.polynomial(function, own, at), len(results)
            )

        return self._derived(summarized)

    def covariance(self, groups: Array, quantities: Array) -> Array:
        """Of the values that tests use."""
        if self.uncertainty is None:
            return np.full((len(quantities),) * 2, np.nan)
        return self.uncertainty.covariance(self.fit.tested_index[groups, quantities])

    def test(self, gaps: Array, contrast: Array, groups: Array, quantities: Array) -> Test:
        """That `gaps` are zero, which move as `contrast` times those values."""
        if self.uncertainty is None:
            return Test(note='It needs standard errors, and "se" is "none".')
        return contrast_test(gaps, contrast, self.fit.tested_index[groups, quantities], self.uncertainty)

    def parameter_covariance(self) -> Array:
        """Of `est`, in the order of `parameters`."""
        listed = zip(self.fit.est_index, parameter_names(self.fit), strict=True)
        index = np.concatenate([own[list(names)] for own, names in listed])
        return self.uncertainty.covariance(index) if self.uncertainty else np.full((len(index),) * 2, np.nan)

    def parameters(self) -> list[Parameter]:
        table = self.fit.table
        return [
            Parameter(
                **name,
                **rows[index],
                free=index < len(own) and bool((p := own[index]) and p.free and not p.derived),
            )
            for rows, names, own in zip(self.rows, parameter_names(self.fit), table.by_group, strict=True)
            for index, name in names.items()
        ]

    def effects(self) -> list[Effect]:
        return [
            Effect(
                **{"kind": e.kind, "source": e.source, "target": e.target, "group": group, **rows[e.index]}
            )
            for rows, group in zip(self.rows, self.fit.sample.group_names, strict=True)
            for e in self.fit.quantities.effects
        ]

    def r_squared(self) -> list[RSquared]:
        table = self.fit.table
        return [
            RSquared(name=name, group=group, value=1 - rows[table.variance_row(name)]["std"])
            for rows, group in zip(self.rows, self.fit.sample.group_names, strict=True)
            for name in table.variables
            if table.incoming[name]
        ]

    def group_differences(self) -> list[Difference]:
        fit, groups = self.fit, self.fit.sample.group_names
        listed, shared = parameter_names(fit), set(fit.table.shared)
        names = {
            i: name | {"group": None}
            for i, name in listed[0].items()
            if fit.est_index[0, i] >= 0 and i not in shared and all(i in own for own in listed)
        }
        found = []
        for pair in contrast_pairs(fit.groups) if names else []:
            rows = self.sums(np.array(pair), np.array(list(names))[:, None], np.array([-1.0, 1.0]))
            found += [
                Difference(**name, **row, first=str(groups[pair[0]]), second=str(groups[pair[1]]))
                for name, row in zip(names.values(), rows, strict=True)
            ]
        return found
