"""One scan: reads the sources it is given, applies the exceptions and collects the findings."""

from __future__ import annotations

import os
import re

from loopx.boundary import sources
from loopx.boundary.edits import CleanVersions, brought, marks
from loopx.boundary.engine import STATE, Scanner, fingerprint
from loopx.boundary.policy import MARKER, Policy
from loopx.boundary.terms import load_terms
from loopx.errors import Unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Sequence

    from loopx.boundary import lfs
    from loopx.boundary.edits import Mark
    from loopx.boundary.engine import Match
    from loopx.boundary.objects import Objects
    from loopx.boundary.sources import Change, Commit

MESSAGE = "(commit message)"
TAG_MESSAGE = "(tag message)"
REF_NAME = "(ref name)"
_LARGEST_LFS_POINTER = 1024
_COMPRESSED = (b"\x1f\x8b\x08", b"BZh", b"\xfd7zXZ\0", b"PK\3\4")  # how gzip, bzip2, xz and zip start


class Finding:
    """A match and where it is. Every field is safe to show."""

    __slots__ = ("category", "commit", "excerpt", "fingerprint", "line", "path", "rule")

    def __init__(self, match: Match, path: str, commit: str | None, key: str) -> None:
        self.rule = match.rule
        self.category = match.category
        self.path = path
        self.line = match.line or None
        self.commit = commit
        self.fingerprint = key
        self.excerpt = match.excerpt


def is_state(objects: Objects, revision: str) -> bool:
    """Whether a commit or tree holds LoopX state. Its content tells, whatever ref it is under.

    The empty revision is the index.
    """
    found = objects.get(f"{revision}:loopx.yaml")
    keys = (rb"(?m)^(\xef\xbb\xbf)?format *:", rb"(?m)^project[_-]id *:")
    return found is not None and all(re.search(key, found[2]) for key in keys)


class Scan:
    """Feed it sources, then read `findings` and the counts. `objects` is None outside a repository.

    `allowed_in_state` gives the state branch's exceptions; it is called only if state has a finding.
    """

    def __init__(
        self,
        objects: Objects | None,
        policy: Policy | None = None,
        allowed_in_state: Callable[[], Collection[str]] = frozenset,
    ) -> None:
        self._objects = objects
        repo = objects.repo if objects else None
        self.policy = policy or Policy.load(repo)
        self.scanner = Scanner(load_terms(repo), self.policy.private)
        self._allowed_in_state = allowed_in_state
        self._state_exceptions: Collection[str] | None = None
        self._marks: dict[str, list[Mark]] = {}
        self._clean: CleanVersions | None = None
        self._lfs: lfs.Store | None = None
        self.requires_lfs_content = True
        self.progress: Callable[[str], None] = lambda _: None
        self.findings: list[Finding] = []
        self.file_count = self.byte_count = self.commit_count = self.excused_count = 0

    @property
    def objects(self) -> Objects:
        assert self._objects
        return self._objects

    def text(self, label: str, text: str, commit: str | None = None, staged: bool = False) -> None:
        """A message or name, which `label` stands for in place of a path."""
        data = os.fsencode(text)
        if matches := self.scanner.scan(data):
            state = (staged or commit is not None) and is_state(self.objects, commit or "")
            self._report(matches, label, data, commit, state)

    def tree(self) -> None:
        """The tracked files as they are in the work tree; those absent from it, as git has them."""
        repo = self.objects.repo
        if repo.root == repo.git_dir:
            return self.changes([sources.between(self.objects, None, "HEAD")])
        state = is_state(self.objects, "")
        for path, blob in sources.tracked(self.objects).items():
            if state or not self.policy.skips(path):
                data = sources.read_file(os.path.join(repo.root, path), path)
                if data is None and blob:
                    [data] = self.objects.contents([(blob, path)])
                self._file(path, data or b"", state)
        return None

    def paths(self, paths: Iterable[str], follow: bool = True) -> None:
        """Files and folders. In a folder of the work tree, what git ignores is left out."""
        files: dict[str, bool] = {}  # whether each was named, and so is followed if it is a link
        for path in paths:
            if not (os.path.exists(path) if follow else os.path.lexists(path)):
                shown = self.scanner.redact(path)
                raise Unavailable("no_such_path", f"{shown} does not exist.", "Check the path and try again.")
            if follow and os.path.isdir(path):
                files = {**dict.fromkeys(sources.files_under(self._objects, path), False), **files}
            else:
                files[path] = follow
        seen = set()
        for path, named in files.items():
            label = sources.in_repo(self._objects, path) or os.path.normpath(path)
            if label not in seen and not self.policy.skips(label):
                seen.add(label)
                if (data := sources.read_file(path, label, named)) is not None:
                    self._file(label, data, state=False)

    def revisions(self, *revisions: str) -> None:
        """The commits that `git rev-list` gives for these arguments."""
        self.commits(self.objects.git("rev-list", "--reverse", *revisions, "--").split())

    def history(self) -> None:
        """Everything that a ref reaches, but for the stash and LoopX's private refs."""
        self._clean = CleanVersions()
        self.revisions("--exclude=refs/stash", "--exclude=refs/loopx/*", "--all")
        for row in self.objects.git("for-each-ref", "--format=%(objecttype) %(objectname)").splitlines():
            if not row.startswith("commit"):
                self.peel(row.split()[1])

    def peel(self, oid: str) -> str | None:
        """Scan what a ref can name besides commits: tags, a tree, a blob. Returns the end of the chain."""
        found = self.objects.get(oid)
        if found is None:
            return None
        _, kind, content = found
        if kind == "tag":
            header, _, message = os.fsdecode(content).partition("\n\n")
            self.text(TAG_MESSAGE, message)
            return self.peel(header.split()[1])
        if kind == "tree":
            self.changes([sources.between(self.objects, None, oid)])
        elif kind == "blob":
            self._file(f"(blob {oid[:12]})", content, state=False)
        return oid

    def commits(self, ids: Sequence[str]) -> None:
        for batch in sources.commits(self.objects, ids):
            self.progress(f"Scanning commit {self.commit_count + 1:,} of {len(ids):,}")
            self.commit_count += len(batch)
            self.changes(batch)

    def changes(self, commits: Sequence[Commit]) -> None:
        """Report what each commit brings in: a finding that the file already had is not its doing."""
        work = [(commit, [c for c in self._unskipped(commit) if not c.deleted]) for commit in commits]
        contents = self.objects.contents([(c.blob, c.path) for _, kept in work for c in kept if c.blob])
        for commit, kept in work:
            self.text(MESSAGE, commit.message, commit.id)
            for change in kept:
                data = b""
                if change.blob:
                    data = self._changed_content(commit, change, next(contents))
                matches = self._count(change.path, data)
                if change.blob:
                    self._marks[change.blob] = marks(matches, data)
                    if matches:
                        matches = brought(matches, self._marks[change.blob], self._earlier(commit, change))
                if change.added:
                    matches = self.scanner.scan_path(change.path) + matches
                if matches:
                    state = is_state(self.objects, commit.id or "")
                    self._report(matches, change.path, data, commit.id, state)
        next(contents, None)

    def _changed_content(self, commit: Commit, change: Change, stored: bytes) -> bytes:
        content = self._content(change.path, stored)
        if content is not None:
            return content
        # A file that was only renamed publishes no new content.
        if not any(change.blob in other.before for other in commit.changes):
            self._refuse_missing(change.path, commit.id)
        return stored

    def _content(self, path: str, stored: bytes) -> bytes | None:
        """What a reader of the file gets: fetched from Git LFS and unpacked. None if LFS lacks it here."""
        content: bytes | None = stored
        if len(stored) < _LARGEST_LFS_POINTER and b"oid sha256:" in stored and self._objects:
            from loopx.boundary import lfs

            self._lfs = self._lfs or lfs.Store(self._objects)
            content = self._lfs.content(path, stored)
        if content and content.startswith(_COMPRESSED):
            from loopx.boundary import archives

            return archives.unpack(path, content)
        return content

    def _refuse_missing(self, path: str, commit: str | None) -> None:
        """Fail the scan if the path's pointer stands for real LFS content."""
        from loopx.boundary import lfs

        assert self._lfs
        is_outside = os.path.isabs(path) or path.startswith("../")
        if self.requires_lfs_content and not is_outside and self._lfs.tracks(path, commit):
            raise lfs.NotDownloaded(path)

    def _unskipped(self, commit: Commit) -> list[Change]:
        """The policy's globs are about code, so they never hide state."""
        kept = [change for change in commit.changes if not self.policy.skips(change.path)]
        hides = len(kept) < len(commit.changes)
        return commit.changes if hides and is_state(self.objects, commit.id or "") else kept

    def _earlier(self, commit: Commit, change: Change) -> list[Mark]:
        """The findings in a file's earlier versions. A new file may be any of the deleted ones, renamed."""
        origins = [c for c in self._unskipped(commit) if c.deleted] if change.added else [change]
        blobs = [(blob, origin.path) for origin in origins for blob in origin.before]
        unread = [pair for pair in blobs if pair[0] not in self._marks]
        for stored, (blob, path) in zip(self.objects.contents(unread), unread, strict=True):
            # An earlier version that was never downloaded excuses nothing.
            data = self._content(path, stored) or b""
            self._marks[blob] = marks(self.scanner.scan(data), data)
        return [mark for blob, _ in blobs for mark in self._marks[blob]]

    def _file(self, path: str, stored: bytes, state: bool) -> None:
        data = self._content(path, stored)
        if data is None:
            self._refuse_missing(path, None)
            data = stored
        if matches := self.scanner.scan_path(path) + self._count(path, data):
            self._report(matches, path, data, None, state)

    def _count(self, path: str, data: bytes) -> list[Match]:
        self.file_count += 1
        self.byte_count += len(data)
        if self._clean is None:
            return self.scanner.scan(data)
        part = self._clean.edited(path, data)
        matches = self.scanner.scan(part)
        if matches and len(part) < len(data):
            matches = self.scanner.scan(data)
        if not matches:
            self._clean.keep(path, data)
        return matches

    def _report(self, matches: list[Match], path: str, data: bytes, commit: str | None, state: bool) -> None:
        from loopx.boundary.harmless import is_harmless

        # A file of code that happens to be called "state" must not borrow the state branch's exceptions.
        key_path = STATE if state else f"./{path}" if path == STATE else path
        marked = set() if state else _marked_lines(data)
        shown = self.scanner.redact(os.fsencode(path).decode(errors="replace"))
        if state and self._state_exceptions is None:
            self._state_exceptions = self._allowed_in_state()
        for match in matches:
            if state and match.category == "private_file":
                continue
            # A match on line 0 is in the file's name, so its offsets do not index the data.
            in_name = match.line == 0 and match.category != "private_file"
            if not state and not in_name and is_harmless(match, path, data):
                continue
            key = fingerprint(match, key_path)
            if (
                (match.line in marked and match.category != "private_term")
                or self.policy.excuses(match, key_path)
                or (key.startswith("state-") and key in (self._state_exceptions or ()))
            ):
                self.excused_count += 1
            else:
                self.findings.append(Finding(match, shown, commit, key))


def _marked_lines(data: bytes) -> set[int]:
    lines, line, counted = set(), 1, 0
    for found in re.finditer(MARKER, data):
        line += data.count(b"\n", counted, found.start())
        counted = found.start()
        lines.add(line)
    return lines
