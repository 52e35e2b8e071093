"""Merging two revisions of the state, by record and by field.

`theirs` is the shared side: the result is a change to it, and its value stands in a clash.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from loopx.kernel import merge_repairs, reopening
from loopx.kernel.changes import record_key
from loopx.kernel.merging import Clash, merge_records
from loopx.kernel.state import State
from loopx.kernel.tree import Overlay, changed_paths, object_at, record_at
from loopx.model import layout
from loopx.model.conflict import WHOLE_FILE, Conflict
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.record import Document, Record, Unreadable, digest
from loopx.model.todo import Lease, Todo, todo_path
from loopx.model.values import map_text
from loopx.sharing import audit
from loopx.sharing.merge_text import Version, as_value, merge_lines, merge_remarks, restate
from loopx.store import codec, commits
from loopx.store.commits import File, Identity
from loopx.store.snapshot import Snapshot
from loopx.store.store import Store

STOPPING = ("todo cancel", "todo block", "todo defer", "todo supersede")


class Merged(NamedTuple):
    files: dict[str, File | None]  # what to change in `theirs`, the new conflicts' files included
    conflicts: list[Conflict]

    def contents(self) -> dict[str, bytes | None]:
        """The new content of each file, or None for a removed one. The conflicts' files are left out."""
        conflict_paths = {conflict.path for conflict in self.conflicts}
        return {
            path: file and file.content for path, file in self.files.items() if path not in conflict_paths
        }


def merge(base: Snapshot, ours: Snapshot, theirs: Snapshot, acknowledged: Snapshot | None = None) -> Merged:
    """Bring what `ours` changed since `base` into `theirs`. Nothing is written.

    `acknowledged` is given when the sides are two clones. It is `ours`, less a write that has not been
    answered yet: a goal's new guard, a gate or a cancel cannot bind work that was finished before it.
    """
    return _Merge(base, ours, theirs, acknowledged).run()


def common_base(store: Store, ours: str, theirs: str, who: Identity) -> Snapshot:
    """What both revisions started from. For unrelated histories that is the empty state."""
    bases = store.repo.run("merge-base", "--all", ours, theirs, check=False).stdout.decode().split()
    found = bases[0] if bases else None
    for other in bases[1:]:  # each side has merged the other: no one ancestor is the latest
        found = commit(store, other, str(found), who, "Merge the common ancestors")
    return store.snapshot(found, keep=False)


def commit(
    store: Store, ours: str, theirs: str, who: Identity, subject: str, acknowledged: Snapshot | None = None
) -> str:
    """Store the merge of two revisions, with `theirs` as first parent. No ref moves."""
    shared = store.snapshot(theirs)
    merged = merge(common_base(store, ours, theirs, who), store.snapshot(ours), shared, acknowledged)
    trailers = {"Operation": "sync", "Actor": shared.redactor.redact(who.name)}
    return commits.write(shared, merged.files, commits.message(subject, trailers), who, merged=[ours])


def _changes(base: Snapshot, side: Snapshot) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for path in changed_paths(base, side):
        found.setdefault(record_key(path), set()).add(path)
    return found


def _todo_ids(changes: dict[str, set[str]]) -> set[tuple[str, str]]:
    """The goal and id of each todo that changed, or whose lease did."""
    paths = (path for paths in changes.values() for path in paths if layout.kind_of(path) in (Todo, Lease))
    return {(str(layout.goal_of(path)), layout.stem(path)) for path in paths}


class _Unredacted(Overlay):
    """A side as it is stored, since a repair copies values from one record to another."""

    base: Snapshot

    def records(self, folder: str) -> Mapping[str, Record]:
        found = self.base.records(folder)
        masked = {name: each.path for name, each in found.items() if each.leaks}
        plain = {name: codec.decode(path, self.base.content(path) or b"") for name, path in masked.items()}
        return self._merged(found, plain) if plain else found


class _Merge:
    def __init__(
        self, base: Snapshot, ours: Snapshot, theirs: Snapshot, acknowledged: Snapshot | None
    ) -> None:
        self.base, self.ours, self.theirs = self.sides = base, ours, theirs
        self.acknowledged = acknowledged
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
        self._settle(_todo_ids(ours), _todo_ids(theirs))
        return Merged(self.files, self.conflicts)

    def _copy(self, paths: list[str]) -> None:
        alike = self.ours.redactor.tag == self.theirs.redactor.tag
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
            self._fields(base, ours, theirs)

    def _fields(self, base: Version | None, ours: Version, theirs: Version) -> None:
        assert ours.record and theirs.record
        prevailing = "cancelled" if self._cancelled_by_person(ours.record, theirs.record) else "done"
        record, clashes = merge_records(base.record if base else None, ours.record, theirs.record, prevailing)
        mine, other = merge_remarks(base, ours, theirs, record)
        conflicts = [self._conflict(record.path, clash) for clash in clashes]
        problem = _unreadable(record.path, other, conflicts)
        if problem:
            self._keep_apart(ours, theirs, problem)
            return
        self._put(record.path, other, theirs)
        self._whole_file(record.path, mine, other)
        for conflict in conflicts:
            self._add(conflict)

    def _cancelled_by_person(self, ours: Record, theirs: Record) -> bool:
        """Whether a person had cancelled what the other clone went on to complete."""
        if not (isinstance(ours, Todo) and isinstance(theirs, Todo) and self.acknowledged):
            return False
        if (ours.status, theirs.status) == ("done", "cancelled"):
            return self._stopping_agent(self.theirs.revision, theirs) is None
        if (ours.status, theirs.status) == ("cancelled", "done"):
            in_force = State(self.acknowledged).status_of(ours.goal_id, ours.todo_id) == "cancelled"
            return in_force and self._stopping_agent(self.ours.revision, ours) is None
        return False

    def _lines(self, base: Version | None, ours: Version, theirs: Version) -> None:
        texts = base.content if base else b"", ours.content, theirs.content
        mine, other = merge_lines(*texts, "ours"), merge_lines(*texts, "theirs")
        problem = _unreadable(theirs.path, other)
        if problem:
            self._keep_apart(ours, theirs, problem)
            return
        self._put(theirs.path, other, theirs)
        self._whole_file(theirs.path, mine, other)

    def _keep_apart(self, ours: Version, theirs: Version, problem: str) -> None:
        """The shared file stays. Its work is held, since ours may have had a guard for it."""
        values = as_value(ours.content), as_value(theirs.content)
        conflict = self._conflict(theirs.path, Clash(WHOLE_FILE, *values, cause=problem))
        self._add(replace(conflict, holds_work=isinstance(theirs.record, Todo | Goal | Gate)))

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

    def _settle(self, our_todos: set[tuple[str, str]], their_todos: set[tuple[str, str]]) -> None:
        merged = Overlay(_Unredacted(self.theirs))
        for path, file in self.files.items():
            if layout.kind_of(path) in (Todo, Lease):
                known = file and file.record and not file.record.leaks and file.record
                merged.set(path, file and (known or codec.decode(path, file.content)))
        base, ours, theirs = (State(_Unredacted(side), stored=side) for side in self.sides)
        acknowledged = None
        if self.acknowledged:
            acknowledged = State(_Unredacted(self.acknowledged), stored=self.acknowledged)
        sides = merge_repairs.Sides(
            base=base,
            ours=ours,
            shared=theirs,
            merged=State(merged, stored=self.theirs),
            acknowledged=acknowledged,
            stopping_agent=lambda side, todo: self._stopping_agent(side.revision, todo),
        )
        changed = our_todos | their_todos
        reopened = self._repair_all(merged, reopening.past_terms(sides, changed))
        self._repair_all(merged, merge_repairs.repairs(sides, our_todos | reopened))
        # Parents come last, since any repair so far may have opened a child again.
        reopened = self._repair_all(merged, reopening.past_children(sides, changed))
        self._repair_all(merged, merge_repairs.cut_cycles(sides, reopened))

    def _repair_all(self, merged: Overlay, repairs: Iterable[merge_repairs.Repair]) -> set[tuple[str, str]]:
        """Returns the goal and id of each todo that was repaired."""
        repaired = set()
        for repair in repairs:
            self._repair(merged, repair)
            repaired.add((str(layout.goal_of(repair.path)), layout.stem(repair.path)))
        return repaired

    def _repair(self, merged: Overlay, repair: merge_repairs.Repair) -> None:
        path, old = repair.path, record_at(merged, repair.path)
        if old and repair.values is None:
            self._remove(merged, path)
        elif old and repair.values:
            file = self.files.get(path)
            before = file.content if file else self.theirs.content(path) or b""
            new = replace(old, **repair.values, found_at=None)
            content = restate(Version(path, before, old), new)
            problem = _unreadable(new.path, content)
            if problem:
                clash = Clash(WHOLE_FILE, as_value(self.ours.content(path)), as_value(before), cause=problem)
                self._add(replace(self._conflict(path, clash), holds_work=True))
                merged.set(path, new)  # only in memory, so that the rules do not ask for it again
                return
            self._remove(merged, path)
            path = new.path
            self.files[path] = File(content)
            merged.set(path, new)
        for clash in repair.clashes:
            self._add(self._conflict(path, clash))

    def _remove(self, merged: Overlay, path: str) -> None:
        merged.set(path, None)
        self.files.pop(path, None)
        if object_at(self.theirs, path):
            self.files[path] = None

    def _stopping_agent(self, revision: str | None, todo: Todo) -> str | None:
        paths = [todo_path(todo.goal_id, todo.todo_id, closed) for closed in (False, True)]
        for _, _, by in audit.history(self.ours.store, self.base.revision, str(revision), paths):
            if by and by.operation in STOPPING:
                return by.actor if by.agent else None
        return None

    def _whole_file(
        self, path: str, ours: bytes | None, theirs: bytes | None, ours_stands: bool = False
    ) -> None:
        if ours != theirs:
            stands: Any = "ours" if ours_stands else "theirs"
            self._add(self._conflict(path, Clash(WHOLE_FILE, as_value(ours), as_value(theirs), stands)))

    def _conflict(self, path: str, clash: Clash) -> Conflict:
        """The values are redacted, or a leak that one side already has would be copied to a new file."""
        kind, goal_id = layout.kind_of(path) or Record, layout.goal_of(path)
        ours, theirs, ours_with, theirs_with = (
            _json(map_text(value, self.theirs.redactor.redact))
            for value in (clash.ours, clash.theirs, clash.ours_with, clash.theirs_with)
        )
        todo_id = layout.stem(path) if kind is Todo else None
        paths = [path, *(todo_path(str(goal_id), todo_id, c) for c in (False, True) if todo_id)]
        return Conflict(
            conflict_id=digest(record_key(path), clash.field, ours, theirs, ours_with, theirs_with, size=12),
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
            holds_work=kind.policy(clash.field).holds_work and not clash.goes_on,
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
                return side.redactor.redact(name[:200])
        return None


def _unreadable(path: str, content: bytes, conflicts: Iterable[Conflict] = ()) -> str | None:
    """Why a merged file, or a conflict that goes with it, could not be read back."""
    files = {path: content} | {each.path: codec.encode(each) for each in conflicts}
    for name, data in files.items():
        found = codec.decode(name, data)
        if isinstance(found, Unreadable):
            return f"Merged, the two versions could not be read: {found.cause}"
    return None


def _version(side: Snapshot, paths: list[str]) -> Version | None:
    for path in paths:
        if (content := side.content(path)) is not None:
            return Version(path, content, codec.decode(path, content))
    return None


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
