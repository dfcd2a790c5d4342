"""Latent interactions: the speed of `lms`, ordinal items, gaps, and the checks of a model with products.

Run from the project's root: python -m benchmarks.interactions [speed] [ordinal] [routes] [gaps] [checks]
`speed` needs lavaan, and BENCHMARK_DATA to name a folder with jordan.csv (from modsem).
"""

import time

import numpy as np
from benchmarks.common import duration, lavaan_seconds, run_parts, seconds, table
from benchmarks.peers import PISA, polynomial_sample, public_data
from scipy import special

import directsem
from directsem.data.columns import columns_from
from directsem.inference.sandwich import analytic
from directsem.jobs.planning import one_thread, plan
from directsem.numerics.failures import quietly
from directsem.schema.request import FitRequest

FACTORS = "X =~ x1 + x2 + x3 + x4\nW =~ w1 + w2 + w3 + w4\nY =~ y1 + y2 + y3 + y4\n"
MODEL = FACTORS + "Y ~ X + W + X:W"
LOADINGS = np.tile([0.8, 0.75, 0.7, 0.75], 3)
NAMES = [f"{factor}{i}" for factor in "xwy" for i in range(1, 5)]
FLOOR, SHORT_FLOOR = np.array([0.25, 0.85, 1.3, 1.75]), np.array([0.25, 0.9, 1.5])
SHAPES = {
    "Symmetric, 5": [[-1.5, -0.5, 0.5, 1.5]] * 3,
    "Floor, 5": [FLOOR] * 3,
    "Opposite, 4": [SHORT_FLOOR, -SHORT_FLOOR[::-1], SHORT_FLOOR],
}


def responses(noise, paths, correlation=0.3, loadings=LOADINGS, square=0.0):
    """Twelve standardised items, from 15 rows of standard `noise`. `paths` are those of X, W and X:W."""
    x, (a, b, product) = noise[0], paths
    w = correlation * x + np.sqrt(1 - correlation**2) * noise[1]
    explained = a**2 + b**2 + 2 * a * b * correlation + product**2 * (1 + correlation**2) + 2 * square**2
    y = a * x + b * w + product * (x * w - correlation) + square * (x * x - 1)
    y += np.sqrt(max(1 - explained, 0.01)) * noise[2]
    return (
        np.repeat([x, w, y], 4, axis=0) * loadings[:, None] + np.sqrt(1 - loadings[:, None] ** 2) * noise[3:]
    )


def named(values):
    return dict(zip(NAMES, values, strict=True))


def sample(seed, product=0.2, cuts=None, n=500, **options):
    values = responses(np.random.default_rng(seed).normal(size=(15, n)), (0.3, 0.3, product), **options)
    return named(values if cuts is None else [np.digitize(v, cuts[i // 4]) for i, v in enumerate(values)])


@quietly
def product_of(data, **options):
    """The standardised product, its error, and the raw product's z, without the rest of a result."""
    with one_thread():
        fit = plan(FitRequest(model=MODEL, **options), columns_from(data)).fits[0]
        row, se = fit.table.product_rows[0], analytic(fit, robust=True).summary(0.95).se[0]
        return (
            fit.point.std[row, 0, 0],
            se[fit.std_index[0, row]],
            fit.point.est[row, 0, 0] / se[fit.est_index[0, row]],
        )


def bias_and_coverage(found, true=0.2):
    std, se, _ = np.transpose(found)
    return [
        f"{np.nanmean(std) - true:+.3f}",
        f"{np.nanstd(std):.3f}",
        f"{np.mean(abs(std - true) < 1.96 * se):.1%}",
    ]


def speed():
    def rows():
        for work, (model, data), target in (
            ("Polynomial study, N = 400", polynomial_sample(), 0.5),
            ("PISA, N = 6,038", (PISA, public_data("jordan.csv")), 4),
        ):
            ours = seconds(lambda model=model, data=data: directsem.fit(model, data, estimator="lms"))
            theirs = lavaan_seconds('sam(model, data, se = "none")', model, data, 15)
            yield [work, duration(ours), duration(theirs), f"{ours / theirs:.2f}", target]
        data = sample(0, cuts=SHAPES["Floor, 5"])
        yield [
            "12 ordinal items, N = 500",
            duration(seconds(lambda: directsem.fit(MODEL, data, ordinal=NAMES))),
            "",
            "",
            "2 s",
        ]

    table("A whole `lms` fit", ["Work", "DirectSEM", "A bare `sam` fit", "Share", "Target"], rows())


def ordinal(count=200):
    def rows():
        for name, cuts in SHAPES.items():
            for how, options in (("continuous", {}), ("`ordinal`", {"ordinal": NAMES})):
                found = [product_of(sample(seed, 0.2, cuts), **options) for seed in range(count)]
                null = [product_of(sample(count + seed, 0.0, cuts), **options)[2] for seed in range(count)]
                yield [name, how, *bias_and_coverage(found), f"{np.mean(np.abs(null) > 1.96):.1%}"]

    header = ["Answers, categories", "Taken as", "Bias", "SD", "Coverage", "A true 0 rejected"]
    table(f"A standardised product of 0.2 with Likert items, N = 500, {count} samples", header, rows())


def by_simulation(data, noise):
    """The other route: the values at which `croon` on simulated answers equals `croon` on the real ones."""

    def croon(answers):
        with one_thread():
            fit = plan(FitRequest(model=MODEL, se="none"), columns_from(answers)).fits[0]
        rows = [*fit.table.rows("=~", "~"), fit.table.row["~~", "W", "X"]]
        return fit.point.std[rows, 0, 0]

    shares = [np.cumsum(np.bincount(data[name]))[:-1] / len(data[name]) for name in NAMES]
    target = values = croon(data)
    for _ in range(30):
        simulated = responses(noise, values[12:15], values[15], values[:12].clip(-0.99, 0.99))
        gap = target - croon(
            named(np.digitize(v, special.ndtri(own)) for v, own in zip(simulated, shares, strict=True))
        )
        if np.abs(gap).max() < 0.002:
            break
        values = values + gap
    return values[14]


def routes(count=60):
    samples = [sample(seed, cuts=SHAPES["Floor, 5"]) for seed in range(count)]
    noise = np.random.default_rng(10**6).normal(size=(15, 50_000))

    def rows():
        for name, estimate in (
            ("Probit likelihood, with errors", lambda data: product_of(data, ordinal=NAMES)[0]),
            ("Simulated `croon`, without errors", lambda data: by_simulation(data, noise)),
        ):
            began, errors = time.process_time(), np.array([estimate(data) for data in samples]) - 0.2
            each = duration((time.process_time() - began) / count)
            yield [name, f"{errors.mean():+.3f}", f"{np.sqrt(np.mean(errors**2)):.3f}", each]

    table(f"Two routes for floor-bunched items, {count} samples", ["Route", "Bias", "RMSE", "Time"], rows())


def with_gaps(seed, rate, cause):
    """Cells go missing more often where `cause`, which stays complete, is high."""
    data, random = sample(seed), np.random.default_rng([seed, 1])
    for name in NAMES:
        urge = random.normal(size=500)
        urge = (urge + data[cause]) / np.sqrt(2) if cause else urge
        data[name] = (
            data[name] if name == cause else np.where(urge > -special.ndtri(rate), np.nan, data[name])
        )
    return data


def gaps(count=300):
    def rows():
        methods = {
            "`croon`": {"estimator": "croon"},
            "`lms`": {"estimator": "lms"},
            "Listwise": {"missing": "listwise"},
        }
        for rate, cause in ((0.06, None), (0.06, "x1"), (0.06, "y1"), (0.2, "y1")):
            samples = [with_gaps(seed, rate, cause) for seed in range(count)]
            for name, options in methods.items():
                found = [product_of(data, **options) for data in samples]
                yield [f"{rate:.0%}", f"`{cause}`" if cause else "nothing", name, *bias_and_coverage(found)]

    header = ["Missing", "Depends on", "Method", "Bias", "SD", "Coverage"]
    table(f"A standardised product of 0.2 with gaps, N = 500, {count} samples", header, rows())


def skewed(seed):
    random = np.random.default_rng(seed)
    noise = random.normal(size=(15, 500))
    noise[:2] = random.exponential(size=(2, 500)) - 1
    return named(responses(noise, (0.3, 0.3, 0.2)))


def mediated(seed):
    """The indirect effect of X on y through Y is 0.4 (0.3 + 0.2 W), in units of x1 and w1, which load 0.8."""
    random = np.random.default_rng(seed)
    noise = random.normal(size=(15, 300))
    data, exact = (
        named(responses(noise, (0.3, 0.3, 0.2))),
        responses(noise, (0.3, 0.3, 0.2), loadings=np.ones(12)),
    )
    outcome = 0.4 * exact[8] + random.normal(size=300)
    return data | {f"z{i}": outcome + 0.7 * random.normal(size=300) for i in range(3)}


def checks(count=300):
    def share(code, model, samples, **options):
        fits = (directsem.fit(model, samples(seed), **options) for seed in range(count))
        return f"{np.mean([any(w.code == code for w in fit.warnings) for fit in fits]):.1%}"

    def covered(seed):
        model = MODEL + "\nZ =~ z0 + z1 + z2\nZ ~ Y + X"
        effects = directsem.fit(model, mediated(seed), probe={"W": [-0.8, 0, 0.8]}).conditional_effects
        own = [e for e in effects if (e.source, e.through) == ("X", ["Y"])]
        found = [(e, 0.4 * (0.3 + 0.2 * e.at["W"] / 0.8) / 0.8) for e in own]
        return [e.ci_lower < true < e.ci_upper for e, true in [*found, (own[0].index["W"], 0.4 * 0.2 / 0.64)]]

    def rows():
        yield [
            "`factors_not_normal`",
            "Normal factors",
            share("factors_not_normal", MODEL, sample, estimator="lms"),
        ]
        yield ["", "Skewness 2", share("factors_not_normal", MODEL, skewed, estimator="lms")]
        chain = MODEL + "\nZ =~ z0 + z1 + z2\nZ ~ Y"
        yield ["`structure_rejected`", "A true model", share("structure_rejected", chain, mediated)]
        yield ["`omitted_squares`", "A true product of 0.2", share("omitted_squares", MODEL, sample)]
        curved = share("omitted_squares", MODEL, lambda seed: sample(seed, 0.0, correlation=0.6, square=0.25))
        yield ["", "Only a square of 0.25, predictors correlated 0.6", curved]
        coverage = ", ".join(f"{x:.1%}" for x in np.mean([covered(seed) for seed in range(count)], axis=0))
        yield ["Coverage of `conditional_effects`", "Low, mean and high; the index (N = 300)", coverage]

    table(f"Checks of a model with products, {count} samples", ["Warning", "Population", "Share"], rows())


def main():
    run_parts(speed, ordinal, routes, gaps, checks)


if __name__ == "__main__":
    main()
