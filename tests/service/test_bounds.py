"""No owner's work stalls another's. Processes are frozen to stand in for work that never ends."""

import asyncio
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from tests.service.harness import Client, Server, is_alive, kill, problem, until
from tests.service.surveys import MODEL, answers, as_csv, small_fit

import directsem
from directsem.jobs.planning import one_thread
from directsem_service import embedded
from directsem_service.offloading import CROWDING, Turns
from directsem_worker import parts, resources, turns
from directsem_worker.leases import Lease
from directsem_worker.settings import WorkerSettings


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("bounds"), workers=1, max_request_seconds=4) as server:
        server.ada, server.ben = (Client(server.url, server.add_key(name)) for name in ("ada", "ben"))
        yield server


def helpers(server):
    (nursery,) = server.part("api").children()
    return nursery.children()


def test_owners_take_turns_and_one_with_no_work_under_way_does_not_wait():
    async def order(owners):
        turns, began, go_on = Turns(2), [], asyncio.Event()

        async def work(owner):
            async with turns.taken(owner):
                began.append(owner)
                await go_on.wait()

        tasks = [asyncio.create_task(work(owner)) for owner in owners]
        await asyncio.sleep(0)
        at_once = "".join(began)
        go_on.set()
        await asyncio.gather(*tasks)
        return at_once, "".join(began)

    at_once, in_all = asyncio.run(order("aaaaaaabb"))
    assert at_once == "aab" and in_all.endswith("baaaa")
    assert len(asyncio.run(order("abcdefghijkl"))[0]) == 2 * CROWDING


def test_stuck_work_is_ended_at_the_time_limit_and_another_owner_is_served_meanwhile(lab):
    spare, *frozen = helpers(lab)
    kill(spare)
    until(lambda: not is_alive(spare))
    for process in frozen:
        process.suspend()
    with ThreadPoolExecutor(3) as pool:
        stuck = [pool.submit(lab.ada.post, "/v1/models/check", json={"model": MODEL}) for _ in range(3)]
        time.sleep(0.5)
        lab.ben.run(small_fit())
        assert not any(request.done() for request in stuck)
    for request in stuck:
        assert "max_request_seconds" in problem(request.result(), 422, "timed_out")
    until(lambda: not any(map(is_alive, frozen)))
    lab.ada.run(small_fit())


@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux bounds a process's memory")
def test_a_request_that_exhausts_memory_is_refused_by_the_limit_s_name(lab):
    lab.ada.get("/v1/datasets").raise_for_status()
    limit, limited = WorkerSettings().max_worker_bytes, helpers(lab)
    for process in limited:
        assert process.rlimit(psutil.RLIMIT_DATA)[0] == limit
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 2**22, limit))
    refused = lab.ada.post("/v1/jobs", json=small_fit(data=answers(200_000)))
    kill(*limited)
    until(lambda: not any(map(is_alive, limited)))
    assert "max_worker_bytes" in problem(refused, 422)
    lab.ada.post("/v1/datasets", content=as_csv(answers())).raise_for_status()


def test_the_api_is_started_again_if_it_loses_the_source_of_its_helpers(lab):
    api = lab.part("api")
    kill(*api.children())
    until(lambda: not is_alive(api))
    until(lab.client.is_ready)
    lab.ada.run(small_fit())


def test_one_owner_s_short_jobs_leave_a_worker_for_the_others(lab):
    with lab.paused("short"), embedded.opened(WorkerSettings(data_dir=lab.data_dir)) as store:
        ids = [lab.ada.submit(small_fit()) for _ in range(3)]
        leases = [Lease.claim(store, "short", known=None, only=None) for _ in ids]
        assert [lease and lease.job_id for lease in leases] == [*ids[:2], None]
        other = lab.ben.submit(small_fit())
        assert Lease.claim(store, "short", known=None, only=None).job_id == other
        for client, id in (*((lab.ada, id) for id in ids), (lab.ben, other)):
            client.delete(f"/v1/jobs/{id}").raise_for_status()


def test_the_search_for_a_sample_size_takes_turns_and_finds_what_the_library_finds(lab, monkeypatch):
    monkeypatch.setattr(turns, "TURN_SECONDS", 0)
    monkeypatch.setattr(parts, "REPLAYS", 0)
    study = {"population": "y ~ 0.1*x", "target": {"parameter": "y ~ x"}, "replications": 4500}
    with lab.paused("long"), embedded.opened(WorkerSettings(data_dir=lab.data_dir)) as store, one_thread():
        id, runner = lab.ada.submit({"kind": "simulate", **study}), turns.Runner(store, "long")

        def after_a_turn():
            runner.take_turn()
            return lab.ada.job(id)

        until(
            lambda: (
                after_a_turn() and any(b"/" in name for name in store.redis.hkeys(f"directsem:chunks:{id}"))
            )
        )
        other = lab.ben.submit({"kind": "simulate", **study})
        for _ in range(2):
            runner.take_turn()
        assert lab.ben.job(other)["status"] == "running"
        lab.ben.delete(f"/v1/jobs/{other}").raise_for_status()
        result = until(lambda: after_a_turn()["result"])
        assert not store.redis.exists(f"directsem:chunks:{id}")
    assert result == directsem.simulate(**study).model_dump(mode="json")


OVERRUN = """
import sys
from directsem_service import embedded
from directsem_worker.leases import Lease
from directsem_worker.settings import WorkerSettings

with embedded.opened(WorkerSettings(data_dir=sys.argv[1], max_step_seconds=sys.argv[2])) as store:
    with Lease.claim(store, "short", known=None, only=None).kept():
        while True:
            pass
"""


def test_a_short_job_that_overruns_ends_on_the_long_queue_with_the_same_result(lab):
    expected = lab.ada.result_bytes(lab.ada.submit(small_fit()))
    with lab.paused("short"):
        id = lab.ada.submit(small_fit())
        subprocess.run([sys.executable, "-c", OVERRUN, lab.data_dir, "60"], check=True, timeout=30)
        assert lab.ada.result_bytes(id) == expected


def test_a_step_past_its_time_limit_fails_the_job(lab):
    with lab.paused("short"):
        id = lab.ada.submit(small_fit())
        subprocess.run([sys.executable, "-c", OVERRUN, lab.data_dir, "0.1"], check=True, timeout=30)
    error = lab.ada.job(id)["error"]
    assert error["code"] == "timed_out" and "max_step_seconds" in error["detail"]


@pytest.mark.parametrize(
    "files",
    [
        {"proc/self/cgroup": "0::/lab/sem\n", "lab/cpu.max": "50000 100000", "lab/sem/cpu.max": "max 100000"}
        | {"lab/memory.max": "max", "lab/sem/memory.max": "300000000"},
        {
            "proc/self/cgroup": "4:memory:/outer/name\n1:cpu,cpuacct:/\n",
            "memory/memory.limit_in_bytes": "300000000",
        }
        | {"cpu,cpuacct/cpu.cfs_quota_us": "100000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
    ],
    ids=["cgroup 2", "cgroup 1 in a container"],
)
def test_cores_and_memory_follow_the_control_group(tmp_path, files):
    assert resources.memory_bytes(tmp_path) == psutil.virtual_memory().total
    for name, text in files.items():
        path = tmp_path / (name if name.startswith("proc") else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert (resources.cores(tmp_path), resources.memory_bytes(tmp_path)) == (1, 300_000_000)


@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux has affinity")
def test_the_number_of_workers_follows_the_affinity():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "from directsem_worker.settings import WorkerSettings; print(WorkerSettings().workers)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1\n"


def peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_checking_many_equations_with_feedback_takes_little_memory_and_still_finds_a_fault():
    model = "\n".join(f"y{i} ~ y{(i + 1) % 90} + x{i}" for i in range(90))
    checked, peak = peak_bytes(lambda: directsem.check(model))
    assert checked.identified and peak < 100e6
    assert not directsem.check(f"{model}\nu ~ v + x1\nv ~ u + x1").identified


def test_many_probe_values_give_every_slope_but_few_curves(tmp_path):
    random, values = np.random.default_rng(0), np.linspace(-2, 2, 20).tolist()
    data, probe = {name: random.normal(size=300) for name in "abcdy"}, dict.fromkeys("bcd", values)
    fit = directsem.fit("y ~ a + b + c + d + a:b:c:d", data, center=True, probe=probe)
    found = fit.probes[0]
    assert "27 of the 8,000 slopes" in fit.report(tmp_path / "report.html").read_text()
    assert (len(found.simple_slopes), len(found.outcome_curves)) == (8000, 27)
    assert {curve.at["c"] for curve in found.outcome_curves} == {-2, values[10], 2}
