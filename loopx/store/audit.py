"""Judging a stretch of history: for `check`, for a server's hook, and for what `sync` brings in."""

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from loopx.kernel import review
from loopx.kernel.changes import change, changed_records
from loopx.kernel.legality import Author, Violation, judge
from loopx.kernel.state import State
from loopx.kernel.tree import changed_paths, object_at, record_at
from loopx.model import layout, times
from loopx.model.conflict import WHOLE_FILE, Conflict
from loopx.model.record import Record, Unreadable, digest
from loopx.model.values import map_text
from loopx.store import codec, commits
from loopx.store.commits import File, Identity
from loopx.store.merge_text import as_value
from loopx.store.snapshot import Snapshot
from loopx.store.store import Store

Found = tuple[Violation, list[str]]  # with each path that the record has had


def violations(old: Snapshot, new: Snapshot) -> Iterator[Found]:
    """What `new` did to its ancestor `old` that no legal steps explain.

    The two ends are compared first, so commits are read only for a record that looks wrong.
    """
    now, before, after = times.stamp(datetime.now(UTC)), State(old), State(new)
    for paths in changed_records(old, new):
        made = change(old, new, paths)
        if isinstance(made.before, Unreadable):  # or breaking a file first would excuse any change to it
            made = made._replace(before=_last_readable(old, paths) or made.before)
        found = judge(before, after, made, now)
        if (found and found.rule == "unreadable_record") or (
            (found or review.needed(before, [made])) and (found := _by_steps(old, new, paths, now, found))
        ):
            yield found, paths


def _last_readable(broken: Snapshot, paths: list[str]) -> Record | None:
    """The record as it was before its file broke. None if it never was one."""
    for revision, _, _ in history(broken.store, None, str(broken.revision), paths):
        then = broken.store.snapshot(revision, keep=False)
        if not isinstance(found := change(then, then, paths).before, Unreadable):
            return found
    return None


def _by_steps(
    old: Snapshot, new: Snapshot, paths: list[str], now: str, suspected: Violation | None
) -> Violation | None:
    """The newest illegal step that no operator has settled since."""
    store, explained = old.store, False
    for revision, parents, by in history(store, old.revision, str(new.revision), paths):
        if len(parents) != 1:
            explained = explained or by is not None  # our merge ends a lease whose claim has moved
            continue
        if by and by.overrides:
            return None
        before, after = (store.snapshot(each, keep=False) for each in (parents[0], revision))
        found = judge(State(before), State(after), change(before, after, paths), now, by)
        if found and found.rule != "unreadable_record" and (suspected or found.rule == "needs_review"):
            return found
        explained = True
    # No run of legal steps loses history or a record, so then a merge did it.
    lost = suspected and suspected.rule in ("history_changed", "record_dropped")
    return suspected if lost or not explained else None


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
        values = (next(iter(side.values()), None) for side in (was, came))
        ours, other = (json.dumps(map_text(as_value(each), old.screen.redact)) for each in values)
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
    trailers = {"Operation": "hold", "Actor": old.screen.redact(who.name)}
    return commits.write(new, files, commits.message("Hold changes that break the rules", trailers), who)
