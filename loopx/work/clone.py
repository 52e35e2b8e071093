"""A private clone of the user's repository, for one agent or for validators.

The `.git` in its folder is for whoever works there, and is written anew at each `open`. LoopX reads only its
HEAD and index. Files go in and out through the user's repository, with an index kept beside the folder.
"""

import os
import threading
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from loopx import local
from loopx.errors import Refused, Unavailable
from loopx.git import Repo, borrowing, history, read_text, refs
from loopx.git.agent_clone import PROJECT_FILE
from loopx.git.borrowing import delete
from loopx.git.checkouts import Checkout, flush_lfs_content, is_bytecode, is_within, repository_at
from loopx.model.record import digest
from loopx.work import environment, ignored, submodules
from loopx.work.problems import package_problems, submodule_problems
from loopx.work.setup import SETUP_SECONDS, Setup, SetupError, SetupRecord, fingerprint


class WorkspaceError(Refused):
    """What is in a clone cannot be taken as work. `code` is `workspace_removed` or `unrelated_history`."""


class Captured(NamedTuple):
    base: str  # the commit that the work is measured from
    tree: str
    problems: dict[str, str]  # why a path cannot land


def clones_folder(repo: Repo, goal_id: str) -> str:
    """The folder that holds all of a goal's clones."""
    project = os.path.basename(repo.common_dir.removesuffix("/.git"))
    project_key = f"{project}-{digest(repo.common_dir, local.clone_id(repo), size=8)}"
    return os.path.realpath(local.user_path("worktrees", project_key, goal_id))


class Clone:
    """Commits and trees are given by their full ids. The folder is outside the user's `.git`."""

    def __init__(self, repo: Repo, goal_id: str, name: str, setup: str | None) -> None:
        self.repo = repo
        self.setup = setup
        parent = clones_folder(repo, goal_id)
        self.folder = os.path.join(parent, name)
        self._private = os.path.join(parent, ".private", name)
        self._record_file = os.path.join(self._private, "setup.json")
        self._files = Checkout(repo, self.folder, os.path.join(self._private, "index"))
        self._pins = f"refs/loopx/clones/{digest(goal_id, name)}"

    @property
    def env(self) -> dict[str, str]:
        """Variables for any command that runs here.

        With them it finds the project's code in this folder, and `git config --global` stays in the clone.
        """
        global_config = os.path.join(self.folder, ".git", "global-config")
        return {**environment.for_folder(self.repo, self.folder), "GIT_CONFIG_GLOBAL": global_config}

    def open(self, commit: str, tree: str | None = None, *, stop: threading.Event | None = None) -> None:
        """Put HEAD at `commit` and make the files exactly its own, or those of `tree`. Ignored files stay.

        Raises `SetupError`.
        """
        with self._lock():
            self._pin(commit, tree or commit)
            if not self._is_intact():
                self._start_afresh()
            try:
                self._show(commit, tree or commit)
            except (Unavailable, OSError):
                self._start_afresh()
                self._show(commit, tree or commit)
            try:
                self._set_up(commit, tree or commit, stop)
            except SetupError as error:
                if tree is None or error.network or error.stopped:
                    raise
                # Kept work may have broken a manifest. The agent has to get in to repair it.
                self._show(commit, commit)
                self._set_up(commit, commit, stop)
                self._show(commit, tree)

    def capture(self, given: str) -> Captured:
        """Store the files in the user's repository. `given` is the commit that the clone was opened at."""
        with self._lock():
            own = repository_at(self.folder)
            if own is None or os.path.islink(self.folder):
                message = "The agent's clone was removed during the turn."
                raise WorkspaceError("workspace_removed", message, "The next turn gets a new one.")
            base = self._base(own, given)
            left_out = self._setup().unlanded() + _set_up_in_linked_worktree(own)
            with self._files.scratch() as files:
                if base != given or not os.path.exists(files.index):
                    files.reset_index(base)
                status = files.status(left_out)
                problems = package_problems(files, status.untracked)
                if problems:  # they are not even stored, since they can be a hundred thousand files
                    left_out += problems
                    status = files.status(left_out)
                tree = files.snapshot(status, left_out, self._force_added(own, base, left_out))
                declared = files.submodules()
                if declared:
                    problems |= submodule_problems(declared, history.changed_paths(self.repo, base, tree))
            flush_lfs_content(self.repo, base, tree)
            return Captured(base, tree, problems)

    def ignored_files(self, since: float) -> list[str]:
        """Those that a host may have written since then."""
        with self._lock():
            return ignored.written_files(self._files, self._setup().record.paths, since)

    def rewritten(self) -> str | None:
        """The opened tree with its files as they are now, and no new ones. None if none changed."""
        with self._lock():
            if not self._is_intact():
                return None
            modified = self._files.modified()
            if not modified:
                return None
            with self._files.scratch() as files:
                opened = files.write_tree()
                files.stage(modified)
                tree = files.write_tree()
            if tree == opened:
                return None
            return tree

    def is_changed(self) -> bool:
        """Whether any file that git does not ignore was changed, added or removed since `open`."""
        with self._lock():
            if not self._is_intact():
                return True
            status = self._files.status(self._setup().record.paths)
            return bool(status.changed or status.untracked)

    def is_set_up_for(self, commit: str) -> bool:
        """Whether set-up last ran with this commit's manifests."""
        return self._setup().record.fingerprint == fingerprint(self.repo, self.setup, commit)

    def remove(self) -> None:
        """Delete the clone, and the refs that kept its commit alive."""
        with self._lock():
            self._delete_files()
            refs.update(self.repo, {f"{self._pins}/{name}": (refs.ANY, None) for name in ("head", "files")})

    def _lock(self) -> local.Lock:
        return local.Lock(f"{self._private}.lock", patience=SETUP_SECONDS)

    def _setup(self) -> Setup:
        return Setup(self._files, self._record_file, lambda: submodules.untracked(self._files))

    @cached_property
    def _settings(self) -> list[tuple[str, str]]:
        return borrowing.settings_to_copy(self.repo)

    def _pin(self, commit: str, tree: str) -> None:
        """The clone borrows these objects, and no branch of the user's need hold them."""
        targets = {f"{self._pins}/head": commit, f"{self._pins}/files": tree}
        if not self.repo.reftable and all(self.repo.ref(ref) == oid for ref, oid in targets.items()):
            return
        for ref in targets:
            delete(os.path.join(self.repo.common_dir, f"{ref}.lock"))  # only a killed git can have left it
        refs.update(self.repo, {ref: (refs.ANY, oid) for ref, oid in targets.items()})

    def _is_intact(self) -> bool:
        if os.path.islink(self.folder) or not os.path.isdir(self.folder):
            return False
        return os.path.exists(self._files.index) and SetupRecord.load(self._record_file) is not None

    def _delete_files(self) -> None:
        delete(self._private)
        delete(self.folder)
        # Release 1 kept a linked worktree here, with a folder of its own beside it.
        borrowing.unregister_worktree(self.repo, self.folder)
        parent, name = os.path.split(self.folder)
        delete(os.path.join(parent, ".extras", name))

    def _start_afresh(self) -> None:
        self._delete_files()
        os.makedirs(self._private)
        os.makedirs(self.folder)

    def _show(self, commit: str, tree: str) -> None:
        setup = self._setup()
        delete(f"{self._files.index}.lock")
        self._files.check_out(tree)
        setup.copy_included()
        spared = setup.record.paths
        self._files.clean(spared)
        borrowing.write_git_dir(self._files, commit, self._settings, spared)
        borrowing.write_file(os.path.join(self.folder, ".git", PROJECT_FILE), f"{self.repo.root}\n")
        includes = [("include.path", path) for path in borrowing.global_config_files()]
        borrowing.write_file(self.env["GIT_CONFIG_GLOBAL"], borrowing.config_text(includes))
        submodules.check_out(self._files, spared)
        setup.restore_empty_folders()

    def _set_up(self, commit: str, tree: str, stop: threading.Event | None) -> None:
        setup = self._setup()
        wanted = fingerprint(self.repo, self.setup, tree)
        if setup.is_current(wanted):
            return
        setup.undo()
        if self.setup:
            setup.run(self.setup, wanted, self.env, stop)
        self._show(commit, tree)  # the command may have rewritten a tracked file, or git's settings

    def _base(self, own: Repo, given: str) -> str:
        head = borrowing.head_commit(own)
        base = head and borrowing.merge_base(self.repo, given, own, head)
        if not base:
            raise WorkspaceError(
                "unrelated_history",
                "The agent's clone was left on a history that shares no commit with the one it was given.",
                "Work on top of the commit that the turn starts at.",
            )
        return base

    def _force_added(self, own: Repo, base: str, left_out: list[str]) -> list[str]:
        """New files in the clone's own index, where `git add -f` puts those that git ignores."""
        index = os.path.join(own.git_dir, "index")
        with suppress(FileNotFoundError):
            if os.stat(index).st_mtime_ns == os.stat(self._files.index).st_mtime_ns:
                return []
        theirs = Checkout(self.repo, self.folder, index, os.path.join(own.common_dir, "objects"))
        try:
            added = theirs.paths("diff-index", "--cached", "--name-only", "--diff-filter=A", base)
        except Unavailable:  # the index is damaged, and the files still count
            return []
        unwanted = set(left_out)
        wanted = [path for path in added if not is_within(path, unwanted) and not is_bytecode(path)]
        return [path for path in wanted if os.path.isfile(os.path.join(self.folder, path))]


def _set_up_in_linked_worktree(own: Repo) -> list[str]:
    """What set-up made in a worktree of release 1, whose turn was cut short by an upgrade."""
    patterns = read_text(os.path.join(own.git_dir, "loopx-excludes")) or ""
    return [line[1:].replace("\\", "") for line in patterns.splitlines() if line.startswith("/")]
