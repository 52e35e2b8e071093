"""Choosing an agent's next turn, from should-run to a route, and reserving what the turn may use."""

from datetime import timedelta
from typing import NamedTuple

from loopx import trust
from loopx.errors import Refused
from loopx.kernel import (
    bundles,
    leases,
    lifecycle,
    own_prs,
    ownership,
    parents,
    red_base,
    reservations,
    submissions,
)
from loopx.kernel.decision import Decision, decision, turns_on
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility, has_waiting_work
from loopx.kernel.red_base import Red
from loopx.kernel.turn_results import STRIKES
from loopx.kernel.verdict import verdict
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.run import Run
from loopx.model.todo import Todo
from loopx.model.values import clip
from loopx.turns import blame, budget, review, selection, staffing
from loopx.turns.budget import Purse
from loopx.turns.options import Hosting, Planning
from loopx.work import landing
from loopx.work.goal_code import GoalCode

# A turn's lease outlasts its host by this much, for set-up and for validating partial work.
AFTER_THE_HOST = timedelta(minutes=45)
HOST_ROUTES = ("ready_for_host", "repair_required", "replan_required")
IDLE_ROUTES = {
    "operator_gate": "user_action_required",
    "focus_wait": "user_action_required",
    "waiting": "wait",
    "throttled": "wait",
    "paused": "blocked",
    "terminal": "blocked",
}
ACTIONS = {"normal_run": "deliver", "validate": "validate", "monitor_poll": "look", "replan_required": "plan"}
ACTIONS_WITH_A_HOST = ("deliver", "plan", "look", "review", "study")
ACTIONS_ON_THE_BASE = ("deliver", "look")  # those that are not paid for while the base is red


class Plan(NamedTuple):
    route: str
    state: str  # should-run's, or `unready` or `max_usd` if this run cannot act on its "yes"
    action: str  # deliver, plan, look, review or study for a host; probe, validate or sign_off; or wait
    reason: str
    goal: Goal
    decision: Decision
    todo: Todo | None = None
    previous: Run | None = None  # the last turn on this todo
    strikes: int = 0  # the todo's failed or stalled turns in a row; a question starts the count again
    cap_usd: float = 0.0
    reserved_usd: float = 0.0

    @property
    def runs(self) -> bool:
        return self.route in HOST_ROUTES

    def held(self, route: str, state: str, reason: str) -> "Plan":
        return Plan(route, state, "wait", reason, self.goal, self.decision)


def plan(draft: Draft, code: GoalCode, options: Planning, purse: Purse | None = None) -> Plan:
    """The agent's next turn. The draft gets the clearing up that comes first; a preview throws it away."""
    goal = _cleared_up(draft, code, options)
    red = _follow_base(draft, goal, code)

    chosen = _choose(draft, goal, options, code, selection.TurnEligibility)
    if draft.actor.agent_id in goal.reviewers:
        return _paid_for(draft, code, options, purse, _choose_review(draft, code, chosen))
    if chosen.state == "waiting" and selection.take_over_repair(draft, goal, options.available_capabilities):
        chosen = _choose(draft, goal, options, code, selection.TurnEligibility)
    if red and (chosen.action in ACTIONS_ON_THE_BASE or chosen.state == "waiting"):
        chosen = _choose_on_red_base(draft, goal, options, code, red)
    return _paid_for(draft, code, options, purse, chosen)


def planning_turn(draft: Draft, code: GoalCode, options: Planning, purse: Purse) -> Plan:
    """A planning turn that a person has asked for, whatever else the agent could do."""
    goal = _cleared_up(draft, code, options)
    agent = draft.actor.agent_id
    facts = selection.DriverEligibility(draft, goal)
    chosen = Plan("replan_required", "eligible", "plan", "a plan is asked for", goal, decision(facts, agent))
    hold = facts.goal_hold or facts.lane_hold(agent) or facts.quota_hold_for(agent)
    if hold:
        return chosen.held("blocked", "waiting", hold.reason)
    if goal.plan_request is None:
        return chosen.held("wait", "waiting", "another turn has drafted it")
    return _paid_for(draft, code, options, purse, chosen)


def study_turn(draft: Draft, code: GoalCode, options: Planning, purse: Purse) -> Plan:
    """A study of the goal's history, which a person has asked for. It needs money, but no slot."""
    goal = _cleared_up(draft, code, options)
    facts = selection.DriverEligibility(draft, goal)
    decided = decision(facts, draft.actor.agent_id)
    chosen = Plan("ready_for_host", "eligible", "study", "a study is asked for", goal, decided)
    hold = facts.goal_hold or facts.lane_hold(draft.actor.agent_id)
    if hold:
        return chosen.held("blocked", "waiting", hold.reason)
    return _paid_for(draft, code, options, purse, chosen)


def _cleared_up(draft: Draft, code: GoalCode, options: Planning) -> Goal:
    """End what earlier turns left behind. Returns the goal as the next turn is to see it."""
    goal = draft.goal()
    budget.charge_abandoned(draft, goal, code.repo)
    reservations.release_dead(draft, goal)
    submissions.clear_stale(draft, goal)
    own_prs.return_stale(draft, goal)
    parents.catch_up(draft, goal.goal_id)
    bundles.catch_up(draft, goal)
    return staffing.with_free_turns(code.with_base(goal), draft.actor.agent_id, options)


def _choose_review(draft: Draft, code: GoalCode, idle: Plan) -> Plan:
    todo = review.next_todo(draft, idle.goal, code.repo)
    if todo is None or idle.state != "waiting":
        return idle
    reason = f"the work on {todo.todo_id} waits for a review"
    return Plan("ready_for_host", "eligible", "review", reason, idle.goal, idle.decision, todo)


def _paid_for(draft: Draft, code: GoalCode, options: Planning, purse: Purse | None, chosen: Plan) -> Plan:
    """The turn with its money, unless something is in its way."""
    goal = chosen.goal
    if not chosen.runs:
        return chosen
    planner = reservations.planner(draft, goal)
    if chosen.action == "plan" and planner:
        return chosen.held("wait", "waiting", f"{planner} is planning the next todos")
    staff = staffing.of(goal, draft.actor.agent_id, options)
    obstacle = _obstacle(code, chosen, staff.needs_trust)
    if obstacle:
        return chosen.held("blocked", "unready", obstacle)
    if chosen.action not in ACTIONS_WITH_A_HOST:
        return chosen
    money = budget.allow(draft, goal, staff.turn_usd, purse or Purse())
    if isinstance(money, budget.Short):
        return chosen.held("wait", money.state, money.reason)
    return chosen._replace(cap_usd=money.cap_usd, reserved_usd=money.reserved_usd)


def _follow_base(draft: Draft, goal: Goal, code: GoalCode) -> Red | None:
    """What is known against the base. A question about it is taken back once it passes."""
    tip = code.starting_point(goal)
    if tip is None:
        return None
    red = code.base.known_red(goal, tip)
    if red:
        gate = draft.state.gate(goal.goal_id, red_base.gate_id(goal, red))
        code.base.note_question(approved=gate is not None and gate.status == "approved")
    if red_base.is_suspected(draft, goal) and code.base.known_green(goal, tip, code.validation(goal)):
        red_base.withdraw(draft, goal)
    return red


def _choose(
    draft: Draft, goal: Goal, options: Planning, code: GoalCode, rules: type[selection.DriverEligibility]
) -> Plan:
    decided = _should_run(draft, goal, options, code, rules)
    idle = Plan("wait", decided["state"], "wait", decided["reason"], goal, decided)
    if not decided["should_run"]:
        return idle._replace(route=IDLE_ROUTES.get(idle.state, "contract_error"))
    action = ACTIONS[decided["effective_action"]]
    if decided["selected_todo"] is None:
        return idle._replace(route="replan_required", action=action)
    todo = draft.todo(decided["selected_todo"]["todo_id"], goal.goal_id)
    if has_waiting_work(draft, todo):  # its sign-off is answered, and the queue acts on that
        return idle._replace(state="waiting")
    previous = next((run for run, _ in turns_on(draft, todo)), None)
    strikes = blame.strikes(draft, todo) % STRIKES
    ready = idle._replace(
        route="ready_for_host", action=action, todo=todo, previous=previous, strikes=strikes
    )
    if action == "look" and todo.probe:
        return ready._replace(action="probe")
    if previous is None or previous.turn is None:
        return ready
    kind = previous.classification
    was_pardoned = kind == "host_failure" and not blame.strikes(draft, todo)
    failed = previous.turn.get("strikes") and not was_pardoned and kind not in ("wait", "validated_progress")
    if not failed and kind not in ("repair_required", "validation_failed"):
        return ready
    route = "repair_required"
    if kind == "replan_required":
        route = kind
    return ready._replace(route=route, reason=previous.turn.get("reason") or previous.summary or ready.reason)


def _should_run(
    draft: Draft, goal: Goal, options: Planning, code: GoalCode, rules: type[selection.DriverEligibility]
) -> Decision:
    """Should-run, once each deferred todo whose time has come is open again. That needs no host."""
    agent = draft.actor.agent_id
    while True:
        facts = rules(draft, goal, options.available_capabilities, code)
        decided = decision(facts, agent)
        if decided["effective_action"] != "resume_deferred":
            return decided
        todo = verdict(facts, agent).todo
        assert todo
        try:
            lifecycle.reopen(draft, todo)
        except Refused:  # only an operator may
            return {**decided, "should_run": False, "state": "operator_gate"}


def _choose_on_red_base(draft: Draft, goal: Goal, options: Planning, code: GoalCode, red: Red) -> Plan:
    facts = selection.RedBaseEligibility(draft, goal, options.available_capabilities)
    gate = None
    if not any(facts.may_repair(todo) or todo.todo_id in _being_tried(facts) for todo in facts.unordered):
        gate = red_base.ask(draft, goal, red)
    chosen = _choose(draft, goal, options, code, selection.RedBaseEligibility)
    if chosen.runs:
        return chosen
    reason = f"the base is red, so only a todo that repairs it may run. {red.reason}"
    if gate and gate.status == "open":
        return chosen.held("user_action_required", "operator_gate", f"{reason} See gate {gate.gate_id}")
    return chosen.held("wait", "waiting", reason)


def _being_tried(facts: Eligibility) -> list[str]:
    """The todos whose work is in the queue, and may yet turn the base green."""
    return [
        todo_id
        for todo_id, submission in facts.submissions.items()
        if submission.status in ("queued", "in_review")
    ]


def _obstacle(code: GoalCode, chosen: Plan, host_settings: list[str]) -> str | None:
    """What would waste the turn, found before anything is spent."""
    goal = chosen.goal
    todo = chosen.todo
    commands = code.stored_commands(goal)
    if chosen.action in ACTIONS_WITH_A_HOST:
        commands += host_settings
    lands = todo is not None and not todo.cadence
    if todo and lands:
        commands += ownership.validators(goal, todo)
        commands += [validator["command"] for validator in goal.path_validators]
    elif todo:
        commands += todo.commands()
    for command in trust.untrusted(code.repo, commands):
        return f"`{clip(command, 80)}` is not trusted in this clone; an operator can run `loopx trust`"
    obstacle = code.no_base(goal)
    if obstacle is None and lands:
        return landing.immovable(code.repo, code.for_todo(todo).branch.goal_id)
    return obstacle


def reserve(draft: Draft, chosen: Plan, options: Hosting, turn_id: str, lost_usd: float) -> None:
    """Lease the todo, and reserve the turn's slot and money until it is written back."""
    goal = chosen.goal
    stored = draft.goal(goal.goal_id)
    if stored.base is None:
        draft.update(stored, base=goal.base, updated_at=stored.updated_at)
    lasts = times.span(options.timeout) + AFTER_THE_HOST
    slots = int(chosen.action not in ("look", "probe", "review", "study"))
    todo_id = None
    if chosen.todo and chosen.action == "review":  # the todo stays its author's
        todo_id = chosen.todo.todo_id
        draft.say(f"Start {draft.agent()}'s review of {todo_id}", goal.goal_id)
    elif chosen.todo:
        todo_id = chosen.todo.todo_id
        changes_checkout = options.in_place and slots > 0
        ttl = f"{lasts.total_seconds():.0f}s"
        leases.acquire(
            draft,
            chosen.todo,
            ttl,
            (),
            options.available_capabilities,
            isolated=not changes_checkout,
            goal=goal,
        )
    elif chosen.action == "study":
        draft.say(f"Start {draft.agent()}'s study of the history", goal.goal_id)
    else:
        draft.say(f"Start {draft.agent()}'s planning turn", goal.goal_id)
    reservations.reserve(draft, goal, turn_id, todo_id, slots, chosen.reserved_usd + lost_usd, lasts)
