"""The plots of a fit and of a comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from markupsafe import Markup

from directsem.errors import DirectSEMError, series
from directsem.report import svg, wording
from directsem.report.blocks import Block, Figure, Paragraph
from directsem.report.charts import SMALL, WIDE, Chart
from directsem.report.diagram import result_diagram
from directsem.report.draws import MOST_PARAMETERS, Histogram
from directsem.schema.equations import RidgeChoice
from directsem.schema.probes import Curve, Probe
from directsem.schema.results import CompareResult, FitResult, Result

MOST_DIAGRAMS = 4
MOST_PANELS = 12
MOST_COMPARED = 24


def only_first(shown: int, total: int, what: str) -> str:
    return f" Only the first {shown} of {total} {what} are drawn." if total > shown else ""


def diagrams(result: Result) -> Iterator[Block]:
    fit = next(iter(result.fits.values())) if isinstance(result, CompareResult) else result
    groups = list[str | None](fit.groups.n) if isinstance(fit, FitResult) and fit.groups else [None]
    try:
        for group in groups[:MOST_DIAGRAMS]:
            yield Figure(wording.in_group("Path diagram", group), [result_diagram(result, group=group)])
        yield Paragraph(only_first(MOST_DIAGRAMS, len(groups), "groups"))
    except DirectSEMError as error:
        yield Paragraph(error.detail)


def model_diagrams(result: CompareResult) -> Iterator[Block]:
    for name, fit in result.fits.items():
        for block in diagrams(fit):
            yield replace(block, title=f"{block.title}: {name}") if isinstance(block, Figure) else block


def _curves(title: str, x_label: str, y_label: str, curves: Sequence[Curve], *also: float) -> Chart:
    ys = [y for curve in curves for y in (*curve.y, *curve.lower, *curve.upper)]
    chart = Chart(title, x_label, y_label, curves[0].x, [*ys, *also])
    for index, curve in enumerate(curves):
        chart.band(curve.x, curve.lower, curve.upper, index)
    for index, curve in enumerate(curves):
        chart.line(curve.x, curve.y, index)
    return chart


def probe_figure(probe: Probe, fit: FitResult) -> Figure:
    title = "Expected outcome" if probe.focal == probe.moderator else "Simple slopes"
    outcome = _curves(title, probe.focal, probe.outcome, probe.outcome_curves)
    for index, curve in enumerate(probe.outcome_curves):
        if curve.at:
            outcome.key(wording.moderator_values(curve.at, probe, curve.labels), index)
    slope = _curves(
        "Johnson-Neyman regions", probe.moderator, f"Slope of {probe.focal}", [probe.slope_curve], 0
    )
    slope.horizontal(0)
    if probe.distribution:
        slope.density(probe.distribution.edges, [share or 0.0 for share in probe.distribution.shares])
    for region in probe.regions:
        if region.slope != "not significant":
            slope.shade(region.lower, region.upper)
    for bound in probe.johnson_neyman:
        slope.vertical(bound)
    note = probe.note or (
        f"Bands are pointwise {wording.percent(fit.options['level'])} intervals. Where the background "
        "is shaded, the slope differs significantly from zero."
        + f" The bars show where the values of {probe.moderator} lie."
        * bool(probe.distribution)
    )
    if fit.options.get("intervals") == "debiased" and not probe.note:
        note += " Bands and regions are the debiased companion fit's, so a line need not lie mid-band."
    title = wording.in_group(f"The effect of {probe.term} on {probe.outcome}", probe.group)
    return Figure(title, [outcome.finished(), *([slope.finished()] if probe.regions else [])], note)


def _cross_validation(title: str, ridge: RidgeChoice) -> Markup:
    chart = Chart(
        title, f"Penalty λ (chosen: {ridge.penalty:g})", "Squared error", ridge.grid, ridge.cv_curve, SMALL
    )
    chart.line(ridge.grid, ridge.cv_curve)
    chart.vertical(ridge.penalty)
    return chart.finished()


def cross_validation(fit: FitResult) -> Figure:
    """Structural equations come first."""
    outcomes = {p.lhs for p in fit.parameters if p.op == "~"}
    outcomes |= {factor.scaling_indicator for factor in fit.factors if factor.scaling_indicator}
    curves = [
        (wording.in_group(f"{e.dependent} on {', '.join(e.predictors)}", e.group), e.ridge)
        for e in sorted(fit.equations, key=lambda e: e.dependent not in outcomes)
        if e.ridge and len(e.ridge.cv_curve) > 1
    ]
    return Figure(
        "Cross-validation of the ridge penalty",
        [_cross_validation(*curve) for curve in curves[:MOST_PANELS]],
        "Mean squared error of prediction in held-out rows. The dashed line marks the chosen penalty."
        + only_first(MOST_PANELS, len(curves), "equations"),
    )


def _histogram(histogram: Histogram, debiased: bool) -> Iterator[Markup]:
    p, counts, edges = histogram.parameter, histogram.counts, histogram.edges
    if not counts:
        return
    center = p.est_debiased if debiased else p.est
    title = wording.in_group(wording.parameter(p), p.group)
    xs = [edges[0], edges[-1], center, p.ci_lower, p.ci_upper]
    label = "Debiased estimate" if debiased else "Estimate"
    chart = Chart(title, label, None, xs, [0, max(counts)], SMALL)
    chart.bars(edges, counts)
    chart.vertical(center, dashed=False)
    chart.vertical(p.ci_lower)
    chart.vertical(p.ci_upper)
    yield chart.finished()


def bootstrap(fit: FitResult, histograms: Sequence[Histogram]) -> Iterator[Figure]:
    if not (histograms and fit.bootstrap):
        return
    debiased, count = fit.options.get("intervals") == "debiased", histograms[0].draws
    yield Figure(
        "Bootstrap distributions",
        [panel for histogram in histograms for panel in _histogram(histogram, debiased)],
        f"The central 99% of {'the first ' * (count < fit.bootstrap.draws)}{count:,} draws"
        f"{' of the debiased companion fit' * debiased}. The solid line is the estimate, and the dashed "
        f"lines end its {wording.percent(fit.options['level'])} interval."
        + f" At most {MOST_PARAMETERS} parameters are drawn."
        * (len(histograms) == MOST_PARAMETERS),
    )


def comparison(result: CompareResult) -> Iterator[Figure]:
    for what, ops in (("Paths", ("~", ":=")), ("Loadings", ("=~",))):
        rows = [p for p in result.parameters if p.op in ops and p.differences]
        shown, count = rows[:MOST_COMPARED], len(result.estimators)
        if not shown:
            continue
        names = [wording.shortened(wording.in_group(wording.parameter(p), p.group), 36) for p in shown]
        xs = [x for p in shown for e in p.estimates.values() for x in (e.est, e.ci_lower, e.ci_upper)]
        left = max(svg.width(name, 11) for name in names) + 14
        size = complex(WIDE.real + left, 70 + len(shown) * (8 * count + 12))
        chart = Chart(what, "Unstandardised estimate", None, [0, *xs], [-0.4, len(shown) - 0.6], size, left)
        chart.vertical(0)
        for y, (name, p) in enumerate(reversed([*zip(names, shown, strict=True)])):
            chart.name_row(y, name)
            for index, e in enumerate(p.estimates.values()):
                own = y - (index - (count - 1) / 2) / (count + 1.5)
                chart.whisker(e.ci_lower, e.ci_upper, own, index)
                chart.dots([e.est], [own], index)
        for index, name in enumerate(result.estimators):
            chart.key(name, index, marker=True)
        has_lines = any(e.ci_lower is not None for p in shown for e in p.estimates.values())
        note = f"Lines are {wording.percent(result.options['level'])} intervals." * has_lines
        debiased = [n for n, fit in result.fits.items() if fit.options.get("intervals") == "debiased"]
        if debiased and has_lines:
            note += f" Those of {series(debiased)} allow for small-sample bias, so they need not "
            note += "be centred on the estimate."
        note += only_first(MOST_COMPARED, len(rows), "parameters")
        yield Figure(f"{what} by estimator", [chart.finished()], note)
