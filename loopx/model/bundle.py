"""A set of todos that peers work on together."""

from loopx.model import layout
from loopx.model.policy import field
from loopx.model.record import Record, record
from loopx.model.values import Line, Name, Names, Text, Time


@record
class Bundle(Record):
    """A group of todos with one coordinating agent, which is derived from the todos unless it is set."""

    ID = "bundle_id"

    goal_id: Name
    bundle_id: Name
    title: Line | None = None
    todos: Names = ()
    coordinator: Name | None = None
    created_at: Time | None = field(default=None, merge="theirs")
    closed_at: Time | None = field(default=None, merge="greatest")
    summary: Text | None = None

    def home(self) -> str:
        return layout.bundle_path(self.goal_id, self.bundle_id)
