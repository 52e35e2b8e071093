"""From should-run to a route, and reserving what the turn may use."""

from dataclasses import replace
from datetime import timedelta
from itertools import islice
from typing import NamedTuple

from loopx import trust
from loopx.errors import Refused
from loopx.git import STATE_REF, Repo
from loopx.kernel import leases, ledger, lifecycle, ownership, parents
from loopx.kernel.context import Context
from loopx.kernel.decision import Decision, signed_off, turns_on
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.verdict import RECENT_RUNS, verdict
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.run import Run
from loopx.model.todo import Lease, Todo
from loopx.model.values import clip
from loopx.planning.should_run import should_run
from loopx.store.branch import checkouts
from loopx.turns.options import DEFAULT_CAP_USD, Hosting, Planning
from loopx.work import branch as work

PLANNING = "planning"  # the lease of a turn that has no todo
STRIKES = 3
VALIDATING = timedelta(minutes=45)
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


class Plan(NamedTuple):
    route: str
    state: str  # should-run's, or `unready` if this clone cannot act on its "yes"
    action: str  # deliver, plan or look for a host; probe, validate or sign_off with none; or wait
    reason: str
    goal: Goal
    decision: Decision
    todo: Todo | None = None
    previous: Run | None = None  # the last turn on this todo
    cap_usd: float = 0.0

    @property
    def runs(self) -> bool:
        return self.route in HOST_ROUTES

    @property
    def strikes(self) -> int:
        """The count starts again once the user has been asked."""
        return self.previous.turn.get("strikes", 0) % STRIKES if self.previous and self.previous.turn else 0

    def held(self, route: str, state: str, reason: str) -> "Plan":
        return Plan(route, state, "wait", reason, self.goal, self.decision)


def plan(draft: Draft, repo: Repo, options: Planning, lost_usd: float = 0.0) -> Plan:
    """The agent's next turn. The draft gets the tidying that comes first; a preview throws it away.

    `lost_usd` is owed for an attempt that a crash cut short, and is not yet in the ledger.
    """
    goal = draft.goal()
    _clear_dead_turns(draft, goal)
    parents.catch_up(draft, goal.goal_id)
    decision = _ask(draft, goal, options)
    found = Plan("wait", decision["state"], "wait", decision["reason"], goal, decision)
    if landing := _signed_off(draft, repo, found, options):
        found = landing
    elif decision["should_run"]:
        card = decision["selected_todo"]
        found = _routed(draft, found._replace(todo=card and draft.state.todo(goal.goal_id, card["todo_id"])))
    else:
        return found._replace(route=IDLE_ROUTES.get(found.state, "contract_error"))
    planner = draft.state.leases(goal.goal_id).get(PLANNING)
    if found.action == "plan" and planner and planner.live(draft.lease_time):
        return found.held("wait", "waiting", f"{planner.owner} is planning the next todos")
    if obstacle := _obstacle(repo, found):
        return found.held("blocked", "unready", obstacle)
    if found.action in ("probe", "validate", "sign_off"):
        return found
    free = ledger.free_usd(decision["quota"])
    cap = cap_within(draft, goal, options, None if free is None else free - lost_usd)
    if cap is None:
        left = max((free or 0) - lost_usd, 0)
        reason = (
            f"the ${left:,.2f} that is left does not cover a turn; wait for the window to move on, raise "
            "`loopx goal configure --quota-usd`, or give a --turn-usd that fits"
        )
        return found.held("wait", "throttled", reason)
    return found._replace(cap_usd=cap)


def cap_within(context: Context, goal: Goal, options: Planning, free: float | None) -> float | None:
    """A turn's cap, or None if `free` dollars do not cover one.

    A cap that the user gave has to fit whole. The default shrinks to what is left, but not below what
    a recent turn really cost, since not every host can be stopped at its cap.
    """
    cap = DEFAULT_CAP_USD if options.turn_usd is None else options.turn_usd
    if free is None or (free := round(free, 6)) >= cap:
        return cap
    recent = (run.turn for run in islice(context.state.runs(goal.goal_id), RECENT_RUNS) if run.turn)
    dearest = max((turn["cost_usd"] for turn in recent if turn.get("cost_known", True)), default=0.0)
    return free if options.turn_usd is None and free > 0 and free >= dearest else None


def reserve(draft: Draft, found: Plan, options: Hosting, turn_id: str, lost_usd: float) -> None:
    """Take the lease that holds the turn's slot and money until it is written back."""
    ttl = times.span(options.timeout) + VALIDATING
    slots, usd = int(found.action not in ("look", "probe")), found.cap_usd + lost_usd
    if found.todo and found.action == "sign_off" and (held := ownership.lease_on(draft, found.todo)):
        # Granting a lease anew would be refused once the money is used, and this turn needs none.
        ownership.assign(draft, found.todo, draft.agent())
        ours = {"owner": draft.agent(), "clone": draft.actor.clone, "version": held.version + 1}
        until = times.stamp(draft.now + ttl)
        draft.update(held, **ours, released=False, expires_at=until, reserved_slots=slots, turn_key=turn_id)
        draft.say(f"Lease {found.todo.todo_id} to {draft.agent()}: {found.todo.title}", found.goal.goal_id)
        return
    if found.todo:
        isolated = not options.in_place or not slots
        leases.acquire(
            draft,
            draft.todo(found.todo.todo_id),
            f"{ttl.total_seconds():.0f}s",
            capabilities=options.available_capabilities,
            isolated=isolated,
            reserved_slots=slots,
            reserved_usd=usd,
            turn_key=turn_id,
        )
        return
    if old := draft.state.leases(found.goal.goal_id).get(PLANNING):
        draft.remove(old)
    lease = Lease(
        goal_id=found.goal.goal_id,
        todo_id=PLANNING,
        owner=draft.agent(),
        clone=draft.actor.clone,
        version=old.version + 1 if old else 1,
        acquired_at=draft.time,
        expires_at=times.stamp(draft.now + ttl),
        isolated=True,
    )
    draft.add(replace(lease, reserved_slots=slots, reserved_usd=usd, turn_key=turn_id))
    draft.say(f"Lease the planning turn to {lease.owner}", lease.goal_id)


def no_base(repo: Repo, goal_id: str) -> str | None:
    """Why there is nothing for the work to start from, if so."""
    if (base := work.base(repo, goal_id)) is None:
        return "the repository has no commit to build on; make one"
    if base == repo.ref(STATE_REF):
        return "the state branch is checked out; `git switch` to the branch that the work should start from"
    return None


def immovable(repo: Repo, goal_id: str) -> str | None:
    """Why the work branch cannot be made or moved, if it cannot."""
    ref, name = work.ref(goal_id), work.branch(goal_id)
    if checkouts(repo, ref):
        return f"{name} is checked out, and is never moved under a checkout; `git switch` away"
    for other in () if repo.ref(ref) else repo.refs(ref.rpartition("/")[0]):
        if ref.startswith(f"{other}/") or other.startswith(f"{ref}/"):
            other = other.removeprefix("refs/heads/")
            return f"git cannot have both {other} and {name}; rename it with `git branch -m {other} NEW`"
    return None


def _clear_dead_turns(draft: Draft, goal: Goal) -> None:
    """An agent takes one turn at a time in a clone, so its own reservation is a crashed turn's."""
    for lease in draft.state.leases(goal.goal_id).values():
        ours = ownership.is_ours(draft, lease)
        if lease.turn_key and not lease.released and (ours or not lease.live(draft.lease_time)):
            ownership.end_lease(draft, lease)
            todo = draft.state.todo(goal.goal_id, lease.todo_id)
            if todo and todo.claimed_by == lease.owner and not ours:
                ownership.assign(draft, todo, None)
            draft.say(f"End the lease of {lease.owner}'s unfinished turn", goal.goal_id)


def _ask(draft: Draft, goal: Goal, options: Planning) -> Decision:
    """Should-run, once a deferred todo whose time has come is open again. That needs no host."""
    capabilities = options.available_capabilities
    while (decision := should_run(draft, capabilities))["effective_action"] == "resume_deferred":
        todo = verdict(Eligibility(draft, goal, options.available_capabilities), draft.actor.agent_id).todo
        assert todo is not None
        try:
            lifecycle.reopen(draft, todo)
        except Refused:  # only an operator may
            return {**decision, "should_run": False, "state": "operator_gate"}
    return decision


def _signed_off(context: Context, repo: Repo, found: Plan, options: Planning) -> Plan | None:
    """Approved work lands first. That calls no host, so it takes a slot and no money."""
    if found.state not in ("eligible", "throttled") or ledger.free_slots(found.decision["quota"]) < 1:
        return None
    facts, agent = Eligibility(context, found.goal, options.available_capabilities), context.actor.agent_id
    for todo in facts.lane(agent):
        if todo.rulings and not facts.work_hold(todo, agent):
            run, turn = next(turns_on(context, todo), (None, None))
            here = repo.ref(work.kept(todo.goal_id, todo.todo_id))  # or it was discarded, or is elsewhere
            if turn and signed_off(todo, turn) and turn.get("kept") == here:
                reason = f"{todo.todo_id} was signed off"
                return Plan(
                    "ready_for_host", "eligible", "sign_off", reason, found.goal, found.decision, todo, run
                )
    return None


def _routed(context: Context, found: Plan) -> Plan:
    todo, action = found.todo, ACTIONS[found.decision["effective_action"]]
    if todo is None:
        return found._replace(route="replan_required", action=action)
    last = next((run for run, _ in turns_on(context, todo)), None)
    found = found._replace(route="ready_for_host", action=action, previous=last)
    if action == "look" and todo.probe:
        return found._replace(action="probe")
    if last is None or last.turn is None:
        return found
    failed = last.turn.get("strikes") and last.classification not in ("wait", "validated_progress")
    if failed or last.classification == "repair_required":
        route = "replan_required" if last.classification == "replan_required" else "repair_required"
        return found._replace(route=route, reason=last.turn.get("reason") or last.summary or found.reason)
    return found


def _obstacle(repo: Repo, found: Plan) -> str | None:
    """What would waste the turn, found before anything is spent."""
    goal, todo = found.goal, found.todo
    needed = () if todo is None else todo.commands() if todo.cadence else ownership.validators(goal, todo)
    if unknown := trust.untrusted(repo, needed):
        return f"`{clip(unknown[0], 80)}` is not trusted in this clone; an operator can run `loopx trust`"
    lands = todo is not None and not todo.cadence
    return no_base(repo, goal.goal_id) or (immovable(repo, goal.goal_id) if lands else None)
