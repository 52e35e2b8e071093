"""`work revise` and `work drop`: send a todo's work back, or give it up."""

import re
from collections.abc import Iterator
from typing import Any, NotRequired, cast

from typing_extensions import TypedDict

from loopx.commands.work.reverting import await_revert, landed_commit
from loopx.commands.work.seen import Seen, latest_commit
from loopx.errors import Refused, UsageError
from loopx.git import refs
from loopx.kernel import removals
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.operation import argument, option, request, runs
from loopx.kernel.requests import TodoRef
from loopx.model.todo import Todo
from loopx.model.values import Line, Ref, Text, clip, listing
from loopx.session import Session
from loopx.text import Result, paint, renders, table
from loopx.work import branch, unwanted


class Affected(TypedDict):
    todo_id: str
    title: str
    status: str


class TakenBack(TypedDict):
    goal_id: str
    dependents: list[Affected]  # their own work stays
    todos: list[Affected]
    had_landed: bool
    warnings: NotRequired[list[str]]


@request
class Revise(Seen, TodoRef):
    comment: Text = option("What to change.")
    at_line: Line | None = option("The line that the comment is about, as PATH:N.", default=None)


@runs("work revise", "write", one_winner=True)
def revise(session: Session, request: Revise) -> TakenBack:
    """Return a todo's work with a comment. If it has landed, wait for its validated revert."""
    session.actor.require_operator("send work back")
    comment = _placed_comment(request)

    def decide(draft: Draft) -> TakenBack:
        todo = draft.todo(request.todo_id)
        request.require_current(latest_commit(session, draft, todo))
        landed = _require_work(session, draft, todo)
        submission = draft.state.submission(todo.goal_id, todo.todo_id)
        if submission and submission.status == "dropped" and not (landed or _is_kept(session, todo)):
            hint = f"To have it done afresh: loopx todo reopen {todo.todo_id} --reason TEXT"
            raise Refused("work_dropped", f"The work on {todo.todo_id} was dropped.", hint)
        return _result(draft, removals.revise(draft, todo, comment, landed), landed)

    return _finish(session, session.transact(decide))


def _placed_comment(request: Revise) -> str:
    if not request.comment.strip():
        raise UsageError("invalid_value", "The comment is empty.", "Say what to change.")
    if request.at_line is None:
        return request.comment
    if not re.fullmatch(r".+:[1-9][0-9]*", request.at_line):
        message = f"--at-line takes a path and a line number, not {clip(request.at_line)}."
        raise UsageError("invalid_value", message, "For example: --at-line src/export.py:12")
    return f"At {request.at_line}: {request.comment}"


@request
class Drop(Seen):
    todo_id: Ref | None = argument("The todo, or a prefix of its id.", default=None, label="ID")
    reason: Text = option("Why.")
    keep_todo: bool = option("Discard unlanded work only, and leave the todo to be done.", default=False)
    deleted_branch: bool = option("In place of ID: all that a deleted work branch had.", default=False)


@runs("work drop", "write", one_winner=True)
def drop(session: Session, request: Drop) -> TakenBack:
    """Give up a todo's work and cancel the todo. If it has landed, wait for its validated revert."""
    session.actor.require_operator("drop work")
    if request.deleted_branch == bool(request.todo_id):
        raise UsageError("invalid_usage", "Give either a todo or --deleted-branch.", "See `loopx work list`.")
    if request.todo_id is None:
        return _drop_deleted_branch(session, request)
    todo_ref = request.todo_id
    context = session.context()
    for goal_id in context.state.goal_ids():
        is_gone = re.fullmatch(r"[\w-]+", todo_ref) and not context.state.status_of(goal_id, todo_ref)
        if is_gone and session.repo.ref(branch.kept(goal_id, todo_ref)):
            return _drop_orphan(session, goal_id, todo_ref)

    def decide(draft: Draft) -> TakenBack:
        todo = draft.todo(todo_ref)
        request.require_current(latest_commit(session, draft, todo))
        if todo.status == "done" and _is_kept(session, todo) and not landed_commit(session, draft, todo):
            return _result(draft, todo, None)  # it was done some other way, and only leftovers go
        landed = _require_work(session, draft, todo)
        if landed and request.keep_todo:
            hint = f"To have it done again: loopx work revise {todo.todo_id} --comment TEXT"
            raise Refused("work_landed", "--keep-todo is for work that has not landed.", hint)
        return _result(draft, removals.drop(draft, todo, request.reason, landed, request.keep_todo), landed)

    dropped = session.transact(decide)
    if not session.call.dry_run and not dropped.get("replayed"):
        refs.force(session.repo, branch.kept(dropped["goal_id"], dropped["todos"][0]["todo_id"]), None)
    return _finish(session, dropped)


def _drop_orphan(session: Session, goal_id: str, todo_id: str) -> TakenBack:
    """Discard kept work whose todo no longer exists."""
    gone: Affected = {"todo_id": todo_id, "title": "", "status": "gone"}
    result: TakenBack = {"goal_id": goal_id, "dependents": [], "todos": [gone], "had_landed": False}
    dropped = session.transact(lambda _: result)
    if not session.call.dry_run:
        refs.force(session.repo, branch.kept(goal_id, todo_id), None)
    return cast(TakenBack, dropped)


def _drop_deleted_branch(session: Session, request: Drop) -> TakenBack:
    """No revert is needed, since the next work starts from the base again."""
    repo = session.repo
    goal = session.context().goal()
    name = branch.name(goal.goal_id)
    tip = branch.tip(repo, goal.goal_id)
    if repo.ref(branch.ref(goal.goal_id)):
        hint = f"To give up all of its work, first run `git branch -D {name}`."
        raise Refused("branch_exists", f"{name} has not been deleted.", hint)
    if tip is None:
        raise Refused("no_submission", f"No unmerged work is left of {name}.", "See `loopx work show`.")
    commits = unwanted.without_reverted(unwanted.unmerged(repo, goal, tip))
    todo_ids = dict.fromkeys(commit.trailer(branch.TODO_TRAILER) for commit in commits)

    def decide(draft: Draft) -> TakenBack:
        dropped = []
        dependents = {}
        for todo_id in filter(None, todo_ids):
            todo = draft.state.todo(goal.goal_id, todo_id)
            if todo:
                todo = draft.update(todo, commit=None, removed_by=None)
                dropped.append(removals.drop(draft, todo, request.reason, None, request.keep_todo))
                dependents.update({other.todo_id: other for other in removals.dependents(draft, todo)})
        outside = [other for other in dependents.values() if other.todo_id not in todo_ids]
        draft.say(f"Drop the work of the deleted {name}", goal.goal_id)
        return {
            "goal_id": goal.goal_id,
            "dependents": [_affected(other) for other in outside],
            "todos": [_affected(todo) for todo in dropped],
            "had_landed": False,
        }

    result = session.transact(decide)
    if not session.call.dry_run and not result.get("replayed"):
        refs.update(repo, {branch.last(goal.goal_id): (tip, None)})
    return cast(TakenBack, result)


def _is_kept(session: Session, todo: Todo) -> bool:
    return session.repo.ref(branch.kept(todo.goal_id, todo.todo_id)) is not None


def _require_work(session: Session, context: Context, todo: Todo) -> str | None:
    """Refuse unless there is work that can be taken back. Returns its commit if it has landed."""
    landed = landed_commit(session, context, todo)
    if landed or _is_kept(session, todo):
        return landed
    submission = context.state.submission(todo.goal_id, todo.todo_id)
    if submission and submission.status != "landed":
        return None
    if todo.commit and todo.merges:
        message = f"{todo.todo_id} merged another branch, and its revert would undo that branch's work."
        raise Refused("work_is_merge", message, "Add a todo for what should change.")
    if todo.commit:
        hint = f"Undo it there with `git revert {todo.commit[:10]}`, or add a todo for what should change."
        raise Refused("already_merged", f"The base branch already has the work on {todo.todo_id}.", hint)
    if submission is None:
        hint = "See `loopx work list`. `loopx todo cancel` and `loopx todo update` change the todo itself."
        raise Refused("no_submission", f"This clone has no work on {todo.todo_id}.", hint)
    return None


def _affected(todo: Todo) -> Affected:
    return {"todo_id": todo.todo_id, "title": clip(todo.title, 120), "status": todo.status}


def _result(context: Context, todo: Todo, landed: str | None) -> TakenBack:
    return {
        "goal_id": todo.goal_id,
        "dependents": [_affected(other) for other in removals.dependents(context, todo)],
        "todos": [_affected(todo)],
        "had_landed": landed is not None,
    }


def _finish(session: Session, result: dict[str, Any]) -> TakenBack:
    todo_id = result["todos"][0]["todo_id"]
    if result["dependents"] and result["had_landed"] and not session.call.dry_run:
        names = listing([other["todo_id"] for other in result["dependents"]])
        session.say(f"These depend on {todo_id}: {names}.")
    warning = await_revert(session, result["goal_id"], todo_id)
    if warning:
        result["warnings"] = [*result.get("warnings", ()), warning]
    if not session.call.dry_run:
        result["revision"] = session.context().state.revision
    return cast(TakenBack, result)


@renders("work revise")
def render_revised(result: Result) -> Iterator[str]:
    yield from render_taken_back(result)
    if not result.get("dry_run"):
        yield "The todo's next turn gets your comment."


@renders("work drop")
def render_taken_back(result: Result) -> Iterator[str]:
    if result["dependents"]:
        yield "These todos depend on it. The open ones wait, and the work of the done ones stays:"
        yield from table(map(_row, result["dependents"]), "  ")
    yield from table(map(_row, result["todos"]))
    if result["had_landed"] and result.get("dry_run"):
        yield "Its work would be reverted, if the validators pass without it."
    elif result["had_landed"] and not result.get("warnings"):
        yield f"Its work is off {branch.name(result['goal_id'])}."


def _row(todo: Result) -> list[str]:
    return [paint(todo["todo_id"], "cyan"), todo["status"], todo["title"]]
