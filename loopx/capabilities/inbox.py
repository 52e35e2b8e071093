"""The operator inbox: messages in files. Turns are given their text, and the state only their counts."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from loopx.capabilities.api import AddTodo, Observe, Provider, Setting, Transition, View, Withdraw
from loopx.capabilities.builtin import BuiltIn, checked
from loopx.kernel.state import State
from loopx.kernel.telling import Said
from loopx.model import layout, times
from loopx.model.goal import Goal
from loopx.model.observation import Observation
from loopx.model.record import digest
from loopx.model.values import WORD, Count, Time
from loopx.work import operator_inbox
from loopx.work.file_drops import files, inside

SUBJECT = "operator_inbox:urgency"
MAX_ASKS = 3  # for the same messages, since each ask may be a paid turn
COUNTS = {
    "question": "direct_question_count",
    "mention": "direct_mention_count",
    "reply": "reply_to_operator_count",
}


class Message(TypedDict):
    kind: Annotated[Literal["question", "mention", "reply", "instruction", "other"], WORD]
    received_at: Time


def check(settings: Mapping[str, str]) -> None:
    """Raise ValueError for a setting that cannot be used."""
    if settings["reply"] not in ("true", "false"):
        raise ValueError("reply: write true or false")
    inside(settings["folder"])


def _place(goal_id: str, settings: Mapping[str, str]) -> str:
    """The folder, in words that suit every clone."""
    return settings["folder"] or f"$(git rev-parse --git-common-dir)/loopx/inbox/{goal_id}"


def reminder(state: State, goal: Goal, settings: Mapping[str, str]) -> list[Said]:
    """For an agent in a session, which can read the files itself."""
    observation = state.get(layout.observation_path(goal.goal_id, SUBJECT), Observation)
    if observation is None or not observation.facts:
        return []
    count = observation.facts.get("pending_count", "0")
    if count == "0":
        return []
    text = f"Before you work, read the {count} message(s) in {_place(goal.goal_id, settings)}."
    return [Said(message_id=SUBJECT, by="the operator's inbox", at=observation.observed_at, text=text)]


def observe(view: View) -> list[dict[str, str]] | None:
    """The kind and time of each unhandled message."""
    paths = files(operator_inbox.folder(view.root, view.private, view.goal_id, view.settings["folder"]))
    if paths is None:
        return None  # an empty list would overwrite what the clone that has the folder saw
    messages = filter(None, map(operator_inbox.read, paths))
    return [{"kind": message["kind"], "received_at": message["received_at"]} for message in messages]


def decide(view: View, seen: object) -> Iterator[Transition]:
    """Record the counts, and keep one urgent todo open while a reply is due."""
    messages: list[Message] = checked(list[Message], seen)
    facts = {"pending_count": str(len(messages))}
    for kind, name in COUNTS.items():
        facts[name] = str(sum(message["kind"] == kind for message in messages))
    instruction_count = sum(message["kind"] == "instruction" for message in messages)
    if instruction_count:
        facts["instruction_count"] = str(instruction_count)
    if messages:
        facts["oldest_pending_at"] = min(message["received_at"] for message in messages)
    due = sorted(message["received_at"] for message in messages if message["kind"] in COUNTS)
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
        place = _place(view.goal_id, view.settings)
        steps = (
            "In an unattended turn, answer the messages in your result's summary, which is passed on. "
            f"Otherwise move each message in {place} to the subfolder handled, "
            "and answer it there in NAME.reply. "
            "Leave an instruction that later turns have to follow where it is."
        )
        title = "Reply to the waiting messages"
        yield AddTodo(digest(due, asks), title, steps, "P0", operator_inbox.REPLY_ACTION, preempts=True)


def report(view: View) -> dict[str, Any]:
    """The counts that were last observed, and whether a reply is due."""
    facts = view.observations.get(SUBJECT, {})
    counts = {
        name: checked(Count, facts.get(name, 0), SUBJECT) for name in ("pending_count", *COUNTS.values())
    }
    unanswered = sum(counts[name] for name in COUNTS.values())
    instructions = checked(Count, facts.get("instruction_count", 0), SUBJECT)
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
        "attention_required_count": unanswered + instructions,
        "oldest_pending_at": oldest,
        "oldest_pending_age_seconds": age,
        "reply_due": unanswered > 0 and view.settings["reply"] == "true",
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
