"""Axes for the few kinds of plot in a report. A plotting library takes longer than most fits."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

from markupsafe import Markup

from directsem.report import svg, wording

Values = Sequence[float | None]
# Okabe and Ito's colours suit colour-blind readers, and the dashes survive printing in grey.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1c2430", "#8c8c00")
DASHES = (None, "6 3", "2 2.5", "8 3 2 3", "12 3")
WIDE, SMALL = 340 + 250j, 224 + 160j


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


class Axis:
    """Maps the span of some values to a stretch of the picture."""

    def __init__(self, values: Iterable[float | None], start: float, end: float) -> None:
        known = [value for value in values if value is not None] or [0.0]
        low, high = min(known), max(known)
        margin = 0.04 * (high - low) if high - low > 1e-12 * abs(high) else 0.1 * abs(high) or 1.0
        self.low, self.high, self.start, self.end = low - margin, high + margin, start, end

    def __call__(self, value: float) -> float:
        return self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start)

    def ticks(self, room: float) -> list[tuple[float, str]]:
        """Round values at least `room` apart, each as its place and its text."""
        least = (self.high - self.low) * min(room / abs(self.end - self.start), 0.2)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
        values = [k * step for k in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        return [(self(value), wording.signed(f"{value:.9g}")) for value in values]


class Chart:
    """One panel. Everything to be drawn must lie within `xs` and `ys`."""

    def __init__(
        self,
        title: str,
        x_label: str,
        y_label: str | None,
        xs: Iterable[float | None],
        ys: Iterable[float | None],
        size: complex = WIDE,
        left: float = 12,
    ) -> None:
        """Without `y_label` there is no vertical axis, and the plot starts at `left`."""
        self.title, self.size, self.parts = title, size, list[Markup]()
        self.top, self.bottom = 26.0, size.imag - 38
        self.y = Axis(ys, self.bottom, self.top)
        y_ticks = self.y.ticks(26) if y_label else []
        left = 26 + max(svg.width(text, 10) for _, text in y_ticks) if y_ticks else left
        self.x = Axis(xs, left, size.real - 14)
        self._legend: list[tuple[str, int, bool]] = []
        for y, text in y_ticks:
            self._stroke([complex(left, y), complex(self.x.end, y)], svg.FAINT)
            self.parts.append(svg.text(complex(left - 5, y), text, 10, "end"))
        for x, text in self.x.ticks(max(34, svg.width(f"{self.x.high:.3g}", 10) + 14)):
            self._stroke([complex(x, self.bottom), complex(x, self.bottom + 4)], svg.GREY)
            self.parts.append(svg.text(complex(x, self.bottom + 12), text, 10))
        self._stroke([complex(left, self.bottom), complex(self.x.end, self.bottom)], svg.GREY)
        most = int(size.real / 7)
        self.parts += [
            svg.text(complex(size.real / 2, 11), wording.shortened(title, most), font_weight="bold"),
            svg.text(complex((left + self.x.end) / 2, size.imag - 10), wording.shortened(x_label, most), 11),
        ]
        if y_label:
            middle = complex(9, (self.top + self.bottom) / 2)
            self.parts.append(svg.text(middle, wording.shortened(y_label, 36), 11, turned=True))

    def at(self, x: float, y: float) -> complex:
        return complex(self.x(x), self.y(y))

    def _stroke(self, some: Iterable[complex], stroke: str, **style: object) -> None:
        self.parts.append(
            svg.element("polyline", points=svg.points(some), fill="none", stroke=stroke, **style)
        )

    def _series(self, some: Iterable[complex], index: int) -> None:
        self._stroke(some, colour(index), stroke_width=1.8, stroke_dasharray=DASHES[index % len(DASHES)])

    def _marker(self, at: complex, index: int) -> None:
        """Each series has its own shape."""
        corners, turn = ((16, 0), (4, 0.5), (3, 0.75), (4, 0), (3, 0.25))[index % 5]
        radius = 3.2 if corners > 4 else 4.2
        outline = [at + radius * 1j ** (4 * (k - turn) / corners) for k in range(corners)]
        self.parts.append(svg.element("polygon", points=svg.points(outline), fill=colour(index)))

    def line(self, xs: Sequence[float], ys: Values, index: int = 0) -> None:
        """It breaks where a value is missing."""
        points = [None if y is None else self.at(x, y) for x, y in zip(xs, ys, strict=True)]
        for _, run in groupby(points, lambda point: point is None):
            if known := [point for point in run if point is not None]:
                self._series(known, index)

    def dots(self, xs: Values, ys: Values, index: int = 0) -> None:
        for x, y in zip(xs, ys, strict=True):
            if x is not None and y is not None:
                self._marker(self.at(x, y), index)

    def band(self, xs: Sequence[float], lower: Values, upper: Values, index: int = 0) -> None:
        edges = [*zip(xs, lower, strict=True), *reversed([*zip(xs, upper, strict=True)])]
        outline = [self.at(x, y) for x, y in edges if y is not None]
        if len(outline) == len(edges):
            self.parts.append(
                svg.element("polygon", points=svg.points(outline), fill=colour(index), fill_opacity="0.14")
            )

    def whisker(self, lower: float | None, upper: float | None, y: float, index: int) -> None:
        if lower is not None and upper is not None:
            self._stroke([self.at(lower, y), self.at(upper, y)], colour(index), stroke_width=1.5)

    def bars(self, edges: Sequence[float], heights: Sequence[float]) -> None:
        steps = [self.at(edges[i + side], height) for i, height in enumerate(heights) for side in (0, 1)]
        outline = [complex(steps[0].real, self.bottom), *steps, complex(steps[-1].real, self.bottom)]
        self.parts.append(
            svg.element("polygon", points=svg.points(outline), fill=colour(0), fill_opacity=0.4)
        )

    def density(self, edges: Sequence[float], shares: Sequence[float]) -> None:
        """A low histogram along the horizontal axis, on no scale of its own."""
        ends = [min(max(self.x(edge), self.x.start), self.x.end) for edge in edges]
        rise = 0.14 * (self.bottom - self.top) / (max(shares) or 1.0)
        steps = [
            complex(ends[i + side], self.bottom - rise * own)
            for i, own in enumerate(shares)
            for side in (0, 1)
        ]
        outline = [complex(ends[0], self.bottom), *steps, complex(ends[-1], self.bottom)]
        self.parts.append(svg.element("polygon", points=svg.points(outline), fill=svg.GREY, fill_opacity=0.3))

    def shade(self, lower: float | None, upper: float | None) -> None:
        """A stretch of the horizontal axis. A missing end is unbounded."""
        start = self.x.start if lower is None else max(self.x.start, self.x(lower))
        end = self.x.end if upper is None else min(self.x.end, self.x(upper))
        if start < end:
            half = complex(end - start, self.bottom - self.top) / 2
            self.parts.insert(0, svg.box(complex(start, self.top) + half, half, fill="#fbf0d9"))

    def vertical(self, x: float | None, dashed: bool = True) -> None:
        if x is not None and self.x.low <= x <= self.x.high:
            ends = [complex(self.x(x), self.top), complex(self.x(x), self.bottom)]
            self._stroke(ends, svg.GREY if dashed else svg.INK, stroke_dasharray="4 3" if dashed else None)

    def horizontal(self, y: float) -> None:
        self._stroke([self.at(self.x.low, y), self.at(self.x.high, y)], svg.GREY, stroke_dasharray="4 3")

    def name_row(self, y: float, name: str) -> None:
        self.parts.append(svg.text(complex(self.x.start - 6, self.y(y)), name, 11, "end"))

    def key(self, name: str, index: int, marker: bool = False) -> None:
        self._legend.append((wording.shortened(name, 50), index, marker))

    def finished(self) -> Markup:
        at = complex(12, self.size.imag + 8)
        for name, index, marker in self._legend:
            length = svg.width(name, 10) + 36
            if at.real > 12 and at.real + length > self.size.real:
                at = complex(12, at.imag + 15)
            if marker:
                self._marker(at + 13, index)
            else:
                self._series([at, at + 20], index)
            self.parts.append(svg.text(at + 24, name, 10, "start"))
            at += length
        size = complex(self.size.real, at.imag + 10) if self._legend else self.size
        return svg.document(0j, size, self.title, self.parts)
