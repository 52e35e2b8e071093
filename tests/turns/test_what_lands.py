"""What lands is what passed the validators, and work that exists nowhere else is not dropped."""

import shlex
import sys

import pytest

from loopx.demo.agent import secret
from tests.support import Project
from tests.turns.support import GOOD, OWN_FILE, WORK, commit, landed, turn

COMMIT = "git add .; git -c user.name=x -c user.email=x@example.com commit -qm x"
SUBMODULES = "git -c protocol.file.allow=always submodule -q"


def files(goal):
    return goal.git("diff", "--name-only", "main", WORK).split()


def test_a_new_file_in_a_folder_that_set_up_made_lands(goal, hosts):
    goal.add("Guide", "--validate", "test -f docs/guide.md")
    turn(goal, hosts("echo g > docs/guide.md"), "--setup", "mkdir -p docs")
    assert files(goal) == ["docs/guide.md"]


@pytest.mark.slow
def test_an_edit_to_what_set_up_made_lands_with_its_own_todo_only(goal, hosts):
    setup = ("--setup", "mkdir -p gen node_modules; echo 1 > gen/a; echo 1 > gen/b; ln -s gen link")
    first = goal.add("Edit", "--validate", "grep -q 2 gen/a && test -f link/b")
    goal.add("Other", "--validate", "grep -q 1 gen/a && test ! -e gen/c")
    turn(goal, hosts("echo 2 > gen/a; touch gen/c node_modules/x; rm gen/b", "user_action_required"), *setup)
    turn(goal, hosts(GOOD), *setup)
    assert files(goal) == ["x.txt"]
    goal.ok("gate", "approve", goal.ok("gate", "list")["gates"][0]["gate_id"])
    assert turn(goal, hosts(), *setup)["todo"]["todo_id"] == first
    goal.add("Later", "--validate", "grep -q 2 gen/a")
    turn(goal, hosts(), *setup)
    assert (files(goal), goal.git("show", f"{WORK}:gen/a")) == (["gen/a", "gen/c", "x.txt"], "2")


@pytest.mark.parametrize("flags", [(), ("--in-place",)])
@pytest.mark.parametrize("then", [":", COMMIT, f"{COMMIT}; cd ..; git add app"])
def test_a_nested_repository_lands_as_its_files(goal, hosts, then, flags):
    goal.add("App", "--validate", "test -f app/main.py")
    deeper = f"git init -q app/in; (cd app/in; touch y; {COMMIT})"
    turn(goal, hosts(f"git init -q app; {deeper}; cd app; echo c > main.py; {then}"), *flags)
    assert files(goal) == ["app/in/y", "app/main.py"]


@pytest.fixture
def module(goal, tmp_path):
    """The submodule `sub`, and the repository that it comes from."""
    source = goal.clone(tmp_path / "source")
    goal.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", str(source.path), "sub")
    goal.git("commit", "-qm", "Add sub")
    goal.add("Edit", "--validate", "test ! -e sub/new")
    return Project(source.path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "then"),
    [(f"{SUBMODULES} update --init", ":"), (f"{SUBMODULES} update --init", COMMIT), ("true", ":")],
)
def test_work_inside_a_submodule_fails_the_turn_and_can_be_read(goal, hosts, module, setup, then):
    result = turn(goal, hosts(f"{GOOD}; cd sub; echo mine > new; {then}"), "--setup", setup, code=1)
    assert "submodule sub" in result["reason"]
    attempt = result["detail"].partition("git show ")[2].partition(":")[0]
    assert goal.git("show", f"{attempt}:sub/new") == "mine"
    turn(goal, hosts(), "--setup", setup)
    assert files(goal) == ["x.txt"]


def test_a_submodule_may_move_to_a_commit_that_its_remote_has(goal, hosts, module):
    commit(module, "later", "later\n")
    goal.git("-C", "sub", "fetch", "-q")
    setup = f"{SUBMODULES} update --init; touch sub/built"
    turn(goal, hosts("git -C sub checkout -q origin/main; test -f sub/built || exit"), "--setup", setup)
    assert goal.git("rev-parse", f"{WORK}:sub") == module.git("rev-parse", "HEAD")


@pytest.mark.slow
def test_work_that_needs_an_ignored_source_file_fails_until_it_is_unignored(goal, hosts):
    commit(goal, ".gitignore", "lib/\n")
    goal.add("App", "--validate", f"{shlex.quote(sys.executable)} -c 'import app'")
    script = "mkdir lib; touch lib/u.py; echo import lib.u > app.py"
    for each in (script, ":"):
        assert "lib/u.py" in turn(goal, hosts(each), code=1)["reason"]
    turn(goal, hosts(": > .gitignore"))
    assert files(goal) == [".gitignore", "app.py", "lib/u.py"]


BUILD = "cmp -s .tsbuildinfo a.src || { mkdir -p lib; cp *.src lib; cp a.src .tsbuildinfo; }"


@pytest.mark.parametrize(
    ("validator", "flags"),
    [
        (f"{BUILD}; test -f lib/b.src", ()),
        ("test -f lib/b.src", ("--setup", BUILD)),
        ("cp /bin/sh app && ./app", ()),
    ],
)
def test_what_the_host_built_does_not_fail_its_work(goal, hosts, validator, flags):
    commit(goal, ".gitignore", "lib/\n*.tsbuildinfo\napp\n")
    commit(goal, "a.src", "1\n")
    goal.add("Build", "--validate", validator)
    turn(goal, hosts(f"echo 2 > a.src; echo 3 > b.src; {BUILD}; cp /bin/sh app"), *flags)
    assert files(goal) == ["a.src", "b.src"]


@pytest.mark.slow
def test_validators_see_what_set_up_made_and_none_of_the_hosts_ignored_files(goal, hosts):
    commit(goal, ".gitignore", "node_modules/\nenv/\n.cache/\nbuild/\ndata/\nnotes.txt\n")
    made = "node_modules/m/i.js env/pyvenv.cfg env/lib/x.py .cache/c build/app notes.txt"
    goal.ok("goal", "configure", "--validate", f"ls data/d && for f in {made}; do test ! -e $f || exit; done")
    goal.add("One"), goal.add("Two")
    setup = ("--setup", "mkdir data; touch data/d")
    script = f"for f in {made}; do mkdir -p $(dirname $f); touch $f; done; {OWN_FILE}"
    assert turn(goal, hosts(script), *setup)["reason"] == "Git ignores notes.txt, so that does not land."
    assert turn(goal, hosts(f"ls {made} || exit; {OWN_FILE}"), *setup)["reason"] is None
    assert landed(goal) == ["One", "Two"]


def test_an_ignored_file_that_the_host_added_by_force_lands_with_no_note(goal, todo, hosts):
    commit(goal, ".gitignore", "x.txt\n")
    assert turn(goal, hosts(f"{GOOD}; git add -f x.txt"))["reason"] is None
    assert files(goal) == ["x.txt"]


def test_work_in_place_that_needs_an_ignored_file_fails_and_names_it(goal, hosts):
    commit(goal, ".gitignore", "lib/\n")
    (goal.path / "lib").mkdir()
    (goal.path / "lib/mine.py").touch()
    goal.add("App", "--validate", "test -f lib/u.py")
    reason = turn(goal, hosts(f"{GOOD}; touch lib/u.py"), "--in-place", code=1)["reason"]
    assert reason.endswith("Git ignores lib/u.py, so that does not land.")


@pytest.mark.parametrize("flags", [(), ("--in-place",)])
@pytest.mark.parametrize("script", ["echo bad > f", ":"])
def test_what_a_validator_fixes_lands(goal, hosts, script, flags):
    commit(goal, "f", "bad before\n")
    goal.add("Fix", "--validate", "sed s/bad/good/ f > litter && cp litter f && grep -q good f")
    turn(goal, hosts(script), *flags)
    assert (files(goal), landed(goal), goal.git("show", f"{WORK}:f")[:4]) == (["f"], ["Fix"], "good")


@pytest.mark.parametrize("validator", ["grep -q ok x.txt && echo bad > x.txt", "date +%N >> README.md"])
def test_a_validators_rewrite_is_checked_like_the_hosts(goal, hosts, validator):
    goal.add("x", "--validate", validator, "--write-scope", "x.txt")
    assert (turn(goal, hosts(GOOD), code=1)["result_kind"], landed(goal)) == ("validation_failed", [])


def test_a_secret_that_a_validator_writes_does_not_land(goal, hosts, monkeypatch):
    (hosts.folder / "key").write_text(secret())
    goal.add("x", "--validate", 'cat "$KEY_FILE" > x.txt')
    monkeypatch.setenv("KEY_FILE", str(hosts.folder / "key"))
    assert "credential" in turn(goal, hosts(GOOD), code=1)["reason"]
    assert secret() not in goal.git("log", "--all", "-p")
