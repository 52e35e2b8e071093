"""Proposals on the declared remote: bringing them in, publishing one, and taking one down."""

from loopx.errors import ConflictError, Refused, Unavailable
from loopx.git import refs, transport
from loopx.sharing import proposals
from loopx.sharing.link import Link
from loopx.sharing.proposals import BRANCHES, OPEN, Proposal


def fetch(link: Link) -> tuple[list[Proposal], list[Proposal]]:
    """Fetch every proposal. Return the open ones that are new or changed, and ours that this closed."""
    repo = link.repo
    tips_before = proposals.fetched(repo)
    transport.fetch(repo, link.name, f"{OPEN}*", "--prune")
    tips_after = proposals.fetched(repo)
    arrived = []
    closed = []
    for proposal in proposals.listed(link.store, str(link.ours())):
        before = tips_before.get(proposal.name)
        after = tips_after.get(proposal.name)
        local_tip = proposal.local_tip
        deleted_there = before and not after and local_tip and repo.is_ancestor(local_tip, before)
        is_over = proposal.status == "merged" or deleted_there
        if local_tip and is_over and not proposals.is_checked_out(repo, proposal.name):
            if proposal.status != "merged":
                proposal = proposal._replace(status="rejected")
            proposals.close(repo, proposal, proposal.status)
            closed.append(proposal)
        elif proposal.status == "open" and after not in (None, before, local_tip):
            arrived.append(proposal)
    return arrived, closed


def publish(link: Link, proposal: Proposal, shared: str) -> None:
    """Push a proposal. An earlier one of that name is replaced only if it is merged or rejected."""
    if proposal.remote_tip == proposal.tip:
        return
    name = proposal.name
    link.require_clean(proposal.tip, shared)
    namesake = proposals.fetched(link.repo).get(name)
    if namesake and not proposal.remote_tip:
        rejected = link.repo.ref(proposals.CLOSED["rejected"] + name) == namesake
        if not rejected and not proposals.is_merged(link.store, namesake, shared):
            raise ConflictError(
                "proposal_exists",
                f"{link.name} has another open proposal called {name}.",
                f"Rename yours: git branch -m {BRANCHES}{name} {BRANCHES}NEW-NAME",
            )
        withdraw(link, name, namesake)
    _push(link, proposal.tip, name)
    transport.fetch(link.repo, link.name, OPEN + name)


def withdraw(link: Link, name: str, tip: str) -> None:
    """Delete the remote's branch, which closes its pull request. Refuse if it has moved on from `tip`."""
    remote_tip = transport.fetch(link.repo, link.name, OPEN + name)
    if remote_tip and remote_tip != tip:
        message = f"{name} has changed on {link.name}, and stays open there."
        raise ConflictError("proposal_changed", message, f"See `loopx proposal diff {name}`.")
    if remote_tip:
        _push(link, "", name)
    refs.force(link.repo, transport.tracking_ref(link.name, OPEN + name), None)


def _push(link: Link, revision: str, name: str) -> None:
    pushed = link.push(revision, OPEN + name)
    if pushed.status == "refused":
        hint = f"Nothing was lost. Branch protection must leave {BRANCHES}* open to pushes and deletion."
        raise Refused("push_refused", f"{link.name} refuses {BRANCHES}{name}: {pushed.said}", hint)
    if pushed.status != "accepted":
        message = f"Could not push {BRANCHES}{name} to {link.name}: {pushed.said}"
        raise Unavailable("push_failed", message, "Nothing was lost. Try again.")
