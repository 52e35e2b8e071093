"""Purging a pushed leak as docs/reference/recovery.md says, and what other clones do afterwards."""

import re

import pytest

from tests.githooks.support import Clone
from tests.sharing.support import secret, sync, titles
from tests.support import ROOT

PRIVATE = "Bluebird"  # no rule finds it, so only ancestry can keep it out
STEPS = (ROOT / "docs/reference/recovery.md").read_text().partition("## Purging")[2]
BY_PUSH, ON_SERVER = re.findall(r"(?s)```sh\n(.*?)```", STEPS)[:2]


@pytest.fixture
def leaked(pair):
    one, two, todo = pair
    one.ok("todo", "update", todo, "--description", f"Ask {PRIVATE}")
    sync(one, two)
    for clone in (one, two):
        clone.ok("hooks", "install")
    return pair


def purge(one, todo, where=None, script=BY_PUSH):
    one.ok("todo", "update", todo, "--description", "Ask them")
    sync(one)
    return Clone((where or one).path).run("sh", "-ec", script)


def is_clean(team):
    return PRIVATE not in team.bare.git("log", "-p", "-m", "--all")


@pytest.mark.slow
@pytest.mark.parametrize("fetched", [False, True])
def test_plain_git_does_not_bring_purged_history_back(team, leaked, fetched):
    one, two, todo = leaked
    git = Clone(two.path)
    two.ok("goal", "configure", "--quota-slots", 5, "--propose", "p")
    assert purge(one, todo).returncode == 0
    if fetched:
        two.git("fetch")
    for spec in ("--all", "--mirror", "+loopx/state", "loopx/proposals/p", "loopx/state:refs/heads/copy"):
        assert "purged" in git.stopped("push", "origin", spec)
    git.git("push", "origin", "main:topic")
    two.ok("sync", "--redact")
    git.stopped("push", "origin", "--mirror")  # the backups
    git.git("push", "origin", "--all")
    assert is_clean(team) and "loopx/proposals/p" in team.bare.git("branch")


def test_plain_git_does_not_undo_a_rewind_or_a_deletion(team, leaked):
    for order in (("refs/heads/loopx/state", "loopx/state^"), ("-d", "refs/heads/loopx/state")):
        team.bare.git("update-ref", *order)
        Clone(leaked[1].path).stopped("push", "--all", "origin")
    assert is_clean(team)


def test_plain_git_pushes_a_proposal_from_a_clone_that_is_only_behind(team, leaked):
    one, two, _ = leaked
    two.ok("boundary", "add-term", PRIVATE)  # the remote has it already
    two.ok("todo", "add", "New", "--propose", "p")
    one.add("Meanwhile"), sync(one)
    two.git("push", "origin", "loopx/proposals/p")
    assert "asked" not in two.git("for-each-ref")


@pytest.mark.slow
def test_proposals_say_the_same_after_a_purge(team, leaked):
    one, two, todo = leaked
    writes = {
        "add": ("todo", "add", "New"),
        "quota": ("goal", "configure", "--quota-slots", 5),
        "same-todo": ("todo", "update", todo, "--priority", "P0"),
        "withdrawn": ("todo", "add", "Other"),
        "closed": ("todo", "add", "Never"),
    }
    for name, write in writes.items():
        two.ok(*write, "--agent-id", "b", "--propose", name)
    two.ok("proposal", "reject", "closed"), two.ok("proposal", "submit", "add")

    def listed():
        cards = two.ok("proposal", "list")["proposals"]
        return {each["name"]: (each["summary"], each["proposed_by"]) for each in cards}

    before = listed()
    one.add("Meanwhile")
    assert purge(one, todo).returncode == 0
    one.git("push", "origin", ":loopx/proposals/add")
    assert two.ok("sync", "--redact")["redacted_proposals"] == list(before)
    assert listed() == before and not two.ok("sync", "--redact")["changed"]
    assert PRIVATE not in two.run("proposal", "list", "--all").out
    two.ok("proposal", "reject", "withdrawn", "--agent-id", "b")
    for name in ("add", "quota", "same-todo"):
        two.ok("proposal", "submit", name), two.ok("proposal", "accept", name)
    assert titles(two) == ["Meanwhile", "New", "Shared"] and is_clean(team)
    assert (two.show(todo)["priority"], two.show(todo)["description"]) == ("P0", "Ask them")


def test_a_proposal_that_clashed_keeps_its_value_through_a_purge(leaked):
    one, two, todo = leaked
    two.ok("goal", "configure", "--quota-slots", 5, "--propose", "p")
    one.ok("goal", "configure", "--quota-slots", 7)
    purge(one, todo)
    two.ok("sync", "--redact")
    assert "from 7 to 5" in two.ok("proposal", "diff", "p")["summary"]


def test_a_leak_in_a_proposal_alone_is_redacted(team, pair):
    one = team.first
    one.ok("todo", "add", f"Ask {PRIVATE}", "--propose", "p")
    one.ok("boundary", "add-term", PRIVATE)
    assert "sync --redact" in one.fails("proposal", "submit", "p")["hint"]
    assert one.ok("sync", "--redact")["changed"]
    assert one.ok("proposal", "submit", "p")["proposal"]["change_count"] == 1 and is_clean(team)


@pytest.mark.slow
def test_a_server_with_our_hook_is_purged_in_place(team, leaked):
    one, two, todo = leaked
    with one.by_hand() as folder:
        (folder / "notes.txt").write_text(secret())
    one.git("push", "--no-verify", "origin", "loopx/state")
    with one.by_hand() as folder:
        (folder / "notes.txt").unlink()
    Clone(team.bare.path).guard()
    assert "purged on the server itself" in purge(one, todo).stderr
    assert purge(one, todo, team.bare, ON_SERVER).returncode == 0
    two.add("Unpushed")
    for clone in (one, two):
        clone.ok("sync", "--redact")
    assert is_clean(team) and secret() not in team.bare.git("log", "-p", "--all")
    assert team.bare.tip == two.tip and titles(two) == ["Shared", "Unpushed"]
