"""Which of the runnable todos an unattended turn takes."""

from collections.abc import Collection
from functools import cached_property

from loopx import trust
from loopx.git import history
from loopx.kernel import ownership, red_base
from loopx.kernel.context import Context
from loopx.kernel.decision import turns_on
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility, Hold
from loopx.model import scopes
from loopx.model.goal import Goal
from loopx.model.todo import Todo, waits_for
from loopx.planning.explore import Harness, Taken
from loopx.turns import blame, own_branch
from loopx.work import checkout_work
from loopx.work.goal_code import GoalCode


class DriverEligibility(Eligibility):
    """The usual rules, and that the commit which a turn here starts from has what the todo needs."""

    def __init__(
        self, context: Context, goal: Goal, capabilities: Collection[str] = (), code: GoalCode | None = None
    ) -> None:
        super().__init__(context, goal, capabilities)
        self._code = code

    def waiting_hold(self, todo: Todo) -> Hold | None:
        if todo.awaits_revert:
            return Hold("missing_work", "its earlier work has yet to be taken off the work branch")
        hold = super().waiting_hold(todo)
        if self._code and todo.own_pr:
            return hold or own_branch.hold(self.context, self._code, self.goal, todo)
        if hold or self._code is None or not (todo.depends_on or todo.merges or todo.checkout):
            return hold
        repo = self._code.repo
        tip = self._code.starting_point(self.goal)
        if tip is None:
            return None
        if todo.merges and (
            history.missing(repo, [todo.merges]) or history.is_ancestor(repo, todo.merges, tip)
        ):
            return Hold("missing_work", "the merge that it is for waits in another clone")
        return checkout_work.hold(repo, self.context, self.goal, todo, tip)

    def money_hold(self, agent: str | None) -> Hold | None:
        """The driver knows the turn's cap, so `budget.py` decides this."""
        return None


class TurnEligibility(DriverEligibility):
    """The same rules, with an order that finishes a whole backlog sooner.

    Of the unclaimed todos with the best priority, it prefers those whose scope no other agent is in, and
    then those that hold up the longest line of other work. After a failure of the host, it tries another
    todo before the same one. A todo whose commands are not yet trusted holds up no other.

    The explore harness, if it is on, adds its rules. `explore plan` asks here too.
    """

    def __init__(
        self, context: Context, goal: Goal, capabilities: Collection[str] = (), code: GoalCode | None = None
    ) -> None:
        super().__init__(context, goal, capabilities, code)
        self.passed_over: set[str] = set()  # the ids of todos that are in no lane
        self._supposed: list[Taken] = []
        self.harness = None
        if goal.explore_harness:
            self.harness = Harness(self.state, goal)

    def suppose(self, taken: Taken) -> None:
        """From now on, answer as if that agent had started that todo."""
        self._supposed.append(taken)
        self.passed_over.add(taken.todo.todo_id)

    def lane(self, agent: str | None) -> list[Todo]:
        lane = super().lane(agent)
        if self.passed_over:
            return [todo for todo in lane if todo.todo_id not in self.passed_over]
        return lane

    def select(self, agent: str | None) -> Todo | None:
        best = self._best(agent)
        if best and self._goes_last(best):
            for todo in self.lane(agent):
                if self._may_take(todo, agent) and not self._goes_last(todo):
                    return todo
        return best

    def _goes_last(self, todo: Todo) -> bool:
        if self._code and trust.untrusted(self._code.repo, todo.commands()):
            return True
        return blame.has_unexplained_failure(self.context, todo)

    def _best(self, agent: str | None) -> Todo | None:
        first = super().select(agent)
        if first is None or first.claimed_by or first.preempts or first.cadence:
            return first
        busy = [todo for todo in self.unordered if todo.claimed_by not in (None, agent) and todo.write_scopes]
        busy += [each.todo for each in self._supposed if each.agent != agent and each.todo.write_scopes]
        if not (self._depths or busy or self.harness):
            return first

        def rank(todo: Todo) -> tuple[object, ...]:
            overlaps = bool(todo.write_scopes) and any(
                scopes.overlap(todo.write_scopes, other.write_scopes) for other in busy
            )
            usual = overlaps, -self._depths.get(todo.todo_id, 0)
            if self.harness:
                return *self.harness.rank(todo, agent), *usual
            return usual

        peers = [todo for todo in self.lane(agent) if not todo.claimed_by]
        if not self.harness:
            peers = [todo for todo in peers if todo.priority == first.priority]
        for todo in sorted(peers, key=rank):
            if (todo is first or not todo.optional) and self._may_take(todo, agent):
                return todo
        return None

    def _may_take(self, todo: Todo, agent: str | None) -> bool:
        if self.work_hold(todo, agent):
            return False
        if self.harness is None or todo.claimed_by or todo.cadence:
            return True
        return self.harness.allows(todo, agent, [*self._under_way, *self._supposed])

    @cached_property
    def _under_way(self) -> list[Taken]:
        turns = self.state.reservations(self.goal.goal_id)
        todo_ids = {turn.todo_id for turn in turns if turn.slots and turn.live(self.context.lease_time)}
        todo_ids.update(todo_id for todo_id, work in self.submissions.items() if work.status == "queued")
        return [
            Taken(todo.claimed_by, todo)
            for todo in self.unordered
            if todo.todo_id in todo_ids and todo.claimed_by
        ]

    @cached_property
    def _depths(self) -> dict[str, int]:
        return _depths(self.unordered)


class RedBaseEligibility(DriverEligibility):
    """On a red base, only a repair is worth paying for. A goal's only todo gets one turn unmarked."""

    def __init__(
        self, context: Context, goal: Goal, capabilities: Collection[str] = (), code: GoalCode | None = None
    ) -> None:
        super().__init__(context, goal, capabilities, code)
        self._untried_only_todo = None
        only = red_base.only_todo(context, goal)
        if only and not any(turn.get("kept") or turn.get("reason") for _, turn in turns_on(context, only)):
            self._untried_only_todo = only.todo_id

    def may_repair(self, todo: Todo) -> bool:
        return todo.repairs_base or bool(todo.merges) or todo.todo_id == self._untried_only_todo

    def select(self, agent: str | None) -> Todo | None:
        for todo in self.lane(agent):
            is_free = bool(todo.probe)
            if (is_free or self.may_repair(todo)) and not self.work_hold(todo, agent):
                return todo
        return None


def _depths(todos: list[Todo]) -> dict[str, int]:
    """For each todo that others wait for, the length of the longest line of them."""
    waiters: dict[str, int] = {}
    needs: dict[str, list[str]] = {}
    for todo in todos:
        needed = list(waits_for(todo))
        if needed:
            needs[todo.todo_id] = needed
        for todo_id in needed:
            waiters[todo_id] = waiters.get(todo_id, 0) + 1
    depths: dict[str, int] = {}
    ready = [todo_id for todo_id in needs if todo_id not in waiters]
    while ready:
        waiter = ready.pop()
        for todo_id in needs.get(waiter, ()):
            depths[todo_id] = max(depths.get(todo_id, 0), depths.get(waiter, 0) + 1)
            waiters[todo_id] -= 1
            if waiters[todo_id] == 0:
                ready.append(todo_id)
    return depths


def take_over_repair(draft: Draft, goal: Goal, capabilities: Collection[str]) -> bool:
    """Give an idle agent a returned todo whose own agent is busy with another. The work is in this clone."""
    agent = draft.actor.agent_id
    busy = {
        reservation.agent_id
        for reservation in draft.state.reservations(goal.goal_id)
        if reservation.clone == draft.actor.clone
    }
    for submission in draft.state.submissions(goal.goal_id).values():
        if submission.status != "returned" or submission.clone != draft.actor.clone:
            continue
        if agent is None or submission.keeps_claim or submission.in_place:
            continue
        todo = draft.todo(submission.todo_id, goal.goal_id)
        lease = ownership.lease_on(draft, todo)
        if todo.claimed_by not in busy or agent in todo.excluded_agents or (lease and not lease.released):
            continue
        facts = Eligibility(draft, goal, capabilities)
        if not facts.work_hold(todo, todo.claimed_by) and not facts.lane_hold(agent):
            ownership.assign(draft, todo, agent)
            return True
    return False
