"""A supervisor's day, from a sentence to merged work, with no terminal."""

import shlex
import sys
from pathlib import Path

import pytest

from tests.server.looking import expect, view
from tests.server.people import Traveller, Typist
from tests.turns.support import WORK

pytestmark = pytest.mark.slow

EXPORTER = "Write the CSV exporter"
# What the supervisor and the agents write, and names.
THEIRS = (
    """LoopX|project|main|dev|loopx-work/g|Ship it|Add CSV export|Also document it.|Write the exporter
Write the CSV exporter|Use the standard|module.|Stream the rows|Do not|buffer the table|Every row is written
The delimiter can be chosen|Add the command|Add a spreadsheet format|Document it|Planned it.|done
and all tests pass.|At export.py:1:|Write a header row
Reading export.py|Give it a --quiet option.|Where does the guide go?
In the README|On its own page|Keep it short.|export.py|command.py|sheet.py|README.md|goals/g/STATE.md
""".strip()
    .replace("\n", "|")
    .split("|")
)


@pytest.fixture
def team(goal, tmp_path):
    """The agents' hosts, as an operator stores them once."""
    command = shlex.join([sys.executable, str(Path(__file__).with_name("scripted_team.py")), str(tmp_path)])
    for agent in "ab":
        goal.ok("agent", "configure", agent, "--host-command", command)
    yield
    (tmp_path / "go").touch()
    goal.ok("run", "--stop")


@pytest.fixture(params=["by keyboard", "on a phone in Chinese"])
def person(request):
    if request.param == "by keyboard":
        return Typist(request.getfixturevalue("page"))
    return Traveller(request.getfixturevalue("phone"), THEIRS)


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
    person.write(EXPORTER, "Title")
    person.look()
    person.press("Save")
    expect(page.locator(".planned h3").first).to_have_text(EXPORTER)
    person.sees(".deciding", "Approval lets these commands run here, with your rights:")
    person.press("Approve the plan")
    person.follow(person.said("Start a run"))


def start_run(person):
    person.open("Agents")
    person.write("20", "Budget in US dollars")
    person.press("Start a run")


def sees_run_end(person, turns, done):
    figures = "The last run cost {2}. Turns: {1}. Todos done: {0}."
    person.sees(".run", figures, done, turns, f"${turns / 4:.2f}")


def review(person, title):
    person.open("Work")
    person.follow(title)


def revise_and_drop(person):
    review(person, EXPORTER)
    person.use(person.page.locator("[data-place]").first)
    person.page.keyboard.insert_text("Write a header row.")
    person.sees(".deciding", "An approval carries no comments. Remove them to approve.")
    person.press("Ask for changes")
    person.sees(".listing", "Returned")
    person.follow("Add a spreadsheet format")
    person.press("Drop…")
    person.sees(".deciding", "Give this work up, and cancel its todo?")
    person.press("Drop it")
    person.sees(".listing", "Dropped")


def approve(person):
    review(person, EXPORTER)
    expect(person.page.locator(".lines")).to_contain_text("writeheader")
    person.press("Approve")
    person.sees(".listing", "Landed")


def watch_tell_and_stop(person):
    page = person.page
    working = page.locator(".agent", has_text="Reading export.py")
    person.press("Activity", within=working)
    expect(page.locator("#log")).to_contain_text("Reading export.py")
    person.sees(".agents", "Working")
    person.write("Give it a --quiet option.", "Message to every agent")
    page.keyboard.press("Enter")
    expect(page.locator(".toast.good", has_text=person.said("Message to every agent"))).to_be_visible()
    person.press("Stop the turn…")
    person.sees(".agents", "End this turn now?")
    person.press("End it")
    person.sees(".run", "Nothing was runnable.")


def reopen(person):
    person.open("Board")
    person.follow("Add the command")
    person.sees("#detail", "Blocked")
    person.press("Reopen")
    person.sees("#detail", "An agent can run it now")
    person.use(person.page.get_by_role("link", name=person.said("Close"), exact=True))


def answer(person):
    page = person.page
    person.follow(person.said("A question holds its work"))
    person.choose(page.get_by_label("In the README"))
    person.write("Keep it short.", "A condition, a reason, or an answer of your own")
    person.look()
    person.press("Approve")
    person.sees(".need.gone", "Approved")
    person.use(page.locator(".goal h3 a"))


def merge(person):
    person.open("Runs")
    expect(person.page.locator(".ran").first).to_be_visible()
    person.look()
    person.open("Work")
    person.follow(person.said("Review and merge"))
    expect(person.page.locator(".file")).to_have_count(3)
    person.press("Merge into {0}", "main")
    person.sees("#merged", "Merged into {0}", "main")


def day(person, let_the_turn_end):
    plan(person)
    person.open("Graph")
    person.sees(".graphing", "Holds the most work")
    start_run(person)
    sees_run_end(person, turns=2, done=1)
    revise_and_drop(person)
    start_run(person)
    sees_run_end(person, turns=1, done=0)
    approve(person)
    start_run(person)
    watch_tell_and_stop(person)
    reopen(person)
    let_the_turn_end()
    start_run(person)
    sees_run_end(person, turns=2, done=1)
    answer(person)
    start_run(person)
    sees_run_end(person, turns=1, done=1)
    merge(person)


def test_from_a_sentence_to_merged_work(goal, team, server, person, tmp_path):
    person.page.goto(view(server, "plan"))
    day(person, (tmp_path / "go").touch)

    assert goal.git("rev-parse", "main") == goal.git("rev-parse", WORK)
    assert goal.git("ls-files").split() == ["README.md", "command.py", "export.py"]
    assert "writeheader" in (goal.path / "export.py").read_text()
    assert (goal.path / "command.py").read_text() == "QUIET = True\n"
    assert goal.git("status", "--porcelain") == ""
