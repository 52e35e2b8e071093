"""Files that plain git moved or copied."""

import shutil

import pytest

from tests.sharing.support import Team, sync
from tests.sharing.test_review import at_work


def only(project, folder):
    return next(path for path in project.state_files() if f"/{folder}/" in path)


def relocate(project, path, folder, how=shutil.move):
    with project.by_hand() as files:
        (files / folder).mkdir(parents=True, exist_ok=True)
        how(files / path, files / folder)


def codes(project, base):
    found = project.run("--format", "json", "check", "--base", base, "--head", "loopx/state").json
    return [each["code"] for each in found["diagnostics"]]


@pytest.mark.parametrize("how", [shutil.move, shutil.copy])
@pytest.mark.parametrize("folder", ["old/2027", "2020-01-01", "2999-01-01", ""])
def test_a_spend_counts_once_wherever_its_file_is(goal, folder, how):
    goal.ok("quota", "spend-slot", "--cost-usd", "2", "--agent-id", "a")
    relocate(goal, only(goal, "spend"), f"goals/g/spend/{folder}", how)
    quota = goal.should_run("a")["quota"]
    assert (quota["spent_slots"], quota["spent_usd"]) == (1, 2)
    assert goal.ok("quota", "void-slot", "--agent-id", "a")["quota"]["spent_slots"] == 0


@pytest.mark.parametrize(
    ("top", "code"), [("spend", "history_changed"), ("runs", "history_changed"), ("leases", "lease_stolen")]
)
def test_moving_a_record_away_is_illegal_and_moving_it_back_is_not(goal, top, code):
    goal.ok("refresh-state", "--summary", "Did it")
    at_work(goal)
    base, path = goal.tip, only(goal, top)
    home, _, name = path.rpartition("/")
    relocate(goal, path, f"goals/g/{top}/old")
    assert codes(goal, base) == [code]
    base = goal.tip
    relocate(goal, f"goals/g/{top}/old/{name}", home)
    assert codes(goal, base) == []


@pytest.mark.parametrize(
    ("top", "how", "code"),
    [
        ("spend", shutil.move, "history_changed"),
        ("todos", shutil.copy, "duplicate_id"),
        ("leases", shutil.copy, "duplicate_id"),
    ],
)
def test_sync_undoes_a_move_or_a_second_file(tmp_path, top, how, code):
    team = Team(tmp_path)
    base = at_work(team.first)
    other = team.join("other")
    relocate(other, only(other, top), f"goals/g/{top}/old", how)
    assert codes(other, base) == [code]
    other.ok("sync")
    assert len(sync(team.first, other)["conflicts"]) == 1
    assert not other.git("diff", base, "loopx/state", "--", "goals")
