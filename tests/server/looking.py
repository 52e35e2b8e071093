"""What the tests of the work, agents, plan, runs and graph views share."""

import os
from pathlib import Path

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

PHONE = {"width": 375, "height": 740}
VIOLATIONS = """async (rules) => {
  const only = rules.length ? { runOnly: rules } : {};
  const { violations } = await axe.run({ resultTypes: ["violations"], preload: false, ...only });
  return violations.map(({ id, nodes: [first] }) => [id, first.html, first.failureSummary]);
}"""


def view(server, name, item=""):
    return f"{server.link}#project=project&goal=g&view={name}&item={item}"


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def expect_usable(page, *rules):
    """Nothing is wider than the window, and axe, if installed, finds nothing. `rules` narrows it."""
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    if "AXE_CORE" not in os.environ:
        return
    if not page.evaluate("'axe' in window"):
        page.evaluate(Path(os.environ["AXE_CORE"]).read_text() + ";0")
    found = page.evaluate(VIOLATIONS, list(rules))
    assert not found, found
