"""What a person has told an agent, or all of a goal's agents."""

from loopx.model import layout
from loopx.model.policy import field
from loopx.model.record import Record, record
from loopx.model.values import Line, Name, Names, Switch, Text, Time


@record
class Message(Record):
    """It is stored only for as long as a turn may need it. A message for a todo is a note on that todo."""

    ID = "message_id"

    goal_id: Name
    message_id: Name
    text: Text
    to: Name | None = None  # unset for the whole goal
    by: Line
    created_at: Time
    heard: Switch = field(default=False, merge="greatest")
    offered_to: Names = ()  # agents in a session, whose next should-run shows it

    def home(self) -> str:
        return layout.message_path(self.goal_id, self.message_id)
