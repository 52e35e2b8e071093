import sys

import pytest

from tests.sharing.support import Team, secret, sync, tree
from tests.sharing.test_review import at_work, tamper


@pytest.mark.parametrize("rule", ["history_changed", "lease_stolen"])
def test_sync_holds_what_breaks_the_rules_until_an_operator_settles_it(tmp_path, rule):
    team = Team(tmp_path)
    base = at_work(team.first)
    other = team.join("other")
    tamper(other, rule)
    other.ok("sync")
    [held] = sync(team.first)["conflicts"]
    assert not team.first.git("diff", base, "loopx/state", "--", "goals")
    assert len(sync(other)["conflicts"]) == 1
    team.first.ok("conflict", "resolve", held["conflict_id"], "--take", "theirs")
    assert not sync(team.first, other)["conflicts"] and tree(other) == tree(team.first)
    other.ok("check", "--base", base, "--head", "loopx/state")


@pytest.mark.slow
def test_a_server_refuses_an_erased_spend(tmp_path):
    team = Team(tmp_path)
    team.hook(
        "pre-receive", f"exec {sys.executable} -c 'from loopx.githooks import main; main()' pre-receive"
    )
    base = at_work(team.first)
    tamper(team.first, "history_changed")
    assert "append-only" in team.first.fails("sync")["message"]
    assert team.bare.tip == base


@pytest.mark.parametrize("then", ["delete", "rewrite", "mend"])
def test_a_broken_spend_is_judged_by_what_it_last_held(goal, then):
    at_work(goal)
    path = next(each for each in goal.state_files() if "/spend/" in each)
    sound = goal.read(path)
    with goal.by_hand() as files:
        (files / path).write_text("{{{")
    base = goal.tip
    with goal.by_hand() as files:
        (files / path).write_text(sound if then == "mend" else sound.replace("slots: 1", "slots: 2"))
        if then == "delete":
            (files / path).unlink()
    found = goal.run("--format", "json", "check", "--base", base, "--head", "loopx/state").json
    assert [each["code"] for each in found["diagnostics"]] == ([] if then == "mend" else ["history_changed"])


def test_a_file_that_never_was_a_record_may_be_deleted(goal):
    with goal.by_hand() as files:
        (files / "goals/g/todos").mkdir(exist_ok=True)
        (files / "goals/g/todos/junk.yaml").write_text("{{{")
    base = goal.tip
    with goal.by_hand() as files:
        (files / "goals/g/todos/junk.yaml").unlink()
    goal.ok("check", "--base", base, "--head", "loopx/state")


@pytest.mark.parametrize("fault", ["cannot be read", "holds private text"])
def test_sync_warns_once_of_a_bad_file_that_came_in(tmp_path, fault):
    team = Team(tmp_path)
    other = team.join("other")
    path = other.file_of(other.add("Work"))
    with other.by_hand() as files:
        (files / path).write_text("{{{" if "read" in fault else f"title: {secret()}\n")
    other.git("push", "-q", "origin", "loopx/state")
    assert sync(team.first)["warnings"] == [f"In what came in, {path} {fault}. See `loopx check`."]
    assert not sync(team.first).get("warnings")


def test_a_held_change_is_listed_by_where_it_differs(tmp_path):
    team = Team(tmp_path)
    todo = team.first.add("A title that is long enough to fill the line by itself")
    team.first.ok("todo", "complete", todo)
    other = team.join("other")
    with other.by_hand() as files:
        path = files / other.file_of(todo)
        path.write_text(path.read_text().replace("status: done", "status: open"))
    other.ok("sync")
    shown = team.first.run("sync").out
    assert "…status: done" in shown and "…status: open" in shown


@pytest.mark.parametrize("how", ["squash", "by hand"])
def test_an_answer_given_with_plain_git_reaches_each_agent_until_it_works(goal, how):
    todo = goal.add("Work")
    goal.add("More")
    gate = goal.ok("gate", "open", "Which database?")["gate"]["gate_id"]
    goal.ok("gate", "approve", gate, "--answer", "SQLite", "--propose", "p")
    goal.ok("refresh-state", "--summary", "Waiting", "--agent-id", "a")
    with goal.by_hand() as files:
        if how == "squash":
            goal.git("-C", files, "merge", "--squash", "loopx/proposals/p")
        else:
            path = files / goal.file_of(gate)
            path.write_text(path.read_text().replace("status: open", "status: approved\nanswer: SQLite"))
    told = [{"gate_id": gate, "question": "Which database?", "decision": "approve", "answer": "SQLite"}]
    assert goal.should_run("a")["gate_answers"] == told
    goal.ok("refresh-state", "--todo-id", todo, "--agent-id", "a")
    assert [goal.should_run(agent)["gate_answers"] for agent in "ab"] == [[], told]


def test_a_submitted_proposal_is_checked_by_its_branch_name_in_another_clone(tmp_path):
    team = Team(tmp_path)
    team.first.ok("todo", "add", "Work", "--propose", "p")
    team.first.ok("proposal", "submit", "p")
    fresh = team.clone("fresh")
    fresh.ok("check", "--base", "loopx/state", "--head", "loopx/proposals/p")
    assert fresh.ok("diff", "loopx/state", "loopx/proposals/p")["matched_count"] == 1


def test_a_ref_in_the_way_of_the_tracking_ref_is_named(tmp_path):
    team = Team(tmp_path)
    team.first.git("update-ref", "-d", "refs/remotes/origin/loopx/state")
    team.first.git("update-ref", "refs/remotes/origin/loopx", "HEAD")
    message = team.first.fails("sync", code=4)["message"]
    # Older git names the ref; newer git names the cure.
    assert "refs/remotes/origin/loopx" in message or "git remote prune origin" in message


def test_an_offline_write_that_changes_nothing_claims_no_save(tmp_path):
    team = Team(tmp_path)
    team.bare.path.rename(tmp_path / "gone")
    assert ["Saved here" in team.first.ok("goal", "pause")["warnings"][0] for _ in range(2)] == [True, False]


def test_a_renamed_remote_is_named_with_the_cure(tmp_path):
    first = Team(tmp_path).first
    first.git("remote", "rename", "origin", "hub")
    assert "loopx remote set NAME" in first.fails("sync", code=4)["hint"]
    first.ok("remote", "set", "hub")
    first.ok("sync")
