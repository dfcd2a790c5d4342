"""Comparisons of models, Wald tests and simulated cut-offs."""

import re

import numpy as np
import pytest
from tests.engine.test_invariance import ABILITIES, ANSWERS, data

import directsem
from directsem.analyses.vuong import weighted_chi_square_p
from directsem.data.columns import columns_from
from directsem.jobs import planning
from directsem.schema.request import FitRequest

PATHS = ANSWERS["wald"]["robust"]["request"]["model"]
SHIFTED = "g =~ x1 + x2 + x3 + x9\nh =~ x4 + x5 + x6\nk =~ x7 + x8"


@pytest.mark.parametrize("name", ANSWERS["nested"])
def test_nesting_is_found_and_the_difference_is_lavaans(name):
    case = ANSWERS["nested"][name]
    # In reverse, one model has its variables in another order.
    models = case["request"]["models"]
    models = models | {"restricted": "\n".join(reversed(models["restricted"].splitlines()))}
    result = directsem.compare(data=data(case["data"]), **case["request"] | {"models": models})
    first, second = result.steps
    assert (first.name, second.against, result.pairs[0].relation) == ("general", "general", "nested")
    assert second.difference.df == case["difference"]["df"]
    assert second.difference.statistic == pytest.approx(case["difference"]["statistic"], rel=0.005)


def test_each_relation_between_models_is_told_apart():
    models = {
        "three": ABILITIES,
        "higher": ABILITIES + "\ng =~ visual + textual + speed",
        "shifted": SHIFTED,
        "short": "f =~ x1 + x2 + x3 + x4",
    }
    result = directsem.compare(models=models, data=data("holzinger"), estimator="ml")
    pairs = {(pair.first, pair.second): pair for pair in result.pairs}
    assert pairs["three", "higher"].relation == "equivalent"
    apart, other = pairs["short", "three"], pairs["three", "shifted"]
    assert (apart.relation, apart.aic_difference, apart.vuong) == ("different_variables", None, None)
    assert (other.relation, other.difference) == ("not_nested", None)
    assert other.aic_difference == pytest.approx(
        result.fits["shifted"].fit.aic - result.fits["three"].fit.aic
    )
    gaps = ANSWERS["likelihood_gaps"]
    assert other.vuong.z == pytest.approx(gaps["sum"] / gaps["sd"] / 301**0.5, rel=1e-3)
    assert set(result.table()["model"]) == set(models)


def test_reversed_paths_are_equivalent_although_their_predictors_differ():
    models = {"forward": "m ~ x\ny ~ m", "backward": "m ~ y\nx ~ m"}
    (pair,) = directsem.compare(models=models, data=data("paths")).pairs
    assert (pair.relation, pair.aic_difference) == ("equivalent", pytest.approx(0, abs=1e-6))


def test_models_that_differ_only_by_null_terms_are_not_nested_and_cannot_be_told_apart():
    random = np.random.default_rng(0)
    factor = random.normal(size=20_000)
    columns = {f"y{i}": factor + random.normal(size=len(factor)) for i in range(6)}
    base = "f =~ " + " + ".join(columns)
    models = {"a": f"{base}\ny0 ~~ y1\ny0 ~~ y2", "b": f"{base}\ny4 ~~ y5"}
    (pair,) = directsem.compare(models=models, data=columns).pairs
    assert pair.relation == "not_nested" and pair.vuong.distinguishable_p > 0.05


def test_the_tail_of_a_weighted_chi_square_is_that_of_simulated_ones():
    weights = np.array([2.0, 1.0, 0.3, 0.1])
    sums = np.random.default_rng(0).chisquare(1, (200_000, 4)) @ weights
    assert weighted_chi_square_p(np.quantile(sums, 0.95), weights) == pytest.approx(0.05, abs=0.004)


def test_all_models_get_the_rows_that_all_can_use_and_keep_their_own_draws():
    frame, models = data("survey_gaps"), {"a": "A =~ a1 + a2 + a3 + a4", "b": "A =~ a1 + a2 + a3 + b1"}
    options = {"estimator": "croon", "missing": "listwise", "bootstrap": {"draws": 20}}
    result = directsem.compare(models=models, data=frame, **options)
    common = frame.drop_nulls(["a1", "a2", "a3", "a4", "b1"])
    for name, model in models.items():
        own = result.fits[name]
        assert own.parameters == directsem.fit(model, common, **options).parameters
        assert own.rows.used + sum(own.rows.dropped.values()) == len(frame)
    assert "common_rows" in [notice.code for notice in result.warnings]


@pytest.mark.parametrize("name", ANSWERS["wald"])
def test_a_wald_test_is_lavaans(name):
    case = ANSWERS["wald"][name]
    test = directsem.fit(data=data(case["data"]), **case["request"]).wald
    assert (test.statistic, test.df) == (pytest.approx(case["statistic"], rel=0.005), case["df"])


@pytest.mark.parametrize("estimator", ["croon", "mom", "2sls", "ridge", "ml"])
def test_one_equality_is_the_squared_z_of_its_difference_under_every_estimator(estimator):
    options = {"bootstrap": {"draws": 50}} if estimator == "ridge" else {}
    model = PATHS + "\ngap := a - b"
    result = directsem.fit(model, data("survey"), estimator=estimator, wald=["a == b", "gap == 0"], **options)
    assert (result.wald.statistic, result.wald.df) == (
        pytest.approx(result.parameters[-1].z ** 2, rel=1e-4),
        1,
    )


def test_a_wald_test_follows_groups_and_designs():
    within = directsem.fit(PATHS, data("survey"), group="region", group_labels="separate", wald=["c == 0"])
    assert within.wald.statistic == pytest.approx(sum(p.z**2 for p in within.parameters if p.label == "c"))
    assert directsem.fit(PATHS, data("survey"), cluster="school", wald=["a == b", "c == 0"]).wald.df2 == 48
    assert "already" in directsem.fit(PATHS + "\na == b", data("survey"), wald=["a == b"]).wald.note


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"wald": ["a == d"]}, "'d'"),
        ({"wald": ["a > b"]}, "equalities"),
        ({"wald": ["a == b"], "se": "none"}, "'wald'"),
        ({"cutoffs": {}, "weights": "weight"}, "'cutoffs'"),
    ],
)
def test_a_test_that_cannot_be_made_is_refused_by_name(options, named):
    with pytest.raises(directsem.DirectSEMError, match=named):
        directsem.fit(PATHS, data("survey"), **options)


def test_a_comparison_names_the_model_at_fault_and_takes_one_kind_of_list():
    with pytest.raises(directsem.DirectSEMError, match=r"Model 'b'.*'x0'"):
        directsem.compare(models={"a": ABILITIES, "b": "f =~ x0 + x1 + x2"}, data=data("holzinger"))
    with pytest.raises(directsem.DirectSEMError, match="either 'models'"):
        directsem.compare(ABILITIES, data("holzinger"), models={"a": ABILITIES, "b": SHIFTED})


def test_cutoffs_follow_the_chi_square_for_a_true_model_and_grow_with_misfit():
    result = directsem.fit(ABILITIES, data("holzinger"), cutoffs={"draws": 1000})
    true, first, second = result.cutoffs.levels
    # The 95th percentile of a chi-square on 24 df is 36.4. This allows three Monte Carlo errors.
    assert true.rmsea == pytest.approx(((36.4 - 24) / 24 / 301) ** 0.5, abs=0.004)
    assert first.omitted == ["textual =~ 0.424*x2"] and len(second.omitted) == 2
    assert second.rmsea > true.rmsea and second.cfi < true.cfi and second.srmr > true.srmr
    assert "level 2 or more" in result.cutoffs.conclusion


def test_one_factor_gets_cutoffs_from_correlated_errors_also_from_moments():
    names = [f"y{i}" for i in range(6)]
    moments = {"names": names, "covariance": (0.5 + 0.5 * np.eye(6)).tolist(), "n": 1000}
    cutoffs = directsem.fit("f =~ " + " + ".join(names), moments=moments, cutoffs={"draws": 100}).cutoffs
    assert [len(level.omitted) for level in cutoffs.levels] == [0, 1, 2, 3]
    assert (np.diff([level.rmsea for level in cutoffs.levels]) > 0).all()
    assert "no more misfit" in cutoffs.conclusion


def test_where_the_usual_scaling_fails_a_difference_gets_one_that_is_always_positive(monkeypatch):
    case = ANSWERS["nested"]["groups"]
    monkeypatch.setattr("directsem.analyses.differences.difference_scaling", lambda *_: -1.0)
    test = directsem.compare(data=data(case["data"]), **case["request"]).steps[1].difference
    # Both estimate the same factor.
    assert test.statistic == pytest.approx(case["difference"]["statistic"], rel=0.1) and "(2000)" in test.note


def test_a_misspecified_population_is_the_model_with_just_the_omitted_terms():
    plan = planning.plan(FitRequest(model=ABILITIES, cutoffs={}), columns_from(data("holzinger")))
    population = plan.cutoffs._populations[-1]
    moments = {
        "names": [f"x{i}" for i in range(1, 10)],
        "covariance": population.covariance.tolist(),
        "n": 301,
    }
    added = [re.sub(r"[-\d.]+\*", "", term) for term in population.omitted]
    result = directsem.fit("\n".join([ABILITIES, *added]), moments=moments, estimator="ml")
    found = {f"{p.lhs} =~ {p.std:.3f}*{p.rhs}" for p in result.parameters if p.op == "=~"}
    assert result.fit.chi_square.statistic < 1e-6 and set(population.omitted) < found
