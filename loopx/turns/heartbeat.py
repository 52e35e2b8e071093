"""The heartbeat: turns in a loop, agents in parallel, until a limit. Should-run says who may work."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import fields, replace
from typing import Any

from loopx import local
from loopx.errors import Unavailable
from loopx.git import STATE_REF, Repo, read_text
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.values import clip
from loopx.session import Session
from loopx.turns import journal, readiness
from loopx.turns.driver import Driver
from loopx.turns.landing import WorkBranch
from loopx.turns.lane import Lane
from loopx.turns.options import Hosting, Once, Running
from loopx.turns.plan import Plan, cap_within
from loopx.turns.report import Event, Report, Summary, line
from loopx.turns.watch import Watch
from loopx.work import branch as work

__all__ = ["Heartbeat", "Summary", "ask_to_stop", "line"]

TICK_SECONDS = 0.05
LOOK_SECONDS = 60  # for what no commit announces, such as a command that has become trusted
HOST_WAIT_SECONDS = 15  # after a host answers `wait`
FIRST_BACKOFF_SECONDS = 15.0
LONGEST_BACKOFF_SECONDS = 3600
MOST_BACKOFFS = 12  # about five hours, which outlasts the usual usage windows


def ask_to_stop(repo: Repo, goal: Goal) -> list[str]:
    """The agents whose run will end."""
    local.write(_stop_path(repo, goal.goal_id), os.urandom(8).hex())
    running = []
    for agent in goal.agents:
        try:
            with local.Lock(journal.lane_path(repo, goal.goal_id, agent, "run"), 0):
                pass
        except Unavailable:
            running.append(agent)
    return running


def _stop_path(repo: Repo, goal_id: str) -> str:
    return journal.lane_path(repo, goal_id, "", "stop")


class Heartbeat:
    """`run` blocks, in any one thread. Setting `stop` ends it once the turns in flight have ended."""

    def __init__(
        self,
        session: Session,
        options: Running,
        stop: threading.Event | None = None,
        on_event: Callable[[Event], None] = lambda _: None,
    ) -> None:
        goal, named = session.context().goal(), session.call.agent_id
        self.session = session.child(goal_id=goal.goal_id, agent_id=None)
        self.repo, self.goal_id, self.options = session.repo, goal.goal_id, options
        self.stop = stop or threading.Event()
        self.report = Report(self.session, options, on_event)
        self.agents = tuple(dict.fromkeys(options.agents)) or ((named,) if named else goal.agents)
        self.lanes = [Lane(self.repo, goal.goal_id, agent) for agent in self.agents]
        shared = {each.name: getattr(options, each.name) for each in fields(Hosting)}
        self.once = Once(**shared, no_planning=options.until_idle)
        self.watch = Watch(self.session, options, self.report.warn)
        self.ending: str | None = None
        self.trouble = ""  # why it is failing
        self.backoffs = 0
        self.next_look = 0.0
        self.stop_mark = read_text(_stop_path(self.repo, goal.goal_id))

    @property
    def busy(self) -> list[Lane]:
        return [lane for lane in self.lanes if lane.process]

    def check(self) -> readiness.Ready:
        return readiness.check(self.session, self.session.context().goal(), self.agents, self.options)

    def run(self) -> Summary:
        for message in self.check()["warnings"]:
            self.report.warn(message)
        if self.options.share_work:  # which also tests the right to push it
            branch = WorkBranch(self.session, self.goal_id, share=True)
            branch.advance(lambda tip: tip or work.base(self.repo, self.goal_id))
        with ExitStack() as held:
            for agent in self.agents:
                lock = local.Lock(journal.lane_path(self.repo, self.goal_id, agent, "run"), 0.2)
                held.enter_context(
                    journal.occupied(lock, f"{agent} is in another run", "Try `loopx run --stop`")
                )
            try:
                self._beat()
            except KeyboardInterrupt:
                self.ending = "interrupted"
            finally:
                self._end_turns()
                self.report.stopped(self.ending or "failing")
        return self.report.summary(str(self.ending))

    def _beat(self) -> None:
        seen = None
        while True:
            self._collect()
            self.ending = self.ending or self._limit()
            tips = self.repo.ref(STATE_REF), self.repo.ref(work.ref(self.goal_id))
            if not self.ending and (tips != seen or time.monotonic() >= self.next_look):
                seen = tips
                self._round()
            if self.ending and not self.busy:
                return
            self.session.progress(self._status())
            time.sleep(TICK_SECONDS if self.busy else 5 * TICK_SECONDS)

    def _limit(self) -> str | None:
        options = self.options
        if self.stop.is_set() or read_text(_stop_path(self.repo, self.goal_id)) != self.stop_mark:
            return "stop"
        if options.until and times.stamp(self.session.clock()) >= options.until:
            return "until"
        return None if self._turn_is_left(0) else "max_turns"

    def _turn_is_left(self, running: int) -> bool:
        return self.options.max_turns is None or len(self.report.results) + running < self.options.max_turns

    def _round(self, last: bool = False) -> None:
        """Offer each free agent a turn. Before giving up for want of work, sync and ask once more."""
        self.watch.look(self.session.context().goal(), now=last)
        self.report.gates()
        self.next_look = min(time.monotonic() + LOOK_SECONDS, self.watch.next_sync)
        held = [self._offer(lane) for lane in self.lanes if not lane.process]
        if self.busy or not all(held):
            return
        reasons = {found.state: found.reason for found in held if found}
        self.report.waits([found for found in held if found])
        if ending := next((state for state in ("terminal", "max_usd") if state in reasons), None):
            self.ending = ending
        elif self.options.until_idle and not last:
            self._round(last=True)
        elif self.options.until_idle:
            trouble = reasons.get("unready") or reasons.get("blocked_health")
            self.ending, self.trouble = ("failing", trouble) if trouble else ("idle", "")

    def _offer(self, lane: Lane) -> Plan | None:
        """Start the lane's turn, or return what holds it."""
        options = self.options
        if lane.rests_until > time.monotonic():
            self.next_look = min(self.next_look, lane.rests_until)
            return None
        if not self._turn_is_left(len(self.busy)):
            return None
        driver = Driver(self.session, self.goal_id, lane.agent, self.once)
        found = driver.preview()
        if found.runs or journal.pending(self.repo, self.goal_id, lane.agent):
            if options.max_usd is None:
                lane.start(self.once, 0.0)
                return None
            free = options.max_usd - self.report.spent - sum(each.cap_usd for each in self.busy)
            if (cap := cap_within(driver.session.context(), found.goal, options, free)) is not None:
                cap = min(cap, found.cap_usd or cap)
                lane.start(replace(self.once, turn_usd=cap), cap)  # or the turn would choose its own
                return None
            if found.action == "sign_off":
                lane.start(replace(self.once, host=None, host_command=None, host_args=()), 0.0)
                return None
            found = found.held("wait", "max_usd", "the rest of the run's money does not cover its turn")
        seconds = found.decision["scheduler_hint"]["interval_seconds"] or LOOK_SECONDS
        self.next_look = min(self.next_look, time.monotonic() + seconds)
        return found

    def _collect(self) -> None:
        for lane in self.busy:
            if lane.title is None and (turn := journal.pending(self.repo, self.goal_id, lane.agent)):
                lane.title = clip(turn.title, 80)
                if turn.action != "probe":
                    verb = "repairs" if turn.route == "repair_required" else "takes"
                    self.report.emit("started", f"{verb}: {lane.title}", lane.agent)
            if ended := lane.finished():
                self.next_look = 0.0
                code, result = ended
                if result.get("result_kind") and not result.get("unfinished"):
                    self._took(lane, result)
                elif code == 0 or result.get("route") in ("blocked", "contract_error"):  # it lost the race
                    lane.rest(4 * TICK_SECONDS)
                elif self.ending != "interrupted":
                    self._faulted(lane, code, result)

    def _took(self, lane: Lane, result: dict[str, Any]) -> None:
        lane.faults = 0
        self.report.turn(result)
        if result["excuse"] in ("rate_limit", "login", "outage"):
            self._back_off(result["reason"])
        elif result["excuse"] == "host_missing":
            self._fail(f"{result['reason']} {result['detail'] or ''}".strip())
        elif result["action"] in ("deliver", "plan"):
            self.backoffs = 0
            if result["result_kind"] == "wait" and not self.options.until_idle:
                lane.rest(HOST_WAIT_SECONDS)

    def _back_off(self, reason: str) -> None:
        """All agents use one account, so all rest. Turns that were already running count as one refusal."""
        if all(lane.rests_until > time.monotonic() for lane in self.lanes):
            return
        seconds = min(FIRST_BACKOFF_SECONDS * 2**self.backoffs, LONGEST_BACKOFF_SECONDS)
        self.backoffs += 1
        for lane in self.lanes:
            lane.rest(seconds)
        if self.backoffs > MOST_BACKOFFS:
            self._fail(reason)
        else:
            self.report.emit("backoff", f"{reason} All agents rest for {seconds:g} s.")

    def _faulted(self, lane: Lane, code: int, result: dict[str, Any]) -> None:
        """A refusal will not change. A race, an unreachable remote or a crash may, so it is tried again."""
        error = result["error"]
        self.report.emit("warning", f"{error['message']} {error['hint']}".strip(), lane.agent)
        lane.faults += 1
        lane.rest(min(2.0 ** (lane.faults - 1), 600))
        lasting = code in (1, 2) and not result.get("unfinished")
        if lasting or lane.faults > (3 if self.options.until_idle else MOST_BACKOFFS):
            self._fail(error["message"])

    def _fail(self, trouble: str) -> None:
        self.ending, self.trouble = self.ending or "failing", trouble

    def _end_turns(self) -> None:
        """Each ends its host and writes back what that cost."""
        for lane in self.lanes:
            if lane.process:
                lane.process.terminate()
        while self.busy:
            self._collect()
            time.sleep(TICK_SECONDS)
        for agent in self.agents:
            if journal.pending(self.repo, self.goal_id, agent):
                self.report.warn(f"{agent}'s turn is unfinished; the next run records it and its cost.")

    def _status(self) -> str:
        lanes = (f"{lane.agent} {time.monotonic() - lane.began:.0f}s" for lane in self.busy)
        return f"{len(self.report.results)} turns, ${self.report.spent:,.2f}; " + (
            f"working: {', '.join(lanes)}" if self.busy else "waiting; Ctrl-C ends the run"
        )
