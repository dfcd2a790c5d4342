"""Answers from lavaan, MIIVsem and direct evaluations of the formulas, kept outside the repository."""

import csv
import json
import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(
    not (SHARED.is_dir() or os.environ.get("CI")), reason="the shared folder is absent, which fails in CI"
)

CASES = [
    "2sls_abilities",
    "2sls_abilities_second_order",
    "2sls_democracy",
    "2sls_equal_loadings",
    "2sls_missing",
    "2sls_nonrecursive",
    "2sls_ordinal",
    "2sls_union",
    "croon_pisa",
    "croon_slides",
    "lms_pisa",
    "lms_slides",
    "mom_pisa",
    "mom_slides",
    "ridge_democracy_20",
]


def _cell(text):
    try:
        return float(text) if text else None
    except ValueError:
        return text


def read_data(name, rows=None):
    with (SHARED / "data" / name).open(newline="") as file:
        header, *body = csv.reader(file)
    return {column: [_cell(row[index]) for row in body[:rows]] for index, column in enumerate(header)}


def _case(name):
    return json.loads((SHARED / "reference" / f"{name}.json").read_text())


def load(name):
    case = _case(name)
    return case["request"], read_data(case["data"], case.get("first_rows"))


def _key(row):
    names = (row["lhs"], row["rhs"])
    return (row["op"], *(sorted(names) if row["op"] == "~~" else names))


def _check_equations(name, expected, result):
    ours = {equation["dependent"]: equation for equation in result["equations"]}
    assert ours.keys() == {equation["dependent"] for equation in expected}
    for theirs in expected:
        own = ours[theirs["dependent"]]
        slopes = dict(zip(theirs["predictors"], theirs["slopes"], strict=True))
        assert dict(zip(own["predictors"], own["slopes"], strict=True)) == pytest.approx(slopes, abs=1e-6)
        if name.startswith("ridge"):
            assert own["ridge"]["penalty"] == theirs["penalty"]
            assert own["ridge"]["cv_error"] == pytest.approx(theirs["cv_error"], abs=1e-6)
            continue
        assert set(own["instruments"]) == set(theirs["instruments"])
        assert own["intercept"] == pytest.approx(theirs["intercept"], abs=1e-6)
        assert own["sargan"]["df"] == theirs["sargan_df"]
        assert own["sargan"]["statistic"] == pytest.approx(theirs["sargan"], abs=1e-6)


def check(name, result):
    """The tolerances are those that come with the reference answers."""
    case = _case(name)
    if "equations" in case:
        _check_equations(name, case["equations"], result)
    for field, value in case.get("fit", {}).items() if name.startswith("lms") else ():
        assert result["fit"][field] == pytest.approx(value, abs=0.01)
    ours = {_key(row): row for row in result["parameters"]}
    approximate = name in ("2sls_missing", "2sls_ordinal")
    iterated = result["options"].get("variances") == "iterated"
    for theirs in case.get("parameters", []):
        own = ours[_key(theirs)]
        if name.startswith("lms"):
            assert own["est"] == pytest.approx(theirs["est"], abs=1e-3), theirs
            assert own["se"] == pytest.approx(theirs["se"], rel=0.02), theirs
            continue
        if not name.startswith("2sls"):
            assert own["std"] == pytest.approx(theirs["std"], abs=1e-4), theirs
            continue
        if theirs["op"] != "~~":
            assert own["est"] == pytest.approx(theirs["est"], abs=1e-3 if approximate else 1e-6), theirs
            loose = approximate or name == "2sls_equal_loadings"
            assert own["se"] == pytest.approx(theirs["se"], **({"rel": 0.1} if loose else {"abs": 1e-6})), (
                theirs
            )
            assert own["std"] == pytest.approx(theirs["std"], abs=0.02), theirs
        if iterated:
            assert (own["est"], own["std"]) == pytest.approx((theirs["est"], theirs["std"]), abs=1e-4), theirs
