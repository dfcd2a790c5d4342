"""The page, in real Chromium against a real server."""

import json
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from tests.service.harness import ROOT, Client
from tests.service.surveys import MODEL, POPULATION, answers, small_fit
from tests.web.acting import press, recode, rerun, run, sent, set_options, shown_job, upload
from tests.web.cases import HOSTILE, example, hostile_fit, lavaan_case, printed

from directsem.estimators.registry import ESTIMATORS
from directsem.schema.request import FitRequest


def test_a_file_is_uploaded_recoded_fitted_and_reported(page, client, tmp_path):
    data = answers()
    data["a1"][0], data["a2"][1] = -99, None
    data |= {"Q 7": data.pop("b3"), "size": ["big", "small"] * 50, "unused": [1, 2] * 50}
    upload(page, data)
    expect(page.get_by_role("row", name="a1")).to_contain_text("Possible missing code: -99")
    expect(page.get_by_role("row", name="a2").locator(".number")).to_have_text("1")
    page.locator("#model").fill(MODEL + " + size")
    expect(page.locator("#model-problem")).to_contain_text("Line 2, column 16: 'b3' is neither")
    recode(page, "Q 7", {"Name of Q 7": "b3"})
    recode(page, "a1", {"Codes that mean no answer": "-99"})
    recode(page, "size", {"big": "2", "small": "1"})
    recode(page, "unused", {"Codes that mean no answer": "2"})
    expect(page.locator("#model-status")).to_contain_text("Identified")
    press(page, "Run")

    job = shown_job(page, client)
    assert job["request"]["prepare"] == {
        "rename": {"Q 7": "b3"},
        "missing_codes": {"a1": [-99]},
        "labels": {"size": {"big": 2, "small": 1}},
    }
    path = next(p for p in job["result"]["parameters"] if (p["lhs"], p["op"], p["rhs"]) == ("B", "~", "A"))
    expect(page.get_by_role("row", name="A → B").get_by_role("cell").first).to_have_text(printed(path["est"]))
    assert page.locator("#results h2").all_inner_texts()[:4] == [
        "Summary",
        "Warnings",
        "Diagram",
        "Estimates",
    ]
    on_page = page.locator(".report table").all_text_contents()
    with page.expect_download() as download:
        press(page, "Report (HTML)")
    download.value.save_as(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator(".report table").all_text_contents() == on_page
    # The style sheet applies only if the file's policy names its hash.
    expect(page.locator("table").first).to_have_css("border-collapse", "collapse")


def test_a_dropped_file_is_read_and_a_bad_one_is_explained(page):
    def drop(name, text):
        files = page.evaluate_handle(
            """([name, text]) => {
              const transfer = new DataTransfer();
              transfer.items.add(new File([text], name));
              return transfer;
            }""",
            [name, text],
        )
        page.dispatch_event("#drop", "drop", {"dataTransfer": files})

    page.goto("/")
    drop("empty.csv", "")
    expect(page.locator("#data-problem")).to_contain_text("empty")
    drop("two.csv", "a,b\n1,2\n3,4\n")
    expect(page.locator("#dataset-size")).to_have_text("2 rows, 2 columns")
    expect(page.locator("#data-problem")).to_be_hidden()


def test_the_diagram_follows_typing_and_an_error_shows_at_its_line(page):
    upload(page, answers())
    editor = page.locator("#model")
    editor.fill("A =~ a1 + a2")
    expect(page.locator("#preview rect[stroke]")).to_have_count(2)
    page.locator("#names").get_by_role("button", name="a3").click()
    expect(editor).to_have_value("A =~ a1 + a2 + a3")
    expect(page.locator("#preview rect[stroke]")).to_have_count(3)
    editor.press_sequentially("\nb1 ~ ~ A")
    expect(page.locator("#model-problem")).to_contain_text("Line 2, column 6")
    expect(page.locator("#gutter .wrong")).to_have_text("2")
    press(page, "Run")
    expect(page.locator("#run-problem")).to_contain_text("Line 2, column 6")
    assert editor.evaluate("text => text.value.slice(text.selectionStart)") == "~ A"


def test_a_job_that_fails_says_why_and_keeps_the_model(page, client):
    # The instruments are exactly uncorrelated with the predictor, which only fitting can find.
    signs = {"x": [1, -1] * 20, "z": [1, 1, -1, -1] * 10, "y": [1, 2, 4, 3, 7] * 8}
    upload(page, signs)
    page.locator("#model").fill(model := "x ~ z\ny ~ x\nx ~~ y")
    press(page, "Run")
    expect(page.locator("#job-about")).to_contain_text("failed")
    expect(page.locator("#job-problem")).to_have_text(
        client.job(page.url.partition("=")[2])["error"]["detail"]
    )
    page.get_by_role("link", name="Change and rerun").click()
    expect(page.locator("#model")).to_have_value(model)


def test_a_long_job_shows_progress_and_is_cancelled(page, client):
    page.goto("/")
    page.get_by_label("Simulate", exact=True).check()
    page.locator("#model").fill(POPULATION)
    page.get_by_label("Sample sizes").fill("20000")
    page.get_by_label("Replications").first.fill("100000")
    page.get_by_label("Values are standardised").select_option("true")
    press(page, "Run")
    expect(page.locator("#job-progress")).to_contain_text(re.compile(r"Running: [1-9][\d,]* of 100,000"))
    press(page, "Cancel")
    expect(page.locator("#job-problem")).to_contain_text("cancelled")
    expect(page.locator("#waiting")).to_be_hidden()
    assert client.job(page.url.partition("=")[2])["status"] == "cancelled"


def test_an_analysis_is_run_by_keyboard_alone(page, client):
    def strike(*names):
        for name in names:
            page.keyboard.press(name)

    def tab_to(name):
        target = page.get_by_role("button", name=name)
        for _ in range(90):
            if target.evaluate("node => node === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab does not reach {name}")

    page.goto("/")
    tab_to("Loyalty")
    strike("Enter")
    expect(page.locator("#model")).to_be_focused()
    expect(page.locator("#columns .bars").first).to_be_visible()
    tab_to("Recode t1")
    strike("ArrowDown", "Enter")
    expect(page.get_by_label("Name of t2")).to_be_focused()
    strike("Tab", "Tab", "Tab")
    page.keyboard.type("7\n")
    expect(page.get_by_role("button", name="Recode t2")).to_be_focused()
    strike("Tab", "Tab", "Tab", "Control+Enter")
    assert shown_job(page, client)["request"]["prepare"] == {"missing_codes": {"t2": [7]}}
    expect(page.locator("#job-title")).to_be_focused()

    tab_to("Plan a sample size")
    strike("Enter", "End", "Tab", "Tab")
    page.keyboard.type("60\n")
    expect(page.locator("#sample-size svg")).to_contain_text("trust:service → loyalty")
    (size,) = shown_job(page, client)["result"]["sample_size"]
    expect(page.locator("#sample-size").get_by_role("cell").nth(2)).to_have_text(str(size["n"]))


@pytest.mark.parametrize(
    "options",
    [
        {
            "estimator": "ridge",
            "ridge": {"penalty": 2},
            "se": "bootstrap",
            "bootstrap": {"draws": 40, "interval": "basic"},
            "group": "g",
            "group_equal": ["loadings"],
            "level": 0.9,
            "seed": 0,
            "prepare": {
                "missing_codes": [-99],
                "reverse": {"a2": [-5, 5]},
                "filters": [{"column": "b1", "op": "<", "value": 3}],
            },
        },
        {"kind": "compare", "estimators": ["croon", "2sls"], "se": "robust", "weights": "g"},
        {
            "estimator": "ml",
            "missing": "fiml",
            "auxiliary": ["g"],
            "model_type": "sem",
            "scaling": "variance",
            "orthogonal": False,
            "se": "bootstrap",
            "bootstrap": {"draws": 20, "keep_draws": True},
        },
        {
            "group": "g",
            "group_equal": ["loadings", "intercepts", "residuals"],
            "group_partial": ["a3 ~ 1", "A =~ a2"],
            "group_labels": "separate",
        },
    ],
)
def test_a_rerun_without_changes_sends_the_same_request(page, client, options):
    first = client.run(
        {"model": MODEL, "dataset_id": client.upload(answers() | {"g": [1, 2] * 50})} | options
    )
    rerun(page, first["id"])
    page.reload()
    expect(page.locator("#model-status")).to_contain_text("Identified")
    press(page, "Run")
    second = shown_job(page, client)
    assert second["id"] != first["id"]
    assert (second["request"], second["result"]) == (first["request"], first["result"])


def test_the_result_says_which_estimator_ran_and_why(page, client):
    upload(page, answers())
    page.locator("#model").fill(MODEL + "\nA =~ b2")
    expect(page.locator("#estimators label:has([value=croon])")).to_contain_text("cross-loading")
    press(page, "Run")
    job = shown_job(page, client)
    assert (job["request"].get("estimator"), job["result"]["estimator"]) == (None, "ml")
    for words in ("Maximum likelihood", job["result"]["estimator_reason"]):
        expect(page.locator("#results").get_by_text(words, exact=True)).to_be_visible()


def test_the_page_offers_every_value_of_the_options_that_it_has_controls_for(page):
    page.goto("/")
    fields = FitRequest.model_json_schema()["properties"]
    wanted = {name: fields[name]["enum"] for name in ("missing", "model_type", "scaling", "parameterization")}
    wanted |= {"group_equal": fields["group_equal"]["items"]["enum"], "estimator": ESTIMATORS}
    for name, values in wanted.items():
        offered = page.locator(f"input[name={name}], [name={name}] option")
        assert set(offered.evaluate_all("all => all.map(each => each.value)")) - {""} == set(values)


def test_all_items_become_ordinal_with_one_click(page, client):
    data = {name: np.digitize(values, [-0.5, 0.5]).tolist() for name, values in answers(400).items()}
    upload(page, data | {"x": answers(400, seed=1)["a1"]})
    page.locator("#model").fill(MODEL + " + x")
    refusal = page.locator("#estimators label:has([value=dwls]) small")
    expect(refusal).to_contain_text("needs ordinal items")
    page.get_by_label("All items are ordinal").check()
    expect(refusal).to_be_empty()
    job = run(page, client)
    assert (job["request"]["ordinal"], job["result"]["estimator"]) == (list(data), "dwls")
    expect(page.locator("#estimates")).to_contain_text("Threshold 2 of a1")


def test_a_sample_size_is_planned_from_a_fit_of_ordinal_items_in_groups(page, client):
    data = {name: np.digitize(values, [-0.5, 0.5]).tolist() for name, values in answers(300).items()}
    grouped = {"data": data | {"g": ["u", "v"] * 150}, "group": "g"}
    id = client.run({"model": MODEL, "ordinal": list(data), "estimator": "dwls"} | grouped)["id"]
    page.goto(f"/?job={id}")
    press(page, "Plan a sample size")
    page.locator("#plan-form").get_by_label("Replications").fill("10")
    press(page, "Simulate")
    expect(page.locator("#sample-size")).to_be_visible()
    study = shown_job(page, client)
    assert study["result"]["estimators"] == ["dwls"]
    page.get_by_role("link", name="Change and rerun").click()
    expect(page.locator("#model-status")).to_contain_text("A population")
    assert sent(page)["groups"] == study["request"]["groups"]


def test_a_scale_factor_that_the_check_cannot_judge_does_not_stop_a_run(page, client):
    data = {name: np.digitize(values, [-0.5, 0.5]).tolist() for name, values in answers(300).items()}
    upload(page, data)
    page.locator("#model").fill(MODEL + "\na1 ~*~ 1*a1")
    page.get_by_label("All items are ordinal").check()
    press(page, "Run")
    assert shown_job(page, client)["result"]["estimator"] == "dwls"


@pytest.mark.parametrize(
    ("model", "options", "fix", "answer"),
    [
        ("b1 ~ p*a1", {"Groups": "g"}, "A single label is: Separate in each", {"group_labels": "separate"}),
        ("b1 ~ a1 + a1:a2", {}, "Centre in products: No", {"center": False}),
        (
            POPULATION,
            {"Simulate": True, "Sample sizes": "50"},
            "Values are standardised: Yes",
            {"standardized": True},
        ),
    ],
)
def test_a_refusal_of_two_meanings_offers_each_as_a_button(page, model, options, fix, answer):
    upload(page, answers() | {"g": [1, 2] * 50})
    set_options(page, options)
    page.locator("#model").fill(model)
    press(page, "Run")
    expect(page.locator("#run-problem")).to_contain_text(fix.partition(":")[0])
    expect(page.locator("#run-problem")).not_to_contain_text('":')
    press(page, fix)
    assert sent(page).items() >= answer.items()


def test_the_check_and_the_diagram_take_the_whole_syntax(page):
    page.goto("/")
    for name in ("wlsmv_thresholds", "groups_blocks", "growth", "product_covariances"):
        with page.expect_response("**/diagram.svg") as drawn:
            page.locator("#model").fill(lavaan_case(name)["request"]["model"])
        assert drawn.value.ok
        expect(page.locator("#model-status")).to_contain_text("Identified")
        expect(page.locator("#model-problem")).to_be_hidden()


def test_the_check_and_the_diagram_follow_the_models_options(page):
    page.goto("/")
    page.locator("#model").fill(lavaan_case("bifactor")["request"]["model"])
    expect(page.locator("#model-problem")).to_contain_text("The model is not identified")
    covariances = page.locator("#preview [stroke-dasharray]")
    expect(covariances).to_have_count(6)
    page.locator("#more summary").click()
    page.get_by_label("Orthogonal factors").select_option("true")
    expect(page.locator("#model-status")).to_contain_text("Identified")
    expect(covariances).to_have_count(0)


def test_a_fit_becomes_a_comparison_and_is_found_again_and_deleted(page, client):
    dataset = client.post("/v1/datasets?name=Wave 9", json=answers()).json()["id"]
    rerun(page, client.run({"model": MODEL, "dataset_id": dataset})["id"])
    page.get_by_label("Compare estimators").check()
    for name in ("2sls", "ridge"):
        page.locator(f"#estimators [value='{name}']").check()
    press(page, "Run")
    job = shown_job(page, client)
    assert job["result"]["estimators"] == ["2sls", "ridge"]
    page.get_by_role("link", name="History").click()
    page.get_by_role("link", name="Comparison on Wave 9").click()
    expect(page.locator("#comparison")).to_contain_text("Paths by estimator")
    press(page, "Delete")
    page.get_by_role("button", name="Delete Wave 9").click()
    expect(page.get_by_role("link", name="Wave 9", exact=True)).to_be_hidden()
    assert [
        client.get(f"/v1/{path}").status_code for path in (f"jobs/{job['id']}", f"datasets/{dataset}")
    ] == [404] * 2
    page.goto(f"/?job={job['id']}")
    expect(page.locator("#page-problem")).to_be_visible()


def test_names_stay_text_on_the_page_and_in_copied_code(page, client, program, tmp_path):
    request = hostile_fit()
    upload(page, request["data"], "<b>x&y.csv")
    page.locator("#model").fill(request["model"])
    expect(page.locator("#preview")).to_contain_text(HOSTILE[1])
    press(page, "Run")
    job = shown_job(page, client)
    for name in HOSTILE:
        expect(page.locator("#estimates")).to_contain_text(name)
    assert page.locator("main img, main script").count() == 0
    press(page, "Copy as code")
    program("curl")
    for language, interpreter in (("curl", ["sh", "-c"]), ("Python", [sys.executable, "-c"])):
        page.get_by_label(language, exact=True).check()
        subprocess.run([*interpreter, page.locator("#code").input_value()], cwd=tmp_path, check=True)
        newest = client.job(client.get("/v1/jobs").json()["items"][0]["id"])
        assert newest["id"] != job["id"] and newest["result"] == job["result"]
        job = newest
    assert list(tmp_path.iterdir()) == []


def test_no_view_is_wider_than_a_phone(page, client):
    page.set_viewport_size({"width": 360, "height": 740})
    body = example("democracy") | {"bootstrap": {"draws": 20}}
    id = client.run(body | {"data": None, "dataset_id": client.upload(body["data"])})["id"]
    for address, ready in (
        (f"?job={id}", "#outcome"),
        (f"?rerun={id}", "#preview svg"),
        ("?history", "#jobs a"),
    ):
        page.goto(f"/{address}")
        expect(page.locator(ready).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address


def test_a_key_is_asked_for_and_kept_out_of_copied_code(page, keyed):
    key, other = keyed.add_key("asked"), Client(keyed.url, keyed.add_key("stranger"))
    id = Client(keyed.url, key).run(small_fit())["id"]
    page.goto(f"{keyed.url}/?job={id}")
    for reason, typed in (("needs a key", "wrong"), ("unknown or revoked", key)):
        expect(page.locator("#key-reason")).to_contain_text(reason)
        page.keyboard.type(f"{typed}\n")
    with page.expect_download() as download:
        press(page, "Everything (JSON)")
    assert json.loads(Path(download.value.path()).read_text())["id"] == id
    press(page, "Copy as code")
    code = page.locator("#code").input_value()
    assert "$DIRECTSEM_KEY" in code and key not in code
    for export in ("report.html", "diagram.svg"):
        assert other.get(f"/v1/jobs/{id}/{export}").status_code == 404


def test_the_page_allows_only_its_own_files(client):
    policy = client.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert {source for rule in policy.split("; ") for source in rule.split()[1:]} == {"'self'", "'none'"}
    assert client.get("/static/..%2Froutes.py").status_code == 404


def test_every_shipped_example_is_offered_as_it_is_in_the_repository(client):
    def explained(request):
        model = client.post("/v1/models/check", json={"model": request.get("model") or request["population"]})
        return request | {"model": model.raise_for_status().json()["model"]}

    offered = {item["name"]: explained(item["request"]) for item in client.get("/v1/examples").json()}
    assert offered == {path.stem: explained(example(path.stem)) for path in ROOT.glob("examples/*.json")}


def test_a_wheel_built_from_the_source_archive_holds_the_page_and_the_examples(tmp_path):
    def build(target, source):
        hatch = [sys.executable, "-m", "hatchling", "build", "--target", target, "--directory"]
        subprocess.run([*hatch, tmp_path / target], cwd=source, check=True)
        return next((tmp_path / target).iterdir())

    with tarfile.open(build("sdist", ROOT)) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    with zipfile.ZipFile(build("wheel", *(tmp_path / "source").iterdir())) as wheel:
        for path in ROOT.glob("examples/*.*"):
            assert wheel.read(f"directsem_service/web/examples/{path.name}") == path.read_bytes()
        assert "directsem_service/web/static/main.js" in wheel.namelist()
        for name in ("report.css", "templates/article.html"):
            assert f"directsem/report/{name}" in wheel.namelist()
