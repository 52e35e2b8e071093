"""What a fresh checkout lacks: the files that `.worktreeinclude` lists, and what the set-up command makes."""

import hashlib
import json
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import lru_cache

from loopx import local, shell
from loopx.errors import Refused
from loopx.git import Repo, read_text
from loopx.git.borrowing import delete
from loopx.git.checkouts import Checkout, is_bytecode, matching_files, own_checkout
from loopx.model.record import digest
from loopx.model.values import clip

INCLUDE_FILE = ".worktreeinclude"
MOST_INCLUDED = 5_000
SETUP_SECONDS = 30 * 60
RETRY_PAUSES = (1, 4)  # seconds before each new try after a network failure
MOST_LISTED_IN_FOLDER = 200  # a new folder with more files is recorded as a whole

MANIFESTS = """
    *.lock *.lockb *.lockfile *-lock.json *-lock.yaml *.lock.json .gitmodules .tool-versions mise.toml
    pyproject.toml setup.py setup.cfg Pipfile *requirements*.txt *requirements*.in requirements/*.txt
    constraints*.txt pylock*.toml uv.toml pixi.toml environment.y*ml .python-version
    package.json npm-shrinkwrap.json pnpm-workspace.yaml .npmrc .yarnrc* .nvmrc deno.json*
    Cargo.toml rust-toolchain* go.mod go.sum go.work Gemfile *.gemspec composer.json mix.exs pubspec.yaml
    pom.xml *.gradle *.gradle.kts libs.versions.toml build.sbt *.csproj *.fsproj Directory.Packages.props
    Package.swift Package.resolved Podfile conanfile.* vcpkg.json *.cabal stack.yaml
""".split()  # noqa: SIM905
PACKAGE_FOLDER = re.compile(r"node_modules|\.?venv|site-packages|[._].*cache_*|.*\.(egg|dist)-info")
PACKAGE_FOLDER_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
NETWORK_FAILURE = re.compile(
    r"could(n't| not) resolve (host|proxy)|temporary failure (in name resolution|resolving)|dns error"
    r"|name or service not known|no such host|network is unreachable|no route to host|socket hang up"
    r"|\b(ENOTFOUND|EAI_AGAIN|ECONNRESET|ECONNREFUSED|ETIMEDOUT|ENETUNREACH|EHOSTUNREACH)\b"
    r"|connection (timed out|reset|refused|aborted)|failed to (connect|establish a new connection)"
    r"|read timed out|i/o timeout|tls handshake timeout|spurious network error|error sending request"
    r"|bad gateway|service unavailable|gateway time-?out|too many requests|UnknownHostException",
    re.IGNORECASE,
)


class SetupError(Refused):
    """The set-up command failed. `status` is its exit code, or None if it ran out of time or was stopped."""

    def __init__(self, command: str, status: int | None, output: str, stopped: bool = False) -> None:
        self.command = command
        self.status = status  # `exit_code` is LoopX's own, as in every error
        self.output = output
        self.stopped = stopped
        self.network = bool(NETWORK_FAILURE.search(output))
        if self.network:
            hint = "That looks like a network failure. Check the connection and run again."
        else:
            hint = "Fix it and run again."
        message = f"The set-up command `{clip(command)}` failed. Its output ended:\n{output}"
        super().__init__("setup_failed", message, hint)


def fingerprint(repo: Repo, command: str | None, tree: str) -> str:
    """What the result of set-up depends on in a tree or commit, which must be given by its id."""
    if not command:
        return ""
    return _fingerprint(repo, command, tree)


@lru_cache(maxsize=64)
def _fingerprint(repo: Repo, command: str, tree: str) -> str:
    pathspecs = [f":(top,glob)**/{name}" for name in MANIFESTS]
    words = {os.path.normpath(word) for word in re.findall(r"[\w./-]+", command)}
    if "make" in words:
        words.add("Makefile")
    for word in sorted(words):
        if not word.startswith(("/", "..")) and word != ".":
            # A script that the command names. With a bracket in it, the pattern cannot match a whole folder.
            pathspecs.append(f":(top,glob){word[:-1]}[{word[-1]}]")
    return digest(command, matching_files(repo, tree, pathspecs))


def included_files(repo: Repo) -> list[str]:
    """The files of the user's checkout that git ignores and `.worktreeinclude` matches."""
    listing = os.path.join(repo.root, INCLUDE_FILE)
    patterns = read_text(listing)
    if not patterns:
        return []
    checkout = own_checkout(repo)
    searched = []
    for entry in checkout.paths("ls-files", "--others", "--ignored", "--exclude-standard", "--directory"):
        # Installed packages are slow to search, and have a `.env` of their own here and there.
        name = os.path.basename(entry.rstrip("/"))
        if name in patterns or not is_package_folder(os.path.join(repo.root, entry.rstrip("/"))):
            searched.append(f":(literal){entry}")
    found: set[str] = set()
    for start in range(0, len(searched), 500):
        batch = searched[start : start + 500]
        found.update(
            checkout.paths("ls-files", "--others", "--ignored", f"--exclude-from={listing}", "--", *batch)
        )
    if len(found) > MOST_INCLUDED:
        raise Refused(
            "too_large",
            f"{INCLUDE_FILE} matches {len(found):,} files, and at most {MOST_INCLUDED:,} are copied.",
            "List only local settings there, and have the set-up command install the rest.",
        )
    return sorted(path for path in found if os.path.isfile(os.path.join(repo.root, path)))


def _links_within(root: str, path: str, included: set[str]) -> bool:
    """Whether this is a relative link to another included file, as those in `node_modules/.bin` are."""
    full = os.path.join(root, path)
    if not os.path.islink(full):
        return False
    return os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(full))) in included


def included_digest(repo: Repo) -> str:
    """A hash of the included files' names and content."""
    hashes = {}
    for path in included_files(repo):
        with open(os.path.join(repo.root, path), "rb") as file:
            hashes[path] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(hashes)


@dataclass
class SetupRecord:
    """What was put in one folder besides its commit."""

    fingerprint: str | None = ""  # None until the command has succeeded
    made: list[str] = field(default_factory=list)  # by the command
    folders: list[str] = field(default_factory=list)  # those that it made and left empty
    stamps: dict[str, str] = field(default_factory=dict)  # of the made files that git does not ignore
    hashes: dict[str, str] = field(default_factory=dict)  # of the same files
    tracked: list[str] = field(default_factory=list)  # files of the command's that the commit had too
    included: dict[str, list[str]] = field(default_factory=dict)  # the stamps of each original and its copy
    before: list[str] | None = None  # while the command runs, the untracked paths that were there already

    @classmethod
    def load(cls, path: str) -> "SetupRecord | None":
        """None if the file is damaged."""
        try:
            return cls(**json.loads(read_text(path) or "{}"))
        except (ValueError, TypeError):
            return None

    @property
    def paths(self) -> list[str]:
        """The files and folders that are not cleaned away."""
        return [*self.made, *self.included]


class Setup:
    """Keeps one folder's set-up current. The caller holds the folder's lock."""

    def __init__(self, files: Checkout, record_file: str, list_untracked: Callable[[], list[str]]) -> None:
        self.files = files
        self.record_file = record_file
        self.record = SetupRecord.load(record_file) or SetupRecord()
        self._list_untracked = list_untracked

    def _save(self) -> None:
        local.write(self.record_file, json.dumps(asdict(self.record)))

    def _full(self, path: str) -> str:
        return os.path.join(self.files.folder, path)

    def _is_inside(self, path: str) -> bool:
        """Whether no symbolic link or file is in the way of this path."""
        parent = os.path.dirname(self._full(path))
        while not os.path.lexists(parent):
            parent = os.path.dirname(parent)
        return os.path.isdir(parent) and not self.files.is_beyond_link(path)

    def _remove(self, paths: Iterable[str]) -> None:
        unwanted = set(paths)
        for path in unwanted - self.files.tracked(unwanted):
            if self._is_inside(path):
                delete(self._full(path))

    def copy_included(self) -> None:
        """Copy the included files that are new or changed, here or in the user's checkout."""
        repo, known = self.files.repo, self.record.included
        wanted = set(included_files(repo))
        current = {}
        for path in wanted:
            stamps = [_stamp(os.path.realpath(os.path.join(repo.root, path))), _stamp(self._full(path))]
            if known.get(path) == stamps:
                current[path] = stamps
        self._remove(known.keys() - current.keys())
        stale = wanted - current.keys()
        for path in stale - self.files.tracked(stale):
            if self._is_inside(path):
                original, copy = os.path.join(repo.root, path), self._full(path)
                stamp = _stamp(os.path.realpath(original))
                delete(copy)
                os.makedirs(os.path.dirname(copy), exist_ok=True)
                shutil.copy(original, copy, follow_symlinks=not _links_within(repo.root, path, wanted))
                current[path] = [stamp, _stamp(copy)]
        if current != known:
            self.record.included = current
            self._save()

    def unlanded(self) -> list[str]:
        """The paths that are nobody's work. A made file is work once it is edited, unless git ignores it."""
        edited = set()
        for path, made_hash in self.record.hashes.items():
            full = self._full(path)
            if (
                self._is_inside(path)
                and _stamp(full) != self.record.stamps[path]
                and _hash(full) != made_hash
            ):
                edited.add(path)
        return [path for path in self.record.paths if path not in edited]

    def is_current(self, wanted: str) -> bool:
        """Whether set-up has run for this fingerprint, and what it made is still there."""
        record = self.record
        if record.fingerprint != wanted:
            return False
        if any(_stamp(self._full(path)) != stamp for path, stamp in record.stamps.items()):
            return False
        return all(os.path.lexists(self._full(path)) for path in (*record.made, *record.tracked))

    def undo(self) -> None:
        """Remove what the command made, so that no package of an earlier manifest stays installed."""
        made = self.record.made
        if self.record.before is not None:  # it failed, or was killed
            made = self._new_paths(self.record.before)
        self._remove(made)
        # A commit that lacks one of these needs the command to make it again.
        tracked = sorted(self.files.tracked([*made, *self.record.tracked]))
        self.record = SetupRecord(included=self.record.included, tracked=tracked)
        self._save()

    def run(self, command: str, wanted: str, env: Mapping[str, str], stop: threading.Event | None) -> None:
        """Run the command and record what it made."""
        record = self.record
        before = self._new_paths([])
        record.fingerprint, record.before = None, before
        self._save()
        _run_with_retries(command, self.files.folder, {**env, "LOOPX_CHECKOUT": self.files.repo.root}, stop)
        record.made = self._new_paths(before)
        record.folders = self._empty_folders()
        status = self.files.status()
        visible = set(status.untracked)
        rewritten = [path for path in status.changed if os.path.lexists(self._full(path))]
        record.tracked = sorted({*record.tracked, *rewritten})
        record.stamps = {path: _stamp(self._full(path)) for path in record.made if path in visible}
        record.hashes = {path: _hash(self._full(path)) for path in record.stamps}
        for path, stamps in record.included.items():
            stamps[1] = _stamp(self._full(path))  # the command may have added to the copy
        record.fingerprint, record.before = wanted, None
        self._save()

    def _empty_folders(self) -> list[str]:
        found = []
        for entry in self._list_untracked():
            for parent, folders, files in os.walk(self._full(entry)):
                if is_package_folder(parent.rstrip("/")) or is_bytecode(parent) or ".git" in folders:
                    folders.clear()
                elif not folders and not files:
                    found.append(os.path.relpath(parent, self.files.folder))
        return found

    def restore_empty_folders(self) -> None:
        """Cleaning removes them. To spare them would also spare whatever was put in them."""
        for path in self.record.folders:
            if self._is_inside(path) and not os.path.lexists(self._full(path)):
                os.makedirs(self._full(path))

    def _new_paths(self, before: Iterable[str]) -> list[str]:
        found: set[str] = set()
        for entry in self._list_untracked():
            found.update(self._expand(entry.rstrip("/")))
        return sorted(found - set(before) - self.record.included.keys())

    def _expand(self, path: str) -> list[str]:
        """An untracked path as its files, so that an agent's new file beside them can still land."""
        full = self._full(path)
        if is_bytecode(path) or path.endswith(".pyc"):
            return []
        if os.path.islink(full) or not os.path.isdir(full) or is_package_folder(full):
            return [path]
        if not os.access(full, os.R_OK | os.X_OK) or os.path.exists(os.path.join(full, ".git")):
            return [path]
        files = []
        for name in os.listdir(full):
            files += self._expand(f"{path}/{name}")
            if len(files) > MOST_LISTED_IN_FOLDER:
                return [path]
        return files


def _run_with_retries(
    command: str, folder: str, env: Mapping[str, str], stop: threading.Event | None
) -> None:
    stop = stop or threading.Event()
    for pause in (*RETRY_PAUSES, None):
        ran = shell.run(command, folder, SETUP_SECONDS, env, stop=stop)
        if ran.exit_code == 0:
            return
        error = SetupError(command, ran.exit_code, ran.output, ran.stopped)
        if pause is None or ran.exit_code is None or not error.network:
            raise error
        if stop.wait(pause):
            raise SetupError(command, None, ran.output, stopped=True)


def is_package_folder(path: str) -> bool:
    """Whether a tool fills this folder, with installed packages or a cache."""
    if not os.path.isdir(path):
        return False
    if PACKAGE_FOLDER.fullmatch(os.path.basename(path)):
        return True
    return any(os.path.exists(os.path.join(path, mark)) for mark in PACKAGE_FOLDER_MARKS)


def _hash(path: str) -> str:
    """Of a file's content or a link's target. Empty for anything else."""
    if os.path.islink(path):
        return digest(os.readlink(path))
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamp(path: str) -> str:
    """Changes whenever the file does. Empty if there is none."""
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    return f"{found.st_size} {found.st_mtime_ns} {found.st_mode}"
