"""Submissions and reservations between clones, and in the commands that show or undo state."""

import json
import re

import pytest

from tests.sharing.support import offline, sync
from tests.turns.support import GOOD, Hosts, landed, quota, turn

PAST = "2020-01-01T00:00:00Z"
FUTURE = "2090-01-01T00:00:00Z"


@pytest.fixture
def host(tmp_path):
    return Hosts(tmp_path / "host")


def submit(project, host):
    """A todo whose work is held for a sign-off, and the gate that asks for it."""
    todo = project.add("Write it")
    return todo, turn(project, host(GOOD))["gate_id"]


def rewrite(project, todo, **values):
    with project.by_hand() as files:
        file = files / f"goals/g/submissions/{todo}.yaml"
        text = file.read_text()
        for name, value in values.items():
            text = re.sub(rf"(?m)^( *){name}: .*$", rf"\g<1>{name}: {json.dumps(value)}", text)
        file.write_text(text)


def statuses(project):
    return [row["status"] for row in project.ok("work", "list")["submissions"]]


def needs(project):
    return [need["kind"] for need in project.ok("status")["needs"]["items"]]


def column(project):
    return [lane["lane"] for lane in project.ok("board")["lanes"] if lane["cards"]]


def problems(project):
    return set(re.findall(r'"code":"(\w+)"', project.run("--format", "json", "check").out))


@pytest.mark.slow
def test_a_cancel_against_a_landing(team, host):
    one = team.first
    todo, _ = submit(one, host)
    two = team.join("second")
    with offline(two):
        two.ok("todo", "cancel", todo, "--reason", "Not wanted")
    one.ok("work", "approve", todo)
    (conflict,) = sync(two, one)["conflicts"]
    assert (conflict["todo_id"], conflict["field"]) == (todo, "status")
    assert statuses(one) == statuses(two) == ["landed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shared", "unshared", "stands"),
    [
        ({"status": "returned"}, {"status": "queued"}, "returned"),
        ({"status": "queued"}, {"status": "returned"}, "returned"),
        ({"turn_id": "turn-1", "status": "queued"}, {"turn_id": "turn-2"}, "queued"),
        ({"status": "returned"}, {"turn_id": "turn-2", "status": "queued"}, "queued"),
        ({"turn_id": "turn-1", "status": "queued"}, {"status": "returned"}, "queued"),
    ],
)
def test_one_of_two_submissions_stands_whole(team, host, shared, unshared, stands):
    one = team.first
    todo, _ = submit(one, host)
    two = team.join("second")
    rewrite(one, todo, **shared)
    rewrite(two, todo, **unshared)
    path = f"goals/g/submissions/{todo}.yaml"
    versions = one.read(path), two.read(path)
    assert sync(one, two, one)["conflicts"] == []
    assert one.read(path) == two.read(path)
    assert one.read(path) in versions
    assert statuses(one) == [stands]


def test_a_vanished_clones_work_expires_and_frees_its_todo(goal, host):
    todo, gate = submit(goal, host)
    rewrite(goal, todo, clone="gone")
    assert turn(goal, host(GOOD), agent="b")["result_kind"] is None
    rewrite(goal, todo, expires_at=PAST)
    assert "expired_submission" in problems(goal)
    assert quota(goal)["reserved_slots"] == 0
    before = goal.tip

    assert turn(goal, host(GOOD), agent="b")["todo"]["claimed_by"] == "b"
    assert [row["gate_id"] for row in goal.ok("gate", "list", "--status", "withdrawn")["gates"]] == [gate]
    assert "withdrawn" in goal.run("gate", "list", "--status", "all").out
    assert f"withdraws gate {gate}" in goal.run("diff", before, "loopx/state").out
    assert goal.ok("check", "--base", before, "--head", "loopx/state")["error_count"] == 0


def test_what_people_and_agents_see_of_waiting_work(goal, host):
    todo, gate = submit(goal, host)
    assert (needs(goal), column(goal)) == (["operator_gate"], ["needs_you"])
    assert goal.ok("todo", "show", todo)["submission"]["status"] == "held"
    assert f"holds a's work on {todo}" in goal.run("diff", "loopx/state~1", "loopx/state").out
    assert "makes a's reservation of 1 slot(s)" in goal.run("diff", "loopx/state~2", "loopx/state~1").out

    goal.ok("gate", "approve", gate)
    assert (needs(goal), column(goal)) == (["queued_work"], ["in_progress"])
    rewrite(goal, todo, status="queued")
    decided = goal.should_run("a")
    assert (decided["should_run"], decided["state"]) == (False, "waiting")
    assert "landing queue" in decided["reason"]
    assert needs(goal) == ["queued_work"]

    (need,) = goal.ok("status")["needs"]["items"]
    goal.ok(*need["command"].split()[1:])
    assert landed(goal) == ["Write it"]
    assert needs(goal) == []
    assert "work status: queued → landed" in goal.run("log", todo).out
    assert re.search(r"work +landed", goal.run("todo", "show", todo).out)


def test_work_that_no_gate_holds_is_a_need(goal, host):
    todo, gate = submit(goal, host)
    goal.ok("gate", "approve", gate)
    goal.ok("todo", "update", todo, "--depends-on", goal.add("First"))
    assert "held_work" in needs(goal)
    assert "needs_you" in column(goal)


def test_undoing_the_question_does_not_accept_the_work(goal, host):
    submit(goal, host)
    planned = goal.ok("rollback", "plan", "loopx/state")
    goal.ok("rollback", "apply", planned["packet"]["packet_id"])
    assert statuses(goal) == ["held"]
    turn(goal, host(GOOD))
    assert landed(goal) == []


def test_a_landing_cannot_be_edited_away(goal, host, monkeypatch):
    todo, _ = submit(goal, host)
    goal.ok("work", "approve", todo)
    (path,) = [path for path in goal.state_files() if "/submissions/" in path]
    monkeypatch.setenv("GIT_EDITOR", "sed -i s/landed/queued/")
    assert goal.fails("edit", path)["code"] == "illegal_transition"


def test_a_submission_from_a_wrong_clock_is_named(goal, host):
    todo, _ = submit(goal, host)
    assert problems(goal) == set()
    rewrite(goal, todo, submitted_at=FUTURE, expires_at=FUTURE)
    assert "dated_ahead" in problems(goal)


def test_the_new_settings_are_shown_trusted_and_exported(goal, tmp_path):
    goal.ok(
        "goal", "configure", "--setup", "make deps", "--base", "main", "--validate-path", "docs/**=make docs"
    )
    shown = goal.run("goal", "show").out
    assert all(text in shown for text in ("make deps", "main", "docs/**", "make docs"))
    goal.add("Repair", "--repairs-base")
    other = goal.clone(tmp_path / "other")
    assert {row["command"] for row in other.ok("trust")["commands"]} == {"make deps", "make docs"}

    exported = tmp_path / "todos.jsonl"
    merging = {**json.loads(goal.run("export").out), "merges": goal.git("rev-parse", "main")}
    exported.write_text(json.dumps(merging))
    goal.ok("bootstrap", "--goal-id", "h", "--objective", "Again", "--no-hooks")
    goal.ok("todo", "add", "--from", exported, "--goal-id", "h")
    (copied,) = goal.ok("export", "--goal-id", "h")["todos"]
    assert (copied["repairs_base"], copied["merges"]) == (True, merging["merges"])
