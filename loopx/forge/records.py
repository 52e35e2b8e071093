"""What every forge says in the same words. Strangers wrote the text: redact it before it is kept or shown."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from loopx.errors import Refused, Unavailable

Topic = Literal["issue", "pull"]  # GitLab numbers the two apart
Outcome = Literal["passing", "failing", "pending"]
Verdict = Literal["approved", "changes_requested", "none"]
PullState = Literal["open", "closed", "merged"]


class NotFound(Unavailable):
    """The repository can be read, and has no such thing."""


class Forbidden(Unavailable):
    """This login may not do that, or may not see the repository. It says nothing of what exists."""


class RateLimited(Unavailable):
    """The forge asks for a pause. Until it is over, calls fail at once and send nothing."""


class Rejected(Unavailable):
    """The forge understood the request and said no."""


class NotMergeable(Refused):
    """The head has moved, or the forge's rules do not allow the merge yet."""


class Act(NamedTuple):
    by: str  # a login; empty if the account is gone
    at: datetime  # to the second, so two acts can tie


@dataclass(frozen=True)
class Issue:
    number: int
    title: str
    body: str
    url: str
    state: Literal["open", "closed"]
    author: str
    labels: tuple[str, ...]
    updated_at: datetime


@dataclass(frozen=True)
class IssueHistory:
    """Who stands behind an issue's label and its text.

    Gitea hides who edited the body, and in a private repository also when. `edits` then has the worst case:
    the issue's author, at `updated_at`.
    """

    labelled: Act | None  # the last time that the label was applied
    edits: tuple[Act, ...]  # of the title or the body, oldest first


@dataclass(frozen=True)
class Comment:
    id: int
    author: str
    body: str
    url: str
    created_at: datetime
    updated_at: datetime
    path: str | None = None  # these two are set for a comment on a line
    line: int | None = None


@dataclass(frozen=True)
class Review:
    id: str
    author: str
    verdict: Verdict  # "none" if it only comments, or was dismissed
    body: str
    url: str
    commit: str | None  # the head that it was given on; GitLab does not say
    at: datetime


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Outcome
    summary: str = ""
    url: str = ""
    job: int | None = None  # the forge's own id, for finding the log


@dataclass(frozen=True)
class PullRequest:
    number: int
    title: str
    body: str
    url: str
    state: PullState
    draft: bool
    author: str
    base: str
    head: str
    head_commit: str
    from_fork: bool
    updated_at: datetime
    merged_at: datetime | None
    merge_commit: str | None  # what the merge left at the tip of the base


@dataclass(frozen=True)
class Standing:
    """A pull request, and what stands between it and a merge."""

    pull: PullRequest
    checks: tuple[Check, ...]  # of its head: the latest run of each
    review: Verdict  # of people with write access
    conflicts: bool
    refusal: str = ""  # why the forge's rules forbid a merge, if it says so unasked

    @property
    def outcome(self) -> Outcome | Literal["none"]:
        """One word for all the checks."""
        outcomes = {check.outcome for check in self.checks}
        for worst in ("failing", "pending", "passing"):
            if worst in outcomes:
                return worst
        return "none"


class ChangedFile(NamedTuple):
    path: str
    additions: int
    deletions: int


class Changes(NamedTuple):
    additions: int
    deletions: int
    changed_files: int
    files: list[ChangedFile]  # fewer than `changed_files` if the forge would not list them all


class Opened(NamedTuple):
    pull: PullRequest
    created: bool


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    """One word for several reviewers' verdicts. One objection outweighs any approvals."""
    given = set(verdicts)
    if "changes_requested" in given:
        return "changes_requested"
    if "approved" in given:
        return "approved"
    return "none"


def moment(text: str | None) -> datetime | None:
    if not text:
        return None
    return datetime.fromisoformat(text)
