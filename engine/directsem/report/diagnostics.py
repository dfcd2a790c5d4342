"""Tables that judge a fit and describe its data."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from directsem.report import wording
from directsem.report.blocks import Block, Footnotes, Items, Paragraph, Table
from directsem.report.preparation import for_readers
from directsem.report.wording import ABSENT, in_group, number, p_value, rounded, share
from directsem.schema.base import Test
from directsem.schema.equations import ConfidenceSet, Equation
from directsem.schema.measures import Descriptive, Factor, Matrix, Rows
from directsem.schema.results import FitResult

MATRIX_COLUMNS = 12
MOST_CELLS = 2000
"""Of a set of correlation matrices. Sixty items fit."""
_LEVELS = {1: "Within", 2: "Between"}
_WHOSE_FIT = (
    "Whichever estimator gave the estimates, the model is judged by this fit, for which the usual cut-offs "
    "were made."
)
_LOCAL_TESTS = (
    "These tests look for the place of any misfit, and the estimates do not depend on them. Each equation "
    "is fitted alone, by two-stage least squares. Its instruments are the variables that the model says "
    "are unrelated to its error."
)


def overall_fit(fits: Mapping[str, FitResult]) -> Table:
    """Estimators that share the model's ML or DWLS fit share a row."""
    footnotes, found = Footnotes(), dict[tuple[str, ...], list[str]]()
    for name, result in fits.items():
        fit, test = result.fit, result.fit.chi_square
        bounds = {"lower": fit.rmsea_lower, "upper": fit.rmsea_upper}
        ends = (
            ABSENT
            if fit.rmsea is None
            else wording.Printed.of(f"[{', '.join(map(share, bounds.values()))}]", bounds)
        )
        tested = [rounded(test.statistic), number(test.df, 0), p_value(test.p)]
        indices = [share(fit.rmsea), ends, share(fit.cfi), share(fit.tli), share(fit.srmr)]
        source = footnotes.marked(fit.estimator.upper() if fit.estimator else name, fit.note or test.note)
        found.setdefault((source, *tested, *indices), []).append(name)
    shared = len(found) == 1 or all(result.fit.estimator is None for result in fits.values())
    rows = [
        [source + f", for {', '.join(names)}" * (not shared), *rest]
        for (source, *rest), names in found.items()
    ]
    borrowed = any(r.fit.estimator not in (None, r.estimator) and r.fit.convergence for r in fits.values())
    whole = all(result.fit.scope == "model" for result in fits.values())
    apart = len(fits) == 1 and any(result.fit.structural for result in fits.values())
    methods = dict.fromkeys(r.fit.method for r in fits.values() if r.fit.chi_square.statistic is not None)
    return Table(
        "Fit of the model" if whole else "Fit of the measurement part",
        ["Fitted by", "χ²", "df", "p", "RMSEA", "90% CI", "CFI", "TLI", "SRMR"],
        rows,
        [
            *[_WHOSE_FIT] * borrowed,
            *(f"The model is tested by {method}." for method in methods),
            *dict.fromkeys(filter(None, (wording.indices_note(r.fit) for r in fits.values()))),
            *["With products of factors, the paths are tested apart, under Further tests."]
            * (not whole and apart),
            *footnotes(),
        ],
    )


def level_fit(result: FitResult) -> Table:
    rows = [
        [
            *(_LEVELS[own.level], rounded(own.chi_square.statistic), number(own.chi_square.df, 0)),
            *(p_value(own.chi_square.p), *map(share, (own.rmsea, own.cfi, own.tli, own.srmr))),
        ]
        for own in result.fit.levels
    ]
    note = "The rows within clusters dominate the overall indices, and can hide misfit between clusters."
    return Table("Fit of each level", ["Level", "χ²", "df", "p", "RMSEA", "CFI", "TLI", "SRMR"], rows, [note])


def intraclass_correlations(result: FitResult) -> Table:
    rows = [[in_group(d.name, d.group), share(d.icc)] for d in result.descriptives if d.icc is not None]
    return Table("Intraclass correlations", ["Variable", "ICC"], rows)


def further_tests(result: FitResult) -> Table:
    unscaled = result.fit.unadjusted
    if unscaled and result.fit.estimator == "dwls":
        unscaled = unscaled.model_copy(
            update={"p": None, "note": "Unscaled, it does not follow a chi-square."}
        )
    tests = {
        "Fit, by the Bollen-Stine bootstrap": result.fit.bollen_stine,
        "Fit, by the unscaled statistic": unscaled,
        "Fit, by Browne's residual-based test": result.fit.browne if result.fit.chi_square.df != 0 else None,
        f"The paths equal those of {str(result.fit.estimator).upper()} (Hausman)": result.fit.hausman,
        "All product terms are zero": result.fit.products,
        **wording.product_checks(result),
        ", ".join(result.options.get("wald", ())) + " (Wald)": result.wald,
        "The constrained parameters are equal across groups": result.groups and result.groups.equality,
    }
    footnotes = Footnotes()
    rows = [
        [footnotes.marked(name, test.note), wording.statistic(test), p_value(test.p)]
        for name, test in tests.items()
        if isinstance(test, Test)
    ]
    return Table("Further tests", ["Hypothesis", "Statistic", "p"], rows, footnotes())


def criteria(result: FitResult) -> Table:
    fit = result.fit
    row = [str(fit.parameters), *map(number, (fit.log_likelihood, fit.aic, fit.bic))]
    return Table(
        "Information criteria",
        ["Free parameters", "Log-likelihood", "AIC", "BIC"],
        [] if fit.log_likelihood is None else [row],
        [
            "Of the fit by maximum likelihood, given any exogenous observed predictors.",
            *filter(None, [wording.quadrature_note(fit)]),
        ],
        worded=0,
    )


def explained(result: FitResult) -> Table:
    items = {item for factor in result.factors for item in factor.indicators}
    rows = [[in_group(r.name, r.group), share(r.value)] for r in result.r2 if r.name not in items]
    return Table("Explained variance", ["Outcome", "R²"], rows)


def suggestions(result: FitResult) -> Table:
    footnotes, scaled = Footnotes(), wording.has_scaled_suggestions(result)
    rows = [
        [
            footnotes.marked(
                in_group(f"{s.lhs} {s.op} {s.rhs}".strip(), s.group),
                f"The data cannot tell this from {', '.join(s.equivalent)}." if s.equivalent else None,
            ),
            *[rounded(s.unadjusted)] * scaled,
            *(rounded(s.statistic), p_value(s.p), number(s.change)),
        ]
        for s in result.suggestions
    ]
    note = "Score tests, which are exploratory: add a term only if theory supports it."
    columns = ["Add or free", "χ²(1)", *["Scaled χ²(1)"] * scaled, "p", "Expected change"]
    return Table("Modification indices", columns, rows, [note, *footnotes()])


def _equation(e: Equation) -> str:
    return in_group(f"{e.dependent} on {', '.join(e.predictors)}", e.group)


def _instruments(e: Equation, observed: Sequence[str]) -> str:
    """A long list is given by what it lacks."""
    own = set(e.instruments)
    others = [name for name in observed if name not in own]
    if len(own) > 2 * len(others) + 6 and own.issubset(observed):
        return f"All but {', '.join(others)}"
    return ", ".join(e.instruments)


def overidentification(result: FitResult) -> Table:
    observed = result.correlations[0].names
    footnotes, rows, ridge = Footnotes(), [], any(e.ridge for e in result.equations)
    for e in result.equations:
        sargan, robust = e.sargan, e.robust_overidentification
        name = footnotes.marked(_equation(e), sargan.note or robust.note)
        tests = [rounded(sargan.statistic), number(sargan.df, 0), p_value(sargan.p), p_value(sargan.p_holm)]
        penalty = [f"{e.ridge.penalty:g}" if e.ridge else ABSENT] * ridge
        rows.append(
            [name, _instruments(e, observed), *tests, p_value(robust.p), p_value(robust.p_holm), *penalty]
        )
    return Table(
        "Instruments and overidentification tests",
        ["Equation", "Instruments", "χ²", "df", "p", "Holm p", "p", "Holm p", *["λ"] * ridge],
        rows,
        [
            *[_LOCAL_TESTS] * (not wording.has_instruments(result)),
            "Each factor is replaced by its scaling indicator. A small p speaks against the instruments.",
            *["λ is the ridge penalty."] * ridge,
            *footnotes(),
        ],
        [("", 2), ("Sargan", 4), ("Robust", 2), *[("", 1)] * ridge],
        worded=2,
    )


def _confidence_set(found: ConfidenceSet | None) -> str:
    if found is None or found.shape in (None, "empty"):
        return "empty" if found and found.shape else ABSENT
    return " or ".join(
        (f"({wording.MINUS}∞" if low is None else f"[{number(low)}")
        + (", ∞)" if high is None else f", {number(high)}]")
        for low, high in found.intervals or [(None, None)]
    )


def first_stages(result: FitResult) -> Table:
    footnotes, rows = Footnotes(), []
    for e in result.equations if wording.has_instruments(result) else ():
        sets = {found.predictor: found for found in e.anderson_rubin}
        for stage in e.first_stage:
            found = sets.get(stage.predictor)
            name = in_group(f"{stage.predictor} → {e.dependent}", e.group)
            strength = [
                share(stage.r2),
                share(stage.partial_r2),
                rounded(stage.f),
                f"{stage.df1}, {stage.df2}",
            ]
            remark = stage.note or (found.note if found else None)
            rows.append([footnotes.marked(name, remark), *strength, _confidence_set(found)])
    note = (
        "F is Sanderson and Windmeijer's conditional statistic, and the partial R² is Shea's. An "
        "Anderson-Rubin set for the slope stays valid when instruments are weak."
    )
    level = wording.percent(result.options["level"])
    columns = ["Predictor", "R²", "Partial R²", "F", "df", f"{level} Anderson-Rubin set"]
    return Table("Strength of the instruments", columns, rows, [note, *footnotes()])


def suspects(result: FitResult) -> Table:
    rows = [
        [
            *(_equation(e), s.instrument, "; ".join(f"{x.lhs} {x.op} {x.rhs}" for x in s.explanations)),
            *(rounded(s.statistic), p_value(s.p)),
        ]
        for e in result.equations
        for s in e.suspects
    ]
    columns = ["Equation", "Instrument", "Would be explained by", "Fall in χ²", "p"]
    return Table("Suspect instruments", columns, rows, worded=3)


def _scales(result: FitResult) -> list[Factor]:
    """The factors but those of a growth curve, which share their items and have no free loading."""
    free = {p.lhs for p in result.parameters if p.op == "=~" and p.free}
    uses = Counter((item, f.group) for f in result.factors for item in f.indicators)
    return [f for f in result.factors if f.name in free or all(uses[i, f.group] == 1 for i in f.indicators)]


def discriminant_validity(result: FitResult) -> Iterator[Block]:
    return triangles("Heterotrait-monotrait ratios", result.htmt if _scales(result) else [])


def reliability(result: FitResult) -> Table:
    footnotes, proxies = Footnotes(), any(factor.quality is not None for factor in result.factors)
    rows = [
        [
            *(
                footnotes.marked(in_group(f.name, f.group), f.note),
                f.scaling_indicator or ABSENT,
                str(len(f.indicators)),
            ),
            *map(share, [f.omega, f.alpha, f.ave, *[f.quality] * proxies]),
        ]
        for f in _scales(result)
    ]
    notes = ["AVE is the average variance extracted."]
    notes += ["Quality is the correlation of the factor with its proxy."] * proxies
    columns = ["Factor", "Scaled by", "Items", "Omega", "Alpha", "AVE", *["Quality"] * proxies]
    return Table("Reliability", columns, rows, [*notes, *footnotes()], worded=2)


def triangles(title: str, matrices: Sequence[Matrix], note: str = "") -> Iterator[Block]:
    """The part below the diagonal, in panels that fit a page."""
    if sum(len(m.names) * (len(m.names) - 1) // 2 for m in matrices) > MOST_CELLS:
        yield Paragraph(f"{title}: too many to print. The result in JSON holds them.")
        return
    for matrix in matrices:
        size = len(matrix.names)
        for start in range(0, size - 1, MATRIX_COLUMNS):
            columns = range(start, min(start + MATRIX_COLUMNS, size - 1))
            rows = [
                [
                    f"{i + 1}. {matrix.names[i]}",
                    *(share(matrix.values[i][j], 2) if j < i else "" for j in columns),
                ]
                for i in range(start, size)
            ]
            heading = in_group(title, matrix.group) + ", continued" * (start > 0)
            yield Table(heading, ["", *(str(j + 1) for j in columns)], rows, [note] * bool(note))


def _missing(rows: Rows, variable: Descriptive) -> str:
    """An indicator column, `name[level]`, lacks what its text column lacks."""
    names = [n for n in rows.missing_cells if variable.name == n or variable.name.startswith(f"{n}[")]
    if not names:
        return "0"
    counts = (
        rows.missing_cells if variable.group is None else (rows.missing_by_group or {}).get(variable.group)
    )
    return ABSENT if counts is None else f"{counts[max(names, key=len)]:,}"


def row_summary(
    rows: Rows, groups: Mapping[str, int] | None, reading_notes: Sequence[str]
) -> Iterator[Block]:
    if rows.method != "moments":
        counts = {"Received": rows.received}
        counts |= {f"Left out: {reason.replace('_', ' ')}": count for reason, count in rows.dropped.items()}
        counts |= {"Analysed": rows.used}
        counts |= {f"Group {name}": n for name, n in (groups or {}).items()}
        yield Table("Rows", ["", "Count"], [[name, f"{count:,}"] for name, count in counts.items()])
    yield Items([*map(for_readers, [*reading_notes, *rows.notes])])


def data_summary(result: FitResult, reading_notes: Sequence[str]) -> Iterator[Block]:
    rows = result.rows
    yield from row_summary(rows, result.groups.n if result.groups else None, reading_notes)
    described = [
        [
            *(in_group(d.name, d.group), f"{d.n:,}", _missing(rows, d)),
            *(wording.precise(value, d.sd, 2) for value in (d.mean, d.sd, d.min, d.max)),
            *(rounded(d.skewness), rounded(d.kurtosis)),
        ]
        for d in result.descriptives
    ]
    columns = ["Variable", "n", "Missing", "M", "SD", "Min", "Max", "Skewness", "Kurtosis"]
    scope = "each group's" if result.groups else "all"
    note = f"Missing cells are counted over {scope} rows that pass the filters."
    if result.groups and rows.missing_by_group is None and rows.missing_cells:
        totals = ", ".join(f"{name} {count:,}" for name, count in rows.missing_cells.items())
        note = f"This result holds the missing cells only of all groups together: {totals}."
    note += " Kurtosis is excess kurtosis."
    yield Table("Descriptive statistics", columns, described, [note])
    yield intraclass_correlations(result)
    ordinal = "Those of ordinal items are polychoric or polyserial." * bool(result.options["ordinal"])
    yield from triangles("Correlations", result.correlations, ordinal)
