import csv
import io
import json

import numpy as np
import pytest
from tests.service.harness import ROOT, problem
from tests.service.surveys import POPULATION, answers, small_fit

import directsem
from directsem.errors import DirectSEMError
from directsem_service.exports import as_text


def table(client, job, name):
    """The rows of an export. Whatever is not quoted is read as a number."""
    response = client.get(f"/v1/jobs/{job['id']}/{name}.csv")
    assert response.headers["content-type"] == "text/csv; charset=utf-8", response.text
    assert response.headers["content-disposition"].startswith(
        f'attachment; filename="{name}-{job["id"]}.csv"; '
    )
    assert response.content.startswith(b"\xef\xbb\xbf")
    return list(
        csv.DictReader(io.StringIO(response.content.decode("utf-8-sig")), quoting=csv.QUOTE_NONNUMERIC)
    )


def test_parameters_keep_every_digit_and_negative_numbers_stay_numbers(client):
    job = client.run(small_fit(data=answers() | {"a2": [-value for value in answers()["a2"]]}))
    rows = table(client, job, "parameters")
    assert [row["est"] for row in rows] == [row["est"] for row in job["result"]["parameters"]]
    assert next((row["op"], row["est"] < 0) for row in rows if row["rhs"] == "a2") == ("'=~", True)


def test_names_that_look_like_formulas_stay_text(client):
    names = ["=SUM(A1)", "+1 größe", "@x, y"]
    model = '"-F" =~ ' + " + ".join(f'"{name}"' for name in names)
    data = dict(zip(names, answers().values(), strict=False))
    job = client.run({"model": model, "data": data, "bootstrap": {"draws": 20}})
    assert {f"'{name}" for name in names} <= {row["rhs"] for row in table(client, job, "parameters")}
    assert list(table(client, job, "scores")[0]) == ["row", "'-F"]
    assert not any(name.startswith(("=", "+", "-", "@")) for name in table(client, job, "draws")[0])


@pytest.mark.parametrize(
    ("cell", "written"),
    [("~~", "~~"), ("a-b", "a-b"), (" =1", "' =1"), ("\t1", "'\t1"), ("a;=1", "a;'=1"), ("'a", "''a")],
)
def test_only_what_a_spreadsheet_would_act_on_is_marked(cell, written):
    assert as_text(cell) == written


def test_draws_reproduce_the_standard_errors(client):
    job = client.run(small_fit(bootstrap={"draws": 30_000}, intervals="plain"))
    rows = table(client, job, "draws")
    assert [row["draw"] for row in rows] == list(range(1, 30_001))
    column = next(name for name in rows[0] if name.replace(" ", "") == "B~A")
    path = next(row for row in job["result"]["parameters"] if row["op"] == "~")
    # Only the order of summation differs.
    assert np.std([row[column] for row in rows if row[column] != ""], ddof=1) == pytest.approx(
        path["se"], 1e-9
    )


def test_scores_line_up_with_the_rows_received(client):
    data = answers()
    data["a1"][3] = None
    job = client.run(small_fit(data=data, missing="listwise"))
    rows = table(client, job, "scores")
    assert [row["row"] for row in rows if row["A"] == ""] == [4]
    assert np.corrcoef([row["A"] for row in rows[4:]], data["a2"][4:])[0, 1] > 0.7
    problem(client.get(f"/v1/jobs/{job['id']}/draws.csv"), 409, "no_draws")


def test_comparisons_and_studies_have_parameter_tables(client):
    job = client.run(small_fit(kind="compare", estimators=["2sls", "mom"]))
    assert {row["estimator"] for row in table(client, job, "parameters")} == {"2sls", "mom"}
    job = client.run(
        {
            "kind": "simulate",
            "population": POPULATION,
            "standardized": True,
            "n": [50, 80],
            "replications": 20,
        }
    )
    assert [row["n"] for row in table(client, job, "parameters")] == [
        row["n"] for row in job["result"]["summary"]
    ]


def rewrite(server, job, field, change):
    """Stands in for a later release, which would not plan or fit the job as this one did."""
    with server.redis() as redis:
        name = f"directsem:job:{job['id']}"
        redis.hset(name, field, json.dumps(change(json.loads(redis.hget(name, field)))))


def test_exports_do_not_depend_on_how_the_request_would_be_fitted_now(server, client):
    job = client.run(small_fit(estimator="mom", bootstrap={"draws": 20, "keep_draws": True}))
    before = [table(client, job, name) for name in ("scores", "draws")]
    rewrite(server, job, "request", lambda request: request | {"estimator": "ridge"})
    assert [table(client, job, name) for name in ("scores", "draws")] == before


def test_scores_are_refused_if_the_data_no_longer_read_as_they_did(server, client):
    job = client.run(small_fit())

    def shifted(result):
        result["descriptives"][2]["mean"] += 0.001
        return result

    rewrite(server, job, "result", shifted)
    assert "no longer read" in problem(client.get(f"/v1/jobs/{job['id']}/scores.csv"), 409, "no_scores")


@pytest.mark.parametrize("draws", [50, 60_000], ids=["one step", "sliced"])
def test_draws_are_not_stored_but_made_again_byte_for_byte(server, client, draws):
    def run(keep):
        before = client.get("/v1/usage").json()["stored_bytes"]
        id = client.run(small_fit(estimator="2sls", bootstrap={"draws": draws, "keep_draws": keep}))["id"]
        assert server.redis().exists(f"directsem:chunks:{id}") == keep
        assert "Bootstrap distributions" in client.get(f"/v1/jobs/{id}/report.html").text
        grown = client.get("/v1/usage").json()["stored_bytes"] - before
        return grown, client.get(f"/v1/jobs/{id}/draws.csv").raise_for_status().content

    (small, remade), (large, kept) = run(False), run(True)
    assert remade == kept and kept.count(b"\n") == draws + 1
    assert small < 50_000 and large - small > 8 * 20 * draws


def test_the_readme_s_example_stores_a_ten_thousandth_of_2_gb_at_most(server, client):
    id = client.run(json.loads((ROOT / "examples/democracy.json").read_text()))["id"]
    with server.redis() as redis:
        table = redis.hget(f"directsem:job:{id}", "table").decode()
        names = [*redis.keys(f"*{id}*"), f"directsem:table:{table}"]
        assert sum(redis.memory_usage(name, samples=0) for name in names) < 2e9 / 10_000


@pytest.mark.parametrize("change", ["other draws", "other last draws", "refused request"])
def test_a_release_that_cannot_give_the_same_draws_says_so(server, client, change):
    job = client.run(small_fit(estimator="mom", bootstrap={"draws": 30_000}))

    def spoiled(trace):
        assert len(trace["checksums"]) > 1
        trace["checksums"][-1] ^= 1
        return trace

    if change == "other draws":
        rewrite(server, job, "request", lambda request: request | {"seed": 2})
    else:
        rewrite(server, job, "work", lambda work: work | {"release": "0.2.9"})
        refused = "request", lambda request: request | {"estimator": "retired"}
        rewrite(server, job, *(refused if change == "refused request" else ("trace", spoiled)))
    assert "keep_draws" in problem(client.get(f"/v1/jobs/{job['id']}/draws.csv"), 409, "draws_changed")
    assert client.job(job["id"])["result"] == job["result"]


def test_keep_draws_is_refused_where_it_would_do_nothing(client):
    keep = {"bootstrap": {"draws": 20, "keep_draws": True}}
    study = {"kind": "simulate", "population": POPULATION, "standardized": True, "n": [50]}
    assert "keep_draws" in problem(client.post("/v1/jobs", json=study | keep), 422)
    with pytest.raises(DirectSEMError, match="keep_draws"):
        directsem.fit(**small_fit(**keep))


def test_cases_have_a_line_for_each_row_and_are_the_library_s(client):
    data = answers()
    data["a2"][40] = 41
    job = client.run(small_fit(data=data))
    rows, fit = table(client, job, "cases"), directsem.fit(job["request"]["model"], data)
    assert (
        [row["row"] for row in rows if row["flag: out_of_range"]]
        == [41]
        == [job["result"]["cases"][0]["row"]]
    )
    assert [row["influence: B ~ A"] for row in rows] == pytest.approx(
        fit.case_table()["influence: B ~ A"].to_list()
    )
    assert "Rows that stand out" in client.get(f"/v1/jobs/{job['id']}/report.html").text


@pytest.mark.parametrize(
    ("fields", "column", "names"),
    [
        (
            {
                "kind": "invariance",
                "model": "A =~ a1 + a2 + a3",
                "group": "g",
                "permutations": {"draws": 600},
            },
            "step",
            ["configural", "metric", "scalar", "strict"],
        ),
        (
            {"kind": "compare", "models": {"<b>": "a1 ~ a2 + a3", "less": "a1 ~ a2 + 0*a3"}},
            "model",
            ["<b>", "less"],
        ),
    ],
)
def test_jobs_of_several_models_give_the_library_s_result_and_their_exports(client, fields, column, names):
    data = answers() | {"g": [0, 1] * 50}
    job, options = client.run(fields | {"data": data}), {k: v for k, v in fields.items() if k != "kind"}
    own = getattr(directsem, fields["kind"])(data=data, **options)
    assert job["result"]["steps"] == own.model_dump(mode="json")["steps"]
    assert list(dict.fromkeys(row[column] for row in table(client, job, "parameters"))) == names
    report = client.get(f"/v1/jobs/{job['id']}/report.html").text
    assert (
        "Difference tests" in report and "Satorra, A., &amp; Bentler" in report and "<b></th>" not in report
    )
    assert client.get(f"/v1/jobs/{job['id']}/report.docx").content.startswith(b"PK")
    for name in ("cases", "scores", "draws"):
        assert client.get(f"/v1/jobs/{job['id']}/{name}.csv").json()["code"] == f"no_{name}"
