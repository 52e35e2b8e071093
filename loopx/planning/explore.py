"""The explore harness: further rules for which agent takes which todo, so that their branches stay apart."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from loopx.kernel import closings
from loopx.kernel.state import State
from loopx.kernel.verdict import RECENT_RUNS
from loopx.model import scopes
from loopx.model.goal import Goal
from loopx.model.run import Run
from loopx.model.todo import Todo
from loopx.planning.lessons import failed, failures_by_todo


class Taken(NamedTuple):
    """A todo that an agent is working on, or whose work is on its way to the work branch."""

    agent: str
    todo: Todo


def _share_files(one: Todo, other: Todo) -> bool:
    """Only declared scopes count, since each agent has a folder of its own."""
    if not scopes.included(one.write_scopes) or not scopes.included(other.write_scopes):
        return False
    return scopes.overlap(one.write_scopes, other.write_scopes)


class Harness:
    """A rule holds a todo back only for an agent that is at work, so an absent one stalls nothing."""

    def __init__(self, state: State, goal: Goal) -> None:
        self.state = state
        self.goal = goal
        self._worker_count = len(goal.agents) - len(goal.reviewers)

    def allows(self, todo: Todo, agent: str | None, taken: Sequence[Taken]) -> bool:
        others = [each for each in taken if each.agent != agent]
        at_work = {each.agent for each in others}
        if self.holding_back and len(at_work) >= self._worker_count - 1:
            return False
        if any(_share_files(todo, each.todo) for each in others):
            return False
        if any(_share_files(todo, each.todo) for each in taken):
            return True  # work on the agent's own files stays with it, whoever knows that kind best
        return not self._is_for_another(todo, agent) or at_work.isdisjoint(self._experts(todo))

    def rank(self, todo: Todo, agent: str | None) -> tuple[int, str, bool]:
        """A sort key. What it leaves equal is in the order of any run."""
        return self._failures[todo.todo_id], todo.priority, self._is_for_another(todo, agent)

    @cached_property
    def _recent_turns(self) -> list[Run]:
        if self.goal.explore_profile != "adaptive-resilient":
            return []
        return [run for run in islice(self.state.runs(self.goal.goal_id), RECENT_RUNS) if run.todo_id]

    @cached_property
    def _failures(self) -> Counter[str]:
        return failures_by_todo(self._recent_turns)

    @cached_property
    def holding_back(self) -> str | None:
        """Why one agent fewer is at work, if that is so."""
        turns = self._recent_turns
        failed_count = sum(map(failed, turns))
        if self._worker_count > 1 and 0 < len(turns) <= 3 * failed_count:
            return f"{failed_count} of {len(turns)} recent turns failed, so one worker is held back"
        return None

    @cached_property
    def _experience(self) -> dict[str, Counter[str]]:
        """For each action kind, how many of the latest finished todos each agent did."""
        experience: dict[str, Counter[str]] = {}
        if self.goal.explore_profile != "moe-router":
            return experience
        for _, path, status, _ in islice(closings.latest_first(self.state, self.goal.goal_id), RECENT_RUNS):
            todo = self.state.get(path, Todo)
            if status == "done" and todo and todo.action_kind and todo.claimed_by in self.goal.agents:
                experience.setdefault(todo.action_kind, Counter())[todo.claimed_by] += 1
        return experience

    def _experts(self, todo: Todo) -> list[str]:
        finished = self._experience.get(todo.action_kind or "", Counter())
        most = max(finished.values(), default=0)
        return [agent for agent in finished if finished[agent] == most and agent not in todo.excluded_agents]

    def _is_for_another(self, todo: Todo, agent: str | None) -> bool:
        experts = self._experts(todo)
        return bool(experts) and agent not in experts
