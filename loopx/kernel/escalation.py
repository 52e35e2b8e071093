"""Giving a todo that one agent keeps failing to a stronger one, before a person is asked."""

from loopx.kernel import ownership
from loopx.kernel.draft import Draft
from loopx.model.goal import Goal
from loopx.model.todo import Todo

STRIKES_BEFORE_ESCALATING = 2


def escalate(draft: Draft, goal: Goal, todo: Todo, agent: str, strikes: int) -> str | None:
    """Hand the todo on, if its failures in a row call for that and someone can take it. Returns who."""
    if strikes < STRIKES_BEFORE_ESCALATING or todo.claimed_by not in (None, agent):
        return None
    own_capabilities = set(goal.settings_of(agent).get("capabilities", ()))
    needed = own_capabilities.intersection(todo.required_capabilities)
    chain = successors(goal, agent)
    if agent in chain:  # only a merge or an edit makes a circle, and it would never reach a person
        return None
    for successor in chain:
        is_able = needed.issubset(goal.settings_of(successor).get("capabilities", ()))
        if is_able and successor in goal.agents and successor not in todo.excluded_agents:
            ownership.assign(draft, todo, successor)
            return successor
    return None


def successors(goal: Goal, agent: str) -> list[str]:
    """The agent that this one escalates to, the one after that, and so on."""
    chain: list[str] = []
    successor = goal.settings_of(agent).get("escalate_to")
    while successor and successor not in chain:
        chain.append(successor)
        successor = goal.settings_of(successor).get("escalate_to")
    return chain
