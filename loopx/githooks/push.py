"""The checks on a push: before it leaves, and when a server receives it."""

from __future__ import annotations

import os
import sys

from loopx.boundary import sources
from loopx.boundary.policy import FILE, Policy
from loopx.boundary.push import STATE_PREFIXES, Update, check_push, new_commits, scan_updates
from loopx.boundary.scan import Scan, is_state
from loopx.errors import Refused, UsageError
from loopx.git import STATE_BRANCH, STATE_REF
from loopx.githooks import state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopx.boundary.objects import Objects
    from loopx.boundary.scan import Finding


def pre_push(objects: Objects, args: list[str]) -> list[Finding]:
    """Scan what the push would publish, and keep state from any remote but the declared one."""
    if not args and "PRE_COMMIT" in os.environ:
        args, updates = _from_framework(objects)
    elif len(args) == 2:
        updates = [Update(ref, old, new) for _, new, ref, old in _rows(4)]
    else:
        raise UsageError("usage", "pre-push takes the remote's name and URL.", "Pass on git's arguments.")
    name, url = args
    scan = check_push(
        objects,
        name,
        url,
        updates,
        lambda: state.allowed(objects, _state_tips(updates)),
        lambda: _shared_state(objects, url, updates),
    )
    # `loopx sync` pushes state, and says what is waiting in its own way.
    if not scan.findings and any(not update.ref.startswith(STATE_PREFIXES) for update in updates):
        state.mention_gates(objects)
    return scan.findings


def _shared_state(objects: Objects, url: str, updates: list[Update]) -> list[str]:
    """The remote's tip of the state, if the push brings back no history that the remote has dropped.

    It is fetched, since git names only the refs that it will move. Ancestry decides, not the scanner:
    what a person purged may be nothing that this clone's rules would find.
    """
    from loopx.git import refs, transport
    from loopx.sharing import remote

    scratch = f"refs/loopx/asked-{os.getpid()}"
    tip = transport.fetch(objects.repo, url, STATE_REF, into=scratch)
    refs.force(objects.repo, scratch, None)
    shared = []
    if tip:
        shared.append(tip)
    last_seen = remote.seen(objects.repo).revision
    tips = [update.new for update in updates if update.new]
    dropped: set[str] = set()
    if last_seen and objects.get(last_seen):
        dropped.update(new_commits(objects, [last_seen], shared))
    if tip:
        roots = objects.commit_ids("--max-parents=0", revisions=[*tips, f"^{tip}"])
        purge = [update.new for update in updates if update.ref == STATE_REF]  # one commit, with no history
        dropped |= {root for root in roots if root not in purge and is_state(objects, root)}
    if dropped and not dropped.isdisjoint(new_commits(objects, tips, shared)):
        raise Refused(
            "remote_rewritten",
            f"This push holds history that the remote's {STATE_BRANCH} lacks: it may have been purged.",
            "Push your code branches by name, and run `loopx sync`, which says how to go on.",
        )
    return shared


def _from_framework(objects: Objects) -> tuple[list[str], list[Update]]:
    """The hook's arguments and one ref of the push, from the pre-commit framework's environment."""
    name, url, ref, source, old, new = (
        os.environ.get(f"PRE_COMMIT_{key}", "")
        for key in ("REMOTE_NAME", "REMOTE_URL", "REMOTE_BRANCH", "LOCAL_BRANCH", "FROM_REF", "TO_REF")
    )
    tip = objects.resolve(new or source or "HEAD")
    return [name, url], [Update(ref, old, tip)]


def pre_receive(objects: Objects, _: list[str]) -> list[Finding]:
    """On a server, scan what a push brings, and check its changes to the state branch."""
    updates = [Update(ref, old, new) for old, new, ref in _rows(3)]
    # Exceptions for code come from commits already accepted, so a push cannot loosen its own check.
    policy = Policy.load(objects.repo)
    for accepted in ("HEAD", *(update.old for update in updates if update.old)):
        _read_policy(objects, accepted, policy)
    for update in updates:
        # Once accepted, a policy that does not parse would block even the push that repairs it.
        if update.new:
            _read_policy(objects, update.new, Policy())
    scan = Scan(objects, policy, lambda: state.allowed(objects, _state_tips(updates)))
    # LFS content goes to its own server, before this hook runs, and so is seldom here to be read.
    scan.requires_lfs_content = False
    scan_updates(scan, updates, list(objects.ref_targets()))
    if not scan.findings:
        for update in updates:
            if update.ref == STATE_REF:
                _check_state_push(objects, update.old, update.new)
    return scan.findings


def _read_policy(objects: Objects, revision: str, policy: Policy) -> None:
    """Add the directives of the revision's policy file, if it has one."""
    policy_file = objects.get(f"{revision}:{FILE}")
    if policy_file:
        _oid, _kind, content = policy_file
        policy.read(content, FILE)


def _check_state_push(objects: Objects, old: str | None, new: str | None) -> None:
    """Everything that a server demands of a change to the state branch."""
    if new is None or (old and not objects.is_ancestor(old, new)):
        raise Refused(
            "state_rewritten",
            f"This push would delete or rewrite {STATE_BRANCH}, and lose writes that others rely on.",
            "Run `loopx sync`, which merges. To undo a change, use `loopx rollback plan`. A leak is purged "
            "on the server itself, not by a push: see 'Purging a pushed leak' in docs/reference/recovery.md.",
        )
    state.validate(objects, sources.between(objects, old, new))
    if old:
        from loopx.sharing import audit
        from loopx.store.store import Store

        store = Store(objects.repo)
        before, after = (store.snapshot(each, keep=False) for each in (old, new))
        for found, _ in audit.violations(before, after):
            raise Refused(found.rule, found.message, "Undo it with `git revert`, and use a loopx command.")


def _state_tips(updates: list[Update]) -> list[str]:
    return [update.new for update in updates if update.new and update.ref.startswith(STATE_PREFIXES)]


def _rows(width: int) -> list[list[str]]:
    """The fields of each line of git's input, split from the right because the first may hold spaces."""
    lines = os.fsdecode(sys.stdin.buffer.read()).split("\n")
    rows = [line.rsplit(" ", width - 1) for line in lines if line]
    if any(len(row) != width for row in rows):
        raise UsageError("usage", "The hook's input is not git's list of refs.", "Pass on git's input whole.")
    return rows
