"""How much of a goal's work branch waits for a person to merge it."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from loopx import local
from loopx.attention import needs
from loopx.errors import Unavailable
from loopx.git import Repo
from loopx.kernel.context import Context
from loopx.kernel.parents import readable_goal
from loopx.kernel.undone import undone
from loopx.model.goal import Goal
from loopx.session import Session
from loopx.sharing import code_remote
from loopx.store.store import Store
from loopx.text import count
from loopx.work import branch

T = TypeVar("T")


def commit_count(session: Session, goal: Goal) -> int:
    """The commits that the base lacks."""
    if session.call.at:  # branches are not part of an earlier state
        return 0
    return _cached(session.store, goal, "unmerged commits", _count) or 0


def ready_to_merge(store: Store, context: Context) -> Iterator[needs.Need]:
    """A need for each work branch that has validated commits for its base, and none that is unwanted."""
    for goal_id in context.state.goal_ids():
        goal = readable_goal(context.state, goal_id)
        if goal is None or goal.status == "archived":
            continue
        number = _cached(store, goal, "unmerged commits", _count)
        if not number or undone(context.state, goal_id) or _has_pull_request(context, goal_id):
            continue
        work = f"{count(number, 'validated commit')} of {branch.name(goal_id)}"
        if _publishes(store.repo):
            verb, why = "pr", f"Publish {work} as a pull request."
        elif _cached(store, goal, "lacks the base", _lacks_base):
            verb, why = "update", f"Validate {work} with the base's new commits, before merging them."
        else:
            verb, why = "merge", f"Merge {work} into {goal.base or 'the base'}."
        command = f"loopx work {verb} --goal-id {goal_id}"
        yield needs.Need(needs.UNMERGED, why, command, goal_ids=(goal_id,), source=needs.PROJECT)


def _has_pull_request(context: Context, goal_id: str) -> bool:
    """That has a need of its own, whenever it waits for a person."""
    from loopx.kernel.followed import Pull

    return any(not pull.todo_id for pull in Pull.load_all(context.state, goal_id))


def _publishes(repo: Repo) -> bool:
    """Only code that is shared already is offered for publishing, and a folder is no forge."""
    remote = code_remote.declared(repo)
    if remote is None:
        return False
    return any(":" in address and not address.startswith(("/", "file:")) for address in remote.addresses)


def _cached(store: Store, goal: Goal, name: str, find: Callable[[Repo, Goal], T]) -> T | None:
    """A fact about the work branch, if there is one. It is kept by the tips, so a warm read is quick."""
    repo = store.repo
    tips = [repo.ref(branch.ref(goal.goal_id)), repo.ref(branch.last(goal.goal_id))]
    if not any(tips):
        return None
    shared = code_remote.declared(repo)
    remotes = dict.fromkeys(("origin", shared and shared.name, local.declared_remote(repo)))
    folders = ["refs/heads", *(f"refs/remotes/{remote}" for remote in remotes if remote)]
    for base in filter(None, (goal.base, "main", "master")):
        tips += [repo.ref(f"{folder}/{base}") for folder in folders]
    key = f"{name} {goal.goal_id}"
    version = " ".join(tip or "" for tip in tips)
    fact: T | None = store.cache.get(key, version)
    if fact is None:
        try:
            fact = find(repo, goal)
        except Unavailable:  # looking for a squash writes objects, and .git may be read-only
            return None
        store.cache.put(key, version, fact)
    return fact


def _lacks_base(repo: Repo, goal: Goal) -> bool:
    base = repo.ref(f"refs/heads/{goal.base or branch.main(repo)}")
    return base is not None and not repo.is_ancestor(base, str(branch.tip(repo, goal.goal_id)))


def _count(repo: Repo, goal: Goal) -> int:
    from loopx.work import unwanted

    tip = branch.tip(repo, goal.goal_id)
    if tip is None or not unwanted.base_tips(repo, goal):
        return 0
    commits = unwanted.without_reverted(unwanted.unmerged(repo, goal, tip))
    return sum(len(commit.parents) < 2 or bool(commit.trailer(branch.TODO_TRAILER)) for commit in commits)
