"""Proposals and conflicts with their values whole, for a person who has to choose."""

from loopx import trust
from loopx.commands import proposal
from loopx.commands.diff import revision_to_read
from loopx.kernel import conflicts
from loopx.kernel.context import Context
from loopx.kernel.operation import Listing, reads, runs
from loopx.session import Session
from loopx.sharing import proposals
from loopx.sharing.proposal_summary import preview


class WholeProposal(proposal.ProposalDiff):
    untrusted: list[str]  # the commands that would hold turns until `loopx trust`


@runs("dashboard proposal", "read")
def whole_proposal(session: Session, request: proposal.Show) -> WholeProposal:
    """What accepting a proposal would change, and the commands that this clone would have to trust."""
    state = revision_to_read(session)
    merged = preview(session.store, proposals.find(session.store, state, request.name), state)
    commands: list[str] = []
    for change in merged.changes:
        if change.after:
            commands += change.after.commands()
    return {
        **proposal.show(session, request),
        "conflicts": [conflicts.summary(conflict) for conflict in merged.conflicts],
        "untrusted": trust.untrusted(session.repo, commands),
    }


@reads("dashboard conflicts")
def whole_conflicts(context: Context, request: Listing) -> conflicts.Conflicts:
    """What two clones disagree on."""
    return conflicts.listed(context.state, request, most=conflicts.WHOLE_TEXT)
