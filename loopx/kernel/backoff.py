"""How long an agent should wait before it asks should-run again."""

from typing_extensions import TypedDict

from loopx.kernel.eligibility import Eligibility
from loopx.kernel.next_change import NEVER, end_of_wait
from loopx.kernel.verdict import Verdict
from loopx.model import times
from loopx.model.record import digest

# The first and the longest wait, in minutes, for each action of the scheduler.
WAITS = {
    "run_now": (3, 10),
    "backoff_until_reassigned": (10, 60),
    "backoff_until_material_transition": (10, 60),
    "backoff_waiting_for_user": (30, 120),
    "backoff_until_state_change": (30, 120),
    "backoff_until_fresh_evidence": (60, 240),
}
ACTION_BY_HOLD = {
    "gate": "backoff_waiting_for_user",
    "monitor": "backoff_until_material_transition",
    "resume_when": "backoff_until_fresh_evidence",
    "claimed": "backoff_until_reassigned",
    "dependency": "backoff_until_reassigned",
    "children": "backoff_until_reassigned",
    "lease_overlap": "backoff_until_reassigned",
}


class SchedulerHint(TypedDict):
    action: str
    interval_seconds: int | None
    max_interval_seconds: int | None
    reset_token: str  # changes when the situation does, so that a scheduler can restart its own backoff


def scheduler_hint(facts: Eligibility, agent: str | None, verdict: Verdict) -> SchedulerHint:
    """Advise when to ask again: later the longer nothing has changed, but never after the wait could end."""
    token = digest(verdict.state, verdict.action, verdict.reason, facts.folder_stats["meaning"], size=8)
    if verdict.action == "stop":
        return SchedulerHint(
            action="stop", interval_seconds=None, max_interval_seconds=None, reset_token=token
        )
    action = _action(verdict)
    first, longest = (minutes * 60 for minutes in WAITS[action])
    interval = min(_doubled(first, _quiet_seconds(facts)), longest)
    if not verdict.should_run:
        end = end_of_wait(facts, agent, throttled=verdict.state == "throttled")
        if end != NEVER:
            seconds_left = (times.moment(end) - facts.context.now).total_seconds()
            interval = min(interval, int(seconds_left) + 1)
    return SchedulerHint(
        action=action, interval_seconds=interval, max_interval_seconds=longest, reset_token=token
    )


def _action(verdict: Verdict) -> str:
    if verdict.should_run:
        return "run_now"
    if verdict.hold is None:
        return "backoff_waiting_for_user"
    return ACTION_BY_HOLD.get(verdict.hold.code, "backoff_until_state_change")


def _quiet_seconds(facts: Eligibility) -> float:
    """How long ago the goal or a todo last changed, or a gate was opened."""
    changes = [facts.goal.updated_at or facts.goal.created_at, facts.folder_stats["latest"].get("changed")]
    changes += [gate.created_at for gate in facts.gates]
    last_change = max(filter(None, changes), default=facts.context.time)
    return (facts.context.now - times.moment(last_change)).total_seconds()


def _doubled(first: int, quiet_seconds: float) -> int:
    """The wait that an agent would have reached by doubling after every poll since the last change.

    A read stores nothing, so the polls cannot be counted.
    """
    interval = first
    waited = 0
    while waited + interval <= quiet_seconds:
        waited += interval
        interval *= 2
    return interval
