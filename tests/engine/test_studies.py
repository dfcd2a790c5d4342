import json

import numpy as np
import pytest
from scipy import stats
from tests.engine.samples import CURVED, LINEAR, ROOT, by_name, codes, name_of, three_factors

import directsem
from directsem import DirectSEMError
from directsem.jobs.planning import plan, run
from directsem.limits import DEFAULT_LIMITS
from directsem.schema.request import StudyRequest
from directsem.studies.replications import Replications

POLYNOMIAL = json.loads((ROOT / "examples" / "study_polynomial.json").read_text())
PATHS = ["C ~ A", "C ~ B", "C ~ A:A", "C ~ A:B", "C ~ B:B", "A ~~ B"]
PUBLISHED = {
    "croon": ([0.297, 0.404, 0.120, 0.148, 0.106, 0.299], [0.048, 0.047, 0.045, 0.063, 0.043, 0.052]),
    "mom": ([0.297, 0.403, 0.119, 0.146, 0.105, 0.300], [0.048, 0.047, 0.044, 0.062, 0.043, 0.052]),
    "lms": ([0.297, 0.402, 0.117, 0.147, 0.101, 0.299], [0.047, 0.045, 0.041, 0.059, 0.039, 0.052]),
}
TWO_FACTORS = "A =~ 0.8*a1 + 0.7*a2 + 0.6*a3\nB =~ 0.8*b1 + 0.7*b2 + 0.6*b3\nB ~ 0.4*A"


def rows(result, estimator=None):
    return {name_of(row): row for row in result.summary if estimator in (None, row.estimator)}


def test_the_polynomial_study_gives_the_published_table():
    result = directsem.simulate(**POLYNOMIAL)
    for estimator, (means, sds) in PUBLISHED.items():
        found = [rows(result, estimator)[name] for name in PATHS]
        assert [row.mean for row in found] == pytest.approx(means, abs=0.012)
        assert [row.sd for row in found] == pytest.approx(sds, abs=0.01)
        # Six coverages from 500 samples each know their mean to under a point.
        assert 0.925 < np.mean([row.coverage for row in found]) < 0.975


def test_bootstrap_intervals_cover_in_the_polynomial_study():
    """A small part of benchmarks/coverage.py; 100 samples know the mean coverage to about a point."""
    direct = ["croon", "mom"]
    result = directsem.simulate(
        **POLYNOMIAL | {"estimators": direct, "replications": 100, "bootstrap": {"draws": 300}}
    )
    for estimator in direct:
        assert 0.91 < np.mean([rows(result, estimator)[name].coverage for name in PATHS]) < 0.98


@pytest.mark.parametrize("name", ["study_small_sample", "study_small_sample_misspecified"])
def test_ridge_has_the_smallest_error_in_the_small_sample_study(name):
    request = json.loads((ROOT / "examples" / f"{name}.json").read_text()) | {"n": [5, 10, 20]}
    summary = [row for row in directsem.simulate(**request).summary if row.op == "~"]
    for n in (5, 10, 20):
        error = {
            e: sum(r.mse for r in summary if (r.n, r.estimator) == (n, e))
            for e in ("ridge", "2sls", "overid1")
        }
        assert min(error, key=error.get) == "ridge"


@pytest.mark.parametrize("shape", [None, {"skewness": -1.5}, {"skewness": 1, "kurtosis": 4}])
def test_a_standardised_population_has_unit_variances_and_its_stated_shape(shape):
    population = (
        "M ~ 0.4*x + 0.2*x:w\nY =~ 0.8*y1 + 0.7*y2\nY ~ 0.3*M + 0.15*M:w + 0.1*x:x\nx ~~ 0.3*w\nM =~ 0.9*m1 "
        "+ 0.8*m2"
    )
    request = StudyRequest(population=population, standardized=True, distribution=shape, n=[9])
    study = Replications(request, DEFAULT_LIMITS)
    values = dict(zip(study.names, study.data(600_000, slice(0, 1))[0], strict=True))
    # With 600,000 rows a variance is known to about 0.006, and the kurtosis of a heavy tail to about 0.15.
    assert [v.var() for v in values.values()] == pytest.approx([1] * 6, abs=0.025)
    assert [v.mean() for v in values.values()] == pytest.approx([0] * 6, abs=0.006)
    assert np.corrcoef(values["x"], values["w"])[0, 1] == pytest.approx(0.3, abs=0.006)
    skewness = (shape or {}).get("skewness", 0)
    assert stats.skew(values["x"]) == pytest.approx(skewness, abs=0.05)
    assert stats.kurtosis(values["x"]) == pytest.approx(
        (shape or {}).get("kurtosis", 1.5 * skewness**2), abs=0.4
    )


ITEMS = [f"{factor}{i}" for factor in "ab" for i in (1, 2, 3)]
GAPS, RARE_ENDS = {"missing_cells": {"rate": 0.15}}, {"likert": {"thresholds": [-2.2, -0.5, 0.5, 2.2]}}


@pytest.mark.parametrize(
    "method",
    [
        {"estimator": "2sls", "se": "standard"},
        {"estimator": "ridge", "se": "robust"},
        {"estimator": "mom", "se": "jackknife"},
        {"estimator": "croon", "se": "standard"},
    ],
    ids=lambda method: method["estimator"],
)
@pytest.mark.parametrize(
    ("made", "fitted", "covariate"),
    [
        (GAPS, {"missing": "two_stage"}, True),
        (GAPS, {"missing": "listwise"}, False),
        (GAPS, {"missing": "available"}, True),
        (RARE_ENDS, {"ordinal": ITEMS}, False),
        (RARE_ENDS | GAPS, {"ordinal": ITEMS[1:], "missing": "available"}, True),
    ],
    ids=["two-stage", "listwise", "available", "ordinal", "mixed"],
)
def test_a_batch_of_samples_with_gaps_or_categories_equals_single_fits(made, fitted, covariate, method):
    """Rare categories are empty in some samples, and the samples differ in size and in EM's steps."""
    population = TWO_FACTORS + " + 0.2*x" * covariate
    request = StudyRequest(
        population=population, standardized=True, n=[70], replications=9, **made | fitted | method
    )
    study = Replications(request, DEFAULT_LIMITS)
    assert study.cost(70)[1] >= 9
    with np.errstate(all="ignore"):
        est, se = np.split(study.run(70, slice(0, 9), 9)[:-1], 4)[:2]
    names = [f"{label['lhs']} {label['op']} {label['rhs']}" for label in study.labels()]
    for index, values in enumerate(study.data(70, slice(0, 9))):
        data = dict(zip(study.names, values, strict=True))
        fit = directsem.fit(study.table.syntax, data, **fitted | method)
        for found, field in ((est, "std"), (se, "std_se")):
            expected = [by_name(fit, field).get(name, np.nan) for name in names]
            # Analytic errors take numerical derivatives, with a step of 1e-6.
            np.testing.assert_allclose(found[:, index], expected, rtol=1e-4, atol=1e-6)
    assert np.isfinite(se).all(axis=0).any(), "No sample had errors to compare."


@pytest.mark.parametrize("estimator", ["2sls", "ridge", "mom", "croon"])
def test_a_batch_of_replications_equals_single_fits(estimator):
    request = StudyRequest(
        **POLYNOMIAL
        | {"estimators": [estimator], "replications": 40, "n": [120], "standardized": False, "se": "standard"}
    )
    result, study = run(plan(request)), Replications(request, DEFAULT_LIMITS)
    samples = [dict(zip(study.names, values, strict=True)) for values in study.data(120, slice(0, 40))]
    fits = [directsem.fit(result.model, data, estimator=estimator, se="standard") for data in samples]
    for name in ("A =~ a2", "C ~ A:B", "C ~~ C", "c2 ~1"):
        found = rows(result)[name]
        est, se, lower, upper, p = np.array(
            [[by_name(f, x)[name] for x in ("est", "se", "ci_lower", "ci_upper", "p")] for f in fits]
        ).T
        expected = (est.mean(), np.median(est), est.std(ddof=1), np.mean((est - found.true) ** 2), se.mean())
        assert (found.mean, found.median, found.sd, found.mse, found.mean_se) == pytest.approx(
            expected, rel=1e-4
        )
        assert (found.coverage, found.power) == (
            np.mean((lower < found.true) & (found.true < upper)),
            np.mean(p < 0.05),
        )
    assert found.improper == sum("improper_solution" in codes(fit) for fit in fits)


def test_truth_is_on_the_scale_of_the_analysis_model():
    population = TWO_FACTORS + " + 0.2*A:A\nA ~ 2*1\na2 ~ 1*1\nb3 ~ -1*1"
    model = "A =~ a2 + a1 + a3\nB =~ 2*b3 + b1 + b2\nB ~ k*A + A:A\ntwice := 2*k"
    for row in directsem.simulate(
        population, model=model, n=[20000], replications=20, standardized=False
    ).summary:
        assert abs(row.bias) < 4.5 * row.bias_mcse, name_of(row)


def test_a_finished_fit_can_be_the_population():
    fit = directsem.fit(CURVED, three_factors(300, product=0.3))
    result = directsem.simulate(fit, n=[5000], replications=30)
    assert {name: row.true for name, row in rows(result).items()} == pytest.approx(
        {name_of(p): p.est for p in fit.parameters if p.free}
    )
    assert all(abs(row.bias) < 4.5 * row.bias_mcse for row in result.summary)


def test_categories_attenuate_loadings_unless_items_are_ordinal():
    options = {"n": [600], "replications": 40, "standardized": True, "likert": {"categories": 3}}
    items = [f"{factor}{i}" for factor in "ab" for i in (1, 2, 3)]
    continuous, ordinal = (
        rows(directsem.simulate(TWO_FACTORS, ordinal=o, **options))["A =~ a1"] for o in ([], items)
    )
    assert continuous.bias < -0.06
    assert abs(ordinal.bias) < 0.025


def test_cells_missing_at_random_bias_only_listwise_deletion():
    options = {
        "n": [2000],
        "replications": 30,
        "standardized": True,
        "missing_cells": {"rate": 0.25, "depends_on": "b1"},
    }
    listwise, two_stage = (
        rows(directsem.simulate(TWO_FACTORS, missing=m, **options))["B =~ b1"] for m in ("listwise", "auto")
    )
    assert listwise.bias < -0.05
    assert abs(two_stage.bias) < 4 * two_stage.bias_mcse


def test_the_sample_size_for_a_power_is_that_of_the_textbook():
    """A correlation of 0.2 needs N = 193 for a power of 0.8 (Fisher's z)."""
    target = {"parameter": "y ~ x", "power": 0.8}
    (found,) = directsem.simulate(
        "y ~ 0.2*x", standardized=True, replications=2000, target=target
    ).sample_size
    assert found.n_lower < found.n < found.n_upper < found.n_lower + 20
    assert found.n == pytest.approx(193, abs=12)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"population": "A =~ 0.8*a1 + a2 + 0.7*a3"}, "needs a value for 'A =~ a2'"),
        ({"population": "y ~ 0.8*x + 0.8*z", "standardized": True}, "error variance of 'y'"),
        ({"population": "y ~ 0.1*x + 0.1*z\nx ~~ 1.2*z"}, "too large"),
        ({"model": LINEAR}, "'c1' is in the model"),
        ({"distribution": {"skewness": 3, "kurtosis": 1}}, "Raise the kurtosis"),
        ({"target": {"parameter": "B ~ C"}}, "not a free parameter"),
        ({"population": "y ~ 0*x", "target": {"parameter": "y ~ x"}}, "zero or so small"),
        ({"n": []}, "needs sample sizes"),
        ({"missing": "listwise"}, "no effect"),
        ({"ordinal": ["a1"]}, "likert"),
        ({"estimators": ["2sls", "mom"], "small_sample": True}, "applies to 'croon'"),
    ],
)
def test_a_study_that_cannot_run_is_refused_at_submission(options, words):
    with pytest.raises(DirectSEMError, match=words):
        plan(StudyRequest(**{"population": TWO_FACTORS, "n": [50], "standardized": False} | options))


def test_the_default_model_keeps_a_lone_indicators_error():
    result = directsem.simulate(
        "A =~ 1*a1\na1 ~~ 0.3*a1\ny ~ 0.5*A", n=[1000], replications=50, estimator="croon"
    )
    assert abs(rows(result)["y ~ A"].bias) < 4 * rows(result)["y ~ A"].bias_mcse < 0.03


def test_categories_fitted_as_numbers_are_pointed_out():
    options = {"n": [200], "replications": 2, "standardized": False, "likert": {"categories": 5}}
    assert "changed_scale" in codes(directsem.simulate(TWO_FACTORS, ordinal=["a1", "a2", "a3"], **options))


def test_a_study_of_a_fit_says_what_it_leaves_out_or_refuses():
    data = three_factors(300) | {"w": 1 + np.arange(300) % 2}
    result = directsem.simulate(directsem.fit(LINEAR, data, weights="w"), n=[50], replications=2)
    assert any("'weights'" in notice.message for notice in result.warnings)
    with pytest.raises(DirectSEMError, match="Add 'A ~~ x'"):
        directsem.simulate(directsem.fit(LINEAR + " + x", data | {"x": data["x"] + data["a1"]}), n=[50])
