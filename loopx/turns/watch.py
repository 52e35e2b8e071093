"""A run's look at the outside world: the remote, the goal's probe and its capabilities."""

import time
from collections.abc import Callable
from itertools import islice

from loopx import local, shell, trust
from loopx.errors import LoopxError
from loopx.kernel import runs
from loopx.kernel.decision import SEARCHED_RUNS
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.values import clip, relative
from loopx.session import Session
from loopx.turns.landing import WorkBranch
from loopx.turns.options import Running
from loopx.turns.workspace import Workspace, Worktree
from loopx.work import branch as work

FIRST_SYNC_SECONDS = 1.0
LONGEST_SYNC_SECONDS = 60.0
PROBE_EVERY_SECONDS = 600
PROBE_SECONDS = 300


class Watch:
    """Trouble out there is a warning: it may pass, and the work that does not need it goes on."""

    def __init__(self, session: Session, options: Running, warn: Callable[[str], None]) -> None:
        self.session, self.options, self.warn = session, options, warn
        self.pause = FIRST_SYNC_SECONDS
        self.next_sync = self.next_probe = 0.0

    def look(self, goal: Goal, now: bool = False) -> None:
        """Do whatever is due. With `now`, a sync is."""
        try:
            if now or time.monotonic() >= self.next_sync:
                self._sync(goal)
            if goal.next_probe and goal.status == "active" and time.monotonic() >= self.next_probe:
                self.next_probe = time.monotonic() + PROBE_EVERY_SECONDS
                self._probe(goal, goal.next_probe)
        except LoopxError as error:
            self.warn(self.session.safe(error).message)
        if goal.capabilities:
            from loopx.capabilities.poll import poll_due

            for warning in poll_due(self.session, goal.goal_id):
                self.warn(warning)

    def _sync(self, goal: Goal) -> None:
        """The pause doubles while nothing arrives."""
        self.pause = min(self.pause * 2, LONGEST_SYNC_SECONDS)
        try:
            if local.declared_remote(self.session.repo):
                from loopx.sharing.sync import sync

                if self.session.perform("sync", sync)["changed"]:
                    self.pause = FIRST_SYNC_SECONDS
                WorkBranch(self.session, goal.goal_id, self.options.share_work).fetch()
        finally:
            self.next_sync = time.monotonic() + self.pause

    def _probe(self, goal: Goal, command: str) -> None:
        """Record what it saw, if that is new, where the next planning turn reads it."""
        session, repo = self.session, self.session.repo
        trust.require(repo, [command])
        tip, space = str(work.base(repo, goal.goal_id)), Workspace(repo)
        with local.Lock(local.clone_path(repo, "turns", "lanes", goal.goal_id, ".probe"), 0):
            if not self.options.in_place:
                space = Worktree(repo, goal.goal_id, ".probe", self.options.setup)
                space.ensure(tip)
            before = space.open(tip, None).tree
            ran = shell.run(command, space.folder, PROBE_SECONDS)
            changed = space.snapshot() != before
        if changed or ran.exit_code is None:
            kind = "probe_failed"
            summary = (
                f"The goal's probe {'changed the tree' if changed else 'ran out of time'}, and so failed."
            )
            self.warn(summary)
        else:
            last = session.redactor.redact(relative(ran.output, (space.folder,))).rpartition("\n")[2]
            kind = "probe_observed"
            summary = f"The probe exited {ran.exit_code} ({digest(ran.output)[:8]}). {clip(last)}".strip()
        recent = islice(session.context().state.runs(goal.goal_id), SEARCHED_RUNS)
        if summary != next((run.summary for run in recent if run.classification.startswith("probe_")), None):
            session.child().write(
                "refresh-state", lambda draft: {"run_id": runs.report(draft, kind, summary=summary).run_id}
            )
