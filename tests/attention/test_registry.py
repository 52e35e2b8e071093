import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.attention.support import INBOXES, gate, ids, started
from tests.support import Project, cli


def names(project):
    return ids(project.ok("registry", "list")["projects"], "name")


def test_bootstrap_lists_a_project_and_remove_takes_it_off(goal):
    assert names(goal) == ["project"]
    assert goal.ok("registry", "add")["changed"] is False
    assert goal.ok("registry", "remove", "project")["changed"] is True
    assert names(goal) == []
    assert goal.fails("registry", "remove", "project")["code"] == "project_not_found"
    goal.ok("registry", "add", goal.path, "--name", "shop")
    goal.ok("init", "--no-hooks")
    assert names(goal) == ["shop"]


def test_a_repository_with_no_state_cannot_be_listed(repo):
    assert repo.fails("registry", "add")["code"] == "not_initialized"


def test_two_projects_never_share_a_name(tmp_path):
    first, second = (started(tmp_path / side / "my app") for side in "ab")
    assert names(first) == ["my-app", "my-app-2"]
    assert second.fails("registry", "add", "--name", "my-app")["code"] == "name_taken"


def test_worktrees_and_clones_count_once_and_the_furthest_is_read(goal, tmp_path):
    first = gate(goal, "First?")
    goal.git("worktree", "add", "-q", tmp_path / "tree")
    assert Project(tmp_path / "tree").ok("registry", "add")["changed"] is False
    clone = goal.clone(tmp_path / "clone")
    clone.ok("init", "--local", "--no-hooks")
    second = gate(clone, "Second?")
    found = goal.ok("global-gates")
    assert (names(goal), ids(found["gates"], "gate_id")) == (["project"], [first, second])
    assert (found["revision"], found["source_warnings"]) == (clone.tip, [])
    assert cli(*shlex.split(found["gates"][1]["command"])[1:]).code == 0

    gate(goal, "Third?")
    assert ids(goal.ok("global-gates")["source_warnings"], "kind") == ["clones_diverged"]
    shutil.rmtree(clone.path)
    found = goal.ok("global-gates")
    assert (len(found["gates"]), ids(found["source_warnings"], "kind")) == (2, ["project_missing"])


def test_the_inboxes_show_the_questions_of_every_diverged_clone(goal, tmp_path):
    shared = gate(goal, "Asked before the split?")
    decided = gate(goal, "Decided in the clone?")
    clone = goal.clone(tmp_path / "clone")
    clone.ok("init", "--local", "--no-hooks")
    here = gate(goal, "Only here?")
    there = gate(clone, "Only there?")
    clone.ok("gate", "approve", decided)
    clone.add("Buy the domain", "--role", "user")
    clone.add("Proposed there", "--propose", "idea")

    found = goal.ok("global-gates")
    assert ids(found["gates"], "gate_id") == [shared, here, there]
    assert (found["matched_count"], ids(found["source_warnings"], "kind")) == (3, ["clones_diverged"])
    summary = goal.ok("global-summary", "--limit", "1")["summary"]
    assert (summary["decision_count"], summary["goal_count"], summary["project_count"]) == (5, 1, 1)
    for action in goal.ok("global-summary")["actions"]:
        assert cli(*shlex.split(action["command"])[1:]).code == 0, action
    assert goal.ok("global-gates")["gates"] == []

    goal.ok("gate", "reopen", shared)
    assert ids(goal.ok("global-gates")["gates"], "gate_id") == [shared]


def test_project_narrows_every_inbox(tmp_path):
    shop, _ = (started(tmp_path / name, "a") for name in ("shop", "blog"))
    for inbox in INBOXES:
        assert ids(shop.ok(inbox)["projects"], "project") == ["blog", "shop"]
        for spelling in ("@blog", "blog", tmp_path / "blog"):
            assert ids(shop.ok(inbox, "--project", spelling)["projects"], "project") == ["blog"]
        assert shop.fails(inbox, "--project", "@nope")["code"] == "project_not_found"


def test_moved_deleted_and_corrupt_projects_are_warnings_and_risks(goal, tmp_path):
    kinds = ("moved", "gutted", "emptied", "garbled")
    moved, gutted, emptied, garbled = (started(tmp_path / name) for name in kinds)
    nested = started(goal.path / "nested")
    goal.ok("global-summary")
    moved.path.rename(tmp_path / "elsewhere")
    for each in (gutted, nested):
        shutil.rmtree(each.path / ".git")
    shutil.rmtree(emptied.path / ".git/objects")  # its cache stays
    (emptied.path / ".git/objects").mkdir()
    (garbled.path / ".git/refs/heads/loopx/state").write_text("z" * 40)
    todo = goal.add("Still here")
    for inbox in INBOXES:
        found = goal.ok(inbox)
        assert sorted(ids(found["source_warnings"], "project")) == sorted((*kinds, "nested"))
        assert found["summary"]["source_health_ok"] is False
        assert str(tmp_path) not in str(found)
        assert "moved" in goal.run(inbox).out
    assert ids(goal.ok("global-todos")["todos"]) == [todo]
    risks = goal.ok("global-risks", "--agent-id", "a")["risks"]
    assert sorted(ids(risks, "project")) == sorted((*kinds, "nested"))
    assert {risk["severity"] for risk in risks} == {"high"}

    Project(tmp_path / "elsewhere").ok("registry", "add")
    assert "moved" not in ids(goal.ok("global-risks")["risks"], "project")
    goal.ok("registry", "remove", gutted.path)
    assert "gutted" not in names(goal)


@pytest.mark.slow
def test_concurrent_changes_lose_nothing(tmp_path):
    projects = [Project.create(tmp_path / f"p{number}") for number in range(6)]
    for process in [project.spawn("init", "--no-hooks") for project in projects]:
        out, err = process.communicate()
        assert process.returncode == 0, out + err
    assert names(projects[0]) == [f"p{number}" for number in range(6)]


def test_a_corrupt_list_fails_the_inboxes_but_not_init_and_is_never_overwritten(goal):
    listing = Path(os.environ["LOOPX_HOME"], "projects.jsonl")
    listing.write_text(text := listing.read_text() + "{oops\n")
    for inbox in INBOXES:
        ran = goal.run(inbox, "--format", "json")
        assert (ran.code, ran.json["error"]["code"]) == (1, "registry_unreadable")
        assert ran.json["generated_at"] and "Line 2" in ran.json["error"]["message"]
    assert "registry add" in goal.ok("init", "--no-hooks")["warnings"][0]
    assert listing.read_text() == text


def test_an_unknown_project_name_is_refused(goal):
    assert goal.fails("status", "--project", "@nope")["code"] == "project_not_found"


def test_a_warm_inbox_loads_no_git_library_and_starts_no_process(goal):
    goal.add("Work", "--agent-id", "a", "--validate", "make check")
    goal.add("Proposed", "--propose", "idea")
    goal.git("pack-refs", "--all")
    script = (
        "import sys; from loopx.cli.app import main; "
        "sys.addaudithook(lambda event, _: event == 'subprocess.Popen' and sys.exit('started')); "
        "main(['global-summary']); main(['status']); "
        "sys.exit(', '.join({'pygit2', 'pydantic'} & {*sys.modules}) or 0)"
    )
    goal.ok("global-summary")
    goal.ok("status")
    done = subprocess.run([sys.executable, "-c", script], cwd=goal.path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
