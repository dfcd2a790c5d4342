"""What goes into a manuscript: the opening sentences, the workbook, the figures and their names."""

import io
import re
import zipfile
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect
from python_calamine import CalamineWorkbook
from tests.service.harness import command, problem
from tests.service.surveys import MODEL, POPULATION, answers, as_csv
from tests.web.cases import HOSTILE, hostile_fit, printed, texts

import directsem
from directsem.report.opening import opening

GROUPED = answers(200) | {"g": ["u", "v/w"] * 100}
PNG = b"\x89PNG"


def sheets(file):
    book = CalamineWorkbook.from_filelike(io.BytesIO(file))
    return {
        name.lstrip("0123456789 "): book.get_sheet_by_name(name, load_merged_cells=False).to_python()
        for name in book.sheet_names
    }


def row_of(sheet, name):
    return next(dict(zip(sheet[0], row, strict=True)) for row in sheet if name in row)


@pytest.fixture(scope="module")
def job(client):
    return client.run(
        {
            "name": 'Wave "1": a/b ü',
            "model": MODEL + " + a1:a2",
            "data": GROUPED,
            "group": "g",
            "center": True,
        }
    )


def test_the_workbook_has_each_table_of_the_report_with_every_digit(client, job):
    found, result = sheets(client.get(f"/v1/jobs/{job['id']}/tables.xlsx").content), job["result"]
    assert len(found) > 10 and found["About"][0][0] == job["name"] and ["N", 200] in found["About"]
    path = next(p for p in result["parameters"] if (p["lhs"], p["rhs"], p["group"]) == ("B", "A", "u"))
    headings = {"Estimate": "est", "SE": "se", "Std.": "std", "p": "p", "95% CI lower": "ci_lower"}
    row = row_of(found["Structural model"], "A → B (u)")
    # The file holds 16 significant digits.
    assert {name: row[name] for name in headings} == pytest.approx(
        {n: path[f] for n, f in headings.items()}, 1e-15, 0
    )
    report = client.get(f"/v1/jobs/{job['id']}/report.html").text
    book = CalamineWorkbook.from_filelike(io.BytesIO(client.get(f"/v1/jobs/{job['id']}/tables.xlsx").content))
    assert len(book.sheet_names) == 1 + report.count("<table")


def test_names_stay_text_in_the_workbook(tmp_path):
    request = hostile_fit()
    data = request["data"] | {
        "=1+1": request["data"][HOSTILE[0]][::-1],
        "007": request["data"][HOSTILE[1]][::-1],
    }
    file = directsem.fit(request["model"] + ' + "=1+1" + "007"', data).report(tmp_path / "t.xlsx", name="=A1")
    cells = [cell for sheet in sheets(file.read_bytes()).values() for row in sheet for cell in row]
    assert all(name in cells for name in (*HOSTILE, "=1+1", "007", "=A1"))
    with zipfile.ZipFile(file) as parts:
        assert not any(
            b"<f>" in parts.read(name) or b"hyperlink" in parts.read(name) for name in parts.namelist()
        )


def test_files_and_headings_carry_the_name_and_the_date(client, job):
    day = job["created_at"][:10]
    for file in ("report.docx", "report.html", "tables.xlsx", "parameters.csv", "diagram.svg"):
        header = client.get(f"/v1/jobs/{job['id']}/{file}").headers["content-disposition"]
        assert unquote(header.partition("''")[2]) == f"Wave 1 a b ü {day} {file}"
    report = client.get(f"/v1/jobs/{job['id']}/report.html").text
    assert "<h1>Wave &#34;1&#34;: a/b ü</h1>" in report and f"<dd>{day}</dd>" in report


def test_the_text_summary_is_the_library_s(client, job):
    fit = directsem.fit(data=GROUPED, **{name: job["request"][name] for name in ("model", "group", "center")})
    assert client.get(f"/v1/jobs/{job['id']}/summary.txt").text == str(fit)


def test_every_figure_is_a_file_for_each_group_and_scale(client, job):
    path = f"/v1/jobs/{job['id']}/figures"
    names = client.get(path).json()["items"]
    assert len(names) == 1 + client.get(f"/v1/jobs/{job['id']}/report.html").text.count("<svg") > 4
    assert "Simple slopes" in texts(client.get(f"{path}/{names[3]}.svg").text)
    assert client.get(f"{path}/{names[3]}.png").content.startswith(PNG)
    estimate = next(p["est"] for p in job["result"]["parameters"] if (p["op"], p["group"]) == ("~", "v/w"))
    drawn = texts(client.get(f"{path}/diagram.svg", params={"group": "v/w", "values": "est"}).text)
    assert any(text.startswith(printed(estimate, 2)) for text in drawn)
    assert names[3] in problem(client.get(f"{path}/nothing.png"), 404)
    problem(client.get(f"{path}/{names[3]}.svg?values=est"), 422)


def test_the_command_and_the_library_write_the_same_files(tmp_path):
    (tmp_path / "model.txt").write_text(MODEL)
    (tmp_path / "data.csv").write_bytes(as_csv(GROUPED))
    words = ["fit", "model.txt", "data.csv", "--group", "g", "--options", '{"name": "Pilot"}']
    command(*words, "--report", "t.xlsx", "--figures", "out", cwd=tmp_path)
    fit = directsem.fit(MODEL, GROUPED, group="g")
    assert sheets((tmp_path / "t.xlsx").read_bytes()) == sheets(
        fit.report(tmp_path / "l.xlsx", "Pilot").read_bytes()
    )
    written = {file.name: file.read_bytes() for file in fit.figures(tmp_path / "own")}
    assert written == {file.name: file.read_bytes() for file in (tmp_path / "out").iterdir()}
    assert written["diagram-v-w-est.png"].startswith(PNG) and len(written) == 12


def test_a_report_never_replaces_a_workbook_of_data(tmp_path):
    (data := tmp_path / "data.xlsx").write_bytes(b"answers")
    with pytest.raises(directsem.DirectSEMError, match="left alone"):
        directsem.fit(MODEL, GROUPED).report(data)
    assert data.read_bytes() == b"answers"
    for _ in "12":
        directsem.fit(MODEL, GROUPED).report(tmp_path / "tables.xlsx")


def test_a_result_opens_with_what_was_fitted_how_far_it_holds_and_its_effects():
    fit = directsem.fit(MODEL + " + z", GROUPED | {"z": answers(200, seed=5)["a1"]})
    clear, unclear = (p for p in fit.parameters if p.op == "~")
    text = " ".join(opening(fit))
    assert clear.ci_lower > 0 > unclear.ci_lower and unclear.ci_upper > 0
    assert "2 factors and 7 observed variables was fitted to 200 cases by Croon's method" in text
    assert f"excludes zero, with standardised sizes: A → B ({printed(clear.std, 2)})." in text
    assert "includes zero: z → B." in text and "does not reject the model" in text
    wrong = directsem.fit("F =~ a1 + a2 + a3 + b1 + b2 + b3", GROUPED)
    assert re.search("rejects the model.*Read the|cannot be trusted", " ".join(opening(wrong)))
    steps = " ".join(opening(directsem.invariance(MODEL.rpartition("\n")[0], GROUPED, group="g")))
    assert "across the groups u and v/w" in steps and "equal loadings (metric): χ²(4)" in steps


def test_a_study_opens_with_a_sentence_for_a_preregistration():
    study = directsem.simulate(POPULATION, standardized=True, target={"parameter": "B ~ A"}, replications=40)
    sentence = next(opening(study))
    assert (
        f"N = {study.sample_size[0].n} gives 80% power to detect a standardised value of 0.300 for A → B"
        in sentence
    )
    # Omega is 2.2² / (2.2² + 0.36 + 0.51 + 0.51).
    assert "A and B each measured by 3 items with a reliability of .78" in sentence


def test_the_page_copies_a_table_and_downloads_a_figure(page, job):
    page.context.grant_permissions(["clipboard-read"])
    page.goto(f"/?job={job['id']}")
    page.get_by_role("button", name="Copy Table 1 Structural model").click()
    lines = page.evaluate("navigator.clipboard.readText()").split("\n")
    assert lines[0].split("\t")[1] == "Estimate" and lines[1].startswith("A → B (u)\t")
    downloads = page.locator("#downloads")
    assert downloads.bounding_box()["y"] < page.locator("#summary").bounding_box()["y"]
    page.get_by_label("Group of the diagram").select_option("v/w")
    page.get_by_label("Values in the diagram").select_option("est")
    for name, file in (
        ("Tables (Excel)", "tables.xlsx"),
        ("Download the diagram as PNG", "diagram-v-w-est.png"),
        ("Download Figure 3, panel 2, as SVG", "the-effect-of-a1-a2-on-b-u-2.svg"),
    ):
        with page.expect_download() as download:
            page.get_by_role("button", name=name).click()
        assert download.value.suggested_filename == f"Wave 1 a b ü {job['created_at'][:10]} {file}"
    expect(page.locator("#job-problem")).to_be_hidden()
