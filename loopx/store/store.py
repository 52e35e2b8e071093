"""A repository's state branch: where its tip is, and the state now or at some time in the past."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

from loopx import local
from loopx.errors import Refused, UsageError
from loopx.git import STATE_BRANCH, STATE_REF, Repo
from loopx.git.agent_clone import project_of
from loopx.kernel.state import State
from loopx.model import layout, times
from loopx.store.snapshot import Reader

ACKNOWLEDGED_REF = "refs/loopx/acknowledged"  # the last write that this clone reported as done
RESTORE = "Run `loopx doctor --fix` to restore it."


class Tip(NamedTuple):
    revision: str | None  # what to read and build on: in a fresh clone, a remote's tip
    branch: str | None  # what the local branch holds, which a swap must find there
    lost: str | None = None  # the last acknowledged write, if the branch no longer has it


class Store(Reader):
    """The state of one repository. Nothing in it goes stale, but only one thread may use it at a time."""

    def __init__(self, repo: Repo) -> None:
        repo = project_of(repo)
        repo.require_sha1()
        super().__init__(repo)

    @classmethod
    def for_thread(cls, repo: Repo) -> Store:
        """The calling thread's own store for a repository. It is opened once, and ends with the thread."""
        stores: dict[str, Store] = vars(_thread_stores())
        if repo.git_dir not in stores:
            stores[repo.git_dir] = cls(repo)
        return stores[repo.git_dir]

    def tip(self) -> Tip:
        """Where the branch is now, and whether it has lost a write."""
        # A write moves the branch first, so in this order a healthy branch is never behind.
        acknowledged = self.repo.ref(ACKNOWLEDGED_REF)
        branch = self.repo.ref(STATE_REF)
        if acknowledged and not (branch and self._contains(branch, acknowledged)):
            return Tip(branch or acknowledged, branch, acknowledged)
        if branch:
            return Tip(branch, branch)
        return Tip(next(iter(self.remote_tips().values()), None), None)

    def _contains(self, branch: str, acknowledged: str) -> bool:
        # After a commit by plain git the two differ until the next write, so the answer is cached.
        if branch == acknowledged or self.cache.get("contains", branch) == acknowledged:
            return True
        if not self.repo.is_ancestor(acknowledged, branch):
            return False
        self.cache.put("contains", branch, acknowledged)
        return True

    def remote_tips(self) -> dict[str, str]:
        """The state as last fetched, by remote: the declared one first, then `origin`."""
        tips = {}
        for ref, oid in self.repo.refs(f"refs/remotes/**/{STATE_BRANCH}").items():
            tips[ref.removeprefix("refs/remotes/").removesuffix(f"/{STATE_BRANCH}")] = oid
        declared = local.declared_remote(self.repo)
        remotes = sorted(tips, key=lambda remote: (remote != declared, remote != "origin"))
        return {remote: tips[remote] for remote in remotes}

    def require_whole(self, revision: str) -> None:
        """Raise if git has lost one of a revision's objects, which the cache would otherwise hide."""
        self.objects.require_whole(revision)

    def current(self) -> State:
        """The state at the tip."""
        tip = self.tip()
        return self.state(self.snapshot(tip.revision), fault(tip))

    def at(self, when: str) -> tuple[State, datetime]:
        """The state at a revision, a time or a duration ago, and the time that it stands for."""
        from loopx.git import history

        moment = _parse_time(when)
        if moment:
            before = f"--min-age={max(int(moment.timestamp()), 0)}"
            earlier = history.ids(self.repo, "--first-parent", before, str(self.current().revision), limit=1)
            if not earlier:
                raise Refused("revision_not_found", f"There was no state yet at {when}.", "See `loopx log`.")
            revision = earlier[0]
        else:
            revision = self.revision(when)
            moment = datetime.fromtimestamp(history.commit(self.repo, revision).time + 1, UTC)
        snapshot = self.snapshot(revision, keep=False)
        root_files, _folders = snapshot.listing("")
        if layout.PROJECT_FILE not in root_files:
            hint = f"Give one from `loopx log`, or such as {STATE_BRANCH}~3."
            raise Refused("revision_not_found", f"{when} is not a revision of the state.", hint)
        return self.state(snapshot), moment


def _parse_time(when: str) -> datetime | None:
    """The time that a date or a duration ago stands for. None for other text, which may be a revision."""
    if not re.match(r"\d{4}[-/.]\d|\d+[smhw]$|\d{1,3}d$", when):
        return None
    try:
        if when[:-1].isdigit():
            return datetime.now(UTC) - times.span(when)
        return times.moment(when)
    except ValueError as error:
        raise UsageError("invalid_value", f"--at: {error}.", "Give a revision or a time.") from None


@cache
def _thread_stores() -> Any:
    import threading  # which a cached read never needs

    return threading.local()


def fault(tip: Tip) -> str | None:
    """What is wrong with the branch, if it lacks a write that was acknowledged."""
    if tip.lost is None:
        return None
    how = "was deleted"
    if tip.branch:
        how = "was rewound or rewritten"
    return f"the branch {STATE_BRANCH} {how}, and lacks the acknowledged write {tip.lost[:12]}"
