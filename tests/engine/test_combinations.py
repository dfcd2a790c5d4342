"""Every crossing of estimator, products, gaps, ordinal items, design, groups and error type."""

from contextlib import suppress
from functools import cache
from itertools import product

import numpy as np
import pytest
from tests.engine.samples import ESTIMATORS, ROOT, codes, items, name_of

import directsem
from directsem import DirectSEMError

N = 2400
ERRORS = ["standard", "robust", "bootstrap", "jackknife"]
MISSING = ["listwise", "two_stage", "available"]
ORDINAL = ["a1", "a2", "a3", "b1", "b2"]


@cache
def survey(products, ordinal):
    random = np.random.default_rng(7)
    a, x = random.normal(size=(2, N))
    data = items(
        random, {"A": a, "B": 0.6 * a + 0.3 * x + 0.25 * products * a * x + 0.7 * random.normal(size=N)}
    )
    for name in ORDINAL if ordinal else ():
        data[name] = np.digitize(data[name] - data[name].mean(), [-0.9, 0, 0.9]).astype(float)
    for name in ("a2", "b3"):
        data[name][random.random(N) < 0.08] = np.nan
    rows = np.arange(N)
    return data | {
        "x": x,
        "w": random.uniform(0.5, 2, N),
        "psu": rows // 12,
        "stratum": rows // 480,
        "g": rows % 2,
    }


def refusal(products, missing, ordinal, design, se):
    """The option that a combination is refused for, if it has no sound method."""
    if design and se == "standard":
        return "standard"
    if missing == "two_stage" and (products or ordinal):
        return "two_stage"
    return "ordinal" if ordinal and products else None


@pytest.mark.parametrize(
    ("estimator", "products", "missing", "ordinal", "design", "groups"),
    list(product(ESTIMATORS, (0, 1), MISSING, (0, 1), (0, 1), (0, 1))),
)
def test_each_combination_is_sound_or_refused_by_name(estimator, products, missing, ordinal, design, groups):
    model = "A =~ a1 + a2 + a3\nB =~ b1 + b2 + b3\nB ~ A + x" + " + A:x" * products
    options = {"estimator": estimator, "missing": missing, "ordinal": ORDINAL * ordinal}
    options |= {"weights": "w", "cluster": "psu", "strata": "stratum"} if design else {}
    options |= {"group": "g", "group_equal": ["loadings"]} if groups else {}
    sd = (0.6**2 + 0.3**2 + 0.25**2 * products + 0.7**2) ** 0.5
    true = {
        "B ~ A": 0.6 / sd,
        "B ~ x": 0.3 / sd,
        "B ~ A:x": 0.25 / sd,
        "A =~ a2": 0.9 / (0.9**2 + 0.6**2) ** 0.5,
    }
    errors = {}
    # Leaving out each of 2,400 rows would take most of the suite's time; clusters cover the same code.
    for se in ERRORS if design or not (ordinal or missing == "two_stage") else ERRORS[:3]:
        request = options | {"se": se} | ({"bootstrap": {"draws": 100}} if se == "bootstrap" else {})
        if option := refusal(products, missing, ordinal, design, se):
            with pytest.raises(DirectSEMError, match=option):
                directsem.fit(model, survey(products, ordinal), **request)
            continue
        result = directsem.fit(model, survey(products, ordinal), **request)
        assert not codes(result) & {
            "not_computed",
            "no_variances",
            "no_companion",
            "failed_draws",
            "improper_solution",
        }
        assert min(result.fit.chi_square.p, *(e.sargan.p for e in result.equations), 1) > 1e-4
        for p in result.parameters:
            if name_of(p) in true:
                assert abs(p.std - true[name_of(p)]) < 4.5 * p.std_se < 0.3
        errors[se] = [(p.se, p.se_debiased or p.se, p.std_se) for p in result.parameters if p.free]
    # All estimate one thing. 100 draws know an error to 7%, and the analytic ones differ by sampling noise.
    for se, tolerance in {"standard": 0.25, "bootstrap": 0.35, "jackknife": 0.08}.items():
        if se in errors:
            np.testing.assert_allclose(errors[se], errors["robust"], rtol=tolerance, atol=1e-6, err_msg=se)


@pytest.mark.parametrize(
    ("estimator", "missing"),
    [("ml", "listwise"), ("ml", "fiml"), ("dwls", "listwise"), ("dwls", "available")],
)
@pytest.mark.parametrize(("design", "groups"), [(0, 0), (1, 1)])
def test_errors_of_the_iterative_estimators_agree_in_each_combination(estimator, missing, design, groups):
    ordinal = estimator == "dwls"
    options = {"estimator": estimator, "missing": missing, "ordinal": ORDINAL * ordinal}
    options |= {"weights": "w", "cluster": "psu", "strata": "stratum"} if design else {}
    options |= {"group": "g", "group_equal": ["loadings"]} if groups else {}
    model, errors = "A =~ a1 + a2 + a3\nB =~ b1 + b2 + b3\nB ~ A + x", {}
    for se in ERRORS[1 : 3 + design]:
        draws = {"bootstrap": {"draws": 100}} if se == "bootstrap" else {}
        result = directsem.fit(model, survey(0, ordinal), se=se, **options | draws)
        assert not codes(result) & {"not_computed", "failed_draws", "improper_solution"}
        assert result.fit.chi_square.p > 1e-4
        for p in result.parameters:
            if name_of(p) == "B ~ A":
                assert abs(p.std - 0.6 / (0.6**2 + 0.3**2 + 0.7**2) ** 0.5) < 4.5 * p.std_se < 0.3
        # As in lavaan, `dwls` takes a continuous item's kurtosis as normal, and b3's is not in this sample.
        # Its standardised intercept has little other error.
        kept = [p for p in result.parameters if p.free or p.lhs == "x"]
        errors[se] = [(p.se, p.std_se * (not ordinal or name_of(p) != "b3 ~1")) for p in kept]
    for se, tolerance in {"bootstrap": 0.35, "jackknife": 0.08}.items():
        if se in errors:
            np.testing.assert_allclose(errors[se], errors["robust"], rtol=tolerance, atol=1e-6, err_msg=se)


def test_the_docs_show_which_combinations_are_refused():
    data = {name: values[:300] for name, values in survey(1, 1).items()}
    measured = "A =~ a1 + a2 + a3\nB =~ b1 + b2 + b3\nB ~ A + x"
    cases = {
        "Linear | continuous": (measured, []),
        "Linear | ordinal": (measured, ORDINAL),
        "Products of observed variables | continuous": ("b3 ~ x + w + x:w", []),
        "Products of covariates | ordinal": ("a2 ~ x + w + x:w", ["a2"]),
        "Products of factors | continuous": (measured + " + A:x", []),
        "Products of factors | ordinal": (measured + " + A:x", ORDINAL),
    }

    def taking(model, **options):
        for estimator, word in {"croon": "direct", "ml": "`ml`", "dwls": "`dwls`", "lms": "`lms`"}.items():
            with suppress(DirectSEMError):
                directsem.fit(model, data, estimator=estimator, **options)
                yield word

    lines = []
    for title, (model, ordinal) in cases.items():
        cells = (", ".join(taking(model, ordinal=ordinal, missing=m)) for m in [*MISSING, "fiml"])
        lines.append(f"| {title} | {' | '.join(cell or 'refused' for cell in cells)} |")
    assert "\n".join(lines) in (ROOT / "docs" / "surveys.md").read_text()
