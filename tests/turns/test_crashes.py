import signal
import subprocess
import sys

import pytest

from tests.turns.support import (
    GOOD,
    OWN_FILE,
    alive,
    landed,
    quota,
    records,
    response,
    route,
    start,
    turn,
    wait_for,
)

# The real command, killed just before or after a step reaches the disk.
KILLED = """
import os, sys
from loopx.cli.app import main
from loopx.turns.journal import Journal
point, save, finish = sys.argv[1], Journal.save, Journal.finish
def around(step, act):
    point == "before " + step and os.kill(os.getpid(), 9)
    act()
    point == "after " + step and os.kill(os.getpid(), 9)
Journal.save = lambda self, repo, step: around(step, lambda: save(self, repo, step))
Journal.finish = lambda self, repo: around("finished", lambda: finish(self, repo))
main(sys.argv[2:])
"""
STEPS = ("started", "answered", "captured", "judged", "finished")
POINTS = [f"{when} {step}" for step in STEPS for when in ("before", "after")]


def kill_at(project, point, command, *flags):
    words = ("turn", "run-once", "--agent-id", "a", "--host-command", command, *flags)
    assert subprocess.run([sys.executable, "-c", KILLED, point, *words], cwd=project.path).returncode == -9


@pytest.mark.parametrize(
    ("point", "flags"),
    [(point, ("--idempotency-key", "k")) for point in POINTS] + [(point, ()) for point in POINTS[2:-1:3]],
)
def test_a_kill_at_any_step_then_a_repeat_writes_back_and_spends_once(goal, todo, hosts, point, flags):
    goal.ok("goal", "configure", "--quota-slots", "1")
    command, flags = hosts(GOOD, cost_usd=0.25), (*flags, "--turn-usd", "1")
    kill_at(goal, point, command, *flags)
    assert turn(goal, command, *flags)["result_kind"] == "validated_completion"
    assert (len(records(goal, "runs")), landed(goal)) == (1, ["Write x"])
    # A lost attempt is charged what its host had reported, or else its reservation.
    lost_usd = {"after started": 1, "before answered": 0.25}.get(point, 0)
    assert len(records(goal, "spend")) == 2 + bool(lost_usd)  # money as it submits, and a slot as it lands
    assert goal.show(todo)["commit"] == goal.git("rev-parse", "loopx-work/g")
    assert len(hosts.requests) == (2 if point == "before answered" else 1)
    assert (quota(goal)["spent_slots"], quota(goal)["spent_usd"]) == (1, 0.25 + lost_usd)


def test_a_lost_attempt_is_not_repeated_if_the_money_does_not_cover_both(goal, todo, hosts):
    goal.ok("goal", "configure", "--quota-usd", "1.5")
    kill_at(goal, "before answered", hosts(GOOD), "--turn-usd", "1")
    assert turn(goal, hosts(GOOD), "--turn-usd", "1", code=1)["excuse"] == "interrupted"
    assert (len(hosts.requests), quota(goal)["spent_usd"], quota(goal)["reserved_usd"]) == (1, 1, 0)


@pytest.mark.slow
def test_a_new_key_or_a_run_first_finishes_the_turn_that_crashed(goal, todo, hosts):
    goal.ok("goal", "configure", "--validate", "true")
    goal.add("Second"), goal.add("Third")
    kill_at(goal, "after answered", hosts(GOOD), "--idempotency-key", "k")
    turn(goal, hosts(OWN_FILE), "--idempotency-key", "other")
    kill_at(goal, "after answered", hosts(OWN_FILE))
    goal.ok("run", "--agent", "a", "--host-command", "false", "--until-idle")
    assert turn(goal, hosts(GOOD), "--idempotency-key", "k")["replayed"]
    assert (landed(goal), len(hosts.requests)) == (["Write x", "Second", "Third"], 3)


def test_a_time_out_ends_the_whole_process_group(goal, todo, hosts):
    result = turn(goal, hosts(hosts.hang()), "--timeout", "0.5s", code=1)
    assert (result["result_kind"], quota(goal)["spent_slots"]) == ("host_failure", 0)
    wait_for(lambda: not any(map(alive, hosts.hanging())), 5)


def test_what_a_host_leaves_running_neither_delays_nor_outlives_the_turn(goal, todo, hosts):
    hosts.release()
    assert turn(goal, hosts(f"{GOOD}; {hosts.hang()}"), "--timeout", "30s")["commit"]
    wait_for(lambda: not any(map(alive, hosts.hanging())), 5)


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_ending_the_driver_ends_the_host_and_keeps_its_work(goal, todo, hosts, sent):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    driver = start(goal, hosts(f"{GOOD}; {hosts.hang()}"), "--turn-usd", "1")
    signal.signal(signal.SIGINT, inherited)
    pids = hosts.hanging()
    driver.send_signal(sent)
    driver.communicate()
    wait_for(lambda: not any(map(alive, pids)), 5)
    if sent != signal.SIGKILL:
        assert (driver.returncode, quota(goal)["reserved_slots"], route(goal)) == (130, 0, "ready_for_host")
    assert turn(goal, hosts(cost_usd=0))["result_kind"] == "validated_completion"
    assert quota(goal)["spent_usd"] == 1


@pytest.mark.slow
def test_two_drivers_racing_for_the_last_slot_start_one_host(goal, hosts):
    goal.ok("goal", "configure", "--quota-slots", "1", "--validate", "true")
    goal.add("One"), goal.add("Two")
    drivers = [start(goal, hosts(f"{OWN_FILE}; {hosts.hang()}"), agent=agent) for agent in "ab"]
    wait_for(lambda: any(driver.poll() is not None for driver in drivers))
    hosts.release()
    assert sorted(response(driver)["route"] for driver in drivers) == ["ready_for_host", "wait"]
    assert (len(hosts.requests), quota(goal)["spent_slots"]) == (1, 1)


def test_an_agent_takes_one_turn_at_a_time_and_one_agent_plans(goal, hosts, monkeypatch):
    monkeypatch.setattr("loopx.turns.driver.LOCK_PATIENCE_SECONDS", 0)
    planner = start(goal, hosts(hosts.hang(), todos=["One"]))
    hosts.hanging()
    assert turn(goal, hosts(), code=3)["error"]["code"] == "agent_busy"
    assert turn(goal, hosts(), agent="b")["reason"] == "a is planning the next todos"
    hosts.release()
    assert response(planner)["result_kind"] == "validated_progress"


def test_a_peer_takes_over_once_a_dead_turns_lease_has_run_out(goal, todo, hosts):
    kill_at(goal, "after answered", hosts(GOOD, cost_usd=0.1))
    assert route(goal, "b") == "wait"
    with goal.by_hand() as files:
        [reservation] = records(goal, "reservations")
        for file in (files / f"goals/g/leases/{todo}.yaml", files / reservation):
            kept = [line for line in file.read_text().splitlines() if not line.startswith("expires_at")]
            file.write_text("\n".join([*kept, "expires_at: 2020-01-01T00:00:00Z", ""]))
    assert turn(goal, hosts(GOOD, cost_usd=0.1), agent="b")["commit"]
    assert turn(goal, hosts(), code=1)["result_kind"] == "writeback_failed"
    assert (landed(goal), quota(goal)["spent_slots"], quota(goal)["spent_usd"]) == (["Write x"], 1, 0.2)


def test_a_validator_does_not_outlive_a_killed_driver(goal, hosts):
    goal.add("Slow to check", "--validate", hosts.hang())
    driver = start(goal, hosts(GOOD))
    pids = hosts.hanging()
    driver.kill()
    driver.communicate()
    wait_for(lambda: not any(map(alive, pids)), 5)
