import gzip
import io
import json
import tarfile
from functools import lru_cache

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tests.service.harness import Client, Server, problem
from tests.service.record_folder import FIT, ROWS
from tests.service.record_format import DATA, FOLDER, load
from tests.service.surveys import MODEL

from directsem_worker.store import FORMAT

RELEASES = {path.name: json.loads(gzip.decompress(path.read_bytes())) for path in FOLDER.glob("jobs-*.gz")}
JOBS = [
    pytest.param(name, job, id=f"{release} {name}")
    for release, record in RELEASES.items()
    for name, job in record["jobs"].items()
]
REDEFINED = ("ordinal groups", "2sls, groups")
"""As in lavaan, ordinal items now have each group's own scale, and tied intercepts no longer bind slopes."""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Gives a server that holds just what these commands store."""
    with Server(tmp_path_factory.mktemp("stored"), workers=1) as server, server.redis() as redis:

        @lru_cache(1)
        def holding(*files):
            redis.flushall()
            for file in files:
                load(redis, (RELEASES.get(file) or json.loads((FOLDER / file).read_text()))["commands"])
            return server

        yield holding


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_what_an_earlier_release_stored_still_opens_and_a_later_format_is_refused(lab, version):
    stored = json.loads((FOLDER / f"format-{version}.json").read_text())
    with (server := lab(f"format-{version}.json")).redis() as redis:
        ada = Client(server.url, stored["key"])
        for path, text in stored["replies"].items():
            if path.endswith(".csv"):
                assert ada.get(path).text == text
            else:
                # A later release may add fields.
                assert ada.get(path).json().items() >= json.loads(text).items()
        assert ada.get(f"/v1/jobs/{stored['finished']}/parameters.csv").status_code == 200

        assert ada.result_bytes(stored["queued"]) == ada.result_bytes(
            ada.submit({"model": MODEL, "data": DATA})
        )
        grouped = {"model": MODEL, "group": "site"}
        old, new = (ada.run(grouped | data) for data in ({"dataset_id": stored["dataset"]}, {"data": DATA}))
        assert old["result"] == new["result"]

        redis.hset(f"directsem:job:{stored['finished']}", "format", FORMAT + 1)
        problem(ada.get(f"/v1/jobs/{stored['finished']}"), 409, "newer_format")


@pytest.fixture
def upgraded(lab):
    return lab(*RELEASES)


def frame(text):
    return pl.read_csv(io.StringIO(text))


@pytest.mark.parametrize(("name", "job"), JOBS)
def test_a_stored_job_gives_its_result_its_report_and_the_exports_of_its_own_release(upgraded, name, job):
    def get(file):
        return upgraded.client.get(f"/v1/jobs/{job['id']}{file}")

    result = get("").json()["result"]
    assert result["kind"] == {"study": "simulate", "comparison": "compare"}.get(name, "fit")
    report = get("/report.html").raise_for_status().text
    assert "Path diagram with" in report and f"DirectSEM {result['versions']['directsem']}" in report
    assert ("Bootstrap distributions" in report) == ("draws" in job and result["kind"] == "fit")
    assert len(frame(get("/parameters.csv").raise_for_status().text)) > 3
    if "draws" in job:
        assert get("/draws.csv").text == job["draws"]
    else:
        problem(get("/draws.csv"), 409, "no_draws")
    if "scores" not in job:
        problem(get("/scores.csv"), 409, "no_scores")
    elif name.startswith("unscored") and result["versions"]["directsem"] == "0.2.0":
        assert "Submit the job again" in problem(get("/scores.csv"), 409, "no_scores")
    else:
        # They are now worked out from the result, by other arithmetic.
        scores = frame(get("/scores.csv").raise_for_status().text)
        assert_frame_equal(scores, frame(job["scores"]), rel_tol=0, abs_tol=1e-9)


@pytest.mark.parametrize(
    ("name", "job"), [job for job in JOBS if "scores" in job.values[1] and not job.id.endswith(REDEFINED)]
)
def test_the_same_request_gives_the_same_scores_today_but_for_their_origin(upgraded, name, job):
    stored = upgraded.client.job(job["id"])
    request = stored["request"] | {"dataset_id": stored["dataset_id"]}
    if name != "comparison":
        request["estimator"] = stored["result"]["estimator"]
    again = upgraded.client.get(f"/v1/jobs/{upgraded.client.run(request)['id']}/scores.csv")
    now, then = frame(again.raise_for_status().text), frame(job["scores"])
    assert_frame_equal(now.select(pl.all().is_null()), then.select(pl.all().is_null()))
    # A factor's mean was its first indicator's, and is now lavaan's. So each group's scores move as one.
    for shifts in (now - then).drop("row").cast(float):
        assert (shifts.drop_nulls().sort().diff() > 1e-9).sum() <= bool(request.get("group"))


@pytest.mark.parametrize("archive", sorted(FOLDER.glob("folder-*.tar.xz")), ids=lambda path: path.name)
def test_the_data_folder_of_an_earlier_release_opens_whole_and_can_be_added_to(tmp_path, archive):
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path)
    record = json.loads((tmp_path / "record.json").read_text())

    def check(names):
        for name in names:
            for path, text in record["replies"][name].items():
                if path.endswith(".csv"):
                    assert clients[name].get(path).text == text
                elif "/jobs/" in path or not appended:
                    assert clients[name].get(path).json().items() >= json.loads(text).items()

    with Server(tmp_path, workers=1) as server:
        clients, appended = {name: Client(server.url, key) for name, key in record["keys"].items()}, False
        ada, path = clients["ada"], f"/v1/datasets/{record['dataset']}"
        check(["ada", "ben"])
        problem(clients["revoked"].get("/v1/jobs"), 401, "key_invalid")
        problem(clients["ben"].get(path), 404)
        assert (
            ada.post(f"{path}/rows", json=ROWS[501:550], headers={"Idempotency-Key": "batch"}).json()["added"]
            == 0
        )
        appended = ada.post(f"{path}/rows?id_column=id", json=ROWS[540:]).json()["added"]
        assert appended == 50
        fits = [ada.run(FIT | data) for data in ({"dataset_id": record["dataset"]}, {"data": ROWS})]
        assert fits[0]["result"] == fits[1]["result"]
        check(["ada"])
        assert ada.get(f"/v1/jobs/{record['jobs'][1]}/scores.csv").text.count("\n") == 551
        for gone in (path, *(f"/v1/jobs/{id}" for id in [*record["jobs"], *(fit["id"] for fit in fits)])):
            ada.delete(gone).raise_for_status()
        assert ada.get("/v1/usage").json()["stored_bytes"] == 0
