"""Tables of estimates, each with its error, test and interval."""

from collections.abc import Collection, Mapping, Sequence

from directsem.report import wording
from directsem.report.blocks import Footnotes, Table
from directsem.report.wording import interval, p_value, precise, rounded, share
from directsem.schema.estimates import Difference, Effect, Estimate, Parameter, StandardizedEstimate
from directsem.schema.probes import ConditionalEffect
from directsem.schema.results import CompareResult, FitResult

Named = tuple[str, Estimate]
_KINDS = {
    "~": "Paths",
    ":=": "Defined parameters",
    "=~": "Loadings",
    "~~": "Covariances and variances",
    "~1": "Intercepts and means",
    "|": "Thresholds",
    "~*~": "Scales",
}
_NOTES = {
    "~~": "For a variable that has a cause in the model, these are of its error.",
    "~1": "Those that are fixed at 0 are not listed.",
    "|": "Threshold k is where the normal response behind an item passes from its category k to the next.",
}


def _cells(row: Estimate, standardized: bool, crossing: bool, pooled: bool) -> list[str]:
    fixed = wording.is_fixed(row)
    cells = [precise(row.est, row.se), "fixed" if fixed else precise(row.se, row.se)]
    cells += [
        rounded(row.std, 3) if isinstance(row, StandardizedEstimate | ConditionalEffect) else ""
    ] * standardized
    rest = [share(row.sign_crossing) if isinstance(row, Parameter) else ""] * crossing
    rest += [rounded(row.z), p_value(row.p), interval(row.ci_lower, row.ci_upper, row.se)]
    rest += [rounded(row.df, 0), share(row.fmi, 2)] * pooled
    return cells + ([""] * len(rest) if fixed else rest)


def estimate_table(
    title: str, parts: Mapping[str, Sequence[Named]], fit: FitResult, *notes: str, companion: bool = True
) -> Table:
    """`parts` are by heading. A lone part's heading is not shown."""
    parts = {heading: part for heading, part in parts.items() if part}
    every = [row for part in parts.values() for _, row in part]
    tested = fit.options["se"] != "none"
    standardized = any(isinstance(row, StandardizedEstimate | ConditionalEffect) for row in every)
    crossing = (
        any(e.ridge for e in fit.equations)
        and bool(fit.bootstrap)
        and any(isinstance(r, Parameter) for r in every)
    )
    df = fit.design.df if fit.design else None
    columns = [
        "Estimate",
        "SE",
        *["Std."] * standardized,
        *["Cross"] * crossing,
    ]
    pooled, level = bool(fit.imputations), wording.percent(fit.options["level"])
    columns += [
        "t" if pooled else "z" if df is None else f"t({df})",
        "p",
        f"{level} CI",
        *["df", "FMI"] * pooled,
    ]
    kept = [i for i, name in enumerate(columns) if tested or name in ("Estimate", "Std.")]
    footnotes, rows = Footnotes(), list[Sequence[str] | str]()
    for heading, part in parts.items():
        rows += [heading] * (len(parts) > 1)
        for name, row in part:
            cells = _cells(row, standardized, crossing, pooled)
            rows.append([footnotes.marked(name, row.note), *(cells[i] for i in kept)])
    explained = [
        *["Std. is the fully standardised estimate."] * standardized,
        *["Cross is the share of bootstrap draws on the other side of zero."] * crossing,
        *["FMI is the fraction of missing information."] * (pooled and tested),
        *filter(None, [wording.intervals_note(fit) * companion, wording.companion_note(fit) * companion]),
    ]
    return Table(title, ["", *(columns[i] for i in kept)], rows, [*notes, *explained, *footnotes()])


def _named(p: Parameter, with_means: Collection[str]) -> Named:
    label = f" [{p.label}]" if p.label and p.op != ":=" else ""
    return wording.in_group(wording.parameter(p, with_means) + label, p.group), p


def parameter_table(title: str, fit: FitResult, *ops: str) -> Table:
    # Fixed zeros say little, except for a loading such as a growth curve's first.
    shown = [p for p in fit.parameters if p.free or p.est or p.op in (":=", "|", "=~")]
    shown = [p for p in shown if not wording.is_usual_scale(p)]
    shown.sort(key=lambda p: p.op == "~~" and p.lhs == p.rhs)
    notes, with_means = [_NOTES[op] for op in ops if op in _NOTES], wording.uncaused(fit)
    parts = {_KINDS[op]: [_named(p, with_means) for p in shown if p.op == op] for op in ops}
    return estimate_table(title, parts, fit, *notes)


def shown_effects(fit: FitResult) -> list[Effect]:
    """Without centring, an effect holds where an observed moderator is 0.

    `conditional_effects` serves then.
    """
    factors = {factor.name for factor in fit.factors}
    moderated = {(e.source, e.outcome) for e in fit.conditional_effects if e.at.keys() - factors}
    hidden = moderated if fit.options.get("center") is False else set()
    return [e for e in fit.effects if (e.source, e.target) not in hidden]


def indirect_rows(fit: FitResult) -> list[tuple[str | None, str, Estimate]]:
    """Each sum, and after it each of its routes if it has several. With the group."""
    routes: dict[tuple[str, str, str | None], list[ConditionalEffect]] = {}
    for e in fit.conditional_effects:
        if e.kind == "indirect" and not e.at:
            routes.setdefault((e.source, e.outcome, e.group), []).append(e)
    rows = list[tuple[str | None, str, Estimate]]()
    for total in (e for e in shown_effects(fit) if e.kind == "indirect"):
        own = routes.get((total.source, total.target, total.group), [])
        rows.append((total.group, f"{total.source} → {total.target}" + ", in all" * (len(own) > 1), total))
        rows += [(e.group, " → ".join([e.source, *e.through, e.outcome]), e) for e in own if len(own) > 1]
    return rows


def effects(fit: FitResult) -> Table:
    mediated = {(e.source, e.target, e.group) for e in shown_effects(fit) if e.kind == "indirect"}

    def whole(kind: str) -> list[Named]:
        own = [e for e in fit.effects if e.kind == kind and (e.source, e.target, e.group) in mediated]
        return [(wording.in_group(f"{e.source} → {e.target}", e.group), e) for e in own]

    indirect = [(wording.in_group(name, group), e) for group, name, e in indirect_rows(fit)]
    notes = ["They hold where the moderators are at their means."] * bool(
        fit.probes and fit.options.get("center") is not False
    )
    parts = {"Direct": whole("direct"), "Indirect": indirect, "Total": whole("total")}
    return estimate_table("Direct, indirect and total effects", parts, fit, *notes)


def _by_pair(differences: Sequence[Difference], with_means: Collection[str]) -> dict[str, list[Named]]:
    parts: dict[str, list[Named]] = {}
    for d in differences:
        name = wording.in_group(wording.parameter(d, with_means), d.group)
        parts.setdefault(f"{d.second} minus {d.first}", []).append((name, d))
    return parts


def difference_table(what: str, differences: Sequence[Difference], fit: FitResult, companion: bool) -> Table:
    parts = _by_pair(differences, wording.uncaused(fit))
    title = f"Differences between {what}" + (f": {next(iter(parts))}" if len(parts) == 1 else "")
    note = "Differences are of unstandardised estimates."
    note += " The p-values are not adjusted for their number." * any(d.p is not None for d in differences)
    return estimate_table(title, parts, fit, note, companion=companion)


def side_by_side(result: CompareResult) -> Table:
    rows = list[Sequence[str] | str]()
    for op, heading in _KINDS.items():
        part = [p for p in result.parameters if p.op == op and p.differences]
        rows += [heading] * bool(part)
        for p in part:
            cells = [
                wording.bracketed(precise(e.est, e.se), precise(e.se, e.se), "SE")
                for e in map(p.estimates.__getitem__, result.estimators)
            ]
            rows.append([wording.in_group(wording.parameter(p), p.group), *cells])
    note = "Unstandardised estimates, with any standard errors in brackets."
    return Table("Estimates by estimator", ["", *result.estimators], rows, [note])
