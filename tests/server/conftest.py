import shutil

import pytest

from tests.server.support import in_process


@pytest.fixture
def server(goal):
    pytest.importorskip("starlette")
    with in_process(goal) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A tab. The test fails if a script throws, or if the page reaches for another server."""
    with browser.new_context(locale="en-US", viewport={"width": 1440, "height": 900}) as context:
        tab, faults = context.new_page(), []
        own = ("http://127.0.0.1:", "file:", "data:")
        tab.set_default_timeout(15_000)
        tab.on("pageerror", faults.append)
        tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        tab.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        yield tab
    assert not faults
