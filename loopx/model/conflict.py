"""Both values of a field that two clones changed, kept until a person chooses."""

from loopx.model.record import Record, record
from loopx.model.values import Line, Name, Switch


@record
class Conflict(Record):
    """`ours` and `theirs` are JSON, so that any field's value fits."""

    ID = "conflict_id"

    conflict_id: Name
    location: Line  # the record's path when the clash was found
    goal: Name | None = None
    todo_id: Name | None = None  # unset for a clash in anything but a todo or its lease
    field: Line
    ours: str
    theirs: str
    holds_work: Switch = False  # whether eligibility reads the field

    def home(self) -> str:
        return f"conflicts/{self.conflict_id}.yaml"
