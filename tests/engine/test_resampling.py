import tracemalloc

import numpy as np
import pytest
from scipy import stats
from tests.engine.samples import (
    DEMOCRACY,
    LINEAR,
    by_name,
    codes,
    democracy,
    estimates,
    row,
    subset,
    three_factors,
)

import directsem
from directsem.data.columns import columns_from
from directsem.inference.uncertainty import Draws
from directsem.jobs.planning import plan, run
from directsem.moments.complete import Complete
from directsem.moments.design import Design
from directsem.schema.request import FitRequest


def job_and_draws(model, data, **options):
    job = plan(FitRequest(model=model, **options), columns_from(data))
    rows = np.vstack(list(job.draw_layout().rows(map(job.run_chunk, range(len(job.chunk_sizes))))))
    return run(job), dict(zip(job.draw_layout().positions, rows.T, strict=True))


@pytest.mark.parametrize("interval", ["percentile", "basic", "bca"])
def test_intervals_are_scipys_on_the_same_draws(interval):
    data = three_factors(40)
    options = {"intervals": "plain", "level": 0.9, "bootstrap": {"draws": 700, "interval": interval}}
    result, draws = job_and_draws("b1 ~ a1", data, **options)
    earlier = type("Earlier", (), {"bootstrap_distribution": draws["b1~a1"]})
    expected = stats.bootstrap(
        (data["a1"], data["b1"]),
        lambda x, y: np.polyfit(x, y, 1)[0],
        paired=True,
        vectorized=False,
        n_resamples=0,
        bootstrap_result=earlier,
        confidence_level=0.9,
        method=interval,
    )
    slope = row(result, "b1 ~ a1")
    assert (slope.ci_lower, slope.ci_upper) == pytest.approx(tuple(expected.confidence_interval))
    assert slope.se == pytest.approx(expected.standard_error)
    assert slope.sign_crossing == np.mean(draws["b1~a1"] <= 0)


def test_default_intervals_and_tests_come_from_the_companion():
    result, draws = job_and_draws(
        DEMOCRACY, democracy(), estimator="2sls", bootstrap={"draws": 500, "interval": "normal"}
    )
    path = row(result, "dem65 ~ dem60")
    assert path.se == pytest.approx(draws["dem65~dem60"].std(ddof=1))
    assert path.se_debiased == pytest.approx(draws["dem65~dem60 (debiased)"].std(ddof=1))
    assert path.z == pytest.approx(path.est_debiased / path.se_debiased)
    assert path.ci_upper == pytest.approx(path.est_debiased + stats.norm.ppf(0.975) * path.se_debiased)
    np.testing.assert_allclose(draws["indirect"], draws["dem60~ind60"] * draws["dem65~dem60"])


@pytest.mark.parametrize("estimator", ["2sls", "croon"])
def test_the_jackknife_leaves_out_each_row(estimator):
    data = three_factors(30)
    fits = [
        list(estimates(LINEAR, subset(data, np.arange(30) != i), estimator=estimator).values())
        for i in range(30)
    ]
    found = by_name(directsem.fit(LINEAR, data, estimator=estimator, se="jackknife"), "se")
    assert list(found.values()) == pytest.approx(np.std(fits, axis=0) * 29**0.5, abs=1e-8)


def test_the_jackknife_of_many_rows_leaves_out_sets():
    data = three_factors(12000)
    jackknife, robust = (by_name(directsem.fit(LINEAR, data, se=se), "se") for se in ("jackknife", "robust"))
    # 5,000 sets estimate an error to about 1%.
    assert jackknife == pytest.approx(robust, rel=0.05)


@pytest.mark.parametrize("n", [50_000, 300_001])
def test_every_row_is_equally_likely_to_be_drawn(n):
    counts = Design(n, np.zeros(n, dtype=int)).bootstrap(1, slice(0, 8))
    assert (counts.sum(axis=1) == n).all()
    # Counts are nearly Poisson with mean 1, so these are known to 0.005 or better.
    assert [counts[:, -5000:].mean(), counts[:, :5000].mean(), counts.var()] == pytest.approx(
        [1, 1, 1], abs=0.02
    )
    assert abs(np.corrcoef(counts[0], counts[1])[0, 1]) < 0.02


@pytest.mark.parametrize(
    ("n", "strata", "sums"),
    [(100, 1, [3326, 3253]), (100, 4, [2840, 2856]), (300_001, 1, [28469863805, 28467148626])],
)
def test_a_seed_picks_the_rows_that_it_picked_in_the_first_release(n, strata, sums):
    """People publish seeds. `sums` add up the numbers of the rows in the third and fourth draws."""
    counts = Design(n, np.arange(n) % strata, declared=strata > 1).bootstrap(1, slice(2, 4))
    assert ((counts > 0) @ np.arange(n)).tolist() == sums


@pytest.mark.parametrize("weighted", [False, True])
def test_leaving_out_few_of_many_rows_gives_the_moments_of_the_rest(weighted):
    random = np.random.default_rng(0)
    values, weights = random.normal(size=(1, 3, 4000)), random.uniform(0.5, 2, 4000) if weighted else None
    values[0, 2] = (np.arange(4000) == 70) - 1 / 4000
    for first in (0, 60):
        kept = (np.arange(4000) % 200 != np.arange(first, first + 20)[:, None]).astype(np.uint8)
        found = Complete(values, weights, unbiased=False).moments(kept).covariance
        for draw, rows in enumerate(kept > 0):
            expected = np.cov(values[0][:, rows], aweights=weights[rows] if weighted else None, bias=True)
            np.testing.assert_allclose(found[..., draw], expected, atol=1e-12)
    # Without its one rare row, a column must be exactly constant, for that is how the fit knows to fail.
    assert (found[2, 2] == 0).tolist() == [draw == 10 for draw in range(20)]


# One more array of floats along the rows would add 4 MB. The search for odd cases keeps figures for each row,
# which must take less than the rows themselves.
@pytest.mark.parametrize(("cases", "most"), [(False, 2e6), (True, 9 * 8 * 500_000)])
def test_memory_beyond_the_data_does_not_grow_with_rows(cases, most):
    def extra_bytes(n):
        data = three_factors(n)
        tracemalloc.start()
        directsem.fit(LINEAR, data, bootstrap={"draws": 200}, cases=cases)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - 9 * 8 * n

    assert extra_bytes(750_000) - extra_bytes(250_000) < most


def test_draws_are_exported_alike_however_a_release_cut_them():
    job = plan(
        FitRequest(model=LINEAR, bootstrap={"draws": 50, "interval": "bca"}), columns_from(three_factors(60))
    )
    draws, jackknife = map(job.run_chunk, range(len(job.chunk_sizes)))
    recut = [*np.array_split(draws, 3, axis=1), jackknife]
    whole, in_parts = (
        np.vstack(list(job.draw_layout().rows(chunks))) for chunks in ([draws, jackknife], recut)
    )
    assert len(whole) == 50
    np.testing.assert_array_equal(in_parts, whole)


def test_bca_counts_draws_on_a_bound_as_ties_whatever_their_rounding():
    def lower_end(bound):
        draws = np.r_[np.full(600, bound), np.linspace(0.5, 0.99, 400)]
        return Draws(np.ones((1, 1)), draws[None, None], None, "bca").summary(0.95).lower.item()

    assert lower_end(1 + 2e-16) == lower_end(1.0) == lower_end(1 - 2e-16) < 0.99


def test_failed_and_improper_draws_are_counted():
    data = three_factors(25) | {"rare": np.arange(25) < 2}
    result, draws = job_and_draws(LINEAR + " + rare", data, estimator="2sls", se="bootstrap")
    failed = np.isnan(draws["C~rare"])
    assert result.bootstrap.failed == {"constant_variable": failed.sum()}
    # Both rare rows are missed with probability (23/25)^25 = 0.124, give or take 0.010.
    assert 84 < failed.sum() < 164
    negative = np.any([draws[f"{name}~~{name}"] < 0 for name in data if name not in ("x", "rare")], axis=0)
    assert result.bootstrap.used == 1000 - failed.sum()
    assert result.bootstrap.improper == np.nansum(draws["(improper)"]) >= negative.sum() > 0
    assert "failed_draws" in codes(result)


def test_draws_depend_on_the_seed_alone_and_chunks_on_nothing_else():
    data = three_factors(60)
    few, many, other = (
        job_and_draws(LINEAR, data, bootstrap={"draws": d}, seed=s)[1]["B~A"]
        for d, s in ((300, 1), (9000, 1), (300, 2))
    )
    np.testing.assert_allclose(few, many[:300], rtol=1e-9)
    assert len(np.unique(many.round(12))) == 9000
    assert not np.isin(other, few).any()
    jobs = [plan(FitRequest(model=LINEAR, bootstrap={"draws": 9000}), columns_from(data)) for _ in range(2)]
    backwards = [jobs[0].run_chunk(i) for i in reversed(range(len(jobs[0].chunk_sizes)))]
    assert len(backwards) > 1
    assert jobs[0].finish(backwards[::-1]).model_dump_json() == run(jobs[1]).model_dump_json()


@pytest.mark.parametrize(("estimator", "se"), [("2sls", "standard"), ("ridge", "bootstrap")])
def test_default_intervals_cover_where_plain_ones_fail(estimator, se):
    """A small part of benchmarks/coverage.py.

    With 21 loadings in 100 samples, the mean is within about 2 points.
    """
    population = (
        "\n".join(f"{f} =~ " + " + ".join(f"0.7*{f}{i}" for i in range(8)) for f in "ABC")
        + "\nA ~~ 0.5*B + 0.5*C\nB ~~ 0.5*C"
    )
    population += "".join(f"\n{f}{i} ~~ 0.51*{f}{i}" for f in "ABC" for i in range(8))
    options = {"bootstrap": {"draws": 100}} if se == "bootstrap" else {}
    methods = [{"name": i, "estimator": estimator, "intervals": i} for i in ("debiased", "plain")]
    summary = directsem.simulate(population, n=[50], replications=100, estimators=methods, **options).summary
    coverage = {
        i: np.mean([r.coverage for r in summary if r.op == "=~" and r.estimator == i])
        for i in ("debiased", "plain")
    }
    assert coverage["debiased"] > 0.9
    assert coverage["plain"] < 0.6


@pytest.mark.parametrize("se", ["bootstrap", "standard"])
def test_a_comparison_holds_each_fit_and_the_error_of_their_difference(se):
    data = three_factors(2000)
    result = directsem.compare(LINEAR, data, estimators=["2sls", "mom"], se=se)
    (loading,) = [p for p in result.parameters if p.rhs == "a2" and p.op == "=~"]
    draws = {}
    for name in ("2sls", "mom"):
        alone = row(directsem.fit(LINEAR, data, estimator=name, se=se), "A =~ a2")
        assert (loading.estimates[name].est, loading.estimates[name].se) == pytest.approx(
            (alone.est, alone.se)
        )
        draws[name] = job_and_draws(LINEAR, data, estimator=name, se="bootstrap")[1]["A=~a2"]
    (difference,) = loading.differences
    assert difference.est == pytest.approx(loading.estimates["mom"].est - loading.estimates["2sls"].est)
    # 1,000 draws know an error to about 2.3%.
    assert difference.se == pytest.approx(
        (draws["mom"] - draws["2sls"]).std(ddof=1), rel=1e-6 if se == "bootstrap" else 0.1
    )
