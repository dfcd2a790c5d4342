"""Pupils in schools: two-level fits and plausible values beside lavaan, and what holds with few clusters.

Run from the project's root: python -m benchmarks.levels [speed] [few_clusters]
"""

from collections import Counter

import numpy as np
from benchmarks.common import duration, factor_data, lavaan_seconds, ratio, run_parts, run_r, seconds, table
from scipy import linalg

import directsem

MODEL = "\n".join(
    f"level: {level}\nX{part} =~ x1 + x2 + x3\nY{part} =~ y1 + y2 + y3\nY{part} ~ X{part}"
    for level, part in enumerate("wb", 1)
)


def schools(seed, sizes):
    """The path is 0.3 within schools and 0.5 between them. Items' intraclass correlations are about 0.16."""
    random, school = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    (xw, yw, *own), (xb, yb, *shared) = (
        random.normal(size=(8, len(school))),
        random.normal(size=(8, len(sizes)))[:, school],
    )
    factors = {"x": xw + 0.5 * xb, "y": 0.3 * xw + 0.95 * yw + 0.25 * xb + 0.43 * yb}
    items = (
        (f"{name}{i}", loading * values)
        for name, values in factors.items()
        for i, loading in enumerate((1, 0.9, 0.8), 1)
    )
    return {
        name: common + 0.7 * a + 0.25 * b for (name, common), a, b in zip(items, own, shared, strict=True)
    } | {"school": school}


def survey():
    """6,000 rows, 15 items of which one has 10 plausible values, and 80 Fay weights."""
    (model, data), random = factor_data(6000, 3, 5), np.random.default_rng(1)
    data["w"], signs = random.uniform(0.5, 2, 6000), linalg.hadamard(128)[:80, 1 + np.arange(6000) // 75]
    data |= {f"r{r}": data["w"] * (1 + 0.5 * own * (-1) ** np.arange(6000)) for r, own in enumerate(signs)}
    data |= {f"PV{i}": data["v0_0"] + 0.4 * random.normal(size=6000) for i in range(10)}
    options = {
        "weights": "w",
        "replicate_weights": {"columns": [f"r{r}" for r in range(80)], "method": "fay", "rho": 0.5},
        "plausible_values": {"v0_0": [f"PV{i}" for i in range(10)]},
    }
    return model + "\nf2 ~ f0 + f1", data, options


def speed():
    def rows():
        data = schools(0, np.tile([5, 10, 15, 20], 50))
        for se, name in (("standard", "ML"), ("robust", "MLR")):
            ours = seconds(lambda se=se: directsem.fit(MODEL, data, cluster="school", estimator="ml", se=se))
            theirs = lavaan_seconds(
                f'sem(model, data, cluster = "school", estimator = "{name}")', MODEL, data
            )
            yield [
                f"Two levels, {name}: 2,500 rows in 200 clusters",
                duration(ours),
                duration(theirs),
                ratio(theirs, ours),
                20,
            ]
        model, data, options = survey()
        theirs = lavaan_seconds('for (i in 1:5) sem(model, data, sampling.weights = "w")', model, data, 3)
        for name in ("croon", "ml"):
            ours = seconds(lambda name=name: directsem.fit(model, data, estimator=name, **options))
            yield [
                f"810 fits by `{name}`, against five weighted fits",
                duration(ours),
                duration(theirs),
                ratio(theirs, ours),
                1,
            ]

    table("Levels and plausible values", ["Work", "DirectSEM", "lavaan", "Ratio", "Target"], rows())


def few_clusters(count=200):
    samples = [schools(seed, [10] * 30) for seed in range(count)]

    def ours(**options):
        found, errors = Counter(), []
        for data in samples:
            try:
                result = directsem.fit(MODEL, data, cluster="school", **options)
            except directsem.DirectSEMError:
                continue
            (path,), codes = (
                [p for p in result.parameters if (p.op, p.level) == ("~", 2)],
                {w.code for w in result.warnings},
            )
            found.update(
                fitted=1, proper="improper_solution" not in codes, rejected="model_rejected" in codes
            )
            found["covers"] += path.ci_lower is not None and path.ci_lower < 0.5 < path.ci_upper
            errors.append(abs(path.est - 0.5))
        shares = [
            found["fitted"] / count,
            found["proper"] / count,
            found["covers"] / found["fitted"],
            found["rejected"] / found["fitted"],
        ]
        return [*(f"{share:.1%}" for share in shares), f"{np.median(errors):.3f}"]

    def theirs():
        script = """found <- sapply(split(data, data$sample), function(own) {
            fit <- sem(model, own, cluster = "school", se = "none", test = "none", h1 = FALSE)
            fit@optim$converged * c(1, fit@optim$converged && lavInspect(fit, "post.check"))
        })
        cat(rowMeans(found))"""
        stacked = {name: np.concatenate([own[name] for own in samples]) for name in samples[0]}
        shares = run_r(script, MODEL, stacked | {"sample": np.repeat(np.arange(count), 300)}).split()[-2:]
        return [*(f"{float(share):.1%}" for share in shares), "", "", ""]

    def rows():
        yield ["`croon`, the default", *ours()]
        yield ["`ml`", *ours(estimator="ml")]
        yield ["`ml` with robust errors", *ours(estimator="ml", se="robust")]
        yield ["lavaan", *theirs()]

    header = ["Method", "Has a fit", "Proper", "Path covered", "Model rejected", "Path's median error"]
    table(f"A path between 30 clusters of 10, {count} samples", header, rows())


def main():
    run_parts(speed, few_clusters)


if __name__ == "__main__":
    main()
