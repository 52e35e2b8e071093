"""Whether an agent should take a turn now, and on what. It sums up the holds on the agent's lane."""

from itertools import islice
from typing import NamedTuple

from loopx.kernel.eligibility import Eligibility, Hold
from loopx.model.gate import Gate
from loopx.model.todo import Todo

STALLS_BEFORE_WAITING = 3
UNCHANGED_POLLS_BEFORE_REPLAN = 6
RECENT_RUNS = 50  # how far back the rules look in a goal's history
PLAN_HOLDS = {
    "waiting": "a plan waits for approval; see `loopx plan show`",
    "rejected": "the last plan was rejected; ask for another with `loopx plan TEXT`",
}


class Verdict(NamedTuple):
    """The answer of should-run. It has the `todo` to act on, or the `hold` that is in the way."""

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
        """The todo to work on. A turn that only plans or reopens has none."""
        if self.should_run and self.action in ("normal_run", "monitor_poll", "validate"):
            return self.todo
        return None


def verdict(eligibility: Eligibility, agent: str | None) -> Verdict:
    """Decide what the agent should do next. With no agent, only unclaimed work is considered."""
    if eligibility.goal_hold:
        return _held_by(eligibility.goal_hold)
    if is_finished(eligibility):
        return Verdict("terminal", "stop", "all work is closed, and the last of it needs no follow-up")
    lane_hold = eligibility.lane_hold(agent)
    if lane_hold:
        return _held_by(lane_hold)
    if agent in eligibility.goal.reviewers:
        return Verdict("waiting", "wait", f"{agent} only reviews", hold=Hold("claimed", ""))

    todo = eligibility.select(agent)
    if todo:
        work = _run(todo)
    else:
        work = _with_nothing_runnable(eligibility, agent)
    quota_hold = eligibility.quota_hold_for(agent)
    if not work.should_run or quota_hold:
        signed_off = _signed_off_todo(eligibility, agent)
        if signed_off:  # its submission has the slot already, and landing costs no money
            return Verdict(
                "eligible", "normal_run", f"the sign-off on {signed_off.todo_id} is answered", signed_off
            )
    if not work.should_run:
        return work
    if agent and _is_stalled(eligibility, agent, planning=work.todo is None):
        stall = f"{agent}'s last {STALLS_BEFORE_WAITING} turns changed nothing"
        return Verdict("focus_wait", "wait", f"{stall}; the plan needs a person's look")
    if quota_hold:
        return _held_by(quota_hold)
    is_free = work.action in ("validate", "resume_deferred") or bool(work.todo and work.todo.probe)
    money_hold = eligibility.money_hold(agent)
    if money_hold and not is_free:
        return _held_by(money_hold)
    return work


def is_finished(eligibility: Eligibility) -> bool:
    """Whether only optional work is left, and a completion since the newest todo said that none follows."""
    stats = eligibility.folder_stats
    latest = stats["latest"]
    if eligibility.goal.issue_label:
        return False
    if "closed_out" not in latest or latest["closed_out"] < latest.get("added", ""):
        return False
    if stats["unreadable"] or any(gate.status == "open" for gate in eligibility.gates):
        return False
    unclosed_count = sum(stats["counts"].get(status, 0) for status in ("open", "blocked", "deferred"))
    return unclosed_count == len(eligibility.unasked)


def _held_by(hold: Hold) -> Verdict:
    if hold.code == "terminal":
        return Verdict("terminal", "stop", hold.reason, hold=hold)
    if hold.code == "gate":
        return Verdict("operator_gate", "wait", hold.reason, hold=hold)
    return Verdict(hold.code, "wait", hold.reason, hold=hold)


def _run(todo: Todo) -> Verdict:
    if todo.cadence:
        reason = f"monitor {todo.todo_id} is due"
        if todo.unchanged_polls >= UNCHANGED_POLLS_BEFORE_REPLAN:
            reason += f"; it was the same {todo.unchanged_polls} times, so consider replanning"
        return Verdict("eligible", "monitor_poll", reason, todo)
    if todo.awaiting_validation:
        return Verdict("eligible", "validate", f"{todo.todo_id} only needs its validators run", todo)
    return Verdict("eligible", "normal_run", f"{todo.todo_id} is runnable", todo)


class _HeldTodo(NamedTuple):
    todo: Todo
    hold: Hold

    @property
    def reason(self) -> str:
        return f"{self.todo.todo_id}: {self.hold.reason}"


def _with_nothing_runnable(eligibility: Eligibility, agent: str | None) -> Verdict:
    """Reopen a deferred todo, or plan, or else name the most telling reason to wait."""
    held_todos = []
    for todo in eligibility.lane(agent):
        if todo.role == "agent" and agent not in todo.excluded_agents:
            hold = eligibility.work_hold(todo, agent)
            if hold:
                held_todos.append(_HeldTodo(todo, hold))

    for held in held_todos:
        if held.hold.code == "deferred_ready" and not eligibility.gate_hold(held.todo, agent):
            return Verdict("eligible", "resume_deferred", held.reason, held.todo)
    for held in held_todos:
        if held.hold.code == "gate":
            return Verdict("operator_gate", "wait", held.reason, hold=held.hold)
    if held_todos:
        # A waiting parent or an optional todo is seldom why the work stands still, so they come last.
        held = min(held_todos, key=lambda held: held.hold.code in ("children", "optional"))
        return Verdict("waiting", "wait", f"nothing is runnable; {held.reason}", hold=held.hold)

    if eligibility.todos:
        return Verdict("waiting", "wait", "the work that is left belongs to others", hold=Hold("claimed", ""))
    unreadable = eligibility.folder_stats["unreadable"]
    if unreadable:
        path, _, _ = unreadable[0]
        return _held_by(Hold("blocked_health", f"{path} is unreadable"))
    for gate in eligibility.gates:
        if gate.status == "open":
            return _held_by(Hold("gate", f"no work is left, and gate {gate.gate_id} is open", gate.gate_id))
    label = eligibility.goal.issue_label
    if label:  # its backlog is on the forge, so no turn is paid to invent one
        return Verdict("waiting", "wait", f"no issue labelled {label} is left", hold=Hold("claimed", ""))
    if eligibility.goal.holds_planning:
        return _held_by(Hold("gate", PLAN_HOLDS[str(eligibility.goal.plan_status)]))
    if eligibility.goal.plan_request:
        return Verdict("eligible", "replan_required", "a person has asked for a plan; see `loopx plan show`")
    return Verdict("eligible", "replan_required", "no todo is open; plan the next ones")


def _signed_off_todo(eligibility: Eligibility, agent: str | None) -> Todo | None:
    """A todo of the agent's that only waits for a turn to act on its answered sign-off."""
    for todo_id, submission in eligibility.submissions.items():
        if submission.agent_id != agent or submission.gate_id is None:
            continue
        todo = eligibility.state.todo(submission.goal_id, todo_id)
        if todo is None or todo.closed or not answered_sign_off(eligibility, todo):
            continue
        hold = eligibility.gate_hold(todo, agent) or eligibility.work_hold(todo, agent)
        if hold and hold.code == "submitted":
            return todo
    return None


def answered_sign_off(eligibility: Eligibility, todo: Todo) -> Gate | None:
    """The sign-off on the todo's held work in this clone, if it is answered and no turn has acted on that."""
    submission = eligibility.submissions.get(todo.todo_id)
    if submission is None or submission.status != "held" or submission.gate_id is None:
        return None
    if submission.red_base or submission.clone != eligibility.context.actor.clone:
        return None
    gate = eligibility.state.gate(todo.goal_id, submission.gate_id)
    if gate is None or gate.status == "open":
        return None
    return gate


def _is_stalled(eligibility: Eligibility, agent: str, planning: bool) -> bool:
    """Whether the agent's last few turns achieved nothing, and the state is still as they left it."""
    recent_runs = islice(eligibility.state.runs(eligibility.goal.goal_id), RECENT_RUNS)
    own_runs = (run for run in recent_runs if run.agent_id == agent)
    last_runs = list(islice(own_runs, STALLS_BEFORE_WAITING))
    if len(last_runs) < STALLS_BEFORE_WAITING:
        return False
    fruitless = all(run.delivery_outcome in ("surface_only", "outcome_gap") for run in last_runs)
    if not (planning or fruitless):
        return False
    current_digest = eligibility.state.digest(eligibility.goal)
    return all(run.state_digest == current_digest for run in last_runs)
