"""Merging two revisions of the state, by record and by field.

`theirs` is the shared side: the result is a change to it, and its value stands in a clash.
`kernel/merging.py` merges the fields of one record.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

from loopx.git.commits import Identity
from loopx.git.history import Commit, merge_bases, walk
from loopx.kernel import merge_repairs, reopening
from loopx.kernel.changes import changed_records, record_key
from loopx.kernel.merging import Clash, Side, merge_records
from loopx.kernel.state import State
from loopx.kernel.tree import Overlay, object_at, record_at
from loopx.model import layout, times
from loopx.model.conflict import WHOLE_FILE, Conflict
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.record import Document, Record, Unreadable
from loopx.model.reservation import Reservation
from loopx.model.submission import Submission
from loopx.model.todo import Lease, Todo
from loopx.sharing.history import history
from loopx.sharing.merge_conflicts import as_json, conflict_for
from loopx.sharing.merge_text import Version, as_value, merge_lines_both_ways, merge_remarks, restate
from loopx.store import codec, commits, upgrade
from loopx.store.commits import File
from loopx.store.snapshot import Reader, Snapshot

TodoKey = tuple[str, str]  # the ids of a goal and of a todo
OTHER_SIDE: dict[Side, Side] = {"ours": "theirs", "theirs": "ours"}
STOPPING_OPERATIONS = ("todo cancel", "todo block", "todo defer", "todo supersede")
CLOCK_MARGIN = timedelta(minutes=15)  # how far two machines' clocks may differ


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


def common_base(store: Reader, ours: str, theirs: str, who: Identity) -> Snapshot:
    """What both revisions started from. For unrelated histories that is the empty state."""
    bases = merge_bases(store.repo, ours, theirs)
    ancestor = next(iter(bases), None)
    # When each side has merged the other, no one ancestor is the latest. Git merges them too.
    for other in bases[1:]:
        ancestor = commit(store, other, str(ancestor), who, "Merge the common ancestors")
    return store.snapshot(ancestor, keep=False)


def commit(
    store: Reader, ours: str, theirs: str, who: Identity, subject: str, acknowledged: Snapshot | None = None
) -> str:
    """Store the merge of two revisions, with `theirs` as first parent. No ref moves."""
    sides = [common_base(store, ours, theirs, who), store.snapshot(ours), store.snapshot(theirs)]
    # Once either side is upgraded, all are compared in the new format. So a turn that an older release
    # began or ended meanwhile gains or loses its reservation, like any other.
    if not all(upgrade.is_due(side) for side in sides[1:]):
        sides = [upgrade.upgraded(side, who) for side in sides]
    base, our_side, shared = sides
    ours = str(our_side.revision)
    merged = merge(base, our_side, shared, acknowledged)
    trailers = {"Operation": "sync", "Actor": shared.redactor.redact(who.name)}
    return commits.write(shared, merged.files, commits.message(subject, trailers), who, merged=[ours])


def _changed_paths_by_record(base: Snapshot, side: Snapshot) -> dict[str, set[str]]:
    return {record_key(paths[0]): set(paths) for paths in changed_records(base, side)}


def _changed_todos(changes: dict[str, set[str]]) -> set[TodoKey]:
    """Each todo that changed, or whose lease did."""
    paths = [path for group in changes.values() for path in group]
    return {_todo_key(path) for path in paths if layout.kind_of(path) in (Todo, Lease)}


def _todo_key(path: str) -> TodoKey:
    return str(layout.goal_of(path)), layout.stem(path)


class _Unredacted(Overlay):
    """A side as it is stored. A repair copies values between records, and must not copy a redaction."""

    base: Snapshot

    def records(self, folder: str) -> Mapping[str, Record]:
        records = self.base.records(folder)
        unredacted = {}
        for name, record in records.items():
            if record.leaks:
                unredacted[name] = codec.decode(record.path, self.base.content(record.path) or b"") or record
        if not unredacted:
            return records
        return {**records, **unredacted}


def _unredacted_state(side: Snapshot) -> State:
    return State(_Unredacted(side), stored=side)


class _Merge:
    """One merge in progress. It merges each record, then repairs the rules that span records."""

    def __init__(
        self, base: Snapshot, ours: Snapshot, theirs: Snapshot, acknowledged: Snapshot | None
    ) -> None:
        self.base = base
        self.ours = ours
        self.theirs = theirs
        self.sides = (base, ours, theirs)
        self.acknowledged = acknowledged
        self.files: dict[str, File | None] = {}
        self.conflicts: list[Conflict] = []
        self.goal_commits: dict[str, list[Commit]] = {}  # by goal, our changes to it, newest first

    def run(self) -> Merged:
        our_changes = _changed_paths_by_record(self.base, self.ours)
        their_changes = _changed_paths_by_record(self.base, self.theirs)
        for key, our_paths in our_changes.items():
            their_paths = their_changes.get(key, set())
            paths = sorted(our_paths | their_paths)
            if not their_paths:
                self._take_ours(paths)
            elif not self._is_duplicated(paths):
                self._merge_record(paths)
            else:
                for path in sorted(our_paths):
                    if path in their_paths:
                        self._merge_record([path])
                    else:
                        self._take_ours([path])
        self._repair_rules(_changed_todos(our_changes), _changed_todos(their_changes))
        return Merged(self.files, self.conflicts)

    # Merging one record

    def _is_duplicated(self, paths: list[str]) -> bool:
        """Whether a person left two files for one id on some side, which `check` reports."""
        return any(sum(bool(object_at(side, path)) for path in paths) > 1 for side in self.sides)

    def _take_ours(self, paths: list[str]) -> None:
        # A decoded record can be reused only if both sides redact alike.
        same_redaction = self.ours.redactor.tag == self.theirs.redactor.tag
        for path in paths:
            content = self.ours.content(path)
            if content is None:
                self.files[path] = None
            elif same_redaction:
                self.files[path] = File(content, record_at(self.ours, path))
            else:
                self.files[path] = File(content)

    def _merge_record(self, paths: list[str]) -> None:
        """Merge a record that both sides changed."""
        if all(object_at(self.ours, path) == object_at(self.theirs, path) for path in paths):
            original = record_at(self.base, paths[0])
            if isinstance(original, Conflict):
                self._compare_resolutions(original)
            return
        base, ours, theirs = (_version(side, paths) for side in self.sides)
        if ours is None or theirs is None:
            self._merge_removal(ours, theirs)
        elif ours.record is None or theirs.record is None or isinstance(ours.record, Document):
            self._merge_lines(base, ours, theirs)
        elif isinstance(ours.record, Unreadable):
            self._add_file_conflict(theirs.path, ours.content, theirs.content)
        elif isinstance(theirs.record, Unreadable):
            self._put(ours.path, ours.content, theirs)
            self._add_file_conflict(ours.path, ours.content, theirs.content, stands="ours")
        elif not isinstance(theirs.record, Conflict):  # one id means one clash, whoever found it
            self._merge_fields(base, ours, theirs)

    def _merge_removal(self, ours: Version | None, theirs: Version | None) -> None:
        """One side removed what the other edited. The edit stands, if a person could have made it."""
        edited = ours or theirs
        assert edited
        if isinstance(edited.record, Lease | Reservation | Submission | Conflict):
            return
        if ours:
            self._put(edited.path, edited.content, None)
            self._add_file_conflict(edited.path, edited.content, None, stands="ours")
        else:
            self._add_file_conflict(edited.path, None, edited.content)

    def _merge_fields(self, base: Version | None, ours: Version, theirs: Version) -> None:
        assert ours.record and theirs.record
        if base and isinstance(base.record, Unreadable):
            base = None
        prevailing = "done"
        if self._cancelled_by_person(ours.record, theirs.record):
            prevailing = "cancelled"
        original = None
        if base:
            original = base.record
        record, clashes = merge_records(original, ours.record, theirs.record, prevailing)
        if isinstance(record, Submission):  # one side's is taken whole
            if record is ours.record:
                self._put(ours.path, ours.content, theirs)
            return
        our_file, their_file = merge_remarks(base, ours, theirs, record)
        conflicts = [self._conflict(record.path, clash) for clash in clashes]
        problem = _why_unreadable(record.path, their_file, conflicts)
        if problem:
            self._keep_apart(ours, theirs, problem)
            return
        self._put(record.path, their_file, theirs)
        self._add_file_conflict(record.path, our_file, their_file)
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

    def _merge_lines(self, base: Version | None, ours: Version, theirs: Version) -> None:
        original = b""
        if base:
            original = base.content
        our_file, their_file = merge_lines_both_ways(original, ours.content, theirs.content)
        problem = _why_unreadable(theirs.path, their_file)
        if problem:
            self._keep_apart(ours, theirs, problem)
            return
        self._put(theirs.path, their_file, theirs)
        self._add_file_conflict(theirs.path, our_file, their_file)

    def _keep_apart(self, ours: Version, theirs: Version, problem: str) -> None:
        """Leave their file as it is. Its work is held, since ours may have had a guard for it."""
        clash = Clash(WHOLE_FILE, as_value(ours.content), as_value(theirs.content), cause=problem)
        holds_work = isinstance(theirs.record, Todo | Goal | Gate)
        self._add(replace(self._conflict(theirs.path, clash), holds_work=holds_work))

    def _compare_resolutions(self, conflict: Conflict) -> None:
        """Both sides resolved this conflict. Raise it again if they chose differently.

        Choosing the value that stands changes no field, so it would lose silently to the other choice.
        """
        paths = [conflict.location]
        if conflict.todo_id:
            paths += layout.todo_paths(conflict.goal or "", conflict.todo_id)
        ours = _version(self.ours, paths)
        theirs = _version(self.theirs, paths)
        if ours is None or theirs is None:
            return
        if conflict.field == WHOLE_FILE:
            chosen = [as_value(version.content) for version in (ours, theirs)]
        else:
            chosen = [getattr(version.record, conflict.field, None) for version in (ours, theirs)]
        if sorted(map(as_json, chosen)) == sorted((conflict.ours, conflict.theirs)):
            self._add(replace(conflict, stands=OTHER_SIDE[conflict.stands]))

    def _put(self, path: str, content: bytes, theirs: Version | None) -> None:
        """Replace their version of a record, which may be at another path."""
        if theirs and theirs.path != path:
            self.files[theirs.path] = None
        if theirs is None or (theirs.path, theirs.content) != (path, content):
            self.files[path] = File(content)

    # Repairing the rules that span records

    def _repair_rules(self, our_todos: set[TodoKey], their_todos: set[TodoKey]) -> None:
        merged = self._merged_todos_and_leases()
        acknowledged = None
        if self.acknowledged:
            acknowledged = _unredacted_state(self.acknowledged)
        sides = merge_repairs.Sides(
            base=_unredacted_state(self.base),
            ours=_unredacted_state(self.ours),
            shared=_unredacted_state(self.theirs),
            merged=State(merged, stored=self.theirs),
            acknowledged=acknowledged,
            stopping_agent=lambda side, todo: self._stopping_agent(side.revision, todo),
            ours_at_closing=lambda todo: _unredacted_state(self._ours_at_closing(todo)),
        )
        changed = our_todos | their_todos
        reopened = self._repair_all(merged, reopening.past_terms(sides, changed))
        self._repair_all(merged, merge_repairs.repairs(sides, our_todos | reopened))
        # Parents come last, since any repair so far may have opened a child again.
        reopened = self._repair_all(merged, reopening.past_children(sides, changed))
        self._repair_all(merged, merge_repairs.cut_cycles(sides, reopened))

    def _merged_todos_and_leases(self) -> Overlay:
        """Their side, with the todos and leases as merged so far."""
        merged = Overlay(_Unredacted(self.theirs))
        for path, file in self.files.items():
            if layout.kind_of(path) not in (Todo, Lease):
                continue
            if file is None:
                merged.set(path, None)
            elif file.record and not file.record.leaks:
                merged.set(path, file.record)
            else:
                merged.set(path, codec.decode(path, file.content))
        return merged

    def _repair_all(self, merged: Overlay, repairs: Iterable[merge_repairs.Repair]) -> set[TodoKey]:
        """Make these repairs, and return the todos that they touched."""
        repaired = set()
        for repair in repairs:
            self._repair(merged, repair)
            repaired.add(_todo_key(repair.path))
        return repaired

    def _repair(self, merged: Overlay, repair: merge_repairs.Repair) -> None:
        path = repair.path
        old = record_at(merged, path)
        if old and repair.values is None:
            self._remove(merged, path)
        elif old and repair.values:
            old_content = self._merged_content(path)
            new = replace(old, **repair.values, found_at=None)
            content = restate(Version(path, old_content, old), new)
            problem = _why_unreadable(new.path, content)
            if problem:
                our_value = as_value(self.ours.content(path))
                clash = Clash(WHOLE_FILE, our_value, as_value(old_content), cause=problem)
                self._add(replace(self._conflict(path, clash), holds_work=True))
                merged.set(path, new)  # only in memory, so that the rules do not ask for it again
                return
            self._remove(merged, path)
            path = new.path
            self.files[path] = File(content)
            merged.set(path, new)
        for clash in repair.clashes:
            self._add(self._conflict(path, clash))

    def _merged_content(self, path: str) -> bytes:
        file = self.files.get(path)
        if file:
            return file.content
        return self.theirs.content(path) or b""

    def _remove(self, merged: Overlay, path: str) -> None:
        merged.set(path, None)
        self.files.pop(path, None)
        if object_at(self.theirs, path):
            self.files[path] = None

    def _stopping_agent(self, revision: str | None, todo: Todo) -> str | None:
        """The agent that last closed or parked the todo on one side. None if it was a person."""
        paths = layout.todo_paths(todo.goal_id, todo.todo_id)
        for _, _, author in history(self.ours.store, self.base.revision, str(revision), paths):
            if author and author.operation in STOPPING_OPERATIONS:
                if author.agent:
                    return author.actor
                return None
        return None

    def _ours_at_closing(self, todo: Todo) -> Snapshot:
        """Our side, before the changes to a todo's goal that are clearly later than the todo's closing."""
        if todo.closed_at is None:
            return self.ours
        if todo.goal_id not in self.goal_commits:
            revisions = [str(self.ours.revision)]
            if self.base.revision:
                revisions.append(f"^{self.base.revision}")
            paths = [layout.goal_path(todo.goal_id)]
            self.goal_commits[todo.goal_id] = walk(self.ours.store.repo, *revisions, paths=paths)
        goal_commits = self.goal_commits[todo.goal_id]
        latest = (times.moment(todo.closed_at) + CLOCK_MARGIN).timestamp()
        if all(each.time <= latest for each in goal_commits):
            return self.ours
        for each in goal_commits:
            if each.time <= latest:
                return self.ours.store.snapshot(each.id)
        return self.base

    # Recording conflicts

    def _add_file_conflict(
        self, path: str, ours: bytes | None, theirs: bytes | None, stands: Side = "theirs"
    ) -> None:
        if ours != theirs:
            self._add(self._conflict(path, Clash(WHOLE_FILE, as_value(ours), as_value(theirs), stands)))

    def _conflict(self, path: str, clash: Clash) -> Conflict:
        return conflict_for(path, clash, self.base, self.ours, self.theirs)

    def _add(self, conflict: Conflict) -> None:
        self.conflicts.append(conflict)
        self.files[conflict.path] = File(codec.encode(conflict))


def _why_unreadable(path: str, content: bytes, conflicts: Iterable[Conflict] = ()) -> str | None:
    """Why a merged file, or a conflict that goes with it, could not be read back."""
    files = {path: content} | {conflict.path: codec.encode(conflict) for conflict in conflicts}
    for file_path, file_content in files.items():
        record = codec.decode(file_path, file_content)
        if isinstance(record, Unreadable):
            return f"Merged, the two versions could not be read: {record.cause}"
    return None


def _version(side: Snapshot, paths: list[str]) -> Version | None:
    """The first of these files that the side has."""
    for path in paths:
        content = side.content(path)
        if content is not None:
            return Version(path, content, codec.decode(path, content))
    return None
