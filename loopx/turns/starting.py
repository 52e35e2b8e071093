"""What `turn run-once` and `run` both need before they start."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from loopx.errors import LoopxError, Refused, UsageError
from loopx.model.goal import Goal
from loopx.session import Session


class Interrupted(LoopxError):
    exit_code = 130


def runnable_goal(session: Session) -> Goal:
    if session.confined:
        raise Refused("confined", "Turns do not run through this door.", "Run the command from a shell.")
    goal = session.context().goal()
    if not goal.agents:
        raise UsageError(
            "agent_required", f"Goal {goal.goal_id} has no agent.", "Add one: loopx agent add NAME"
        )
    return goal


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
