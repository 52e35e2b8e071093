"""When a clone talks to its remote: a full sync, a write with one winner, and an urgent write."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from loopx import local
from loopx.errors import LoopxError, Unavailable, explain
from loopx.git import STATE_REF, Repo, config, remotes, transport
from loopx.git.commits import Identity
from loopx.kernel.state import State
from loopx.model.values import clip
from loopx.sharing import remote
from loopx.sharing.link import Link, with_warning
from loopx.store.snapshot import Snapshot
from loopx.store.store import Store
from loopx.store.transact import Attempt, Outcome

if TYPE_CHECKING:
    from loopx.model.conflict import Conflict
    from loopx.sharing.caller import Caller

QUEUED_SECONDS = 0.05  # a longer wait for the link means that other agents of this clone are using it
WRITES_PER_GAP = 30
GAP_SECONDS = 1.5


def sync(
    session: Caller, *, redact: bool = False, restore: bool = False, dry_run: bool = False
) -> dict[str, Any]:
    """Fetch, merge and push the state, fetch the proposals, and report what moved.

    Conflicts are stored in the state, and raise no error here. The options are those of `loopx sync`.
    """
    if restore:
        session.actor.require_operator("put back what the remote has dropped")
    store = session.store
    details: dict[str, Any] = {}
    with Link(store, lambda: session.identity) as link:
        session.progress(f"Syncing with {link.name}")
        link.restoring = restore
        before = link.ours()
        if dry_run:
            details["dry_run"] = True
            ours = before
            theirs = link.fetch()
            link.require_remote_intact(ours, theirs)
        else:
            if redact:
                details.update(_redact_history(session, link))
            ours = link.ours()
            theirs = link.exchange().remote_before
            details.update(_fetch_proposals(session, link))

    after = store.current().revision
    if before and after != before:
        details["warnings"] = [*details.get("warnings", ()), *_flaw_warnings(session, before, after)]
    state_moved = after != before or after != theirs
    proposals_moved = any(details.get(f"{how}_proposals") for how in ("fetched", "closed", "redacted"))
    result = {
        "changed": not dry_run and (state_moved or proposals_moved),
        "revision": after,
        "remote": link.name,
        "pulled_count": remote.count(store, theirs, before),
        "pushed_count": remote.count(store, ours, theirs),
        **details,
    }
    if not dry_run:
        session.keep_hooks(result)
    return result


def _redact_history(session: Caller, link: Link) -> dict[str, Any]:
    from loopx.sharing import sync_redact

    backup = sync_redact.redact(link)
    names = [session.redactor.redact(name) for name in sync_redact.redact_proposals(link)]
    return {"backup": backup, "redacted_proposals": names}


def _fetch_proposals(session: Caller, link: Link) -> dict[str, Any]:
    """The state is shared by now, so a failure here is only a warning."""
    from loopx.sharing import proposal_remote

    try:
        arrived, closed = proposal_remote.fetch(link)
    except (LoopxError, OSError) as error:
        if isinstance(error, LoopxError):
            cause = error.message
        else:
            cause = f"{error.strerror}."
        warning = session.redactor.redact(f"The state is synced, but the proposals are not. {cause}")
        return {"fetched_proposals": [], "closed_proposals": {}, "warnings": [warning]}
    return {
        "fetched_proposals": [session.redactor.redact(proposal.name) for proposal in arrived],
        "closed_proposals": {session.redactor.redact(proposal.name): proposal.status for proposal in closed},
    }


def _flaw_warnings(session: Caller, before: str, after: str | None) -> list[str]:
    """One warning if files that came in are unreadable or hold private text."""
    from loopx.sharing import audit

    flaws = list(audit.flaws(session.store.snapshot(before, keep=False), session.store.snapshot(after)))
    if not flaws:
        return []
    warning = f"In what came in, {flaws[0]}"
    if len(flaws) > 1:
        warning += f", and {len(flaws) - 1} more file(s) are at fault"
    return [session.redactor.redact(f"{warning}. See `loopx check`.")]


def decide(store: Store, attempt: Attempt, who: Callable[[], Identity]) -> Outcome:
    """Make a write that has one winner across machines. The remote decides which."""
    link = Link(store, who)
    asked_at = time.monotonic()
    with link:
        # Agents that queue here push back to back, faster than another clone can catch up.
        # An occasional gap lets that clone in.
        was_queued = time.monotonic() - asked_at > QUEUED_SECONDS
        if was_queued and os.urandom(1)[0] < 256 / WRITES_PER_GAP:
            time.sleep(GAP_SECONDS)
        return link.exchange(attempt).outcome


def announce(
    store: Store,
    outcome: Outcome,
    attempt: Attempt,
    who: Callable[[], Identity],
    redact: Callable[[str], str],
) -> Outcome:
    """Push a write that was just made here. The result warns if that failed, or if the merge clashed.

    A write that changed nothing here is decided again, on what the remote has.
    """
    known_ids = {conflict.conflict_id for conflict in State(store.snapshot(outcome.revision)).conflicts()}
    refusals: list[LoopxError] = []

    def attempt_again(base: Snapshot) -> Outcome:
        try:
            return attempt(base)
        except LoopxError as refusal:
            refusals.append(refusal)
            raise

    try:
        with Link(store, who) as link:
            if outcome.changed:
                link.acknowledged = store.repo.resolve(f"{outcome.revision}^")
                link.exchange()
            else:
                outcome = link.exchange(attempt_again).outcome
        result = {**outcome.result, "pushed": True}
    except (LoopxError, OSError) as error:
        if error in refusals:
            raise
        result = with_warning({**outcome.result, "pushed": False}, redact(_unpushed_warning(outcome, error)))

    conflicts = State(store.snapshot(store.tip().revision)).conflicts()
    new_conflicts = [conflict for conflict in conflicts if conflict.conflict_id not in known_ids]
    if new_conflicts:
        result = with_warning(result, redact(_conflict_warning(new_conflicts)))
    return outcome._replace(result=result)


def _unpushed_warning(outcome: Outcome, error: LoopxError | OSError) -> str:
    if not isinstance(error, LoopxError):
        error = explain(error)
    if outcome.changed:
        return f"Saved here, but other machines go on until `loopx sync` succeeds. {error.message}"
    return f"Other machines may differ until `loopx sync` succeeds. {error.message}"


def _conflict_warning(conflicts: list[Conflict]) -> str:
    first = conflicts[0]
    in_effect = clip(getattr(first, first.stands), 60)
    return (
        f"Merging with the other clones' writes found {len(conflicts)} conflict(s). For now the "
        f"{first.field} of {first.todo_id or first.location} is {in_effect}. See `loopx conflict list`."
    )


def look_for_state(repo: Repo) -> list[str]:
    """Fetch a state branch that a shallow, partial or single-branch clone left out. Return warnings.

    This comes before starting a new history. It asks the declared remote, or else one that this clone
    has fetched from.
    """
    shallow = repo.is_shallow
    names = sorted(remotes.names(repo), key=lambda name: name != "origin")
    used = (name for name in names if shallow or repo.refs(f"refs/remotes/{name}/"))
    name = local.declared_remote(repo) or next(used, None)
    if name is None:
        return []
    options = []
    if shallow:
        # A depth deepens this branch alone, where --unshallow would fetch the code's history too.
        options.append("--depth=1000000000")
    if config.get(repo, f"remote.{name}.partialclonefilter"):
        options.append("--refetch")
    if repo.ref(transport.tracking_ref(name, STATE_REF)) and not options:
        return []
    with suppress(Unavailable):
        transport.fetch(repo, name, STATE_REF, *options)
        return []
    return [f"Could not ask {name} for its state. Whatever it has, `loopx sync` will join with this."]
