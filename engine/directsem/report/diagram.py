"""Draws a path diagram as SVG."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from directsem.errors import DirectSEMError, listing
from directsem.estimators.registry import ESTIMATORS
from directsem.limits import ACCEPTED
from directsem.model.compile import compile_model
from directsem.model.table import Table
from directsem.report import svg, wording
from directsem.report.layout import Arrow, Layout, Node, lay_out
from directsem.report.outline import outline
from directsem.results.levels import with_marked_names
from directsem.schema.results import CompareResult, FitResult, Result, StudyResult

type Points = NDArray[np.complex128]
Scale = Literal["std", "est"]
SAMPLES = 41
# Where along its arrow a number may stand, best first, as positions among the samples.
SPOTS = np.array([20, 17, 23, 14, 26, 11, 29, 8, 32])
ITEM_SPOTS = np.array([26, 29, 21, 32, 16])


@dataclass(frozen=True)
class Numbers:
    """What is written on a diagram."""

    arrows: dict[tuple[str, str, str], str]
    nodes: dict[str, str] = field(default_factory=dict)
    note: str = ""


def _sampled(curve: list[complex]) -> Points:
    """Points at even distances along a spline."""
    t = np.linspace(0, 1, 12)[:, None]
    basis = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    points = np.concatenate([basis @ np.array(curve[i : i + 4]) for i in range(0, len(curve) - 3, 3)])
    travelled = np.concatenate([[0], np.abs(np.diff(points)).cumsum()])
    even: Points = np.interp(np.linspace(0, travelled[-1], SAMPLES), travelled, points)
    return even


def _head(tip: complex, behind: complex, colour: str) -> Markup:
    way = (tip - behind) / (abs(tip - behind) or 1)
    corners = [tip, tip - way * (7.5 + 2.8j), tip - way * (7.5 - 2.8j)]
    return svg.element("polygon", points=svg.points(corners), fill=colour)


def _line(arrow: Arrow, points: Points) -> Iterator[Markup]:
    covariance = arrow.parameter.op == "~~"
    colour = svg.GREY if covariance else svg.INK
    yield svg.element(
        "path",
        d=f"M{svg.points(arrow.curve[:1])}C{svg.points(arrow.curve[1:])}",
        fill="none",
        stroke=colour,
        stroke_width=1.3 if arrow.parameter.op == "~" else 0.8,
        stroke_dasharray="4 2.5" if covariance else None,
    )
    yield _head(points[-1], points[-2], colour)
    if covariance:
        yield _head(points[0], points[1], colour)


def _shape(node: Node, below: str | None) -> Markup:
    style = {"fill": "#eef1f5" if node.product else svg.WHITE, "stroke": svg.INK, "stroke_width": 1.1}
    if node.latent:
        at, half = node.at, node.half
        outline = svg.element("ellipse", cx=at.real, cy=at.imag, rx=half.real, ry=half.imag, **style)
    else:
        outline = svg.box(node.at, node.half, **style)
    top = node.at - 7j * (len(node.lines) - (below is None))
    texts = [svg.text(top + 14j * index, line, turned=node.turned) for index, line in enumerate(node.lines)]
    if below:
        texts.append(svg.text(top + 14j * len(texts), below, 10, fill=svg.GREY))
    return svg.element("g", svg.element("title", node.name), outline, *texts)


def _overlaps(spots: Points, half: complex, centers: Points, halves: Points | complex) -> NDArray[np.intp]:
    gaps, reach = spots[:, None] - centers, half + halves
    counts: NDArray[np.intp] = ((abs(gaps.real) < reach.real) & (abs(gaps.imag) < reach.imag)).sum(axis=1)
    return counts


class _Labels:
    """Puts each number where it covers no shape, no other number and, if it can, no other arrow."""

    def __init__(self, layout: Layout, curves: list[Points]) -> None:
        self.centers = np.array([node.at for node in layout.nodes.values()])
        self.halves = np.array([node.half for node in layout.nodes.values()])
        crossing = [c for c, arrow in zip(curves, layout.arrows, strict=True) if not arrow.to_item]
        self.lines = np.concatenate([np.zeros(0, complex), *crossing])

    def place(self, arrow: Arrow, points: Points, text: str) -> Iterator[Markup]:
        size = 12 if arrow.parameter.op == "~" else 10
        half = complex(svg.width(text, size) / 2 + 1, size / 2)
        index = ITEM_SPOTS if arrow.to_item else SPOTS
        spots, ways = points[index], points[index + 1] - points[index - 1]
        if arrow.stub is not None:
            spots, ways = np.array([arrow.stub]), np.array([arrow.curve[-1] - arrow.stub])
        # A level line that runs into a number reads as a minus sign, so there the number stands above it.
        slopes = np.abs(np.tan(np.angle(ways)))
        spots = spots - 1j * np.where(slopes < 0.45, half.imag + 1 + slopes * half.real, 0)
        cost = 1000 * _overlaps(spots, half, self.centers, self.halves)
        if not arrow.to_item:
            cost += _overlaps(spots, half, self.lines, 4 + 4j) - _overlaps(spots, half, points, 4 + 4j)
        at = spots[cost.argmin()]
        self.centers, self.halves = np.append(self.centers, at), np.append(self.halves, half)
        yield svg.box(at, half, fill=svg.WHITE)
        yield svg.text(at, text, size, fill=svg.GREY if arrow.parameter.op == "~~" else None)


def _drawn(table: Table, numbers: Numbers) -> Markup:
    layout = lay_out(table)
    curves = [_sampled(arrow.curve) for arrow in layout.arrows]
    parts = [part for pair in zip(layout.arrows, curves, strict=True) for part in _line(*pair)]
    for key, node in layout.nodes.items():
        roomy = node.half.imag > 15 and not node.turned
        parts.append(_shape(node, numbers.nodes.get(key) if roomy else None))
    labels = _Labels(layout, curves)
    for arrow, points in zip(layout.arrows, curves, strict=True):
        if text := numbers.arrows.get((arrow.parameter.lhs, arrow.parameter.op, arrow.parameter.rhs)):
            parts += labels.place(arrow, points, text)
    extent = np.concatenate([labels.centers - labels.halves, labels.centers + labels.halves, *curves])
    corner = complex(extent.real.min(), extent.imag.min()) - (10 + 10j)
    size = complex(extent.real.max(), extent.imag.max()) + (10 + 10j) - corner
    hidden = f" The {layout.hidden_covariances} covariances among exogenous or final variables are not drawn."
    note = (numbers.note + hidden * bool(layout.hidden_covariances)).strip()
    if note and (lack := 380 - size.real) > 0:
        corner, size = corner - lack / 2, size + lack
    # A letter gets the room it takes in DejaVu Sans, the wider font that Linux uses where it has no Arial.
    for line in textwrap.wrap(note, int((size.real - 20) / 6.2)):
        parts.append(svg.text(corner + complex(10, size.imag + 6), line, 11, "start", fill=svg.GREY))
        size += 15j
    paths = [f"{p.rhs} to {p.lhs}" for p in table.parameters if p.op == "~" and p.value != 0]
    title = f"Path diagram with {wording.counted(len(table.latent), 'factor')}"
    return svg.document(corner, size, title + (f" and paths from {', '.join(paths)}" if paths else ""), parts)


def model_diagram(table: Table, note: str = "") -> Markup:
    """With the labels and values that the model gives."""
    given = {
        (p.lhs, p.op, p.rhs): wording.shortened(p.label or "", 16)
        if p.value is None
        else wording.signed(f"{p.value:.3g}")
        for p in table.parameters
    }
    return _drawn(table, Numbers(given, note=note))


def _estimates(fit: FitResult, scale: Scale, group: str | None) -> Numbers:
    arrows, tested = dict[tuple[str, str, str], str](), False
    for p in fit.parameters:
        if p.group == group and p.op in ("=~", "~", "~~"):
            marks = "" if p.op == "=~" else wording.stars(p.p)
            text = wording.share(p.std, 2) if scale == "std" else wording.number(p.est, 2)
            arrows[p.lhs, p.op, p.rhs] = text + marks
            tested |= bool(marks) and p.lhs != p.rhs
    note = f"{'Standardised' if scale == 'std' else 'Unstandardised'} estimates by "
    note += ESTIMATORS[fit.estimator].title + ("." if group is None else f", in group {group}.")
    note += " Error variances are not drawn."
    if tested:
        source = " in the debiased companion fit" * (fit.options.get("intervals") == "debiased")
        bounds = "*p < .05, **p < .01, ***p < .001".replace(" < ", "\u00a0<\u00a0")
        note += f" Tests are of the unstandardised paths and covariances{source}: {bounds}."
    explained = {r.name: f"R² = {wording.share(r.value, 2)}" for r in fit.r2 if r.group == group}
    return Numbers(arrows, explained, note)


def _chosen(option: str, wanted: str | None, known: list[str]) -> str | None:
    if wanted is not None and wanted not in known:
        remedy = f"This job has {listing(known)}." if known else "It does not apply to this job."
        raise DirectSEMError("invalid_option", f"'{option}' is '{wanted}'. {remedy}")
    return next(iter(known), None) if wanted is None else wanted


def result_diagram(
    result: Result, scale: Scale | None = None, group: str | None = None, estimator: str | None = None
) -> Markup:
    """A fit's estimates, by default those of the first group and estimator, or a study's population."""
    result = with_marked_names(result)
    fits = result.fits if isinstance(result, CompareResult) else {}
    estimator = _chosen("estimator", estimator, list(fits))
    if isinstance(result, StudyResult):
        _chosen("group", group, [])
        _chosen("values", scale, [])
        grouped = any(row.group for row in result.population_values)
        note = "Values of the population" + (" that the groups share." if grouped else ".")
        return model_diagram(compile_model(result.population, ACCEPTED), note)
    fit = result if isinstance(result, FitResult) else fits[str(estimator)]
    group = _chosen("group", group, list(fit.groups.n) if fit.groups else [])
    return _drawn(outline(fit, group), _estimates(fit, scale or "std", group))
