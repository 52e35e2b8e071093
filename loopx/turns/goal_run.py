"""One goal's part in a run: a thread for each of its agents, and one for its landing queue."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import fields
from typing import Any

from loopx import local
from loopx.errors import LoopxError, Refused, Unavailable
from loopx.kernel import acceptance, plans
from loopx.model import times
from loopx.model.goal import Goal
from loopx.session import Session
from loopx.turns import budget, journal, readiness, rest_notes, resting, staffing
from loopx.turns.driver import Driver
from loopx.turns.options import Hosting, Once, Running
from loopx.turns.plan import ACTIONS_WITH_A_HOST, Plan
from loopx.turns.report import Event, Report
from loopx.turns.retiring import StopRequests
from loopx.turns.shares import Demand
from loopx.turns.watch import Watch
from loopx.turns.worker import Worker
from loopx.work import reverts, waiting
from loopx.work.goal_code import GoalCode
from loopx.work.queue import Queue

LOOK_SECONDS = 60  # for what no commit announces, such as a command that has become trusted
LOST_RACE_SECONDS = 0.05
HOST_WAIT_SECONDS = 15  # after a host answers `wait`
FAULTS_FORGOTTEN_SECONDS = 3600
MOST_FAULTS = 12
MOST_FAULTS_WHEN_ENDING = 3


class GoalRun:
    """Only the run's own thread calls it. `rests` is by host, and is shared with the run's other goals."""

    def __init__(
        self,
        session: Session,
        goal: Goal,
        agents: tuple[str, ...],
        options: Running,
        rests: dict[str, resting.HostRest],
        on_event: Callable[[Event], None],
        wake: Callable[[], None],
    ) -> None:
        self.session = session.child(goal_id=goal.goal_id, agent_id=None)
        self.repo = session.repo
        self.goal_id = goal.goal_id
        self.agents = agents
        self.options = options
        self.report = Report(self.session, options, on_event)
        self.code = GoalCode(self.repo, goal.goal_id, options.setup, options.share_work)
        self.code.notify = self.report.notice
        self.watch = Watch(
            self.session,
            self.code,
            options,
            self.report.warn,
            lambda done: self.report.emit("forge", done),
            self.report.completed,
        )
        shared = {declared.name: getattr(options, declared.name) for declared in fields(Hosting)}
        self.once = Once(**shared, no_planning=options.until_idle)
        self.ending: str | None = None
        self.trouble = ""  # why it is failing
        self.next_look = 0.0
        self.served = 0.0  # see `Demand`
        self.held: dict[str, Plan] = {}  # by agent, why it had no turn when it was last offered one
        self.queue_has_work = False
        self._weight = goal.quota_compute or 1.0
        self._wake = wake
        self._workers = [Worker(self.session, agent, wake) for agent in agents]
        self._registered = list(self._workers)
        self._lander = Worker(self.session, "queue", wake)
        self._queue: Queue | None = None
        self._queue_may_end = False
        self._rests = rests
        self._unbooked_usd: dict[str, float] = {}  # by agent, for a turn that could not be written back
        self._stop_requests = StopRequests(self.repo, goal.goal_id, agents)
        self._run_locks = {agent: ExitStack() for agent in agents}

    @property
    def busy(self) -> list[Worker]:
        return [worker for worker in self._workers if worker.busy]

    @property
    def is_idle(self) -> bool:
        """Whether nothing is under way, and no agent had a turn to take when it was last asked."""
        return not self.queue_has_work and all(worker.name in self.held for worker in self._registered)

    @property
    def lacks_money(self) -> bool:
        return any(chosen.state == "max_usd" for chosen in self.held.values())

    @property
    def ends_at_a_plan(self) -> bool:
        """Whether only a person's word on a plan is left, and the run is not to wait for it."""
        if self.options.wait_for_plans or self.options.until_idle:
            return False
        context = self.session.context()
        goal = context.goal()
        return not goal.follows_forge and plans.is_all_that_waits(context, goal)

    @property
    def has_drained(self) -> bool:
        queue_gave_up = self._lander.faults > MOST_FAULTS_WHEN_ENDING
        return not self.busy and (not self.queue_has_work or queue_gave_up)

    def demand(self) -> Demand:
        busy = self.busy
        reserved = sum(worker.reserved_usd for worker in busy) + sum(self._unbooked_usd.values())
        return Demand(
            goal_id=self.goal_id,
            weight=self._weight,
            served=self.served + len(busy) / self._weight,
            turns=self.report.turn_count + len(busy),
            usd=round(self.report.spent + reserved, 6),
            has_work=not (self.ending or self.is_idle),
        )

    # Beginning

    def check(self, base: bool) -> readiness.Ready:
        """Test that everything is ready. With `base`, validate that too."""
        ready = readiness.check(self.session, self.code, self.agents, self.options)
        if base:
            ready["checks"]["base"] = readiness.check_base(self.session, self.code)
        return ready

    def take_agents(self) -> None:
        """Keep all of them from other runs of the goal, or none."""
        with ExitStack() as on_failure:
            for agent in self.agents:
                lock = local.Lock(journal.lane_path(self.repo, self.goal_id, agent, "run"), 0.2)
                on_failure.enter_context(self._run_locks[agent]).enter_context(
                    journal.occupied(lock, f"{agent} is in another run", "Try `loopx run --stop`")
                )
            on_failure.pop_all()
        rest_notes.clear(self.repo, self.goal_id, self.agents)

    def release_agents(self) -> None:
        for lock in self._run_locks.values():
            lock.close()

    def catch_up(self) -> None:
        """Agents start from the base branch as it is now."""
        goal = self.code.with_base(self.session.context().goal())
        self.code.fetch(goal)
        self.session.progress("Taking in the base branch")
        Queue(self.session, self.code).catch_up()
        start = self.code.starting_point(goal)
        if self.code.remote and start:  # which also tests the right to push it
            self.code.branch.advance(self.code.branch.tip, start)

    # Looking

    def look(self) -> None:
        self.next_look = time.monotonic() + LOOK_SECONDS
        # Asked before the reports and the offers, so that what ends meanwhile is not missed.
        self.look_at_queue()
        self.report.look()

    def look_at_queue(self) -> None:
        context = self.session.context()
        goal = context.goal()
        self.queue_has_work = bool(
            waiting.pending(context, goal, self.code) or reverts.pending(context, goal, self.code)
        )
        if self._queue and self._queue.is_served_here and goal.follows_forge and not self.ending:
            # A pull request that has just merged may bring what other todos wait for.
            self.queue_has_work |= bool(waiting.incoming(context, self.code.with_base(goal), self.code))

    def heed_stop_requests(self) -> None:
        """Let go of each agent that was asked to stop, once its turn has ended. Another run may take it."""
        for worker in list(self._workers):
            if not worker.busy and self._stop_requests.asked(worker.name):
                self._workers.remove(worker)
                worker.close()
                self._run_locks[worker.name].close()
                self.report.notice(f"{worker.name} has left the run.")
                self.next_look = 0.0
        if self._stop_requests.asked() or not self._workers:
            self.ending = self.ending or "stop"

    # The queue

    def keep_queue_going(self) -> None:
        if not self._lander.busy and not self._lander.resting:
            self._lander.start(self._serve_queue)

    def _serve_queue(self, session: Session) -> dict[str, Any]:
        if self._queue is None:
            self._queue = Queue(session, self.code, on_move=self._wake)
        self._queue.serve(lambda: self._queue_may_end)
        return {}

    def _wake_queue(self) -> None:
        if self._queue:
            self._queue.wake.set()

    # Starting turns

    def free_workers(self, sync_now: bool) -> list[Worker]:
        """Those that may be offered a turn, after a look at the outside world."""
        self.watch.look(self.session.context().goal(), now=sync_now)
        self._look_again_by(self.watch.next_sync)
        goal = self.session.context().goal()
        self._weight = goal.quota_compute or self._weight  # 0 pauses the goal, which then has no work
        self._registered = [worker for worker in self._workers if worker.name in goal.agents]
        for agent, chosen in list(self.held.items()):
            if agent not in goal.agents or chosen.state == "max_usd":  # money may have come free
                del self.held[agent]
        if self.options.in_place and self.queue_has_work:
            return []  # returned work could not be told from the next todo's in the same files
        if not self._registered:
            self.fail("This run's agents were removed from the goal.")
        return [worker for worker in self._registered if not worker.busy]

    def offer(self, worker: Worker, run_usd: float | None) -> None:
        """Start the agent's turn, or note what holds it. `run_usd` is what is left of the run's money."""
        self.held.pop(worker.name, None)
        if worker.resting:
            self._look_again_by(worker.rests_until)
            return
        driver = Driver(self.session, self.code, worker.name, self.once)
        unfinished = journal.pending(self.repo, self.goal_id, worker.name)
        owed_usd = 0.0
        if unfinished:
            owed_usd = budget.owed_usd(self.repo, unfinished)
        if run_usd is not None:
            run_usd += self._unbooked_usd.get(worker.name, 0.0) - owed_usd
            driver.run_usd = run_usd
        preview = driver.preview()
        chosen = preview.plan
        rest = self._rest_of(worker.name)
        if rest.resting and chosen.action in ACTIONS_WITH_A_HOST:
            self._look_again_by(rest.until)
            return
        if run_usd is not None:
            chosen = self._with_share(driver, chosen, run_usd)
        if chosen.runs or unfinished or preview.needs_base_check or preview.clears_up:
            self._start_turn(worker, chosen.reserved_usd + owed_usd)
            return
        seconds = chosen.decision["scheduler_hint"]["interval_seconds"] or LOOK_SECONDS
        self._look_again_by(time.monotonic() + seconds)
        self.held[worker.name] = chosen

    def _with_share(self, driver: Driver, chosen: Plan, run_usd: float) -> Plan:
        """Lower a turn's default cap to its share of the money, so that agents work side by side."""
        if chosen.action != "deliver" or driver.staff(chosen.goal).turn_usd is not None:
            return chosen
        unspent_usd = run_usd + sum(worker.reserved_usd for worker in self.busy)
        share = budget.share(driver.session.context(), chosen.goal, unspent_usd, len(self._workers))
        return chosen._replace(reserved_usd=min(chosen.reserved_usd, share))

    def _look_again_by(self, moment: float) -> None:
        self.next_look = min(self.next_look, moment)

    def _start_turn(self, worker: Worker, reserved_usd: float) -> None:
        def take_turn(session: Session) -> dict[str, Any]:
            driver = Driver(session.child(agent_id=worker.name), self.code, worker.name, self.once)
            if self.options.max_usd is not None:
                driver.run_usd = reserved_usd
            driver.on_start = self.report.started
            try:
                return driver.take_turn()
            finally:
                self._wake_queue()

        self._unbooked_usd.pop(worker.name, None)
        worker.start(take_turn, reserved_usd)

    # Ended turns

    def collect(self) -> None:
        self.report.flush()
        for worker in (*self._workers, self._lander):
            reserved_usd = worker.reserved_usd
            job = worker.ended()
            if job is None:
                continue
            self.next_look = 0.0
            if job.exception() and self._has_journal(worker):
                self._unbooked_usd[worker.name] = reserved_usd
            self._job_ended(worker, job)

    def _has_journal(self, worker: Worker) -> bool:
        return os.path.exists(journal.lane_path(self.repo, self.goal_id, worker.name, "json"))

    def _job_ended(self, worker: Worker, job: Future[Any]) -> None:
        error = job.exception()
        if isinstance(error, Refused) and error.code == "agent_not_registered" and worker is not self._lander:
            return  # it was removed as its turn began, and the others go on
        if error:
            self._faulted(worker, error)
        if error or worker is self._lander:
            return
        result = job.result()
        if result["result_kind"] is None:  # another agent took the todo first
            worker.rest(LOST_RACE_SECONDS)
            return
        worker.faults = 0
        self.report.took(result)
        if result["action"] != "probe":
            self.served += 1 / self._weight
        if result["excuse"] in resting.RESTING_EXCUSES:
            self._rest_host(worker.name, result["reason"], result["reset_at"])
        elif result["excuse"] == "host_missing":
            self.fail(f"{result['reason']} {result['detail'] or ''}".strip())
        elif result["action"] in ("deliver", "plan", "review"):
            self._rest_of(worker.name).worked()
            if result["result_kind"] == "wait" and not (self.options.until_idle or result["excuse"]):
                worker.rest(HOST_WAIT_SECONDS)

    def _rest_of(self, agent: str) -> resting.HostRest:
        return self._rests[staffing.of(self.session.context().goal(), agent, self.once).host_id]

    def _rest_host(self, agent: str, reason: str, reset_at: str | None) -> None:
        """Rest the agents on this agent's host. The goal fails once it has given up on every host."""
        reset_seconds = None
        if reset_at:
            reset_seconds = (times.moment(reset_at) - self.session.clock()).total_seconds()
        rest = self._rest_of(agent)
        seconds = rest.begin(reset_seconds)
        if seconds is None:
            return
        if all(self._rest_of(worker.name).given_up for worker in self._workers):
            self.fail(reason)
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
            self.fail(error.message)

    # Ending

    def fail(self, trouble: str) -> None:
        self.ending = "failing"
        self.trouble = trouble

    def end_threads(self) -> None:
        """A turn that is still running ends its host, and writes back what that cost. `close` waits."""
        self._queue_may_end = True
        if self.busy or self.ending == "interrupted":
            self.code.interrupt.set()
        self._wake_queue()

    def close(self) -> None:
        self.end_threads()
        for worker in (*self._workers, self._lander):
            worker.close()
            job = worker.ended()
            if job and not job.exception() and job.result().get("result_kind"):
                self.report.took(job.result())
        self.code.save_spares()
        self.report.flush()
        goal = self.session.context().goal()
        if goal.follows_forge and self.ending in ("max_turns", "until", "max_usd", "stop", "failing"):
            self.watch.poll(goal, at_once=True)  # for the last work's pull request, and each issue's stage
        self.look()
        for agent in self.agents:
            if journal.pending(self.repo, self.goal_id, agent):
                self.report.warn(f"{agent}'s turn is unfinished; the next run records it and its cost.")
        if self.queue_has_work:
            self.report.warn("Work is left in the landing queue; the next run validates it, at no cost.")
        if acceptance.in_review(self.session.context(), self.goal_id):
            self.report.warn("Work is left in review, for the next run or for `loopx work approve`.")
        self.report.stopped(self.ending or "failing")
        self.release_agents()
