"""A fact from outside the state, such as a merged pull request."""

from loopx.model import layout
from loopx.model.record import Record, record
from loopx.model.values import Line, Lines, Name, Text, Time


@record
class Observation(Record):
    """The latest facts about one `subject`. A resume condition is met once it is an observed subject."""

    goal_id: Name
    subject: Line
    capability: Line | None = None
    observed_at: Time | None = None
    facts: dict[Line, Text] | None = None
    guidance: Lines = ()  # for the agent context, while the capability is on

    def home(self) -> str:
        return layout.observation_path(self.goal_id, self.subject)
