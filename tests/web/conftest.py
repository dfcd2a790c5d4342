import re

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 30_000


# Playwright keeps an event loop running in this thread, which must end before other folders' tests.
@pytest.fixture(scope="package")
def playwright():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="package")
def browser(playwright, program):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    return playwright.chromium.launch(executable_path=program("chromium-headless-shell"), args=quiet)


@pytest.fixture
def page(browser, server):
    """A fresh tab. The test fails if a script fails, the policy is broken, or another host is asked."""
    faults = []

    def heard(message):
        # The browser also logs refusals and lost connections, which tests bring about on purpose.
        if message.type == "error" and not re.search("status of 4|ERR_FAILED", message.text):
            faults.append(message.text)

    def asked(request):
        if not request.url.startswith(("http://127.0.0.1:", "file:", "blob:")):
            faults.append(request.url)

    def answer(dialog):
        """A test sets `agrees`, and reads `questions`."""
        tab.questions.append(dialog.type)
        if dialog.type not in ("confirm", "beforeunload"):
            faults.append(dialog)
        dialog.accept() if tab.agrees else dialog.dismiss()

    with browser.new_context(base_url=server.url) as context:
        tab = context.new_page()
        tab.set_default_timeout(PATIENCE_MS)
        tab.on("console", heard)
        tab.on("request", asked)
        tab.on("pageerror", lambda error: faults.append(str(error)))
        tab.on("dialog", answer)
        tab.agrees, tab.questions = True, []
        yield tab
    assert faults == []
