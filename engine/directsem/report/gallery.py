"""A report's figures as files of their own."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Literal

from directsem.errors import DirectSEMError, invalid, listing
from directsem.report.blocks import Contents, Figure
from directsem.report.diagram import result_diagram
from directsem.schema.results import CompareResult, InvarianceResult, Result, StudyResult

DIAGRAM = "diagram"


@dataclass(frozen=True)
class View:
    """Which path diagram to draw. By default it is standardised, and of the first group and estimator."""

    values: Literal["std", "est"] | None = None
    group: str | None = None
    estimator: str | None = None


def slug(text: str) -> str:
    """Letters, digits and hyphens, which are safe in a file's name and in an address."""
    return "-".join(re.findall(r"[^\W_]+", text.lower()))[:60].rstrip("-")


def _unused(stem: str, taken: dict[str, str]) -> str:
    names = (stem if number == 1 else f"{stem}-{number}" for number in range(1, len(taken) + 3))
    return next(name for name in names if name not in taken and name != DIAGRAM)


def panels(contents: Contents) -> dict[str, str]:
    """Each panel's SVG, in the report's order, under a name made from its figure's title."""
    found: dict[str, str] = {}
    for section in contents.sections:
        for figure in (block for block in section.blocks if isinstance(block, Figure)):
            for panel in figure.panels:
                found[_unused(slug(figure.title), found)] = str(panel)
    return found


def diagram(result: Result, view: View) -> str:
    if isinstance(result, InvarianceResult):
        raise DirectSEMError("no_result", "A test of invariance has no diagram. Fit one step's model for it.")
    return str(result_diagram(result, view.values, view.group, view.estimator))


def chosen(named: dict[str, str], name: str, view: View) -> str:
    """One of `panels`."""
    if name not in named:
        raise DirectSEMError(
            "not_found", f"There is no figure '{name}'. There are {listing([DIAGRAM, *named], 30)}."
        )
    if view != View():
        raise invalid(f"'values', 'group' and 'estimator' are only for the figure '{DIAGRAM}'.")
    return named[name]


def diagrams(result: Result) -> Iterator[tuple[str, str]]:
    """One for each estimator, group and scale, with its name."""
    if isinstance(result, InvarianceResult | StudyResult):
        return
    taken: dict[str, str] = {}
    for estimator, fit in result.fits.items() if isinstance(result, CompareResult) else [(None, result)]:
        scales: tuple[Literal["std", "est"], ...] = ("std", "est")
        for group, values in product(list[str | None](fit.groups.n) if fit.groups else [None], scales):
            name = _unused(
                "-".join(filter(None, [DIAGRAM, slug(estimator or ""), slug(group or ""), values])), taken
            )
            taken[name] = ""
            # The report says so if a model is too large to draw.
            with suppress(DirectSEMError):
                yield name, diagram(result, View(values, group, estimator))
