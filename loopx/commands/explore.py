"""`explore plan`: parallel branches of runnable work. It claims, launches and spends nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from typing_extensions import TypedDict

from loopx.errors import Refused, UsageError
from loopx.kernel import closings, ledger
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import option, reads, request
from loopx.kernel.requests import Capable
from loopx.kernel.summaries import TodoSummary, todo_summary
from loopx.kernel.verdict import RECENT_RUNS
from loopx.model import scopes
from loopx.model.goal import ExploreProfile
from loopx.model.todo import Todo, waits_for
from loopx.model.values import Count
from loopx.planning.lessons import failed, failures_by_todo


@request
class Explore(Capable):
    workers: Count | None = option("At most this many branches; one an agent unless given.", default=None)
    depth: Count = option("At most this many todos in a branch.", default=3)
    profile: ExploreProfile | None = option("How to rank; the goal's unless given.", default=None)


class BranchCard(TypedDict):
    agent_id: str
    todos: list[TodoSummary]
    write_scopes: list[str]


class Plan(TypedDict):
    goal_id: str
    profile: str
    branches: list[BranchCard]
    runnable_count: int
    unplanned_count: int
    notes: list[str]
    read_only: bool


@dataclass
class Branch:
    agent: str
    todos: list[Todo] = field(default_factory=list)

    def touches(self, todo: Todo) -> bool:
        """As with leases, only declared scopes clash: each worker has a work tree of its own."""
        return bool(scopes.included(todo.write_scopes)) and any(
            scopes.included(each.write_scopes) and scopes.overlap(each.write_scopes, todo.write_scopes)
            for each in self.todos
        )


@reads("explore plan")
def plan(context: Context, request: Explore) -> Plan:
    """Share the runnable todos among the agents, so that no two branches touch the same files."""
    goal = context.goal()
    if not goal.explore_harness:
        hint = "An operator can turn it on: loopx goal configure --explore-harness"
        raise Refused("explore_disabled", f"The explore harness is off for goal {goal.goal_id}.", hint)
    if 0 in (request.workers, request.depth):
        raise UsageError("invalid_value", "--workers and --depth must be 1 or more.", "Raise it.")
    facts, profile = (
        Eligibility(context, goal, request.available_capabilities),
        request.profile or goal.explore_profile,
    )
    notes = [hold.reason] if (hold := facts.goal_hold or facts.quota_hold) else []
    runnable = [todo for todo in facts.todos if not todo.cadence and not facts.hold(todo)]
    workers, failures = min(request.workers or len(goal.agents), len(goal.agents)), Counter[str]()
    if workers < (request.workers or 1):
        notes.append(f"the goal has {workers} agent(s); `loopx agent add` makes room for more branches")
    if profile == "adaptive-resilient":
        recent = [run for run in islice(context.state.runs(goal.goal_id), RECENT_RUNS) if run.todo_id]
        failures = failures_by_todo(recent)
        if workers > 1 and 0 < len(recent) <= 3 * sum(map(failed, recent)):
            workers -= 1
            notes.append(
                f"{failures.total()} of {len(recent)} recent turns failed, so one worker is held back"
            )
    unblocks = Counter(needed for todo in facts.todos for needed in waits_for(todo))
    runnable.sort(
        key=lambda t: (not t.preempts, failures[t.todo_id], t.priority, -unblocks[t.todo_id], t.order)
    )
    experience = _experience(facts) if profile == "moe-router" else None
    branches = _share(facts, runnable, workers, request.depth, experience)
    return {
        "goal_id": goal.goal_id,
        "profile": profile,
        "branches": [
            {
                "agent_id": each.agent,
                "todos": [*map(todo_summary, each.todos)],
                "write_scopes": sorted(
                    {glob for todo in each.todos for glob in scopes.included(todo.write_scopes)}
                ),
            }
            for each in branches
        ],
        "runnable_count": len(runnable),
        "unplanned_count": len(runnable) - sum(len(each.todos) for each in branches),
        "notes": notes,
        "read_only": True,
    }


def _experience(facts: Eligibility) -> Counter[tuple[str | None, str | None]]:
    """How many of the latest finished todos of each kind each agent did."""
    latest = islice(closings.latest_first(facts.state, facts.goal.goal_id), RECENT_RUNS)
    done = (facts.state.get(path, Todo) for _, path, status, _ in latest if status == "done")
    return Counter((todo.claimed_by, todo.action_kind) for todo in done if todo and todo.action_kind)


def _share(
    facts: Eligibility,
    ranked: Sequence[Todo],
    workers: int,
    depth: int,
    experience: Counter[tuple[str | None, str | None]] | None,
) -> list[Branch]:
    """Each todo in turn goes to the best branch that may take it, while the quota has slots."""
    branches = [Branch(agent) for agent in sorted(facts.goal.agents)]
    room = min(ledger.free_slots(facts.usage), workers * depth)
    for todo in ranked:
        if room <= 0:
            break
        started, touching = [b for b in branches if b.todos], [b for b in branches if b.touches(todo)]
        offered = (touching if len(touching) == 1 else []) if touching else branches
        able = [
            each
            for each in offered
            if len(each.todos) < depth
            and (each.todos or len(started) < workers)
            and not facts.work_hold(todo, each.agent)
        ]
        if able:
            min(able, key=lambda each: _cost(each, todo, experience)).todos.append(todo)
            room -= 1
    return [each for each in branches if each.todos]


def _cost(
    branch: Branch, todo: Todo, experience: Counter[tuple[str | None, str | None]] | None
) -> tuple[int, ...]:
    """The shortest branch, unless work is routed: then the expert, or whoever has that kind already."""
    if experience is None or not todo.action_kind:
        return (len(branch.todos),)
    alike = any(each.action_kind == todo.action_kind for each in branch.todos)
    return -experience[branch.agent, todo.action_kind], not alike, len(branch.todos)
