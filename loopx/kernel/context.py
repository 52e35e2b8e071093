"""The context of a decision: the state, who is asking, the time, and the goal in question."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

from loopx.errors import Refused, UnidentifiedActor, UsageError
from loopx.kernel.state import State
from loopx.kernel.tree import files_in, folders, record_at
from loopx.model import layout, times
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.record import Record
from loopx.model.todo import Todo

T = TypeVar("T", Todo, Gate)

MOST_GOALS_NAMED = 10
MOST_CANDIDATES_NAMED = 6
# When no goal is named, the default comes from the first of these groups that has any goal.
DEFAULT_GOAL_STATUSES = (("active",), ("paused", "completed"), ("archived",))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Actor:
    """Who is acting: an agent, the operator, or an unidentified caller inside an agent host."""

    agent_id: str | None = None
    person: str = "operator"  # from git's identity
    host: str | None = None  # the environment variable that reveals an agent host, if one is set
    as_operator: bool = False
    clone: str | None = None

    @property
    def operator(self) -> bool:
        """Whether this is the person in charge. Inside an agent host they must say so."""
        return self.agent_id is None and (self.host is None or self.as_operator)

    @property
    def name(self) -> str:
        if self.agent_id:
            return self.agent_id
        if self.operator:
            return self.person
        return "unidentified-agent"

    def require_operator(self, act: str) -> None:
        """Refuse anyone but the operator. `act` completes the sentence "Only an operator may"."""
        if self.operator:
            return
        message = f"Only an operator may {act}."
        if self.agent_id is None:
            hint = f"{self.host} shows an agent host. If you are the person in charge, add --as-operator."
            raise UnidentifiedActor("operator_only", message, hint)
        hint = "Ask the user to do it, for example through `loopx gate open`."
        raise Refused("operator_only", message, hint)


class Context:
    """What a rule may read. It also turns the ids that a user types into records.

    `grace` is how long a lease still counts after it expires, to allow for clocks that disagree.
    `has_work(goal_id, commit, todo_id)` says whether this clone has the code that a todo landed.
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
        self.lease_time = times.stamp(now - grace)  # a lease counts if it expires after this

    def goal(self, goal_id: str | None = None) -> Goal:
        """The named goal, or the only one. The acting agent, if any, must be registered with it."""
        goal_id = goal_id or self.goal_id or self._only_goal_id()
        goal = self.state.goal(goal_id)
        if goal is None:
            known = ", ".join(self.state.goal_ids()[:MOST_GOALS_NAMED])
            hint = f"Goals here: {known or 'none; `loopx plan TEXT` starts one'}."
            raise Refused("goal_not_found", f"There is no goal {goal_id}.", hint)
        require_registered(goal, self.actor.agent_id)
        return goal

    def goals(self) -> list[Goal]:
        """The goals that a listing covers: the named one, or else the actor's that are not archived."""
        if self.goal_id:
            return [self.goal()]
        goals = [goal for goal in self.state.goals() if goal.status != "archived"]
        if self.actor.agent_id is None:
            return goals
        self.require_known_agent()
        return [goal for goal in goals if self.actor.agent_id in goal.agents]

    def require_known_agent(self) -> None:
        """Refuse an agent that is registered with no goal."""
        agent = self.actor.agent_id
        if not agent:
            return
        goals = self.state.goals()
        if len(goals) < len(self.state.goal_ids()):
            return  # the unreadable goal might be the agent's
        if not any(agent in goal.agents for goal in goals):
            raise _unregistered(agent, "any goal")

    def agent(self) -> str:
        """The acting agent's id, for a command that needs one."""
        if self.actor.agent_id:
            return self.actor.agent_id
        raise UsageError("agent_required", "This needs an agent.", "Add --agent-id, or set LOOPX_AGENT_ID.")

    def todo(self, ref: str, goal_id: str | None = None) -> Todo:
        """A todo by its id, or by a prefix that no other todo has."""
        return self._resolve(Todo, self.state.todo, ref, goal_id)

    def gate(self, ref: str) -> Gate:
        """A gate by its id, or by a prefix that no other gate has."""
        return self._resolve(Gate, self.state.gate, ref, None)

    def record(self, ref: str) -> Record:
        """A goal, todo or gate by its id, or any record by its path on the branch."""
        for path in (ref, layout.goal_path(ref)):
            record = record_at(self.state.tree, path)
            if record:
                return record
        for find in (self.todo, self.gate):
            try:
                return find(ref)
            except Refused as error:
                if error.code not in ("todo_not_found", "gate_not_found"):
                    raise
        raise Refused("not_found", f"No goal, todo or gate is called {ref}.", "See `loopx status`.")

    def entry(self, ref: str, *sections: str) -> Record | None:
        """A run or spend whose id starts with `ref`, from these sections of a goal, newest day first."""
        for goal_id in self._searched_goal_ids(self.goal_id):
            for section in sections:
                for folder in folders(self.state.tree, layout.section_folder(goal_id, section)):
                    for name in files_in(self.state.tree, folder):
                        if name.startswith(ref):
                            return record_at(self.state.tree, layout.join(folder, name))
        return None

    def goal_holding(self, ref: str | None, section: str) -> Goal:
        """The goal that has the run or spend `ref` in this section, or else the goal in question."""
        if ref:
            record = self.entry(ref, section)
            if record:
                return self.goal(layout.goal_of(record.path))
        return self.goal()

    def goal_of_todo(self, ref: str | None) -> tuple[Goal, str | None]:
        """The goal and the full id of the todo `ref`. Without one, the goal in question and None."""
        if not ref:
            return self.goal(), None
        todo = self.todo(ref)
        return self.goal(todo.goal_id), todo.todo_id

    def _searched_goal_ids(self, named: str | None) -> list[str]:
        if named:
            return [self.goal(named).goal_id]
        return self.state.goal_ids()

    def _only_goal_id(self) -> str:
        # An unreadable goal counts as active, so that a command never falls through to another goal.
        statuses = dict.fromkeys(self.state.goal_ids(), "active")
        for goal in self.state.goals():
            statuses[goal.goal_id] = goal.status
        for wanted in DEFAULT_GOAL_STATUSES:
            goal_ids = [goal_id for goal_id, status in statuses.items() if status in wanted]
            if len(goal_ids) > 1:
                message = f"There are several goals: {', '.join(goal_ids[:MOST_GOALS_NAMED])}."
                raise UsageError("goal_required", message, "Add --goal-id, or set LOOPX_GOAL_ID.")
            if goal_ids:
                return goal_ids[0]
        hint = 'Start one with `loopx plan "WHAT YOU WANT"`, or by hand with `loopx bootstrap`.'
        raise Refused("goal_not_found", "There is no goal yet.", hint)

    def _resolve(
        self, kind: type[T], get: Callable[[str, str], T | None], ref: str, goal_id: str | None
    ) -> T:
        """The one todo or gate that `ref` names. An exact id wins over a prefix."""
        goal_ids = self._searched_goal_ids(goal_id or self.goal_id)
        candidates = [get(searched, ref) for searched in goal_ids]
        if not any(candidates):
            candidates = [get(*ids) for ids in self._inexact_matches(kind, goal_ids, ref)]
        matches = [record for record in candidates if record]
        if not matches:
            noun = kind.__name__.lower()
            raise Refused(f"{noun}_not_found", f"There is no {noun} {ref}.", f"See `loopx {noun} list`.")
        if len(matches) > 1:
            names = ", ".join(f"{layout.stem(record.path)} (goal {record.goal_id})" for record in matches)
            raise Refused("ambiguous_id", f"{ref} could be {names}.", "Give more of the id, or --goal-id.")
        self.goal(matches[0].goal_id)  # refuses an agent that is not registered with that goal
        return matches[0]

    def _inexact_matches(self, kind: type[T], goal_ids: list[str], ref: str) -> list[tuple[str, str]]:
        """The goal id and id of the records called `ref` in any letter case, or else that start with it."""
        prefix = ref.lower()
        by_prefix = set()
        by_whole_id = set()
        for goal_id in goal_ids:
            for record_id in self._ids_starting_with(kind, goal_id, prefix):
                by_prefix.add((goal_id, record_id))
                if record_id.lower() == prefix:
                    by_whole_id.add((goal_id, record_id))
        return sorted(by_whole_id or by_prefix)[:MOST_CANDIDATES_NAMED]

    def _ids_starting_with(self, kind: type[T], goal_id: str, prefix: str) -> Iterator[str]:
        open_folder = layout.gates_folder(goal_id)
        if kind is Todo:
            open_folder = layout.todos_folder(goal_id)
        for top in (open_folder, layout.archive_folder(goal_id)):
            for folder in folders(self.state.tree, top):
                if layout.folder_kind(folder) is kind:
                    names = files_in(self.state.tree, folder)
                    yield from (layout.stem(name) for name in names if name.lower().startswith(prefix))


def require_registered(goal: Goal, *agents: str | None) -> None:
    """Refuse an agent that the goal does not list. None is ignored."""
    for agent in agents:
        if agent and agent not in goal.agents:
            raise _unregistered(agent, f"goal {goal.goal_id}")


def _unregistered(agent: str, where: str) -> Refused:
    message = f"Agent {agent} is not registered with {where}."
    return Refused("agent_not_registered", message, f"An operator can add it: loopx agent add {agent}")
