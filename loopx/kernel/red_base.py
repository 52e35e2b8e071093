"""A base that fails with no agent's work in it gets one question, and a todo that repairs it."""

from typing import NamedTuple

from loopx.kernel import gates, ownership, todos
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.todo import Todo
from loopx.model.values import clip

# No todo has this decision scope, so the question holds no work in a session. Runs go by the base itself.
DECISION_SCOPE = "direction:action:repair-base"
LABEL = "repair-base"


class Red(NamedTuple):
    """A base that has failed twice."""

    commit: str
    tree: str
    reason: str
    output: str


def gate_id(goal: Goal, red: Red) -> str:
    """The same in every clone and every run, so that the question is asked once."""
    return f"gate-{digest(goal.goal_id, red.tree, goal.validators, size=12)}"


def only_todo(context: Context, goal: Goal) -> Todo | None:
    """The goal's one piece of work, if it has no other. Passing the validators may be its whole point."""
    work = [todo for todo in context.state.todos(goal.goal_id) if todo.role == "agent" and not todo.cadence]
    if len(work) == 1:
        return work[0]
    return None


def ask(draft: Draft, goal: Goal, red: Red) -> Gate | None:
    """Ask about this base, unless a todo is meant to repair it. An approval brings that todo."""
    if any(todo.repairs_base for todo in draft.state.todos(goal.goal_id)):
        return None
    gate = draft.state.gate(goal.goal_id, gate_id(goal, red))
    if gate is None:
        _withdraw_questions(draft, goal)
        offer = "add a todo that repairs it"
        only = only_todo(draft, goal)
        if only:
            offer = f"let {only.todo_id} go on and repair it"
        question = (
            f"The base is red: commit {red.commit[:10]} fails with no agent's work in it, so no turn is "
            f"being paid for. {_cause(red)} Approve to {offer}, or fix it yourself and run again. "
            "`loopx run --check` shows more of the output. "
            "Validators see only committed files, those that .worktreeinclude lists, and what set-up makes."
        )
        return gates.open_gate(
            draft, question, decision_scopes=(DECISION_SCOPE,), gate_id=gate_id(goal, red), cause=red.reason
        )
    if gate.status == "withdrawn":  # the same files failed before, passed, and now fail again
        draft.say(f"Reopen {gate.gate_id}: {gate.question}", goal.goal_id)
        return draft.update(gate, status="open", decided_at=None, reopened_at=draft.time)
    if gate.status == "approved":
        _add_repair(draft, goal, red, gate)
    return gate


def _cause(red: Red) -> str:
    lines = red.output.strip().splitlines()
    if not lines:
        return red.reason
    return f"{red.reason} Its output ends: `{clip(lines[-1], 200)}`."


def _add_repair(draft: Draft, goal: Goal, red: Red, gate: Gate) -> None:
    todo_id = gate.gate_id.replace("gate-", "todo-")
    if draft.state.status_of(goal.goal_id, todo_id):
        return  # it was added, and has been closed since
    only = only_todo(draft, goal)
    if only:
        draft.update(only, repairs_base=True)
        draft.say(f"Let {only.todo_id} repair the base", goal.goal_id)
        return
    parts = [red.reason, gate.answer, red.output]
    todos.create(
        draft,
        goal,
        todo_id=todo_id,
        title="Make the validators pass again",
        description="\n\n".join(part for part in parts if part),
        priority="P0",
        labels=(LABEL,),
        repairs_base=True,
    )


def is_suspected(context: Context, goal: Goal) -> bool:
    """Whether the state says that the base was red when it was last looked at."""
    if open_questions(context, goal):
        return True
    return any(submission.red_base for submission in context.state.submissions(goal.goal_id).values())


def withdraw(draft: Draft, goal: Goal) -> None:
    """The base passes. Take back the question, and a repair that nobody has started."""
    _withdraw_questions(draft, goal)
    for todo in draft.state.todos(goal.goal_id):
        if todo.repairs_base and LABEL in todo.labels and not todo.claimed_by:
            ownership.close(draft, todo, "cancelled", reason="The base passes again.")
            draft.say(f"Cancel {todo.todo_id}: the base passes again", goal.goal_id)


def _withdraw_questions(draft: Draft, goal: Goal) -> None:
    for gate in open_questions(draft, goal):
        gates.withdraw(draft, goal.goal_id, gate.gate_id)


def open_questions(context: Context, goal: Goal) -> list[Gate]:
    holding = context.state.gates(goal.goal_id)
    return [gate for gate in holding if gate.status == "open" and DECISION_SCOPE in gate.decision_scopes]
