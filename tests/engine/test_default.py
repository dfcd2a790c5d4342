"""The default estimator, and what every estimator's result shares."""

import json

import numpy as np
import polars as pl
import pytest
from tests.engine.samples import (
    CURVED,
    DEMOCRACY,
    ESTIMATORS,
    LINEAR,
    MEASUREMENT,
    ROOT,
    by_name,
    codes,
    democracy,
    row,
    three_factors,
)
from tests.reference_cases import SHARED, needs_shared

import directsem
from directsem import DirectSEMError

ITEMS = [f"{factor}{i}" for factor in "abc" for i in (1, 2, 3)]
WAVES = "A =~ a1 + l2*a2 + l3*a3\nB =~ b1 + l2*b2 + l3*b3\nA ~ 0*1\nB ~ NA*1\n"


def likert(data):
    return data | {name: np.digitize(data[name] - data[name].mean(), [-1, 0, 1]) for name in ITEMS}


def answer(name):
    return json.loads((ROOT / "tests" / "lavaan" / "answers" / f"{name}.json").read_text())


def public(name):
    return pl.read_csv(SHARED / "data" / f"{name}.csv", infer_schema_length=None, null_values=["NA", ""])


@pytest.mark.parametrize(
    ("model", "options", "name", "why"),
    [
        (LINEAR, {}, "croon", "default"),
        (CURVED, {}, "croon", "default"),
        (LINEAR, {"ordinal": ITEMS}, "croon", "default"),
        (LINEAR + "\nA =~ b2", {}, "ml", "b2"),
        (LINEAR + "\nA =~ b2", {"ordinal": ITEMS}, "dwls", "b2"),
        (LINEAR + " + x", {"ordinal": ITEMS}, "dwls", "covariates"),
        (MEASUREMENT + "B ~ a*A\na > 0", {}, "ml", "a > 0"),
        (CURVED + "\nA =~ c3", {}, "lms", "c3"),
        (LINEAR, {"instruments": "sums"}, "2sls", "instruments"),
        (LINEAR, {"ridge": {"penalty": 1}}, "ridge", "ridge"),
        (LINEAR, {"missing": "fiml"}, "ml", "fiml"),
    ],
)
def test_the_default_is_named_with_its_reason(model, options, name, why):
    data = three_factors(300)
    result = directsem.fit(model, likert(data) if "ordinal" in options else data, **options)
    assert result.estimator == result.options["estimator"] == name
    assert why in result.estimator_reason


def test_too_few_rows_for_ml_lead_to_ridge():
    result = directsem.fit(LINEAR + "\nA =~ b2", three_factors(9))
    assert (result.estimator, "too few rows" in result.estimator_reason) == ("ridge", True)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_fit_is_that_of_ml_under_every_estimator(estimator, gaps):
    data = three_factors(300)
    data["a2"][: 30 * gaps] = np.nan
    own, ml = (directsem.fit(LINEAR, data, estimator=name).fit for name in (estimator, "ml"))
    for index in ("cfi", "tli", "rmsea", "srmr", "aic", "scaling_factor"):
        assert getattr(own, index) == pytest.approx(getattr(ml, index), rel=1e-6), index
    assert own.chi_square.statistic == pytest.approx(ml.chi_square.statistic, rel=1e-6)
    assert own.browne.df == ml.chi_square.df


@pytest.mark.parametrize("estimator", ["croon", "mom", "ml"])
def test_equations_are_the_same_under_every_estimator(estimator):
    data = three_factors(80)
    own, two_stage = (directsem.fit(LINEAR, data, estimator=e, se="robust") for e in (estimator, "2sls"))
    assert len(own.equations) == 8
    for a, b in zip(own.equations, two_stage.equations, strict=True):
        numbers = [
            [
                *e.slopes,
                *e.slopes_se,
                e.intercept,
                e.sargan.p,
                e.robust_overidentification.p,
                e.first_stage[0].f,
            ]
            for e in (a, b)
        ]
        assert (a.instruments, numbers[0]) == (b.instruments, pytest.approx(numbers[1], rel=1e-5))


def test_holzinger_swineford_has_the_cfi_that_readers_know():
    known = answer("holzinger")
    assert directsem.fit(known["request"]["model"], ROOT / known["data"]).fit.cfi == pytest.approx(
        0.93, abs=0.005
    )


@needs_shared
@pytest.mark.parametrize("estimator", [None, "2sls"])
def test_every_estimate_of_bfi_lies_inside_its_own_interval(estimator):
    result = directsem.fit(answer("bfi")["request"]["model"], public("bfi"), estimator=estimator)
    for p in result.parameters:
        assert p.ci_lower <= p.est <= p.ci_upper, p
        assert not p.std_se or p.std_ci_lower <= p.std <= p.std_ci_upper, p


@needs_shared
@pytest.mark.parametrize("first", range(5))
def test_ml_finds_one_solution_of_bfi_whichever_item_comes_first(first):
    model = "\n".join(
        f"f{t} =~ " + " + ".join(f"{t}{(first + i) % 5 + 1}" for i in range(5)) for t in "ACENO"
    )
    fit = directsem.fit(model, public("bfi"), estimator="ml", missing="listwise", se="standard").fit
    assert fit.chi_square.statistic == pytest.approx(answer("bfi")["fit"]["chisq"], rel=1e-6)


@needs_shared
@pytest.mark.parametrize("estimator", [None, "ml"])
def test_the_order_of_items_moves_no_standardised_path_of_tpb_uk(estimator):
    def fitted(order):
        factors = ("ATT", "SN", "PBC", "INT", "BEH")
        lines = [f"{f} =~ " + " + ".join(f"{f.lower()}{i}" for i in order) for f in factors]
        model = "\n".join([*lines, "INT ~ ATT + SN + PBC", "BEH ~ INT + PBC"])
        result = directsem.fit(model, public("tpb_uk"), estimator=estimator)
        return [result.fit.cfi, *(p.std for p in result.parameters if p.op == "~")]

    for order in ("4321", "2413", "3142"):
        assert fitted(order) == pytest.approx(fitted("1234"), abs=1e-5)


@pytest.mark.parametrize("estimator", [None, "ml", *ESTIMATORS])
def test_a_factors_mean_draws_on_the_items_whose_intercepts_are_tied(estimator):
    """The factor rises by 0.5, and its marker drifts by another 0.5."""
    random = np.random.default_rng(0)
    first = random.normal(size=4000)
    factors = {"a": first, "b": 0.5 + 0.6 * first + 0.8 * random.normal(size=4000)}
    data = {
        f"{name}{i}": v + 0.6 * random.normal(size=4000) for name, v in factors.items() for i in (1, 2, 3)
    }
    data["b1"] += 0.5
    model = WAVES + "a2 ~ i2*1\nb2 ~ i2*1\na3 ~ i3*1\nb3 ~ i3*1"
    if estimator in ("mom", "croon"):
        model = model.replace("l2*", "").replace("l3*", "")
    result = directsem.fit(model, data, estimator=estimator)
    assert row(result, "B ~1").est == pytest.approx(0.5, abs=0.05)
    assert result.fit.chi_square.p > 0.001


def test_a_single_label_with_groups_is_refused_until_its_meaning_is_given():
    data, model = three_factors(300) | {"g": np.arange(300) % 2}, MEASUREMENT + "B ~ a*A"
    with pytest.raises(DirectSEMError, match="group_labels"):
        directsem.fit(model, data, group="g")
    tied, apart = (directsem.fit(model, data, group="g", group_labels=w) for w in ("equal", "separate"))
    spelt = directsem.fit(MEASUREMENT + "B ~ c(a, a)*A", data, group="g")
    paths = [[by_name(fit, group=g)["B ~ A"] for g in "01"] for fit in (tied, spelt, apart)]
    assert [*paths[0], *paths[1]] == pytest.approx([paths[0][0]] * 4)
    assert paths[2][0] != pytest.approx(paths[2][1])


def test_an_unidentified_model_names_its_parameters():
    with pytest.raises(DirectSEMError, match=r"not identified: .*'(a1 ~ b1|b1 ~ a1)'") as caught:
        directsem.fit("a1 ~ b1\nb1 ~ a1", three_factors(100))
    assert caught.value.code == "unidentified"


def test_a_direct_estimator_that_cannot_take_a_model_names_those_that_can():
    with pytest.raises(DirectSEMError, match="can fit this model: 'ml'"):
        directsem.fit(MEASUREMENT + "B ~ a*A\nC ~ b*B\na*b == 0.2", three_factors(100), estimator="2sls")


def test_a_fit_that_does_not_converge_gives_no_numbers():
    """With these correlations the likelihood rises for ever as one loading grows."""
    moments = {"names": ["x", "y", "z"], "n": 200, "covariance": [[1, 0.3, 0.3], [0.3, 1, 0], [0.3, 0, 1]]}
    with pytest.raises(DirectSEMError, match=r"'[a-z]+ (=~|~~) [a-z]'") as caught:
        directsem.fit("f =~ x + y + z", moments=moments, estimator="ml")
    assert caught.value.code in ("not_converged", "singular_information")


def test_hausmans_test_names_a_path_that_misfit_moves_and_the_misfit():
    data = three_factors(2000)
    assert directsem.fit(LINEAR, data).fit.hausman.p > 0.01
    data["b3"] = data["b3"] + 0.9 * (data["c1"] - data["c1"].mean())
    result = directsem.fit(LINEAR, data)
    assert result.fit.hausman.p < 0.001
    (message,) = [notice.message for notice in result.warnings if "Hausman" in notice.message]
    assert "'C ~ B'" in message
    assert "b3" in message


def test_sums_as_instruments_give_the_companion_alone():
    usual, alone = (directsem.fit(DEMOCRACY, democracy(), instruments=kind) for kind in ("all", "sums"))
    assert by_name(alone) == pytest.approx(by_name(usual, "est_debiased"))
    assert by_name(alone) != pytest.approx(by_name(usual))


@pytest.mark.parametrize("options", [{"estimator": "ml"}, {"estimator": "dwls", "ordinal": ITEMS}])
def test_bootstrap_errors_of_the_iterative_estimators_agree_with_the_sandwich(options):
    data = likert(three_factors(1500))
    sandwich, drawn = (directsem.fit(LINEAR, data, se=se, **options) for se in ("robust", "bootstrap"))
    assert by_name(drawn, "se") == pytest.approx(by_name(sandwich, "se"), rel=0.15)
    assert "failed_draws" not in codes(drawn)


def test_an_entrys_own_option_selects_its_estimator():
    entries = ["croon", {"name": "few", "instruments": "overid1"}]
    result = directsem.compare(LINEAR, three_factors(100), estimators=entries, se="none")
    assert result.fits["few"].estimator == "2sls"


def test_a_category_that_a_group_lacks_is_named():
    data = likert(three_factors(400)) | {"g": np.arange(400) % 2}
    data["b2"] = np.where(data["g"] == 1, np.minimum(data["b2"], 2), data["b2"])
    with pytest.raises(DirectSEMError, match="'b2' has no answer 3 in group '1'"):
        directsem.fit(LINEAR, data, estimator="dwls", ordinal=ITEMS, group="g")


def test_a_model_that_gives_only_an_items_scale_can_be_checked():
    assert directsem.check("f =~ a + b + c\na ~*~ 1*a").estimators == ["dwls"]


def test_centring_moves_only_the_thresholds_of_an_ordinal_outcome():
    data, model = likert(three_factors(400)) | {"w": np.arange(400) % 3}, "c1 ~ x + w + x:w"
    centred, raw = (directsem.fit(model, data, ordinal=["c1"], center=center) for center in (None, False))
    assert row(centred, "c1 ~ x:w").est == pytest.approx(row(raw, "c1 ~ x:w").est, abs=1e-6)


@pytest.mark.parametrize("estimator", ["croon", "mom", "2sls"])
@pytest.mark.parametrize("scaling", ["effects", "variance"])
def test_a_reversed_first_item_leaves_standardised_values_with_their_estimates_signs(estimator, scaling):
    data = three_factors(1000, count=4)
    data["a1"], model = -data["a1"], LINEAR.replace("a3", "a3 + a4")
    own, ml = (directsem.fit(model, data, estimator=name, scaling=scaling) for name in (estimator, "ml"))
    assert all(p.est * p.std > 0 for p in own.parameters if p.op in ("=~", "~"))
    paths = [[p.std for p in fit.parameters if p.op == "~"] for fit in (own, ml)]
    assert paths[0] == pytest.approx(paths[1], abs=0.04)


def test_a_factors_mean_with_ordinal_items_needs_tied_thresholds():
    with pytest.raises(DirectSEMError, match="not identified"):
        directsem.fit(LINEAR + "\nB ~ 1", likert(three_factors(300)), ordinal=ITEMS)


def test_an_ordinal_predictor_is_pointed_out():
    assert "ordinal_predictor" in codes(directsem.fit("x ~ a1", likert(three_factors(300)), ordinal=["a1"]))


def test_a_regression_through_the_origin_is_left_to_ml():
    assert directsem.fit("a2 ~ 0*1 + a1", three_factors(100)).estimator == "ml"


def test_a_fit_that_is_lost_to_a_far_origin_says_so():
    data = three_factors(300)
    result = directsem.fit(LINEAR + " + x", data | {"x": data["x"] + 1e6})
    assert any("Subtract" in notice.message for notice in result.warnings if notice.code == "no_overall_fit")


def test_a_variance_on_its_bound_is_proper_in_any_units():
    data = three_factors(300)
    data["a1"] = 1000 * (data["a2"] + data["a3"] + 0.05 * data["x"])
    result = directsem.fit(LINEAR + "\na1 ~~ lower(0)*a1", data)
    assert "active_bound" in codes(result)
    assert "improper_solution" not in codes(result)


@pytest.mark.parametrize("parameterization", ["delta", "theta"])
def test_a_study_of_dwls_knows_the_truth_in_its_units(parameterization):
    options = {"likert": {"categories": 4}, "ordinal": list("abc"), "parameterization": parameterization}
    study = directsem.simulate(
        "f =~ 1*a + .6*b + .8*c\nf ~ .8*x", n=[2000], replications=30, standardized=False, **options
    )
    assert study.estimators == ["dwls"]
    rows = [r for r in study.summary if r.op != "~~" or r.lhs in "fx"]
    assert [r.mean for r in rows] == pytest.approx([r.true for r in rows], rel=0.08)


def test_a_growth_factor_of_recoded_time_has_no_true_value():
    level = "i =~ 1*t1 + 1*t2 + 1*t3 + 1*t4\n"
    population = level + "s =~ 0*t1 + 1*t2 + 2*t3 + 3*t4\ni ~ 2*1\ns ~ .5*1\ns ~~ .2*s"
    options = {"model_type": "growth", "n": [200], "replications": 5, "standardized": False}
    for times, true in (("0*t1 + 1*t2 + 2*t3 + 3*t4", 0.2), ("-3*t1 + -2*t2 + -1*t3 + 0*t4", None)):
        study = directsem.simulate(population, model=f"{level}s =~ {times}", **options)
        assert [r.true for r in study.summary if r.lhs == r.rhs == "s"] == [pytest.approx(true)]
