"""`status --html`: the dashboard, with the answers to its reads recorded in it."""

import os

from loopx.errors import UsageError
from loopx.kernel.operation import Listing, Nothing
from loopx.kernel.scope import Scope
from loopx.model.values import map_text
from loopx.ops.log import Log, log
from loopx.session import Session
from loopx.store import registry
from loopx.views import dashboard
from loopx.views.board import board
from loopx.views.graph import Around, graph
from loopx.views.history import HistoryFilter, history
from loopx.views.page import page

ROWS = 100


def save(session: Session, scope: Scope, path: str) -> None:
    if not path or os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        message = f"--html: {path!r} is not a file in a folder that exists."
        raise UsageError("invalid_value", message, "Give one such as status.html.")
    if os.path.isfile(path) and os.path.getsize(path) and not path.lower().endswith((".html", ".htm")):
        message = f"--html: {path} exists and is not a page, so it was left alone."
        raise UsageError("invalid_value", message, "Give a name such as status.html.")
    home = dashboard.home(scope, Listing(limit=ROWS))
    answers: dict[str, object] = {
        "server": {"allow_writes": False},
        "projects": {"projects": [{"name": os.path.basename(registry.home(session.repo)), "own": True}]},
        "dashboard home": home,
    }
    for goal_id in (goal["goal_id"] for goal in home["goals"]):
        reads = _of_goal(session, Scope(scope.state, scope.actor, scope.now, goal_id, scope.grace))
        answers.update({f"{name} of {goal_id}": answer for name, answer in reads.items()})
    recorded = {"revision": scope.state.revision, "time": scope.time, "answers": answers}
    # With no exceptions: what an operator allowed on the state branch was not allowed for everyone.
    text = page(map_text(recorded, session.screen.scanner.redact))
    with open(path, "w", encoding="utf-8", errors="replace") as file:
        file.write(text)


def _of_goal(session: Session, scope: Scope) -> dict[str, object]:
    pinned = session.child(goal_id=scope.goal_id, at=scope.state.revision)
    return {
        "board": board(scope, Listing(limit=ROWS)),
        "graph": graph(scope, Around(limit=2 * ROWS)),
        "history": history(scope, HistoryFilter(limit=ROWS)),
        "log": log(pinned, Log(limit=ROWS)),
        "dashboard agents": dashboard.agents(scope, Nothing()),
        "dashboard trends": dashboard.trends(scope, Nothing()),
    }
