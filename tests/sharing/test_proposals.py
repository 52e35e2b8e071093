import re

import pytest

from tests.sharing.support import Team, sync
from tests.sharing.test_review import MORE, at_work, statuses, tamper


def test_a_proposed_gate_decision_gets_its_run_when_accepted(goal):
    gate = goal.ok("gate", "open", "Which database?")["gate"]["gate_id"]
    assert not goal.ok("gate", "approve", gate, "--answer", "SQLite", "--agent-id", "a", "--propose", "p")[
        "run"
    ]
    assert "/runs/" not in goal.git("ls-tree", "-r", "loopx/proposals/p")
    goal.ok("proposal", "accept", "p")
    assert "decided_by: dev" in goal.read(goal.file_of(gate))
    assert goal.should_run("a")["gate_answers"][0]["answer"] == "SQLite"


def test_a_lease_stays_out_of_a_proposal_and_ends_when_it_is_accepted(goal):
    at_work(goal)
    goal.ok("agent", "remove", "a", "--agent-id", "b", "--propose", "p")
    assert not goal.git("diff", "loopx/state", "loopx/proposals/p", "--", "goals/g/leases")
    late = goal.add("Late", "--claimed-by", "a")
    goal.ok("proposal", "accept", "p")
    assert "released: true" in goal.git("show", "loopx/state")
    assert goal.show(late)["claimed_by"] is None


def test_a_proposal_trusts_no_command(goal):
    todo = goal.ok("todo", "add", "Work", "--validate", "true", "--propose", "p")["todo"]["todo_id"]
    goal.ok("proposal", "accept", "p")
    assert goal.fails("todo", "complete", todo)["code"] == "untrusted_command"


def test_a_dry_run_makes_no_proposal_and_a_key_repeats_none(goal):
    assert goal.ok(*MORE, "--propose", "p", "--dry-run")["would_change"] and not statuses(goal)
    keyed = ("todo", "add", "Work", "--propose", "p", "--idempotency-key", "k")
    assert [goal.ok(*keyed)["changed"] for _ in range(2)] == [True, False]
    assert goal.ok("proposal", "diff", "p")["matched_count"] == 1


def test_a_clash_or_a_later_write_stops_accepting(goal):
    read = goal.ok(*MORE, "--propose", "p")["revision"]
    goal.ok("todo", "add", "Slipped in", "--propose", "p")
    assert goal.fails("proposal", "accept", "p", "--head", read, code=3)["code"] == "stale_revision"
    goal.ok("goal", "configure", "--quota-slots", 5)
    assert goal.fails("proposal", "accept", "p", code=3)["code"] == "proposal_conflicts"
    assert "both sides changed it" in goal.run("proposal", "diff", "p").out


def test_a_hand_made_proposal_is_judged(goal):
    base = at_work(goal)
    tamper(goal, "history_changed")
    goal.git("branch", "loopx/proposals/p", "loopx/state")
    goal.git("branch", "-f", "loopx/state", base)
    assert goal.fails("proposal", "accept", "p")["code"] == "illegal_change"


@pytest.mark.slow
def test_another_clone_reviews_and_the_name_can_be_used_again(tmp_path):
    team = Team(tmp_path)
    first, other = team.first, team.join("other")
    for verb, status in (("reject", "rejected"), ("accept", "merged")):
        first.ok(*MORE, "--propose", "p")
        first.ok("proposal", "submit", "p")
        sync(other)
        assert other.fails("proposal", verb, "p", "--agent-id", "b")["code"] == "operator_only"
        other.ok("proposal", verb, "p")
        assert sync(first)["closed_proposals"] == statuses(first) == statuses(other) == {"p": status}


def test_a_plain_clone_with_no_identity_can_check(tmp_path):
    team = Team(tmp_path)
    team.first.ok(*MORE, "--propose", "p")
    team.first.ok("proposal", "submit", "p")
    runner = team.bare.clone(tmp_path / "runner")
    (tmp_path / "home" / ".gitconfig").unlink()
    checked = runner.ok("check", "--base", "origin/loopx/state", "--head", "origin/loopx/proposals/p")
    assert checked["needs_review"] == ["quota"]


@pytest.mark.slow
def test_submit_opens_one_pull_request_and_keeps_its_body_current(goal, hosted):
    hosted.attach(goal)
    goal.ok("remote", "set", "origin")
    goal.ok("sync")
    goal.ok(*MORE, "--propose", "p")
    assert goal.ok("proposal", "submit", "p")["url"].startswith(hosted.url)
    goal.ok("todo", "add", "``` <img src=x> closes #7", "--propose", "p")
    goal.ok("proposal", "submit", "p")
    [pull] = hosted.pulls()
    assert (pull.base, pull.head) == ("loopx/state", "loopx/proposals/p")
    parts = pull.body.split("```")
    assert len(parts) == 5 and "<img" in parts[1] and "<img" not in "".join(parts[::2])
    assert "#7" not in pull.body


def test_sync_succeeds_when_only_the_proposals_cannot_be_fetched(tmp_path):
    team = Team(tmp_path)
    other = team.join("other")
    team.first.ok(*MORE, "--propose", "p")
    team.first.ok("proposal", "submit", "p")
    other.git("update-ref", "refs/remotes/origin/loopx/proposals", "HEAD")  # in the way of the folder
    other.add("Shared all the same")
    assert "proposals are not" in other.ok("sync")["warnings"][0]
    assert team.bare.tip == other.tip


@pytest.mark.parametrize("verb", ["reject", "accept"])
@pytest.mark.parametrize("tried_to_submit", [False, True])
def test_closing_a_proposal_leaves_anothers_of_the_same_name(tmp_path, verb, tried_to_submit):
    team = Team(tmp_path)
    first, other = team.first, team.join("other")
    theirs = first.ok(*MORE, "--propose", "p")["revision"]
    first.ok("proposal", "submit", "p")
    other.ok("goal", "configure", "--quota-slots", 11, "--agent-id", "b", "--propose", "p")
    if tried_to_submit:
        assert other.fails("proposal", "submit", "p", code=3)["code"] == "proposal_exists"
    else:
        sync(other)
    other.ok("proposal", verb, "p", *(["--agent-id", "b"] if verb == "reject" else []))
    assert team.bare.git("rev-parse", "loopx/proposals/p") == theirs
    assert sync(first)["closed_proposals"] == {} and statuses(first) == statuses(other) == {"p": "open"}


def test_sync_names_a_proposal_that_came_in_once(tmp_path):
    team = Team(tmp_path)
    other = team.join("other")
    team.first.ok(*MORE, "--propose", "p")
    team.first.ok("proposal", "submit", "p")
    said = other.run("sync").out
    assert "Proposal p came in" in said and "Nothing changed" not in said
    assert not sync(other)["changed"] and not sync(team.first)["changed"]


@pytest.mark.parametrize("method", ["--no-ff", "--squash"])
def test_submitting_again_makes_the_branch_one_that_git_can_merge(tmp_path, method):
    team = Team(tmp_path)
    first = team.first
    todo = first.add("Work")
    sync(first)
    first.ok("todo", "update", todo, "--priority", "P0", "--agent-id", "a", "--propose", "p")
    before = first.ok("proposal", "submit", "p")["proposal"]
    first.ok("todo", "update", todo, "--note", "hi")
    with first.by_hand() as folder:  # so that the two differ in `updated_at`, however fast they came
        path = folder / first.file_of(todo)
        path.write_text(
            re.sub(r"(?m)^updated_at: .*", "updated_at: '2099-01-01T00:00:00Z'", path.read_text())
        )
    sync(first)
    assert [first.ok("proposal", "submit", "p")["changed"] for _ in range(2)] == [True, False]
    forge = team.clone("forge", "-b", "loopx/state")
    forge.git("merge", method, "--no-commit", "origin/loopx/proposals/p")
    forge.git("commit", "-m", "Merge the pull request")
    forge.git("push")
    assert sync(first)["closed_proposals"] == {"p": "merged"} and first.show(todo)["priority"] == "P0"
    [after] = first.ok("proposal", "list", "--all")["proposals"]
    assert (after["summary"], after["proposed_by"]) == (before["summary"], "a")
