"""Merging two revisions of the state, by record and by field.

`theirs` is the shared side: the result is a change to it, and its value stands in a clash.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from loopx.kernel import settling
from loopx.kernel.changes import record_key
from loopx.kernel.merging import HOLDS_WORK, Clash, merge_records
from loopx.kernel.state import State
from loopx.kernel.tree import Overlay, changed_paths, object_at, record_at
from loopx.model import layout
from loopx.model.conflict import WHOLE_FILE, Conflict
from loopx.model.record import Document, Record, Unreadable, digest
from loopx.model.todo import Lease, Todo, todo_path
from loopx.model.values import map_text
from loopx.store import audit, codec, commits
from loopx.store.commits import File, Identity
from loopx.store.merge_text import Version, as_value, merge_lines, merge_remarks, restate
from loopx.store.snapshot import Snapshot
from loopx.store.store import Store

STOPPING = ("todo cancel", "todo block", "todo defer", "todo supersede")


class Merged(NamedTuple):
    files: dict[str, File | None]  # what to change in `theirs`, the new conflicts' files included
    conflicts: list[Conflict]


def merge(base: Snapshot, ours: Snapshot, theirs: Snapshot) -> Merged:
    """Bring what `ours` changed since `base` into `theirs`. Nothing is written."""
    return _Merge(base, ours, theirs).run()


def common_base(store: Store, ours: str, theirs: str, who: Identity) -> Snapshot:
    """What both revisions started from. For unrelated histories that is the empty state."""
    bases = store.repo.run("merge-base", "--all", ours, theirs, check=False).stdout.decode().split()
    found = bases[0] if bases else None
    for other in bases[1:]:  # each side has merged the other: no one ancestor is the latest
        found = commit(store, other, str(found), who, "Merge the common ancestors")
    return store.snapshot(found, keep=False)


def commit(store: Store, ours: str, theirs: str, who: Identity, subject: str) -> str:
    """Store the merge of two revisions, with `theirs` as first parent. No ref moves."""
    shared = store.snapshot(theirs)
    merged = merge(common_base(store, ours, theirs, who), store.snapshot(ours), shared)
    trailers = {"Operation": "sync", "Actor": shared.screen.redact(who.name)}
    return commits.write(shared, merged.files, commits.message(subject, trailers), who, merged=[ours])


def _changes(base: Snapshot, side: Snapshot) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for path in changed_paths(base, side):
        found.setdefault(record_key(path), set()).add(path)
    return found


class _Unredacted(Overlay):
    """A side as it is stored, since a repair copies values from one record to another."""

    base: Snapshot

    def records(self, folder: str) -> Mapping[str, Record]:
        found = self.base.records(folder)
        masked = {name: each.path for name, each in found.items() if each.leaks}
        plain = {name: codec.decode(path, self.base.content(path) or b"") for name, path in masked.items()}
        return self._merged(found, plain) if plain else found


class _Merge:
    def __init__(self, base: Snapshot, ours: Snapshot, theirs: Snapshot) -> None:
        self.base, self.ours, self.theirs = self.sides = base, ours, theirs
        self.files: dict[str, File | None] = {}
        self.conflicts: list[Conflict] = []

    def run(self) -> Merged:
        ours, theirs = (_changes(self.base, side) for side in (self.ours, self.theirs))
        for key, paths in ours.items():
            every = sorted(paths | theirs.get(key, set()))
            if key not in theirs:
                self._copy(every)
            elif any(sum(bool(object_at(side, path)) for path in every) > 1 for side in self.sides):
                for path in sorted(paths):  # a person left two files for one id, which `check` reports
                    self._both([path]) if path in theirs[key] else self._copy([path])
            else:
                self._both(every)
        self._settle(path for paths in ours.values() for path in paths)
        return Merged(self.files, self.conflicts)

    def _copy(self, paths: list[str]) -> None:
        alike = self.ours.screen.tag == self.theirs.screen.tag
        for path in paths:
            content = self.ours.content(path)
            known = record_at(self.ours, path) if alike and content is not None else None
            self.files[path] = None if content is None else File(content, known)

    def _both(self, paths: list[str]) -> None:
        if all(object_at(self.ours, path) == object_at(self.theirs, path) for path in paths):
            if isinstance(settled := record_at(self.base, paths[0]), Conflict):
                self._settled_twice(settled)
            return
        base, ours, theirs = (_version(side, paths) for side in self.sides)
        if ours is None or theirs is None:
            kept = ours or theirs
            assert kept
            if not isinstance(kept.record, Lease | Conflict):  # an edit outlives a removal
                self._put(kept.path, kept.content, theirs)
                mine, other = (each and each.content for each in (ours, theirs))
                self._whole_file(kept.path, mine, other, ours_stands=ours is not None)
        elif ours.record is None or theirs.record is None or isinstance(ours.record, Document):
            self._lines(base, ours, theirs)
        elif isinstance(ours.record, Unreadable) or isinstance(theirs.record, Unreadable):
            kept = theirs if isinstance(ours.record, Unreadable) else ours
            self._put(kept.path, kept.content, theirs)
            self._whole_file(kept.path, ours.content, theirs.content, ours_stands=kept is ours)
        elif not isinstance(theirs.record, Conflict):  # one id means one clash, whoever found it
            base = None if base and isinstance(base.record, Unreadable) else base
            record, clashes = merge_records(base.record if base else None, ours.record, theirs.record)
            mine, other = merge_remarks(base, ours, theirs, record)
            self._put(record.path, other, theirs)
            self._whole_file(record.path, mine, other)
            for clash in clashes:
                self._conflict(record.path, clash)

    def _lines(self, base: Version | None, ours: Version, theirs: Version) -> None:
        texts = base.content if base else b"", ours.content, theirs.content
        mine, other = merge_lines(*texts, "ours"), merge_lines(*texts, "theirs")
        self._put(theirs.path, other, theirs)
        self._whole_file(theirs.path, mine, other)

    def _settled_twice(self, old: Conflict) -> None:
        """Choosing the value that stands changes no field, so it would lose unseen to the other choice."""
        homes = [todo_path(old.goal or "", old.todo_id, c) for c in (False, True)] if old.todo_id else []
        ours, theirs = (_version(side, [old.location, *homes]) for side in (self.ours, self.theirs))
        if ours is None or theirs is None:
            return
        if old.field == WHOLE_FILE:
            values = [as_value(each.content) for each in (ours, theirs)]
        else:
            values = [getattr(each.record, old.field, None) for each in (ours, theirs)]
        if sorted(map(_json, values)) == sorted((old.ours, old.theirs)):
            self._add(replace(old, stands="theirs" if old.stands == "ours" else "ours"))

    def _put(self, path: str, content: bytes, theirs: Version | None) -> None:
        if theirs and theirs.path != path:
            self.files[theirs.path] = None
        if theirs is None or (theirs.path, theirs.content) != (path, content):
            self.files[path] = File(content)

    def _settle(self, changed: Iterable[str]) -> None:
        merged = Overlay(_Unredacted(self.theirs))
        touched = [path for path in changed if layout.kind_of(path) in (Todo, Lease)]
        for path, file in self.files.items():
            if layout.kind_of(path) in (Todo, Lease):
                known = file and file.record and not file.record.leaks and file.record
                merged.set(path, file and (known or codec.decode(path, file.content)))
        base, ours, theirs = (State(_Unredacted(side), stored=side) for side in self.sides)
        sides = settling.Sides(base, ours, theirs, State(merged, stored=self.theirs), self._by_agent)
        ids = {(str(layout.goal_of(path)), layout.stem(path)) for path in touched}
        for path, values, clashes in settling.repairs(sides, ids):
            old = record_at(merged, path)
            if old and values != {}:
                file = self.files.pop(path, None)
                content = file.content if file else self.theirs.content(path) or b""
                merged.set(path, None)
                if object_at(self.theirs, path):
                    self.files[path] = None
                if values:
                    new = replace(old, **values, found_at=None)
                    self.files[new.path] = File(restate(Version(path, content, old), new))
                    merged.set(path := new.path, new)
            for clash in clashes:
                self._conflict(path, clash)

    def _by_agent(self, todo: Todo) -> bool:
        paths = [todo_path(todo.goal_id, todo.todo_id, closed) for closed in (False, True)]
        steps = audit.history(self.ours.store, self.base.revision, str(self.ours.revision), paths)
        return next((by.agent for _, _, by in steps if by and by.operation in STOPPING), False)

    def _whole_file(
        self, path: str, ours: bytes | None, theirs: bytes | None, ours_stands: bool = False
    ) -> None:
        if ours != theirs:
            stands: Any = "ours" if ours_stands else "theirs"
            self._conflict(path, Clash(WHOLE_FILE, as_value(ours), as_value(theirs), stands))

    def _conflict(self, path: str, clash: Clash) -> None:
        """The values are redacted, or a leak that one side already has would be copied to a new file."""
        kind, goal_id = layout.kind_of(path) or Record, layout.goal_of(path)
        ours, theirs, ours_with, theirs_with = (
            _json(map_text(value, self.theirs.screen.redact))
            for value in (clash.ours, clash.theirs, clash.ours_with, clash.theirs_with)
        )
        todo_id = layout.stem(path) if kind is Todo else None
        paths = [path, *(todo_path(str(goal_id), todo_id, c) for c in (False, True) if todo_id)]
        self._add(
            Conflict(
                conflict_id=digest(
                    record_key(path), clash.field, ours, theirs, ours_with, theirs_with, size=12
                ),
                location=path,
                goal=goal_id,
                todo_id=todo_id,
                field=clash.field,
                ours=ours,
                theirs=theirs,
                ours_by=self._author(self.ours, paths, clash.field),
                theirs_by=self._author(self.theirs, paths, clash.field),
                ours_with=ours_with if clash.ours_with else None,
                theirs_with=theirs_with if clash.theirs_with else None,
                stands=clash.stands,
                cause=clash.cause,
                holds_work=clash.field in HOLDS_WORK.get(kind, ()) and not clash.goes_on,
            )
        )

    def _add(self, conflict: Conflict) -> None:
        self.conflicts.append(conflict)
        self.files[conflict.path] = File(codec.encode(conflict))

    def _author(self, side: Snapshot, paths: list[str], field: str) -> str | None:
        """Who last changed the field's line on that side, or failing that the file."""
        log = ["--literal-pathspecs", "log", "-1", "-M", "--no-show-signature", "--no-follow", "-s"]
        log += ["--format=%(trailers:key=Loopx-Actor,valueonly)%an", str(side.revision)]
        log += [f"^{self.base.revision}"] if self.base.revision else []
        for narrowed in ([f"-G^{field}:"], []):
            said = side.store.repo.run(*log, *narrowed, "--", *paths, check=False).stdout
            if name := said.decode(errors="replace").partition("\n")[0].strip():
                return side.screen.redact(name[:200])
        return None


def _version(side: Snapshot, paths: list[str]) -> Version | None:
    for path in paths:
        if (content := side.content(path)) is not None:
            return Version(path, content, codec.decode(path, content))
    return None


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
