"""The manual as the service serves it. It is built when the package is installed."""

import re
import tomllib

from playwright.sync_api import expect
from tests.service.harness import ROOT


def test_every_page_is_in_the_navigation_once():
    navigation = tomllib.loads((ROOT / "zensical.toml").read_text())["project"]["nav"]
    pages = [str(path.relative_to(ROOT / "docs")) for path in ROOT.glob("docs/**/*.md")]
    assert sorted(re.findall(r"[\w/-]+\.md", str(navigation))) == sorted(pages)


def test_a_search_finds_a_page_without_asking_another_host(page):
    page.goto("/")
    page.get_by_role("link", name="Manual").click()
    page.get_by_role("button", name="Search").click()
    page.get_by_role("combobox", name="Search").fill("orange juices")
    page.get_by_role("option", name="Jung's orange juices").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("The two papers")
