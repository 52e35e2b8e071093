"""A todo follows its issue and its pull request."""

import pytest

from loopx.kernel import own_prs
from tests.turns.support import commit


@pytest.fixture
def hosted(github):
    """The rules are the same on every forge, so the quickest will do."""
    return github


def test_a_maintainers_edit_and_comment_return_the_work(shop):
    issue, _ = shop.opened()
    shop.forge.edit_issue(issue, title="Write x twice")
    shop.run()
    assert "Write x twice" in shop.told
    shop.forge.comment("issue", issue, "Is it enough?")
    shop.run(":", summary="Yes, it is.")
    assert "Is it enough?" in shop.told and "Yes, it is." in shop.progress(issue)
    assert (shop.turns, len(shop.forge.pulls())) == (3, 1)
    changed, unchanged = shop.ours("pull", shop.pull.number)
    assert f"pushed {shop.pull.head_commit[:10]}" in changed.body and "changed nothing" in unchanged.body
    assert shop.project.ok("work", "list")["submissions"][0]["status"] == "published"


@pytest.mark.parametrize("act", ["unlabel", "close_issue", "close_pull", "drop"])
def test_ending_one_ends_the_others(shop, act):
    issue, pull = shop.opened()
    acts = {
        "unlabel": lambda: shop.forge.unlabel(issue, "loopx"),
        "close_issue": lambda: shop.forge.close_issue(issue),
        "close_pull": lambda: shop.forge.close_pull(pull.number),
        "drop": lambda: shop.project.ok("work", "drop", shop.todo["todo_id"], "--reason", "No"),
    }
    acts[act]()
    assert shop.run()["turn_count"] == 0
    assert (shop.todo["status"], shop.pull.state) == ("cancelled", "closed")
    assert "stopped" in shop.progress(issue) and shop.poll() == []
    assert shop.project.ok("work", "list")["submissions"][0]["status"] == "dropped"


def test_a_new_label_starts_afresh_on_a_new_branch(shop):
    issue, first = shop.opened()
    shop.forge.close_pull(first.number)
    shop.poll()
    shop.forge.next_second()
    shop.forge.unlabel(issue, "loopx")
    shop.forge.label(issue, "loopx")
    shop.run("touch y.txt")
    assert shop.project.git("diff", "--name-only", "main", shop.pull.head_commit) == "y.txt"
    assert [pull.state for pull in shop.forge.pulls()] == ["closed", "open"]


def test_a_change_of_label_leaves_begun_work_alone(shop):
    shop.opened()
    shop.project.ok("capability", "enable", "issue_fix", "--set", "label=other")
    assert shop.poll() == [] and shop.todo["status"] == "open"


def test_unfinished_work_is_not_shown_as_running_once_the_run_has_stopped(shop):
    issue = shop.file()
    shop.project.ok("run", "--max-turns", "1", "--host-command", shop.hosts("touch x", "validated_progress"))
    assert "waiting for an agent's next turn" in shop.progress(issue)


def test_an_idle_run_does_not_plan(shop):
    assert shop.project.should_run("a")["reason"] == "no issue labelled loopx is left"


def test_a_conflict_goes_to_an_agent(shop):
    shop.opened()
    project = shop.project
    shop.forge.comment("pull", shop.pull.number, "Add a test")
    shop.forge.edit_pull(shop.pull.number, shop.pull.body.replace("test ! -e broken", "Also by hand"))
    edited = shop.pull.body
    shop.run("touch test_ours.py")
    assert shop.pull.body == edited, "a person has edited the lists"
    commit(project, "x.txt", "theirs\n")
    commit(project, "test_theirs.py", "")
    project.git("push", "-q", "origin", "main")
    shop.run("echo ok theirs > x.txt")
    queued = project.git("log", "-1", "--format=%H", "--grep=^Submit ", "loopx/state")
    recorded = project.git("show", f"{queued}:goals/g/submissions/{shop.todo['todo_id']}.yaml")
    assert "file_count: 2" in recorded, "a clone without the commit has only this count"
    assert shop.hosts.requests[-1]["resume"]["conflicts"] == ["x.txt"]
    reply = shop.ours("pull", shop.pull.number)[-1].body
    assert "resolved the conflict with the base" in reply and "feedback" not in reply
    assert project.ok("work", "diff", shop.todo["todo_id"])["work"]["flagged"] == ["test_ours.py"]
    assert project.ok("work", "list")["submissions"][0]["files"] == ["test_ours.py", "x.txt"]
    shop.forge.merge(shop.pull.number)
    shop.poll()
    assert project.ok("work", "list")["submissions"][0]["files"] == ["test_ours.py", "x.txt"]


def test_dependents_start_once_it_has_merged(shop):
    shop.opened()
    later = shop.project.add("Use x", "--depends-on", shop.todo["todo_id"])
    assert shop.run()["turn_count"] == 0
    shop.forge.merge(shop.pull.number, "squash")
    shop.run("test -e x.txt && touch y.txt")
    assert shop.project.ok("todo", "show", later)["todo"]["status"] == "done"


def test_repairs_are_bounded(shop, monkeypatch):
    monkeypatch.setattr(own_prs, "MOST_ROUNDS", 1)
    issue, _ = shop.opened()
    for _ in range(2):
        shop.forge.set_status(shop.pull.head_commit, "ci", "failing")
        shop.run()
    assert shop.turns == 2 and "has more feedback" in shop.progress(issue)
    assert "has more feedback" in shop.ours("pull", shop.pull.number)[-1].body
    shop.forge.comment("pull", shop.pull.number, "/loopx approve")
    assert shop.run(":")["turn_count"] == 1, "a failure that a repair leaves as it is gets no second one"
    assert "its checks still fail" in shop.project.run("status").out


def test_only_the_auto_policy_merges_and_only_the_head_that_was_validated_and_approved(shop):
    forge, project = shop.forge, shop.project
    _, pull = shop.opened()
    forge.review(pull.number, "approved")
    shop.poll()
    assert "waits for someone to merge it" in project.run("status").out

    project.ok("work", "revise", shop.todo["todo_id"], "--comment", "More")
    project.ok("goal", "configure", "--merge-policy", "auto")
    shop.run()
    assert "an approval of its latest commit" in project.run("status").out

    project.git("switch", "-q", "--detach", shop.pull.head_commit)
    commit(project, "z.txt", "by hand\n")
    project.git("push", "-q", "origin", f"HEAD:{pull.head}")
    project.git("switch", "-q", "main")
    forge.review(pull.number, "approved")
    shop.poll()
    assert "not the one that was validated" in project.run("status").out and shop.pull.state == "open"


def test_the_forges_own_rules_hold(shop):
    shop.forge.protect("main", approvals=2)
    shop.project.ok("goal", "configure", "--merge-policy", "auto")
    _, pull = shop.opened()
    shop.forge.review(pull.number, "approved")
    shop.poll()
    assert shop.pull.state == "open"


def test_a_forge_that_fails_stops_no_run(shop):
    shop.project.add("Write x")
    shop.project.git("config", "--global", f"loopx.{shop.forge.host}.forge", "gitlab")
    assert shop.run()["landed_count"] == 1
    polled = shop.project.run("--format", "json", "capability", "run", "issue_fix")
    assert (polled.code, polled.json["capabilities"][0]["error"]["code"]) == (1, "forge_forbidden")


def test_a_goals_pull_request_gets_the_same_feedback(shop):
    forge, project = shop.forge, shop.project
    project.ok("capability", "disable", "issue_fix")
    project.ok("goal", "configure", "--merge-policy", "auto")
    project.add("Write x")
    shop.run()
    project.ok("work", "pr")
    pull = shop.pull
    assert shop.poll() == []

    forge.set_status(pull.head_commit, "ci", "failing", log="x needs two lines")
    forge.review(pull.number, "changes_requested", line=("x.txt", 1, "Why ok?"))
    shop.run(":", "user_action_required", question="Which word?")
    assert "x needs two lines" in shop.told and "Why ok?" in shop.told
    assert "Which word?" in shop.progress(pull.number, "pull")
    forge.comment("pull", pull.number, "/loopx approve ok")
    shop.run()
    assert shop.pull.head_commit != pull.head_commit and shop.turns == 3
    assert "Did it." in shop.ours("pull", pull.number)[-1].body
    project.ok("work", "pr")
    assert "Commits (2)" in shop.pull.body

    forge.set_status(shop.pull.head_commit, "ci", "passing")
    forge.review(pull.number, "approved")
    shop.poll()
    assert shop.pull.state == "merged" and shop.poll() == []
