"""Keys, privacy, turns, quotas and limits."""

import time

import pytest
from tests.service.harness import Api, Client, Server, command, problem, until
from tests.service.surveys import ENDLESS_DRAWS, MODEL, answers, as_csv, long_fit, small_fit

PRIVATE_WORD = "sensitive-answer"
LIMITS = {
    "max_key_storage_bytes": 2**34,
    "max_key_queued_jobs": 12,
    "max_upload_bytes": 4_000_000,
    "max_rows": 30_000,
    "max_columns": 50,
    "max_key_requests_per_minute": 1000,
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A server on which one job was run before Ada's key, the first, was added."""
    with Server(tmp_path_factory.mktemp("sharing"), workers=1, **LIMITS) as server:
        server.early_job = server.client.run(small_fit())["id"]
        server.keys = {name: server.add_key(name) for name in ("ada", "ben")}
        yield server


@pytest.fixture(scope="module")
def ada(lab):
    return Client(lab.url, lab.keys["ada"])


@pytest.fixture(scope="module")
def ben(lab):
    return Client(lab.url, lab.keys["ben"])


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "survey.example"},
        {"Host": "127.0.0.1.survey.example"},
        {"Origin": "https://survey.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
)
def test_without_keys_foreign_requests_are_refused(client, headers):
    problem(client.get("/v1/jobs", headers=headers), 403, "foreign_request")
    problem(client.post("/v1/jobs", json=small_fit(), headers=headers), 403, "foreign_request")


def test_without_keys_the_server_s_own_page_is_served(server, client):
    assert client.get("/v1/jobs", headers={"Origin": server.url}).status_code == 200


def test_once_a_key_exists_every_data_route_and_metrics_need_one(lab, ada):
    for path, methods in lab.client.get("/openapi.json").json()["paths"].items():
        for method in methods:
            response = lab.client.request(method, path.replace("{id}", lab.early_job))
            if path in ("/healthz", "/readyz"):
                assert response.status_code == 200
            else:
                problem(response, 401, "key_required")
    problem(Client(lab.url, "dsem_wrong").get("/v1/jobs"), 401, "key_invalid")
    assert ada.get("/metrics", headers={"Host": "lab.example"}).status_code == 200


def test_early_work_passes_to_the_first_name_and_is_hidden_from_others(lab, ada, ben):
    job, dataset = lab.early_job, ada.upload(answers())
    for path in ben.get("/openapi.json").json()["paths"].items():
        for method in path[1] if "{id}" in path[0] else ():
            problem(ben.request(method, path[0].replace("{id}", job if "jobs" in path[0] else dataset)), 404)
    problem(ben.post("/v1/jobs", json={"model": MODEL, "dataset_id": dataset}), 404)
    problem(ben.post("/v1/jobs", json={"kind": "simulate", "population_job_id": job, "n": [50]}), 404)
    assert job not in ben.get("/v1/jobs").text and dataset not in ben.get("/v1/datasets").text
    assert ada.job(job)["status"] == "succeeded"
    key = {"Idempotency-Key": "same"}
    assert ada.submit(small_fit(), **key) != ben.submit(small_fit(), **key)


def test_replacing_a_key_loses_nothing(lab):
    old = Client(lab.url, command("keys", "add", "cy", "--data-dir", lab.data_dir).stdout.removesuffix("\n"))
    dataset = old.upload(answers())
    command("keys", "revoke", "cy", "--data-dir", lab.data_dir)
    problem(old.get("/v1/datasets"), 401, "key_invalid")
    assert Client(lab.url, lab.add_key("cy")).get(f"/v1/datasets/{dataset}").status_code == 200
    listed = command("keys", "list", "--data-dir", lab.data_dir).stdout
    assert [line.split("\t")[0] for line in listed.splitlines()] == ["ada", "ben", "cy"]


def test_users_take_turns_however_many_jobs_one_queues(ada, ben, large_answers):
    crowd = long_fit(ada.upload(large_answers), ENDLESS_DRAWS, intervals="plain")
    single = long_fit(ben.upload(large_answers), 4000)
    queued = [ada.submit(crowd) for _ in range(12)]
    try:
        assert "max_key_queued_jobs" in problem(ada.post("/v1/jobs", json=crowd), 429, "queue_quota")
        ben.run(single)
        # In one line, all twelve would have had a turn before Ben's first.
        assert any(ada.job(id)["status"] == "queued" for id in queued)
    finally:
        for id in queued:
            ada.delete(f"/v1/jobs/{id}").raise_for_status()


def test_input_past_a_limit_is_refused_by_the_limit_s_name(ada):
    large = b"1\n" * 2_100_000
    assert "max_upload_bytes" in problem(ada.post("/v1/datasets", content=large), 413)
    assert "max_upload_bytes" in problem(ada.post("/v1/jobs", content=iter([large])), 413)
    assert "max_rows" in problem(ada.post("/v1/datasets", content=as_csv(answers(30_001))), 422)
    assert "max_columns" in problem(ada.post("/v1/datasets", json={f"c{n}": [1, 2] for n in range(51)}), 422)


def test_one_key_s_request_rate_is_limited_alone(lab, ada):
    eager = Client(lab.url, lab.add_key("di"))
    statuses = [eager.get("/v1/jobs").status_code for _ in range(1000)]
    assert set(statuses) == {200}
    assert "max_key_requests_per_minute" in problem(eager.get("/v1/jobs"), 429, "rate_limited")
    assert ada.get("/v1/jobs").status_code == 200


def test_logs_hold_job_ids_but_no_keys_or_data_and_the_store_holds_no_keys(lab, ada):
    refused = ada.post("/v1/jobs", json=small_fit(data=answers() | {"a1": [PRIVATE_WORD, "x"] * 50}))
    assert PRIVATE_WORD in refused.text
    id = ada.run(small_fit())["id"]
    until(lambda: f"job={id} succeeded" in lab.log.read_text())
    assert PRIVATE_WORD not in lab.log.read_text()
    written = b"".join(path.read_bytes() for path in lab.folder.rglob("*") if path.is_file())
    assert id.encode() in written
    assert not any(key.encode() in written for key in lab.keys.values())


def test_full_storage_refuses_new_work_evicts_nothing_and_is_freed_by_deleting(tmp_path):
    with Server(tmp_path, workers=1, max_key_storage_bytes=1_000_000, max_storage_bytes=1_500_000) as server:
        ada, ben = (Client(server.url, server.add_key(name)) for name in ("ada", "ben"))
        data = answers(70_000)
        kept = ada.upload(data)
        job = ada.run(long_fit(kept, 20))["id"]
        assert "max_key_storage_bytes" in problem(ada.post("/v1/datasets", json=data), 429, "storage_quota")
        problem(ada.post("/v1/jobs", json=long_fit(kept, 100_000)), 429, "storage_quota")
        problem(ben.post("/v1/datasets", json=data), 507, "storage_full")
        assert ada.get(f"/v1/datasets/{kept}").json()["rows"] == 70_000

        ada.delete(f"/v1/datasets/{kept}").raise_for_status()
        problem(ben.post("/v1/datasets", json=data), 507, "storage_full")
        ada.delete(f"/v1/jobs/{job}").raise_for_status()
        assert server.redis().hget("directsem:usage", "total") == b"0"
        assert not server.redis().keys("directsem:table:*") + server.redis().keys("directsem:chunks:*")
        ben.upload(data)

        for name in ("ada", "ben"):
            server.revoke_keys(name)
        problem(server.client.get("/v1/jobs"), 401, "key_required")


def test_a_retention_time_removes_old_datasets_and_jobs(tmp_path):
    with Server(tmp_path, workers=1, retention_days=2 / 86_400) as server:
        dataset = server.client.upload(answers())
        job = server.client.run({"model": MODEL, "dataset_id": dataset})["id"]
        time.sleep(0.6)
        assert server.client.get(f"/v1/jobs/{job}").status_code == 200
        until(lambda: server.client.get(f"/v1/jobs/{job}").status_code == 404, 10)
        problem(server.client.get(f"/v1/datasets/{dataset}"), 404)
        assert server.redis().hget("directsem:usage", "total") == b"0"


def test_by_default_each_name_has_a_fair_share_and_a_refusal_says_whose_limit_was_met(tmp_path):
    with Api(tmp_path, max_storage_bytes=900_000) as server:
        ada, ben = (Client(server.url, server.add_key(name)) for name in ("ada", "ben"))
        until(lambda: ada.get("/v1/usage").json()["limit_bytes"] == 300_000)
        data = answers(20_000)
        ada.upload(data)
        assert "your own share" in problem(ada.post("/v1/datasets", json=data), 429, "storage_quota")
        ben.upload(data)
        used = ada.get("/v1/usage").json()
        assert (used["datasets"], used["jobs"], used["server_limit_bytes"]) == (1, 0, 900_000)
        assert 240_000 < used["stored_bytes"] == used["server_stored_bytes"] / 2
        lines = command("usage", "--data-dir", server.data_dir).stdout.splitlines()
        assert sorted(line.split()[0] for line in lines[1:]) == ["(server)", "ada", "ben"]
        assert "300.0 kB" in lines[1]
        cy = Client(server.url, server.add_key("cy"))
        server.stop()
        server.settings["max_storage_bytes"] = 400_000
        server.start()
        detail = problem(cy.post("/v1/datasets", json=answers()), 507, "storage_full")
        assert "0.0 kB of that is yours" in detail and "delete" not in detail.lower()
