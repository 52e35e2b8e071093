"""Status, the inboxes, the board and the dashboard agree on what needs a person."""

import random
import shlex
from datetime import UTC, datetime, timedelta

import pytest

from loopx.attention import needs
from loopx.commands.views.home import FirstScreen
from loopx.commands.views.home import home as home_page
from loopx.kernel.call import Call
from loopx.session import Session
from tests.attention.support import add_goal, gate, ids, plant, run_at
from tests.attention.test_agreement import START, random_state
from tests.support import cli


def agreed_needs(project, now=None):
    """Return the needs that status lists, having checked every other reader against them."""
    listed = run_at(now, project, "status", limit=0)["needs"]["items"]
    assert len(set(ids(listed, "need_id"))) == len(listed)
    repairs = [need for need in listed if need["source"] == needs.HEALTH]
    gates = [need for need in listed if need["kind"] == needs.GATE]

    summary = run_at(now, project, "global-summary", limit=0)
    asked = [action for action in summary["actions"] if action["requires_user_approval"]]
    assert summary["summary"]["decision_count"] == len(asked) == len(listed) - len(repairs)
    assert set(ids(repairs, "why")) <= set(ids(run_at(now, project, "global-risks")["risks"], "summary"))
    gate_rows = run_at(now, project, "global-gates", limit=0)["gates"]
    gate_need_ids = [f"{needs.GATE}:{row['goal_id']}:{row['gate_id']}" for row in gate_rows]
    assert sorted(gate_need_ids) == sorted(ids(gates, "need_id"))

    session = Session(Call(project=str(project.path)), clock=lambda: now or datetime.now(UTC))
    home = session.run(home_page, FirstScreen(limit=0))
    assert home["needs"]["items"] == listed
    assert len(home["gates"]) + len(home["user_todos"]) + len(home["notices"]) == len(listed)

    subjects = {need["need_id"].rpartition(":")[2] for need in listed}
    columns = {column["lane"]: column["cards"] for column in run_at(now, project, "board", limit=0)["lanes"]}
    for card in columns["needs_you"]:
        assert subjects & {card["todo_id"], card["hold"]["ref"]}
    assert set(ids(home["user_todos"])) <= set(ids(columns["needs_you"]))
    return listed


@pytest.mark.parametrize("seed", range(8))
def test_the_readers_agree_on_random_states(goal, seed):
    dice = random.Random(seed)
    plant(goal, random_state(dice))
    goal.git("update-ref", "refs/loopx/acknowledged", goal.tip)
    goal.add("For a person", "--role", "user", "--depends-on", f"t{dice.randrange(8)}")
    for hours in (0, 5, 9):
        agreed_needs(goal, START + timedelta(hours=hours))


def test_every_kind_of_need_shows_everywhere_until_it_is_met(goal):
    assert agreed_needs(goal) == []
    work = goal.add("Work", "--agent-id", "a", "--validate", "make check")
    gate(goal, "Go on?", "--blocks", work)
    goal.add("Buy the domain", "--role", "user")
    goal.add("Afterwards", "--role", "user", "--depends-on", work)
    goal.add("A mistake")
    goal.ok("rollback", "plan", goal.tip, "--reason", "Wrong")
    goal.add("Proposed", "--propose", "idea")
    goal.ok("dreaming", "add", "Try a cache")
    before = agreed_needs(goal)
    kinds = [
        "operator_gate",
        "planned_rollback",
        "proposal",
        "suggestion",
        "untrusted_commands",
        "user_action",
    ]
    assert sorted(ids(before, "kind")) == kinds

    goal.add("Unrelated")
    assert ids(agreed_needs(goal), "need_id") == ids(before, "need_id")
    for need in before:
        assert goal.run(*shlex.split(need["command"])[1:]).code == 0, need
    goal.ok("proposal", "accept", "idea")
    goal.ok("trust", "--yes")
    assert agreed_needs(goal) == []


def test_open_proposals_are_decisions_in_the_summary_and_on_the_saved_page(goal, tmp_path):
    for name in ("one", "two"):
        goal.add(f"Proposed {name}", "--propose", name)
    assert "2 decisions for you" in cli("global-summary").out
    assert "loopx proposal diff two" in goal.run("status", "--html", tmp_path / "page.html").out
    assert '"need_id": "proposal:g:two"' in (tmp_path / "page.html").read_text()
    assert goal.ok("status", "--at", goal.tip)["needs"]["items"] == []
    add_goal(goal, "h", "z")
    assert goal.ok("global-summary", "--goal-id", "h")["summary"]["decision_count"] == 0
    assert goal.ok("status", "--goal-id", "h")["needs"]["items"] == []
    goal.ok("proposal", "reject", "one")
    assert "1 decision for you" in cli("global-summary").out


def test_one_function_adds_a_kind_of_need_to_every_reader(goal, monkeypatch):
    def held_work(source):
        for todo in source.facts.todos:
            yield needs.Need("held_work", todo.title, f"loopx todo show {todo.todo_id}", about=todo.todo_id)

    monkeypatch.setattr(needs, "GOAL_SOURCES", [*needs.GOAL_SOURCES, held_work])
    todo = goal.add("Sign it off")
    assert ids(goal.ok("status")["needs"]["items"], "need_id") == [f"held_work:g:{todo}"]
    assert goal.ok("global-summary")["summary"]["decision_count"] == 1
    columns = {column["lane"]: ids(column["cards"]) for column in goal.ok("board")["lanes"]}
    assert columns["needs_you"] == [todo]
