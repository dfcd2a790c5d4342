"""Preparing data, writing the model and planning, with no JSON."""

import re

import httpx
import numpy as np
import polars as pl
import pyreadstat
import pytest
from playwright.sync_api import expect
from tests.files.surveys import AGREEMENT
from tests.service.surveys import MODEL, answers
from tests.web.acting import (
    REVERSED,
    fill,
    press,
    qualtrics_export,
    recode,
    run,
    sent,
    set_options,
    shown_job,
    upload,
)
from tests.web.cases import as_upload


def row(page, name):
    return page.locator("#columns tr").filter(
        has=page.get_by_role("button", name=f"Recode {name}", exact=True)
    )


def test_twenty_worded_items_are_named_numbered_reversed_and_made_ordinal_in_ten_actions(page):
    upload(page, qualtrics_export())
    expect(page.locator("#dataset-notes")).to_contain_text("'IPAddress'. “Keep identifying columns”")
    expect(page.locator("#privacy")).to_contain_text("open answers are not detected")
    expect(row(page, "Q1_3")).to_contain_text("I have time for breaks")
    page.get_by_label("Select Q1_1").click()
    page.get_by_label("Select Q5_4").click(modifiers=["Shift"])
    press(page, "Recode the 20 ticked")
    expect(page.locator("#recode-answers th")).to_have_text([*AGREEMENT, "Don't know"])
    actions = {"Name them all, with numbers": "i", "Ordinal: analyse as ordered categories": True}
    fill(page.locator("#recode-form"), actions | {f"Reverse {name}": True for name in REVERSED})
    press(page, "Save")
    expect(row(page, "i3")).to_contain_text(
        "Don't know missing, answers numbered, reversed on 1 to 5, ordinal"
    )
    expect(row(page, "i3").get_by_role("img")).to_have_accessible_name(re.compile(r"^1: \d+, 2: .* 5: \d+$"))
    page.locator("#model").fill("F =~ i1 + i2 + i3")
    request, names = sent(page), ["i1", "i2", "i3"]
    assert request["ordinal"] == names and request["prepare"] == {
        "rename": {"Q1_1": "i1", "Q1_2": "i2", "Q1_3": "i3"},
        "missing_codes": {name: ["Don't know"] for name in names},
        "labels": {name: {label: code for code, label in enumerate(AGREEMENT, 1)} for name in names},
        "reverse": {"i3": [1, 5]},
    }


def test_value_labels_are_shown_and_edited_and_a_bad_recoding_is_not_saved(page, tmp_path):
    codes = {1: "Never", 2: "Rarely", 6: "Sometimes", 3: "Often", 4: "Always", 9: "Refused"}
    frame = pl.DataFrame({"x": [*codes] * 20, "sex": [1, 2] * 60, "y": answers(120)["a1"]})
    pyreadstat.write_sav(
        frame, tmp_path / "w.sav", variable_value_labels={"x": codes, "sex": {1: "m", 2: "f"}}
    )
    upload(
        page,
        {
            "name": "w.sav",
            "mimeType": "application/octet-stream",
            "buffer": (tmp_path / "w.sav").read_bytes(),
        },
    )
    expect(row(page, "x")).to_contain_text("1 = Never, 2 = Rarely, 3 = Often")
    press(page, "Recode x")
    expect(page.get_by_label("6 = Sometimes", exact=True)).to_have_value("3")
    fill(page.locator("#recode-form"), {"Reverse x": True, "Highest point": "4"})
    press(page, "Save")
    expect(page.locator("#recode-problem")).to_contain_text(
        "Recode: 'x' runs from 1 to 5, outside the scale 1 to 4"
    )
    fill(page.locator("#recode-form"), {"Reverse x": False})
    press(page, "Save")
    expect(row(page, "x")).to_contain_text("1 to 5")
    expect(row(page, "x").locator(".number")).to_have_text("20")
    recode(page, "sex", {"1 = m": "men", "2 = f": "women"})
    expect(row(page, "sex")).to_contain_text("2 answers: men, women")


def test_rows_are_filtered_choices_split_and_a_reference_chosen(page, client):
    extra = {"done": ["yes"] * 90 + ["no"] * 10, "pets": ["cat", "dog", "cat;dog", "dog"] * 25}
    upload(page, answers() | extra | {"site": [1, 2, 3, 3, 1] * 20})
    press(page, "Filter rows")
    form = page.locator("#filter-form")
    form.locator("[name=column]").select_option("done")
    for value in ("maybe", "yes"):
        form.get_by_label("Value").fill(value)
        press(page, "Add this filter")
        if value == "maybe":
            expect(page.locator("#filter-problem")).to_contain_text("never holds 'maybe'")
    expect(page.locator("#rows-kept")).to_have_text("The filters keep 90 of 100 rows.")
    recode(page, "pets", {"Split into a column for each choice": True})
    press(page, "Recode site")
    page.locator("[name=reference]").select_option("2")
    press(page, "Save")
    expect(page.locator("#recode-dialog")).to_be_hidden()
    page.locator("#model").fill("a1 ~ pets_cat + site")
    job = run(page, client)
    assert job["result"]["n"] == 90 and job["request"]["prepare"] == {
        "split": {"pets": ["cat", "dog"]},
        "reference": {"site": 2},
        "filters": [{"column": "done", "op": "==", "value": "yes"}],
    }
    page.go_back()
    press(page, "Remove the filter done is yes")
    expect(page.locator("#filters")).to_be_hidden()
    assert "filters" not in sent(page)["prepare"]


def test_responses_are_collected_by_a_token_and_from_a_later_export(page):
    page.goto("/")
    press(page, "Collect from a survey platform")
    press(page, "Make an address to post to")
    expect(page.locator("#tokens li")).to_have_count(1)
    url = page.locator("#token-url").input_value()
    assert httpx.post(url, data={"ResponseId": "R_1", "x": 1}, trust_env=False).json() == {"added": 1}
    page.locator("#append-form [name=file]").set_input_files(
        as_upload({"ResponseId": ["R_1", "R_2"], "x": [1, 2]})
    )
    press(page, "Add its new rows")
    expect(page.locator("#append-status")).to_have_text("Added 1 row.")
    press(page, "Revoke")
    expect(page.locator("#tokens")).to_be_hidden()
    assert httpx.post(url, data={"ResponseId": "R_3", "x": 1}, trust_env=False).status_code == 401


def test_a_refusal_names_the_page_s_controls_and_offers_the_fix(page, client):
    upload(page, answers() | {"a1": [1, 2, 3, 4, -99] * 20})
    page.locator("#model").fill(MODEL)
    page.get_by_label("Compare estimators").check()
    press(page, "Run")
    problem = page.locator("#run-problem")
    expect(problem).to_have_text("Tick two or more estimators to compare.")
    page.get_by_label("Fit", exact=True).check()
    press(page, "Run")
    expect(problem).to_contain_text("“Codes that mean no answer” under Recode")
    expect(problem).not_to_contain_text("prepare")
    problem.get_by_role("button", name="Recode a1").click()
    press(page, "It means no answer")
    press(page, "Save")
    expect(page.locator("#recode-dialog")).to_be_hidden()
    assert sent(page)["prepare"] == {"missing_codes": {"a1": [-99]}}


def test_the_editor_completes_spaces_suggests_undoes_and_tells_long_names_apart(page):
    long = [f"How much do you trust the following institution? [{each}]" for each in ("Police", "Courts")]
    upload(page, dict(zip([*long, "income", "age"], answers().values(), strict=False)))
    editor, chips = page.locator("#model"), page.locator("#names button")
    expect(chips).to_have_text(["…[Police]", "…[Courts]", "income", "age"])
    for typed in ("inc", " ~ cour"):
        editor.press_sequentially(typed)
        editor.press("Tab")
    expect(editor).to_have_value(f'income ~ "{long[1]}"')
    editor.evaluate("text => text.setSelectionRange(8, 8)")
    chips.last.click()
    expect(editor).to_have_value(f'income ~ age + "{long[1]}"')
    editor.press("Control+z")
    expect(editor).to_have_value(f'income ~ "{long[1]}"')
    editor.fill("incme ~ age")
    expect(page.locator("#model-problem")).to_contain_text("Did you mean 'income'?")
    press(page, "Use income")
    expect(page.locator("#model-status")).to_contain_text("Identified")


def test_every_example_opens_without_an_error(page, client):
    page.goto("/")
    for number, example in enumerate(client.get("/v1/examples").json()):
        page.locator("#examples button").nth(number).dispatch_event("click")
        expect(page.locator("#model")).to_have_value(
            example["request"].get("population") or example["request"]["model"]
        )
        expect(page.locator("#model-status")).to_contain_text("with")
        assert sent(page).items() >= {k: v for k, v in example["request"].items() if k != "data"}.items()
        expect(page.locator("#model-problem")).to_be_hidden()


@pytest.mark.parametrize(
    ("design", "parameter", "true"), [("mediation", "indirect", 0.12), ("moderation", "Y ~ X:W", 0.4)]
)
def test_a_sample_size_is_planned_from_a_form(page, client, design, parameter, true):
    page.goto("/")
    press(page, "Plan a sample size, without data")
    page.locator("[name=design]").select_option(design)
    page.locator("[name=effect]").fill("0.4")
    fill(
        page.locator("#guide-form"),
        {"Items for each scale": "3", "Reliability of each scale": "0.75", "Replications": "40"},
    )
    press(page, "Find the sample size")
    result = shown_job(page, client)["result"]
    (size,) = result["sample_size"]
    assert size["parameter"] == parameter and size["n"]
    assert any(np.isclose(each["true"] or 0, true) for each in result["summary"])
    # Three loadings of √0.5 give (3 √0.5)² / ((3 √0.5)² + 1.5) = 0.75.
    assert "0.7071*x1" in result["population"]
    expect(page.locator("#sample-size svg")).to_be_visible()


def test_invariance_is_tested_and_models_are_compared_and_both_are_rerun_as_they_were(page, client):
    def ran(section):
        job = run(page, client)
        expect(page.locator(section)).to_be_visible()
        page.get_by_role("link", name="Change and rerun").click()
        expect(page).to_have_url("/")
        assert sent(page) == job["request"] | {"dataset_id": job["dataset_id"]}
        return job["request"]

    upload(page, answers(200) | {"g": ["u", "v"] * 100})
    page.locator("#model").fill(measured := MODEL.rpartition("\n")[0])
    page.locator("[value=ridge]").check()
    page.get_by_label("Test invariance").check()
    press(page, "Run")
    expect(page.get_by_label("Groups", exact=True)).to_be_focused()
    set_options(page, {"Or each construct's factors over time, a line each": "A, B"})
    assert ran("#steps") == {"kind": "invariance", "model": measured, "waves": [["A", "B"]]}
    set_options(page, {"Groups": "g", "Permutations": "20"})
    assert sent(page).keys() == {"kind", "model", "dataset_id", "group", "permutations"}
    set_options(page, {"Groups": "", "Compare models": True})
    fill(page, {"Name of model 1": "two", "Model 2": (apart := f"{measured}\nA ~~ 0*B")})
    assert ran("#comparison") == {"kind": "compare", "models": {"two": measured, "Model 2": apart}}


def test_a_warning_s_remedy_is_one_click(page, client):
    data = answers()
    upload(page, {"x": data["b1"]} | {f"PV{number}MATH": data[f"a{number}"] for number in (1, 2, 3)})
    page.locator("#model").fill("PV1MATH ~ x")
    run(page, client)
    expect(page.locator("#warnings")).to_contain_text("Set “Plausible values")
    page.get_by_role("link", name="Make this change").click()
    expect(page).to_have_url("/")
    job = run(page, client)
    assert [*job["request"]["plausible_values"].values()] == [["PV1MATH", "PV2MATH", "PV3MATH"]]
    assert "one_plausible_value" not in [warning["code"] for warning in job["result"]["warnings"]]


def test_each_control_sets_its_field_and_only_where_it_applies(page):
    replicates = {f"r{number}": [1, 2] * 50 for number in (1, 2)}
    upload(
        page, answers() | replicates | {name: [1, 2] * 50 for name in ("g", "w", "psu", "st", "size", "aux")}
    )
    page.locator("#model").fill(MODEL + " + aux:w")
    for label in ("Ridge penalty", "Fay's coefficient", "Order of the groups, one to a line"):
        expect(page.get_by_label(label)).to_be_hidden()
    page.locator("[value=ridge]").check()
    set_options(
        page,
        {"Name of this analysis": "All", "All items are ordinal": True, "Ordinal parameterisation": "theta"}
        | {"Groups": "g", "Loadings": True, "Free to differ, one to a line": "A =~ a2\n\n B =~ b2\n"}
        | {"Order of the groups, one to a line": "2\n1", "A single label is": "equal"}
        | {"Bootstrap draws": "50", "Bootstrap interval": "bca", "Store the draws": "true", "Seed": "0"}
        | {"Confidence level": "0.9", "Draws for a Bollen-Stine test": "30", "Missing answers": "listwise"}
        | {"Samples for simulated cut-offs": "100", "Look for rows that stand out": "false"}
        | {"Equalities to test jointly, one to a line": "a == b", "Every modification index": True}
        | {
            "Column that numbers imputed data sets": "st",
            "Plausible values, with * for their number": "v: r*",
        }
        | {"Centre in products": "false", "Values of moderators": "w: -1; 2.5", "Sampling weights": "w"}
        | {"Clusters": "psu", "Strata": "st", "Population size of each stratum": "size"}
        | {"Replicate weights": ["r1", "r2"], "Made by": "fay", "Fay's coefficient": "0.5"}
        | {"Multiplier of the sum of squares": "2", "Multiplier for each replicate": "1; 0.5"}
        | {"Design degrees of freedom": "9", "They multiply the sampling weights": "true"}
        | {"Tests of 2SLS and ridge": "plain", "Instruments": "sums", "Variances and covariances": "iterated"}
        | {"Penalties to try": "0, 1", "Folds": "5"},
    )
    request = sent(page)
    design = {"columns": ["r1", "r2"], "method": "fay", "rho": 0.5, "scale": 2, "scales": [1, 0.5], "df": 9}
    assert request == (
        {"kind": "fit", "name": "All", "model": MODEL + " + aux:w", "dataset_id": request["dataset_id"]}
        | {"estimator": "ridge", "ordinal": list(answers()), "parameterization": "theta", "group": "g"}
        | {"group_equal": ["loadings"], "group_partial": ["A =~ a2", "B =~ b2"], "group_order": ["2", "1"]}
        | {"group_labels": "equal", "bootstrap": {"draws": 50, "interval": "bca", "keep_draws": True}}
        | {"seed": 0, "level": 0.9, "bollen_stine": {"draws": 30}, "missing": "listwise", "center": False}
        | {"probe": {"w": [-1, 2.5]}, "weights": "w", "cluster": "psu", "strata": "st"}
        | {"finite_population": "size", "replicate_weights": design | {"multipliers": True}}
        | {"extras": ["modification_indices"], "imputation": "st", "plausible_values": {"v": ["r1", "r2"]}}
        | {"intervals": "plain", "instruments": "sums", "variances": "iterated"}
        | {
            "ridge": {"grid": [0, 1], "folds": 5},
            "cutoffs": {"draws": 100},
            "cases": False,
            "wald": ["a == b"],
        }
    )
    page.locator("[value=croon]").check()
    set_options(page, {"Groups": "", "Small-sample correction": "true", "Assume normal factors": "true"})
    later = sent(page)
    assert later.keys() - request.keys() == {"small_sample", "normal_factors"}
    assert not [name for name in later if name.startswith(("group", "ridge", "in", "variances"))]

    page.get_by_label("Simulate", exact=True).check()
    page.locator("#model").fill("y ~ 0.3*x")
    set_options(
        page,
        {"Or find the size for": "y ~ x", "Power": "0.9", "Replications": "9", "Model to fit": "y ~ x"}
        | {"Groups and their relative sizes": "u: 2\nv: 1", "Regressions": True}
        | {"Rows in each cluster": "20", "Intraclass correlation": "0.1"}
        | {"Answer categories": "5", "Or cut points, in SDs": "0", "Skewness": "1", "Excess kurtosis": "3"}
        | {"Share of answers missing": "0.1", "More are missing at high": "x", "Caveats for the report": "A"},
    )
    assert sent(page) == (
        {"kind": "simulate", "population": "y ~ 0.3*x", "model": "y ~ x", "replications": 9, "caveats": ["A"]}
        | {"target": {"parameter": "y ~ x", "power": 0.9}, "likert": {"categories": 5, "thresholds": [0]}}
        | {"groups": {"u": 2, "v": 1}, "group_equal": ["regressions"], "clusters": {"size": 20, "icc": 0.1}}
        | {"distribution": {"skewness": 1, "kurtosis": 3}, "missing_cells": {"rate": 0.1, "depends_on": "x"}}
    )
