"""The context of a decision: which state, who is asking, when, and about which goal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

from loopx.errors import Refused, UsageError
from loopx.kernel.state import State
from loopx.kernel.tree import folders, record_at
from loopx.model import layout, times
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.record import Record
from loopx.model.todo import Todo

T = TypeVar("T", Todo, Gate)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Actor:
    """Who is acting. Under an agent host, a caller with no agent id is nobody in particular."""

    agent_id: str | None = None
    person: str = "operator"  # from git's identity
    host: str | None = None  # the variable that shows an agent host, if one is set
    as_operator: bool = False
    clone: str | None = None

    @property
    def operator(self) -> bool:
        return self.agent_id is None and (self.host is None or self.as_operator)

    @property
    def name(self) -> str:
        return self.agent_id or (self.person if self.operator else "unidentified-agent")

    def require_operator(self, act: str) -> None:
        if self.operator:
            return
        hint = "Ask the user to do it, for example through `loopx gate open`."
        if self.agent_id is None:
            hint = f"{self.host} shows an agent host. If you are the person in charge, add --as-operator."
        raise Refused("operator_only", f"Only an operator may {act}.", hint)


class Context:
    """`grace` is how long after its expiry a lease still counts, for clocks that disagree.

    `has_work` says, of a goal, a commit and its todo, whether this clone has that code to build on.
    """

    proposing = False

    def __init__(
        self,
        state: State,
        actor: Actor,
        now: datetime,
        goal_id: str | None = None,
        grace: timedelta = timedelta(0),
        has_work: Callable[[str, str, str], bool] = lambda *_: True,
    ) -> None:
        self.state = state
        self.actor = actor
        self.now = now
        self.goal_id = goal_id
        self.grace = grace
        self.has_work = has_work
        self.time = times.stamp(now)
        self.lease_time = times.stamp(now - grace)

    def goal(self, goal_id: str | None = None) -> Goal:
        """The goal in question. The acting agent, if any, must be registered with it."""
        goal_id = goal_id or self.goal_id or self._only_goal()
        goal = self.state.goal(goal_id)
        if goal is None:
            known = ", ".join(self.state.goal_ids()[:10]) or "none; see `loopx bootstrap --help`"
            raise Refused("goal_not_found", f"There is no goal {goal_id}.", f"Goals here: {known}.")
        if self.actor.agent_id:
            require_registered(goal, self.actor.agent_id)
        return goal

    def goals(self) -> list[Goal]:
        """For a list: the goal that was named, or else every goal in use that the agent belongs to."""
        if self.goal_id:
            return [self.goal()]
        goals = [goal for goal in self.state.goals() if goal.status != "archived"]
        if (agent := self.actor.agent_id) is None:
            return goals
        self.require_known_agent()
        return [goal for goal in goals if agent in goal.agents]

    def require_known_agent(self) -> None:
        """An unreadable goal might be the agent's, and it is reported as that."""
        agent, goals = self.actor.agent_id, self.state.goals()
        if agent and len(goals) == len(self.state.goal_ids()) and all(agent not in g.agents for g in goals):
            raise _unregistered(agent, "any goal")

    def agent(self) -> str:
        if self.actor.agent_id:
            return self.actor.agent_id
        raise UsageError("agent_required", "This needs an agent.", "Add --agent-id, or set LOOPX_AGENT_ID.")

    def todo(self, ref: str, goal_id: str | None = None) -> Todo:
        """A todo by its id, or by a prefix that only one has."""
        return self._resolve(Todo, self.state.todo, ref, goal_id)

    def gate(self, ref: str) -> Gate:
        return self._resolve(Gate, self.state.gate, ref, None)

    def record(self, ref: str) -> Record:
        """A goal, todo or gate by its id, or any record by its path on the branch."""
        for path in (ref, f"goals/{ref}/goal.yaml"):
            if found := record_at(self.state.tree, path):
                return found
        for find in (self.todo, self.gate):
            try:
                return find(ref)
            except Refused as error:
                if error.code not in ("todo_not_found", "gate_not_found"):
                    raise
        raise Refused("not_found", f"No goal, todo or gate is called {ref}.", "See `loopx status`.")

    def entry(self, ref: str, *tops: str) -> Record | None:
        """The newest run or spend whose id starts with `ref`, looking in those folders of each goal."""
        goal_ids = [self.goal().goal_id] if self.goal_id else self.state.goal_ids()
        for top in (f"goals/{goal_id}/{top}" for goal_id in goal_ids for top in tops):
            for folder in folders(self.state.tree, top):
                for name in self.state.tree.listing(folder)[0]:
                    if name.startswith(ref):
                        return record_at(self.state.tree, f"{folder}/{name}")
        return None

    def goal_holding(self, ref: str | None, top: str) -> Goal:
        """The goal in question, which the id of one of its runs or spends can name."""
        found = self.entry(ref, top) if ref else None
        return self.goal(layout.goal_of(found.path) if found else None)

    def _only_goal(self) -> str:
        readable = {goal.goal_id: goal.status for goal in self.state.goals()}
        ids = self.state.goal_ids()
        if not ids:
            hint = "Make one: loopx bootstrap --goal-id ID --objective TEXT"
            raise Refused("goal_not_found", "There is no goal yet.", hint)
        for wanted in (("active",), ("paused", "completed"), ("archived",)):
            if found := [each for each in ids if readable.get(each, "active") in wanted]:
                break
        if len(found) > 1:
            message = f"There are several goals: {', '.join(found[:10])}."
            raise UsageError("goal_required", message, "Add --goal-id, or set LOOPX_GOAL_ID.")
        return found[0]

    def _resolve(
        self, kind: type[T], get: Callable[[str, str], T | None], ref: str, goal_id: str | None
    ) -> T:
        noun = kind.__name__.lower()
        named = goal_id or self.goal_id
        goal_ids = [self.goal(named).goal_id] if named else self.state.goal_ids()
        found = [each for goal in goal_ids if (each := get(goal, ref))]
        if not found:
            near = {pair for goal in goal_ids for pair in self._starting_with(kind, goal, ref.lower())}
            near = {pair for pair in near if pair[1].lower() == ref.lower()} or near
            found = [each for pair in sorted(near)[:6] if (each := get(*pair))]
        if not found:
            raise Refused(f"{noun}_not_found", f"There is no {noun} {ref}.", f"See `loopx {noun} list`.")
        if len(found) > 1:
            names = ", ".join(f"{layout.stem(each.path)} (goal {each.goal_id})" for each in found)
            raise Refused("ambiguous_id", f"{ref} could be {names}.", "Give more of the id, or --goal-id.")
        self.goal(found[0].goal_id)
        return found[0]

    def _starting_with(self, kind: type[T], goal_id: str, prefix: str) -> Iterator[tuple[str, str]]:
        for top in ("todos" if kind is Todo else "gates", "archive"):
            for folder in folders(self.state.tree, f"goals/{goal_id}/{top}"):
                if layout.folder_kind(folder) is kind:
                    names = self.state.tree.listing(folder)[0]
                    yield from ((goal_id, layout.stem(n)) for n in names if n.lower().startswith(prefix))


def require_registered(goal: Goal, *agents: str | None) -> None:
    for agent in agents:
        if agent and agent not in goal.agents:
            raise _unregistered(agent, f"goal {goal.goal_id}")


def _unregistered(agent: str, where: str) -> Refused:
    message = f"Agent {agent} is not registered with {where}."
    return Refused("agent_not_registered", message, f"An operator can add it: loopx agent add {agent}")
