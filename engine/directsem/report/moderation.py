"""Tables of simple slopes and of conditional effects."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from directsem.report import figures, wording
from directsem.report.blocks import Block, Paragraph, Table
from directsem.report.estimates import Named, estimate_table
from directsem.report.wording import number
from directsem.schema.probes import ConditionalEffect, Probe
from directsem.schema.results import FitResult

_MOST_ROWS = 200
_KINDS = {"indirect": "Indirect", "total_indirect": "All indirect", "direct": "Direct", "total": "Total"}


def _regions(probe: Probe) -> str:
    def stretch(lower: float | None, upper: float | None) -> str:
        if lower is None:
            return "at any value" if upper is None else f"below {number(upper)}"
        return f"above {number(lower)}" if upper is None else f"from {number(lower)} to {number(upper)}"

    x = probe.slope_curve.x
    found = [
        f"{'significantly ' * (r.slope != 'not significant')}{r.slope} for {probe.moderator} "
        + stretch(r.lower, r.upper)
        for r in probe.regions
        if (r.lower is None or r.lower < x[-1]) and (r.upper is None or r.upper > x[0])
    ]
    beyond = any(not x[0] <= bound <= x[-1] for bound in probe.johnson_neyman)
    caution = f" Bounds outside {number(x[0], 2)} to {number(x[-1], 2)} are extrapolations." * beyond
    return f"The slope is {'; '.join(found)}.{caution}" if found else ""


def probes(fit: FitResult) -> Iterator[Block]:
    for index, probe in enumerate(fit.probes):
        plotted = [curve.at for curve in probe.outcome_curves]
        slopes = [slope for slope in probe.simple_slopes if slope.at in plotted] or probe.simple_slopes
        parts: dict[str, Sequence[Named]] = {
            "Slope at": [
                (wording.moderator_values(slope.at, probe, slope.labels), slope) for slope in slopes
            ],
            "Turning point": [(probe.focal, probe.turning_point)] if probe.turning_point else [],
        }
        title = f"Slope of {probe.outcome} on {probe.focal}, from the term {probe.term}"
        centred = f"The product is centred at {wording.moderator_values(probe.center, probe)}."
        if len(slopes) < len(probe.simple_slopes):
            centred += f" These are {len(slopes)} of the {len(probe.simple_slopes):,} slopes in the result."
        yield estimate_table(wording.in_group(title, probe.group), parts, fit, centred, _regions(probe))
        if index < figures.MOST_PANELS:
            yield figures.probe_figure(probe, fit)
    yield Paragraph(figures.only_first(figures.MOST_PANELS, len(fit.probes), "products"))


def _effect_rows(effects: Sequence[ConditionalEffect], levels: wording.Levels) -> Iterator[Named]:
    """One effect at each of its points, and then each distinct index."""
    spans = {name: float(np.ptp([e.at[name] for e in effects])) for name in effects[0].at}

    def where(e: ConditionalEffect, without: str | None = None) -> str:
        at = {name: value for name, value in e.at.items() if name != without}
        return wording.named_values(at, e.labels, spans, levels)

    yield from ((where(e) or "At any value", e) for e in effects)
    for name, first in effects[0].index.items():
        title = f"Index of moderated mediation, {name}"
        if np.allclose([e.index[name].est or 0.0 for e in effects], first.est or 0.0, atol=0):
            yield title, first
        else:
            yield from {f"{title}, at {where(e, name)}": e.index[name] for e in effects}.items()


def conditional_parts(fit: FitResult) -> dict[str, list[Named]]:
    """Rows by heading, for the sources and outcomes whose mediation is moderated.

    Sources that the probes take as moderators come last.
    """
    moderated = {(e.source, e.outcome) for e in fit.conditional_effects if e.at and e.kind == "total"}
    moderators, parts = {probe.moderator for probe in fit.probes}, dict[str, list[ConditionalEffect]]()
    # Without a direct effect, the total would repeat what is indirect.
    direct = {(e.source, e.outcome) for e in fit.conditional_effects if e.kind == "direct"}
    shown = [
        e
        for e in fit.conditional_effects
        if (e.source, e.outcome) in (moderated & direct if e.kind == "total" else moderated)
    ]
    for e in sorted(shown, key=lambda e: e.source in moderators):
        heading = f"{_KINDS[e.kind]}: {' → '.join([e.source, *e.through, e.outcome])}"
        parts.setdefault(wording.in_group(heading, e.group), []).append(e)
    levels = {name: own for probe in fit.probes for name, own in probe.levels.items()}
    return {heading: list(_effect_rows(effects, levels)) for heading, effects in parts.items()}


def conditional_effects(fit: FitResult) -> Table:
    parts = conditional_parts(fit)
    totals = accumulate(map(len, parts.values()))
    kept = {
        heading: part
        for (heading, part), total in zip(parts.items(), totals, strict=True)
        if total <= _MOST_ROWS
    }
    notes = ["An index is the change of an indirect effect for one unit of the moderator."]
    notes += [
        "A product is symmetric, so the later effects swap the roles of predictor and moderator."
    ] * any(e.source in {probe.moderator for probe in fit.probes} for e in fit.conditional_effects if e.index)
    notes += [f"These are {len(kept)} of the {len(parts)} effects in the result."] * (len(kept) < len(parts))
    return estimate_table("Conditional effects", kept, fit, *notes)
