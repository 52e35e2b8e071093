"""What `turn run-once` and `run` both need before they start."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from loopx.errors import LoopxError, Refused, UsageError
from loopx.model.goal import Goal
from loopx.session import Session
from loopx.turns.options import Running


class Interrupted(LoopxError):
    exit_code = 130


def require_shell(session: Session) -> None:
    if session.confined:
        raise Refused("confined", "Turns do not run through this door.", "Run the command from a shell.")


def runnable_goal(session: Session) -> Goal:
    require_shell(session)
    goal = session.context().goal()
    if not goal.agents:
        raise UsageError(
            "agent_required", f"Goal {goal.goal_id} has no agent.", "Add one: loopx agent add NAME"
        )
    return goal


def goals_to_run(session: Session, options: Running) -> list[Goal]:
    """The goals that a run starts with."""
    if not options.all:
        try:
            return [runnable_goal(session)]
        except UsageError as error:
            if error.code == "goal_required":
                error.hint = "Add --all to run them all, or name one with --goal-id."
            raise
    require_shell(session)
    if session.call.goal_id:
        hint = "Drop one. LOOPX_GOAL_ID counts as --goal-id."
        raise UsageError("invalid_usage", "Give --all or --goal-id, and not both.", hint)
    if options.in_place:
        raise UsageError("invalid_usage", "--in-place is for one goal.", "Drop --all, and add --goal-id.")
    for agent in options.agents:
        session.child(agent_id=agent).context().require_known_agent()
    goals = active_goals(session, options)
    if not goals:
        raise Refused("goal_not_found", "No active goal has an agent for this run.", "See `loopx goal list`.")
    return goals


def active_goals(session: Session, options: Running) -> list[Goal]:
    """The goals that `run --all` covers now."""
    return [
        goal
        for goal in session.context().state.goals()
        if goal.status == "active" and goal.quota_compute > 0 and agents_to_run(session, goal, options)
    ]


def agents_to_run(session: Session, goal: Goal, options: Running) -> tuple[str, ...]:
    named = tuple(dict.fromkeys(options.agents))
    if not named and session.call.agent_id:
        named = (session.call.agent_id,)
    if not named:
        return goal.agents
    if options.all:
        return tuple(agent for agent in named if agent in goal.agents)
    return named


@contextmanager
def interruptible() -> Iterator[None]:
    """Make `kill`, and a closed terminal unless under nohup, end the block as cleanly as Ctrl-C does."""
    handled = []
    if threading.current_thread() is threading.main_thread():
        handled = [
            number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL
        ]
    for number in handled:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
