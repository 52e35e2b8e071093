"""Who must act next on a goal."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from typing_extensions import TypedDict

from loopx.attention.health import Diagnostic
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.state import State
from loopx.kernel.verdict import Verdict, verdict
from loopx.model.gate import READ_ONLY_MAP_GATE, Gate
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.model.values import clip

USER = "user_or_controller"
SEVERITIES = ("high", "action", "watch")
# Classifications with which a run hands the goal to a person.
FOR_A_PERSON = {
    "needs_controller_opt_in": "action",
    "ready_for_controller_opt_in": "action",
    "needs_human_reward": "action",
    "needs_user_relay": "action",
    "blocked_by_safety": "high",
}


class StaleRun(TypedDict):
    kind: str
    reason: str
    latest_run_generated_at: str
    active_state_updated_at: str | None


class Item(TypedDict):
    goal_id: str
    status: str
    waiting_on: str  # user_or_controller, agent, external_evidence, monitor_signal or quota
    severity: str
    recommended_action: str
    source: str
    operator_question: str | None
    command: str | None
    stale_latest_run_warning: StaleRun | None


class Need(NamedTuple):
    status: str
    waiting_on: str
    severity: str
    action: str
    command: str | None = None
    source: str = "registry"
    question: str | None = None


def stale_run(facts: Eligibility) -> StaleRun | None:
    """Set when the goal or its todos really changed after the latest run. Age plays no part."""
    run = facts.state.latest_run(facts.goal.goal_id)
    if run is None or run.state_digest in (None, facts.state.digest(facts.goal)):
        return None
    changed = max(facts.folder_stats["latest"].get("changed", ""), facts.goal.updated_at or "")
    return {
        "kind": "stale_latest_run_projection",
        "reason": "The goal's state changed after its latest run.",
        "latest_run_generated_at": run.created_at,
        "active_state_updated_at": changed if changed > run.created_at else None,
    }


def lanes(facts: Eligibility) -> dict[str | None, Verdict]:
    """Each agent's verdict; for a goal with no agents, the one for whoever comes."""
    return {agent: verdict(facts, agent) for agent in facts.goal.agents or (None,)}


def user_todos(facts: Eligibility) -> list[Todo]:
    """What a person could do now."""
    own = (todo for todo in facts.todos if todo.role == "user" and todo.status == "open")
    return [todo for todo in own if not facts.dependency_hold(todo)]


def approval(gate: Gate) -> str:
    """The command that approves a gate. One with options needs an answer, which the person fills in."""
    command = f"loopx gate approve {gate.gate_id}"
    if gate.options:
        return f"{command} --answer TEXT"
    return command


def opted_in(state: State, goal: Goal) -> bool:
    gate = state.gate(goal.goal_id, READ_ONLY_MAP_GATE)
    return gate is not None and gate.status == "approved"


def item(facts: Eligibility, diagnostics: Sequence[Diagnostic]) -> Item | None:
    """The goal's most pressing need, if it has one."""
    own = [each for each in diagnostics if facts.goal.goal_id in each["goal_ids"]]
    need = next(needs(facts, own), None)
    return need and row(facts.goal.goal_id, need, stale_run(facts))


def row(goal_id: str, need: Need, stale: StaleRun | None = None) -> Item:
    return {
        "goal_id": goal_id,
        "status": need.status,
        "waiting_on": need.waiting_on,
        "severity": need.severity,
        "recommended_action": clip(need.action, 240),
        "source": need.source,
        "operator_question": need.question and clip(need.question, 240),
        "command": need.command,
        "stale_latest_run_warning": stale,
    }


def repair(found: Diagnostic) -> Need:
    severity = "high" if found["severity"] == "error" else "action"
    command = found["hint"] if found["hint"].startswith("loopx ") else "loopx check"
    return Need(found["code"], USER, severity, found["message"], command, "contract")


def needs(facts: Eligibility, diagnostics: Sequence[Diagnostic]) -> Iterator[Need]:
    """Most pressing first."""
    goal, flag = facts.goal, f"--goal-id {facts.goal.goal_id}"
    yield from (repair(each) for each in diagnostics if each["severity"] == "error")
    if goal.status in ("completed", "archived"):
        return
    run = facts.state.latest_run(goal.goal_id)
    if run and (severity := FOR_A_PERSON.get(run.classification)):
        action = run.next_action or run.summary or "Review the latest run."
        yield Need(run.classification, USER, severity, action, f"loopx history {flag}", "latest_run")
    for gate in (gate for gate in facts.gates if gate.status == "open"):
        command = approval(gate) + (f" {flag}" if gate.name else "")
        action = f"Decide: {gate.question}" + f" (--answer {' or '.join(gate.options)})" * bool(gate.options)
        yield Need("operator_gate", USER, "action", action, command, question=gate.question)
    if goal.adapter_status == "planned" and not facts.state.gate(goal.goal_id, READ_ONLY_MAP_GATE):
        command = f"loopx operator-gate {flag} --decision approve --reason-summary TEXT"
        question = "May an agent make a read-only map of this project?"
        yield Need(
            "needs_controller_opt_in", USER, "action", f"Decide: {question}", command, question=question
        )
    yield from map(repair, diagnostics)
    for todo in user_todos(facts):
        yield Need("user_action", USER, "action", todo.title, f"loopx todo complete {todo.todo_id}")
    yield from _lane_needs(
        facts, run.classification if run else "connected_without_run", run and run.next_action
    )


def _lane_needs(facts: Eligibility, latest: str, next_action: str | None) -> Iterator[Need]:
    flag = f"--goal-id {facts.goal.goal_id}"
    verdicts = lanes(facts)
    for agent, found in verdicts.items():
        if found.state == "focus_wait":
            yield Need(found.state, USER, "action", found.reason, f"loopx history {flag}", "run_history")
        elif found.should_run and agent is None:
            yield Need("needs_agent", USER, "action", "Register an agent.", f"loopx agent add NAME {flag}")
    for agent, found in verdicts.items():
        if found.should_run and found.todo is None and latest.startswith(("await_", "monitor_")):
            yield Need(latest, "external_evidence", "watch", next_action or latest, source="latest_run")
        elif found.should_run:
            action = f"{agent} can work on: {found.todo.title}" if found.todo else "Plan the next todos."
            yield Need(latest, "agent", "action", action, f"loopx quota should-run {flag} --agent-id {agent}")
    yield from sorted(
        _waits(facts, list(verdicts.values())), key=lambda need: SEVERITIES.index(need.severity)
    )


def _waits(facts: Eligibility, verdicts: list[Verdict]) -> Iterator[Need]:
    """Nothing can run: say whether that will pass by itself."""
    flag = f"--goal-id {facts.goal.goal_id}"
    rejected = {gate.gate_id for gate in facts.gates if gate.status == "rejected"}
    for found in verdicts:
        if found.state == "paused":
            yield Need("paused", USER, "watch", found.reason, f"loopx goal resume {flag}")
        elif found.state == "throttled":
            yield Need("throttled", "quota", "watch", found.reason)
        elif found.state == "blocked_health":
            yield Need(found.state, USER, "high", found.reason, "loopx check", "contract")
        elif found.hold and found.hold.ref in rejected:
            yield Need(
                "gate_rejected", USER, "action", found.reason, f"loopx gate reopen {found.hold.ref} {flag}"
            )
    if verdicts[0].state != "waiting":
        return
    for todo in facts.todos:
        hold = facts.work_hold(todo)
        if (
            hold is None
            or hold.code in ("dependency", "children", "user_todo")
            or (hold.code == "gate" and hold.ref not in rejected)
        ):
            continue
        action, show = f"{todo.title}: {hold.reason}", f"loopx todo show {todo.todo_id}"
        if hold.code == "monitor":
            yield Need("waiting", "monitor_signal", "watch", action)
        elif todo.resume_when and hold.code in ("resume_when", "deferred"):
            yield Need("waiting", "external_evidence", "watch", action)
        else:
            severity = "watch" if hold.code in ("deferred", "optional") else "action"
            yield Need(hold.code, USER, severity, action, show)
