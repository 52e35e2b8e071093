"""Finishing what a merge on the forge leaves undone, as `proposal accept` would have.

The follow-up is pushed by itself, and enters a clone only from the remote. Of several clones that
notice the merge, one wins the push, and the others then find nothing left to do.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple, Protocol

from loopx import local
from loopx.errors import Refused
from loopx.git import STATE_REF, Repo, read_text
from loopx.git.history import walk

if TYPE_CHECKING:
    from loopx.git.commits import Identity
    from loopx.git.transport import Pushed
    from loopx.kernel.changes import Change
    from loopx.store.store import Store

FIRST_LOOK_DEPTH = 200  # commits that a clone looks back when it has never looked before
MAX_PUSHES = 5


class Link(Protocol):
    """The part of `link.Link` that a follow-up uses. That module imports this one."""

    store: Store
    repo: Repo
    who: Callable[[], Identity]
    restoring: bool

    def ours(self) -> str | None: ...

    def fetch(self) -> str | None: ...

    def push(self, revision: str, ref: str) -> Pushed: ...

    def require_clean(self, tip: str, published: str | None) -> None: ...

    def require_remote_intact(self, ours: str | None, theirs: str | None) -> None: ...


class Arrival(NamedTuple):
    """A commit that a forge or plain git made on the state branch."""

    commit: str
    parent: str
    merged_by: str


def follow_up(link: Link, theirs: str | None, audited: Callable[[str], str | None]) -> str | None:
    """The remote's tip, once what was merged there has been followed up.

    If the remote does not take the follow-up, the next exchange tries again.
    """
    marker = local.clone_path(link.repo, "followed-up")
    for _ in range(MAX_PUSHES):
        since = read_text(marker)
        if theirs is None or theirs == since or link.restoring:
            break
        arrivals = _arrivals(link.repo, since, theirs)
        commit = None
        if arrivals:
            link.require_remote_intact(link.ours(), theirs)
            try:
                commit = _commit(link, str(audited(theirs)), arrivals)
            except Refused:  # a record that it needs is unreadable, which `check` names
                break
        if commit is None:
            local.write(marker, theirs)
            break
        link.require_clean(commit, theirs)
        if link.push(commit, STATE_REF).status == "refused":
            break
        theirs = link.fetch()
    return theirs


def _arrivals(repo: Repo, since: str | None, tip: str) -> list[Arrival]:
    """Oldest first. A write that loopx made on the state itself has done its own follow-up."""
    limit = f"--max-count={FIRST_LOOK_DEPTH}"
    if since:
        limit = f"^{since}"
    arrivals = []
    for commit in walk(repo, "--first-parent", "--reverse", "--ignore-missing", tip, limit):
        is_direct_write = "\nLoopx-Operation: " in commit.message and "Loopx-Proposal: " not in commit.message
        if is_direct_write or not commit.parents:
            continue
        merged_by = commit.author
        if len(commit.parents) == 1:  # a squash or a rebase keeps the proposer as its author
            merged_by = commit.committer
        arrivals.append(Arrival(commit.id, commit.parents[0], merged_by))
    return arrivals


def _commit(link: Link, tip: str, arrivals: list[Arrival]) -> str | None:
    """A commit on `tip` with all that the arrivals still need, or None if that is nothing."""
    from loopx.kernel import accepting
    from loopx.kernel.changes import Change
    from loopx.kernel.context import Actor, Context
    from loopx.kernel.draft import Draft
    from loopx.store import commits, transact

    base = link.store.snapshot(tip)
    context = Context(link.store.state(base), Actor(), datetime.now(UTC))
    draft = Draft(context, os.urandom(16).hex(), base.redactor.roots)
    for arrival in arrivals:
        draft.actor = Actor(person=base.redactor.redact(arrival.merged_by[:200]) or "operator")
        accepting.follow_up_later(draft, list(_changes(link.store, arrival, tip)))
    changes = (Change(path, draft.origins.get(path), new) for path, new in draft.changes.items())
    if not any(change.before is None or change.fields() for change in changes):
        return None
    who = link.who()
    trailers = {"Operation": "follow-up", "Actor": base.redactor.redact(who.name)}
    text = commits.message("Follow up what was merged on the remote", trailers)
    return commits.write(base, transact.files(base, draft), text, who)


def _changes(store: Store, arrival: Arrival, tip: str) -> Iterator[Change]:
    """What an arrival changed, less each replacement whose claim has been decided since."""
    from loopx.kernel.changes import changes_between
    from loopx.model.todo import Todo

    old = store.snapshot(arrival.parent, keep=False)
    new = store.snapshot(arrival.commit, keep=False)
    for change in changes_between(old, new):
        todo = change.after
        if isinstance(todo, Todo) and todo.superseded_by:
            claimers = _claimers(store, todo.goal_id, todo.superseded_by, arrival.commit, tip)
            if len(claimers) > 1:
                continue
        yield change


def _claimers(store: Store, goal_id: str, todo_id: str, since: str, tip: str) -> set[str | None]:
    """Everyone who has had a todo's claim from one revision on. None stands for nobody."""
    from loopx.kernel.state import State
    from loopx.model import layout
    from loopx.sharing.history import history

    path = layout.todo_path(goal_id, todo_id, closed=False)
    revisions = [since, *(commit.revision for commit in history(store, since, tip, [path]))]
    versions = (State(store.snapshot(revision, keep=False)).todo(goal_id, todo_id) for revision in revisions)
    return {todo.claimed_by for todo in versions if todo}
