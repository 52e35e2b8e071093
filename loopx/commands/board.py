"""`board`: todos as Kanban columns."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Annotated, Literal

from loopx.attention import board as view
from loopx.kernel.context import Context
from loopx.kernel.operation import Listing, option, reads, request
from loopx.model.values import WORD, Count
from loopx.text import Result, ago, paint, renders, table

COLOURS = {"ready": "green", "in_progress": "blue", "needs_you": "yellow", "blocked": "red", "done": "dim"}


@request
class BoardRequest(Listing):
    limit: Count = option("How many cards to a lane; 0 for all.", default=20)
    projection: Annotated[Literal["work", "issue_fix"], WORD] = option("Which lanes to show.", default="work")


@reads("board")
def board(context: Context, request: BoardRequest) -> view.Board:
    """Show todos as Kanban lanes."""
    if request.projection == "issue_fix":
        from loopx.capabilities import issue_fix

        projection = view.Projection(
            "issue_fix", issue_fix.TITLES, lambda facts: partial(issue_fix.place, facts)
        )
        return view.board(context, request, projection)
    return view.board(context, request)


@renders("board")
def render_board(result: Result) -> Iterator[str]:
    columns = [column for column in result["lanes"] if column["matched_count"]]
    if not columns:
        yield "The board is empty. Add work: loopx todo add TITLE"
        return
    # One table for all the cards, so that they line up from one column to the next.
    with_goal = len(result["goal_ids"]) > 1
    card_lines = table((_card_row(card, with_goal) for column in columns for card in column["cards"]), "  ")
    for column in columns:
        title = paint(column["title"], COLOURS.get(column["lane"], "bold"))
        yield f"{title} ({column['matched_count']:,})"
        yield from islice(card_lines, len(column["cards"]))
        hidden = column["matched_count"] - len(column["cards"])
        if hidden:
            yield paint(f"  and {hidden:,} more", "dim")
        yield ""
    empty_titles = [column["title"] for column in result["lanes"] if not column["matched_count"]]
    if empty_titles:
        yield paint(f"Empty: {', '.join(empty_titles)}", "dim")


def _card_row(card: Result, with_goal: bool) -> list[str]:
    row = [paint(card["todo_id"], "cyan")]
    if with_goal:
        row.append(card["goal_id"])
    owner = ""
    if card["claimed_by"]:
        owner = f"@{card['claimed_by']}"
    title = card["title"]
    note = _card_note(card)
    if note:
        title += paint(f"  ({note})", "dim")
    return [*row, card["priority"], owner, title]


def _card_note(card: Result) -> str:
    if card["hold"]:
        return str(card["hold"]["reason"])
    if card["status"] != "open":
        return f"{card['status']} {ago(card['closed_at'])}".strip()
    if card["stale_claim"]:
        return "stale claim"
    if card["awaiting_validation"]:
        return "awaits validation"
    return ""
