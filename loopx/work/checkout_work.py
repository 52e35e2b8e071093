"""Work that was completed in the user's checkout, and whether an unattended turn would start with it.

Uncommitted files never leave the checkout. The state holds only digests of their names.
"""

import os
from collections.abc import Iterator

from loopx.boundary.report import printable
from loopx.git import Repo, history, refs
from loopx.git.checkouts import uncommitted_paths
from loopx.kernel import family
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Hold
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.todo import CheckoutWork, Todo
from loopx.model.values import clip, listing
from loopx.work.presence import has_commit

MOST_RECORDED_FILES = 50


def describe(repo: Repo, context: Context, goal: Goal) -> CheckoutWork | None:
    """The checkout as it is now, for a todo that is being completed."""
    head = repo.resolve("HEAD")
    if head is None:
        return None
    paths = _edited(repo, goal)[:MOST_RECORDED_FILES]
    return {"head": head, "clone": str(context.actor.clone), "uncommitted": tuple(map(_name_digest, paths))}


def _name_digest(path: str) -> str:
    return digest(printable(path), size=10)


def _edited(repo: Repo, goal: Goal, until: str | None = None) -> list[str]:
    """The uncommitted files, less those that nobody has touched since before the goal began."""
    edited = []
    for path in uncommitted_paths(repo):
        try:
            modified = os.lstat(os.path.join(repo.root, path)).st_mtime
        except OSError:  # it was deleted, and nothing says when
            if until is None:
                edited.append(path)
            continue
        is_earlier = goal.created_at and modified < times.moment(goal.created_at).timestamp()
        is_later = until and modified > times.moment(until).timestamp()
        if not (is_earlier or is_later):
            edited.append(path)
    return edited


def hold(repo: Repo, context: Context, goal: Goal, todo: Todo, tip: str) -> Hold | None:
    """Why a turn that starts from `tip` would lack the todo's reported work, or that of a dependency."""
    if todo.awaiting_validation and todo.checkout:
        cure = _missing(repo, context, goal, todo, tip)
        if cure:
            reason = (
                f"Its work was done in a checkout, and the validators' folder lacks it. {cure}. "
                f"Or validate it in that checkout: `loopx todo complete {todo.todo_id}`"
            )
            return Hold("missing_work", reason)
    for needed in todo.depends_on:
        for done in _with_parts(context, goal, needed):
            cure = _missing(repo, context, goal, done, tip)
            if cure:
                reason = (
                    f"{done.todo_id} was completed in a checkout, and the agents lack its work. {cure}. "
                    f"If it is not needed: `loopx todo update {todo.todo_id} --unset depends_on={needed}`"
                )
                return Hold("missing_work", reason, done.todo_id)
    return None


def _with_parts(context: Context, goal: Goal, todo_id: str) -> Iterator[Todo]:
    """A dependency, what replaced it, and its children."""
    pending = [todo_id]
    seen = set()
    while pending:
        todo = context.state.todo(goal.goal_id, pending.pop())
        if todo is None or todo.todo_id in seen:
            continue
        seen.add(todo.todo_id)
        if todo.superseded_by:
            pending.append(todo.superseded_by)
        pending += family.closed_children(context.state, goal.goal_id).get(todo.todo_id, ())
        if todo.status == "done" and not todo.commit:
            yield todo


def _missing(repo: Repo, context: Context, goal: Goal, done: Todo, tip: str) -> str | None:
    """What a person has to do so that `tip` gets the todo's work. None if it has it."""
    base = goal.base or "the work branch"
    bring = f"Bring it to {base}, and push that if code is shared"
    work = done.checkout
    if work is None:  # no checkout was recorded, so only the files themselves can tell
        if done.role != "agent" or context.state.submission(goal.goal_id, done.todo_id):
            return None
        return _commit_first(_edited(repo, goal, until=done.closed_at), base)
    head = work["head"]
    is_ours = work["clone"] == context.actor.clone
    arrived = has_commit(repo, tip, goal.goal_id, head, done.todo_id)
    if not arrived and not (is_ours and _was_rewritten_into(repo, tip, head)):
        return f"It is in commit {head[:10]}. {bring}"
    recorded = set(work.get("uncommitted", ()))
    if not recorded or history.missing(repo, [head]):
        return None
    absent = recorded - set(map(_name_digest, history.touched_paths(repo, tip, f"^{head}")))
    if not absent:
        return None
    if not is_ours:
        return f"It was left uncommitted in another clone. {bring}"
    uncommitted = [path for path in uncommitted_paths(repo) if _name_digest(path) in absent]
    if uncommitted:
        return _commit_first(uncommitted, base)
    if absent & set(
        map(_name_digest, history.touched_paths(repo, "--branches", "HEAD", f"^{head}", f"^{tip}"))
    ):
        return f"It has been committed since. {bring}"
    if absent == recorded and repo.ref("refs/stash"):
        return f"It may be in your stash. {bring}"
    return None  # the other files were discarded


def _was_rewritten_into(repo: Repo, tip: str, head: str) -> bool:
    """Whether a commit of this clone was amended or rebased away, and `tip` changes the same files."""
    if history.missing(repo, [head]):
        return True  # it was pruned, so nobody could bring it
    if refs.branches_containing(repo, head):
        return False
    return history.touched_paths(repo, head, f"^{tip}") <= history.touched_paths(repo, tip, f"^{head}")


def _commit_first(paths: list[str], base: str) -> str | None:
    if not paths:
        return None
    return f"Commit {clip(listing([printable(path) for path in paths]))} to {base}"
