"""What a goal's latest day of turns came to: what landed, what still fails, and what it cost."""

from datetime import timedelta
from typing import Any, NamedTuple

from typing_extensions import TypedDict

from loopx.kernel import ledger
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.tree import Tree, folders, records_in
from loopx.model import layout, times
from loopx.model.run import FAILURES, Run
from loopx.model.values import clip

# The report covers this long before the latest turn, so that Monday still shows Friday night.
SPAN = timedelta(hours=24)
FORGOTTEN_AFTER = timedelta(days=7)
SHOWN = 3
LONGEST_TITLE = 60
LONGEST_CAUSE = 180
LONGEST_COMMAND = 40


class Landed(TypedDict):
    todo_id: str
    title: str


class Failure(TypedDict):
    """The open todos whose latest turn failed for one cause. The ids are of the newest of those turns."""

    cause: str
    count: int
    todo_id: str | None  # None for a planning turn
    title: str
    turn_id: str


class RecentWork(TypedDict):
    since: str  # when the first of the turns ended
    turn_count: int
    cost_usd: float
    estimated_usd: float
    landed_count: int
    landed: list[Landed]
    failure_count: int  # of causes
    failures: list[Failure]


class _Outcome(NamedTuple):
    """What became of a turn."""

    time: str
    turn_id: str
    todo_id: str | None
    kind: str
    reason: str | None
    signature: str | None


def of_goal(facts: Eligibility) -> RecentWork | None:
    """None if the goal has had no turn lately."""
    outcomes = _recent_outcomes(facts)
    if not outcomes:
        return None
    latest_by_todo: dict[str | None, _Outcome] = {}
    for outcome in outcomes:
        latest_by_todo.setdefault(outcome.todo_id, outcome)
    open_ids = {todo.todo_id for todo in facts.unordered}
    landed = []
    by_cause: dict[str, list[_Outcome]] = {}
    for todo_id, outcome in latest_by_todo.items():
        if outcome.kind in FAILURES and (todo_id is None or todo_id in open_ids):
            by_cause.setdefault(outcome.signature or outcome.reason or outcome.kind, []).append(outcome)
        elif outcome.kind == "validated_completion" and todo_id and _is_still_done(facts, todo_id):
            landed.append(todo_id)
    widest_first = sorted(by_cause.values(), key=len, reverse=True)
    spends = ledger.since(facts.state, facts.goal.goal_id, _start(outcomes[0]), facts.context.time)
    return {
        "since": outcomes[-1].time,
        "turn_count": len({outcome.turn_id for outcome in outcomes}),
        "cost_usd": ledger.dollars(spend.cost_usd for spend in spends),
        "estimated_usd": ledger.dollars(spend.cost_usd for spend in spends if spend.estimated),
        "landed_count": len(landed),
        "landed": [{"todo_id": todo_id, "title": _title(facts, todo_id)} for todo_id in landed[:SHOWN]],
        "failure_count": len(widest_first),
        "failures": [_failure(facts, alike) for alike in widest_first[:SHOWN]],
    }


def _is_still_done(facts: Eligibility, todo_id: str) -> bool:
    return facts.state.status_of(facts.goal.goal_id, todo_id) == "done"


def _failure(facts: Eligibility, alike: list[_Outcome]) -> Failure:
    newest = alike[0]
    return {
        "cause": short_cause(newest.reason or newest.kind),
        "count": len(alike),
        "todo_id": newest.todo_id,
        "title": _title(facts, newest.todo_id),
        "turn_id": newest.turn_id,
    }


def short_cause(reason: str) -> str:
    """The reason on one line. A quoted command is cut first, to leave room for the tests that follow it."""
    parts = " ".join(reason.split()).split("`")
    parts[1::2] = [clip(quoted, LONGEST_COMMAND) for quoted in parts[1::2]]
    return clip("`".join(parts), LONGEST_CAUSE)


def _title(facts: Eligibility, todo_id: str | None) -> str:
    if todo_id is None:
        return "Planning"
    todo = facts.state.todo(facts.goal.goal_id, todo_id)
    if todo is None:
        return todo_id
    return clip(todo.title, LONGEST_TITLE)


def _start(latest: _Outcome) -> str:
    return times.stamp(times.moment(latest.time) - SPAN)


def _recent_outcomes(facts: Eligibility) -> list[_Outcome]:
    """Newest first. Only the days that the report covers are read."""
    tree = facts.state.view
    start = times.stamp(facts.context.now - FORGOTTEN_AFTER)
    outcomes: list[_Outcome] = []
    for folder in folders(tree, layout.runs_folder(facts.goal.goal_id)):
        oldest_run, rows = tree.memo(folder, _outcomes_in)
        for outcome in map(_Outcome._make, rows):
            if outcome.time <= start:
                return outcomes
            if not outcomes:
                start = _start(outcome)
            outcomes.append(outcome)
        if oldest_run and oldest_run <= start:
            break
    return outcomes


def _outcomes_in(tree: Tree, folder: str) -> tuple[str | None, list[tuple[Any, ...]]]:
    """The time of a folder's oldest run, and its turns' outcomes, newest first."""
    runs = sorted(records_in(tree, folder, Run), key=lambda run: run.created_at, reverse=True)
    rows = []
    for run in runs:
        if run.turn:
            outcome = _Outcome(
                run.created_at,
                run.turn["turn_id"],
                run.todo_id,
                run.classification,
                run.turn.get("reason"),
                run.turn.get("error_signature"),
            )
            rows.append(tuple(outcome))
    return min((run.created_at for run in runs), default=None), rows
