"""`status --html`: save the dashboard as one file, with the answers to its reads recorded in it."""

import os

from loopx.attention import titles
from loopx.attention.board import board
from loopx.attention.page import page
from loopx.attention.status import Overview
from loopx.commands.views import agents, graph, runs, trends
from loopx.commands.views.channel import Reading, channel
from loopx.commands.views.home import home_page
from loopx.errors import UsageError
from loopx.kernel.context import Context
from loopx.kernel.operation import Listing, Nothing
from loopx.model.values import compact, map_text
from loopx.session import Session

ROWS = 100


def save(session: Session, context: Context, path: str) -> None:
    """Write the page to `path`. It never replaces a file that is not a page."""
    _require_page_path(path)
    home = home_page(Overview(session, context), Listing(limit=ROWS))
    answers: dict[str, object] = {
        "server": {"allow_writes": False},
        "projects": {"projects": [{"name": os.path.basename(session.repo.main_checkout), "own": True}]},
        "dashboard home": home,
    }
    for goal in home["goals"]:
        goal_id = goal["goal_id"]
        goal_context = Context(context.state, context.actor, context.now, goal_id, context.grace)
        for name, answer in _goal_answers(session, goal_context).items():
            answers[f"{name} of {goal_id}"] = answer
    recorded = {
        "revision": context.state.revision,
        "time": context.time,
        "answers": answers,
        "titles": titles.mentioned(context.state, compact(answers)),
    }
    # The project's exceptions do not apply: text that was allowed on the state branch may not be public.
    text = page(map_text(recorded, session.redactor.scanner.redact))
    with open(path, "w", encoding="utf-8", errors="replace") as file:
        file.write(text)


def _require_page_path(path: str) -> None:
    if not path or os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        message = f"--html: {path!r} is not a file in a folder that exists."
        raise UsageError("invalid_value", message, "Give one such as status.html.")
    if os.path.isfile(path) and os.path.getsize(path) and not path.lower().endswith((".html", ".htm")):
        message = f"--html: {path} exists and is not a page, so it was left alone."
        raise UsageError("invalid_value", message, "Give a name such as status.html.")


def _goal_answers(session: Session, context: Context) -> dict[str, object]:
    pinned = session.child(goal_id=context.goal_id, at=context.state.revision)
    working = agents.agents(session.child(goal_id=context.goal_id), Listing(limit=ROWS))
    for agent in working["agents"]:
        agent["activity"] = None  # a turn's log stays on this machine
    return {
        "board": board(context, Listing(limit=ROWS)),
        "dashboard graph": graph.picture(context, graph.Drawn(limit=2 * ROWS)),
        "dashboard runs": runs.latest(pinned, Listing(limit=ROWS)),
        "dashboard channel": channel(pinned, Reading(limit=ROWS)),
        "dashboard agents": working,
        "dashboard trends": trends.trends(context, Nothing()),
    }
