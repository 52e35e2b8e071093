"""Submitted work that will not land unless a person acts: it is held, or nothing serves the queue."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from loopx import local
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility, has_waiting_work
from loopx.kernel.tree import Tree, subfolders_of
from loopx.model import layout
from loopx.model.todo import Todo
from loopx.store.store import Store

if TYPE_CHECKING:
    from loopx.model.submission import Submission


def waiting(facts: Eligibility) -> Iterator[tuple[Todo, "Submission"]]:
    """The open todos whose work may still land, each with its submission."""
    if not facts.submissions:
        return
    for todo in facts.todos:
        submission = facts.submissions.get(todo.todo_id)
        if submission and submission.waiting and has_waiting_work(facts.context, todo):
            yield todo, submission


def is_held_without_gate(facts: Eligibility, todo: Todo, submission: "Submission") -> bool:
    """Whether held work still waits, and no gate or repair of the base accounts for that."""
    from loopx.kernel import red_base

    if facts.gate_hold(todo, todo.claimed_by) or _is_ready(facts, submission):
        return False
    if submission.red_base:
        is_being_repaired = any(other.repairs_base for other in facts.unordered)
        return not (is_being_repaired or red_base.open_questions(facts.context, facts.goal))
    return True


def _is_ready(facts: Eligibility, submission: "Submission") -> bool:
    """Whether the work is queued, in review or signed off, and nothing in the state is in its way."""
    from loopx.kernel.submissions import obstacle

    is_next = submission.status != "held" or (submission.gate_id is not None and not submission.red_base)
    return is_next and obstacle(facts, submission) is None


def unattended(store: Store, context: Context) -> Iterator[tuple[Todo, "Submission"]]:
    """The todos whose work is in this clone and ready to land, in active goals whose queue nobody serves."""
    state = context.state
    for goal_id in state.view.memo(layout.GOALS, _goals_with_submissions):
        from loopx.work import queue_status

        goal = next((goal for goal in state.goals() if goal.goal_id == goal_id), None)
        if goal is None or goal.status != "active":
            continue
        facts = Eligibility(context, goal)
        clone = local.known_clone_id(store.repo)
        ours = [(todo, submission) for todo, submission in waiting(facts) if submission.clone == clone]
        ready = [(todo, submission) for todo, submission in ours if _is_ready(facts, submission)]
        if ready and not queue_status.is_served(store.repo, goal_id):
            yield from ready


def _goals_with_submissions(tree: Tree, folder: str) -> list[str]:
    goal_ids = sorted(subfolders_of(tree, folder))
    return [
        goal_id
        for goal_id in goal_ids
        if layout.SUBMISSIONS in subfolders_of(tree, layout.goal_folder(goal_id))
    ]
