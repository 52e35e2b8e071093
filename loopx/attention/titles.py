"""The titles of the todos and gates that a response mentions, so that a page need not show bare ids."""

import re

from typing_extensions import TypedDict

from loopx.errors import Refused
from loopx.kernel.state import State
from loopx.model.values import clip

MENTION = re.compile(r"\b(?:todo|gate)-[0-9a-z]{12}\b")
MOST = 500
LONGEST = 120


class Title(TypedDict):
    goal_id: str
    title: str


def mentioned(state: State, text: str) -> dict[str, Title]:
    titles: dict[str, Title] = {}
    goal_ids = state.goal_ids()
    for record_id in list(dict.fromkeys(MENTION.findall(text)))[:MOST]:
        for goal_id in goal_ids:
            try:
                title = _title(state, goal_id, record_id)
            except Refused:  # its file is unreadable
                continue
            if title:
                titles[record_id] = {"goal_id": goal_id, "title": clip(title.partition("\n")[0], LONGEST)}
    return titles


def _title(state: State, goal_id: str, record_id: str) -> str | None:
    if record_id.startswith("gate-"):
        gate = state.gate(goal_id, record_id)
        return gate and gate.question
    todo = state.todo(goal_id, record_id)
    return todo and todo.title
