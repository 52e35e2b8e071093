"""What turns reserve and book, and whose fault an outage is."""

import os
import random
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from loopx import local
from loopx.git import Repo
from loopx.model import times
from loopx.process import Process
from loopx.turns import budget, journal, resting
from loopx.turns import hosts as host_package
from loopx.turns.answers import Answer
from loopx.turns.hosts.events import EventLog, Spent
from tests.support import size
from tests.turns.support import GOOD, OWN_FILE, quota, records, turn, two_clones


class Killed(BaseException):
    """Ends a driver with no chance to clear up."""


def script_hosts(monkeypatch, answer):
    monkeypatch.setattr(host_package, "ask", answer)


def die_having_spent(assignment, usd, unreported_usd=0):
    EventLog(assignment.log_path, str).add(Spent(usd, 10, unreported_usd=unreported_usd))
    Path(assignment.log_path).touch()
    raise Killed


def kill_a_turn(project, monkeypatch, usd, unreported_usd=0):
    with monkeypatch.context() as patch, pytest.raises(Killed):
        script_hosts(patch, lambda _, assignment: die_having_spent(assignment, usd, unreported_usd))
        turn(project, "true")


def skip_hours(monkeypatch, hours):
    class Later(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(hours=hours)

    monkeypatch.setattr("loopx.session.datetime", Later)


def money(project):
    used = quota(project)
    return used["spent_usd"], used["estimated_usd"], used["reserved_usd"]


def test_dollars_come_first_and_estimates_are_marked(goal, todo):
    goal.ok("goal", "configure", "--quota-usd", "9")
    goal.ok("quota", "spend-slot", "--agent-id", "a", "--todo-id", todo, "--cost-usd", "1")
    goal.ok("quota", "spend-slot", "--agent-id", "a", "--todo-id", todo, "--cost-usd", "0.5", "--estimated")
    goal.ok("quota", "spend-slot", "--agent-id", "b", "--cost-usd", "2")
    for command in ("status", "goal show", "quota plan", "quota should-run"):
        assert "$3.50 of $9.00 ($0.50 estimated), 3 of" in goal.run(*command.split()).out
    for command in (f"todo show {todo}", "agent list"):
        assert "$1.50 ($0.50 estimated)" in goal.run(*command.split()).out
    assert "$3.50 ($0.50 estimated), 3 slots" in goal.run("global-summary").out


def test_the_list_of_work_marks_an_estimate(goal, hosts, todo):
    turn(goal, hosts("echo no > x.txt"), code=1)
    turn(goal, hosts(GOOD, cost_usd=1))
    assert "$6.00 ($5.00 estimated)" in goal.run("work", "list").out


def test_should_run_says_no_when_the_money_left_does_not_cover_a_turn(goal, todo):
    goal.ok("goal", "configure", "--quota-usd", "5")
    goal.ok("quota", "spend-slot", "--agent-id", "a", "--cost-usd", "3")
    decision = goal.should_run("a")
    assert decision["state"] == "throttled"
    assert decision["reason"] == "the $2.00 that is left does not cover a turn of $3.00"


def test_reserved_money_is_not_called_used(goal, todo, monkeypatch):
    goal.ok("goal", "configure", "--quota-usd", "5")
    goal.add("Another")
    kill_a_turn(goal, monkeypatch, 1)
    assert goal.should_run("b")["reason"] == "running turns have reserved $5.00 of the $5.00 that is left"
    assert goal.ok("todo", "show", todo)["cost"]["reserved_usd"] == 5


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["quota", "run"])
def test_turns_reserve_what_they_have_been_costing(goal, hosts, limit):
    goal.ok("goal", "configure", "--validate", "true")
    for number in range(4):
        goal.add(f"Job {number}")
    dear = hosts(OWN_FILE, cost_usd=12)
    turn(goal, dear)
    flags = ["--max-usd", "18"]
    if limit == "quota":
        goal.ok("goal", "configure", "--quota-usd", "30")
        flags = []
    goal.ok("run", "--until-idle", "--host-command", dear, *flags)
    assert money(goal) == (24, 0, 0)


def test_a_cap_of_zero_is_free(goal, hosts, todo):
    goal.ok("goal", "configure", "--quota-usd", "5")
    goal.ok("quota", "spend-slot", "--cost-usd", "4")
    result = turn(goal, hosts(GOOD), "--turn-usd", "0")
    assert (result["result_kind"], result["cost_known"], money(goal)) == (
        "validated_completion",
        True,
        (4, 0, 0),
    )


@pytest.mark.parametrize("stored", [True, False])
def test_a_spent_dollar_quota_holds_only_paid_turns(goal, hosts, todo, stored):
    goal.ok("goal", "configure", "--quota-usd", "5")
    goal.ok("quota", "spend-slot", "--agent-id", "a", "--cost-usd", "6")
    flags = ["--host-command", hosts(GOOD), "--turn-usd", "0"]
    if stored:
        goal.ok("agent", "configure", "a", *flags)
        flags = []
    assert [goal.should_run(agent)["should_run"] for agent in "ab"] == [stored, False]
    assert turn(goal, hosts(GOOD), "--turn-usd", "1")["state"] == "throttled"
    summary = goal.ok("run", "--agent", "a", "--until-idle", *flags)
    assert (summary["completed_count"], money(goal)) == (1, (6, 0, 0))
    assert ("turn_usd" in goal.read(goal.file_of("goal.yaml"))) == stored


@pytest.mark.slow
def test_turns_that_were_said_to_be_free_are_held_once_they_cost_money(goal, hosts):
    goal.ok("goal", "configure", "--quota-usd", "5", "--validate", "true")
    for number in range(4):
        goal.add(f"Job {number}")
    command = hosts(OWN_FILE, cost_usd=5)
    goal.ok("run", "--agent", "a", "--until-idle", "--host-command", command, "--turn-usd", "0")
    assert money(goal) == (10, 0, 0)


@pytest.mark.slow
def test_an_expired_reservation_is_charged_once_and_corrected_later(goal, hosts, todo, monkeypatch):
    other = two_clones(goal)
    kill_a_turn(goal, monkeypatch, 7)
    other.ok("sync")
    assert money(other) == (0, 0, 5)

    skip_hours(monkeypatch, 3)
    assert (money(other), records(other, "spend")) == ((5, 5, 0), [])
    turn(other, hosts(GOOD, cost_usd=1), agent="b")
    assert (money(other), records(other, "reservations")) == ((6, 5, 0), [])

    goal.ok("sync")
    goal.run("turn", "run-once", "--agent-id", "a", "--host-command", hosts())
    assert money(goal) == (8, 7, 0)
    assert goal.ok("todo", "show", todo)["cost"]["spent_usd"] == 8


@pytest.mark.parametrize(("reported", "charged"), [(7, 7), (1, 5)])
def test_a_turn_whose_journal_is_deleted_is_still_charged(goal, hosts, todo, monkeypatch, reported, charged):
    kill_a_turn(goal, monkeypatch, reported)
    (goal.path / ".git/loopx/turns/lanes/g/a.json").unlink()
    turn(goal, hosts(GOOD, cost_usd=1))
    assert money(goal) == (charged + 1, charged, 0)


@pytest.mark.parametrize("flags", [(), ("--turn-usd", "1")])
def test_a_run_after_a_kill_books_what_was_reported_and_goes_on(goal, hosts, todo, monkeypatch, flags):
    kill_a_turn(goal, monkeypatch, 0.09, unreported_usd=0.03)
    command = hosts(GOOD, cost_usd=0.25)
    out = goal.run("run", "--max-usd", "5", "--until-idle", "--host-command", command, *flags).out
    assert "1 todo done in 1 turn, for $0.40 ($0.15 estimated)." in out
    assert out.count("a lost a turn in a crash. It is charged an estimated $0.15.") == 1
    assert money(goal) == (0.4, 0.15, 0)


def test_a_killed_turn_is_charged_its_reservation_if_nothing_better_is_known(goal, todo, monkeypatch):
    kill_a_turn(goal, monkeypatch, 1)
    repo = Repo.require(str(goal.path))
    killed = journal.pending(repo, "g", "a")
    for stored, charged in [
        ([], 5),
        ([Spent(0, 0)], 5),  # the provider reports no usage
        ([Spent(1, 10, unreported_usd=1, lags=True)], 5),
        ([Spent(4, 10, unreported_usd=1, lags=True)], 6),
        ([Spent(1, 10, unreported_usd=1, lags=True), Spent(2, 20)], 2),
    ]:
        log = EventLog(journal.path(repo, killed.turn_id, "log"), str)
        for event in stored:
            log.add(event)
        assert budget.owed_usd(repo, killed) == charged

    # The run was suspended a minute ago, and its host went on.
    lock = local.Lock(journal.lane_path(repo, "g", "a", "lock"))
    for path in (log.path, lock.path):
        os.utime(path, (time.time() - 60,) * 2)
    assert budget.owed_usd(repo, killed) == 2
    with lock, Process(["true"], "/", os.environ, locks=[lock.fd]) as host:
        host.wait(10, print)
    assert budget.owed_usd(repo, killed) == 5
    os.remove(log.path)
    assert budget.owed_usd(repo, killed) == 5


ODD_ERROR = "echo the flux capacitor is offline >&2; exit 1"


@pytest.mark.slow
def test_a_failure_that_hits_two_todos_is_the_hosts(goal, todo):
    goal.add("Another", "--validate", "true")
    results = [turn(goal, ODD_ERROR, code=1) for _ in range(7)]
    assert [result["excuse"] for result in results] == [None] + ["outage"] * 6
    assert not any(result["gate_id"] for result in results)
    assert money(goal) == (35, 35, 0)  # each may have used a model before it crashed


def test_a_failing_command_can_say_that_it_cost_nothing(goal, hosts, todo):
    turn(goal, f"{hosts(kind='host_failure', cost_usd=0)}; {ODD_ERROR}", code=1)
    assert money(goal) == (0, 0, 0)


@pytest.mark.slow
def test_strikes_and_the_question_are_taken_back(goal, hosts, todo):
    assert [turn(goal, ODD_ERROR, code=1) for _ in range(2)][-1]["gate_id"] is None
    assert turn(goal, ODD_ERROR, code=1)["gate_id"]
    other = goal.add("Another", "--validate", "true")
    assert turn(goal, ODD_ERROR, code=1)["excuse"] == "outage"
    assert goal.ok("todo", "show", todo)["runnable"]
    goal.ok("todo", "cancel", other)
    questions = [turn(goal, hosts("echo no > x.txt"), code=1)["gate_id"] for _ in range(3)]
    assert [bool(gate_id) for gate_id in questions] == [False, False, True]


@pytest.mark.slow
def test_only_the_agents_on_a_limited_host_rest_and_until_its_reset(goal, monkeypatch):
    goal.ok("goal", "configure", "--validate", "true")
    goal.ok("agent", "configure", "a", "--host-command", "false")
    goal.ok("agent", "configure", "b", "--host-command", "true")
    for number in range(3):
        goal.add(f"Job {number}", "--validate", "test -e README.md")
    reset_at = times.stamp(datetime.now(UTC) + timedelta(hours=3))

    def answer(choice, _):
        if choice.command == "false":
            return Answer(fault="Limited.", excuse="rate_limit", reset_at=reset_at)
        return Answer(kind="validated_completion", cost_usd=1)

    script_hosts(monkeypatch, answer)
    out = goal.run("run", "--until-idle").out
    assert out.count("Resting for 3.0 h: a.") == 1
    assert "3 todos done in 4 turns, for $3.00." in out


def test_rests_double_and_a_wild_reset_time_is_ignored():
    rest = resting.HostRest()
    assert (rest.begin(1e9), rest.begin(None)) == (15, None)
    rest.until = 0
    assert (rest.begin(-5), rest.begin(600)) == (30, 600)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(size(1, 5)))
def test_random_costs_kills_and_outages_never_understate_or_overspend(goal, monkeypatch, seed):
    """Two agents take turns. A killed turn holds its reservation while the other agent goes on."""
    chance = random.Random(seed)
    for number in range(3):
        goal.add(f"Job {number}", "--validate", "true")
    metered = []
    in_flight = {}  # by agent, how far a killed turn went past its cap

    def answer(_, assignment):
        fate = chance.choice(["works", "works", "estimated", "unknown", "outage", "killed"])
        usd = round(chance.uniform(0, assignment.cap_usd * chance.choice([0.3, 1, 1.6])), 2)
        if fate == "unknown":  # nothing can be known of a host that is silent and also ignores its cap
            usd = min(usd, assignment.cap_usd)
        if fate == "outage":
            usd = chance.choice([0, usd])
        metered.append(usd)
        overruns.append(max(usd - assignment.cap_usd, 0))
        if fate == "killed":
            in_flight[agent] = in_flight.get(agent, 0) + overruns[-1]
            die_having_spent(assignment, usd)
        if fate == "outage":
            return Answer(fault="Down.", excuse="outage", cost_usd=usd)
        if fate == "unknown":
            return Answer(kind="repair_required")
        return Answer(kind="repair_required", cost_usd=usd, tokens=10, cost_estimated=fate == "estimated")

    script_hosts(monkeypatch, answer)
    quota_usd = 0
    excess = 0
    throttled = True
    stops = 0
    while len(metered) < size(100, 300):
        if throttled:
            quota_usd = quota(goal)["spent_usd"] + 40
            goal.ok("goal", "configure", "--quota-usd", quota_usd)
            excess = 0
            stops += 1
        agent = chance.choice("ab")
        overruns = []
        running_overruns = sum(in_flight.values())
        try:
            result = goal.run(
                "--format", "json", "turn", "run-once", "--agent-id", agent, "--host-command", "true"
            ).json
        except Killed:
            throttled = False
            continue
        in_flight.pop(agent, None)
        throttled = result["state"] == "throttled"
        if result["gate_id"]:
            goal.ok("gate", "approve", result["gate_id"])
        used = quota(goal)
        assert used["spent_usd"] + used["reserved_usd"] + sum(in_flight.values()) >= sum(metered) - 1e-6
        if used["spent_usd"] + used["reserved_usd"] <= quota_usd:
            excess = 0
        else:
            excess += running_overruns + sum(overruns)
            assert used["spent_usd"] <= quota_usd + excess + 1e-6
    assert stops > 3
