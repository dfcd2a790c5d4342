import json

import numpy as np
import polars as pl
import pytest
from tests.engine.samples import ROOT, codes

import directsem
from directsem import DirectSEMError

ANSWERS = json.loads((ROOT / "tests/lavaan/levels.json").read_text())
FACTOR, COVARIATES, TIED = (
    ANSWERS[f"{name} unbalanced ML"]["model"] for name in ("factor", "covariates", "tied")
)


SPLIT = "level: 1\nf =~ y1 + y2 + y3\nlevel: 2\ng =~ y1 + y2 + y3\ng ~ z"


def schools(name="unbalanced"):
    return pl.read_csv(ROOT / f"tests/lavaan/data/schools_{name}.csv")


def fit(model, data=None, **options):
    return directsem.fit(model, schools() if data is None else data, cluster="school", **options)


def key(lhs, op, rhs, level, group):
    return lhs if op == ":=" else (op, *(sorted((lhs, rhs)) if op == "~~" else (lhs, rhs)), level, group)


def values(result, field="est"):
    return {key(p.lhs, p.op, p.rhs, p.level, p.group): getattr(p, field) for p in result.parameters}


@pytest.mark.parametrize("name", ANSWERS)
def test_two_level_ml_agrees_with_lavaan(name):
    case = ANSWERS[name]
    options = {"group": "sector"} if case["grouped"] else {}
    result = fit(
        case["model"],
        schools(case["data"]),
        estimator="ml",
        se="robust" if case["robust"] else "standard",
        **options,
    )
    theirs, (est, se, std) = case["parameters"], (values(result, field) for field in ("est", "se", "std"))
    groups = [str(g) for g in theirs["group"]] if case["grouped"] else [None] * len(theirs["lhs"])
    for index, name in enumerate(
        map(key, theirs["lhs"], theirs["op"], theirs["rhs"], theirs["level"], groups, strict=True)
    ):
        assert (est[name], std[name]) == pytest.approx(
            (theirs["est"][index], theirs["std.all"][index]), abs=1e-3
        ), name
        # lavaan fixes the moments of exogenous predictors.
        assert not theirs["se"][index] or se[name] == pytest.approx(theirs["se"][index], rel=0.01), name
    own, expected = result.fit, case["fit"]
    assert own.chi_square.df == expected["df"]
    assert (own.chi_square.statistic or 0) == pytest.approx(
        expected["chisq.scaled" if case["robust"] else "chisq"], rel=0.005, abs=1e-4
    )
    assert [level.srmr for level in own.levels] == pytest.approx(
        [expected["srmr_within"], expected["srmr_between"]], abs=1e-3
    )
    if case["fixed_x"]:
        assert (own.parameters, own.log_likelihood, own.bic) == pytest.approx(
            (expected["npar"], expected["logl"], expected["bic"]), abs=0.01
        )
    if case["fixed_x"] and expected["df"]:
        assert (own.plain.cfi, own.plain.rmsea) == pytest.approx(
            (expected["cfi"], expected["rmsea"]), abs=1e-3
        )
    for d in result.descriptives if not case["grouped"] else ():
        # For a variable at level 1 only, lavaan gives the model's 0, and we give the data's value.
        if d.name != "age":
            assert (d.icc or 0) == pytest.approx(case["icc"].get(d.name, 0), abs=1e-3)


@pytest.mark.parametrize(("estimator", "model"), [("ml", COVARIATES), ("croon", SPLIT)])
def test_the_sandwich_agrees_with_resampling_of_clusters(estimator, model):
    sandwich = values(fit(model, estimator=estimator, se="robust"), "se")
    # Leaving a cluster out also counts its leverage, and 400 draws know an error to 3.5%.
    assert values(fit(model, estimator=estimator, se="jackknife"), "se") == pytest.approx(sandwich, rel=0.1)
    assert values(fit(model, estimator=estimator, bootstrap={"draws": 400}), "se") == pytest.approx(
        sandwich, rel=0.15
    )


def test_croon_is_the_default_and_equals_ml_where_both_are_exact():
    """With clusters of one size and a saturated model, they differ only in the divisor J or J - 1."""
    data, model = schools("balanced"), "level: 1\nf =~ y1 + y2 + y3\nlevel: 2\ng =~ y1 + y2 + y3"
    default, ml = fit(model, data), fit(model, data, estimator="ml")
    assert (default.estimator, default.options["se"]) == ("croon", "standard")
    for own, other in zip(default.parameters, ml.parameters, strict=True):
        assert own.est == pytest.approx(other.est, abs=1e-4 if own.level == 1 else 0.015), own
    assert [(f.name, f.level) for f in default.factors] == [("f", 1), ("g", 2)]
    assert [f.omega for f in default.factors] == pytest.approx([f.omega for f in ml.factors], abs=0.005)
    assert {(r.name, r.level) for r in default.r2} == {
        (f"y{i}", level) for i in (1, 2, 3) for level in (1, 2)
    }


def test_croon_gives_the_intercepts_of_ml_beside_a_predictor_with_a_mean():
    ml = fit(SPLIT, estimator="ml")
    for own, other in zip(fit(SPLIT, estimator="croon").parameters, ml.parameters, strict=True):
        # Another origin for the intercepts would move them by about 4 errors.
        assert own.est == pytest.approx(other.est, abs=1.2 * other.se), own


def test_a_path_between_clusters_is_adjusted_for_a_predictor_of_level_1():
    """Private schools have richer pupils, and no effect of their own."""
    random, school = np.random.default_rng(0), np.repeat(np.arange(100), 12)
    ses = school % 2 + random.normal(size=1200)
    y = 0.5 * ses + random.normal(0, 0.3, 100)[school] + random.normal(size=1200)
    data, model = (
        {"school": school, "private": school % 2, "ses": ses, "y": y},
        "level: 1\ny ~ ses\nlevel: 2\ny ~ private",
    )
    result = fit(model, data)
    (path,) = (p for p in result.parameters if (p.op, p.level) == ("~", 2))
    assert path.ci_lower < 0 < path.ci_upper < 0.3
    assert "unsplit_variable" in codes(result)
    assert "unsplit_variable" not in codes(fit(COVARIATES))
    with pytest.raises(DirectSEMError, match="'ses' is not"):
        fit(model, data, estimator="croon")


def test_a_predictor_without_variance_between_clusters_selects_ml():
    random, school = np.random.default_rng(1), np.repeat(np.arange(60), 10)
    x = random.normal(size=600)
    x -= 0.3 * x.reshape(60, 10).mean(axis=1)[school]
    data = {"school": school, "x": x, "y": 0.4 * x + random.normal(size=60)[school] + random.normal(size=600)}
    result = fit("level: 1\ny ~ x\nlevel: 2\ny ~~ x", data)
    assert result.estimator == "ml" and "in 'x'" in result.estimator_reason


def test_gaps_select_ml_and_keep_their_rows():
    result = fit(FACTOR, schools("gaps"))
    assert (result.estimator, result.rows.method, result.n) == ("ml", "fiml", len(schools()))


def test_each_level_has_its_own_share_of_the_misfit():
    result = fit(TIED)
    within, between = (level.chi_square for level in result.fit.levels)
    assert (within.df, between.df) == (2, 6)
    assert within.statistic + between.statistic == pytest.approx(result.fit.chi_square.statistic)
    assert between.p < 0.001 < within.p
    assert "level_rejected" in codes(result)


def test_models_with_levels_are_compared_by_their_likelihoods():
    result = directsem.compare(
        models={"free": FACTOR, "tied": TIED}, data=schools(), cluster="school", se="standard"
    )
    free, tied = (ANSWERS[f"{name} unbalanced ML"]["fit"] for name in ("factor", "tied"))
    difference = result.steps[1].difference
    assert (difference.statistic, difference.df) == pytest.approx(
        (tied["chisq"] - free["chisq"], 4), rel=0.005
    )


def test_groups_can_be_held_equal_at_both_levels():
    free = fit(FACTOR, group="sector", estimator="ml")
    tied = fit(FACTOR, group="sector", group_equal=["loadings", "intercepts"], estimator="ml")
    assert tied.fit.chi_square.df - free.fit.chi_square.df == 6 + 3 == tied.groups.equality.df
    assert {d.level for d in free.groups.differences} == {1, 2}


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (FACTOR + "\nfb ~ age", {}, "'age' is only at level 2, but varies within the cluster '1'"),
        (FACTOR.replace("level: 2", "fw ~ z\nlevel: 2"), {}, "'z' is at level 1, but is constant"),
        (FACTOR + "\nlevel: 3\ny1 ~~ y2", {}, "Three levels"),
        (FACTOR + "\nfb ~ z + fb2:z", {}, "Products cannot"),
        (FACTOR + "\nfb ~ rv('s')*z", {}, "Random slopes"),
        ("level: 2\ny1 ~ z\nlevel: 1\ny1 ~ x", {}, "must come first"),
        ("level: 1\ny1 ~ x", {}, "level: 2"),
        (FACTOR, {"ordinal": ["y1"]}, "'ordinal' cannot"),
        (FACTOR, {"weights": "age"}, "'weights' cannot"),
        (FACTOR, {"cluster": None}, "'cluster'"),
        (FACTOR, {"estimator": "2sls"}, "takes no 'level:' blocks"),
        (FACTOR, {"cutoffs": {}}, "'cutoffs' cannot"),
    ],
)
def test_what_two_levels_cannot_take_is_refused_by_name(model, options, cause):
    with pytest.raises(DirectSEMError, match=cause):
        directsem.fit(model, schools(), **{"cluster": "school"} | options)


def test_the_order_of_rows_and_clusters_of_one_row_do_no_harm():
    data = schools("gaps").filter((pl.col("school") > 10) | pl.col("school").is_first_distinct())
    shuffled = data[np.random.default_rng(0).permutation(len(data))]
    assert values(fit(COVARIATES, shuffled)) == pytest.approx(values(fit(COVARIATES, data)), abs=1e-6)
