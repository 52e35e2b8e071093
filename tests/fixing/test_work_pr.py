"""`work pr --todo`, in a clone that shares no code."""

import pytest

from tests.turns.support import GOOD, commit, turn


@pytest.fixture
def project(github, goal):
    github.attach(goal)
    return goal


def status_of(project, todo_id):
    return project.ok("todo", "show", todo_id)["todo"]["status"]


def test_nothing_is_pushed_until_asked_and_the_merge_completes_the_todo(project, github, hosts):
    own = project.add("Write x", "--validate", "grep -q ok x.txt", "--own-pr")
    assert project.fails("work", "pr", "--todo", own)["code"] == "nothing_to_merge"
    turn(project, hosts(GOOD))
    preview = project.ok("work", "pr", "--todo", own, "--dry-run")
    assert [each["files"] for each in preview["commits"]] == [["x.txt"]]
    assert "loopx-work" not in project.git("ls-remote", "origin")
    assert project.fails("work", "pr", "--todo", own, "--commit", "0" * 10, code=3)["code"] == "work_changed"

    assert project.ok("work", "pr", "--todo", own)["created"]
    (pull,) = github.pulls()
    assert (pull.title, pull.body, pull.head) == (preview["title"], preview["body"], preview["branch"])

    github.comment("pull", pull.number, "Add a z")
    project.ok("run", "--until-idle", "--host-command", hosts("touch z.txt"))
    assert github.pulls() == [pull] and f"loopx work pr --todo {own}" in project.run("status").out
    assert not project.ok("work", "pr", "--todo", own)["created"]
    github.merge(pull.number)
    project.ok("capability", "run")
    assert status_of(project, own) == "done"
    project.git("pull", "-q")
    assert (project.path / "z.txt").exists()


def test_landed_work_gets_a_request_of_its_own_if_it_stands_alone(project, github, hosts):
    first = project.add("Write x", "--validate", "grep -q ok x.txt")
    turn(project, hosts(GOOD))
    needy = project.add("Use x", "--validate", "test -e x.txt")
    turn(project, hosts("touch y.txt"))
    assert project.fails("work", "pr", "--todo", needy)["code"] == "validation_failed"
    assert project.ok("work", "pr", "--todo", first, "--dry-run")["commit_count"] == 1
    assert (status_of(project, first), status_of(project, needy), github.pulls()) == ("done", "done", [])

    project.ok("work", "pr", "--todo", first)
    (pull,) = github.pulls()
    assert project.git("diff", "--name-only", "main", pull.head_commit) == "x.txt"
    assert status_of(project, first) == "open" and not project.ok("check").get("problems")
    github.merge(pull.number, "squash")
    project.ok("capability", "run")
    assert (status_of(project, first), len(hosts.requests)) == ("done", 2)


def test_it_does_not_publish_commits_that_you_have_not_pushed(project, github, hosts):
    commit(project, "mine.txt", "not yet\n")
    own = project.add("Write x", "--validate", "grep -q ok x.txt", "--own-pr")
    turn(project, hosts(GOOD))
    assert project.fails("work", "pr", "--todo", own, code=4)["code"] == "unpushed_commits"
    assert not github.pulls()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["merge", "squash"])
def test_work_that_is_merged_on_the_forge_needs_only_a_pull(project, github, hosts, method):
    project.add("Write x", "--validate", "grep -q ok x.txt")
    turn(project, hosts(GOOD))
    project.ok("work", "pr")
    github.merge(github.pulls()[0].number, method)
    for command in ("pr", "pr --dry-run", "merge"):  # the first one's fetch shows the merge
        refused = project.fails("work", *command.split())
        assert refused["code"] == "nothing_to_merge" and "git pull" in refused["hint"]
    shown = project.run("work", "show").out
    assert "is merged" in shown and "git pull" in shown and "work pr" not in shown
    assert not project.ok("work", "diff")["files"] and "Unmerged" not in project.run("status").out
    assert len(github.pulls()) == 1
    project.git("pull", "-q")
    assert "git pull" not in project.run("work", "show").out
