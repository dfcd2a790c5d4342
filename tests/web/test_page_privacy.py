"""Nothing on the page passes from one file, or one key, to the next."""

import pytest
from playwright.sync_api import expect
from tests.service.harness import Client
from tests.service.surveys import MODEL, answers
from tests.web.acting import choose, press


def test_reading_options_hold_for_one_file(page):
    columns = {"x": [1.101, 2.202], "mail": ["a@example.org", "b@example.org"]}
    page.goto("/")
    expect(page.locator("#examples li").first).to_be_visible()
    page.get_by_text("How to read the file", exact=True).click()
    page.get_by_label("Keep identifying columns").check()
    page.get_by_label("Decimal mark").select_option(",")
    choose(page, columns, "first.csv")
    expect(page.locator("#columns tr")).to_contain_text(["1101 to 2202", "mail"])
    choose(page, columns, "second.csv")
    expect(page.locator("#columns tr")).to_have_count(1)
    expect(page.locator("#columns")).to_contain_text("1.101 to 2.202")


def test_a_column_is_erased_from_its_dialog(page, client):
    id = client.upload({"x": [1, 2], "remark #1": ["one", "two"]})
    page.goto(f"/?dataset={id}")
    press(page, "Recode remark #1")
    press(page, "Erase this column")
    expect(page.locator("#dataset-size")).to_have_text("2 rows, 1 column")
    assert client.get(f"/v1/datasets/{id}").json()["erased"] == ["remark #1"]


@pytest.mark.parametrize("way", ["button", "prompt", "forgotten"])
def test_a_change_of_key_leaves_nothing_of_the_first(page, keyed, way):
    def enter(key):
        page.locator("#key").fill(key)
        press(page, "Use this key")

    def assert_clear():
        expect(page.locator("#examples li").first).to_be_visible()
        expect(page.locator("#model")).to_have_value("")
        expect(page.locator("#read-again")).to_be_disabled()
        assert not [text for text in ("payroll", "a1") if text in page.content()]
        assert "a1" not in page.evaluate("sessionStorage.analysis ?? ''")

    server, first, second = keyed, keyed.add_key(f"first-{way}"), keyed.add_key(f"second-{way}")
    page.goto(server.url)
    enter(first)
    expect(page.locator("#examples li").first).to_be_visible()
    choose(page, answers(), "payroll.csv")
    page.locator("#model").fill(MODEL)
    press(page, "Run")
    expect(page.locator("#outcome")).to_be_visible()
    page.get_by_role("link", name="Analysis").click()
    if way == "prompt":
        server.revoke_keys(f"first-{way}")
        page.get_by_text("How to read the file", exact=True).click()
        press(page, "Read it again")
    else:
        press(page, "Key")
    if way == "forgotten":
        enter("")
        expect(page.locator("#key-reason")).to_contain_text("needs a key")
        assert "payroll" not in page.content()
    enter(second)
    assert_clear()
    page.reload()
    assert_clear()
    assert Client(server.url, second).get("/v1/datasets").json()["items"] == []
