"""Beads' `issues.jsonl`."""

import os
from collections.abc import Callable
from functools import partial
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
DEFAULT_PRIORITY = "P2"
EDGES = {"blocks": "depends_on", "parent_child": "parent"}
DERIVED = ("dependency_count", "dependent_count", "comment_count", "content_hash", "_type")
EDGE_DETAILS = ("created_at", "created_by", "metadata", "thread_id")


def read(reader: files.Reader, path: str) -> Source:
    """`path` is the file, or a project or `.beads` folder that has it."""
    if os.path.isdir(path):
        if os.path.isdir(os.path.join(path, ".beads")):
            path = os.path.join(path, ".beads")
        path = os.path.join(path, "issues.jsonl")
    source = Source("beads", "Beads")
    items: dict[str, ParsedTodo] = {}
    has_tombstone = False
    with files.located(path):
        for line, raw in files.json_objects(reader.text(path)):
            data = as_fields(raw)
            source_id = as_text(data.pop("id", None)).strip()
            where = files.place(path, line)
            if as_keyword(data.get("status")) == "tombstone":
                source.skip("as deleted in Beads", source_id or where)
                has_tombstone = True
            elif not source_id or not as_text(data.get("title")).strip():
                source.skip("for want of an id or a title", where)
            else:
                item = _item(source, source_id, data)
                for key in sorted(item.extra.keys() & {"dependencies", "comments"}):
                    source.warn(repair.KEPT, f"{source_id} ({key}; {where})")
                item.key = source_id
                if source_id in items:
                    item.key = f"{source_id}\n{line}"
                items[item.key] = item
        if source.skipped and not items and not has_tombstone:
            raise BadText("no record has an id and a title; make this file with `bd export`")
    if not items and not source.skipped:
        source.warn("There is no record in this file", files.place(path))
    _inherit_blockers(items)
    source.goals.append(ParsedGoal(list(items.values())))
    return source


def _take_entries(data: Data, key: str, bare_key: str, read_entry: Callable[[Data], T | None]) -> list[T]:
    """Read each entry of the list under `key`. A bare value stands for `{bare_key: value}`.

    `read_entry` removes the keys that it understands. An entry with any left stays in `data`, to be kept.
    """
    found = []
    for entry in as_list(data.pop(key, None)):
        rest = as_fields(entry)
        if not isinstance(entry, dict):
            rest = {bare_key: entry}
        result = read_entry(rest)
        if result:
            found.append(result)
        if not result or any(map(is_set, rest.values())):
            data.setdefault(key, []).append(entry)
    return found


def _note(comment: Data) -> Data | None:
    comment.pop("id", None)
    comment.pop("issue_id", None)
    note = take(comment, text="text", by="author", at="created_at")
    if not note["text"]:
        return None
    return {key: value for key, value in note.items() if is_set(value)} | {"source": "outside"}


def _edge(source: Source, source_id: str, dependency: Data) -> tuple[str, str] | None:
    """The kind and the target of a dependency. None if it has no target, or is another issue's."""
    source.note_unused("dependency", {key: dependency.pop(key, None) for key in EDGE_DETAILS})
    target = dependency.pop("depends_on_id", None) or dependency.pop("id", None)
    kind = as_keyword(dependency.pop("type", None) or dependency.pop("dependency_type", None)) or "blocks"
    if not target:
        return None
    owner = as_text(dependency.pop("issue_id", None) or source_id)
    if owner.strip().lower() != source_id.lower():
        return None
    return EDGES.get(kind) or kind.replace("_", "-"), as_text(target).strip()


def _item(source: Source, source_id: str, data: Data) -> ParsedTodo:
    """The todo for an issue. Whatever is left in `data` at the end is kept under `imported`."""
    listed = len(as_list(data.get("dependencies")))
    edges = _take_entries(data, "dependencies", "id", partial(_edge, source, source_id))
    lost_an_edge = len(edges) < listed
    parent = as_text(data.pop("parent", None)).strip()
    if parent:
        edges.insert(0, ("parent", parent))
    status, reason = _status(data, edges)
    values = take(
        data,
        labels="labels",
        action_kind="issue_type",
        created_by="created_by",
        created_at="created_at",
        updated_at="updated_at",
        closed_at="closed_at",
    )
    values.update(title=as_text(data.pop("title")), status=status, reason=reason)
    if lost_an_edge:
        repair.block(values, "One of its dependencies could not be imported.")
    values["priority"] = as_text(data.pop("priority", None)).removesuffix(".0") or DEFAULT_PRIORITY
    if status == "done":
        values["reason"] = data.pop("close_reason", None)
    else:
        deferred_until = data.pop("defer_until", None)
        if deferred_until:
            values["resume_when"] = f"resume_at:{deferred_until}"
    values["description"] = _take_description(data)
    values["acceptance"] = acceptance.sentences(data.pop("acceptance_criteria", None))
    notes = [{"text": as_text(each), "source": "outside"} for each in as_list(data.pop("notes", None))]
    values["notes"] = notes + _take_entries(data, "comments", "text", _note)
    if as_keyword(data.get("status")) in ("open", "closed"):
        del data["status"]
    extra = {key: value for key, value in data.items() if key not in DERIVED}
    return ParsedTodo(source_id, values, extra, edges=edges)


def _take_description(data: Data) -> str:
    parts = [as_text(data.pop("description", None))]
    design = as_text(data.pop("design", None))
    if design:
        parts.append(f"## Design\n\n{design}")
    return "\n\n".join(filter(None, parts))


def _status(data: Data, edges: list[tuple[str, str]]) -> tuple[str, str | None]:
    """The todo's status, and the reason for it."""
    status = as_keyword(data.get("status")) or "open"
    if status == "closed":
        return "done", None
    hidden = [what for flag, what in HIDDEN_FLAGS.items() if is_yes(data.get(flag))]
    if as_keyword(data.get("issue_type")) in HIDDEN_TYPES:
        hidden.append(f"records of type {data['issue_type']}")
    if hidden:
        return "deferred", f"Beads hides {hidden[0]} from its ready list."
    if status in ("in_progress", "hooked"):
        state = status.replace("_", " ")
        if data.get("assignee"):
            state += f" with {as_text(data['assignee'])}"
        return "blocked", f"It was {state} in Beads. Reopen it if nobody is on it."
    if status == "blocked":
        return "blocked", "Its status in Beads was blocked."
    if status != "open":
        return "deferred", f"Its status in Beads was {status}."
    for kind, target in edges:
        if kind == "conditional-blocks" and target:
            return "deferred", f"In Beads it runs only if {target} fails."
    return "open", None


def _inherit_blockers(items: dict[str, ParsedTodo]) -> None:
    """Add the dependencies that Beads implies.

    It holds the descendants of a blocked parent, and a `waits-for` edge waits for the target's children.
    """

    def targets(key: str, wanted: str) -> list[str]:
        return [target for kind, target in items[key].edges if kind == wanted and target in items]

    def unfinished(keys: list[str]) -> list[str]:
        return [key for key in keys if items[key].values["status"] != "done"]

    children: dict[str, list[str]] = {}
    for key in items:
        for parent in targets(key, "parent"):
            children.setdefault(parent, []).append(key)
    for key, item in items.items():
        for parent in targets(key, "waits-for"):
            item.edges += [("depends_on", child) for child in children.get(parent, ()) if child != key]
    pending = []
    for key in unfinished(list(items)):
        blockers = unfinished(targets(key, "depends_on"))
        if blockers:
            pending.append((key, blockers))
    seen = {key for key, _ in pending}
    while pending:
        parent, blockers = pending.pop()
        # An epic that waits for its own parts does not make them wait for each other.
        blockers = [each for each in blockers if parent not in targets(each, "parent")]
        if not blockers:
            continue
        for child in children.get(parent, ()):
            if child in seen:
                continue
            seen.add(child)
            pending.append((child, blockers))
            if items[child].values["status"] == "open":
                items[child].edges += [("depends_on", each) for each in blockers if each != child]
