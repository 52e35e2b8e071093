"""Proposals: writes that wait for review, each on a branch of its own that starts from the shared state."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from loopx import local
from loopx.errors import Refused
from loopx.git import Repo
from loopx.kernel.changes import changed_records, record_key
from loopx.kernel.tree import changed_paths
from loopx.sharing import merge, remote
from loopx.sharing.merge_preview import NOBODY, MergePreview
from loopx.store import commits
from loopx.store.branch import checkouts
from loopx.store.commits import DURABLE, Identity
from loopx.store.snapshot import Snapshot
from loopx.store.store import Store
from loopx.store.transact import Attempt, Outcome

BRANCHES = "loopx/proposals/"
OPEN = f"refs/heads/{BRANCHES}"
UPDATED = "Bring proposal {} up to date"
Status = Literal["open", "merged", "rejected"]
CLOSED: dict[Status, str] = {"merged": "refs/loopx/merged/", "rejected": "refs/loopx/rejected/"}


class Proposal(NamedTuple):
    name: str
    tip: str
    status: Status
    here: str | None = None  # this clone's branch
    there: str | None = None  # the remote's, as last fetched, unless that is another proposal of this name


def lock(repo: Repo) -> local.Lock:
    return local.Lock(local.clone_path(repo, "proposals.lock"))


def named(repo: Repo, prefix: str) -> dict[str, str]:
    return {ref.removeprefix(prefix): oid for ref, oid in repo.refs(prefix).items()}


def fetched(repo: Repo) -> dict[str, str]:
    """The proposals on the declared remote, as last fetched."""
    name = local.declared_remote(repo)
    return named(repo, f"refs/remotes/{name}/{BRANCHES}") if name else {}


def listed(store: Store, state: str, only: str | None = None) -> list[Proposal]:
    """Every proposal that this clone knows, by name, as it stands against the revision `state`."""
    here, there = named(store.repo, OPEN), fetched(store.repo)
    closed = [
        Proposal(name, tip, status, there=there.get(name))
        for status, prefix in CLOSED.items()
        for name, tip in named(store.repo, prefix).items()
        if only in (None, name)
    ]
    found = {each.name: each for each in closed}
    for name in (name for name in {*here, *there} if only in (None, name)):
        mine, other = here.get(name), there.get(name)
        if not mine and name in found and store.repo.is_ancestor(str(other), found[name].tip):
            continue  # it was closed here, and the remote has not heard yet
        tip = mine if mine and not (other and store.repo.is_ancestor(mine, other)) else str(other)
        other = other if other and store.repo.is_ancestor(other, tip) else None
        found[name] = Proposal(name, tip, "merged" if is_merged(store, tip, state) else "open", mine, other)
    return sorted(found.values())


def find(store: Store, state: str, name: str) -> Proposal:
    for found in listed(store, state, name.removeprefix(BRANCHES)):
        return found
    hint = "See `loopx proposal list --all`; `loopx sync` brings in those that others submitted."
    raise Refused("proposal_not_found", f"There is no proposal {name}.", hint)


def is_merged(store: Store, tip: str, state: str) -> bool:
    """Whether the state has ever said all that the proposal does.

    A squash or a rebase leaves no ancestry to go by, and a later write may have changed the same field.
    """
    searched, merged = store.cache.get(f"merged:{tip}", None) or ("", False)
    if searched == state or (merged and store.repo.is_ancestor(searched, state)):
        return merged
    fork = merge.common_base(store, tip, state, NOBODY)
    paths = [path for each in changed_records(fork, store.snapshot(tip, keep=False)) for path in each]
    past = [f"^{each}" for each in (fork.revision, not merged and searched) if each]
    asked = "\n".join([state, *past, "--", *paths[:100], ""]).encode(errors="surrogateescape")
    options = ["--reverse", "--full-history", "--ignore-missing", "--stdin"]
    options += ["--ancestry-path"] if fork.revision else []  # a side branch may still hold an older value
    touching = store.repo.git("--literal-pathspecs", "rev-list", *options, stdin=asked).split()
    merged = not paths or any(
        MergePreview(store.snapshot(each, keep=False), tip, fork).adds_nothing for each in touching
    )
    store.cache.put(f"merged:{tip}", state, (state, merged))
    return merged


def sole_author(repo: Repo, tip: str, state: str) -> str | None:
    """Who made every write of a proposal, if one actor did."""
    shape = "--format=%(trailers:key=Loopx-Actor,valueonly,separator=%x20)"
    actors = {
        *repo.git("log", "--no-merges", "--no-show-signature", shape, tip, f"^{state}", "--").split("\n")
    }
    return actors.pop() if len(actors) == 1 else None


def shared_tip(store: Store) -> str:
    """What others have too. With no remote, or before the first sync, that is this clone's state."""
    tip = str(store.current().revision)
    return (remote.seen(store.repo).revision or tip) if local.declared_remote(store.repo) else tip


def start(store: Store, name: str, who: Callable[[], Identity]) -> Snapshot:
    """What the next write to a proposal builds on: the shared state with the proposal so far."""
    shared = shared_tip(store)
    found = next(iter(listed(store, str(store.current().revision), name)), None)
    if found is None or found.status != "open":
        return store.snapshot(shared)
    tip = found.tip
    if not store.repo.is_ancestor(shared, tip) and not MergePreview(store.snapshot(shared), tip).conflicts:
        tip = merge.commit(store, shared, tip, who(), UPDATED.format(name))
    return store.snapshot(tip, keep=False)


def refreshed(store: Store, found: Proposal, tried: MergePreview, who: Identity) -> Proposal:
    """With the state merged in if both have changed a record, since a forge merges by line and may clash."""
    sides = tried.base, store.snapshot(found.tip, keep=False)
    theirs, ours = ({record_key(path) for path in changed_paths(tried.fork, side)} for side in sides)
    if ours.isdisjoint(theirs):
        return found
    tip = merge.commit(store, str(tried.base.revision), found.tip, who, UPDATED.format(found.name))
    with lock(store.repo):
        move(store.repo, found.name, [f"update {OPEN}{found.name} {tip} {found.here or '0' * 40}"])
    return found._replace(tip=tip, here=tip)


def propose(store: Store, name: str, attempt: Attempt, who: Callable[[], Identity], dry_run: bool) -> Outcome:
    """Land an attempt on the proposal's branch, and leave the state alone."""
    if dry_run:
        return _decide(store, name, attempt, who)
    with lock(store.repo):
        before = store.repo.ref(OPEN + name)
        outcome = _decide(store, name, attempt, who)
        if outcome.changed:
            move(store.repo, name, [f"update {OPEN}{name} {outcome.revision} {before or '0' * 40}"])
        return outcome


def _decide(store: Store, name: str, attempt: Attempt, who: Callable[[], Identity]) -> Outcome:
    base = start(store, name, who)
    if base.redactor.redact(name) != name:
        raise Refused("boundary_violation", "The proposal's name holds something private.", "Choose another.")
    try:
        outcome = attempt(base)
    except Refused as error:
        if error.code.endswith(("not_found", "not_registered")) and shared_tip(store) != store.tip().revision:
            error.hint += " A proposal starts from the shared state: if this is new here, run `loopx sync`."
        raise
    return outcome._replace(result={**outcome.result, "proposal": name})


def close(repo: Repo, found: Proposal, status: Status) -> None:
    """Put the branch away. Its commits are kept under a private ref, until the name is closed again."""
    orders = [
        f"update {prefix}{found.name} {found.tip}" if each == status else f"delete {prefix}{found.name}"
        for each, prefix in CLOSED.items()
    ]
    with lock(repo):
        # A write that came after the review was not reviewed, and so keeps the proposal open.
        if repo.ref(OPEN + found.name) == found.here:
            move(repo, found.name, [*orders, *([f"delete {OPEN}{found.name}"] if found.here else [])])


def in_use(repo: Repo, found: Proposal) -> bool:
    return bool(checkouts(repo, OPEN + found.name))


def move(repo: Repo, name: str, orders: list[str]) -> None:
    if checkouts(repo, OPEN + name):
        hint = "Run `git switch --detach` there, then try again."
        raise Refused("branch_checked_out", f"{BRANCHES}{name} is checked out in a work tree.", hint)
    lines = "".join(f"{order}\n" for order in orders).encode()
    done = repo.run(*DURABLE, "update-ref", "-m", "loopx", "--stdin", stdin=lines, check=False)
    if done.returncode:
        raise commits.failure(f"move {BRANCHES}{name}", done.stderr)
