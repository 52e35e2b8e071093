"""The todos that an agent adds as it works. Where plans wait for approval, these wait too, behind a gate."""

from collections.abc import Iterable

from loopx.kernel import gates
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.model.goal import Goal
from loopx.model.todo import Todo, waits_for
from loopx.model.values import clip, listing

GATE_PREFIX = "gate-plan"
MOST_NAMED = 20


def hold(draft: Draft, goal: Goal, added: Iterable[Todo]) -> None:
    """Ask a person whether agents may start on these, if the goal's plans wait for approval."""
    if not goal.approve_plans or draft.actor.operator or draft.proposing:
        return
    work = [todo for todo in added if todo.role == "agent" and not todo.closed]
    if not work:
        return
    titles = listing([f'"{clip(todo.title, 100)}" ({todo.todo_id})' for todo in work], MOST_NAMED)
    subject = draft.subject
    gates.open_gate(
        draft,
        f"{draft.actor.name} adds to the plan: {titles}. May agents start on that?",
        blocks=tuple(todo.todo_id for todo in work),
        gate_id=draft.new_id(GATE_PREFIX),
        goal_id=goal.goal_id,
    )
    draft.subject = subject


def hold_all_work(context: Context, goal: Goal) -> bool:
    """Whether every open question is about added todos, and no todo can run before one is answered."""
    asking = [gate for gate in context.state.gates(goal.goal_id) if gate.status == "open"]
    if not asking or not all(gate.gate_id.startswith(GATE_PREFIX) for gate in asking):
        return False
    todos = context.state.todos(goal.goal_id)
    held_up_by: dict[str, list[str]] = {}
    for todo in todos:
        for needed in waits_for(todo):
            held_up_by.setdefault(needed, []).append(todo.todo_id)
        if todo.parent:
            held_up_by.setdefault(todo.todo_id, []).append(todo.parent)
    held = set()
    reached = [todo_id for gate in asking for todo_id in gate.blocks]
    while reached:
        todo_id = reached.pop()
        held.add(todo_id)
        reached += held_up_by.pop(todo_id, ())
    return all(todo.todo_id in held for todo in todos)
