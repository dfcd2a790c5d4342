import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tests.service.harness import ROOT, problem, until
from tests.service.surveys import ENDLESS_DRAWS, MODEL, POPULATION, answers, long_fit, small_fit

import directsem

WAIT = {"Prefer": "wait=60"}


def library(data, **options):
    return directsem.fit(MODEL, data, **options).model_dump_json().encode()


def test_a_job_is_accepted_then_polled_and_gives_the_library_s_bytes(client):
    response = client.post("/v1/jobs", json=small_fit())
    assert response.status_code == 202
    id = response.json()["id"]
    assert response.headers["location"] == f"/v1/jobs/{id}"
    assert client.result_bytes(id) == library(answers())
    job = client.job(id)
    assert job["request"] == {"kind": "fit", "model": MODEL}
    assert job["created_at"] and job["started_at"] and job["finished_at"]


def test_prefer_wait_answers_with_the_finished_job(client):
    response = client.post("/v1/jobs", json=small_fit(bootstrap={"draws": 200}), headers=WAIT)
    assert response.status_code == 200
    assert response.json()["progress"] == {"done": 200, "total": 200, "estimated_finish": None}
    assert response.json()["result"] == json.loads(library(answers(), bootstrap={"draws": 200}))


def test_a_long_bootstrap_spreads_over_workers_streams_progress_and_matches_the_library(
    server, client, large_dataset, large_answers
):
    id = client.submit(long_fit(large_dataset))
    until(lambda: len(server.holders(id)) == 2, pause=0.01)
    with client.stream("GET", f"/v1/jobs/{id}/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        events = [json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:")]
    done = [event["progress"]["done"] for event in events]
    assert done == sorted(done) and done[0] < done[-1] == 10_000
    assert events[0]["progress"]["estimated_finish"] and events[-1]["status"] == "succeeded"
    assert client.result_bytes(id) == library(large_answers, bootstrap={"draws": 10_000})


def test_short_jobs_pass_long_ones_and_cancelling_frees_the_cores(server, client, large_dataset):
    response = client.post(
        "/v1/jobs", json=long_fit(large_dataset, ENDLESS_DRAWS), headers={"Prefer": "wait=1"}
    )
    assert response.status_code == 202
    id = response.json()["id"]
    until(lambda: len(server.holders(id)) == 2)
    assert client.post("/v1/jobs", json=small_fit(), headers=WAIT).json()["status"] == "succeeded"
    assert "running" in problem(client.get(f"/v1/jobs/{id}/parameters.csv"), 409, "no_result")

    assert client.post(f"/v1/jobs/{id}/cancel").json()["status"] == "cancelled"
    time.sleep(2.5)
    workers = server.part("long").children()
    before = sum(sum(worker.cpu_times()[:2]) for worker in workers)
    time.sleep(0.5)
    assert sum(sum(worker.cpu_times()[:2]) for worker in workers) - before < 0.05
    assert client.post(f"/v1/jobs/{id}/cancel").json()["status"] == "cancelled"
    assert not server.redis().exists(f"directsem:chunks:{id}")


def test_a_job_that_has_ended_cannot_be_cancelled_but_can_be_deleted(client):
    id = client.run(small_fit())["id"]
    problem(client.post(f"/v1/jobs/{id}/cancel"), 409, "job_ended")
    assert client.delete(f"/v1/jobs/{id}").status_code == 204
    for path in ("", "/events", "/draws.csv"):
        problem(client.get(f"/v1/jobs/{id}{path}"), 404, "not_found")


def test_an_idempotency_key_makes_one_job_even_from_simultaneous_requests(client):
    key = {"Idempotency-Key": "wave 1"}
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: client.submit(small_fit(), **key), range(8)))
    assert len(ids) == 1
    problem(client.post("/v1/jobs", json=small_fit(seed=2), headers=key), 422, "idempotency_key_reused")


def test_pages_list_every_job_once_newest_first(client):
    made = [client.submit(small_fit(seed=seed)) for seed in range(5)]
    first = client.get("/v1/jobs", params={"limit": 3}).json()
    second = client.get("/v1/jobs", params={"limit": 2, "cursor": first["next"]}).json()
    assert [job["id"] for job in first["items"] + second["items"]] == made[::-1]


def test_moments_and_large_inline_data_are_taken(client):
    data = answers(10_000)
    values = np.array(list(data.values()))
    moments = {"names": list(data), "covariance": np.cov(values).tolist(), "n": 10_000}
    slopes = [
        [equation["slopes"][0] for equation in client.run({"model": MODEL} | source)["result"]["equations"]]
        for source in ({"data": data}, {"moments": moments})
    ]
    # Only the order of summation differs.
    assert slopes[0] == pytest.approx(slopes[1], rel=1e-9)


def test_estimators_are_compared(client):
    result = client.run(small_fit(kind="compare", estimators=["2sls", "croon"]))["result"]
    assert list(result["fits"]) == ["2sls", "croon"]


def test_the_polynomial_study_gives_the_library_s_table(client):
    request = json.loads((ROOT / "examples" / "study_polynomial.json").read_text()) | {"replications": 20}
    expected = json.loads(directsem.simulate(**request).model_dump_json())
    assert client.run(request)["result"] == expected


def test_a_study_takes_its_population_from_a_fit(client):
    fit = client.run(small_fit())
    study = client.run({"kind": "simulate", "population_job_id": fit["id"], "n": [50], "replications": 20})

    def path(rows):
        return next(row for row in rows if (row["lhs"], row["op"], row["rhs"]) == ("B", "~", "A"))

    # The population is written as text, with at least six digits.
    assert path(study["result"]["summary"])["true"] == pytest.approx(
        path(fit["result"]["parameters"])["est"], 1e-5
    )
    again = {"kind": "simulate", "population_job_id": study["id"], "n": [50]}
    assert "kind 'fit'" in problem(client.post("/v1/jobs", json=again), 422)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (small_fit(estimater="ridge"), "Did you mean 'estimator'?"),
        (small_fit(bootstrap={"draws": 1}), "'bootstrap.draws'"),
        (small_fit(bootstrap={"draws": 10**9}), "max_draws"),
        (small_fit(kind="fitt"), "'kind'"),
        (small_fit(dataset_id="x"), "exactly one"),
        (small_fit(model={"factors": {"A": 3}}), "'model.factors.A'"),
        (small_fit(model="A =~ a1 + a2 + a33"), "Did you mean 'a3'?"),
        (small_fit(model="A =~ a1 + a2 + a3\n" + "#" * 300_000), "max_model_characters"),
        (small_fit(data=answers() | {"a1": [1, 2]}), "a1"),
        (small_fit(data=answers() | {"a2": [3] * 100}), "a2"),
        (small_fit(data=answers() | {"b1": [f"word {n}" for n in range(100)]}), "b1"),
        (small_fit(data=answers() | {"b2": [float("inf"), *range(99)]}), "b2"),
        (small_fit(data=7), "data"),
        ({"model": MODEL}, "exactly one"),
        ({"kind": "simulate", "population": POPULATION, "population_job_id": "x"}, "exactly one"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(client, body, named):
    assert named in problem(client.post("/v1/jobs", content=json.dumps(body)), 422)


@pytest.mark.parametrize(
    "text",
    [b"", b"{", b"[]", b"\xff{}", b"[" * 100_000, rb'{"model": "\ud800"}', b'{"data": {"a": [1], "a": [2]}}'],
    ids=["empty", "cut", "list", "not UTF-8", "deep", "half a character", "repeated column"],
)
def test_unusable_json_is_refused(client, text):
    response = client.post("/v1/jobs", content=text)
    problem(response, 422)
    assert response.json()["code"] in ("invalid_json", "duplicate_name")


def test_a_model_is_checked_without_data_and_its_errors_have_a_place(client):
    check = client.post("/v1/models/check", json={"model": MODEL}).json()
    assert check["identified"] and check["latent"] == ["A", "B"]
    response = client.post("/v1/models/check", json={"model": "A =~ a1 + a2 + a3\nA ~ ~ x"})
    problem(response, 422)
    assert (response.json()["line"], response.json()["column"]) == (2, 5)


def test_unknown_routes_and_methods_are_problems_too(client):
    problem(client.get("/v2/jobs"), 404, "not_found")
    problem(client.put("/v1/jobs"), 405, "method_not_allowed")
    assert "limit" in problem(client.get("/v1/jobs?limit=0"), 422)


def test_metrics_count_jobs(client):
    def succeeded():
        lines = client.get("/metrics").text.splitlines()
        return next(float(line.split()[1]) for line in lines if 'jobs_total{status="succeeded"}' in line)

    before = succeeded()
    client.run(small_fit())
    assert succeeded() > before
