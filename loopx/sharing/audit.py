"""Auditing a stretch of history: for `check`, for a server's hook, and for what `sync` brings in.

Anyone can type a trailer, so none excuses anything: each commit is judged by what it changes.
"""

from collections.abc import Iterator
from datetime import UTC, datetime

from loopx.git.commits import Identity
from loopx.kernel import review
from loopx.kernel.changes import Change, change, changed_records, first_record, homes
from loopx.kernel.legality import Violation, find_violation
from loopx.kernel.state import State
from loopx.kernel.tree import Tree, changed_paths, object_at, record_at
from loopx.model import layout, times
from loopx.model.conflict import WHOLE_FILE, Conflict
from loopx.model.record import Record, Unreadable, digest
from loopx.sharing import corrections
from loopx.sharing.history import history
from loopx.store import codec, commits
from loopx.store.commits import File
from loopx.store.snapshot import Snapshot
from loopx.store.store import Store


def violations(old: Snapshot, new: Snapshot) -> Iterator[tuple[Violation, list[str]]]:
    """Each change from `old` to its descendant `new` that no legal steps explain, with the record's paths.

    The two ends are compared first, so commits are read only for a record that looks wrong.
    """
    steps = _Steps(old, new)
    for paths in changed_records(old, new):
        overall = _step(old, new, paths)
        violation = find_violation(State(new), overall, steps.now)
        if violation and violation.rule != "unreadable_record":
            all_paths = list(paths)
            if overall.before:
                all_paths += [path for path in homes(overall.before) if path not in paths]
            violation = steps.illegal(all_paths, violation)
        if not violation and review.needed(State(old), [overall]):
            violation = steps.unreviewed(paths)
        if violation:
            yield violation, paths


def _step(old: Snapshot, new: Snapshot, paths: list[str]) -> Change:
    """A broken file stands for what it last held, or breaking it first would excuse any change to it."""
    step = change(old, new, paths)
    if isinstance(step.before, Unreadable):
        return step._replace(before=last_readable(old, paths) or step.before)
    return step


def last_readable(broken: Snapshot, paths: list[str]) -> Record | None:
    """The record as it was before its file broke. None if it never was readable."""
    for commit in history(broken.store, None, str(broken.revision), paths):
        record = first_record(broken.store.snapshot(commit.revision, keep=False), paths)
        if not isinstance(record, Unreadable):
            return record
    return None


class _Steps:
    """The commits that lead from `old` to `new`, audited for one record at a time."""

    def __init__(self, old: Snapshot, new: Snapshot) -> None:
        self.store = old.store
        self.since = old.revision
        self.tip = str(new.revision)
        self.now = times.stamp(datetime.now(UTC))
        self._merges: dict[tuple[str, str], Tree] = {}

    def illegal(self, paths: list[str], suspected: Violation) -> Violation | None:
        """The newest illegal step that has not been corrected since. `suspected` is what the ends show."""
        correcting: list[str] = []
        steps = list(history(self.store, self.since, self.tip, paths))
        for revision, parents, _ in steps:
            if len(parents) == 1 and self._is_correction(parents[0], revision, paths):
                correcting.append(revision)
                continue
            violation = self._commit_violation(parents, revision, paths)
            if violation and not any(self.store.repo.is_ancestor(revision, later) for later in correcting):
                return violation
        # No sequence of legal steps loses history or a record.
        lost = suspected.rule in ("history_changed", "record_dropped")
        if not correcting and (lost or not steps):
            return suspected
        return None

    def unreviewed(self, paths: list[str]) -> Violation | None:
        """A change that the policy keeps from agents, in a commit whose trailers name an agent."""
        for revision, parents, author in history(self.store, self.since, self.tip, paths):
            if len(parents) != 1:
                continue
            if self._is_correction(parents[0], revision, paths):
                return None
            if author and author.agent:
                before = self._at(parents[0])
                step = _step(before, self._at(revision), paths)
                topics = review.needed(State(before), [step])
                if topics:
                    message = f"Agent {author.actor} changed the {topics[0]} without review."
                    return Violation("needs_review", step.path, message)
        return None

    def _at(self, revision: str) -> Snapshot:
        return self.store.snapshot(revision, keep=False)

    def _is_correction(self, parent: str, revision: str, paths: list[str]) -> bool:
        before = self._at(parent)
        after = self._at(revision)

        def restores_earlier_file() -> bool:
            new_objects = {object_at(after, path) for path in paths} - {None}
            for commit in history(self.store, None, parent, paths):
                earlier = self._at(commit.revision)
                if any(object_at(earlier, path) in new_objects for path in paths):
                    return True
            return False

        step = _step(before, after, paths)
        return corrections.is_correction(before, after, step, paths, restores_earlier_file)

    def _commit_violation(self, parents: list[str], revision: str, paths: list[str]) -> Violation | None:
        """A merge is legal as a step from each of its parents, or from what merging them by field gives."""
        after = self._at(revision)
        violation = None
        for parent in parents:
            violation = self._step_violation(after, _step(self._at(parent), after, paths))
            if violation:
                break
        if violation and len(parents) == 2:
            for shared, other in (parents, parents[::-1]):
                if not self._step_violation(after, change(self._merge(shared, other), after, paths)):
                    return None
        return violation

    def _step_violation(self, after: Snapshot, step: Change) -> Violation | None:
        violation = find_violation(State(after), step, self.now)
        # A file that broke on the way was repaired by the end, or comparing the ends would have shown it.
        if violation and violation.rule == "unreadable_record":
            return None
        return violation

    def _merge(self, shared: str, other: str) -> Tree:
        from loopx.sharing.merge_preview import MergePreview  # only a suspect merge commit needs it

        if (shared, other) not in self._merges:
            self._merges[shared, other] = MergePreview(self._at(shared), other).state.tree
        return self._merges[shared, other]


def flaws(old: Snapshot, new: Snapshot) -> Iterator[str]:
    """Describe each changed file that is unreadable or holds private text. `hold` cannot fix either."""
    for path in changed_paths(old, new):
        record = record_at(new, path)
        if isinstance(record, Unreadable):
            yield f"{path} cannot be read"
        elif record and record.leaks:
            yield f"{path} holds private text"


def hold(store: Store, since: str, theirs: str, who: Identity) -> str:
    """Undo each illegal change from `since` to `theirs`, and keep it as a conflict.

    Return the commit that does so, or `theirs` if every change is legal.
    """
    old = store.snapshot(since, keep=False)
    new = store.snapshot(theirs)
    files: dict[str, File | None] = {}
    for violation, paths in violations(old, new):
        if violation.rule == "unreadable_record":  # every reader already holds the work that it might guard
            continue
        for path in paths:
            files[path] = None
            if object_at(old, path):
                files[path] = File(old.content(path) or b"")
        conflict = _held_change(old, new, violation, paths)
        files[conflict.path] = File(codec.encode(conflict))
    if not files:
        return theirs
    trailers = {"Operation": "hold", "Actor": old.redactor.redact(who.name)}
    return commits.write(new, files, commits.message("Hold changes that break the rules", trailers), who)


def _held_change(old: Snapshot, new: Snapshot, violation: Violation, paths: list[str]) -> Conflict:
    location = next(path for side in (old, new) for path in paths if object_at(side, path))
    ours = corrections.kept_file(old, paths, policy=old)
    theirs = corrections.kept_file(new, paths, policy=old)
    kind = layout.kind_of(violation.path)
    todo_id = None
    if kind and kind.ID == "todo_id":
        todo_id = layout.stem(location)
    return Conflict(
        conflict_id=digest(location, ours, theirs, size=12),
        location=location,
        goal=layout.goal_of(location),
        todo_id=todo_id,
        field=WHOLE_FILE,
        ours=ours,
        theirs=theirs,
        stands="ours",
        cause=f"A change that breaks the rules came in, and is held: {violation.message}",
        holds_work=todo_id is not None,
    )
