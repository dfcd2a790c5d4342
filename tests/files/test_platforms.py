import csv
import json

import pytest
from tests.files.surveys import AGREEMENT, ITEMS, NAMES, ROWS, as_csv, assert_is_survey, cells

LABELLED = [[*(code and AGREEMENT[code - 1] for code in row[:3]), row[3]] for row in ROWS]


def qualtrics(real, unreal, header_rows=3):
    names = ["StartDate", "Status", "IPAddress", "Finished", "RecipientLastName", "LocationLatitude", *NAMES]
    texts = ["Start Date", "Response Type", "IP Address", "Finished", "Last Name", "Latitude"]
    texts += [f'Rate\n"{name}", please' for name in NAMES]
    header = [names, texts, [json.dumps({"ImportId": name}) for name in names]][:header_rows]
    responses = [(status, ["test", 1, 1, 1]) for status in unreal] + [(real, row) for row in ROWS]
    rows = [["2026-03-04", status, "192.0.2.1", 1, "Example", 52.5, *row] for status, row in responses]
    return as_csv([*header, *rows])


@pytest.mark.parametrize("header_rows", [2, 3])
@pytest.mark.parametrize(
    ("real", "unreal"), [(16, [1, 8, 17]), ("IP Address", ["Survey Preview", "Spam", "Spam"])]
)
def test_qualtrics_previews_and_identifiers_are_left_out(read, real, unreal, header_rows):
    imported = read(qualtrics(real, unreal, header_rows))
    assert_is_survey(imported)
    assert list(imported.columns) == ["StartDate", "Status", "Finished", *NAMES]
    assert imported.columns["q1"].label == 'Rate "q1", please'
    assert imported.columns["q1"].levels is None
    assert "3 preview, test or spam responses" in imported.notes[-1]


def test_previews_and_identifiers_are_kept_on_request(read):
    imported = read(qualtrics(0, [1]), keep_identifying=True, keep_previews=True)
    assert imported.rows == len(ROWS) + 1
    assert "IPAddress" in imported.columns


def test_an_old_qualtrics_export_takes_its_own_names_from_the_second_row(read):
    header = [["V1", "V2", "V3", *NAMES, ""], ["ResponseID", "Name", "IPAddress", *"abcd", ""]]
    imported = read(as_csv([*header, *(["R_1", "Example, A", "192.0.2.1", *row, ""] for row in ROWS)]))
    assert_is_survey(imported)
    assert list(imported.columns) == ["ResponseID", *NAMES]


def test_ticked_choices_are_not_a_decimal(read):
    text = as_csv([["ResponseId", "Q1"], ["Response ID", "Tick all"], ["R_1", "1,3"], ["R_2", "2"]])
    assert cells(read(text).columns["Q1"]) == ["1,3", "2"]


def test_qualtrics_json_keeps_codes_and_labels(read):
    def response(status, row):
        values = {name: cell for name, cell in zip(NAMES, row, strict=True) if cell is not None}
        labels = {name: AGREEMENT[values[name] - 1] for name in ITEMS if name in values}
        return {"responseId": "R", "values": {"status": status, "ipAddress": "x", **values}, "labels": labels}

    imported = read(json.dumps({"responses": [response(1, ROWS[0]), *(response(0, row) for row in ROWS)]}))
    assert_is_survey(imported)
    assert "ipAddress" not in imported.columns
    assert list(imported.columns["q1"].value_labels.values()) == AGREEMENT


def test_survey_monkey_items_are_named_after_question_and_row(read):
    header = [
        ["Respondent ID", "Collector ID", "IP Address", "First Name", "Trust", "", "", "Years?"],
        ["", "", "", "", *ITEMS, "Open-Ended Response"],
    ]
    imported = read(as_csv([*header, *([11, 22, "192.0.2.1", "A", *row] for row in LABELLED)]))
    names = ["Trust [q1]", "Trust [q2]", "Trust [q3]", "Years?"]
    assert_is_survey(imported, names=names)
    assert list(imported.columns) == ["Respondent ID", "Collector ID", *names]


def test_limesurvey_answer_codes_become_numbers(read):
    names = ["Q1[SQ001]", "Q1[SQ002]", "Q1[SQ003]", "tenure"]
    rows = [[1, "2026-03-04", 2, "xyz", *(code and f"A{code}" for code in row[:3]), row[3]] for row in ROWS]
    table = [["id", "submitdate", "lastpage", "token", *names], *rows]
    imported = read("\ufeff" + as_csv(table, ";", quoting=csv.QUOTE_ALL))
    assert_is_survey(imported, names=names)
    assert "token" not in imported.columns


def test_google_forms_grids_are_scored_and_addresses_left_out(read):
    names = [*(f"How far, in all, do you agree? [{item}]" for item in ITEMS), "Years"]
    rows = [["2026/03/04 10:15", "a@example.org", "tea;coffee", *row] for row in LABELLED]
    imported = read(as_csv([["Horodateur", "Adresse e-mail", "Drinks", *names], *rows]))
    assert_is_survey(imported, names=names)
    assert "Adresse e-mail" not in imported.columns


def test_redcap_repeats_are_pointed_out(read):
    records = [{"record_id": "1", "redcap_repeat_instrument": form, "x___1": "0"} for form in ("", "visit")]
    assert "several rows for one person" in read(json.dumps(records)).notes[0]


def test_an_ordinary_table_keeps_its_status_and_its_questions_on_email(read):
    imported = read("response_id,Status,email,name\n1,1,4,apple\n2,8,5,pear\n")
    assert (imported.rows, len(imported.columns), imported.notes) == (2, 4, [])
