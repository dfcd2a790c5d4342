"""Every estimator, error type, data option and kind of job, through the library, the command and HTTP.

Run from the project's root: python -m benchmarks.features [small] [large]
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from benchmarks.common import duration, run_parts, seconds, table
from tests.service.harness import Server, command

import directsem
from directsem.studies.population import study_of

ESTIMATORS = ("2sls", "ridge", "mom", "croon")
BOOTSTRAP = {"bootstrap": {"draws": 1000}}
DESIGN = {"weights": "w", "cluster": "psu", "strata": "stratum"}


def survey(rows, sizes):
    """A chain of factors with blocks of these sizes.

    Columns start with v, or g with gaps, or o for categories.
    """
    random, data, lines = np.random.default_rng(0), {}, []
    factor = random.normal(size=rows)
    for j, size in enumerate(sizes):
        factor = 0.6 * factor + 0.8 * random.normal(size=rows)
        for i in range(size):
            values = (random.uniform(0.7, 1.2) * factor + 0.7 * random.normal(size=rows)).round(3)
            data[f"v{j}_{i}"], data[f"o{j}_{i}"] = values, 1.0 + np.digitize(values, [-1.5, -0.5, 0.5, 1.5])
            data[f"g{j}_{i}"] = np.where(random.random(rows) < 0.03, np.nan, values)
        lines += [
            f"F{j} =~ " + " + ".join(f"v{j}_{i}" for i in range(size)),
            *[f"F{j} ~ F{j - 1} + age"] * (j > 0),
        ]
    row = np.arange(rows)
    data |= {"age": random.normal(40, 10, rows).round(1), "w": random.uniform(0.5, 2, rows).round(3)}
    return "\n".join(lines), data | {
        "psu": row % (rows // 5),
        "stratum": row % (rows // 5) % 4,
        "sex": row // 7 % 2,
    }


def cases(model, data):
    curved, gaps, ordinal = model + "\nF2 ~ F0 + F0:F1", model.replace("v", "g"), model.replace("v", "o")
    items = {"ordinal": [name for name in data if name.startswith("o")]}
    for name in ESTIMATORS:
        for title, text in (("linear", model), ("product", curved)):
            yield f"`{name}`, {title}", text, {"estimator": name, "se": "standard"}
            yield f"`{name}`, {title}, 1,000 draws", text, {"estimator": name, **BOOTSTRAP}
    yield "`robust`", model, {"se": "robust"}
    yield "`jackknife`", model, {"se": "jackknife"}
    yield "`bca`, 1,000 draws", model, {"bootstrap": {"interval": "bca"}}
    yield "Bollen-Stine, 1,000 draws", model, {"bollen_stine": {}}
    for title, text, options in (
        ("`overid1`", model, {"instruments": "overid1"}),
        ("`iterated`", model, {"variances": "iterated"}),
        ("`small_sample`", model, {"estimator": "croon", "small_sample": True}),
        ("Two-stage", gaps, {"missing": "two_stage"}),
        ("`available`, product", gaps + "\nF2 ~ F0 + F0:F1", {"missing": "available"}),
        ("Ordinal", ordinal, items),
        ("Survey design", model, DESIGN),
        ("Two groups, equal loadings", model, {"group": "sex", "group_equal": ["loadings"]}),
    ):
        yield title, text, options
        yield f"{title}, 1,000 draws", text, options | BOOTSTRAP
    yield "Four estimators compared, 1,000 draws", model, {"kind": "compare", "estimators": ESTIMATORS}


def measure(rows, sizes):
    model, data = survey(rows, sizes)
    population = study_of(directsem.fit(model, data))["population"]
    study = {"kind": "simulate", "population": population, "n": [min(rows, 2000)], "replications": 200}
    with tempfile.TemporaryDirectory() as folder, Server(folder, workers=1) as server:
        file, text, saved = (Path(folder, name) for name in ("data.csv", "model.txt", "study.json"))
        pl.DataFrame(data).fill_nan(None).write_csv(file)
        dataset = server.client.post("/v1/datasets", content=file.read_bytes()).json()["id"]

        def over_http(request):
            job = server.client.post(
                "/v1/jobs", json=request, headers={"Prefer": "wait=60"}, timeout=90
            ).json()
            while job["status"] in ("queued", "running"):
                job = server.client.get(
                    f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=60"}, timeout=90
                ).json()
            assert job["status"] == "succeeded", job

        def row(title, *ways):
            return [title, *(duration(seconds(way, budget=0.3, least=1)) for way in ways)]

        def fit_row(title, model, options):
            text.write_text(model)
            library = directsem.compare if "estimators" in options else directsem.fit
            return row(
                title,
                lambda: library(model, data, **options),
                lambda: command("fit", text, file, "--json", "--options", json.dumps(options)),
                lambda: over_http({"model": model, "dataset_id": dataset, **options}),
            )

        def lines():
            yield from (fit_row(*case) for case in cases(model, data))
            for title, extra in (
                ("Study, 200 samples", {}),
                ("Study with gaps, 200 samples", {"missing_cells": {"rate": 0.05}}),
            ):
                saved.write_text(json.dumps(request := study | extra))
                yield row(
                    title,
                    lambda r=request: directsem.simulate(**r),
                    lambda: command("run", saved, "--json"),
                    lambda r=request: over_http(r),
                )

        table(
            f"N = {rows:,}, with {sum(sizes)} items on {len(sizes)} factors",
            ["Work", "Library", "Command", "HTTP"],
            lines(),
        )


def small():
    measure(200, (4, 3, 5))


def large():
    measure(10_000, (6, 4, 5, 7, 3))


def main(names=None):
    run_parts(small, large, names=names)


if __name__ == "__main__":
    main()
