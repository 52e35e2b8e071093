"""A supervisor's day, from a sentence to merged work, with no terminal."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from tests.server.looking import PHONE, button, expect, expect_usable, view
from tests.support import ROOT
from tests.turns.support import WORK

MOST_TABS = 150


class Supervisor:
    """Someone at a desk, who reads English and has a mouse."""

    def __init__(self, page):
        self.page = page

    def said(self, phrase, *values):
        return phrase.format(*values)

    def reach(self, control):
        control.click()

    def use(self, control):
        control.click()

    def press(self, phrase, *values, within=None):
        self.use(button(within or self.page, self.said(phrase, *values)))

    def follow(self, words):
        self.use(self.page.locator("main").get_by_role("link", name=words).first)

    def open(self, tab):
        self.use(self.page.locator(".tabs a", has_text=self.said(tab)))

    def write(self, text, label, *values):
        self.reach(self.page.get_by_label(self.said(label, *values), exact=True))
        self.page.keyboard.press("Control+a")
        self.page.keyboard.insert_text(text)

    def sees(self, selector, phrase, *values):
        expect(self.page.locator(selector)).to_contain_text(self.said(phrase, *values))
        expect_usable(self.page)


class Traveller(Supervisor):
    """Someone with a phone's screen, who reads Chinese and has only a keyboard."""

    def __init__(self, page):
        super().__init__(page)
        page.set_viewport_size(PHONE)
        page.add_init_script("Object.defineProperty(navigator, 'language', {value: 'zh-CN'})")
        self.chinese = {}
        for path in sorted((ROOT / "templates/dashboard").glob("*.zh.json")):
            self.chinese.update(json.loads(path.read_text()))

    def said(self, phrase, *values):
        return self.chinese[phrase].format(*values)

    def reach(self, control):
        expect(control).to_be_enabled()
        side = """(wanted) => wanted === document.activeElement ? null
            : wanted.compareDocumentPosition(document.activeElement) & 2 ? "Tab" : "Shift+Tab" """
        for _ in range(MOST_TABS):
            key = control.evaluate(side)
            if key is None:
                return
            self.page.keyboard.press(key)
        pytest.fail(f"Tab does not reach {control}")

    def use(self, control):
        self.reach(control)
        self.page.keyboard.press("Enter")


@pytest.fixture
def team(goal, tmp_path):
    """The agents' hosts, as an operator stores them once."""
    command = shlex.join([sys.executable, str(Path(__file__).with_name("scripted_team.py")), str(tmp_path)])
    for agent in "ab":
        goal.ok("agent", "configure", agent, "--host-command", command)
    yield
    (tmp_path / "go").touch()
    goal.ok("run", "--stop")


def plan(person):
    page = person.page
    person.write("Add CSV export", "What do you want done?")
    person.press("Draft a plan")
    expect(page.locator(".planned")).to_have_count(3)
    person.write("Also document it.", "What should change?")
    person.press("Ask for changes")
    expect(page.locator(".planned")).to_have_count(4)
    person.press("I have read it")
    person.press("Edit {0}", "Write the exporter")
    person.write("Write the CSV exporter", "Title")
    person.press("Save")
    expect(page.locator(".planned h3").first).to_have_text("Write the CSV exporter")
    person.sees(".deciding", "Approval lets these commands run here, with your rights:")
    person.press("Approve the plan")
    person.follow(person.said("Start a run"))


def run(person):
    person.write("20", "Budget in US dollars")
    person.press("Start a run")


def review(person, title):
    person.open("Work")
    person.follow(title)


@pytest.mark.parametrize("kind", [Supervisor, Traveller])
def test_from_a_sentence_to_merged_work(goal, team, server, page, tmp_path, kind):
    person = kind(page)
    page.goto(view(server, "plan"))
    plan(person)
    run(person)
    person.sees(".run", "Nothing was runnable.")

    review(person, "Write the CSV exporter")
    person.use(page.locator("[data-place]").first)
    page.keyboard.insert_text("Write a header row.")
    person.sees(".deciding", "An approval carries no comments. Remove them to approve.")
    person.press("Ask for changes")
    person.sees(".listing", "Returned")
    person.follow("Add a spreadsheet format")
    person.press("Drop…")
    person.press("Drop it")
    person.sees(".listing", "Dropped")

    person.open("Agents")
    run(person)
    person.sees(".listing", "Held")
    person.sees(".run", "Nothing was runnable.")
    review(person, "Write the CSV exporter")
    expect(page.locator(".lines")).to_contain_text("writeheader")
    person.press("Approve")
    person.sees(".listing", "Landed")

    person.open("Agents")
    run(person)
    expect(page.locator(".latest")).to_have_text("Reading export.py")
    person.sees(".agents", "Working")
    person.write("Give it a --quiet option.", "Message to every agent")
    page.keyboard.press("Enter")
    expect(page.locator(".toast.good", has_text=person.said("Message to every agent"))).to_be_visible()
    (tmp_path / "go").touch()
    expect(page.locator(".agents .turn")).to_have_count(0)
    person.sees(".run", "Nothing was runnable.")

    person.open("Work")
    person.follow(person.said("Review and merge"))
    expect(page.locator(".file")).to_have_count(3)
    person.press("Merge into {0}", "main")
    person.sees("#merged", "Merged into {0}", "main")

    assert goal.git("rev-parse", "main") == goal.git("rev-parse", WORK)
    assert goal.git("ls-files").split() == ["README.md", "command.py", "export.py"]
    assert "writeheader" in (goal.path / "export.py").read_text()
    assert (goal.path / "command.py").read_text() == "QUIET = True\n"
    assert goal.git("status", "--porcelain") == ""
