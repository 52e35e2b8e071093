"""Which writes other clones must hear of at once, judged by what they change."""

from collections.abc import Iterable

from loopx.kernel.changes import Change, change, group_by_record
from loopx.kernel.draft import Draft
from loopx.kernel.state import State
from loopx.model import layout
from loopx.model.gate import Gate
from loopx.model.record import Record
from loopx.model.run import Spend
from loopx.model.todo import Lease, Todo

# Any field that is not named here counts, so a new one is safe until someone decides that it can wait.
FIELDS_THAT_CAN_WAIT = {
    "labels",
    "links",
    "imported",
    "next_due_at",
    "result_hash",
    "result_changed_at",
    "unchanged_polls",
    "observed_at",
}


def is_urgent(draft: Draft, paths: Iterable[str]) -> bool:
    """Whether the draft's changes to these files stop, change or tighten work that already exists."""
    for record_paths in group_by_record(paths):
        if _is_urgent_change(draft.base, change(draft.base.tree, draft.state.tree, record_paths)):
            return True
    return False


def _is_urgent_change(base: State, step: Change) -> bool:
    if step.before is None:
        return step.after is not None and _holds_other_work(base, step.after)
    if type(step.before) is not type(step.after):  # removed, or an unreadable file repaired
        return True
    return bool(step.fields().keys() - FIELDS_THAT_CAN_WAIT)


def _holds_other_work(base: State, new: Record) -> bool:
    """Whether a new record can hold back work that other clones already know of."""
    in_flight = layout.section_of(new.path) in (layout.RESERVATIONS, layout.SUBMISSIONS, layout.MESSAGES)
    steers = getattr(new, "is_a_persons", False)  # a lesson, which other clones' next briefs need
    holds = in_flight or steers or isinstance(new, Todo | Gate | Lease | Spend)
    if not holds or layout.goal_of(new.path) not in base.goal_ids():
        return False
    if not isinstance(new, Todo):
        return True
    has_existing_parent = new.parent is not None and base.status_of(new.goal_id, new.parent) is not None
    return has_existing_parent or new.preempts
