"""`explore plan`: parallel branches of runnable work. It claims, launches and spends nothing."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.errors import Refused, UsageError
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import option, reads, request
from loopx.kernel.requests import Capable
from loopx.kernel.summaries import TodoSummary, todo_summary
from loopx.model.goal import ExploreProfile
from loopx.model.values import Count
from loopx.planning import explore
from loopx.text import Result, count, paint, renders, table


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
    """Share the runnable todos among the agents, so that no two branches touch the same files."""
    goal = context.goal()
    if not goal.explore_harness:
        hint = "An operator can turn it on: loopx goal configure --explore-harness"
        raise Refused("explore_disabled", f"The explore harness is off for goal {goal.goal_id}.", hint)
    if 0 in (request.workers, request.depth):
        raise UsageError("invalid_value", "--workers and --depth must be 1 or more.", "Raise it.")
    profile = request.profile or goal.explore_profile
    eligibility = Eligibility(context, goal, request.available_capabilities)
    planned = explore.plan(eligibility, profile, request.workers, request.depth)
    return {
        "goal_id": goal.goal_id,
        "profile": profile,
        "branches": [_summary(branch) for branch in planned.branches],
        "runnable_count": planned.runnable_count,
        "unplanned_count": planned.runnable_count - sum(len(branch.todos) for branch in planned.branches),
        "notes": planned.notes,
        "read_only": True,
    }


def _summary(branch: explore.Branch) -> BranchSummary:
    todos = [todo_summary(todo) for todo in branch.todos]
    return {"agent_id": branch.agent, "todos": todos, "write_scopes": branch.write_scopes}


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
