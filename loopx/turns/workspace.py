"""The folder that an agent works in, and turning what is in it into commits."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from loopx import git, local, shell
from loopx.errors import Refused
from loopx.git import Repo, neutral_env, read_text
from loopx.model.record import digest
from loopx.model.values import clip
from loopx.store import work
from loopx.store.commits import DURABLE, failure

SETUP_SECONDS = 30 * 60
NO_HOOKS = ("-c", "core.hooksPath=/dev/null")
LITTER = "__pycache__"  # what running the tests leaves, even in a project that does not ignore it


class Opened(NamedTuple):
    base: str  # the commit that the work is measured from
    tree: str  # the files as the host finds them
    conflicts: list[str]


class Workspace:
    """The user's own checkout, for `--in-place`. Its HEAD and index are never touched."""

    def __init__(self, repo: Repo, folder: str | None = None) -> None:
        self.repo = repo
        self.folder = folder or repo.root

    def git(self, *args: str, index: str | None = None, stdin: bytes = b"", worst: int = 0) -> str:
        """`worst` is the highest exit code that is no failure."""
        env = {**neutral_env(), **({"GIT_INDEX_FILE": index} if index else {})}
        done = git.run(*NO_HOOKS, *self.settings(), *args, cwd=self.folder, env=env, stdin=stdin, check=False)
        if not 0 <= done.returncode <= worst:
            raise failure(f"work in {self.folder}", done.stderr)
        return os.fsdecode(done.stdout).rstrip("\n")

    def settings(self) -> tuple[str, ...]:
        return ()

    def open(self, tip: str, kept: str | None) -> Opened:
        """Make ready for a turn that goes on from `kept`, which is already in the checkout's files."""
        now = work.scaffold(self.repo, tree := self.snapshot(), "HEAD")
        if kept is None:
            return Opened(now, tree, [])
        before = work.merge(self.repo, now, f"{kept}^", base=kept)
        return Opened(
            work.scaffold(self.repo, f"{kept}^" if before.conflicts else before.tree, "HEAD"), tree, []
        )

    def lacks(self, tip: str) -> bool:
        """Whether the work branch has changes that the files here do not."""
        tree = self.snapshot()
        merged = work.merge(self.repo, work.scaffold(self.repo, tree, "HEAD"), tip)
        return merged.tree != tree and not merged.conflicts

    def snapshot(self) -> str:
        """The tree of every file that git does not ignore and can store: a nested repository may be none."""
        with self._index() as index:
            paths = (".", f":(exclude,glob)**/{LITTER}/**")
            self.git(*DURABLE, "add", "-A", "--ignore-errors", "--", *paths, index=index, worst=1)
            return self.git(*DURABLE, "write-tree", index=index)

    def without(self, tree: str, base: str, paths: Sequence[str]) -> str:
        """`tree`, with these paths as they are in `base`."""
        names = b"".join(os.fsencode(path) + b"\0" for path in paths)
        with self._index() as index:
            self.git("read-tree", tree, index=index)
            listed = ("--pathspec-from-file=-", "--pathspec-file-nul")
            self.git("--literal-pathspecs", "reset", "-q", base, *listed, index=index, stdin=names)
            return self.git(*DURABLE, "write-tree", index=index)

    @contextmanager
    def _index(self) -> Iterator[str]:
        """A copy, which keeps what git knows of unchanged files."""
        with tempfile.TemporaryDirectory() as scratch:
            with suppress(FileNotFoundError):
                shutil.copy2(os.path.join(self.git_dir, "index"), scratch)
            yield os.path.join(scratch, "index")

    @property
    def git_dir(self) -> str:
        return self.repo.git_dir


class Worktree(Workspace):
    """An agent's own, on a detached HEAD. It lies outside `.git`, where hosts refuse to write."""

    def __init__(self, repo: Repo, goal_id: str, name: str, setup: str | None) -> None:
        project = os.path.basename(repo.common_dir.removesuffix("/.git"))
        clone = f"{project}-{digest(repo.common_dir, local.clone_id(repo), size=8)}"
        super().__init__(repo, os.path.realpath(local.user_path("worktrees", clone, goal_id, name)))
        self.setup = setup

    @property
    def git_dir(self) -> str:
        link = read_text(os.path.join(self.folder, ".git")) or ""
        return os.path.join(self.folder, link.removeprefix("gitdir: "))

    @property
    def intact(self) -> bool:
        return os.path.exists(os.path.join(self.git_dir, "loopx-ready"))

    def settings(self) -> tuple[str, ...]:
        made = os.path.join(self.git_dir, "loopx-excludes")
        return ("-c", f"core.excludesFile={made}") if os.path.exists(made) else ()

    def ensure(self, tip: str) -> None:
        """Create it, and run the set-up command, unless that has been done."""
        if not self.intact:
            shutil.rmtree(self.folder, ignore_errors=True)
            with local.Lock(local.clone_path(self.repo, "turns", "worktrees.lock")):
                self.repo.git(*NO_HOOKS, "worktree", "add", "-q", "-f", "-f", "--detach", self.folder, tip)
            local.write(os.path.join(self.git_dir, "loopx-ready"), "")
        marker = os.path.join(self.git_dir, "loopx-ready")
        if self.setup and read_text(marker) != digest(self.setup):
            self.show(tip)
            self._set_up(self.setup)
            local.write(marker, digest(self.setup))

    def open(self, tip: str, kept: str | None) -> Opened:
        self.show(tip)
        if kept is None:
            return Opened(tip, str(self.repo.resolve(f"{tip}^{{tree}}")), [])
        merged = work.merge(self.repo, tip, kept, base=f"{kept}^")
        self.git("read-tree", "--reset", "-u", merged.tree)
        return Opened(tip, *merged)

    @property
    def branch(self) -> str:
        """The ref of a branch that the host checked out, if it did."""
        return self.git("symbolic-ref", "-q", "HEAD", worst=1)

    def detach(self, commit: str) -> None:
        self.git("update-ref", "--no-deref", "HEAD", commit)

    def show(self, commit: str) -> None:
        """Make the files exactly this commit's. What git ignores stays, so that builds keep their caches."""
        with suppress(FileNotFoundError):  # only a killed host or driver can have left it
            os.remove(os.path.join(self.git_dir, "index.lock"))
        self.git("checkout", "-q", "-f", "--no-recurse-submodules", "--detach", commit)
        # Python trusts bytecode by its source's size and time in seconds, which two commits can share.
        self.git("clean", "-q", "-f", "-f", "-d", "-e", f"!{LITTER}/", "-e", "!*.pyc")

    def _set_up(self, command: str) -> None:
        ran = shell.run(command, self.folder, SETUP_SECONDS, {"LOOPX_CHECKOUT": self.repo.root})
        if ran.exit_code != 0:
            message = f"The set-up command `{clip(command)}` failed. Its output ended:\n{ran.output}"
            raise Refused("setup_failed", message, "Nothing was spent. Fix it and run again.")
        # What it made is neither the agent's work nor to be cleaned away.
        made = self.git("ls-files", "-z", "--others", "--directory", "--exclude-standard").split("\0")[:-1]
        usual = os.path.join(
            os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore"
        )
        ignored = read_text(self.git("config", "--path", "--default", usual, "core.excludesFile")) or ""
        patterns = ("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in made)
        local.write(os.path.join(self.git_dir, "loopx-excludes"), "\n".join([ignored, *patterns, ""]))
