"""A run's look at the outside world: the remote, the goal's probe and its capabilities."""

import math
import time
from collections.abc import Callable
from itertools import islice

from loopx import local, trust
from loopx.errors import LoopxError
from loopx.kernel import runs
from loopx.kernel.decision import SEARCHED_RUNS
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.values import clip
from loopx.session import Session
from loopx.turns.options import Running
from loopx.work.goal_code import GoalCode

FIRST_SYNC_SECONDS = 1.0
LONGEST_SYNC_SECONDS = 60.0
SETTLING_SECONDS = 5.0  # for a forge to notice a push, and to work out whether it merges
PROBE_EVERY_SECONDS = 600
PROBE_SECONDS = 300


class Watch:
    """Trouble out there is a warning: it may pass, and the work that does not need it goes on."""

    def __init__(
        self,
        session: Session,
        code: GoalCode,
        options: Running,
        warn: Callable[[str], None],
        tell: Callable[[str], None],
        on_completed: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.session = session
        self.code = code
        self.options = options
        self.warn = warn
        self.tell = tell
        self.on_completed = on_completed
        self.next_sync = 0.0
        self._pause = FIRST_SYNC_SECONDS
        self._next_probe = 0.0
        self._told: set[str] = set()  # turns and gates
        self._second_look = math.inf

    def look(self, goal: Goal, now: bool = False) -> None:
        """Do whatever is due. With `now`, a sync is."""
        try:
            if now or time.monotonic() >= self.next_sync:
                self._sync(goal)
            if goal.next_probe and goal.status == "active" and time.monotonic() >= self._next_probe:
                self._next_probe = time.monotonic() + PROBE_EVERY_SECONDS
                self._probe(goal, goal.next_probe)
        except LoopxError as error:
            self.warn(self.session.safe(error).message)
        has_news = self._has_news(goal)
        is_due = has_news or time.monotonic() >= self._second_look
        self.poll(goal, at_once=is_due or now)
        if has_news:
            self._second_look = time.monotonic() + SETTLING_SECONDS
        elif is_due:
            self._second_look = math.inf
        self.next_sync = min(self.next_sync, self._second_look)

    def _has_news(self, goal: Goal) -> bool:
        """Whether people on the forge have something new to read: work that has passed, or a question."""
        if not goal.follows_forge:
            return False
        state = self.session.context().state
        submissions = state.submissions(goal.goal_id).values()
        news = {each.turn_id for each in submissions if each.status == "published"}
        news |= {gate.gate_id for gate in state.gates(goal.goal_id) if gate.status == "open" and gate.blocks}
        is_new = not news <= self._told
        self._told = news
        return is_new

    def poll(self, goal: Goal, at_once: bool) -> None:
        """A poll completes each todo whose pull request it finds merged."""
        if not goal.capabilities:
            return
        from loopx.capabilities.poll import poll_due

        before = self.session.context().state
        for warning in poll_due(self.session, goal.goal_id, at_once, self.tell):
            self.warn(warning)
        after = self.session.context().state
        if after.revision == before.revision:
            return
        for todo in before.todos(goal.goal_id):
            if todo.own_pr and after.status_of(goal.goal_id, todo.todo_id) == "done":
                self.on_completed(todo.todo_id)

    def _sync(self, goal: Goal) -> None:
        """The pause doubles while nothing arrives."""
        self._pause = min(self._pause * 2, LONGEST_SYNC_SECONDS)
        try:
            if local.declared_remote(self.session.repo):
                from loopx.sharing.sync import sync

                if self.session.perform("sync", sync)["changed"]:
                    self._pause = FIRST_SYNC_SECONDS
            if self.code.remote:
                self.code.fetch(goal)
        finally:
            self.next_sync = time.monotonic() + self._pause

    def _probe(self, goal: Goal, command: str) -> None:
        """Record what it saw, if that is new, where the next planning turn reads it."""
        session = self.session
        trust.require(session.repo, [command, *self.code.stored_commands(goal)])
        ran, changed = self.code.probe(goal, command, PROBE_SECONDS, self.options.in_place)
        kind = "probe_failed"
        if changed:
            summary = "The goal's probe changed the tree, and so failed."
        elif ran.exit_code is None:
            summary = "The goal's probe ran out of time, and so failed."
        else:
            kind = "probe_observed"
            last_line = session.redactor.redact(ran.output).rpartition("\n")[2]
            summary = (
                f"The probe exited {ran.exit_code} ({digest(ran.output)[:8]}). {clip(last_line)}".strip()
            )
        if kind == "probe_failed":
            self.warn(summary)
        if summary != self._last_probe_summary(goal):
            session.write(
                "refresh-state", lambda draft: {"run_id": runs.report(draft, kind, summary=summary).run_id}
            )

    def _last_probe_summary(self, goal: Goal) -> str | None:
        for run in islice(self.session.context().state.runs(goal.goal_id), SEARCHED_RUNS):
            if run.classification.startswith("probe_"):
                return run.summary
        return None
