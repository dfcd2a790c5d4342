"""Each part is killed with SIGKILL while a long job runs."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from tests.service.harness import Server, command, is_alive, kill, problem, until
from tests.service.surveys import ENDLESS_DRAWS, MODEL, answers, long_fit, small_fit

from directsem_worker.settings import WorkerSettings


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Its leases are short, to keep these tests quick, and its folder's name is awkward."""
    name = "my data; 100% " + "long " * 20 + "é"
    with Server(
        tmp_path_factory.mktemp("faults"), data_name=name, lease_seconds=2, max_tries=3, workers=3
    ) as server:
        yield server


@pytest.fixture(scope="module")
def dataset(lab, large_answers):
    return lab.client.upload(large_answers)


@pytest.fixture(scope="module")
def undisturbed(client, large_dataset):
    """From another server, which has another number of workers."""
    return client.result_bytes(client.submit(long_fit(large_dataset)))


def under_way(lab, dataset):
    until(lab.client.is_ready)
    id = lab.client.submit(long_fit(dataset))
    done = until(lambda: lab.client.job(id)["progress"]["done"], pause=0.01)
    assert done < 8000
    return id, done


def kill_a_child(lab, id):
    os.kill(min(until(lambda: lab.holders(id), pause=0.005)), signal.SIGKILL)


def kill_everything(lab, _):
    kill(*lab.family())
    lab.process.wait()
    lab.start()


def kill_serve(lab, _):
    family = lab.family()
    lab.process.kill()
    lab.process.wait()
    until(lambda: not any(map(is_alive, family)), 5)
    lab.start()


FAULTS = {
    "a worker's child": kill_a_child,
    "a whole worker": lambda lab, _: kill(lab.part("long")),
    "the API": lambda lab, _: kill(lab.part("api")),
    "Redis": lambda lab, _: kill(lab.part("redis")),
    "serve": kill_serve,
    "everything": kill_everything,
}


@pytest.mark.parametrize("victim", FAULTS)
def test_a_job_resumes_from_its_chunks_and_gives_the_same_bytes(lab, dataset, undisturbed, victim):
    id, done = under_way(lab, dataset)
    FAULTS[victim](lab, id)
    until(lab.client.is_ready)
    assert lab.client.job(id)["progress"]["done"] >= done
    assert lab.client.result_bytes(id, seconds=30) == undisturbed
    lab.client.run(small_fit())


def test_a_lost_wake_up_is_replaced(lab):
    with lab.paused("short") as processes:
        # The wake-up goes to a frozen process's pending read, and dies with it.
        id = lab.client.submit(small_fit())
        kill(*processes)
    assert lab.client.ended(id, 30).json()["status"] == "succeeded"


def test_wake_ups_are_published_by_celery_and_do_not_pile_up(lab):
    with lab.paused("short"), lab.redis() as redis:
        ids = [lab.client.submit(small_fit()) for _ in range(8)]
        time.sleep(1.5)
        waiting = [json.loads(message) for message in redis.lrange("directsem:celery:short", 0, -1)]
    # The API and its reconciler may both find the queue empty at the same moment.
    assert 1 <= len(waiting) <= 2
    assert {"origin", "retries", "root_id"} <= waiting[0]["headers"].keys()
    assert {lab.client.ended(id).json()["status"] for id in ids} == {"succeeded"}


def test_a_frozen_worker_that_comes_back_changes_nothing(lab, dataset, undisturbed):
    id, _ = under_way(lab, dataset)
    frozen = psutil.Process(min(until(lambda: lab.holders(id), pause=0.005)))
    frozen.suspend()
    try:
        result = lab.client.result_bytes(id, seconds=30)
    finally:
        frozen.resume()
    time.sleep(1)
    assert result == lab.client.result_bytes(id) == undisturbed


HOLD_A_STEP = """
import sys, time
from directsem_service import embedded
from directsem_worker.leases import Lease
from directsem_worker.settings import WorkerSettings

with embedded.opened(WorkerSettings(data_dir=sys.argv[1])) as store:
    with Lease.claim(store, "long", known=None, only=sys.argv[2]).kept():
        time.sleep(60)
"""


def test_a_step_keeps_its_lease_however_long_it_runs_and_cancelling_ends_its_process(lab, dataset):
    id = lab.client.submit(long_fit(dataset, ENDLESS_DRAWS))
    with subprocess.Popen([sys.executable, "-c", HOLD_A_STEP, lab.data_dir, id]) as stuck:
        until(lambda: stuck.pid in lab.holders(id))
        time.sleep(3)
        assert stuck.pid in lab.holders(id)
        lab.client.post(f"/v1/jobs/{id}/cancel").raise_for_status()
        assert stuck.wait(3) == 0


def test_a_job_that_keeps_killing_its_worker_fails_and_harms_no_other(lab, dataset):
    id = lab.client.submit(long_fit(dataset, ENDLESS_DRAWS))

    def kill_until_ended():
        for pid in lab.holders(id):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return lab.client.job(id)["error"]

    assert until(kill_until_ended, 60, pause=0.02)["code"] == "worker_lost"
    lab.client.run(long_fit(dataset, 3000))


@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux bounds a process's memory")
def test_a_job_that_exhausts_memory_fails_clearly_and_the_worker_goes_on(lab, dataset):
    large, limit = lab.client.upload(answers(400_000)), WorkerSettings().max_worker_bytes
    for child in lab.part("long").children() + lab.part("short").children():
        assert child.rlimit(psutil.RLIMIT_DATA)[0] == limit
        child.rlimit(psutil.RLIMIT_DATA, (child.memory_info().data + 2**24, limit))
    try:
        job = lab.client.ended(lab.client.submit({"model": MODEL, "dataset_id": large})).json()
    finally:
        kill(*lab.part("long").children(), *lab.part("short").children())
    assert job["error"]["code"] in ("out_of_memory", "worker_lost")
    assert "memory" in job["error"]["detail"]
    lab.client.run(small_fit())


def test_while_redis_is_away_the_api_says_so_and_then_recovers(lab):
    supervisor = psutil.Process(lab.process.pid)
    supervisor.suspend()
    try:
        kill(lab.part("redis"))
        until(lambda: not lab.client.is_ready())
        for response in (lab.client.post("/v1/jobs", json=small_fit()), lab.client.get("/v1/datasets")):
            problem(response, 503, "unavailable")
            assert response.headers["retry-after"]
        assert lab.client.get("/healthz").status_code == 200
    finally:
        supervisor.resume()
    until(lab.client.is_ready)
    lab.client.run(small_fit())


def test_a_data_folder_in_use_is_refused(lab):
    second = command("serve", "--port", 0, "--data-dir", lab.data_dir, check=False)
    assert second.returncode == 1 and "in use" in second.stderr
    assert lab.data_dir.stat().st_mode & 0o777 == 0o700
    lab.client.run(small_fit())


def test_ctrl_c_leaves_no_process_behind_and_the_job_goes_on_later(lab, dataset, undisturbed):
    id, _ = under_way(lab, dataset)
    family = lab.family()
    lab.stop()
    assert lab.process.returncode == 0
    until(lambda: not any(map(is_alive, family)), 1)
    lab.start()
    assert lab.client.result_bytes(id) == undisturbed


def test_a_second_signal_does_not_cut_short_the_time_that_workers_have_to_stop(lab):
    api = lab.part("api")
    with lab.paused("long") as workers:
        lab.process.send_signal(signal.SIGINT)
        until(lambda: not is_alive(api))
        lab.process.send_signal(signal.SIGTERM)
        time.sleep(0.5)
        were_waited_for = all(map(is_alive, workers)) and is_alive(lab.part("redis"))
    assert lab.process.wait(30) == 0
    lab.start()
    assert were_waited_for
