"""Simulated data, made without the engine's own simulator."""

import csv
from pathlib import Path

import numpy as np

import directsem

ROOT = Path(__file__).resolve().parents[2]
MEASUREMENT = "A =~ a1 + a2 + a3\nB =~ b1 + b2 + b3\nC =~ c1 + c2 + c3\n"
LINEAR = MEASUREMENT + "B ~ A\nC ~ A + B"
CURVED = MEASUREMENT + "B ~ A\nC ~ A + B + A:B"
ESTIMATORS = ["2sls", "ridge", "mom", "croon"]
LOADINGS = (1.0, 0.9, 1.2, 0.8, 1.1)
DEMOCRACY = (ROOT / "examples" / "democracy.txt").read_text()


def democracy():
    with (ROOT / "examples" / "democracy.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    return dict(zip(header, np.array(rows, dtype=float).T, strict=True))


def items(random, factors, count=3, error=0.6):
    """Indicators named after each factor, with loadings LOADINGS and intercepts 0, 1, 2 and so on."""
    return {
        f"{name.lower()}{i + 1}": i + loading * values + error * random.normal(size=len(values))
        for name, values in factors.items()
        for i, loading in enumerate(np.resize(LOADINGS, count))
    }


def three_factors(n, seed=0, product=0.0, count=3):
    """B = 0.5 A + z and C = 0.3 A + 0.4 B + product A B + z, with a covariate x that affects nothing."""
    random = np.random.default_rng(seed)
    a = random.normal(size=n)
    b = 0.5 * a + 0.8 * random.normal(size=n)
    c = 0.3 * a + 0.4 * b + product * a * b + 0.7 * random.normal(size=n)
    return items(random, {"A": a, "B": b, "C": c}, count) | {"x": random.normal(size=n)}


def name_of(row):
    return f"{row.lhs} {row.op} {row.rhs}".strip()


def by_name(result, field="est", group=None):
    """Rows without a value are left out."""
    return {
        name_of(p): v for p in result.parameters if p.group == group and (v := getattr(p, field)) is not None
    }


def row(result, name, group=None):
    (found,) = [p for p in result.parameters if name_of(p) == name and p.group == group]
    return found


def codes(result):
    return {notice.code for notice in result.warnings}


def estimates(model, data, field="est", **options):
    return by_name(directsem.fit(model, data, **{"se": "none", **options}), field)


def subset(data, rows):
    return {name: np.asarray(values)[rows] for name, values in data.items()}
