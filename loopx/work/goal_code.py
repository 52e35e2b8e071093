"""What the threads of one run share about a goal's code."""

import threading
from collections.abc import Callable
from dataclasses import replace

from loopx import shell
from loopx.git import Repo, history, merges, transport
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.model.values import relative
from loopx.store.redactor import Redactor
from loopx.work import following, landing, spares
from loopx.work.base import Base
from loopx.work.following import Incoming, Refusal
from loopx.work.in_place import UserCheckout
from loopx.work.landing import OwnBranch, WorkBranch
from loopx.work.validation import Validation


class GoalCode:
    """A goal's work branch, base and validators in this clone. `setup` replaces the goal's for this run."""

    def __init__(self, repo: Repo, goal_id: str, setup: str | None = None, share_work: bool = False) -> None:
        self.repo = repo
        self.goal_id = goal_id
        self.remote = landing.remote_for_code(repo, share_work)
        self.branch = WorkBranch(repo, goal_id, self.remote)
        self.base = Base(repo, self._passed_elsewhere)
        self.base_override: str | None = None  # followed in place of the goal's base
        self.copy_remote: str | None = None  # whose copy is merged in, although code is not shared
        self.refusals: dict[str, Refusal] = {}  # by commit
        self.interrupt = threading.Event()  # ends every host and validator at once
        self.notify: Callable[[str], None] = lambda _: None  # a warning for whoever watches
        self._setup = setup
        self._validations: dict[str | None, Validation] = {}

    def for_todo(self, todo: Todo | None) -> "GoalCode":
        """The code that a todo's work starts from and lands on."""
        if todo and todo.own_pr:
            return OwnCode(self, todo)
        return self

    def setup(self, goal: Goal) -> str | None:
        return self._setup or goal.setup

    def stored_commands(self, goal: Goal) -> list[str]:
        """What runs besides validators, and needs trust."""
        if goal.setup and not self._setup:
            return [goal.setup]
        return []

    def validation(self, goal: Goal) -> Validation:
        setup = self.setup(goal)
        if setup not in self._validations:
            self._validations[setup] = Validation(self.repo, self.goal_id, setup, Redactor(self.repo).redact)
        return self._validations[setup]

    def starting_point(self, goal: Goal) -> str | None:
        return following.starting_point(self.repo, goal, self.remote)

    def with_base(self, goal: Goal) -> Goal:
        """The goal as it will be once its first turn has stored the base branch."""
        if self.base_override:
            return replace(goal, base=self.base_override)
        if goal.base:
            return goal
        return replace(goal, base=following.base_name(self.repo, goal))

    def fetch(self, goal: Goal) -> None:
        """Bring in the remote's copies of the work branch and the base branch, if code is shared."""
        self.branch.fetch()
        self.fetch_base(goal)

    def save_spares(self) -> None:
        """In a named clone, copy the work that has not landed to the remote."""
        warning = spares.save(self.repo, self.remote)
        if warning:
            self.notify(Redactor(self.repo).redact(warning))

    def fetch_base(self, goal: Goal) -> None:
        base = self.with_base(goal).base
        if self.remote and base:
            upstream = following.upstream(self.repo, base, self.remote)
            before = self.repo.ref(transport.tracking_ref(self.remote, upstream))
            commit = transport.fetch(self.repo, self.remote, upstream)
            if commit and commit != before:
                transport.fetch_lfs(self.repo, self.remote, commit)

    def no_base(self, goal: Goal) -> str | None:
        """Why there is nothing for the work to start from, if so."""
        start = self.starting_point(goal)
        if start is None and self.repo.resolve("HEAD"):
            return "; ".join(following.missing_base(goal, self.remote))
        return landing.no_base(self.repo, start)

    def sources(self, goal: Goal) -> list[Incoming]:
        return following.sources(self.repo, goal, self.remote, self.remote or self.copy_remote)

    def incoming(self, goal: Goal, tip: str) -> list[Incoming]:
        """The sources that `tip` lacks."""
        return [
            other for other in self.sources(goal) if not history.is_ancestor(self.repo, other.commit, tip)
        ]

    def _passed_elsewhere(self, commit: str) -> bool:
        return commit in self.branch.fetched and following.was_validated(self.repo, commit)

    def probe(self, goal: Goal, command: str, seconds: float, in_place: bool) -> tuple[shell.Ran, bool]:
        """Run a read-only command on the code as it is now. Also says whether it changed a file."""
        if not in_place:
            tip = str(self.starting_point(self.with_base(goal)))
            return self.validation(goal).shell(tip, command, seconds)
        checkout = UserCheckout(self.repo)
        before = checkout.snapshot()
        ran = shell.run(command, checkout.folder, seconds)
        return ran._replace(output=relative(ran.output, (checkout.folder,))), checkout.snapshot() != before


class OwnCode(GoalCode):
    """The goal's code, with the branch of a todo's own pull request in place of the work branch.

    That branch starts from the base, and takes it in only to resolve a conflict: each push costs the
    forge's checks again, and may dismiss its reviews.
    """

    branch: OwnBranch

    def __init__(self, code: GoalCode, todo: Todo) -> None:
        vars(self).update(vars(code))
        self.branch = OwnBranch(code.repo, todo.own_branch, code.remote)

    def starting_point(self, goal: Goal) -> str | None:
        return self.branch.tip or self.base_commit(goal)

    def base_commit(self, goal: Goal) -> str | None:
        return following.base_commit(self.repo, self.with_base(goal), self.remote)

    def sources(self, goal: Goal) -> list[Incoming]:
        return []

    def fork_point(self, goal: Goal) -> str | None:
        """What the pull request's changes are measured from."""
        tip = self.branch.tip
        base = self.base_commit(goal)
        if tip and base:
            return history.merge_base(self.repo, tip, base)
        return base

    def conflicts(self, goal: Goal) -> list[str]:
        """The files in which the branch conflicts with the base, as both were last fetched."""
        tip = self.branch.tip
        base = self.base_commit(goal)
        if tip and base and self.fork_point(goal):
            return merges.merge(self.repo, tip, base).conflicts
        return []
