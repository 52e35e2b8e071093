"""A study: a turn in which an agent reads a goal's history, and only suggests todos and lessons.

It is reserved, journalled and booked like any turn. It takes no slot, and its write-back adds nothing.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from loopx import local
from loopx.errors import Refused
from loopx.kernel import stopping
from loopx.kernel.draft import Draft
from loopx.model.goal import Goal
from loopx.model.run import FAILURES
from loopx.session import Session
from loopx.turns import journal, staffing
from loopx.turns.answers import Answer
from loopx.turns.budget import Purse
from loopx.turns.journal import Journal
from loopx.turns.options import Once
from loopx.turns.plan import Plan, study_turn
from loopx.turns.planner import Planner
from loopx.turns.starting import Interrupted
from loopx.work.goal_code import GoalCode


class Studied(NamedTuple):
    agent: str
    answer: Answer
    cost_usd: float
    estimated_usd: float


class _Student(Planner):
    finished: Journal | None = None

    def _plan(self, draft: Draft, lost_usd: float = 0.0) -> Plan:
        return study_turn(draft, self.code, self.options, Purse())

    def _finish(self, turn: Journal) -> dict[str, Any]:
        self.finished = turn
        return super()._finish(turn)


def study(session: Session, goal: Goal, options: Once, max_usd: float) -> Studied:
    """Take the turn, or refuse. A study that a crash cut short after its answer is not paid for again."""
    agent = session.call.agent_id or _free_agent(session, goal, options)
    if staffing.require(goal, agent, options).turn_usd != 0:
        options = replace(options, turn_usd=max_usd)
    code = GoalCode(session.repo, goal.goal_id, options.setup)
    while True:
        unfinished = journal.pending(session.repo, goal.goal_id, agent)
        student = _Student(session.child(idempotency_key=None), code, agent, options)
        taken = student.take_turn()
        if unfinished is None or (unfinished.action == "study" and taken["result_kind"] not in FAILURES):
            break
    cost = {"cost_usd": taken["cost_usd"]}
    if student.was_interrupted:
        raise Interrupted("interrupted", "The study was interrupted.", "Its cost is booked.", **cost)
    if student.finished is None:
        raise Refused("not_ready", f"No study can start: {taken['reason']}.", "Nothing was spent.")
    if taken["result_kind"] in FAILURES:
        hint = f"Its cost is booked. See `loopx turn log {taken['turn_id']}`."
        raise Refused("study_failed", f"The study failed. {taken['reason']}", hint, **cost)
    return Studied(agent, student.finished.answer, taken["cost_usd"], taken["estimated_usd"])


def _free_agent(session: Session, goal: Goal, options: Once) -> str:
    """An agent with a host, and if possible one that no run is waiting for."""
    in_a_turn = {turn.agent_id for turn in stopping.running_turns(session.context(), goal)}

    def unfitness(agent: str) -> tuple[bool, ...]:
        in_a_run = local.is_locked(journal.lane_path(session.repo, goal.goal_id, agent, "run"))
        return not staffing.of(goal, agent, options).has_host, agent in in_a_turn, in_a_run

    return min(goal.agents, key=unfitness)
