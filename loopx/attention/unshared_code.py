"""Done todos whose code is in one clone only, although the state is shared."""

from collections.abc import Iterator

from loopx import local
from loopx.attention.problem import Problem
from loopx.kernel.context import Context
from loopx.kernel.tree import Tree
from loopx.model import layout
from loopx.model.goal import Goal
from loopx.session import Session
from loopx.sharing import code_remote

# When it was submitted, the todo, its commit, and who ran the turn. The cache holds only built-in types.
Landing = tuple[str, str, str, str]


def problems(session: Session, context: Context) -> Iterator[Problem]:
    """One warning for each goal and clone. A warm read starts no process."""
    if session.call.at:
        return
    is_shared = bool(local.declared_remote(session.repo))
    for goal in context.state.goals():
        if goal.status == "archived" or context.goal_id not in (None, goal.goal_id):
            continue
        folder = layout.archived_submissions_folder(goal.goal_id)
        if not any(context.state.tree.listing(folder)):
            continue
        landings = context.state.tree.memo(folder, _latest_by_clone)
        for clone, (_, todo_id, commit, person) in landings.items():
            is_ours = clone == local.known_clone_id(session.repo)
            if (is_ours and not is_shared) or _is_within_reach(session, goal, todo_id, commit, is_ours):
                continue
            name = f"loopx-work/{goal.goal_id}"
            where = f"{person}'s clone {clone[:8]}, and not in this one"
            advice = f"Get it: git fetch && loopx work update. If {name} is not shared, push it there first."
            if is_ours:
                where = "this clone only"
                advice = "Share it: loopx remote set NAME --code && loopx work update"
            if is_ours and code_remote.declared(session.repo):
                advice = "Share it: loopx work update"
            message = f"{todo_id} is done, but its code, on {name}, is in {where}."
            path = layout.goal_path(goal.goal_id)
            yield Problem("code_not_shared", message, path, advice=advice, severity="warning")


def _latest_by_clone(tree: Tree, folder: str) -> dict[str, Landing]:
    from loopx.model.submission import Submission  # only a cache miss needs it

    landings: list[tuple[str, Landing]] = []
    for record in tree.records(folder).values():
        if not isinstance(record, Submission) or record.merged:  # the forge has that, fetched or not
            continue
        if record.status == "landed" and record.commit and record.clone:
            person = record.person or record.agent_id
            landings.append((record.clone, (record.submitted_at, record.todo_id, record.commit, person)))
    for name in tree.listing(folder)[1]:
        landings += tree.memo(layout.join(folder, name), _latest_by_clone).items()
    return dict(sorted(landings))


def _is_within_reach(session: Session, goal: Goal, todo_id: str, commit: str, is_ours: bool) -> bool:
    """Whether a remote has the commit, as last fetched, or this clone has another's."""
    repo = session.repo
    shared = code_remote.declared(repo)
    remotes = ("origin", local.declared_remote(repo), shared and shared.name)
    folders = [f"remotes/{name}" for name in remotes if name]
    if not is_ours:
        folders.append("heads")
    names = (f"loopx-work/{goal.goal_id}", goal.base or "main")
    tips = sorted({repo.ref(f"refs/{folder}/{name}") or "" for folder in folders for name in names} - {""})
    key = f"code within reach {goal.goal_id} {commit}"
    answer = session.store.cache.get(key, " ".join(tips))
    if answer is None:
        from loopx.work.presence import has_commit

        answer = any(has_commit(repo, tip, goal.goal_id, commit, todo_id) for tip in tips)
        session.store.cache.put(key, " ".join(tips), answer)
    return bool(answer)
