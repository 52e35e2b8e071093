"""On random states and at random times, the inboxes say what `quota should-run` says."""

import json
import random
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from loopx.model.layout import todo_path
from tests.attention.support import ids, plant, run_at

START = datetime(2031, 5, 1, 12, tzinfo=UTC)
AGENTS = ("a", "b", "c", "d")


def hours(number):
    return (START + timedelta(hours=number)).isoformat()


def random_state(dice):
    def maybe(chance, **values):
        return values if dice.random() < chance else {}

    def soon():
        return hours(dice.randrange(-3, 9))

    todos = [f"t{number}" for number in range(8)]
    limits = {"quota_slots": dice.choice((1, 9, 9)), "quota_window": "4h", "claim_stale_after": "3h"}
    files = {
        "goals/g/goal.yaml": {"objective": "x", "agents": AGENTS, **limits, **maybe(0.05, status="paused")}
    }
    for number, todo in enumerate(todos):
        status = dice.choice(["open"] * 7 + ["blocked", "deferred", "deferred", "done"])
        files[todo_path("g", todo, status == "done")] = record = {
            "title": todo,
            "status": status,
            "priority": f"P{dice.randrange(3)}",
            "updated_at": soon(),
            **maybe(status == "done", closed_at=hours(dice.randrange(-24, -15))),
            **maybe(0.5, claimed_by=dice.choice(AGENTS)),
            **maybe(0.2, excluded_agents=dice.sample(AGENTS, 2)),
            **maybe(0.2 * bool(number), depends_on=[dice.choice(todos[: number or 1])]),
            **maybe(0.4, resume_when=f"resume_at:{soon()}"),
            **maybe(0.2, cadence="1h", next_due_at=soon()),
            **maybe(0.5, write_scopes=["src/**"]),
        }
        if "claimed_by" in record and dice.random() < 0.4:
            lease = {"owner": record["claimed_by"], "version": 1, "expires_at": soon()}
            files[f"goals/g/leases/{todo}.yaml"] = {**lease, "write_scopes": ["src/**"]}
    for number in range(dice.randrange(3)):
        scope = maybe(0.5, blocks=dice.sample(todos, 2)) or maybe(0.85, blocks_agents=[dice.choice(AGENTS)])
        files[f"goals/g/gates/q{number}.yaml"] = {"question": "?", **scope}
    files["goals/g/spend/2031-05-01/s.yaml"] = {"created_at": hours(-dice.randrange(4)), "slots": 1}
    return {path: json.dumps(values) for path, values in files.items()}


@pytest.mark.parametrize("seed", range(16))
def test_the_inboxes_and_should_run_never_disagree(goal, seed):
    dice = random.Random(seed)
    plant(goal, random_state(dice))
    goal.git("update-ref", "refs/loopx/acknowledged", goal.tip)
    moments = [START + timedelta(hours=hour, seconds=tick) for hour in range(10) for tick in (0, 1)]
    cached = {}
    for now in [*moments, dice.choice(moments)]:
        said = {agent: run_at(now, goal, "quota should-run", agent) for agent in AGENTS}
        selected = {agent: (each["selected_todo"] or {}).get("todo_id") for agent, each in said.items()}
        summary = cached[now] = run_at(now, goal, "global-summary")
        assert {lane["agent_id"]: lane["status"] for lane in summary["lanes"]} == {
            agent: each["state"] for agent, each in said.items()
        }
        todos = run_at(now, goal, "global-todos")["groups"]
        assert {*ids(todos["runnable"])} == {*selected.values()} - {None}
        agent = dice.choice(AGENTS)
        own = run_at(now, goal, "global-todos", agent)["groups"]
        assert ids(own["runnable"]) == [*filter(None, [selected[agent]])]
        if said[agent]["state"] == "operator_gate":
            assert run_at(now, goal, "global-gates", agent)["gates"]
        health = run_at(now, goal, "status", limit=0)["contract"]
        problems = health["error_diagnostics"] + health["warning_diagnostics"]
        assert ids(summary["risks"], "summary") == ids(problems, "message")
    for now in dice.sample(moments, 2):
        shutil.rmtree(goal.path / ".git/loopx/cache")
        assert run_at(now, goal, "global-summary") == cached[now]
