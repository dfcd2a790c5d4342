import html
import io
import json
import re
import subprocess
import sys

import docx
import numpy as np
import pytest
from tests.service.harness import ROOT, command, problem
from tests.service.surveys import MODEL, POPULATION, answers, as_csv, small_fit
from tests.web.cases import HOSTILE, LARGE_MODEL, battery, example, hostile_fit, lavaan_fit, printed, texts

import directsem
from directsem.data.columns import columns_from
from directsem.jobs import planning
from directsem.limits import DEFAULT_LIMITS
from directsem.report.document import Run, for_word, render
from directsem.report.draws import distributions
from directsem.report.steps import warning_text
from directsem.report.wording import precise
from directsem.schema.request import FitRequest


def plain(markup):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", markup)).split())


def section(report, id):
    return re.search(f'<section id="{id}">(.*?)</section>', report, re.DOTALL)[1]


def cells(report, name):
    row = re.search(f'<th scope="row">{re.escape(name)}</th>(.*?)</tr>', report)[1]
    return [plain(cell) for cell in re.findall("<td>(.*?)</td>", row)]


def report_of(client, body):
    job = client.run(body)
    return job["result"], client.get(f"/v1/jobs/{job['id']}/report.html").raise_for_status().text


def test_a_two_stage_table_has_one_estimate_and_says_where_its_interval_comes_from(client):
    options = {"estimator": "2sls", "se": "standard", "bootstrap": None}
    result, report = report_of(client, example("democracy") | options)
    p = next(p for p in result["parameters"] if (p["lhs"], p["op"], p["rhs"]) == ("dem60", "=~", "y2"))
    assert printed(p["est"]) != printed(p["est_debiased"])
    assert cells(report, "dem60 → y2") == [
        *(printed(p[name]) for name in ("est", "se", "std")),
        *(printed(p["z"], 2), "< .001", f"[{printed(p['ci_lower'])}, {printed(p['ci_upper'])}]"),
    ]
    assert "widened to hold the estimate" in section(report, "estimates")
    assert "widened" not in report_of(client, small_fit(intervals="plain"))[1]


def survey():
    data = answers(120) | {"school": np.arange(120) // 4, "region": np.arange(120) // 40, "w": [1, 2] * 60}
    rated = {f"r{i}": np.digitize(data[f"a{i}"], [-1, 0, 1]) for i in (1, 2, 3)}
    replicates = {f"w{i}": np.where(np.arange(120) % 8 == i, 0.5, 1.5) * data["w"] for i in range(8)}
    return data | rated | replicates | {"gappy": [None] * 12 + data["b1"][12:]}


MOMENTS = {"names": list(answers()), "covariance": np.cov(list(answers().values())).tolist(), "n": 100}
METHODS = {
    "defaults": (
        {},
        ["120 rows", "Croon's method", "maximum likelihood", "Hausman", "one by one, by two-stage"],
        ["bootstrap", "Missing", "ridge", "Instrument strength"],
    ),
    "2sls": ({"estimator": "2sls"}, ["model-implied instruments", "second fit", "Instrument strength"], []),
    "ml": (
        {"model": MODEL.replace("b1", "gappy"), "auxiliary": ["w"], "scaling": "variance"},
        ["full-information", "Auxiliary variables (w)", "MLR", "fixing its variance"],
        ["Hausman", "Croon"],
    ),
    "plain ml": (
        {"estimator": "ml", "se": "standard", "scaling": "effects"},
        ["information matrix", "effects coding"],
        ["MLR", "robust"],
    ),
    "product by ml": (
        {"model": "b1 ~ a1 + a2 + a1:a2", "estimator": "ml"},
        ["a variable of its own", "were centred"],
        [],
    ),
    "dwls": (
        {"model": MODEL.replace("a", "r"), "ordinal": ["r1", "r2", "r3"], "parameterization": "theta"},
        ["WLSMV", "theta parameterisation"],
        ["maximum likelihood"],
    ),
    "plain": (
        {"intervals": "plain", "variances": "iterated", "level": 0.9},
        ["iteratively", "90% intervals"],
        ["second fit"],
    ),
    "no errors": (
        {"se": "none", "instruments": "overid1"},
        ["No standard errors", "one more than"],
        ["second fit"],
    ),
    "ridge": (
        {"estimator": "ridge", "bootstrap": {"draws": 60, "interval": "bca"}, "seed": 7},
        [
            "Jung, 2013",
            "101 values between 0 and 10 by leave-one-out",
            "accelerated",
            "60 bootstrap",
            "seed 7",
        ],
        [],
    ),
    "fixed penalty": (
        {"estimator": "ridge", "ridge": {"penalty": 2}, "se": "jackknife"},
        ["fixed at 2", "jackknife"],
        ["cross-val"],
    ),
    "croon": (
        {"estimator": "croon", "small_sample": True},
        ["Croon, 2002", "Fuller, 1987", "more rows", "sandwich"],
        ["instrument"],
    ),
    "square": (
        {"model": MODEL + " + A:A", "estimator": "mom"},
        ["Dijkstra", "squares", "measurement part", "Neyman"],
        ["Croon"],
    ),
    "product by 2sls": (
        {"model": MODEL + " + w + A:w", "estimator": "2sls"},
        ["Bollen, 1995"],
        ["squares and cubes"],
    ),
    "two-stage": ({"model": MODEL.replace("b1", "gappy")}, ["EM", "missing at random"], ["listwise"]),
    "listwise": (
        {"model": MODEL.replace("b1", "gappy"), "missing": "listwise"},
        ["108 rows of the 120", "listwise"],
        ["EM estimates"],
    ),
    "ordinal": ({"model": MODEL.replace("a", "r"), "ordinal": ["r1", "r2", "r3"]}, ["polychoric"], []),
    "design": (
        {"cluster": "school", "strata": "region", "weights": "w", "bootstrap": {"draws": 40}},
        ["30 clusters", "3 strata", "27 design degrees", "Rao & Wu"],
        [],
    ),
    "replicates": (
        {
            "weights": "w",
            "replicate_weights": {"columns": [f"w{i}" for i in range(8)], "method": "fay", "rho": 0.5},
        },
        ["8 replicate weights (method fay, rho = 0.5)"],
        ["linearisation"],
    ),
    "groups": (
        {"group": "region", "group_equal": ["loadings"]},
        ["3 groups of region, with loadings held equal"],
        [],
    ),
    "bollen-stine": ({"bollen_stine": {"draws": 30}}, ["30 draws (Bollen & Stine, 1992)"], []),
    "moments": ({"data": None, "moments": MOMENTS}, ["summary statistics of 100 cases"], ["rows"]),
    "saturated": ({"model": "b1 ~ a1"}, ["has no factors"], ["was tested", "Sargan"]),
}


@pytest.mark.parametrize(("options", "said", "unsaid"), METHODS.values(), ids=METHODS)
def test_the_methods_say_what_ran_and_list_what_they_cite(options, said, unsaid):
    report = render(Run(directsem.fit(**{"model": MODEL, "data": survey()} | options), {}))
    methods = plain(section(report, "methods"))
    assert [words for words in said if words not in methods] == []
    assert [words for words in unsaid if words in methods] == []
    listed = re.findall(r"<li>([\w-]+),.*?\((\d{4})\)", report.partition('id="references"')[2])
    assert sorted(set(re.findall(r"\(([\w-]+)[^()]*, (\d{4})\)", methods))) == sorted(listed)
    assert not re.search(r"\b(None|nan|inf)\b", plain(report) + "".join(re.findall('points="[^"]*"', report)))


def test_warnings_come_first_even_when_most_statistics_do_not_exist():
    result = directsem.fit(MODEL, answers(5), estimator="ridge", bootstrap={"draws": 30})
    report = render(Run(result, {}))
    assert result.warnings and re.findall('<section id="(.*?)"', report)[:2] == ["summary", "warnings"]
    assert "cannot be trusted" in section(report, "summary")
    assert plain(section(report, "warnings")) == " ".join(["Warnings", *map(warning_text, result.warnings)])
    assert result.fit.chi_square.note in plain(section(report, "fit"))


@pytest.mark.parametrize(
    ("body", "titles"),
    [
        (example("loyalty"), ["Simple slopes", "Johnson-Neyman regions"]),
        (small_fit(estimator="ridge", bootstrap={"draws": 50}), ["b1 on a1", "A → B"]),
        (small_fit(kind="compare", estimators=["2sls", "croon"], se="robust"), ["Paths", "Loadings"]),
        (
            {
                "kind": "simulate",
                "population": POPULATION,
                "standardized": True,
                "n": [50, 99],
                "replications": 20,
            },
            ["A → B"],
        ),
    ],
    ids=["interaction", "ridge", "comparison", "study"],
)
def test_each_kind_of_job_has_its_plots_in_one_self_contained_file(client, body, titles):
    _, report = report_of(client, body)
    drawn = [text for svg in re.findall("<svg.*?</svg>", report) for text in texts(svg)]
    assert set(titles) <= set(drawn)
    assert not re.search(r"<script|<link|\b(src|href)=|url\(|@import", report)


@pytest.mark.parametrize("intervals", ["debiased", "plain"])
def test_the_plotted_draws_are_those_that_gave_the_interval(intervals):
    body = example("democracy")
    request = FitRequest(model=body["model"], bootstrap={"draws": 300}, intervals=intervals)
    plan = planning.plan(request, columns_from(body["data"]), DEFAULT_LIMITS)
    plotted = distributions(
        planning.run(plan), plan.draw_layout(), map(plan.run_chunk, range(len(plan.chunk_sizes)))
    )
    assert len(plotted) == 4
    for each in plotted:
        ends = [each.parameter.ci_lower, each.parameter.ci_upper]
        assert np.nanquantile(each.draws, [0.025, 0.975]) == pytest.approx(ends)


def test_an_estimate_in_small_units_is_not_rounded_to_zero():
    assert [precise(value, 0.000021) for value in (0.000134, -1e-9)] == ["0.000134", "0.000000"]
    assert (precise(0.0004, 0.1), precise(3e-11, 1e-12)) == ("0.000", "3.000e\u221211")


def test_names_stay_text(client):
    _, report = report_of(client, hostile_fit() | {"bootstrap": {"draws": 20}})
    assert all(name in plain(section(report, "estimates")) for name in HOSTILE)
    assert not re.search(r"<img|<script|<b>F\b", report)


def test_the_command_writes_the_service_s_report_and_its_request_repeats_the_run(client, tmp_path):
    (tmp_path / "model.txt").write_text(MODEL)
    (tmp_path / "data.csv").write_bytes(data := b"Wave 1\n\n" + as_csv(answers()))
    command("fit", "model.txt", "data.csv", "--draws", 50, "--report", "report.html", cwd=tmp_path)
    written = (tmp_path / "report.html").read_text()
    dataset = client.post("/v1/datasets", content=data).json()
    result, served = report_of(
        client, {"model": MODEL, "dataset_id": dataset["id"], "bootstrap": {"draws": 50}}
    )
    assert dataset["notes"][0] in plain(written)
    assert written.replace("the file data.csv", f"version 1 of the dataset {dataset['id']}") == served

    (tmp_path / "request.json").write_text(
        html.unescape(re.search("Request</h3>\n<pre>(.*?)</pre>", served, re.DOTALL)[1])
    )
    assert json.loads(command("run", "request.json", "data.csv", "--json", cwd=tmp_path).stdout) == result


def test_a_report_never_replaces_the_data(tmp_path):
    (data := tmp_path / "data.csv").write_bytes(as_csv(answers()))
    done = command("fit", ROOT / "examples" / "loyalty.txt", data, "--report", data, check=False)
    assert done.returncode and "left alone" in done.stderr
    assert data.read_bytes() == as_csv(answers())


def test_a_report_outlives_its_dataset_and_needs_a_result(client):
    dataset = client.upload(answers())
    id = client.run({"model": MODEL, "dataset_id": dataset, "bootstrap": {"draws": 20}})["id"]
    client.delete(f"/v1/datasets/{dataset}")
    report = client.get(f"/v1/jobs/{id}/report.html").text
    assert "has been deleted" in report and "Bootstrap distributions" in report
    id = client.submit({"kind": "simulate", "population": POPULATION, "standardized": True, "n": [10**6]})
    client.post(f"/v1/jobs/{id}/cancel")
    problem(client.get(f"/v1/jobs/{id}/report.html"), 409, "no_result")


def test_nothing_is_wider_than_a_printed_page(page):
    page.set_content(
        render(Run(directsem.fit(LARGE_MODEL, battery(10, 6), estimator="ridge", se="robust"), {}))
    )
    page.emulate_media(media="print")
    # A4 less the margins of 15 mm, at 96 pixels an inch.
    page.set_viewport_size({"width": 680, "height": 1000})
    assert page.evaluate("document.documentElement.scrollWidth") == 680


def test_the_service_starts_without_loading_the_drawing_libraries():
    code = "import sys, directsem_service.app; print('wasmtime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def methods_of(model, data, notes=(), **options):
    return plain(section(render(Run(directsem.fit(model, data, **options), {}, notes=notes)), "methods"))


def test_the_methods_state_all_that_changed_the_numbers():
    words = ["strongly disagree", "disagree", "neutral", "agree", "strongly agree"]
    data = {name: np.digitize(values, [-1.2, -0.4, 0.4, 1.2]) + 1 for name, values in answers(300).items()}
    data["b1"] = [words[answer - 1] for answer in data["b1"]]
    data["b2"] = np.where(np.arange(300) % 10 == 1, 99, data["b2"])
    data |= {"age": np.arange(300) % 60, "town": ["Ayr", "Ely", "Rye"] * 100, "w": [1, 1, 1, 1, None] * 60}
    data["Q3"] = data.pop("a3")
    prepare = {
        "rename": {"Q3": "a3"},
        "missing_codes": {"b2": [99]},
        "labels": {"town": {"Rye": "Ely"}},
        "filters": [
            {"column": "age", "op": ">=", "value": 18},
            {"column": "a1", "op": "not_in", "value": [0, 9]},
        ],
        "reverse": {"a2": [1, 5], "a3": [1, 5]},
    }
    notes = ["Left out 2 preview, test or spam responses. The option keep_previews keeps them."]
    text = methods_of(MODEL + " + town", data, notes, prepare=prepare, weights="w", missing="listwise")
    for statement in (
        "Left out 2 preview, test or spam responses.",
        "(Q3 to a3)",
        "Cells with 99 in b2 were treated as missing.",
        "Answers in town were recoded: 'Rye' as 'Ely'.",
        "Rows were kept only if age was at least 18 and a1 was none of 0, 9.",
        "'strongly disagree' = 1",
        "with 'Ely' as reference",
        "a2 and a3 were reverse-scored (as 6 minus the answer",
        "145 rows of the 300 received: 90 did not meet the filters, 45 had no weight and 20 lacked answers",
    ):
        assert statement in text
    assert "prepare." not in text and "keep_previews" not in text


@pytest.mark.parametrize("estimator", ["2sls", "croon"])
def test_the_methods_say_whether_products_were_centred(estimator):
    for center, words in ((None, "were centred"), (False, "were not centred")):
        assert words in methods_of("b1 ~ a1 + a2 + a1:a2", answers(), estimator=estimator, center=center)


@pytest.mark.parametrize("missing", ["listwise", "two_stage"])
def test_each_group_has_its_own_count_of_missing_cells(missing):
    data = answers(400) | {"g": ["u", "v"] * 200, "town": ["Ayr", "Ayr", "Ely", "Ely"] * 100}
    for name, rows in (("a2", (0, 2, 4, 5)), ("town", (7, 9))):
        for row in rows:
            data[name][row] = None
    result = directsem.fit(MODEL + " + town", data, group="g", missing=missing)
    described = section(render(Run(result, {})), "data")
    names = ("a2 (u)", "a2 (v)", "a1 (v)", "town[Ely] (u)", "town[Ely] (v)")
    assert [cells(described, name)[1] for name in names] == ["3", "1", "0", "0", "2"]
    result.rows.missing_by_group = None
    stored_earlier = section(render(Run(result, {})), "data")
    assert cells(stored_earlier, "a2 (u)")[1] == "\u2014" and "a2 4" in stored_earlier


@pytest.mark.parametrize("intervals", ["debiased", "plain"])
def test_draws_are_plotted_when_the_companion_fit_is_the_estimator_itself(client, intervals):
    body = small_fit(model="b1 ~ a1 + a2", bootstrap={"draws": 30}, intervals=intervals)
    assert "Bootstrap distributions" in report_of(client, body)[1]


def test_what_follows_from_other_parameters_is_not_called_fixed():
    result = lavaan_fit("wlsmv_covariates")
    report, item = render(Run(result, {})), result.options["ordinal"][0]
    error = next(p for p in result.parameters if (p.lhs, p.op, p.rhs) == (item, "~~", item))
    assert cells(report, f"Variance of {item}")[:2] == [printed(error.est), printed(error.se)]
    assert re.search(rf"\.{item} +{printed(error.est)} +{printed(error.se)}", str(result))
    assert f"Threshold 1 of {item}" in report
    assert "Scale of" not in report and "Scales" not in str(result)
    (unscaled,) = re.findall(r"Fit, by the unscaled statistic.*?</tr>", report)
    assert plain(unscaled).endswith("\u2014")


def test_a_growth_curve_has_means_and_all_its_time_scores_but_no_reliability():
    report = render(Run(lavaan_fit("growth"), {}))
    assert cells(report, "s → y1")[:2] == ["0.000", "fixed"]
    assert "Mean of s" in report and "growth model" in section(report, "methods")
    assert "Omega" not in report and "Heterotrait" not in report
    assert "Intercept of s" in render(Run(lavaan_fit("growth_covariates"), {}))
    assert "Omega" in render(Run(lavaan_fit("bifactor"), {}))


def test_the_fit_is_named_after_its_own_estimator_and_stands_once_in_a_comparison():
    result = directsem.fit(MODEL, answers())
    compared = directsem.compare(MODEL, answers(), estimators=["croon", "2sls", "ml"], se="robust")
    for each in (result, compared):
        fit = section(render(Run(each, {})), "fit")
        assert cells(fit, "ML")[0] == printed(result.fit.chi_square.statistic, 2)
        assert fit.count(">ML<") == 1 and "Whichever estimator gave the estimates" in fit
    result.fit.estimator = None
    stored_earlier = section(render(Run(result, {})), "fit")
    assert ">croon<" in stored_earlier and "do not apply" in stored_earlier


def test_local_tests_are_explained_where_the_estimates_use_no_instruments():
    for estimator, own in (("ml", False), ("2sls", True)):
        checks = section(render(Run(directsem.fit(MODEL, answers(), estimator=estimator), {})), "diagnostics")
        assert ("Strength of the instruments" in checks) == own
        assert ("the estimates do not depend on them" in checks) != own


def test_a_modification_index_is_lavaans_with_the_scaled_one_beside_it():
    result = lavaan_fit("robust_democracy")
    best = result.suggestions[0]
    both = best.unadjusted, best.statistic
    shown = cells(section(render(Run(result, {})), "fit"), f"{best.lhs} {best.op} {best.rhs}")
    assert shown[:2] == [printed(value, 2) for value in both]
    assert re.search(" +".join(map(printed, both)), str(result).partition("mi.scaled")[2])


def test_word_lists_each_groups_labels_and_a_definition_across_groups_once():
    data = answers(200) | {"g": ["u", "v"] * 100}
    result = directsem.fit(MODEL.replace("B ~ A", "B ~ c(p, q)*A") + "\ngap := p - q", data, group="g")
    table = docx.Document(io.BytesIO(for_word(Run(result, {})))).tables[0]
    rows = {row.cells[0].text: row.cells[1].text for row in table.rows}
    wanted = [printed(p.est) for p in result.parameters if p.op in ("~", ":=")]
    assert [rows[name] for name in ("A → B [p] (u)", "A → B [q] (v)", "gap := p-q")] == wanted


def test_a_studys_methods_name_each_estimators_treatment_of_gaps():
    def methods(*estimators):
        options = {"standardized": True, "n": [200], "replications": 2, "missing_cells": {"rate": 0.1}}
        study = directsem.simulate(POPULATION, estimators=list(estimators), **options)
        text = section(render(Run(study, {})), "methods")
        return "full-information" in text, "two stages" in text

    assert [methods("ml"), methods("croon"), methods("ml", "croon")] == [(1, 0), (0, 1), (1, 1)]
