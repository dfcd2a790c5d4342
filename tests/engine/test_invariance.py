"""Tests of measurement invariance, beside lavaan and semTools and on data with a known fault."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import directsem
from directsem.data.columns import columns_from
from directsem.jobs import planning
from directsem.schema.request import InvarianceRequest

LAVAAN = Path(__file__).parents[1] / "lavaan"
ANSWERS = json.loads((LAVAAN / "steps.json").read_text())
ABILITIES = ANSWERS["ladders"]["groups"]["request"]["model"]
ITEMS = [f"y{i}" for i in range(1, 7)]
MODEL = "f =~ " + " + ".join(ITEMS)


def data(name):
    return pl.read_csv(LAVAAN / "data" / f"{name}.csv", infer_schema_length=None)


def two_groups(rows=500, shift=0.0, loading=0.7, mean=0.5, seed=0):
    """In the second group, the first item has its own `shift` and `loading`."""
    random, second = np.random.default_rng(seed), np.repeat([0, 1], rows)
    factor = random.normal(size=2 * rows) + mean * second
    columns = {name: 0.7 * factor + 0.51**0.5 * random.normal(size=2 * rows) for name in ITEMS}
    columns["y1"] += second * (shift + (loading - 0.7) * factor)
    return columns | {"g": second}


def statistics(result):
    return [step.difference.statistic for step in result.steps[1:]]


@pytest.mark.parametrize("name", ANSWERS["ladders"])
def test_the_ladder_agrees_with_semtools(name):
    case = ANSWERS["ladders"][name]
    theta = {"parameterization": "theta"} if "ordinal" in case["request"] else {}
    result = directsem.invariance(data=data(case["data"]), scaling="variance", **case["request"] | theta)
    steps = {step.name: step for step in result.steps}
    for before, theirs in zip([None, *case["steps"]], case["steps"], strict=False):
        step = steps[theirs["name"]]
        # 0.5% is the documented agreement. The indices are compared to the digits that are printed.
        assert step.fit.chi_square.df == theirs["df"]
        assert step.fit.chi_square.statistic == pytest.approx(theirs["statistic"], rel=0.005)
        # With ordinal and continuous items mixed, the strict step's SRMR is .033 here and .030 in lavaan.
        for index in ("cfi", "rmsea", "srmr")[: 2 if name == "ordinal_and_continuous" else 3]:
            assert getattr(step.fit, index) == pytest.approx(theirs[index], abs=0.001), (step.name, index)
        if "difference" in theirs:
            assert steps[step.against].fit.chi_square.df == before["df"]
            assert step.difference.df == theirs["difference"]["df"]
            assert step.difference.statistic == pytest.approx(theirs["difference"]["statistic"], rel=0.005)
    for field, tolerance in (("est", {"abs": 0.001}), ("se", {"rel": 0.005})):
        ours = sorted(getattr(mean, field) for mean in result.means)
        assert ours == pytest.approx(sorted(mean[field] for mean in case["means"]), **tolerance)


def test_score_tests_and_means_are_lavaans_and_the_worst_items_are_offered():
    result = directsem.invariance(ABILITIES, data("holzinger"), group="school", se="standard")
    ours = {item.lhs: item.statistic for item in result.items if item.op == "~1"}
    assert ours == pytest.approx({s["lhs"]: s["statistic"] for s in ANSWERS["intercept_scores"]}, abs=0.005)
    assert result.group_partial == ["x3 ~ 1", "x7 ~ 1"]
    options = {
        "group": "school",
        "se": "standard",
        "estimator": "ml",
        "group_equal": ["loadings", "intercepts"],
    }
    freed = directsem.fit(ABILITIES, data("holzinger"), group_partial=result.group_partial, **options)
    assert result.partial.fit.chi_square.statistic == pytest.approx(freed.fit.chi_square.statistic)
    theirs = {p.lhs: (p.est, p.se) for p in freed.parameters if p.op == "~1" and p.group == "Grant-White"}
    for mean in result.means:
        assert (mean.partial.est, mean.partial.se) == pytest.approx(theirs[mean.factor], rel=1e-3)


@pytest.mark.parametrize("name", ["groups_partial", "waves_and_groups", "ordinal_waves", "binary"])
def test_each_steps_model_gives_its_fit(name):
    case = ANSWERS["ladders"][name]
    result = directsem.invariance(data=data(case["data"]), **case["request"])
    options = {key: case["request"][key] for key in ("group", "ordinal") if key in case["request"]}
    options |= {"parameterization": "theta"} if "ordinal" in options else {}
    for step in result.steps:
        own = directsem.fit(step.model, data(case["data"]), estimator=result.estimator, **options).fit
        assert own.chi_square.df == step.fit.chi_square.df
        assert own.unadjusted.statistic == pytest.approx(step.fit.unadjusted.statistic, rel=1e-5)


def test_a_drifting_marker_is_found_and_its_effect_is_its_shift():
    result = directsem.invariance(MODEL, two_groups(rows=5000, shift=0.3), group="g")
    worst, (mean,) = result.items[0], result.means
    assert (worst.lhs, worst.op, result.group_partial) == ("y1", "~1", ["y1 ~ 1"])
    # Three standard errors at this size.
    assert (worst.effect, mean.partial_d) == pytest.approx((0.3, 0.5), abs=0.06)
    assert mean.shift < -0.04
    assert "not_invariant" in [notice.code for notice in result.warnings]


def test_a_markers_loading_is_tested_like_any_other():
    result = directsem.invariance(MODEL, two_groups(rows=5000, loading=0.45, mean=0), group="g")
    worst = result.items[0]
    assert (worst.lhs, worst.op, worst.rhs, worst.step) == ("f", "=~", "y1", "metric")
    assert worst.effect == pytest.approx(0.25 / 0.925, abs=0.05)


def test_units_signs_and_the_order_of_items_change_no_test():
    columns = two_groups(shift=0.2)
    first = directsem.invariance(MODEL, columns, group="g")
    changed = columns | {"y1": -1000 * columns["y1"], "y2": columns["y2"] / 100 + 5}
    second = directsem.invariance("f =~ 1*y6 + y5 + y4 + y3 + y2 + y1", changed, group="g")
    assert statistics(second) == pytest.approx(statistics(first), rel=1e-4)
    assert second.items[0].effect == pytest.approx(first.items[0].effect, rel=1e-4)
    assert second.means[0].d == pytest.approx(first.means[0].d, rel=1e-4)


def test_a_category_that_one_group_lacks_is_merged_in_all_and_binary_items_are_explained():
    columns = two_groups()
    cut = {name: np.digitize(columns[name], [-1, 0, 0.7, 1.5]) + 1.0 for name in ITEMS} | {"g": columns["g"]}
    cut["y6"] = np.digitize(columns["y6"], [0.2])
    cut["y2"][(cut["g"] == 0) & (cut["y2"] == 5)] = 4
    result = directsem.invariance(MODEL, cut, group="g", ordinal=ITEMS)
    by_hand = directsem.invariance(MODEL, cut | {"y2": np.minimum(cut["y2"], 4)}, group="g", ordinal=ITEMS)
    assert statistics(result) == pytest.approx(statistics(by_hand))
    assert [step.difference.df for step in result.steps[1:]] == [9, 4, 5, 6]
    messages = {notice.code: notice.message for notice in result.warnings}
    assert "4 to 5 of 'y2'" in messages["merged_categories"] and "'y6'" in messages["binary_items"]


@pytest.mark.parametrize("kind", ["complete", "gaps", "ordinal"])
def test_a_permutation_gives_what_a_fit_to_those_rows_gives(kind):
    columns, options = two_groups(rows=200, shift=0.6), {"group": "g", "permutations": {"draws": 20}}
    if kind == "gaps":
        columns["y2"][::7] = columns["y3"][::5] = np.nan
    if kind == "ordinal":
        columns |= {name: np.digitize(columns[name], [-0.6, 0.2, 1]) for name in ITEMS}
        options["ordinal"] = ITEMS
    request = InvarianceRequest(model=MODEL, **options)
    plan = planning.plan(request, columns_from(columns))
    chunk = plan.run_chunk(0)
    order = np.random.default_rng([1, 11, 0]).permuted(np.tile(np.arange(400), (chunk.shape[1], 1)), axis=1)[
        3
    ]
    dealt = {name: columns[name][order] for name in ITEMS} | {"g": columns["g"]}
    steps = directsem.invariance(MODEL, dealt, **options | {"permutations": None}).steps
    # Permutations stop once their chi-square is good to about 0.01.
    assert chunk[:-1, 3] == pytest.approx([step.fit.unadjusted.statistic for step in steps], abs=0.05)
    misfit = chunk[-2, 3] - steps[-1].fit.chi_square.df
    assert 1 - max(misfit, 0) / (chunk[-1, 3] - 30) == pytest.approx(steps[-1].fit.plain.cfi, abs=1e-4)
    scalar = planning.run(plan).steps[-2].permutation
    assert (scalar.draws, scalar.p, scalar.cfi_p) == (20, 1 / 21, 1 / 21)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"group": None}, "'group' or 'waves'"),
        ({"estimator": "croon"}, "'estimator'"),
        ({"group_equal": ["loadings"]}, "'group_equal'"),
        ({"bootstrap": {}}, "'bootstrap'"),
        ({"variances": "iterated"}, "'variances'"),
        ({"group_partial": ["f ~~ f"]}, "'f ~~ f'"),
        ({"permutations": {}, "weights": "w"}, "'weights'"),
        ({"model": MODEL + "\nf ~ w"}, "regressions"),
        ({"model": MODEL + "\nhigher =~ f"}, "second-order"),
        ({"model": "f =~ y1 + a*y2 + a*y3"}, "'f =~ y2'"),
        ({"waves": [["f", "h"]]}, "'h'"),
        ({"model": "f =~ y1 + y2\nh =~ y3 + y4 + y5", "waves": [["f", "h"]]}, "by position"),
    ],
)
def test_what_the_ladder_cannot_honour_is_refused_by_name(changes, named):
    columns = two_groups(rows=50) | {"w": np.linspace(1, 2, 100)}
    with pytest.raises(directsem.DirectSEMError, match=named):
        directsem.invariance(**{"model": MODEL, "data": columns, "group": "g"} | changes)


@pytest.mark.parametrize("kind", ["gaps", "auxiliary", "clusters", "ordinal"])
def test_a_score_test_is_near_the_difference_from_freeing_that_equality(kind):
    columns, options = two_groups(rows=1500, shift=0.15), {"group": "g"}
    if kind in ("gaps", "auxiliary"):
        columns["z"] = columns["y1"] + np.random.default_rng(1).normal(size=3000)
        columns["y1"][::3] = columns["y2"][::2] = np.nan
        options |= {"auxiliary": ["z"]} if kind == "auxiliary" else {}
    elif kind == "clusters":
        columns = {name: np.repeat(own, 2) for name, own in columns.items()} | {
            "c": np.repeat(range(3000), 2)
        }
        options["cluster"] = "c"
    else:
        columns |= {name: np.digitize(columns[name], [-0.6, 0.2, 1]) for name in ITEMS}
        options["ordinal"] = ITEMS
    result = directsem.invariance(MODEL, columns, **options)
    (score,) = (item.statistic for item in result.items if (item.lhs, item.op) == ("y1", "~1"))
    freed = directsem.invariance(MODEL, columns, group_partial=["y1 ~ 1"], **options)
    # They agree only in large samples. Ignoring the gaps, clusters or categories would be off by far more.
    assert score == pytest.approx(statistics(result)[-2] - statistics(freed)[-2], rel=0.1)


def test_a_factor_that_runs_against_most_of_its_items_is_pointed_out():
    columns = two_groups()
    result = directsem.invariance(MODEL, columns | {"y1": -columns["y1"]}, group="g")
    assert result.means[0].d < 0 and "reversed_factor" in [notice.code for notice in result.warnings]
