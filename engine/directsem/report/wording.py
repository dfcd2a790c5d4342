"""Numbers and names as journals print them."""

import math
from collections.abc import Collection, Mapping
from typing import Self

from directsem.schema.base import ParameterName, Test
from directsem.schema.estimates import Estimate, Parameter
from directsem.schema.fit import OverallFit
from directsem.schema.probes import Probe
from directsem.schema.results import FitResult

ABSENT = "\u2014"
MINUS = "\u2212"
TIMES = "\u00d7"
INTERVALS = {
    "percentile": "percentile",
    "bca": "bias-corrected and accelerated",
    "basic": "basic",
    "normal": "normal-approximation",
}
_ERRORS = {
    "standard": "analytic",
    "robust": "robust",
    "jackknife": "jackknife",
    "replicate": "replicate-weight",
}

type Levels = Mapping[str, tuple[str, str]]
"""For a column that stands for a level of a text column, what its 0 and 1 mean."""


class Printed(str):
    """Text that keeps the numbers behind it, for a spreadsheet. Each is under the word for its column."""

    numbers: dict[str, float | None]

    @classmethod
    def of(cls, text: str, numbers: dict[str, float | None]) -> Self:
        made = cls(text)
        made.numbers = numbers
        return made


def _showing(value: float | None, text: str) -> str:
    return Printed.of(text, {"": value})


def bracketed(first: str, second: str, name: str) -> str:
    """Two printed numbers, of which the second goes in brackets."""
    main, other = (text.numbers[""] if isinstance(text, Printed) else None for text in (first, second))
    return first if other is None else Printed.of(f"{first} ({second})", {"": main, name: other})


def signed(text: str) -> str:
    return text.replace("-", MINUS)


def number(value: float | None, digits: int = 3) -> str:
    """For a value in the data's units, which must not be rounded to nothing."""
    if value is None:
        return ABSENT
    plain = value == 0 or 10**-digits <= abs(value) < 1e7
    return _showing(value, signed(f"{value:z.{digits}f}" if plain else f"{value:.1e}"))


def rounded(value: float | None, digits: int = 2) -> str:
    """For a value without units, where zero to these digits says enough."""
    if value is None or abs(value) >= 1:
        return number(value, digits)
    return _showing(value, signed(f"{value:z.{digits}f}"))


def precise(value: float | None, error: float | None, least: int = 3) -> str:
    """To `least` decimals, or as many more as show two digits of its error or spread."""
    if value is None or not error:
        return number(value, least)
    digits = max(least, 1 - math.floor(math.log10(error)))
    return rounded(value, digits) if digits < 8 else _showing(value, signed(f"{value:.3e}"))


def share(value: float | None, digits: int = 3) -> str:
    """For a value that should not pass 1, which goes without its leading zero."""
    text = rounded(value, digits)
    return _showing(value, text.replace("0.", ".", 1)) if text.lstrip(MINUS).startswith("0.") else text


def p_value(value: float | None) -> str:
    return _showing(value, "<\u00a0.001") if value is not None and value < 0.001 else share(value)


def stars(p: float | None) -> str:
    return "" if p is None else "*" * sum(p < bound for bound in (0.05, 0.01, 0.001))


def interval(lower: float | None, upper: float | None, error: float | None) -> str:
    if lower is None and upper is None:
        return ABSENT
    return Printed.of(f"[{precise(lower, error)}, {precise(upper, error)}]", {"lower": lower, "upper": upper})


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def statistic(test: Test) -> str:
    if test.statistic is None:
        return ABSENT
    name = "χ²" if test.df2 is None else "F"
    df = ", ".join(f"{df:g}" for df in (test.df, test.df2) if df is not None)
    numbers = {"": test.statistic, "df": test.df} | ({} if test.df2 is None else {"df2": test.df2})
    return Printed.of(f"{name}({df}) = {rounded(test.statistic)}", numbers) if df else rounded(test.statistic)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_group(text: str, group: str | None) -> str:
    return text if group is None else f"{text} ({group})"


def is_fixed(row: Estimate) -> bool:
    """What follows from other parameters, as an ordinal item's error variance does, is not free either."""
    return isinstance(row, Parameter) and not row.free and row.op != ":=" and not row.se


def is_usual_scale(row: Parameter) -> bool:
    return row.op == "~*~" and not row.free and math.isclose(row.est or 0, 1)


def uncaused(fit: FitResult) -> set[str]:
    """The variables whose intercept is their mean, in every group."""
    paths = [p for p in fit.parameters if p.op in ("=~", "~") and (p.free or p.est)]
    return {p.lhs for p in fit.parameters} - {p.rhs if p.op == "=~" else p.lhs for p in paths}


def has_instruments(fit: FitResult) -> bool:
    """Whether its estimates rest on them. Under other estimators they serve only the local tests."""
    return "instruments" in fit.options


def has_scaled_suggestions(fit: FitResult) -> bool:
    return any(s.unadjusted not in (None, s.statistic) for s in fit.suggestions)


def parameter(row: ParameterName, with_means: Collection[str] = ()) -> str:
    """Arrows run from cause to effect."""
    match row.op:
        case "=~":
            return f"{row.lhs} → {row.rhs}"
        case "~":
            return f"{row.rhs} → {row.lhs}"
        case "~~":
            return f"Variance of {row.lhs}" if row.lhs == row.rhs else f"{row.lhs} ↔ {row.rhs}"
        case "~1":
            return f"{'Mean' if row.lhs in with_means else 'Intercept'} of {row.lhs}"
        case "|":
            return f"Threshold {row.rhs.removeprefix('t')} of {row.lhs}"
        case "~*~":
            return f"Scale of {row.lhs}"
        case ":=":
            return f"{row.lhs} := {row.rhs}"


def companion_note(fit: FitResult) -> str:
    """For intervals that come from a second fit. Releases up to 0.2.0, whose `fit` names no estimator, did
    not widen them.
    """
    if fit.options["se"] == "none" or all(p.est_debiased in (None, p.est) for p in fit.parameters):
        return ""
    ending = "and are widened to hold the estimate" if fit.fit.estimator else "and need not hold the estimate"
    return (
        "Tests and intervals allow for the estimator's small-sample bias. They come from a fit with sums of "
        f"items as instruments and no penalty, {ending}. So the test statistic is not the estimate over its "
        "error."
    )


def indices_note(fit: OverallFit) -> str:
    """Which of lavaan's three kinds of CFI, TLI and RMSEA are shown."""
    if fit.estimator is None and fit.cfi is not None:
        return "The indices rest on that statistic, so cut-offs made for maximum likelihood do not apply."
    if fit.unadjusted is None or fit.robust is None or fit.rmsea is None:
        return ""
    note = "CFI, TLI and RMSEA are the robust ones."
    if scaled := fit.scaled:
        note += f" The scaled ones are {share(scaled.cfi)}, {share(scaled.tli)} and {share(scaled.rmsea)}."
    return note


def shortened(text: str, most: int) -> str:
    """The middle goes, since the items of a battery differ at the end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"


def named_values(
    at: Mapping[str, float], labels: Mapping[str, str], spans: Mapping[str, float], levels: Levels
) -> str:
    """Each to the precision of its variable's span, since a mean can be zero but for rounding."""
    return ", ".join(
        levels[name][int(value)]
        if name in levels and value in (0, 1)
        else in_group(f"{name} = {precise(value, spans[name], 2)}", labels.get(name))
        for name, value in at.items()
    )


def moderator_values(at: Mapping[str, float], probe: Probe, labels: Mapping[str, str] | None = None) -> str:
    used: dict[str, list[float]] = {probe.focal: probe.outcome_curves[0].x}
    # The curves span the same values as the slopes, of which there can be thousands.
    points = probe.outcome_curves if probe.outcome_curves[0].at else probe.simple_slopes
    used |= {name: [point.at[name] for point in points] for name in points[0].at}
    spans = {name: max(values) - min(values) for name, values in used.items()}
    return named_values(at, labels or {}, spans, probe.levels)


def intervals_note(fit: FitResult) -> str:
    """What the intervals are, and whether the estimates are weighted or pooled."""
    options = fit.options
    notes = [f"Estimates are weighted by {options['weights']}."] * bool(options["weights"])
    notes += [f"They pool {fit.imputations} data sets by Rubin's rules."] * bool(fit.imputations)
    if draws := fit.bootstrap:
        notes.append(f"Intervals are {INTERVALS[draws.interval]} ones, from {draws.used:,} bootstrap draws.")
        notes += ["The p-values come from the same draws, not from z."] * (draws.p_from == "interval")
    elif options["se"] != "none":
        design = fit.design and (options["cluster"] or options["strata"]) and not fit.fit.levels
        kind = (
            "design-based" if design and options["se"] in ("standard", "robust") else _ERRORS[options["se"]]
        )
        notes.append(f"Intervals are Wald intervals, from {kind} standard errors.")
    return " ".join(notes)


def product_checks(fit: FitResult) -> dict[str, Test | None]:
    """The checks of a model with products, by their hypotheses."""
    own = fit.fit
    return {
        "All product terms are zero, by the likelihood ratio": own.likelihood_ratio,
        "The paths that the model omits, fixes or ties are right": own.structural,
        "The omitted squares are zero": own.squares,
        "The products equal those of an estimator that needs no normal factors": own.normal_factors,
    }


def quadrature_note(fit: OverallFit) -> str:
    if not (own := fit.quadrature) or not own.factors:
        return ""
    return (
        f"The likelihood was integrated over {', '.join(own.factors)} with {own.nodes} nodes each. "
        f"With {own.checked_with}, no estimate would move by more than {number(own.change)} standard errors."
    )
