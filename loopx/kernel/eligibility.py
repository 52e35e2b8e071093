"""Whether an agent may run a todo now, and if not, why. Every command that needs to know asks here.

A *hold* is a reason why work may not run. An agent's *lane* is the open todos that could be offered to it:
its own claims, then the unclaimed ones.
"""

from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from loopx.errors import ConflictError, LoopxError, Refused
from loopx.kernel import costs, ledger
from loopx.kernel.context import Context
from loopx.kernel.family import Family, goal_outline, last_landed
from loopx.model import layout, scopes, times
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.todo import Lease, Todo, waits_for
from loopx.model.values import clip

if TYPE_CHECKING:
    from loopx.model.submission import Submission

ASSUMED_CAPABILITIES = ("shell", "filesystem", "filesystem_read", "filesystem_write")
# An unreadable file in one of these could be holding any work.
GUARDING_FOLDERS = (layout.GATES, layout.LEASES, layout.RESERVATIONS, layout.SUBMISSIONS, layout.SPEND)
# The next step for each kind of hold.
HINTS = {
    "paused": "An operator can run `loopx goal resume`, or raise --quota-compute.",
    "blocked_health": "Run `loopx check`.",
    "gate": "An operator decides it; see `loopx gate list`.",
    "children": "Finish, cancel or defer them first. `loopx todo list --parent ID` lists them.",
    "throttled": "Wait for the window to move on, or ask an operator for more quota.",
    "capability": "Add --available-capability if you have it.",
    "submitted": "See `loopx work list`.",
    "published": "To have it changed: loopx work revise ID --comment TEXT",
    "conflict": "See `loopx conflict list`.",
}


class Hold(NamedTuple):
    """Why work may not run. `ref` is the id of the gate, todo, agent or conflict that it waits for."""

    code: str
    reason: str
    ref: str | None = None

    def error(self, todo: Todo) -> LoopxError:
        """The error for someone who tries to run the todo anyway."""
        message = f"Cannot run {todo.todo_id}: {self.reason}."
        hint = HINTS.get(self.code, "Take other work: loopx todo claim --next")
        if self.code in ("claimed", "lease_overlap", "conflict"):
            return ConflictError(self.code, message, hint)
        return Refused(self.code, message, hint)


class Eligibility:
    """The holds on one goal at one moment. Results are cached, so make a new one after a change.

    A rule that reads the clock must also be added to `next_change.py`.
    """

    def __init__(self, context: Context, goal: Goal, capabilities: Collection[str] = ()) -> None:
        self.context = context
        self.state = context.state
        self.goal = goal
        stored_capabilities = goal.settings_of(context.actor.agent_id).get("capabilities", ())
        self.capabilities = {*capabilities, *stored_capabilities, *ASSUMED_CAPABILITIES}
        self.folder_stats = self.state.folder_stats(goal.goal_id)
        self.gates = self.state.gates(goal.goal_id)
        self.leases = self.state.leases(goal.goal_id)
        self.submissions = self.state.submissions(goal.goal_id)
        self._loaded_statuses: dict[str, str] = {}

        # Where several gates hold the same thing, the oldest is the one reported.
        self._gate_by_todo: dict[str, Gate] = {}
        self._gate_by_agent: dict[str, Gate] = {}
        for gate in reversed(self.gates):
            self._gate_by_todo.update(dict.fromkeys(gate.blocks, gate))
            self._gate_by_agent.update(dict.fromkeys(gate.blocks_agents, gate))
        self._ungated_agents = set(goal.agents).difference(self._gate_by_agent)
        # A conflict over the goal itself is under None.
        self._conflict_by_todo = {
            conflict.todo_id: conflict
            for conflict in self.state.conflicts()
            if conflict.goal == goal.goal_id and conflict.holds_work
        }

    def hold(self, todo: Todo, agent: str | None = None) -> Hold | None:
        """Why the agent may not run the todo, or None if it may.

        With no agent, the question is asked for the todo's claimer, or for any agent if it is unclaimed.
        """
        return self.goal_hold or self.work_hold(todo, agent) or self.quota_hold_for(agent or todo.claimed_by)

    def work_hold(self, todo: Todo, agent: str | None = None) -> Hold | None:
        """Like `hold`, but without the holds on the whole goal and its quota."""
        if agent:
            hold = self._claim_hold(todo, agent)
            if hold:
                return hold
        else:
            agent = todo.claimed_by
        hold = self._todo_hold(todo) or self._family_hold(todo, agent) or self._agent_hold(todo, agent)
        if hold is None and todo.todo_id in self.submissions:
            return self._submission_hold(todo)
        return hold

    def _submission_hold(self, todo: Todo) -> Hold | None:
        submission = self.submissions[todo.todo_id]
        if not has_waiting_work(self.context, todo):
            return None
        if submission.status == "published":
            return Hold("published", "it waits for its pull request to merge", todo.todo_id)
        elsewhere = awaited_run(self.context, submission)
        if elsewhere:
            return Hold("submitted", f"its work {elsewhere}", todo.todo_id)
        if submission.status == "held":
            return Hold("submitted", _with_detail("its work is held", submission.reason), todo.todo_id)
        if submission.status == "in_review":
            return Hold("submitted", "its work is in review", todo.todo_id)
        where = "the landing queue"
        if submission.clone != self.context.actor.clone:
            where += " of another clone"
        return Hold("submitted", f"its work is in {where}", todo.todo_id)

    def select(self, agent: str | None) -> Todo | None:
        """The first todo in the agent's lane with no `work_hold`."""
        if agent in self._gate_by_agent:
            return None
        for todo in self.lane(agent):
            if not self.work_hold(todo, agent):
                return todo
        return None

    # The goal's todos.

    def lane(self, agent: str | None) -> list[Todo]:
        """The agent's claims and then the unclaimed todos, except that todos which preempt come first."""
        lane: list[Todo] = []
        if agent:
            lane += self._by_claimer.get(agent, ())
        lane += self._by_claimer.get(None, ())
        if self._any_preempts:
            lane.sort(key=lambda todo: not todo.preempts)
        return lane

    @cached_property
    def unordered(self) -> list[Todo]:
        """The todos that are not closed. With thousands, this is quicker to go through than `todos`."""
        todos = self.state.todos(self.goal.goal_id)
        self._loaded_statuses = {todo.todo_id: todo.status for todo in todos}
        return todos

    @cached_property
    def todos(self) -> list[Todo]:
        """The todos that are not closed, most urgent first."""
        return sorted(self.unordered, key=lambda todo: todo.order)

    @cached_property
    def _any_preempts(self) -> bool:
        return any(todo.preempts for todo in self.unordered)

    @cached_property
    def _by_claimer(self) -> dict[str | None, list[Todo]]:
        by_claimer: dict[str | None, list[Todo]] = {}
        for todo in self.todos:
            by_claimer.setdefault(todo.claimed_by, []).append(todo)
        return by_claimer

    # Holds on the whole goal.

    @cached_property
    def goal_hold(self) -> Hold | None:
        """Why none of the goal's work may run, quota aside."""
        goal = self.goal
        if goal.status in ("completed", "archived"):
            return Hold("terminal", f"the goal is {goal.status}")
        if goal.status == "paused" or goal.quota_compute == 0:
            return Hold("paused", _with_detail("the goal is paused", goal.reason))
        if self.state.fault:
            return Hold("blocked_health", self.state.fault)
        for path, _, _ in self.folder_stats["unreadable"]:
            if layout.section_of(path) in GUARDING_FOLDERS:
                return Hold("blocked_health", f"{path} is unreadable, and might be holding any of the work")
        conflict = self._conflict_by_todo.get(None)
        if conflict:
            return Hold("blocked_health", f"two clones disagree on {conflict.field}", conflict.conflict_id)
        for gate in self.gates:
            if gate.goal_wide:
                return _hold_for(gate)
        return None

    @cached_property
    def usage(self) -> ledger.Usage:
        return ledger.usage(self.state, self.goal, self.context.now)

    @cached_property
    def quota_hold(self) -> Hold | None:
        """The hold on paid turns, when the goal's money or its slots are gone."""
        shortfall = costs.shortfall(self.usage, 0)
        if shortfall:
            return Hold("throttled", shortfall)
        return self._slots_hold

    def quota_hold_for(self, agent: str | None) -> Hold | None:
        """Like `quota_hold`, except that an agent whose turns are free needs only a slot."""
        if self.quota_hold and agent in self._free_agents:
            return self._slots_hold
        return self.quota_hold

    @cached_property
    def _free_agents(self) -> set[str]:
        return costs.free_agents(self.state, self.goal, self.context.now)

    @cached_property
    def _slots_hold(self) -> Hold | None:
        usage = self.usage
        if ledger.free_slots(usage) > 0:
            return None
        how = "used"
        if usage["spent_slots"] < usage["allowed_slots"]:
            how = "used or reserved"
        return Hold("throttled", f"all {usage['allowed_slots']} slots of this {usage['window']} are {how}")

    def money_hold(self, agent: str | None) -> Hold | None:
        """The hold on starting a paid turn when some money is left, but less than turns have been costing."""
        cap = self.goal.settings_of(agent).get("turn_usd")
        if self.goal.quota_usd is None or cap == 0:
            return None
        likely = costs.likely_turn_usd(self.state, self.goal, agent, only_over_cap=cap is not None)
        shortfall = costs.shortfall(self.usage, max(cap or 0, likely))
        if shortfall:
            return Hold("throttled", shortfall)
        return None

    # Gates.

    def lane_hold(self, agent: str | None) -> Hold | None:
        """The hold of a gate on the agent itself, which stops its whole lane."""
        if agent in self._gate_by_agent:
            return _hold_for(self._gate_by_agent[agent])
        return None

    def gate_hold(self, todo: Todo, agent: str | None) -> Hold | None:
        """The hold of any gate on the goal, the todo or the agent, whatever other holds there are."""
        for gate in self.gates:
            if gate.goal_wide or gate.covers(todo):
                return _hold_for(gate)
        return self.lane_hold(agent)

    def held_by(self, gate: Gate) -> list[Todo]:
        """The open todos that a gate names: by id, by decision scope or through their claimer."""
        return [todo for todo in self.todos if gate.covers(todo) or todo.claimed_by in gate.blocks_agents]

    # Parents and optional work.

    @cached_property
    def family(self) -> Family:
        outline = goal_outline(self.state, self.goal.goal_id)
        return Family(outline, lambda: self.unordered, self._replacement)

    def _replacement(self, todo_id: str) -> str:
        replacement_id, _ = self.outcome(todo_id)
        return replacement_id

    @cached_property
    def _parent_ids(self) -> set[str]:
        return set(self.folder_stats["parents"])

    @cached_property
    def unasked(self) -> set[str]:
        """The ids of the optional work that nobody has asked for."""
        if not self.folder_stats["optional_count"]:
            return set()
        return self.family.unasked

    def children_hold(self, todo: Todo) -> Hold | None:
        """The hold on a parent that waits for children. `Family.awaited` says for which."""
        if todo.todo_id not in self._parent_ids:
            return None  # checked first, so that a todo with no children never loads the family
        awaited = self.family.awaited.get(todo.todo_id)
        if not awaited:
            return None
        first = min(awaited, key=self._places.__getitem__)
        if len(awaited) == 1:
            return Hold("children", f"it waits for its child {first}", first)
        return Hold("children", f"it waits for {len(awaited):,} children, first {first}", first)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {todo.todo_id: place for place, todo in enumerate(self.todos)}

    def _family_hold(self, todo: Todo, agent: str | None) -> Hold | None:
        if not todo.claimed_by and todo.todo_id in self.unasked:
            return Hold("optional", "it is optional, and is done only if someone claims it by its id")
        hold = self.children_hold(todo)
        if hold and self._can_delegate(todo, agent):
            return None
        return hold

    def _can_delegate(self, parent: Todo, agent: str | None) -> bool:
        """Whether a turn on the parent could hand one of its parts to a child agent."""
        if not self.goal.delegates or parent.awaiting_validation:
            return False
        domains = set(self.goal.allowed_domains)
        for child_id in self.family.awaited[parent.todo_id]:
            child = self.family.todos[child_id]
            if domains and domains.isdisjoint((child.action_kind, *child.labels)):
                continue
            if child.claimed_by not in (None, agent) or child.awaiting_validation:
                continue
            if not (self.children_hold(child) or self._todo_hold(child) or self._agent_hold(child, agent)):
                return True
        return False

    # Holds on one todo, whoever runs it.

    def waiting_hold(self, todo: Todo) -> Hold | None:
        """What the todo waits for, apart from its children: a status, a person, a gate or other work."""
        if todo.status != "open":
            return self._status_hold(todo)
        if todo.role == "user":
            return Hold("user_todo", "it is for a person")
        if todo.todo_id in self._conflict_by_todo:
            conflict = self._conflict_by_todo[todo.todo_id]
            return Hold("conflict", f"two clones disagree on its {conflict.field}", conflict.conflict_id)
        if todo.todo_id in self._gate_by_todo:
            return _hold_for(self._gate_by_todo[todo.todo_id])
        if todo.decision_scopes:
            for gate in self.gates:
                if gate.covers(todo):
                    return _hold_for(gate)
        if todo.depends_on:
            hold = self.dependency_hold(todo)
            if hold:
                return hold
        if todo.resume_when and not self.resumable(todo):
            return self.dead_hold(todo) or Hold("resume_when", f"it waits for {todo.resume_when}")
        return None

    def _todo_hold(self, todo: Todo) -> Hold | None:
        hold = self.waiting_hold(todo)
        if hold:
            return hold
        if todo.cadence and todo.next_due_at and todo.next_due_at > self.context.time:
            return Hold("monitor", f"its next look is due at {todo.next_due_at[:19]}Z")
        if todo.required_capabilities and not self.capabilities.issuperset(todo.required_capabilities):
            lacking = sorted(set(todo.required_capabilities) - self.capabilities)
            return Hold("capability", f"it needs the capability {', '.join(lacking)}")
        if todo.write_scopes and scopes.outside(self.goal.write_scopes, todo.write_scopes):
            return Hold("write_scope", "its write scope reaches outside the goal's")
        return None

    def _status_hold(self, todo: Todo) -> Hold:
        if todo.status == "deferred" and todo.resume_when and self.resumable(todo):
            return Hold("deferred_ready", f"it is deferred, and {todo.resume_when} now holds; reopen it")
        detail = todo.reason
        if not detail and todo.resume_when:
            detail = f"until {todo.resume_when}"
        return Hold(todo.status, _with_detail(f"it is {todo.status}", detail))

    def dependency_hold(self, todo: Todo) -> Hold | None:
        """The hold of the first dependency that is not done, or whose commit this clone lacks."""
        for needed in todo.depends_on:
            final_id, status = self.outcome(needed)
            if status in ("cancelled", None):
                dead = self.dead_hold(todo)
                if dead:
                    return dead
            if status != "done":
                return Hold("dependency", f"it waits for {needed}", needed)
            landed_id = last_landed(self.state, todo.goal_id, final_id)
            commit = self.state.commit_of(todo.goal_id, landed_id)
            if commit and not self.context.has_work(todo.goal_id, commit, landed_id):
                reason = f"it needs commit {commit[:12]} of {landed_id}; `loopx work update` may bring it"
                return Hold("missing_work", reason, landed_id)
        return None

    def dead_hold(self, todo: Todo) -> Hold | None:
        """The hold of a wait that will never end, because its todo is cancelled or missing."""
        for needed in waits_for(todo):
            final_id, status = self.outcome(needed)
            if status == "cancelled" or (status is None and self.is_missing(final_id)):
                reason = f"it depends on {needed}, which is {status or 'missing'}"
                return Hold("dead_dependency", reason, needed)
        return None

    def is_missing(self, todo_id: str) -> bool:
        """Whether no file holds the todo. An unreadable file counts as there, since it can be repaired."""
        unreadable_ids = (layout.stem(path) for path, _, _ in self.folder_stats["unreadable"])
        return self.state.status_of(self.goal.goal_id, todo_id) is None and todo_id not in unreadable_ids

    def outcome(self, todo_id: str) -> tuple[str, str | None]:
        """The id and status of a todo, or of whatever superseded it."""
        if todo_id in self._loaded_statuses:
            return todo_id, self._loaded_statuses[todo_id]
        return self.state.outcome(self.goal.goal_id, todo_id)

    def resumable(self, todo: Todo) -> bool:
        """Whether the todo's `resume_when` condition is true."""
        kind, _, subject = (todo.resume_when or "").partition(":")
        if kind == "todo_done":
            _, status = self.outcome(subject)
            return status == "done"
        if kind == "resume_at":
            return subject <= self.context.time
        if kind == "capacity_available" and subject in self.capabilities:
            return True
        if kind == "monitor_changed":
            return self._monitor_changed_at(subject) > (todo.waiting_since or "")
        if kind == "observed":
            return self.state.observed(todo.goal_id, subject)
        return self.state.observed(todo.goal_id, f"{kind}:{subject}")

    def _monitor_changed_at(self, monitor_id: str) -> str:
        """When a monitor last saw a change. Empty if it never has, or is missing or unreadable."""
        if self.state.status_of(self.goal.goal_id, monitor_id) is None:
            return ""
        monitor = self.state.todo(self.goal.goal_id, monitor_id)
        if monitor is None:
            return ""
        return monitor.result_changed_at or ""

    # Holds that depend on the agent.

    def _claim_hold(self, todo: Todo, agent: str) -> Hold | None:
        if todo.claimed_by not in (None, agent) and not todo.closed:
            return Hold("claimed", f"it is claimed by {todo.claimed_by}", todo.claimed_by)
        lease = self.leases.get(todo.todo_id)
        actor = self.context.actor
        # Only the acting agent is known to be in this clone.
        if lease is None or agent != actor.agent_id or agent != lease.owner:
            return None
        if lease.clone not in (None, actor.clone) and lease.live(self.context.lease_time):
            return Hold("claimed", f"it is leased to {agent} in another clone", agent)
        return None

    def _agent_hold(self, todo: Todo, agent: str | None) -> Hold | None:
        if agent is None:
            restricted = todo.excluded_agents or self._gate_by_agent
            if restricted and self._ungated_agents.issubset(todo.excluded_agents):
                return self._no_agent_hold(todo)
        elif agent in todo.excluded_agents:
            return Hold("excluded", f"{agent} is excluded from it", agent)
        elif agent not in self.goal.agents:
            return Hold("unregistered", f"its claimer {agent} is not registered", agent)
        elif agent in self._gate_by_agent:
            return self.lane_hold(agent)
        if todo.write_scopes and scopes.included(todo.write_scopes):
            return self._overlap_hold(todo, agent)
        return None

    def _no_agent_hold(self, todo: Todo) -> Hold:
        """The hold on a todo for which every agent is either excluded or gated."""
        for agent, gate in self._gate_by_agent.items():
            if agent not in todo.excluded_agents:
                return _hold_for(gate)
        return Hold("excluded", "every agent is excluded")

    def _overlap_hold(self, todo: Todo, agent: str | None) -> Hold | None:
        wanted = scopes.narrowed(self.goal.write_scopes, todo.write_scopes)
        for lease in self._locking_leases:
            is_rival = lease.owner != agent and lease.todo_id != todo.todo_id
            if is_rival and scopes.overlap(lease.write_scopes, wanted):
                return Hold("lease_overlap", f"{lease.owner} has leased the same files", lease.todo_id)
        return None

    @cached_property
    def _locking_leases(self) -> list[Lease]:
        now = self.context.lease_time
        return [lease for lease in self.leases.values() if lease.locks_files and lease.live(now)]

    def stale_claim(self, todo: Todo) -> bool:
        """See `is_stale`."""
        return is_stale(self.context, self.goal, todo, self.leases.get(todo.todo_id))


def has_waiting_work(context: Context, todo: Todo) -> bool:
    """Whether the todo's claimer has submitted work that may still land."""
    submission = context.state.open_submission(todo.goal_id, todo.todo_id)
    if submission and submission.status == "published":
        return todo.own_pr
    if submission is None or not submission.waiting or submission.agent_id != todo.claimed_by:
        return False
    if submission.clone == context.actor.clone:
        return True
    was_claimed_anew = (todo.claimed_at or "") > submission.submitted_at
    return not was_claimed_anew and context.lease_time < submission.expires_at


def is_approved(context: Context, submission: "Submission") -> bool:
    """Whether held work has its approval, which the queue of its clone has yet to act on."""
    if submission.status != "held" or submission.gate_id is None or submission.red_base:
        return False
    gate = context.state.gate(submission.goal_id, submission.gate_id)
    return gate is not None and gate.status == "approved"


def awaited_run(context: Context, submission: "Submission") -> str | None:
    """What to say of approved work that only another clone can land. Its `reason` is out of date."""
    if submission.clone == context.actor.clone or not is_approved(context, submission):
        return None
    return f"is approved, and waits for `loopx run` in {submission.person or submission.agent_id}'s clone"


def is_stale(context: Context, goal: Goal, todo: Todo, lease: Lease | None) -> bool:
    """Whether the todo's claimer seems gone: its lease expired, it was removed, or it has long been idle."""
    if not todo.claimed_by or todo.closed or has_waiting_work(context, todo):
        return False
    if lease and not lease.released and lease.owner == todo.claimed_by:
        return not lease.live(context.lease_time)
    if todo.claimed_by not in goal.agents:
        return True
    last_active = max(todo.claimed_at or "", todo.updated_at or "", todo.next_due_at or "")
    if todo.status != "open" or not last_active:
        return False
    return last_active < times.stamp(context.now - times.span(goal.claim_stale_after))


def _hold_for(gate: Gate) -> Hold:
    if gate.status == "rejected":
        reason = f"gate {gate.gate_id} was rejected: {clip(gate.reason or gate.question)}"
    else:
        reason = f"it waits for gate {gate.gate_id}: {clip(gate.question)}"
    return Hold("gate", reason, gate.gate_id)


def _with_detail(reason: str, detail: str | None) -> str:
    if detail:
        return f"{reason}: {clip(detail)}"
    return reason
