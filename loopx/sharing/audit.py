"""Judging a stretch of history: for `check`, for a server's hook, and for what `sync` brings in.

Anyone can type a trailer, so none excuses anything: each commit is judged by what it changes.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from loopx.kernel import review
from loopx.kernel.changes import Change, change, changed_records, homes
from loopx.kernel.legality import Violation, find_violation
from loopx.kernel.state import State
from loopx.kernel.tree import Tree, changed_paths, object_at, record_at
from loopx.model import layout, times
from loopx.model.conflict import WHOLE_FILE, Conflict
from loopx.model.record import Record, Unreadable, digest
from loopx.sharing import settlements
from loopx.store import codec, commits
from loopx.store.commits import File, Identity
from loopx.store.snapshot import Snapshot
from loopx.store.store import Store

Found = tuple[Violation, list[str]]  # with each path that the record has had


class Author(NamedTuple):
    """What a commit on the state says of itself in its trailers."""

    operation: str
    actor: str
    agent: bool


def violations(old: Snapshot, new: Snapshot) -> Iterator[Found]:
    """What `new` did to its ancestor `old` that no legal steps explain.

    The two ends are compared first, so commits are read only for a record that looks wrong.
    """
    steps = _Steps(old, new)
    for paths in changed_records(old, new):
        made = _step(old, new, paths)
        found = find_violation(State(new), made, steps.now)
        if found and found.rule != "unreadable_record":
            places = homes(made.before) if made.before else []
            found = steps.illegal(list(dict.fromkeys([*paths, *places])), found)
        if not found and review.needed(State(old), [made]):
            found = steps.unreviewed(paths)
        if found:
            yield found, paths


def _step(old: Snapshot, new: Snapshot, paths: list[str]) -> Change:
    """A broken file stands for what it last held, or breaking it first would excuse any change to it."""
    made = change(old, new, paths)
    if isinstance(made.before, Unreadable):
        return made._replace(before=last_readable(old, paths) or made.before)
    return made


def last_readable(broken: Snapshot, paths: list[str]) -> Record | None:
    """The record as it was before its file broke. None if it never was one."""
    for revision, _, _ in history(broken.store, None, str(broken.revision), paths):
        then = broken.store.snapshot(revision, keep=False)
        found = change(then, then, paths).before
        if not isinstance(found, Unreadable):
            return found
    return None


class _Steps:
    """The commits that lead from `old` to `new`, judged for one record at a time."""

    def __init__(self, old: Snapshot, new: Snapshot) -> None:
        self.store = old.store
        self.since, self.tip = old.revision, str(new.revision)
        self.now = times.stamp(datetime.now(UTC))
        self._merged: dict[tuple[str, str], Tree] = {}

    def illegal(self, paths: list[str], suspected: Violation) -> Violation | None:
        """The newest illegal step that has not been settled since. `suspected` is what the ends show."""
        settled: list[str] = []
        steps = list(history(self.store, self.since, self.tip, paths))
        for revision, parents, _ in steps:
            if len(parents) == 1 and self._settles(parents[0], revision, paths):
                settled.append(revision)
                continue
            found = self._judge(parents, revision, paths)
            if found and not any(self.store.repo.is_ancestor(revision, each) for each in settled):
                return found
        # No run of legal steps loses history or a record.
        lost = suspected.rule in ("history_changed", "record_dropped")
        if not settled and (lost or not steps):
            return suspected
        return None

    def unreviewed(self, paths: list[str]) -> Violation | None:
        """A change that the policy keeps from agents, in a commit that admits to being an agent's."""
        for revision, parents, by in history(self.store, self.since, self.tip, paths):
            if len(parents) != 1:
                continue
            if self._settles(parents[0], revision, paths):
                return None
            if by and by.agent:
                before = self._at(parents[0])
                made = _step(before, self._at(revision), paths)
                for topic in review.needed(State(before), [made]):
                    message = f"Agent {by.actor} changed the {topic} without review."
                    return Violation("needs_review", made.path, message)
        return None

    def _at(self, revision: str) -> Snapshot:
        return self.store.snapshot(revision, keep=False)

    def _settles(self, parent: str, revision: str, paths: list[str]) -> bool:
        before, after = self._at(parent), self._at(revision)

        def is_earlier() -> bool:
            files = {object_at(after, path) for path in paths} - {None}
            earlier = (self._at(each) for each, _, _ in history(self.store, None, parent, paths))
            return any(object_at(then, path) in files for then in earlier for path in paths)

        return settlements.settles(before, after, _step(before, after, paths), paths, is_earlier)

    def _judge(self, parents: list[str], revision: str, paths: list[str]) -> Violation | None:
        """A merge is legal as a step from each of its parents, or from what merging them by field gives."""
        after = self._at(revision)
        verdicts = (self._verdict(after, _step(self._at(each), after, paths)) for each in parents)
        found = next(filter(None, verdicts), None)
        if found and len(parents) == 2:
            for shared, other in (parents, parents[::-1]):
                if not self._verdict(after, change(self._merge(shared, other), after, paths)):
                    return None
        return found

    def _verdict(self, after: Snapshot, made: Change) -> Violation | None:
        """A file that was broken on the way has been mended by the end, or the ends would have shown it."""
        found = find_violation(State(after), made, self.now)
        if found and found.rule == "unreadable_record":
            return None
        return found

    def _merge(self, shared: str, other: str) -> Tree:
        from loopx.sharing.merge_preview import MergePreview

        if (shared, other) not in self._merged:
            self._merged[shared, other] = MergePreview(self._at(shared), other).state.tree
        return self._merged[shared, other]


def history(
    store: Store, since: str | None, tip: str, paths: Iterable[str]
) -> Iterator[tuple[str, list[str], Author | None]]:
    """The commits that touch these paths, newest first, with their parents.

    A proposal's commit has no author, since a squash on the forge would lose it.
    """
    log = ["--literal-pathspecs", "log", "--topo-order", "--full-history", "--no-show-signature"]
    log += ["--no-follow", "-s", "--format=%H %P%n%(trailers:only,unfold)%x00", tip]
    printed = store.repo.git(*log, *([f"^{since}"] if since else []), "--", *paths)
    for block in filter(None, map(str.strip, printed.split("\0"))):
        ids, *lines = block.split("\n")
        said = {key: value for key, _, value in (line.partition(": ") for line in lines)}
        operation = None if "Loopx-Proposal" in said else said.get("Loopx-Operation")
        by = Author(operation or "", said.get("Loopx-Actor", ""), said.get("Loopx-Role") == "agent")
        yield ids.split()[0], ids.split()[1:], by if operation else None


def flaws(old: Snapshot, new: Snapshot) -> Iterator[str]:
    """What came in that `hold` lets through: putting a file back neither mends it nor unsays a secret."""
    for path in changed_paths(old, new):
        found = record_at(new, path)
        if isinstance(found, Unreadable):
            yield f"{path} cannot be read"
        elif found and found.leaks:
            yield f"{path} holds private text"


def hold(store: Store, since: str, theirs: str, who: Identity) -> str:
    """`theirs`, or a commit on it that puts back each wronged record and keeps the change as a conflict."""
    old, new = store.snapshot(since, keep=False), store.snapshot(theirs)
    files: dict[str, File | None] = {}
    for found, paths in violations(old, new):
        if found.rule == "unreadable_record":  # every reader already holds what it might guard
            continue
        was, came = ({p: side.content(p) for p in paths if object_at(side, p)} for side in (old, new))
        files.update({path: File(was[path] or b"") if path in was else None for path in paths})
        ours, other = (settlements.kept_file(side, paths, old) for side in (old, new))
        path, kind = next(iter(was or came)), layout.kind_of(found.path)
        of_todo = kind is not None and kind.ID == "todo_id"
        conflict = Conflict(
            conflict_id=digest(path, ours, other, size=12),
            location=path,
            goal=layout.goal_of(path),
            todo_id=layout.stem(path) if of_todo else None,
            field=WHOLE_FILE,
            ours=ours,
            theirs=other,
            stands="ours",
            cause=f"A change that breaks the rules came in, and is held: {found.message}",
            holds_work=of_todo,
        )
        files[conflict.path] = File(codec.encode(conflict))
    if not files:
        return theirs
    trailers = {"Operation": "hold", "Actor": old.redactor.redact(who.name)}
    return commits.write(new, files, commits.message("Hold changes that break the rules", trailers), who)
