"""The variables of a model's products: where they lie, and at which values their effects are given."""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from itertools import islice, product

import numpy as np

from directsem.errors import invalid, listing
from directsem.inference.fit import Fit
from directsem.model.table import Table
from directsem.numerics import stacks
from directsem.numerics.stacks import Array, or_zero
from directsem.schema.base import Notice
from directsem.schema.probes import Distribution

Point = dict[str, float]
_CURVE_POINTS = 41
_MOST_CURVES = 64
_BINS = 20


def shown(points: list[Point]) -> list[Point]:
    """Of more points than a figure can show, those at each moderator's lowest, middle and highest value."""
    if len(points) <= _MOST_CURVES:
        return points
    values = {name: sorted({at[name] for at in points}) for name in points[0]}
    kept = {name: (own[0], own[len(own) // 2], own[-1]) for name, own in values.items()}
    return [at for at in points if all(value in kept[name] for name, value in at.items())]


def require_moderators(table: Table, given: Mapping[str, Sequence[float]]) -> None:
    moderators = dict.fromkeys(name for parts in table.products for name in parts)
    for name in given:
        if name not in moderators:
            if name in table.text_columns.values():
                raise invalid(
                    f"'probe' takes numbers, and '{name}' is text. Put it last in its product to get every "
                    "level."
                )
            known = f"Those are {listing(moderators)}." if moderators else "The model has none."
            raise invalid(f"'probe' names '{name}', which is not part of a product. {known}")


def _moments(fit: Fit) -> tuple[dict[str, Array], dict[str, Array]]:
    """Each variable's mean and variance in each group.

    A factor's mean is in its scaling indicator's terms.
    """
    paths, table = fit.estimator.paths, fit.table
    implied = paths.implied(fit.linear)
    names = [*table.observed, *paths.parents]
    means = dict(zip(names, [*implied.mean, *implied.vectors[-1, len(paths.parents) : -1]], strict=True))
    variances = [*stacks.diagonal(implied.covariance), *stacks.diagonal(implied.parent_covariance)]

    def mean(name: str) -> Array:
        return np.asarray(
            mean(table.marker(name)) / table.fixed_values[table.markers[name]]
            if name in table.markers
            else means[name]
        )

    return {name: mean(name) for name in table.variables}, dict(zip(names, variances, strict=True))


def _extrapolation(name: str, value: float, center: float, sd: float) -> Notice:
    message = (
        f"'probe' sets '{name}' to {value:g}, where there are hardly any data. Its values are in its own "
        f"units, with mean {center:z.2f} and standard deviation {sd:.2f}."
    )
    return Notice(code="probe_outside_data", message=message)


class Moderators:
    """A factor's values are those of its scaling indicator. `given` is the request's `probe`."""

    def __init__(self, fit: Fit, given: Mapping[str, Sequence[float]]) -> None:
        self.fit, self.table, self.given = fit, fit.table, given
        self.center: dict[str, float] = {}
        self.origin: dict[str, float] = {}
        """Each variable's zero in products."""
        self.values: dict[str, list[float]] = {}
        self.range: dict[str, Array] = {}
        self.binary: set[str] = set()
        self.warnings: list[Notice] = []
        self._names: dict[str, dict[float, str]] = {}
        if self.table.products:
            self._means, self._variances = _moments(fit)
            self.center = {name: float(fit.sample.shares @ means) for name, means in self._means.items()}
            self.origin = {
                name: 0.0 if name in self.table.uncentered else at for name, at in self.center.items()
            }
        for name in dict.fromkeys(name for parts in self.table.products for name in parts):
            self._locate(name)

    def _column(self, name: str) -> Array:
        at = self.table.position[name]
        return np.asarray(self.fit.sample.values[0, at] + self.fit.sample.center[at, 0])

    def _locate(self, name: str) -> None:
        center, sample = self.center[name], self.fit.sample
        sd = float(
            np.sqrt(abs(or_zero(sample.shares @ (self._variances[name] + (self._means[name] - center) ** 2))))
        )
        values, ends = [center - sd, center, center + sd], [center - 2.5 * sd, center + 2.5 * sd]
        names = dict(zip(values, ("mean - 1 SD", "mean", "mean + 1 SD"), strict=True))
        if name in self.table.observed:
            column = self._column(name)
            ends = [
                0.0 if abs(end) < 1e-13 * sd else float(f"{end:.13g}")
                for end in (np.nanmin(column), np.nanmax(column))
            ]
            if sample.is_binary(name):
                values, names = ends, {}
                self.binary.add(name)
        for value in self.given.get(name, ()) if sd and name not in self.binary else ():
            gap = (value - center) / sd
            names.setdefault(value, f"mean {'+-'[gap < 0]} {abs(gap):.2g} SD" if abs(gap) > 0.05 else "mean")
            if abs(gap) > 3 and not ends[0] <= value <= ends[1]:
                self.warnings.append(_extrapolation(name, value, center, sd))
        self.values[name], self._names[name] = (
            list(self.given.get(name, values)),
            names | sample.labels.get(name, {}),
        )
        self.range[name] = np.linspace(
            min(*ends, *self.values[name]), max(*ends, *self.values[name]), _CURVE_POINTS
        )

    def labels(self, at: Point) -> dict[str, str]:
        """What users call these values, where they have a name."""
        return {name: self._names[name][value] for name, value in at.items() if value in self._names[name]}

    def points(self, names: Sequence[str]) -> list[Point]:
        """Every combination of values. The columns of a text variable stand for one level at a time."""
        text, choices = self.table.text_columns, dict[str, list[Point]]()
        for name in names:
            if name not in text:
                values = self.values[name]
                choices[name] = [{name: value} for value in values]
            elif text[name] not in choices:
                off = {column: 0.0 for column in names if text.get(column) == text[name]}
                choices[text[name]] = [off, *(off | {column: 1.0} for column in off)]
        if math.prod(map(len, choices.values())) > _MOST_CURVES:
            choices = {
                k: own if len(own) < 4 or k in text.values() else [own[0], own[len(own) // 2], own[-1]]
                for k, own in choices.items()
            }
        return [
            dict(ChainMap(*reversed(parts))) for parts in islice(product(*choices.values()), 4 * _MOST_CURVES)
        ]

    def weights(self, rows: list[int], at: Mapping[str, float | Array], along: str | None) -> Array:
        """Each term's value at a point, or its derivative `along` a variable: (points, rows)."""
        weights, text = [], self.table.text_columns
        # One level of a text predictor is set against its reference, so the other levels are off.
        named = {source for column, source in text.items() if column in at or column == along}
        at = {column: 0.0 for column, name in text.items() if name in named} | dict(at)
        for row in rows:
            parts = list(self.table.parameters[row].parts)
            weight: float | Array = 1.0 if along is None else float(parts.count(along))
            if along in parts:
                parts.remove(str(along))
            for name in parts:
                weight = weight * (at.get(name, self.center[name]) - self.origin[name])
            weights.append(weight)
        return np.atleast_2d(np.array(np.broadcast_arrays(*weights, *at.values())[: len(rows)]).T)

    def _scores(self, name: str) -> Array:
        """A column; or for a factor, the mean of its standardised items, turned to run with it."""
        if name in self.table.observed:
            return self._column(name)
        est = self.fit.point.est[:, 0, 0]
        items = np.array(
            [
                self._scores(item) * np.sign(est[self.table.row["=~", name, item]])
                for item in self.table.indicators[name]
            ]
        )
        items = (items - np.nanmean(items, axis=1, keepdims=True)) / np.nanstd(items, axis=1, keepdims=True)
        return np.asarray(or_zero(items).sum(axis=0) / np.isfinite(items).sum(axis=0))

    def distribution(self, name: str, group: int) -> Distribution:
        """A factor's scores are given its own mean and variance."""
        span, sample = self.fit.sample.groups[group], self.fit.sample
        values, weights = self._scores(name)[span], sample.population_weights[span]
        if name in self.table.latent:
            sd = np.sqrt(abs(self._variances[name][group]))
            values = (values - np.nanmean(values)) / np.nanstd(values) * sd + self._means[name][group]
        known, (least, most) = np.isfinite(values), or_zero(self.range[name][[0, -1]])
        counts, edges = np.histogram(
            values[known].clip(least, most), _BINS, (least, most), weights=weights[known]
        )
        return Distribution(edges=edges.tolist(), shares=(counts / weights[known].sum()).tolist())
