import os
import pty
import shutil
from pathlib import Path

import pytest

from tests.support import Project
from tests.turns.support import GOOD, WORK, alive, start, turn, two_clones, wait_for


def files(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {
        str(path): path.read_bytes() for path in found if ".git" not in path.parts or "hooks" in path.parts
    }


@pytest.mark.parametrize("hooks_path", [None, ".husky"])
def test_it_leaves_the_clone_as_it_was_but_for_the_work_branch(repo, hosts, manager, hooks_path):
    own_hook = repo.path / (hooks_path or ".git/hooks") / "pre-commit"
    own_hook.parent.mkdir(exist_ok=True)
    own_hook.write_text("#!/bin/sh\nexit 0\n")
    own_hook.chmod(0o755)
    if hooks_path:
        repo.git("config", "core.hooksPath", hooks_path)
    (repo.path / ".claude").mkdir()
    (repo.path / ".claude/settings.json").write_text('{ "model": "mine" }')
    before = files(repo.path), repo.git("config", "--local", "--list")

    repo.ok("bootstrap", "--goal-id", "g", "--objective", "Ship it", "--agent", "a")
    repo.ok("slash-commands", "--install", "--surface", "claude")
    repo.ok("workflow-skills", "--install")
    repo.add("Write x", "--validate", "grep -q ok x.txt")
    turn(repo, hosts(GOOD))
    repo.ok("dreaming", "add", "Try a cache")
    repo.ok("service", "install", "--only", "dashboard")
    home = Path(os.environ["LOOPX_HOME"])
    (home / "worktrees/another-project/g/a").mkdir(parents=True)

    removed = repo.ok("uninstall", "--yes")
    assert (files(repo.path), repo.git("config", "--local", "--list")) == before
    assert repo.git("for-each-ref", "--format=%(refname:short)").split() == [WORK, "main"]
    assert removed["keeps"] == [f"The branch {WORK}, which is code"]
    assert not (repo.path / ".git/loopx").exists()
    assert [folder.name for folder in (home / "worktrees").iterdir()] == ["another-project"]
    assert not [*manager.glob("*.up"), *home.parent.rglob("*.service"), *home.parent.rglob("*.plist")]
    assert (home / "projects.jsonl").read_text() == ""
    assert repo.ok("uninstall")["changed"] is False


def test_what_exists_nowhere_else_is_named_and_can_be_brought_back(goal, hosts):
    todo = goal.add("Write x")
    turn(goal, hosts(GOOD))  # with no validator, its work is held
    tip = goal.tip
    ran = goal.run("uninstall", "--yes")
    assert "The state (loopx/state) has commits that no remote" in ran.out
    assert f"Work on {todo} has not landed" in ran.out
    [bundle] = Path(os.environ["LOOPX_HOME"], "removed").iterdir()
    assert f"git fetch {bundle} 'refs/*:refs/*'" in ran.out
    goal.git("reflog", "expire", "--expire=now", "--all")
    goal.git("gc", "-q", "--prune=now")
    goal.git("fetch", bundle, "refs/*:refs/*")
    assert (goal.tip, goal.git("show", f"refs/loopx/kept/g/{todo}:x.txt")) == (tip, "ok")


def test_other_work_trees_lose_their_host_files_too(goal, tmp_path):
    goal.git("worktree", "add", "-q", "-b", "side", tmp_path / "side")
    before = files(tmp_path / "side")
    Project(tmp_path / "side").ok("slash-commands", "--install", "--surface", "claude")
    assert any("../side/.claude" in line for line in goal.ok("uninstall", "--yes")["deletes"])
    assert files(tmp_path / "side") == before


def test_a_remote_counts_as_a_copy_only_if_it_still_has_the_state(goal):
    other = two_clones(goal)
    removed = other.ok("uninstall", "--yes")
    assert (removed["sole_copies"], removed["bundle"]) == ([], None)
    assert goal.tip in goal.git("ls-remote", "origin")
    shutil.rmtree(goal.path.parent / "remote.git")
    assert goal.ok("uninstall", "--yes")["bundle"]


@pytest.mark.parametrize(("typed", "code"), [(b"y\n", 0), (b"\n", 1)])
def test_it_asks_a_person_at_a_terminal(goal, typed, code):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)
    with goal.spawn("uninstall", stdin=terminal) as process:
        said = process.communicate(timeout=60)[1]
    os.close(keyboard)
    os.close(terminal)
    assert said.index("This deletes:") < said.index("[y/N]")
    assert (process.returncode, bool(goal.git("for-each-ref", "refs/heads/loopx"))) == (code, bool(code))


def test_it_refuses_without_a_yes_an_operator_or_a_quiet_clone(goal, hosts):
    assert goal.fails("uninstall")["code"] == "not_confirmed"
    assert goal.fails("uninstall", "--yes", "--agent-id", "a")["code"] == "operator_only"
    goal.git("worktree", "add", "-q", goal.path.parent / "state", "loopx/state")
    assert goal.fails("uninstall", "--yes")["code"] == "branch_checked_out"
    goal.git("worktree", "remove", goal.path.parent / "state")
    goal.add("Write x", "--validate", "true")
    with start(goal, hosts(f"{GOOD}; {hosts.hang()}")) as process:
        pids = hosts.hanging()
        assert goal.fails("uninstall", "--yes")["code"] == "run_alive"
        process.kill()
    wait_for(
        lambda: not any(map(alive, pids)) and "run_alive" not in goal.run("--format=json", "uninstall").out
    )
    [kept] = goal.ok("uninstall", "--yes")["keeps"]
    assert Path(kept.partition(", which has the only files")[0], "x.txt").read_text() == "ok\n"
