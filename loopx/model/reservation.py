"""The quota that a running turn may use."""

from loopx.model import layout
from loopx.model.record import Record, record
from loopx.model.values import Amount, Count, Line, Name, Time


@record
class Reservation(Record):
    """It counts against the goal's quota from the start of a turn until its write-back."""

    ID = "turn_id"

    goal_id: Name
    turn_id: Name
    agent_id: Name
    clone: Name | None = None
    todo_id: Name | None = None  # unset for a planning turn
    slots: Count = 0
    usd: Amount = 0.0
    created_at: Time | None = None
    expires_at: Time
    stopped_by: Line | None = None  # the person who has asked for the turn to end

    def home(self) -> str:
        return layout.reservation_path(self.goal_id, self.turn_id)

    def live(self, now: str) -> bool:
        return now < self.expires_at
