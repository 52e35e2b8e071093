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
from loopx.store.commits import DURABLE, failure
from loopx.turns import extras
from loopx.work import branch as work

SETUP_SECONDS = 30 * 60
NO_HOOKS = ("-c", "core.hooksPath=/dev/null")
LITTER = "__pycache__"  # what running the tests leaves, even in a project that does not ignore it
NOT_LITTER = (".", f":(exclude,glob)**/{LITTER}/**")
GITLINK = re.compile(r"160000 \w+ \d\t(.*)", re.DOTALL)
LISTED = ("--pathspec-from-file=-", "--pathspec-file-nul")
UNTRACKED = ("--others", "--directory", "--exclude-standard")
CLEAN = ("clean", "-q", "-f", "-f", "-d")
EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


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

    def paths(self, command: str, *args: str, index: str | None = None) -> list[str]:
        return self.git(command, "-z", *args, index=index).split("\0")[:-1]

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
        """The tree of every file that git does not ignore and can store."""
        with self._index() as index:
            opened: set[str] = set()
            while nested := {*self._nested(index)} - opened:
                opened |= nested
                # Git takes a folder for an ordinary one once the index has a file in it.
                rows = ((f"0 {'0' * 40}\t{at}", f"100644 {EMPTY_BLOB}\t{at}/.loopx-none") for at in nested)
                entries = [entry for row in rows for entry in row]
                self.git("update-index", "-z", "--index-info", index=index, stdin=_names(entries))
            self.git(*DURABLE, "add", "-A", "--ignore-errors", "--", *NOT_LITTER, index=index, worst=1)
            if edited := self._edited_extras():
                self.git(
                    "--literal-pathspecs", *DURABLE, "add", "-f", *LISTED, index=index, stdin=_names(edited)
                )
            return self.git(*DURABLE, "write-tree", index=index)

    def refreshed(self, tree: str) -> str:
        """`tree`, with its files as they are here now, and no new ones."""
        with self._index() as index:
            self.git("read-tree", "--reset", tree, index=index)
            self.git(*DURABLE, "add", "-u", index=index)
            return self.git(*DURABLE, "write-tree", index=index)

    def submodules(self) -> list[str]:
        if not os.path.isfile(os.path.join(self.folder, ".gitmodules")):
            return []
        found = self.git("config", "-z", "-f", ".gitmodules", "--get-regexp", r"\.path$", worst=128)
        return [entry.partition("\n")[2] for entry in found.split("\0")[:-1]]

    def ignored(self) -> list[str]:
        """The ignored files that no tool seems to have made."""
        entries = self.paths("ls-files", "--ignored", *UNTRACKED)
        return [path for path, kind in extras.walk(self.folder, entries, extras.BUILT) if kind == "file"]

    def strays(self) -> list[str]:
        return self.ignored()

    def _edited_extras(self) -> list[str]:
        return []

    def _nested(self, index: str) -> list[str]:
        """Repositories in this one, of which git would store only a pointer that nobody could follow."""
        rows = self.paths("ls-files", "--stage", "--others", "--exclude-standard", index=index)
        links = [link[1] for row in rows if (link := GITLINK.match(row))]
        links += [row[:-1] for row in rows if row.endswith("/")]
        declared = self.submodules() if links else []
        return [
            path
            for path in links
            if os.path.isdir(full := os.path.join(self.folder, path))
            and not os.path.islink(full)
            and os.listdir(full)
            and not (path in declared and self._published(path))
        ]

    def _published(self, submodule: str) -> bool:
        """Whether all that it holds is the commit that HEAD names, or one that its remote has."""
        if not os.path.exists(os.path.join(self.folder, submodule, ".git")):
            return False
        if self.git("-C", submodule, "--no-optional-locks", "status", "--porcelain", "-uall", *NOT_LITTER):
            return False
        head = self.git("-C", submodule, "rev-parse", "-q", "--verify", "HEAD", worst=1)
        if not head or head == self.git("rev-parse", "-q", "--verify", f"HEAD:{submodule}", worst=1):
            return bool(head)
        return not self.git("-C", submodule, "rev-list", "-1", head, "--not", "--remotes")

    def without(self, tree: str, base: str, paths: Sequence[str]) -> str:
        """`tree`, with these paths as they are in `base`."""
        with self._index() as index:
            self.git("read-tree", tree, index=index)
            self.git("--literal-pathspecs", "reset", "-q", base, *LISTED, index=index, stdin=_names(paths))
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
        self.extras = extras.Extras(self.folder)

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
            for folder in (self.folder, self.extras.home):
                shutil.rmtree(folder, ignore_errors=True)
            with local.Lock(local.clone_path(self.repo, "turns", "worktrees.lock")):
                self.repo.git(*NO_HOOKS, "worktree", "add", "-q", "-f", "-f", "--detach", self.folder, tip)
            local.write(os.path.join(self.git_dir, "loopx-ready"), "")
        marker = os.path.join(self.git_dir, "loopx-ready")
        if self.setup and read_text(marker) != digest(self.setup):
            self.show(tip)
            self._set_up(self.setup)
            local.write(marker, digest(self.setup))

    def open(self, tip: str, kept: str | None) -> Opened:
        merged = kept and work.merge(self.repo, tip, kept, base=f"{kept}^")
        self.show(tip, merged.tree if merged else None)
        return Opened(tip, *merged) if merged else Opened(tip, str(self.repo.resolve(f"{tip}^{{tree}}")), [])

    @property
    def branch(self) -> str:
        """The ref of a branch that the host checked out, if it did."""
        return self.git("symbolic-ref", "-q", "HEAD", worst=1)

    def detach(self, commit: str) -> None:
        self.git("update-ref", "--no-deref", "HEAD", commit)

    def show(self, commit: str, tree: str | None = None) -> None:
        """Make the files exactly the commit's, or the tree's. What git ignores stays, caches included."""
        with suppress(FileNotFoundError):  # only a killed host or driver can have left it
            os.remove(os.path.join(self.git_dir, "index.lock"))
        self.extras.bring_back()
        self.git("checkout", "-q", "-f", "--no-recurse-submodules", "--detach", commit)
        if tree:
            self.git("read-tree", "--reset", "-u", tree)
        # Python trusts bytecode by its source's size and time in seconds, which two commits can share.
        self.git(*CLEAN, "-e", f"!{LITTER}/", "-e", "!*.pyc")
        self._reset_submodules()
        if altered := self.extras.altered():
            tracked = set(self.paths("ls-files"))
            self.extras.restore({path: kind for path, kind in altered.items() if path not in tracked})

    def strays(self) -> list[str]:
        return self.extras.strays(self.ignored())

    @contextmanager
    def showing_only(self, commit: str) -> Iterator[list[str]]:
        """For validators: the commit, with the strays that this yields out of sight."""
        self.ensure(commit)
        self.show(commit)
        self.extras.hide(strays := self.strays())
        try:
            yield strays
        finally:
            if self.intact:
                self.extras.accept(self.ignored())
                self.extras.bring_back()

    def _edited_extras(self) -> list[str]:
        files = (path for path, kind in self.extras.altered().items() if kind == "file")
        return [path for path in files if os.path.isfile(os.path.join(self.folder, path))]

    def _reset_submodules(self) -> None:
        if not (declared := self.submodules()):
            return
        rows = self.git("--literal-pathspecs", "ls-files", "-z", "--stage", "--", *declared).split("\0")
        changed = self.paths("diff", "--name-only", "--ignore-submodules=none")
        for path in (link[1] for row in rows if (link := GITLINK.match(row))):
            if not os.path.exists(os.path.join(full := os.path.join(self.folder, path), ".git")):
                shutil.rmtree(full, ignore_errors=True)
                os.makedirs(full, exist_ok=True)
            elif path in changed:
                self.git("submodule", "-q", "update", "--force", "--checkout", "--recursive", "--", path)
                self.git("-C", path, *CLEAN)

    def _set_up(self, command: str) -> None:
        ran = shell.run(command, self.folder, SETUP_SECONDS, {"LOOPX_CHECKOUT": self.repo.root})
        if ran.exit_code != 0:
            message = f"The set-up command `{clip(command)}` failed. Its output ended:\n{ran.output}"
            raise Refused("setup_failed", message, "Nothing was spent. Fix it and run again.")
        # What it made is neither the agent's work nor to be cleaned away.
        with suppress(FileNotFoundError):
            os.remove(excludes := os.path.join(self.git_dir, "loopx-excludes"))
        made = self.extras.remember_set_up(self.paths("ls-files", *UNTRACKED))
        usual = os.path.join(
            os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore"
        )
        ignored = read_text(self.git("config", "--path", "--default", usual, "core.excludesFile")) or ""
        local.write(excludes, f"{ignored}\n{extras.patterns(made)}")
        self.extras.accept(self.ignored())
        for path in self.submodules():
            if os.path.exists(os.path.join(self.folder, path, ".git")):
                inner = Workspace(self.repo, os.path.join(self.folder, path))
                own = inner.git("rev-parse", "--path-format=absolute", "--git-path", "info/exclude")
                local.write(
                    own, f"{read_text(own) or ''}\n{extras.patterns(inner.paths('ls-files', *UNTRACKED))}"
                )


def _names(paths: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
