"""Simple slopes, Johnson-Neyman regions and curves for each product.

The outcome is a polynomial in the variables, so its value and its slope at any point are weighted
sums of the equation's coefficients.
"""

from collections.abc import Callable
from itertools import permutations, product
from typing import Any

import numpy as np
from numpy.polynomial import polynomial
lazy from scipy.optimize import elementwise

from directsem.inference.uncertainty import critical_value
from directsem.numerics.stacks import Array
from directsem.results.estimates import Estimates
from directsem.results.moderators import Moderators, shown
from directsem.schema.estimates import Estimate
from directsem.schema.probes import Curve, Probe, Region, SimpleSlope

_SCAN = np.tan(np.linspace(-1.57, 1.57, 201))
"""Moderator values, in about standard deviations: dense among the data, and reaching a thousand beyond."""


def _wald_bounds(slope: Array, covariance: Array, critical: float) -> list[float]:
    """The real roots of s(t)² - z² var s(t) (Johnson and Neyman 1936).

    `slope` holds the coefficients of the cubic s, (4,), and `covariance` is theirs.
    """
    form = np.outer(slope, slope) - critical**2 * covariance
    gap = polynomial.polytrim([np.trace(form[::-1], offset) for offset in range(-3, 4)])
    return sorted(float(root.real) for root in polynomial.polyroots(gap) if abs(root.imag) < 1e-9)


def _band_bounds(band: Callable[[Array], Array]) -> list[float]:
    """Where an end of `band`, (2, points), crosses zero. A bootstrap's band has no formula."""
    ends = band(_SCAN)
    end, start = np.nonzero(ends[:, :-1] * ends[:, 1:] < 0)
    if not len(end):
        return []

    def crossing(t: Array, which: Array) -> Array:
        return band(t)[which.astype(int), np.arange(len(t))]

    found: Any = elementwise.find_root(
        crossing, (_SCAN[start], _SCAN[start + 1]), args=(end,), tolerances={"xatol": 1e-10}
    )
    return sorted(found.x.tolist())


class Prober:
    def __init__(self, estimates: Estimates, moderators: Moderators) -> None:
        self.estimates, self.fit, self.table = estimates, estimates.fit, estimates.fit.table
        self.moderators = moderators
        self.origin, self.range = moderators.origin, moderators.range
        self.critical = critical_value(self.fit.settings.level, estimates.df)

    def _curve(
        self, group: int, rows: list[int], weights: Array, x: Array, at: dict[str, float], base: float = 0.0
    ) -> Curve:
        y = weights @ self.estimates.est[group, rows] + base
        lower, upper = self.estimates.intervals(np.array(group), np.array(rows), weights) + base
        return Curve(
            at=at,
            labels=self.moderators.labels(at),
            x=x.tolist(),
            y=y.tolist(),
            lower=lower.tolist(),
            upper=upper.tolist(),
        )

    def _origins(self, group: int) -> dict[str, float]:
        """How far the model puts each factor's values from those of its scaling indicator."""
        table, est = self.table, self.estimates.est[group]

        def origin(name: str) -> float:
            if name not in table.markers:
                return 0.0
            marker = table.marker(name)
            return float((origin(marker) - est[table.intercept_row(marker)]) / est[table.markers[name]])

        return {factor: origin(factor) for factor in table.markers}

    def _outcome_curve(self, group: int, outcome: str, focal: str, at: dict[str, float]) -> Curve:
        """Other predictors stand at their means over all groups."""
        rows, x = self.table.incoming[outcome], self.range[focal]
        weights = self.moderators.weights(rows, at | {focal: x}, None)
        shift = self._origins(group)
        for column, row in enumerate(rows):
            if len(parts := self.table.parameters[row].parts) == 1:
                weights[:, column] += self.origin[parts[0]] + shift.get(parts[0], 0.0)
        weights = np.hstack([weights, np.ones((len(x), 1))])
        return self._curve(
            group, [*rows, self.table.intercept_row(outcome)], weights, x, at, -shift.get(outcome, 0.0)
        )

    def _regions(
        self, group: int, rows: list[int], focal: str, moderator: str
    ) -> tuple[list[float], list[Region]]:
        """The slope is a polynomial in the moderator, whose test flips where its band crosses zero."""
        unit = float(np.ptp(self.range[moderator])) / 5
        basis = np.zeros((4, len(rows)))
        for column, row in enumerate(rows):
            parts = list(self.table.parameters[row].parts)
            if focal in parts:
                power = parts.count(moderator) - (focal == moderator)
                at = {moderator: self.origin[moderator] + unit}
                basis[power, column] = self.moderators.weights([row], at, focal)[0, 0]
        estimates, terms = self.estimates, (np.array(group), np.array(rows))
        slope = basis @ estimates.tested[group, rows]
        covariance = basis @ estimates.covariance(*terms) @ basis.T
        if estimates.uncertainty is None or not np.isfinite(slope + covariance).all():
            return [], []

        def band(t: Array) -> Array:
            return estimates.intervals(*terms, polynomial.polyvander(t, 3) @ basis)

        is_wald = estimates.uncertainty.is_wald and not estimates.fit.companion
        roots = _wald_bounds(slope, covariance, self.critical) if is_wald else _band_bounds(band)
        inside = np.convolve(
            [min(roots, default=0) - 2, *roots, max(roots, default=0) + 2], [0.5, 0.5], "valid"
        )
        bounds = [self.origin[moderator] + root * unit for root in roots]
        regions = [
            Region(
                lower=lower,
                upper=upper,
                slope="positive" if least > 0 else "negative" if most < 0 else "not significant",
            )
            for lower, upper, least, most in zip([None, *bounds], [*bounds, None], *band(inside), strict=True)
        ]
        return bounds, regions

    def _turning_point(self, group: int, row: int, focal: str) -> Estimate | None:
        if row not in self.fit.quantities.turning_points:
            return None
        fields = self.estimates.rows[group][self.fit.quantities.turning_points[row]]
        moved = {
            name: fields[name] + self.origin[focal]
            for name in ("est", "est_debiased", "ci_lower", "ci_upper")
            if name in fields
        }
        return Estimate(**moved, se=fields["se"], se_debiased=fields.get("se_debiased"))

    def _levels(self, column: str) -> tuple[str, str]:
        name, labels = self.table.text_columns[column], self.fit.sample.labels[column]
        return f"{name} = {labels[0]}", f"{name} = {labels[1]}"

    def _probe(self, group: int, row: int, focal: str, moderator: str) -> Probe:
        term = self.table.parameters[row]
        rows = self.table.incoming[term.lhs]
        moderators = list(dict.fromkeys([moderator, *(name for name in term.parts if name != focal)]))
        points = [
            dict(zip(moderators, values, strict=True))
            for values in product(*(self.moderators.values[name] for name in moderators))
        ]
        grid = {name: np.array([at[name] for at in points]) for name in moderators}
        slopes = self.estimates.sums(
            np.array(group), np.array(rows), np.ascontiguousarray(self.moderators.weights(rows, grid, focal))
        )
        bounds, regions = (
            ([], []) if moderator in self.moderators.binary else self._regions(group, rows, focal, moderator)
        )
        note = None if regions else "Johnson-Neyman bounds and bands need standard errors."
        x = self.range[moderator]
        return Probe(
            outcome=term.lhs,
            term=term.rhs,
            focal=focal,
            moderator=moderator,
            group=self.fit.sample.group_names[group],
            center={name: self.origin[name] for name in term.parts},
            levels={name: self._levels(name) for name in moderators if name in self.table.text_columns},
            simple_slopes=[
                SimpleSlope(at=at, labels=self.moderators.labels(at), **slope)
                for at, slope in zip(points, slopes, strict=True)
            ],
            distribution=self.moderators.distribution(moderator, group),
            johnson_neyman=bounds,
            regions=regions,
            turning_point=self._turning_point(group, row, focal),
            slope_curve=self._curve(group, rows, self.moderators.weights(rows, {moderator: x}, focal), x, {}),
            outcome_curves=[
                self._outcome_curve(group, term.lhs, focal, at)
                for at in ([{}] if focal == moderator else shown(points))
            ],
            note="The moderator has two values, so it has no Johnson-Neyman bounds."
            if moderator in self.moderators.binary
            else note,
        )

    def probes(self) -> list[Probe]:
        """A product's first variable is focal, unless values are given for that one alone."""
        found, given = [], self.moderators.given
        for group, row in product(range(self.fit.groups), self.table.product_rows):
            names = list(dict.fromkeys(self.table.parameters[row].parts))
            pairs = list(permutations(names, 2)) or [(names[0], names[0])]
            chosen = [
                next((pair for pair in pairs if pair[1] == name and pair[0] not in given), None)
                or next(p for p in pairs if p[1] == name)
                for name in names
                if name in given
            ]
            found += [self._probe(group, row, *pair) for pair in chosen or pairs[:1]]
        return found
