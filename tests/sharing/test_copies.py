"""A copy of a clone is another clone. One that was moved or upgraded is the same."""

import shutil

import pytest

from loopx import places
from loopx.git import Repo
from loopx.turns import journal
from tests.sharing.support import executable
from tests.support import Project


@pytest.fixture
def leased(team):
    todo = team.first.add("Work")
    team.first.ok("task-lease", "acquire", todo, "--agent-id", "a")
    return team.first, todo


def holds(clone, todo):
    """Whether reads and writes both take the lease for this clone's."""
    offered = clone.should_run("a")["selected_todo"] is not None
    renewed = clone.run("task-lease", "renew", todo, "--agent-id", "a").code == 0
    assert offered == renewed
    return renewed


def copy(clone, name):
    return Project(shutil.copytree(clone.path, clone.path.parent / name, symlinks=True))


def move(clone, name):
    return Project(clone.path.rename(clone.path.parent / name))


def test_a_copy_does_not_hold_its_originals_lease(leased):
    original, todo = leased
    assert not holds(copy(original, "copy"), todo) and holds(original, todo)


def test_a_moved_clone_keeps_its_lease_and_an_earlier_copy_does_not_gain_it(leased):
    original, todo = leased
    copied, moved = copy(original, "copy"), move(original, "moved")
    assert not holds(copied, todo) and holds(moved, todo)


def test_a_copy_keeps_its_own_lease_when_it_is_moved_or_copied(team):
    todo = team.first.add("Work")
    copied = copy(team.first, "copy")
    copied.ok("task-lease", "acquire", todo, "--agent-id", "a")
    assert not holds(copy(copied, "second copy"), todo) and holds(move(copied, "moved"), todo)


def test_a_copy_put_in_the_originals_place_leaves_one_holder(leased):
    original, todo = leased
    backup = move(original, "backup")
    assert holds(copy(backup, original.path.name), todo) and not holds(backup, todo)


def test_a_clone_that_an_earlier_release_made_keeps_its_lease(leased):
    original, todo = leased
    (original.path / ".git/loopx/clone-places").unlink()
    assert holds(original, todo) and not holds(copy(original, "copy"), todo)


@pytest.mark.parametrize(
    ("was", "same"),
    [
        ({"folder": "/gone", "device": "0", "inode": "0"}, True),  # moved from another file system
        ({"host": "builder", "disk": "system"}, False),  # baked into an image
        ({"host": "laptop", "inode": "0", "disk": "data"}, False),  # copied from another machine
        ({"host": "old-container", "disk": "data"}, True),  # a volume, mounted again
    ],
)
def test_other_disks_and_machines(tmp_path, monkeypatch, was, same):
    here = places.Place("", "runner", "1", "7", "system", str(tmp_path))
    monkeypatch.setattr(places, "_look_at", lambda _: here._replace(**was))
    listed = places.with_here("", here.folder)
    monkeypatch.setattr(places, "_look_at", lambda _: here)
    assert (places.suffix_here(listed, here.folder) == "") == same
    assert (places.suffix_here(places.with_here(listed, here.folder), here.folder) == "") == same


def test_a_copy_made_during_a_turn_leaves_that_turn_to_the_original(team, tmp_path):
    original, calls = team.first, tmp_path / "calls"
    todo = original.add("Work", "--validate", "true")
    host = tmp_path / "host"
    executable(
        host,
        f"""cat >/dev/null; echo call >>{calls}; echo done >work.txt
        cp -a {original.path} {tmp_path / "copy"}
        echo '{{"result_kind": "validated_completion", "summary": "ok", "cost_usd": 0.01}}'""",
    )
    turn = ("turn", "run-once", "--agent-id", "a", "--host-command", host)
    original.ok(*turn)
    copied = Project(tmp_path / "copy")
    assert journal.pending(Repo.require(str(copied.path)), "g", "a") is None
    assert (copied.path / ".git/loopx/turns/lanes/g/a.json").exists()
    assert original.show(todo)["status"] == "done" and calls.read_text() == "call\n"
