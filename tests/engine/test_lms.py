import numpy as np
import pytest
from scipy import integrate, optimize, stats
from tests.engine.samples import CURVED, MEASUREMENT, by_name, codes, items, row, three_factors

import directsem
from directsem import DirectSEMError

MODEL = MEASUREMENT + "C ~ A + B + A:B"
ITEMS = [f"{factor}{i}" for factor in "abc" for i in (1, 2, 3)]


def lms(model, data, **options):
    return directsem.fit(model, data, estimator="lms", **options)


def bunched(data):
    return {name: np.digitize(stats.zscore(data[name]), [0.25, 0.85, 1.4]) * 1.0 for name in ITEMS}


def with_gaps(data, rate=0.08):
    random = np.random.default_rng(5)
    return {name: np.where(random.random(len(v)) < rate, np.nan, v) for name, v in data.items()}


def test_the_likelihood_with_gaps_is_the_integral_over_one_factor():
    """Given A the rest is normal, which is Klein and Moosbrugger's own route to the same number."""
    data = with_gaps(three_factors(80, product=0.4))
    result = lms(MODEL, data)
    est = by_name(result)
    loadings = np.array([[est.get(f"{f} =~ {item}", 0) for f in "ABC"] for item in ITEMS])
    values = np.array([data[item] - est[f"{item} ~1"] for item in ITEMS]).T

    def density(a):
        slope, on_a = est["C ~ B"] + est["C ~ A:B"] * a, est["A ~~ B"] / est["A ~~ A"]
        effects = loadings @ [[0, 0], [1, 0], [slope, 1]]
        mean = loadings @ [a, on_a * a, (est["C ~ A"] + slope * on_a) * a]
        covariance = effects * [est["B ~~ B"] - on_a * est["A ~~ B"], est["C ~~ C"]] @ effects.T
        covariance += np.diag([est[f"{item} ~~ {item}"] for item in ITEMS])
        present = ~np.isnan(values)
        rows = [
            stats.multivariate_normal.pdf(x[p], mean[p], covariance[p][:, p])
            for x, p in zip(values, present, strict=True)
        ]
        return np.array(rows) * stats.norm.pdf(a, scale=est["A ~~ A"] ** 0.5)

    grid = np.linspace(-5, 5, 51)
    exact = np.log(integrate.trapezoid([density(a) for a in grid], grid, axis=0)).sum()
    assert result.fit.log_likelihood == pytest.approx(exact, abs=1e-3)
    assert (result.n, result.rows.method, result.fit.quadrature.enough) == (80, "fiml", True)


def test_a_binary_outcome_of_observed_variables_is_a_probit_regression():
    random = np.random.default_rng(2)
    x, w = random.normal(size=(2, 300))
    data = {"x": x, "w": w, "y": 1.0 * (0.5 * x + 0.4 * x * w + random.normal(size=300) > 0.3)}
    design = np.array([x, w, x * w, -np.ones(300)]) * (2 * data["y"] - 1)
    best = optimize.minimize(lambda b: -stats.norm.logcdf(b @ design).sum(), np.zeros(4), tol=1e-10)
    result = lms("y ~ x + w + x:w", data, ordinal=["y"], center=False, parameterization="theta")
    est = by_name(result)
    assert [est[name] for name in ("y ~ x", "y ~ w", "y ~ x:w", "y | t1")] == pytest.approx(best.x, abs=1e-4)
    assert result.fit.log_likelihood == pytest.approx(-best.fun, abs=1e-5)


def test_products_of_observed_variables_are_least_squares():
    data = three_factors(200, product=0.3)
    model = "b1 ~ a1 + x + a1:x\nc1 ~ b1 + a1 + b1:a1 + a1:a1"
    assert by_name(lms(model, data)) == pytest.approx(by_name(directsem.fit(model, data)), abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [{}, {"group": "g"}, {"group": "g", "group_equal": ["loadings", "intercepts"]}, {"center": False}],
)
def test_an_endogenous_factor_is_centred_as_croon_centres_it(options):
    random = np.random.default_rng(3)
    x, g = random.normal(5, 1, 1000), np.arange(1000) % 2
    a = random.normal(size=1000) + g
    b = 0.4 * a + 0.5 * x + 0.3 * a * a + 0.8 * random.normal(size=1000)
    c = 0.3 * b + 0.3 * (b - 3) * (x - 5) + 0.5 * random.normal(size=1000)
    data = items(random, {"A": a, "B": b, "C": c}, error=0.3) | {"x": x, "g": g}
    model = MEASUREMENT + "B ~ A + x + A:A\nC ~ B + x + B:x\nA ~~ x"
    ours, theirs = lms(model, data, **options), directsem.fit(model, data, **options)
    for own, other in zip(ours.parameters, theirs.parameters, strict=True):
        if own.op == "~~" and own.lhs in ITEMS:
            continue
        # With items this good the two are nearly the same estimator. A wrong centre is many errors off.
        assert own.est == pytest.approx(other.est, abs=other.se + 1e-9), own
        assert own.std == pytest.approx(other.std, abs=0.03 + (other.std_se or 0)), own


def test_free_groups_are_separate_fits():
    data = three_factors(400, product=0.3) | {"g": np.arange(400) % 2}
    together = lms(MODEL, data, group="g")
    apart = [lms(MODEL, {name: values[g::2] for name, values in data.items()}) for g in (0, 1)]
    assert together.fit.likelihood_ratio.df == 2
    assert together.fit.log_likelihood == pytest.approx(sum(f.fit.log_likelihood for f in apart), abs=1e-3)
    for group, alone in zip(together.groups.n, apart, strict=True):
        for field in ("est", "se"):
            assert by_name(together, field, group)["C ~ A:B"] == pytest.approx(
                by_name(alone, field)["C ~ A:B"], rel=2e-3
            )


def test_weights_are_repeated_rows_and_clusters_of_copies_change_no_error():
    data, times = three_factors(150, product=0.3), np.arange(150) % 3 + 1
    copies = {name: np.repeat(values, times) for name, values in (data | {"id": np.arange(150)}).items()}
    weighted, clustered = lms(CURVED, data | {"w": times}, weights="w"), lms(CURVED, copies, cluster="id")
    for field in ("est", "se", "std", "std_se"):
        assert by_name(weighted, field) == pytest.approx(by_name(clustered, field), abs=2e-4)


def test_the_sandwich_agrees_with_the_jackknife():
    data = three_factors(300, product=0.3) | {"id": np.arange(300) // 5}
    sandwich, jackknife = (lms(CURVED, data, cluster="id", se=se) for se in ("robust", "jackknife"))
    for field in ("se", "std_se"):
        # Leaving out one of 60 clusters also counts its leverage.
        assert by_name(sandwich, field) == pytest.approx(by_name(jackknife, field), rel=0.15, abs=1e-6)


def test_the_likelihood_ratio_is_against_the_linear_model():
    data = three_factors(250, product=0.2)
    curved, linear = (
        lms(MODEL, data, se="standard"),
        directsem.fit(MODEL.removesuffix(" + A:B"), data, estimator="ml"),
    )
    gain = 2 * (curved.fit.log_likelihood - linear.fit.log_likelihood)
    assert curved.fit.likelihood_ratio.statistic == pytest.approx(gain)
    assert linear.fit.aic - curved.fit.aic == pytest.approx(gain - 2)


def test_skewed_factors_bring_a_warning():
    random = np.random.default_rng(4)
    a, b = random.exponential(size=(2, 1500)) ** 1.5
    data = items(random, {"A": a, "B": b + 0.5 * a, "C": 0.5 * a + random.normal(size=1500)}, error=2)
    assert "factors_not_normal" in codes(lms(MODEL + " + A:A", with_gaps(data, 0.1)))
    assert "factors_not_normal" not in codes(lms(MODEL, three_factors(400, product=0.3)))


def test_bunched_items_are_named_and_then_fitted_without_bias():
    continuous = three_factors(1500, product=0.3)
    data, truth = bunched(continuous), row(directsem.fit(MODEL, continuous), "C ~ A:B").std
    (warning,) = [w for w in directsem.fit(MODEL, data).warnings if w.code == "bunched_items"]
    assert '"ordinal": ["a1", "a2", "a3", "b1"' in warning.message
    result = directsem.fit(MODEL, with_gaps(data, 0.03), ordinal=ITEMS)
    product = row(result, "C ~ A:B")
    assert (result.estimator, result.n) == ("lms", 1500)
    assert product.std == pytest.approx(truth, abs=2 * product.std_se)
    assert "bunched_items" not in codes(result) | codes(directsem.fit(MODEL, continuous))


def test_ordinal_items_are_on_the_scales_of_dwls():
    data = bunched(three_factors(600)) | {"x": np.random.default_rng(9).normal(size=600)}
    for parameterization in ("delta", "theta"):
        options = {"ordinal": ITEMS[:6], "parameterization": parameterization}
        model = "A =~ a1 + a2 + a3\nB =~ b1 + b2 + b3\nB ~ A + x"
        ours, theirs = by_name(lms(model + " + A:x", data, **options)), directsem.fit(model, data, **options)
        for p in theirs.parameters:
            # The product is 0, so both estimate the same values from the same rows. A wrong scale is many
            # errors off.
            assert ours[f"{p.lhs} {p.op} {p.rhs}".strip()] == pytest.approx(p.est, abs=p.se + 1e-9), p


def test_a_second_order_factor_in_a_product_is_fitted_by_default():
    random = np.random.default_rng(6)
    g, w = random.normal(size=(2, 800))
    first = {name: g + 0.5 * random.normal(size=800) for name in "ABD"}
    data = items(random, first | {"W": w, "C": 0.3 * g + 0.3 * g * w + random.normal(size=800)})
    model = MEASUREMENT + "D =~ d1 + d2 + d3\nW =~ w1 + w2 + w3\nG =~ A + B + D\nC ~ G + W + G:W"
    result = directsem.fit(model, data)
    product = row(result, "C ~ G:W")
    assert result.estimator == "lms"
    assert product.est == pytest.approx(0.3, abs=2.5 * product.se)


def test_by_default_a_model_with_products_keeps_rows_with_gaps():
    result = directsem.fit(MODEL, with_gaps(three_factors(300, product=0.3), 0.06))
    assert (result.estimator, result.rows.method) == ("croon", "available")
    assert result.n >= 298
    assert "completely at random" in result.rows.assumption


def test_a_row_without_an_observed_moderator_is_left_out_and_has_no_score():
    data = three_factors(200)
    data["x"][[4, 9]] = data["a1"][0] = np.nan
    result = lms(MEASUREMENT + "C ~ A + B + x + A:x", data)
    assert result.rows.dropped == {"missing cells": 2}
    assert np.flatnonzero(np.isnan(result.scores()["A"].to_numpy())).tolist() == [4, 9]


SEVEN = (
    "".join(f"F{i} =~ f{i}a + f{i}b\n" for i in range(7))
    + "y ~ "
    + " + ".join(f"F{i} + F{i}:F{i}" for i in range(7))
)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (SEVEN, "7 dimensions"),
        (MEASUREMENT, "needs a product"),
        (MODEL + "\nA ~ C", "feedback loop"),
        (MODEL + "\nC ~ lower(0)*A", "not a linear equality"),
        (MEASUREMENT + "B ~ A + A:A\nC ~ B + B:A", "'C ~ A' must be free"),
        (MODEL + "\na1 ~~ 0*a1", "fixed at 0"),
    ],
)
def test_what_it_cannot_fit_is_refused_by_name(model, cause):
    assert cause in directsem.check(model).refusals["lms"]


def test_too_many_dimensions_point_to_croon():
    random = np.random.default_rng(0)
    data = {name: random.normal(size=60) for name in directsem.check(SEVEN).observed}
    with pytest.raises(DirectSEMError, match=r"7 dimensions.*'croon'"):
        lms(SEVEN, data)


def test_a_study_fits_each_sample_as_a_single_fit_would():
    population = "A =~ .8*a1 + .8*a2 + .8*a3\nC =~ .8*c1 + .8*c2 + .8*c3\nC ~ .3*A + .2*A:A"
    for options in ({}, {"likert": {"categories": 4}, "ordinal": ["a1", "a2", "a3", "c1", "c2", "c3"]}):
        study = directsem.simulate(
            population, standardized=True, n=[400], replications=12, estimator="lms", **options
        )
        (square,) = [r for r in study.summary if r.rhs == "A:A"]
        assert square.failed == 0
        # Four standard errors of a mean of 12, for an SD of 0.05.
        assert square.bias == pytest.approx(0, abs=0.06)
        assert square.coverage >= 0.75


def test_a_moderator_that_correlates_with_the_factor_leaves_the_paths_unbiased():
    random = np.random.default_rng(5)
    factor, own, *errors = random.normal(size=(5, 3000))
    data = {f"a{i}": factor + 0.9 * error for i, error in enumerate(errors, 1)} | {
        "z": 0.6 * factor + 0.8 * own
    }
    data["y"] = 0.5 * factor + 0.2 * factor * data["z"] + random.normal(0, 0.7, 3000)
    result = directsem.fit("A =~ a1 + a2 + a3\ny ~ A + z + A:z", data, estimator="lms")
    path = row(result, "y ~ z")
    assert abs(path.est) < 2.5 * path.se
    assert row(result, "A ~~ z").std == pytest.approx(0.6, abs=0.04)
    study = directsem.simulate(result, n=[200], replications=2)
    assert study.estimators == ["lms"]
    assert [v.std for v in study.population_values if {v.lhs, v.rhs} == {"A", "z"}] == pytest.approx(
        [0.6], abs=0.04
    )


@pytest.mark.parametrize("treated", [300, 200])
def test_ordinal_items_with_a_binary_moderator_have_a_test_of_fit(treated):
    data = bunched(three_factors(600)) | {"t": 1.0 * (np.arange(600) < treated)}
    model = "A =~ a1 + a2 + a3\nB =~ b1 + b2 + b3\nB ~ A + t + A:t"
    test = directsem.fit(model, data, ordinal=ITEMS[:6]).fit.chi_square
    assert test.df == 12 and test.p > 0.001


def test_gaps_that_depend_on_an_answer_select_full_information():
    data, chance = three_factors(1000, product=0.3), np.random.default_rng(2).random(1000)
    at_random = data | {"c2": np.where(chance < 0.3, np.nan, data["c2"])}
    dependent = data | {"c2": np.where(chance < 0.55 * (data["c1"] > 0), np.nan, data["c2"])}
    assert directsem.fit(MODEL, at_random).estimator == "croon"
    result = directsem.fit(MODEL, dependent)
    assert (result.estimator, result.rows.method, result.n) == ("lms", "fiml", 1000)
    assert "'c2' is missing depends on 'c1'" in result.estimator_reason
    assert "gaps_not_random" in codes(directsem.fit(MODEL, dependent, estimator="croon"))


def test_a_product_of_factors_fixed_at_zero_is_the_linear_model():
    data, linear = three_factors(300, product=0.5), MEASUREMENT + "C ~ A + B\nA ~~ 0*B"
    null = directsem.fit(linear + "\nC ~ 0*A:B", data)
    assert null.suggestions and null.fit.chi_square == directsem.fit(linear, data).fit.chi_square
