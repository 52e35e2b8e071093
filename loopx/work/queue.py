"""The landing queue: validate this clone's submissions and incoming branches, and move the work branch.

All that it needs is in the submissions, the kept refs and the remembered passes, so any process can take
over after a kill. One process serves a goal's queue at a time. Each branch that work lands on has a `Line`.
"""

import threading
import time
from collections.abc import Callable

from loopx.git import STATE_REF
from loopx.kernel.context import Context
from loopx.model.submission import Submission
from loopx.session import Session
from loopx.work import following, queue_status, reverts, waiting
from loopx.work.goal_code import GoalCode
from loopx.work.line import Line
from loopx.work.outcomes import Outcomes
from loopx.work.waiting import Pending

# How often to look for what another process has written. This process's own threads wake the queue at once.
POLL_SECONDS = 0.1


class Queue:
    """Use it from one thread, the one that owns `session`. Any thread may set `wake`."""

    def __init__(self, session: Session, code: GoalCode, on_move: Callable[[], None] = lambda: None) -> None:
        self.on_move = on_move
        self.session = session.as_driver(goal_id=code.goal_id, agent_id=None)
        self.code = code
        self.repo = code.repo
        self.wake = threading.Event()
        self.outcomes = Outcomes(self.session, code)
        self.goal = self.session.context().goal()
        self.line = Line(self.outcomes, code, self.wake.set)  # of the work branch
        self.is_served_here = False  # and not by another process
        self._own_lines: dict[str, Line] = {}  # of todos' own pull requests, by branch
        self._shown: list[str] | None = None

    def serve(self, until: Callable[[], bool]) -> None:
        """Work on the queue until the condition holds. While another process does that, only wait."""
        while True:
            with queue_status.serving(self.repo, self.code.goal_id) as ours:
                if ours:
                    self._serve(until)
                    return
            if until():
                return
            self._pause()

    def serve_todo(self, todo_id: str) -> None:
        """Serve the queue until it has nothing more to do about this todo's work."""

        def is_done() -> bool:
            context = self.session.context()
            pending = waiting.pending(context, context.goal(), self.code)
            return all(submission.todo_id != todo_id for submission, _ in pending)

        self.serve(is_done)

    def catch_up(self) -> None:
        """Take in the base branch, and the remote's copy of the work branch, if either has moved.

        Reverts that are owed land too.
        """
        if self.has_merges() or self.has_reverts():
            with queue_status.serving(self.repo, self.code.goal_id, POLL_SECONDS) as ours:
                if ours:  # or the process that serves the queue does it
                    self._serve(lambda: not (self.has_merges() or self.has_reverts()))

    def has_reverts(self) -> bool:
        context = self.session.context()
        return bool(reverts.pending(context, context.goal(), self.code))

    def has_merges(self) -> bool:
        context = self.session.context()
        return bool(waiting.incoming(context, self.code.with_base(context.goal()), self.code))

    @property
    def _lines(self) -> list[Line]:
        return [self.line, *self._own_lines.values()]

    def _serve(self, until: Callable[[], bool]) -> None:
        seen = None
        self.is_served_here = True
        try:
            while True:
                self.wake.clear()
                ended = [line.trials.collect() for line in self._lines]
                watched = self._watched()
                if any(ended) or watched != seen:
                    while self._step():
                        self.on_move()
                    self._show_progress()
                    # A step's own writes are news too, so the refs are read before it.
                    seen = watched
                if until():
                    return
                self._pause()
        finally:
            self.is_served_here = False
            for line in self._lines:
                line.trials.stop_all()
            self._shown = None

    def _pause(self) -> None:
        self.wake.wait(POLL_SECONDS)
        if self.code.interrupt.is_set():
            raise KeyboardInterrupt

    def _watched(self) -> list[object]:
        """What can give the queue something to do. Trust and the base are not in a ref, hence the clock."""
        refs = [
            STATE_REF,
            self.code.branch.ref,
            *following.base_refs(self.repo, self.goal, self.code.remote)[:1],
        ]
        return [int(time.monotonic() / 5), *(self.repo.ref(ref) for ref in refs)]

    def _step(self) -> bool:
        """Make one move. Returns whether there may be another to make at once."""
        context = self.session.context()
        self.goal = self.code.with_base(context.goal())
        by_branch = self._share_out(context, waiting.pending(context, self.goal, self.code))
        owed = reverts.pending(context, self.goal, self.code)
        if self.line.step(context, self.goal, by_branch.get(self.code.branch.name, []), owed):
            return True
        for name, line in list(self._own_lines.items()):
            if name not in by_branch:
                line.trials.stop_all()
                del self._own_lines[name]
        # Each validates one todo's work, so the machine's limit is on how many of them move.
        moving = list(self._own_lines.items())[: self.line.trials.limits().at_once]
        return any(line.step(context, self.goal, by_branch[name], []) for name, line in moving)

    def _share_out(self, context: Context, pending: list[Pending]) -> dict[str, list[Pending]]:
        """The pending work by the branch that it lands on, each of which gets a line."""
        by_branch: dict[str, list[Pending]] = {}
        for each in pending:
            code = self.code.for_todo(context.state.todo(self.goal.goal_id, each.submission.todo_id))
            name = code.branch.name
            by_branch.setdefault(name, []).append(each)
            if code is not self.code and name not in self._own_lines:
                self._own_lines[name] = Line(self.outcomes, code, self.wake.set)
        return by_branch

    def _show_progress(self) -> None:
        sources = [source for line in self._lines for source in line.being_validated()]
        todo_ids = [source.todo_id for source in sources if isinstance(source, Submission)]
        if todo_ids != self._shown:
            self._shown = todo_ids
            queue_status.show(self.repo, self.code.goal_id, todo_ids)
