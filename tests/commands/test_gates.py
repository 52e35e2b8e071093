import pytest


def ask(goal, *flags):
    return goal.ok("gate", "open", "May we?", *flags)["gate"]["gate_id"]


def ready(goal):
    return [todo["title"] for todo in goal.ok("todo", "list", "--ready")["todos"]]


def test_a_gate_with_no_scope_holds_the_whole_goal_and_its_answer_reaches_the_next_turn(goal):
    todo = goal.add("x")
    gate = ask(goal, "--option", "red", "--option", "blue", "--agent-id", "a")
    held = goal.should_run("b")
    assert (held["should_run"], held["state"]) == (False, "operator_gate")
    assert held["interaction_contract"]["user_channel"]["action_required"]
    assert goal.fails("todo", "claim", todo, "--agent-id", "a")["code"] == "gate"
    goal.ok("gate", "approve", gate, "--answer", "blue")
    assert goal.should_run("a")["gate_answers"] == [
        {"gate_id": gate, "question": "May we?", "decision": "approve", "answer": "blue"}
    ]
    goal.ok("refresh-state", "--agent-id", "a")
    assert goal.should_run("a")["gate_answers"] == []


def test_gates_hold_exactly_their_scope(goal):
    named = goal.add("named")
    goal.add("narrow", "--decision-scope", "production:action:db")
    goal.add("wider", "--decision-scope", "production:project:db")
    goal.add("other kind", "--decision-scope", "resource:action:db")
    ask(goal, "--blocks", named)
    ask(goal, "--decision-scope", "production:goal:*")
    ask(goal, "--blocks-agent", "a")
    assert ready(goal) == ["wider", "other kind"]
    assert goal.should_run("a")["state"] == "operator_gate"
    free = goal.should_run("b")
    assert free["selected_todo"]["title"] == "wider"
    assert free["interaction_contract"]["user_channel"]["action_required"]


def test_a_gate_stops_the_completion_of_claimed_work(goal):
    todo = goal.add("x", "--claimed-by", "a")
    ask(goal, "--blocks", todo)
    assert goal.fails("todo", "complete", todo, "--agent-id", "a")["code"] == "gate"
    replacement = goal.ok("todo", "supersede", todo, "--agent-id", "a")["successor"]["todo_id"]
    assert goal.fails("todo", "complete", replacement, "--agent-id", "a")["code"] == "gate"


def test_a_deferred_gate_stays_open(goal):
    goal.add("x")
    gate = ask(goal)
    assert goal.ok("gate", "defer", gate)["run"]["classification"] == "operator_gate_deferred"
    assert goal.ok("status")["goals"][0]["open_gate_count"] == 1
    assert ready(goal) == []


def test_rejection_blocks_the_work_with_the_reason_and_only_an_operator_revives_it(goal):
    todo = goal.add("x")
    gate = ask(goal, "--blocks", todo)
    goal.ok("gate", "reject", gate, "--reason", "too risky")
    assert goal.show(todo)["status"] == "blocked"
    assert "too risky" in goal.show(todo)["reason"]
    assert goal.ok("gate", "list")["gates"] == []
    for verb in ("reopen", "defer", "supersede"):
        assert goal.fails("todo", verb, todo, "--agent-id", "a")["code"] == "operator_only"
    assert goal.fails("gate", "approve", gate, code=3)["code"] == "gate_decided"
    goal.ok("gate", "reopen", gate)
    goal.ok("gate", "approve", gate)
    assert ready(goal) == ["x"]


def test_a_rejected_wide_gate_also_holds_later_work(goal):
    goal.ok("gate", "reject", ask(goal, "--decision-scope", "prod"))
    goal.add("later", "--decision-scope", "prod")
    assert ready(goal) == []


@pytest.mark.parametrize("by_hand", [False, True])
def test_work_reworded_after_approval_is_asked_about_again(goal, by_hand):
    todo, other = goal.add("drop the test table"), goal.add("other")
    gate = ask(goal, "--blocks", todo, "--blocks", other)
    goal.ok("gate", "approve", gate)
    goal.ok("todo", "update", todo, "--priority", "P0", "--note", "no new meaning")
    assert len(ready(goal)) == 2
    if by_hand:
        with goal.by_hand() as files:
            file = files / goal.file_of(todo)
            file.write_text(file.read_text().replace("test table", "live table"))
    else:
        goal.ok("todo", "update", todo, "--title", "drop the live table", "--agent-id", "a")
    assert ready(goal) == ["other"]
    assert [each["blocks"] for each in goal.ok("gate", "list")["gates"]] == [[todo]]
    goal.ok("gate", "approve", gate)
    assert len(ready(goal)) == 2


def test_operator_gate_records_a_resume_contract(goal):
    asked_at = goal.tip
    gate = ask(goal)
    goal.add("meanwhile")
    latest = goal.tip
    goal.ok("operator-gate", "--gate", gate, "--decision", "approve", "--reason-summary", "fine")
    run = goal.ok("history")["runs"][0]
    contract = run["operator_gate_resume_contract"]
    assert run["classification"] == "operator_gate_approved"
    assert contract["schema_version"] == "operator_gate_resume_contract_v0"
    assert (contract["question"], contract["asked_at_revision"], contract["latest_revision"]) == (
        "May we?",
        asked_at,
        latest,
    )
    assert ready(goal) == ["meanwhile"]


def test_a_planned_adapter_needs_the_opt_in_for_a_preview_map(goal):
    assert goal.ok("read-only-map")["project_map"]["present"] == ["readme"]
    goal.ok("goal", "configure", "--adapter-status", "planned", "--next-probe", "touch probed")
    assert goal.fails("read-only-map", "--dry-run")["code"] == "opt_in_required"
    assert goal.ok("status")["attention_queue"]["items"][0]["status"] == "needs_controller_opt_in"
    goal.ok("operator-gate", "--decision", "approve", "--reason-summary", "go")
    assert goal.ok("read-only-map", "--dry-run", "--agent-id", "a")["would_change"]
    goal.ok("operator-gate", "--decision", "reject", "--reason-summary", "no more")
    assert goal.fails("read-only-map", "--dry-run")["code"] == "opt_in_required"
    assert not (goal.path / "probed").exists()


@pytest.mark.parametrize(
    "act",
    [
        "gate approve GATE",
        "goal configure --quota-slots 9",
        "goal complete",
        "agent add c",
        "trust --yes",
        "reward",
    ],
)
def test_an_agent_that_forgets_its_id_does_not_become_the_operator(goal, monkeypatch, act):
    goal.ok("refresh-state")
    words = act.replace("GATE", ask(goal)).split()
    assert goal.fails(*words, "--agent-id", "a")["code"] == "operator_only"
    assert goal.fails(*words, "--agent-id", "a", "--as-operator")["code"] == "operator_only"
    monkeypatch.setenv("CLAUDECODE", "1")
    assert "--as-operator" in goal.fails(*words)["hint"]
    if goal.ok(*words, "--as-operator").get("changed"):
        assert goal.ok("log")["events"][0]["as_operator"]


def test_commands_written_under_an_agent_host_are_not_trusted(goal, monkeypatch):
    monkeypatch.setenv("CODEX_THREAD_ID", "1")
    goal.ok("goal", "configure", "--validate", "true", "--as-operator")
    assert len(goal.ok("trust")["commands"]) == 1


def test_a_proposed_decision_keeps_its_follow_up_and_command(goal):
    decision = ("--gate", "deploy", "--decision", "approve", "--reason-summary", "Tested")
    instructions = ("--follow-up", "Watch the logs", "--agent-command", "make deploy")
    assert not goal.ok("operator-gate", *decision, *instructions, "--propose", "ship").get("warnings")
    goal.ok("proposal", "accept", "ship")
    (run,) = goal.ok("history")["runs"]
    contract = run["operator_gate_resume_contract"]
    assert (contract["follow_up"], contract["agent_command"]) == ("Watch the logs", "make deploy")
    assert run["next_action"] == "Watch the logs"
