"""A run: turns in a loop, agents in parallel, on one goal or on all, until a limit.

This thread decides who starts when, and on which goal. The work is on the threads of each `GoalRun`.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from loopx.errors import LoopxError
from loopx.git import STATE_REF
from loopx.kernel.ledger import describe_money
from loopx.model import times
from loopx.model.goal import Goal
from loopx.notify import courier
from loopx.session import Session
from loopx.turns import readiness, report, resting, shares, starting
from loopx.turns.goal_run import LOOK_SECONDS, GoalRun
from loopx.turns.options import Running
from loopx.turns.report import Event, Summary, line

__all__ = ["Heartbeat", "Summary", "line"]

TICK_SECONDS = 0.1


class Heartbeat:
    """`run` blocks. Setting `stop` ends it once the turns in flight have ended and their work has landed."""

    def __init__(
        self,
        session: Session,
        options: Running,
        stop: threading.Event | None = None,
        on_event: Callable[[Event], None] = lambda _: None,
    ) -> None:
        self.session = session
        self.options = options
        self.stop = stop or threading.Event()
        self.ending: str | None = None
        self._on_event = on_event
        self._wake = threading.Event()
        self._rests: dict[str, resting.HostRest] = defaultdict(resting.HostRest)
        # Every goal that has been in the run, and those whose threads are still there.
        self.goals = [self._new_run(goal) for goal in starting.goals_to_run(session, options)]
        self._present: list[GoalRun] = []
        self._refused: dict[str, tuple[float, str]] = {}  # when a goal last could not join, and why

    def _new_run(self, goal: Goal) -> GoalRun:
        agents = starting.agents_to_run(self.session, goal, self.options)
        return GoalRun(self.session, goal, agents, self.options, self._rests, self._on_event, self._wake.set)

    @property
    def goal_id(self) -> str | None:
        """The run's one goal, unless it is of all."""
        if self.options.all:
            return None
        return self.goals[0].goal_id

    @property
    def turn_count(self) -> int:
        return sum(run.report.turn_count for run in self.goals)

    @property
    def trouble(self) -> str:
        """Why it is failing."""
        return " ".join(self._about(run, run.trouble) for run in self.goals if run.trouble)

    def money(self, allowed: float | None = None) -> str:
        """What the ended turns have cost."""
        spent = sum(run.report.spent for run in self.goals)
        return describe_money(spent, sum(run.report.estimated_usd for run in self.goals), allowed=allowed)

    def _about(self, run: GoalRun, text: str) -> str:
        if self.options.all:
            return f"{run.goal_id}: {text}"
        return text

    @contextmanager
    def _naming(self, run: GoalRun) -> Iterator[None]:
        """Make a refusal say which goal it is about."""
        try:
            yield
        except LoopxError as error:
            error.message = self._about(run, error.message)
            raise

    def check(self) -> readiness.Ready:
        """Test that everything is ready, the bases included."""
        ready = readiness.Ready(checks={}, warnings=[])
        for run in self.goals:
            with self._naming(run):
                own = run.check(base=True)
            ready["checks"].update({self._about(run, name): found for name, found in own["checks"].items()})
            ready["warnings"] += [self._about(run, warning) for warning in own["warnings"]]
        return ready

    def run(self) -> Summary:
        with ExitStack() as held:
            for run in self.goals:
                held.callback(run.release_agents)
                self._get_ready(run)
            held.enter_context(courier.sending(self.session, lambda: [self.session.repo]))
            self._present = list(self.goals)
            try:
                for run in self.goals:
                    with self._naming(run):
                        run.catch_up()
                self._beat()
            except KeyboardInterrupt:
                self.ending = "interrupted"
                for run in self._present:
                    run.ending = "interrupted"
            finally:
                for run in self._present:
                    run.end_threads()
                    held.callback(run.close)
        if self.ending != "interrupted" and self.trouble:
            self.ending = "failing"
        summaries = [run.report.summary(str(run.ending)) for run in self.goals]
        if self.options.all:
            return report.of_all(summaries, str(self.ending))
        return summaries[0]

    def _get_ready(self, run: GoalRun) -> None:
        with self._naming(run):
            for message in run.check(base=False)["warnings"]:
                run.report.warn(message)
            run.take_agents()

    def _beat(self) -> None:
        seen = None
        while self._present:
            self._wake.clear()
            for run in self._present:
                run.collect()
                run.heed_stop_requests()
            self._end(self._limit())
            tips = [self.session.repo.ref(STATE_REF), *(run.code.branch.tip for run in self._present)]
            if tips != seen or any(time.monotonic() >= run.next_look for run in self._present):
                seen = tips
                self._admit_new_goals()
                for run in self._present:
                    run.look()
                self._round()
                self.session.store.cache.flush()  # other threads do so with each write
            for run in list(self._present):
                if run.ending and run.has_drained:
                    self._present.remove(run)
                    run.close()
                    seen = None  # its share is free
                else:
                    run.keep_queue_going()
            if self._present:
                self.session.progress(self._status())
                self._wake.wait(TICK_SECONDS)
        self._end("stop")

    def _limit(self) -> str | None:
        if self.stop.is_set() or not self._going():
            return "stop"
        if self.options.until and times.stamp(self.session.clock()) >= self.options.until:
            return "until"
        if self.options.max_turns is not None and self.turn_count >= self.options.max_turns:
            return "max_turns"
        return None

    def _end(self, ending: str | None) -> None:
        self.ending = self.ending or ending
        for run in self._present:
            run.ending = run.ending or self.ending

    def _going(self) -> list[GoalRun]:
        return [run for run in self._present if not run.ending]

    def _admit_new_goals(self) -> None:
        """A goal that becomes active joins a run of all goals, once it is ready. One that left stays out."""
        if self.ending or not self.options.all:
            return
        known = {run.goal_id for run in self.goals}
        for goal in starting.active_goals(self.session, self.options):
            tried_at, reason = self._refused.get(goal.goal_id, (-LOOK_SECONDS, ""))
            if goal.goal_id in known or time.monotonic() < tried_at + LOOK_SECONDS:
                continue
            run = self._new_run(goal)
            try:
                self._get_ready(run)
                run.catch_up()
            except LoopxError as error:
                run.release_agents()
                message = f"Not in the run yet. {self.session.safe(error).message} {error.hint}"
                self._refused[goal.goal_id] = (time.monotonic(), message)
                if message != reason:
                    run.report.warn(message)
                continue
            run.served = min(other.served for other in self._going())
            self.goals.append(run)
            self._present.append(run)

    # Starting turns

    def _round(self, last: bool = False) -> None:
        """Offer each free agent a turn. Before giving up for want of work, sync and ask once more."""
        self._offer_turns(sync_now=last)
        going = self._going()
        is_quiet = all(run.is_idle for run in going) and not any(run.busy for run in self._present)
        reasons = {run: {chosen.state: chosen.reason for chosen in run.held.values()} for run in going}
        unfinished = [run for run in going if "terminal" not in reasons[run]]
        only_plans_wait = is_quiet and all(run.ends_at_a_plan for run in unfinished)
        may_end = self.options.until_idle or only_plans_wait
        for run in going:
            if is_quiet or (run.is_idle and not run.lacks_money):
                run.report.waits(list(run.held.values()), goes_on=not may_end)
        if not going or not is_quiet:
            return
        if not unfinished:
            self._end("terminal")
        elif any(run.lacks_money for run in going):
            self._end("max_usd")
        if self.ending or not may_end:
            return
        for run in going:
            run.look_at_queue()
        if not last:
            self._round(last=True)
            return
        for run, own in reasons.items():
            trouble = own.get("unready") or own.get("blocked_health")
            if trouble:
                run.fail(trouble)
        if any(run.queue_has_work for run in going):
            return
        if only_plans_wait:
            self._end("plan")
        else:
            self._end("idle")

    def _offer_turns(self, sync_now: bool) -> None:
        """An agent takes one turn at a time, on the first goal in the order that has one for it."""
        options = self.options
        unasked = {run.goal_id: run.free_workers(sync_now) for run in self._going()}
        going = {run.goal_id: run for run in self._going()}
        while True:
            demands = [run.demand() for run in self.goals]
            if options.max_turns is not None and sum(each.turns for each in demands) >= options.max_turns:
                return
            working = {worker.name for run in self._present for worker in run.busy}
            offers = [
                (going[goal_id], worker)
                for goal_id in shares.in_order(demands, options.max_turns, options.max_usd)
                if goal_id in going
                for worker in unasked[goal_id]
                if worker.name not in working
            ]
            if not offers:
                return
            run, worker = offers[0]
            unasked[run.goal_id].remove(worker)
            run_usd = None
            if options.max_usd is not None:
                run_usd = options.max_usd - sum(each.usd for each in demands)
            run.offer(worker, run_usd)
            if worker.busy:
                self._forfeit_idle_turns(run, worker.name)

    def _forfeit_idle_turns(self, chosen: GoalRun, agent: str) -> None:
        """A goal with nothing to run does not save up turns, or it would later keep the agents to itself."""
        for run in self._going():
            if agent in run.held and run.is_idle and not run.lacks_money:
                run.served = max(run.served, chosen.served)

    def _status(self) -> str:
        spent = f"{self.turn_count} turns, {self.money()}"
        working = [
            f"{worker.name} {time.monotonic() - worker.began:.0f}s"
            for run in self._present
            for worker in run.busy
        ]
        if not working:
            return f"{spent}; waiting; Ctrl-C ends the run"
        return f"{spent}; working: {', '.join(working)}"
