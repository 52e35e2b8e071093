"""What a goal has spent in its sliding window. No counter is stored: the spends are summed."""

from datetime import datetime
from typing import NamedTuple

from typing_extensions import TypedDict

from loopx.kernel.state import State
from loopx.kernel.tree import Tree, records_in, subfolders_of
from loopx.model import layout, times
from loopx.model.goal import Goal
from loopx.model.run import Spend


class Entry(NamedTuple):
    """One spend, as it counts against the quota."""

    time: str
    spend_id: str
    slots: int
    tokens: int
    cost_usd: float
    voids: str | None  # the spend whose slots this one takes back


class Usage(TypedDict):
    """A goal's allowance, and how much of it is spent or reserved in the current window."""

    allowed_slots: int
    spent_slots: int
    reserved_slots: int
    window: str
    allowed_usd: float | None
    spent_usd: float
    reserved_usd: float
    spent_tokens: int


def since(state: State, goal_id: str, start: str) -> list[Entry]:
    """The entries after `start`, oldest first. A voided entry has no slots, but keeps its money.

    A spend counts by its own time, whichever folder a person left it in, and only once if it was copied.
    """
    entries: set[Entry] = set()
    corrected_times: dict[str, str] = {}
    for folder in _folders_since(state, goal_id, start):
        stored = map(Entry._make, state.tree.memo(folder, _rows))
        entries.update(entry for entry in stored if entry.time > start)
        corrected_times.update(state.tree.memo(folder, _corrected_times))
    if corrected_times:
        redated = (entry._replace(time=corrected_times.get(entry.spend_id, entry.time)) for entry in entries)
        entries = {entry for entry in redated if entry.time > start}

    voided_ids = {entry.voids for entry in entries}
    counted = []
    for entry in sorted(entries, key=_order):
        if entry.spend_id in voided_ids:
            counted.append(entry._replace(slots=0))
        else:
            counted.append(entry)
    return counted


def in_window(state: State, goal: Goal, now: datetime) -> list[Entry]:
    """The entries that count against the goal's quota now, oldest first."""
    return since(state, goal.goal_id, times.stamp(now - times.span(goal.quota_window)))


def usage(state: State, goal: Goal, now: datetime) -> Usage:
    """Sum the current window. Running turns reserve slots and money, and a submission keeps its slot."""
    entries = in_window(state, goal, now)
    time = times.stamp(now)
    reservations = [reservation for reservation in state.reservations(goal.goal_id) if reservation.live(time)]
    submissions = state.submissions(goal.goal_id).values()
    waiting = [
        submission for submission in submissions if submission.waiting and time < submission.expires_at
    ]
    return {
        "allowed_slots": goal.allowed_slots,
        "spent_slots": sum(entry.slots for entry in entries),
        "reserved_slots": sum(reservation.slots for reservation in reservations) + len(waiting),
        "window": goal.quota_window,
        "allowed_usd": goal.quota_usd,
        "spent_usd": round(sum((entry.cost_usd for entry in entries), 0.0), 6),
        "reserved_usd": round(sum((reservation.usd for reservation in reservations), 0.0), 6),
        "spent_tokens": sum(entry.tokens for entry in entries),
    }


def free_slots(used: Usage) -> int:
    """The slots that are neither spent nor reserved. It is negative after an overspend."""
    return used["allowed_slots"] - used["spent_slots"] - used["reserved_slots"]


def free_usd(used: Usage) -> float | None:
    """The money that is neither spent nor reserved, or None if the goal has no limit on money."""
    if used["allowed_usd"] is None:
        return None
    return round(used["allowed_usd"] - used["spent_usd"] - used["reserved_usd"], 6)


def describe(used: Usage) -> str:
    """The usage in a few words, such as "3 of 1,440 slots, $0.20 in 24h"."""
    text = f"{used['spent_slots']:,} of {used['allowed_slots']:,} slots"
    if used["allowed_usd"] is not None:
        text += f", ${used['spent_usd']:,.2f} of ${used['allowed_usd']:,.2f}"
    elif used["spent_usd"]:
        text += f", ${used['spent_usd']:,.2f}"
    return f"{text} in {used['window']}"


def _folders_since(state: State, goal_id: str, start: str) -> list[str]:
    """The folders that can hold a spend made after `start`: those of later days, and any with a stray."""
    top = layout.spend_folder(goal_id)
    first_day = layout.spend_day_folder(goal_id, start)
    days = (layout.join(top, name) for name in subfolders_of(state.tree, top))
    folders = {day for day in days if day >= first_day}
    for _, path in state.strays(goal_id):
        if layout.is_inside(path, top):
            folders.add(layout.folder_of(path))
    return sorted(folders)


def _order(entry: Entry) -> tuple[str, str, int, int, float]:
    """Every field but `voids`, which cannot be compared when it is None."""
    return entry.time, entry.spend_id, entry.slots, entry.tokens, entry.cost_usd


def _rows(tree: Tree, folder: str) -> list[tuple[str, str, int, int, float, str | None]]:
    """A folder's entries as plain tuples, which the cache can hold."""
    return [
        (spend.created_at, spend.spend_id, spend.slots, spend.tokens, spend.cost_usd, spend.voids)
        for spend in records_in(tree, folder, Spend)
    ]


def _corrected_times(tree: Tree, folder: str) -> dict[str, str]:
    """By id, the time that a spend counts from if it was dated ahead and then voided. So does its void."""
    corrected: dict[str, str] = {}
    for spend in records_in(tree, folder, Spend):
        if spend.voids and spend.counts_from:
            corrected[spend.spend_id] = spend.counts_from
            corrected[spend.voids] = min(spend.counts_from, corrected.get(spend.voids, spend.counts_from))
    return corrected
