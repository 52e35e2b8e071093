"""`proposal list`, `diff`, `accept`, `reject` and `submit`."""

from collections.abc import Iterator
from typing import NotRequired, cast

from typing_extensions import TypedDict

from loopx.commands.diff import Difference, difference, render_difference, revision_to_read
from loopx.kernel import conflicts
from loopx.kernel.operation import Counted, Listing, argument, option, request, runs
from loopx.model.values import Line, clip
from loopx.session import Session
from loopx.sharing import diff, proposals
from loopx.sharing.proposal_summary import ProposalSummary, concerns, preview, summarize
from loopx.text import Result, ago, count, paint, plain, renders, table

STATUS_COLOURS = {"open": "yellow", "merged": "green", "rejected": "red"}


class ProposalList(Counted):
    revision: str
    proposals: list[ProposalSummary]
    closed_count: int


@request
class Which(Listing):
    all: bool = option("The merged and the rejected too.", default=False)


@runs("proposal list", "read")
def list_proposals(session: Session, request: Which) -> ProposalList:
    """List the proposals that wait for review."""
    store = session.store
    state = revision_to_read(session)
    known = proposals.listed(store, state)
    closed = [proposal for proposal in known if proposal.status != "open"]
    matched = [proposal for proposal in known if proposal.status == "open"]
    if request.all:
        matched += closed
    if session.call.goal_id:
        goal_id = session.context().goal().goal_id
        matched = [proposal for proposal in matched if concerns(preview(store, proposal, state), goal_id)]
    summaries = [
        summarize(session, proposal, preview(store, proposal, state)) for proposal in request.cut(matched)
    ]
    return {
        "revision": state,
        "proposals": summaries,
        "closed_count": len(closed),
        **request.counted(len(matched)),
    }


@renders("proposal list")
def render_list(result: Result) -> Iterator[str]:
    summaries = result["proposals"]
    for proposal in summaries:
        yield _heading(proposal)
        yield f"  {proposal['summary']}"
    if any(proposal["status"] == "open" for proposal in summaries):
        yield paint("Review with `loopx proposal diff NAME`, then `accept`, `reject` or `submit`.", "dim")
    elif not summaries:
        yield "No proposal waits for review."
        if result["closed_count"]:
            yield paint(f"--all shows {count(result['closed_count'], 'proposal')} merged or rejected.", "dim")


def _heading(proposal: Result) -> str:
    status = proposal["status"]
    colour = STATUS_COLOURS[status]
    if status == "open" and proposal["submitted"]:
        status = "submitted"
    origin = f"by {proposal['proposed_by']} {ago(proposal['updated_at'])}"
    return f"{paint(proposal['name'], 'cyan')}  {paint(status, colour)}  {paint(origin, 'dim')}"


class ProposalDiff(Difference):
    proposal: ProposalSummary
    conflicts: list[conflicts.ConflictSummary]


@request
class Named:
    name: Line = argument("The proposal.")


@request
class Show(Named, Listing):
    pass


@runs("proposal diff", "read")
def show(session: Session, request: Show) -> ProposalDiff:
    """Show what accepting a proposal would change."""
    state = revision_to_read(session)
    proposal = proposals.find(session.store, state, request.name)
    merged = preview(session.store, proposal, state)
    shown_conflicts = request.cut(merged.conflicts)
    return {
        "proposal": summarize(session, proposal, merged),
        "conflicts": [conflicts.summary(conflict, conflicts.LISTED_TEXT) for conflict in shown_conflicts],
        **difference(state, diff.entries(merged.changes), request),
    }


@renders("proposal diff")
def render_diff(result: Result) -> Iterator[str]:
    proposal = result["proposal"]
    yield _heading(proposal)
    yield from render_difference(result)
    for conflict in result["conflicts"]:
        cause = conflict["cause"] or "both sides changed it"
        yield f"{paint('!', 'red')} {conflict['field']} of {conflict['path']}: {cause}"
        sides = [
            (paint("proposed", "dim"), clip(plain(conflict["ours"]))),
            (paint("in the state", "dim"), clip(plain(conflict["theirs"]))),
        ]
        yield from table(sides, "    ")
    if proposal["needs_review"] and proposal["status"] == "open":
        yield paint(f"Needs an operator's review: {', '.join(proposal['needs_review'])}.", "dim")


class Closed(TypedDict):
    changed: bool
    revision: str
    proposal: ProposalSummary
    warnings: NotRequired[list[str]]
    dry_run: NotRequired[bool]
    would_change: NotRequired[bool]


@request
class Accept(Named):
    head: Line | None = option("Refuse unless the proposal is still at this revision.", default=None)


@runs("proposal accept", "write")
def accept(session: Session, request: Accept) -> Closed:
    """Merge a proposal into the state, as one commit. Its commands still need `loopx trust`."""
    from loopx.sharing import proposal_actions

    return cast(Closed, proposal_actions.accept(session, request.name, request.head))


@runs("proposal reject", "write")
def reject(session: Session, request: Named) -> Closed:
    """Close a proposal without merging it. An agent may withdraw one that is all its own."""
    from loopx.sharing import proposal_actions

    return cast(Closed, proposal_actions.reject(session, request.name))


@renders("proposal accept", "proposal reject")
def render_summary(result: Result) -> Iterator[str]:
    yield _heading(result["proposal"])
    yield f"  {result['proposal']['summary']}"


class Submitted(TypedDict):
    changed: bool
    revision: str | None
    proposal: ProposalSummary
    remote: str
    url: str | None  # null if the remote is not on GitHub
    title: str
    body: str
    dry_run: NotRequired[bool]
    would_change: NotRequired[bool]


@runs("proposal submit", "write")
def submit(session: Session, request: Named) -> Submitted:
    """Push a proposal to the declared remote, and open its pull request or bring that up to date."""
    from loopx.sharing import proposal_actions

    return cast(Submitted, proposal_actions.submit(session, request.name))


@renders("proposal submit")
def render_submitted(result: Result) -> Iterator[str]:
    yield from render_summary(result)
    if result.get("dry_run"):
        yield from ("", paint(result["title"], "bold"), "", result["body"])
    elif result["url"]:
        yield f"Pull request: {result['url']}"
    else:
        proposal = result["proposal"]
        yield f"Pushed {proposal['branch']} to {result['remote']}, which is on no forge that loopx knows."
        yield f"Ask for a merge into loopx/state, or sync and run `loopx proposal accept {proposal['name']}`."
