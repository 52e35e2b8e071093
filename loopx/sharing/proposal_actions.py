"""Accepting, rejecting and submitting a proposal. Each honours the common options of its session."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from loopx import local
from loopx.errors import ConflictError, LoopxError, Refused
from loopx.git import STATE_BRANCH
from loopx.kernel import accepting, conflicts, review
from loopx.kernel.changes import changes_between
from loopx.kernel.draft import Draft
from loopx.kernel.tree import object_at
from loopx.model import layout
from loopx.model.gate import Gate
from loopx.model.record import CUT_HINT, Document, describe_cut
from loopx.sharing import audit, diff, proposal_remote, proposal_text, proposals, remote
from loopx.sharing.link import Link
from loopx.sharing.merge_preview import MergePreview
from loopx.sharing.proposal_summary import preview, summarize
from loopx.sharing.proposals import Proposal, Status

if TYPE_CHECKING:
    from loopx.sharing.caller import Caller

PROPOSE_AGAIN = "Reject it, and propose the change again."
CONFLICTS_SHOWN = 20


def accept(session: Caller, name: str, head: str | None = None) -> dict[str, Any]:
    """Merge a proposal into the state as one commit, and close it. With `head`, only at that revision."""
    session.actor.require_operator("accept a proposal")
    store = session.store
    state = str(store.current().revision)
    proposal = proposals.find(store, state, name)
    if head and not proposal.tip.startswith(head):
        message = f"{proposal.name} has changed since you read it."
        raise ConflictError("stale_revision", message, f"See `loopx proposal diff {proposal.name}`.")
    _require_not(proposal, "rejected")
    merged = preview(store, proposal, state)
    summary = {**summarize(session, proposal, merged), "status": "merged"}

    def decide(draft: Draft) -> dict[str, Any]:
        if not proposals.is_merged(store, proposal.tip, str(draft.base.revision)):
            _draft_merge(draft, proposal, MergePreview(store.snapshot(draft.base.revision), proposal.tip))
        return {"proposal": summary}

    changes_gate = any(isinstance(change.after, Gate) for change in merged.changes)
    result = session.transact(decide, publish=True, one_winner=changes_gate)
    if session.call.dry_run or result.get("replayed"):
        return result
    if result.get("pushed") is False:
        # Until the remote has the write, the pull request may be the only way to get it there.
        proposal = proposal._replace(remote_tip=None)
    warnings = _close(session, proposal, "merged")
    return {**result, "warnings": [*result.get("warnings", ()), *warnings]}


def reject(session: Caller, name: str) -> dict[str, Any]:
    """Close a proposal without merging it. An agent may do so only if it made every write of it."""
    replayed = session.replay()
    if replayed:
        return replayed
    state = str(session.store.current().revision)
    proposal = proposals.find(session.store, state, name)
    author = proposals.sole_author(session.repo, proposal.tip, state)
    if not author or author != session.call.agent_id:
        session.actor.require_operator("reject another's proposal")
    _require_not(proposal, "merged")
    merged = preview(session.store, proposal, state)
    _require_unchanged(session, proposal, merged)

    was_open = proposal.status == "open"
    summary = {**summarize(session, proposal, merged), "status": "rejected"}
    result = {"changed": False, "revision": state, "proposal": summary}
    if session.call.dry_run:
        return {**result, "dry_run": True, "would_change": was_open}
    warnings = _close(session, proposal, "rejected")
    result.update(changed=was_open, warnings=warnings)
    if warnings:  # the remote still has the branch, so a repeat has work to do
        return result
    return session.remember(result)


def submit(session: Caller, name: str) -> dict[str, Any]:
    """Push a proposal to the declared remote, and open or update its pull request."""
    replayed = session.replay()
    if replayed:
        return replayed
    store = session.store
    dry_run = session.call.dry_run
    with Link(store, lambda: session.identity) as link:
        if not dry_run:
            link.pull()
            proposal_remote.fetch(link)
        shared = remote.seen(session.repo).revision
        if shared is None:
            message = f"{link.name} has no {STATE_BRANCH} yet for a pull request to go into."
            raise Refused("state_not_shared", message, "Run `loopx sync` first.")
        proposal = proposals.find(store, shared, name)
        _require_not(proposal, "merged")
        _require_not(proposal, "rejected")
        merged = preview(store, proposal, shared)
        _require_unchanged(session, proposal, merged)
        _require_mergeable(proposal, merged)
        if not dry_run:
            proposal = proposals.bring_up_to_date(store, proposal, merged, session.identity)
            proposal_remote.publish(link, proposal, shared)

    had_unpushed_work = proposal.remote_tip != proposal.tip
    if not dry_run:
        proposal = proposal._replace(remote_tip=proposal.tip)
    summary = summarize(session, proposal, merged)
    entries = diff.entries(merged.changes)
    title, body = proposal_text.pull_request(proposal.name, entries, summary["needs_review"])
    result = {
        "changed": False,
        "revision": store.tip().revision,
        "proposal": summary,
        "remote": link.name,
        "url": None,
        "title": title,
        "body": body,
    }
    if dry_run:
        return {**result, "dry_run": True, "would_change": had_unpushed_work}
    url, created = _open_pull_request(session, proposal, title, body)
    return session.remember({**result, "url": url, "changed": created or had_unpushed_work})


def _draft_merge(draft: Draft, proposal: Proposal, merged: MergePreview) -> None:
    _require_mergeable(proposal, merged)
    for path, record in merged.records.items():
        if record is None:
            draft.remove(Document(location=path))
        else:
            draft.put_file(merged.files[path] or b"", record)
    accepting.follow_up(draft, merged.changes)
    goal_ids = {layout.goal_of(path) for path in merged.files} - {None}
    only_goal = None
    if len(goal_ids) == 1:
        only_goal = goal_ids.pop()
    draft.say(f"Accept {proposal.name}: {diff.summary(diff.entries(merged.changes))}", only_goal)


def _require_mergeable(proposal: Proposal, merged: MergePreview) -> None:
    """Plain git can put anything on a proposal's branch, so it is audited like any other change."""
    name = proposal.name
    proposed = merged.base.store.snapshot(proposal.tip, keep=False)
    for violation, _ in audit.violations(merged.fork, proposed):
        raise Refused("illegal_change", f"{name} breaks the rules: {violation.message}", PROPOSE_AGAIN)
    for change in merged.changes:
        for field, line in change.newly_cut_short():
            raise Refused("text_cut_short", describe_cut(change.path, field, line), CUT_HINT)
    for change in changes_between(merged.fork, proposed):
        part = review.unproposable_part(change)
        if part:
            raise Refused("not_proposable", f"{name} holds a {part}, which no proposal may.", PROPOSE_AGAIN)
    if not merged.conflicts:
        return
    first = merged.conflicts[0]
    message = f"{name} and the state have both changed {first.field} of {first.location}."
    if first.cause:
        message = f"{name} no longer fits the state. {first.cause}."
    summaries = [
        conflicts.summary(conflict, conflicts.LISTED_TEXT) for conflict in merged.conflicts[:CONFLICTS_SHOWN]
    ]
    hint = f"See `loopx proposal diff {name}`. {PROPOSE_AGAIN}"
    raise ConflictError("proposal_conflicts", message, hint, conflicts=summaries)


def _require_unchanged(session: Caller, proposal: Proposal, merged: MergePreview) -> None:
    """`--if-revision` must name the proposal's tip, or a state in which its records were as they are now."""
    if not session.call.if_revision:
        return
    store = session.store
    state = store.current()
    since = store.revision(session.call.if_revision)
    stale = []
    if store.repo.is_ancestor(since, str(state.revision)):
        then = store.snapshot(since, keep=False)
        stale = [
            path for path in merged.touched_paths if object_at(then, path) != object_at(state.tree, path)
        ]
    elif since != proposal.tip:
        stale = [proposal.name]
    if stale:
        message = f"{stale[0]} has changed since {since[:12]}."
        raise ConflictError("stale_revision", message, f"See `loopx proposal diff {proposal.name}`.")


def _require_not(proposal: Proposal, status: Status) -> None:
    if proposal.status != status:
        return
    hints = {"merged": "To undo it, see `loopx rollback plan`.", "rejected": "Propose the change again."}
    raise Refused("proposal_closed", f"{proposal.name} is already {status}.", hints[status])


def _close(session: Caller, proposal: Proposal, status: Status) -> list[str]:
    """Close the proposal here, and delete its branch from the remote. Return warnings."""
    try:
        proposals.close(session.repo, proposal, status)
        if proposal.remote_tip:
            with Link(session.store, lambda: session.identity) as link:
                proposal_remote.withdraw(link, proposal.name, proposal.remote_tip)
    except LoopxError as error:
        if status == "rejected" and session.repo.ref(proposals.OPEN + proposal.name):
            raise
        return [session.redactor.redact(f"Its branch remains; run this again later. {error.message}")]
    return []


def _open_pull_request(session: Caller, proposal: Proposal, title: str, body: str) -> tuple[str | None, bool]:
    """Return the pull request's address, and whether it is new. A remote on no known forge gets none."""
    from loopx.forge import repositories
    from loopx.forge.connecting import connect_to

    try:
        repository = repositories.of_remote(session.repo, local.declared_remote(session.repo))
    except Refused:
        return None, False
    head = proposals.BRANCHES + proposal.name
    try:
        with connect_to(session.repo, repository, session.redactor.redact) as forge:
            pull, created = forge.open_pull_request(base=STATE_BRANCH, head=head, title=title, body=body)
            if not created:  # or reviewers would read the description of an earlier version
                forge.edit_pull_request(pull.number, body=body)
    except LoopxError as error:
        error.hint += (
            f" {head} is pushed: submit again, or open its pull request into {STATE_BRANCH} by hand."
        )
        raise
    return pull.url, created
