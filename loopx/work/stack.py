"""Putting waiting changes on the work branch's tip: first as trees to validate, then as commits to land."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from loopx.git import Repo, commits, history, merges
from loopx.git.commits import Identity
from loopx.git.merges import Merged
from loopx.model.submission import Submission
from loopx.work.evidence import EARLIER_WORK, Candidate, Change


class Patch(NamedTuple):
    """A change's files: the difference from `base` to `commit`. With no commit, nothing changes."""

    commit: str | None
    base: str | None
    message: str
    merges: str | None = None  # a commit that becomes the second parent
    built_on: tuple[str, ...] = ()  # the keys of changes that were still waiting when it was written on them


def patch_of(repo: Repo, work: str | None) -> Patch:
    """The patch in a turn's commit. One that resolves a merge has what it merges as its second parent."""
    if work is None:
        return Patch(None, None, "")
    commit = history.commit(repo, work)
    base, *merged = commit.parents
    return Patch(work, base, commit.message, next(iter(merged), None))


def with_queued_work(repo: Repo, tip: str, queued: Sequence[Submission]) -> tuple[str, list[str]]:
    """A commit with these submissions on the tip, and the turns whose work it holds."""
    tree = history.tree_of(repo, tip)
    turn_ids = []
    for submission in queued:
        patch = patch_of(repo, submission.commit)
        if patch.commit is None or patch.merges:
            continue
        merged = merges.merge(repo, tree, patch.commit, base=patch.base)
        if not merged.conflicts and merged.tree != tree:
            tree = merged.tree
            turn_ids.append(submission.turn_id)
    if not turn_ids:
        return tip, []
    return commits.create(
        repo, tree, "Your earlier work, which is being validated\n", [tip], commits.NOBODY
    ), turn_ids


class Stack:
    """Candidates on `tip`. The merges are remembered by tree, so most still hold after a landing."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self.tip = ""
        self.tip_tree = ""
        self.patches: dict[str, Patch] = {}
        self.rewrites: dict[str, str] = {}  # what validators, such as a formatter, made of a tree
        self._merged: dict[tuple[str, Patch], Merged] = {}

    def move_to(self, tip: str, patches: Mapping[str, Patch]) -> None:
        if tip != self.tip:
            self.tip = tip
            self.tip_tree = history.tree_of(self.repo, tip)
        self.patches = dict(patches)
        in_use = set(patches.values())
        self._merged = {key: merged for key, merged in self._merged.items() if key[1] in in_use}
        if not patches:
            self.rewrites.clear()

    def base(self, commands: tuple[str, ...]) -> Candidate:
        return Candidate((), self.tip_tree, commands)

    def chain(self, changes: Sequence[Change]) -> list[Candidate]:
        candidates = []
        tree = self.tip_tree
        keys: tuple[str, ...] = ()
        commands: tuple[str, ...] = ()
        for change in changes:
            if not self._waiting_below(change.key).issubset(keys):
                continue
            merged = self._apply(tree, change.key)
            if merged.conflicts:
                continue
            tree = merged.tree
            keys += (change.key,)
            commands = tuple(dict.fromkeys(commands + change.commands))
            candidates.append(Candidate(keys, self.rewrites.get(tree, tree), commands))
        return candidates

    def alone(self, change: Change) -> Candidate | None:
        merged = self._apply(self.tip_tree, change.key)
        if merged.conflicts:
            return None
        tree = self.rewrites.get(merged.tree, merged.tree)
        return Candidate((change.key,), tree, change.commands, bool(self._waiting_below(change.key)))

    def as_written(self, change: Change) -> Candidate | None:
        patch = self.patches[change.key]
        if not (patch.built_on and patch.commit):
            return None
        tree = history.tree_of(self.repo, patch.commit)
        return Candidate((EARLIER_WORK, change.key), self.rewrites.get(tree, tree), change.commands)

    def conflicts(self, key: str) -> list[str]:
        """The files in which a change conflicts with the tip itself, once what it was built on has left."""
        if self._waiting_below(key):
            return []
        return self._apply(self.tip_tree, key).conflicts

    def _waiting_below(self, key: str) -> set[str]:
        """A change does not land ahead of these, since it may need them."""
        return self.patches.keys() & self.patches[key].built_on

    def commit_all(self, candidate: Candidate, who: Identity) -> dict[str, str | None]:
        """A commit for each of the candidate's changes, in order. One that adds nothing gets None."""
        made: dict[str, str | None] = {}
        parent = self.tip
        parent_tree = self.tip_tree
        for key in candidate.keys:
            tree = self._apply(parent_tree, key).tree
            if key == candidate.keys[-1]:
                tree = candidate.tree  # with what the validators rewrote
            made[key] = self._commit(self.patches[key], tree, parent, parent_tree, who)
            parent = made[key] or parent
            parent_tree = tree
        return made

    def _commit(self, patch: Patch, tree: str, parent: str, parent_tree: str, who: Identity) -> str | None:
        repo = self.repo
        merging = patch.merges
        if merging is None or history.is_ancestor(repo, merging, parent):
            if tree == parent_tree:
                return None
            return commits.create(repo, tree, patch.message, [parent], who)
        if history.is_ancestor(repo, parent, merging) and history.tree_of(repo, merging) == tree:
            return merging
        return commits.create(repo, tree, patch.message, [parent, merging], who)

    def _apply(self, tree: str, key: str) -> Merged:
        patch = self.patches[key]
        if patch.commit is None:
            return Merged(tree, [])
        if (tree, patch) not in self._merged:
            self._merged[tree, patch] = merges.merge(self.repo, tree, patch.commit, base=patch.base)
        return self._merged[tree, patch]
