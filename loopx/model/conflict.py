"""Both values of a field that two clones changed, kept until a person chooses."""

from typing import Annotated, Literal

from loopx.model import layout
from loopx.model.record import Record, record
from loopx.model.values import WORD, Line, Name, Switch, Text

WHOLE_FILE = "file"  # stands for a field when the two files could not be merged by field


@record
class Conflict(Record):
    """One disputed field. `ours` is the side of the clone that merged, and the values are stored as JSON."""

    ID = "conflict_id"

    conflict_id: Name
    location: Line  # the record's path when the clash was found
    goal: Name | None = None
    todo_id: Name | None = None  # unset for a clash in anything but a todo or its lease
    field: Line
    ours: str
    theirs: str
    ours_by: Line | None = None
    theirs_by: Line | None = None
    ours_with: str | None = None  # the fields that go with the value, such as a status's reason
    theirs_with: str | None = None
    stands: Annotated[Literal["ours", "theirs"], WORD] = "theirs"  # what the record says meanwhile
    cause: Text | None = None  # set when the two sides broke a rule only together
    holds_work: Switch = False  # whether the work waits until the conflict is resolved

    def home(self) -> str:
        return layout.conflict_path(self.conflict_id)
