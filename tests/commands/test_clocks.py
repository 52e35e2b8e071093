"""Times that a clock far ahead wrote."""

import shlex
from datetime import UTC, datetime, timedelta

import pytest

from loopx import catalog
from loopx.kernel.call import Call
from loopx.session import Session


def at(project, days, command, **values):
    """Run a command as agent `a`, on a clock that is ahead by so many days."""
    session = Session(
        Call(project=str(project.path), agent_id="a"), clock=lambda: datetime.now(UTC) + timedelta(days=days)
    )
    operation = catalog.find(command)
    return session.run(operation, operation.request_type(**values))


def named(project):
    found = project.run("check", "--format", "json").json["diagnostics"]
    assert found == project.ok("status")["contract"]["error_diagnostics"]
    assert {each["code"] for each in found} <= {"dated_ahead"}
    return found


def follow(project, hint):
    project.ok(*shlex.split(hint)[1:])


@pytest.mark.parametrize("slots", [0, 1])
def test_a_spend_is_named_and_once_voided_counts_from_today(goal, slots):
    goal.ok("goal", "configure", "--quota-usd", 10)
    goal.add("Work")
    spend = at(goal, 365, "quota spend-slot", cost_usd=10.0, slots=slots)["spend"]["spend_id"]
    base = goal.tip
    [found] = named(goal)
    assert spend in found["message"]
    assert at(goal, 30, "quota should-run")["state"] == "throttled"
    follow(goal, found["hint"])
    assert named(goal) == []
    quota = goal.should_run("a")["quota"]
    assert (quota["spent_slots"], quota["spent_usd"]) == (0, 10)
    assert [at(goal, days, "quota should-run")["quota"]["spent_usd"] for days in (2, 365.5)] == [0, 0]
    assert goal.fails("quota", "void-slot", spend)["code"] == "spend_not_found"
    goal.ok("check", "--base", base, "--head", "loopx/state")


def test_a_clock_a_few_minutes_ahead_is_no_fault(goal):
    at(goal, 0.005, "task-lease acquire", todo_id=goal.add("Work"), ttl="24h")
    at(goal, 0.005, "quota spend-slot")
    assert named(goal) == []


@pytest.mark.parametrize("command", ["task-lease acquire", "todo claim"])
def test_a_lease_or_claim_is_named_and_can_be_released(goal, command):
    todo = goal.add("Work")
    at(goal, 365, command, todo_id=todo)
    follow(goal, named(goal)[0]["hint"])
    assert named(goal) == []
    goal.ok("task-lease", "acquire", todo, "--agent-id", "b")


@pytest.mark.parametrize("what", ["monitor", "run", "addition"])
def test_other_times_are_named_and_can_be_edited(goal, monkeypatch, what):
    if what == "monitor":
        at(goal, 365, "todo poll", todo_id=goal.add("Watch", "--cadence", "1h"), result_hash="x")
    elif what == "run":
        at(goal, 365, "refresh-state")
    else:
        at(goal, 365, "todo add", title="Work")
    base = goal.tip
    [found] = named(goal)
    monkeypatch.setenv("GIT_EDITOR", r"sed -i.bak -E 's/^(created_at|next_due_at):.*/\1: 2020-01-01/'")
    follow(goal, found["hint"])
    assert named(goal) == []
    goal.ok("check", "--base", base, "--head", "loopx/state")
    latest = goal.ok("refresh-state")["run"]["run_id"]
    assert goal.ok("history")["runs"][0]["run_id"] == latest


def test_a_first_look_that_a_person_scheduled_is_no_fault(goal, monkeypatch):
    monitor = goal.add("Watch", "--cadence", "1h")
    monkeypatch.setenv("GIT_EDITOR", "echo 'next_due_at: 2999-01-01' >>")
    goal.ok("edit", monitor)
    assert goal.ok("todo", "show", monitor)["todo"]["next_due_at"].startswith("2999")
    assert named(goal) == []
