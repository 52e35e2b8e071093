"""What waits in a clone, outside its state: open proposals and untrusted commands.

Each answer is cached under a version that is read from files alone, so a warm read starts no process.
"""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

from loopx import local, trust
from loopx.errors import LoopxError
from loopx.git import Repo, read_text
from loopx.kernel.state import State
from loopx.kernel.tree import Tree, record_at
from loopx.model import layout
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.store.snapshot import Snapshot
from loopx.store.store import Store

# `sharing/proposals.py` writes these refs. It is not imported here, because it loads the whole merge.
PROPOSAL_BRANCHES = "loopx/proposals/"
CLOSED_PROPOSALS = ("refs/loopx/merged/", "refs/loopx/rejected/")
SUGGESTION_PREFIX = "dream-"


class OpenProposal(NamedTuple):
    """A proposal that waits for review. Its texts are redacted."""

    name: str
    tip: str
    summary: str
    goal_ids: tuple[str, ...] = ()
    suggested_title: str | None = None  # set if the proposal is a suggestion


def open_proposals(store: Store, state: State, other_clones: Sequence[Store] = ()) -> list[OpenProposal]:
    """List a clone's open proposals by name, without those that one of `other_clones` has closed."""
    refs = _proposal_refs(store)
    if all(ref.startswith(CLOSED_PROPOSALS) for ref in refs):
        return []
    snapshot = _snapshot(state)
    key = snapshot.key("open proposals", "/")
    version = f"{snapshot.revision} {_checksum(refs)}"
    rows = store.cache.get(key, version)
    if rows is None:
        rows = [tuple(proposal) for proposal in _read_proposals(store, snapshot)]
        store.cache.put(key, version, rows)
    closed_tips: set[str] = set()
    for other in other_clones:
        other_refs = _proposal_refs(other)
        closed_tips.update(tip for ref, tip in other_refs.items() if ref.startswith(CLOSED_PROPOSALS))
    proposals = [OpenProposal(*row) for row in rows]
    return [proposal for proposal in proposals if proposal.tip not in closed_tips]


def _read_proposals(store: Store, snapshot: Snapshot) -> list[OpenProposal]:
    from loopx.sharing import proposals

    listed = proposals.listed(store, str(snapshot.revision))
    return [_describe(snapshot, each.name, each.tip) for each in listed if each.status == "open"]


def _describe(snapshot: Snapshot, name: str, tip: str) -> OpenProposal:
    from loopx.model.lesson import Lesson
    from loopx.sharing import diff
    from loopx.sharing.merge_preview import MergePreview

    redact = snapshot.redactor.redact
    try:
        preview = MergePreview(snapshot, tip)
        changes = preview.changes
    except LoopxError:
        return OpenProposal(redact(name), tip, "cannot be read")
    summary = diff.summary(diff.entries(changes))
    if preview.conflicts and not changes:
        summary = "clashes with the state"
    paths = [change.path for change in changes] + [conflict.location for conflict in preview.conflicts]
    goal_ids = sorted(set(filter(None, map(layout.goal_of, paths))))
    title = None
    if name.startswith(SUGGESTION_PREFIX) and len(changes) == 1:
        [change] = changes
        if change.before is None and isinstance(change.after, Todo):
            title = change.after.title
        elif change.before is None and isinstance(change.after, Lesson):
            title = f"Remember: {change.after.text}"
    return OpenProposal(redact(name), tip, redact(summary), tuple(map(redact, goal_ids)), title)


def _proposal_refs(store: Store) -> dict[str, str]:
    """Return the tip of every proposal's ref: local, fetched or closed."""
    repo = store.repo
    prefixes = [f"refs/heads/{PROPOSAL_BRANCHES}", *CLOSED_PROPOSALS]
    remote = local.declared_remote(repo)
    if remote:
        prefixes.append(f"refs/remotes/{remote}/{PROPOSAL_BRANCHES}")
    files = _ref_files(repo, prefixes)
    if not files:
        return {}
    version = _checksum((prefixes, files))
    refs: dict[str, str] | None = store.cache.get("proposal refs", version)
    if refs is None:
        refs = {}
        for prefix in prefixes:
            refs.update(repo.refs(prefix))
        store.cache.put("proposal refs", version, refs)
    return refs


def _ref_files(repo: Repo, prefixes: Sequence[str]) -> list[object]:
    """Describe the files that could hold such refs. The description changes whenever one of the refs does."""
    files: list[object] = []
    for prefix in prefixes:
        for folder, _, names in sorted(os.walk(os.path.join(repo.common_dir, prefix))):
            files += [(folder, name, read_text(os.path.join(folder, name))) for name in sorted(names)]
    for name in ("packed-refs", "reftable/tables.list"):
        stamp = _file_stamp(os.path.join(repo.common_dir, name))
        if stamp:
            files.append(stamp)
    return files


def untrusted_counts(store: Store, state: State) -> dict[str, int]:
    """Count the stored commands that this clone has not accepted, for each live goal that has any."""
    snapshot = _snapshot(state)
    key = snapshot.key("untrusted commands", layout.GOALS)
    version = f"{snapshot.oid(layout.GOALS)} {_file_stamp(local.clone_path(store.repo, 'trusted'))}"
    counts: dict[str, int] | None = store.cache.get(key, version)
    if counts is None:
        counts = {}
        for goal_id in state.goal_ids():
            commands = snapshot.memo(layout.goal_folder(goal_id), _goal_commands)
            if commands:
                counts[goal_id] = len(trust.untrusted(store.repo, commands))
        store.cache.put(key, version, counts)
    return {goal_id: number for goal_id, number in counts.items() if number}


def forge_troubles(repo: Repo, state: State) -> Iterator[tuple[str, str]]:
    """The goals that this clone fails to follow on their forge, each with the reason."""
    if not os.path.isdir(local.clone_path(repo, "forge-trouble")):
        return  # most clones have none, and need not import the record
    from loopx.capabilities.forge_work import trouble

    for goal in state.goals():
        found = goal.status == "active" and goal.follows_forge and trouble.load(repo, goal.goal_id)
        if found and found.needs_a_person:
            yield goal.goal_id, found.message


def _goal_commands(tree: Tree, folder: str) -> list[str]:
    goal_id = layout.name_of(folder)
    goal = record_at(tree, layout.goal_path(goal_id))
    if not isinstance(goal, Goal) or goal.status not in ("active", "paused"):
        return []
    return sorted({*goal.commands(), *tree.memo(layout.todos_folder(goal_id), _todo_commands)})


def _todo_commands(tree: Tree, folder: str) -> list[str]:
    commands: set[str] = set()
    for record in tree.records(folder).values():
        if isinstance(record, Todo) and not record.closed:
            commands.update(record.commands())
    for name in tree.listing(folder)[1]:
        commands.update(tree.memo(layout.join(folder, name), _todo_commands))
    return sorted(commands)


def _snapshot(state: State) -> Snapshot:
    assert isinstance(state.tree, Snapshot)
    return state.tree


def _file_stamp(path: str) -> tuple[int, int, int] | None:
    """Identify one version of a file that is only ever replaced whole."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _checksum(value: object) -> str:
    return f"{crc32(ascii(value).encode()):08x}"
