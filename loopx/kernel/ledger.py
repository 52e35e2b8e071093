"""What a goal has spent in its sliding window. No counter is stored: the spends are summed."""

from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from typing_extensions import TypedDict

from loopx.kernel.state import State
from loopx.kernel.tree import Tree, records_in, subfolders_of
from loopx.model import layout, times
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.run import Spend
from loopx.model.todo import CLOSED

if TYPE_CHECKING:
    from loopx.model.reservation import Reservation

LAST_COSTS_OF_A_DAY = 50


class Entry(NamedTuple):
    """One spend, as it counts against the quota."""

    time: str
    spend_id: str
    slots: int
    tokens: int
    cost_usd: float
    voids: str | None  # the spend whose slots this one takes back
    estimated: bool
    agent_id: str | None
    todo_id: str | None
    turn_id: str | None
    clone: str | None
    provisional: bool
    over_cap: bool


class Usage(TypedDict):
    """A goal's allowance, and how much of it is spent or reserved in the current window."""

    allowed_usd: float | None
    spent_usd: float
    estimated_usd: float  # the part of `spent_usd` that no host reported
    reserved_usd: float
    window: str
    allowed_slots: int
    spent_slots: int
    reserved_slots: int
    spent_tokens: int


def since(state: State, goal_id: str, start: str, now: str = "") -> list[Entry]:
    """The entries after `start`, oldest first. A voided entry has no slots, but keeps its money.

    A spend counts by its own time, whichever folder a person left it in, and only once if it was copied.
    Reservations that have expired by `now` count as spent.
    """
    return _counted(state, _folders_since(state, goal_id, start), start, _expired(state, goal_id, now))


def in_window(state: State, goal: Goal, now: datetime) -> list[Entry]:
    """The entries that count against the goal's quota now, oldest first."""
    start = times.stamp(now - times.span(goal.quota_window))
    return since(state, goal.goal_id, start, times.stamp(now))


def on_todo(state: State, goal_id: str, todo_id: str, now: str) -> list[Entry]:
    """Every entry of one todo. Only the days on which it had one are loaded."""
    days = [day for day in _all_folders(state, goal_id) if todo_id in state.tree.memo(day, _todo_ids)]
    entries = _counted(state, days, "", _expired(state, goal_id, now))
    return [entry for entry in entries if entry.todo_id == todo_id]


def latest(state: State, goal_id: str, days: int) -> list[Entry]:
    """The entries of the last few days that have any, however long ago. Only a day's last few are given."""
    rows = (row for day in _all_folders(state, goal_id)[-days:] for row in state.tree.memo(day, _last_costs))
    return list(map(Entry._make, rows))


def charge_for(reservation: "Reservation") -> Spend:
    """The spend that stands for a turn that was never written back. Every clone derives the same one."""
    return Spend(
        goal_id=reservation.goal_id,
        spend_id=f"spend-{digest(reservation.turn_id, reservation.clone, reservation.expires_at, size=12)}",
        created_at=reservation.expires_at,
        agent_id=reservation.agent_id,
        todo_id=reservation.todo_id,
        cost_usd=reservation.usd,
        estimated=True,
        turn_id=reservation.turn_id,
        clone=reservation.clone,
        provisional=True,
    )


def _expired(state: State, goal_id: str, now: str) -> list[Entry]:
    expired = (held for held in state.reservations(goal_id) if held.usd and not held.live(now))
    return [Entry._make(_row(charge_for(held))) for held in expired]


def _counted(state: State, folders: list[str], start: str, unwritten: list[Entry]) -> list[Entry]:
    entries = {entry for entry in unwritten if entry.time > start}
    corrected_times: dict[str, str] = {}
    for folder in folders:
        stored = map(Entry._make, state.tree.memo(folder, _rows))
        entries.update(entry for entry in stored if entry.time > start)
        corrected_times.update(state.tree.memo(folder, _corrected_times))
    if corrected_times:
        redated = (entry._replace(time=corrected_times.get(entry.spend_id, entry.time)) for entry in entries)
        entries = {entry for entry in redated if entry.time > start}

    voided_ids = {entry.voids for entry in entries}
    counted = []
    for entry in _without_replaced(sorted(entries, key=_order)):
        if entry.spend_id in voided_ids:
            counted.append(entry._replace(slots=0))
        else:
            counted.append(entry)
    return counted


def _without_replaced(entries: list[Entry]) -> list[Entry]:
    """A turn's provisional charge gives way to a later one, and to what the turn itself booked."""
    standing = {(entry.turn_id, entry.clone): entry for entry in entries if entry.provisional}
    if not standing:
        return entries
    for entry in entries:
        if not entry.provisional:
            standing.pop((entry.turn_id, entry.clone), None)
    kept = set(standing.values())
    return [entry for entry in entries if not entry.provisional or entry in kept]


def dollars(amounts: Iterable[float]) -> float:
    return round(sum(amounts, 0.0), 6)


def usage(state: State, goal: Goal, now: datetime) -> Usage:
    """Sum the current window. Running turns reserve slots and money, and a submission keeps its slot."""
    entries = in_window(state, goal, now)
    time = times.stamp(now)
    reservations = [reservation for reservation in state.reservations(goal.goal_id) if reservation.live(time)]
    submissions = state.submissions(goal.goal_id).values()
    waiting = [
        submission
        for submission in submissions
        if submission.waiting
        and time < submission.expires_at
        and state.status_of(goal.goal_id, submission.todo_id) not in CLOSED
    ]
    return {
        "allowed_usd": goal.quota_usd,
        "spent_usd": dollars(entry.cost_usd for entry in entries),
        "estimated_usd": dollars(entry.cost_usd for entry in entries if entry.estimated),
        "reserved_usd": dollars(reservation.usd for reservation in reservations),
        "window": goal.quota_window,
        "allowed_slots": goal.allowed_slots,
        "spent_slots": sum(entry.slots for entry in entries),
        "reserved_slots": sum(reservation.slots for reservation in reservations) + len(waiting),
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
    """The usage in a few words, such as "$0.20 of $5.00, 3 of 1,440 slots in 24h"."""
    slots = f"{used['spent_slots']:,} of {used['allowed_slots']:,} slots in {used['window']}"
    if used["allowed_usd"] is None and not used["spent_usd"] and not used["reserved_usd"]:
        return slots
    money = describe_money(
        used["spent_usd"], used["estimated_usd"], used["reserved_usd"], used["allowed_usd"]
    )
    return f"{money}, {slots}"


def describe_money(spent: float, estimated: float, reserved: float = 0, allowed: float | None = None) -> str:
    """Such as "$1.20 of $9.00 ($0.20 estimated), $5.00 reserved"."""
    text = f"${spent:,.2f}"
    if allowed is not None:
        text += f" of ${allowed:,.2f}"
    if estimated and estimated == spent:
        text += " (estimated)"
    elif estimated:
        text += f" (${estimated:,.2f} estimated)"
    if reserved:
        text += f", ${reserved:,.2f} reserved"
    return text


def _all_folders(state: State, goal_id: str) -> list[str]:
    return _folders_since(state, goal_id, "0000-00-00")


def _folders_since(state: State, goal_id: str, start: str) -> list[str]:
    """The folders that can hold a spend made after `start`: later days', and any with a misplaced one."""
    top = layout.spend_folder(goal_id)
    first_day = layout.spend_day_folder(goal_id, start)
    days = (layout.join(top, name) for name in subfolders_of(state.tree, top))
    folders = {day for day in days if day >= first_day}
    for _, path in state.misplaced(goal_id):
        if layout.is_inside(path, top):
            folders.add(layout.folder_of(path))
    return sorted(folders)


def _order(entry: Entry) -> tuple[str, str, int, int, float]:
    """The first fields. The others cannot be compared when they are None."""
    return entry.time, entry.spend_id, entry.slots, entry.tokens, entry.cost_usd


def _row(spend: Spend) -> tuple[Any, ...]:
    """An entry as a plain tuple, which the cache can hold."""
    return (spend.created_at, *(getattr(spend, name) for name in Entry._fields[1:]))


def _rows(tree: Tree, folder: str) -> list[tuple[Any, ...]]:
    return [_row(spend) for spend in records_in(tree, folder, Spend)]


def _last_costs(tree: Tree, folder: str) -> list[tuple[Any, ...]]:
    spends = [spend for spend in records_in(tree, folder, Spend) if spend.cost_usd]
    spends.sort(key=lambda spend: (spend.created_at, spend.spend_id))
    return [_row(spend) for spend in spends[-LAST_COSTS_OF_A_DAY:]]


def _todo_ids(tree: Tree, folder: str) -> str:
    """As one text, which loads far faster than a set."""
    return " ".join(sorted({spend.todo_id for spend in records_in(tree, folder, Spend) if spend.todo_id}))


def _corrected_times(tree: Tree, folder: str) -> dict[str, str]:
    """By id, the time that a spend counts from if it was dated ahead and then voided. So does its void."""
    corrected: dict[str, str] = {}
    for spend in records_in(tree, folder, Spend):
        if spend.voids and spend.counts_from:
            corrected[spend.spend_id] = spend.counts_from
            corrected[spend.voids] = min(spend.counts_from, corrected.get(spend.voids, spend.counts_from))
    return corrected
