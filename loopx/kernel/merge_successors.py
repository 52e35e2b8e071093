"""Updating a replacement when one clone superseded a todo and another went on changing it."""

from dataclasses import replace
from typing import Any

from loopx.kernel.merging import Clash, merge_records
from loopx.kernel.todos import TodoFields
from loopx.model.todo import Todo

# The fields that a replacement inherits.
CARRIED = sorted({*TodoFields.__dataclass_fields__, "rulings", "waiting_since"} - {"claimed_by"})


def catch_up(
    heir: Todo, base: Todo, replaced: Todo, other: Todo, merged: Todo, replaced_is_shared: bool
) -> tuple[dict[str, Any], list[Clash]]:
    """The values that the replacement `heir` lacks, and the clashes that keep the rest.

    One side changed the todo `base` into `replaced`, the other side into `other`, and `merged` is the merge
    of the two. What that merge added to `replaced` is merged into the heir as if it had been done there.
    """
    before = _with_fields_of(heir, replaced)
    after = _with_fields_of(heir, merged)
    if other.status in ("blocked", "deferred") and (other.status, other.reason) != (base.status, base.reason):
        after = replace(after, status=other.status, reason=other.reason)
    if replaced_is_shared:
        updated, clashes = merge_records(before, after, heir)
    else:
        updated, clashes = merge_records(before, heir, after)
    values = {name: value for name, value in updated.values().items() if value != getattr(heir, name)}
    if heir.closed:
        return values, clashes

    if merged.claimed_by != replaced.claimed_by and heir.claimed_by in (None, replaced.claimed_by):
        values.update(claimed_by=merged.claimed_by, claimed_at=merged.claimed_at)
    other_closed_it = other.closed and (other.status, other.closed_at) != (base.status, base.closed_at)
    if merged.superseded_by != replaced.superseded_by or (other_closed_it and not other.superseded_by):
        clashes.append(_offer_to_cancel(values.get("status", heir.status), other, replaced_is_shared))
    return values, clashes


def _with_fields_of(heir: Todo, source: Todo) -> Todo:
    return replace(heir, status="open", reason=None, **{name: getattr(source, name) for name in CARRIED})


def _offer_to_cancel(heir_status: str, other: Todo, replaced_is_shared: bool) -> Clash:
    """The other side ended the todo in its own way, so a person decides whether the heir is still wanted."""
    fate: str = other.status
    if other.superseded_by:
        fate = f"replaced by {other.superseded_by}"
    cause = f"It replaces {other.todo_id}, which in another clone is {fate}"
    if replaced_is_shared:
        return Clash("status", "cancelled", heir_status, stands="theirs", cause=cause)
    return Clash("status", heir_status, "cancelled", stands="ours", cause=cause)
