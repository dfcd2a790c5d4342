"""Timing, tables, lavaan and simulated data for the benchmarks."""

import compileall
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

ROOT = Path(__file__).resolve().parents[1]
RSCRIPT = os.environ.get("RSCRIPT") or shutil.which("Rscript")
IV = 'sem(model, data, estimator = "IV"%s)'


def byte_compile():
    """As pip does when it installs. Else each command compiles anew where PYTHONDONTWRITEBYTECODE is set."""
    for folder in ("engine", "worker", "service"):
        compileall.compile_dir(ROOT / folder, quiet=1)


def example(name):
    return json.loads((ROOT / "examples" / f"{name}.json").read_text())


def seconds(action, budget=2.0, least=3, most=200):
    """The median time of a call, after one call that is not timed, over as many calls as fit the budget."""
    action()
    times = []
    while len(times) < least or (sum(times) < budget and len(times) < most):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def duration(value):
    if value is None:
        return "-"
    if value == math.inf:
        return "stopped"
    if value >= 1000:
        return f"{value / 60:.0f} min"
    unit, factor = ("µs", 1e6) if value < 1e-3 else ("ms", 1e3) if value < 1 else ("s", 1)
    return f"{value * factor:.3g} {unit}"


def ratio(theirs, ours):
    if theirs in (None, math.inf):
        return "-"
    return f"{theirs / ours:,.{0 if theirs > 20 * ours else 1}f}"


def table(title, header, rows):
    """Prints Markdown, a row at a time."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def run_r(script, model, data, timeout=None):
    """Runs R code on one core, with lavaan loaded and `model` and `data` set, and returns what it prints."""
    with tempfile.TemporaryDirectory() as folder:
        pl.DataFrame(data, strict=False).fill_nan(None).write_csv(Path(folder, "data.csv"))
        setup = 'suppressMessages(library(lavaan)); options(warn = -1); data <- read.csv("data.csv")'
        Path(folder, "run.R").write_text(f"{setup}\nmodel <- {json.dumps(model)}\n{script}")
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        done = subprocess.run(
            [RSCRIPT, "run.R"], cwd=folder, env=environment, capture_output=True, text=True, timeout=timeout
        )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def lavaan_seconds(call, model, data, repeats=5, timeout=600):
    """The median time of an R expression; None without R, and infinite if it is stopped.

    The first run only warms R up, unless it is so slow that it is the only one.
    """
    if not RSCRIPT:
        return None
    script = f"""times <- c()
    while (length(times) <= {repeats} && sum(times) < 10) {{
        times <- c(times, system.time(fit <- {call})[["elapsed"]])
        # A fit that lavaan gives up on is quick, and would flatter it.
        stopifnot(!isS4(fit) || fit@optim$converged)
    }}
    cat(median(if (length(times) > 1) times[-1] else times))"""
    try:
        return float(run_r(script, model, data, timeout).split()[-1])
    except subprocess.TimeoutExpired:
        return math.inf


def lavaan_per_draw(call, model, data, draws):
    """Its bootstrap less its plain fit, over the number of draws. `call` has a %s for more arguments."""
    whole = lavaan_seconds(call % f', se = "bootstrap", bootstrap = list(R = {draws})', model, data, 3)
    return whole and (whole - lavaan_seconds(call % ', se = "none"', model, data, 3)) / draws


def factor_data(rows, factors, items, seed=0):
    """A model of correlated factors, and normal data that follow it."""
    random = np.random.default_rng(seed)
    scores = random.normal(size=(factors, rows)) + random.normal(size=rows)
    names = [[f"v{j}_{i}" for i in range(items)] for j in range(factors)]
    model = "\n".join(f"f{j} =~ {' + '.join(own)}" for j, own in enumerate(names))
    return model, {name: scores[j] + random.normal(size=rows) for j, own in enumerate(names) for name in own}


def run_parts(*parts, names=None):
    """Runs the parts that are named, by default on the command line, or else all."""
    byte_compile()
    chosen = sys.argv[1:] if names is None else names
    for part in parts:
        if not chosen or part.__name__ in chosen:
            part()
