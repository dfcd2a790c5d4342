"""Tests of invariance and odd cases: their time beside lavaan's, and their error rates.

python -m benchmarks.invariance [timing] [rejections] [drifting] [clean_data] [not_nested]
"""

import os

import numpy as np
import polars as pl
from benchmarks.common import ROOT, duration, factor_data, lavaan_seconds, ratio, run_parts, seconds, table

import directsem

SAMPLES = int(os.environ.get("SAMPLES", "1000"))
ITEMS = [f"y{i}" for i in range(1, 7)]
MODEL = "f =~ " + " + ".join(ITEMS)
LADDER = """{
    kinds <- c("loadings", "intercepts", "residuals")
    fits <- lapply(list("", kinds[1], kinds[1:2], kinds),
        function(equal) cfa(model, data, group = "%s", group.equal = equal, estimator = "%s"))
    list(lavTestLRT(fits[[1]], fits[[2]], fits[[3]], fits[[4]]), lapply(fits, fitMeasures))
}"""


def timing():
    holzinger = (ROOT / "examples/holzinger.txt").read_text(), pl.read_csv(ROOT / "examples/holzinger.csv")
    model, columns = factor_data(3000, 3, 4)
    ten = model, columns | {"country": np.arange(3000) % 10}
    ten_fits = 'for (i in 1:10) cfa(model, data, group = "school")'

    def row(name, case, call, **options):
        theirs, ours = lavaan_seconds(call, *case), seconds(lambda: directsem.invariance(*case, **options))
        return name, duration(ours), duration(theirs), ratio(theirs, ours)

    rows = [
        row("The ladder, 2 groups, 9 items", holzinger, LADDER % ("school", "MLR"), group="school"),
        row("The same by plain ML", holzinger, LADDER % ("school", "ML"), group="school", se="standard"),
        row("The ladder, 10 groups, 12 items", ten, LADDER % ("country", "MLR"), group="country"),
        row("1,000 permutations; ten plain fits", holzinger, ten_fits, group="school", permutations={}),
    ]
    table("Invariance", ["Work", "DirectSEM", "lavaan", "Ratio"], rows)


def two_groups(random, shift=0.0, shifted=0, skewed=False):
    """500 rows each. The second's factor has a higher mean and variance."""
    second = np.repeat([0, 1], 500)
    factor = random.normal(size=1000) * (1 + 0.2 * second) + 0.3 * second
    errors = (random.gamma(4, size=(6, 1000)) - 4) / 2 if skewed else random.normal(size=(6, 1000))
    loadings = np.linspace(0.6, 0.8, 6)[:, None]
    values = loadings * factor + np.sqrt(1 - loadings**2) * errors
    values[shifted] += shift * second
    return dict(zip(ITEMS, values, strict=True)) | {"g": second}


def rejections():
    def rates(name, change, **options):
        random, rejected = np.random.default_rng(1), {}
        for _ in range(SAMPLES):
            columns = two_groups(random, skewed=name == "Skewed, with gaps")
            columns |= {item: change(columns[item], random) for item in ITEMS}
            for step in directsem.invariance(MODEL, columns, group="g", **options).steps:
                rejected.setdefault(step.name, []).append((step.difference or step.fit.chi_square).p < 0.05)
        return name, *(f"{np.mean(rejected[step]):.1%}" if step in rejected else "-" for step in steps)

    steps = ["configural", "thresholds", "metric", "scalar", "strict"]
    cases = [
        ("Normal", lambda values, _: values, {}),
        (
            "Skewed, with gaps",
            lambda values, random: np.where(random.random(1000) < 0.05, np.nan, values),
            {},
        ),
        ("Ordinal", lambda values, _: np.digitize(values, [-1, -0.3, 0.4, 1.1]), {"ordinal": ITEMS}),
    ]
    rows = (rates(name, change, **options) for name, change, options in cases)
    table(f"Rejections under invariance, {SAMPLES} samples", ["Items", *steps], rows)


def drifting():
    def found(index):
        random = np.random.default_rng(2)
        results = (
            directsem.invariance(MODEL, two_groups(random, 0.3, index), group="g") for _ in range(SAMPLES)
        )
        return f"{np.mean([(r.items[0].lhs, r.items[0].op) == (ITEMS[index], '~1') for r in results]):.1%}"

    rows = [("The marker's", found(0)), ("The fourth item's", found(3))]
    table(f"An intercept shifted by 0.3 SD, {SAMPLES} samples", ["Intercept", "Ranks first"], rows)


def clean_data():
    def warned(rows):
        count = 0
        for seed in range(SAMPLES):
            model, columns = factor_data(rows, 3, 3, seed)
            count += bool(directsem.fit(f"{model}\nf0 ~ f1 + f2\nf1 ~ f2", columns).cases)
        return rows, f"{count / SAMPLES:.1%}"

    table(f"Normal data with any odd case, {SAMPLES} samples", ["N", "Share"], map(warned, (50, 300, 1000)))


def not_nested():
    """Each model adds its own needless covariance to the true one, so no data can tell them apart."""
    tests = []
    for seed in range(SAMPLES):
        model, columns = factor_data(500, 1, 6, seed)
        models = {"a": f"{model}\nv0_0 ~~ v0_1", "b": f"{model}\nv0_2 ~~ v0_3"}
        tests.append(directsem.compare(models=models, data=columns).pairs[0].vuong.distinguishable_p)
    rows = [("Vuong's test that they can be told apart", f"{np.mean(np.array(tests) < 0.05):.1%}")]
    table(f"Two true models, {SAMPLES} samples", ["Test", "Rejects"], rows)


def main():
    run_parts(timing, rejections, drifting, clean_data, not_nested)


if __name__ == "__main__":
    main()
