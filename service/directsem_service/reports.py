"""Reports and diagrams of stored jobs and typed models."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import from_json

from directsem.errors import DirectSEMError
from directsem.model.compile import compile_model
from directsem.model.reading import Reading
from directsem.report import diagram, gallery, svg
from directsem.report.document import Run, for_excel, for_word, panels, render
from directsem.report.summary import summary
from directsem_service import datasets
from directsem_service.local import INLINE
from directsem_service.receiving import Body
from directsem_service.settings import Settings
from directsem_service.submission import model_in
from directsem_worker.jobs import About, FinishedJob, moment
from directsem_worker.store import Store


def typed_diagram(_: Store, settings: Settings, body: Body) -> str:
    typed = model_in(body, settings.limits)
    return str(diagram.model_diagram(compile_model(typed.model, settings.limits, Reading.of(typed))))


def job_figure(
    store: Store, _: Settings, id: str, owner: str, name: str, kind: str, options: dict[str, Any]
) -> bytes:
    view = gallery.View(**options)
    if name == gallery.DIAGRAM:
        picture = gallery.diagram(FinishedJob.read(store, id, owner).parsed(), view)
    else:
        picture = gallery.chosen(panels(_run_of(store, id, owner)), name, view)
    return svg.png(picture) if kind == "png" else picture.encode()


def job_figures(store: Store, _: Settings, id: str, owner: str) -> list[str]:
    run = _run_of(store, id, owner)
    return [*[gallery.DIAGRAM] * (run.result.kind != "invariance"), *panels(run)]


def _data_of(store: Store, owner: str, about: About) -> tuple[str, Sequence[str]]:
    if about.dataset_id is None:
        return INLINE, about.notes
    origin = f"version {about.dataset_version} of the dataset {about.dataset_id}"
    try:
        dataset = datasets.view(
            about.dataset_id, store.read("dataset", about.dataset_id, datasets.FIELDS, owner)
        )
    except DirectSEMError:
        return origin, ["The dataset has been deleted, and with it any notes on how its file was read."]
    if dataset["read_version"] > (about.dataset_version or 1):
        return origin, [
            "The dataset's file has been read again since this run, so its notes on reading are gone."
        ]
    later = ["Rows have been appended since this run, and these notes on reading may concern them too."]
    notes = (
        later * (bool(dataset["notes"]) and dataset["version"] != about.dataset_version) + dataset["notes"]
    )
    return origin + (f" ({dataset['name']})" if dataset["name"] else ""), notes


def _run_of(store: Store, id: str, owner: str) -> Run:
    job = FinishedJob.read(store, id, owner)
    result = job.parsed()
    origin, notes = _data_of(store, owner, About.model_validate_json(job.record["about"]))
    name, day = job.record["name"].decode() or None, moment(job.record["created"]).date()
    return Run(result, from_json(job.request), origin, notes, job.histograms(result), name, day)


def job_summary(store: Store, _: Settings, id: str, owner: str) -> str:
    return summary(FinishedJob.read(store, id, owner).parsed())


def job_report(store: Store, _: Settings, id: str, owner: str, fragment: bool) -> str:
    return render(_run_of(store, id, owner), fragment)


def job_word_report(store: Store, _: Settings, id: str, owner: str) -> bytes:
    return for_word(_run_of(store, id, owner))


def job_workbook(store: Store, _: Settings, id: str, owner: str) -> bytes:
    return for_excel(_run_of(store, id, owner))
