"""`status --html`: the dashboard, with the answers to its reads recorded in it."""

import os

from loopx import projects
from loopx.attention import dashboard
from loopx.attention.board import board
from loopx.attention.page import page
from loopx.commands.graph import Around, graph
from loopx.commands.history import HistoryFilter, history
from loopx.commands.log import Log, log
from loopx.errors import UsageError
from loopx.kernel.context import Context
from loopx.kernel.operation import Listing, Nothing
from loopx.model.values import map_text
from loopx.session import Session

ROWS = 100


def save(session: Session, context: Context, path: str) -> None:
    if not path or os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        message = f"--html: {path!r} is not a file in a folder that exists."
        raise UsageError("invalid_value", message, "Give one such as status.html.")
    if os.path.isfile(path) and os.path.getsize(path) and not path.lower().endswith((".html", ".htm")):
        message = f"--html: {path} exists and is not a page, so it was left alone."
        raise UsageError("invalid_value", message, "Give a name such as status.html.")
    home = dashboard.home(context, Listing(limit=ROWS))
    answers: dict[str, object] = {
        "server": {"allow_writes": False},
        "projects": {"projects": [{"name": os.path.basename(projects.home(session.repo)), "own": True}]},
        "dashboard home": home,
    }
    for goal_id in (goal["goal_id"] for goal in home["goals"]):
        reads = _of_goal(session, Context(context.state, context.actor, context.now, goal_id, context.grace))
        answers.update({f"{name} of {goal_id}": answer for name, answer in reads.items()})
    recorded = {"revision": context.state.revision, "time": context.time, "answers": answers}
    # With no exceptions: what an operator allowed on the state branch was not allowed for everyone.
    text = page(map_text(recorded, session.redactor.scanner.redact))
    with open(path, "w", encoding="utf-8", errors="replace") as file:
        file.write(text)


def _of_goal(session: Session, context: Context) -> dict[str, object]:
    pinned = session.child(goal_id=context.goal_id, at=context.state.revision)
    return {
        "board": board(context, Listing(limit=ROWS)),
        "graph": graph(context, Around(limit=2 * ROWS)),
        "history": history(context, HistoryFilter(limit=ROWS)),
        "log": log(pinned, Log(limit=ROWS)),
        "dashboard agents": dashboard.agents(context, Nothing()),
        "dashboard trends": dashboard.trends(context, Nothing()),
    }
