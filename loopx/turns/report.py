"""What a run tells: its events as they happen, the notify command, and its summary."""

from collections import Counter
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from typing import Any, NotRequired

from typing_extensions import TypedDict

from loopx import shell
from loopx.attention import questions, unmerged_work
from loopx.git import history
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.summaries import GateSummary, gate_summary
from loopx.kernel.turn_results import VALIDATED
from loopx.model import times
from loopx.model.gate import Gate
from loopx.model.run import Run, in_plain_words
from loopx.model.values import clip, listing
from loopx.session import Session
from loopx.turns import result
from loopx.turns.journal import Journal
from loopx.turns.options import Running
from loopx.turns.plan import Plan
from loopx.work import branch

SHOWN_GATES = 10
SHOWN_TITLES = 3
NOTIFIED = ("gate", "quota", "stop")
NOTIFY_SECONDS = 30
ENDINGS = {
    "max_turns": "the turns are used",
    "until": "the time is up",
    "max_usd": "what is left of the money does not cover a turn",
    "idle": "nothing is runnable",
    "plan": "no work is left until you decide on more",
    "terminal": "the goal is finished",
    "stop": "it was asked to",
    "interrupted": "it was interrupted",
    "failing": "turns cannot be taken",
}


class Event(TypedDict):
    time: str
    kind: str  # started, submitted, turn, denied, waiting, backoff, warning, gate, quota or stop
    goal_id: str
    agent_id: str | None
    message: str


class Question(GateSummary):
    holds: str | None  # a sentence that names the todos which wait, unless the question itself does


class Tally(TypedDict):
    goal_id: str | None  # None for all goals together, as is `branch`
    stopped_by: str
    turn_count: int
    completed_count: int
    landed_count: int
    pull_request_count: int  # todos that wait only for the merge of their own pull request
    result_counts: dict[str, int]
    cost_usd: float
    estimated_usd: float  # the part of `cost_usd` that no host reported
    unknown_cost_count: int
    tokens: int
    branch: str | None
    open_gate_count: int
    gates: list[Question]


class Summary(Tally):
    goals: NotRequired[list[Tally]]  # with --all


def of_all(goals: list[Summary], ending: str) -> Summary:
    """The summary of a run of several goals."""
    result_counts: Counter[str] = Counter()
    for goal in goals:
        result_counts.update(goal["result_counts"])
    return {
        "goal_id": None,
        "stopped_by": ending,
        "turn_count": sum(goal["turn_count"] for goal in goals),
        "completed_count": sum(goal["completed_count"] for goal in goals),
        "landed_count": sum(goal["landed_count"] for goal in goals),
        "pull_request_count": sum(goal["pull_request_count"] for goal in goals),
        "result_counts": dict(result_counts),
        "cost_usd": round(sum(goal["cost_usd"] for goal in goals), 6),
        "estimated_usd": round(sum(goal["estimated_usd"] for goal in goals), 6),
        "unknown_cost_count": sum(goal["unknown_cost_count"] for goal in goals),
        "tokens": sum(goal["tokens"] for goal in goals),
        "branch": None,
        "open_gate_count": sum(goal["open_gate_count"] for goal in goals),
        "gates": [gate for goal in goals for gate in goal["gates"]][:SHOWN_GATES],
        "goals": list(goals),
    }


def line(event: Event, with_goal: bool = False) -> str:
    clock = times.moment(event["time"]).astimezone().strftime("%H:%M:%S")
    who = f"{event['agent_id'] or '*':<8}"
    if with_goal:
        who = f"{event['goal_id']:<12} {who}"
    return f"{clock}  {who} {event['message']}"


class Report:
    """Other threads may call `started` and `notice`. The rest is for the run's own thread."""

    def __init__(self, session: Session, options: Running, on_event: Callable[[Event], None]) -> None:
        self.session = session
        self.options = options
        self.on_event = on_event
        self.goal_id = str(session.call.goal_id)
        self.turn_count = 0
        self.spent = 0.0
        self.estimated_usd = 0.0
        self._tokens = 0
        self._unknown_cost_count = 0
        self._completed_ids: set[str] = set()
        self._landed: list[str] = []  # commits, oldest first
        self._result_counts: Counter[str] = Counter()
        self._from_threads: SimpleQueue[tuple[str, str, str | None]] = SimpleQueue()
        self._told: set[str] = set()  # since the last turn
        self._announced_tip: str | None = None  # of the work branch, when it was last said to be ready
        context = session.context()
        self._known_gates = {gate.gate_id for gate in self._open_gates(context)}
        self._runs_seen_until = context.time

    def started(self, turn: Journal) -> None:
        if turn.action == "probe":
            return
        verb = "takes"
        if turn.route == "repair_required":
            verb = "repairs"
        elif turn.reviews:
            verb = "reviews"
        self._from_threads.put(("started", f"{verb}: {clip(turn.title, 80)}", turn.agent_id))

    def notice(self, message: str) -> None:
        self._from_threads.put(("warning", message, None))

    def flush(self) -> None:
        """Tell what other threads have said."""
        while not self._from_threads.empty():
            self.emit(*self._from_threads.get())

    def took(self, turn: Mapping[str, Any]) -> None:
        """A host has ended. A probe is no turn, and is told only if it saw something new."""
        self.flush()
        if turn["action"] == "probe":
            if turn["summary"] is not None:
                self._tell(turn)
            return
        self.turn_count += 1
        self.spent = round(self.spent + turn["cost_usd"], 6)
        self.estimated_usd = round(self.estimated_usd + turn["estimated_usd"], 6)
        self._tokens += turn["tokens"]
        self._unknown_cost_count += not turn["cost_known"]
        self._told.clear()
        for command in turn["denied"]:
            self.emit("denied", f"was denied: {' '.join(command.split())}", turn["agent_id"])
        if turn["result_kind"] == result.SUBMITTED:
            self.emit("submitted", f"submits: {_title(turn)}", turn["agent_id"])
        else:
            self._ended(turn)

    def completed(self, todo_id: str) -> None:
        self._completed_ids.add(todo_id)

    def look(self) -> None:
        """Tell what is new in the state: submissions that have left the queue, and questions."""
        context = self.session.context()
        new_runs = []
        for run in context.state.runs(self.goal_id):
            if run.created_at <= self._runs_seen_until:
                break
            if self._is_of_our_submission(context, run):
                new_runs.append(run)
        for run in reversed(new_runs):
            self._runs_seen_until = run.created_at
            blank = result.blank(self.goal_id, str(run.agent_id), "ready_for_host", "deliver")
            self._ended(result.with_run(context, blank, run))
        for gate in self._open_gates(context):
            if gate.gate_id not in self._known_gates:
                self._known_gates.add(gate.gate_id)
                asked = f"Question {gate.gate_id}: {clip(gate.question, 300)}"
                self.emit("gate", f"{asked} {_holds(context, gate) or ''}".rstrip())
        self._announce_finished_work(context)

    def _announce_finished_work(self, context: Context) -> None:
        """A run outlives its todos, to plan more. Nobody should wait for that to take what is done."""
        tip = branch.tip(self.session.repo, self.goal_id)
        if tip == self._announced_tip or context.state.todos(self.goal_id):
            return
        self._announced_tip = tip
        for need in unmerged_work.ready_to_merge(self.session.store, context):
            if need.goal_id == self.goal_id:
                self.emit("waiting", f"Every todo is done, and the work is ready. {need.why}")
                self.emit("waiting", f"  Read it:  loopx work diff --goal-id {self.goal_id}")
                self.emit("waiting", f"  Then:     {need.command}")
                if not self.options.until_idle:
                    self.emit("waiting", "The run now looks for more to do. It is safe to press Ctrl-C.")

    def _is_of_our_submission(self, context: Context, run: Run) -> bool:
        if run.turn is None or run.todo_id is None:
            return False
        if self.options.agents and run.agent_id not in self.options.agents:
            return False  # another run in this clone may have that agent
        submission = context.state.submission(self.goal_id, run.todo_id)
        if submission is None or submission.clone != context.actor.clone:
            return False
        return submission.turn_id == run.turn["turn_id"]

    def _ended(self, turn: Mapping[str, Any]) -> None:
        self._result_counts[turn["result_kind"]] += 1
        if turn["commit"]:
            self._landed.append(turn["commit"])
        todo = turn["todo"]
        # A todo with a pull request of its own is done only when that merges. The summary looks again.
        if (
            todo
            and turn["slots"]
            and (todo["status"] == "done" or turn["result_kind"] == "validated_completion")
        ):
            self.completed(todo["todo_id"])
        self._tell(turn)

    def _tell(self, turn: Mapping[str, Any]) -> None:
        outcome = in_plain_words(turn["result_kind"])
        if turn["action"] == "review" and turn["result_kind"] in VALIDATED:
            outcome = "reviewed"
        message = f"{outcome}: {_title(turn)}"
        if turn["commit"]:
            message += f" ({turn['commit'][:10]})"
        if turn["reason"]:
            message += f". {clip(turn['reason'])}"
        if turn["escalated_to"]:
            message += f" It goes to {turn['escalated_to']}."
        self.emit("turn", message, turn["agent_id"])

    def waits(self, held: list[Plan], goes_on: bool) -> None:
        """Say why no agent can take a turn. `goes_on` is whether the run waits for that to change."""
        todos_are_open = bool(self.session.context().state.todos(self.goal_id))
        for chosen in held:
            if chosen.state == "focus_wait":
                self._once("stop", chosen.reason)
            elif chosen.state == "throttled":
                self._once("quota", f"Out of quota: {chosen.reason}")
            elif chosen.state == "operator_gate" and chosen.goal.holds_planning and not todos_are_open:
                self._once("gate", f"Waiting: {chosen.reason}")  # no gate announces it
            elif chosen.state == "operator_gate" and self.options.until_idle and todos_are_open:
                continue  # the summary lists the questions
            elif not self.options.until_idle or chosen.state != "waiting" or todos_are_open:
                self._once("waiting", f"Waiting: {clip(chosen.reason, 300)}")
        if goes_on and not any(chosen.state in ENDINGS for chosen in held):
            self._once("waiting", "The run goes on when that changes. It is safe to end it with Ctrl-C.")

    def warn(self, message: str) -> None:
        self._once("warning", message)

    def stopped(self, ending: str) -> None:
        self.emit("stop", f"The run has stopped: {ENDINGS[ending]}.")

    def emit(self, kind: str, message: str, agent: str | None = None) -> None:
        now = times.stamp(self.session.clock())
        self.on_event(Event(time=now, kind=kind, goal_id=self.goal_id, agent_id=agent, message=message))
        if self.options.notify and kind in NOTIFIED:
            env = {"LOOPX_EVENT": kind, "LOOPX_MESSAGE": message, "LOOPX_GOAL_ID": self.goal_id}
            if shell.run(self.options.notify, self.session.repo.root, NOTIFY_SECONDS, env).exit_code != 0:
                self.warn("The --notify command failed.")

    def _once(self, kind: str, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self.emit(kind, message)

    def _open_gates(self, context: Context) -> list[Gate]:
        return [gate for gate in context.state.gates(self.goal_id) if gate.status == "open"]

    def _count_still_landed(self) -> int:
        tip = branch.tip(self.session.repo, self.goal_id)
        if tip is None or not self._landed:
            return len(self._landed)
        reverted = set()
        for commit in history.walk(self.session.repo, "--ignore-missing", tip, f"^{self._landed[0]}"):
            reverted.update(commit.trailer_values(branch.REVERT_TRAILER))
        return len(set(self._landed) - reverted)

    def summary(self, ending: str) -> Summary:
        """Work that a person took back during the run counts as neither done nor landed."""
        context = self.session.context()
        gates = self._open_gates(context)
        statuses = [context.state.status_of(self.goal_id, todo_id) for todo_id in self._completed_ids]
        submissions = context.state.submissions(self.goal_id).values()
        return {
            "goal_id": self.goal_id,
            "stopped_by": ending,
            "turn_count": self.turn_count,
            "completed_count": statuses.count("done"),
            "landed_count": self._count_still_landed(),
            "pull_request_count": sum(submission.status == "published" for submission in submissions),
            "result_counts": dict(self._result_counts),
            "cost_usd": self.spent,
            "estimated_usd": self.estimated_usd,
            "unknown_cost_count": self._unknown_cost_count,
            "tokens": self._tokens,
            "branch": branch.name(self.goal_id),
            "open_gate_count": len(gates),
            "gates": [{**gate_summary(gate), "holds": _holds(context, gate)} for gate in gates[:SHOWN_GATES]],
        }


def _holds(context: Context, gate: Gate) -> str | None:
    """An agent seldom says which todo it asks about. LoopX's own questions do."""
    facts = Eligibility(context, context.goal())
    held = facts.held_by(gate)
    if not held or questions.is_automatic(facts, gate):
        return None
    titles = [f'"{clip(todo.title, 80)}"' for todo in held]
    return f"It holds {listing(titles, SHOWN_TITLES)}."


def _title(turn: Mapping[str, Any]) -> str:
    if turn["todo"] is None:
        return "planning"
    return clip(turn["todo"]["title"], 80)
