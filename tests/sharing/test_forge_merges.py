"""A proposal that is merged on the forge ends as it would with `proposal accept`."""

import pytest

from tests.sharing.support import Team, sync, todos, tree

pytestmark = pytest.mark.slow


def propose(first):
    """Propose one of each change that leaves something for the merge to do."""
    old, parked = first.add("Old"), first.add("Parked", "--write-scope", "docs/**")
    first.ok("task-lease", "acquire", old, "--agent-id", "a", "--write-scope", "src/**")
    first.ok("task-lease", "acquire", parked, "--agent-id", "b")
    child = first.add("Child", "--parent", first.add("Parent"))
    gate = first.ok("gate", "open", "Which?", "--blocks", first.add("Gated"))["gate"]["gate_id"]
    sync(first)
    for command in (
        ("todo", "supersede", old, "--next", "New"),
        ("todo", "block", parked, "--reason", "Stuck"),
        ("todo", "cancel", child),
        ("gate", "approve", gate, "--answer", "SQLite"),
        ("agent", "remove", "a0"),
    ):
        first.ok(*command, "--propose", "p")
    first.ok("proposal", "submit", "p")
    first.add("Late", "--claimed-by", "a0")
    sync(first)
    return gate


def merge_on_forge(team, method):
    forge, branch = team.clone("forge", "-b", "loopx/state"), "origin/loopx/proposals/p"
    if method == "rebase":
        forge.git("cherry-pick", f"..{branch}")
    else:
        forge.git("merge", "--no-commit", "--squash" if method == "squash" else "--no-ff", branch)
        forge.git("commit", "--no-edit")
    forge.git("push")


def by_title(project):
    return {each["title"]: each for each in todos(project).values()}


def runs(project):
    return [each["classification"] for each in project.ok("history")["runs"]]


@pytest.mark.parametrize("method", ["accept", "merge", "squash", "rebase"])
def test_every_way_of_merging_gives_one_result(tmp_path, method):
    team = Team(tmp_path)
    first, late = team.first, team.join("late")
    gate = propose(first)
    sync(late)
    base = first.tip
    if method == "accept":
        first.ok("proposal", "accept", "p")
    else:
        merge_on_forge(team, method)
    assert not sync(first)["conflicts"]
    found = by_title(first)
    assert (found["New"]["claimed_by"], found["Late"]["claimed_by"]) == ("a", None)
    assert found["Parent"]["status"] == "cancelled"
    [lease] = (path for path in first.state_files() if "/leases/" in path)
    assert found["Parked"]["todo_id"] in lease and "released: true" in first.read(lease)
    assert runs(first) == ["operator_gate_approved"]
    assert f"decided_by: {'dev' if method == 'accept' else 'forge'}" in first.read(first.file_of(gate))
    first.ok("check", "--base", base, "--head", "loopx/state")

    # Clones that notice the merge later do nothing again, even after the claim was given up.
    first.ok("todo", "release", found["New"]["todo_id"], "--agent-id", "a")
    tip = team.bare.tip
    assert not sync(late, team.join("fresh"))["conflicts"]
    assert team.bare.tip == tip and tree(late) == tree(first)


def test_clones_that_notice_at_once_follow_up_once_and_before_any_claim(tmp_path):
    team = Team(tmp_path)
    propose(team.first)
    others = [team.join("second"), team.join("third")]
    merge_on_forge(team, "squash")
    racing = [clone.spawn("sync") for clone in (team.first, others[0])]
    taken = others[1].ok("todo", "claim", "--next", "--agent-id", "a1")["todo"]
    assert [each.wait() for each in racing] == [0, 0] and taken["title"] != "New"
    assert not sync(team.first)["conflicts"]
    assert runs(team.first) == ["operator_gate_approved"]
    assert by_title(team.first)["New"]["claimed_by"] == "a"
    assert len(team.bare.git("rev-list", "--grep=Loopx-Operation: follow-up", "loopx/state").split()) == 1


def test_a_protected_branch_still_syncs_and_is_followed_up_when_it_opens(tmp_path):
    team = Team(tmp_path)
    propose(team.first)
    merge_on_forge(team, "merge")
    team.hook("update", "false")
    sync(team.first)
    assert team.first.tip == team.bare.tip and runs(team.first) == []
    team.hook("update", "true")
    sync(team.first)
    assert runs(team.first) == ["operator_gate_approved"]
