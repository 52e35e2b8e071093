import contextlib
import shutil

import pytest

from tests.server.support import in_process
from tests.support import find_chromium

DESKTOP = {"width": 1440, "height": 900}


@pytest.fixture
def server(goal):
    pytest.importorskip("starlette")
    with in_process(goal) as client:
        yield client


@pytest.fixture(scope="package")
def driver():
    """It ends with this package, since its event loop would stop other tests from running theirs."""
    with pytest.importorskip("playwright.sync_api").sync_playwright() as started:
        yield started


@pytest.fixture(scope="package")
def browser(driver):
    program = find_chromium() or pytest.skip("needs chromium")
    return driver.chromium.launch(
        executable_path=program, args=["--disable-gpu", "--disable-software-rasterizer"]
    )


@pytest.fixture(scope="package")
def firefox(driver):
    program = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("needs firefox")
    # This channel speaks WebDriver BiDi, which Mozilla's own build understands.
    return driver.firefox.launch(channel="moz-firefox", executable_path=program)


@contextlib.contextmanager
def tab_of(browser, **options):
    """The test fails if a script throws, or if the page reaches for another server."""
    with browser.new_context(locale="en-US", **options) as context:
        tab, faults = context.new_page(), []
        own = ("http://127.0.0.1:", "file:", "data:")
        tab.set_default_timeout(30_000)
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        tab.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        yield tab
    assert not faults


@pytest.fixture
def page(browser):
    with tab_of(browser, viewport=DESKTOP) as tab:
        yield tab


@pytest.fixture(params=["browser", "firefox"], ids=["chromium", "firefox"])
def any_page(request):
    with tab_of(request.getfixturevalue(request.param), viewport=DESKTOP) as tab:
        yield tab


@pytest.fixture
def phone(browser):
    with tab_of(browser, viewport={"width": 375, "height": 740}, has_touch=True, is_mobile=True) as tab:
        yield tab
