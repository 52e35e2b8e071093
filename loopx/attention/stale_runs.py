"""Whether a goal's latest run still describes the goal."""

from typing_extensions import TypedDict

from loopx.kernel.eligibility import Eligibility


class StaleRun(TypedDict):
    kind: str
    reason: str
    latest_run_generated_at: str
    active_state_updated_at: str | None


def stale_run(facts: Eligibility) -> StaleRun | None:
    """Return a warning if the goal or its todos changed after the latest run. Age plays no part."""
    run = facts.state.latest_run(facts.goal.goal_id)
    if run is None or run.state_digest in (None, facts.state.digest(facts.goal)):
        return None
    warning: StaleRun = {
        "kind": "stale_latest_run_projection",
        "reason": "The goal's state changed after its latest run.",
        "latest_run_generated_at": run.created_at,
        "active_state_updated_at": None,
    }
    changed_at = max(facts.folder_stats["latest"].get("changed", ""), facts.goal.updated_at or "")
    if changed_at > run.created_at:
        warning["active_state_updated_at"] = changed_at
    return warning
