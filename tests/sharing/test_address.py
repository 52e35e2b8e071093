"""State goes to the address that was declared, whatever git's remotes are made to say later."""

import pytest

from tests.githooks.support import Clone
from tests.sharing.support import sync

CHANGES = {
    "added": ["set-url --add origin PUBLIC"],
    "added for pushes": ["set-url --add --push origin PUBLIC"],
    "second for pushes": ["set-url --add --push origin OLD", "set-url --add --push origin PUBLIC"],
    "name reused": ["rename origin private", "add origin PUBLIC"],
    "replaced": ["set-url origin PUBLIC"],
}


@pytest.fixture
def public(team, tmp_path):
    team.first.ok("hooks", "install")
    return team.first.clone(tmp_path / "public.git", "--bare", "--single-branch")


@pytest.mark.parametrize("how", CHANGES)
def test_a_url_that_was_not_declared_gets_no_state(team, public, how):
    one, git = team.first, Clone(team.first.path)
    todo = one.add("Private")
    for command in CHANGES[how]:
        one.git("remote", *({"PUBLIC": public.path, "OLD": team.url}.get(w, w) for w in command.split()))
    buried = one.git("commit-tree", "main^{tree}", "-pmain", "-ploopx/state~1", "-m", "Merge")
    for spec in ("--all", f"{buried}:refs/heads/topic"):
        assert "`loopx remote set origin` again" in git.stopped("push", "origin", spec)
    for command in ("sync", "sync --restore", "sync --redact", f"todo claim {todo} --agent-id a"):
        assert one.fails(*command.split(), code=4)["code"] == "remote_changed"
    assert public.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_declaring_again_moves_the_state_and_keeps_proposals_open(team, public):
    one = team.first
    one.ok("todo", "add", "New", "--propose", "p"), one.ok("proposal", "submit", "p")
    one.git("remote", "set-url", "origin", public.path)
    assert one.ok("remote", "set", "origin")["changed"]
    assert sync(one)["closed_proposals"] == {} and public.tip == one.tip


@pytest.mark.slow
def test_a_new_password_is_no_new_address(team, server, public):
    one = team.first
    for password in ("old", "new"):
        one.git("remote", "set-url", "origin", server.url.replace("//", f"//me:{password}@"))
        one.add("By loopx"), sync(one), one.add("By git")
        one.git("push", "--all", "origin")
        assert team.bare.tip == one.tip


def test_an_address_is_judged_after_gits_rewriting(team, public):
    one = team.first
    one.git("config", f"url.{team.url}.insteadOf", "hub:")
    one.git("remote", "set-url", "origin", "hub:")
    one.add("By loopx"), sync(one), one.add("By git")
    one.git("push", "--all", "origin")
    assert team.bare.tip == one.tip
    one.git("config", f"url.{public.path}.pushInsteadOf", "hub:")
    Clone(one.path).stopped("push", "--all", "origin")
    assert one.fails("sync", code=4)["code"] == "remote_changed"
