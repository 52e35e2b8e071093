"""What the threads of one run share about a goal's code."""

import threading
from collections.abc import Callable
from dataclasses import replace

from loopx import shell
from loopx.git import Repo, transport
from loopx.model.goal import Goal
from loopx.model.values import relative
from loopx.store.redactor import Redactor
from loopx.work import following, landing
from loopx.work.base import Base
from loopx.work.in_place import UserCheckout
from loopx.work.landing import WorkBranch
from loopx.work.validation import Validation


class GoalCode:
    """A goal's work branch, base and validators in this clone. `setup` replaces the goal's for this run."""

    def __init__(self, repo: Repo, goal_id: str, setup: str | None = None, share_work: bool = False) -> None:
        self.repo = repo
        self.goal_id = goal_id
        self.remote = landing.code_remote(repo, share_work)
        self.branch = WorkBranch(repo, goal_id, self.remote)
        self.base = Base(repo)
        self.interrupt = threading.Event()  # ends every host and validator at once
        self.notify: Callable[[str], None] = lambda _: None  # a warning for whoever watches
        self._setup = setup
        self._validations: dict[str | None, Validation] = {}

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
        if goal.base:
            return goal
        return replace(goal, base=following.base_name(self.repo, goal))

    def fetch(self, goal: Goal) -> None:
        """Bring in the remote's copies of the work branch and the base branch, if code is shared."""
        self.branch.fetch()
        base = self.with_base(goal).base
        if self.remote and base:
            transport.fetch(self.repo, self.remote, f"refs/heads/{base}")

    def probe(self, goal: Goal, command: str, seconds: float, in_place: bool) -> tuple[shell.Ran, bool]:
        """Run a read-only command on the code as it is now. Also says whether it changed a file."""
        if not in_place:
            tip = str(self.starting_point(self.with_base(goal)))
            return self.validation(goal).shell(tip, command, seconds)
        checkout = UserCheckout(self.repo)
        before = checkout.snapshot()
        ran = shell.run(command, checkout.folder, seconds)
        return ran._replace(output=relative(ran.output, (checkout.folder,))), checkout.snapshot() != before
