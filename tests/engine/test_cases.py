"""Rows that stand out, and the order and wording of warnings."""

import numpy as np
import pytest
from tests.engine.test_invariance import ABILITIES, data

import directsem
from directsem.analyses.distances import distances
from directsem.schema.base import Notice, arranged


def holzinger():
    return {name: column.to_numpy().copy() for name, column in data("holzinger").to_dict().items()}


def questionnaire(rows=300, items=20):
    """Answers from 1 to 5. The first three items are worded in reverse."""
    random = np.random.default_rng(0)
    factor = random.normal(size=rows)
    answers = [(-1 if i < 3 else 1) * factor + random.normal(size=rows) for i in range(items)]
    columns = {f"q{i}": np.digitize(own, [-1.5, -0.5, 0.5, 1.5]) + 1.0 for i, own in enumerate(answers)}
    return "f =~ " + " + ".join(reversed(columns)), columns


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"estimator": "ml", "group": "school"},
        {"estimator": "2sls", "weights": "ageyr"},
        {"missing": "listwise"},
    ],
)
def test_a_mistyped_cell_comes_first_under_its_number_as_received(options):
    columns = holzinger()
    columns["x5"][199], columns["x1"][:20:3] = 41.0, np.nan
    result = directsem.fit(ABILITIES, columns, **options)
    first = result.cases[0]
    assert (first.row, first.reasons[0], first.columns) == (200, "out_of_range", ["x5"])
    (notice,) = (notice for notice in result.warnings if notice.code == "unusual_cases")
    assert "Row 200" in notice.message and "41" not in notice.message
    table = result.case_table()
    assert len(table) == 301 and table["distance"].null_count() == 301 - result.n
    assert table["distance"][199] == pytest.approx(first.distance) == table["distance"].max()
    unchecked = directsem.fit(ABILITIES, columns, cases=False, **options)
    assert unchecked.cases == [] and unchecked.parameters == result.parameters


def test_distances_use_the_cells_that_a_row_has():
    random = np.random.default_rng(0)
    values, covariance = random.normal(size=(4, 30)), np.cov(random.normal(size=(4, 9)))
    values[1:][random.random((3, 30)) < 0.4] = np.nan
    for row, square, log_determinant in zip(
        values.T, *distances(values, np.zeros(4), covariance), strict=True
    ):
        has = ~np.isnan(row)
        block = covariance[has][:, has]
        assert square == pytest.approx(row[has] @ np.linalg.solve(block, row[has]))
        assert log_determinant == pytest.approx(np.linalg.slogdet(block)[1])


@pytest.mark.parametrize(
    "options", [{}, {"prepare": {"reverse": ["q0", "q1", "q2"]}}, {"ordinal": ["q0", "q5"]}]
)
def test_a_row_of_one_answer_and_a_duplicate_are_found(options):
    model, columns = questionnaire()
    for own in columns.values():
        own[9], own[250] = 4, own[30]
    cases = {case.row: case for case in directsem.fit(model, columns, **options).cases}
    assert "same_answer" in cases[10].reasons
    assert (cases[251].reasons, cases[251].same_as) == (["duplicate"], 31)
    assert len(cases) == 2


def test_rows_that_match_by_chance_on_a_short_scale_are_no_duplicates():
    model, columns = questionnaire(rows=1000, items=5)
    assert len(set(zip(*columns.values(), strict=True))) < 800
    assert directsem.fit(model, columns).cases == []


@pytest.mark.parametrize("estimator", ["croon", "ml", "2sls"])
def test_a_row_that_makes_a_path_significant_says_so(estimator):
    x, y = np.random.default_rng(2).normal(size=(2, 100))
    x[6] = y[6] = 6
    options = {"estimator": estimator, "se": "standard"}
    result = directsem.fit("y ~ x", {"x": x, "y": y}, **options)
    without = directsem.fit("y ~ x", {"x": np.delete(x, 6), "y": np.delete(y, 6)}, **options)
    first = result.cases[0]
    assert (first.row, first.path) == (7, "y ~ x") and "influence" in first.reasons and first.influence > 1
    if estimator != "croon":
        z = result.parameters[0].z, without.parameters[0].z
        assert first.changes == ["'y ~ x' is no longer significant (z goes from {:.2f} to {:.2f})".format(*z)]


def test_influence_is_the_change_from_leaving_a_row_out():
    frame, model = data("survey"), "A =~ a1 + a2 + a3\nB =~ b1 + b2 + b3\nB ~ A"
    result = directsem.fit(model, frame, weights="weight")
    influence = result.case_table()["influence: B ~ A"].to_numpy()
    row = int(np.abs(influence).argmax())
    without = directsem.fit(model, frame[np.delete(np.arange(len(frame)), row)], weights="weight")
    full, rest = (next(p for p in fit.parameters if p.op == "~") for fit in (result, without))
    # The figure is of first order, and this is the row for which that is least exact.
    assert influence[row] == pytest.approx((full.est - rest.est) / rest.se, rel=0.15)


def test_warnings_are_merged_and_sorted_and_each_has_a_next_step():
    notices = arranged(
        [
            Notice(code="group_order", message="Order."),
            Notice(code="not_yet_known", message="New."),
            Notice(code="improper_solution", message="One is negative. Too few rows."),
            Notice(code="improper_solution", message="Two is negative. Too few rows."),
        ]
    )
    assert [(notice.severity, notice.message) for notice in notices] == [
        ("untrustworthy", "One is negative. Two is negative. Too few rows."),
        ("check", "New."),
        ("info", "Order."),
    ]
    assert all(notice.next_step for notice in notices)


@pytest.mark.parametrize("estimator", ["croon", "2sls", "ml"])
def test_a_badly_fitting_model_says_so_first(estimator):
    one = "g =~ " + " + ".join(f"x{i}" for i in range(1, 10))
    bad, fair = (
        directsem.fit(m, data("holzinger"), estimator=estimator).warnings[0] for m in (one, ABILITIES)
    )
    assert (bad.code, bad.severity) == ("model_rejected", "untrustworthy")
    assert (fair.code, fair.severity) == ("model_rejected", "check")


def test_a_row_that_alone_has_the_model_rejected_says_so():
    model, columns = questionnaire(items=8)
    columns["q4"][5] = columns["q5"][5] = 44
    result = directsem.fit(model, columns, estimator="ml", se="standard")
    assert result.fit.chi_square.p < 0.05
    assert result.cases[0].row == 6 and "no longer rejects" in result.cases[0].changes[0]


def test_asking_for_cases_without_rows_is_refused():
    moments = {"names": ["x", "y"], "covariance": [[1, 0.3], [0.3, 1]], "n": 50}
    with pytest.raises(directsem.DirectSEMError, match="'cases'"):
        directsem.fit("y ~ x", moments=moments, cases=True)
