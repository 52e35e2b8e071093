"""Finding the log of a turn, an agent or a todo in this clone, and following it."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from glob import escape
from typing import NamedTuple

from loopx import local
from loopx.errors import Refused
from loopx.git import Repo
from loopx.session import Session
from loopx.turns import activity, journal

FOLLOW_SECONDS = 0.2
HINT = f"Name a turn, an agent or a todo. The last {journal.KEPT_TURNS} turns' logs are kept."


class TurnLog(NamedTuple):
    """The fields after `log_path` come from the turn's journal, which may be gone."""

    turn_id: str
    log_path: str
    goal_id: str | None = None
    agent_id: str | None = None
    todo_id: str | None = None
    title: str | None = None
    reports_activity: bool = False  # a plain command only prints

    def is_running(self, repo: Repo) -> bool:
        if self.goal_id is None or self.agent_id is None:
            return False
        unfinished = _load(journal.lane_path(repo, self.goal_id, self.agent_id, "json"))
        if unfinished is None or unfinished.turn_id != self.turn_id:
            return False
        return local.is_locked(journal.lane_path(repo, self.goal_id, self.agent_id, "lock"))


def find(session: Session, name: str) -> TurnLog:
    """The turn with this key, id or prefix, or an agent's or a todo's latest. With no name, the latest."""
    repo = session.repo
    unfinished = _unfinished(repo)
    if not name:
        return _first(_newest_first(repo, unfinished), "This clone has no log of a turn.")
    for file in journal.files(repo, journal.turn_id(name), "log"):
        return _described(repo, file, unfinished)
    context = session.context()
    turns = _newest_first(repo, unfinished)
    # An agent's name comes before a prefix, since `a` is also the start of many ids.
    if any(name in goal.agents for goal in context.state.goals()):
        own = (
            turn for turn in turns if turn.agent_id == name and session.call.goal_id in (None, turn.goal_id)
        )
        return _first(own, f"This clone has no log of a turn by {name}.")
    prefix = escape(name.removeprefix("turn-").replace("/", "?"))
    matches = journal.files(repo, f"turn-{prefix}*", "log")
    if len(matches) > 1:
        raise Refused("turn_not_found", f"Several turns match {name}.", HINT)
    if matches:
        return _described(repo, matches[0], unfinished)
    try:
        todo = context.todo(name)
    except Refused as error:
        if error.code != "todo_not_found":
            raise
        raise Refused("turn_not_found", f"This clone has no log of a turn {name}.", HINT) from None
    own = (turn for turn in turns if (turn.goal_id, turn.todo_id) == (todo.goal_id, todo.todo_id))
    return _first(own, f"This clone has no log of a turn on {todo.todo_id}.")


def _first(turns: Iterator[TurnLog], message: str) -> TurnLog:
    turn = next(turns, None)
    if turn is None:
        raise Refused("turn_not_found", message, HINT)
    return turn


def _newest_first(repo: Repo, unfinished: dict[str, journal.Journal]) -> Iterator[TurnLog]:
    for file in journal.files(repo, "turn-*", "log"):
        yield _described(repo, file, unfinished)


def _unfinished(repo: Repo) -> dict[str, journal.Journal]:
    turns = (_load(file) for file in journal.files(repo, "lanes/*/*", "json"))
    return {turn.turn_id: turn for turn in turns if turn}


def _load(file: str) -> journal.Journal | None:
    with suppress(Refused):  # a log is worth reading even if its journal is damaged
        return journal.load(file)
    return None


def _described(repo: Repo, log_path: str, unfinished: dict[str, journal.Journal]) -> TurnLog:
    turn_id = os.path.basename(log_path).removesuffix(".log")
    turn = unfinished.get(turn_id) or _load(journal.path(repo, turn_id, "json"))
    if turn is None:
        return TurnLog(turn_id, log_path)
    reports_activity = turn.host != "command" and turn.action != "probe"
    return TurnLog(turn_id, log_path, turn.goal_id, turn.agent_id, turn.todo_id, turn.title, reports_activity)


def follow(repo: Repo, turn: TurnLog, raw: bool) -> Iterator[str]:
    """Yield the turn's activity, or its host's output, from the start until the turn ends."""
    position = 0
    running = True
    while running:
        running = turn.is_running(repo)  # asked before reading, so that the last lines are not missed
        if raw:
            lines, position = activity.whole_lines(turn.log_path, position)
            yield from lines
        else:
            seen = activity.read(turn.log_path, position)
            position = seen.end
            yield from map(activity.line, seen.entries)
        if running:
            time.sleep(FOLLOW_SECONDS)
    if raw:
        with suppress(FileNotFoundError), open(turn.log_path, "rb") as file:
            file.seek(position)
            yield from file.read().decode(errors="replace").splitlines()  # a last line with no newline
