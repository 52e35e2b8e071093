"""Where a turn's host works: the agent's own clone, or with `--in-place` the user's checkout."""

import os
import threading
from contextlib import suppress
from typing import NamedTuple, Protocol

from loopx import local
from loopx.errors import Refused
from loopx.git import Repo, commits, history, merges, refs
from loopx.git.merges import Merged
from loopx.turns.journal import Journal
from loopx.work import branch, following
from loopx.work.clone import Captured, Clone
from loopx.work.in_place import UserCheckout
from loopx.work.stack import patch_of


class Opened(NamedTuple):
    base: str  # the commit that the work is measured from
    tree: str  # the files as the host finds them
    conflicts: list[str]


class Workspace(Protocol):
    folder: str
    appendix_file: str  # for what does not fit in a brief: the host can read it, and it cannot land

    @property
    def env(self) -> dict[str, str]:
        """Variables for the commands that run there."""
        ...

    def prepare(self, tip: str, stop: threading.Event) -> None:
        """Do what can fail, before anything is reserved or spent."""
        ...

    def open(self, turn: Journal, stop: threading.Event) -> Opened:
        """Make the files ready for a turn on `turn.tip`, with any work that earlier turns kept."""
        ...

    def capture(self, turn: Journal) -> Captured: ...

    def ignored_files(self, since: float) -> list[str]:
        """The files that git ignores, and that a host may have written since then."""
        ...

    def close(self) -> None:
        """The turn is written back."""
        ...


def merge_to_resolve(repo: Repo, tip: str, other: str) -> Merged:
    """The files that a todo which merges `other` starts from."""
    return merges.merge(repo, tip, other, base=following.fork_point(repo, tip, other))


class OwnClone:
    def __init__(self, repo: Repo, goal_id: str, agent: str, setup: str | None) -> None:
        self.repo = repo
        self.clone = Clone(repo, goal_id, agent, setup)
        self.folder = self.clone.folder
        self.appendix_file = os.path.join(self.folder, ".git", "brief-appendix.md")

    @property
    def env(self) -> dict[str, str]:
        return dict(self.clone.env)

    def prepare(self, tip: str, stop: threading.Event) -> None:
        if self.clone.setup and not self.clone.is_set_up_for(tip):
            self.clone.open(tip, stop=stop)

    def open(self, turn: Journal, stop: threading.Event) -> Opened:
        files = Merged(history.tree_of(self.repo, turn.tip), [])
        if turn.resumed:
            files = merges.merge(
                self.repo, turn.tip, turn.resumed, base=patch_of(self.repo, turn.resumed).base
            )
        elif turn.merges:
            files = merge_to_resolve(self.repo, turn.tip, turn.merges)
        else:
            self.clone.open(turn.tip, stop=stop)
            return Opened(turn.tip, files.tree, [])
        self.clone.open(turn.tip, files.tree, stop=stop)
        return Opened(turn.tip, files.tree, files.conflicts)

    def capture(self, turn: Journal) -> Captured:
        return self.clone.capture(turn.tip)

    def ignored_files(self, since: float) -> list[str]:
        return self.clone.ignored_files(since)

    def close(self) -> None:
        pass


class InPlace:
    """The user's HEAD and index are never touched, and no file is put back."""

    def __init__(self, repo: Repo, goal_id: str, agent: str) -> None:
        self.repo = repo
        self.goal_id = goal_id
        self.checkout = UserCheckout(repo)
        self.folder = self.checkout.folder
        self.appendix_file = local.clone_path(repo, "appendices", goal_id, f"{agent}.md")
        # It keeps the files as they were before the turn from being pruned.
        self._before_ref = f"refs/loopx/in-place/{goal_id}/{agent}"

    @property
    def env(self) -> dict[str, str]:
        return {}

    def prepare(self, tip: str, stop: threading.Event) -> None:
        if not self.repo.ref(branch.ref(self.goal_id)):
            return
        tree = self.checkout.snapshot()
        merged = merges.merge(self.repo, self._on_head(tree), tip)
        if merged.tree != tree and not merged.conflicts:
            name = branch.name(self.goal_id)
            hint = f"Bring it in with `git merge {name}`, or leave out --in-place."
            raise Refused("checkout_behind", f"This checkout lacks work that has landed on {name}.", hint)

    def open(self, turn: Journal, stop: threading.Event) -> Opened:
        tree = self.checkout.snapshot()
        before = tree
        if turn.resumed:  # which is in the files already, so it is taken out to get the base
            kept_base = str(patch_of(self.repo, turn.resumed).base)
            undone = merges.merge(self.repo, tree, kept_base, base=turn.resumed)
            before = undone.tree
            if undone.conflicts:
                before = history.tree_of(self.repo, kept_base)
        base = self._on_head(before)
        refs.force(self.repo, self._before_ref, base)
        return Opened(base, tree, [])

    def capture(self, turn: Journal) -> Captured:
        tree = self.checkout.snapshot()
        return Captured(
            turn.base, tree, self.checkout.problems(history.changed_paths(self.repo, turn.base, tree))
        )

    def ignored_files(self, since: float) -> list[str]:
        return self.checkout.ignored_files(since)

    def close(self) -> None:
        refs.force(self.repo, self._before_ref, None)
        with suppress(FileNotFoundError):
            os.remove(self.appendix_file)

    def _on_head(self, tree: str) -> str:
        head = str(self.repo.resolve("HEAD"))
        return commits.create(self.repo, tree, "The checkout's files\n", [head], commits.NOBODY)
