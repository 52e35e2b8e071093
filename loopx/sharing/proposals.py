"""Proposals: writes that wait for review, each on a branch of its own that starts from the shared state."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from loopx import local
from loopx.errors import Refused, Unavailable
from loopx.git import Repo, history, refs, worktrees
from loopx.git.commits import NOBODY, Identity
from loopx.kernel.changes import changed_records, record_key
from loopx.kernel.tree import changed_paths
from loopx.sharing import merge, remote
from loopx.sharing.merge_preview import MergePreview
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
    local_tip: str | None = None  # of this clone's branch
    remote_tip: str | None = None  # as last fetched; unset if the remote has another proposal of this name


def lock(repo: Repo) -> local.Lock:
    """The lock to hold while moving any proposal's refs."""
    return local.Lock(local.clone_path(repo, "proposals.lock"))


def named(repo: Repo, prefix: str) -> dict[str, str]:
    """The tip of each ref under `prefix`, by the rest of its name."""
    return {ref.removeprefix(prefix): oid for ref, oid in repo.refs(prefix).items()}


def fetched(repo: Repo) -> dict[str, str]:
    """The tips of the proposals on the declared remote, as last fetched."""
    name = local.declared_remote(repo)
    if not name:
        return {}
    return named(repo, f"refs/remotes/{name}/{BRANCHES}")


def listed(store: Store, state: str, only: str | None = None) -> list[Proposal]:
    """Every proposal that this clone knows, sorted by name, with its status against the revision `state`."""
    repo = store.repo
    local_tips = named(repo, OPEN)
    remote_tips = fetched(repo)
    by_name: dict[str, Proposal] = {}
    for status, prefix in CLOSED.items():
        for name, tip in named(repo, prefix).items():
            if only in (None, name):
                by_name[name] = Proposal(name, tip, status, remote_tip=remote_tips.get(name))

    for name in {*local_tips, *remote_tips}:
        if only not in (None, name):
            continue
        local_tip = local_tips.get(name)
        remote_tip = remote_tips.get(name)
        if not local_tip and name in by_name and repo.is_ancestor(str(remote_tip), by_name[name].tip):
            continue  # it was closed here, and the remote has not heard yet
        tip = local_tip or str(remote_tip)
        if local_tip and remote_tip:
            if repo.is_ancestor(local_tip, remote_tip):
                tip = remote_tip
            elif not repo.is_ancestor(remote_tip, local_tip):
                remote_tip = None
        status = "open"
        if is_merged(store, tip, state):
            status = "merged"
        by_name[name] = Proposal(name, tip, status, local_tip, remote_tip)
    return sorted(by_name.values())


def find(store: Store, state: str, name: str) -> Proposal:
    """The proposal with this name or branch name. Refuse if there is none."""
    matches = listed(store, state, name.removeprefix(BRANCHES))
    if not matches:
        hint = "See `loopx proposal list --all`; `loopx sync` brings in those that others submitted."
        raise Refused("proposal_not_found", f"There is no proposal {name}.", hint)
    return matches[0]


def is_merged(store: Store, tip: str, state: str) -> bool:
    """Whether some revision of the state has held every change of the proposal.

    Ancestry cannot tell, since a squash or a rebase leaves none. Nor can the current state alone, since
    a later write may have changed the same field.
    """
    searched, merged = store.cache.get(f"merged:{tip}", None) or ("", False)
    if searched == state or (merged and store.repo.is_ancestor(searched, state)):
        return merged
    fork = merge.common_base(store, tip, state, NOBODY)
    paths = [path for group in changed_records(fork, store.snapshot(tip, keep=False)) for path in group]
    options = ["--reverse", "--full-history", "--ignore-missing"]
    revisions = [state]
    if fork.revision:
        revisions.append(f"^{fork.revision}")
        options.append("--ancestry-path")  # a side branch may still hold an older value
    if searched and not merged:
        revisions.append(f"^{searched}")
    candidates = history.ids(store.repo, *options, *revisions, paths=paths[:100])
    merged = not paths or any(
        MergePreview(store.snapshot(revision, keep=False), tip, fork).adds_nothing for revision in candidates
    )
    store.cache.put(f"merged:{tip}", state, (state, merged))
    return merged


def sole_author(repo: Repo, tip: str, state: str) -> str | None:
    """Who made every write of a proposal, if one actor did."""
    writes = history.walk(repo, "--no-merges", tip, f"^{state}")
    actors = {" ".join(write.trailer_values("Loopx-Actor")) for write in writes}
    if len(actors) != 1:
        return None
    return actors.pop()


def shared_tip(store: Store) -> str:
    """The revision that other clones have too. With no remote, or before the first sync, the local tip."""
    tip = str(store.current().revision)
    if local.declared_remote(store.repo):
        return remote.seen(store.repo).revision or tip
    return tip


def start(store: Store, name: str, who: Callable[[], Identity]) -> Snapshot:
    """What the next write to a proposal builds on: the shared state with the proposal so far."""
    shared = shared_tip(store)
    proposal = next(iter(listed(store, str(store.current().revision), name)), None)
    if proposal is None or proposal.status != "open":
        return store.snapshot(shared)
    tip = proposal.tip
    if not store.repo.is_ancestor(shared, tip) and not MergePreview(store.snapshot(shared), tip).conflicts:
        tip = merge.commit(store, shared, tip, who(), UPDATED.format(name))
    return store.snapshot(tip, keep=False)


def bring_up_to_date(store: Store, proposal: Proposal, merged: MergePreview, who: Identity) -> Proposal:
    """Merge the state into a proposal if both changed one record. A forge merges by line, and could clash."""
    proposed = store.snapshot(proposal.tip, keep=False)
    changed_by_state = {record_key(path) for path in changed_paths(merged.fork, merged.base)}
    changed_by_proposal = {record_key(path) for path in changed_paths(merged.fork, proposed)}
    if changed_by_proposal.isdisjoint(changed_by_state):
        return proposal
    tip = merge.commit(store, str(merged.base.revision), proposal.tip, who, UPDATED.format(proposal.name))
    with lock(store.repo):
        move(store.repo, proposal.name, {OPEN + proposal.name: (proposal.local_tip, tip)})
    return proposal._replace(tip=tip, local_tip=tip)


def propose(store: Store, name: str, attempt: Attempt, who: Callable[[], Identity], dry_run: bool) -> Outcome:
    """Commit an attempt on the proposal's branch, and leave the state alone."""
    if dry_run:
        return _decide(store, name, attempt, who)
    with lock(store.repo):
        before = store.repo.ref(OPEN + name)
        outcome = _decide(store, name, attempt, who)
        if outcome.changed:
            move(store.repo, name, {OPEN + name: (before, outcome.revision)})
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


def close(repo: Repo, proposal: Proposal, status: Status) -> None:
    """Delete the local branch. A private ref keeps its commits, until the name is closed again."""
    updates: dict[str, tuple[str, str | None]] = {}
    for closed_status, prefix in CLOSED.items():
        if closed_status == status:
            updates[prefix + proposal.name] = (refs.ANY, proposal.tip)
        else:
            updates[prefix + proposal.name] = (refs.ANY, None)
    if proposal.local_tip:
        updates[OPEN + proposal.name] = (refs.ANY, None)
    with lock(repo):
        # A write that came after the review was not reviewed, and so keeps the proposal open.
        if repo.ref(OPEN + proposal.name) == proposal.local_tip:
            move(repo, proposal.name, updates)


def is_checked_out(repo: Repo, name: str) -> bool:
    return bool(worktrees.on_branch(repo, OPEN + name))


def move(repo: Repo, name: str, updates: refs.Changes) -> None:
    """Change a proposal's refs, all or none."""
    if is_checked_out(repo, name):
        hint = "Run `git switch --detach` there, then try again."
        raise Refused("branch_checked_out", f"{BRANCHES}{name} is checked out in a work tree.", hint)
    if not refs.update(repo, updates):
        message = f"Git could not move {BRANCHES}{name}: something else has just moved it."
        raise Unavailable("git_failed", message, "Nothing was written. Try again.")
