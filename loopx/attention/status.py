"""One project at a glance: each goal's counts, who must act, and whether the state is healthy."""

from collections import Counter
from typing import NotRequired

from typing_extensions import TypedDict

from loopx.attention import needs, recent_work, unmerged_work, unshared_code, unwanted_code
from loopx.attention.health import find_problems
from loopx.attention.lanes import lane_verdicts
from loopx.attention.needs import Need
from loopx.attention.problem import Diagnostic, Problem
from loopx.attention.stale_runs import StaleRun, stale_run
from loopx.kernel import ledger
from loopx.kernel.context import Context
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import Counted, Listing
from loopx.kernel.summaries import RunSummary, run_summary
from loopx.kernel.verdict import is_finished
from loopx.model.goal import Goal
from loopx.model.todo import STATUSES, Todo
from loopx.model.values import clip
from loopx.session import Session

SHOWN_CLAIMS = 10
SHOWN_DIAGNOSTICS = 8
LONGEST_TEXT = 240


class Claim(TypedDict):
    todo_id: str
    title: str
    owner: str
    lease_expires_at: str | None
    stale: bool


class GoalStatus(TypedDict):
    goal_id: str
    objective: str
    status: str
    terminal: bool
    issue_label: str | None  # the goal waits for issues with this label
    agent_count: int
    todo_counts: dict[str, int]
    ready_count: int
    open_gate_count: int
    claim_count: int
    claims: list[Claim]
    quota: ledger.Usage
    latest_run: RunSummary | None
    recent: recent_work.RecentWork | None
    unmerged_count: int  # commits of the work branch that its base lacks


class QueueItem(TypedDict):
    """A goal's most pressing need."""

    goal_id: str
    status: str
    waiting_on: str
    severity: str
    recommended_action: str
    source: str
    operator_question: str | None
    command: str | None
    stale_latest_run_warning: StaleRun | None


class Queue(Counted):
    items: list[QueueItem]


class NeedItem(TypedDict):
    need_id: str
    kind: str
    goal_id: str | None
    severity: str
    source: str
    why: str
    command: str | None
    cause: NotRequired[str]  # the failure that it is about
    alike_count: NotRequired[int]  # the goal's needs with that cause, this one included


class Needs(Counted):
    """Everything that waits for a person."""

    items: list[NeedItem]


class Contract(TypedDict):
    ok: bool
    error_count: int
    warning_count: int
    error_diagnostics: list[Diagnostic]
    warning_diagnostics: list[Diagnostic]


class Status(Counted):
    goals: list[GoalStatus]
    attention_queue: Queue
    needs: Needs
    contract: Contract


class Overview:
    """The goals in a context, with their problems and needs."""

    def __init__(self, session: Session, context: Context) -> None:
        self.session = session
        self.context = context
        self.goals = {goal.goal_id: Eligibility(context, goal) for goal in _readable_goals(context)}
        self.problems = find_problems(context, self.goals.values())
        self.needs_by_goal: dict[str, list[Need]] = {}
        for goal_id, facts in self.goals.items():
            problems = [problem for problem in self.problems if problem.goal_id == goal_id]
            self.needs_by_goal[goal_id] = list(needs.of_goal(facts, problems, lane_verdicts(facts)))
        self.for_a_person = sorted(needs.for_a_person(self._all_needs()), key=_reading_order)
        self.problems += unshared_code.problems(session, context)  # a warning, which asks nobody to act
        self.problems += unwanted_code.problems(session, context)

    def _all_needs(self) -> list[Need]:
        stream = list(needs.of_project(self.context))
        if not self.session.call.at:
            stream += needs.of_clone(self.session.store, self.context)
        if self.context.goal_id or self.context.actor.agent_id:
            stream = [need for need in stream if need.concerns(self.goals) or not need.goal_ids]
        stream += [needs.repair(problem) for problem in self.problems if problem.goal_id not in self.goals]
        for goal_needs in self.needs_by_goal.values():
            stream += goal_needs
        return stream

    def status(self, listing: Listing) -> Status:
        goals = list(self.goals.values())
        queue = self._queue()
        return {
            "goals": [_goal_status(self.session, facts) for facts in listing.cut(goals)],
            **listing.counted(len(goals)),
            "attention_queue": {"items": list(listing.cut(queue)), **listing.counted(len(queue))},
            "needs": self.need_list(listing),
            "contract": _contract(self.problems, listing),
        }

    def need_list(self, listing: Listing) -> Needs:
        alike = Counter((need.goal_id, need.cause) for need in self.for_a_person)
        items = []
        for need in listing.cut(self.for_a_person):
            item = need_item(need)
            if need.cause:
                item["cause"] = recent_work.short_cause(need.cause)
                item["alike_count"] = alike[need.goal_id, need.cause]
            items.append(item)
        return {"items": items, **listing.counted(len(self.for_a_person))}

    def _queue(self) -> list[QueueItem]:
        items = []
        for goal_id, goal_needs in self.needs_by_goal.items():
            if goal_needs:
                items.append(_queue_item(goal_id, goal_needs[0], stale_run(self.goals[goal_id])))
        # A goal that is too broken to evaluate still gets its row.
        accounted_for = {goal.goal_id for goal in self.context.state.goals()}
        for problem in self.problems:
            if problem.is_error and problem.goal_id and problem.goal_id not in accounted_for:
                accounted_for.add(problem.goal_id)
                items.append(_queue_item(problem.goal_id, needs.repair(problem), None))
        return sorted(items, key=_queue_order)


def _reading_order(need: Need) -> tuple[int, bool]:
    return needs.urgency(need), need.automatic


def need_item(need: Need) -> NeedItem:
    return {
        "need_id": need.need_id,
        "kind": need.kind,
        "goal_id": need.goal_id,
        "severity": need.severity,
        "source": need.source,
        "why": clip(need.why, LONGEST_TEXT),
        "command": need.command,
    }


def _readable_goals(context: Context) -> list[Goal]:
    """Other commands refuse a broken goal that is asked for by name. Status reports it."""
    broken = set(context.state.goal_ids()) - {goal.goal_id for goal in context.state.goals()}
    if context.goal_id in broken:
        return []
    return context.goals()


def _queue_item(goal_id: str, need: Need, stale: StaleRun | None) -> QueueItem:
    return {
        "goal_id": goal_id,
        "status": need.kind,
        "waiting_on": need.who,
        "severity": need.severity,
        "recommended_action": clip(need.why, LONGEST_TEXT),
        "source": need.source,
        "operator_question": need.question and clip(need.question, LONGEST_TEXT),
        "command": need.command,
        "stale_latest_run_warning": stale,
    }


def _queue_order(item: QueueItem) -> tuple[int, bool]:
    return needs.SEVERITIES.index(item["severity"]), item["waiting_on"] != needs.PERSON


def _contract(problems: list[Problem], listing: Listing) -> Contract:
    errors = [problem for problem in problems if problem.is_error]
    warnings = [problem for problem in problems if not problem.is_error]
    shown = len(problems)
    if listing.limit:
        shown = SHOWN_DIAGNOSTICS
    return {
        "ok": not errors,
        "error_count": len(errors),
        "warning_count": len(warnings),
        "error_diagnostics": [problem.diagnostic() for problem in errors[:shown]],
        "warning_diagnostics": [problem.diagnostic() for problem in warnings[:shown]],
    }


def _goal_status(session: Session, facts: Eligibility) -> GoalStatus:
    goal = facts.goal
    claimed = [todo for todo in facts.unordered if todo.claimed_by]
    claimed.sort(key=lambda todo: (not facts.stale_claim(todo), todo.order))
    run = facts.state.latest_run(goal.goal_id)
    return {
        "goal_id": goal.goal_id,
        "objective": clip(goal.objective),
        "status": goal.status,
        "terminal": goal.status in ("completed", "archived") or is_finished(facts),
        "issue_label": goal.issue_label,
        "agent_count": len(goal.agents),
        "todo_counts": {status: facts.folder_stats["counts"].get(status, 0) for status in STATUSES},
        "ready_count": _ready_count(facts),
        "open_gate_count": sum(gate.status == "open" for gate in facts.gates),
        "claim_count": len(claimed),
        "claims": [_claim(facts, todo) for todo in claimed[:SHOWN_CLAIMS]],
        "quota": facts.usage,
        "latest_run": run and run_summary(run, 160),
        "recent": recent_work.of_goal(facts),
        "unmerged_count": unmerged_work.commit_count(session, goal),
    }


def _ready_count(facts: Eligibility) -> int:
    if facts.goal_hold or facts.quota_hold:
        return 0
    agent = facts.context.actor.agent_id
    return sum(not facts.work_hold(todo, agent) for todo in facts.unordered if not todo.claimed_by)


def _claim(facts: Eligibility, todo: Todo) -> Claim:
    lease = facts.leases.get(todo.todo_id)
    expires_at = None
    if lease and not lease.released:
        expires_at = lease.expires_at
    return {
        "todo_id": todo.todo_id,
        "title": clip(todo.title, 80),
        "owner": str(todo.claimed_by),
        "lease_expires_at": expires_at,
        "stale": facts.stale_claim(todo),
    }
