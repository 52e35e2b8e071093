"""Proposals on the declared remote: bringing them in, publishing one, and taking one down."""

from loopx.errors import ConflictError, Refused, Unavailable
from loopx.sharing import proposals, transport
from loopx.sharing.proposals import BRANCHES, OPEN, Proposal
from loopx.sharing.sync import Link


def fetch(link: Link) -> tuple[list[Proposal], list[Proposal]]:
    """Fetch every proposal. Returns the open ones that are new or changed, and ours that were put away."""
    repo, before = link.repo, proposals.fetched(link.repo)
    transport.fetch(repo, link.name, f"{OPEN}*", "--prune")
    after, news, closed = proposals.fetched(repo), [], []
    for found in proposals.listed(link.store, str(link.ours())):
        was, now = before.get(found.name), after.get(found.name)
        withdrawn = was and not now and found.here and repo.is_ancestor(found.here, was)
        if found.here and (found.status == "merged" or withdrawn) and not proposals.in_use(repo, found):
            closed.append(found._replace(status="merged" if found.status == "merged" else "rejected"))
            proposals.close(repo, found, closed[-1].status)
        elif found.status == "open" and now not in (None, was, found.here):
            news.append(found)
    return news, closed


def publish(link: Link, found: Proposal, shared: str) -> None:
    """Push a proposal. An earlier one of that name gives way only if it is merged or rejected."""
    if found.there == found.tip:
        return
    link.require_clean(found.tip, shared)
    if not found.there and (other := proposals.fetched(link.repo).get(found.name)):
        rejected = link.repo.ref(proposals.CLOSED["rejected"] + found.name) == other
        if not rejected and not proposals.is_merged(link.store, other, shared):
            raise ConflictError(
                "proposal_exists",
                f"{link.name} has another open proposal called {found.name}.",
                f"Rename yours: git branch -m {BRANCHES}{found.name} {BRANCHES}NEW-NAME",
            )
        withdraw(link, found.name, other)
    _push(link, found.tip, found.name)
    transport.fetch(link.repo, link.name, OPEN + found.name)


def withdraw(link: Link, name: str, tip: str) -> None:
    """Delete the remote's branch, which closes its pull request. Any work on it but `tip` is left alone."""
    now = transport.fetch(link.repo, link.name, OPEN + name)
    if now and now != tip:
        message = f"{name} has changed on {link.name}, and stays open there."
        raise ConflictError("proposal_changed", message, f"See `loopx proposal diff {name}`.")
    if now:
        _push(link, "", name)
    link.repo.git("update-ref", "-d", transport.tracking_ref(link.name, OPEN + name))


def _push(link: Link, revision: str, name: str) -> None:
    pushed = link.push(revision, OPEN + name)
    if pushed.status == "refused":
        hint = f"Nothing was lost. Branch protection must leave {BRANCHES}* open to pushes and deletion."
        raise Refused("push_refused", f"{link.name} refuses {BRANCHES}{name}: {pushed.said}", hint)
    if pushed.status != "accepted":
        message = f"Could not push {BRANCHES}{name} to {link.name}: {pushed.said}"
        raise Unavailable("push_failed", message, "Nothing was lost. Try again.")
