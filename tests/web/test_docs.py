"""Runs the examples in README.md and docs/.

A page's `sh` blocks run in order as one script, and so do its `python` and its `r` blocks, in a folder that
holds a copy of examples/, with localhost:8000 standing for a real server. Every line of an `output` block
must be printed by the language of the block before it, and in the guide by both Python and R.
A block is left alone if `<!-- not run -->` is the line above it, or if its language is another, as `console`.
So is R that does not use our package.
"""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pytest
from tests.clients.conftest import r_environment  # noqa: F401
from tests.reference_cases import SHARED, needs_shared
from tests.service.harness import ROOT, environment

PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/**/*.md"))]
INTERPRETERS = {"sh": ["bash", "-euo", "pipefail"], "python": [sys.executable], "r": ["Rscript"]}
# Runs a page's script with variables of its own, and ends its output with a form feed.
SOURCING = {
    "sh": r"(source ./{}); printf '\f'",
    "python": r"import runpy; runpy.run_path('{}', run_name='__main__'); print('\f')",
    "r": r"source('{}', new.env(), print.eval = TRUE); cat('\f')",
}
# What a page's own code downloads, which tests cannot.
DOWNLOADS = {"papers.md": {"orange.csv": SHARED / "data/orange_juice.csv"}}


def examples(page):
    """Each language's script, and the lines that it must print."""
    scripts, lines = {}, {}
    for language, text in re.findall(
        r"(?<!<!-- not run -->\n)^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S
    ):
        language = re.sub("bash|shell", "sh", language)
        if language in INTERPRETERS:
            scripts[language] = scripts.get(language, "") + text.replace(".venv/bin/", "")
            last = language
        elif language == "output":
            for printer in ("python", "r") if page.parent.name == "guide" else (last,):
                lines.setdefault(printer, []).extend(text.splitlines())
    if "directsem" not in scripts.get("r", ""):
        scripts.pop("r", None)
    return scripts, lines


def jobs(client):
    return {job["id"]: job for job in client.get("/v1/jobs?limit=200").json()["items"]}


def batches():
    """The guide's pages share a process, since starting one takes longer than most of them do."""
    together = [page for page in PAGES if page.parent.name == "guide" and page.name not in DOWNLOADS]
    yield pytest.param(together, id="docs/guide")
    for page in PAGES:
        if page not in together and examples(page)[0]:
            marks = [needs_shared] if page.name in DOWNLOADS else []
            yield pytest.param([page], id=str(page.relative_to(ROOT)), marks=marks)


@pytest.mark.parametrize("pages", list(batches()))
def test_the_examples_run_and_print_what_the_page_shows(pages, server, program, tmp_path, request):
    program("curl")
    found = {page.name: examples(page) for page in pages}
    languages = {language for parts in found.values() for part in parts for language in part}
    variables = request.getfixturevalue("r_environment") if "r" in languages else environment()

    def run(language):
        folder = tmp_path / language
        shutil.copytree(ROOT / "examples", folder / "examples")
        # Otherwise curl exits with 0 when the server refuses a request.
        (folder / ".curlrc").write_text("fail-with-body\n")
        for name, (scripts, _) in found.items():
            script = re.sub(r"(localhost|127\.0\.0\.1):8000", f"127.0.0.1:{server.port}", scripts[language])
            (folder / name).write_text(script)
            for download, source in DOWNLOADS.get(name, {}).items():
                shutil.copy(source, folder / download)
        (folder / "script").write_text("\n".join(map(SOURCING[language].format, found)))
        own = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "CURL_HOME": str(folder),
            "DIRECTSEM_DATA_DIR": str(folder / "data"),
            "DIRECTSEM_URL": server.url,
        }
        command = [*INTERPRETERS[language], "script"]
        done = subprocess.run(
            command, cwd=folder, env=variables | own, capture_output=True, text=True, timeout=240
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr
        for (name, (_, lines)), printed in zip(found.items(), done.stdout.split("\f")[:-1], strict=True):
            assert [line for line in lines.get(language, ()) if line not in printed] == [], name + printed

    earlier = jobs(server.client)
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, languages))
    for id in jobs(server.client).keys() - earlier.keys():
        assert server.client.ended(id).json()["error"] is None


def test_every_example_and_image_that_is_named_exists():
    named = {
        path for page in PAGES for path in re.findall(r"(?:examples|docs/images)/\w+\.\w+", page.read_text())
    }
    assert named and [path for path in named if not (ROOT / path).exists()] == []


def test_every_formula_is_in_the_function_that_the_design_page_names():
    rows = re.findall(r"\| `([\w/]+)\.py` \| (`.+`) \|$", (ROOT / "docs/design.md").read_text(), re.M)
    assert len(rows) > 50
    for path, names in rows:
        module = import_module(f"directsem.{path.replace('/', '.')}")
        for name in re.findall(r"`(.+?)`", names):
            assert attrgetter(name)(module)


def test_every_link_between_pages_leads_to_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.+)", page.read_text(), re.M)
        return {"", *(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)}

    links = [
        (page.name, page.parent / target if target else page, anchor)
        for page in (*PAGES, ROOT / "CHANGELOG.md")
        for target, anchor in re.findall(r"\]\(([\w./-]+\.md)?#?([\w-]*)\)", page.read_text())
    ]
    assert links and [link for link in links if link[2] not in anchors(link[1])] == []
