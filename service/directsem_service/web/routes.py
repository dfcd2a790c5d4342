"""Serves the page, and the shipped examples that it offers."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, HTTPException
from fastapi.responses import FileResponse

from directsem.report.style import STYLE_FILE
from directsem_service.context import authenticate
from directsem_service.views import View

router = APIRouter()
# In the repository this is a link to examples/, which a wheel holds as files.
EXAMPLES = Path(__file__).with_name("examples")
# Built when the package is, by tools/build_manual.py.
MANUAL = Path(__file__).with_name("site")
STATIC = Path(__file__).with_name("static")
FILES = {path.name: path for path in (*STATIC.iterdir(), STYLE_FILE)}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
}


class Example(View):
    name: str
    about: str | None
    """What it shows, from the comment that opens its model."""
    request: dict[str, Any]
    """A whole body for `POST /v1/jobs`, with any data."""


def _example(path: Path) -> Example:
    request, about = json.loads(path.read_bytes()), None
    if (commented := path.with_suffix(".txt")).exists():
        request["model"] = model = commented.read_text("utf-8")
        about = model.splitlines()[0].lstrip("# ") if model.startswith("#") else None
    return Example(name=path.stem, about=about, request=request)


@cache
def _examples() -> list[Example]:
    return [_example(path) for path in sorted(EXAMPLES.glob("*.json"))]


@router.get("/v1/examples", tags=["Models"], dependencies=[Depends(authenticate)])
def list_examples() -> list[Example]:
    """The requests that ship with DirectSEM."""
    return _examples()


@router.get("/", include_in_schema=False)
async def page() -> FileResponse:
    return await page_file("index.html")


@router.get("/static/{name}", include_in_schema=False)
async def page_file(name: str) -> FileResponse:
    if name not in FILES:
        raise HTTPException(404)
    return FileResponse(FILES[name], headers=HEADERS)
