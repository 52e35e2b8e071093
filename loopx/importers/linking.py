"""Turning a source's items into todos: which id each gets, and where its edges lead."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import count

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
from loopx.store.screen import Screen
from loopx.store.yamltext import BadText

ONE = ("parent", "superseded_by")
SEVERAL = ("depends_on", "successors")


class Linker:
    """One goal's arrivals. An item that an earlier import brought is left as it is now."""

    def __init__(
        self, draft: Draft, screen: Screen, source: Source, goal_id: str, items: list[ParsedTodo]
    ) -> None:
        self.state, self.source, self.goal_id = draft.base, source, goal_id
        self.stored = stored_ids(draft.base, goal_id)
        self.ids: dict[str, str] = {}  # todo ids, by item key
        self.new: list[ParsedTodo] = []
        self._start = times.moment(
            min((_time(item, "updated_at") or draft.time for item in items), default=draft.time)
        )
        self._assign(items, screen)

    def _assign(self, items: list[ParsedTodo], screen: Screen) -> None:
        private = bool(screen.findings("\n".join(item.source_id for item in items).encode(errors="replace")))
        wanted = [_legal(item.source_id, screen if private else None) for item in items]
        reserved = {each.lower() for each in wanted}
        used: set[str] = set()
        suffixes: dict[str, Iterator[int]] = {}
        for item, first in zip(items, wanted, strict=True):
            todo_id = first
            while todo_id.lower() in used or (
                todo_id.lower() in self.stored and not self._is_stored(item, todo_id)
            ):
                numbers = suffixes.setdefault(first.lower(), count(2))
                spare = (f"{first[:90]}-{number}" for number in numbers)
                todo_id = next(each for each in spare if each.lower() not in reserved)
            used.add(todo_id.lower())
            self.ids[item.key or item.source_id] = self.stored.get(todo_id.lower(), todo_id)
            if todo_id.lower() in self.stored:
                continue
            self.new.append(item)
            if todo_id != item.source_id:
                reason = (
                    "A duplicate id got a suffix" if todo_id != first else "An id could not be a file name"
                )
                self.source.warn(reason, f"{item.source_id} is now {todo_id}")

    def _is_stored(self, item: ParsedTodo, todo_id: str) -> bool:
        """Tools reuse ids, so the todo under this one must also share the item's birth or title."""
        todo = self.state.todo(self.goal_id, self.stored[todo_id.lower()])
        if todo is None or (todo.imported or {}).get("source") != self.source.tool:
            return False
        born = _time(item, "created_at")
        if born and born[:19] != (todo.created_at or "")[:19] and item.values["title"] != todo.title:
            return False
        if not todo.closed and item.values.get("status") in ("done", "cancelled"):
            self.source.warn(f"Closed in {self.source.title} but not here, and left alone", todo.todo_id)
        return True

    def todos(self) -> list[Todo]:
        """The new todos, with no edge that is dangling or circular."""
        built = {}
        for index, item in enumerate(self.new):
            try:
                todo = repair.build(Todo, self._values(item, index), self.source, item.source_id)
                built[todo.todo_id] = todo
            except BadText as error:
                raise Refused(
                    "invalid_input", f"{item.source_id}: {error}.", "Correct that record."
                ) from None
        for kind, cycle in list(new_cycles(self.state, self.goal_id, built.values())):
            # The edge that closes the cycle, unless an earlier import's todo holds that one.
            at = max(at for at in range(len(cycle) - 1) if cycle[at] in built)
            built[cycle[at]] = _cut(built[cycle[at]], kind, cycle[at + 1])
            self.source.warn(
                f"A {kind} cycle was cut, and the edge kept as a link", f"{cycle[at]} -> {cycle[at + 1]}"
            )
        return list(built.values())

    def _values(self, item: ParsedTodo, index: int) -> Data:
        todo_id = self.ids[item.key or item.source_id]
        extra = {
            clip(key, 200): as_text(value)
            for key, value in item.extra.items()
            if key.strip() and is_set(value)
        }
        if "source" in extra:
            extra["own_source"] = extra.pop("source")
        renamed = {"id": item.source_id} if todo_id != item.source_id else {}
        values = {**item.values, "goal_id": self.goal_id, "todo_id": todo_id}
        values["imported"] = {"source": self.source.tool, **renamed, **extra}
        if not is_set(values.get("created_at")):  # keep the source's order
            values["created_at"] = times.stamp(self._start + timedelta(microseconds=index))
        for kind, key in dict.fromkeys(item.edges):
            target = self.ids.get(key) or self.stored.get(key.lower())
            if target and kind in SEVERAL:
                values.setdefault(kind, []).append(target)
            elif target and kind in ONE and kind not in values:
                values[kind] = target
            else:
                values.setdefault("links", []).append(clip(f"{kind}:{target or key}", 500))
            if not target and kind in ("depends_on", "parent"):
                noun = "parent" if kind == "parent" else "blocker"
                self.source.warn(f"A {noun} is missing or deleted, and kept as a link", f"{todo_id} -> {key}")
                if kind == "depends_on" and self.source.missing_blocks:
                    repair.block(values, f"It depends on {key}, which {self.source.title} could not find.")
        kind, _, subject = as_text(values.get("resume_when")).partition(":")
        if kind in ("todo_done", "monitor_changed"):
            values["resume_when"] = f"{kind}:{self.ids.get(subject, subject)}"
        return values


def _time(item: ParsedTodo, field: str) -> str | None:
    with suppress(ValueError):
        return (
            times.stamp(times.moment(item.values[field])) if isinstance(item.values.get(field), str) else None
        )
    return None


def _legal(source_id: str, screen: Screen | None) -> str:
    """The id itself, if it may be a file's name on a shared branch."""
    if screen and screen.findings(source_id.encode(errors="replace")):
        return f"todo-{digest(source_id, size=12)}"
    with suppress(ValueError):
        return name(source_id)
    return f"{'-'.join(re.findall('[A-Za-z0-9]+', source_id))[:60] or 'todo'}-{digest(source_id, size=6)}"


def _cut(todo: Todo, kind: str, target: str) -> Todo:
    if kind == "parent":
        return replace(todo, parent=None, links=(*todo.links, f"parent:{target}"))
    values: Data = {
        "status": todo.status,
        "depends_on": tuple(each for each in todo.depends_on if each != target),
        "resume_when": None if todo.resume_when == f"todo_done:{target}" else todo.resume_when,
        "links": (*todo.links, f"depends_on:{target}"),
    }
    repair.block(values, f"It and {target} waited for each other.")
    return replace(todo, **values)
