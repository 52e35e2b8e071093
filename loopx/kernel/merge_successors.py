"""What a replacement is owed when one clone superseded a todo and another went on changing it."""

from dataclasses import replace
from typing import Any

from loopx.kernel.merging import Clash, merge_records
from loopx.kernel.todos import TodoFields
from loopx.model.todo import Todo

CARRIED = sorted({*TodoFields.__dataclass_fields__, "rulings", "waiting_since"} - {"claimed_by"})


def catch_up(
    heir: Todo, base: Todo, replaced: Todo, other: Todo, merged: Todo, shared: bool
) -> tuple[dict[str, Any], list[Clash]]:
    """The values that `heir` lacks, and the clashes that keep the rest.

    One side made `base` into `replaced`, and is the `shared` one or not; the other made it into `other`.
    What the merge added to `replaced` is merged into the heir as if it had been done there.
    """
    was, now = (
        replace(heir, status="open", reason=None, **{name: getattr(each, name) for name in CARRIED})
        for each in (replaced, merged)
    )
    if other.status in ("blocked", "deferred") and (other.status, other.reason) != (base.status, base.reason):
        now = replace(now, status=other.status, reason=other.reason)
    new, clashes = merge_records(was, *((now, heir) if shared else (heir, now)))
    values = {name: value for name, value in new.values().items() if value != getattr(heir, name)}
    if heir.closed:
        return values, clashes
    if merged.claimed_by != replaced.claimed_by and heir.claimed_by in (None, replaced.claimed_by):
        values.update(claimed_by=merged.claimed_by, claimed_at=merged.claimed_at)
    ended = other.closed and (other.status, other.closed_at) != (base.status, base.closed_at)
    if merged.superseded_by != replaced.superseded_by or (ended and not other.superseded_by):
        fate = f"replaced by {other.superseded_by}" if other.superseded_by else other.status
        cause = f"It replaces {base.todo_id}, which in another clone is {fate}"
        kept = values.get("status", heir.status)
        sides: Any = ("cancelled", kept, "theirs") if shared else (kept, "cancelled", "ours")
        clashes.append(Clash("status", *sides)._replace(cause=cause))
    return values, clashes
