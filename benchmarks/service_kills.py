"""Runs 500 mixed jobs while parts are killed at random, and compares each with an undisturbed run.

Run from the project's root: python -m benchmarks.service_kills
"""

import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress

import httpx
from tests.service.harness import ENDED, Server, kill, until
from tests.service.surveys import LONG_ROWS, POPULATION, answers, long_fit, small_fit

JOBS = 500
KILLS = 25


def mixed_job(number, dataset_id):
    study = {
        "kind": "simulate",
        "population": POPULATION,
        "standardized": True,
        "n": [80],
        "replications": 100,
    }
    kinds = [
        small_fit(estimator="croon"),
        small_fit(bootstrap={"draws": 500}),
        small_fit(estimator="ridge"),
        small_fit(kind="compare", estimators=["2sls", "mom"]),
        study,
        long_fit(dataset_id, 4000),
    ]
    return kinds[number % len(kinds)] | {"seed": number}


def submit(server, number, dataset_id):
    """Submit as an unattended client should: repeat with one idempotency key until there is an answer."""

    def attempt():
        with suppress(httpx.TransportError):
            key = {"Idempotency-Key": str(number)}
            response = server.client.post("/v1/jobs", json=mixed_job(number, dataset_id), headers=key)
            return response.status_code != 503 and response.raise_for_status().json()["id"]
        return None

    return until(attempt, 60)


def strike(server, victim):
    if victim in ("serve", "everything"):
        kill(*server.family()[: 1 if victim == "serve" else None])
        server.process.wait()
        server.start()
    elif victim.endswith("child"):
        kill(until(server.part(victim.split()[0]).children)[0])
    else:
        kill(server.part(victim))


def run(victims, dice):
    """Each job's result, and how many kills came while a job was unfinished."""
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        dataset_id = server.client.upload(answers(LONG_ROWS))
        ids, timely = [], 0
        for number in range(JOBS):
            ids.append(submit(server, number, dataset_id))
            wave, place = divmod(number + 1, JOBS // KILLS)
            if victims and not place:
                until(server.client.is_ready, 60)
                time.sleep(dice.uniform(0, 0.3))
                timely += any(server.client.job(id)["status"] not in ENDED for id in ids[-20:])
                strike(server, victims[wave - 1])
        results = [server.client.result_bytes(id, 600) for id in ids]
        with server.redis() as redis:
            assert redis.zcard("directsem:jobs:local") == JOBS, "A repeated submission made a second job."
        return results, timely


def main(seed=1):
    dice = random.Random(seed)
    parts = ["short child", "long child", "short", "long", "api", "redis", "serve", "everything"]
    victims = dice.sample(parts * KILLS, KILLS - len(parts)) + parts
    dice.shuffle(victims)
    expected, _ = run([], dice)
    found, timely = run(victims, dice)
    identical = sum(a == b for a, b in zip(expected, found, strict=True))
    print(f"{KILLS} kills, {timely} of them with jobs unfinished: {dict(Counter(victims))}")
    print(f"{len(found)} of {JOBS} jobs succeeded; {identical} are byte-identical to an undisturbed run")
    if identical != JOBS:
        sys.exit(1)


if __name__ == "__main__":
    main()
