import json

import numpy as np
import polars as pl
import pytest
from tests.engine.samples import CURVED, LINEAR, ROOT, by_name, codes, row, three_factors

import directsem
from directsem import DirectSEMError

ANSWERS = json.loads((ROOT / "tests/lavaan/pooling.json").read_text())
PUPILS = pl.read_csv(ROOT / "tests/lavaan/data/plausible.csv")
VALUES = {"math": [f"PV{i}MATH" for i in range(1, 6)]}
FAY = {
    "weights": "w",
    "replicate_weights": {"columns": [f"r{i}" for i in range(1, 13)], "method": "fay", "rho": 0.5},
}


def stacked(sets, start=1):
    return pl.concat(
        pl.DataFrame(own).with_columns(pl.lit(i).alias(".imp")) for i, own in enumerate(sets, start)
    )


def imputations(data, count=4, rate=0.15, names=("a2", "b1", "c3")):
    """Proper ones, each from the regression in a resample of the complete rows."""
    random, columns = (
        np.random.default_rng(abs(hash(data["a1"][0]))),
        [name for name in data if name not in names and name != "x"],
    )
    design = np.column_stack([np.ones(len(data["a1"])), *(data[name] for name in columns)])
    gaps = {name: random.random(len(design)) < rate for name in names}
    for _ in range(count):
        own = dict(data)
        for name, lacking in gaps.items():
            rows = random.choice(np.flatnonzero(~lacking), (~lacking).sum())
            slopes, (squares,), *_ = np.linalg.lstsq(design[rows], data[name][rows])
            own[name] = np.where(
                lacking,
                design @ slopes + random.normal(size=len(design)) * (squares / len(rows)) ** 0.5,
                data[name],
            )
        yield own


@pytest.mark.parametrize(
    ("name", "options"), [("replicated", FAY), ("plain", {"estimator": "ml", "se": "standard"})]
)
def test_pooling_agrees_with_survey_and_mitools(name, options):
    result, theirs = directsem.fit("y ~ math + x", PUPILS, plausible_values=VALUES, **options), ANSWERS[name]
    assert result.imputations == 5
    for term in ("math", "x"):
        own, at = row(result, f"y ~ {term}"), term if name == "replicated" else f"y~{term}"
        assert (own.est, own.se) == pytest.approx((theirs["est"][at], theirs["se"][at]), abs=1e-5)
        # mitools leaves Barnard and Rubin's 1 + 1/m out of the observed-data part, which is worth up to λ/m.
        assert own.df == pytest.approx(theirs["df"][at], rel=0.04)
        assert own.fmi == pytest.approx(theirs["fmi"][at], abs=0.01)


@pytest.mark.parametrize(
    "options", [{}, {"estimator": "lms"}, {"estimator": "2sls", "intervals": "plain"}, {"group": "g"}]
)
def test_everything_is_pooled_by_rubins_rules(options):
    sets = list(imputations(three_factors(200, product=0.3) | {"g": np.arange(200) % 2}, 3))
    options |= {"probe": {"B": [0.0]}, "center": True}
    each = [directsem.fit(CURVED, own, **options) for own in sets]
    pooled = directsem.fit(
        CURVED,
        stacked([three_factors(200) | {"g": np.arange(200) % 2}, *sets], 0),
        imputation=".imp",
        **options,
    )
    assert pooled.n == 200
    for part, fields in (
        ("parameters", ("est", "se")),
        ("parameters", ("std", "std_se")),
        ("effects", ("est", "se")),
    ):
        est, se = (
            np.array([[getattr(p, field) for p in getattr(own, part)] for own in each], float)
            for field in fields
        )
        ours = np.array([[getattr(p, field) for p in getattr(pooled, part)] for field in fields], float)
        np.testing.assert_allclose(
            ours,
            [est.mean(axis=0), np.sqrt((se**2).mean(axis=0) + 4 / 3 * est.var(axis=0, ddof=1))],
            atol=1e-7,
        )
    assert pooled.probes[0].simple_slopes[0].df < 199
    assert all(0 < e.fmi < 1 for e in pooled.conditional_effects)
    assert pooled.factors[0].omega == pytest.approx(np.mean([own.factors[0].omega for own in each]))


def test_copies_of_one_data_set_give_its_own_result():
    data, model = three_factors(200), LINEAR.replace("A + B", "a*A + b*B")
    one = directsem.fit(model, data, wald=["a == b"])
    pooled = directsem.fit(model, stacked([data] * 3), imputation=".imp", wald=["a == b"])
    assert by_name(pooled, "se") == pytest.approx(by_name(one, "se"))
    assert (
        pooled.wald.statistic,
        pooled.fit.chi_square.statistic,
        pooled.fit.cfi,
        pooled.fit.srmr,
    ) == pytest.approx(
        (one.wald.statistic, one.fit.chi_square.statistic, one.fit.cfi, one.fit.srmr), rel=1e-5
    )


def test_the_pooled_test_of_fit_removes_what_imputing_adds():
    found = []
    for seed in range(25):
        sets = list(imputations(three_factors(300, seed), 5, 0.4, ["b2"]))
        single = directsem.fit(LINEAR, sets[0], estimator="ml", se="standard", cases=False)
        pooled = directsem.fit(LINEAR, stacked(sets), imputation=".imp", estimator="ml", se="standard")
        found.append([own.fit.chi_square.statistic for own in (single, pooled)])
    single, pooled = np.mean(found, axis=0)
    # On 24 degrees of freedom, the mean of 25 statistics has a standard error of 1.4.
    assert pooled == pytest.approx(24, abs=3.5)
    assert single > 28


def test_the_bootstrap_is_pooled_too():
    data = stacked(imputations(three_factors(200), 3))
    analytic, drawn = (
        directsem.fit(LINEAR, data, imputation=".imp", **own) for own in ({}, {"bootstrap": {"draws": 400}})
    )
    ours, theirs = row(drawn, "C ~ B"), row(analytic, "C ~ B")
    assert ours.est == theirs.est
    # 400 draws know an error to 3.5%, and an end of an interval to an eighth of it.
    assert ours.se == pytest.approx(theirs.se, rel=0.12)
    assert (ours.ci_lower, ours.ci_upper) == pytest.approx(
        (theirs.ci_lower, theirs.ci_upper), abs=0.5 * theirs.se
    )


def test_imputing_lowers_a_difference_test_as_it_lowers_the_wald_test():
    """The two are the same test only in large samples, and near the hypothesis."""
    complete, free = three_factors(6400), LINEAR.replace("A + B", "a*A + B")
    sets, path = list(imputations(complete, 8, 0.4)), row(directsem.fit(free, complete), "C ~ A")
    near = round(path.est + 2.5 * path.se, 3)

    def tests(data, **options):
        models = {"free": free, "fixed": LINEAR.replace("A + B", f"{near}*A + B")}
        difference = directsem.compare(models=models, data=data, se="standard", **options).steps[1].difference
        wald = directsem.fit(free, data, estimator="ml", se="standard", wald=[f"a == {near}"], **options).wald
        return difference.statistic, wald.statistic

    shares = np.divide(tests(stacked(sets), imputation=".imp"), np.mean([tests(own) for own in sets], axis=0))
    assert shares[0] == pytest.approx(shares[1], abs=0.03)
    assert shares[0] < 0.95


def test_imputations_combine_with_levels_ordinal_items_and_comparisons():
    pupils = pl.read_csv(ROOT / "tests/lavaan/data/schools_balanced.csv")
    model = "level: 1\nscore ~ x\nm ~ x\nm ~~ 0*score\nlevel: 2\nscore ~ z"
    values = {"score": ["y1", "y2", "y3"]}
    levels = directsem.fit(model, pupils, cluster="school", plausible_values=values, estimator="ml")
    each = [
        directsem.fit(model.replace("score", name), pupils, cluster="school", estimator="ml")
        for name in values["score"]
    ]
    assert levels.parameters[0].est == pytest.approx(np.mean([own.parameters[0].est for own in each]))
    assert levels.fit.levels[0].chi_square.df == 1
    data = stacked(imputations(three_factors(300), 3))
    ordinal = directsem.fit(
        LINEAR, data.with_columns(pl.col("a1") > 0), imputation=".imp", ordinal=["a1"], estimator="dwls"
    )
    assert ordinal.fit.chi_square.p > 0.01
    assert ordinal.fit.between_imputations > 0
    compared = directsem.compare(
        LINEAR, data, imputation=".imp", estimators=["croon", "ml"], bootstrap={"draws": 50}
    )
    assert all(d.se > 0 for p in compared.parameters if p.op == "~" for d in p.differences)


def test_a_data_set_that_fails_is_named():
    sets = list(imputations(three_factors(100), 3))
    sets[1]["c3"] = np.ones(100)
    with pytest.raises(DirectSEMError, match="Imputation 2: 'c3' is constant"):
        directsem.fit(LINEAR, stacked(sets), imputation=".imp")


def test_stacked_data_are_not_taken_as_one_sample():
    data = stacked(imputations(three_factors(100), 3), 0).rename({".imp": "Imputation_"})

    def fit(op):
        return directsem.fit(
            LINEAR, data, prepare={"filters": [{"column": "Imputation_", "op": op, "value": 1}]}
        )

    with pytest.raises(DirectSEMError, match='Add "imputation": "Imputation_"'):
        fit(">=")
    assert fit("==").n == 100


def test_one_plausible_value_alone_brings_the_line_to_add():
    (warning,) = [
        w for w in directsem.fit("y ~ PV1MATH + x", PUPILS).warnings if w.code == "one_plausible_value"
    ]
    line = json.loads("{" + warning.message.split("Add ")[1].removesuffix(".") + "}")
    result = directsem.fit("y ~ PV1MATH + x", PUPILS, **line)
    assert row(result, "y ~ PV1MATH").est == pytest.approx(ANSWERS["plain"]["est"]["y~math"], abs=1e-5)
    assert "one_plausible_value" not in codes(result)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"plausible_values": VALUES | {"x": ["r1", "r2"]}}, "same number of columns"),
        ({"plausible_values": {"math": ["PV1MATH", "PV9MATH"]}}, "'PV9MATH', which is not a column"),
        ({"plausible_values": VALUES | {"other": VALUES["math"]}}, "'other', which the model does not have"),
        ({"plausible_values": VALUES, "bollen_stine": {}}, "'bollen_stine' cannot"),
    ],
)
def test_what_cannot_be_pooled_is_refused_by_name(options, cause):
    with pytest.raises(DirectSEMError, match=cause):
        directsem.fit("y ~ math + x", PUPILS, **options)


def test_a_fault_in_the_first_data_set_is_named():
    sets = list(imputations(three_factors(100), 2))
    sets[0]["a2"] = np.ones(100)
    with pytest.raises(DirectSEMError, match="Imputation 1: 'a2' is constant"):
        directsem.fit(LINEAR, stacked(sets), imputation=".imp")
