"""Simulated answers, and jobs of known length on them."""

import numpy as np

MODEL = "A =~ a1 + a2 + a3\nB =~ b1 + b2 + b3\nB ~ A"
POPULATION = "A =~ 0.8*a1 + 0.7*a2 + 0.7*a3\nB =~ 0.8*b1 + 0.7*b2 + 0.7*b3\nB ~ 0.3*A"


def answers(rows=100, seed=0):
    random = np.random.default_rng(seed)
    first = random.normal(size=rows)
    factors = {"a": first, "b": 0.5 * first + random.normal(size=rows)}
    return {
        f"{name}{item}": (factor + 0.7 * random.normal(size=rows)).round(3).tolist()
        for name, factor in factors.items()
        for item in (1, 2, 3)
    }


def as_csv(columns):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows).encode()


def small_fit(**options):
    return {"model": MODEL, "data": answers()} | options


def long_fit(dataset_id, draws=10_000, **options):
    """On `answers(LONG_ROWS)`, 10,000 draws take a second or two."""
    return {"model": MODEL, "dataset_id": dataset_id, "bootstrap": {"draws": draws}} | options


LONG_ROWS = 20_000
ENDLESS_DRAWS = 900_000
