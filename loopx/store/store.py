"""A repository's state branch: where its tip is, and snapshots of it."""

from __future__ import annotations

import os
import re
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from loopx import local
from loopx.errors import Refused, Unavailable, UsageError
from loopx.git import STATE_BRANCH, STATE_REF, Repo, read_text
from loopx.git.agent_clone import project_of
from loopx.kernel.state import State
from loopx.model import times
from loopx.model.project import FORMAT
from loopx.store.cache import Cache
from loopx.store.snapshot import Snapshot

if TYPE_CHECKING:
    from loopx.store.objects import Objects

ACKNOWLEDGED_REF = "refs/loopx/acknowledged"
RESTORE = "Run `loopx doctor --fix` to restore it."


class Tip(NamedTuple):
    revision: str | None  # what to read and build on: in a fresh clone, a remote's tip
    branch: str | None  # what the local branch holds, which a swap must find there
    lost: str | None = None  # the last acknowledged write, if the branch no longer has it


def missing(oid: str, path: str) -> Unavailable:
    return Unavailable(
        "missing_object",
        f"Git object {oid} of the state branch{path and f', {path},'} is missing or damaged.",
        "Get it back from another clone: git fetch --refetch --no-filter REMOTE loopx/state",
    )


class Store:
    """Keep one for as long as you like: nothing in it goes stale. It is for one thread at a time."""

    def __init__(self, repo: Repo) -> None:
        repo = project_of(repo)
        config = read_text(os.path.join(repo.common_dir, "config")) or ""
        if "sha256" in config.lower() and repo.git("rev-parse", "--show-object-format") != "sha1":
            raise Refused(
                "unsupported_repository",
                "This repository uses SHA-256 object ids, which libgit2 cannot read.",
                "Use loopx in a SHA-1 repository, which is git's default.",
            )
        self.repo = repo
        self.cache = Cache(local.clone_path(repo, "cache"))
        self.memory: dict[str, tuple[str, Any]] = {}

    @cached_property
    def objects(self) -> Objects:
        from loopx.store.objects import Objects

        return Objects(self.repo)

    def tip(self) -> Tip:
        # A write moves the branch first, so in this order a healthy branch is never behind.
        acknowledged = self.repo.ref(ACKNOWLEDGED_REF)
        branch = self.repo.ref(STATE_REF)
        if acknowledged and not (branch and self._contains(branch, acknowledged)):
            return Tip(branch or acknowledged, branch, acknowledged)
        return Tip(branch or next(iter(self.remote_tips().values()), None), branch)

    def _contains(self, branch: str, acknowledged: str) -> bool:
        """After a commit by plain git the two differ until the next write, so the answer is cached."""
        if branch == acknowledged or self.cache.get("contains", branch) == acknowledged:
            return True
        if found := self.repo.is_ancestor(acknowledged, branch):
            self.cache.put("contains", branch, acknowledged)
        return found

    def remote_tips(self) -> dict[str, str]:
        """The state as last fetched, by remote: the declared one first, then `origin`."""
        refs = self.repo.refs(f"refs/remotes/**/{STATE_BRANCH}")
        tips = {ref[len("refs/remotes/") : -len(STATE_BRANCH) - 1]: oid for ref, oid in refs.items()}
        declared = local.declared_remote(self.repo)
        return dict(sorted(tips.items(), key=lambda pair: (pair[0] != declared, pair[0] != "origin")))

    def require_whole(self, revision: str) -> None:
        """The cache would go on answering for an object that git has lost, and a clone would not."""
        walk = ("rev-list", "--objects", "--no-walk", "--quiet", "--missing=print", revision, "--")
        for line in self.repo.git(*walk).split()[:1]:
            rows = self.repo.run("ls-tree", "-rt", revision, check=False).stdout.decode(errors="replace")
            raise missing(line[1:], rows.partition(f"{line[1:]}\t")[2].partition("\n")[0])

    def snapshot(self, revision: str | None, keep: bool = True) -> Snapshot:
        return Snapshot(self, revision, keep)

    def state(self, snapshot: Snapshot, fault: str | None = None) -> State:
        """Typed access to a snapshot, if it is loopx's and in a format that this program knows."""
        if snapshot.revision is None:
            hint = "Run `loopx init`, or `loopx bootstrap --goal-id ID --objective TEXT`."
            raise Refused("not_initialized", f"This repository has no {STATE_BRANCH} branch.", hint)
        state = State(snapshot, fault=fault)
        if (found := state.project().format) > FORMAT:
            raise Refused(
                "format_too_new",
                f"The state is in format {found}, and this loopx knows formats up to {FORMAT}.",
                "Upgrade loopx-git the way you installed it, then try again.",
            )
        return state

    def current(self) -> State:
        tip = self.tip()
        return self.state(self.snapshot(tip.revision), fault(tip))

    def revision(self, name: str) -> str:
        """The commit that a name or a short id stands for. A branch of ours may be only on the remote."""
        if found := self.repo.resolve(f"{name}^{{commit}}"):
            return found
        if name.startswith("loopx/"):
            theirs = f"refs/remotes/{local.declared_remote(self.repo) or 'origin'}/{name}"
            if found := self.repo.resolve(f"{theirs}^{{commit}}"):
                return found
        raise Refused("revision_not_found", f"There is no revision {name}.", "See `loopx log`.")

    def at(self, when: str) -> tuple[State, datetime]:
        """The state at a revision, a time or a duration ago, and the time that it stands for."""
        if re.match(r"\d{4}[-/.]\d|\d+[smhw]$|\d{1,3}d$", when):
            try:
                moment = datetime.now(UTC) - times.span(when) if when[:-1].isdigit() else times.moment(when)
            except ValueError as error:
                raise UsageError("invalid_value", f"--at: {error}.", "Give a revision or a time.") from None
            before = f"--min-age={max(int(moment.timestamp()), 0)}"
            revision = self.repo.git("rev-list", "-1", "--first-parent", before, str(self.current().revision))
            if not revision:
                raise Refused("revision_not_found", f"There was no state yet at {when}.", "See `loopx log`.")
        else:
            revision = self.revision(when)
            seconds = self.repo.git("rev-list", "-1", "--timestamp", revision).split()[0]
            moment = datetime.fromtimestamp(int(seconds) + 1, UTC)
        snapshot = self.snapshot(revision, keep=False)
        if "loopx.yaml" not in snapshot.listing("")[0]:
            hint = f"Give one from `loopx log`, or such as {STATE_BRANCH}~3."
            raise Refused("revision_not_found", f"{when} is not a revision of the state.", hint)
        return self.state(snapshot), moment


def fault(tip: Tip) -> str | None:
    if tip.lost is None:
        return None
    how = "was rewound or rewritten" if tip.branch else "was deleted"
    return f"the branch {STATE_BRANCH} {how}, and lacks the acknowledged write {tip.lost[:12]}"
