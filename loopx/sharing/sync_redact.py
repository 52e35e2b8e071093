"""`sync --redact`: the unpushed work as one clean commit on the remote's tip, without its history."""

from dataclasses import replace
from datetime import UTC, datetime

from loopx.errors import Refused, Unavailable
from loopx.git import refs
from loopx.git.history import merge_base
from loopx.kernel.tree import changed_paths, object_at
from loopx.model import times
from loopx.model.record import Document, Unreadable
from loopx.sharing import merge, proposals, remote
from loopx.sharing.link import Link
from loopx.sharing.merge_text import Version, restate
from loopx.store import codec, commits
from loopx.store.branch import Branch
from loopx.store.commits import File
from loopx.store.redactor import Redactor
from loopx.store.snapshot import Snapshot

BACKUPS = "refs/loopx/backup"


def redact(link: Link) -> str | None:
    """Replace unpushed history that holds a leak, or that the remote has purged, by one clean commit.

    Return the ref that keeps the old history, or None if there was nothing to replace.
    """
    store = link.store
    theirs = link.fetch()
    with Branch(link.repo) as branch:
        ours = link.ours()
        if ours is None:
            return None
        restarted = bool(theirs and link.restarted(ours, theirs))
        remote_intact = not restarted and not link.damage(theirs)
        if remote_intact and _is_clean(link, str(link.join(ours, theirs)), theirs):
            return None
        local = store.snapshot(ours)
        shared = store.snapshot(theirs)
        merged = merge.merge(_base(link, ours, theirs, restarted), local, shared, acknowledged=local)
        trailers = {"Actor": link.who().name}
        clean = _commit(link, shared, local.redactor, merged.files, "unpushed writes", trailers)
        link.require_clean(clean, theirs)

        now = datetime.now(UTC)
        backup = f"{BACKUPS}/{now:%Y%m%d-%H%M%S}-{ours[:7]}"
        refs.force(link.repo, backup, ours)
        if not branch.swap(store.tip().branch, clean):
            raise Unavailable("busy", "The branch moved while it was being redacted.", "Run this again.")
        remote.remember(link.repo, remote.Seen(theirs, times.stamp(now)))
    return backup


def redact_proposals(link: Link) -> list[str]:
    """Do the same for this clone's proposals, after `redact`. Return the names of those carried over.

    A closed proposal that builds on the old history is dropped, with a backup. Where each began is read
    from the backups, so a run that was cut short can be repeated.
    """
    repo = link.repo
    state = link.ours()
    if state is None:
        return []
    carried = []
    histories = [state, *reversed(repo.refs(f"{BACKUPS}/[0-9]*").values())]
    for prefix in (proposals.OPEN, *proposals.CLOSED.values()):
        for name, tip in proposals.named(repo, prefix).items():
            fork = merge_base(repo, tip, *histories)
            origin = next(
                (history for history in histories if fork and repo.is_ancestor(fork, history)), None
            )
            if fork is None or origin is None:
                continue
            is_open = prefix == proposals.OPEN and not proposals.is_merged(link.store, tip, origin)
            onto = state
            if origin == state:  # it does not build on the old history, so only a leak of its own matters
                if not is_open or _is_clean(link, tip, fork):
                    continue
                onto = fork
            new_tip = None
            if is_open:
                new_tip = _propose_again(link, name, tip, fork, onto)
                carried.append(name)
            updates = {f"{BACKUPS}/proposal-{tip[:12]}": (refs.ANY, tip), prefix + name: (tip, new_tip)}
            with proposals.lock(repo):
                proposals.move(repo, name, updates)
    return carried


def _propose_again(link: Link, name: str, tip: str, fork: str, onto: str) -> str:
    """What a proposal changed since `fork`, as one commit. In a clash it goes on proposing its own value."""
    base, proposed, shared = (link.store.snapshot(revision, keep=False) for revision in (fork, tip, onto))
    merged = merge.merge(base, shared, proposed)
    contents = {
        path: proposed.content(path) for path in changed_paths(shared, proposed) if path not in merged.files
    }
    contents.update(merged.contents())
    files: dict[str, File | None] = {}
    for path, content in contents.items():
        if content == shared.content(path):
            continue
        files[path] = None
        if content is not None:
            files[path] = File(content)
    trailers = {"Actor": proposals.sole_author(link.repo, tip, fork) or link.who().name, "Proposal": name}
    return _commit(link, shared, shared.redactor, files, f"proposal {name}", trailers)


def _commit(
    link: Link,
    onto: Snapshot,
    redactor: Redactor,
    files: dict[str, File | None],
    what: str,
    trailers: dict[str, str],
) -> str:
    """Commit the redacted files on `onto`. With nothing to commit, return `onto` itself."""
    cleaned = {path: file and _cleaned(redactor, path, file) for path, file in files.items()}
    changes = {path: file for path, file in cleaned.items() if file or object_at(onto, path)}
    if not changes:
        return str(onto.revision)
    trailers = {"Operation": "sync", **{key: redactor.redact(value) for key, value in trailers.items()}}
    message = commits.message(f"Carry over {what}, redacted", trailers, redactor.redact)
    return commits.write(onto, changes, message, link.who())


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
    since = theirs
    if restarted:
        since = remote.seen(link.repo).revision
    if not since:
        return link.store.snapshot(None)
    return merge.common_base(link.store, ours, since, link.who())


def _cleaned(redactor: Redactor, path: str, file: File) -> File | None:
    """The file without its private text, or None if the file is private as a whole."""
    if redactor.scanner.scan_path(path):
        return None
    content = file.content
    record = codec.decode(path, content)
    if not redactor.findings(content, record):
        return File(content)
    if record is None or isinstance(record, Document | Unreadable):
        return File(redactor.redact(content.decode(errors="replace")).encode())
    # The fields go first, so that the file still parses. Whatever is left is in its comments.
    redacted = redactor.cleaned(record, content)
    content = restate(Version(path, content, record), replace(redacted, leaks=()))
    if redactor.findings(content):
        content = redactor.redact(content.decode()).encode()
    if isinstance(codec.decode(path, content), Unreadable):
        return File(codec.encode(redacted))
    return File(content)
