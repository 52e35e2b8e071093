"""The operator inbox: how many messages wait for a reply. None of their text leaves the provider."""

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
MAX_ASKS = 3  # for the same messages, since each ask may be a paid turn
COUNTS = {
    "question": "direct_question_count",
    "mention": "direct_mention_count",
    "reply": "reply_to_operator_count",
}
_PATTERNS = {"reply": r"\A\s*re:", "question": "[?？]", "mention": r"(?<!\w)@\w"}


class Message(TypedDict):
    kind: Annotated[Literal["question", "mention", "reply", "other"], WORD]
    received_at: Time


def check(settings: Mapping[str, str]) -> None:
    """Raise ValueError for a setting that cannot be used."""
    if settings["reply"] not in ("true", "false"):
        raise ValueError("reply: write true or false")
    inside(settings["folder"])


def _folder(view: View) -> str:
    """By default it is under .git, where every worktree finds it and no commit can publish it."""
    if view.settings["folder"]:
        return os.path.join(view.root, view.settings["folder"])
    return os.path.join(view.private, "inbox", view.goal_id)


def observe(view: View) -> list[dict[str, str]] | None:
    """The kind and time of each unhandled message."""
    paths = files(_folder(view))
    if paths is None:
        return None  # an empty list would overwrite what the clone that has the folder saw
    return [message for message in map(_message, paths) if message]


def _guess_kind(text: str) -> str:
    for kind, pattern in _PATTERNS.items():
        if re.search(pattern, text, re.IGNORECASE):
            return kind
    return "other"


def _message(path: Path) -> dict[str, str] | None:
    """None once it is handled. A file that cannot be read counts as a question, so that someone looks."""
    try:
        received = times.stamp(datetime.fromtimestamp(path.stat().st_mtime, UTC))
        with path.open("rb") as file:
            content = file.read(READ_BYTES)
    except FileNotFoundError:
        return None
    try:
        if path.suffix.lower() == ".json":
            fields = json.loads(content)
        else:
            fields = {"text": content.decode("utf-8-sig")}
        if fields.get("handled") is True:
            return None
        kind = str(fields.get("kind", _guess_kind(fields.get("text", "")))).lower()
        received = times.stamp(times.moment(fields.get("received_at", received)))
    except (ValueError, TypeError, AttributeError):
        kind = "question"
    if kind not in (*COUNTS, "other"):
        kind = "question"
    return {"kind": kind, "received_at": received}


def decide(view: View, seen: object) -> Iterator[Transition]:
    """Record the counts, and keep one urgent todo open while a reply is due."""
    messages: list[Message] = checked(list[Message], seen)
    facts = {"pending_count": str(len(messages))}
    for kind, name in COUNTS.items():
        facts[name] = str(sum(message["kind"] == kind for message in messages))
    if messages:
        facts["oldest_pending_at"] = min(message["received_at"] for message in messages)
    due = sorted(message["received_at"] for message in messages if message["kind"] != "other")
    replies = [todo for todo in view.todos if todo.created_by == "capability operator_inbox"]
    if not due or view.settings["reply"] != "true":
        yield Observe(SUBJECT, facts)
        yield from (Withdraw(todo.todo_id, "No reply is due any more.") for todo in replies)
        return
    # A todo that was closed with the messages still waiting has not answered them.
    before = view.observations.get(SUBJECT, {})
    asks = 0
    if before.get("asked_for") == digest(due):
        asks = checked(Count, before.get("asks", 0), SUBJECT)
    if replies:
        asks = max(asks, 1)
    else:
        asks = min(asks + 1, MAX_ASKS)
    yield Observe(SUBJECT, {**facts, "asked_for": digest(due), "asks": str(asks)})
    if not any(todo.status == "open" for todo in replies):
        place = view.settings["folder"] or f"$(git rev-parse --git-common-dir)/loopx/inbox/{view.goal_id}"
        steps = f"Move each message in {place} to the subfolder handled, and answer it there in NAME.reply."
        title = "Reply to the waiting messages"
        yield AddTodo(digest(due, asks), title, steps, "P0", ACTION_KIND, preempts=True)


def report(view: View) -> dict[str, Any]:
    """The counts that were last observed, and whether a reply is due."""
    facts = view.observations.get(SUBJECT, {})
    counts = {
        name: checked(Count, facts.get(name, 0), SUBJECT) for name in ("pending_count", *COUNTS.values())
    }
    attention = sum(counts[name] for name in COUNTS.values())
    oldest = checked(Time | None, facts.get("oldest_pending_at"), SUBJECT)
    age = None
    if oldest:
        waited = times.moment(view.now) - times.moment(oldest)
        age = max(int(waited.total_seconds()), 0)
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
