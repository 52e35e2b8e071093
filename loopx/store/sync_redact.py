"""`sync --redact`: the unpushed work as one clean commit on the remote's tip, without its history."""

from dataclasses import replace
from datetime import UTC, datetime

from loopx.errors import Refused, Unavailable
from loopx.kernel.tree import object_at
from loopx.model import times
from loopx.model.record import Document, Unreadable
from loopx.store import codec, commits, merge, remote
from loopx.store.branch import Branch
from loopx.store.commits import DURABLE, File
from loopx.store.merge_text import Version, restate
from loopx.store.screen import Screen
from loopx.store.snapshot import Snapshot
from loopx.store.sync import Link

BACKUPS = "refs/loopx/backup"


def redact(link: Link) -> str | None:
    """Returns the ref that keeps the old history, or None if there was nothing to leave behind."""
    store, theirs = link.store, link.fetch()
    with Branch(link.repo) as branch:
        ours = link.ours()
        if ours is None:
            return None
        restarted = bool(theirs and link.restarted(ours, theirs))
        if (
            not restarted
            and not link.damage(theirs)
            and _is_clean(link, str(link.join(ours, theirs)), theirs)
        ):
            return None
        mine, shared = store.snapshot(ours), store.snapshot(theirs)
        merged = merge.merge(_base(link, ours, theirs, restarted), mine, shared)
        files = {path: file and _cleaned(mine.screen, path, file) for path, file in merged.files.items()}
        files = {path: file for path, file in files.items() if file or object_at(shared, path)}
        trailers = {"Operation": "sync", "Actor": mine.screen.redact(link.who().name)}
        text = commits.message("Carry over unpushed writes, redacted", trailers)
        clean = commits.write(shared, files, text, link.who()) if files else str(theirs)
        link.require_clean(clean, theirs)
        now = datetime.now(UTC)
        backup = f"{BACKUPS}/{now:%Y%m%d-%H%M%S}-{ours[:7]}"
        link.repo.git(*DURABLE, "update-ref", backup, ours)
        if not branch.swap(store.tip().branch, clean):
            raise Unavailable("busy", "The branch moved while it was being redacted.", "Run this again.")
        remote.remember(link.repo, remote.Seen(theirs, times.stamp(now)))
    return backup


def _is_clean(link: Link, head: str, theirs: str | None) -> bool:
    try:
        link.require_clean(head, theirs)
    except Refused as error:
        if error.code != "boundary_violation":
            raise
        return False
    return True


def _base(link: Link, ours: str, theirs: str | None, restarted: bool) -> Snapshot:
    """After a purge, our work is what came after the old shared tip: the rest is the purge's to decide."""
    since = remote.seen(link.repo).revision if restarted else theirs
    return merge.common_base(link.store, ours, since, link.who()) if since else link.store.snapshot(None)


def _cleaned(screen: Screen, path: str, file: File) -> File | None:
    """By field first, so that the file still parses, and then its comments. A private file is left out."""
    if screen.scanner.scan_path(path):
        return None
    content, record = file.content, codec.decode(path, file.content)
    if not screen.findings(content, record):
        return File(content)
    if record and not isinstance(record, Document | Unreadable):
        shown = screen.cleaned(record, content)
        content = restate(Version(path, content, record), replace(shown, leaks=()))
        if screen.findings(content):
            content = screen.redact(content.decode()).encode()
        return File(codec.encode(shown) if isinstance(codec.decode(path, content), Unreadable) else content)
    return File(screen.redact(content.decode(errors="replace")).encode())
