"""The tables and plots of a simulation study."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from directsem.limits import ACCEPTED
from directsem.model.syntax import parse
from directsem.model.table import Table as ModelTable
from directsem.report import wording
from directsem.report.blocks import Block, Figure, Footnotes, Table
from directsem.report.charts import SMALL, WIDE, Chart
from directsem.report.figures import MOST_PANELS, only_first
from directsem.report.outline import outline
from directsem.report.wording import ABSENT, precise, share
from directsem.schema.results import StudyResult
from directsem.schema.studies import PopulationValue, StudyRow

Series = dict[str, list[StudyRow]]
"""One parameter's rows, by estimator."""


def row_name(row: StudyRow | PopulationValue) -> str:
    return wording.in_group(wording.parameter(row), row.group)


def sample_sizes(result: StudyResult) -> Table:
    footnotes = Footnotes()
    rows = [
        [
            *(footnotes.marked(size.estimator, size.note), size.parameter, wording.percent(size.power)),
            *([ABSENT] * 2 if size.n is None else [f"{size.n:,}", f"[{size.n_lower:,}; {size.n_upper:,}]"]),
            share(size.simulated_power),
        ]
        for size in result.sample_size
    ]
    note = "The interval covers the simulation's error only. The population's values are taken as known."
    columns = ["Estimator", "Parameter", "Power", "N needed", "95% interval", "Simulated power"]
    return Table("Sample size", columns, rows, [note, *footnotes()], worded=2)


def population(result: StudyResult) -> Table:
    rows = [
        [row_name(row), wording.rounded(row.value, 3), wording.rounded(row.std, 3)]
        for row in result.population_values
    ]
    return Table("Values of the population", ["", "Value", "Standardised"], rows, [])


def _by_parameter(rows: Sequence[StudyRow]) -> dict[str, Series]:
    found: dict[str, Series] = {}
    for row in rows:
        found.setdefault(row_name(row), {}).setdefault(row.estimator, []).append(row)
    return found


def _chart(title: str, series: Series, measure: str, sizes: Sequence[int], size: complex) -> Iterator[Chart]:
    values = {name: [getattr(row, measure) for row in rows] for name, rows in series.items()}
    if not (known := [value for own in values.values() for value in own if value is not None]):
        return
    power = measure == "power"
    chart = Chart(title, "Sample size", "Power" if power else "MSE", sizes, [0, *known, *[1] * power], size)
    for index, (name, own) in enumerate(values.items()):
        chart.line(sizes, own, index)
        chart.dots(sizes, own, index)
        if len(values) > 1:
            chart.key(name, index, marker=True)
    yield chart


def _is_target(row: StudyRow, target: str, table: ModelTable) -> bool:
    """A target is a label, a defined parameter's name, or model syntax."""
    if row.op == ":=":
        return row.lhs == target
    own = [p for p in table.parameters if (p.lhs, p.op, p.rhs) == (row.lhs, row.op, row.rhs)]
    if "~" in target and target not in [p.label for p in table.parameters]:
        return parse(target, ACCEPTED).parameters[0].key in [p.key for p in own]
    return target in [p.label for p in own]


def target_rows(result: StudyResult) -> list[StudyRow]:
    """Those of the parameter whose power was searched for."""
    if not (target := result.options["target"]):
        return []
    table, first = outline(result), result.summary[0]
    listed = [row for row in result.summary if (row.estimator, row.n) == (first.estimator, first.n)]
    names = [row_name(row) for row in listed if _is_target(row, target["parameter"].strip(), table)]
    # Parameters that share a label are equal, so any one of them serves.
    return [row for row in result.summary if row_name(row) in names[:1]]


def target_curve(result: StudyResult) -> Iterator[Figure]:
    for title, series in _by_parameter(target_rows(result)).items():
        for chart in _chart(title, series, "power", result.n, 480 + 280j):
            chart.horizontal(result.options["target"]["power"])
            for size in result.sample_size:
                chart.vertical(size.n)
            note = "Dashed lines mark the power asked for and the sample size that it needs."
            yield Figure("Power curve", [chart.finished()], note)


def curves(result: StudyResult) -> Iterator[Figure]:
    """Of paths and defined parameters, or of the loadings if there are none."""
    if len(result.n) < 2:
        return
    rows = [r for r in result.summary if r.op in ("~", ":=")] or [r for r in result.summary if r.op == "=~"]
    parameters = list(_by_parameter(rows).items())
    size = WIDE if len(parameters) < 3 else SMALL
    limit = only_first(MOST_PANELS, len(parameters), "parameters")
    level = wording.percent(round(1 - result.options["level"], 9))
    rejects = f"The share of samples whose test rejects zero at the {level} level, among those with a test."
    for measure, title, note in (("power", "Power", rejects), ("mse", "Mean squared error", "")):
        charts = [c for pair in parameters[:MOST_PANELS] for c in _chart(*pair, measure, result.n, size)]
        yield Figure(
            f"{title} by sample size", [chart.finished() for chart in charts], (note + limit).strip()
        )


def _cells(r: StudyRow) -> list[str]:
    def with_error(value: float | None, error: float | None, write: Callable[[float | None], str]) -> str:
        return wording.bracketed(write(value), write(error), "MC error")

    in_units, squared = partial(precise, error=r.sd), partial(precise, error=r.mse)
    return [
        *(in_units(r.true), in_units(r.mean), with_error(r.bias, r.bias_mcse, in_units)),
        *(in_units(r.sd), in_units(r.mean_se), with_error(r.mse, r.mse_mcse, squared)),
        *(with_error(r.coverage, r.coverage_mcse, share), with_error(r.power, r.power_mcse, share)),
    ]


def performance(title: str, result: StudyResult, *ops: str) -> Iterator[Block]:
    for estimator in result.estimators:
        footnotes, rows, last = Footnotes(), list[Sequence[str] | str](), None
        for r in result.summary:
            if r.estimator != estimator or r.op not in ops:
                continue
            rows += [f"N = {r.n:,}: {r.failed:,} samples failed, {r.improper:,} improper"] * (r.n != last)
            last = r.n
            rows.append([footnotes.marked(row_name(r), r.note), *_cells(r)])
        columns = ["", "True", "Mean", "Bias", "SD", "Mean SE", "MSE", "Coverage", "Power"]
        note = "Monte Carlo errors are in brackets. Improper samples are included, and failed ones are not."
        yield Table(f"{title}: {estimator}", columns, rows, [note, *footnotes()])
