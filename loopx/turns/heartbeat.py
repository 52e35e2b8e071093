"""The heartbeat: turns in a loop, agents in parallel, until a limit. Should-run says who may work."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import fields, replace
from typing import Any

from typing_extensions import TypedDict

from loopx import local, shell
from loopx.errors import Conflict, Unavailable
from loopx.git import STATE_REF, Repo, read_text
from loopx.kernel.cards import GateCard, gate_card
from loopx.model import times
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.values import clip
from loopx.session import Session
from loopx.store import work
from loopx.turns import journal, readiness
from loopx.turns.driver import Driver
from loopx.turns.landing import WorkBranch
from loopx.turns.lane import Lane
from loopx.turns.options import Hosting, Once, Running
from loopx.turns.plan import Plan, cap_within
from loopx.turns.watch import Watch

TICK_SECONDS = 0.05
LOOK_SECONDS = 60  # for what no commit announces, such as a command that has become trusted
HOST_WAIT_SECONDS = 180
FIRST_BACKOFF_SECONDS = 15.0
LONGEST_BACKOFF_SECONDS = 3600
MOST_BACKOFFS = 12  # about five hours, which outlasts the usual usage windows
SHOWN_GATES = 10
NOTIFIED = ("gate", "quota", "stop")
ENDINGS = {
    "max_turns": "the turns are used",
    "until": "the time is up",
    "max_usd": "what is left of the money does not cover a turn",
    "idle": "nothing is runnable",
    "terminal": "the goal is finished",
    "stop": "it was asked to",
    "interrupted": "it was interrupted",
    "failing": "turns cannot be taken",
}


class Event(TypedDict):
    time: str
    kind: str  # started, turn, waiting, backoff, warning, gate, quota or stop
    goal_id: str
    agent_id: str | None
    message: str


class Summary(TypedDict):
    goal_id: str
    stopped_by: str
    turn_count: int
    completed_count: int
    landed_count: int
    result_counts: dict[str, int]
    cost_usd: float
    unknown_cost_count: int
    tokens: int
    branch: str
    open_gate_count: int
    gates: list[GateCard]


def line(event: Event) -> str:
    clock = times.moment(event["time"]).astimezone().strftime("%H:%M:%S")
    return f"{clock}  {event['agent_id'] or '*':<8} {event['message']}"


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
        goal, named = session.scope().goal(), session.call.agent_id
        self.session = session.child(goal_id=goal.goal_id, agent_id=None)
        self.repo, self.goal_id, self.options = session.repo, goal.goal_id, options
        self.stop, self.on_event = stop or threading.Event(), on_event
        self.agents = tuple(dict.fromkeys(options.agents)) or ((named,) if named else goal.agents)
        self.lanes = [Lane(self.repo, goal.goal_id, agent) for agent in self.agents]
        shared = {each.name: getattr(options, each.name) for each in fields(Hosting)}
        self.once = Once(**shared, no_planning=options.until_idle)
        self.watch = Watch(self.session, options, self._warn)
        self.results: list[dict[str, Any]] = []
        self.ending: str | None = None
        self.trouble = ""  # why it is failing
        self.backoffs = 0
        self.next_look = 0.0
        self.told = {f"gate {gate.gate_id}" for gate in self._open_gates()}  # all else is news after a turn
        self.stop_mark = read_text(_stop_path(self.repo, goal.goal_id))

    @property
    def busy(self) -> list[Lane]:
        return [lane for lane in self.lanes if lane.process]

    @property
    def spent(self) -> float:
        return round(sum((result["cost_usd"] for result in self.results), 0.0), 6)

    def check(self) -> dict[str, str]:
        return readiness.check(self.session, self.session.scope().goal(), self.agents, self.options)

    def run(self) -> Summary:
        self.check()
        if self.options.share_work:  # which also tests the right to push it
            branch = WorkBranch(self.session, self.goal_id, share=True)
            branch.advance(lambda tip: tip or work.base(self.repo, self.goal_id))
        tip = self.repo.ref(work.ref(self.goal_id))
        if tip and not (work.is_ancestor(self.repo, "HEAD", tip) or work.is_ancestor(self.repo, tip, "HEAD")):
            self._warn("The agents will not see your latest commits until you run `loopx work update`.")
        with ExitStack() as held:
            for agent in self.agents:
                try:
                    held.enter_context(
                        local.Lock(journal.lane_path(self.repo, self.goal_id, agent, "run"), 0.2)
                    )
                except Unavailable:
                    hint = "End it with `loopx run --stop`, or name other agents."
                    raise Conflict("agent_busy", f"{agent} is in another run in this clone.", hint) from None
            try:
                self._beat()
            except KeyboardInterrupt:
                self.ending = "interrupted"
            finally:
                self._end_turns()
                self._announce_gates()
                self._emit("stop", None, f"The run has stopped: {ENDINGS[self.ending or 'failing']}.")
        return self._summary()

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
        return (
            "max_turns" if options.max_turns is not None and len(self.results) >= options.max_turns else None
        )

    def _round(self, last: bool = False) -> None:
        """Offer each free agent a turn. Before giving up for want of work, sync and ask once more."""
        self.watch.look(self.session.scope().goal(), now=last)
        self._announce_gates()
        self.next_look = min(time.monotonic() + LOOK_SECONDS, self.watch.next_sync)
        held = [self._offer(lane) for lane in self.lanes if not lane.process]
        if self.busy or not all(held):
            return
        reasons = {found.state: found.reason for found in held if found}
        self._announce_waits([found for found in held if found])
        if "throttled" in reasons:
            self._once("quota", "quota", reasons["throttled"])
        if ending := next((state for state in ("terminal", "max_usd") if state in reasons), None):
            self.ending = ending
        elif self.options.until_idle and not last:
            self._round(last=True)
        elif self.options.until_idle:
            trouble = reasons.get("unready") or reasons.get("blocked_health")
            self.ending, self.trouble = ("failing", trouble) if trouble else ("idle", "")

    def _announce_waits(self, held: list[Plan]) -> None:
        for found in held:
            if found.state == "focus_wait":
                self._once(found.reason, "stop", found.reason)
            elif not self.options.until_idle or found.state != "waiting":
                self._once(found.reason, "waiting", f"Waiting: {found.reason}")

    def _offer(self, lane: Lane) -> Plan | None:
        """Start the lane's turn, or return what holds it."""
        options = self.options
        if lane.rests_until > time.monotonic():
            self.next_look = min(self.next_look, lane.rests_until)
            return None
        if options.max_turns is not None and len(self.results) + len(self.busy) >= options.max_turns:
            return None
        driver = Driver(self.session, self.goal_id, lane.agent, self.once)
        found = driver.preview()
        if found.runs or journal.pending(self.repo, self.goal_id, lane.agent):
            if options.max_usd is None:
                lane.start(self.once, 0.0)
                return None
            free = options.max_usd - self.spent - sum(each.cap_usd for each in self.busy)
            if (cap := cap_within(driver.session.scope(), found.goal, options, free)) is not None:
                cap = min(cap, found.cap_usd or cap)
                lane.start(replace(self.once, turn_usd=cap), cap)  # or the turn would choose its own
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
                    self._emit("started", lane, f"{verb}: {lane.title}")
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
        if result["action"] != "probe":
            self.results.append(result)
            self.told = {each for each in self.told if each.startswith("gate ")}
        elif result["summary"] is None:
            return
        self._emit("turn", lane, _outcome(result))
        if result["excuse"] in ("rate_limit", "login"):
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
            self._emit("backoff", None, f"{reason} All agents rest for {seconds:g} s.")

    def _faulted(self, lane: Lane, code: int, result: dict[str, Any]) -> None:
        """A refusal will not change. A race, an unreachable remote or a crash may, so it is tried again."""
        self._emit("warning", lane, f"{result['error']['message']} {result['error']['hint']}".strip())
        lane.faults += 1
        lane.rest(min(2.0 ** (lane.faults - 1), 600))
        lasting = code in (1, 2) and not result.get("unfinished")
        if lasting or lane.faults > (3 if self.options.until_idle else MOST_BACKOFFS):
            self._fail(result["error"]["message"])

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

    def _open_gates(self) -> list[Gate]:
        return [gate for gate in self.session.scope().state.gates(self.goal_id) if gate.status == "open"]

    def _announce_gates(self) -> None:
        for gate in self._open_gates():
            self._once(f"gate {gate.gate_id}", "gate", f"Question {gate.gate_id}: {clip(gate.question, 300)}")

    def _warn(self, message: str) -> None:
        self._once(message, "warning", message)

    def _once(self, name: str, kind: str, message: str) -> None:
        if name not in self.told:
            self.told.add(name)
            self._emit(kind, None, message)

    def _emit(self, kind: str, lane: Lane | None, message: str) -> None:
        now, agent = times.stamp(self.session.clock()), lane.agent if lane else None
        self.on_event(Event(time=now, kind=kind, goal_id=self.goal_id, agent_id=agent, message=message))
        if self.options.notify and kind in NOTIFIED:
            told = {"LOOPX_EVENT": kind, "LOOPX_MESSAGE": message, "LOOPX_GOAL_ID": self.goal_id}
            if shell.run(self.options.notify, self.repo.root, 30, told).exit_code != 0:
                self._warn("The --notify command failed.")

    def _status(self) -> str:
        lanes = (f"{lane.agent} {time.monotonic() - lane.began:.0f}s" for lane in self.busy)
        return f"{len(self.results)} turns, ${self.spent:,.2f}; " + (
            f"working: {', '.join(lanes)}" if self.busy else "waiting; Ctrl-C ends the run"
        )

    def _summary(self) -> Summary:
        kinds, gates = [result["result_kind"] for result in self.results], self._open_gates()
        return {
            "goal_id": self.goal_id,
            "stopped_by": str(self.ending),
            "turn_count": len(kinds),
            "completed_count": sum(bool(r["todo"] and r["todo"]["status"] == "done") for r in self.results),
            "landed_count": sum(bool(result["commit"]) for result in self.results),
            "result_counts": {kind: kinds.count(kind) for kind in kinds},
            "cost_usd": self.spent,
            "unknown_cost_count": sum(not result["cost_known"] for result in self.results),
            "tokens": sum(result["tokens"] for result in self.results),
            "branch": work.branch(self.goal_id),
            "open_gate_count": len(gates),
            "gates": [gate_card(gate) for gate in gates[:SHOWN_GATES]],
        }


def _outcome(result: dict[str, Any]) -> str:
    title = clip(result["todo"]["title"], 80) if result["todo"] else "planning"
    landed = f" ({result['commit'][:10]})" if result["commit"] else ""
    why = f". {clip(result['reason'])}" if result["reason"] else ""
    return f"{result['result_kind']}: {title}{landed}{why}"
