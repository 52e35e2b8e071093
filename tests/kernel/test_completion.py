"""Who may complete a todo, and what must have passed."""

import pytest

from loopx.kernel import completion
from loopx.kernel.completion import Report, Successor
from tests.kernel.support import World, refused


def test_the_goals_validators_and_the_todos_must_all_have_passed():
    world = World(validators=("make test",))
    todo = world.add_todo("a", validators=("make docs",))
    assert completion.require_completable(world.context(), todo) == ("make test", "make docs")
    with refused("validators_changed"):
        completion.complete(world.draft(), todo, Report(), ["make test"])
    assert completion.complete(world.draft(), todo, Report(), ["make docs", "make test"]).todo.closed


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({}, "not_claimed"),
        ({"claimed_by": "bob"}, "claimed"),
        ({"role": "user"}, "operator_only"),
        ({"status": "cancelled"}, "todo_closed"),
        ({"claimed_by": "ann", "depends_on": ("other",)}, "dependency"),
        ({"claimed_by": "ann", "decision_scopes": ("deploy",)}, "gate"),
    ],
)
def test_what_an_agent_may_not_complete(fields, code):
    world = World()
    world.add_todo("other")
    world.add_gate("g", decision_scopes=("deploy",))
    todo = world.add_todo("a", **fields)
    with refused(code):
        completion.require_completable(world.context("ann"), todo)


def test_finished_work_is_recorded_while_the_goal_is_paused():
    world = World(status="paused")
    todo = world.add_todo("a", claimed_by="ann")
    assert completion.complete(world.draft("ann"), todo, Report(), ()).todo.status == "done"


def test_a_repeat_adds_no_second_successor():
    world = World()
    report = Report(successor=Successor("Review it", claimed_by="bob"))
    world.add_todo("a")
    with world.write() as draft:
        first = completion.complete(draft, world.todo("a"), report, ())
    assert first.successor.claimed_by == "bob"
    draft = world.draft()
    assert completion.complete(draft, world.todo("a"), report, ()).successor == first.successor
    assert not draft.changes


def test_a_caller_that_runs_nothing_leaves_its_report_on_the_open_todo():
    world = World(validators=("make test",))
    report = Report("It works", Successor("Review it"))
    todo = world.add_todo("a")
    todo = completion.complete_without_running(world.draft(), todo, report).todo
    assert (todo.status, todo.awaiting_validation, todo.evidence) == ("open", True, "It works")
    assert "Review it" in todo.notes[0]["text"]
