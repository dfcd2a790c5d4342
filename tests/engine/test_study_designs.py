"""Studies with groups and clusters."""

import numpy as np
import polars as pl
import pytest
from tests.engine.samples import LINEAR, ROOT, by_name, name_of, three_factors

import directsem
from directsem import DirectSEMError
from directsem.limits import DEFAULT_LIMITS
from directsem.schema.request import StudyRequest
from directsem.studies.from_fit import study_of
from directsem.studies.replications import Replications

SCALE = "f =~ 0.8*x1 + 0.7*x2 + 0.7*x3 + 0.6*x4\nx3 ~ c(0, 0.3)*1"
SCHOOLS = "level: 1\ny ~ 0.3*x\nlevel: 2\ny ~ b*0.5*x"


def rows(study):
    return {(r.lhs if r.op == ":=" else name_of(r), r.group or r.level): r for r in study.summary}


def test_the_power_of_an_invariance_test():
    found = rows(
        directsem.simulate(
            SCALE,
            standardized=True,
            group_equal=["loadings", "intercepts"],
            n=[500],
            replications=300,
            estimator="ml",
        )
    )
    assert 0.02 < found["loadings", None].power < 0.09
    # The intercept's gap has a standard error of about 0.078, so the noncentrality is 15 on 3 degrees of
    # freedom.
    assert found["intercepts", None].power == pytest.approx(0.91, abs=0.05)
    assert found["f =~ x2", "2"].true == pytest.approx(0.7)


def test_the_sample_size_for_an_invariance_test():
    options = {
        "group_equal": ["loadings", "intercepts"],
        "target": {"parameter": "intercepts"},
        "groups": {"a": 3, "b": 1},
    }
    (size,) = directsem.simulate(SCALE, standardized=True, replications=200, **options).sample_size
    # Equal groups need 365 rows for a noncentrality of 10.9, and these 4/3 of that.
    assert size.n == pytest.approx(490, rel=0.2)


def test_each_group_has_its_own_truth():
    found = rows(
        directsem.simulate(
            "y ~ c(0.2, 0.6)*x", standardized=False, n=[200], replications=100, groups={"a": 1, "b": 3}
        )
    )
    assert [found["y ~ x", group].mean for group in "ab"] == pytest.approx([0.2, 0.6], abs=0.05)
    assert [found["y ~ x", group].sd for group in "ab"] == pytest.approx([50**-0.5, 150**-0.5], rel=0.2)


def test_clusters_have_their_design_effect():
    options = {"standardized": False, "n": [1000], "replications": 300, "clusters": {"size": 20, "icc": 0.3}}
    path = rows(directsem.simulate("y ~ 0.3*x", **options))["y ~ x", None]
    # A slope's variance grows by 1 + (n - 1) times the product of both intraclass correlations.
    assert (path.sd, path.mean_se) == pytest.approx([((1 + 19 * 0.3**2) / 1000) ** 0.5] * 2, rel=0.1)


def test_a_two_level_study_finds_each_level_s_path():
    found = rows(
        directsem.simulate(
            SCHOOLS, standardized=True, clusters={"size": 10, "icc": 0.2}, n=[500], replications=60
        )
    )
    within, between = found["y ~ x", 1], found["y ~ x", 2]
    assert (within.true, between.true) == pytest.approx((0.3, 0.5))
    assert abs(within.bias) < 3.5 * within.bias_mcse and abs(between.bias) < 3.5 * between.bias_mcse
    assert between.sd > 2.5 * within.sd


def resimulated(fit, n):
    """One large sample from the study of a fit."""
    study = Replications(StudyRequest(**study_of(fit), n=[n]), DEFAULT_LIMITS)
    layout = study.sampling.layout(n)
    keys = {"g": layout.groups} | ({} if layout.clusters is None else {"school": layout.clusters})
    return dict(zip(study.names, study.data(n, slice(0, 1))[0], strict=True)) | keys


@pytest.mark.parametrize("estimator", ["croon", "dwls"])
def test_a_study_of_a_fit_keeps_its_groups_categories_gaps_and_clusters(estimator):
    data = three_factors(900) | {"g": 1 * (np.arange(900) >= 600), "school": np.arange(900) // 10}
    data["a1"] = np.digitize(data["a1"] + data["g"], [-0.5, 0.4, 1.2]) * 1.0
    data["c2"][::9] = np.nan
    options = {"ordinal": ["a1"], "group": "g", "cluster": "school", "estimator": estimator}
    fit = directsem.fit(LINEAR, data, **options)
    assert study_of(fit)["caveats"] == []
    sample = resimulated(fit, 45_000)
    again = directsem.fit(LINEAR, sample, se="none", cases=False, **options)
    assert again.groups.n["0"] / again.n == pytest.approx(2 / 3, abs=0.01)
    assert np.isnan(sample["c2"]).mean() == pytest.approx(1 / 9, abs=0.005)
    assert np.bincount(sample["school"]).max() == 10
    for group in "01":
        # Errors are about 0.015 at this size.
        assert by_name(again, "std", group) == pytest.approx(by_name(fit, "std", group), abs=0.05)
        own, theirs = (each["a1"][each["g"] == int(group)].astype(int) for each in (sample, data))
        assert np.bincount(own - 1) / len(own) == pytest.approx(np.bincount(theirs) / len(theirs), abs=0.02)
    assert directsem.simulate(fit, n=[300], replications=3).summary[0].used == 3


def test_a_study_of_a_two_level_fit_has_its_estimates():
    model = "level: 1\nf =~ y1 + y2 + y3\nf ~ age\nlevel: 2\ng =~ y1 + y2 + y3\ng ~ z"
    fit = directsem.fit(model, pl.read_csv(ROOT / "tests/lavaan/data/schools_balanced.csv"), cluster="school")
    again = directsem.fit(model, resimulated(fit, 64_000), cluster="school")
    for own, other in zip(again.parameters, fit.parameters, strict=True):
        assert own.est == pytest.approx(other.est, abs=4 * own.se + 1e-9), own
    for own, other in zip(
        directsem.simulate(fit, n=[160], replications=2).summary,
        (p for p in fit.parameters if p.free),
        strict=True,
    ):
        assert (own.level, own.true) == pytest.approx((other.level, other.est)), own


@pytest.mark.parametrize(
    ("population", "options", "cause"),
    [
        (SCHOOLS, {}, "needs 'clusters'"),
        (SCHOOLS, {"clusters": {"size": 5}}, "needs 'icc'"),
        (SCALE, {"groups": {"a": 1, "b": 1, "c": 1}}, "a name for each"),
        ("y ~ 0.3*x", {"group_equal": ["regressions"]}, "needs 'group'"),
        ("y ~ 0.3*x\ny | 1*t1 + 0*t2", {}, "above the threshold before"),
    ],
)
def test_a_design_that_is_not_whole_is_refused(population, options, cause):
    with pytest.raises(DirectSEMError, match=cause):
        directsem.simulate(population, standardized=True, n=[100], **options)
