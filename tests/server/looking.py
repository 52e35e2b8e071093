"""What the tests of the work, agents, plan, runs and graph views share."""

import os
from pathlib import Path

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

PHONE = {"width": 375, "height": 740}


def view(server, name, item=""):
    return f"{server.link}#project=project&goal=g&view={name}&item={item}"


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def expect_usable(page):
    """Nothing is wider than the window, and axe, if it is installed, finds nothing."""
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    if "AXE_CORE" not in os.environ:
        return
    if not page.evaluate("'axe' in window"):
        page.evaluate(Path(os.environ["AXE_CORE"]).read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    assert not [(each["id"], each["nodes"][0]["html"], each["nodes"][0]["failureSummary"]) for each in found]
