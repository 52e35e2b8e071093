"""The audit trail, which is the branch's commits."""

from itertools import takewhile
from typing import Any

from typing_extensions import TypedDict

from loopx.errors import Refused
from loopx.kernel.changes import change, changed_records, record_key
from loopx.kernel.context import Context
from loopx.kernel.operation import Counted, Listing, argument, request, runs
from loopx.kernel.tree import object_at
from loopx.model import layout, times
from loopx.model.gate import Gate, gate_path
from loopx.model.goal import Goal
from loopx.model.todo import Todo, todo_path
from loopx.model.values import Line, clip, map_text
from loopx.session import Session

SHOWN_CHANGES = 3
SAME_START = 30
FORMAT = "%H%n%P%n%ct%n%an%n%s%n%(trailers:only,unfold)%x00"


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
    paths = _paths(session, context, request.record)
    walk = [str(context.state.revision), "--", *(f":(top,literal){path}" for path in paths)]
    most = [f"--max-count={request.limit}"] if request.limit else []
    listed = session.repo.run("rev-list", "--date-order", f"--format={FORMAT}", *most, *walk).stdout
    blocks = listed.decode(errors="replace").split("\0")[:-1]
    events = [_event(session, block.strip("\n").split("\n")[1:], paths) for block in blocks]
    whole = len(events) != request.limit or not events
    total = len(events) if whole else int(session.repo.git("rev-list", "--count", *walk))
    return {"revision": context.state.revision, "events": events, **request.counted(total)}


def _paths(session: Session, context: Context, ref: str | None) -> list[str]:
    try:
        return _present(context, ref)
    except Refused as error:
        if ref is None or error.code != "not_found":
            raise
        if found := context.entry(ref, "runs", "spend"):
            return [found.path]
        # A record that a rollback or a person removed still has its trail.
        goal_ids = [context.goal_id] if context.goal_id else context.state.goal_ids()
        homes = [
            at(g, ref, closed) for g in goal_ids for at in (todo_path, gate_path) for closed in (False, True)
        ]
        literal = (f":(top,literal){path}" for path in homes)
        if homes and session.repo.git("rev-list", "-1", str(context.state.revision), "--", *literal):
            return homes
        raise


def _present(context: Context, ref: str | None) -> list[str]:
    found = context.record(ref) if ref else context.goal() if context.goal_id else None
    if isinstance(found, Todo):
        homes = [todo_path(found.goal_id, found.todo_id, closed) for closed in (False, True)]
        return [found.path, *homes, f"goals/{found.goal_id}/leases/{found.todo_id}.yaml"]
    if isinstance(found, Gate):
        return [found.path, *(gate_path(found.goal_id, found.gate_id, closed) for closed in (False, True))]
    if isinstance(found, Goal) and ref != found.path:
        return [f"goals/{found.goal_id}"]
    return [found.path] if found else []


def _event(session: Session, lines: list[str], paths: list[str]) -> Event:
    revision, parents, seconds, author, subject, *rest = [*lines, ""]
    trailers = {
        key.removeprefix("Loopx-"): value for key, _, value in (line.partition(": ") for line in rest)
    }
    old, new = (session.store.snapshot(each, keep=False) for each in (parents[:40] or None, revision))
    wanted = {record_key(path) for path in paths if layout.kind_of(path)}
    groups = [
        group
        for group in changed_records(old, new)
        if not group[0].startswith("keys/") and (not wanted or record_key(group[0]) in wanted)
    ]
    redact = session.redactor.redact  # a commit made with plain git was never screened
    changes: list[Changed] = []
    for group in groups[:SHOWN_CHANGES]:
        was, now = (any(object_at(tree, path) for path in group) for tree in (old, new))
        path, fields = group[0], {}
        if was and now:
            found = change(old, new, group)
            path, fields = found.path, {name: _brief(*pair) for name, pair in found.fields().items()}
        changes.append(
            {
                "path": redact(path),
                "change": "changed" if was and now else "added" if now else "removed",
                "fields": fields,
            }
        )
    return {
        "revision": revision,
        "time": times.from_seconds(seconds),
        "actor": redact(trailers.get("Actor", author)),
        "role": trailers.get("Role") and redact(trailers["Role"]),
        "as_operator": "As-Operator" in trailers,
        "operation": trailers.get("Operation") and redact(trailers["Operation"]),
        "goal_id": trailers.get("Goal") and redact(trailers["Goal"]),
        "subject": clip(redact(subject)),
        "change_count": len(groups),
        "changes": changes,
    }


def _brief(old: Any, new: Any) -> list[Any]:
    """For a list, only the items that went and those that came; for long text, from where it differs."""
    if isinstance(old, str) and isinstance(new, str):
        same = sum(takewhile(bool, map(str.__eq__, old, new)))
        if same > SAME_START:
            start = max(old.rfind("\n", 0, same) + 1, same - SAME_START // 2)
            old, new = "…" + old[start:], "…" + new[start:]
    if isinstance(old, tuple) and isinstance(new, tuple):
        old, new = (
            [each for each in old if each not in new][:5],
            [each for each in new if each not in old][:5],
        )
    return list(map_text((old, new), lambda text: clip(text, 120)))
