"""Two-step maximum likelihood for the correlation behind two items (Olsson 1979; Olsson et al. 1982).

Cut points are (categories - 1, pairs, draws), tables (categories, categories, pairs, draws). With covariates
each row has cut points of its own: `bounds`, (2, rows, draws), are those below and above its answer.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from directsem.numerics.stacks import Array, dot, or_zero

FAR = 9.0
"""Stands for an infinite cut point."""
MAX_CORRELATION = 0.999
_TINY = 1e-15
_PANEL_NODES = 7
_CHEBYSHEV = np.polynomial.chebyshev.chebpts1(_PANEL_NODES)
_FROM_POWERS = np.linalg.inv(np.vander(_CHEBYSHEV))
"""Turns a point's powers into its interpolation weights on the nodes."""


def density(x: Array) -> Array:
    return np.exp(-0.5 * x * x) / np.sqrt(2 * np.pi)


@cache
def _nodes(count: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


def cells(grid: Array) -> Array:
    """Differences over both axes of a function of the inner cut points that is zero at the outer ones."""
    size = len(grid) + 1
    rows = np.empty((size, size - 1, *grid.shape[2:]))
    rows[:-1], rows[-1] = grid, 0.0
    rows[1:] -= grid
    table = np.empty((size, size, *grid.shape[2:]))
    table[:, :-1], table[:, -1] = rows, 0.0
    table[:, 1:] -= rows
    return table


def shares(cuts: Array) -> Array:
    return np.diff(special.ndtr(cuts), axis=0, prepend=0.0, append=1.0)


def interval_probability(lower: Array, upper: Array) -> Array:
    """Φ(upper) - Φ(lower), taken in the tail where it keeps its digits."""
    side = np.where(lower > 0, -1.0, 1.0)
    return np.maximum(side * (special.ndtr(side * upper) - special.ndtr(side * lower)), 1e-300)


def interval_scores(bounds: Array) -> Array:
    """The gradient of log(Φ(u) - Φ(l)) in `bounds` = (l, u): (-φ(l), φ(u)) / (Φ(u) - Φ(l))."""
    scores = density(bounds) / interval_probability(*bounds)
    scores[0] *= -1
    return scores


def rough_polychoric(weights: Array, first: Array, second: Array) -> Array:
    """Cov(a, b) / (Var a Var b), where a and b are the responses' means between their bounds.

    It is exact to first order in the correlation.
    """
    a, b = (interval_scores(bounds).sum(axis=0) for bounds in (first, second))
    return weights.sum(axis=0) * dot(weights, a * b) / (dot(weights, a * a) * dot(weights, b * b))


class Grid:
    """The bivariate normal distribution over the cells of many tables."""

    cells = staticmethod(cells)
    shares = staticmethod(shares)

    def __init__(self, first: Array, second: Array) -> None:
        self.product = first[:, None] * second
        self.squares = (first[:, None] ** 2 + second**2) / 2
        self.independent = self.shares(first)[:, None] * self.shares(second)

    def _kernel(self, rho: Array) -> Array:
        exponent = self.product * rho
        exponent -= self.squares
        exponent *= 1 / (1 - rho**2)
        # Results that underflow take a slow path.
        return np.exp(np.maximum(exponent, -300.0, out=exponent), out=exponent)

    def probabilities(self, rho: Array) -> Array:
        """By Plackett's identity, integrating the density over the angle whose sine is the correlation."""
        angle, largest = np.arcsin(rho), np.nanmax(np.abs(rho), initial=0.0)
        count = 6 if largest < 0.6 else 10 if largest < 0.85 else 20 if largest < 0.96 else 64
        total = np.zeros_like(self.product)
        for node, weight in zip(*_nodes(count), strict=True):
            kernel = self._kernel(np.sin(angle * node))
            kernel *= weight
            total += kernel
        return np.maximum(self.independent + self.cells(total * (angle / (2 * np.pi))), _TINY)

    def slopes(self, rho: Array) -> tuple[Array, Array]:
        """First and second derivatives of the cell probabilities in the correlation."""
        rest = 1 - rho**2
        joint = self._kernel(rho) / (2 * np.pi * np.sqrt(rest))
        bend = (rho + self.product * ((1 + rho**2) / rest) - self.squares * (2 * rho / rest)) / rest
        return self.cells(joint), self.cells(joint * bend)


class Rectangles(Grid):
    """The same over the one cell between each row's bounds: tables are (1, rows, draws)."""

    def __init__(self, first: Array, second: Array) -> None:
        super().__init__(first, second)
        self.independent = self.independent[0]

    @staticmethod
    def cells(grid: Array) -> Array:
        return grid[1:, 1] - grid[1:, 0] - grid[:1, 1] + grid[:1, 0]

    @staticmethod
    def shares(cuts: Array) -> Array:
        return interval_probability(*cuts)[None]


def _root(derivatives: Callable[[Array, Array], tuple[Array, Array]], start: Array) -> Array:
    """Newton's method on the score of each correlation, falling back on bisection, so that it always ends."""
    rho = np.clip(or_zero(start), -0.95, 0.95).ravel()
    low, high = np.full_like(rho, -MAX_CORRELATION), np.full_like(rho, MAX_CORRELATION)
    active = np.arange(len(rho))
    for _ in range(60):
        now = rho[active]
        score, curvature = derivatives(now, active)
        low[active] = lower = np.where(score > 0, now, low[active])
        high[active] = upper = np.where(score < 0, now, high[active])
        newton = now - score / curvature
        inside = (curvature < 0) & (newton >= lower) & (newton <= upper)
        rho[active] = np.where(inside, newton, (lower + upper) / 2)
        # Convergence is quadratic: after a step this small, the error is near its square.
        settled = inside & (np.abs(newton - now) < 1e-4 * (1 - now**2))
        active = active[~settled & (upper - lower > 1e-7) & np.isfinite(score)]
        if not len(active):
            break
    return np.reshape(rho, start.shape)


def _any_in_order(filled: Array) -> Array:
    """Whether one case is above another on both items."""
    reached = np.logical_or.accumulate(np.logical_or.accumulate(filled, axis=0), axis=1)
    return (filled[1:, 1:] & reached[:-1, :-1]).any(axis=(0, 1))


def staircases(tables: Array) -> Array:
    """Tables in which no two cases disagree on the direction, so that the likelihood peaks at 1 or -1."""
    filled = tables > 0
    found: Array = filled.sum(axis=(0, 1), dtype=np.uint8) < 2 * len(tables)
    sparse_ones = filled[:, :, found]
    found[found.copy()] = _any_in_order(sparse_ones) != _any_in_order(sparse_ones[::-1])
    return found


def softened(tables: Array) -> Array:
    """Moves half a case into each staircase's empty cells, as independence would spread it. Margins stay."""
    chosen = staircases(tables)
    if not chosen.any():
        return tables
    own, tables = tables[:, :, chosen], tables.copy()
    change = own.sum(axis=1)[:, None] * own.sum(axis=0) / own.sum(axis=(0, 1)) - own
    change /= (change * (own == 0)).sum(axis=(0, 1))
    # With small weights less moves, so that every cell keeps at least half of its own.
    room = np.where(own > 0, own / np.maximum(-change, 1.0), 1.0).min(axis=(0, 1))
    tables[:, :, chosen] = own + change * np.minimum(room, 1.0) / 2
    return tables


def polychoric(tables: Array, first: Array, second: Array, start: Array, kind: type[Grid] = Grid) -> Array:
    """The r that maximises Σ n log P(r), over cells with counts n and probabilities P (Olsson 1979)."""
    tables, first, second = (
        each.reshape(*each.shape[: each.ndim - start.ndim], -1) for each in (tables, first, second)
    )

    def derivatives(rho: Array, active: Array) -> tuple[Array, Array]:
        grid, counts = kind(first.take(active, -1), second.take(active, -1)), tables.take(active, -1)
        probabilities, (slope, bend) = grid.probabilities(rho), grid.slopes(rho)
        # An answer that the correlation makes impossible must pull it back, however flat the tail is there.
        impossible = ((probabilities <= _TINY) & (counts > 0)).any(axis=(0, 1)) & (np.abs(rho) > 0.3)
        counts /= probabilities
        score = np.einsum("ijb,ijb->b", counts, slope)
        curvature = np.einsum("ijb,ijb->b", counts, bend - slope * slope / probabilities)
        return np.where(impossible, -rho, score), np.where(impossible, 1.0, curvature)

    return _root(derivatives, start)


def cut_slopes(first: Array, second: Array, rho: Array) -> Array:
    """How each inner cut point of the first item moves mass into the cells just below it: (cuts, categories,
    ...).
    """
    given = special.ndtr((second - rho * first[:, None]) / np.sqrt(1 - rho**2))
    return density(first)[:, None] * np.diff(given, axis=1, prepend=0.0, append=1.0)


def polyserial_scores(rho: Array, z: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """First and second derivatives in the correlation of log P(lower < y* < upper | z), for each row."""
    rest = 1 - rho**2
    a, b = (lower - rho * z) / np.sqrt(rest), (upper - rho * z) / np.sqrt(rest)
    probability = interval_probability(a, b)
    slope = bend = np.zeros_like(probability)
    for sign, cut, point in ((-1, lower, a), (1, upper, b)):
        rate, height = (rho * cut - z) / rest**1.5, sign * density(point) / probability
        slope = slope + height * rate
        bend = bend + height * (cut / rest**1.5 + 3 * rho * rate / rest - point * rate**2)
    return slope, bend - slope**2


def support(codes: Array, x: Array) -> tuple[sparse.csc_array, Array, Array]:
    """A few points (code, x) and weights on rows, so that a sum over rows of a smooth function is one over
    points.

    The points are the distinct rows, or if those are many, Chebyshev nodes in panels of 0.4 standard
    deviations.
    """
    present = ~np.isnan(x)
    x, codes, side = x[present], codes[present], int(codes.max()) + 1
    width = 0.4 * x.std()
    panels, panel_of = np.unique(np.floor(x / width).astype(int) * side + codes, return_inverse=True)
    values, most = np.unique(x), len(panels) * _PANEL_NODES
    if len(values) <= most:
        points, point_of = np.unique(np.searchsorted(values, x) * side + codes, return_inverse=True)
    if len(values) <= most and len(points) <= most:
        weights, index = np.ones((len(x), 1)), point_of[:, None]
        at, codes = values[points // side], points % side
    else:
        within = 2 * (x / width - (panels // side)[panel_of]) - 1
        weights = np.vander(within, _PANEL_NODES) @ _FROM_POWERS
        index = panel_of[:, None] * _PANEL_NODES + np.arange(_PANEL_NODES)
        at = (((panels // side)[:, None] + (_CHEBYSHEV + 1) / 2) * width).ravel()
        codes = np.repeat(panels % side, _PANEL_NODES)
    starts = np.append(0, np.cumsum(present) * index.shape[1])
    return sparse.csc_array((weights.ravel(), index.ravel(), starts), (len(at), len(present))), codes, at


def polyserial(weights: Array, z: Array, lower: Array, upper: Array, start: Array) -> Array:
    """All arguments are (points, draws), except `start`, (draws,)."""

    def derivatives(rho: Array, active: Array) -> tuple[Array, Array]:
        slope, bend = polyserial_scores(rho, z[:, active], lower[:, active], upper[:, active])
        return np.einsum("rb,rb->b", weights[:, active], slope), np.einsum(
            "rb,rb->b", weights[:, active], bend
        )

    return _root(derivatives, start)


def pearson(weights: Array, first: Array, second: Array, start: Array) -> Array:
    """The r that maximises the normal likelihood of a and b, (rows, draws), taken as standardised.

    It solves r (1 - r²) + (1 + r²) mean(a b) - r mean(a² + b²) = 0, and is mean(a b) unless there are gaps.
    """
    products = dot(weights, first * second) / weights.sum(axis=0)
    squares = dot(weights, first**2 + second**2) / weights.sum(axis=0)

    def derivatives(rho: Array, active: Array) -> tuple[Array, Array]:
        score = rho * (1 - rho**2) + (1 + rho**2) * products[active] - rho * squares[active]
        return score, 1 - 3 * rho**2 + 2 * rho * products[active] - squares[active]

    return _root(derivatives, start)


class Gradient(NamedTuple):
    """Each row's derivatives of a pair's log-likelihood."""

    correlation: Array
    """(rows, draws)."""
    first: Array
    """In the first column's bounds, (2, rows, draws), or in its standardised value, (1, rows, draws)."""
    second: Array


def polychoric_gradient(rho: Array, first: Array, second: Array) -> Gradient:
    """Of log P, where P is the probability of the rectangle between two items' bounds (Olsson 1979)."""
    rectangles, signs = Rectangles(first, second), np.array([-1.0, 1.0])[:, None, None]
    probability = rectangles.probabilities(rho)[0]
    return Gradient(
        rectangles.slopes(rho)[0][0] / probability,
        signs * cut_slopes(first, second, rho)[:, 1] / probability,
        signs * cut_slopes(second, first, rho)[:, 1] / probability,
    )


def polyserial_gradient(rho: Array, bounds: Array, z: Array) -> Gradient:
    """Of log φ(z) + log(Φ((u - r z) / s) - Φ((l - r z) / s)), with s² = 1 - r² (Olsson et al. 1982)."""
    spread = np.sqrt(1 - rho**2)
    by_bounds = interval_scores((bounds - rho * z) / spread) / spread
    return Gradient(polyserial_scores(rho, z[0], *bounds)[0], by_bounds, -z - rho * by_bounds.sum(axis=0))


def pearson_gradient(rho: Array, first: Array, second: Array) -> Gradient:
    """Of -(log(1 - r²) + (a² - 2 r a b + b²) / (1 - r²)) / 2, for standardised a and b."""
    rest = 1 - rho**2
    by_first, by_second = (rho * second - first) / rest, (rho * first - second) / rest
    return Gradient(rho / rest + by_first[0] * by_second[0], by_first, by_second)
