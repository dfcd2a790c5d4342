import pytest
from tests.engine.samples import DEMOCRACY, LINEAR, MEASUREMENT, estimates, name_of, three_factors

import directsem
from directsem import DirectSEMError
from directsem.limits import Limits


def table(model):
    return {name_of(p): (p.value, p.label) for p in directsem.check(model).parameters}


@pytest.mark.parametrize(
    "spelling",
    [
        "f =~ x1 + x2 + x3; y + z ~ f",
        "f =~ x1 +\n  x2 # a comment + x9\n\n  + x3 ! another\ny ~ f\nz ~ f",
        '\ufefff = ~ "x1" + x2\r\nf =~ x3\r\ny~f;;z~f;',
        "f =~ 1*x1 + NA*x2 + x3\u00a0\ny ~ f + 1\nz ~\n f",
        {"factors": {"f": ["x1", "x2", {"name": "x3"}]}, "regressions": {"y": ["f"], "z": ["f"]}},
    ],
)
def test_spellings_of_one_model_give_one_table(spelling):
    assert table(spelling) == table("f =~ x1 + x2 + x3\ny ~ f\nz ~ f")


def test_json_labels_values_and_definitions_match_the_syntax():
    spec = {
        "factors": {
            "f": [{"name": "x1", "free": True}, {"name": "x2", "value": 1}, {"name": "x3", "label": "a"}]
        },
        "regressions": {"y": [{"name": "f", "label": "b"}, "w", "f:w"]},
        "covariances": [["x1", {"name": "x3", "value": 0.1}]],
        "intercepts": {"y": {"label": "i"}},
        "defined": {"d": "a * b"},
        "constraints": ["i == 2"],
    }
    text = "f =~ NA*x1 + 1*x2 + a*x3\ny ~ b*f + w + f:w\nx1 ~~ 0.1*x3\ny ~ i*1\nd := a*b\ni == 2"
    assert table(spec) == table(text)
    assert table(directsem.check(spec).model) == table(text)


def test_default_covariances_are_lavaans():
    """Checked against parTable() of lavaan 0.7-2."""
    found = table("f =~ y1+y2+y3\ng =~ y5+y6+y7\nh =~ x2+x3\nk =~ y8\ng ~ f+x1+k+w\ny4 ~ f\nh ~ f")
    pairs = {name for name in found if "~~" in name and len(set(name.split(" ~~ "))) == 2}
    assert pairs == {"f ~~ k", "g ~~ h", "g ~~ y4", "h ~~ y4", "x1 ~~ w"}
    assert found["y8 ~~ y8"] == (0, None)


def test_a_label_shared_with_a_fixed_loading_fixes_both():
    assert table("f =~ a*x1 + a*x2 + x3")["f =~ x2"] == (1, "a")


def test_names_may_hold_any_script_or_stand_in_quotes():
    data = three_factors(60)
    names = {"a1": "विश्वास.1", "a2": "信頼2", "a3": 'Q3: "why" + #1', "b1": "1st", "b2": "NA"}
    model = 'A =~ विश्वास.1 + 信頼2 + "Q3: ""why"" + #1"\nB =~ "1st" + "NA" + b3\nB ~ A'
    renamed = estimates(model, {names.get(name, name): values for name, values in data.items()})
    assert list(renamed.values()) == list(estimates("A =~ a1+a2+a3\nB =~ b1+b2+b3\nB ~ A", data).values())
    assert table(directsem.check(model).model) == table(model)


def test_expressions_follow_the_usual_precedence():
    model = (
        MEASUREMENT + "B ~ a*A\nC ~ b*B\nlate := early + 1\nearly := -a^2 + b/2*3 - sqrt(abs(a - b))^-2^0.5"
    )
    found = estimates(model, three_factors(100))
    a, b = found["B ~ A"], found["C ~ B"]
    early, late = (next(v for name, v in found.items() if name.startswith(n)) for n in ("early", "late"))
    assert early == pytest.approx(-(a**2) + b / 2 * 3 - (abs(a - b) ** 0.5) ** -(2**0.5))
    assert late == pytest.approx(early + 1)


@pytest.mark.parametrize(
    ("model", "line", "column", "words"),
    [
        ("f =~ x1 + x2\nf <~ x3", 2, 3, "Formative"),
        ('efa("e")*f =~ x1 + x2 + x3', 1, 1, "xploratory"),
        ("class: 1\ny ~ x", 1, 1, "not supported"),
        ("y ~ x z", 1, 7, "double quotes"),
        ("y ~ x +", 1, 8, "statement ends"),
        ('y ~ "x', 1, 5, "closing quote"),
        ("f =~ x1 + x2:x3", 1, 11, "predictor"),
        ("y ~ a*x\nd := a*c", 2, 8, "'c'"),
        ("y ~ a*x\nd := __import__(a)", 2, 6, "Unknown function"),
        ("y ~ a*x\nd := e\ne := d", 2, 1, "depends on itself"),
        ("y ~ a*x + b*z\na == 1\nb == 2\na == b", 4, 1, "contradicts"),
        ("y ~ 1*x\ny ~ 2*x", 2, 7, "twice"),
        ("y ~ y", 1, 5, "both sides"),
        ("y ~ 1e999*x", 1, 5, "too large"),
        ("y ~ a*x\nd := " + "(" * 60 + "a" + ")" * 60, 2, 57, "max_expression_depth"),
    ],
)
def test_a_term_that_cannot_be_honoured_is_refused_with_its_place(model, line, column, words):
    with pytest.raises(DirectSEMError, match=words) as caught:
        directsem.check(model)
    assert (caught.value.line, caught.value.column) == (line, column)


def test_a_long_sum_needs_no_recursion():
    found = estimates("a1 ~ s*a2\nd := " + " + ".join(["s"] * 5000), three_factors(30))
    assert list(found.values())[-1] == pytest.approx(5000 * found["a1 ~ a2"])


def test_an_unknown_variable_suggests_the_nearest_column():
    with pytest.raises(DirectSEMError, match=r"Line 2, column 11: 'B2'.*Did you mean 'b2'"):
        directsem.fit(LINEAR.replace("b2", "B2"), three_factors(30))


@pytest.mark.parametrize("limit", ["max_model_characters", "max_model_variables", "max_model_parameters"])
def test_a_model_past_a_limit_is_refused_by_its_name(limit):
    with pytest.raises(DirectSEMError, match=limit):
        directsem.check(LINEAR, limits=Limits(**{limit: 8}))


def test_check_explains_a_model_without_data():
    check = directsem.check(DEMOCRACY)
    (equation,) = [e for e in check.equations if e.dependent == "y5"]
    assert (equation.predictors, equation.instruments) == (["x1", "y1"], ["x2", "x3", "y2", "y3", "y4"])
    assert (check.identified, check.df, check.estimators) == (True, 35, ["2sls", "ridge", "ml"])
    assert "y1 ~~ y5" in check.refusals["croon"]


def test_check_says_which_equation_is_not_identified():
    check = directsem.check("y ~ m\nm ~ y + x\ny ~~ m")
    assert {e.dependent: e.identified for e in check.equations} == {"y": True, "m": False}
    assert not check.identified
    assert "2 predictor(s) and 1 instrument(s): 'x'" in check.refusals["2sls"]


def test_a_second_loading_of_one_is_pointed_out():
    assert [w.code for w in directsem.check("f =~ x1 + 1*x2 + x3").warnings] == ["two_fixed_loadings"]
