"""Indirect, direct and total effects at chosen values of the moderators (Edwards and Lambert 2007; Hayes
2015).

A step from one variable to the next has the slope of that equation, which is a weighted sum of its
coefficients. A route's effect is the product of its steps, and an effect is a sum of routes.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from itertools import pairwise
from operator import or_
from typing import Literal

import numpy as np

from directsem.model.table import Table
from directsem.numerics.batching import stretches
from directsem.numerics.stacks import Array
from directsem.results.estimates import Estimates
from directsem.results.moderators import Moderators, Point
from directsem.schema.base import Notice
from directsem.schema.estimates import Estimate
from directsem.schema.probes import ConditionalEffect

MOST_ROUTES = 300
_DRAW_CELLS = 2**22

Route = tuple[str, ...]
Kind = Literal["indirect", "total_indirect", "direct", "total"]
Sum = list[tuple[float, Route, Point]]
"""Routes at points, each with its weight."""


class Routes:
    """The ways from one variable to another along a model's regressions."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.steps: dict[tuple[str, str], list[int]] = {}
        """The rows of the terms in which one variable affects another."""
        for row in table.rows("~"):
            for name in dict.fromkeys(table.parameters[row].parts):
                self.steps.setdefault((name, table.parameters[row].lhs), []).append(row)
        self.between: dict[tuple[str, str], list[Route]] = {}
        self.complete = True
        """False if there is a loop, or there are too many."""
        longest, count = list[Route](self.steps), 0
        while longest and self.complete:
            for route in longest:
                self.between.setdefault((route[0], route[-1]), []).append(route)
            longest = [(*route, to) for route in longest for by, to in self.steps if by == route[-1]]
            count += len(longest)
            self.complete = count <= MOST_ROUTES and all(route[0] != route[-1] for route in longest)

    def degrees(self, route: Route) -> Counter[str]:
        """The highest power of each moderator in the route's effect."""
        found = Counter[str]()
        for step in pairwise(route):
            terms = [
                Counter(self.table.parameters[row].parts) - Counter(step[:1]) for row in self.steps[step]
            ]
            found += reduce(or_, terms)
        return found

    def moderators(self, routes: Iterable[Route]) -> list[str]:
        return list(dict.fromkeys(name for route in routes for name in self.degrees(route)))

    def effects(self, given: Collection[str]) -> Iterator[tuple[Kind, list[Route]]]:
        """Those of each source that is mediated or moderated.

        A variable that only moderates is no source where that would hold its own effects fixed.
        """
        terms = [self.table.parameters[row].parts for row in self.table.product_rows]
        focal = {next((name for name in parts if name not in given), parts[0]) for parts in terms}
        for (source, _), routes in self.between.items() if self.complete else ():
            indirect, moderators = [route for route in routes if len(route) > 2], self.moderators(routes)
            if source not in focal and any((source, name) in self.between for name in moderators):
                continue
            yield from (("indirect", [route]) for route in indirect)
            if len(indirect) > 1:
                yield "total_indirect", indirect
            if len(indirect) < len(routes) and (indirect or moderators):
                yield "direct", routes[:1]
            if indirect:
                yield "total", routes


@lru_cache(maxsize=64)
def routes_of(table: Table) -> Routes:
    return Routes(table)


def _polynomial(
    sums: Sequence[Sum], routes: Routes, moderators: Moderators
) -> tuple[Callable[[Array], Array], list[int]]:
    """The sums as a function of some rows of the table, and those rows."""
    terms = [(index, *term) for index, own in enumerate(sums) for term in own]
    rows = sorted({row for _, _, route, _ in terms for step in pairwise(route) for row in routes.steps[step]})
    length = max(len(route) for _, _, route, _ in terms) - 1
    slopes, absent = np.zeros((length, len(terms), len(rows))), np.ones((length, len(terms), 1))
    totals = np.zeros((len(sums), len(terms)))
    for term, (index, weight, route, at) in enumerate(terms):
        totals[index, term] = weight
        for place, step in enumerate(pairwise(route)):
            own, absent[place, term] = routes.steps[step], 0.0
            slopes[place, term, np.searchsorted(rows, own)] = moderators.weights(own, at, step[0])[0]
    return lambda values: totals @ (slopes @ values + absent).prod(axis=0), rows


def _index(routes: list[Route], at: Point, name: str, degree: int, moderators: Moderators) -> Sum:
    """The change for one unit of a moderator that has two values, or in which the effect is linear."""
    if degree > 1 and name not in moderators.binary:
        return []
    low, high = moderators.range[name][[0, -1]]
    # A text variable's level is set against its reference level.
    text = moderators.table.text_columns
    at = at | {other: 0.0 for other in at if name in text and text.get(other) == text[name]}
    return [
        (sign / (high - low), route, at | {name: end})
        for route in routes
        for sign, end in ((-1, low), (1, high))
    ]


def conditional_effects(estimates: Estimates, moderators: Moderators) -> list[ConditionalEffect]:
    fit, routes = estimates.fit, routes_of(estimates.fit.table)
    entries, sums = list[tuple[Kind, list[Route], Point, list[str]]](), list[Sum]()
    for kind, own in routes.effects(moderators.given):
        degrees = reduce(or_, map(routes.degrees, own))
        for at in moderators.points(list(degrees)):
            changes = {
                name: _index(own, at, name, degrees[name], moderators) for name in at if "indirect" in kind
            }
            changes = {name: change for name, change in changes.items() if change}
            entries.append((kind, own, at, list(changes)))
            sums += [[(1.0, route, at) for route in own], *changes.values()]
    draws = estimates.uncertainty.columns.shape[-1] if estimates.uncertainty else 1
    size = min(256, _DRAW_CELLS // (4 * draws * max(map(len, sums), default=1)))
    polynomials, found = (
        [_polynomial(sums[some], routes, moderators) for some in stretches(len(sums), size)],
        [],
    )
    for g, group in enumerate(fit.sample.group_names):
        numbers = (
            fields for function, rows in polynomials for fields in estimates.polynomial(function, g, rows)
        )
        scales = dict(zip(fit.table.variables, fit.point.solution.scales[:, g], strict=True))
        for kind, own, at, indexed in entries:
            (source, *through, outcome), fields = own[0], next(numbers)
            found.append(
                ConditionalEffect(
                    kind=kind,
                    source=source,
                    outcome=outcome,
                    through=through if kind == "indirect" else [],
                    group=group,
                    at=at,
                    labels=moderators.labels(at),
                    std=fields["est"] * scales[source] / scales[outcome],
                    index={name: Estimate(**next(numbers)) for name in indexed},
                    **fields,
                )
            )
    return found


def about_routes(table: Table) -> Iterator[Notice]:
    if table.products and not routes_of(table).complete:
        yield Notice(
            code="many_routes",
            message=f"There are no conditional effects, as the model has a loop or over {MOST_ROUTES} "
            "indirect routes.",
        )
