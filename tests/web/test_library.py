"""What the library's results print, show and write."""

import copy
import inspect
import io
import pickle
import re
import subprocess
import sys

import docx
import numpy as np
import polars as pl
import pytest
from IPython.core.formatters import DisplayFormatter
from polars.testing import assert_frame_equal
from tests.service.harness import ROOT, command
from tests.service.surveys import MODEL, POPULATION, answers, as_csv, small_fit
from tests.web.cases import HOSTILE, hostile_fit
from tests.web.test_report import plain
from tools import write_options

import directsem
from directsem.report import svg

STUDY = {"standardized": True, "n": [50, 80], "replications": 20}
COMPARED = {"estimators": ["2sls", "mom"], "bootstrap": {"draws": 20}}
KINDS = {
    "fit": lambda: directsem.fit(MODEL, answers(), bootstrap={"draws": 20}),
    "compare": lambda: directsem.compare(MODEL, answers(), **COMPARED),
    "simulate": lambda: directsem.simulate(POPULATION, **STUDY),
}
BODIES = {
    "fit": small_fit(bootstrap={"draws": 20}),
    "compare": small_fit(kind="compare", **COMPARED),
    "simulate": {"kind": "simulate", "population": POPULATION, **STUDY},
}


@pytest.fixture(scope="module", params=KINDS)
def result(request):
    return KINDS[request.param]()


def under(text, heading):
    """The rows of a summary's first section of this name, as their words."""
    return [line.split() for line in text.split(f"\n{heading}:\n")[1].split("\n\n")[0].splitlines()]


def test_the_summary_has_lavaan_s_layout_and_the_result_s_numbers():
    model = MODEL.replace("B ~ A", "B ~ b*A\na2 ~~ b2\ntwice := 2*b")
    fit = directsem.fit(model, answers(), estimator="2sls", intervals="plain")
    text, rows = fit.summary(), {(p.lhs, p.op, p.rhs): p for p in fit.parameters}
    headings = ["Model Test User Model", "Latent Variables", "Regressions", "Covariances", "Intercepts"]
    headings += ["Variances", "Defined Parameters", "R-Square"]
    assert [line[:-1] for line in text.splitlines() if line[:-1] in headings] == headings
    p = rows["B", "~", "A"]
    numbers = [f"{value:.3f}" for value in (p.est, p.se, p.z, p.ci_lower, p.ci_upper, p.std)]
    assert under(text, "Regressions") == [
        ["Estimate", "Std.Err", "z-value", "P-value", "ci.lower", "ci.upper", "Std.all"],
        ["B", "~"],
        ["A", "(b)", *numbers[:3], "<0.001", *numbers[3:]],
    ]
    assert under(text, "Latent Variables")[2] == ["a1", "1.000", f"{rows['A', '=~', 'a1'].std:.3f}"]
    assert [row[0] for row in under(text, "Variances")[-2:]] == ["A", ".B"]
    assert under(text, "Model Test User Model")[0][-1] == f"{fit.fit.chi_square.statistic:.3f}"


def test_each_group_has_its_own_part_of_the_summary():
    fit = directsem.fit(MODEL, answers(200) | {"g": ["u", "v"] * 100}, group="g", se="none")
    parts = re.split(r"Group \d \[\w\]:", fit.summary())[1:]
    assert [under(part, "Regressions")[2][1] for part in parts] == [
        f"{p.est:.3f}" for p in fit.parameters if p.op == "~"
    ]


def test_printing_gives_the_summary_with_every_warning(result):
    assert str(result) == repr(result) == result.summary() == repr(result.summary())
    assert str(result).isascii() and not re.search(r"\b(None|nan)\b", str(result))
    assert all(" ".join(w.message.split()) in " ".join(str(result).split()) for w in result.warnings)


def test_a_study_s_summary_is_still_its_rows():
    study = KINDS["simulate"]()
    assert {row.n for row in study.summary} == {50, 80} and "N = 80" in study.summary()


def test_the_command_prints_the_same_summary_and_writes_word(tmp_path):
    (tmp_path / "model.txt").write_text(MODEL)
    (tmp_path / "data.csv").write_bytes(as_csv(answers()))
    printed = command("fit", "model.txt", "data.csv", "--report", "out.docx", cwd=tmp_path).stdout
    assert printed == f"{directsem.fit(MODEL, tmp_path / 'data.csv')}\n"
    assert docx.Document(tmp_path / "out.docx").tables


def test_tables_scores_and_reports_are_the_service_s(client, result, tmp_path):
    address = f"/v1/jobs/{client.run(BODIES[result.kind])['id']}"

    def exported(name, like):
        text = client.get(f"{address}/{name}.csv").text.replace("'=~", "=~")
        return pl.read_csv(io.StringIO(text), schema_overrides=like.schema).drop("row", strict=False)

    assert_frame_equal(result.table(), exported("parameters", result.table()), check_exact=True)
    if result.kind == "simulate":
        with pytest.raises(directsem.DirectSEMError, match="need a fit to rows"):
            result.scores()
    else:
        assert_frame_equal(result.scores(), exported("scores", result.scores()), check_exact=True)
    # Only the name of the data differs.
    written, served = (
        result.report(tmp_path / "r.html").read_text("utf-8"),
        client.get(f"{address}/report.html"),
    )
    assert written.split('id="repeating')[0] == served.text.split('id="repeating')[0]
    in_word = docx.Document(io.BytesIO(client.get(f"{address}/report.docx").raise_for_status().content))
    assert len(in_word.tables) == written.count("<table")


def test_a_report_s_request_repeats_the_run(result, tmp_path):
    report = result.report(tmp_path / "r.html").read_text("utf-8")
    (tmp_path / "request.json").write_text(plain(re.search("Request</h3>(.*?)</pre>", report, re.DOTALL)[1]))
    (tmp_path / "data.csv").write_bytes(as_csv(answers()))
    data = ["data.csv"] * (result.kind != "simulate")
    assert (
        command("run", "request.json", *data, "--json", cwd=tmp_path).stdout
        == f"{result.model_dump_json()}\n"
    )


def test_word_holds_every_cell_figure_and_sentence_of_the_html(result, tmp_path):
    page = result.report(tmp_path / "r.html").read_text("utf-8")
    document = docx.Document(result.report(tmp_path / "r.DOCX"))
    for table, markup in zip(document.tables, re.findall("<table.*?</table>", page, re.DOTALL), strict=True):
        texts = [cell.text for row in table.rows for cell in dict.fromkeys(row.cells)]
        assert " ".join(texts).split() == plain(markup).split()
    assert len(document.inline_shapes) == page.count("<svg")
    paragraphs = {"".join(p.text.split()) for p in document.paragraphs}
    for text in re.findall("<(?:p|li)>(.*?)</(?:p|li)>", page):
        assert "".join(plain(text).split()) in paragraphs
    assert any(run.italic and re.search(r", \d+$", run.text) for p in document.paragraphs for run in p.runs)


def test_a_figure_has_its_text_on_a_machine_without_fonts(monkeypatch):
    draw = svg.svg_to_bytes
    monkeypatch.setattr(svg, "svg_to_bytes", lambda *a, **k: draw(*a, **k, skip_system_fonts=True))
    pictures = [
        svg.document(0j, 40 + 20j, "", [svg.text(20 + 10j, text)]) for text in ("", "a", "b", "λ", "→")
    ]
    assert len(set(map(svg.png, pictures))) == len(pictures)


def test_names_stay_text_everywhere(tmp_path):
    body = hostile_fit()
    body["data"]["\x1b[2J\x01"] = list(range(300))
    fit = directsem.fit(body["model"] + ' + "\x1b[2J\x01"', body["data"])
    assert "\x1b" not in fit.summary() and not re.search(r"<img|<script", fit._repr_html_())
    tables = docx.Document(fit.report(tmp_path / "r.docx")).tables
    cells = " ".join(cell.text for table in tables for cell in table.columns[0].cells)
    assert all(name in cells for name in HOSTILE)


def test_a_report_never_replaces_another_kind_of_file(result, tmp_path):
    (tmp_path / "data.csv").write_text("kept")
    with pytest.raises(directsem.DirectSEMError, match=r"\.html, \.docx or \.xlsx"):
        result.report(tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "kept"


def test_a_notebook_shows_tables_and_the_diagram(result, page):
    shown, _ = DisplayFormatter().format(result)
    assert shown["text/plain"] == str(result)
    page.set_content(f"<p id=outside>Other output</p>{shown['text/html']}")
    assert page.get_by_role("img", name="Path diagram").is_visible() and page.locator("table").count() > 1
    assert "Charter" not in page.locator("#outside").evaluate("p => getComputedStyle(p).fontFamily")


def test_scores_survive_changes_to_the_caller_s_arrays():
    data = {name: np.array(values) for name, values in answers().items()}
    fit = directsem.fit(MODEL, data)
    before = fit.scores()
    data["a1"].sort()
    assert_frame_equal(fit.scores(), before)


def test_a_fit_within_a_comparison_has_the_comparison_s_scores():
    data = answers()
    data["a1"][0] = data["a2"][0] = data["a3"][0] = None
    both = directsem.compare(MODEL, data, estimators=["2sls", "mom"], missing="available", se="none")
    assert both.fits["2sls"].scores()["B"].to_list() == both.scores()["2sls: B"].to_list()
    assert both.scores()["2sls: B"][0] is None


def test_results_can_be_compared_copied_and_pickled(result):
    for again in (KINDS[result.kind](), copy.deepcopy(result), pickle.loads(pickle.dumps(result))):
        assert again == result and again.summary() == result.summary()
    assert type(result).model_validate_json(result.model_dump_json()).summary() == result.summary()


def test_progress_shows_in_a_notebook_and_not_in_a_log(capsys, monkeypatch):
    def shown(**options):
        directsem.fit(MODEL, answers(20_000), bootstrap={"draws": 5000}, **options)
        return capsys.readouterr().err

    assert shown() == ""
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    assert "5000/5000" in shown() and shown(progress=False) == ""
    directsem.fit(MODEL, answers(), bootstrap={"draws": 5})
    assert capsys.readouterr().err == ""


def test_the_keywords_are_the_requests_fields():
    assert write_options.FILE.read_text("utf-8") == write_options.source(), "Run: make generated"
    assert {"estimator", "prepare", "bollen_stine"} < set(inspect.signature(directsem.fit).parameters)


def test_mypy_checks_keywords(tmp_path):
    right = [
        'fit = directsem.fit("", "a.csv", bootstrap={"draws": 5}, prepare={"filters": [{"column": "a"}]})',
        'directsem.compare("", {}, estimators=["mom", {"estimator": "ridge"}]).fits["mom"].table()',
        "study = directsem.simulate(fit, n=[50]); study.summary().upper(); study.summary[0].power",
    ]
    wrong = [
        'directsem.fit("", {}, estimtor="mom")',
        'directsem.fit("", {}, se="boot")',
        'directsem.fit("", {}, estimator="moms")',
        'directsem.fit("", {}, bootstrap={"drws": 5})',
        'directsem.fit("", {}, ordinal="a1")',
        'directsem.invariance("", {}, waves="a")',
        'directsem.read("a.csv", decimal=";")',
    ]
    (tmp_path / "use.py").write_text("\n".join(["import directsem", *right, *wrong]))
    done = subprocess.run([sys.executable, "-m", "mypy", tmp_path / "use.py"], cwd=ROOT, capture_output=True)
    lines = {int(line) for line in re.findall(rb"use.py:(\d+): error", done.stdout)}
    assert lines == set(range(2 + len(right), 2 + len(right) + len(wrong))), done.stdout.decode()


def test_importing_and_printing_load_nothing_that_draws():
    code = (
        "import sys, directsem; str(directsem.fit('y ~ x', {'x': [1, 2, 3, 5], 'y': [2, 1, 4, 4]}));"
        "print({'docx', 'jinja2', 'polars', 'resvg_py', 'tqdm', 'wasmtime'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
