"""Proposals on the declared remote: bringing them in, publishing one, and taking one down."""

from loopx.errors import Conflict, Refused, Unavailable
from loopx.store import proposals, transport
from loopx.store.proposals import BRANCHES, OPEN, Proposal
from loopx.store.sync import Link


def fetch(link: Link) -> list[Proposal]:
    """Fetch every proposal, and put away ours that were merged or taken down. Returns those."""
    before = proposals.fetched(link.repo)
    transport.fetch(link.repo, link.name, f"{OPEN}*", "--prune")
    closed = []
    for found in proposals.listed(link.store, str(link.ours())):
        withdrawn = found.there is None and before.get(found.name) == found.here
        if found.here and (found.status == "merged" or withdrawn) and not proposals.in_use(link.repo, found):
            closed.append(found._replace(status="merged" if found.status == "merged" else "rejected"))
            proposals.close(link.repo, found, closed[-1].status)
    return closed


def publish(link: Link, found: Proposal, shared: str) -> None:
    """Push a proposal. An earlier one of that name gives way only if it is merged or rejected."""
    if found.there == found.tip:
        return
    link.require_clean(found.tip, shared)
    if found.there and not link.repo.is_ancestor(found.there, found.tip):
        rejected = link.repo.ref(proposals.CLOSED["rejected"] + found.name) == found.there
        if not rejected and not proposals.is_merged(link.store, found.there, shared):
            raise Conflict(
                "proposal_exists",
                f"{link.name} has another open proposal called {found.name}.",
                f"Rename yours: git branch -m {BRANCHES}{found.name} {BRANCHES}NEW-NAME",
            )
        withdraw(link, found)
    _push(link, found.tip, found.name)
    transport.fetch(link.repo, link.name, OPEN + found.name)


def withdraw(link: Link, found: Proposal) -> None:
    """Delete the remote's branch, which closes its pull request. Newer work on it is left alone."""
    now = transport.fetch(link.repo, link.name, OPEN + found.name)
    if now and now != found.there:
        message = f"{found.name} has changed on {link.name}, and stays open there."
        raise Conflict("proposal_changed", message, f"See `loopx proposal diff {found.name}`.")
    if now:
        _push(link, "", found.name)
    link.repo.git("update-ref", "-d", transport.tracking_ref(link.name, OPEN + found.name))


def _push(link: Link, revision: str, name: str) -> None:
    pushed = transport.push(link.repo, link.name, revision, OPEN + name)
    if pushed.status == "refused":
        hint = f"Nothing was lost. Branch protection must leave {BRANCHES}* open to pushes and deletion."
        raise Refused("push_refused", f"{link.name} refuses {BRANCHES}{name}: {pushed.said}", hint)
    if pushed.status != "accepted":
        message = f"Could not push {BRANCHES}{name} to {link.name}: {pushed.said}"
        raise Unavailable("push_failed", message, "Nothing was lost. Try again.")
