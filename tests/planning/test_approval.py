"""What waits for approval after the first plan, and what approval tries first."""

import pytest

from tests.brief.support import section
from tests.planning.planner import ask, finish, needs, spent, titles
from tests.turns.support import LOOPX, OWN_FILE, response, wait_for


@pytest.mark.slow
def test_a_runs_later_plan_waits_and_is_paid_for_once(drafted, agent):
    drafted.ok("plan", "approve")
    finish(drafted)
    agent.says(f"{LOOPX} todo add Sneaked 2> {agent.script}.err", todos=["Next"])
    run = drafted.spawn("run", "--max-usd", "5", "--wait-for-plans")
    try:
        wait_for(lambda: len(agent.requests) == 2 and spent(drafted) == 0.5)
        assert (titles(drafted.ok("plan", "show")), drafted.ok("todo", "list")["todos"]) == (["Next"], [])
        assert "wait for approval" in agent.script.with_suffix(".err").read_text()
        agent.says(todos=["Better"])
        assert titles(drafted.ok("plan", "revise", "Do better")) == ["Better"]
    finally:
        drafted.ok("run", "--stop")
        response(run)
    assert (len(agent.requests), spent(drafted), needs(drafted)) == (3, 0.75, ["plan"])


@pytest.mark.slow
def test_a_run_ends_when_only_a_plan_is_left_to_approve(drafted, agent):
    assert drafted.ok("run", "--max-usd", "5")["stopped_by"] == "plan"
    drafted.ok("plan", "approve")
    finish(drafted)
    agent.says(todos=["Next"])
    ran = drafted.run("run", "--max-usd", "5")
    said = ran.out + ran.err
    assert "`loopx plan show`" in said and "until you decide on more" in said and "goes on" not in said
    assert (ran.code, len(agent.requests), titles(drafted.ok("plan", "show"))) == (0, 2, ["Next"])


@pytest.mark.slow
def test_a_run_ends_when_its_planner_finds_the_goal_reached(drafted, agent):
    drafted.ok("plan", "approve")
    finish(drafted)
    agent.says(kind="validated_completion")
    summary = drafted.ok("run", "--max-usd", "5")
    assert (summary["stopped_by"], summary["turn_count"]) == ("plan", 1)
    assert "nothing left to do" in summary["gates"][0]["question"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["validated_completion", "replan_required"])
def test_the_todos_that_a_turn_adds_wait_for_approval(drafted, agent, kind):
    drafted.ok("plan", "edit", "--document", "todos: [Approved]")
    drafted.ok("plan", "approve")
    agent.says(OWN_FILE, kind, todos=["Extra"])
    summary = drafted.ok("run", "--max-usd", "5")
    assert (summary["stopped_by"], summary["turn_count"], needs(drafted)) == ("plan", 1, ["operator_gate"])
    assert "waits for a person's approval" in agent.requests[-1]["brief"]
    (gate,) = summary["gates"]
    assert '"Extra"' in gate["question"]
    drafted.ok("gate", "approve", gate["gate_id"])
    agent.says(OWN_FILE, "validated_completion")
    drafted.ok("run", "--max-turns", "1")
    assert "Extra" in section(agent.requests[-1]["brief"], "The todo")


@pytest.mark.parametrize("approve_plans", [True, False])
def test_an_agents_commands_add_no_work_that_starts_unapproved(goal, tmp_path, approve_plans):
    own = goal.add("Mine", "--claimed-by", "a")
    if approve_plans:
        goal.ok("goal", "configure", "--approve-plans")
    (tmp_path / "list.md").write_text("- [ ] One\n- [ ] Two\n")
    goal.ok("todo", "add", "Added", "--agent-id", "a")
    goal.ok("todo", "add", "--from", tmp_path / "list.md", "--agent-id", "a")
    goal.ok("todo", "complete", own, "--evidence", "Done", "--next", "Follows", "--agent-id", "a")
    goal.add("A person's")
    ready = titles(goal.ok("todo", "list", "--ready"))
    if approve_plans:
        assert ready == ["A person's"]
    else:
        assert len(ready) == 5


@pytest.mark.parametrize(
    ("commands", "code", "cause"),
    [
        ("validators: [echo No module named x; false]", "base_red", "No module named x"),
        ("setup: echo No such package; false", "setup_failed", "No such package"),
        ("validators: []\nsetup: echo No such package; false", "setup_failed", "No such package"),
    ],
)
def test_commands_that_cannot_pass_are_found_before_the_plan_is_in_force(drafted, commands, code, cause):
    drafted.ok("plan", "edit", "--document", f"{commands}\ntodos: [One, Two]")
    error = drafted.fails("plan", "approve")
    assert (error["code"], cause in error["message"], needs(drafted)) == (code, True, ["plan"])
    assert drafted.ok("todo", "list")["todos"] == []
    assert titles(drafted.ok("plan", "approve", "--no-check")) == ["One", "Two"]


def test_failing_tests_are_approved_with_their_repair_and_only_an_operator_has_them_run(drafted, tmp_path):
    document = "validators: [touch $AGENT_SCRIPT.ran; false]\ntodos: [{title: Fix, repairs_base: true}, Two]"
    drafted.ok("plan", "edit", "--document", document)
    drafted.fails("plan", "approve", "--agent-id", "agent-1")
    drafted.ok("plan", "approve", "--dry-run")
    assert not (tmp_path / "calls/script.ran").exists()
    drafted.ok("plan", "approve")
    assert (tmp_path / "calls/script.ran").exists()


def test_later_plans_start_by_themselves_if_the_person_says_so(repo, agent):
    ask(repo, agent, "Ship it", "--no-approve-plans")
    assert repo.ok("todo", "list")["todos"] == []
    repo.ok("plan", "approve")
    finish(repo)
    agent.says(todos=["Next"])
    repo.ok("turn", "run-once", "--agent-id", "agent-1")
    assert titles(repo.ok("todo", "list")) == ["Next"]
