"""A lesson or a decision that is kept for later briefs."""

from typing import Annotated, Literal

from loopx.model import layout
from loopx.model.policy import field
from loopx.model.record import Record, record
from loopx.model.values import WORD, Globs, Line, Name, Text, Time

LessonKind = Annotated[Literal["lesson", "decision"], WORD]
LessonStatus = Annotated[Literal["active", "retired"], WORD]


@record
class Lesson(Record):
    """It is a person's unless it has an `agent_id`. A retired one is kept, so that no agent adds it again."""

    ID = "lesson_id"

    goal_id: Name
    lesson_id: Name
    text: Text
    kind: LessonKind = "lesson"
    status: LessonStatus = field(default="active", merge="greatest", always_written=True)
    # A guard, since a misspelling of the key would turn an agent's words into a person's.
    agent_id: Name | None = field(default=None, guard=True)
    by: Line | None = field(default=None, merge="theirs")
    source: Line = field(default="remember", merge="theirs")  # or turn, review, reward, dreaming
    todo_id: Name | None = None  # the work that it came from
    paths: Globs = ()  # the files that it is about
    created_at: Time | None = field(default=None, merge="theirs")
    reason: Text | None = field(default=None, merge="theirs")  # why it was retired
    retired_by: Line | None = field(default=None, merge="theirs")

    def home(self) -> str:
        return layout.lesson_path(self.goal_id, self.lesson_id)

    @property
    def is_a_persons(self) -> bool:
        return self.agent_id is None

    @property
    def gist(self) -> str:
        """The text without case, spacing or a last full stop. Lessons with the same gist are one."""
        return " ".join(self.text.casefold().split()).rstrip(".。")
