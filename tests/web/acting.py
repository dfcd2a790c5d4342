"""What a user does on the page, and a survey to do it with."""

import csv
import io
import json

import numpy as np
from playwright.sync_api import expect
from tests.files.surveys import AGREEMENT
from tests.web.cases import as_upload

SCALES = {
    "Q1": (
        "your workload",
        "I have too much to do|I work under time pressure|I have time for breaks|I stay late",
    ),
    "Q2": (
        "how you feel after work",
        "I feel drained|I feel used up|I have energy left|I need days to recover",
    ),
    "Q3": ("your supervisor", "Listens to me|Helps when I ask|Stands up for me|Gives useful advice"),
    "Q4": (
        "your plans",
        "I think of quitting|I look at job offers|I expect to leave soon|I would take another job",
    ),
    "Q5": ("your pay", "It is fair|It covers my needs|It rises as it should|It is too low"),
}
REVERSED = ["Q1_3", "Q2_3", "Q5_4"]


def qualtrics_export(rows=400):
    """Twenty worded items. Workload acts on quitting through exhaustion, and less so with support."""
    random = np.random.default_rng(3)
    workload, support, pay, *noise = random.normal(size=(5, rows))
    exhaustion = 0.5 * workload - 0.2 * support - 0.25 * workload * support + 0.75 * noise[0]
    factors = workload, exhaustion, support, 0.5 * exhaustion + 0.1 * workload + 0.8 * noise[1], pay
    columns = {
        ("StartDate", "Start Date"): ["2026-03-04 10:15:00"] * rows,
        ("IPAddress", "IP Address"): [f"192.0.2.{row % 250}" for row in range(rows)],
        ("Finished", "Finished"): [str(row % 20 > 0) for row in range(rows)],
        ("ResponseId", "Response ID"): [f"R_{row:08}" for row in range(rows)],
    }
    for (name, (topic, items)), factor in zip(SCALES.items(), factors, strict=True):
        for number, item in enumerate(items.split("|"), 1):
            sign = -1 if f"{name}_{number}" in REVERSED else 1
            points = np.digitize(
                sign * (0.8 * factor + 0.6 * random.normal(size=rows)), [-1.2, -0.4, 0.4, 1.2]
            )
            cells = ["Don't know" if random.random() < 0.005 else AGREEMENT[point] for point in points]
            columns[f"{name}_{number}", f"How far do you agree, about {topic}? - {item}"] = cells
    names, questions = zip(*columns, strict=True)
    text, ids = io.StringIO(), [json.dumps({"ImportId": name}) for name in names]
    csv.writer(text).writerows([names, questions, ids, *zip(*columns.values(), strict=True)])
    return {"name": "work.csv", "mimeType": "text/csv", "buffer": text.getvalue().encode()}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose(page, columns, name="survey.csv"):
    page.locator("#file").set_input_files(columns if "buffer" in columns else as_upload(columns, name))
    expect(page.locator("#dataset-name")).to_have_text(columns.get("name", name))


def upload(page, columns, name="survey.csv"):
    page.goto("/")
    expect(page.locator("#examples li").first).to_be_visible()
    choose(page, columns, name)


def fill(place, fields):
    """Sets controls by their labels."""
    for label, value in fields.items():
        control = place.get_by_label(label, exact=True)
        if isinstance(value, bool):
            control.set_checked(value)
        elif control.evaluate("node => node.tagName") == "SELECT":
            control.select_option(value)
        else:
            control.fill(value)


def recode(page, column, fields):
    press(page, f"Recode {column}")
    fill(page.locator("#recode-form"), fields)
    press(page, "Save")
    expect(page.locator("#recode-dialog")).to_be_hidden()


def reversal(column, low="-9", high="9"):
    return {f"Reverse {column}": True, "Lowest point of the scale": low, "Highest point": high}


def set_options(page, fields):
    page.locator("#more").evaluate("node => node.open = true")
    fill(page.locator("#options"), fields)


def sent(page):
    """The request that Run sends. It is held back, so that no job runs."""
    page.route("**/v1/jobs", lambda route: route.fulfill(status=422, json={"detail": "Held."}), times=1)
    with page.expect_request("**/v1/jobs") as request:
        press(page, "Run")
    expect(page.locator("#run-problem")).to_have_text("Held.")
    return request.value.post_data_json


def shown_job(page, client):
    expect(page.locator("#outcome")).to_be_visible()
    return client.job(page.url.partition("?job=")[2])


def run(page, client):
    press(page, "Run")
    return shown_job(page, client)


def rerun(page, id):
    page.goto(f"/?rerun={id}")
    expect(page).not_to_have_url(f"/?rerun={id}")
