"""`run --all`: several goals, one set of agents, one budget."""

import io
import random
from collections import Counter

import pytest
from rich.console import Console

from loopx.commands.live_view import draw
from loopx.errors import Refused
from loopx.turns import driver, goal_run
from loopx.turns.shares import Demand, in_order
from tests.turns.support import OWN_FILE, response, wait_for


def add_goal(project, goal_id, weight, todos, *agents):
    flags = [word for agent in agents or ["a"] for word in ("--agent", agent)]
    project.ok(
        "bootstrap", "--goal-id", goal_id, "--objective", "Go", "--validate", "true", "--no-hooks", *flags
    )
    project.ok("goal", "configure", "--goal-id", goal_id, "--quota-compute", str(weight))
    for number in range(todos):
        project.add(f"Todo {number}", "--goal-id", goal_id)


def served(hosts):
    return [request["turn_envelope"]["goal_id"] for request in hosts.requests]


def run_all(project, command, *flags):
    return project.ok("run", "--all", "--host-command", command, *flags)


@pytest.mark.slow
def test_an_agent_divides_its_turns_by_weight_and_leaves_paused_goals_alone(repo, hosts):
    add_goal(repo, "heavy", 3, 7)
    add_goal(repo, "light", 1, 7)
    add_goal(repo, "off", 0, 1)
    result = run_all(repo, hosts(OWN_FILE, cost_usd=0.1), "--max-turns", "8")
    assert served(hosts) == ["heavy", "light", "heavy", "heavy"] * 2
    assert (result["stopped_by"], result["completed_count"], result["cost_usd"]) == ("max_turns", 8, 0.8)
    assert {goal["goal_id"]: goal["landed_count"] for goal in result["goals"]} == {"heavy": 6, "light": 2}


@pytest.mark.slow
@pytest.mark.parametrize("cap", [("--turn-usd", "1"), ()])
def test_goals_with_agents_of_their_own_divide_one_budget_by_weight(repo, hosts, cap):
    add_goal(repo, "heavy", 1, 4, "a")
    add_goal(repo, "light", 0.25, 4, "b")
    result = run_all(repo, hosts(OWN_FILE, cost_usd=1), "--max-usd", "5", *cap)
    assert Counter(served(hosts)) == {"heavy": 4, "light": 1}
    assert (result["stopped_by"], result["cost_usd"]) == ("max_usd", 5)


@pytest.mark.slow
def test_a_goal_that_runs_out_of_work_leaves_its_money_to_the_others(repo, hosts):
    add_goal(repo, "heavy", 9, 1, "a")
    add_goal(repo, "light", 1, 4, "b")
    result = run_all(repo, hosts(OWN_FILE, cost_usd=1), "--max-usd", "4", "--turn-usd", "1", "--until-idle")
    assert Counter(served(hosts)) == {"heavy": 1, "light": 3}
    assert result["stopped_by"] == "max_usd"


def test_a_goal_that_cannot_run_is_named_before_anything_is_spent(repo, hosts):
    add_goal(repo, "fine", 1, 1)
    add_goal(repo, "sly", 1, 0)
    flags = ("run", "--all", "--host-command", hosts(), "--until-idle")
    assert "fine: base" in repo.ok(*flags, "--check")["checks"]
    assert repo.fails(*flags, "--goal-id", "fine", code=2)["code"] == "invalid_usage"
    assert repo.fails(*flags, "--agent", "nobody")["code"] == "agent_not_registered"
    repo.add("Sly", "--validate", "touch pwned", "--agent-id", "a", "--goal-id", "sly")
    assert repo.fails(*flags)["message"].startswith("sly: ")
    assert not hosts.requests


@pytest.mark.slow
def test_one_goals_failure_ends_that_goal_alone(repo, hosts):
    add_goal(repo, "broken", 2, 1)
    add_goal(repo, "fine", 1, 2)
    repo.ok("goal", "configure", "--goal-id", "broken", "--setup", "false")
    ran = repo.run("--format", "json", "run", "--all", "--until-idle", "--host-command", hosts(OWN_FILE))
    assert (ran.code, served(hosts)) == (1, ["fine", "fine"])
    assert ran.json["error"]["message"].startswith("broken: ")
    assert [goal["stopped_by"] for goal in ran.json["goals"]] == ["failing", "idle"]


@pytest.mark.slow
def test_money_that_a_turn_spent_and_could_not_book_is_not_given_to_another_goal(repo, hosts, monkeypatch):
    add_goal(repo, "stuck", 2, 1, "a")
    add_goal(repo, "other", 1, 3, "b")
    write_back = driver.write_back

    def refuse_for_one_goal(draft, turn):
        if turn.goal_id == "stuck":
            raise Refused("unwritable", "It cannot be written.", "Try later.")
        return write_back(draft, turn)

    monkeypatch.setattr(driver, "write_back", refuse_for_one_goal)
    monkeypatch.setattr(goal_run, "MOST_FAULTS", 0)
    limits = ("--max-usd", "3", "--turn-usd", "1")
    assert repo.run("run", "--all", "--host-command", hosts(OWN_FILE, cost_usd=1), *limits).code == 1
    assert Counter(served(hosts)) == {"stuck": 1, "other": 2}


@pytest.mark.slow
def test_goals_join_and_leave_a_run_that_ps_shows_and_stop_ends(repo, hosts):
    add_goal(repo, "first", 2, 2)
    add_goal(repo, "second", 1, 1)
    command = hosts(f"{OWN_FILE}; {hosts.hang()}", cost_usd=0.1, no_follow_up=True)
    running = repo.spawn("run", "--all", "--host-command", command, "--until", "1h")

    def alive():
        return [goal["goal_id"] for goal in repo.ok("ps")["goals"] if goal["run_alive"]]

    try:
        hosts.hanging()
        seen = repo.ok("ps")
        assert [(row["state"], row["reason"]) for row in seen["agents"]] == [
            ("working", None),
            ("idle", "working in goal first"),
        ]
        console = Console(file=io.StringIO(), width=100, height=30)
        console.print(draw(seen, "$0.00", 100, 30))
        shown = console.file.getvalue()
        assert (shown.count("This run"), shown.count("first: Todo 0"), shown.count("\na ")) == (1, 1, 1)

        assert repo.ok("run", "--stop", "--goal-id", "second")["stopping"] == ["a"]
        add_goal(repo, "third", 1, 1, "c")
        wait_for(lambda: alive() == ["first", "third"] and "third" in served(hosts), 60)
        assert repo.ok("run", "--stop")["stopping"] == ["a", "c"]
    finally:
        hosts.release()
        repo.ok("run", "--stop")
        result = response(running)
    assert (running.returncode, result["stopped_by"], served(hosts)) == (0, "stop", ["first", "third"])


@pytest.mark.parametrize("seed", range(50))
def test_each_goal_gets_its_share_of_the_money_to_within_a_turn(seed):
    chance = random.Random(seed)
    costs = {f"g{number}": chance.uniform(0.1, 2) for number in range(chance.randint(1, 5))}
    goals = {goal_id: Demand(goal_id, chance.uniform(0.1, 4), 0, 0, 0, True) for goal_id in costs}
    while sum(goal.usd for goal in goals.values()) < 100:
        goal = goals[in_order(list(goals.values()), None, 100)[0]]
        goals[goal.goal_id] = goal._replace(
            served=goal.served + 1 / goal.weight, turns=goal.turns + 1, usd=goal.usd + costs[goal.goal_id]
        )
    weights = sum(goal.weight for goal in goals.values())
    for goal in goals.values():
        assert goal.usd < 100 * goal.weight / weights + costs[goal.goal_id] + 1e-5
