"""What LoopX remembers of the issues and pull requests that it follows. Each is stored as an observation."""

from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar, Self

from loopx.kernel.draft import Draft
from loopx.kernel.state import State
from loopx.kernel.tree import record_at, records_in
from loopx.model import layout
from loopx.model.observation import Observation
from loopx.model.todo import Todo


@dataclass(frozen=True, kw_only=True)
class Thread:
    """What an issue and a pull request have in common: a number, and comments."""

    KIND: ClassVar[str]

    number: int = 0
    url: str = ""  # empty if it is private text
    todo_id: str = ""  # empty for the goal's own pull request
    updated_at: str = ""  # by the forge, when it was last read
    heard: tuple[str, ...] = ()  # the comments, failures and conflicts that have been acted on
    asked: tuple[str, ...] = ()  # the gates that the progress comment shows
    shown: str = ""  # a digest of that comment
    problem: str = ""  # why a person's last command was not followed
    posting: str = ""  # the clone that may post the comment, and until when

    @property
    def key(self) -> str:
        raise NotImplementedError

    @classmethod
    def load(cls, state: State, goal_id: str, key: str) -> Self | None:
        stored = record_at(state.tree, layout.observation_path(goal_id, f"{cls.KIND}:{key}"))
        if isinstance(stored, Observation):
            return cls._of(stored)
        return None

    @classmethod
    def load_all(cls, state: State, goal_id: str) -> list[Self]:
        stored = records_in(state.tree, layout.observations_folder(goal_id), Observation)
        found = [cls._of(each) for each in stored if each.subject.startswith(f"{cls.KIND}:")]
        return sorted(found, key=lambda thread: thread.number)

    @classmethod
    def _of(cls, stored: Observation) -> Self:
        values: dict[str, Any] = {}
        for declared in fields(cls):
            text = (stored.facts or {}).get(declared.name, "")
            if isinstance(declared.default, tuple):
                values[declared.name] = tuple(text.split())
            elif isinstance(declared.default, str):
                values[declared.name] = text
            elif text.isdecimal():
                values[declared.name] = int(text)
        return cls(**values)

    def save(self, draft: Draft, goal_id: str) -> None:
        facts = {}
        for name, value in asdict(self).items():
            if isinstance(value, tuple):
                value = " ".join(value)
            if value:
                facts[name] = str(value)
        blank = Observation(goal_id=goal_id, subject=f"{self.KIND}:{self.key}")
        old = draft.state.get(blank.home(), Observation)
        new = draft.update(old or draft.add(blank), facts=facts)
        if new is not old:
            draft.update(new, observed_at=draft.time)

    def forget(self, draft: Draft, goal_id: str) -> None:
        stored = draft.state.get(layout.observation_path(goal_id, f"{self.KIND}:{self.key}"), Observation)
        if stored:
            draft.remove(stored)


@dataclass(frozen=True, kw_only=True)
class Issue(Thread):
    KIND = "issue"

    wording: str = ""  # a digest of the title and text that someone with write access stands for
    labelled_at: str = ""
    outcome: str = ""  # set once there is only the last comment left to write

    @property
    def key(self) -> str:
        return f"#{self.number}"


@dataclass(frozen=True, kw_only=True)
class Pull(Thread):
    KIND = "pull"

    branch: str = ""
    remote: str = ""  # as it is named in the clone that opened the request
    head: str = ""
    checks: str = ""  # passing, failing or pending; empty until there has been one
    review: str = ""  # approved or changes_requested
    waits_for: str = ""  # what a person has to do, if that is all it waits for
    rounds: int = 0  # for the goal's own; a todo's are counted on its submission

    @property
    def key(self) -> str:
        return self.branch


def issue_number(todo: Todo) -> int | None:
    """The issue of this repository that the todo links to."""
    for link in todo.links:
        number = link.removeprefix("issue:#")
        if number != link and number.isdecimal():
            return int(number)
    return None


def issue_of(state: State, todo: Todo) -> Issue | None:
    """The issue that the todo was made from, for as long as it is followed."""
    issue = Issue.load(state, todo.goal_id, f"#{issue_number(todo)}")
    if issue and issue.todo_id == todo.todo_id:
        return issue
    return None


def pull_of(state: State, todo: Todo) -> Pull | None:
    """The todo's open pull request."""
    return Pull.load(state, todo.goal_id, todo.own_branch)


def url_of(state: State, goal_id: str, todo_id: str) -> str | None:
    """Where a person can read about a todo: its pull request, or else its issue."""
    todo = state.todo(goal_id, todo_id)
    if todo is None:
        return None
    for thread in (pull_of(state, todo), issue_of(state, todo)):
        if thread and thread.url:
            return thread.url
    return None
