"""The main path in Firefox: from a worded export to a moderated mediation in Word.

Playwright drives only its own build of Firefox, so this uses Selenium.
"""

import zipfile

import docx
import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver.support.expected_conditions import visibility_of_element_located
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait
from tests.service.harness import until
from tests.web.acting import qualtrics_export
from tests.web.cases import printed

BATTERIES = {"X": ("Q1", "load"), "M": ("Q2", "tired"), "W": ("Q3", "help"), "Y": ("Q4", "quit")}


@pytest.fixture
def firefox(program, tmp_path):
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr")
    options.add_argument("--headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(tmp_path))
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
        yield driver


def test_a_worded_export_becomes_a_moderated_mediation_in_word(firefox, server, tmp_path):
    patient = WebDriverWait(firefox, 30, 0.05, [StaleElementReferenceException])

    def shown(selector):
        return patient.until(visibility_of_element_located(("css selector", selector)))

    def click(selector):
        patient.until(lambda _: shown(selector).click() is None)

    (tmp_path / "work.csv").write_bytes(qualtrics_export()["buffer"])
    firefox.get(server.url)
    shown("#examples li")
    firefox.find_element("id", "file").send_keys(str(tmp_path / "work.csv"))
    click("#drop-unfinished")
    shown("#rows-kept")
    for stem, name in BATTERIES.values():
        click(f"[aria-label='Recode the battery {stem}']")
        shown("[name=stem]").send_keys(name)
        if stem in ("Q1", "Q2"):
            click(f"[aria-label='Reverse {stem}_3']")
        click("#recode-form .primary")
        shown(f"[aria-label='Recode the battery {name}']")
    click("#build")
    Select(shown("[name=pattern]")).select_by_value("first_stage")
    for role, (_, name) in BATTERIES.items():
        options = Select(shown(f"[name={role}]")).options
        next(own for own in options if own.text.startswith(f"{name} (a factor of 4 items)")).click()
    click("#build-form .primary")
    shown("#preview svg")
    click("#run")
    click("#downloads .primary")
    result = server.client.job(firefox.current_url.partition("?job=")[2])["result"]
    index = next(each["index"]["help"] for each in result["conditional_effects"] if each["index"])
    assert result["n"] == 380 and index["ci_upper"] < 0
    assert min(each["est"] for each in result["parameters"] if each["op"] == "=~") > 0
    file = until(lambda: next(filter(zipfile.is_zipfile, tmp_path.glob("*.docx")), None))
    rows = [[cell.text for cell in row.cells] for table in docx.Document(file).tables for row in table.rows]
    assert any("help" in row[0] and row[1:2] == [printed(index["est"])] for row in rows)
