"""Puts a result's tables and figures in order, for a file, the web page or a notebook."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from directsem.errors import series
from directsem.estimators.references import Work
from directsem.estimators.registry import ESTIMATORS
from directsem.report import diagnostics, estimates, figures, gallery, moderation, steps, studies, style
from directsem.report.blocks import Block, Code, Contents, Figure, Items, Paragraph, Section
from directsem.report.draws import Histogram
from directsem.report.methods import Methods
from directsem.report.opening import opening
from directsem.report.step_methods import StepMethods
from directsem.results.levels import with_marked_names
from directsem.schema.results import CompareResult, FitResult, InvarianceResult, Result, StudyResult
lazy from directsem.report.word import word_file
lazy from directsem.report.workbook import workbook_file

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TITLES = {
    "fit": "Structural equation model",
    "compare": "Comparison of estimators",
    "invariance": "Measurement invariance",
    "simulate": "Simulation study",
}
_ONLY_IN_FILES = ("Diagnostics", "Data", "Methods", "References", "Repeating the run")
_ERRORS = {"standard": "Analytic", "none": "Not computed"}


@dataclass(frozen=True)
class Run:
    """A result, and how it came about."""

    result: Result
    request: dict[str, Any]
    """As it was submitted, without the data."""
    origin: str = ""
    """Names the data, as in "the file survey.csv"."""
    notes: Sequence[str] = ()
    """What was skipped or assumed in reading them."""
    histograms: Sequence[Histogram] = ()
    name: str | None = None
    day: date = field(default_factory=lambda: datetime.now(UTC).date())


def _fit(fit: FitResult, run: Run) -> Iterator[Section]:
    paths: list[Block] = [
        estimates.parameter_table("Structural model", fit, "~", ":="),
        diagnostics.explained(fit),
        estimates.effects(fit),
        estimates.parameter_table("Loadings", fit, "=~"),
        estimates.parameter_table("Covariances and variances", fit, "~~"),
        estimates.parameter_table("Intercepts and means", fit, "~1"),
        estimates.parameter_table("Thresholds", fit, "|", "~*~"),
    ]
    yield Section("Estimates", paths)
    yield Section("Interactions", [*moderation.probes(fit), moderation.conditional_effects(fit)])
    if fit.groups:
        yield Section("Groups", [estimates.difference_table("groups", fit.groups.differences, fit, True)])
    overall = diagnostics.overall_fit({fit.estimator: fit})
    residuals = diagnostics.triangles("Residual correlations", fit.fit.residuals, "Observed minus implied.")
    yield Section(
        "Fit",
        [
            overall,
            diagnostics.level_fit(fit),
            *steps.cutoffs(fit),
            diagnostics.further_tests(fit),
            diagnostics.criteria(fit),
            diagnostics.suggestions(fit),
            *residuals,
        ],
    )
    checks: list[Block] = [
        diagnostics.overidentification(fit),
        diagnostics.suspects(fit),
        diagnostics.first_stages(fit),
        diagnostics.reliability(fit),
        *diagnostics.triangles("Factor correlations", fit.factor_correlations),
        *diagnostics.discriminant_validity(fit),
        figures.cross_validation(fit),
        *figures.bootstrap(fit, run.histograms),
    ]
    yield Section("Cases", [steps.cases(fit)])
    yield Section("Diagnostics", checks)
    yield Section("Data", [*diagnostics.data_summary(fit, run.notes)])


def _comparison(result: CompareResult, run: Run) -> Iterator[Section]:
    first = result.fits[result.estimators[0]]
    differences = [d for p in result.parameters if p.op in ("~", ":=", "=~") for d in p.differences]
    differences.sort(key=lambda d: d.op == "=~")
    between = estimates.difference_table("estimators", differences, first, companion=False)
    yield Section("Comparison", [*figures.comparison(result), estimates.side_by_side(result), between])
    each: list[Block] = [
        estimates.parameter_table(f"Structural model: {name}", fit, "~", ":=")
        for name, fit in result.fits.items()
    ]
    for name, fit in result.fits.items():
        curves = figures.cross_validation(fit)
        each.append(Figure(f"{curves.title}: {name}", curves.panels, curves.note))
    yield Section("Estimates", each)
    yield Section("Fit", [diagnostics.overall_fit(result.fits)])
    yield Section("Data", [*diagnostics.data_summary(first, run.notes)])


def _models(result: CompareResult, run: Run) -> Iterator[Section]:
    yield Section("Comparison", [*steps.models(result)])
    yield Section("Diagram", [*figures.model_diagrams(result)])
    tables: list[Block] = [
        estimates.parameter_table(f"{title}: {name}", fit, *operators)
        for name, fit in result.fits.items()
        for title, operators in (("Structural model", ("~", ":=")), ("Loadings", ("=~",)))
    ]
    yield Section("Estimates", tables)
    yield Section("Data", [*diagnostics.data_summary(next(iter(result.fits.values())), run.notes)])


def _invariance(result: InvarianceResult, run: Run) -> Iterator[Section]:
    yield Section("Steps", [*steps.ladder(result)])
    yield Section("Items", [*steps.items(result)])
    yield Section("Means", [steps.means(result)])
    yield Section("Data", [*diagnostics.row_summary(result.rows, result.groups, run.notes)])


def _methods(result: Result, notes: Sequence[str]) -> Iterator[Section]:
    """The models of a comparison are all fitted as the first is."""
    paragraphs, cited = list[str](), set[Work]()
    if not isinstance(result, InvarianceResult):
        several = isinstance(result, CompareResult) and result.steps and next(iter(result.fits.values()))
        methods = Methods(several or result, notes)
        paragraphs, cited = methods.paragraphs, methods.cited
    if not isinstance(result, StudyResult):
        further = StepMethods(result)
        paragraphs, cited = [*paragraphs, further.text], cited | further.cited
    yield Section("Methods", [Paragraph(text) for text in paragraphs])
    yield Section("References", [Items([work.entry() for work in sorted(cited)], "references")])


def _study(result: StudyResult) -> Iterator[Section]:
    yield Section("Population", [studies.population(result)])
    yield Section("Performance", [*studies.curves(result), *studies.performance("Paths", result, "~", ":=")])
    yield Section("Loadings", [*studies.performance("Loadings", result, "=~")])
    yield Section("Other parameters", [*studies.performance("Variances and intercepts", result, "~~", "~1")])


def _repetition(run: Run) -> Section:
    result = run.result
    models = [Code("Population", result.population)] if isinstance(result, StudyResult) else []
    versions = series(f"{name} {version}" for name, version in result.versions.items())
    own_data = isinstance(result, StudyResult) or run.request.get("moments")
    command = "directsem run request.json" + " DATA_FILE" * (not own_data)
    advice = (
        f"The run used {versions}, and seed {result.options['seed']}."
        + f" Its data were {run.origin}, which this report does not hold." * (not own_data)
        + " To repeat it, save the request as request.json and give the command."
    )
    request = json.dumps(run.request, indent=2, ensure_ascii=False)
    blocks = [*models, Code("Model", result.model), Code("Request", request), Code("Command", command)]
    return Section("Repeating the run", [Paragraph(advice), *blocks])


def _sections(run: Run) -> Iterator[Section]:
    result = run.result
    warnings = Items(list(map(steps.warning_text, result.warnings)), "warnings")
    yield Section("Summary", [Paragraph(text) for text in opening(result)])
    yield Section("Warnings", [warnings if result.warnings else Items(["The run raised none."], "clear")])
    if isinstance(result, StudyResult):
        yield Section("Sample size", [studies.sample_sizes(result), *studies.target_curve(result)])
    if isinstance(result, InvarianceResult):
        yield from _invariance(result, run)
    elif isinstance(result, CompareResult) and result.steps:
        yield from _models(result, run)
    else:
        yield Section("Diagram", [*figures.diagrams(result)])
        if isinstance(result, StudyResult):
            yield from _study(result)
        else:
            yield from _fit(result, run) if isinstance(result, FitResult) else _comparison(result, run)
    yield from _methods(result, run.notes)
    yield _repetition(run)


def _facts(result: Result) -> dict[str, str]:
    if isinstance(result, StudyResult):
        return {
            "Estimators": ", ".join(result.estimators),
            "Sample sizes": "; ".join(f"{n:,}" for n in result.n),
            "Replications": f"{result.replications:,}",
        }
    if isinstance(result, InvarianceResult):
        return {"Estimator": ESTIMATORS[result.estimator].title.capitalize(), "N": f"{result.n:,}"}
    if isinstance(result, FitResult):
        name = ESTIMATORS[result.estimator].title
        fit, facts = result, {"Estimator": name[0].upper() + name[1:]}
        facts |= {"Why this estimator": result.estimator_reason} if result.estimator_reason else {}
    else:
        fit, facts = next(iter(result.fits.values())), {"Estimators": ", ".join(result.estimators)}
    draws = f", {fit.bootstrap.draws:,} draws" if fit.bootstrap else ""
    return facts | {
        "N": f"{result.n:,}",
        "Standard errors": _ERRORS.get(se := fit.options["se"], se.capitalize()) + draws,
    }


def _contents(run: Run) -> Contents:
    run = replace(run, result=with_marked_names(run.result))
    sections = [section for section in _sections(run) if section.blocks]
    models = isinstance(run.result, CompareResult) and run.result.steps
    title = run.name or ("Comparison of models" if models else _TITLES[run.result.kind])
    return Contents(title, _facts(run.result) | {"Date": run.day.isoformat()}, sections)


def _html(template: str, contents: Contents) -> str:
    page = _TEMPLATES.get_template(template)
    return page.render(
        **vars(contents),
        names=list(gallery.panels(contents)),
        style=Markup(style.STYLE),
        policy=style.IN_FILE,
    )


def render(run: Run, fragment: bool = False) -> str:
    """One self-contained file, or with `fragment` only its article."""
    return _html("article.html" if fragment else "report.html", _contents(run))


def for_notebook(run: Run) -> str:
    """The warnings, the diagram and the main tables, with their styles."""
    contents = _contents(run)
    main = [section for section in contents.sections if section.title not in _ONLY_IN_FILES]
    return _html("notebook.html", replace(contents, sections=main))


def for_word(run: Run) -> bytes:
    return word_file(_contents(run))


def for_excel(run: Run) -> bytes:
    return workbook_file(_contents(run))


def panels(run: Run) -> dict[str, str]:
    return gallery.panels(_contents(run))
