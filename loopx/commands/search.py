"""`search`: words in todos, notes, runs, gates and lessons, open and closed."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from typing_extensions import TypedDict

from loopx.attention.health import unreadable_warnings
from loopx.kernel.findable import Entry
from loopx.kernel.operation import Counted, Listing, argument, option, request, runs
from loopx.model.values import MANY, WORD, Line, clip
from loopx.session import Session
from loopx.store import search_index
from loopx.store.snapshot import Snapshot
from loopx.text import Result, ago, paint, renders

Kind = Annotated[Literal["todo", "note", "run", "gate", "lesson"], WORD]
TITLE_LENGTH = 100
SNIPPET_LENGTH = 160
LEAD_LENGTH = 40  # of a snippet, before the word that was found
STEM_LENGTH = 4  # so much of a word finds its other forms for a snippet


@request
class Search(Listing):
    text: Line = argument("Words that must all be there, or an id.")
    kinds: Annotated[tuple[Kind, ...], MANY] = option("Only this kind.", default=(), flag="--kind")


class Match(TypedDict):
    kind: str
    id: str  # a note has its todo's
    goal_id: str
    todo_id: str | None
    status: str  # a run's is its classification
    title: str
    snippet: str
    by: str | None
    at: str | None


class Matches(Counted):
    revision: str | None
    matches: list[Match]
    warnings: list[str]


@runs("search", "read")
def search(session: Session, request: Search) -> Matches:
    """Find words in todos, notes, runs, gates and lessons, open and closed. The best match is first."""
    context = session.context()
    context.require_known_agent()
    goal_id = None
    if context.goal_id and [context.goal().goal_id] != context.state.goal_ids():
        goal_id = context.goal_id
    assert isinstance(context.state.tree, Snapshot)
    query = search_index.Query(request.text, request.kinds, goal_id, request.limit)
    found = search_index.search(context.state.tree, query, session.progress)
    return {
        "revision": context.state.revision,
        "matches": [_match(entry, request.text) for entry in found.entries],
        **request.counted(found.total),
        "warnings": unreadable_warnings(context),
    }


def _match(entry: Entry, query: str) -> Match:
    title = " ".join(entry.title.split())
    body = " ".join(entry.body.split())
    return {
        "kind": entry.kind,
        "id": entry.id,
        "goal_id": entry.goal_id,
        "todo_id": entry.todo_id,
        "status": entry.status,
        "title": clip(title or body, TITLE_LENGTH),
        "snippet": _snippet((body, title), query),
        "by": entry.by,
        "at": entry.at,
    }


def _snippet(texts: tuple[str, ...], query: str) -> str:
    """The passage around the query, or else around its longest word, or else the start of a text."""
    words = sorted(re.findall(r"\w+", query), key=len, reverse=True)
    for wanted in (query, *words, *(word[:STEM_LENGTH] for word in words)):
        for text in texts:
            found = re.search(re.escape(wanted), text, re.IGNORECASE)
            if found and found.end() >= SNIPPET_LENGTH:
                return clip("…" + text[max(found.start() - LEAD_LENGTH, 0) :], SNIPPET_LENGTH)
            if found:
                return clip(text, SNIPPET_LENGTH)
    return clip(next(filter(None, texts), ""), SNIPPET_LENGTH)


@renders("search")
def render_matches(result: Result) -> Iterator[str]:
    matches = result["matches"]
    if not matches:
        yield "Nothing matches."
    has_several_goals = len({match["goal_id"] for match in matches}) > 1
    for match in matches:
        facts = [match["kind"], match["status"], match["by"], ago(match["at"])]
        if match["kind"] == "note":
            facts.remove(match["status"])
        if match["todo_id"] not in (None, match["id"]):
            facts.append(f"on {match['todo_id']}")
        if has_several_goals:
            facts.append(f"goal {match['goal_id']}")
        yield f"{paint(match['id'], 'bold')}  {paint(', '.join(filter(None, facts)), 'dim')}"
        has_title = match["kind"] not in ("note", "run")
        if has_title and not match["snippet"].startswith(match["title"].removesuffix("…")):
            yield f"  {match['title']}"
        if match["snippet"]:
            yield f"  {match['snippet']}"
