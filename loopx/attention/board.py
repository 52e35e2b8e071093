"""Todos as Kanban columns. A todo's column is derived from the state, and never stored.

The JSON calls a column a `lane`. In the code, a lane is always one agent's share of the work.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from heapq import merge
from itertools import islice
from typing import NamedTuple

from loopx.attention import needs
from loopx.attention.health import unreadable_warnings
from loopx.attention.lanes import visible_todos
from loopx.kernel import closings
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility, Hold
from loopx.kernel.operation import Counted, Listing
from loopx.kernel.summaries import TodoSummary, Why, todo_summary
from loopx.model.todo import CLOSED, Todo

Placer = Callable[[Todo], str | None]  # names a todo's column, or returns None to leave it out


class Card(TodoSummary):
    hold: Why | None
    stale_claim: bool
    awaiting_validation: bool
    closed_at: str | None


class Column(Counted):
    lane: str
    title: str
    move: str | None  # the operation that puts a todo here, if there is one
    cards: list[Card]


class Board(Counted):
    projection: str
    goal_ids: list[str]
    lanes: list[Column]
    warnings: list[str]


class Projection(NamedTuple):
    """One way to lay out open todos. Closed todos go to the column called `done`, if there is one."""

    name: str
    titles: Mapping[str, str]
    placer: Callable[[Eligibility], Placer]  # called once for each goal
    moves: Mapping[str, str] = {}


def work_placer(facts: Eligibility) -> Placer:
    """Place a goal's todos by what holds them. `needs_you` has those that a person's need is about."""
    stream = needs.of_goal(facts, problems=(), lanes={})
    return partial(_work_column, facts, {need.about for need in needs.for_a_person(stream)})


def _work_column(facts: Eligibility, awaiting_person: set[str], todo: Todo) -> str:
    if todo.closed:
        return "done"
    if todo.status != "open":
        return todo.status
    if todo.todo_id in awaiting_person:
        return "needs_you"
    hold = _hold(facts, todo)
    if hold:
        if hold.code == "gate" and hold.ref in awaiting_person:
            return "needs_you"
        # A conflict is a need as well. It enters the stream as a health error, which the board skips.
        if hold.code == "conflict":
            return "needs_you"
        if hold.code == "submitted" and not facts.submissions[todo.todo_id].red_base:
            return "in_progress"
        return "waiting"
    if todo.claimed_by:
        return "in_progress"
    return "ready"


def _hold(facts: Eligibility, todo: Todo) -> Hold | None:
    """The todo's own reason comes first, as it says more than a pause of the whole goal."""
    if todo.closed:
        return None
    hold = facts.work_hold(todo) or facts.hold(todo)
    if hold and hold.code == "user_todo":
        return facts.dependency_hold(todo) or hold
    return hold


def is_review(todo: Todo) -> bool:
    """Whether a whole word of the todo's kind says so. Its title is never used."""
    return bool(re.search(r"(?:^|_)review(?:er)?(?:_|$)", todo.action_kind or ""))


WORK = Projection(
    name="work",
    titles={
        "ready": "Ready",
        "in_progress": "In progress",
        "needs_you": "Needs you",
        "waiting": "Waiting",
        "blocked": "Blocked",
        "deferred": "Deferred",
        "done": "Closed",
    },
    placer=work_placer,
    moves={
        "ready": "todo reopen",
        "in_progress": "todo claim",
        "blocked": "todo block",
        "deferred": "todo defer",
        "done": "todo complete",
    },
)


def board(context: Context, listing: Listing, projection: Projection = WORK) -> Board:
    """Lay out the todos. The limit applies to each column, and an agent sees only its own lane's todos."""
    goals = {goal.goal_id: Eligibility(context, goal) for goal in context.goals()}
    placed: dict[str, list[Todo]] = {name: [] for name in projection.titles}
    for facts in goals.values():
        place = projection.placer(facts)
        for todo in visible_todos(facts):
            name = place(todo)
            if name:
                placed[name].append(todo)
    counts = {name: len(todos) for name, todos in placed.items()}
    for todos in placed.values():
        todos.sort(key=lambda todo: todo.order)
    if "done" in placed:
        placed["done"] += islice(_latest_closed(context, list(goals)), listing.limit or None)
        for facts in goals.values():
            counts["done"] += sum(facts.folder_stats["counts"].get(status, 0) for status in CLOSED)
    columns: list[Column] = [
        {
            "lane": name,
            "title": title,
            "move": projection.moves.get(name),
            "cards": [_card(goals[todo.goal_id], todo) for todo in listing.cut(placed[name])],
            **listing.counted(counts[name]),
        }
        for name, title in projection.titles.items()
    ]
    return {
        "projection": projection.name,
        "goal_ids": list(goals),
        "lanes": columns,
        "matched_count": sum(counts.values()),
        "truncated": any(column["truncated"] for column in columns),
        "warnings": unreadable_warnings(context),
    }


def _latest_closed(context: Context, goal_ids: list[str]) -> Iterator[Todo]:
    by_goal = [closings.latest_first(context.state, goal_id) for goal_id in goal_ids]
    for _, path, _, _ in merge(*by_goal, reverse=True):
        todo = context.state.get(path, Todo)
        if todo:
            yield todo


def _card(facts: Eligibility, todo: Todo) -> Card:
    hold = _hold(facts, todo)
    return {
        **todo_summary(todo),
        "hold": hold and Why(code=hold.code, reason=hold.reason, ref=hold.ref),
        "stale_claim": facts.stale_claim(todo),
        "awaiting_validation": todo.awaiting_validation,
        "closed_at": todo.closed_at,
    }
