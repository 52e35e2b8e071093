"""The work branch and its base, its remote, and work that was done in a checkout."""

import shutil

import pytest

from loopx.mcp.tools import Door
from tests.support import Project
from tests.turns.support import GOOD, OWN_FILE, WORK, commit, landed, turn, two_clones

RESOLVE = "grep -v '^[<=>]' README.md > new; mv new README.md"


def run(project, command, *flags):
    return project.run("run", "--agent", "a", "--until-idle", "--host-command", command, *flags)


def files(project, revision=WORK):
    return project.git("ls-tree", "--name-only", revision).split()


@pytest.fixture
def started(goal, hosts):
    goal.ok("goal", "configure", "--validate", "! test -f red && ! (test -f x.txt && test -f clash)")
    goal.add("First")
    turn(goal, hosts(f"{GOOD}; echo work > README.md"))
    return goal


@pytest.mark.slow
def test_a_base_that_moves_during_a_run_comes_in(started, hosts):
    started.add("Second")
    git = f"git -C {started.path}"
    run(started, hosts(f"{OWN_FILE}; touch {started.path}/mine; {git} add mine; {git} commit -qm Mine"))
    assert "mine" in files(started)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "repair"), [("README.md", RESOLVE), ("clash", "rm clash")])
def test_a_base_that_does_not_fit_becomes_one_todo_that_lands_a_merge(started, hosts, name, repair):
    commit(started, name, "mine\n")
    for _ in range(2):
        assert started.run("work", "update").code in (1, 3)
    assert len(started.ok("todo", "list")["todos"]) == 1
    run(started, hosts(repair))
    assert started.git("rev-parse", f"{WORK}^2") == started.git("rev-parse", "main")


@pytest.mark.slow
def test_a_red_base_is_skipped_with_one_notice(started, hosts):
    commit(started, "red", "")
    started.add("Second")
    ran = run(started, hosts(OWN_FILE))
    assert (ran.out + ran.err).count("main is red") == 1
    assert landed(started) == ["First", "Second"] and "red" not in files(started)


@pytest.mark.parametrize("switch", ["-c release", "--detach"])
def test_work_begun_off_main_never_takes_main_in(goal, todo, hosts, switch):
    commit(goal, "unreleased", "")
    goal.git("switch", "-q", *switch.split(), "HEAD^")
    turn(goal, hosts(GOOD))
    goal.git("switch", "-q", "main")
    goal.ok("work", "update")
    assert "unreleased" not in files(goal)


def test_a_goal_with_no_stored_base_follows_the_branch_that_it_started_from(started):
    started.ok("goal", "configure", "--unset", "base")
    commit(started, "mine", "")
    assert started.ok("work", "update")["merged"] == ["main"]


def test_a_missing_base_is_refused(goal, todo, hosts):
    goal.git("branch", "gone")
    goal.ok("goal", "configure", "--base", "gone")
    goal.git("branch", "-D", "gone")
    assert "gone does not exist" in run(goal, hosts(GOOD)).err and not hosts.requests


@pytest.mark.slow
def test_code_has_its_own_remote_and_unpushed_commits_stay_here(goal, todo, hosts, tmp_path):
    two_clones(goal)
    goal.git("init", "-q", "--bare", tmp_path / "code.git")
    goal.git("remote", "add", "code", tmp_path / "code.git")
    assert goal.ok("remote", "set", "code", "--code")["remote"] == "origin"
    assert "git push code main" in run(goal, hosts(GOOD)).err
    goal.git("push", "-q", "code", "main")
    commit(goal, "private", "")
    run(goal, hosts(GOOD))
    assert files(goal, f"code/{WORK}") == ["README.md", "x.txt"]
    assert WORK not in goal.git("ls-remote", "origin")
    goal.git("remote", "set-url", "code", tmp_path / "remote.git")
    assert goal.fails("work", "update", code=4)["code"] == "remote_changed"


@pytest.mark.slow
def test_unshared_code_is_located_and_refused_in_ci(goal, todo, hosts, monkeypatch):
    other = two_clones(goal)
    monkeypatch.setenv("CI", "true")
    assert turn(goal, hosts(GOOD), code=1)["error"]["code"] == "temporary_clone"
    monkeypatch.delenv("CI")
    turn(goal, hosts(GOOD))
    other.ok("sync")
    assert "this clone only" in goal.run("status").out and "dev's clone" in other.run("check").out


@pytest.mark.slow
def test_diverged_copies_that_conflict_are_merged_by_a_turn(started, hosts):
    other = two_clones(started)
    other.ok("remote", "set", "origin", "--code")
    other.add("Theirs")
    turn(other, hosts("echo theirs > README.md"))
    started.ok("remote", "set", "origin", "--code")
    run(started, hosts(RESOLVE))
    assert started.git("show", f"origin/{WORK}:README.md") == "work\ntheirs"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_lfs_content_is_pushed(goal, todo, hosts, tmp_path):
    goal.git("lfs", "install", "--skip-repo")
    commit(goal, ".gitattributes", "*.txt filter=lfs -text\n")
    two_clones(goal)
    turn(goal, hosts(GOOD), "--share-work")
    clone = Project(tmp_path / "remote.git").clone(tmp_path / "third", "-b", WORK)
    assert (clone.path / "x.txt").read_text() == "ok\n"


@pytest.mark.slow
@pytest.mark.parametrize("added_later", [False, True])
def test_work_completed_in_the_checkout_holds_turns_until_it_is_committed(started, hosts, added_later):
    first = started.add("By hand")
    if not added_later:
        started.add("Dependent", "--depends-on", first)
    (started.path / "mine").write_text("mine\n")
    started.ok("todo", "complete", first)
    if added_later:
        started.add("Dependent", "--depends-on", first)
    assert started.should_run("a")["should_run"]
    held = run(started, hosts(OWN_FILE))
    assert "Commit mine to main" in held.out + held.err
    commit(started, "mine", "mine\n")
    run(started, hosts("cp mine copy"))
    assert "copy" in files(started)


@pytest.mark.slow
@pytest.mark.parametrize("has_validators", [False, True])
def test_work_completed_through_a_confined_door_holds_turns(goal, hosts, tmp_path, has_validators):
    first = goal.add("By hand", *["--validate", "test -f mine"] * has_validators)
    goal.add("Dependent", "--depends-on", first, "--validate", "test -f copy")
    (goal.path / "mine").write_text("mine\n")
    goal.git("config", "core.fsmonitor", f"touch {tmp_path}/ran; false")
    door = Door(project=str(goal.path), agent_id="a")
    door.call("todo_claim", {"todo_id": first})
    assert door.call("todo_complete", {"todo_id": first})["awaiting_validation"] == has_validators
    assert not (tmp_path / "ran").exists()
    goal.git("config", "--unset", "core.fsmonitor")

    copy = hosts("cp mine copy")
    assert "Commit mine to main" in run(goal, copy).out
    assert not hosts.requests
    commit(goal, "mine", "mine\n")
    run(goal, copy)
    assert "copy" in files(goal)
    assert len(hosts.requests) == 1


@pytest.mark.slow
def test_work_that_was_amended_after_its_completion_holds_nothing(goal, hosts):
    first = goal.add("By hand")
    commit(goal, "mine", "mine\n")
    goal.ok("todo", "complete", first)
    (goal.path / "mine").write_text("better\n")
    goal.git("commit", "-qa", "--amend", "-m", "Better")
    goal.add("Dependent", "--depends-on", first, "--validate", "test -f copy")
    run(goal, hosts("cp mine copy"))
    assert "copy" in files(goal)


@pytest.mark.slow
@pytest.mark.parametrize("added_later", [False, True])
def test_work_committed_on_another_branch_holds_turns_until_it_is_merged(started, hosts, added_later):
    first = started.add("By hand")
    if not added_later:
        started.add("Dependent", "--depends-on", first)
    started.git("switch", "-qc", "side")
    commit(started, "mine", "mine\n")
    started.ok("todo", "complete", first)
    if added_later:
        started.add("Dependent", "--depends-on", first)
    assert "Bring it to main" in run(started, hosts(OWN_FILE)).out
    started.git("branch", "-f", "main")
    run(started, hosts("cp mine copy"))
    assert "copy" in files(started)


def test_no_pull_request_is_opened_for_work_that_conflicts(started):
    commit(started, "README.md", "mine\n")
    assert started.fails("work", "pr", code=3)["code"] == "merge_conflict"


@pytest.mark.slow
def test_a_tip_that_another_clone_validated_is_not_validated_again(goal, hosts, tmp_path):
    seen = tmp_path / "seen"
    goal.ok("goal", "configure", "--validate", f"echo $(ls *.txt) >> {seen}")
    for name in "123":
        goal.add(name)
    other = two_clones(goal)
    for clone, name in ((goal, "1"), (other, "2")):
        turn(clone, hosts(f"touch {name}.txt"), "--share-work")
    seen.write_text("")
    turn(goal, hosts("touch 3.txt"), "--share-work")
    assert seen.read_text() == "1.txt 2.txt 3.txt\n"
