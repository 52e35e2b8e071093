"""What would waste paid turns is found before them, or after the first."""

import pytest

from loopx import shell
from tests.turns.support import GOOD, OWN_FILE, commit, route, turn


def check(hosts, *flags):
    return "run", "--check", "--host-command", hosts(), *flags


def test_a_validator_whose_program_is_missing_is_refused(goal, hosts):
    goal.ok("goal", "configure", "--validate", "pytets -q")
    assert "pytets" in goal.fails(*check(hosts))["message"]
    assert "pytets" in goal.ok(*check(hosts, "--setup", "true"))["warnings"][0]


def test_a_validator_in_bash_is_told_that_it_runs_under_sh(goal, hosts):
    if not shell.run("command -v source", ".", 10).exit_code:
        pytest.skip("sh is bash here")
    goal.ok("goal", "configure", "--validate", "source ./env.sh && true")
    assert "validators run under sh" in goal.fails(*check(hosts))["message"]


def test_a_validators_script_has_to_be_committed_or_left_to_the_work(goal, hosts):
    goal.add("x", "--validate", "sh check.sh", "--validate", "cd . && python3 -m this")
    [warning] = goal.ok(*check(hosts))["warnings"]
    assert "check.sh" in warning
    (goal.path / "check.sh").write_text("true\n")
    assert "not committed" in goal.fails(*check(hosts))["message"]
    assert "not committed" in goal.fails(*check(hosts, "--in-place", "--agent", "a"))["message"]
    commit(goal, "check.sh", "true\n")
    assert goal.ok(*check(hosts))["warnings"] == []
    goal.add("y", "--validate", "./check.sh")
    assert "not executable" in goal.fails(*check(hosts))["message"]


def test_the_check_gives_the_warnings_of_a_run(goal, todo, hosts):
    (goal.path / "draft.txt").touch()
    assert "what you have not committed" in goal.run(*check(hosts)).err


@pytest.mark.parametrize("name", ["loopx-work", "loopx-work/g/old"])
def test_a_branch_in_the_way_of_the_work_branch_is_named(goal, todo, hosts, name):
    goal.git("branch", name)
    assert f"git branch -m {name} " in goal.fails(*check(hosts))["message"]
    assert route(goal) == "blocked"


@pytest.mark.parametrize("whose", ["goal", "todo"])
def test_a_validator_that_cannot_start_asks_after_at_most_one_turn(goal, hosts, whose):
    broken = ("--validate", "date +%N && pytets -q")
    if whose == "goal":
        goal.ok("goal", "configure", *broken)
    goal.add("First", *broken if whose == "todo" else ()), goal.add("Second", "--validate", "true")
    result = goal.ok("run", "--agent", "a", "--until-idle", "--host-command", hosts(OWN_FILE))
    assert (result["turn_count"], result["completed_count"]) == {"goal": (0, 0), "todo": (2, 1)}[whose]
    [gate] = result["gates"]
    assert "pytets" in gate["question"]


@pytest.mark.parametrize("script", ["echo nosuch > check.sh", "echo true > new.sh"])
def test_a_validator_that_the_work_broke_goes_back_to_the_agent(goal, hosts, script):
    commit(goal, "check.sh", "./new.sh\n" if "new" in script else "true\n")
    goal.add("x", "--validate", "sh check.sh")
    assert turn(goal, hosts(f"{GOOD}; {script}"), code=1)["gate_id"] is None
    assert route(goal) == "repair_required"


def test_usage_errors_say_what_would_do(goal, hosts):
    for time in ("7am", "25:00"):
        message = goal.fails(*check(hosts, "--until", time), code=2)["message"]
        assert "07:30" in message and "8h" in message
    assert "both" not in goal.fails("run", "--until-idle", code=2)["message"]
