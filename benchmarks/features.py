"""Every estimator, error type, data option and kind of job, through the library, the command and HTTP.

lavaan runs beside each that it can do, if the variable RSCRIPT, or PATH, gives an Rscript.
Run from the project's root: python -m benchmarks.features [small] [large]
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from benchmarks.common import IV, duration, lavaan_per_draw, lavaan_seconds, ratio, run_parts, seconds, table
from tests.service.harness import Server, command

import directsem
from directsem.studies.from_fit import study_of

ESTIMATORS = ("2sls", "ridge", "mom", "croon")
BOOTSTRAP = {"bootstrap": {"draws": 1000}}
SEM = "sem(model, data%s)"
SAM = "sam(model, data%s)"
SMALL_SAMPLE = ", local.options = list(alpha.correction = 1)%s"
ORDERED = ", ordered = TRUE%s"
GROUPS = ', group = "sex", group.equal = "loadings"%s'
DESIGN = {"weights": "w", "cluster": "psu", "strata": "stratum"}
REPLICATES = {"columns": [f"r{i}" for i in range(20)], "method": "bootstrap"}
RECODING = {
    "rename": {"age": "years"},
    "missing_codes": [-99],
    "filters": [{"column": "stratum", "op": "!=", "value": 0}],
    "reverse": ["v0_1"],
    "reference": {"stratum": 1},
}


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
    data |= {name: data["w"] * random.integers(3, size=rows) for name in REPLICATES["columns"]}
    size, level = random.normal(size=(2, rows // 5))[:, row // 5]
    data |= {f"h{i}": data[f"v0_{i}"] + 0.4 * size + 0.5 * level for i in range(3)}
    data |= {f"h{i}": data[f"h{i}"] + random.normal(0, 0.4, rows // 5)[row // 5] for i in range(3)}
    return "\n".join(lines), data | {
        "school": row // 5,
        "size": size,
        "psu": row % (rows // 5),
        "stratum": row % (rows // 5) % 4,
        "sex": row // 7 % 2,
    }


def cases(model, data):
    """Each one's title, model and options, and the same work in lavaan as a call with room for more."""
    product = "\nF2 ~ F0 + F0:F1"
    gaps, ordinal = model.replace("v", "g"), model.replace("v", "o")
    items = {"ordinal": [name for name in data if name.startswith("o")]}
    levels = "".join(
        f"level: {level}\nF =~ h0 + h1 + h2\nF ~ {x}\n" for level, x in ((1, "age"), (2, "size"))
    )
    fits = [
        (f"`{name}`, {title}", text, {"estimator": name}, peers.get(name))
        for name in ESTIMATORS
        for title, text, peers in (
            ("linear", model, {"2sls": IV, "croon": SAM}),
            ("product", model + product, {"croon": SAM}),
        )
    ]
    fits += [
        ("`overid1`", model, {"instruments": "overid1"}, None),
        ("`iterated`", model, {"variances": "iterated"}, IV),
        ("`small_sample`", model, {"estimator": "croon", "small_sample": True}, SAM % SMALL_SAMPLE),
        ("`ml`", model, {"estimator": "ml"}, SEM),
        ("`ml`, with gaps", gaps, {"estimator": "ml"}, SEM % ', missing = "ml"%s'),
        ("`dwls`", ordinal.replace(" + age", ""), items | {"estimator": "dwls"}, SEM % ORDERED),
        ("Gaps", gaps, {}, SEM % ', missing = "ml"%s'),
        ("`available`, linear", gaps, {"missing": "available"}, None),
        ("`available`, product", gaps + product, {"missing": "available"}, None),
        ("Ordinal", ordinal.replace(" + age", ""), items, SEM % ORDERED),
        ("Ordinal, with a continuous predictor (`dwls`)", ordinal, items, SEM % ORDERED),
        ("Sampling weights", model, {"weights": "w"}, SEM % ', sampling.weights = "w"%s'),
        ("Survey design", model, DESIGN, None),
        ("Two groups, equal loadings", model, {"group": "sex", "group_equal": ["loadings"]}, SEM % GROUPS),
        ("Two levels", levels, {"cluster": "school"}, SEM % ', cluster = "school"%s'),
    ]
    for title, text, options, call in fits:
        yield title, text, options | ({"se": "standard"} if "ridge" in title else {}), call
        yield f"{title}, 1,000 draws", text, options | BOOTSTRAP, call
    yield "`2sls`, `robust`", model, {"estimator": "2sls", "se": "robust"}, IV % ', se = "robust.sem"%s'
    yield "`lms`", model + product, {"estimator": "lms"}, SAM
    values = {"plausible_values": {"pv": ["v0_0", "v0_1", "v0_2"]}}
    yield "Three plausible values", model.split("\n", 1)[1].replace("F0", "pv"), values, None
    yield "Invariance, two groups", model.replace(" + age", ""), {"kind": "invariance", "group": "sex"}, None
    yield "`jackknife`", model, {"se": "jackknife"}, None
    yield "Replicate weights", model, {"weights": "w", "replicate_weights": REPLICATES}, None
    yield "Recoding and a filter", model.replace("age", "years + stratum"), {"prepare": RECODING}, None
    yield "`bca`, 1,000 draws", model, {"bootstrap": {"draws": 1000, "interval": "bca"}}, SEM
    yield "Bollen-Stine, 1,000 draws", model, {"bollen_stine": {}}, None
    yield "Four estimators compared, 1,000 draws", model, {"kind": "compare", "estimators": ESTIMATORS}, None


def lavaan_fit(call, model, data, options):
    if call is None:
        return None
    # lavaan will not bootstrap with sampling weights or levels, so a whole fit stands for a draw.
    if "bootstrap" in options and not options.keys() & {"weights", "cluster"}:
        # It bootstraps ordinal items only under this name for the estimator.
        each = lavaan_per_draw(call.replace("ordered =", 'estimator = "DWLS", ordered ='), model, data, 10)
    else:
        each = lavaan_seconds(call % "", model, data, 3, timeout=120)
    return each and each * options.get("bootstrap", {}).get("draws", 1)


def lavaan_study(request, items):
    """Ten samples, scaled up to the study's number. lavaan has no search."""
    if "target" in request or request.keys() >= {"bootstrap", "missing_cells"}:
        return None
    spoil, call = "", SEM % ""
    if "missing_cells" in request:
        spoil = "data[matrix(runif(prod(dim(data))), nrow(data)) < 0.05] <- NA"
        call = SEM % ', missing = "ml"'
    if "likert" in request:
        spoil = "data[] <- lapply(data, findInterval, c(-1.5, -0.5, 0.5, 1.5))"
        call = SEM % (ORDERED % "")
    (n,) = request["n"]
    shape = "".join(f", {name} = {value}" for name, value in request.get("distribution", {}).items())
    sample = f"data <- simulateData({json.dumps(request['population'])}, sample.nobs = {n}{shape})"
    ten = lavaan_seconds(f"for (i in 1:10) {{{sample}\n{spoil}\n{call}}}", request["model"], items, 1)
    if ten and "bootstrap" in request:
        ten += 10 * lavaan_fit(SEM, request["model"], {name: v[:n] for name, v in items.items()}, request)
    return ten and ten * request["replications"] / 10


def measure(rows, sizes):
    model, data = survey(rows, sizes)
    latent = model.replace(" + age", "")
    population = study_of(directsem.fit(latent, data))["population"]
    study = {"kind": "simulate", "population": population, "model": latent}
    study |= {"n": [min(rows, 2000)], "replications": 200, "standardized": False}
    ordinal = {"likert": {"categories": 5}, "ordinal": [name for name in data if name.startswith("v")]}
    gaps = {"missing_cells": {"rate": 0.05}}
    resampled = {"replications": 50, "bootstrap": {"draws": 200}}
    target = {"n": [30, 60, 120], "target": {"parameter": "F1 ~ F0", "power": 0.95}}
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

        def row(title, theirs, *ways):
            ours = [seconds(way, budget=0.3, least=1) for way in ways]
            return [title, *map(duration, (*ours, theirs)), ratio(theirs, ours[0])]

        def fit_row(title, model, options, call):
            text.write_text(model)
            library = getattr(directsem, options.get("kind", "fit"))
            return row(
                title,
                lavaan_fit(call, model, data, options),
                lambda: library(model, data, **options),
                lambda: command("fit", text, file, "--json", "--options", json.dumps(options)),
                lambda: over_http({"model": model, "dataset_id": dataset, **options}),
            )

        def lines():
            yield from (fit_row(*case) for case in cases(model, data))
            for title, extra in (
                ("Study, 200 samples", {}),
                ("Study with gaps, 200 samples", gaps),
                ("Study with ordinal items, 200 samples", ordinal),
                ("Study with skewed data, 200 samples", {"distribution": {"skewness": 1, "kurtosis": 3}}),
                ("Study, 50 samples of 200 draws", resampled),
                ("Study with gaps, 50 samples of 200 draws", gaps | resampled),
                ("Search for a sample size, 3 x 200 samples", target),
            ):
                saved.write_text(json.dumps(request := study | extra))
                yield row(
                    title,
                    lavaan_study(request, data),
                    lambda r=request: directsem.simulate(**r),
                    lambda: command("run", saved, "--json"),
                    lambda r=request: over_http(r),
                )

        table(
            f"N = {rows:,}, with {sum(sizes)} items on {len(sizes)} factors",
            ["Work", "Library", "Command", "HTTP", "lavaan", "lavaan / library"],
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
