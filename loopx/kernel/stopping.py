"""When a running turn has to end early, and the operator's act that ends one."""

from typing import TYPE_CHECKING

from loopx.errors import Refused
from loopx.kernel import gates, lifecycle
from loopx.kernel.context import Context, require_registered
from loopx.kernel.draft import Draft
from loopx.model.goal import Goal

if TYPE_CHECKING:
    from loopx.model.reservation import Reservation

PLAN_SCOPE = "direction:action:next-todos"  # covers no todo, so the gate holds only the planning


def running_turns(context: Context, goal: Goal) -> list["Reservation"]:
    return [turn for turn in context.state.reservations(goal.goal_id) if turn.live(context.lease_time)]


def stop_turns(draft: Draft, goal: Goal, agent: str) -> tuple[list[str], str | None]:
    """End the agent's turn, and hold what it was doing so that no agent starts that again.

    Returns the todos that are blocked and, for a planning turn, the gate that holds the planning.
    There are several turns only if several clones run the same agent.
    """
    draft.actor.require_operator("stop a turn")
    require_registered(goal, agent)
    turns = [turn for turn in running_turns(draft, goal) if turn.agent_id == agent]
    if not turns:
        hint = f"To keep it from starting one: loopx run --stop --agent {agent}"
        raise Refused("no_running_turn", f"{agent} is not in a turn.", hint)
    person = draft.actor.name
    blocked = []
    gate_id = None
    for turn in turns:
        draft.update(turn, stopped_by=person)
        if turn.todo_id:
            todo = draft.todo(turn.todo_id, goal.goal_id)
            if todo.status == "open":
                todo = lifecycle.block(draft, todo, f"{person} stopped {agent}'s turn on it.")
            if todo.status == "blocked":
                blocked.append(todo.todo_id)
        elif not turn.stopped_by:
            question = f"{person} stopped {agent}'s planning turn. Approve to let agents plan again."
            gate_id = gates.open_gate(draft, question, decision_scopes=(PLAN_SCOPE,)).gate_id
    draft.say(f"Stop {agent}'s turn", goal.goal_id)
    return blocked, gate_id


def reason_to_stop(context: Context, goal: Goal, agent: str, turn_id: str, todo_id: str | None) -> str | None:
    """Why a running turn's work is no longer wanted, if it is not."""
    for turn in context.state.reservations(goal.goal_id):
        if turn.turn_id == turn_id and turn.stopped_by:
            return f"{turn.stopped_by} stopped the turn."
    if goal.status != "active":
        return f"The turn was stopped, because the goal is {goal.status}."
    todo = None
    if todo_id:
        todo = context.state.todo(goal.goal_id, todo_id)
        if todo is None:
            return "The turn was stopped, because its todo no longer exists."
        if todo.status != "open":
            return f"The turn was stopped, because its todo is {todo.status}."
    for gate in context.state.gates(goal.goal_id):
        if gate.asked_by == agent:  # the host that asked has yet to give its result
            continue
        if gate.goal_wide or agent in gate.blocks_agents or (todo and gate.covers(todo)):
            return f"The turn was stopped, because gate {gate.gate_id} holds its work."
    return None
