"""What people do on a forge, with the same methods on all three."""

import subprocess
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

ROBOT = "robot"  # the login that loopx has: it may write, and is no admin
MAINTAINER = "maintainer"  # owns the repository
STRANGER = "stranger"  # may read, open issues, comment and review


class SeenIssue(NamedTuple):
    title: str
    body: str
    state: str  # open or closed


class SeenComment(NamedTuple):
    id: int
    author: str
    body: str


class SeenPull(NamedTuple):
    number: int
    title: str
    body: str
    state: str  # open, closed or merged
    base: str
    head: str
    head_commit: str


class Driver(ABC):
    """One new, public, empty repository. A `topic` is "issue" or "pull"."""

    kind: str
    site: str  # such as http://127.0.0.1:3000
    path: str  # OWNER/REPO

    @property
    def url(self):
        return f"{self.site}/{self.path}"

    @property
    def host(self):
        return self.site.partition("://")[2]

    def log_in(self, user=ROBOT):
        """Declare the forge, and give git's credential helper a token, in the test's own home."""
        for key, value in {f"loopx.{self.host}.forge": self.kind, "credential.helper": "store"}.items():
            subprocess.run(["git", "config", "--global", key, value], check=True)
        (Path.home() / ".git-credentials").write_text(f"http://{user}:{self.token(user)}@{self.host}\n")

    def attach(self, project, remote="origin"):
        """Log in, make this a project's remote, and push main."""
        self.log_in()
        project.git("remote", "add", remote, f"{self.url}.git")
        project.git("push", "-q", "-u", remote, "main")

    def next_second(self):
        """Forges keep times to the second. Call this between two acts whose order matters."""
        time.sleep(1.01 - time.time() % 1)

    @abstractmethod
    def token(self, user): ...

    @abstractmethod
    def make_private(self):
        """STRANGER can then no longer see it."""

    @abstractmethod
    def open_issue(self, title, body="", by=MAINTAINER):
        """Returns its number."""

    @abstractmethod
    def edit_issue(self, number, title=None, body=None, by=MAINTAINER): ...

    @abstractmethod
    def label(self, number, name, by=MAINTAINER): ...

    @abstractmethod
    def unlabel(self, number, name, by=MAINTAINER): ...

    @abstractmethod
    def close_issue(self, number, by=MAINTAINER): ...

    @abstractmethod
    def issue(self, number) -> SeenIssue: ...

    @abstractmethod
    def comment(self, topic, number, text, by=MAINTAINER):
        """Returns its id."""

    @abstractmethod
    def comments(self, topic, number) -> list[SeenComment]: ...

    @abstractmethod
    def pulls(self) -> list[SeenPull]:
        """In every state, oldest first."""

    @abstractmethod
    def set_status(self, commit, name, outcome, log=""):
        """A new run of a check: passing, failing, pending or cancelled. On Gitea, `log` is its summary."""

    @abstractmethod
    def review(self, number, verdict, body="", by=MAINTAINER, line=None):
        """`verdict` is approved, changes_requested or none. `line` is a comment: (path, number, text).

        On GitLab a review has no text of its own, so `body` becomes a comment.
        """

    @abstractmethod
    def protect(self, branch, approvals=0, checks=()):
        """No direct pushes, and no merge without these approvals and passing checks."""

    @abstractmethod
    def merge(self, number, method="merge"):
        """As MAINTAINER, by `merge` or `squash`."""

    @abstractmethod
    def edit_pull(self, number, body):
        """As MAINTAINER."""

    @abstractmethod
    def close_pull(self, number): ...
