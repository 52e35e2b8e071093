"""One repository on any forge. Get one from `connecting.connect`.

Any call may raise `Unavailable`; `records.py` has the kinds that a caller can act on. Text reaches a forge
only through the methods at the top, which pass it through `safe_text`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import ClassVar, Self

from loopx.forge import kept_text
from loopx.forge.api import Api
from loopx.forge.records import (
    Changes,
    Check,
    Comment,
    Forbidden,
    Issue,
    IssueHistory,
    NotFound,
    NotMergeable,
    Opened,
    PullRequest,
    Rejected,
    Review,
    Standing,
    Topic,
)
from loopx.forge.repositories import Repository
from loopx.forge.safe_text import safe_text, safe_title

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Forge(ABC):
    """It remembers who may write, so connect again for each poll. Close it, or use it in a `with`."""

    PAGES: ClassVar[dict[str, str]]  # the folder of issues' and pull requests' pages, by topic

    def __init__(
        self, repository: Repository, authorization: str, folder: str, redact: Callable[[str], str]
    ) -> None:
        self.repository = repository
        self.redact = redact
        self.api = Api(repository, self._repository_url(), authorization, folder)
        self._authorization = authorization
        self._folder = folder
        self._writers: dict[str, bool] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.api.close()

    # Posting

    def post(self, topic: Topic, number: int, text: str) -> Comment:
        return self._post(topic, number, safe_text(text, self.redact))

    def edit_comment(self, topic: Topic, number: int, comment_id: int, text: str) -> Comment:
        return self._edit_comment(topic, number, comment_id, safe_text(text, self.redact))

    def open_pull_request(self, *, base: str, head: str, title: str, body: str) -> Opened:
        """Open one for a branch that is already pushed, or find the one that is open."""
        found = self._open_one(base, head)
        if found:
            return Opened(found, created=False)
        try:
            pull = self._create(base, head, safe_title(title, self.redact), safe_text(body, self.redact))
        except Rejected:
            found = self._open_one(base, head)  # another clone may have got there first
            if not found:
                raise
            return Opened(found, created=False)
        return Opened(pull, created=True)

    def edit_pull_request(self, number: int, *, title: str | None = None, body: str | None = None) -> None:
        fields = {}
        if title is not None:
            fields["title"] = safe_title(title, self.redact)
        if body is not None:
            fields["body"] = safe_text(body, self.redact)
        self._edit(number, fields)

    def refresh_body(self, pull: PullRequest, fresh: str) -> None:
        """Bring our part of the body up to date. What people wrote goes back exactly as it is."""
        body = kept_text.refreshed(pull.body, safe_text(fresh, self.redact))
        if body != pull.body:
            self._edit(pull.number, {"body": body})

    def _open_one(self, base: str, head: str) -> PullRequest | None:
        return next((pull for pull in self._of_branch(head, only_open=True) if pull.base == base), None)

    # People

    @cached_property
    def me(self) -> str:
        """The login that our comments are by."""
        return self._me()

    def can_write(self, login: str) -> bool:
        """Whether someone may push to the repository. If the forge will not say, that is an error."""
        if login and login not in self._writers:
            self._writers[login] = self._can_write(login)
        return self._writers.get(login, False)

    # Issues and comments

    def link(self, topic: Topic, number: int) -> str:
        return f"{self.repository.url}/{self.PAGES[topic]}/{number}"

    @abstractmethod
    def issues(self, label: str) -> list[Issue]:
        """The open issues that have a label. Pull requests are left out."""

    @abstractmethod
    def issue(self, number: int) -> Issue:
        """One issue, open or closed."""

    @abstractmethod
    def issue_history(self, issue: Issue, label: str) -> IssueHistory:
        """Read after `issue`, so it covers that text. It always costs a call: ask when the issue changes."""

    @abstractmethod
    def close_issue(self, number: int) -> None:
        """Closing twice is harmless."""

    @abstractmethod
    def comments(self, topic: Topic, number: int) -> list[Comment]:
        """The conversation, oldest first, without line comments or the forge's own notes."""

    @abstractmethod
    def delete_comment(self, topic: Topic, number: int, comment_id: int) -> None:
        """Raises `NotFound` if it is already gone."""

    # Pull requests

    def find_pull_request(self, head: str) -> PullRequest | None:
        """The open one from this branch of the repository itself, or else its newest. Never a fork's."""
        return next(self._of_branch(head, only_open=True), None) or next(
            self._of_branch(head, only_open=False), None
        )

    @abstractmethod
    def open_pull_requests(self) -> Iterator[PullRequest]:
        """Newest first."""

    @abstractmethod
    def merged_pull_requests(self, since: datetime | None) -> Iterator[PullRequest]:
        """Those merged since a time, the last updated first."""

    @abstractmethod
    def standing(self, number: int) -> Standing:
        """A pull request with its checks, its review and whether it conflicts."""

    def standings(self, numbers: Iterable[int]) -> dict[int, Standing]:
        """The cheap way to watch many. A number that no pull request has is left out."""
        found = {}
        for number in numbers:
            with suppress(NotFound):
                found[number] = self.standing(number)
        return found

    def standings_by_repository(self, wanted: Mapping[str, Iterable[int]]) -> dict[str, dict[int, Standing]]:
        """The same for any repositories of this site, by path. One that may not be read is left out."""
        found = {}
        for path, numbers in wanted.items():
            other = Repository(self.repository.site, path)
            with (
                type(self)(other, self._authorization, self._folder, self.redact) as forge,
                suppress(Forbidden),
            ):
                found[path] = forge.standings(numbers)
        return found

    @abstractmethod
    def changes(self, number: int) -> Changes: ...

    @abstractmethod
    def reviews(self, number: int) -> list[Review]:
        """Everyone's submitted reviews, strangers' too, oldest first."""

    @abstractmethod
    def line_comments(self, number: int) -> list[Comment]:
        """Everyone's comments on the diff, oldest first. Their ids are apart from those of `comments`."""

    def check_log(self, check: Check) -> str:
        """The redacted end of a check's log, or its summary if the forge keeps none that we may read."""
        log = ""
        with suppress(NotFound, Forbidden):
            log = self._log(check)
        return self.redact(_TERMINAL_CODES.sub("", log or check.summary))

    @abstractmethod
    def close_pull_request(self, number: int) -> None: ...

    def merge(self, number: int, head_commit: str) -> None:
        """Merge if the head is still that commit and the forge's rules allow it, even for an admin."""
        try:
            self._merge(number, head_commit)
        except Rejected as error:
            message = f"Pull request {number} was not merged. {error.message}"
            raise NotMergeable("not_mergeable", message, f"See {self.link('pull', number)}") from None

    @abstractmethod
    def reading_commands(self, number: int) -> list[str]:
        """Shell commands that show a pull request's diff, then its checks."""

    # What else each forge provides

    @abstractmethod
    def _repository_url(self) -> str: ...

    @abstractmethod
    def _me(self) -> str: ...

    @abstractmethod
    def _can_write(self, login: str) -> bool: ...

    @abstractmethod
    def _post(self, topic: Topic, number: int, body: str) -> Comment: ...

    @abstractmethod
    def _edit_comment(self, topic: Topic, number: int, comment_id: int, body: str) -> Comment: ...

    @abstractmethod
    def _of_branch(self, head: str, only_open: bool) -> Iterator[PullRequest]:
        """Those from a branch of the repository itself, newest first."""

    @abstractmethod
    def _create(self, base: str, head: str, title: str, body: str) -> PullRequest: ...

    @abstractmethod
    def _edit(self, number: int, fields: dict[str, str]) -> None: ...

    @abstractmethod
    def _log(self, check: Check) -> str: ...

    @abstractmethod
    def _merge(self, number: int, head_commit: str) -> None: ...


def merged_since(pulls: Iterable[PullRequest], since: datetime | None) -> Iterator[PullRequest]:
    """Pick from a list that has the last updated first. A merge is an update, so the rest is not read."""
    for pull in pulls:
        if since and pull.updated_at < since:
            return
        if pull.merged_at and (not since or pull.merged_at >= since):
            yield pull
