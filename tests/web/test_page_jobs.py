"""Following jobs, and finding them again."""

import re

from playwright.sync_api import expect
from tests.service.surveys import MODEL, POPULATION, answers, small_fit
from tests.web.acting import press

ENDLESS = {
    "kind": "simulate",
    "population": POPULATION,
    "standardized": True,
    "n": [20_000],
    "replications": 100_000,
}


def test_the_page_outlasts_an_outage_and_a_lost_answer_and_sees_that_its_job_is_deleted(page, client):
    id = client.submit(ENDLESS)
    # The page's patience is shortened, and one poll is never answered.
    page.add_init_script(
        "const wait = AbortSignal.timeout; AbortSignal.timeout = (ms) => wait.call(AbortSignal, ms / 20)"
    )
    for fail in (lambda route: None, lambda route: route.abort()):
        page.route(f"**/v1/jobs/{id}", fail, times=1)
    page.goto(f"/?job={id}")
    expect(page.locator("#outage")).to_contain_text("Still trying")
    expect(page.locator("#job-progress")).to_contain_text("Running")
    expect(page.locator("#outage")).to_be_hidden()
    client.delete(f"/v1/jobs/{id}").raise_for_status()
    expect(page.locator("#page-problem")).to_contain_text("has been deleted")
    expect(page.locator("#job")).not_to_contain_text(re.compile("running"))


def test_history_is_searched_keeps_old_datasets_names_and_updates_its_badges(page, client):
    dataset = client.post("/v1/datasets?name=Oldest wave", json=answers()).json()["id"]
    client.run({"model": MODEL, "dataset_id": dataset})
    for _ in range(50):
        client.upload({"x": [1]})
    page.goto(f"/?job={client.run(small_fit())['id']}")
    press(page, "Rename")
    page.keyboard.type("Pilot <b>study\n")
    expect(page.locator("#job-title")).to_have_text("Pilot <b>study")
    id = client.submit(ENDLESS)
    page.get_by_role("link", name="History").click()
    expect(page.locator("#jobs .status").first).to_have_text(re.compile("queued|running"))
    client.post(f"/v1/jobs/{id}/cancel")
    expect(page.locator("#jobs .status").first).to_have_text("cancelled")
    expect(page.locator("#usage")).to_contain_text(re.compile(r"You store [\d.]+ MB"))
    for words, title in (("oldest", "Fit on Oldest wave"), ("pilot <b", "Pilot <b>study")):
        page.get_by_label("Search the jobs").fill(words)
        expect(page.locator("#jobs a")).to_have_text([title])


def test_on_a_phone_an_estimate_and_its_interval_are_in_view(page, client):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"/?job={client.run(small_fit())['id']}")
    cells = page.locator("#estimates").get_by_role("row", name="A → B").locator("td")
    expect(cells.first).to_be_visible()
    edges = cells.evaluate_all("all => all.map(cell => cell.getBoundingClientRect().right)")
    assert "[" in "".join(cells.all_inner_texts()) and max(edges) <= 390
