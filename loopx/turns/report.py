"""What a run tells: its events as they happen, the notify command, and its summary."""

from collections.abc import Callable
from typing import Any

from typing_extensions import TypedDict

from loopx import shell
from loopx.kernel.summaries import GateSummary, gate_summary
from loopx.model import times
from loopx.model.gate import Gate
from loopx.model.values import clip
from loopx.session import Session
from loopx.turns.options import Running
from loopx.turns.plan import Plan
from loopx.work import branch as work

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
    gates: list[GateSummary]


def line(event: Event) -> str:
    clock = times.moment(event["time"]).astimezone().strftime("%H:%M:%S")
    return f"{clock}  {event['agent_id'] or '*':<8} {event['message']}"


class Report:
    def __init__(self, session: Session, options: Running, on_event: Callable[[Event], None]) -> None:
        self.session, self.options, self.on_event = session, options, on_event
        self.goal_id = str(session.call.goal_id)
        self.results: list[dict[str, Any]] = []
        self.known_gates = {gate.gate_id for gate in self._open_gates()}
        self.told: set[str] = set()  # since the last turn

    @property
    def spent(self) -> float:
        return round(sum((result["cost_usd"] for result in self.results), 0.0), 6)

    def turn(self, result: dict[str, Any]) -> None:
        """A probe is no turn, and is told only if it saw something new."""
        if result["action"] != "probe":
            self.results.append(result)
            self.told.clear()
        elif result["summary"] is None:
            return
        title = clip(result["todo"]["title"], 80) if result["todo"] else "planning"
        landed = f" ({result['commit'][:10]})" if result["commit"] else ""
        why = f". {clip(result['reason'])}" if result["reason"] else ""
        self.emit("turn", f"{result['result_kind']}: {title}{landed}{why}", result["agent_id"])

    def waits(self, held: list[Plan]) -> None:
        todos_are_open = bool(self.session.context().state.todos(self.goal_id))
        for found in held:
            if found.state == "focus_wait":
                self._once("stop", found.reason)
            elif found.state == "throttled":
                self._once("quota", f"Out of quota: {found.reason}")
            elif not self.options.until_idle or found.state != "waiting" or todos_are_open:
                self._once("waiting", f"Waiting: {clip(found.reason)}")
        if not self.options.until_idle and not any(found.state in ENDINGS for found in held):
            self._once("waiting", "The run goes on when that changes. Ctrl-C or `loopx run --stop` ends it.")

    def gates(self) -> None:
        for gate in self._open_gates():
            if gate.gate_id not in self.known_gates:
                self.known_gates.add(gate.gate_id)
                self.emit("gate", f"Question {gate.gate_id}: {clip(gate.question, 300)}")

    def warn(self, message: str) -> None:
        self._once("warning", message)

    def stopped(self, ending: str) -> None:
        self.gates()
        self.emit("stop", f"The run has stopped: {ENDINGS[ending]}.")

    def emit(self, kind: str, message: str, agent: str | None = None) -> None:
        now = times.stamp(self.session.clock())
        self.on_event(Event(time=now, kind=kind, goal_id=self.goal_id, agent_id=agent, message=message))
        if self.options.notify and kind in NOTIFIED:
            told = {"LOOPX_EVENT": kind, "LOOPX_MESSAGE": message, "LOOPX_GOAL_ID": self.goal_id}
            if shell.run(self.options.notify, self.session.repo.root, 30, told).exit_code != 0:
                self.warn("The --notify command failed.")

    def _once(self, kind: str, message: str) -> None:
        if message not in self.told:
            self.told.add(message)
            self.emit(kind, message)

    def _open_gates(self) -> list[Gate]:
        return [gate for gate in self.session.context().state.gates(self.goal_id) if gate.status == "open"]

    def summary(self, ending: str) -> Summary:
        kinds, gates = [result["result_kind"] for result in self.results], self._open_gates()
        return {
            "goal_id": self.goal_id,
            "stopped_by": ending,
            "turn_count": len(kinds),
            "completed_count": sum(bool(r["todo"] and r["todo"]["status"] == "done") for r in self.results),
            "landed_count": sum(bool(result["commit"]) for result in self.results),
            "result_counts": {kind: kinds.count(kind) for kind in kinds},
            "cost_usd": self.spent,
            "unknown_cost_count": sum(not result["cost_known"] for result in self.results),
            "tokens": sum(result["tokens"] for result in self.results),
            "branch": work.branch(self.goal_id),
            "open_gate_count": len(gates),
            "gates": [gate_summary(gate) for gate in gates[:SHOWN_GATES]],
        }
