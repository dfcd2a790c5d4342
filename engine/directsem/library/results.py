"""Results with the methods that show and export them.

polars and the report are imported when they are needed, since each takes longer to load than a small fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pydantic import PrivateAttr
lazy import polars as pl

from directsem.data.columns import Columns
from directsem.errors import DirectSEMError
from directsem.jobs.planning import case_figures
from directsem.numerics.stacks import Array
from directsem.report.draws import Distribution
from directsem.report.summary import summary
from directsem.results.tables import parameter_columns, scores_of
from directsem.schema.base import Record
from directsem.schema.results import CompareResult, FitResult, InvarianceResult, Result, StudyResult
from directsem.schema.studies import StudyRow
lazy from directsem.report import document, gallery, svg, workbook
lazy from directsem.report.document import Run, for_notebook

REPORT_SUFFIXES = (".html", ".htm", ".docx", ".xlsx")
_TEXT_COLUMNS = ("label", "group", "note")


class Text(str):
    """Text that a prompt shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Source:
    """What a result came from. It takes no part in comparing results."""

    request: dict[str, Any] = field(default_factory=dict, compare=False)
    """As the service would store it."""
    origin: str = field(default="given in Python", compare=False)
    notes: Sequence[str] = field(default=(), compare=False)
    """What was skipped or assumed in reading the data."""
    columns: Columns | None = field(default=None, compare=False)
    distributions: Sequence[Distribution] = field(default=(), compare=False)
    comparison: tuple[CompareResult, str] | None = field(default=None, compare=False)
    """For a fit within a comparison, which chose its rows: that comparison, and the fit's name."""
    name: str | None = field(default=None, compare=False)
    """The report's title."""


class Shown(Record):
    """What every kind of result can do."""

    _source: Source = PrivateAttr(default_factory=Source)

    def __str__(self) -> str:
        return summary(cast(Result, self))

    __repr__ = __str__

    def _run(self) -> Run:
        source = self._source
        histograms = [each.histogram() for each in source.distributions]
        return Run(cast(Result, self), source.request, source.origin, source.notes, histograms, source.name)

    def _repr_html_(self) -> str:
        return for_notebook(self._run())

    def table(self) -> pl.DataFrame:
        """A row for each parameter, as in `parameters.csv`. For pandas, add `.to_pandas()`."""
        frame = pl.DataFrame(
            parameter_columns(self.model_dump(include={"kind", "parameters", "fits", "summary", "steps"}))
        )
        empty = (name for name, kind in frame.schema.items() if kind == pl.Null)
        return frame.cast({name: pl.String if name in _TEXT_COLUMNS else pl.Float64 for name in empty})

    def scores(self) -> pl.DataFrame:
        """Factor scores, with a row for each row of the data. Those of a row that was left out are null."""
        source = self._source
        whole, name = source.comparison or (cast(Result, self), None)
        scores, prefix = scores_of(whole, source.request, source.columns), f"{name}: "
        if name is not None:
            scores = {key.removeprefix(prefix): own for key, own in scores.items() if key.startswith(prefix)}
        return pl.DataFrame(scores, nan_to_null=True)

    def report(self, path: str | PathLike[str], name: str | None = None) -> Path:
        """Writes the report under this title: as HTML, as `.docx`, or its tables as `.xlsx`."""
        file = Path(path).expanduser()
        if file.suffix.lower() not in REPORT_SUFFIXES:
            raise DirectSEMError(
                "invalid_option",
                f"A report's name must end in .html, .docx or .xlsx, so '{file}' was not written.",
            )
        write_report(self, file, name)
        return file

    def figures(self, folder: str | PathLike[str]) -> list[Path]:
        """Writes each of the report's figures, and each path diagram on both scales, as SVG and PNG."""
        place, files = Path(folder).expanduser(), []
        place.mkdir(parents=True, exist_ok=True)
        for name, picture in (*document.panels(self._run()).items(), *gallery.diagrams(cast(Result, self))):
            for suffix, content in (("svg", picture.encode()), ("png", svg.png(picture))):
                files.append(place / f"{name}.{suffix}")
                files[-1].write_bytes(content)
        return files


def figures_of_cases(result: Shown) -> dict[str, Array]:
    return case_figures(result._source.request, result._source.columns)


def write_report(result: Shown, file: Path, name: str | None = None) -> None:
    """For Word or Excel if the file's name says so, and otherwise as HTML."""
    run, suffix = result._run(), file.suffix.lower()
    # The data are often a workbook too.
    if suffix == ".xlsx" and file.exists() and not workbook.is_ours(file):
        raise DirectSEMError(
            "invalid_option", f"{file} exists and holds something else, so it is left alone."
        )
    write = {".docx": document.for_word, ".xlsx": document.for_excel}.get(suffix)
    run = replace(run, name=name or run.name)
    file.write_bytes(write(run) if write else document.render(run).encode())


class Fit(Shown, FitResult):
    """The result of `fit`. Printing it gives the summary."""

    def summary(self) -> Text:
        """Tests of fit and estimates, laid out as in lavaan."""
        return Text(self)

    def case_table(self) -> pl.DataFrame:
        """The columns of `cases.csv`, with a row for each row of the data."""
        figures = pl.DataFrame(figures_of_cases(self), nan_to_null=True)
        return figures.with_row_index("row", 1)


class Invariance(Shown, InvarianceResult):
    """The result of `invariance`. Printing it gives the summary."""

    def summary(self) -> Text:
        """The steps, the equalities that fail, and the factors' means."""
        return Text(self)


class Comparison(Shown, CompareResult):
    """The result of `compare`. Printing it gives the summary."""

    fits: dict[str, Fit]  # type: ignore[assignment]

    def summary(self) -> Text:
        """The estimators or the models side by side, and their differences."""
        return Text(self)


class StudySummary(list[StudyRow]):
    """A study's rows. Calling it gives the summary as text, as for the other results."""

    text: str

    def __call__(self) -> Text:
        return Text(self.text)


class Study(Shown, StudyResult):
    """The result of `simulate`. Printing it gives the summary."""

    if TYPE_CHECKING:
        summary: StudySummary

    def model_post_init(self, _: Any, /) -> None:
        self.summary = StudySummary(self.summary)
        self.summary.text = str(self)


def shown(result: Result, source: Source) -> Shown:
    fields: dict[str, Any] = dict(result)
    made: Shown
    if isinstance(result, CompareResult):
        fields["fits"] = {
            n: shown(fit, replace(source, comparison=(result, n))) for n, fit in result.fits.items()
        }
        made = Comparison.model_construct(**fields)
    elif isinstance(result, InvarianceResult):
        made = Invariance.model_construct(**fields)
    else:
        made = (Fit if isinstance(result, FitResult) else Study).model_construct(**fields)
    made._source = source
    return made
