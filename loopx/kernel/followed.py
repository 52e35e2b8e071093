"""What LoopX remembers of the issues and pull requests that it follows. Each is stored as an observation."""

from dataclasses import asdict, dataclass, fields, replace
from datetime import timedelta
from typing import Any, ClassVar, Literal, Self

from loopx.kernel.draft import Draft
from loopx.kernel.state import State
from loopx.kernel.tree import record_at, records_in
from loopx.model import layout, times
from loopx.model.observation import Observation
from loopx.model.todo import Todo

POSTING_LASTS = timedelta(minutes=10)  # after this, a clone that set out to post is taken for gone
NEEDS_LABEL = "Someone without write access edited the issue after it was labelled. Apply the label again."


@dataclass(frozen=True, kw_only=True)
class Thread:
    """What an issue and a pull request have in common: a number, and comments."""

    KIND: ClassVar[Literal["issue", "pull"]]
    NOUN: ClassVar[str]

    number: int = 0  # 0 for a pull request that is about to be opened
    url: str = ""  # empty if it is private text
    todo_id: str = ""  # empty for the goal's own pull request
    heard: tuple[str, ...] = ()  # the comments, failures and conflicts acted on, and the replies posted
    problem: str = ""  # why a person's last command was not followed
    poster: str = ""  # the clone that may post a comment, or open the pull request
    posting_until: str = ""

    @property
    def title(self) -> str:
        return f"{self.NOUN} #{self.number}"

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

    def update(self, draft: Draft, goal_id: str, **values: Any) -> None:
        """Change some of what is stored now, unless the thread is no longer followed."""
        now = self.load(draft.state, goal_id, self.key)
        if now:
            replace(now, **values).save(draft, goal_id)

    def claim(self, draft: Draft, goal_id: str) -> None:
        """Take the right to post, unless a clone has it. Two that post at once would both succeed."""
        now = self.load(draft.state, goal_id, self.key) or self
        if now.posting_until < draft.lease_time:
            until = times.stamp(draft.now + POSTING_LASTS)
            replace(now, poster=str(draft.actor.clone), posting_until=until).save(draft, goal_id)

    def forget(self, draft: Draft, goal_id: str) -> None:
        stored = draft.state.get(layout.observation_path(goal_id, f"{self.KIND}:{self.key}"), Observation)
        if stored:
            draft.remove(stored)


@dataclass(frozen=True, kw_only=True)
class Issue(Thread):
    KIND = "issue"
    NOUN = "issue"

    merged: int = 0  # the pull request that has settled it
    outcome: str = ""  # set once there is only the last comment left to write

    @property
    def key(self) -> str:
        return f"#{self.number}"


@dataclass(frozen=True, kw_only=True)
class Pull(Thread):
    KIND = "pull"
    NOUN = "pull request"

    branch: str = ""
    remote: str = ""  # as it is named in the clone that opened the request
    checks: str = ""  # passing, failing or pending; empty until there has been one
    review: str = ""  # approved, changes_requested or none
    waits_for: str = ""  # what a person has to do, if that is all it waits for
    # These two are for the goal's own. A todo's is repaired by that todo, whose submission has the count.
    repair: str = ""  # the latest todo that its feedback made
    rounds: int = 0

    @property
    def key(self) -> str:
        return self.branch

    def start_following(self, draft: Draft, goal_id: str) -> bool:
        """Returns False if it is followed already."""
        known = self.load(draft.state, goal_id, self.key)
        if known and known.number == self.number:
            return False
        self.save(draft, goal_id)
        return True


def issue_number(todo: Todo) -> int | None:
    """The issue of this repository that the todo links to."""
    for link in todo.links:
        number = link.removeprefix("issue:#")
        if number != link and number.isdecimal():
            return int(number)
    return None


def plain_title(number: int) -> str:
    """For the todo of an issue whose own title cannot be used."""
    return f"Address issue #{number}"


def has_plain_title(todo: Todo) -> bool:
    number = issue_number(todo)
    return number is not None and todo.title == plain_title(number)


def issue_of(state: State, todo: Todo) -> Issue | None:
    """The issue that the todo was made from, for as long as it is followed."""
    issue = Issue.load(state, todo.goal_id, f"#{issue_number(todo)}")
    if issue and issue.todo_id == todo.todo_id:
        return issue
    return None


def pull_of(state: State, todo: Todo) -> Pull | None:
    """The todo's open pull request."""
    pull = Pull.load(state, todo.goal_id, todo.own_branch)
    if pull and pull.number:
        return pull
    return None


def url_of(state: State, goal_id: str, todo_id: str) -> str | None:
    """Where a person can read about a todo: its pull request, or else its issue."""
    todo = state.todo(goal_id, todo_id)
    if todo is None:
        return None
    repaired = (pull for pull in Pull.load_all(state, goal_id) if pull.repair == todo_id)
    for thread in (pull_of(state, todo), issue_of(state, todo), *repaired):
        if thread and thread.url:
            return thread.url
    return None
