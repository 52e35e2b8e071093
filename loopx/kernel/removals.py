"""Taking a todo's work back: what an operator asks for, and what is recorded once the code is gone.

An operator's act marks the todo `unwanted`. While it also has a `commit`, the landing queue owes it a revert.
"""

from loopx.kernel import gates, lifecycle, ownership, submissions, todos
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.tree import walk
from loopx.model import layout
from loopx.model.submission import Submission
from loopx.model.todo import Todo, waits_for
from loopx.model.values import clip


def cancel(draft: Draft, todo: Todo, reason: str | None, landed: str | None) -> Todo:
    """Cancel a todo as the operator. `landed` is its newest commit that the work branch should lose."""
    if todo.status == "done" and landed:
        todo = lifecycle.reopen(draft, todo)
    todo = lifecycle.cancel(draft, todo, reason)
    if draft.proposing and landed is None:
        return todo
    # It is marked even with nothing landed, since a queue may be landing its work at this moment.
    return _mark(draft, todo, reason or "The user cancelled the todo.", landed)


def reopen(draft: Draft, todo: Todo, reason: str | None, landed: str | None) -> Todo:
    """Reopen a todo as the operator."""
    was_closed = todo.closed
    todo = lifecycle.reopen(draft, todo, reason)
    if not (was_closed and landed):
        return todo
    return _mark(draft, todo, f"The user reopened the todo. {reason or ''}".strip(), landed)


def drop(draft: Draft, todo: Todo, reason: str, landed: str | None, keep_todo: bool) -> Todo:
    """Give up all of a todo's work, and cancel the todo unless it is to be done afresh."""
    submission = draft.state.submission(todo.goal_id, todo.todo_id)
    if todo.status == "done":
        todo = lifecycle.reopen(draft, todo)
    if submission and submission.status != "dropped" and not _holds_landed_code(submission, todo, landed):
        submissions.give_up(draft, submission, reason)
    todo = draft.todo(todo.todo_id, todo.goal_id)
    if todo.own_pr:  # which leaves its pull request to be closed
        todo = draft.update(todo, ended_prs=todo.ended_prs + 1)
    if keep_todo:
        todo = _mark(draft, todo, reason, landed)
    else:
        todo = cancel(draft, todo, reason, landed)
    draft.say(f"Drop the work on {todo.todo_id}: {todo.title}", todo.goal_id)
    return todo


def revise(draft: Draft, todo: Todo, comment: str, landed: str | None) -> Todo:
    """Return a todo's work with a comment, which also stays on the todo as a note. It is no strike."""
    reason = f"The user asks for a revision. {comment}"
    submission = draft.state.submission(todo.goal_id, todo.todo_id)
    if todo.closed:
        todo = lifecycle.reopen(draft, todo)
    if submission and submission.gate_id:
        gates.withdraw(draft, todo.goal_id, submission.gate_id)
    if (
        submission
        and submission.status not in ("returned", "dropped")
        and not _holds_landed_code(submission, todo, landed)
    ):
        submissions.send_back(draft, submission, "repair_required", reason)
    todo = ownership.add_note(draft, draft.todo(todo.todo_id, todo.goal_id), reason)
    todo = _mark(draft, todo, reason, landed)
    draft.say(f"Ask for a revision of {todo.todo_id}: {todo.title}", todo.goal_id)
    return todo


def _holds_landed_code(submission: Submission, todo: Todo, landed: str | None) -> bool:
    """Such a submission stays `landed` until a revert has landed too."""
    return submission.status == "landed" and bool(landed or todo.commit)


def _mark(draft: Draft, todo: Todo, reason: str, landed: str | None) -> Todo:
    if landed is None:
        has_merged_work = todo.commit is not None
        return draft.update(todo, unwanted=not has_merged_work)
    subject = draft.subject
    submission = draft.state.submission(todo.goal_id, todo.todo_id)
    if submission and submission.status == "landed":
        draft.update(submission, reason=reason)
    todo = _withdraw_offer(draft, todo)
    draft.say(subject, todo.goal_id)
    return draft.update(todo, unwanted=True, commit=landed)


def _withdraw_offer(draft: Draft, todo: Todo) -> Todo:
    """Have the revert tried again, unless an agent has taken up or finished the removal."""
    if todo.removed_by is None:
        return todo
    remover = draft.state.todo(todo.goal_id, todo.removed_by)
    if remover and remover.status != "cancelled":
        if remover.claimed_by or remover.closed:
            return todo
        for gate in draft.state.gates(todo.goal_id):
            if gate.blocks == (remover.todo_id,):
                gates.withdraw(draft, todo.goal_id, gate.gate_id)
        ownership.close(draft, remover, "cancelled", reason="The revert is tried again.")
    return draft.update(todo, removed_by=None)


def offer_todo(draft: Draft, todo: Todo, trouble: str, output: str) -> None:
    """The revert did not work. Add a todo that removes the work, and ask before a turn is paid for it."""
    title = clip(todo.title, 120)
    remover = todos.create(
        draft,
        draft.goal(todo.goal_id),
        title=f'Remove the work of "{title}"',
        description=(
            f"The user does not want the work of {todo.todo_id}, which `git log --grep {todo.todo_id}` "
            f"lists. Take it out, keep what other todos added, and make the validators pass.\n\n"
            f"{trouble}\n\n{output}"
        ).strip(),
        priority="P0",
    )
    question = f'The work of "{title}" is still on the branch. {trouble} Approve to have an agent remove it.'
    gates.open_gate(draft, question, blocks=(remover.todo_id,))
    draft.update(todo, removed_by=remover.todo_id)
    draft.say(f"Offer to remove the work on {todo.todo_id}: {todo.title}", todo.goal_id)


def removed(draft: Draft, todo: Todo) -> None:
    """Record that the work branch no longer has the todo's work."""
    if todo.status == "done":  # it was completed again while the revert was landing
        todo = lifecycle.reopen(draft, todo, "Its work was reverted.")
    todo = draft.update(todo, unwanted=todo.closed, commit=None, removed_by=None, evidence=None)
    submission = draft.state.submission(todo.goal_id, todo.todo_id)
    if submission and submission.status == "landed":
        reason = submission.reason or "The user took the work back."
        submission = draft.update(submission, reverted=True, clone=draft.actor.clone)
        if todo.closed:
            submissions.drop(draft, submission, todo.reason or reason)
        else:
            submissions.send_back(draft, submission, "repair_required", reason)
    draft.say(f"Revert the work on {todo.todo_id}: {todo.title}", todo.goal_id)


def too_late(draft: Draft, todo: Todo) -> None:
    """Record that the work was merged before it could be reverted."""
    todo = draft.update(todo, unwanted=False, removed_by=None)
    ownership.add_note(draft, todo, "Its work was merged before it could be reverted, so the code stays.")
    draft.say(f"Leave the merged work on {todo.todo_id}: {todo.title}", todo.goal_id)


def dependents(context: Context, todo: Todo) -> list[Todo]:
    """The open and done todos that depend on this one, directly or through others."""
    archived = walk(context.state.tree, layout.archive_folder(todo.goal_id), Todo)
    waiting_for: dict[str, list[Todo]] = {}
    for other in (*context.state.todos(todo.goal_id), *archived):
        if other.status != "cancelled":
            for needed in waits_for(other):
                waiting_for.setdefault(needed, []).append(other)
    found: dict[str, Todo] = {}
    unvisited = [todo.todo_id]
    while unvisited:
        for other in waiting_for.pop(unvisited.pop(), []):
            found[other.todo_id] = other
            unvisited.append(other.todo_id)
    return list(found.values())
