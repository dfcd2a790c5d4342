"""The routes of reports and diagrams."""

from importlib import import_module
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from pydantic import Field

from directsem.report import style
from directsem_service import downloads, spec
from directsem_service.context import Id, Owner, Running, Service
from directsem_service.parsing import Queried
from directsem_service.receiving import received
from directsem_service.views import View

router = APIRouter(prefix="/v1")
_POLICY = {"Content-Security-Policy": f"{style.IN_FILE}; frame-ancestors 'none'"}


class SVG(Response):
    media_type = "image/svg+xml"


class Word(Response):
    media_type = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"


class Excel(Response):
    media_type = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


class PNG(Response):
    media_type = "image/png"


class FigureList(View):
    items: list[str]


class DiagramQuery(Queried):
    values: Literal["std", "est"] | None = Field(None, description="Standardised (the default) or not.")
    group: str | None = Field(None, description="The default is the first group.")
    estimator: str | None = Field(None, description="For a comparison. The default is the first.")


class ReportQuery(Queried):
    fragment: bool = Field(False, description="Only the `<article>`, to be styled by `/static/report.css`.")


def _drawn(store: Any, settings: Any, task: str, *arguments: Any) -> Any:
    """Runs in a helper process, which alone imports the templates and Graphviz."""
    return getattr(import_module("directsem_service.reports"), task)(store, settings, *arguments)


async def _file(service: Service, id: str, owner: str, name: str) -> dict[str, str]:
    """The headers of one that a browser can show."""
    return _POLICY | await downloads.named(service, id, owner, name, "inline")


async def _figure(
    service: Service, id: str, owner: str, name: str, kind: str, query: DiagramQuery
) -> Response:
    file = await service.offloader.run(owner, _drawn, "job_figure", id, owner, name, kind, query.model_dump())
    stem = "-".join(filter(None, (name, query.estimator, query.group, query.values)))
    return (PNG if kind == "png" else SVG)(file, headers=await _file(service, id, owner, f"{stem}.{kind}"))


@router.post("/models/diagram.svg", response_class=SVG, tags=["Models"], openapi_extra=spec.CHECK_BODY)
async def draw_model(request: Request, service: Running, owner: Owner) -> SVG:
    """The path diagram of a model without data, with its labels and fixed values."""
    async with received(request) as body:
        text = await service.offloader.run(owner, _drawn, "typed_diagram", body)
    return SVG(text, headers=_POLICY | {"Content-Disposition": 'inline; filename="diagram.svg"'})


@router.get("/jobs/{id}/diagram.svg", response_class=SVG, tags=["Exports"])
async def export_diagram(
    id: Id, service: Running, owner: Owner, query: Annotated[DiagramQuery, Query()]
) -> Response:
    """The path diagram with the estimates, or for a study with the population's values."""
    return await _figure(service, id, owner, "diagram", "svg", query)


@router.get("/jobs/{id}/figures", tags=["Exports"])
async def list_figures(id: Id, service: Running, owner: Owner) -> FigureList:
    """The names of the job's figures: `diagram`, and then each panel of its report."""
    return FigureList(items=await service.offloader.run(owner, _drawn, "job_figures", id, owner))


@router.get("/jobs/{id}/figures/{name}.svg", response_class=SVG, tags=["Exports"])
async def export_figure(
    id: Id, name: str, service: Running, owner: Owner, query: Annotated[DiagramQuery, Query()]
) -> Response:
    """One figure. The query is for `diagram`."""
    return await _figure(service, id, owner, name, "svg", query)


@router.get("/jobs/{id}/figures/{name}.png", response_class=PNG, tags=["Exports"])
async def export_picture(
    id: Id, name: str, service: Running, owner: Owner, query: Annotated[DiagramQuery, Query()]
) -> Response:
    """The same at about 300 dots an inch."""
    return await _figure(service, id, owner, name, "png", query)


@router.get("/jobs/{id}/summary.txt", response_class=PlainTextResponse, tags=["Exports"])
async def export_summary(id: Id, service: Running, owner: Owner) -> PlainTextResponse:
    """The summary that the library prints, laid out as in lavaan."""
    return PlainTextResponse(await service.offloader.run(owner, _drawn, "job_summary", id, owner))


@router.get("/jobs/{id}/report.html", response_class=HTMLResponse, tags=["Exports"])
async def export_report(
    id: Id, service: Running, owner: Owner, query: Annotated[ReportQuery, Query()]
) -> HTMLResponse:
    """One self-contained file to print or share: tables, figures, methods and references."""
    text = await service.offloader.run(owner, _drawn, "job_report", id, owner, query.fragment)
    return HTMLResponse(text, headers=await _file(service, id, owner, "report.html"))


@router.get("/jobs/{id}/report.docx", response_class=Word, tags=["Exports"])
async def export_word_report(id: Id, service: Running, owner: Owner) -> Word:
    """The report for Word, with tables that can be edited."""
    file = await service.offloader.run(owner, _drawn, "job_word_report", id, owner)
    return Word(file, headers=await downloads.named(service, id, owner, "report.docx"))


@router.get("/jobs/{id}/tables.xlsx", response_class=Excel, tags=["Exports"])
async def export_tables(id: Id, service: Running, owner: Owner) -> Excel:
    """Every table of the report on a sheet of its own, as numbers."""
    file = await service.offloader.run(owner, _drawn, "job_workbook", id, owner)
    return Excel(file, headers=await downloads.named(service, id, owner, "tables.xlsx"))
