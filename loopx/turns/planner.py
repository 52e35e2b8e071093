"""The turn that `loopx plan` takes: finding a host for it, and planning now, whatever else could run."""

import shutil
from typing import Any

from loopx.errors import ConflictError, LoopxError, Refused
from loopx.git import Repo
from loopx.kernel import stopping
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.model.goal import Goal
from loopx.session import Session
from loopx.turns import hosts, journal, staffing
from loopx.turns.budget import Purse
from loopx.turns.driver import Driver
from loopx.turns.journal import Journal
from loopx.turns.options import Once
from loopx.turns.plan import Plan, planning_turn
from loopx.turns.starting import Interrupted
from loopx.work.goal_code import GoalCode

PREFERRED_HOSTS = ("claude", "codex", "gemini", "opencode", "pi")  # those with a sandbox come first


def installed_hosts() -> list[str]:
    return [name for name in PREFERRED_HOSTS if shutil.which(name)]


def usable_host(repo: Repo) -> str:
    """The first installed host that could take a turn now."""
    obstacles = []
    for name in installed_hosts():
        try:
            hosts.require(hosts.HostChoice(name=name), repo.root)
        except LoopxError as error:
            obstacles.append(error)
        else:
            return name
    if obstacles:
        raise obstacles[0]
    message = f"No coding agent was found on PATH. LoopX looks for {', '.join(PREFERRED_HOSTS)}."
    raise Refused("host_missing", message, "Install one and log in, or name another with --host-command CMD.")


class Planner(Driver):
    """A driver whose next turn is a planning turn."""

    def _plan(self, draft: Draft, lost_usd: float = 0.0) -> Plan:
        return planning_turn(draft, self.code, self.options, Purse(self.run_usd, lost_usd))

    def _resume(self, turn: Journal, retry: bool) -> dict[str, Any]:
        return super()._resume(turn, retry=False)


def draft_plan(session: Session, goal_id: str, options: Once, max_usd: float | None) -> dict[str, Any] | None:
    """Take a turn for the goal's `plan_request`. Returns None if a live run's turn has answered it."""
    code = GoalCode(session.repo, goal_id, options.setup, options.share_work)
    code.fetch(session.context().goal(goal_id))
    while True:
        context = session.context()
        goal = context.goal(goal_id)
        if goal.plan_request is None:
            return None
        planner = Planner(session, code, _agent(context, goal, options), options)
        planner.run_usd = max_usd
        was_unfinished = journal.pending(session.repo, goal_id, planner.agent)
        try:
            taken = planner.take_turn()
        except ConflictError as error:
            if error.code != "agent_busy":
                raise
            session.progress(f"Waiting for {planner.agent}'s turn to end")
            continue
        if planner.was_interrupted:
            raise Interrupted("interrupted", "The planning was interrupted.", "Its cost is booked.")
        was_overtaken = taken["result_kind"] is None and _planner_here(session.context(), goal)
        if not (was_unfinished or was_overtaken):
            return taken


def _planner_here(context: Context, goal: Goal) -> str | None:
    """The agent that is in a planning turn in this clone, or was when its driver died."""
    for turn in stopping.running_turns(context, goal):
        if turn.todo_id is None and turn.clone == context.actor.clone:
            return turn.agent_id
    return None


def _agent(context: Context, goal: Goal, options: Once) -> str:
    busy = {turn.agent_id for turn in stopping.running_turns(context, goal)}

    def unfitness(agent: str) -> tuple[bool, ...]:
        return not staffing.of(goal, agent, options).has_host, agent in goal.reviewers, agent in busy

    return _planner_here(context, goal) or min(goal.agents, key=unfitness)
