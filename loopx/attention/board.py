"""Todos as Kanban lanes. A lane is derived from the state, and never stored."""

import re
from collections.abc import Callable, Iterator, Mapping
from heapq import merge
from itertools import islice
from typing import NamedTuple

from loopx.attention.health import unreadable_warnings
from loopx.kernel import closings
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility, Hold
from loopx.kernel.operation import Counted, Listing
from loopx.kernel.summaries import TodoSummary, Why, todo_summary
from loopx.model.todo import CLOSED, Todo


class Card(TodoSummary):
    hold: Why | None
    stale_claim: bool
    awaiting_validation: bool
    closed_at: str | None


class Lane(Counted):
    lane: str
    title: str
    move: str | None  # the operation that puts a todo here, where one does
    cards: list[Card]


class Board(Counted):
    projection: str
    goal_ids: list[str]
    lanes: list[Lane]
    warnings: list[str]


class Projection(NamedTuple):
    """One way to lay out open todos. `place` names a lane, or None to leave the todo out.

    Closed todos go to the lane called `done`, if there is one.
    """

    name: str
    titles: Mapping[str, str]
    place: Callable[[Eligibility, Todo], str | None]
    moves: Mapping[str, str] = {}


def hold_on(facts: Eligibility, todo: Todo) -> Hold | None:
    """The todo's own reason comes first, as it says more than a pause of the whole goal."""
    return None if todo.closed else facts.work_hold(todo) or facts.hold(todo)


def lane_of(facts: Eligibility, todo: Todo) -> str:
    if todo.status != "open":
        return "done" if todo.closed else todo.status
    if hold := hold_on(facts, todo):
        return "needs_you" if hold.code in ("gate", "user_todo", "conflict") else "waiting"
    return "in_progress" if todo.claimed_by else "ready"


def is_review(todo: Todo) -> bool:
    """By a whole word of its kind, and never by its title."""
    return bool(re.search(r"(?:^|_)review(?:er)?(?:_|$)", todo.action_kind or ""))


WORK = Projection(
    "work",
    {
        "ready": "Ready",
        "in_progress": "In progress",
        "needs_you": "Needs you",
        "waiting": "Waiting",
        "blocked": "Blocked",
        "deferred": "Deferred",
        "done": "Closed",
    },
    lane_of,
    {
        "ready": "todo reopen",
        "in_progress": "todo claim",
        "blocked": "todo block",
        "deferred": "todo defer",
        "done": "todo complete",
    },
)


def board(context: Context, request: Listing, projection: Projection = WORK) -> Board:
    """The limit applies to each lane. With an agent, the open todos are those it could be offered."""
    goals = {goal.goal_id: Eligibility(context, goal) for goal in context.goals()}
    placed: dict[str, list[Todo]] = {lane: [] for lane in projection.titles}
    for facts in goals.values():
        for todo in visible(facts):
            if lane := projection.place(facts, todo):
                placed[lane].append(todo)
    counts = {lane: len(todos) for lane, todos in placed.items()}
    for todos in placed.values():
        todos.sort(key=lambda todo: todo.order)
    if "done" in placed:
        placed["done"] += islice(_closed(context, list(goals)), request.limit or None)
        counts["done"] += sum(
            f.folder_stats["counts"].get(status, 0) for f in goals.values() for status in CLOSED
        )
    lanes: list[Lane] = [
        {
            "lane": lane,
            "title": title,
            "move": projection.moves.get(lane),
            "cards": [_card(goals[todo.goal_id], todo) for todo in request.cut(placed[lane])],
            **request.counted(counts[lane]),
        }
        for lane, title in projection.titles.items()
    ]
    return {
        "projection": projection.name,
        "goal_ids": list(goals),
        "lanes": lanes,
        "matched_count": sum(counts.values()),
        "truncated": any(lane["truncated"] for lane in lanes),
        "warnings": unreadable_warnings(context),
    }


def visible(facts: Eligibility) -> list[Todo]:
    """The goal's open todos, or those in the lane of the agent that is asked about."""
    agent = facts.context.actor.agent_id
    return [todo for todo in facts.lane(agent) if agent not in todo.excluded_agents] if agent else facts.todos


def _closed(context: Context, goal_ids: list[str]) -> Iterator[Todo]:
    for _, path, _, _ in merge(*(closings.latest_first(context.state, g) for g in goal_ids), reverse=True):
        if todo := context.state.get(path, Todo):
            yield todo


def _card(facts: Eligibility, todo: Todo) -> Card:
    hold = hold_on(facts, todo)
    return {
        **todo_summary(todo),
        "hold": hold and Why(code=hold.code, reason=hold.reason, ref=hold.ref),
        "stale_claim": facts.stale_claim(todo),
        "awaiting_validation": todo.awaiting_validation,
        "closed_at": todo.closed_at,
    }
