import pytest

from tests.commands.test_invariants import Machine
from tests.sharing.support import Team, secret, tree
from tests.support import size

MORE = ("goal", "configure", "--quota-slots", 2000, "--agent-id", "a")


def statuses(project):
    return {each["name"]: each["status"] for each in project.ok("proposal", "list", "--all")["proposals"]}


def test_an_agent_proposes_and_only_an_operator_accepts(goal):
    before = goal.tip
    assert goal.fails(*MORE)["code"] == "operator_only"
    goal.ok(*MORE, "--propose", "more")
    assert (
        goal.fails("todo", "add", "x", "--claimed-by", "a", "--propose", "more")["code"] == "not_proposable"
    )
    assert goal.fails("proposal", "accept", "more", "--agent-id", "a")["code"] == "operator_only"
    assert goal.tip == before
    goal.ok("proposal", "accept", "more")
    assert "raises the quota from 1440 to 2000 slots" in goal.ok("diff", before)["summary"]


def test_the_policy_says_what_an_agent_may_change(goal, monkeypatch):
    monkeypatch.setenv("GIT_EDITOR", "sed -i.bak '/^- quota/d'")
    assert goal.fails("edit", "loopx.yaml", "--agent-id", "a")["code"] == "operator_only"
    goal.ok("edit", "loopx.yaml", "--agent-id", "a", "--propose", "looser")
    goal.ok("proposal", "accept", "looser")
    assert goal.ok(*MORE)["goal"]["quota_slots"] == 2000
    assert goal.fails("agent", "add", "c", "--agent-id", "a")["code"] == "operator_only"


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_a_proposal_merged_on_the_forge_syncs_back(tmp_path, method):
    team = Team(tmp_path)
    first, branch = team.first, "origin/loopx/proposals/more"
    first.ok(*MORE, "--propose", "more")
    first.ok("todo", "add", "Fixes #1 for @someone", "--propose", "more")
    body = first.ok("proposal", "submit", "more")["body"]
    assert "raises the quota from 1440 to 2000 slots" in body and "#1" not in body and "@someone" not in body
    first.add("Meanwhile")
    first.ok("sync")
    forge = team.clone("forge", "-b", "loopx/state")
    if method == "rebase":
        forge.git("cherry-pick", f"..{branch}")
    else:
        forge.git("merge", "--no-commit", "--squash" if method == "squash" else "--no-ff", branch)
        forge.git("commit", "-m", "Pull request")
    forge.git("push")
    first.ok("sync")
    assert tree(first) == tree(forge)
    first.ok("goal", "configure", "--quota-slots", 50)
    assert statuses(first) == {"more": "merged"}


def test_a_protected_branch_keeps_commits_and_leaves_the_review_route(tmp_path):
    team = Team(tmp_path)
    team.hook("update", 'test "$1" != refs/heads/main')
    team.first.add("Shared")
    team.first.ok("sync")
    team.hook("update", 'test "$1" != refs/heads/loopx/state')
    kept = team.first.add("Kept")
    assert "proposal submit" in team.first.fails("sync")["hint"]
    team.first.ok(*MORE, "--propose", "more")
    team.first.ok("proposal", "submit", "more")
    assert team.first.show(kept) and kept not in team.bare.git("ls-tree", "-r", "loopx/proposals/more")
    team.first.ok("proposal", "reject", "more")
    assert not team.bare.git("for-each-ref", "refs/heads/loopx/proposals")


def tamper(project, rule):
    with project.by_hand() as files:
        if rule == "history_changed":
            next(files.glob("goals/g/spend/*/*")).unlink()
        elif rule == "lease_stolen":
            lease = next(files.glob("goals/g/leases/*"))
            lease.write_text(lease.read_text().replace("owner: a", "owner: b"))
        else:
            (files / "goals/g/STATE.md").write_text(f"token {secret()}\n")


def at_work(project):
    project.ok("task-lease", "acquire", project.add("Work"), "--agent-id", "a")
    project.ok("quota", "spend-slot", "--agent-id", "a")
    return project.tip


@pytest.mark.parametrize("rule", ["history_changed", "lease_stolen", "public_boundary_violation"])
def test_check_rejects_a_hand_made_change(goal, rule):
    base = at_work(goal)
    tamper(goal, rule)
    ran = goal.run("--format", "json", "check", "--base", base, "--head", "loopx/state")
    assert ran.code == 1 and secret() not in ran.out
    assert [each["code"] for each in ran.json["diagnostics"]] == [rule]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(size(1, 20)))
def test_every_history_of_our_own_commands_is_legal(goal, seed):
    machine, tips = Machine(goal, seed), [goal.tip]
    for _ in range(6):
        for _ in range(12):
            machine.step()
        for base in tips:
            goal.ok("check", "--base", base, "--head", "loopx/state")
        tips.append(goal.tip)
