"""A change to the state, in the product's terms."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from typing_extensions import TypedDict

from loopx.kernel.changes import Change
from loopx.model import layout
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.lesson import Lesson
from loopx.model.project import Project, Receipt
from loopx.model.record import Document, Record, Unreadable
from loopx.model.reservation import Reservation
from loopx.model.run import Run, Spend
from loopx.model.submission import Submission
from loopx.model.todo import Lease, Todo
from loopx.model.values import clip

# Stored text stands between these marks in a phrase, so that it cannot pass for our own words.
OPEN_QUOTE = "“"
CLOSE_QUOTE = "”"
ITEMS_SHOWN = 5
STAMPS = ("created_at", "created_by", "claimed_at", "closed_at", "reopened_at", "decided_at", "waiting_since")
VERBS = {
    "done": "completes",
    "cancelled": "cancels",
    "blocked": "blocks",
    "deferred": "defers",
    "open": "reopens",
    "approved": "approves",
    "rejected": "rejects",
    "withdrawn": "withdraws",
    "applied": "applies",
    "discarded": "discards",
    "planned": "plans",
    "active": "resumes",
    "paused": "pauses",
    "completed": "completes",
    "archived": "archives",
    "retired": "retires",
}
SUBMISSION_VERBS = {
    "queued": "queues",
    "in_review": "asks for a review of",
    "held": "holds",
    "published": "publishes",
    "returned": "returns",
    "landed": "lands",
    "dropped": "drops",
}
NAMES = {"quota_slots": "quota", "quota_usd": "budget", "review": "review policy", "claimed_by": "claim"}
UNITS = {"quota_slots": " slots", "quota_usd": " US dollars"}
ORDER = ("project", "goal", "gate", "todo", "document")
LABEL_FIELDS: dict[type[Record], str] = {
    Todo: "title",
    Gate: "question",
    Goal: "objective",
    Run: "classification",
    Lesson: "text",
}

Action = Literal["added", "changed", "removed"]
Fields = dict[str, tuple[Any, Any]]  # the old and new value, by name


class FieldChange(TypedDict):
    field: str
    before: Any
    after: Any


class Entry(TypedDict):
    """One record. `summary` is a line; `fields` has the values in full."""

    kind: str
    action: Action
    goal_id: str | None
    id: str
    path: str
    summary: str
    fields: list[FieldChange]


def entries(changes: Iterable[Change]) -> list[Entry]:
    """Describe each change: the project and goals first, then gates, todos and the rest.

    The receipts of idempotency keys are left out.
    """
    described = [_entry(change) for change in changes if layout.kind_of(change.path) is not Receipt]
    rank = {kind: position for position, kind in enumerate(ORDER)}
    return sorted(described, key=lambda entry: rank.get(entry["kind"], len(ORDER)))


def summary(described: list[Entry], most: int = 3) -> str:
    """One line for the first entries, such as "raises the quota from 20 to 200 slots; approves gate X"."""
    phrases = [clip(entry["summary"], 300) for entry in described[:most]]
    if len(described) > most:
        phrases.append(f"and {len(described) - most:,} more")
    return "; ".join(phrases) or "changes nothing"


def _entry(change: Change) -> Entry:
    kind = layout.kind_of(change.path) or Document
    kind_name = kind.__name__.lower()
    goal_id = layout.goal_of(change.path)
    if kind is Goal:
        name = str(goal_id)
    elif kind.ID:
        name = layout.stem(change.path)
    else:
        name = change.path
    subject = f"{kind_name} {name}"
    if kind in (Project, Document):
        subject = name

    fields = change.fields()
    if change.before is None and change.after:
        fields = {field: (None, value) for field, value in change.after.written().items()}
    fields = {field: pair for field, pair in fields.items() if field not in (*STAMPS, kind.ID, "location")}
    return {
        "kind": kind_name,
        "action": _action(change),
        "goal_id": goal_id,
        "id": name,
        "path": change.path,
        "summary": _phrase(change, subject, fields),
        "fields": [{"field": field, "before": old, "after": new} for field, (old, new) in fields.items()],
    }


def _action(change: Change) -> Action:
    if change.before is None:
        return "added"
    if change.after is None:
        return "removed"
    return "changed"


def _phrase(change: Change, subject: str, fields: Fields) -> str:
    _, before, after = change
    if isinstance(before, Reservation) and after is None:
        return f"ends {_reserved(before)}"
    if isinstance(after, Reservation) and before is None:
        return f"makes {_reserved(after)}"
    if isinstance(after, Submission) and ("status" in fields or "submitted_at" in fields):
        return _submission_phrase(after, is_new="submitted_at" in fields)
    if isinstance(after, Project) and before and fields.keys() == {"format"}:
        return f"moves the state from format {fields['format'][0]} to {after.format}"
    if after is None:
        return f"removes {subject}{_label(before)}"
    if isinstance(after, Unreadable):
        return f"leaves {subject} unreadable"
    if isinstance(after, Lease):
        return f"{_lease_verb(after, fields)} the lease on {after.todo_id} for {after.owner}"
    if before is None:
        return f"{_creation_verb(after)} {subject}{_label(after)}"
    if not fields or isinstance(after, Document):
        if isinstance(before, Unreadable):
            return f"repairs {subject}"
        return f"edits {subject}"
    if "status" in fields:
        _, status = fields["status"]
        implied = ("status", "decision", "decided_by", "rulings")
        others = {field: pair for field, pair in fields.items() if field not in implied}
        return ", ".join([f"{VERBS[status]} {subject}{_label(after)}", *_clauses(others)])
    phrase = f"{', '.join(_clauses(fields))} in {subject}"
    if isinstance(after, Goal):
        return phrase
    return phrase + _label(before)


def _reserved(reservation: Reservation) -> str:
    amount = f"{reservation.slots:,} slot(s) and ${reservation.usd:,.2f}"
    return f"{reservation.agent_id}'s reservation of {amount} for {reservation.todo_id or 'planning'}"


def _submission_phrase(submission: Submission, is_new: bool) -> str:
    verb = SUBMISSION_VERBS[submission.status]
    if is_new and submission.status == "queued":
        verb = "submits"
    phrase = f"{verb} {submission.agent_id}'s work on {submission.todo_id}"
    if submission.commit:
        phrase += f" ({submission.commit[:10]})"
    if submission.reason:
        phrase += f": {_quoted(submission.reason)}"
    return phrase


def _lease_verb(lease: Lease, fields: Fields) -> str:
    if lease.released:
        return "releases"
    if "owner" in fields:
        return "takes"
    return "renews"


def _creation_verb(record: Record) -> str:
    if isinstance(record, Gate):
        if record.status == "open":
            return "opens"
        return VERBS[record.status]
    if isinstance(record, Run | Spend):
        return "records"
    if isinstance(record, Goal):
        return "starts"
    return "adds"


def _label(record: Record | None) -> str:
    """What follows a record's id in a phrase, such as a todo's title, with its leading space."""
    if isinstance(record, Spend):
        if record.voids:
            return f" (voids {record.voids})"
        return f" ({record.slots:,} slot(s))"
    if record and type(record) in LABEL_FIELDS:
        return f" {_quoted(getattr(record, LABEL_FIELDS[type(record)]))}"
    return ""


def _clauses(fields: Fields) -> Iterator[str]:
    for field, (old, new) in fields.items():
        name = NAMES.get(field, field.replace("_", " "))
        if isinstance(new, tuple):
            yield from _list_clauses(field, name, old, new)
        else:
            yield _value_clause(name, old, new, UNITS.get(field, ""))


def _list_clauses(field: str, name: str, old: tuple[Any, ...], new: tuple[Any, ...]) -> Iterator[str]:
    added = [item for item in new if item not in old]
    dropped = [item for item in old if item not in new]
    if field == "rulings" and added:
        for ruling in added:
            yield f"records that gate {ruling['gate_id']} is {ruling['decision']}"
        return
    if added:
        yield f"adds {_items(added)} to the {name}"
    if dropped:
        yield f"drops {_items(dropped)} from the {name}"
    if not added and not dropped:
        yield f"reorders the {name}"


def _value_clause(name: str, old: Any, new: Any, unit: str) -> str:
    if new is True:
        return f"turns {name} on"
    if new is False:
        return f"turns {name} off"
    if new is None:
        return f"clears the {name}, which was {_quoted(old)}"
    if old is None:
        return f"sets the {name} to {_quoted(new)}{unit}"
    if not isinstance(new, int | float):
        verb = "changes"
    elif new > old:
        verb = "raises"
    else:
        verb = "lowers"
    return f"{verb} the {name} from {_quoted(old)} to {_quoted(new)}{unit}"


def _items(items: list[Any]) -> str:
    shown = ", ".join(map(_quoted, items[:ITEMS_SHOWN]))
    if len(items) > ITEMS_SHOWN:
        return f"{shown} and {len(items) - ITEMS_SHOWN:,} more"
    return shown


def _quoted(value: Any) -> str:
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")
    if isinstance(value, dict):
        value = value.get("text") or json.dumps(value, ensure_ascii=False)
    words = " ".join(str(value).replace(OPEN_QUOTE, '"').replace(CLOSE_QUOTE, '"').split())
    return f"{OPEN_QUOTE}{clip(words, 80)}{CLOSE_QUOTE}"
