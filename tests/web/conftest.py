import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 30_000


# Playwright keeps an event loop running in this thread, which must end before other folders' tests.
@pytest.fixture(scope="package")
def browser(program):
    expect.set_options(timeout=PATIENCE_MS)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def page(browser, server):
    """A fresh tab. The test fails if a script fails, the policy is broken, or another host is asked."""
    faults = []

    def heard(message):
        # The browser also logs every refusal by the API, which tests bring about on purpose.
        if message.type == "error" and "responded with a status of 4" not in message.text:
            faults.append(message.text)

    def asked(request):
        if not request.url.startswith(("http://127.0.0.1:", "file:", "blob:")):
            faults.append(request.url)

    with browser.new_context(base_url=server.url) as context:
        tab = context.new_page()
        tab.set_default_timeout(PATIENCE_MS)
        tab.on("console", heard)
        tab.on("request", asked)
        tab.on("pageerror", lambda error: faults.append(str(error)))
        tab.on(
            "dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog)
        )
        yield tab
    assert faults == []
