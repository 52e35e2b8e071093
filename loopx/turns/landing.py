"""Moving a goal's work branch. What has landed stays, and no other branch is moved."""

from collections.abc import Callable

from loopx import git, local
from loopx.errors import ConflictError, Refused, Unavailable
from loopx.model.values import clip
from loopx.session import Session
from loopx.store import commits
from loopx.turns.plan import immovable
from loopx.work import branch as work

ATTEMPTS = 10
QUEUE_SECONDS = 4 * 3600  # those ahead may be running their validators


class WorkBranch:
    """With `share`, the declared remote's copy decides: it moves first, and the local one follows."""

    def __init__(self, session: Session, goal_id: str, share: bool = False) -> None:
        self.session = session
        self.repo = session.repo
        self.goal_id = goal_id
        self.ref = work.ref(goal_id)
        self.remote = local.declared_remote(self.repo) if share else None
        if share and not self.remote:
            hint = "Declare it: loopx remote set NAME"
            raise Refused("no_remote", "--share-work needs a remote, and none is declared.", hint)

    @property
    def tip(self) -> str | None:
        return self.repo.ref(self.ref)

    def commit(self, tree: str, message: str, *parents: str) -> str:
        """A commit by the user that no ref names yet. No hook runs; the driver scans and validates it."""
        who, env = self.session.identity, self.repo.env()
        for role, person in (("AUTHOR", who.author), ("COMMITTER", who.committer)):
            env[f"GIT_{role}_NAME"], _, env[f"GIT_{role}_EMAIL"] = person.removesuffix(">").partition(" <")
        flags = ["-S" if who.sign else "--no-gpg-sign", *(x for p in parents for x in ("-p", p))]
        command = (*commits.DURABLE, "commit-tree", *flags, tree)
        return git.run(*command, cwd=self.repo.root, env=env, stdin=message.encode()).stdout.decode().strip()

    def advance(self, build: Callable[[str | None], str | None]) -> str | None:
        """Move the branch to what `build` makes of its tip, and again if another got there first."""
        with self._queue(QUEUE_SECONDS):
            for _ in range(ATTEMPTS):
                old = self._catch_up()
                new = build(old)
                if new is None or (self._push(new) and self._move(old, new)):
                    return new
        raise Unavailable("busy", f"{work.branch(self.goal_id)} keeps moving.", "Try again.")

    def make_ready(self) -> None:
        """Once the user has merged all of it, new work starts from their HEAD again, as the first did.

        Not when it is shared, since that would publish their commits.
        """
        if not self.tip and work.tip(self.repo, self.goal_id):
            with self._queue(QUEUE_SECONDS):
                self._restore()
        if self.remote or not (tip := self.tip) or (head := self.repo.resolve("HEAD")) in (None, tip):
            return
        if self.repo.is_ancestor(tip, str(head)) and not immovable(self.repo, self.goal_id):
            self.advance(lambda now: head if now == tip else None)

    def take_back(self, started_from: str) -> None:
        """Drop what a host committed to the branch by itself. Its files are still judged as its work."""
        with self._queue(QUEUE_SECONDS):
            last = self.repo.ref(work.last(self.goal_id))
            kept = last if last and self.repo.is_ancestor(started_from, last) else started_from
            self.repo.git(*commits.DURABLE, "update-ref", self.ref, kept)

    def fetch(self) -> None:
        """Bring in what other clones have landed. Whoever is landing now does that already."""
        if self.remote:
            try:
                with self._queue(2):
                    self._catch_up()
            except Unavailable as error:
                if error.code != "busy":
                    raise

    def join(self, theirs: str, remote: str) -> None:
        """Bring in a copy that the user has fetched."""
        with self._queue(QUEUE_SECONDS):
            self._restore()
            self._join(theirs, remote)

    def _queue(self, patience: float) -> local.Lock:
        return local.Lock(local.clone_path(self.repo, "turns", "lanes", self.goal_id, ".landing"), patience)

    def _restore(self) -> None:
        """Bring back a branch that was deleted with unmerged work on it."""
        if not self.tip and (gone := work.tip(self.repo, self.goal_id)):
            self._move(None, gone)

    def _catch_up(self) -> str | None:
        self._restore()
        if self.remote:
            from loopx.sharing import transport

            if theirs := transport.fetch(self.repo, self.remote, self.ref):
                self._join(theirs, self.remote)
        return self.tip

    def _join(self, theirs: str, remote: str) -> None:
        ours, name = self.tip, work.branch(self.goal_id)
        if ours and self.repo.is_ancestor(theirs, ours):
            return
        if ours and not self.repo.is_ancestor(ours, theirs):
            merged = work.merge(self.repo, theirs, ours)
            if merged.conflicts:
                raise conflict(merged, f"{remote}/{name}", name)
            theirs = self.commit(merged.tree, f"Join the work of two clones on {name}\n", theirs, ours)
        self._move(ours, theirs)

    def _push(self, new: str) -> bool:
        self._require_free()
        if not self.remote:
            return True
        from loopx.sharing import transport

        require_clean(self.session, new, self.remote)
        pushed = transport.push(self.repo, self.remote, new, self.ref)
        if pushed.status in ("accepted", "raced"):
            return pushed.status == "accepted"
        message = f"{self.remote} did not take {work.branch(self.goal_id)}: {pushed.said}"
        raise Unavailable("push_failed", message, "Nothing was lost. Fix that, then run again.")

    def _move(self, old: str | None, new: str) -> bool:
        self._require_free()
        if new == old:
            return True
        last = work.last(self.goal_id)
        orders = f"update {self.ref} {new} {old or '0' * 40}\nupdate {last} {new}\n"
        if (earlier := self.repo.ref(last)) not in (None, old, new):
            orders += f"update {work.trail(self.goal_id)}{earlier} {earlier}\n"
        command = (*commits.DURABLE, "update-ref", "-m", "loopx", "--stdin")
        done = self.repo.run(*command, stdin=orders.encode(), check=False)
        if done.returncode and self.tip == old:
            raise commits.failure(f"move {work.branch(self.goal_id)}", done.stderr)
        return not done.returncode

    def _require_free(self) -> None:
        if why := immovable(self.repo, self.goal_id):
            raise Unavailable("branch_unavailable", f"{why}.", "Nothing was lost. Then run again.")


class Rehearsal(WorkBranch):
    """For a dry run: the branch moves only in memory, and the remote is not reached."""

    moved: str | None = None

    @property
    def tip(self) -> str | None:
        return self.moved or super().tip

    def _move(self, old: str | None, new: str) -> bool:
        self._require_free()
        self.moved = new
        return True


def conflict(merged: work.Merged, other: str, branch: str) -> ConflictError:
    message = f"{other} conflicts with {branch} in {clip(', '.join(merged.conflicts))}."
    hint = f"Merge it by hand: git switch {branch} && git merge {other}; then switch back."
    return ConflictError("merge_conflict", message, hint, conflicts=merged.conflicts)


def require_clean(session: Session, commit: str, remote: str) -> None:
    """A push also publishes the user's own commits that the work was built on."""
    from loopx.boundary.objects import Objects
    from loopx.boundary.scan import Scan

    with Objects(session.repo) as objects:
        scan = Scan(objects)
        scan.revisions(commit, "--not", f"--remotes={remote}")
    if scan.findings:
        first = scan.findings[0]
        message = (
            f"Nothing was pushed: commit {str(first.commit)[:12]} has a {first.category} in {first.path}."
        )
        raise Unavailable("boundary_violation", message, "See `loopx scan --history`.")
