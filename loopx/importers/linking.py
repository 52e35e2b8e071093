"""Turning a source's items into todos: which id each gets, and where its edges lead."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import count, pairwise

from loopx.errors import Refused
from loopx.importers import repair
from loopx.importers.graph import new_cycles, stored_ids
from loopx.importers.parsed import ParsedTodo, Source
from loopx.importers.untyped import (
    Data,
    as_text,
    is_set,
)
from loopx.kernel.draft import Draft
from loopx.model import times
from loopx.model.record import digest
from loopx.model.todo import Todo
from loopx.model.values import clip, name
from loopx.store.redactor import Redactor
from loopx.store.yamltext import BadText

SINGLE_EDGES = ("parent", "superseded_by")
LIST_EDGES = ("depends_on", "successors")


class Linker:
    """Makes one goal's new todos. An item that an earlier import brought is left as it is now."""

    def __init__(
        self, draft: Draft, redactor: Redactor, source: Source, goal_id: str, items: list[ParsedTodo]
    ) -> None:
        self.state = draft.base
        self.source = source
        self.goal_id = goal_id
        self.stored = stored_ids(draft.base, goal_id)
        self.ids: dict[str, str] = {}  # todo ids, by item key
        self.new: list[ParsedTodo] = []
        update_times = (_time(item, "updated_at") or draft.time for item in items)
        self._earliest = times.moment(min(update_times, default=draft.time))
        self._assign_ids(items, redactor)

    def _assign_ids(self, items: list[ParsedTodo], redactor: Redactor) -> None:
        wanted = _legal_ids([item.source_id for item in items], redactor)
        reserved = {each.lower() for each in wanted}
        used: set[str] = set()
        suffixes: dict[str, Iterator[int]] = {}
        for item, first_choice in zip(items, wanted, strict=True):
            todo_id = first_choice
            while todo_id.lower() in used or self._belongs_to_another(item, todo_id):
                numbers = suffixes.setdefault(first_choice.lower(), count(2))
                candidates = (f"{first_choice[:90]}-{number}" for number in numbers)
                todo_id = next(each for each in candidates if each.lower() not in reserved)
            used.add(todo_id.lower())
            self.ids[item.key or item.source_id] = self.stored.get(todo_id.lower(), todo_id)
            if todo_id.lower() in self.stored:
                continue
            self.new.append(item)
            if todo_id == item.source_id:
                continue
            reason = "A duplicate id got a suffix"
            if todo_id == first_choice:
                reason = "An id could not be a file name"
            self.source.warn(reason, f"{item.source_id} is now {todo_id}")

    def _belongs_to_another(self, item: ParsedTodo, todo_id: str) -> bool:
        """Whether a stored todo has this id and is not the item.

        Tools reuse ids, so to be the item it must also share its creation time or its title.
        """
        if todo_id.lower() not in self.stored:
            return False
        todo = self.state.todo(self.goal_id, self.stored[todo_id.lower()])
        if todo is None or (todo.imported or {}).get("source") != self.source.tool:
            return True
        created = _time(item, "created_at")
        if created and created[:19] != (todo.created_at or "")[:19] and item.values["title"] != todo.title:
            return True
        if not todo.closed and item.values.get("status") in ("done", "cancelled"):
            self.source.warn(f"Closed in {self.source.title} but not here, and left alone", todo.todo_id)
        return False

    def todos(self) -> list[Todo]:
        """The new todos, with no edge that is dangling or circular."""
        built = {}
        for index, item in enumerate(self.new):
            try:
                todo = repair.build(Todo, self._values(item, index), self.source, item.source_id)
            except BadText as error:
                raise Refused(
                    "invalid_input", f"{item.source_id}: {error}.", "Correct that record."
                ) from None
            built[todo.todo_id] = todo
        for kind, cycle in list(new_cycles(self.state, self.goal_id, built.values())):
            # Cut the last edge that starts at a new todo: stored todos are not changed.
            start, target = [edge for edge in pairwise(cycle) if edge[0] in built][-1]
            built[start] = _cut_edge(built[start], kind, target)
            self.source.warn(f"A {kind} cycle was cut, and the edge kept as a link", f"{start} -> {target}")
        return list(built.values())

    def _values(self, item: ParsedTodo, index: int) -> Data:
        todo_id = self.ids[item.key or item.source_id]
        values = {**item.values, "goal_id": self.goal_id, "todo_id": todo_id}
        values["imported"] = self._imported(item, todo_id)
        if not is_set(values.get("created_at")):  # keep the source's order
            values["created_at"] = times.stamp(self._earliest + timedelta(microseconds=index))
        for kind, key in dict.fromkeys(item.edges):
            self._add_edge(values, kind, key)
        kind, _, subject = as_text(values.get("resume_when")).partition(":")
        if kind in ("todo_done", "monitor_changed"):
            values["resume_when"] = f"{kind}:{self.ids.get(subject, subject)}"
        return values

    def _imported(self, item: ParsedTodo, todo_id: str) -> dict[str, str]:
        """The todo's `imported` field: where it came from, and the source's other fields as text."""
        imported = {"source": self.source.tool}
        if todo_id != item.source_id:
            imported["id"] = item.source_id
        extra = {}
        for key, value in item.extra.items():
            if key.strip() and is_set(value):
                extra[clip(key, 200)] = as_text(value)
        if "source" in extra:
            extra["own_source"] = extra.pop("source")
        return imported | extra

    def _add_edge(self, values: Data, kind: str, key: str) -> None:
        """Put an edge in its field. One that has no field or no target becomes a link."""
        target = self.ids.get(key) or self.stored.get(key.lower())
        if target and kind in LIST_EDGES:
            values.setdefault(kind, []).append(target)
        elif target and kind in SINGLE_EDGES and kind not in values:
            values[kind] = target
        else:
            values.setdefault("links", []).append(clip(f"{kind}:{target or key}", 500))
        if target:
            return
        edge = f"{values['todo_id']} -> {key}"
        if kind == "parent":
            self.source.warn("A parent is missing or deleted, and kept as a link", edge)
        elif kind == "depends_on":
            self.source.warn("A blocker is missing or deleted, and kept as a link", edge)
            if self.source.missing_blocks:
                repair.block(values, f"It depends on {key}, which {self.source.title} could not find.")


def _time(item: ParsedTodo, field: str) -> str | None:
    """The time in a field, or None if it holds no valid one."""
    value = item.values.get(field)
    if isinstance(value, str):
        with suppress(ValueError):
            return times.stamp(times.moment(value))
    return None


def _legal_ids(source_ids: list[str], redactor: Redactor) -> list[str]:
    """Each id itself if it may be a file's name on a shared branch, and otherwise a replacement."""
    any_private = redactor.findings("\n".join(source_ids).encode(errors="replace"))
    ids = []
    for source_id in source_ids:
        if any_private and redactor.findings(source_id.encode(errors="replace")):
            ids.append(f"todo-{digest(source_id, size=12)}")
            continue
        try:
            ids.append(name(source_id))
        except ValueError:
            readable = "-".join(re.findall("[A-Za-z0-9]+", source_id))[:60] or "todo"
            ids.append(f"{readable}-{digest(source_id, size=6)}")
    return ids


def _cut_edge(todo: Todo, kind: str, target: str) -> Todo:
    """The todo with a link in place of its edge to `target`. Losing a dependency blocks it."""
    if kind == "parent":
        return replace(todo, parent=None, links=(*todo.links, f"parent:{target}"))
    values: Data = {
        "status": todo.status,
        "depends_on": tuple(each for each in todo.depends_on if each != target),
        "links": (*todo.links, f"depends_on:{target}"),
    }
    if todo.resume_when == f"todo_done:{target}":
        values["resume_when"] = None
    repair.block(values, f"It and {target} waited for each other.")
    return replace(todo, **values)
