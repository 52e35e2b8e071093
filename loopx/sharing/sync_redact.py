"""`sync --redact`: the unpushed work as one clean commit on the remote's tip, without its history."""

from dataclasses import replace
from datetime import UTC, datetime

from loopx.errors import Refused, Unavailable
from loopx.kernel.tree import changed_paths, object_at
from loopx.model import times
from loopx.model.record import Document, Unreadable
from loopx.sharing import merge, proposals, remote
from loopx.sharing.link import Link
from loopx.sharing.merge_text import Version, restate
from loopx.store import codec, commits
from loopx.store.branch import Branch
from loopx.store.commits import DURABLE, File
from loopx.store.redactor import Redactor
from loopx.store.snapshot import Snapshot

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
        merged = merge.merge(_base(link, ours, theirs, restarted), mine, shared, acknowledged=mine)
        clean = _commit(
            link, shared, mine.redactor, merged.files, "unpushed writes", {"Actor": link.who().name}
        )
        link.require_clean(clean, theirs)
        now = datetime.now(UTC)
        backup = f"{BACKUPS}/{now:%Y%m%d-%H%M%S}-{ours[:7]}"
        link.repo.git(*DURABLE, "update-ref", backup, ours)
        if not branch.swap(store.tip().branch, clean):
            raise Unavailable("busy", "The branch moved while it was being redacted.", "Run this again.")
        remote.remember(link.repo, remote.Seen(theirs, times.stamp(now)))
    return backup


def redact_proposals(link: Link) -> list[str]:
    """The same for this clone's proposals, once the state is done. Returns the names of those carried over.

    Where each began is read from the backups, so a run that was cut short can be repeated.
    """
    repo, state, carried = link.repo, link.ours(), []
    if state is None:
        return []
    histories = [state, *reversed(repo.refs(f"{BACKUPS}/[0-9]*").values())]
    for prefix in (proposals.OPEN, *proposals.CLOSED.values()):
        for name, tip in proposals.named(repo, prefix).items():
            fork = repo.run("merge-base", tip, *histories, check=False).stdout.decode().strip()
            home = next((each for each in histories if fork and repo.is_ancestor(fork, each)), None)
            is_open = home and prefix == proposals.OPEN and not proposals.is_merged(link.store, tip, home)
            if home is None or (home == state and (not is_open or _is_clean(link, tip, fork))):
                continue
            orders = [f"update {BACKUPS}/proposal-{tip[:12]} {tip}", f"delete {prefix}{name} {tip}"]
            if is_open:
                clean = _proposed_again(link, name, tip, fork, fork if home == state else state)
                orders[1] = f"update {prefix}{name} {clean} {tip}"
                carried.append(name)
            with proposals.lock(repo):
                proposals.move(repo, name, orders)
    return carried


def _proposed_again(link: Link, name: str, tip: str, fork: str, onto: str) -> str:
    """What a proposal changed since `fork`, as one commit. In a clash it goes on proposing its own value."""
    base, mine, shared = (link.store.snapshot(each, keep=False) for each in (fork, tip, onto))
    merged = merge.merge(base, shared, mine)
    contents = {path: mine.content(path) for path in changed_paths(shared, mine) if path not in merged.files}
    contents |= {path: file and file.content for path, file in merged.files.items()}
    clashes = {each.path for each in merged.conflicts}
    files = {
        path: None if content is None else File(content)
        for path, content in contents.items()
        if path not in clashes and content != shared.content(path)
    }
    actor = proposals.sole_author(link.repo, tip, fork) or link.who().name
    return _commit(
        link, shared, shared.redactor, files, f"proposal {name}", {"Actor": actor, "Proposal": name}
    )


def _commit(
    link: Link,
    onto: Snapshot,
    redactor: Redactor,
    files: dict[str, File | None],
    what: str,
    said: dict[str, str],
) -> str:
    files = {path: file and _cleaned(redactor, path, file) for path, file in files.items()}
    files = {path: file for path, file in files.items() if file or object_at(onto, path)}
    trailers = {"Operation": "sync", **{key: redactor.redact(value) for key, value in said.items()}}
    text = commits.message(f"Carry over {what}, redacted", trailers, redactor.redact)
    return commits.write(onto, files, text, link.who()) if files else str(onto.revision)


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


def _cleaned(redactor: Redactor, path: str, file: File) -> File | None:
    """By field first, so that the file still parses, and then its comments. A private file is left out."""
    if redactor.scanner.scan_path(path):
        return None
    content, record = file.content, codec.decode(path, file.content)
    if not redactor.findings(content, record):
        return File(content)
    if record and not isinstance(record, Document | Unreadable):
        shown = redactor.cleaned(record, content)
        content = restate(Version(path, content, record), replace(shown, leaks=()))
        if redactor.findings(content):
            content = redactor.redact(content.decode()).encode()
        return File(codec.encode(shown) if isinstance(codec.decode(path, content), Unreadable) else content)
    return File(redactor.redact(content.decode(errors="replace")).encode())
