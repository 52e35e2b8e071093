"""The experiment board beside a run: results that land, and results that are withdrawn."""

import pytest

from tests.capabilities.test_builtins import ready, report, results
from tests.turns.support import OWN_FILE, Hosts, commit, turn, two_clones

TUNE = "mkdir -p experiments; echo '{\"f1\": 0.9}' > experiments/tuned.json"


@pytest.fixture
def board(goal):
    (goal.path / "experiments").mkdir()
    commit(goal, "experiments/baseline.json", '{"f1": 0.8}')
    goal.ok("goal", "configure", "--validate", "true")
    goal.ok("capability", "enable", "experiment_board", "--set", "metric=f1")
    return goal


def shown(project):
    project.ok("capability", "run")
    return [row["experiment"] for row in report(project, "experiment_board")["experiments"]]


def ship(project):
    return project.add("Ship the winner", "--resume-when", "observed:experiment_board:winner")


@pytest.mark.slow
def test_a_result_that_lands_starts_the_todo_that_waits_for_a_winner(board, tmp_path):
    hosts = Hosts(tmp_path / "calls")
    board.add("Tune")
    ship(board)
    board.ok("run", "--until-idle", "--host-command", hosts(f"{TUNE}; {OWN_FILE}"))
    assert [request["turn_envelope"]["task"]["title"] for request in hosts.requests] == [
        "Tune",
        "Ship the winner",
    ]
    assert "Experiment tuned leads on f1" in hosts.requests[1]["brief"]
    assert not (board.path / "experiments" / "tuned.json").exists()


@pytest.mark.slow
def test_a_result_is_forgotten_when_its_work_is_dropped_or_a_turn_deletes_it(board, tmp_path):
    hosts = Hosts(tmp_path / "calls")
    tune = board.add("Tune")
    turn(board, hosts(TUNE))
    waiting = ship(board)
    assert (shown(board), ready(board)) == (["tuned", "baseline"], [waiting])
    board.ok("work", "drop", tune, "--reason", "It was tuned on the test set")
    assert board.ok("run", "--until-idle", "--host-command", hosts())["turn_count"] == 0
    assert (shown(board), ready(board)) == (["baseline"], [])

    board.add("Measure again")
    turn(board, hosts("rm experiments/baseline.json"))
    assert shown(board) == []


def test_only_the_clone_that_gave_a_result_forgets_it(board):
    other = two_clones(board)
    results(board, tuned={"f1": 0.9})
    board.ok("sync")
    other.ok("sync")
    assert other.ok("capability", "run")["changed"] is False
    assert shown(other) == ["tuned", "baseline"]
    (board.path / "experiments" / "tuned.json").unlink()
    assert shown(board) == ["baseline"]
