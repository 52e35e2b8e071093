"""Applying a capability's transitions to the state, with no more rights than an agent has."""

from collections.abc import Iterator, Sequence

from loopx.capabilities.api import AddTodo, Forget, Observe, OpenGate, Transition, Withdraw
from loopx.errors import Refused
from loopx.kernel import gates, lifecycle, todos
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.state import State
from loopx.kernel.tree import walk
from loopx.model import layout
from loopx.model.goal import Goal
from loopx.model.observation import Observation
from loopx.model.record import digest
from loopx.model.values import line


def observations(state: State, goal_id: str) -> dict[str, dict[str, str]]:
    """The facts observed for a goal, by subject."""
    stored = walk(state.tree, layout.observations_folder(goal_id), Observation)
    return {
        observation.subject: observation.facts or {}
        for observation in sorted(stored, key=lambda observation: observation.subject)
    }


class Applier:
    """Applies one capability's transitions. `kinds` are what its subjects may start with."""

    def __init__(self, draft: Draft, goal: Goal, capability_id: str, kinds: Sequence[str]) -> None:
        self.draft = draft
        self.goal = goal
        self.capability_id = capability_id
        self.prefixes = tuple(f"{kind}:" for kind in kinds)
        self.author = f"capability {capability_id}"

    def apply(self, transitions: Sequence[Transition]) -> list[str]:
        """A line for each thing that changed. Proposing what already holds changes nothing."""
        changes = [self._apply_one(transition) for transition in transitions]
        return [*filter(None, changes), *self._resume()]

    def _apply_one(self, transition: Transition) -> str | None:
        match transition:
            case Observe():
                return self._observe(transition)
            case Forget():
                return self._forget(transition)
            case AddTodo():
                return self._add_todo(transition)
            case Withdraw():
                return self._withdraw(transition)
            case OpenGate():
                return self._open_gate(transition)

    def _observation(self, subject: str) -> Observation | None:
        """The stored observation of a subject, which must be one that the capability owns."""
        if not subject.startswith(self.prefixes):
            hint = f"Start the subject with `{self.capability_id}:`."
            raise Refused("transition_refused", f"{subject} is not a subject of {self.capability_id}.", hint)
        return self.draft.state.get(
            Observation(goal_id=self.goal.goal_id, subject=line(subject)).home(), Observation
        )

    def _observe(self, seen: Observe) -> str | None:
        draft = self.draft
        old = self._observation(seen.subject)
        blank = Observation(goal_id=self.goal.goal_id, subject=seen.subject, capability=self.capability_id)
        new = draft.update(old or draft.add(blank), facts=seen.facts or None, guidance=seen.guidance)
        if new is old:
            return None
        draft.update(new, observed_at=draft.time)
        return f"observed {seen.subject}"

    def _forget(self, transition: Forget) -> str | None:
        observation = self._observation(transition.subject)
        if not observation:
            return None
        self.draft.remove(observation)
        return f"forgot {transition.subject}"

    def _id(self, prefix: str, key: str) -> str:
        """An id that is the same in every clone, so that a key adds its record only once."""
        return f"{prefix}-{digest(self.goal.goal_id, self.capability_id, key, size=12)}"

    def _add_todo(self, transition: AddTodo) -> str | None:
        todo_id = self._id("todo", transition.key)
        if self.draft.state.todo(self.goal.goal_id, todo_id):
            return None
        values = {name: value for name, value in vars(transition).items() if name != "key"}
        todo = todos.create(self.draft, self.goal, todo_id=todo_id, created_by=self.author, **values)
        return f"added {todo_id}: {todo.title}"

    def _withdraw(self, transition: Withdraw) -> str | None:
        todo = self.draft.todo(transition.todo_id, self.goal.goal_id)
        if todo.created_by != self.author:
            message = f"{todo.todo_id} was not added by {self.capability_id}."
            raise Refused("transition_refused", message, "A capability may withdraw only its own todos.")
        if todo.closed or todo.claimed_by:
            return None
        lifecycle.cancel(self.draft, todo, transition.reason)
        return f"withdrew {todo.todo_id}"

    def _open_gate(self, transition: OpenGate) -> str | None:
        gate_id = self._id("gate", transition.key)
        if self.draft.state.gate(self.goal.goal_id, gate_id):
            return None
        gates.open_gate(self.draft, transition.question, blocks=transition.blocks, gate_id=gate_id)
        return f"opened {gate_id}"

    def _resume(self) -> Iterator[str]:
        """Reopen the todos that waited for one of its subjects, except those that a peer has claimed."""
        actor = self.draft.actor
        eligibility = Eligibility(self.draft, self.goal)
        for todo in eligibility.todos:
            condition = todo.resume_when or ""
            due = todo.status == "deferred" and condition.removeprefix("observed:").startswith(self.prefixes)
            ours = todo.claimed_by in (None, actor.agent_id) or actor.operator
            rejected = any(ruling["decision"] == "rejected" for ruling in todo.rulings)
            if due and ours and not rejected and eligibility.resumable(todo):
                lifecycle.reopen(self.draft, todo, f"{condition} holds.")
                yield f"reopened {todo.todo_id}: {todo.title}"
