"""The tables and plots of a simulation study."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from directsem.results.schema import StudyResult, StudyRow
from directsem_service.report import wording
from directsem_service.report.blocks import Block, Figure, Footnotes, Table
from directsem_service.report.charts import SMALL, WIDE, Chart
from directsem_service.report.figures import MOST_PANELS, only_first
from directsem_service.report.wording import ABSENT, number, share

Series = dict[str, list[StudyRow]]
"""One parameter's rows, by estimator."""


def sample_sizes(result: StudyResult) -> Table:
    footnotes = Footnotes()
    rows = [
        [
            *(footnotes.marked(size.estimator, size.note), size.parameter, wording.percent(size.power)),
            *([ABSENT] * 2 if size.n is None else [f"{size.n:,}", f"[{size.n_lower:,}; {size.n_upper:,}]"]),
        ]
        for size in result.sample_size
    ]
    note = "The interval covers the simulation's error only. The population's values are taken as known."
    columns = ["Estimator", "Parameter", "Power", "N needed", "95% interval"]
    return Table("Sample size", columns, rows, [note, *footnotes()], worded=2)


def _by_parameter(result: StudyResult) -> dict[str, Series]:
    """Paths and defined parameters, or the loadings if there are none."""
    rows = [r for r in result.summary if r.op in ("~", ":=")] or [r for r in result.summary if r.op == "=~"]
    found: dict[str, Series] = {}
    for row in rows:
        found.setdefault(wording.parameter(row), {}).setdefault(row.estimator, []).append(row)
    return found


def _panel(title: str, series: Series, measure: str, result: StudyResult, size: complex) -> Iterator[Markup]:
    values = {name: [getattr(row, measure) for row in rows] for name, rows in series.items()}
    if not (known := [value for own in values.values() for value in own if value is not None]):
        return
    power = measure == "power"
    chart = Chart(
        title, "Sample size", "Power" if power else "MSE", result.n, [0, *known, *[1] * power], size
    )
    if power and result.options["target"]:
        chart.horizontal(result.options["target"]["power"])
    for index, (name, own) in enumerate(values.items()):
        chart.line(result.n, own, index)
        chart.dots(result.n, own, index)
        if len(values) > 1:
            chart.key(name, index, marker=True)
    yield chart.finished()


def curves(result: StudyResult) -> Iterator[Figure]:
    if len(result.n) < 2:
        return
    parameters = list(_by_parameter(result).items())
    size, limit = (
        WIDE if len(parameters) < 3 else SMALL,
        only_first(MOST_PANELS, len(parameters), "parameters"),
    )
    rejects = (
        f"The share of samples whose test rejects zero at the {wording.percent(round(1 - result.options['level'], 9))} "
        "level, among those that have a test."
        + " The dashed line is the target."
        * bool(result.options["target"])
    )
    for measure, title, note in (("power", "Power", rejects), ("mse", "Mean squared error", "")):
        panels = [svg for pair in parameters[:MOST_PANELS] for svg in _panel(*pair, measure, result, size)]
        yield Figure(f"{title} by sample size", panels, (note + limit).strip())


def _with_error(value: str, error: float | None) -> str:
    return value if error is None else f"{value} ({share(error)})"


def performance(title: str, result: StudyResult, *ops: str) -> Iterator[Block]:
    for estimator in result.estimators:
        footnotes, rows, last = Footnotes(), list[Sequence[str] | str](), None
        for r in result.summary:
            if r.estimator != estimator or r.op not in ops:
                continue
            rows += [f"N = {r.n:,}: {r.failed:,} samples failed, {r.improper:,} improper"] * (r.n != last)
            last = r.n
            rows.append(
                [
                    *(footnotes.marked(wording.parameter(r), r.note), number(r.true), number(r.mean)),
                    *(_with_error(number(r.bias), r.bias_mcse), number(r.sd), number(r.mean_se)),
                    _with_error(number(r.mse), r.mse_mcse),
                    _with_error(share(r.coverage), r.coverage_mcse),
                    _with_error(share(r.power), r.power_mcse),
                ]
            )
        columns = ["", "True", "Mean", "Bias", "SD", "Mean SE", "MSE", "Coverage", "Power"]
        note = "Monte Carlo errors are in brackets. Improper samples are included, and failed ones are not."
        yield Table(f"{title}: {estimator}", columns, rows, [note, *footnotes()])
