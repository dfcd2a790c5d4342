"""What one user's heavy input costs another, how storage grows, and workers across a network.

Run from the project's root: python -m benchmarks.service_sharing [heavy] [runs] [appends] [distant]
`distant` needs root and iproute2.
"""

import io
import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import xlsxwriter
from benchmarks.common import duration, example, factor_data, run_parts, table
from benchmarks.service import SMALL_FIT, inline, median_time, serving, timed
from tests.service.harness import Client, until
from tests.service.network import network
from tests.service.surveys import MODEL, POPULATION, answers

from directsem_worker.store import new_id

PATIENCE_SECONDS = 40
WAIT = {"Prefer": f"wait={PATIENCE_SECONDS}"}


def workbook(stray):
    content, columns = io.BytesIO(), answers(60)
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        for position, (name, values) in enumerate(columns.items()):
            sheet.write_column(0, position, [name, *values])
        sheet.write("AX1048576", stray)
    return content.getvalue()


def heavy_inputs(client):
    """Each gives the responses to its requests."""
    random = np.random.default_rng(0)
    feedback = "\n".join(f"y{i} ~ y{(i + 1) % 90} + y{(i + 89) % 90} + x{i}" for i in range(90))
    factors = "\n".join(f"F{i} =~ a{i} + b{i} + c{i}" for i in range(60))
    probed = inline("y ~ a + b + c + d + a:b:c:d", {name: random.normal(size=300) for name in "abcdy"})
    probed |= {"center": True, "probe": dict.fromkeys("abcd", np.linspace(-2, 2, 20).tolist())}
    model, data = factor_data(3000, 30, 5)
    data |= {"half": np.arange(3000) % 2, "school": np.arange(3000) // 15}
    rated = {name: np.digitize(values, [-1.2, -0.4, 0.4, 1.2]) for name, values in data.items()}
    gaps = {
        name: [None if random.random() < 0.02 else v for v in values.tolist()]
        for name, values in data.items()
    }
    wide, rated, gaps = (
        {"model": model, "dataset_id": client.upload(each)}
        for each in (inline(model, data)["data"], inline(model, rated)["data"], gaps)
    )
    long = json.dumps({"model": MODEL, "data": answers(500_000)})
    study = {
        "kind": "simulate",
        "population": POPULATION,
        "standardized": True,
        "n": [100, 400],
        "replications": 10_000,
    }
    last, most = [], "\n".join(model.splitlines()[:20])
    product, half = "f3 ~ f0 + f1 + f2 + f0:f1", "\n".join(model.splitlines()[:10])
    curved, levels = "\n".join([*model.splitlines()[:4], product]), f"level: 1\n{half}\nlevel: 2\n{half}"

    def post(path, **body):
        return lambda: [client.post(f"/v1/{path}", **body)]

    def jobs(body, count=1):
        def run():
            text = body if isinstance(body, str) else json.dumps(body)
            with ThreadPoolExecutor(count) as pool:
                last[:] = pool.map(
                    lambda _: client.post("/v1/jobs", content=text, headers=WAIT), range(count)
                )
            return last

        return run

    def export(name):
        return lambda: [client.get(f"{last[0].headers['location']}/{name}")]

    return {
        "Check of 90 equations with feedback": post("models/check", json={"model": feedback}),
        "Workbook with a far-off space": post("datasets", content=workbook(" ")),
        "Workbook with a far-off word": post("datasets", content=workbook("oops")),
        "Three fits with a four-way product and 20 `probe` values": jobs(probed, 3),
        "The report of one": export("report.html"),
        "Check of 60 factors": post("models/check", json={"model": factors}),
        "Diagram of 60 factors": post("models/diagram.svg", json={"model": factors}),
        "`croon`, 150 items": jobs(wide | {"estimator": "croon"}),
        "`ml`, 150 items": jobs(wide | {"estimator": "ml"}),
        "Its report for Word": export("report.docx"),
        "`fiml`, 100 items, which is its limit": jobs(
            gaps | {"model": most, "estimator": "ml", "missing": "fiml"}
        ),
        "`dwls`, 100 ordinal items, which is its limit": jobs(
            rated | {"model": most, "estimator": "dwls", "ordinal": list(data)[:100]}
        ),
        "`lms`, 4 factors of ordinal items": jobs(rated | {"model": curved, "ordinal": list(data)[:20]}),
        "`lms`, 100 items": jobs(wide | {"model": f"{most}\n{product}", "estimator": "lms"}),
        "Invariance of 100 items": jobs(wide | {"kind": "invariance", "model": most, "group": "half"}),
        "Two models of 100 items": jobs(
            {"kind": "compare", "dataset_id": wide["dataset_id"], "se": "robust"}
            | {"models": {"free": most, "fixed": most + "\nf0 ~~ 0*f1"}}
        ),
        "Two levels of 50 items": jobs(wide | {"model": levels, "cluster": "school"}),
        "500,000 rows of inline data": jobs(long),
        "Their `scores.csv`": export("scores.csv"),
        "50,000 draws": jobs(SMALL_FIT | {"bootstrap": {"draws": 50_000}}),
        "Their `draws.csv`": export("draws.csv"),
        "A study of 10,000 replications": jobs(study),
    }


def memory(server):
    """Pages that processes share are counted once."""
    total = 0
    for process in server.family():
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def outcome(response):
    if not response.is_success:
        return response.json()["code"]
    job = response.json() if response.url.path == "/v1/jobs" else {"status": "succeeded"}
    return job["error"]["code"] if job["status"] == "failed" else job["status"]


def heavy():
    def rows():
        for name, send in heavy_inputs(ada).items():
            before, began, waits = memory(server), time.perf_counter(), []
            sending, peak = pool.submit(send), before
            while not (sending.done() and waits):
                waits.append(timed(ben.post, "/v1/jobs", content=small, headers=WAIT))
                peak = max(peak, memory(server))
            seconds, ends = time.perf_counter() - began, set(map(outcome, sending.result())) - {"succeeded"}
            for response in sending.result():
                if response.status_code == 202:
                    ada.delete(response.headers["location"])
            yield [
                name,
                " ".join([duration(seconds), *ends]),
                f"{(peak - before) / 1e6:,.0f} MB",
                duration(max(waits)),
            ]

    small = json.dumps(SMALL_FIT)
    with serving() as server, ThreadPoolExecutor(1) as pool:
        ada, ben = (Client(server.url, server.add_key(name)) for name in ("ada", "ben"))
        for _ in range(10):
            ben.run(SMALL_FIT)
        table(
            "Target: the other's small fit under 1 s",
            ["Input", "Took", "Memory added", "Slowest small fit"],
            rows(),
        )


def runs(count=10_000, computed=20):
    """The first runs are computed. The rest are copies of their records, which hold the same bytes."""
    with serving() as server, server.redis() as redis:
        for _ in range(computed):
            id = server.client.run(example("democracy"))["id"]
        job = redis.hgetall(f"directsem:job:{id}")
        data = redis.hgetall(b"directsem:table:" + job[b"table"])
        for _ in range(count - computed):
            id, copy = new_id(), redis.pipeline()
            copy.hset(f"directsem:table:{id}", mapping=data)
            copy.hset(f"directsem:job:{id}", mapping=job | {b"table": id})
            copy.zadd("directsem:jobs:local", {id: 0}).zadd("directsem:aging:job", {id: job[b"finished"]})
            for owner in ("local", "total"):
                copy.hincrby("directsem:usage", owner, int(job[b"bytes"]) + int(data[b"bytes"]))
            copy.execute()
        used, held = server.client.get("/v1/usage").json(), redis.info("memory")["used_memory_rss"]
        disk = sum(path.stat().st_size for path in server.data_dir.rglob("*") if path.is_file())
        print(f"{used['jobs']:,} runs: {used['stored_bytes'] / 1e6:,.0f} MB stored", end=", ")
        print(f"{held / 1e6:,.0f} MB in Redis's memory, {disk / 1e6:,.0f} MB on disk")
        print(f"  a page of 50 jobs: {duration(median_time(9, server.client.get, '/v1/jobs'))}")
        server.stop()
        print(f"  restart, until ready: {timed(server.start):.1f} s")


def appends():
    def row(size):
        data = {"id": [f"R_{number}" for number in range(size)]} | answers(size)
        path, written, times = f"/v1/datasets/{server.client.upload(data)}/rows?id_column=id", [], []
        for number in range(21):
            before, new = (
                redis.info("persistence")["aof_current_size"],
                {name: own[0] for name, own in data.items()},
            )
            times.append(
                timed(
                    lambda body: server.client.post(path, json=body).raise_for_status(),
                    new | {"id": f"N_{number}"},
                )
            )
            written.append(redis.info("persistence")["aof_current_size"] - before)
        return [f"{size:,}", f"{statistics.median(written):,}", duration(statistics.median(times))]

    with serving() as server, server.redis() as redis:
        table(
            "Appending one row of 7 columns",
            ["Rows", "Bytes written", "Time"],
            map(row, (500, 20_000, 500_000)),
        )


def distant():
    def row(hosts, round_trip, cut):
        with tempfile.TemporaryDirectory() as folder, network(folder, hosts, round_trip) as lab:
            dataset, began = lab.client.upload(data), time.perf_counter()
            id = lab.client.submit(
                {"model": MODEL, "dataset_id": dataset, "estimator": "2sls", "bootstrap": {"draws": 100_000}}
            )
            if cut:
                until(lambda: len(lab.holders(id)) == hosts, pause=0.01)
                lab.hosts[0].set_link("down")
                time.sleep(cut)
                lab.hosts[0].set_link("up")
            results.append(lab.client.result_bytes(id, 300))
            seconds = time.perf_counter() - began
        return [
            hosts,
            duration(round_trip) if round_trip else "none",
            f"{cut} s" if cut else "no",
            duration(seconds),
            "yes" if results[-1] == results[0] else "NO",
        ]

    data, results = answers(20_000), []
    cases = [(1, 0, 0), (2, 0, 0), (2, 0.002, 0), (2, 0.02, 0), (2, 0.02, 12)]
    header = ["Workers", "Added round trip", "Link cut", "Time", "Same bytes"]
    table("100,000 draws of 6 items and 20,000 rows", header, (row(*case) for case in cases))


def main(names=None):
    run_parts(heavy, runs, appends, distant, names=names)


if __name__ == "__main__":
    main()
