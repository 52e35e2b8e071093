"""What the agents and the landing queue are doing at this moment. `ps` and the live view both show it."""

import json
from typing import TYPE_CHECKING

from typing_extensions import TypedDict

from loopx import local
from loopx.attention import questions
from loopx.git import read_text
from loopx.kernel import ledger
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import Counted, Listing
from loopx.kernel.verdict import verdict
from loopx.model.todo import CLOSED, STATUSES
from loopx.model.values import clip
from loopx.session import Session
from loopx.turns import activity, paths, rest_notes
from loopx.work import queue_status
from loopx.work.failures import COLOUR

if TYPE_CHECKING:
    from loopx.model.reservation import Reservation

LONGEST_TITLE = 80
LONGEST_TEXT = 200
SHOWN_QUESTIONS = 5


class AgentRow(TypedDict):
    goal_id: str
    agent_id: str
    state: str  # working, idle, resting or stopped
    todo_id: str | None
    title: str | None
    turn_id: str | None
    since: str | None  # when its turn or its rest began
    until: str | None  # when its rest ends
    activity: str | None
    cost_usd: float | None  # of its turn so far; None until its host reports some
    cost_estimated: bool
    reason: str | None


class QueueRow(TypedDict):
    goal_id: str
    todo_id: str
    title: str | None
    agent_id: str
    status: str
    since: str
    reason: str | None


class Question(TypedDict):
    goal_id: str
    gate_id: str
    question: str


class Progress(TypedDict):
    goal_id: str
    run_alive: bool
    todo_counts: dict[str, int]
    quota: ledger.Usage


class Snapshot(Counted):
    """`matched_count` and `truncated` are about the queue."""

    revision: str | None
    run_alive: bool  # in this clone
    goals: list[Progress]
    agents: list[AgentRow]
    queue: list[QueueRow]
    questions: list[Question]
    question_count: int


def take(session: Session, listing: Listing) -> Snapshot:
    context = session.context()
    goals: list[Progress] = []
    agents: list[AgentRow] = []
    queue: list[QueueRow] = []
    asked: list[Question] = []
    for goal in context.goals():
        view = _GoalView(session, Eligibility(context, goal))
        goals.append(view.progress())
        agents += [view.agent(name) for name in goal.agents]
        queue += view.queue()
        for gate in questions.open_in_order(view.facts):
            question = _one_line(gate.question)
            asked.append(Question(goal_id=goal.goal_id, gate_id=gate.gate_id, question=question))
    _note_other_goals(agents)
    shown = list(listing.cut(queue))
    for row in shown:
        todo = context.state.todo(row["goal_id"], row["todo_id"])
        if todo:
            row["title"] = clip(todo.title, LONGEST_TITLE)
    return {
        "revision": context.state.revision,
        "run_alive": any(goal["run_alive"] for goal in goals),
        "goals": goals,
        "agents": agents,
        "queue": shown,
        **listing.counted(len(queue)),
        "questions": asked[:SHOWN_QUESTIONS],
        "question_count": len(asked),
    }


def _note_other_goals(agents: list[AgentRow]) -> None:
    """In a run of all goals, an agent is idle in one goal while it works or rests in another."""
    occupied = {row["agent_id"]: row for row in agents if row["state"] in ("working", "resting")}
    for row in agents:
        other = occupied.get(row["agent_id"])
        if other and row["state"] == "idle":
            row["reason"] = f"{other['state']} in goal {other['goal_id']}"


def _one_line(text: str) -> str:
    return clip(" ".join(text.split()), LONGEST_TEXT)


class _GoalView:
    """The state says which turns have begun, in any clone. This clone's locks say which are alive here."""

    def __init__(self, session: Session, facts: Eligibility) -> None:
        self.session = session
        self.repo = session.repo
        self.facts = facts
        self.goal_id = facts.goal.goal_id
        self.is_now = not session.call.at  # locks and logs say nothing of an earlier revision
        self.clone = local.known_clone_id(self.repo)
        self._may_read_logs = not session.confined or session.actor.operator
        self.in_a_run = {agent for agent in facts.goal.agents if self._holds(agent, "run")}
        self.reservations = facts.state.reservations(self.goal_id)

    def _holds(self, agent: str, lock: str) -> bool:
        return self.is_now and local.is_locked(paths.lane_path(self.repo, self.goal_id, agent, lock))

    def progress(self) -> Progress:
        counts = self.facts.folder_stats["counts"]
        return {
            "goal_id": self.goal_id,
            "run_alive": bool(self.in_a_run),
            "todo_counts": {status: counts.get(status, 0) for status in STATUSES},
            "quota": self.facts.usage,
        }

    def queue(self) -> list[QueueRow]:
        """The waiting work, without titles: what is being validated, then the oldest."""
        validating = []
        if self.is_now:
            validating = queue_status.validating(self.repo, self.goal_id)
        rows = []
        for todo_id, submission in self.facts.submissions.items():
            if not submission.waiting or self.facts.state.status_of(self.goal_id, todo_id) in CLOSED:
                continue
            status: str = submission.status
            if status == "queued" and todo_id in validating:
                status = "validating"
            row = QueueRow(
                goal_id=self.goal_id,
                todo_id=todo_id,
                title=None,
                agent_id=submission.agent_id,
                status=status,
                since=submission.submitted_at,
                reason=submission.reason and _one_line(submission.reason),
            )
            rows.append(row)
        return sorted(rows, key=lambda row: (row["status"] != "validating", row["since"]))

    def agent(self, agent: str) -> AgentRow:
        row = AgentRow(
            goal_id=self.goal_id,
            agent_id=agent,
            state="working",
            todo_id=None,
            title=None,
            turn_id=None,
            since=None,
            until=None,
            activity=None,
            cost_usd=None,
            cost_estimated=False,
            reason=None,
        )
        now = self.facts.context.time
        begun = [turn for turn in self.reservations if turn.agent_id == agent]
        begun.sort(key=lambda turn: turn.created_at or "")
        here = [turn for turn in begun if turn.clone == self.clone and self.is_now]
        elsewhere = [turn for turn in begun if turn not in here and turn.live(now)]
        is_in_a_turn = self._holds(agent, "lock")
        if is_in_a_turn and here:
            self._add_turn(row, here[-1])
            self._add_activity(row, here[-1])
        elif is_in_a_turn:
            row["reason"] = "between turns: checking the base and its folder"
        elif elsewhere:
            self._add_turn(row, elsewhere[-1])
            if self.is_now:
                row["reason"] = "in another clone, as of the last sync"
        elif agent in self.in_a_run:
            self._add_wait(row)
        elif here:
            self._add_turn(row, here[-1])
            self._add_activity(row, here[-1])
            row["state"] = "stopped"
            row["reason"] = "its turn was cut short; the next run finishes it"
        else:
            row["state"] = "stopped"
            row["reason"] = "no run in this clone has it"
        return row

    def _add_turn(self, row: AgentRow, turn: "Reservation") -> None:
        row["turn_id"] = turn.turn_id
        row["todo_id"] = turn.todo_id
        row["since"] = turn.created_at
        if turn.todo_id is None:
            row["title"] = "Plan the next todos"
            if not turn.slots:
                row["title"] = "Study the history"
            return
        todo = self.facts.state.todo(self.goal_id, turn.todo_id)
        if todo and turn.agent_id in self.facts.goal.reviewers:
            row["title"] = clip(f"Review: {todo.title}", LONGEST_TITLE)
        elif todo:
            row["title"] = clip(todo.title, LONGEST_TITLE)

    def _add_activity(self, row: AgentRow, turn: "Reservation") -> None:
        log_path = paths.path(self.repo, turn.turn_id, "log")
        seen = activity.latest(log_path)
        row["cost_usd"] = seen.cost_usd
        row["cost_estimated"] = seen.estimated
        if seen.entries:
            row["activity"] = _one_line(f"{seen.entries[-1]['kind']} {seen.entries[-1]['text']}")
        elif self._may_read_logs and self._host_is_a_command(turn.agent_id):
            printed = activity.last_printed(log_path)
            if printed:
                row["activity"] = _one_line(self.session.redactor.redact(COLOUR.sub("", printed)))

    def _host_is_a_command(self, agent: str) -> bool:
        """A plain command reports no events, and prints for people. Other hosts print for programs."""
        try:
            saved = json.loads(read_text(paths.lane_path(self.repo, self.goal_id, agent, "json")) or "")
            return bool(saved["host"] == "command")
        except (ValueError, KeyError, TypeError):
            return False

    def _add_wait(self, row: AgentRow) -> None:
        rest = rest_notes.current(self.repo, self.goal_id, row["agent_id"], self.facts.context.time)
        if rest:
            row["state"] = "resting"
            row["since"] = rest.since
            row["until"] = rest.until
            row["reason"] = _one_line(rest.reason)
            return
        row["state"] = "idle"
        lane = verdict(self.facts, row["agent_id"])
        if lane.todo and lane.should_run:
            row["reason"] = "waiting for the run to start its next turn"
        else:
            row["reason"] = _one_line(lane.reason)
