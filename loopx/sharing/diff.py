"""A change to the state, in the product's terms."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from typing_extensions import TypedDict

from loopx.kernel.changes import Change
from loopx.model import layout
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.project import Project, Receipt
from loopx.model.record import Document, Record, Unreadable
from loopx.model.run import Run, Spend
from loopx.model.todo import Lease, Todo
from loopx.model.values import clip

# Text from state stands between these in a phrase, so that each door can quote it in its own way.
OPEN, CLOSE = "“", "”"
STAMPS = ("created_at", "created_by", "claimed_at", "closed_at", "reopened_at", "decided_at", "waiting_since")
VERBS = {
    "done": "completes",
    "cancelled": "cancels",
    "blocked": "blocks",
    "deferred": "defers",
    "open": "reopens",
    "approved": "approves",
    "rejected": "rejects",
    "active": "resumes",
    "paused": "pauses",
    "completed": "completes",
    "archived": "archives",
}
NAMES = {"quota_slots": "quota", "quota_usd": "budget", "review": "review policy", "claimed_by": "claim"}
UNITS = {"quota_slots": " slots", "quota_usd": " US dollars"}
ORDER = ("project", "goal", "gate", "todo", "document")


class FieldChange(TypedDict):
    field: str
    before: Any
    after: Any


class Entry(TypedDict):
    """One record. `summary` is a line; `fields` has the values in full."""

    kind: str
    action: Literal["added", "changed", "removed"]
    goal_id: str | None
    id: str
    path: str
    summary: str
    fields: list[FieldChange]


def entries(changes: Iterable[Change]) -> list[Entry]:
    """Policy and goals first, then gates, todos and the rest. Idempotency keys are left out."""
    found = [_entry(each) for each in changes if layout.kind_of(each.path) is not Receipt]
    return sorted(found, key=lambda each: (*ORDER, each["kind"]).index(each["kind"]))


def summary(found: list[Entry], most: int = 3) -> str:
    """Such as "raises the quota from 20 to 200 slots; approves gate X"."""
    more = [f"and {len(found) - most:,} more"] if len(found) > most else []
    return "; ".join([*(clip(each["summary"], 300) for each in found[:most]), *more]) or "changes nothing"


def _entry(change: Change) -> Entry:
    kind = layout.kind_of(change.path) or Document
    goal_id = layout.goal_of(change.path)
    name = str(goal_id) if kind is Goal else layout.stem(change.path) if kind.ID else change.path
    pairs = change.fields()
    if change.before is None and change.after:
        pairs = {field: (None, value) for field, value in change.after.written().items()}
    pairs = {field: pair for field, pair in pairs.items() if field not in (*STAMPS, kind.ID, "location")}
    subject = name if kind in (Project, Document) else f"{kind.__name__.lower()} {name}"
    return {
        "kind": kind.__name__.lower(),
        "action": "added" if change.before is None else "removed" if change.after is None else "changed",
        "goal_id": goal_id,
        "id": name,
        "path": change.path,
        "summary": _phrase(change, subject, pairs),
        "fields": [{"field": field, "before": old, "after": new} for field, (old, new) in pairs.items()],
    }


def _phrase(change: Change, subject: str, pairs: dict[str, tuple[Any, Any]]) -> str:
    before, after = change.before, change.after
    if after is None:
        return f"removes {subject}{_label(before)}"
    if isinstance(after, Unreadable):
        return f"leaves {subject} unreadable"
    if isinstance(after, Lease):
        act = "releases" if after.released else "renews" if "owner" not in pairs else "takes"
        return f"{act} the lease on {after.todo_id} for {after.owner}"
    if before is None:
        return f"{_verb(after)} {subject}{_label(after)}"
    if not pairs or isinstance(after, Document):
        return f"{'repairs' if isinstance(before, Unreadable) else 'edits'} {subject}"
    if "status" in pairs:
        told = ("status", "decision", "decided_by", "rulings")
        rest = _clauses({field: pair for field, pair in pairs.items() if field not in told})
        return ", ".join([f"{VERBS[pairs['status'][1]]} {subject}{_label(after)}", *rest])
    return f"{', '.join(_clauses(pairs))} in {subject}{'' if isinstance(after, Goal) else _label(before)}"


def _verb(added: Record) -> str:
    if isinstance(added, Gate):
        return "opens" if added.status == "open" else VERBS[added.status]
    return "records" if isinstance(added, Run | Spend) else "starts" if isinstance(added, Goal) else "adds"


def _label(record: Record | None) -> str:
    if isinstance(record, Spend):
        return f" (voids {record.voids})" if record.voids else f" ({record.slots:,} slot(s))"
    labels = {Todo: "title", Gate: "question", Goal: "objective", Run: "classification"}
    return f" {_quoted(getattr(record, labels[type(record)]))}" if record and type(record) in labels else ""


def _clauses(pairs: dict[str, tuple[Any, Any]]) -> Iterator[str]:
    for field, (old, new) in pairs.items():
        name = NAMES.get(field, field.replace("_", " "))
        if isinstance(new, tuple):
            added, dropped = ([each for each in a if each not in b] for a, b in ((new, old), (old, new)))
            if field == "rulings" and added:
                yield from (f"records that gate {each['gate_id']} is {each['decision']}" for each in added)
                continue
            yield from [f"adds {_items(added)} to the {name}"] if added else ()
            yield from [f"drops {_items(dropped)} from the {name}"] if dropped else ()
            yield from [] if added or dropped else [f"reorders the {name}"]
        elif isinstance(new, bool):
            yield f"turns {name} {'on' if new else 'off'}"
        elif new is None:
            yield f"clears the {name}, which was {_quoted(old)}"
        elif old is None:
            yield f"sets the {name} to {_quoted(new)}{UNITS.get(field, '')}"
        else:
            verb = "changes" if not isinstance(new, int | float) else "raises" if new > old else "lowers"
            yield f"{verb} the {name} from {_quoted(old)} to {_quoted(new)}{UNITS.get(field, '')}"


def _items(items: list[Any]) -> str:
    return ", ".join(map(_quoted, items[:5])) + (f" and {len(items) - 5:,} more" if len(items) > 5 else "")


def _quoted(value: Any) -> str:
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")
    if isinstance(value, dict):
        value = value.get("text") or json.dumps(value, ensure_ascii=False)
    words = " ".join(str(value).replace(OPEN, '"').replace(CLOSE, '"').split())
    return f"{OPEN}{clip(words, 80)}{CLOSE}"
