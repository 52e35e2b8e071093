"""Should this agent take a turn now? The answer for a whole lane, built on eligibility."""

from itertools import islice
from typing import NamedTuple

from loopx.kernel.eligibility import Eligibility, Hold
from loopx.model.todo import Todo

STALLS_BEFORE_WAITING = 3
UNCHANGED_POLLS_BEFORE_REPLAN = 6
RECENT_RUNS = 50


class Verdict(NamedTuple):
    state: str  # one of the quota states
    action: str  # normal_run, monitor_poll, validate, resume_deferred, replan_required, wait or stop
    reason: str
    todo: Todo | None = None
    hold: Hold | None = None

    @property
    def should_run(self) -> bool:
        return self.state == "eligible"

    @property
    def selected(self) -> Todo | None:
        """The todo to deliver. A turn that only plans or reopens has none."""
        return (
            self.todo
            if self.should_run and self.action in ("normal_run", "monitor_poll", "validate")
            else None
        )


def verdict(facts: Eligibility, agent: str | None) -> Verdict:
    if hold := facts.goal_hold:
        return _held(hold)
    if is_finished(facts):
        return Verdict("terminal", "stop", "all work is closed, and the last of it needs no follow-up")
    if hold := facts.lane_hold(agent):
        return _held(hold)
    found = _work(facts, agent)
    if not found.should_run:
        return found
    if agent and _stalled(facts, agent, planning=found.todo is None):
        reason = (
            f"{agent}'s last {STALLS_BEFORE_WAITING} turns changed nothing; the plan needs a person's look"
        )
        return Verdict("focus_wait", "wait", reason)
    return _held(facts.quota_hold) if facts.quota_hold else found


def is_finished(facts: Eligibility) -> bool:
    """Derived, never set: no required work is left, and a completion since the last addition said so."""
    counts, latest = facts.folder_stats["counts"], facts.folder_stats["latest"]
    unclosed = sum(counts.get(status, 0) for status in ("open", "blocked", "deferred"))
    asking = any(gate.status == "open" for gate in facts.gates)
    closed_out = "closed_out" in latest and latest["closed_out"] >= latest.get("added", "")
    if not closed_out or asking or facts.folder_stats["unreadable"]:
        return False
    return unclosed == len(facts.unasked)


def _held(hold: Hold) -> Verdict:
    state = "operator_gate" if hold.code == "gate" else hold.code
    return Verdict(state, "stop" if state == "terminal" else "wait", hold.reason, hold=hold)


def _work(facts: Eligibility, agent: str | None) -> Verdict:
    if todo := facts.select(agent):
        if todo.cadence:
            reason = f"monitor {todo.todo_id} is due"
            if todo.unchanged_polls >= UNCHANGED_POLLS_BEFORE_REPLAN:
                reason += f"; it was the same {todo.unchanged_polls} times, so consider replanning"
            return Verdict("eligible", "monitor_poll", reason, todo)
        if todo.awaiting_validation:
            return Verdict("eligible", "validate", f"{todo.todo_id} only needs its validators run", todo)
        return Verdict("eligible", "normal_run", f"{todo.todo_id} is runnable", todo)
    lane = [todo for todo in facts.lane(agent) if agent not in todo.excluded_agents and todo.role == "agent"]
    holds = [(todo, hold) for todo in lane if (hold := facts.work_hold(todo, agent))]
    for todo, hold in holds:
        if hold.code == "deferred_ready" and not facts.gate_hold(todo, agent):
            return Verdict("eligible", "resume_deferred", f"{todo.todo_id}: {hold.reason}", todo)
    for todo, hold in holds:
        if hold.code == "gate":
            return Verdict("operator_gate", "wait", f"{todo.todo_id}: {hold.reason}", hold=hold)
    if holds:
        # A waiting parent or an optional todo is seldom why the work stands still.
        todo, hold = min(holds, key=lambda held: held[1].code in ("children", "optional"))
        return Verdict("waiting", "wait", f"nothing is runnable; {todo.todo_id}: {hold.reason}", hold=hold)
    if facts.todos:
        return Verdict("waiting", "wait", "the work that is left belongs to others", hold=Hold("claimed", ""))
    if facts.folder_stats["unreadable"]:
        return _held(Hold("blocked_health", f"{facts.folder_stats['unreadable'][0][0]} is unreadable"))
    if gate := next((gate for gate in facts.gates if gate.status == "open"), None):
        return _held(Hold("gate", f"no work is left, and gate {gate.gate_id} is open", gate.gate_id))
    return Verdict("eligible", "replan_required", "no todo is open; plan the next ones")


def _stalled(facts: Eligibility, agent: str, planning: bool) -> bool:
    """Several turns with no outcome, on state that has not changed since."""
    recent = islice(facts.state.runs(facts.goal.goal_id), RECENT_RUNS)
    own = list(islice((run for run in recent if run.agent_id == agent), STALLS_BEFORE_WAITING))
    if len(own) < STALLS_BEFORE_WAITING:
        return False
    if not planning and any(run.delivery_outcome not in ("surface_only", "outcome_gap") for run in own):
        return False
    return {run.state_digest for run in own} == {facts.state.digest(facts.goal)}
