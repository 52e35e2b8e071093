"""Finishing what a merge on the forge leaves undone, as `proposal accept` would have.

The follow-up is pushed by itself, and enters a clone only from the remote. Of several clones that
notice the merge, one wins the push, and the others then find nothing left to do.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple

from loopx import local
from loopx.errors import Refused
from loopx.git import STATE_REF, Repo, read_text

if TYPE_CHECKING:
    from loopx.kernel.changes import Change
    from loopx.sharing.link import Link
    from loopx.store.store import Store

FIRST_LOOK_DEPTH = 200  # commits that a clone looks back when it has never looked before
PUSHES = 5


class Arrival(NamedTuple):
    """A commit that a forge or plain git made on the state branch."""

    commit: str
    parent: str
    merged_by: str


def follow_up(link: Link, theirs: str | None, vetted: Callable[[str], str | None]) -> str | None:
    """The remote's tip, once what was merged there has been followed up.

    If the remote does not take the follow-up, the next exchange tries again.
    """
    marker = local.clone_path(link.repo, "followed-up")
    for _ in range(PUSHES):
        since = read_text(marker)
        if theirs is None or theirs == since or link.restoring:
            break
        arrivals = _arrivals(link.repo, since, theirs)
        commit = None
        if arrivals:
            link.require_remote_intact(link.ours(), theirs)
            try:
                commit = _commit(link, str(vetted(theirs)), arrivals)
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
    reach = f"^{since}" if since else f"--max-count={FIRST_LOOK_DEPTH}"
    options = ("--first-parent", "--reverse", "--ignore-missing", "--no-commit-header")
    printed = repo.git("rev-list", *options, "--format=%H %P%n%an%n%cn%n%B%x00", tip, reach, "--")
    found = []
    for block in printed.split("\0")[:-1]:
        ids, author, committer, message = block.lstrip("\n").split("\n", 3)
        commit, *parents = ids.split()
        if parents and ("\nLoopx-Operation: " not in message or "Loopx-Proposal: " in message):
            # A squash or a rebase keeps the proposer as its author.
            found.append(Arrival(commit, parents[0], author if len(parents) > 1 else committer))
    return found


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
    made = (Change(path, draft.origins.get(path), new) for path, new in draft.changes.items())
    if not any(each.before is None or each.fields() for each in made):
        return None
    who = link.who()
    trailers = {"Operation": "follow-up", "Actor": base.redactor.redact(who.name)}
    text = commits.message("Follow up what was merged on the remote", trailers)
    return commits.write(base, transact.files(base, draft), text, who)


def _changes(store: Store, arrival: Arrival, tip: str) -> Iterator[Change]:
    """What an arrival changed, less each replacement whose claim has been decided since."""
    from loopx.kernel.changes import change, changed_records
    from loopx.model.todo import Todo

    old, new = (store.snapshot(each, keep=False) for each in (arrival.parent, arrival.commit))
    for paths in changed_records(old, new):
        made = change(old, new, paths)
        todo = made.after
        if isinstance(todo, Todo) and todo.superseded_by:
            claimers = _claimers(store, todo.goal_id, todo.superseded_by, arrival.commit, tip)
            if len(claimers) > 1:
                continue
        yield made


def _claimers(store: Store, goal_id: str, todo_id: str, since: str, tip: str) -> set[str | None]:
    """Everyone who has had a todo's claim from one revision on. None stands for nobody."""
    from loopx.kernel.state import State
    from loopx.model.todo import todo_path
    from loopx.sharing.audit import history

    later = [each for each, _, _ in history(store, since, tip, [todo_path(goal_id, todo_id, False)])]
    versions = (State(store.snapshot(each, keep=False)).todo(goal_id, todo_id) for each in (since, *later))
    return {todo.claimed_by for todo in versions if todo}
