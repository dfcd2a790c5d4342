"""A result as plain text, under the headings that lavaan uses. Our own words are ASCII, for any console."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from directsem.report import diagnostics, estimates, moderation, steps, wording
from directsem.report.blocks import Block, Items, Paragraph, Table
from directsem.results.levels import with_marked_names
from directsem.schema.base import ParameterName, Test
from directsem.schema.estimates import Estimate, Groups, Parameter, StandardizedEstimate
from directsem.schema.probes import ConditionalEffect
from directsem.schema.results import CompareResult, FitResult, InvarianceResult, Result, StudyResult

WIDTH = 100
Row = Sequence[str]
Section = tuple[str, Sequence[Row]]
_HEADINGS = {"=~": "Latent Variables", "~": "Regressions", "~~": "Covariances"}
_ASCII = str.maketrans({wording.MINUS: "-", wording.ABSENT: "NA", "\u00a0": " ", "→": "->"})
_FIT_COLUMNS = ["Chisq", "df", "P-value", "CFI", "TLI", "RMSEA", "SRMR"]
_CENTRED = "Variables are centred in products, so a main effect holds at the other variable's mean."
_FROM_DRAWS = "P-values come from the draws, as intervals do. Only more draws can show a smaller one."


def _plain(text: str) -> str:
    return text.translate(_ASCII)


def _in_units(value: float | None, error: float | None = None) -> str:
    return _plain(wording.precise(value, error))


def _pure(value: float | None) -> str:
    return _plain(wording.rounded(value, 3))


def _p(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else _pure(value)


def _name(row: ParameterName, group: str | None = None) -> str:
    return f"{row.lhs} {row.op} {row.rhs}".strip() + ("" if group is None else f" [{group}]")


def _wrapped(text: str, mark: str = "") -> str:
    return textwrap.fill(text, WIDTH, initial_indent=f"  {mark}", subsequent_indent=" " * (2 + len(mark)))


def _tables(header: Row, sections: Iterable[Section]) -> Iterator[str]:
    """Those that have rows, with the same column widths. A short row leaves its last cells blank."""
    filled = [(title, rows) for title, rows in sections if rows]
    every = [["", *header], *(row for _, rows in filled for row in rows)]
    widths = [max(len(row[i]) for row in every if i < len(row)) for i in range(len(header) + 1)]
    for title, rows in filled:
        yield from ("", f"{title}:")
        for first, *rest in (["", *header], *rows):
            cells = (cell.rjust(max(width, 8)) for cell, width in zip(rest, widths[1:], strict=False))
            yield f"  {first.ljust(max(widths[0], 16))} {' '.join(cells)}".rstrip()


def _facts(title: str | None, facts: Iterable[tuple[str, object]], *notes: str | None) -> Iterator[str]:
    yield from ("", f"{title}:") if title else ("",)
    yield from (f"  {name} {value!s:>{max(56 - len(name), 0)}}" for name, value in facts)
    yield from (_wrapped(note) for note in notes if note)


def _blocks(*blocks: Block) -> Iterator[str]:
    """Some of the report's tables, with their notes."""
    for block in blocks:
        if isinstance(block, Table) and block.rows:
            rows = [[_plain(cell) for cell in row] for row in (block.columns, *block.rows)]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            pads = [str.ljust if index < block.worded else str.rjust for index in range(len(widths))]
            yield from ("", f"{block.title}:")
            for row in rows:
                cells = (pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True))
                yield f"  {'  '.join(cells)}".rstrip()
            yield from [_wrapped(_plain(" ".join(block.notes)))] * bool(block.notes)
        elif isinstance(block, Items):
            yield from ("", *(_wrapped(entry, "- ") for entry in block.entries))
        elif isinstance(block, Paragraph):
            yield from ("", _wrapped(block.text))


def _test(test: Test) -> list[tuple[str, str]]:
    if test.statistic is None:
        return []
    df = ", ".join(f"{df:g}" for df in (test.df, test.df2) if df is not None)
    statistic = "Test statistic" if test.df2 is None else "Test statistic (F)"
    return [(statistic, _pure(test.statistic)), ("Degrees of freedom", df), ("P-value", _p(test.p))]


class _Estimates:
    """Lays out rows of estimates, and gathers their notes."""

    def __init__(self, fit: FitResult) -> None:
        self.tested = fit.options["se"] != "none"
        self.pooled = bool(fit.imputations)
        letter = "t" if self.pooled or (fit.design and fit.design.df is not None) else "z"
        tests = [f"{letter}-value", "P-value", "ci.lower", "ci.upper", *["df", "fmi"] * self.pooled]
        self.header = [
            "Estimate",
            *["Std.Err"] * self.tested,
            *tests * self.tested,
        ]
        self.notes: dict[str, int] = {}

    def row(self, name: str, row: Estimate) -> Row:
        if row.note:
            name += f" [{self.notes.setdefault(row.note, len(self.notes) + 1)}]"
        ends = [_in_units(end, row.se) for end in (row.ci_lower, row.ci_upper)]
        pooled = [_plain(wording.rounded(row.df, 0)), _pure(row.fmi)] * self.pooled
        rest = [_in_units(row.se, row.se), _pure(row.z), _p(row.p), *ends, *pooled] * self.tested
        if wording.is_fixed(row):
            rest = [""] * len(rest)
        std = [_pure(row.std)] if isinstance(row, StandardizedEstimate | ConditionalEffect) else []
        return [name, _in_units(row.est, row.se), *rest, *std]

    def footnotes(self) -> Iterator[str]:
        yield from [""] * bool(self.notes)
        yield from (_wrapped(note, f"[{number}] ") for note, number in self.notes.items())


def _parameters(fit: FitResult, group: str | None, layout: _Estimates) -> Iterator[Section]:
    """As in lavaan, a dot marks a variable with a cause: its variance and covariances are its error's."""
    own = [p for p in fit.parameters if p.group == group]
    caused = {p.rhs if p.op == "=~" else p.lhs for p in own if p.op in ("=~", "~") and (p.free or p.est)}
    # Zeros that are fixed by default would bury the rest.
    shown = [p for p in own if p.free or p.est or p.op in ("=~", "~") or (p.op == "~~" and p.lhs == p.rhs)]

    def dotted(p: Parameter, name: str) -> str:
        return ("." if p.op in ("~~", "~1") and name in caused else " ") + name

    def row(p: Parameter, name: str) -> Row:
        return layout.row(f"  {dotted(p, name)}" + (f" ({p.label})" if p.label else ""), p)

    for op, title in _HEADINGS.items():
        by_left: dict[str, list[Row]] = {}
        for p in shown:
            if p.op == op and (op != "~~" or p.lhs != p.rhs):
                by_left.setdefault(dotted(p, p.lhs), []).append(row(p, p.rhs))
        yield title, [line for left, rows in by_left.items() for line in ([f"{left} {op}"], *rows)]
    yield "Intercepts", [row(p, p.lhs) for p in shown if p.op == "~1"]
    yield "Thresholds", [row(p, f"{p.lhs}|{p.rhs}") for p in own if p.op == "|"]
    yield "Variances", [row(p, p.lhs) for p in shown if p.op == "~~" and p.lhs == p.rhs]
    yield "Scales y*", [row(p, p.lhs) for p in own if p.op == "~*~" and not wording.is_usual_scale(p)]
    yield "Defined Parameters", [layout.row(f"   {p.lhs}", p) for p in own if p.op == ":="]
    indirect = [(name, e) for own, name, e in estimates.indirect_rows(fit) if own == group]
    yield "Indirect Effects", [layout.row(f"   {_plain(name)}", e) for name, e in indirect]


def _group(fit: FitResult, group: str | None, layout: _Estimates) -> Iterator[str]:
    yield from _tables([*layout.header, "Std.all"], _parameters(fit, group, layout))
    explained = [[f"   {r.name}", _pure(r.value)] for r in fit.r2 if r.group == group]
    yield from _tables(["Estimate"], [("R-Square", explained)])
    for probe in (probe for probe in fit.probes if probe.group == group):
        slopes = [
            layout.row(_plain(wording.moderator_values(s.at, probe, s.labels)), s)
            for s in probe.simple_slopes
        ]
        yield from _tables(layout.header, [(f"Slope of {probe.outcome} on {probe.focal}", slopes)])
        if bounds := ", ".join(map(_in_units, probe.johnson_neyman)):
            low, high = (_in_units(probe.slope_curve.x[end]) for end in (0, -1))
            yield f"  Johnson-Neyman bounds of {probe.moderator}: {bounds}"
            yield f"  Outside {low} to {high}, a bound is an extrapolation."
    equations = [e for e in fit.equations if e.group == group]
    rows = [
        [
            *(f"{e.dependent} ~ {' + '.join(e.predictors)}", str(len(e.instruments))),
            _pure(min((stage.f for stage in e.first_stage if stage.f is not None), default=None)),
            *(_pure(e.sargan.statistic), f"{e.sargan.df or 0:g}", _p(e.sargan.p)),
            *([f"{e.ridge.penalty:g}"] if e.ridge else []),
        ]
        for e in equations
    ]
    penalty = ["Penalty"] * any(e.ridge for e in equations)
    yield from _tables(
        ["Instruments", "Weakest F", "Sargan", "df", "P-value", *penalty], [("Equations", rows)]
    )


def _observations(fit: FitResult | InvarianceResult, estimators: str) -> Iterator[str]:
    rows, groups = fit.rows, fit.groups.n if isinstance(fit.groups, Groups) else fit.groups
    facts: list[tuple[str, object]] = [("Estimator", estimators), ("Number of observations", rows.used)]
    facts += [(f"  in group {name}", n) for name, n in (groups or {}).items()]
    facts += [("Rows received", rows.received)] * bool(rows.dropped)
    facts += [(f"  left out: {reason}", count) for reason, count in rows.dropped.items()]
    facts += [("Missing data", rows.method)] * bool(rows.missing_cells)
    if isinstance(fit, FitResult):
        facts += [("Number of clusters", fit.design.clusters)] if fit.design and fit.design.clusters else []
        facts += [("Imputed data sets", fit.imputations)] * bool(fit.imputations)
    facts += [("Ordinal items", len(fit.options["ordinal"]))] * bool(fit.options["ordinal"])
    facts += [
        (name.capitalize(), own) for name in ("weights", "cluster", "strata") if (own := fit.options[name])
    ]
    why = fit.estimator_reason if isinstance(fit, FitResult) else None
    reason = why and f"Why '{fit.estimator}': {why}"
    assumed = rows.assumption and f"The handling of gaps assumes: {rows.assumption}"
    centred = isinstance(fit, FitResult) and fit.probes and fit.options.get("center") is not False
    yield from _facts(None, facts, reason, assumed, _CENTRED if centred else None, *rows.notes)


def _tests(result: FitResult) -> Iterator[str]:
    fit = result.fit
    title = "Model Test User Model" + " (measurement part only)" * (fit.scope == "measurement")
    method = f"The test is {fit.method}." if fit.chi_square.statistic is not None else None
    facts = _test(fit.chi_square)
    if fit.unadjusted and fit.scaling_factor:
        facts += [("Unscaled test statistic", _pure(fit.unadjusted.statistic))]
        facts += [("Scaling correction factor", _pure(fit.scaling_factor))]
    yield from _facts(title, facts, method, fit.note or fit.chi_square.note)
    indices = {
        "Comparative Fit Index (CFI)": fit.cfi,
        "Tucker-Lewis Index (TLI)": fit.tli,
        "RMSEA": fit.rmsea,
        "  90 percent interval, lower": fit.rmsea_lower,
        "  90 percent interval, upper": fit.rmsea_upper,
        "SRMR": fit.srmr,
    }
    if known := [(name, _pure(value)) for name, value in indices.items() if value is not None]:
        yield from _facts("Fit Measures", known, _plain(wording.indices_note(fit)))
    levels = [
        [
            f"Level {own.level}",
            _pure(own.chi_square.statistic),
            f"{own.chi_square.df or 0:g}",
            _p(own.chi_square.p),
        ]
        + [_pure(index) for index in (own.cfi, own.tli, own.rmsea, own.srmr)]
        for own in fit.levels
    ]
    yield from _tables(_FIT_COLUMNS, [("Fit of Each Level", levels)])
    yield from _blocks(*steps.cutoffs(result))
    if fit.log_likelihood is not None:
        criteria = {
            "Loglikelihood (ML)": fit.log_likelihood,
            "Akaike (AIC)": fit.aic,
            "Bayesian (BIC)": fit.bic,
        }
        facts = [("Number of free parameters", str(fit.parameters))]
        yield from _facts(
            "Information Criteria",
            facts + [(k, _pure(v)) for k, v in criteria.items()],
            wording.quadrature_note(fit),
        )
    for title, test in {
        "Browne's Residual-Based Test": fit.browne if fit.chi_square.df != 0 else None,
        "Bollen-Stine Bootstrap Test": fit.bollen_stine,
        f"Hausman Test That the Paths Equal Those of {str(fit.estimator).upper()}": fit.hausman,
        "Test That All Products Are Zero": fit.products,
        **{
            f"Test that {name[0].lower()}{name[1:]}": own
            for name, own in wording.product_checks(result).items()
        },
        f"Wald Test of {', '.join(result.options.get('wald', ()))}": result.wald,
        "Test of the Equality Constraints Across Groups": result.groups.equality if result.groups else None,
    }.items():
        if test:
            yield from _facts(title, _test(test), test.note)


def _errors(fit: FitResult, *notes: str) -> Iterator[str]:
    facts: list[tuple[str, object]] = [("Standard errors", fit.options["se"])]
    if draws := fit.bootstrap:
        facts += [("Bootstrap draws requested", draws.draws), ("Bootstrap draws used", draws.used)]
        facts += [("  improper among them", draws.improper), ("Intervals and p-values", draws.interval)]
    facts += [("Confidence level", wording.percent(fit.options["level"]))] * (fit.options["se"] != "none")
    facts += (
        [("Design degrees of freedom", fit.design.df)] if fit.design and fit.design.df is not None else []
    )
    yield from _facts("Parameter Estimates", facts, _FROM_DRAWS if draws else None, *notes)


def _fit(fit: FitResult) -> Iterator[str]:
    layout = _Estimates(fit)
    yield from _observations(fit, fit.estimator)
    yield from _tests(fit)
    yield from _errors(fit, wording.companion_note(fit))
    for number, group in enumerate(fit.groups.n if fit.groups else [None], 1):
        yield from ("", "", f"Group {number} [{group}]:") if fit.groups else ()
        yield from _group(fit, group, layout)
    if fit.groups:
        across = [layout.row(f"   {p.lhs}", p) for p in fit.parameters if p.group is None]
        yield from _tables([*layout.header, "Std.all"], [("Defined Parameters", across)])
        pairs = groupby(fit.groups.differences, lambda d: f"Group Differences, {d.second} minus {d.first}")
        yield from _tables(layout.header, [(t, [layout.row(_name(d), d) for d in own]) for t, own in pairs])
    conditional = [
        (f"Conditional Effects, {_plain(heading)}", [layout.row(_plain(name), e) for name, e in rows])
        for heading, rows in moderation.conditional_parts(fit).items()
    ]
    yield from _tables([*layout.header, "Std.all"], conditional)
    yield from _blocks(diagnostics.intraclass_correlations(fit))
    scaled = wording.has_scaled_suggestions(fit)
    omitted = [
        [_name(s, s.group), *[_pure(s.unadjusted)] * scaled, _pure(s.statistic), _p(s.p), _in_units(s.change)]
        for s in fit.suggestions
    ]
    header = ["mi", *["mi.scaled"] * scaled, "P-value", "epc"]
    yield from _tables(header, [("Modification Indices (exploratory)", omitted)])
    yield from _blocks(steps.cases(fit))
    yield from layout.footnotes()


def _comparison(result: CompareResult) -> Iterator[str]:
    first = result.fits[result.estimators[0]]
    yield from _observations(first, ", ".join(result.estimators))
    fits = [
        [name, _pure(f.chi_square.statistic), f"{f.chi_square.df or 0:g}", _p(f.chi_square.p)]
        + [_pure(index) for index in (f.cfi, f.tli, f.rmsea, f.srmr)]
        for name, f in ((name, fit.fit) for name, fit in result.fits.items())
    ]
    title = "Model Tests" + " (measurement part only)" * (first.fit.scope == "measurement")
    yield from _tables(_FIT_COLUMNS, [(title, fits)])
    layout, sections = _Estimates(first), list[Section]()
    yield from _errors(first, "Standard errors are in brackets." * layout.tested)

    def cell(e: Estimate) -> str:
        return _in_units(e.est, e.se) + (f" ({_in_units(e.se, e.se)})" if layout.tested else "")

    compared = [p for p in result.parameters if p.differences]
    titles = _HEADINGS | {
        "~~": "Variances and Covariances",
        "~1": "Intercepts",
        "|": "Thresholds",
        ":=": "Defined Parameters",
    }
    for op, title in titles.items():
        own = [p for p in compared if p.op == op]
        sections.append((title, [[_name(p, p.group), *map(cell, p.estimates.values())] for p in own]))
    yield from _tables(result.estimators, sections)
    differences: dict[str, list[Row]] = {}
    for d in (d for p in compared if p.op in ("=~", "~", ":=") for d in p.differences):
        row = layout.row(_name(d, d.group), d)
        differences.setdefault(f"Differences, {d.second} minus {d.first}", []).append(row)
    yield from _tables(layout.header, differences.items())
    yield from layout.footnotes()


def _study(result: StudyResult) -> Iterator[str]:
    facts = [("Estimator", ", ".join(result.estimators)), ("Replications", result.replications)]
    yield from _facts(None, facts)
    values = [
        [_name(row, row.group), _in_units(row.value), _pure(row.std)] for row in result.population_values
    ]
    yield from _tables(["Value", "Std.all"], [("Population", values)])
    sections: list[Section] = []
    for title, rows in groupby(
        result.summary, lambda r: f"{r.estimator}, N = {r.n} ({r.failed} failed, {r.improper} improper)"
    ):
        cells = [
            [
                _name(r, r.group),
                *(_in_units(value, r.sd) for value in (r.true, r.mean, r.bias, r.sd)),
                *(_in_units(r.mse, r.mse), _pure(r.coverage), _pure(r.power)),
            ]
            for r in rows
        ]
        sections.append((title, cells))
    yield from _tables(["True", "Mean", "Bias", "SD", "MSE", "Coverage", "Power"], sections)
    for size in result.sample_size:
        title = f"Sample Size for Power {size.power:g} for {size.parameter} with {size.estimator}"
        found = [("N", size.n), ("95% interval", f"{size.n_lower} to {size.n_upper}")]
        yield from _facts(title, found if size.n else [], size.note)


def summary(result: Result) -> str:
    result, count = with_marked_names(result), len(result.warnings)
    warned = f", with {wording.counted(count, 'warning')} (at the end)" * bool(count)
    lines = [f"DirectSEM {result.versions['directsem']}{warned}"]
    if isinstance(result, StudyResult):
        lines += _study(result)
    elif isinstance(result, InvarianceResult):
        lines += _observations(result, result.estimator)
        lines += _blocks(*steps.ladder(result), *steps.items(result), steps.means(result))
    elif isinstance(result, CompareResult) and result.steps:
        lines += _observations(next(iter(result.fits.values())), ", ".join(result.estimators))
        lines += _blocks(*steps.models(result))
    else:
        lines += _fit(result) if isinstance(result, FitResult) else _comparison(result)
    if count:
        lines += [
            "",
            "Warnings:",
            *(_wrapped(steps.warning_text(notice), "- ") for notice in result.warnings),
        ]
    text = "\n".join(lines).replace("\u2009", " ")
    # Names are users' text, and must not be able to steer a terminal.
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
