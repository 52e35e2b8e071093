"""`explore plan`: the todos that `run` would give each agent. It claims, launches and spends nothing."""

from collections.abc import Iterator
from dataclasses import replace

from typing_extensions import TypedDict

from loopx.errors import Refused, UsageError
from loopx.kernel.context import Context
from loopx.kernel.operation import option, reads, request
from loopx.kernel.requests import Capable
from loopx.kernel.summaries import TodoSummary, todo_summary
from loopx.model import scopes
from loopx.model.goal import ExploreProfile
from loopx.model.todo import Todo
from loopx.model.values import Count
from loopx.text import Result, count, paint, renders, table
from loopx.turns.forecast import forecast


@request
class Explore(Capable):
    workers: Count | None = option("At most this many branches; one an agent unless given.", default=None)
    depth: Count = option("At most this many todos in a branch.", default=3)
    profile: ExploreProfile | None = option("How to rank; the goal's unless given.", default=None)


class BranchSummary(TypedDict):
    agent_id: str
    todos: list[TodoSummary]
    write_scopes: list[str]


class Plan(TypedDict):
    goal_id: str
    profile: str
    branches: list[BranchSummary]
    runnable_count: int
    unplanned_count: int
    notes: list[str]
    read_only: bool


@reads("explore plan")
def plan(context: Context, request: Explore) -> Plan:
    """Show the todos that `run` would give each agent, in order. No two branches touch the same files."""
    goal = context.goal()
    if not goal.explore_harness:
        hint = "An operator can turn it on: loopx goal configure --explore-harness"
        raise Refused("explore_disabled", f"The explore harness is off for goal {goal.goal_id}.", hint)
    if 0 in (request.workers, request.depth):
        raise UsageError("invalid_value", "--workers and --depth must be 1 or more.", "Raise it.")
    profile = request.profile or goal.explore_profile
    supposed = replace(goal, explore_profile=profile)
    planned = forecast(context, supposed, request.available_capabilities, request.workers, request.depth)
    if profile != goal.explore_profile:
        planned.notes.append(f"`run` uses the goal's own profile, {goal.explore_profile}")
    return {
        "goal_id": goal.goal_id,
        "profile": profile,
        "branches": [_summary(agent, todos) for agent, todos in planned.branches.items()],
        "runnable_count": planned.runnable_count,
        "unplanned_count": planned.runnable_count - sum(map(len, planned.branches.values())),
        "notes": planned.notes,
        "read_only": True,
    }


def _summary(agent: str, todos: list[Todo]) -> BranchSummary:
    write_scopes = sorted({glob for todo in todos for glob in scopes.included(todo.write_scopes)})
    return {"agent_id": agent, "todos": [todo_summary(todo) for todo in todos], "write_scopes": write_scopes}


@renders("explore plan")
def render_plan(result: Result) -> Iterator[str]:
    noun = "branches"
    if len(result["branches"]) == 1:
        noun = "branch"
    yield f"{len(result['branches'])} {noun} ({result['profile']}); nothing was started."
    for branch in result["branches"]:
        write_scopes = paint(", ".join(branch["write_scopes"]), "dim")
        yield f"\n{paint(branch['agent_id'], 'bold')}  {write_scopes}".rstrip()
        rows = (
            (todo["todo_id"], todo["priority"], todo["action_kind"], todo["title"])
            for todo in branch["todos"]
        )
        yield from table(rows, "  ")
    if result["unplanned_count"]:
        yield f"\n{count(result['unplanned_count'], 'runnable todo')} left for later."
    for note in result["notes"]:
        yield paint(f"Note: {note}.", "yellow")
