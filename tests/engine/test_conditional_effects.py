import json
import re

import numpy as np
import polars as pl
import pytest
from tests.engine.samples import MEASUREMENT, ROOT, codes, row, three_factors

import directsem

PROCESS = json.loads((ROOT / "tests/lavaan/process.json").read_text())
DATA = pl.read_csv(ROOT / "tests/lavaan/data/process.csv")
FIRST_STAGE = PROCESS["7"]["model"]


def effects_of_x(result):
    """By the names that the fixture gives them."""
    own = [e for e in result.conditional_effects if (e.source, e.outcome) == ("x", "y")]
    found = {".".join(e.through) or e.kind: e for e in own}
    return found | ({"index": found["m"].index["w"]} if "m" in found and found["m"].index else {})


@pytest.mark.parametrize("number", PROCESS)
def test_conditional_effects_equal_those_written_by_hand_in_lavaan(number):
    model, expected = PROCESS[number].values()
    probe = {name: [value] for name, value in (("w", 7), ("z", 2)) if f":{name}" in model}
    default = effects_of_x(directsem.fit(model, DATA, probe=probe))
    # Only the observed information is the same whether or not a product may covary with its mediator.
    estimator = "lms" if probe else "ml"
    plain = effects_of_x(
        directsem.fit(model, DATA, probe=probe, estimator=estimator, se="standard", missing="fiml")
    )
    assert ("index" in default) == ("index" in expected)
    for name, (est, se) in expected.items():
        # lavaan's optimiser stops at about 1e-5, and its Hessian is numerical.
        assert default[name].est == pytest.approx(est, abs=1e-4), name
        assert (plain[name].est, plain[name].se) == pytest.approx((est, se), abs=1e-4), name


@pytest.mark.parametrize(
    "options",
    [
        {"bootstrap": {"draws": 300}},
        {"estimator": "ml", "bootstrap": {"draws": 100, "interval": "basic"}},
        {"estimator": "ridge", "bootstrap": {"draws": 200}},
        {"estimator": "2sls"},
    ],
)
def test_an_effect_has_the_interval_of_its_definition(options):
    model = FIRST_STAGE + "\nhigh := (a + 7*aw)*b\nchange := aw*b"
    result = directsem.fit(model, DATA, center=False, probe={"w": [7]}, **options)
    found = effects_of_x(result)
    for effect, name in ((found["m"], "high"), (found["index"], "change")):
        (defined,) = [p for p in result.parameters if p.lhs == name]
        for field in ("est", "se", "ci_lower", "ci_upper", "p"):
            # A definition's derivatives are forward differences.
            assert getattr(effect, field) == pytest.approx(getattr(defined, field), rel=1e-4, abs=1e-9), field


def test_values_are_named_and_the_moderator_is_described():
    result = directsem.fit(FIRST_STAGE, DATA)
    indirect = [e for e in result.conditional_effects if (e.source, e.kind) == ("x", "indirect")]
    assert [e.labels["w"] for e in indirect] == ["mean - 1 SD", "mean", "mean + 1 SD"]
    assert [e.at["w"] for e in indirect] == pytest.approx(
        DATA["w"].mean() + DATA["w"].std(ddof=0) * np.array([-1, 0, 1])
    )
    (probe,) = result.probes
    assert [slope.labels for slope in probe.simple_slopes] == [e.labels for e in indirect]
    counts = np.histogram(DATA["w"], probe.distribution.edges)[0]
    assert probe.distribution.shares == pytest.approx(counts / len(DATA))


def test_a_text_moderator_is_probed_at_each_of_its_levels():
    data = DATA.with_columns(w=pl.Series(np.array(["high", "low", "mid"])[np.digitize(DATA["w"], [4, 6])]))
    result = directsem.fit("m ~ x + w + x:w\ny ~ x + m", data, prepare={"reference": {"w": "high"}})
    indirect = [e for e in result.conditional_effects if (e.source, e.kind) == ("x", "indirect")]
    assert [list(e.labels.values()) for e in indirect] == [["high", "high"], ["low", "high"], ["high", "mid"]]
    for effect, level in zip(indirect, ("high", "low", "mid"), strict=True):
        own = data.filter(pl.col("w") == level)
        assert effect.est == pytest.approx(np.polyfit(own["x"], own["m"], 1)[0] * row(result, "y ~ m").est)
    assert indirect[0].index["w[mid]"].est == pytest.approx(indirect[2].est - indirect[0].est)


def test_effects_of_a_linear_model_add_up_in_each_group():
    result = directsem.fit(
        PROCESS["6"]["model"].replace("*", "*c(NA, NA)*"),
        DATA.with_columns(g=DATA["z"] > 1),
        group="g",
        group_labels="separate",
    )
    for effect in (e for e in result.effects if e.kind == "indirect"):
        key = (effect.source, effect.target, effect.group, "indirect")
        routes = [e.est for e in result.conditional_effects if (e.source, e.outcome, e.group, e.kind) == key]
        assert sum(routes) == pytest.approx(effect.est)


def test_omitted_paths_between_factors_are_tested():
    data = three_factors(600, product=0.3)
    data |= {f"d{i}": data[f"c{i}"] + 0.8 * data[f"a{i}"] for i in (1, 2, 3)}
    random = np.random.default_rng(0)
    data |= {f"d{i}": sum(data[f"d{j}"] for j in (1, 2, 3)) + random.normal(size=600) for i in (4, 5, 6)}
    model = MEASUREMENT + "D =~ d4 + d5 + d6\nC ~ A + B + A:B\nD ~ C"
    result = directsem.fit(model, data)
    assert result.fit.structural.df == 3
    (warning,) = [w for w in result.warnings if w.code == "structure_rejected"]
    assert "'D ~ A'" in warning.message
    whole = directsem.fit(model + " + A + B + A:B", data)
    assert whole.fit.structural.df == 0
    assert "structure_rejected" not in codes(whole)


def test_a_square_that_passes_for_an_interaction_is_found():
    random = np.random.default_rng(1)
    x = random.normal(size=500)
    data = {"x": x, "w": 0.7 * x + 0.7 * random.normal(size=500), "y": 0.4 * x * x + random.normal(size=500)}
    result = directsem.fit("y ~ x + w + x:w", data)
    assert row(result, "y ~ x:w").p < 0.001
    assert result.fit.squares.p < 0.001
    assert "y ~ x:x" in next(w.message for w in result.warnings if w.code == "omitted_squares")
    data["y"] = 0.6 * x * data["w"] + random.normal(size=500)
    assert "omitted_squares" not in codes(directsem.fit("y ~ x + w + x:w", data))


def test_the_docs_list_the_models_that_are_tested():
    page = (ROOT / "docs/interactions.md").read_text()
    listed = dict(re.findall(r"^\| (\d+) \|.*`(.*)` \|$", page, re.M))
    assert listed == {k: re.sub(r"\w+\*", "", v["model"]).replace("\n", "; ") for k, v in PROCESS.items()}


def test_values_to_probe_are_named_and_far_ones_are_warned_of():
    mean, sd = DATA["w"].mean(), DATA["w"].std(ddof=0)
    near, far = (directsem.fit(FIRST_STAGE, DATA, probe={"w": [mean + z * sd]}) for z in (1.5, -6))
    assert near.probes[0].simple_slopes[0].labels == {"w": "mean + 1.5 SD"}
    assert [w.code for w in far.warnings if w.code not in codes(near)] == ["probe_outside_data"]


def test_a_product_fixed_at_zero_is_nested_in_the_free_one():
    models = {"linear": "y ~ m + w + 0*m:w", "product": "y ~ m + w + m:w"}
    result = directsem.compare(models=models, data=DATA, estimator="ml", se="standard")
    columns = np.column_stack([np.ones(len(DATA)), DATA["m"], DATA["w"], DATA["m"] * DATA["w"]])
    small, large = (np.linalg.lstsq(columns[:, :k], DATA["y"].to_numpy())[1][0] for k in (3, 4))
    difference = result.steps[1].difference
    assert (difference.statistic, difference.df) == pytest.approx(
        (len(DATA) * np.log(small / large), 1), rel=1e-4
    )
