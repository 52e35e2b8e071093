"""A goal that lives only in memory, for testing the rules without git."""

import contextlib
from datetime import UTC, datetime

import pytest

from loopx.errors import LoopxError
from loopx.kernel import parents
from loopx.kernel.context import Actor, Context
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.state import State
from loopx.kernel.tree import Overlay
from loopx.model import times
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.project import FORMAT, Project
from loopx.model.todo import Todo

GOAL_ID = "goal"
START = datetime(2027, 1, 1, tzinfo=UTC)


class World:
    """One goal, the agents `ann` and `bob`, and a clock that moves only when told.

    Keyword arguments are the goal's fields. Wherever `agent` is None, the operator acts.

        world = World()
        world.add_todo("a")
        with world.write("ann") as draft:
            claims.take(draft, draft.todo("a"))
        assert world.todo("a").claimed_by == "ann"
    """

    def __init__(self, **goal_fields):
        self.now = START
        self.records = {}  # by path
        self._drafts = 0
        fields = {"goal_id": GOAL_ID, "objective": "Ship it", "agents": ("ann", "bob"), **goal_fields}
        self.put(Project(format=FORMAT, project_id="project"), Goal(**fields))

    def put(self, *records):
        """Store records as they are, as an edit by hand would. No rule is applied."""
        for record in records:
            self.records[record.path] = record

    def add_todo(self, todo_id, **fields):
        """Store a todo, later in the order than those before it."""
        self.wait("1s")
        fields = {"goal_id": GOAL_ID, "title": f"Do {todo_id}", "created_at": self.time, **fields}
        todo = Todo(todo_id=todo_id, **fields)
        self.put(todo)
        return todo

    def add_gate(self, gate_id, **fields):
        self.wait("1s")
        fields = {"goal_id": GOAL_ID, "question": "Go ahead?", "created_at": self.time, **fields}
        gate = Gate(gate_id=gate_id, **fields)
        self.put(gate)
        return gate

    def wait(self, duration):
        self.now += times.span(duration)

    @property
    def time(self):
        return times.stamp(self.now)

    @property
    def state(self):
        """A snapshot, which later writes leave alone."""
        tree = Overlay()
        for path, record in self.records.items():
            tree.set(path, record)
        return State(tree)

    @property
    def goal(self):
        return self.state.goal(GOAL_ID)

    def todo(self, todo_id):
        return self.state.todo(GOAL_ID, todo_id)

    def gate(self, gate_id):
        return self.state.gate(GOAL_ID, gate_id)

    def lease(self, todo_id):
        return self.state.leases(GOAL_ID).get(todo_id)

    def context(self, agent=None, clone="here"):
        return Context(self.state, Actor(agent_id=agent, clone=clone), self.now)

    def eligibility(self, agent=None, capabilities=()):
        return Eligibility(self.context(agent), self.goal, capabilities)

    def draft(self, agent=None, clone="here", proposing=False):
        self._drafts += 1
        return Draft(self.context(agent, clone), seed=str(self._drafts), proposing=proposing)

    @contextlib.contextmanager
    def write(self, agent=None, **options):
        """A draft that is stored at the end, as a command's is. An error stores nothing."""
        draft = self.draft(agent, **options)
        yield draft
        parents.follow_children(draft)
        for path, record in draft.changes.items():
            if record is None:
                del self.records[path]
            else:
                self.records[path] = record


@contextlib.contextmanager
def refused(code):
    """Expect an error with this code."""
    with pytest.raises(LoopxError) as raised:
        yield raised
    assert raised.value.code == code, raised.value.message
