"""What a run would give each agent, found by asking the run's own selection turn after turn."""

from typing import NamedTuple

from loopx.kernel import ledger
from loopx.kernel.context import Context
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.planning.explore import Taken
from loopx.turns.selection import TurnEligibility


class Forecast(NamedTuple):
    branches: dict[str, list[Todo]]  # by agent, in order
    runnable_count: int
    notes: list[str]  # why there is less in it than one might expect


def forecast(
    context: Context, goal: Goal, capabilities: tuple[str, ...], wanted_workers: int | None, depth: int
) -> Forecast:
    """At most `depth` todos for each agent, as if their turns were equally long and nothing landed yet."""
    facts = TurnEligibility(context, goal, capabilities)
    agents = [agent for agent in goal.agents if agent not in goal.reviewers]
    notes = _notes(facts)
    if len(agents) < (wanted_workers or 1):
        notes.append(f"the goal has {len(agents)} agent(s); `loopx agent add` makes room for more branches")
    room = ledger.free_slots(facts.usage)
    views = {}
    for agent in agents:
        if not (facts.goal_hold or facts.quota_hold_for(agent)):
            stored = goal.settings_of(agent).get("capabilities", ())
            views[agent] = TurnEligibility(context, goal, (*capabilities, *stored))
    branches: dict[str, list[Todo]] = {}
    for _ in range(min(depth, len(facts.unordered))):
        for agent, view in views.items():
            if room <= 0 or (agent not in branches and len(branches) == wanted_workers):
                continue
            todo = _next_work(view, agent)
            if todo is None:
                continue
            branches.setdefault(agent, []).append(todo)
            room -= 1
            for each in views.values():
                each.suppose(Taken(agent, todo))
    runnable_ids = {todo.todo_id for todo in facts.unordered if not todo.cadence and not facts.hold(todo)}
    runnable_ids.update(todo.todo_id for branch in branches.values() for todo in branch)
    return Forecast(branches, len(runnable_ids), notes)


def _next_work(view: TurnEligibility, agent: str) -> Todo | None:
    """A monitor's look takes no slot, and is no part of a branch."""
    todo = view.select(agent)
    while todo and todo.cadence:
        view.passed_over.add(todo.todo_id)
        todo = view.select(agent)
    return todo


def _notes(facts: TurnEligibility) -> list[str]:
    notes = []
    hold = facts.goal_hold or facts.quota_hold
    if hold:
        notes.append(hold.reason)
    if facts.harness and facts.harness.holding_back:
        notes.append(facts.harness.holding_back)
    waiting = [todo for todo in facts.unordered if todo.role == "agent" and facts.dependency_hold(todo)]
    if waiting:
        notes.append(f"{len(waiting)} todo(s) wait for others, and join the order as those land")
    return notes
