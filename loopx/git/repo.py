"""Finding a repository, looking up its refs and running the git program in it.

Every hook and command imports this module, so it imports nothing heavy.
"""

from __future__ import annotations

import os
import sys
from itertools import takewhile

from loopx.errors import Refused, Unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from subprocess import CompletedProcess

STATE_BRANCH = "loopx/state"
STATE_REF = f"refs/heads/{STATE_BRANCH}"
_WILDCARDS = frozenset("*?[\\")

# Git sets these for hooks. They would point a child at the wrong work tree or index.
REPO_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX")
# Left to itself, git does not sync loose objects or refs. The second setting is for git before 2.36,
# and the third for macOS, where git would otherwise leave the data in the drive's cache.
DURABLE = (
    *("-c", "core.fsync=objects,derived-metadata,reference"),
    *("-c", "core.fsyncObjectFiles=true"),
    *("-c", "core.fsyncMethod=fsync"),
)


def neutral_env() -> dict[str, str]:
    """The environment, without the variables that tie git to one checkout."""
    return {name: value for name, value in os.environ.items() if name not in REPO_VARIABLES}


def run(
    *args: str,
    cwd: str | None = None,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    check: bool = True,
) -> CompletedProcess[bytes]:
    """Run git. `env` replaces the environment. With `check`, a failure raises `Unavailable`."""
    import subprocess

    try:
        process = subprocess.run(["git", *args], cwd=cwd, input=stdin, env=env, capture_output=True)
    except FileNotFoundError as error:
        raise Unavailable("git_failed", f"Could not run git: {error}.", "Put git on PATH.") from None
    if check and process.returncode:
        reason = process.stderr.decode(errors="replace").strip()
        raise Unavailable("git_failed", f"git {args[0]} failed: {reason}", "Fix that and try again.")
    return process


def write_failure(action: str, stderr: bytes) -> Unavailable:
    """The error for a git command that could not write, such as one that was to "store the commit"."""
    lines = stderr.decode(errors="replace").splitlines()
    # Newer versions of git warn about the oldest of the `DURABLE` settings.
    reason = " ".join(line for line in lines if line and "fsyncObjectFiles" not in line)
    hint = "Nothing was written. Fix that (a full disk or a read-only .git, say) and try again."
    return Unavailable("git_failed", f"Git could not {action}: {reason}", hint)


def read_text(path: str) -> str | None:
    """The stripped text of a small file, or None if there is no such file."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).strip()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def address(url: str) -> str:
    """The place that a remote's URL names, without any user name or password."""
    import re

    return re.sub(r"(?<=://)[^/]*@", "", url.removeprefix("file://").rstrip("/"))


def sync_to_disk(path: str) -> None:
    """Flush a file or a folder, if it exists."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return
    try:
        flush_descriptor(descriptor)
    finally:
        os.close(descriptor)


def flush_descriptor(descriptor: int) -> None:
    """Like `os.fsync`, which on macOS leaves the data in the drive's cache."""
    if sys.platform == "darwin":
        import fcntl
        from contextlib import suppress

        with suppress(OSError):  # some file systems, such as SMB, lack it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


class Repo:
    """Where a repository's parts are. Threads may share one.

    `root` is the work tree, or the git dir of a bare repository. `git_dir` belongs to this work tree,
    and `common_dir` is shared by all work trees of the clone.
    """

    def __init__(self, root: str, git_dir: str) -> None:
        self.root = root
        self.git_dir = git_dir
        self.common_dir = git_dir
        common_dir = read_text(os.path.join(git_dir, "commondir"))
        if common_dir:
            self.common_dir = os.path.realpath(os.path.join(git_dir, common_dir))
        self.reftable = os.path.isdir(os.path.join(self.common_dir, "reftable"))

    @classmethod
    def find(cls, start: str | None = None) -> Repo | None:
        """The repository that holds `start`, which defaults to the working folder."""
        folder = os.path.realpath(start or ".")
        if not os.path.isdir(folder):
            raise Refused("no_such_folder", f"{start} is not a folder.", "Check the path and try again.")
        if start is None and os.environ.get("GIT_DIR"):
            git_dir = os.path.realpath(os.environ["GIT_DIR"])
            work_tree = run("rev-parse", "--show-toplevel", check=False).stdout
            return cls(os.fsdecode(work_tree).strip() or git_dir, git_dir)
        ceilings = os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
        while True:
            dot_git = os.path.join(folder, ".git")
            link = read_text(dot_git)
            if link:
                dot_git = os.path.realpath(os.path.join(folder, link.removeprefix("gitdir: ")))
            if os.path.exists(os.path.join(dot_git, "HEAD")):
                return cls(folder, dot_git)._check_owner()
            if all(os.path.exists(os.path.join(folder, part)) for part in ("HEAD", "objects", "refs")):
                return cls(folder, folder)._check_owner()
            parent = os.path.dirname(folder)
            if parent == folder or parent in ceilings:
                return None
            folder = parent

    @classmethod
    def require(cls, start: str | None = None) -> Repo:
        """Like `find`, but raises if there is no repository."""
        repo = cls.find(start)
        if repo is None:
            raise Refused(
                "not_a_repository",
                "This folder is not inside a git repository.",
                "Run `git init` first, or name a repository with --project DIR.",
            )
        return repo

    def _check_owner(self) -> Repo:
        """Another user's repository is opened only if git's `safe.directory` allows it."""
        if os.stat(self.git_dir).st_uid != os.geteuid():
            self.git("rev-parse", "--git-dir")
        return self

    def require_sha1(self) -> None:
        """Refuse a repository whose object ids libgit2 cannot read."""
        settings = read_text(os.path.join(self.common_dir, "config")) or ""
        if "sha256" in settings.lower() and self.git("rev-parse", "--show-object-format") != "sha1":
            raise Refused(
                "unsupported_repository",
                "This repository uses SHA-256 object ids, which libgit2 cannot read.",
                "Use loopx in a SHA-1 repository, which is git's default.",
            )

    @property
    def main_checkout(self) -> str:
        """The folder that stands for the whole clone. Linked work trees come and go, so it is never one."""
        if self.git_dir == self.common_dir:
            return self.root
        return self.common_dir.removesuffix("/.git")

    @property
    def is_shallow(self) -> bool:
        return os.path.exists(os.path.join(self.common_dir, "shallow"))

    def git(self, *args: str, stdin: bytes = b"") -> str:
        """Run git on this repository and return what it printed."""
        return os.fsdecode(self.run(*args, stdin=stdin).stdout).rstrip("\n")

    def run(self, *args: str, stdin: bytes = b"", check: bool = True) -> CompletedProcess[bytes]:
        """Run git on this repository and return the finished process."""
        return run(*args, cwd=self.root, stdin=stdin, env=self.env(), check=check)

    def env(self) -> dict[str, str]:
        """An environment in which git, started in `root`, finds this repository and no other."""
        env = neutral_env()
        if self.root != self.git_dir and not os.path.exists(os.path.join(self.root, ".git")):
            env["GIT_DIR"] = self.git_dir
        return env

    def ref(self, name: str) -> str | None:
        """The object id of a full ref name that all work trees share.

        This starts no process, unless the ref is symbolic or the refs are in a reftable.
        """
        if self.reftable:
            return self.resolve(name)
        loose = read_text(os.path.join(self.common_dir, name))
        if loose is None:
            return self._packed_ref(name)
        if len(loose) == 40:
            return loose
        return self.resolve(name)

    def _packed_ref(self, name: str) -> str | None:
        packed = f"\n{read_text(os.path.join(self.common_dir, 'packed-refs'))}\n"
        end = packed.find(f" {name}\n")
        if end < 0:
            return None
        start = packed.rfind("\n", 0, end) + 1
        return packed[start:end]

    def refs(self, pattern: str) -> dict[str, str]:
        """Every ref that matches a `git for-each-ref` pattern, with its object id."""
        if not self._may_have_refs(pattern):
            return {}
        lines = self.git("for-each-ref", "--format=%(refname) %(objectname)", pattern).splitlines()
        return dict(line.split(" ") for line in lines)

    def _may_have_refs(self, pattern: str) -> bool:
        """False if git's files show that no shared ref matches, which spares most lookups a process."""
        if self.reftable:
            return True
        start = "/".join(takewhile(_WILDCARDS.isdisjoint, pattern.split("/")))
        # Packing adds a ref to `packed-refs` before it removes the loose file, so this order misses none.
        if os.path.lexists(os.path.join(self.common_dir, start)):
            return True
        return f" {start}" in (read_text(os.path.join(self.common_dir, "packed-refs")) or "")

    def resolve(self, name: str) -> str | None:
        """The object id that any revision names, if it names one."""
        process = self.run("rev-parse", "-q", "--verify", "--end-of-options", name, check=False)
        return process.stdout.decode().strip() or None

    def tracks(self, path: str) -> bool:
        """Whether a file is in this work tree's index."""
        return bool(self.git("--literal-pathspecs", "ls-files", "--", path))

    def git_version(self) -> str:
        """What `git --version` prints."""
        return self.git("--version")

    def is_ancestor(self, old: str, new: str) -> bool:
        """Ask the git program. `history.is_ancestor` also knows when no process is needed."""
        return old == new or not self.run("merge-base", "--is-ancestor", old, new, check=False).returncode
