"""Sharing runnable todos among agents, as parallel branches that touch different files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from loopx.kernel import closings, ledger
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.verdict import RECENT_RUNS
from loopx.model import scopes
from loopx.model.todo import Todo, waits_for
from loopx.planning.lessons import failed, failures_by_todo

# Finished todos, counted by agent and action kind.
Experience = Counter[tuple[str | None, str | None]]


@dataclass
class Branch:
    """The todos that one agent would take, in order."""

    agent: str
    todos: list[Todo] = field(default_factory=list)

    @property
    def write_scopes(self) -> list[str]:
        return sorted({glob for todo in self.todos for glob in scopes.included(todo.write_scopes)})

    def overlaps(self, todo: Todo) -> bool:
        """Whether it writes to the todo's files. Only declared scopes count: work trees are separate."""
        if not scopes.included(todo.write_scopes):
            return False
        declared = (own.write_scopes for own in self.todos if scopes.included(own.write_scopes))
        return any(scopes.overlap(own_scopes, todo.write_scopes) for own_scopes in declared)


class Plan(NamedTuple):
    branches: list[Branch]
    runnable_count: int
    notes: list[str]  # why there are fewer branches than one might expect


def plan(eligibility: Eligibility, profile: str, wanted_workers: int | None, depth: int) -> Plan:
    """Plan branches of at most `depth` todos, one for each agent unless fewer workers are wanted."""
    goal = eligibility.goal
    notes = []
    hold = eligibility.goal_hold or eligibility.quota_hold
    if hold:
        notes.append(hold.reason)
    workers = min(wanted_workers or len(goal.agents), len(goal.agents))
    if workers < (wanted_workers or 1):
        notes.append(f"the goal has {workers} agent(s); `loopx agent add` makes room for more branches")

    failures: Counter[str] = Counter()
    if profile == "adaptive-resilient":
        turns = [run for run in islice(eligibility.state.runs(goal.goal_id), RECENT_RUNS) if run.todo_id]
        failures = failures_by_todo(turns)
        a_third_failed = 0 < len(turns) <= 3 * sum(map(failed, turns))
        if workers > 1 and a_third_failed:
            workers -= 1
            notes.append(
                f"{failures.total()} of {len(turns)} recent turns failed, so one worker is held back"
            )
    experience = None
    if profile == "moe-router":
        experience = _experience(eligibility)
    ranked = _ranked(eligibility, failures)
    return Plan(_share(eligibility, ranked, workers, depth, experience), len(ranked), notes)


def _ranked(eligibility: Eligibility, failures: Counter[str]) -> list[Todo]:
    """The runnable todos: urgent ones first, then by fewest failures, priority and most dependants."""
    dependants = Counter(needed for todo in eligibility.todos for needed in waits_for(todo))

    def rank(todo: Todo) -> tuple[object, ...]:
        return not todo.preempts, failures[todo.todo_id], todo.priority, -dependants[todo.todo_id], todo.order

    runnable = (todo for todo in eligibility.todos if not todo.cadence and not eligibility.hold(todo))
    return sorted(runnable, key=rank)


def _experience(eligibility: Eligibility) -> Experience:
    """How many of the latest finished todos of each kind each agent did."""
    latest = islice(closings.latest_first(eligibility.state, eligibility.goal.goal_id), RECENT_RUNS)
    done = (eligibility.state.get(path, Todo) for _, path, status, _ in latest if status == "done")
    return Counter((todo.claimed_by, todo.action_kind) for todo in done if todo and todo.action_kind)


def _share(
    eligibility: Eligibility, ranked: Sequence[Todo], workers: int, depth: int, experience: Experience | None
) -> list[Branch]:
    """Give each todo in turn to the best branch that may take it, while the quota has slots."""
    branches = [Branch(agent) for agent in sorted(eligibility.goal.agents)]
    room = min(ledger.free_slots(eligibility.usage), workers * depth)
    for todo in ranked:
        if room <= 0:
            break
        overlapping = [branch for branch in branches if branch.overlaps(todo)]
        if len(overlapping) > 1:
            continue  # wherever it went, two branches would write to the same files
        may_start_branch = sum(bool(branch.todos) for branch in branches) < workers
        candidates = []
        for branch in overlapping or branches:
            has_room = len(branch.todos) < depth and (branch.todos or may_start_branch)
            if has_room and not eligibility.work_hold(todo, branch.agent):
                candidates.append(branch)
        if candidates:
            best = min(candidates, key=lambda branch: _cost(branch, todo, experience))
            best.todos.append(todo)
            room -= 1
    return [branch for branch in branches if branch.todos]


def _cost(branch: Branch, todo: Todo, experience: Experience | None) -> tuple[int, ...]:
    """Lower is better: the most experienced agent, then one with such a todo, then the shortest branch."""
    if experience is None or not todo.action_kind:
        return (len(branch.todos),)
    has_same_kind = any(own.action_kind == todo.action_kind for own in branch.todos)
    return -experience[branch.agent, todo.action_kind], not has_same_kind, len(branch.todos)
