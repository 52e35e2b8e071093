"""The one way to write: read the tip, decide, store a commit, and swap the ref if it has not moved."""

from collections.abc import Callable
from dataclasses import replace
from shlex import quote
from typing import Any, NamedTuple

from loopx.errors import LoopxError, Refused, Unavailable
from loopx.git.objects import blob_id
from loopx.kernel.draft import Draft
from loopx.kernel.tree import object_at, record_at
from loopx.model.record import Record, Unreadable
from loopx.store import codec
from loopx.store.branch import Branch
from loopx.store.commits import File
from loopx.store.snapshot import Snapshot
from loopx.store.store import RESTORE, Store, fault

ATTEMPTS = 20


class Outcome(NamedTuple):
    """What an attempt decided. If `changed`, `revision` is a stored commit that no ref has yet."""

    revision: str | None
    changed: bool
    result: dict[str, Any]
    refusal: LoopxError | None = None  # to raise once the commit is safe
    authored: frozenset[str] = frozenset()  # stored commands that the caller typed, and so trusts
    urgent: bool = False  # other clones must hear of it at once


Attempt = Callable[[Snapshot], Outcome]


def transact(store: Store, attempt: Attempt) -> Outcome:
    """Land an attempt on the local branch. After a lost race it is decided again on the new tip."""
    with Branch(store.repo) as branch:
        for _ in range(ATTEMPTS):
            tip = store.tip()
            problem = fault(tip)
            if problem:
                raise Refused("branch_lost_writes", f"Nothing was written: {problem}.", RESTORE)
            outcome = attempt(store.snapshot(tip.revision))
            if not outcome.changed or branch.swap(tip.branch, str(outcome.revision)):
                return outcome
    raise Unavailable("busy", "Something other than loopx keeps moving the state branch.", "Try again.")


def files(base: Snapshot, draft: Draft) -> dict[str, File | None]:
    """The draft's changes as files, checked for size and for private text. Unchanged files are left out."""
    changed: dict[str, File | None] = {}
    for path, record in draft.changes.items():
        if record is None:
            changed[path] = None
            continue
        origin = draft.origins.get(path)
        if path in draft.files:
            file = File(draft.files[path], record)
        else:
            file = _encoded(base, path, origin, record)
        if len(file.content) > codec.MAX_BYTES:
            message = f"{path} would be larger than the limit of {codec.MAX_BYTES >> 20} MB."
            raise Refused("too_large", message, "Keep long text in the repository, and refer to it.")
        if blob_id(file.content) == object_at(base, path):
            continue
        before = origin or record_at(base, path)
        base.redactor.admit(record, file.content, before)
        if before and before.leaks:
            # The file may still hold text that was redacted from the record, so it must be read anew.
            file = File(file.content)
        changed[path] = file
    return changed


def _encoded(base: Snapshot, path: str, origin: Record | None, record: Record) -> File:
    """A record's file. If a person had a hand in the old file, its comments and style are kept."""
    if origin is None or blob_id(codec.encode(origin)) == object_at(base, origin.path):
        return File(codec.encode(record), record)
    content = codec.rewrite(base.content(origin.path) or b"", origin, record)
    reread = base.decode(path, content)
    if isinstance(reread, Unreadable) or replace(reread, leaks=record.leaks) != record:
        message = f"Cannot change {origin.path} without disturbing the way it was written."
        raise Refused("cannot_rewrite", message, f"Make the change with `loopx edit {quote(origin.path)}`.")
    return File(content, reread)
