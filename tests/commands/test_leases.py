import shutil
import time

import pytest

from loopx.model import scopes
from tests.support import Project


def acquire(goal, todo, agent, *flags):
    return goal.ok("task-lease", "acquire", todo, "--agent-id", agent, *flags)


def test_a_lease_claims_and_each_change_is_a_new_version(goal):
    todo = goal.add("x")
    first = acquire(goal, todo, "a")
    assert (first["lease"]["owner"], first["lease"]["version"], first["todo"]["claimed_by"]) == ("a", 1, "a")
    assert (
        goal.fails("task-lease", "acquire", todo, "--agent-id", "b", code=3)["code"] == "todo_lease_conflict"
    )
    assert goal.ok("task-lease", "renew", todo, "--agent-id", "a")["lease"]["version"] == 2
    assert "/todos/" not in goal.git("show", "--stat=200", "loopx/state")
    stale = goal.fails("task-lease", "renew", todo, "--agent-id", "a", "--expected-version", 1, code=3)
    assert stale["code"] == "version_mismatch"
    assert (
        goal.ok("task-lease", "transfer", todo, "--to", "b", "--agent-id", "a")["todo"]["claimed_by"] == "b"
    )
    goal.fails("todo", "complete", todo, "--agent-id", "a", code=3)
    assert goal.ok("task-lease", "release", todo, "--agent-id", "b")["todo"]["claimed_by"] is None
    assert acquire(goal, todo, "a")["lease"]["version"] == 5


def test_a_holder_whose_lease_was_taken_cannot_complete(goal):
    todo = goal.add("x")
    acquire(goal, todo, "a", "--ttl", "0.01s")
    time.sleep(0.02)
    assert goal.ok("task-lease", "inspect", todo)["lease"]["status"] == "expired"
    assert goal.ok("todo", "show", todo)["stale_claim"]
    assert acquire(goal, todo, "b")["todo"]["claimed_by"] == "b"
    goal.fails("todo", "complete", todo, "--agent-id", "a", code=3)
    goal.fails("task-lease", "renew", todo, "--agent-id", "a", code=3)
    goal.ok("todo", "complete", todo, "--agent-id", "b")
    assert not [path for path in goal.state_files() if "/leases/" in path]


def test_overlapping_write_scopes_conflict_and_no_scope_is_everything(goal):
    one, two = goal.add("1"), goal.add("2")
    acquire(goal, one, "a", "--write-scope", "src/**")
    for flags in (("--write-scope", "src/api/x.py"), ()):
        error = goal.fails("task-lease", "acquire", two, "--agent-id", "b", *flags, code=3)
        assert error["code"] == "write_scope_conflict"
    assert goal.show(two)["claimed_by"] is None
    acquire(goal, two, "b", "--write-scope", "docs/**")


def test_a_lease_belongs_to_one_clone(goal, tmp_path):
    todo = goal.add("x")
    acquire(goal, todo, "a")
    other = goal.clone(tmp_path / "other")
    assert other.fails("todo", "claim", todo, "--agent-id", "a")["code"] == "sharing_undecided"
    other.ok("init", "--local", "--no-hooks")
    assert "another clone" in other.fails("todo", "complete", todo, "--agent-id", "a", code=3)["message"]
    moved = Project(shutil.move(goal.path, tmp_path / "moved"))
    moved.ok("todo", "complete", todo, "--agent-id", "a")


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("src/**", "src/a/b.py", True),
        ("src", "src/a.py", True),
        ("src/a", "src/ab", False),
        ("src/*.py", "src/*.md", False),
        ("src/a*", "src/*b", True),
        ("**/*.py", "docs/**", True),
        ("**/*.py", "**/*.md", False),
        ("src/*/test.py", "src/a/*.py", True),
        ("*.md", "src/**", False),
    ],
)
def test_overlap(one, other, expected):
    assert scopes.overlap([one], [other]) == scopes.overlap([other], [one]) == expected
