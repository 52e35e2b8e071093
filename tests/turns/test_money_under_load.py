"""Four agents in real processes spend a quota, through kills and outages. The full size is over 100 turns."""

import json
import os
import random
import shlex
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import size
from tests.turns.support import quota, response, wait_for

AGENTS = "abcd"
CAP_USD = 1
HOST = Path(__file__).with_name("spending_host.py")


def metered(meter):
    whole_lines = meter.read_text().split("\n")[:-1]
    return [json.loads(line) for line in whole_lines]


def kill_a_run(goal, agent, meter, chance):
    """Kill it at some moment in or after a turn."""
    before = len(metered(meter))
    run = goal.spawn("run", "--agent", agent, "--until-idle")
    try:
        wait_for(lambda: len(metered(meter)) > before or run.poll() is not None, 120)
        time.sleep(chance.choice([0, chance.uniform(0, 1.5)]))
    finally:
        run.kill()
        run.communicate()


def spend_until_held(goal, agent, meter):
    chance = random.Random(agent)
    while True:
        kill_a_run(goal, agent, meter, chance)
        for _ in range(chance.randint(1, 3)):
            turn = goal.spawn("turn", "run-once", "--agent-id", agent, env={**os.environ, "MAY_OVERRUN": "1"})
            result = response(turn)
            assert "state" in result, result
            if result["turn_id"] is None and result["state"] == "throttled":
                return
            assert result["turn_id"] or result["state"] == "waiting", result


@pytest.mark.slow
def test_the_total_is_never_understated_and_passes_the_quota_only_by_overruns(goal, tmp_path):
    budget = size(8, 135)
    meters = tmp_path / "meters"
    meters.mkdir()
    command = shlex.join([sys.executable, str(HOST), str(meters)])
    goal.ok("goal", "configure", "--quota-usd", budget, "--validate", "true")
    for agent in "cd":
        goal.ok("agent", "add", agent)
    for agent in AGENTS:
        (meters / agent).touch()
        goal.ok("agent", "configure", agent, "--host-command", command, "--turn-usd", CAP_USD)
    for number in range(2 * budget):
        goal.add(f"Job {number}")

    with ThreadPoolExecutor(len(AGENTS)) as pool:
        for spending in [pool.submit(spend_until_held, goal, agent, meters / agent) for agent in AGENTS]:
            spending.result()

    turns = [metered(meters / agent) for agent in AGENTS]
    metered_usd = sum(turn["usd"] for own in turns for turn in own)
    # Only an agent's last turn can have been running when the last turn of all was admitted.
    overruns = sum(max(own[-1]["usd"] - CAP_USD, 0) for own in turns if own)
    used = quota(goal)
    print(f"{sum(map(len, turns))} turns metered ${metered_usd:.2f}, with {used}")
    assert used["reserved_usd"] == 0
    assert metered_usd - 1e-6 <= used["spent_usd"] <= budget + overruns + 1e-6
    assert used["spent_usd"] - used["estimated_usd"] <= metered_usd + 1e-6
    details = goal.ok("agent", "list")["details"]
    for agent, own in zip(AGENTS, turns, strict=True):
        assert details[agent]["cost"]["spent_usd"] >= sum(turn["usd"] for turn in own) - 1e-6
    assert used["spent_usd"] >= budget - 2 * CAP_USD
