"""Levels, imputations, conditional effects and study designs, as a reader meets them."""

import re

import numpy as np
import polars as pl
import pytest
from tests.engine.samples import CURVED, LINEAR, ROOT, row, three_factors
from tests.engine.test_imputations import FAY, PUPILS, VALUES

import directsem
from directsem.report.diagram import result_diagram
from directsem.report.document import Run, render

TWO_LEVELS = "level: 1\nf =~ y1 + y2 + y3\nf ~ age\nlevel: 2\nf =~ y1 + y2 + y3\nf ~ z"
SCHOOLS = pl.read_csv(ROOT / "tests/lavaan/data/schools_balanced.csv")


def text(result):
    return re.sub(r"\s+", " ", re.sub(r"<[^>]+>", " ", render(Run(result, {}))))


def line(result, start):
    return next(own for own in result.summary().splitlines() if own.strip().startswith(start)).split()


def test_two_levels_are_told_apart_everywhere(tmp_path):
    fit = directsem.fit(TWO_LEVELS, SCHOOLS, cluster="school", se="bootstrap", bootstrap={"draws": 100})
    report, diagram = text(fit), str(result_diagram(fit))
    for words in (
        "z (between) → f (between)",
        "Fit of each level",
        "Intraclass correlations",
        "Muthén, 1994",
    ):
        assert words in report
    assert "Bootstrap distributions" in fit.report(tmp_path / "report.html").read_text()
    assert "(within)" in diagram and "(between)" in diagram
    assert float(line(fit, "Level 2")[2]) == pytest.approx(fit.fit.levels[1].chi_square.statistic, abs=1e-3)
    assert "f (between) =~" in fit.summary() and "?" not in fit.summary()


def test_pooled_tables_give_the_degrees_of_freedom_and_missing_information():
    fit = directsem.fit("math ~ x", PUPILS, plausible_values=VALUES, **FAY)
    path = row(fit, "math ~ x")
    assert [float(cell) for cell in line(fit, "x")[7:9]] == pytest.approx(
        [round(path.df), path.fmi], abs=1e-3
    )
    for words in ("FMI", "weighted by w", "5 sets of plausible values", "replicate-weight standard errors"):
        assert words in text(fit)


def test_conditional_effects_and_each_route_are_listed():
    x, w, *errors = np.random.default_rng(1).normal(size=(5, 300))
    m, k = 0.4 * x + 0.3 * x * w + errors[0], 0.3 * x + errors[1]
    data = {"x": x, "w": w, "m": m, "k": k, "y": 0.5 * m + 0.4 * k + errors[2]}
    moderated = directsem.fit("m ~ x + w + x:w\ny ~ m + x", data, center=True)
    index = next(e for e in moderated.conditional_effects if e.source == "x" and e.index).index["w"]
    assert float(line(moderated, "Index of moderated mediation, w")[5]) == pytest.approx(index.est, abs=1e-3)
    for words in ("Indirect: x → m → y", "(mean + 1 SD)", "Hayes, 2015", "where the values of w lie"):
        assert words in text(moderated)
    assert f"The index of moderated mediation is {index.est:.3f}" in text(moderated)
    raw = directsem.fit("m ~ x + w + x:w\ny ~ m + x", data | {"w": w + 5}, center=False)
    assert "Indirect Effects:" not in raw.summary() and "Total indirect effects" not in text(raw)
    parallel = directsem.fit("m + k ~ x\nm ~~ k\ny ~ m + k + x", data)
    routes = [float(line(parallel, f"x -> {name} -> y")[5]) for name in "mk"]
    assert sum(routes) == pytest.approx(float(line(parallel, "x -> y, in all")[5]), abs=2e-3)
    assert "x → k → y" in text(parallel)


def test_lms_shows_its_checks():
    fit = directsem.fit(CURVED, three_factors(300, product=0.3), estimator="lms")
    for shown in (text(fit), " ".join(fit.summary().split()).lower()):
        assert "by the likelihood ratio" in shown and f"with {fit.fit.quadrature.nodes} nodes each" in shown


@pytest.mark.parametrize(
    ("population", "options", "shown"),
    [
        (
            "f =~ 0.8*x1 + 0.7*x2 + 0.7*x3\nx3 ~ c(0, 0.3)*1",
            {"group_equal": ["loadings", "intercepts"], "target": {"parameter": "intercepts"}},
            ["f → x2 (2)", "50% in group 1", "Power curve"],
        ),
        (
            "level: 1\ny ~ 0.3*x\nlevel: 2\ny ~ 0.5*x",
            {"clusters": {"size": 10, "icc": 0.2}, "n": [300]},
            ["x (between) → y (between)", "clusters of 10"],
        ),
        (
            "level: 1\ny ~ 0.3*x\nlevel: 2\ny ~ 0.5*x",
            {"clusters": {"size": 10}, "n": [300], "standardized": False},
            ["clusters of 10."],
        ),
    ],
)
def test_a_study_names_its_groups_and_levels(population, options, shown):
    study = directsem.simulate(population, replications=40, **{"standardized": True} | options)
    report = text(study)
    assert [words for words in shown if words not in report] == []
    assert "?" not in study.summary()


def test_a_study_of_a_fit_with_categories_and_gaps_has_a_report():
    data = three_factors(400)
    data["a1"] = np.digitize(data["a1"], [-0.5, 0.4]) * 1.0
    data["c2"][::10] = np.nan
    study = directsem.simulate(directsem.fit(LINEAR, data, ordinal=["a1"]), n=[300], replications=3)
    assert "10% of c2 were removed" in text(study)
