"""Work that a turn kept is never stranded, and no failure repeats without end."""

import pytest

from loopx.commands.todo.complete import Complete, complete
from loopx.errors import Refused
from loopx.kernel.call import Call
from loopx.session import Session
from loopx.turns.blame import MOST_HOST_ERRORS
from tests.turns.support import (
    GOOD,
    OPERATOR,
    OWN_FILE,
    WORK,
    alive,
    commit,
    landed,
    quota,
    route,
    turn,
    two_clones,
    wait_for,
)


def approved(goal, hosts, **fields):
    todo = goal.add("Write x")
    goal.ok("gate", "approve", turn(goal, hosts(GOOD, **fields))["gate_id"])
    return todo


def test_completing_refuses_to_strand_kept_work_and_should_run_names_the_step(goal, hosts):
    todo = approved(goal, hosts)
    assert "loopx turn run-once --goal-id g --agent-id a" in goal.fails("todo", "complete", todo)["hint"]
    with pytest.raises(Refused, match="not landed"):
        Session(Call(project=str(goal.path), agent_id="a"), confined=True).run(
            complete, Complete(todo_id=todo)
        )
    [step] = goal.should_run("a")["interaction_contract"]["cli_channel"]["next_cli_actions"]
    assert goal.ok(*step.split()[1:])["result_kind"] == "validated_completion"
    assert landed(goal) == ["Write x"]


@pytest.mark.parametrize("way", ["discard", "take"])
def test_once_the_kept_work_is_discarded_or_taken_the_todo_can_be_completed(goal, hosts, way):
    todo = approved(goal, hosts)
    discard = goal.fails("todo", "complete", todo)["hint"].split("`")[-2].split()[1:]
    if way == "discard":
        goal.ok(*discard)
    else:
        goal.git("cherry-pick", goal.ok("work", "show")["unfinished"][0]["commit"])
    assert goal.ok("todo", "complete", todo)["todo"]["status"] == "done"
    assert goal.ok("work", "show")["unfinished"] == []


def test_should_run_offers_signed_off_work_that_holds_the_last_slot(goal, hosts):
    goal.ok("goal", "configure", "--quota-slots", "1")
    todo = approved(goal, hosts)
    goal.add("Next")
    assert goal.should_run("a")["selected_todo"]["todo_id"] == todo
    assert not goal.should_run("b")["should_run"]
    assert turn(goal, hosts())["result_kind"] == "validated_completion"
    assert goal.should_run("a")["state"] == "throttled"


def test_a_key_names_the_turn_that_lands_signed_off_work(goal, hosts):
    approved(goal, hosts)
    goal.add("Next")
    first, again = (turn(goal, hosts(), "--idempotency-key", "k") for _ in range(2))
    assert (first["result_kind"], first["replayed"], again["replayed"]) == (
        "validated_completion",
        False,
        True,
    )
    assert (again["commit"], len(hosts.requests)) == (first["commit"], 1)


def test_another_clone_cannot_strand_it_either(goal, hosts):
    other = two_clones(goal)
    todo = approved(goal, hosts)
    other.ok("sync")
    assert "another clone" in other.fails("todo", "complete", todo)["message"]
    other.ok("todo", "release", todo)
    other.ok("todo", "complete", todo)


def test_the_kept_work_of_a_closed_todo_is_still_shown(goal, todo, hosts):
    turn(goal, hosts(GOOD, "validated_progress"))
    goal.ok("todo", "supersede", todo)
    shown = goal.run("work", "show").out
    assert todo in shown and "git cherry-pick" in shown and "No work waits" not in shown


def test_work_on_a_todo_that_was_completed_during_the_turn_is_kept(goal, hosts):
    todo = goal.add("x", "--validate", "true")
    turn(goal, hosts(f"{GOOD}; {OPERATOR} todo complete {todo} --as-operator"), code=1)
    assert [each["status"] for each in goal.ok("work", "show")["unfinished"]] == ["done"]


@pytest.mark.parametrize("cost", [1, 0.9])
def test_signed_off_work_lands_with_no_money_left(goal, hosts, cost):
    goal.ok("goal", "configure", "--quota-usd", "1")
    approved(goal, hosts, cost_usd=cost)
    goal.add("Next")
    goal.ok("run", "--agent", "a", "--until-idle", "--max-usd", "0.01", "--host-command", hosts())
    assert (landed(goal), len(hosts.requests), quota(goal)["spent_usd"]) == (["Write x"], 1, cost)


def test_too_little_money_says_how_to_go_on(goal, todo, hosts):
    goal.ok("goal", "configure", "--quota-usd", "1")
    turn(goal, hosts(":", "wait", cost_usd=0.9))
    reason = turn(goal, hosts())["reason"]
    assert "$0.10" in reason and "--quota-usd" in reason
    assert turn(goal, hosts(GOOD), "--turn-usd", "0.1")["commit"]


def test_the_turn_after_a_rejected_sign_off_is_told_why(goal, hosts):
    todo = goal.add("Write x")
    goal.ok("gate", "reject", turn(goal, hosts(GOOD))["gate_id"], "--reason", "Too short.")
    goal.ok("todo", "reopen", todo)
    assert (goal.should_run("a")["should_run"], route(goal)) == (True, "repair_required")
    turn(goal, hosts())
    assert hosts.requests[1]["resume"]["failure"] == "The user rejected this work. Too short."


@pytest.mark.parametrize("name", ["README.md", "untracked.txt"])
def test_in_place_on_the_users_uncommitted_change_asks_at_once_and_the_cure_works(goal, hosts, name):
    goal.add("x", "--validate", "true")
    with (goal.path / name).open("a") as file:
        file.write("mine\n")
    host = hosts(f"grep -q agent {name} || echo agent >> {name}")
    run = ("run", "--agent", "a", "--in-place", "--until-idle", "--max-turns", "8", "--host-command", host)
    result = goal.ok(*run)
    [gate] = result["gates"]
    assert result["turn_count"] == 1 and name in gate["question"]
    goal.git("add", name)
    goal.git("commit", "-qm", "Mine")
    goal.ok("work", "update")
    goal.ok("gate", "approve", gate["gate_id"])
    assert goal.ok(*run)["completed_count"] == 1
    assert goal.git("show", f"main:{name}").endswith("mine\nagent")
    assert goal.ok("work", "show")["unfinished"] == landed(goal) == []


def test_work_whose_todo_gains_a_dependency_meanwhile_waits_and_lands_with_no_host(goal, todo, hosts):
    needed = goal.add("Needed", "--role", "user")
    change = f"todo update {todo} --depends-on {needed} --as-operator"
    assert needed in turn(goal, hosts(f"{GOOD}; {OPERATOR} {change}"))["reason"]
    assert (turn(goal, hosts())["result_kind"], landed(goal)) == (None, [])
    goal.ok("todo", "update", todo, "--unset", f"depends_on={needed}")
    assert turn(goal, hosts())["result_kind"] == "validated_completion"
    assert (landed(goal), len(hosts.requests)) == (["Write x"], 1)


def test_a_write_back_that_keeps_failing_strikes_out(goal, todo, hosts, monkeypatch):
    def refuse(*_):
        raise Refused("refused", "It cannot be submitted.", "")

    monkeypatch.setattr("loopx.kernel.submissions.submit", refuse)
    for _ in range(3):
        result = turn(goal, hosts(GOOD), code=1)
    assert (result["result_kind"], route(goal)) == ("writeback_failed", "user_action_required")


def test_a_failing_test_about_rate_limits_is_no_rate_limit(goal, todo):
    said = "FAILED test_rate_limit.py - expected 429 Too Many Requests (rate limit)"
    assert turn(goal, f"echo '{said}' >&2; exit 1", code=1)["excuse"] is None


@pytest.mark.slow
def test_an_excuse_does_not_hold_for_ever(goal, todo):
    asked = [
        turn(goal, "echo rate limit >&2; exit 1", code=1)["gate_id"] for _ in range(MOST_HOST_ERRORS + 3)
    ]
    assert asked[-1] and not any(asked[:-1])


@pytest.mark.slow
def test_a_killed_run_takes_its_hosts_with_it_and_keeps_their_work(goal, todo, hosts):
    running = goal.spawn(
        "run", "--agent", "a", "--until-idle", "--host-command", hosts(f"{GOOD}; {hosts.hang()}")
    )
    pids = hosts.hanging()
    running.kill()
    running.communicate()
    wait_for(lambda: not any(map(alive, pids)), seconds=10)
    assert goal.ok("run", "--agent", "a", "--until-idle", "--host-command", hosts())["completed_count"] == 1


@pytest.mark.slow
def test_after_a_squash_show_says_to_update_before_merging(goal, hosts):
    goal.ok("goal", "configure", "--validate", "true")
    goal.add("One"), goal.add("Two")
    first = turn(goal, hosts(GOOD))["commit"]
    turn(goal, hosts(f"echo more >> x.txt; {OWN_FILE}"))
    goal.git("merge", "-q", "--squash", first)
    commit(goal, "mine.txt", "mine\n")
    assert "`loopx work update` first" in goal.run("work", "show").out
    goal.ok("work", "update")
    assert "first" not in goal.run("work", "show").out
    goal.git("merge", "-q", WORK)


@pytest.mark.slow
def test_the_turn_after_a_squash_takes_it_in_so_the_next_merge_is_clean(goal, hosts):
    goal.ok("goal", "configure", "--validate", "true")
    goal.add("One"), goal.add("Two")
    turn(goal, hosts(GOOD))
    goal.git("merge", "-q", "--squash", WORK)
    commit(goal, "mine.txt", "mine\n")
    turn(goal, hosts("echo more >> x.txt"))
    goal.git("merge", "-q", WORK)
    assert (goal.path / "x.txt").read_text() == "ok\nmore\n"
