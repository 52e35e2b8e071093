"""Beads' `issues.jsonl`."""

import os
from collections.abc import Callable
from typing import TypeVar

from loopx.importers import acceptance, files, repair
from loopx.importers.parsed import ParsedGoal, ParsedTodo, Source
from loopx.importers.untyped import (
    Data,
    as_fields,
    as_keyword,
    as_list,
    as_text,
    is_set,
    is_yes,
    take,
)
from loopx.store.yamltext import BadText

T = TypeVar("T")
# What `bd ready` leaves out by default: Beads' own machinery, rather than work.
HIDDEN_TYPES = ("merge_request", "gate", "molecule", "message", "agent", "role", "rig")
HIDDEN_FLAGS = {"ephemeral": "ephemeral records", "pinned": "pinned records", "is_template": "templates"}
EDGES = {"blocks": "depends_on", "parent_child": "parent"}
DERIVED = ("dependency_count", "dependent_count", "comment_count", "content_hash", "_type")
EDGE_DETAILS = ("created_at", "created_by", "metadata", "thread_id")


def read(reader: files.Reader, path: str) -> Source:
    """`path` is the file, or a project or `.beads` folder that has it."""
    if os.path.isdir(path):
        inside = os.path.join(path, ".beads")
        path = os.path.join(inside if os.path.isdir(inside) else path, "issues.jsonl")
    source = Source("beads", "Beads")
    items: dict[str, ParsedTodo] = {}
    recognised = False
    with files.located(path):
        for line, raw in files.json_objects(reader.text(path)):
            data = as_fields(raw)
            source_id = as_text(data.pop("id", None)).strip()
            where = files.place(path, line)
            if as_keyword(data.get("status")) == "tombstone":
                source.skip("as deleted in Beads", source_id or where)
                recognised = True
            elif not source_id or not as_text(data.get("title")).strip():
                source.skip("for want of an id or a title", where)
            else:
                item = _item(source, source_id, data)
                for key in sorted(item.extra.keys() & {"dependencies", "comments"}):
                    source.warn(repair.KEPT, f"{source_id} ({key}; {where})")
                item.key = f"{source_id}\n{line}" if source_id in items else source_id
                items[item.key] = item
        if source.skipped and not items and not recognised:
            raise BadText("no record has an id and a title; make this file with `bd export`")
    if not items and not source.skipped:
        source.warn("There is no record in this file", files.place(path))
    _inherit_blockers(items)
    source.goals.append(ParsedGoal(list(items.values())))
    return source


def _entries(data: Data, key: str, plain: str, read: Callable[[Data], T | None]) -> list[T]:
    """What `read` makes of each entry of a list. One that it does not use up stays in `data`, to be kept."""
    found = []
    for each in as_list(data.pop(key, None)):
        rest = as_fields(each if isinstance(each, dict) else {plain: each})
        if made := read(rest):
            found.append(made)
        if not made or any(map(is_set, rest.values())):
            data.setdefault(key, []).append(each)
    return found


def _comment(rest: Data) -> Data | None:
    take(rest, own_id="id", holder="issue_id")
    note = take(rest, text="text", by="author", at="created_at")
    return {key: value for key, value in note.items() if is_set(value)} if note["text"] else None


def _item(source: Source, source_id: str, data: Data) -> ParsedTodo:
    def edge(rest: Data) -> tuple[str, str] | None:
        source.note_unused("dependency", {key: rest.pop(key, None) for key in EDGE_DETAILS})
        target = rest.pop("depends_on_id", None) or rest.pop("id", None)
        kind = as_keyword(rest.pop("type", None) or rest.pop("dependency_type", None)) or "blocks"
        if (
            not target
            or as_text(rest.pop("issue_id", None) or source_id).strip().lower() != source_id.lower()
        ):
            return None
        return EDGES.get(kind) or kind.replace("_", "-"), as_text(target).strip()

    listed = len(as_list(data.get("dependencies")))
    edges = _entries(data, "dependencies", "id", edge)
    unread = len(edges) < listed
    if parent := as_text(data.pop("parent", None)).strip():
        edges.insert(0, ("parent", parent))
    status, reason = _status(data, edges)
    values = take(
        data, priority="priority", labels="labels", action_kind="issue_type", created_by="created_by"
    )
    values |= take(data, created_at="created_at", updated_at="updated_at", closed_at="closed_at")
    values.update(title=as_text(data.pop("title")), status=status, reason=reason)
    if unread:
        repair.block(values, "One of its dependencies could not be imported.")
    values["priority"] = as_text(values["priority"]).removesuffix(".0") or "P2"  # Beads' default
    if status == "done":
        values["reason"] = data.pop("close_reason", None)
    elif until := data.pop("defer_until", None):
        values["resume_when"] = f"resume_at:{until}"
    parts = [as_text(data.pop("description", None))]
    design = as_text(data.pop("design", None))
    if design:
        parts.append(f"## Design\n\n{design}")
    values["acceptance"] = acceptance.sentences(data.pop("acceptance_criteria", None))
    values["description"] = "\n\n".join(filter(None, parts))
    notes = [{"text": as_text(each)} for each in as_list(data.pop("notes", None))]
    values["notes"] = notes + _entries(data, "comments", "text", _comment)
    if as_keyword(data.get("status")) in ("open", "closed"):
        del data["status"]
    return ParsedTodo(
        source_id, values, {key: value for key, value in data.items() if key not in DERIVED}, edges=edges
    )


def _status(data: Data, edges: list[tuple[str, str]]) -> tuple[str, str | None]:
    status = as_keyword(data.get("status")) or "open"
    if status == "closed":
        return "done", None
    hidden = [what for flag, what in HIDDEN_FLAGS.items() if is_yes(data.get(flag))]
    if as_keyword(data.get("issue_type")) in HIDDEN_TYPES:
        hidden.append(f"records of type {data['issue_type']}")
    if hidden:
        return "deferred", f"Beads hides {hidden[0]} from its ready list."
    if status in ("in_progress", "hooked"):
        who = f" with {as_text(data['assignee'])}" if data.get("assignee") else ""
        return "blocked", f"It was {status.replace('_', ' ')}{who} in Beads. Reopen it if nobody is on it."
    if status != "open":
        return "blocked" if status == "blocked" else "deferred", f"Its status in Beads was {status}."
    if target := next((target for kind, target in edges if kind == "conditional-blocks"), None):
        return "deferred", f"In Beads it runs only if {target} fails."
    return "open", None


def _inherit_blockers(items: dict[str, ParsedTodo]) -> None:
    """Beads also holds the children of a blocked parent, and what waits for a parent's children."""

    def targets(key: str, wanted: str) -> list[str]:
        return [target for kind, target in items[key].edges if kind == wanted and target in items]

    def unfinished(keys: list[str]) -> list[str]:
        return [key for key in keys if items[key].values["status"] != "done"]

    children: dict[str, list[str]] = {}
    for key in items:
        for parent in targets(key, "parent"):
            children.setdefault(parent, []).append(key)
    for key, item in items.items():
        awaited = (child for parent in targets(key, "waits-for") for child in children.get(parent, ()))
        item.edges += [("depends_on", child) for child in awaited if child != key]
    blocked = {
        key: blockers
        for key in unfinished(list(items))
        if (blockers := unfinished(targets(key, "depends_on")))
    }
    pending, seen = list(blocked.items()), set(blocked)
    while pending:
        parent, blockers = pending.pop()
        own = children.get(parent, [])
        # An epic that waits for its own parts does not make them wait for each other.
        blockers = [each for each in blockers if parent not in targets(each, "parent")]
        for child in (child for child in own if blockers and child not in seen):
            seen.add(child)
            pending.append((child, blockers))
            if items[child].values["status"] == "open":
                items[child].edges += [("depends_on", each) for each in blockers if each != child]
