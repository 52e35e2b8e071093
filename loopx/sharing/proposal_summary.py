"""Describing a proposal: what it would change, and its summary for lists."""

from typing_extensions import TypedDict

from loopx.git import history
from loopx.git.commits import NOBODY
from loopx.kernel import review
from loopx.kernel.state import State
from loopx.model import layout, times
from loopx.sharing import diff, merge, proposals
from loopx.sharing.caller import Caller
from loopx.sharing.merge_preview import MergePreview
from loopx.sharing.proposals import Proposal, Status
from loopx.store.store import Store


class ProposalSummary(TypedDict):
    name: str
    status: Status
    branch: str
    head: str
    submitted: bool  # the remote has all of it
    proposed_by: str
    updated_at: str
    summary: str
    change_count: int
    conflict_count: int
    needs_review: list[str]


def preview(store: Store, proposal: Proposal, state: str) -> MergePreview:
    """An open proposal merged into the revision `state`, or a closed one as it was made."""
    if proposal.status == "open":
        return MergePreview(store.snapshot(state), proposal.tip)
    fork = merge.common_base(store, proposal.tip, state, NOBODY).revision
    if fork == proposal.tip:  # the state has its commits, so the merge base does not show where it began
        fork = _starting_point(store, proposal)
    return MergePreview(store.snapshot(fork or state, keep=False), proposal.tip)


def _starting_point(store: Store, proposal: Proposal) -> str | None:
    """The revision of the state that the proposal started from, or was last brought up to date with."""
    not_its_own = ("--first-parent", "--invert-grep", "-F", f"--grep=Loopx-Proposal: {proposal.name}")
    for commit in history.walk(store.repo, *not_its_own, proposal.tip, limit=1):
        if commit.parents and commit.subject == proposals.UPDATED.format(proposal.name):
            return commit.parents[-1]
        return commit.id
    return None


def summarize(session: Caller, proposal: Proposal, merged: MergePreview) -> ProposalSummary:
    """A proposal's summary, with private text redacted."""
    [last_write] = history.walk(session.repo, "--first-parent", "--no-merges", proposal.tip, limit=1)
    author = last_write.trailer("Loopx-Actor") or last_write.author
    entries = diff.entries(merged.changes)
    summary = []
    if entries or not merged.conflicts:
        summary.append(diff.summary(entries))
    if merged.conflicts:
        summary.append(f"clashes with the state in {len(merged.conflicts)} field(s)")
    name = session.redactor.redact(proposal.name)
    return {
        "name": name,
        "status": proposal.status,
        "branch": proposals.BRANCHES + name,
        "head": proposal.tip,
        "submitted": proposal.remote_tip == proposal.tip,
        "proposed_by": session.redactor.redact(author[:200]),
        "updated_at": times.from_seconds(last_write.time),
        "summary": "; ".join(summary),
        "change_count": len(entries),
        "conflict_count": len(merged.conflicts),
        "needs_review": review.needed(State(merged.base), merged.changes),
    }


def concerns(merged: MergePreview, goal_id: str) -> bool:
    """Whether a proposal changes this goal, or only the project as a whole."""
    goal_ids = {layout.goal_of(path) for path in merged.touched_paths} - {None}
    return not goal_ids or goal_id in goal_ids
