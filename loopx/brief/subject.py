"""What a brief is about: an agent's turn on a goal, and usually on one todo."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from typing import Any

from loopx.brief.document import quoted
from loopx.errors import Refused
from loopx.kernel.context import Context
from loopx.kernel.family import closed_children
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.submission import Submission
from loopx.model.todo import Todo, waits_for
from loopx.model.values import clip

MOST_DISTANT_TODOS = 30  # of those that the todo builds on only through others
RECENT_RUNS = 10
LONGEST_NAME = 40


class Subject:
    """`request` is what the driver gives a host. It is empty for an agent in its own session."""

    def __init__(
        self,
        context: Context,
        goal: Goal,
        agent: str | None,
        todo: Todo | None,
        request: Mapping[str, Any] | None = None,
    ) -> None:
        self.context = context
        self.state = context.state
        self.goal = goal
        self.agent = agent
        self.todo = todo
        self.request = request or {}

    def find(self, todo_id: str | None) -> Todo | None:
        """A todo or its replacement. One that is missing or unreadable does not stop the turn."""
        with suppress(Refused):
            if todo_id:
                return self.state.todo(self.goal.goal_id, self.state.outcome(self.goal.goal_id, todo_id)[0])
        return None

    def gate(self, gate_id: str) -> Gate | None:
        with suppress(Refused):
            return self.state.gate(self.goal.goal_id, gate_id)
        return None

    def submission(self, todo_id: str) -> Submission | None:
        with suppress(Refused):
            return self.state.submission(self.goal.goal_id, todo_id)
        return None

    @cached_property
    def parent(self) -> Todo | None:
        if self.todo is None:
            return None
        return self.find(self.todo.parent)

    @cached_property
    def dependencies(self) -> list[Todo]:
        """What the todo and its parent wait for, and its finished parts. The last to be closed is first."""
        waiting = [todo for todo in (self.todo, self.parent) if todo]
        found = {other.todo_id: other for todo in waiting for other in self._before(todo)}
        return sorted(found.values(), key=lambda todo: todo.closed_at or "", reverse=True)

    @cached_property
    def lineage(self) -> dict[str, Todo]:
        """By id: the todo, its parent and its dependencies, and then theirs, the nearest first."""
        found = {todo.todo_id: todo for todo in (self.todo, self.parent, *self.dependencies) if todo}
        most = len(found) + MOST_DISTANT_TODOS
        queue = list(found.values())
        for todo in queue:
            for other in chain(self._all([todo.parent]), self._before(todo)):
                if len(found) == most:
                    return found
                if other.todo_id not in found:
                    found[other.todo_id] = other
                    queue.append(other)
        return found

    def _before(self, todo: Todo) -> Iterator[Todo]:
        """What a todo waits for. The parts of an open parent are left out, since they are only siblings."""
        yield from self._all(waits_for(todo))
        if todo.closed or todo is self.todo:
            yield from self._all(self._closed_children.get(todo.todo_id, ()))

    def _all(self, todo_ids: Iterable[str | None]) -> Iterator[Todo]:
        return filter(None, map(self.find, todo_ids))

    @cached_property
    def _closed_children(self) -> dict[str, list[str]]:
        return closed_children(self.state, self.goal.goal_id)

    @cached_property
    def recently(self) -> str:
        """Since when words about other work are news: the todo's creation, or else the last few runs."""
        runs = list(islice(self.state.runs(self.goal.goal_id), RECENT_RUNS))
        if len(runs) < RECENT_RUNS:
            return ""
        if self.todo and self.todo.created_at:
            return min(self.todo.created_at, runs[-1].created_at)
        return runs[-1].created_at

    def relation(self, todo_id: str | None) -> str:
        """How a todo stands to this turn, for an item's source."""
        if self.todo and todo_id == self.todo.todo_id:
            return "this todo"
        if self.parent and todo_id == self.parent.todo_id:
            return f"the parent {todo_id}"
        if todo_id in self.lineage:
            return f"{todo_id}, which this builds on"
        return todo_id or "the goal"


def person(name: str | None) -> str:
    """A person as an item's source. Anyone can choose a name, so it is quoted."""
    if not name:
        return "A person"
    return f"A person ({quoted(clip(name, LONGEST_NAME))})"


def day(time: str | None) -> str:
    """The date, to follow a source."""
    if not time:
        return ""
    return f", {time[:10]}"
