"""`operator_inbox_urgency_v0`: how many messages wait for a reply. None of their text leaves the provider."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from loopx.capabilities.api import AddTodo, Observe, Provider, Setting, Transition, View, Withdraw
from loopx.capabilities.builtin import BuiltIn, checked, files, inside
from loopx.model import times
from loopx.model.record import digest
from loopx.model.values import WORD, Count, Time

SUBJECT = "operator_inbox:urgency"
ACTION_KIND = "operator_reply"
READ_BYTES = 1 << 20
MOST_ASKS = 3  # for the same messages, since each ask may be a paid turn
COUNTS = {
    "question": "direct_question_count",
    "mention": "direct_mention_count",
    "reply": "reply_to_operator_count",
}
_SIGNS = {"reply": r"\A\s*re:", "question": "[?？]", "mention": r"(?<!\w)@\w"}


class Message(TypedDict):
    kind: Annotated[Literal["question", "mention", "reply", "other"], WORD]
    received_at: Time


def check(settings: Mapping[str, str]) -> None:
    if settings["reply"] not in ("true", "false"):
        raise ValueError("reply: write true or false")
    inside(settings["folder"])


def _folder(view: View) -> str:
    """By default it is under .git, where every worktree finds it and no commit can publish it."""
    chosen = view.settings["folder"]
    return os.path.join(view.root, chosen) if chosen else os.path.join(view.private, "inbox", view.goal_id)


def observe(view: View) -> list[dict[str, str]] | None:
    """A clone without the folder says nothing, or it would report another clone's inbox as empty."""
    found = files(_folder(view))
    return None if found is None else [message for path in found if (message := _message(path))]


def _message(path: Path) -> dict[str, str] | None:
    """None once it is handled. A file that cannot be read counts as a question, so that someone looks."""
    try:
        received = times.stamp(datetime.fromtimestamp(path.stat().st_mtime, UTC))
        with path.open("rb") as file:
            content = file.read(READ_BYTES)
    except FileNotFoundError:
        return None
    try:
        said = (
            json.loads(content) if path.suffix.lower() == ".json" else {"text": content.decode("utf-8-sig")}
        )
        if said.get("handled") is True:
            return None
        guess = next(
            (k for k, sign in _SIGNS.items() if re.search(sign, said.get("text", ""), re.I)), "other"
        )
        kind = str(said.get("kind", guess)).lower()
        received = times.stamp(times.moment(said.get("received_at", received)))
    except (ValueError, TypeError, AttributeError):
        kind = "question"
    return {"kind": kind if kind in (*COUNTS, "other") else "question", "received_at": received}


def decide(view: View, seen: object) -> Iterator[Transition]:
    messages: list[Message] = checked(list[Message], seen)
    kinds: list[str] = [each["kind"] for each in messages]
    facts = {"pending_count": str(len(kinds)), **{name: str(kinds.count(k)) for k, name in COUNTS.items()}}
    if messages:
        facts["oldest_pending_at"] = min(each["received_at"] for each in messages)
    due = sorted(each["received_at"] for each in messages if each["kind"] != "other")
    replies = [todo for todo in view.todos if todo.created_by == "capability operator_inbox"]
    if not due or view.settings["reply"] != "true":
        yield Observe(SUBJECT, facts)
        yield from (Withdraw(todo.todo_id, "No reply is due any more.") for todo in replies)
        return
    # A todo that was closed with the messages still waiting has not answered them.
    before = view.observations.get(SUBJECT, {})
    asks = checked(Count, before.get("asks", 0), SUBJECT) if before.get("asked_for") == digest(due) else 0
    asks = max(asks, 1) if replies else min(asks + 1, MOST_ASKS)
    yield Observe(SUBJECT, {**facts, "asked_for": digest(due), "asks": str(asks)})
    if not any(todo.status == "open" for todo in replies):
        place = view.settings["folder"] or f"$(git rev-parse --git-common-dir)/loopx/inbox/{view.goal_id}"
        steps = f"Move each message in {place} to the subfolder handled, and answer it there in NAME.reply."
        title = "Reply to the waiting messages"
        yield AddTodo(digest(due, asks), title, steps, "P0", ACTION_KIND, preempts=True)


def report(view: View) -> dict[str, Any]:
    facts = view.observations.get(SUBJECT, {})
    counts = {
        name: checked(Count, facts.get(name, 0), SUBJECT) for name in ("pending_count", *COUNTS.values())
    }
    attention = sum(counts[name] for name in COUNTS.values())
    oldest = checked(Time | None, facts.get("oldest_pending_at"), SUBJECT)
    age = max(int((times.moment(view.now) - times.moment(oldest)).total_seconds()), 0) if oldest else None
    return {
        "schema_version": "operator_inbox_urgency_v0",
        "enabled": True,
        "observed": bool(facts),
        **counts,
        "attention_required_count": attention,
        "oldest_pending_at": oldest,
        "oldest_pending_age_seconds": age,
        "reply_due": attention > 0 and view.settings["reply"] == "true",
    }


CAPABILITY = BuiltIn(
    "operator_inbox",
    "Count waiting messages; a due reply goes ahead of other work.",
    decide,
    (
        Setting("folder", "Where the message files are; .git/loopx/inbox/GOAL unless given.", ""),
        Setting("reply", "Whether agents answer messages: true or false.", "true"),
    ),
    every=0,
    report=report,
    check=check,
)
PROVIDER = Provider("message_files", "operator_inbox", observe)
