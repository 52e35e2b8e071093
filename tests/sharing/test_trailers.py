"""A commit is judged by what it changes, whatever its message says."""

import re
import sys

import pytest

from tests.githooks.support import HOST_URL
from tests.sharing.support import Team, sync
from tests.sharing.test_moves import codes, only
from tests.sharing.test_review import at_work


def posing_as(operation):
    return f"Edit\n\nLoopx-Operation: {operation}\nLoopx-Actor: dev\nLoopx-Role: operator"


def change(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def closed_and_at_work(project):
    closed = project.add("Closed")
    project.ok("todo", "cancel", closed)
    return closed, at_work(project)


@pytest.mark.parametrize(
    "operation",
    [
        "todo reopen",
        "task-lease transfer",
        "edit",
        "conflict resolve",
        "rollback apply",
        "import loopx",
        "hold",
    ],
)
def test_no_trailer_excuses_a_hand_edit(goal, operation):
    closed, base = closed_and_at_work(goal)
    with goal.by_hand(posing_as(operation)) as files:
        change(files / goal.file_of(closed), "status: cancelled", "status: open")
        (files / only(goal, "spend")).unlink()
        lease = files / only(goal, "leases")
        lease.write_text(re.sub(r"clone: .*\n", "", lease.read_text().replace("owner: a", "owner: b")))
    assert sorted(codes(goal, base)) == ["history_changed", "illegal_transition", "lease_stolen"]


def test_sync_holds_it_and_a_server_refuses_it(tmp_path):
    team = Team(tmp_path)
    closed, base = closed_and_at_work(team.first)
    other = team.join("other")
    with other.by_hand(posing_as("todo reopen")) as files:
        change(files / other.file_of(closed), "status: cancelled", "status: open")
    team.hook(
        "pre-receive", f"exec {sys.executable} -c 'from loopx.githooks import main; main()' pre-receive"
    )
    other.git("push", "origin", "loopx/state", check=False)
    assert team.bare.tip == base
    team.hook("pre-receive", "true")
    other.git("push", "origin", "loopx/state")
    assert len(sync(team.first, other)["conflicts"]) == 1
    assert team.first.show(closed)["status"] == other.show(closed)["status"] == "cancelled"


def test_real_operations_need_no_trailers(goal):
    closed, base = closed_and_at_work(goal)
    [leased] = (each["todo_id"] for each in goal.ok("todo", "list")["todos"])
    for command in (
        ("task-lease", "renew", leased, "--ttl", "1m", "--agent-id", "a"),
        ("task-lease", "transfer", leased, "--to", "b", "--agent-id", "a"),
        ("todo", "update", leased, "--claimed-by", "a"),
        ("todo", "reopen", closed),
    ):
        before = goal.tip
        goal.ok(*command)
        bare = goal.git("commit-tree", "loopx/state^{tree}", "-p", before, "-m", "Squashed")
        goal.ok("check", "--base", before, "--head", bare)
    assert codes(goal, base) == []


def test_breaking_a_file_on_the_way_excuses_nothing(goal):
    closed, base = closed_and_at_work(goal)
    path = goal.file_of(closed)
    for text in ("{{{", goal.read(path).replace("status: cancelled", "status: open")):
        with goal.by_hand() as files:
            (files / path).write_text(text)
    assert codes(goal, base) == ["illegal_transition"]


def test_a_merge_cannot_reopen_work_beside_a_legal_step(goal):
    closed, base = closed_and_at_work(goal)
    side = goal.git("commit-tree", "loopx/state^{tree}", "-p", base, "-m", "Nothing")
    with goal.by_hand() as files:
        change(files / goal.file_of(closed), "priority: P1", "priority: P2")
    legal = goal.tip
    with goal.by_hand() as files:
        change(files / goal.file_of(closed), "status: cancelled", "status: open")
    merge = goal.git("commit-tree", "loopx/state^{tree}", "-p", legal, "-p", side, "-m", posing_as("sync"))
    assert "without `reopen`" in goal.fails("check", "--base", base, "--head", merge)["message"]


def test_a_packet_excuses_only_what_its_commit_did(goal):
    at_work(goal)
    spend = only(goal, "spend")
    packet = goal.ok("rollback", "plan", goal.tip)["packet"]["packet_id"]
    innocent = goal.add("Innocent")
    base = goal.tip
    with goal.by_hand(posing_as("rollback apply")) as files:
        change(files / goal.file_of(packet), "status: planned", "status: applied")
        (files / goal.file_of(innocent)).unlink()
        (files / spend).unlink()
    assert sorted(codes(goal, base)) == ["history_changed", "record_dropped"]


def test_a_commit_cannot_allow_its_own_finding(goal):
    base = goal.tip
    key = goal.run("todo", "add", f"Read {HOST_URL}", "--format", "json").json["fingerprint"]
    goal.ok("boundary", "allow", key, "--reason", "Public name")
    goal.add(f"Read {HOST_URL}")
    assert codes(goal, base) == []
    forged = goal.git("commit-tree", "loopx/state^{tree}", "-p", base, "-m", posing_as("boundary allow"))
    assert goal.fails("check", "--base", base, "--head", forged)["code"] == "illegal_change"


def test_edit_keeps_to_the_rules(goal, monkeypatch):
    closed, base = closed_and_at_work(goal)
    monkeypatch.setenv("GIT_EDITOR", "sed -i.bak 's/slots: 1/slots: 0/; s/status: cancelled/status: open/'")
    assert goal.fails("edit", only(goal, "spend"))["code"] == "history_changed"
    goal.ok("edit", closed)
    assert goal.show(closed)["status"] == "open"
    monkeypatch.setenv("GIT_EDITOR", "echo 'released: true' >>")
    goal.ok("edit", only(goal, "leases"))
    assert codes(goal, base) == []


def test_a_parent_that_closes_and_opens_with_its_child_is_legal(goal):
    parent = goal.add("Parent")
    child = goal.add("Child", "--parent", parent)
    goal.ok("task-lease", "acquire", child, "--agent-id", "a")
    for command, status in (("complete", "done"), ("reopen", "open"), ("cancel", "cancelled")):
        base = goal.tip
        goal.ok("todo", command, child)
        assert goal.show(parent)["status"] == status
        bare = goal.git("commit-tree", "loopx/state^{tree}", "-p", base, "-m", "Squashed")
        goal.ok("check", "--base", base, "--head", bare)
