"""Reading a goal's work branch: where it is, what it holds, and how trees merge. Nothing moves a ref."""

import os
from contextlib import suppress
from typing import NamedTuple

from loopx import git
from loopx.errors import Unavailable
from loopx.git import STATE_BRANCH, Repo

SQUASH_CANDIDATES = 20
TODO_TRAILER = "%(trailers:key=Loopx-Todo,valueonly,separator=%x20)"
# For commits that only give git something to merge, and that no ref ever names.
_NOBODY = {f"GIT_{role}_{part}": "loopx" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


def branch(goal_id: str) -> str:
    return f"loopx-work/{goal_id}"


def ref(goal_id: str) -> str:
    return f"refs/heads/{branch(goal_id)}"


def trail(goal_id: str) -> str:
    """The folder of `last`, and of the final tips of the branch's earlier lives."""
    return f"refs/loopx/landed/{goal_id}/"


def last(goal_id: str) -> str:
    """The ref that follows the branch, so that its tip outlives a deletion."""
    return f"{trail(goal_id)}last"


def kept(goal_id: str, todo_id: str | None) -> str:
    """The ref of a todo's unfinished work, as one commit. It stays in this clone."""
    return f"refs/loopx/kept/{goal_id}/{todo_id}"


def unlanded(repo: Repo, goal_id: str, todo_id: str) -> str | None:
    """A todo's kept work, unless the user has taken it into what later work builds on."""
    if not (commit := repo.ref(kept(goal_id, todo_id))) or not (onto := base(repo, goal_id)):
        return commit
    with suppress(Unavailable):  # merging writes objects, and a read has to work in a read-only .git
        if merge(repo, onto, commit, base=f"{commit}^") == (repo.resolve(f"{onto}^{{tree}}"), []):
            return None
    return commit


def base(repo: Repo, goal_id: str) -> str | None:
    """What the goal's next work builds on: its branch, or until there is one, the user's HEAD."""
    return tip(repo, goal_id) or repo.resolve("HEAD")


def tip(repo: Repo, goal_id: str) -> str | None:
    """The branch's tip; also if it was deleted, for as long as the work that landed on it is unmerged."""
    if (found := repo.ref(ref(goal_id))) or not (gone := repo.ref(last(goal_id))):
        return found
    for target in {repo.resolve(name) for name in ("HEAD", main(repo) or "HEAD")} - {None}:
        walk = ("-F", "--grep=Loopx-Todo: ", "--no-commit-header", f"--format=%H {TODO_TRAILER}")
        own = [row.partition(" ") for row in repo.git("rev-list", *walk, gone, f"^{target}").splitlines()]
        if not own:
            return None
        said = repo.git("rev-list", "--format=%B", str(target), f"^{gone}")
        quoted = all(quotes(said, oid, todo) for oid, _, todo in own)
        if quoted or holds(repo, str(target), own[0][0]):
            return None
    return gone


def quotes(messages: str, commit: str, todo_id: str | None) -> bool:
    """Whether commit messages name a todo's commit, as those of a squash do."""
    return commit[:10] in messages or f"Loopx-Todo: {todo_id}" in messages


def main(repo: Repo, named: str | None = None) -> str | None:
    """The branch that was named; else the remote's default, main, master, or the one that is checked out."""

    def short(name: str) -> str:
        return repo.run("symbolic-ref", "-q", "--short", name, check=False).stdout.decode().strip()

    default = short("refs/remotes/origin/HEAD")
    for name in (
        [named] if named else [default.removeprefix("origin/"), default, "main", "master", short("HEAD")]
    ):
        ours = name.endswith(STATE_BRANCH) or name.startswith("loopx-work/")
        if name and not ours and not name.startswith("-") and repo.resolve(f"{name}^{{commit}}"):
            return name
    return None


def scaffold(repo: Repo, tree: str, *parents: str) -> str:
    flags = (part for parent in parents for part in ("-p", parent))
    command = ("commit-tree", "--no-gpg-sign", "-m", "Scaffold", *flags, f"{tree}^{{tree}}")
    return git.run(*command, cwd=repo.root, env={**repo.env(), **_NOBODY}).stdout.decode().strip()


class Merged(NamedTuple):
    tree: str  # with conflict markers, if there are conflicts
    conflicts: list[str]


def merge(repo: Repo, ours: str, theirs: str, base: str | None = None) -> Merged:
    """Merge two commits with no checkout. Git before 2.40 takes no base, so scaffolds supply it."""
    if base:
        ours, theirs = scaffold(repo, ours, base), scaffold(repo, theirs, base)
    options = ("--write-tree", "--name-only", "--no-messages", "-z", "--allow-unrelated-histories")
    done = repo.run("merge-tree", *options, ours, theirs, check=False)
    if done.returncode > 1 or not done.stdout:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise Unavailable("git_failed", f"git merge-tree failed: {said}", "It needs git 2.38 or later.")
    tree, *paths = os.fsdecode(done.stdout).split("\0")
    return Merged(tree, list(dict.fromkeys(filter(None, paths))))


def holds(repo: Repo, tip: str, commit: str) -> bool:
    """Whether `tip` has the work up to `commit` as other commits, through a squash or a rebase."""
    # Later edits may hide it at the tip, so the commits that touched its files are asked instead.
    paths = repo.git("diff-tree", "-r", "-z", "--name-only", "--no-commit-id", commit).split("\0")[:-1]
    walk = ("rev-list", "--reverse", "--first-parent", tip, f"^{commit}", "--", *paths[:100])
    touching = repo.git("--literal-pathspecs", *walk).split()[:SQUASH_CANDIDATES]
    return any(merge(repo, each, commit) == (repo.resolve(f"{each}^{{tree}}"), []) for each in touching)


class Presence:
    """Whether the code of a finished todo is in what this clone would build on."""

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self._recent: dict[str, tuple[str | None, set[str]]] = {}
        self._known: dict[tuple[str, str], bool] = {}

    def __call__(self, goal_id: str, commit: str, todo_id: str) -> bool:
        if goal_id not in self._recent:
            tip = base(self.repo, goal_id)
            self._recent[goal_id] = tip, set(self.repo.git("rev-list", "-1000", tip).split() if tip else ())
        tip, recent = self._recent[goal_id]
        if (goal_id, commit) not in self._known:
            found = commit in recent or bool(tip and self._search(tip, goal_id, commit, todo_id))
            self._known[goal_id, commit] = found
        return self._known[goal_id, commit]

    def _search(self, tip: str, goal_id: str, commit: str, todo_id: str) -> bool:
        """A squash usually quotes the commits that it replaces, which even a fresh clone can read."""
        repo, known = self.repo, self.repo.resolve(f"{commit}^{{commit}}")
        if known and repo.is_ancestor(known, tip):
            return True
        quoted = (f"--grep={commit[:10]}", f"--grep=Loopx-Todo: {todo_id}")
        if repo.git("rev-list", "-1", "-F", *quoted, tip, *([f"^{known}"] if known else [])):
            return True
        if not known:
            return False
        later = ("--ancestry-path", f"-{SQUASH_CANDIDATES}", f"--glob={trail(goal_id)}*", f"^{known}")
        return any(holds(repo, tip, each) for each in (known, *repo.git("rev-list", *later).split()))
