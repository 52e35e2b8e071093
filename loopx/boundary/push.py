"""What a push would publish, and whether it may."""

from __future__ import annotations

from loopx import local
from loopx.boundary.objects import Objects
from loopx.boundary.policy import FILE, Policy
from loopx.boundary.scan import REF_NAME, Scan, is_state
from loopx.errors import Refused
from loopx.git import remotes
from loopx.git.repo import address

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable, Sequence

    from loopx.boundary.scan import Finding
    from loopx.git import Repo

STATE_PREFIXES = ("refs/heads/loopx/", "refs/loopx/")


class Update:
    """One ref of a push, by its name on the receiving side. An absent id is None."""

    __slots__ = ("new", "old", "ref")

    def __init__(self, ref: str, old: str, new: str) -> None:
        self.ref = ref
        self.old = _id_or_none(old)
        self.new = _id_or_none(new)


def _id_or_none(oid: str) -> str | None:
    """Git writes an absent id as all zeros."""
    if oid.strip("0"):
        return oid
    return None


def scan_unpushed(repo: Repo, tip: str, published: Iterable[str], allowed: Collection[str]) -> list[Finding]:
    """The findings in the commits that `tip` has and none of `published` has.

    `allowed` holds the fingerprints that the state branch allows.
    """
    with Objects(repo) as objects:
        scan = Scan(objects, allowed_in_state=lambda: allowed)
        scan.commits(new_commits(objects, [tip], published))
        return scan.findings


def new_commits(objects: Objects, tips: Iterable[str], published: Iterable[str]) -> list[str]:
    """The commits that `tips` reach and `published` do not, oldest first."""
    return objects.commit_ids("--reverse", revisions=[*tips, *(f"^{oid}" for oid in published)])


def scan_updates(scan: Scan, updates: Sequence[Update], published: Sequence[str]) -> None:
    """Scan all that the updates bring: names, tags and commits."""
    tips = []
    for update in updates:
        if update.new:
            if not update.old:
                scan.text(REF_NAME, update.ref)
            # An id that cannot be read stays in, so that the walk fails on it.
            tips.append(scan.peel(update.new) or update.new)
    scan.commits(new_commits(scan.objects, tips, published))


def check_push(
    objects: Objects,
    remote: str,
    url: str,
    updates: Sequence[Update],
    allowed_in_state: Callable[[], Collection[str]],
    shared_state: Callable[[], list[str]],
) -> Scan:
    """Refuse state that is bound for an undeclared remote, and scan what the remote does not have yet.

    `shared_state` is called if the push carries state. It returns the remote's state tip, or raises.
    """
    policy = Policy.load(objects.repo)
    for update in updates:
        if not update.new:
            continue
        # The branch being pushed need not be the one checked out, and brings its own exceptions.
        found = objects.get(f"{update.new}:{FILE}")
        if found:
            policy.read(found[2], f"{FILE} in {update.ref}")
    published = [update.old for update in updates if update.old and objects.get(update.old)]
    published += _tracked_by(objects.repo, remote, url, updates)
    state_source = _state_in(objects, updates, published)
    if state_source:
        _require_declared(objects.repo, remote, url, state_source)
        published += shared_state()
    scan = Scan(objects, policy, allowed_in_state)
    scan_updates(scan, updates, published)
    return scan


def _state_in(objects: Objects, updates: Sequence[Update], published: Sequence[str]) -> str | None:
    """Name the refs, or else the first commit, by which the push carries state."""
    tips = {update.ref: update.new for update in updates if update.new}
    refs = [ref for ref, tip in tips.items() if ref.startswith(STATE_PREFIXES) or is_state(objects, tip)]
    commits = new_commits(objects, tips.values(), published)
    if refs:
        return ", ".join(refs)
    for oid in commits:
        if is_state(objects, oid):
            return f"commit {oid[:12]}"
    return None


def _require_declared(repo: Repo, remote: str, url: str, what: str) -> None:
    declared = local.declared_remote(repo)
    if declared and [address(url)] == local.declared_addresses(repo)[1:]:
        return
    if declared:
        where = f"only to the remote '{declared}'"
    else:
        where = "nowhere, as no remote is declared for it"
    share = "To share state, run `loopx remote set NAME` and `loopx sync`."
    if remote == declared:
        where += " at the URL that it had when it was declared"
        share = f"If the state may go to {address(url)}, run `loopx remote set {declared}` again."
    message = f"This push would publish LoopX state ({what}), which may go {where}."
    raise Refused("undeclared_remote", message, f"Push your code branches by name. {share}")


def _tracked_by(repo: Repo, remote: str, url: str, updates: Sequence[Update]) -> list[str]:
    """The ids that this remote's tracking refs show it to have, as far as they can be believed."""
    push_urls = remotes.push_urls(repo, remote)
    # A bare URL has no tracking refs, and those of a remote with several URLs speak only for the first.
    if not push_urls or (len(push_urls) > 1 and url != remotes.fetch_url(repo, remote)):
        return []
    prefix = f"refs/remotes/{remote}/"
    # The state's tracking refs are not trusted, because they survive a purge and a change of URL.
    tracking = {ref: oid for ref, oid in repo.refs(prefix).items() if not ref.startswith(f"{prefix}loopx/")}
    tracking.pop(f"{prefix}HEAD", None)
    for update in updates:
        branch = update.ref.removeprefix("refs/heads/")
        # The remote lacks a branch that we track. If that is its main one, it is a different repository now.
        if not update.old and prefix + branch in tracking:
            if branch in ("main", "master"):
                return []
            del tracking[prefix + branch]
    return list(tracking.values())
