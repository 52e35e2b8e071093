import pytest

from tests.turns.support import (
    GOOD,
    OWN_FILE,
    WORK,
    landed,
    quota,
    response,
    route,
    turn,
    two_clones,
)


@pytest.mark.slow
def test_two_clones_do_each_todo_once_and_dependents_see_the_code(goal, hosts):
    firsts = [goal.add(f"Part {n}", "--validate", "true") for n in range(4)]
    needs = (part for todo in firsts for part in ("--depends-on", todo))
    goal.add("Join", "--validate", "test $(ls turn-* | wc -l) = 5", *needs)
    other = two_clones(goal)
    # Each clone's first host waits for the other's, so both really take part. They share one agent id.
    meet = f"until [ $(wc -l < {hosts.folder}/requests) -ge 2 ]; do sleep 0.02; done"
    command = hosts(f"{OWN_FILE}; {meet}")
    flags = ("--host-command", command, "--agent", "a", "--share-work", "--until-idle", "--timeout", "60s")
    results = [response(each) for each in [clone.spawn("run", *flags) for clone in (goal, other)]]
    assert all(result["completed_count"] for result in results)
    assert sum(result["turn_count"] for result in results) == len(hosts.requests) == 5
    goal.ok("sync"), goal.ok("work", "update", "--share-work")
    assert sorted(landed(goal)) == ["Join", "Part 0", "Part 1", "Part 2", "Part 3"]
    assert quota(goal)["spent_slots"] == 5


@pytest.mark.slow
def test_unshared_work_stays_here_and_its_dependent_is_offered_only_here(goal, todo, hosts):
    goal.add("Dependent", "--depends-on", todo)
    other = two_clones(goal)
    turn(goal, hosts(GOOD))
    other.ok("sync")
    assert WORK not in goal.git("ls-remote", "origin")
    assert (route(goal, "b"), route(other, "b")) == ("ready_for_host", "wait")
    assert not other.should_run("b")["should_run"]
    goal.ok("work", "update", "--share-work"), other.ok("work", "update", "--share-work")
    assert route(other, "b") == "ready_for_host"


def test_work_that_is_approved_in_another_clone_says_whose_run_lands_it(goal, hosts):
    todo = goal.add("Write x")  # with no validator, its work is held
    other = two_clones(goal)
    turn(goal, hosts(GOOD))
    other.ok("sync")
    assert "dev's clone" in other.fails("work", "diff", todo)["hint"]
    other.ok("work", "approve", todo)
    told = [other.run("status").out, other.run("work", "list").out, other.should_run("a")["reason"]]
    assert all("is approved, and waits for `loopx run` in dev's clone" in text for text in told), told


@pytest.mark.slow
def test_five_agents_starting_near_the_money_limit_do_not_pass_it(goal, hosts):
    goal.ok("agent", "add", "c", "d", "e")
    goal.ok("goal", "configure", "--quota-usd", "10", "--validate", "true")
    goal.ok("quota", "spend-slot", "--cost-usd", "7.5")
    for n in range(5):
        goal.add(f"Todo {n}")
    other = two_clones(goal)
    flags = ("--host-command", hosts(OWN_FILE, cost_usd=1), "--turn-usd", "1", "--until-idle")
    here = goal.spawn("run", *flags, "--agent", "a", "--agent", "b", "--agent", "c")
    there = other.spawn("run", *flags, "--agent", "d", "--agent", "e")
    assert response(here)["cost_usd"] + response(there)["cost_usd"] == 2
    goal.ok("sync")
    assert (len(hosts.requests), quota(goal)["spent_usd"]) == (2, 9.5)


@pytest.mark.slow
def test_a_gate_answered_in_another_clone_wakes_the_run(goal, todo, hosts):
    gate = goal.ok("gate", "open", "Which?", "--blocks", todo)["gate"]["gate_id"]
    other = two_clones(goal)
    running = goal.spawn(
        "run", "--host-command", hosts(GOOD), "--agent", "a", "--max-turns", "1", "--until", "1m"
    )
    assert "Waiting" in running.stderr.readline()
    other.ok("gate", "approve", gate, "--answer", "The blue one.")
    assert response(running)["completed_count"] == 1
    assert hosts.requests[0]["turn_envelope"]["gate_answers"][0]["answer"] == "The blue one."


def test_without_the_right_to_push_nothing_is_spent(goal, todo, hosts):
    two_clones(goal)
    goal.git("config", "remote.origin.receivepack", "false")
    assert goal.fails("run", "--host-command", hosts(), "--check", code=4)["code"] == "push_failed"
    turn(goal, hosts(), code=4)
    assert not hosts.requests


def test_a_remote_lost_during_a_turn_keeps_the_turn_for_later(goal, todo, hosts):
    two_clones(goal)
    bare, away = goal.path.parent / "remote.git", goal.path.parent / "away"
    assert turn(goal, hosts(f"{GOOD}; mv {bare} {away}"), code=1)["result_kind"] == "writeback_failed"
    away.rename(bare)
    assert turn(goal, hosts())["result_kind"] == "validated_completion"
    assert len(hosts.requests) == quota(goal)["spent_slots"] == 1


@pytest.mark.slow
def test_work_shared_with_plain_git_reaches_another_clone_through_update(goal, todo, hosts):
    goal.add("Build on x", "--depends-on", todo, "--validate", "grep -q ok x.txt")
    other = two_clones(goal)
    turn(goal, hosts(GOOD))
    goal.git("push", "-q", "origin", WORK)
    idle = other.run("run", "--agent", "b", "--until-idle", "--host-command", hosts(OWN_FILE))
    assert "loopx work update" in idle.out + idle.err
    other.git("fetch", "-q")
    assert other.ok("work", "update")["changed"]
    assert turn(other, hosts(OWN_FILE), agent="b")["result_kind"] == "validated_completion"
    assert landed(other) == ["Write x", "Build on x"]
