import sys

import pytest

from tests.remote.support import Team, sync, tree
from tests.review.test_review import at_work, tamper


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


def test_a_server_refuses_an_erased_spend(tmp_path):
    team = Team(tmp_path)
    team.hook(
        "pre-receive", f"exec {sys.executable} -c 'from loopx.githooks import main; main()' pre-receive"
    )
    base = at_work(team.first)
    tamper(team.first, "history_changed")
    assert "append-only" in team.first.fails("sync")["message"]
    assert team.bare.tip == base
