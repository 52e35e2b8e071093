"""Turning a capability's proposals into the kernel's own changes. It gets no right that an agent lacks."""

from collections.abc import Iterator, Sequence

from loopx.capabilities.api import AddTodo, Forget, Observe, OpenGate, Transition, Withdraw
from loopx.errors import Refused
from loopx.kernel import gates, lifecycle, todos
from loopx.kernel.claims import Explained
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.state import State
from loopx.kernel.tree import walk
from loopx.model.goal import Goal
from loopx.model.observation import Observation
from loopx.model.record import digest
from loopx.model.values import line


def observations(state: State, goal_id: str) -> dict[str, dict[str, str]]:
    """The facts observed for a goal, by subject."""
    found = walk(state.tree, f"goals/{goal_id}/observations", Observation)
    return {each.subject: each.facts or {} for each in sorted(found, key=lambda each: each.subject)}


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
        done = [self._one(each) for each in transitions]
        return [*filter(None, done), *self._resume()]

    def _one(self, transition: Transition) -> str | None:
        match transition:
            case Observe():
                return self._observe(transition)
            case Forget():
                if old := self._observation(transition.subject):
                    self.draft.remove(old)
                return old and f"forgot {transition.subject}"
            case AddTodo():
                return self._add_todo(transition)
            case Withdraw():
                return self._withdraw(transition)
            case OpenGate():
                return self._open_gate(transition)

    def _observation(self, subject: str) -> Observation | None:
        if not subject.startswith(self.prefixes):
            hint = f"Start the subject with `{self.capability_id}:`."
            raise Refused("transition_refused", f"{subject} is not a subject of {self.capability_id}.", hint)
        return self.draft.state.get(
            Observation(goal_id=self.goal.goal_id, subject=line(subject)).home(), Observation
        )

    def _observe(self, seen: Observe) -> str | None:
        draft, facts = self.draft, seen.facts or None
        old = self._observation(seen.subject)
        blank = Observation(goal_id=self.goal.goal_id, subject=seen.subject, capability=self.capability_id)
        new = draft.update(old or draft.add(blank), facts=facts, guidance=seen.guidance)
        if new is old:
            return None
        draft.update(new, observed_at=draft.time)
        return f"observed {seen.subject}"

    def _id(self, prefix: str, key: str) -> str:
        return f"{prefix}-{digest(self.goal.goal_id, self.capability_id, key, size=12)}"

    def _add_todo(self, asked: AddTodo) -> str | None:
        todo_id = self._id("todo", asked.key)
        if self.draft.state.todo(self.goal.goal_id, todo_id):
            return None
        values = {name: value for name, value in vars(asked).items() if name != "key"}
        todo = todos.create(self.draft, self.goal, todo_id=todo_id, created_by=self.author, **values)
        return f"added {todo_id}: {todo.title}"

    def _withdraw(self, asked: Withdraw) -> str | None:
        todo = self.draft.todo(asked.todo_id, self.goal.goal_id)
        if todo.created_by != self.author:
            message = f"{todo.todo_id} was not added by {self.capability_id}."
            raise Refused("transition_refused", message, "A capability may withdraw only its own todos.")
        if todo.closed or todo.claimed_by:
            return None
        lifecycle.cancel(self.draft, Explained(todo_id=todo.todo_id, reason=asked.reason))
        return f"withdrew {todo.todo_id}"

    def _open_gate(self, asked: OpenGate) -> str | None:
        gate_id = self._id("gate", asked.key)
        if self.draft.state.gate(self.goal.goal_id, gate_id):
            return None
        gates.open_gate(self.draft, gates.Ask(question=asked.question, blocks=asked.blocks), gate_id)
        return f"opened {gate_id}"

    def _resume(self) -> Iterator[str]:
        """Reopen what was deferred until one of its subjects. A peer reopens its own claim."""
        actor, facts = self.draft.actor, Eligibility(self.draft, self.goal)
        for todo in facts.todos:
            condition = todo.resume_when or ""
            due = todo.status == "deferred" and condition.removeprefix("observed:").startswith(self.prefixes)
            ours = todo.claimed_by in (None, actor.agent_id) or actor.operator
            rejected = any(ruling["decision"] == "rejected" for ruling in todo.rulings)
            if due and ours and not rejected and facts.resumable(todo):
                lifecycle.reopen(self.draft, Explained(todo_id=todo.todo_id, reason=f"{condition} holds."))
                yield f"reopened {todo.todo_id}: {todo.title}"
