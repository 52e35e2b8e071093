"""May this agent run this todo now, and if not, why? Every door asks here."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from loopx.errors import ConflictError, LoopxError, Refused
from loopx.kernel import ledger
from loopx.kernel.context import Context
from loopx.kernel.family import Family, last_landed
from loopx.model import layout, scopes, times
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.todo import Lease, Todo, waits_for
from loopx.model.values import clip

ASSUMED_CAPABILITIES = ("shell", "filesystem", "filesystem_read", "filesystem_write")
GUARDING_FOLDERS = ("gates", "leases", "spend")  # an unreadable file here could be holding any work
HINTS = {
    "paused": "An operator can run `loopx goal resume`, or raise --quota-compute.",
    "blocked_health": "Run `loopx check`.",
    "gate": "An operator decides it; see `loopx gate list`.",
    "children": "Finish, cancel or defer them first. `loopx todo list --parent ID` lists them.",
    "throttled": "Wait for the window to move on, or ask an operator for more quota.",
    "capability": "Add --available-capability if you have it.",
    "conflict": "See `loopx conflict list`.",
}


class Hold(NamedTuple):
    """Why work may not run. `ref` is the gate, todo or agent that it waits for."""

    code: str
    reason: str
    ref: str | None = None

    def error(self, todo: Todo) -> LoopxError:
        kind = ConflictError if self.code in ("claimed", "lease_overlap", "conflict") else Refused
        hint = HINTS.get(self.code, "Take other work: loopx todo claim --next")
        return kind(self.code, f"Cannot run {todo.todo_id}: {self.reason}.", hint)


class Eligibility:
    """One goal at one moment. Each part is worked out once, so many lanes cost little more than one.

    A rule that reads the clock also belongs in `next_change.py`.
    """

    def __init__(self, context: Context, goal: Goal, capabilities: Collection[str] = ()) -> None:
        self.context = context
        self.state = context.state
        self.goal = goal
        self.capabilities = {*capabilities, *ASSUMED_CAPABILITIES}
        self.folder_stats = self.state.folder_stats(goal.goal_id)
        self.gates = self.state.gates(goal.goal_id)
        self.leases = self.state.leases(goal.goal_id)
        self._open: dict[str, str] = {}  # statuses, once every open todo has been loaded anyway
        self._by_todo = {each: gate for gate in reversed(self.gates) for each in gate.blocks}
        self._by_agent = {each: gate for gate in reversed(self.gates) for each in gate.blocks_agents}
        self._free_agents = {agent for agent in goal.agents if agent not in self._by_agent}
        self._clashes = {
            c.todo_id: c for c in self.state.conflicts() if c.goal == goal.goal_id and c.holds_work
        }

    def hold(self, todo: Todo, agent: str | None = None) -> Hold | None:
        """None means runnable. With no agent: by its claimer, or by any agent if it is unclaimed."""
        return self.goal_hold or self.work_hold(todo, agent) or self.quota_hold

    def work_hold(self, todo: Todo, agent: str | None = None) -> Hold | None:
        """The part of `hold` that depends on the todo."""
        if agent and todo.claimed_by not in (None, agent) and not todo.closed:
            return Hold("claimed", f"it is claimed by {todo.claimed_by}", todo.claimed_by)
        if agent and agent == self.context.actor.agent_id and (lease := self.leases.get(todo.todo_id)):
            elsewhere = lease.owner == agent and lease.clone not in (None, self.context.actor.clone)
            if elsewhere and lease.live(self.context.lease_time):
                return Hold("claimed", f"it is leased to {agent} in another clone", agent)
        agent = agent or todo.claimed_by
        return self._todo_hold(todo) or self._family_hold(todo, agent) or self._agent_hold(todo, agent)

    def select(self, agent: str | None) -> Todo | None:
        """What to offer: the agent's own claims, then unclaimed work, and never a peer's claim.

        It looks at the work alone; `goal_hold` and `quota_hold` say whether anything may run.
        """
        if agent in self._by_agent:
            return None
        return next((todo for todo in self.lane(agent) if not self.work_hold(todo, agent)), None)

    def lane(self, agent: str | None) -> list[Todo]:
        """The open todos that could be offered to an agent, in the order they would be."""
        lane = [*(self._by_claimer.get(agent, ()) if agent else ()), *self._by_claimer.get(None, ())]
        return sorted(lane, key=lambda todo: not todo.preempts) if self._any_preempts else lane

    @cached_property
    def _any_preempts(self) -> bool:
        return any(todo.preempts for todo in self.unordered)

    @cached_property
    def unordered(self) -> list[Todo]:
        """Everything that is not closed, as it lies in memory, which is the quicker way through thousands."""
        todos = self.state.todos(self.goal.goal_id)
        self._open = {todo.todo_id: todo.status for todo in todos}
        return todos

    @cached_property
    def todos(self) -> list[Todo]:
        """The same, most urgent first."""
        return sorted(self.unordered, key=lambda todo: todo.order)

    @cached_property
    def _by_claimer(self) -> dict[str | None, list[Todo]]:
        lanes: dict[str | None, list[Todo]] = {}
        for todo in self.todos:
            lanes.setdefault(todo.claimed_by, []).append(todo)
        return lanes

    @cached_property
    def usage(self) -> ledger.Usage:
        return ledger.usage(self.state, self.goal, self.context.now)

    @cached_property
    def goal_hold(self) -> Hold | None:
        goal = self.goal
        if goal.status in ("completed", "archived"):
            return Hold("terminal", f"the goal is {goal.status}")
        if goal.status == "paused" or goal.quota_compute == 0:
            return Hold("paused", "the goal is paused" + (f": {clip(goal.reason)}" if goal.reason else ""))
        if self.state.fault:
            return Hold("blocked_health", self.state.fault)
        for path, _, _ in self.folder_stats["unreadable"]:
            if path.split("/")[2] in GUARDING_FOLDERS:
                return Hold("blocked_health", f"{path} is unreadable, and might be holding any of the work")
        if clash := self._clashes.get(None):
            return Hold("blocked_health", f"two clones disagree on {clash.field}", clash.conflict_id)
        return next((_gate_hold(gate) for gate in self.gates if gate.goal_wide), None)

    @cached_property
    def quota_hold(self) -> Hold | None:
        used = self.usage
        if ledger.free_slots(used) <= 0:
            return Hold("throttled", f"all {used['allowed_slots']} slots of this {used['window']} are used")
        if (free := ledger.free_usd(used)) is not None and free <= 0:
            return Hold("throttled", f"the ${used['allowed_usd']:,.2f} of this {used['window']} is used")
        return None

    def lane_hold(self, agent: str | None) -> Hold | None:
        """The gate that holds everything an agent might do."""
        return _gate_hold(self._by_agent[agent]) if agent and agent in self._by_agent else None

    def gate_hold(self, todo: Todo, agent: str | None) -> Hold | None:
        """Any gate that stands between this agent and this todo, whatever else does."""
        found = (gate for gate in self.gates if gate.goal_wide or gate.covers(todo))
        return next(map(_gate_hold, found), None) or self.lane_hold(agent)

    def held_by(self, gate: Gate) -> list[Todo]:
        """The todos that a gate names: by id, by decision scope or through their claimer."""
        return [todo for todo in self.todos if gate.covers(todo) or todo.claimed_by in gate.blocks_agents]

    @cached_property
    def family(self) -> Family:
        return Family(self.unordered, lambda todo_id: self.outcome(todo_id)[0])

    @cached_property
    def _parent_ids(self) -> set[str]:
        """From the census, so that asking about a todo with no children loads no other todo."""
        return set(self.folder_stats["parents"])

    @cached_property
    def unasked(self) -> set[str]:
        """The ids of the optional work that nobody has asked for."""
        if not self.folder_stats["optional_count"]:
            return set()
        return self.family.unasked

    def children_hold(self, todo: Todo) -> Hold | None:
        """A parent waits for its open children. `Family.awaited` says for which."""
        if todo.todo_id not in self._parent_ids:
            return None
        awaited = self.family.awaited.get(todo.todo_id)
        if not awaited:
            return None
        first = min(awaited, key=lambda child: self.family.todos[child].order)
        if len(awaited) == 1:
            return Hold("children", f"it waits for its child {first}", first)
        return Hold("children", f"it waits for {len(awaited):,} children, first {first}", first)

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

    def waiting_hold(self, todo: Todo) -> Hold | None:
        """What keeps a todo from being done whoever does it, apart from its children."""
        if todo.status != "open":
            return self._status_hold(todo)
        if todo.role == "user":
            return Hold("user_todo", "it is for a person")
        if clash := self._clashes.get(todo.todo_id):
            return Hold("conflict", f"two clones disagree on its {clash.field}", clash.conflict_id)
        if gate := self._by_todo.get(todo.todo_id):
            return _gate_hold(gate)
        if todo.decision_scopes and (gate := next((g for g in self.gates if g.covers(todo)), None)):
            return _gate_hold(gate)
        if todo.depends_on and (hold := self.dependency_hold(todo)):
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
        if todo.required_capabilities and (lacking := {*todo.required_capabilities} - self.capabilities):
            return Hold("capability", f"it needs the capability {', '.join(sorted(lacking))}")
        if todo.write_scopes and scopes.outside(self.goal.write_scopes, todo.write_scopes):
            return Hold("write_scope", "its write scope reaches outside the goal's")
        return None

    def _status_hold(self, todo: Todo) -> Hold:
        if todo.status == "deferred" and todo.resume_when and self.resumable(todo):
            return Hold("deferred_ready", f"it is deferred, and {todo.resume_when} now holds; reopen it")
        why = todo.reason or (todo.resume_when and f"until {todo.resume_when}")
        return Hold(todo.status, f"it is {todo.status}" + (f": {clip(why)}" if why else ""))

    def _agent_hold(self, todo: Todo, agent: str | None) -> Hold | None:
        if agent is None:
            if (todo.excluded_agents or self._by_agent) and self._free_agents <= {*todo.excluded_agents}:
                gated = (each for each in self._by_agent if each not in todo.excluded_agents)
                return self.lane_hold(next(gated, None)) or Hold("excluded", "every agent is excluded")
        elif agent in todo.excluded_agents:
            return Hold("excluded", f"{agent} is excluded from it", agent)
        elif agent not in self.goal.agents:
            return Hold("unregistered", f"its claimer {agent} is not registered", agent)
        elif hold := self.lane_hold(agent):
            return hold
        if todo.write_scopes and scopes.included(todo.write_scopes):
            wanted = scopes.narrowed(self.goal.write_scopes, todo.write_scopes)
            for lease in self._locking_leases:
                other = lease.owner != agent and lease.todo_id != todo.todo_id
                if other and scopes.overlap(lease.write_scopes, wanted):
                    return Hold("lease_overlap", f"{lease.owner} has leased the same files", lease.todo_id)
        return None

    @cached_property
    def _locking_leases(self) -> list[Lease]:
        return [
            each for each in self.leases.values() if each.locks_files and each.live(self.context.lease_time)
        ]

    def dependency_hold(self, todo: Todo) -> Hold | None:
        """Only `done` releases a dependent. Work that was cancelled or lost was not done."""
        for needed in todo.depends_on:
            last, status = self.outcome(needed)
            if status != "done":
                dead = self.dead_hold(todo) if status in ("cancelled", None) else None
                return dead or Hold("dependency", f"it waits for {needed}", needed)
            last = last_landed(self.state, todo.goal_id, last)
            commit = self.state.commit_of(todo.goal_id, last)
            if commit and not self.context.has_work(todo.goal_id, commit, last):
                reason = f"it needs commit {commit[:12]} of {last}; `loopx work update` may bring it"
                return Hold("missing_work", reason, last)
        return None

    def dead_hold(self, todo: Todo) -> Hold | None:
        """A wait for a todo that will never be done."""
        for needed in waits_for(todo):
            last, status = self.outcome(needed)
            if status == "cancelled" or (status is None and self.is_missing(last)):
                return Hold(
                    "dead_dependency", f"it depends on {needed}, which is {status or 'missing'}", needed
                )
        return None

    def is_missing(self, todo_id: str) -> bool:
        """Whether no file holds the todo. An unreadable one is there, and waits to be repaired."""
        unreadable = (layout.stem(path) for path, _, _ in self.folder_stats["unreadable"])
        return self.state.status_of(self.goal.goal_id, todo_id) is None and todo_id not in unreadable

    def outcome(self, todo_id: str) -> tuple[str, str | None]:
        """The id and status of a todo, or of whatever replaced it."""
        if todo_id in self._open:
            return todo_id, self._open[todo_id]
        return self.state.outcome(self.goal.goal_id, todo_id)

    def resumable(self, todo: Todo) -> bool:
        kind, _, subject = (todo.resume_when or "").partition(":")
        if kind == "todo_done":
            return self.outcome(subject)[1] == "done"
        if kind == "resume_at":
            return subject <= self.context.time
        if kind == "capacity_available" and subject in self.capabilities:
            return True
        if kind == "monitor_changed":
            monitor = self.state.status_of(todo.goal_id, subject) and self.state.todo(todo.goal_id, subject)
            changed_at = monitor.result_changed_at if isinstance(monitor, Todo) else None
            return bool(changed_at and changed_at > (todo.waiting_since or ""))
        return self.state.observed(todo.goal_id, subject if kind == "observed" else f"{kind}:{subject}")

    def stale_claim(self, todo: Todo) -> bool:
        """Whether the claimer seems to be gone: its lease ran out, or it has long done nothing."""
        return is_stale(self.context, self.goal, todo, self.leases.get(todo.todo_id))


def is_stale(context: Context, goal: Goal, todo: Todo, lease: Lease | None) -> bool:
    if not todo.claimed_by or todo.closed:
        return False
    if lease and not lease.released and lease.owner == todo.claimed_by:
        return not lease.live(context.lease_time)
    active = max(todo.claimed_at or "", todo.updated_at or "", todo.next_due_at or "")
    idle = bool(active) and active < times.stamp(context.now - times.span(goal.claim_stale_after))
    return todo.claimed_by not in goal.agents or (idle and todo.status == "open")


def _gate_hold(gate: Gate) -> Hold:
    if gate.status == "rejected":
        return Hold(
            "gate", f"gate {gate.gate_id} was rejected: {clip(gate.reason or gate.question)}", gate.gate_id
        )
    return Hold("gate", f"it waits for gate {gate.gate_id}: {clip(gate.question)}", gate.gate_id)
