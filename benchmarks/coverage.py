"""How often 95% intervals cover the truth.

Run from the project's root: python -m benchmarks.coverage [instruments] [widths] [polynomial] [clusters]
"""

from itertools import product

import numpy as np
from benchmarks.common import example, run_parts, table
from tests.engine.test_survey_statistics import clustered

import directsem
from directsem.limits import DEFAULT_LIMITS
from directsem.schema.request import StudyRequest
from directsem.studies.replications import Replications

METHODS = list(product(("2sls", "ridge"), ("standard", "bootstrap")))


def chain(items):
    """Three factors with paths of 0.6, all variances 1, and items of reliability 0.49."""
    lines = [f"{f} =~ " + " + ".join(f"0.7*{f.lower()}{i}" for i in range(items)) for f in "ABC"]
    lines += [f"{f}{i} ~~ 0.51*{f}{i}" for f in "abc" for i in range(items)]
    return "\n".join([*lines, "B ~ 0.6*A", "C ~ 0.6*B", "B ~~ 0.64*B", "C ~~ 0.64*C"])


def instruments(replications=1000, draws=200):
    def cell(items, n, estimator, se, intervals="debiased"):
        options = {"estimator": estimator, "se": se, "intervals": intervals}
        options |= {"bootstrap": {"draws": draws}} if se == "bootstrap" else {}
        summary = directsem.simulate(chain(items), n=[n], replications=replications, **options).summary
        by_kind = [[row.coverage for row in summary if row.op == op] for op in ("=~", "~", "~~")]
        return (
            " / ".join(f"{100 * np.mean(each):.0f}" for each in by_kind)
            + f" ({100 * min(map(min, by_kind[:2])):.0f})"
        )

    table(
        f"Coverage in %: means of loadings / paths / variances (lowest loading or path); {replications} "
        f"samples, {draws} draws",
        ["Items", "N", "`2sls` plain", *(f"`{estimator}` {se}" for estimator, se in METHODS)],
        (
            [
                items,
                n,
                cell(items, n, "2sls", "standard", "plain"),
                *(cell(items, n, *method) for method in METHODS),
            ]
            for items, n in product((3, 8), (20, 50, 200))
        ),
    )


def widths(samples=20):
    def ratio(items, estimator, se):
        study = Replications(StudyRequest(population=chain(items), n=[1000]), DEFAULT_LIMITS)
        found = np.zeros(2, dtype=object)
        for values, (index, intervals) in product(
            study.data(1000, slice(0, samples)), enumerate(("debiased", "plain"))
        ):
            data = dict(zip(study.names, values, strict=True))
            result = directsem.fit(study.table.syntax, data, estimator=estimator, se=se, intervals=intervals)
            found[index] += np.array(
                [p.ci_upper - p.ci_lower for p in result.parameters if p.op in ("=~", "~") and p.free]
            )
        return f"{(found[0] / found[1]).max():.2f}"

    table(
        "Width of default over plain intervals at N = 1,000: the largest among loadings and paths; "
        f"{samples} samples",
        ["Items", *(f"`{estimator}` {se}" for estimator, se in METHODS)],
        ([items, *(ratio(items, *method) for method in METHODS)] for items in (3, 8)),
    )


def polynomial(replications=1000):
    def rows(se):
        request = example("study_polynomial") | {
            "replications": replications,
            "se": se,
            "estimators": ["croon", "mom"],
        }
        result = directsem.simulate(**request)
        for name in result.estimators:
            paths = [
                row
                for row in result.summary
                if row.estimator == name and (row.op == "~" or row.lhs != row.rhs != row.rhs.lower())
            ]
            yield [f"`{name}` {se}", *(f"{100 * row.coverage:.1f}" for row in paths)]

    header = ["", "A", "B", "A:A", "A:B", "B:B", "correlation"]
    table(
        f"Coverage in % in the polynomial study; {replications} samples",
        header,
        (r for se in ("standard", "bootstrap") for r in rows(se)),
    )


def clusters(samples=1000):
    model = "A =~ a1 + a2 + a3\nB =~ b1 + b2 + b3\nB ~ A"
    design = {"weights": "w", "cluster": "id", "strata": "stratum"}
    options = {
        "Ignoring the design": {},
        "Linearised": design,
        "Rao-Wu bootstrap": design | {"bootstrap": {"draws": 400}},
    }

    def coverage(count, estimator, chosen):
        fits = (
            directsem.fit(model, clustered(count, 20, seed), estimator=estimator, **chosen)
            for seed in range(samples)
        )
        paths = [p for fit in fits for p in fit.parameters if p.op == "~"]
        return f"{100 * np.mean([p.ci_lower < 0.5 < p.ci_upper for p in paths]):.1f}"

    table(
        "Coverage in % of a path, with clusters of 20 rows and half of each factor's variance between "
        f"them; {samples} samples",
        ["Clusters", "Estimator", *options],
        (
            [count, f"`{e}`", *(coverage(count, e, o) for o in options.values())]
            for count, e in product((32, 100), ("2sls", "croon"))
        ),
    )


def main(names=None):
    run_parts(instruments, widths, polynomial, clusters, names=names)


if __name__ == "__main__":
    main()
