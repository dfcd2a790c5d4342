"""The engine beside lavaan 0.7, one core each, and how its cost grows.

Run from the project's root: python -m benchmarks.peers [draws] [fits] [likelihood] [large] [growth]
lavaan runs if the variable RSCRIPT, or PATH, gives an Rscript. The PISA and bfi rows need the variable
BENCHMARK_DATA to name a folder with jordan.csv (from modsem) and bfi.csv (from psych).
"""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
from benchmarks.common import (
    IV,
    ROOT,
    duration,
    example,
    factor_data,
    lavaan_per_draw,
    lavaan_seconds,
    ratio,
    run_parts,
    seconds,
    table,
)

import directsem
from directsem.jobs.planning import one_thread
from directsem.limits import DEFAULT_LIMITS
from directsem.schema.request import StudyRequest
from directsem.studies.replications import Replications

DEMOCRACY = example("democracy")["model"].replace("indirect := a*b\n", ""), example("democracy")["data"]
STUDY = example("study_polynomial") | {"estimators": ["croon", "mom"]}
PISA = """E =~ enjoy1 + enjoy2 + enjoy3 + enjoy4 + enjoy5
S =~ academic1 + academic2 + academic3 + academic4 + academic5 + academic6
K =~ career1 + career2 + career3 + career4
K ~ E + S + E:E + E:S + S:S"""
BFI = "agree =~ A3 + A1 + A2 + A4 + A5\nextra =~ E4 + E1 + E2 + E3 + E5\nextra ~ agree"
ABILITIES = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9"
HEADER = ["Work", "DirectSEM", "lavaan", "Ratio", "Target"]


def line(work, ours, theirs, target):
    return [work, duration(ours), duration(theirs), ratio(theirs, ours), target]


def per_draw(model, data, draws, **options):
    """The whole call, with the fit, the intervals and the diagnostics, over the number of draws."""
    return seconds(lambda: directsem.fit(model, data, bootstrap={"draws": draws}, **options)) / draws


def polynomial_sample():
    study = Replications(StudyRequest(**STUDY), DEFAULT_LIMITS)
    return study.table.syntax, dict(zip(study.names, study.data(400, slice(0, 1))[0], strict=True))


def public_data(name):
    folder = os.environ.get("BENCHMARK_DATA")
    frame = pl.read_csv(Path(folder, name), null_values="NA") if folder else pl.DataFrame()
    return {column.name: column.cast(float).to_numpy() for column in frame}


def against_sam(title, model, data, draws, target):
    theirs = lavaan_seconds('sam(model, data, se = "none")', model, data, 15)
    for name in ("mom", "croon"):
        ours = per_draw(model, data, draws, estimator=name)
        yield line(f"{title}, `{name}`, against a bare `sam` fit", ours, theirs, target)


def draws():
    def rows():
        theirs = lavaan_per_draw(IV, *DEMOCRACY, 200)
        yield line(
            "Political Democracy, `2sls`, plain intervals",
            per_draw(*DEMOCRACY, 10000, estimator="2sls", intervals="plain"),
            theirs,
            "1,000",
        )
        yield line(
            "The same, default intervals",
            per_draw(*DEMOCRACY, 10000, estimator="2sls"),
            theirs,
            "twice the time above",
        )
        ours, theirs = (
            per_draw(*DEMOCRACY, 5000, estimator="ml"),
            lavaan_per_draw("sem(model, data%s)", *DEMOCRACY, 200),
        )
        yield line("Political Democracy, `ml`", ours, theirs, "200")
        yield from against_sam("Polynomial study", *polynomial_sample(), 10000, "5,000")
        if data := public_data("jordan.csv"):
            yield from against_sam("PISA", PISA, data, 2000, "400")
        if data := public_data("bfi.csv"):
            items = [f"{scale}{i}" for scale in "AE" for i in range(1, 6)]
            ours = per_draw(BFI, data, 2000, estimator="2sls", ordinal=items)
            yield line(
                "10 `bfi` items, ordinal",
                ours,
                lavaan_per_draw(IV % ", ordered = TRUE%s", BFI, data, 30),
                "100",
            )
            ours = per_draw(BFI, data, 2000, estimator="2sls", missing="two_stage")
            # lavaan will not bootstrap here, nor leave out its errors, so a whole fit stands for its draw.
            theirs = lavaan_seconds(IV % ', missing = "two.stage"', BFI, data)
            yield line("10 `bfi` items, two-stage, against one IV fit", ours, theirs, "100")

    table("Time for one bootstrap draw of all parameters", HEADER, rows())


def fits():
    def rows():
        theirs = lavaan_seconds(IV % "", *DEMOCRACY, 25)
        yield line(
            "Political Democracy, `2sls`, with errors and diagnostics",
            seconds(lambda: directsem.fit(*DEMOCRACY, estimator="2sls")),
            theirs,
            "",
        )
        model, data = DEMOCRACY[0], {name: values[:50] for name, values in DEMOCRACY[1].items()}
        ours = seconds(lambda: directsem.fit(model, data, estimator="ridge"))
        yield line(
            "`ridge`, N = 50, leave-one-out and 1,000 draws, against one IV fit",
            ours,
            lavaan_seconds(IV % "", model, data, 25),
            "1",
        )
        theirs = lavaan_seconds("for (i in 1:5) sam(model, data)", *polynomial_sample())
        yield line(
            "Polynomial study, 2 x 500 fits with errors, against five `sam` fits",
            seconds(lambda: directsem.simulate(**STUDY)),
            theirs,
            "1",
        )

    table("Time for whole fits", HEADER, rows())


def peak_megabytes(rows, factors, items, estimator):
    """Of a new process that makes the data and fits them once."""
    code = (
        "import directsem; from benchmarks.common import factor_data;"
        f"directsem.fit(*factor_data({rows}, {factors}, {items}), estimator={estimator!r});"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    return int(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout) / 1024


def eleven_items(rows):
    """Three correlated factors, with four, four and three items."""
    model, data = factor_data(rows, 3, 4)
    del data["v2_3"]
    return model.removesuffix(" + v2_3"), data


def likelihood():
    def whole(work, arguments, target, model, data, **options):
        """lavaan's fit leaves most of what ours returns to later calls."""
        ours, call = seconds(lambda: directsem.fit(model, data, **options)), f"cfa(model, data{arguments})"
        rest = f"{{f <- {call}; fitMeasures(f); standardizedSolution(f); modindices(f); f}}"
        bare, same = (lavaan_seconds(each, model, data, 15, 120) for each in (call, rest))
        return [*line(work, ours, bare, target), duration(same), ratio(same, ours)]

    def rows():
        plain, data = (
            {"estimator": "ml", "se": "standard"},
            pl.read_csv(ROOT / "tests/lavaan/data/holzinger.csv"),
        )
        abilities = ABILITIES, {f"x{i}": data[f"x{i}"].to_numpy() for i in range(1, 10)}
        yield whole("ML: Holzinger-Swineford", "", "8", *abilities, **plain)
        yield whole("The same with our defaults, against MLR", ', estimator = "MLR"', "", *abilities)
        (model, data), random = eleven_items(500), np.random.default_rng(1)
        data = {name: np.where(random.random(500) < 0.08, np.nan, values) for name, values in data.items()}
        work, arguments = (
            "MLR with FIML: 11 items, N = 500, 8% missing",
            ', estimator = "MLR", missing = "ml"',
        )
        yield whole(work, arguments, "50", model, data, estimator="ml")
        model, data = eleven_items(800)
        data = {name: np.digitize(values, [-2, -0.7, 0.5, 1.8]) for name, values in data.items()}
        options = {"estimator": "dwls", "ordinal": list(data)}
        yield whole("WLSMV: 11 items, N = 800", ", ordered = TRUE", "15", model, data, **options)
        work = (
            f"ML: 150 items on 30 factors, N = 1,000 (peak {peak_megabytes(1000, 30, 5, 'ml'):.0f} MB with "
            "MLR)"
        )
        yield whole(work, "", "50, in 1 GB", *factor_data(1000, 30, 5), **plain)

    table("Whole fits by ML and DWLS", [*HEADER, "lavaan, with the same output", "Ratio"], rows())


def large():
    def rows():
        model, data = factor_data(100_000, 6, 5)
        yield line(
            "N = 100,000, 30 items, one fit",
            seconds(lambda: directsem.fit(model, data, estimator="2sls")),
            lavaan_seconds(IV % "", model, data, 3),
            "50",
        )
        counts, products = np.ones((256, 100_000)), np.ones((100_000, 495))
        with one_thread():
            bare = seconds(lambda: counts @ products) / 256
        ours = per_draw(model, data, 1000, estimator="2sls")
        yield [
            "The same, one draw, against the bare matrix product",
            duration(ours),
            duration(bare),
            f"{ours / bare:.2f} times its time",
            "2.5",
        ]
        model, data = factor_data(1000, 30, 5)
        work = (
            f"N = 1,000, 150 items on 30 factors, one fit (peak {peak_megabytes(1000, 30, 5, '2sls'):.0f} MB)"
        )
        yield line(
            work,
            seconds(lambda: directsem.fit(model, data, estimator="2sls")),
            lavaan_seconds(IV % "", model, data, 1),
            "50, in 1 GB",
        )

    table("Large inputs; lavaan is stopped after 600 s", HEADER, rows())


def growth():
    def measured(rows, factors, count):
        model, data = factor_data(rows, factors, 5)
        options = {"estimator": "2sls"} | ({"bootstrap": {"draws": count}} if count else {})
        time = seconds(lambda: directsem.fit(model, data, **options), budget=1)
        tracemalloc.start()
        result = directsem.fit(model, data, **options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        stored = 8 * count * sum(3 if p.free else 1 for p in result.parameters)
        return [
            f"{rows:,}",
            5 * factors,
            f"{count:,}",
            duration(time),
            f"{(peak - stored - 8 * rows * len(data)) / 1e6:.0f} MB",
        ]

    cases = [(n, 3, count) for count in (0, 1000) for n in (1000, 10_000, 100_000, 1_000_000)]
    cases += [(1000, 3, count) for count in (10_000, 100_000)] + [
        (1000, f, c) for c in (0, 200) for f in (6, 12, 30)
    ]
    header = ["Rows", "Items", "Draws", "Time", "Peak memory beyond one copy of the data and the draws"]
    table("Growth of `2sls`", header, (measured(*case) for case in cases))


def main(names=None):
    run_parts(draws, fits, likelihood, large, growth, names=names)


if __name__ == "__main__":
    main()
