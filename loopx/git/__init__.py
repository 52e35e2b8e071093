"""Finding a repository, reading its refs and running the git program.

Hooks and warm reads go through here, so this module imports nothing heavy.
"""

from __future__ import annotations

import os

from loopx.errors import Refused, Unavailable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from subprocess import CompletedProcess

STATE_BRANCH = "loopx/state"
STATE_REF = f"refs/heads/{STATE_BRANCH}"

# Git sets these for hooks. They would point a child at the wrong work tree or index.
REPO_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX")


def neutral_env() -> dict[str, str]:
    """The environment, less what ties git to one particular checkout."""
    return {name: value for name, value in os.environ.items() if name not in REPO_VARIABLES}


def run(
    *args: str,
    cwd: str | None = None,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    check: bool = True,
) -> CompletedProcess[bytes]:
    """Run git. `env` replaces the environment; with `check`, a failure is exit 4 with git's words."""
    import subprocess

    try:
        done = subprocess.run(["git", *args], cwd=cwd, input=stdin, env=env, capture_output=True)
    except FileNotFoundError as error:
        raise Unavailable("git_failed", f"Could not run git: {error}.", "Put git on PATH.") from None
    if check and done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise Unavailable("git_failed", f"git {args[0]} failed: {said}", "Fix that and try again.")
    return done


def read_text(path: str) -> str | None:
    """One of git's small files, or None if there is no such file."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).strip()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


class Repo:
    """Where a repository's parts are. `root` is the work tree, or the git dir of a bare one."""

    def __init__(self, root: str, git_dir: str) -> None:
        self.root = root
        self.git_dir = git_dir
        common = read_text(os.path.join(git_dir, "commondir"))
        self.common_dir = os.path.realpath(os.path.join(git_dir, common)) if common else git_dir
        self.reftable = os.path.isdir(os.path.join(self.common_dir, "reftable"))

    @classmethod
    def find(cls, start: str | None = None) -> Repo | None:
        """The repository that holds `start` (default: the working folder)."""
        folder = os.path.realpath(start or ".")
        if not os.path.isdir(folder):
            raise Refused("no_such_folder", f"{start} is not a folder.", "Check the path and try again.")
        if start is None and (git_dir := os.environ.get("GIT_DIR")):
            top = run("rev-parse", "--show-toplevel", check=False).stdout
            return cls(os.fsdecode(top).strip() or os.path.realpath(git_dir), os.path.realpath(git_dir))
        ceilings = os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
        while True:
            dot_git = os.path.join(folder, ".git")
            if link := read_text(dot_git):
                dot_git = os.path.realpath(os.path.join(folder, link.removeprefix("gitdir: ")))
            if os.path.exists(os.path.join(dot_git, "HEAD")):
                return cls(folder, dot_git)._owned()
            if all(os.path.exists(os.path.join(folder, part)) for part in ("HEAD", "objects", "refs")):
                return cls(folder, folder)._owned()
            parent = os.path.dirname(folder)
            if parent == folder or parent in ceilings:
                return None
            folder = parent

    @classmethod
    def require(cls, start: str | None = None) -> Repo:
        if repo := cls.find(start):
            return repo
        raise Refused(
            "not_a_repository",
            "This folder is not inside a git repository.",
            "Run `git init` first, or name a repository with --project DIR.",
        )

    def _owned(self) -> Repo:
        """Another user's repository is opened only if git's `safe.directory` allows it."""
        if os.stat(self.git_dir).st_uid != os.geteuid():
            self.git("rev-parse", "--git-dir")
        return self

    def git(self, *args: str, stdin: bytes = b"") -> str:
        """Run git on this repository and return what it printed."""
        return os.fsdecode(self.run(*args, stdin=stdin).stdout).rstrip("\n")

    def run(self, *args: str, stdin: bytes = b"", check: bool = True) -> CompletedProcess[bytes]:
        return run(*args, cwd=self.root, stdin=stdin, env=self.env(), check=check)

    def env(self) -> dict[str, str]:
        """An environment in which git, started in `root`, finds this repository and no other."""
        env = neutral_env()
        if self.root != self.git_dir and not os.path.exists(os.path.join(self.root, ".git")):
            env["GIT_DIR"] = self.git_dir
        return env

    def ref(self, name: str) -> str | None:
        """The object id of a shared, full ref name. Starts no process unless refs are in a reftable."""
        if not self.reftable:
            loose = read_text(os.path.join(self.common_dir, name))
            if loose is None:
                packed = f"\n{read_text(os.path.join(self.common_dir, 'packed-refs'))}\n"
                end = packed.find(f" {name}\n")
                return packed[packed.rfind("\n", 0, end) + 1 : end] if end >= 0 else None
            if len(loose) == 40:
                return loose
        return self.resolve(name)

    def resolve(self, name: str) -> str | None:
        """The object id that any revision names, if it names one."""
        found = self.run("rev-parse", "-q", "--verify", "--end-of-options", name, check=False)
        return found.stdout.decode().strip() or None

    def is_ancestor(self, old: str, new: str) -> bool:
        return old == new or not self.run("merge-base", "--is-ancestor", old, new, check=False).returncode

    def refs(self, pattern: str) -> dict[str, str]:
        """Every ref that matches a `git for-each-ref` pattern, with its object id."""
        lines = self.git("for-each-ref", "--format=%(refname) %(objectname)", pattern).splitlines()
        return dict(line.split(" ") for line in lines)
