"""Which of a goal's runs count as failures, for suggestions and the explore plan."""

from collections import Counter
from collections.abc import Iterable

from loopx.model.run import Run

FAILED_CLASSIFICATIONS = ("host_failure", "validation_failed", "writeback_failed", "repair_required")


def failed(run: Run) -> bool:
    """Whether the turn broke, or ended without the outcome that it was meant to have."""
    return run.classification in FAILED_CLASSIFICATIONS or run.delivery_outcome == "outcome_gap"


def failures_by_todo(runs: Iterable[Run]) -> Counter[str]:
    """The number of failed runs for each todo id."""
    return Counter(run.todo_id for run in runs if run.todo_id and failed(run))
