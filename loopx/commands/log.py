"""`log`: the audit trail, read from the commits of the state branch."""

from collections.abc import Iterator
from typing import Any

from typing_extensions import TypedDict

from loopx.errors import Refused
from loopx.git import history
from loopx.kernel.changes import change, changed_records, record_key
from loopx.kernel.context import Context
from loopx.kernel.operation import Counted, Listing, argument, request, runs
from loopx.kernel.tree import Tree, object_at
from loopx.model import layout, times
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.model.values import Line, clip, map_text
from loopx.session import Session
from loopx.text import ago, paint, plain, renders, table

MOST_CHANGES = 3  # records shown for one commit
MOST_ITEMS = 5  # list items shown for one field
LONGEST_SHARED_START = 30  # characters; more than this of what two texts start with is left out

SHOWN_OF_WORK = ("status", "commit")  # a submission's other fields are bookkeeping


@request
class Log(Listing):
    record: Line | None = argument("A record's id; everything unless given.", default=None, label="ID")


class Changed(TypedDict):
    path: str
    change: str  # added, changed or removed
    fields: dict[str, Any]  # name -> [old, new]


class Event(TypedDict):
    revision: str
    time: str
    actor: str
    role: str | None
    as_operator: bool
    operation: str | None  # None for a commit made with plain git
    goal_id: str | None
    subject: str
    change_count: int
    changes: list[Changed]


class Events(Counted):
    revision: str | None
    events: list[Event]


@runs("log", "read")
def log(session: Session, request: Log) -> Events:
    """Show who changed what and when, newest first."""
    context = session.context()
    context.require_known_agent()
    paths = paths_of(session, context, request.record)
    revision = str(context.state.revision)
    commits = history.walk(session.repo, "--date-order", revision, paths=paths, limit=request.limit or None)
    events = [_event(session, commit, paths) for commit in commits]
    total = len(events)
    if events and total == request.limit:
        total = history.count(session.repo, revision, paths=paths)
    return {"revision": context.state.revision, "events": events, **request.counted(total)}


def paths_of(session: Session, context: Context, ref: str | None) -> list[str]:
    """The paths whose history to show. An empty list means the whole branch."""
    if not ref:
        if context.goal_id:
            return [layout.goal_folder(context.goal().goal_id)]
        return []
    try:
        return _paths_of_record(context, ref)
    except Refused as error:
        if error.code != "not_found":
            raise
        entry = context.entry(ref, layout.RUNS, layout.SPEND)
        if entry:
            return [entry.path]
        paths = _paths_if_removed(context, ref)
        if paths and history.ids(session.repo, str(context.state.revision), paths=paths, limit=1):
            return paths
        raise


def _paths_of_record(context: Context, ref: str) -> list[str]:
    """Every path that a record can have had, with a todo's lease and submission, or a goal's records."""
    record = context.record(ref)
    if isinstance(record, Todo):
        lease = layout.lease_path(record.goal_id, record.todo_id)
        work = [layout.submission_path(record.goal_id, record.todo_id, closed) for closed in (False, True)]
        return [record.path, *layout.todo_paths(record.goal_id, record.todo_id), lease, *work]
    if isinstance(record, Gate):
        return [record.path, *layout.gate_paths(record.goal_id, record.gate_id)]
    if isinstance(record, Goal) and ref != record.path:
        return [layout.goal_folder(record.goal_id)]
    return [record.path]


def _paths_if_removed(context: Context, record_id: str) -> list[str]:
    """Where a todo or gate would have been before a rollback or a person removed it."""
    goal_ids = context.state.goal_ids()
    if context.goal_id:
        goal_ids = [context.goal_id]
    paths: list[str] = []
    for goal_id in goal_ids:
        paths += layout.todo_paths(goal_id, record_id)
        paths += layout.gate_paths(goal_id, record_id)
    return paths


def _event(session: Session, commit: history.Commit, paths: list[str]) -> Event:
    # A commit that was made with plain git has not been checked for private text.
    redact = session.redactor.redact
    trailers = {key: redact(value) for key, value in commit.trailers}
    old = session.store.snapshot(next(iter(commit.parents), None), keep=False)
    new = session.store.snapshot(commit.id, keep=False)
    records = changed_in(old, new, paths)
    changes = [_changed(old, new, record_paths) for record_paths in records[:MOST_CHANGES]]
    for changed in changes:
        changed["path"] = redact(changed["path"])
    return {
        "revision": commit.id,
        "time": times.from_seconds(commit.time),
        "actor": trailers.get("Loopx-Actor") or redact(commit.author),
        "role": trailers.get("Loopx-Role"),
        "as_operator": "Loopx-As-Operator" in trailers,
        "operation": trailers.get("Loopx-Operation"),
        "goal_id": trailers.get("Loopx-Goal"),
        "subject": clip(redact(commit.subject)),
        "change_count": len(records),
        "changes": changes,
    }


def changed_in(old: Tree, new: Tree, paths: list[str]) -> list[list[str]]:
    """The paths of each record that changed and was asked for. Receipts are left out."""
    wanted = {record_key(path) for path in paths if layout.kind_of(path)}
    records = []
    for record_paths in changed_records(old, new):
        path = record_paths[0]
        if not layout.is_receipt(path) and (not wanted or record_key(path) in wanted):
            records.append(record_paths)
    return records


def _changed(old: Tree, new: Tree, record_paths: list[str]) -> Changed:
    if not any(object_at(new, path) for path in record_paths):
        return {"path": record_paths[0], "change": "removed", "fields": {}}
    if not any(object_at(old, path) for path in record_paths):
        return {"path": record_paths[0], "change": "added", "fields": {}}
    edit = change(old, new, record_paths)
    fields = {name: _difference(before, after) for name, (before, after) in edit.fields().items()}
    return {"path": edit.path, "change": "changed", "fields": fields}


def _difference(old: Any, new: Any) -> list[Any]:
    """A field's old and new value, cut down to the items or the part of the text that differs."""
    if isinstance(old, str) and isinstance(new, str):
        shared = _shared_start(old, new)
        if shared > LONGEST_SHARED_START:
            line_start = old.rfind("\n", 0, shared) + 1
            start = max(line_start, shared - LONGEST_SHARED_START // 2)
            old = "…" + old[start:]
            new = "…" + new[start:]
    if isinstance(old, tuple) and isinstance(new, tuple):
        removed = [item for item in old if item not in new]
        added = [item for item in new if item not in old]
        old = removed[:MOST_ITEMS]
        new = added[:MOST_ITEMS]
    return list(map_text((old, new), lambda text: clip(text, 120)))


def _shared_start(old: str, new: str) -> int:
    """How many characters the two texts have in common at their start."""
    for index, (old_character, new_character) in enumerate(zip(old, new, strict=False)):
        if old_character != new_character:
            return index
    return min(len(old), len(new))


@renders("log")
def render_log(result: Events) -> Iterator[str]:
    rows = []
    for event in result["events"]:
        subject = event["subject"]
        if not event["operation"]:
            subject += paint(" (plain git)", "dim")
        revision = paint(event["revision"][:8], "yellow")
        rows.append((revision, paint(ago(event["time"]), "dim"), event["actor"], subject))
        edits = "; ".join(_field_edits(event))
        if edits:
            rows.append(("", "", "", paint(edits[:200], "dim")))
    return table(rows)


def _field_edits(event: Event) -> Iterator[str]:
    """Each changed field as `name: old → new`. Times are left out, as the event has its own."""
    for changed in event["changes"]:
        prefix = ""
        if layout.SUBMISSIONS in changed["path"].split("/")[2:4]:  # or its status would read as the todo's
            prefix = "work "
        for name, (old, new) in changed["fields"].items():
            if prefix and name not in SHOWN_OF_WORK:
                continue
            if not name.endswith("_at"):
                yield f"{prefix}{name}: {_short(old)} → {_short(new)}"


def _short(value: object) -> str:
    if value in (None, []):
        return "-"
    return plain(value)[:40]
