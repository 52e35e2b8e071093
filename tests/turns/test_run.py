import threading

import pytest

from loopx.git import Repo
from loopx.kernel.call import Call
from loopx.session import Session
from loopx.store.store import Store
from loopx.turns import heartbeat
from loopx.turns.options import Running
from tests.turns.support import GOOD, OWN_FILE, WORK, alive, landed, quota, records, response, turn, wait_for


@pytest.fixture
def todos(goal):
    goal.ok("goal", "configure", "--validate", "true")
    return [goal.add(f"Todo {n}") for n in range(4)]


def run(project, command, *flags):
    return project.ok("run", "--host-command", command, *flags)


def test_a_run_checks_everything_before_it_spends(goal, todo, hosts):
    def refusal(*flags, code=1, command=None):
        return goal.fails("run", "--host-command", command or hosts(), *flags, code=code)["code"]

    assert refusal(code=2) == "limit_required"
    assert refusal("--until-idle", "--agent", "c") == "agent_not_registered"
    assert refusal("--until-idle", "--in-place", code=2) == "invalid_usage"
    assert refusal("--until-idle", "--share-work") == "no_remote"
    assert refusal("--until-idle", command="no-such-agent --go") == "host_missing"
    assert run(goal, hosts(), "--check")["ready"]
    goal.add("Sly", "--validate", "touch pwned", "--agent-id", "b")
    assert refusal("--check") == refusal("--max-turns", "1") == "untrusted_command"
    assert not hosts.requests and not records(goal, "leases")


@pytest.mark.slow
def test_max_turns_is_the_total_of_all_agents(goal, todos, hosts):
    result = run(goal, hosts(OWN_FILE), "--max-turns", "3")
    assert (result["stopped_by"], result["turn_count"], result["completed_count"]) == ("max_turns", 3, 3)
    assert len(hosts.requests) == len(landed(goal)) == 3


def test_a_run_keeps_to_its_own_money_and_time(goal, todos, hosts):
    assert run(goal, hosts(), "--until", "2020-01-01")["stopped_by"] == "until"
    result = run(goal, hosts(OWN_FILE), "--max-usd", "1", "--turn-usd", "0.4")
    assert (result["stopped_by"], result["cost_usd"], len(hosts.requests)) == ("max_usd", 0.8, 2)


def test_with_no_todo_a_run_plans_unless_it_is_to_stop_when_idle(goal, hosts):
    goal.ok("goal", "configure", "--validate", "true")
    assert run(goal, hosts(), "--until-idle")["turn_count"] == 0
    planning = hosts(":", "validated_progress", todos=["Planned"])
    working = hosts(OWN_FILE, no_follow_up=True)
    once = hosts.folder / "planned"
    result = run(
        goal, f"if [ -e {once} ]; then {working}; else touch {once}; {planning}; fi", "--until", "1m"
    )
    assert (result["stopped_by"], result["turn_count"], landed(goal)) == ("terminal", 2, ["Planned"])


def test_notify_fires_on_a_new_gate_spent_quota_and_the_stop(goal, todos, hosts, tmp_path):
    goal.ok("gate", "open", "An old question", "--blocks", todos[3])
    goal.ok("goal", "configure", "--quota-slots", "1")
    ask = hosts(":", "user_action_required", question="Which? $(touch pwned)")
    once, told = hosts.folder / "asked", tmp_path / "told"
    command = f"if [ -e {once} ]; then {hosts(OWN_FILE)}; else touch {once}; {ask}; fi"
    run(
        goal,
        command,
        "--agent",
        "a",
        "--until-idle",
        "--notify",
        f'echo "$LOOPX_EVENT $LOOPX_MESSAGE" >> {told}',
    )
    lines = told.read_text().splitlines()
    assert [line.split()[0] for line in lines] == ["gate", "quota", "stop"]
    assert "Which? $(touch pwned) It holds" in lines[0]


def test_a_rate_limit_backs_every_agent_off_and_the_stop_signal_ends_the_run(goal, todos):
    events, stop = [], threading.Event()

    def on_event(event):
        events.append(event)
        if event["kind"] == "backoff":
            threading.Timer(1, stop.set).start()

    options = Running(host_command="echo 'usage limit reached' >&2; exit 1", max_turns=50)
    summary = heartbeat.Heartbeat(
        Session(Call(), Store(Repo.require(str(goal.path)))), options, stop, on_event
    ).run()
    assert summary["stopped_by"] == "stop" and summary["turn_count"] <= 2
    assert [event["kind"] for event in events].count("backoff") == 1
    assert (summary["open_gate_count"], quota(goal)["spent_usd"]) == (0, 0)


@pytest.mark.slow
def test_stop_lets_the_turn_in_flight_finish(goal, todos, hosts):
    assert goal.ok("run", "--stop")["stopping"] == []
    flags = ("--host-command", hosts(f"{OWN_FILE}; {hosts.hang()}"), "--agent", "a", "--until", "1h")
    running = goal.spawn("run", *flags)
    hosts.hanging()
    assert goal.fails("run", *flags, code=3)["code"] == "agent_busy"
    assert goal.ok("run", "--stop")["stopping"] == ["a"]
    hosts.release()
    result = response(running)
    assert (running.returncode, result["stopped_by"], result["completed_count"]) == (0, "stop", 1)


def test_interrupting_a_run_ends_its_hosts_and_records_their_cost(goal, todos, hosts):
    running = goal.spawn("run", "--host-command", hosts(hosts.hang()), "--agent", "a", "--until", "1h")
    pids = hosts.hanging()
    running.terminate()
    result = response(running)
    assert (running.returncode, result["stopped_by"], result["cost_usd"]) == (130, "interrupted", 5)
    wait_for(lambda: not any(map(alive, pids)), 5)
    assert (quota(goal)["spent_usd"], quota(goal)["reserved_slots"]) == (5, 0)


def test_a_failing_set_up_stops_the_run(goal, todos, hosts):
    ran = goal.run("run", "--host-command", hosts(), "--agent", "a", "--setup", "false", "--max-turns", "9")
    assert ran.code == 1 and "The set-up command `false` failed" in ran.out
    assert not hosts.requests


def test_a_monitors_probe_is_polled_with_no_host_and_wakes_what_waits_for_it(goal, hosts, tmp_path):
    (tmp_path / "seen").write_text("red")
    monitor = goal.add("Watch CI", "--cadence", "0.01s", "--probe", f"cat {tmp_path}/seen")
    goal.add("React", "--priority", "P0", "--resume-when", f"monitor_changed:{monitor}", "--validate", "true")
    assert [turn(goal, hosts())["reason"] for _ in range(2)] == ["No change."] * 2
    assert not (hosts.requests or records(goal, "runs") or records(goal, "spend"))
    (tmp_path / "seen").write_text("green")
    assert run(goal, hosts(GOOD), "--agent", "a", "--max-turns", "1")["completed_count"] == 1


def test_a_monitor_with_no_probe_is_looked_at_by_the_host_for_no_slot(goal, hosts):
    monitor = goal.add("Watch the queue", "--cadence", "1h")
    assert turn(goal, hosts(result_hash="three", cost_usd=0.1))["result_kind"] == "wait"
    assert goal.show(monitor)["next_due_at"]
    assert (quota(goal)["spent_slots"], quota(goal)["spent_usd"]) == (0, 0.1)


def test_a_probe_that_changes_the_tree_has_failed(goal, hosts):
    goal.ok("goal", "configure", "--next-probe", "touch litter")
    monitor = goal.add("Watch", "--cadence", "1h", "--probe", "echo more >> README.md")
    assert run(goal, hosts(), "--agent", "a", "--until-idle")["open_gate_count"] == 1
    kinds = [each["classification"] for each in goal.ok("history")["runs"]]
    assert kinds == ["validation_failed"] * 3 + ["probe_failed"]
    assert not goal.show(monitor).get("result_hash")
    assert not goal.git("status", "--porcelain") and not goal.git("branch", "--list", WORK)


def test_the_goals_probe_is_recorded_only_when_it_sees_something_new(goal, hosts):
    goal.ok("goal", "configure", "--next-probe", "echo 3 open issues")
    for _ in range(2):
        run(goal, hosts(), "--until-idle")
    [seen] = goal.ok("history")["runs"]
    assert seen["summary"].endswith("3 open issues")


def test_a_run_warns_of_uncommitted_files_and_says_once_that_the_quota_is_spent(goal, todos, hosts):
    goal.ok("goal", "configure", "--quota-slots", "1")
    (goal.path / "check.sh").write_text("true")
    said = goal.run("run", "--until-idle", "--host-command", hosts(OWN_FILE))
    assert "will not see what you have not committed: check.sh." in said.out + said.err
    assert (said.out + said.err).count("Out of quota: all 1 slots") == 1
    assert "Waiting: all 1 slots" not in said.out + said.err


def test_no_warning_is_about_a_file_that_loopx_reads_from_the_checkout(goal, todo):
    for name in (".worktreeinclude", ".loopx-boundary", "host.sh"):
        (goal.path / name).touch()
    check = ("run", "--check", "--host-command", "sh ./host.sh")
    assert goal.ok(*check)["warnings"] == []
    for name in "abcdefg":
        (goal.path / name).touch()
    [warning] = goal.ok(*check)["warnings"]
    assert warning.endswith("not committed: a, b, c, d, e and 2 more.")


def test_a_question_is_told_with_the_todo_that_it_holds(goal, todo, hosts):
    ask = hosts(":", "user_action_required", question="Which?")
    said = goal.run("run", "--until-idle", "--host-command", ask)
    assert (said.out + said.err).count('Which? It holds "Write x".') == 2  # as it is asked, and at the end


@pytest.mark.slow
def test_a_run_interrupted_in_validation_says_so_and_the_next_records_the_turn(goal, hosts):
    goal.add("Slow to check", "--validate", hosts.hang())
    flags = ("--until-idle", "--host-command", hosts(OWN_FILE, cost_usd=0.3))
    running = goal.spawn("run", "--agent", "a", *flags)
    hosts.hanging()
    running.terminate()
    assert "Work is left in the landing queue" in running.communicate(timeout=30)[1]
    hosts.release()
    assert goal.ok("run", *flags)["completed_count"] == 1
    assert (len(hosts.requests), quota(goal)["spent_usd"]) == (1, 0.3)
