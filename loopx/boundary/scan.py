"""One scan: reads the sources it is given, applies the exceptions and collects the findings."""

from __future__ import annotations

import os
import re

from loopx.boundary import sources
from loopx.boundary.edits import CleanVersions, new_matches, occurrences
from loopx.boundary.engine import STATE, Scanner, fingerprint
from loopx.boundary.objects import Objects
from loopx.boundary.policy import MARKER, Policy
from loopx.boundary.terms import load_terms
from loopx.errors import Unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Sequence

    from loopx.boundary import lfs
    from loopx.boundary.edits import Occurrence
    from loopx.boundary.engine import Match
    from loopx.boundary.sources import Change, Commit

MESSAGE = "(commit message)"
TAG_MESSAGE = "(tag message)"
REF_NAME = "(ref name)"
COMMITS_WORTH_A_PROCESS = 100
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
    """Whether a commit or tree holds LoopX state. This goes by its content, not by the name of its ref.

    An empty `revision` means the index.
    """
    found = objects.get(f"{revision}:loopx.yaml")
    keys = (rb"(?m)^(\xef\xbb\xbf)?format *:", rb"(?m)^project[_-]id *:")
    return found is not None and all(re.search(key, found[2]) for key in keys)


class Scan:
    """One scan. Call a method for each source, then read `findings` and the counts.

    `objects` is None outside a repository.
    `allowed_in_state` gives the state branch's exceptions; it is called only if state has a finding.
    """

    def __init__(
        self,
        objects: Objects | None,
        policy: Policy | None = None,
        allowed_in_state: Callable[[], Collection[str]] = frozenset,
    ) -> None:
        self._objects = objects
        repo = None
        if objects:
            repo = objects.repo
        self.policy = policy or Policy.load(repo)
        self.scanner = Scanner(load_terms(repo), self.policy.private)
        self._allowed_in_state = allowed_in_state
        self._state_exceptions: Collection[str] | None = None
        self._occurrences: dict[str, list[Occurrence]] = {}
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
        """Scan a message or a name. Its findings give `label` as their path."""
        data = os.fsencode(text)
        matches = self.scanner.scan(data)
        if matches:
            state = (staged or commit is not None) and is_state(self.objects, commit or "")
            self._report(matches, label, data, commit, state)

    def tree(self) -> None:
        """Scan the tracked files in the work tree. One that is missing from it is read from the index."""
        repo = self.objects.repo
        if repo.root == repo.git_dir:
            self.changes([sources.between(self.objects, None, "HEAD")])
            return
        state = is_state(self.objects, "")
        for path, blob in self.objects.tracked().items():
            if state or not self.policy.skips(path):
                data = sources.read_file(os.path.join(repo.root, path), path)
                if data is None and blob:
                    [data] = self.objects.contents([(blob, path)])
                self._scan_file(path, data or b"", state)

    def paths(self, paths: Iterable[str], follow: bool = True) -> None:
        """Scan files and folders. In a folder of the work tree, what git ignores is left out."""
        files: dict[str, bool] = {}  # whether each was named, and so is followed if it is a link
        for path in paths:
            if not os.path.lexists(path) or (follow and not os.path.exists(path)):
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
                data = sources.read_file(path, label, named)
                if data is not None:
                    self._scan_file(label, data, state=False)

    def revisions(self, *revisions: str) -> None:
        """Scan the commits that `git rev-list` gives for these arguments."""
        self.commits(self.objects.commit_ids("--reverse", *revisions))

    def history(self) -> None:
        """Scan everything that a ref reaches, except the stash and LoopX's private refs."""
        from loopx import forks

        ids = self.objects.commit_ids("--reverse", "--exclude=refs/stash", "--exclude=refs/loopx/*", "--all")

        def scan_apart(part: Sequence[str]) -> tuple[list[Finding], int, int, int]:
            with Objects(self.objects.repo) as objects:
                other = Scan(objects, self.policy, self._allowed_in_state)
                other._clean = CleanVersions()
                if part[:1] == ids[:1]:
                    other.progress = self.progress
                other.commits(part)
            return other.findings, other.file_count, other.byte_count, other.excused_count

        self.commit_count += len(ids)
        for findings, files, size, excused in forks.in_slices(scan_apart, ids, COMMITS_WORTH_A_PROCESS):
            self.findings += findings
            self.file_count += files
            self.byte_count += size
            self.excused_count += excused
        for oid, kind in self.objects.ref_targets().items():
            if kind != "commit":
                self.peel(oid)

    def peel(self, oid: str) -> str | None:
        """Scan a tag, tree or blob. Returns the id of what its tags lead to, or None if that is missing."""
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
            self._scan_file(f"(blob {oid[:12]})", content, state=False)
        return oid

    def commits(self, ids: Sequence[str]) -> None:
        for batch in sources.commits(self.objects, ids):
            self.progress(f"Scanning commits: {self.commit_count * 100 // len(ids)}%")
            self.commit_count += len(batch)
            self.changes(batch)

    def changes(self, commits: Sequence[Commit]) -> None:
        """Scan what each commit adds. A finding that a file already had is not reported again."""
        work = []
        for commit in commits:
            work.append((commit, [change for change in self._unskipped(commit) if not change.deleted]))
        wanted = [(change.blob, change.path) for _, changes in work for change in changes if change.blob]
        contents = self.objects.contents(wanted)
        for commit, changes in work:
            self.text(MESSAGE, commit.message, commit.id)
            for change in changes:
                data = b""
                if change.blob:
                    data = self._changed_content(commit, change, next(contents))
                self._scan_change(commit, change, data)
        # Running the generator to its end lets its git process be used again.
        next(contents, None)

    def _scan_change(self, commit: Commit, change: Change, data: bytes) -> None:
        matches = self._scan_content(change.path, data)
        if change.blob:
            current = occurrences(matches, data)
            self._occurrences[change.blob] = current
            if matches:
                matches = new_matches(matches, current, self._earlier_occurrences(commit, change))
        if change.added:
            matches = self.scanner.scan_path(change.path) + matches
        if matches:
            state = is_state(self.objects, commit.id or "")
            self._report(matches, change.path, data, commit.id, state)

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
        """The commit's changes, without those that the policy skips. Its globs do not apply to state."""
        kept = [change for change in commit.changes if not self.policy.skips(change.path)]
        if len(kept) < len(commit.changes) and is_state(self.objects, commit.id or ""):
            return commit.changes
        return kept

    def _earlier_occurrences(self, commit: Commit, change: Change) -> list[Occurrence]:
        """The findings in a file's earlier versions. A new file may be any of the deleted ones, renamed."""
        origins = [change]
        if change.added:
            origins = [other for other in self._unskipped(commit) if other.deleted]
        blobs = [(blob, origin.path) for origin in origins for blob in origin.before]
        unread = [pair for pair in blobs if pair[0] not in self._occurrences]
        for stored, (blob, path) in zip(self.objects.contents(unread), unread, strict=True):
            # An earlier version that was never downloaded excuses nothing.
            data = self._content(path, stored) or b""
            self._occurrences[blob] = occurrences(self.scanner.scan(data), data)
        return [found for blob, _ in blobs for found in self._occurrences[blob]]

    def _scan_file(self, path: str, stored: bytes, state: bool) -> None:
        data = self._content(path, stored)
        if data is None:
            self._refuse_missing(path, None)
            data = stored
        matches = self.scanner.scan_path(path) + self._scan_content(path, data)
        if matches:
            self._report(matches, path, data, None, state)

    def _scan_content(self, path: str, data: bytes) -> list[Match]:
        """The findings in a file's content, which is added to the counts."""
        self.file_count += 1
        self.byte_count += len(data)
        if self._clean is None:
            return self.scanner.scan(data)
        part = self._clean.edited(path, data)
        seen_before = self.scanner.secret_manifests_seen
        matches = self.scanner.scan(part)
        # A Secret's values can be any distance from its `kind`, so such a file is always read whole.
        has_secret_manifest = self.scanner.secret_manifests_seen > seen_before
        if not matches and not has_secret_manifest:
            self._clean.keep(path, data)
        elif len(part) < len(data):
            # Line numbers and offsets must be those of the whole file.
            matches = self.scanner.scan(data)
        return matches

    def _report(self, matches: list[Match], path: str, data: bytes, commit: str | None, state: bool) -> None:
        """Add the matches to the findings, except those that are harmless or allowed."""
        from loopx.boundary.harmless import is_harmless

        key_path = _fingerprint_path(path, state)
        marked: set[int] = set()
        if not state:
            marked = _marked_lines(data)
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
                or self.policy.allows(match, key_path)
                or (key.startswith("state-") and key in (self._state_exceptions or ()))
            ):
                self.excused_count += 1
            else:
                self.findings.append(Finding(match, shown, commit, key))


def _fingerprint_path(path: str, state: bool) -> str:
    if state:
        return STATE
    # A file of code that happens to be called "state" must not borrow the state branch's exceptions.
    if path == STATE:
        return f"./{path}"
    return path


def _marked_lines(data: bytes) -> set[int]:
    """The numbers of the lines that hold the inline exception marker."""
    lines, line, counted = set(), 1, 0
    for found in re.finditer(MARKER, data):
        line += data.count(b"\n", counted, found.start())
        counted = found.start()
        lines.add(line)
    return lines
