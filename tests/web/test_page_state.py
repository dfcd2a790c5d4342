"""Nothing on the page is lost, and nothing passes from one analysis to the next unseen."""

import random

import pytest
from playwright.sync_api import expect
from tests.service.surveys import MODEL, POPULATION, answers
from tests.web.acting import choose, press, recode, rerun, reversal, run, sent, set_options, upload
from tests.web.cases import as_upload

SHORT_MODEL = "A =~ a1 + a2 + a3\nb1 ~ A"


def stored(client, name):
    return [each for each in client.get("/v1/datasets?limit=200").json()["items"] if each["name"] == name]


def test_reading_a_file_again_keeps_its_recoding_and_replaces_its_copy(page, client):
    upload(page, answers() | {"mail": ["a@example.org"] * 100}, "again.csv")
    recode(page, "a2", reversal("a2"))
    page.get_by_text("How to read the file", exact=True).click()
    page.get_by_label("Keep identifying columns").check()
    press(page, "Read it again")
    expect(page.locator("#dataset-size")).to_contain_text("7 columns")
    page.locator("#model").fill(MODEL)
    assert sent(page)["prepare"] == {"reverse": {"a2": [-9, 9]}}
    assert len(stored(client, "again.csv")) == 1


def test_a_reversal_outside_the_model_outlasts_a_rerun_and_a_new_tab(page, client):
    upload(page, answers())
    recode(page, "b2", reversal("b2"))
    page.locator("#model").fill(SHORT_MODEL)
    job = run(page, client)
    assert "prepare" not in job["request"]
    page.get_by_role("link", name="Change and rerun").click()
    for _ in ("after the rerun", "in an empty tab"):
        expect(page).to_have_url("/")
        page.locator("#model").fill(MODEL)
        assert sent(page)["prepare"] == {"reverse": {"b2": [-9, 9]}}
        page.evaluate("sessionStorage.clear()")
        page.goto(f"/?dataset={job['dataset_id']}")


def test_a_rerun_uses_its_job_s_recoding_says_so_and_leaves_the_dataset_s(page, client):
    dataset = client.upload(answers())
    id = client.run({"model": MODEL, "dataset_id": dataset, "prepare": {"reverse": {"a2": [-9, 9]}}})["id"]
    client.patch(f"/v1/datasets/{dataset}/recoding", json={"columns": {"a3": {"reverse": [-8, 8]}}})
    rerun(page, id)
    expect(page.locator("#override-names")).to_have_text("a2, a3")
    assert sent(page)["prepare"] == {"reverse": {"a2": [-9, 9]}}
    press(page, "Use the dataset's")
    assert sent(page)["prepare"] == {"reverse": {"a3": [-8, 8]}}


def test_a_reload_loses_nothing_with_simulate_selected_or_with_unfinished_json(page):
    upload(page, answers())
    recode(page, "a2", reversal("a2"))
    page.locator("#model").fill(MODEL)
    set_options(page, {"Seed": "7"})
    before = sent(page)
    page.locator("[name=json]").fill('{"level": 0.')
    page.get_by_label("Simulate", exact=True).check()
    page.locator("#model").fill(POPULATION)
    page.reload()
    expect(page.locator("#model")).to_have_value(POPULATION)
    page.get_by_label("Fit", exact=True).check()
    expect(page.locator("[name=json]")).to_have_value('{"level": 0.')
    set_options(page, {"Any other fields of the request, as JSON": ""})
    assert sent(page) == before


def test_a_reload_after_closing_the_key_prompt_loses_nothing(page, keyed):
    key = keyed.add_key("prompted")
    page.goto(keyed.url)
    page.locator("#key").press_sequentially(f"{key}\n")
    choose(page, answers())
    recode(page, "a2", reversal("a2"))
    page.locator("#model").fill(MODEL)
    before = sent(page)
    page.route("**/v1/examples", lambda route: route.fulfill(status=401, json={}), times=1)
    page.reload()
    press(page, "Close")
    expect(page.locator("#page-problem")).to_contain_text("Enter one under Key")
    page.reload()
    assert sent(page) == before


def test_an_unsent_model_is_kept_or_asked_about(page, client):
    job = client.run({"model": MODEL, "dataset_id": (other := client.upload(answers()))})
    upload(page, answers())
    page.locator("#model").press_sequentially("b1 ~ a1")
    page.agrees = False
    press(page, "Other data")
    page.get_by_role("button", name="Loyalty").click()
    for address in (f"?rerun={job['id']}", f"?dataset={other}"):
        page.evaluate(
            "to => { history.pushState(null, '', to); dispatchEvent(new PopStateEvent('popstate')) }", address
        )
        expect(page).to_have_url("/")
    assert sent(page) == {"kind": "fit", "model": "b1 ~ a1", "dataset_id": other}
    with page.expect_event("dialog"):
        page.close(run_before_unload=True)
    assert page.questions == ["confirm", "confirm", "beforeunload"]


@pytest.mark.parametrize("example", ["Study: small sample ridge", "Study: power", "Democracy"])
def test_an_example_leaves_no_option_behind(page, example):
    page.goto("/")
    page.get_by_role("button", name=example).click()
    expect(page.locator("#model-status")).to_be_visible()
    choose(page, answers())
    page.locator("#model").fill(MODEL)
    assert sent(page).keys() == {"kind", "model", "dataset_id"}


def test_the_last_file_chosen_wins(page):
    held = []
    page.goto("/")
    page.route("**/v1/datasets?name=large.csv", lambda route: held.append(route))
    with page.expect_request("**/v1/datasets?name=large.csv"):
        page.locator("#file").set_input_files(as_upload(answers(), "large.csv"))
    page.locator("#model").fill("y ~ x")
    press(page, "Run")
    expect(page.locator("#run-problem")).to_contain_text("still being read")
    with page.expect_event("requestfailed") as failed:
        choose(page, {"x": [1, 2], "y": [3, 4]}, "small.csv")
    assert held and failed.value.url.endswith("large.csv")


def test_a_dataset_from_history_is_read_again_from_its_own_file(page, client):
    first = as_upload(answers() | {"mail": ["a@example.org"] * 100}, "earlier.csv")
    upload(page, first)
    choose(page, {"x": [1, 2]}, "later.csv")
    page.get_by_role("link", name="History").click()
    page.get_by_role("link", name="earlier.csv").click()
    expect(page.locator("#dataset-name")).to_have_text("earlier.csv")
    page.get_by_text("How to read the file", exact=True).click()
    page.get_by_label("Keep identifying columns").check()
    with page.expect_file_chooser() as chooser:
        press(page, "Choose its file and read it again")
    chooser.value.set_files(first)
    expect(page.locator("#dataset-size")).to_have_text("100 rows, 7 columns")
    assert [each["version"] for name in ("earlier.csv", "later.csv") for each in stored(client, name)] == [
        2,
        1,
    ]


@pytest.mark.parametrize("reverse", [{"a2": [-9, 9]}, ["a2"]])
def test_a_job_whose_dataset_is_gone_passes_no_recoding_to_another_file(page, client, reverse):
    job = client.run(
        {"model": MODEL, "dataset_id": client.upload(answers()), "seed": 5, "prepare": {"reverse": reverse}}
    )
    client.delete(f"/v1/datasets/{job['dataset_id']}")
    rerun(page, job["id"])
    expect(page.locator("#data-problem")).to_contain_text("recoding is not carried over")
    choose(page, answers())
    assert sent(page) | {"dataset_id": None} == {"kind": "fit", "model": MODEL, "seed": 5, "dataset_id": None}


def test_sample_sizes_are_read_as_meant_or_asked_about(page):
    page.goto("/")
    page.get_by_label("Simulate", exact=True).check()
    page.locator("#model").fill(POPULATION)
    for typed, sizes in (("7,500; 12,500", [7500, 12_500]), ("50, 100, 2000", [50, 100, 2000])):
        page.get_by_label("Sample sizes").fill(typed)
        assert sent(page)["n"] == sizes
    for typed in ("7,500", "100,200,400", "1.000", "7,50; 9"):
        page.get_by_label("Sample sizes").fill(typed)
        press(page, "Run")
        expect(page.locator("#run-problem")).to_contain_text(f"'{typed.partition(';')[0]}'")


def test_the_group_an_ordinal_item_and_the_model_follow_a_renaming(page, client):
    upload(page, answers(200) | {"b3": [1, 2, 2, 3, 3] * 40, "g": ["u", "v"] * 100})
    page.locator("#model").fill(MODEL)
    recode(page, "b3", {"Ordinal: analyse as ordered categories": True})
    set_options(page, {"Groups": "g"})
    recode(page, "g", {"Name of g": "site"})
    recode(page, "b3", {"Name of b3": "last one"})
    request = run(page, client)["request"]
    assert (request["group"], request["ordinal"]) == ("site", ["last one"]) and '"last one"' in request[
        "model"
    ]


AS_SHOWN = """() => ({
  dataset: document.querySelector("#dataset-name").textContent,
  model: document.querySelector("#model").value,
  seed: document.querySelector("[name=seed]").value,
  weights: document.querySelector("[name=weights]").selectedOptions[0].text,
  rows: [...document.querySelector("#columns").rows].map((row) =>
    [row.querySelector("button").value, row.querySelector("th span").textContent,
      row.querySelector(".recoded").textContent]),
})"""


class Walker:
    """Acts at random, and reads back what the page shows."""

    def __init__(self, page, server, seed):
        self.page, self.server, self.dice, self.count = page, server, random.Random(seed), 0
        page.goto(server.url)
        self._enter_key()

    def _enter_key(self):
        self.count += 1
        key = self.server.add_key(f"walker-{self.dice.random()}")
        self.headers, self.jobs = {"Authorization": f"Bearer {key}"}, []
        self.page.locator("#key").fill(key)
        press(self.page, "Use this key")
        expect(self.page.locator("#examples li").first).to_be_visible()
        expect(self.page.locator("#model")).to_have_value("")
        self.upload()

    def shown(self):
        expect(self.page.locator("#dataset")).to_be_visible()
        return self.page.evaluate(AS_SHOWN)

    def upload(self):
        self.count += 1
        choose(self.page, answers() | {"w": [1, 2] * 50}, f"file {self.count}.csv")
        assert [row[1:] for row in self.shown()["rows"]] == [[name, ""] for name in [*answers(), "w"]]
        self.write()

    def write(self):
        *items, _ = (name for _, name, _ in self.shown()["rows"])
        self.page.locator("#model").fill("F =~ " + " + ".join(self.dice.sample(items, 4)))

    def recode(self):
        stored, name, summary = self.dice.choice(self.shown()["rows"])
        self.count += 1
        flip = {f"Reverse {stored}": False} if summary or stored == "w" else reversal(stored)
        recode(self.page, name, flip | {f"Name of {stored}": self.dice.choice([name, f"x{self.count}"])})

    def option(self):
        set_options(
            self.page, {"Seed": self.dice.choice(["", "3"]), "Sampling weights": self.dice.choice(["", "w"])}
        )

    def reload(self):
        before = self.shown()
        self.page.reload()
        assert self.shown() == before

    def run_and_go_back(self):
        before = self.shown()
        with self.page.expect_response("**/v1/jobs") as reply:
            press(self.page, "Run")
        self.jobs.append((reply.value.json()["id"], reply.value.request.post_data_json))
        expect(self.page.locator("#job")).to_be_visible()
        self.page.go_back()
        assert self.shown() == before

    def rerun(self):
        if self.jobs:
            id, request = self.dice.choice(self.jobs)
            self.page.goto(f"{self.server.url}/?rerun={id}")
            expect(self.page).to_have_url(f"{self.server.url}/")
            assert sent(self.page) == request

    def change_key(self):
        press(self.page, "Key")
        self._enter_key()

    def check(self):
        shown, request = self.shown(), sent(self.page)
        dataset = self.server.client.get(f"/v1/datasets/{request.pop('dataset_id')}", headers=self.headers)
        assert dataset.json()["name"] == shown["dataset"]
        used = {*shown["model"].split(), shown["weights"]}
        prepare = {
            "rename": {old: name for old, name, _ in shown["rows"] if name != old and name in used},
            "reverse": {name: [-9, 9] for _, name, words in shown["rows"] if words and name in used},
        }
        expected = {
            "kind": "fit",
            "model": shown["model"],
            "seed": shown["seed"] and int(shown["seed"]),
            "weights": shown["weights"].replace("None", ""),
            "prepare": {step: own for step, own in prepare.items() if own},
        }
        assert request == {name: value for name, value in expected.items() if value}


def test_whatever_is_done_the_request_sent_is_what_the_page_shows(page, keyed):
    walker = Walker(page, keyed, seed=1)
    actions = ["upload", "write", "option", "reload", *["recode"] * 3, *["run_and_go_back", "rerun"] * 2]
    for last in ("change_key", "reload"):
        for action in (*walker.dice.sample(actions, len(actions)), "rerun", last):
            getattr(walker, action)()
            walker.check()
