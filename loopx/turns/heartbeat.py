"""A run: turns in a loop, agents in parallel, beside the landing queue, until a limit.

This thread decides who starts when. Each agent's turns, and the queue, have a thread of their own.
"""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import fields
from typing import Any

from loopx import local
from loopx.errors import LoopxError, Refused, Unavailable
from loopx.git import STATE_REF
from loopx.kernel import acceptance
from loopx.kernel.ledger import describe_money
from loopx.model import times
from loopx.model.goal import Goal
from loopx.session import Session
from loopx.turns import journal, readiness, rest_notes, resting, staffing
from loopx.turns.driver import Driver
from loopx.turns.options import Hosting, Once, Running
from loopx.turns.plan import ACTIONS_WITH_A_HOST, Plan
from loopx.turns.report import Event, Report, Summary, line
from loopx.turns.retiring import StopRequests
from loopx.turns.watch import Watch
from loopx.turns.worker import Worker
from loopx.work import reverts, waiting
from loopx.work.goal_code import GoalCode
from loopx.work.queue import Queue

__all__ = ["Heartbeat", "Summary", "line"]

TICK_SECONDS = 0.1
LOOK_SECONDS = 60  # for what no commit announces, such as a command that has become trusted
LOST_RACE_SECONDS = 0.05
HOST_WAIT_SECONDS = 15  # after a host answers `wait`
FAULTS_FORGOTTEN_SECONDS = 3600
MOST_FAULTS = 12
MOST_FAULTS_WHEN_ENDING = 3


class Heartbeat:
    """`run` blocks. Setting `stop` ends it once the turns in flight have ended and the queue has drained."""

    def __init__(
        self,
        session: Session,
        options: Running,
        stop: threading.Event | None = None,
        on_event: Callable[[Event], None] = lambda _: None,
    ) -> None:
        goal = session.context().goal()
        self.session = session.child(goal_id=goal.goal_id, agent_id=None)
        self.repo = session.repo
        self.goal_id = goal.goal_id
        self.options = options
        self.stop = stop or threading.Event()
        self.agents = tuple(dict.fromkeys(options.agents)) or _default_agents(session, goal)
        self.report = Report(self.session, options, on_event)
        self.code = GoalCode(self.repo, goal.goal_id, options.setup, options.share_work)
        self.code.notify = self.report.notice
        self.watch = Watch(self.session, self.code, options, self.report.warn)
        shared = {declared.name: getattr(options, declared.name) for declared in fields(Hosting)}
        self.once = Once(**shared, no_planning=options.until_idle)
        self.ending: str | None = None
        self.trouble = ""  # why it is failing
        self._wake = threading.Event()
        self._agents = [Worker(self.session, agent, self._wake.set) for agent in self.agents]
        self._lander = Worker(self.session, "queue", self._wake.set)
        self._queue: Queue | None = None
        self._queue_may_end = threading.Event()
        self._rests: dict[str, resting.HostRest] = defaultdict(resting.HostRest)  # by host
        self._next_look = 0.0
        self._stop_requests = StopRequests(self.repo, goal.goal_id, self.agents)
        self._run_locks = {agent: ExitStack() for agent in self.agents}

    @property
    def busy(self) -> list[Worker]:
        return [worker for worker in self._agents if worker.busy]

    def check(self) -> readiness.Ready:
        """Test that everything is ready, the base included."""
        ready = readiness.check(self.session, self.code, self.agents, self.options)
        ready["checks"]["base"] = readiness.check_base(self.session, self.code)
        return ready

    def run(self) -> Summary:
        for message in readiness.check(self.session, self.code, self.agents, self.options)["warnings"]:
            self.report.warn(message)
        with ExitStack() as held:
            for agent in self.agents:
                lock = local.Lock(journal.lane_path(self.repo, self.goal_id, agent, "run"), 0.2)
                held.enter_context(self._run_locks[agent]).enter_context(
                    journal.occupied(lock, f"{agent} is in another run", "Try `loopx run --stop`")
                )
            rest_notes.clear(self.repo, self.goal_id, self.agents)
            try:
                self._catch_up()
                self._beat()
            except KeyboardInterrupt:
                self.ending = "interrupted"
            finally:
                self._end_threads()
                self.report.stopped(self.ending or "failing")
        return self.report.summary(str(self.ending))

    def _catch_up(self) -> None:
        """Agents start from the base branch as it is now."""
        goal = self.code.with_base(self.session.context().goal())
        self.code.fetch(goal)
        self.session.progress("Taking in the base branch")
        Queue(self.session, self.code).catch_up()
        start = self.code.starting_point(goal)
        if self.code.remote and start:  # which also tests the right to push it
            self.code.branch.advance(self.code.branch.tip, start)

    def _beat(self) -> None:
        seen = None
        queue_has_work = False
        while True:
            self._wake.clear()
            self._collect()
            self._retire()
            self.ending = self.ending or self._limit()
            tips = self.repo.ref(STATE_REF), self.code.branch.tip
            if tips != seen or time.monotonic() >= self._next_look:
                seen = tips
                self._next_look = time.monotonic() + LOOK_SECONDS
                # Asked before the reports and the offers, so that what ends meanwhile is not missed.
                queue_has_work = self._queue_has_work()
                self.report.look()
                if not self.ending:
                    self._round(queue_has_work)
            self._keep_queue_going()
            queue_gave_up = self._lander.faults > MOST_FAULTS_WHEN_ENDING
            if self.ending and not self.busy and (not queue_has_work or queue_gave_up):
                return
            self.session.progress(self._status())
            self._wake.wait(TICK_SECONDS)

    def _retire(self) -> None:
        """Let go of each agent that was asked to stop, once its turn has ended. Another run may take it."""
        for worker in list(self._agents):
            if not worker.busy and self._stop_requests.asked(worker.name):
                self._agents.remove(worker)
                worker.close()
                self._run_locks[worker.name].close()
                self.report.notice(f"{worker.name} has left the run.")
                self._next_look = 0.0

    def _limit(self) -> str | None:
        if self.stop.is_set() or self._stop_requests.asked() or (self.agents and not self._agents):
            return "stop"
        if self.options.until and times.stamp(self.session.clock()) >= self.options.until:
            return "until"
        if not self._turn_is_left(0):
            return "max_turns"
        return None

    def _turn_is_left(self, running: int) -> bool:
        return self.options.max_turns is None or self.report.turn_count + running < self.options.max_turns

    # The queue

    def _queue_has_work(self) -> bool:
        context = self.session.context()
        goal = context.goal()
        return bool(waiting.pending(context, goal, self.code) or reverts.pending(context, goal, self.code))

    def _keep_queue_going(self) -> None:
        if not self._lander.busy and not self._lander.resting:
            self._lander.start(self._serve_queue)

    def _serve_queue(self, session: Session) -> dict[str, Any]:
        if self._queue is None:
            self._queue = Queue(session, self.code, on_move=self._wake.set)
        self._queue.serve(self._queue_may_end.is_set)
        return {}

    def _wake_queue(self) -> None:
        if self._queue:
            self._queue.wake.set()

    # Starting turns

    def _round(self, queue_has_work: bool, last: bool = False) -> None:
        """Offer each free agent a turn. Before giving up for want of work, sync and ask once more."""
        self.watch.look(self.session.context().goal(), now=last)
        self._next_look = min(self._next_look, self.watch.next_sync)
        if self.options.in_place and queue_has_work:
            return  # returned work could not be told from the next todo's in the same files
        registered = self.session.context().goal().agents
        staying = [worker for worker in self._agents if worker.name in registered]
        if not staying:
            self._fail("This run's agents were removed from the goal.")
            return
        offers = [self._offer(worker) for worker in staying if not worker.busy]
        held = [chosen for chosen in offers if chosen]
        if self.busy or queue_has_work or len(held) < len(offers):
            return
        self.report.waits(held)
        reasons = {chosen.state: chosen.reason for chosen in held}
        for state in ("terminal", "max_usd"):
            if state in reasons:
                self.ending = state
                return
        if not self.options.until_idle:
            return
        trouble = reasons.get("unready") or reasons.get("blocked_health")
        if not last:
            self._round(self._queue_has_work(), last=True)
        elif trouble:
            self._fail(trouble)
        elif not self._queue_has_work():
            self.ending = "idle"

    def _offer(self, worker: Worker) -> Plan | None:
        """Start the agent's turn, or return what holds it."""
        if worker.resting:
            self._next_look = min(self._next_look, worker.rests_until)
            return None
        if not self._turn_is_left(len(self.busy)):
            return None
        driver = Driver(self.session, self.code, worker.name, self.once)
        if self.options.max_usd is not None:
            reserved = sum(other.reserved_usd for other in self.busy)
            driver.run_usd = self.options.max_usd - self.report.spent - reserved
        preview = driver.preview()
        chosen = preview.plan
        rest = self._rest_of(worker.name)
        if rest.resting and chosen.action in ACTIONS_WITH_A_HOST:
            self._next_look = min(self._next_look, rest.until)
            return None
        unfinished = journal.pending(self.repo, self.goal_id, worker.name)
        if chosen.runs or unfinished or preview.needs_base_check or preview.clears_up:
            self._start_turn(worker, chosen, unfinished)
            return None
        seconds = chosen.decision["scheduler_hint"]["interval_seconds"] or LOOK_SECONDS
        self._next_look = min(self._next_look, time.monotonic() + seconds)
        return chosen

    def _start_turn(self, worker: Worker, chosen: Plan, unfinished: journal.Journal | None) -> None:
        reserved_usd = chosen.reserved_usd
        if unfinished:
            reserved_usd += unfinished.lost_usd + unfinished.held_usd

        def take_turn(session: Session) -> dict[str, Any]:
            driver = Driver(session.child(agent_id=worker.name), self.code, worker.name, self.once)
            if self.options.max_usd is not None:
                driver.run_usd = chosen.reserved_usd
            driver.on_start = self.report.started
            try:
                return driver.take_turn()
            finally:
                self._wake_queue()

        worker.start(take_turn, reserved_usd)

    # Ended turns

    def _collect(self) -> None:
        self.report.flush()
        for worker in (*self._agents, self._lander):
            job = worker.ended()
            if job:
                self._next_look = 0.0
                self._job_ended(worker, job)

    def _job_ended(self, worker: Worker, job: Future[Any]) -> None:
        error = job.exception()
        if isinstance(error, Refused) and error.code == "agent_not_registered" and worker is not self._lander:
            return  # it was removed as its turn began, and the others go on
        if error and self.ending != "interrupted":
            self._faulted(worker, error)
        if error or worker is self._lander:
            return
        result = job.result()
        if result["result_kind"] is None:  # another agent took the todo first
            worker.rest(LOST_RACE_SECONDS)
            return
        worker.faults = 0
        self.report.took(result)
        if result["excuse"] in resting.RESTING_EXCUSES:
            self._rest_host(worker.name, result["reason"], result["reset_at"])
        elif result["excuse"] == "host_missing":
            self._fail(f"{result['reason']} {result['detail'] or ''}".strip())
        elif result["action"] in ("deliver", "plan", "review"):
            self._rest_of(worker.name).worked()
            if result["result_kind"] == "wait" and not (self.options.until_idle or result["excuse"]):
                worker.rest(HOST_WAIT_SECONDS)

    def _rest_of(self, agent: str) -> resting.HostRest:
        return self._rests[staffing.of(self.session.context().goal(), agent, self.once).host_id]

    def _rest_host(self, agent: str, reason: str, reset_at: str | None) -> None:
        """Rest the agents on this agent's host. The run fails once it has given up on every host."""
        reset_seconds = None
        if reset_at:
            reset_seconds = (times.moment(reset_at) - self.session.clock()).total_seconds()
        rest = self._rest_of(agent)
        seconds = rest.begin(reset_seconds)
        if seconds is None:
            return
        if all(self._rest_of(worker.name).given_up for worker in self._agents):
            self._fail(reason)
            return
        resting_agents = [other for other in self.agents if self._rest_of(other) is rest]
        rest_notes.save(self.repo, self.goal_id, resting_agents, reason, self.session.clock(), seconds)
        affected = ", ".join(resting_agents)
        self.report.emit("backoff", f"{reason} Resting for {resting.describe(seconds)}: {affected}.")

    def _faulted(self, worker: Worker, error: BaseException) -> None:
        """A refusal will not change. A race, an unreachable remote or a bug may, so it is tried again."""
        if not isinstance(error, LoopxError):
            if os.environ.get("LOOPX_DEBUG"):
                raise error
            bug = Unavailable("internal_error", f"{type(error).__name__}: {error}", "This is a bug in loopx.")
            error = self.session.safe(bug)
        agent = None
        if worker is not self._lander:
            agent = worker.name
        self.report.emit("warning", f"{error.message} {error.hint}".strip(), agent)
        if time.monotonic() - worker.began > FAULTS_FORGOTTEN_SECONDS:
            worker.faults = 0  # it had recovered from the earlier ones
        worker.faults += 1
        worker.rest(min(2.0 ** (worker.faults - 1), 600))
        most_faults = MOST_FAULTS
        if self.options.until_idle or self.ending:
            most_faults = MOST_FAULTS_WHEN_ENDING
        may_pass = error.exit_code > 2 or error.details.get("unfinished") or getattr(error, "network", False)
        if not may_pass or worker.faults > most_faults:
            self._fail(error.message)

    def _fail(self, trouble: str) -> None:
        if self.ending != "interrupted":
            self.ending = "failing"
        self.trouble = trouble

    def _end_threads(self) -> None:
        """A turn that is still running ends its host, and writes back what that cost."""
        self._queue_may_end.set()
        if self.busy or self.ending == "interrupted":
            self.code.interrupt.set()
        self._wake_queue()
        for worker in (*self._agents, self._lander):
            worker.close()
            job = worker.ended()
            if job and not job.exception() and job.result().get("result_kind"):
                self.report.took(job.result())
        self.report.flush()
        self.report.look()
        for agent in self.agents:
            if journal.pending(self.repo, self.goal_id, agent):
                self.report.warn(f"{agent}'s turn is unfinished; the next run records it and its cost.")
        if self._queue_has_work():
            self.report.warn("Work is left in the landing queue; the next run validates it, at no cost.")
        if acceptance.in_review(self.session.context(), self.goal_id):
            self.report.warn("Work is left in review, for the next run or for `loopx work approve`.")

    def _status(self) -> str:
        money = describe_money(self.report.spent, self.report.estimated_usd)
        spent = f"{self.report.turn_count} turns, {money}"
        if not self.busy:
            return f"{spent}; waiting; Ctrl-C ends the run"
        working = [f"{worker.name} {time.monotonic() - worker.began:.0f}s" for worker in self.busy]
        return f"{spent}; working: {', '.join(working)}"


def _default_agents(session: Session, goal: Goal) -> tuple[str, ...]:
    if session.call.agent_id:
        return (session.call.agent_id,)
    return goal.agents
