import numpy as np
import pytest
from scipy import optimize
from tests.engine.samples import (
    CURVED,
    ESTIMATORS,
    LINEAR,
    MEASUREMENT,
    by_name,
    codes,
    estimates,
    items,
    row,
    three_factors,
)

import directsem
from directsem import DirectSEMError
from directsem.data.columns import columns_from
from directsem.jobs.planning import plan
from directsem.objectives import one_factor as factor_analysis
from directsem.results.scores import factor_scores
from directsem.schema.request import FitRequest

N = 60_000
TERMS = {"A": 0.3, "B": -0.2, "w": 0.25, "A:B": 0.2, "A:A": 0.15, "B:w": -0.3, "A:B:w": 0.1}
CUBIC = {"A:A:A": 0.05, "A:A:B": -0.1}


def assert_recovers(result, true):
    """Within four standard errors, which must themselves be small enough to tell the terms apart."""
    for name, value in true.items():
        parameter = row(result, name)
        assert parameter.se < 0.03, name
        assert abs(parameter.est - value) < 4 * parameter.se, name


def polynomial_data(terms, skewed, seed=0):
    random = np.random.default_rng(seed)
    first, second = (random.gamma(4, size=(2, N)) - 4) / 2 if skewed else random.normal(size=(2, N))
    values = {"A": first, "B": 0.4 * first + 0.9 * second, "w": (random.random(N) < 0.3) - 0.3}
    outcome = sum(
        value * np.prod([values[name] for name in term.split(":")], axis=0) for term, value in terms.items()
    )
    outcome = 1 + outcome + 0.6 * random.normal(size=N)
    return items(random, {"A": values["A"] + 2, "B": values["B"] - 1, "C": outcome}) | {
        "w": values["w"] + 0.3
    }


@pytest.mark.parametrize("skewed", [False, True])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_accepted_term_is_recovered(estimator, skewed):
    terms = TERMS | (CUBIC if estimator in ("mom", "croon") else {})
    result = directsem.fit(
        MEASUREMENT + "A ~ 1\nB ~ 1\nC ~ 1 + " + " + ".join(terms),
        polynomial_data(terms, skewed),
        estimator=estimator,
        se="standard",
    )
    intercept = 1 - 2 * terms["A"] + terms["B"] - 0.3 * terms["w"]
    assert_recovers(
        result, {f"C ~ {term}": value for term, value in terms.items()} | {"C ~~ C": 0.36, "C ~1": intercept}
    )
    assert result.fit.scope == "measurement"
    assert result.fit.chi_square.p > 0.001 > result.fit.products.p


@pytest.mark.parametrize("estimator", ["mom", "croon"])
def test_assuming_normal_factors_is_right_only_when_they_are(estimator):
    terms = {"A": 0.3, "B": 0.2, "A:B": 0.2, "A:A": 0.15}
    model, options = (
        MEASUREMENT + "C ~ " + " + ".join(terms),
        {"estimator": estimator, "normal_factors": True},
    )
    assert_recovers(
        directsem.fit(model, polynomial_data(terms, False), **options),
        {f"C ~ {t}": v for t, v in terms.items()},
    )
    assert estimates(model, polynomial_data(terms, True), **options)["C ~ A:A"] > 0.25


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_moderated_mediation_with_an_observed_outcome_and_awkward_blocks(estimator):
    """A has correlated errors and a reversed item, and B has two items."""
    random = np.random.default_rng(1)
    a, w = random.normal(size=(2, N))
    b = 0.5 * a + 0.2 * w + 0.7 * random.normal(size=N)
    data = items(random, {"A": a, "B": b}, count=4) | {
        "w": w,
        "y": 0.1 * a + 0.4 * b + 0.3 * b * w + random.normal(size=N),
    }
    shared = 0.5 * random.normal(size=N)
    data |= {"a2": data["a2"] + shared, "a3": -data["a3"] - shared}
    model = "A =~ a1+a2+a3+a4\nB =~ b1+b2\na2 ~~ a3\nB ~ a*A + w\ny ~ A + B + w + m*w:B\nindex := a*m"
    true = {
        "A =~ a3": -1.2,
        "B =~ b2": 0.9,
        "a2 ~~ a3": -0.25,
        "B ~ A": 0.5,
        "y ~ w:B": 0.3,
        "y ~~ y": 1,
        "index := a*m": 0.15,
    }
    assert_recovers(directsem.fit(model, data, estimator=estimator, se="standard"), true)


@pytest.mark.parametrize("estimator", ["mom", "croon"])
def test_feedback_loops_use_instruments_among_the_factors(estimator):
    random = np.random.default_rng(2)
    a, x, shared, first, second = random.normal(size=(5, N))
    b, c = np.linalg.solve(
        [[1, -0.3], [-0.4, 1]],
        [0.7 * a + 0.5 * (shared + first), 0.8 * x + 0.2 * a * x + 0.5 * (shared + second)],
    )
    data, model = (
        items(random, {"A": a, "B": b, "C": c}) | {"x": x},
        MEASUREMENT + "B ~ A + C\nC ~ B + x + A:x\nB ~~ C",
    )
    true = {"B ~ C": 0.3, "C ~ B": 0.4, "C ~ A:x": 0.2, "B ~~ C": 0.25, "C ~~ C": 0.5}
    assert_recovers(directsem.fit(model, data, estimator=estimator, center=True), true)
    with pytest.raises(DirectSEMError, match="'B:x' is a product of a variable that may correlate"):
        directsem.fit(model + "\nC ~ B:x", data, estimator=estimator, center=True)


def test_a_lone_indicator_with_a_known_error_variance_is_corrected():
    result = directsem.fit("A =~ a1\na1 ~~ 0.36*a1\nb1 ~ A", three_factors(N), estimator="croon")
    assert_recovers(result, {"b1 ~ A": 0.5, "A ~~ A": 1})


@pytest.mark.parametrize(
    ("estimator", "extra", "words"),
    [
        ("mom", "A =~ b2", "cross-loading.*can fit this model: '2sls', 'ridge'"),
        ("croon", "a2 ~~ b2", "different factors.*'2sls'"),
        ("croon", "a2 ~~ 0.3*a2", "fixed or constrained.*'2sls'"),
        ("2sls", "C ~ A:A:A", "leak.*'mom', 'croon'"),
        ("ridge", "C ~ A:A:B", "leak.*'croon'"),
        ("2sls", "a1 ~~ b1", "correlated scaling indicators"),
    ],
)
def test_a_model_that_an_estimator_cannot_take_is_refused_at_submission(estimator, extra, words):
    with pytest.raises(DirectSEMError, match=words):
        plan(FitRequest(model=f"{CURVED}\n{extra}", estimator=estimator), columns_from(three_factors(50)))


@pytest.mark.parametrize(("size", "correlated"), [(3, ()), (4, ()), (6, ()), (5, ((1, 3),))])
def test_factor_analysis_finds_the_bounded_maximum_of_the_likelihood(size, correlated):
    random = np.random.default_rng(size)
    samples = random.normal(size=(25, 1, 30)) * np.array([6, 1.2, 1, 0.9, 0.8, 0.7])[
        :size, None
    ] + random.normal(size=(25, size, 30))
    matrices = np.array([np.corrcoef(sample) for sample in samples])
    with np.errstate(all="ignore"):
        loadings, boundary = factor_analysis.one_factor(
            matrices.transpose(1, 2, 0), correlated, np.ones((size, 1))
        )
    assert boundary.any()

    def discrepancy(point, matrix):
        implied = np.outer(point[:size], point[:size]) + np.diag(point[size : 2 * size])
        for (i, j), value in zip(correlated, point[2 * size :], strict=True):
            implied[[i, j], [j, i]] += value
        roots = np.linalg.eigvalsh(implied)
        return np.log(roots).sum() + np.trace(np.linalg.solve(implied, matrix)) if roots[0] > 0 else 1e3

    for matrix, found in zip(matrices, loadings.T, strict=True):
        start = [0.7] * size + [0.5] * size + [0] * len(correlated)
        bounds = [(0.1, 1.1)] * size + [(0, 1)] + [(0.02, 1)] * (size - 1) + [(-0.4, 0.4)] * len(correlated)
        best = optimize.minimize(discrepancy, start, args=(matrix,), bounds=bounds, jac="3-point", tol=1e-15)
        # The general optimiser, on numerical gradients, is the less exact of the two.
        assert np.abs(found) == pytest.approx(np.abs(best.x[:size]), abs=1e-4)


def test_an_improper_solution_is_returned_with_its_parameter_and_value():
    moments = {"names": ["p", "q", "r", "y"], "n": 100}
    moments["covariance"] = [[1, 0.8, 0.7, 0.5], [0.8, 1, 0.4, 0.2], [0.7, 0.4, 1, 0.2], [0.5, 0.2, 0.2, 1]]
    messages = {
        e: " ".join(
            w.message for w in directsem.fit("F =~ p+q+r\ny ~ F", moments=moments, estimator=e).warnings
        )
        for e in ("mom", "croon")
    }
    assert "the variance 'p ~~ p' is negative, -0.9" in messages["mom"]
    assert "the variance 'p ~~ p' is on its boundary" in messages["croon"]


def test_weights_from_unrelated_blocks_are_called_noise():
    random = np.random.default_rng(0)
    data = items(random, dict(zip("ABC", random.normal(size=(3, 300)), strict=True)))
    assert "weak_block" in codes(directsem.fit(MEASUREMENT, data, estimator="mom"))
    assert "weak_block" not in codes(directsem.fit(MEASUREMENT, three_factors(300), estimator="mom"))


@pytest.mark.parametrize("estimator", ["mom", "croon"])
def test_a_weak_scaling_indicator_cannot_flip_its_factor_between_draws(estimator):
    data = three_factors(150, count=4)
    data["a1"] = 0.1 * data["a1"] + data["x"]
    result = directsem.fit(CURVED.replace("a3", "a3 + a4"), data, estimator=estimator, se="bootstrap")
    assert row(result, "A =~ a1").std_ci_lower < 0
    assert min(abs(row(result, "A =~ a3").std_ci_lower), abs(row(result, "A =~ a3").std_ci_upper)) > 0.6


def test_simple_slopes_and_johnson_neyman_bounds_agree_with_definitions():
    data, model = three_factors(400, product=0.25), MEASUREMENT + "C ~ a*A + B + m*A:B\nhigh := a + 1.5*m"
    first = directsem.fit(model, data)
    (probe,) = first.probes
    center, sd = probe.center["B"], row(first, "B ~~ B").est ** 0.5
    assert center == pytest.approx(data["b1"].mean())
    assert [s.at["B"] for s in probe.simple_slopes] == pytest.approx([center - sd, center, center + sd])
    assert [region.slope for region in probe.regions] == ["negative", "not significant", "positive"]
    result = directsem.fit(model, data, probe={"B": [center + 1.5, *probe.johnson_neyman]})
    high, *bounds = result.probes[0].simple_slopes
    defined = row(result, "high := a+1.5*m")
    assert (high.est, high.se, high.ci_lower) == pytest.approx((defined.est, defined.se, defined.ci_lower))
    assert [slope.p for slope in bounds] == pytest.approx([0.05, 0.05])
    curve = result.probes[0].outcome_curves[0]
    assert np.diff(curve.y) / np.diff(curve.x) == pytest.approx(high.est)
    middle = probe.outcome_curves[1]
    expected = data["c1"].mean() - row(first, "C ~ A:B").est * row(first, "A ~~ B").est
    assert (middle.x[20], middle.y[20]) == pytest.approx((data["a1"].mean(), expected))
    assert middle.lower[20] < middle.y[20] < middle.upper[20]


def test_a_square_has_its_turning_point_and_a_binary_moderator_its_two_values():
    terms = {"A": 0.3, "w": 0.2, "A:A": 0.15, "A:w": 0.1}
    square, product = directsem.fit(
        MEASUREMENT + "C ~ " + " + ".join(terms), polynomial_data(terms, False)
    ).probes
    assert abs(square.turning_point.est - (2 - 0.3 / 0.3)) < 4 * square.turning_point.se < 0.1
    assert [slope.at for slope in product.simple_slopes] == [{"w": 0}, {"w": 1}]
    assert [slope.est for slope in product.simple_slopes] == pytest.approx([0.27, 0.37], abs=0.02)


@pytest.mark.parametrize("estimator", ["2sls", "mom", "croon"])
def test_scores_line_up_with_the_rows_received(estimator):
    data = three_factors(200) | {"g": np.arange(200) % 2}
    data["a2"][[3, 50]] = np.nan
    scores = factor_scores(
        directsem.fit(CURVED, data, estimator=estimator, group="g", missing="listwise"),
        CURVED,
        columns_from(data),
    )
    assert list(scores) == ["A", "B", "C"]
    assert np.flatnonzero(np.isnan(scores["B"])).tolist() == [3, 50]
    kept = ~np.isnan(scores["B"])
    assert np.corrcoef(scores["B"][kept], (data["b1"] + data["b2"] + data["b3"])[kept])[0, 1] > 0.97
    assert scores["B"][kept].mean() == pytest.approx(0, abs=1e-9)


def test_proxy_weights_and_quality_follow_their_definitions():
    data = three_factors(300)
    for estimator in ("mom", "croon"):
        result = directsem.fit(CURVED, data, estimator=estimator)
        factor, std = result.factors[0], by_name(result, "std")
        weights = np.array(factor.weights)
        assert weights @ np.corrcoef([data[name] for name in factor.indicators]) @ weights == pytest.approx(1)
        assert factor.quality == pytest.approx(weights @ [std[f"A =~ {name}"] for name in factor.indicators])


@pytest.mark.parametrize("model", [LINEAR, CURVED])
def test_the_small_sample_correction_keeps_solutions_proper_and_fades_with_n(model):
    small = [
        directsem.fit(model, three_factors(12, seed), estimator="croon", small_sample=s)
        for s in (False, True)
        for seed in range(30)
    ]
    improper = np.reshape(["improper_solution" in codes(fit) for fit in small], (2, 30)).sum(axis=1)
    assert improper[0] > 15
    assert improper[1] == 0
    data = three_factors(N)
    plain, corrected = (
        estimates(model, data, estimator="croon", small_sample=s) for s in (False, {"penalty": 4})
    )
    assert corrected == pytest.approx(plain, abs=2e-3)


def test_fullers_correction_takes_the_stated_share_of_the_error():
    """With one predictor the path is cov / (var of proxy - share * error), where the share is 1 - alpha / (N
    - 1).
    """
    data, model = three_factors(200), "A =~ a1\na1 ~~ 0.36*a1\nb1 ~ A"
    found = estimates(model, data, estimator="croon", small_sample={"alpha": 4, "penalty": 2})
    moments = np.cov(data["a1"], data["b1"], ddof=0)
    assert found["b1 ~ A"] == pytest.approx(
        moments[0, 1] / (moments[0, 0] - (1 - 4 / 199) * 0.36) / (1 + 2 / 199)
    )


@pytest.mark.parametrize("estimator", ["2sls", "croon"])
def test_each_level_of_a_text_moderator_has_its_own_slope(estimator):
    random = np.random.default_rng(0)
    z, level = random.normal(size=3000), random.choice(3, 3000, p=[0.3, 0.4, 0.3])
    data = {"z": z, "t": np.array(["a", "b", "c"])[level], "y": level * (z + 1) + random.normal(size=3000)}
    lines = [np.polyfit(z[level == k], data["y"][level == k], 1) for k in range(3)]
    for probe, k in zip(
        directsem.fit("y ~ z + t + z:t", data, estimator=estimator).probes, (0, 2), strict=True
    ):
        assert [slope.est for slope in probe.simple_slopes] == pytest.approx([lines[1][0], lines[k][0]])
        assert probe.outcome_curves[1].y == pytest.approx(np.polyval(lines[k], probe.outcome_curves[1].x))
        assert probe.johnson_neyman == []


def test_skewed_measurement_error_does_not_bias_a_square_under_2sls():
    random = np.random.default_rng(0)
    a = random.normal(size=N)
    data = {f"a{i}": a + 0.8 * (random.exponential(size=N) - 1) for i in (1, 2, 3)}
    data["y"] = 0.4 * a + 0.3 * a * a + 0.6 * random.normal(size=N)
    assert_recovers(
        directsem.fit("A =~ a1 + a2 + a3\ny ~ A + A:A", data, estimator="2sls"),
        {"y ~ A:A": 0.3, "y ~~ y": 0.36},
    )


def test_a_product_can_be_given_outside_instruments():
    z, w, u, e = np.random.default_rng(0).normal(size=(4, N))
    data = {"z": z, "w": w, "x": z + u, "y": 0.5 * (z + u) + 0.2 * (z + u) * w + u + e}
    result = directsem.fit(
        "y ~ x + w + x:w\ny ~~ x", data, estimator="2sls", instruments={"y": ["z", "w", "z:w"]}
    )
    assert_recovers(result, {"y ~ x": 0.5, "y ~ x:w": 0.2, "y ~~ x": 1})
