"""What a goal's recent runs say about its work. The planners share this reading."""

from collections import Counter
from collections.abc import Iterable

from loopx.model.run import Run

FAILURES = ("host_failure", "validation_failed", "writeback_failed", "repair_required")


def failed(run: Run) -> bool:
    return run.classification in FAILURES or run.delivery_outcome == "outcome_gap"


def failures_by_todo(runs: Iterable[Run]) -> Counter[str]:
    return Counter(run.todo_id for run in runs if run.todo_id and failed(run))
