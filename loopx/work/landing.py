"""Moving a goal's work branch. It only moves forward, and no other branch is moved."""

import os

from loopx import local
from loopx.errors import Refused, Unavailable
from loopx.git import STATE_REF, Repo, history, refs, transport, worktrees
from loopx.sharing import code_remote
from loopx.work import branch

# Nearly every CI service sets the first. Azure Pipelines and TeamCity do not.
CI_VARIABLES = ("CI", "TF_BUILD", "TEAMCITY_VERSION")


def no_base(repo: Repo, start: str | None) -> str | None:
    """Why there is nothing for the work to start from, if so."""
    if start is None:
        return "the repository has no commit to build on; make one"
    if start == repo.ref(STATE_REF):
        return "the state branch is checked out; `git switch` to the branch that the work should start from"
    return None


def immovable(repo: Repo, goal_id: str) -> str | None:
    """Why the work branch cannot be made or moved, if it cannot."""
    ref = branch.ref(goal_id)
    name = branch.name(goal_id)
    if worktrees.on_branch(repo, ref):
        return f"{name} is checked out, and is never moved under a checkout; `git switch` away"
    if repo.ref(ref):
        return None
    for other in repo.refs(ref.rpartition("/")[0]):
        if ref.startswith(f"{other}/") or other.startswith(f"{ref}/"):
            other_name = other.removeprefix("refs/heads/")
            cure = f"rename it with `git branch -m {other_name} NEW`"
            return f"git cannot have both {other_name} and {name}; {cure}"
    return None


def remote_for_code(repo: Repo, share_work: bool) -> str | None:
    """The remote that the work branch is shared through, if it is."""
    declared = code_remote.declared(repo)
    if declared:
        return declared.name
    if not share_work:
        return None
    remote = local.declared_remote(repo)
    if remote is None:
        hint = "Declare it: loopx remote set NAME --code"
        raise Refused("no_remote", "--share-work needs a remote, and none is declared.", hint)
    return remote


def require_lasting(repo: Repo, remote: str | None) -> None:
    """Refuse a CI job that would tell other clones of work which vanishes with it."""
    if remote or not local.declared_remote(repo):
        return
    for variable in CI_VARIABLES:
        if os.environ.get(variable, "").lower() not in ("", "0", "false"):
            raise Refused(
                "temporary_clone",
                f"{variable} is set, so this clone is temporary. Its done todos' code would be lost.",
                f"Share the code: loopx remote set NAME --code. If the clone does last, unset {variable}.",
            )


class WorkBranch:
    """With a `remote`, that copy decides: a push there is the compare-and-swap, and the local one follows."""

    def __init__(self, repo: Repo, goal_id: str, remote: str | None = None) -> None:
        self.repo = repo
        self.goal_id = goal_id
        self.remote = remote
        self.ref = branch.ref(goal_id)
        self.name = branch.name(goal_id)
        self.fetched: set[str] = set()  # the tips that it has taken over from the remote

    @property
    def tip(self) -> str | None:
        return self.repo.ref(self.ref)

    def restore(self) -> None:
        """Bring back a branch that was deleted with unmerged work on it."""
        if self.tip is None:
            deleted = branch.tip(self.repo, self.goal_id)
            if deleted:
                self._move(None, deleted)

    def fetch(self) -> None:
        """Take in what other clones have landed. If the two copies have diverged, the queue merges them."""
        self.restore()
        if not self.remote:
            return
        from loopx.work import publishing

        publishing.require_declared_address(self.repo, self.remote)
        theirs = transport.fetch(self.repo, self.remote, self.ref)
        ours = self.tip
        if theirs is None or (ours and history.is_ancestor(self.repo, theirs, ours)):
            return
        # Content that is missing on the remote is reported by the checkout that needs it.
        transport.fetch_lfs(self.repo, self.remote, theirs)
        if ours is None or history.is_ancestor(self.repo, ours, theirs):
            self.fetched.add(theirs)
            self._move(ours, theirs)

    def advance(self, old: str | None, new: str) -> bool:
        """Move the branch to a commit that has passed. False if it is no longer at `old`, here or there.

        While the two copies have diverged, work lands here alone. It is pushed with their merge.
        """
        if self.tip != old:
            return False
        if not self._stays_diverged(old, new) and not self.publish(new):
            self.fetch()
            return False
        # Another thread's fetch may have brought the pushed commit back already.
        return self._move(old, new) or history.is_ancestor(self.repo, new, self.tip or self.ref)

    def _stays_diverged(self, old: str | None, new: str) -> bool:
        if not self.remote or old is None:
            return False
        repo = self.repo
        theirs = repo.ref(transport.tracking_ref(self.remote, self.ref))
        if theirs is None:
            return False
        return not history.is_ancestor(repo, old, theirs) and not history.is_ancestor(repo, theirs, new)

    def publish(self, commit: str) -> bool:
        """Push a commit as the remote's copy. False if that has commits which this one lacks."""
        if not self.remote:
            return True
        from loopx.work import publishing

        self._require_movable()
        publishing.require_no_unpushed(self.repo, commit, self.remote)
        return publishing.push(self.repo, self.remote, commit, self.ref)

    def _move(self, old: str | None, new: str) -> bool:
        if new == old:
            return True
        self._require_movable()
        last = branch.last(self.goal_id)
        changes: dict[str, tuple[str | None, str | None]] = {self.ref: (old, new), last: (refs.ANY, new)}
        earlier = self.repo.ref(last)
        if earlier not in (None, old, new):  # the tip of a branch that was merged and deleted
            changes[f"{branch.trail(self.goal_id)}{earlier}"] = (refs.ANY, earlier)
        return refs.update(self.repo, changes)

    def _require_movable(self) -> None:
        why = immovable(self.repo, self.goal_id)
        if why:
            raise Unavailable("branch_unavailable", f"{why}.", "Nothing was lost. Then run again.")


class OwnBranch(WorkBranch):
    """The branch of a todo's own pull request. People may push to it, and may rewrite it there."""

    def __init__(self, repo: Repo, name: str, remote: str | None) -> None:
        super().__init__(repo, name.removeprefix(branch.PREFIX), remote)

    def fetch(self) -> None:
        """Each landing was pushed first, so a copy that has diverged was rebased, and is taken as it is."""
        super().fetch()
        if not self.remote:
            return
        ours = self.tip
        theirs = self.repo.ref(transport.tracking_ref(self.remote, self.ref))
        if ours and theirs and not history.is_ancestor(self.repo, theirs, ours):
            self._move(ours, theirs)

    def _stays_diverged(self, old: str | None, new: str) -> bool:
        return False

    def delete(self) -> None:
        """Remove this clone's copy, once the pull request has ended. The forge keeps its commits."""
        names = list(self.repo.refs(branch.trail(self.goal_id)))
        if not worktrees.on_branch(self.repo, self.ref):
            names.append(self.ref)
        refs.update(self.repo, dict.fromkeys(names, (refs.ANY, None)))
