"""What a goal has spent in its sliding window. There is no counter: the ledger is summed."""

from datetime import datetime

from typing_extensions import TypedDict

from loopx.kernel.state import State
from loopx.kernel.tree import Tree
from loopx.model import times
from loopx.model.goal import Goal
from loopx.model.run import Spend

Entry = tuple[str, str, int, int, float, str | None]  # time, id, slots, tokens, dollars, voided id


class Usage(TypedDict):
    allowed_slots: int
    spent_slots: int
    reserved_slots: int
    window: str
    allowed_usd: float | None
    spent_usd: float
    reserved_usd: float
    spent_tokens: int


def entries(tree: Tree, folder: str) -> list[Entry]:
    spends = (each for each in tree.records(folder).values() if isinstance(each, Spend))
    return sorted((s.created_at, s.spend_id, s.slots, s.tokens, s.cost_usd, s.voids) for s in spends)


def corrected_times(tree: Tree, folder: str) -> dict[str, str]:
    """By id, when each spend that was dated ahead really counts from. Its void counts from then too."""
    found: dict[str, str] = {}
    for spend in tree.records(folder).values():
        if isinstance(spend, Spend) and spend.voids and spend.counts_from:
            found[spend.spend_id] = spend.counts_from
            found[spend.voids] = min(spend.counts_from, found.get(spend.voids, spend.counts_from))
    return found


def since(state: State, goal_id: str, start: str) -> list[Entry]:
    """The ledger after `start`, oldest first. A voided entry has no slots, and keeps its money.

    A spend counts by its own time, whichever folder a person left it in, and once if it was copied.
    """
    top = f"goals/{goal_id}/spend"
    folders = {f"{top}/{day}" for day in state.tree.listing(top)[1] if day >= start[:10]}
    folders |= {path.rpartition("/")[0] for _, path in state.strays(goal_id) if path.startswith(f"{top}/")}
    recent = {entry for folder in folders for entry in state.tree.memo(folder, entries) if entry[0] > start}
    corrected: dict[str, str] = {}
    for folder in sorted(folders):
        corrected.update(state.tree.memo(folder, corrected_times))
    if corrected:
        redated = ((corrected.get(entry[1], entry[0]), *entry[1:]) for entry in recent)
        recent = {entry for entry in redated if entry[0] > start}
    found = sorted(recent, key=lambda entry: entry[:5])
    voided = {entry[5] for entry in found}
    return [(e[0], e[1], 0, e[3], e[4], e[5]) if e[1] in voided else e for e in found]


def in_window(state: State, goal: Goal, now: datetime) -> list[Entry]:
    return since(state, goal.goal_id, times.stamp(now - times.span(goal.quota_window)))


def usage(state: State, goal: Goal, now: datetime) -> Usage:
    """Reserved slots and money belong to turns in flight, through their leases."""
    spent, time = in_window(state, goal, now), times.stamp(now)
    live = [lease for lease in state.leases(goal.goal_id).values() if lease.live(time)]
    return {
        "allowed_slots": goal.allowed_slots,
        "spent_slots": sum(entry[2] for entry in spent),
        "reserved_slots": sum(lease.reserved_slots for lease in live),
        "window": goal.quota_window,
        "allowed_usd": goal.quota_usd,
        "spent_usd": round(sum((entry[4] for entry in spent), 0.0), 6),
        "reserved_usd": round(sum((lease.reserved_usd for lease in live), 0.0), 6),
        "spent_tokens": sum(entry[3] for entry in spent),
    }


def free_slots(used: Usage) -> int:
    return used["allowed_slots"] - used["spent_slots"] - used["reserved_slots"]


def free_usd(used: Usage) -> float | None:
    allowed = used["allowed_usd"]
    return None if allowed is None else round(allowed - used["spent_usd"] - used["reserved_usd"], 6)
