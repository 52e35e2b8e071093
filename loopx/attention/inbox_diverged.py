"""Combine the briefs of clones whose states have diverged, so that a question in any of them is shown.

A goal's lanes and totals come from the first clone that has the goal. Later clones add the gates,
decisions, todos and risks that no earlier clone has. What any clone has already decided is left out.
"""

from collections.abc import Sequence
from typing import NamedTuple

from loopx.attention import inbox_rows as rows
from loopx.attention import needs
from loopx.attention.inbox_rows import Brief
from loopx.kernel.state import State
from loopx.model import layout
from loopx.model.rollback import Rollback

# A risk's id is made from its index, so each clone's indexes are moved into a range of their own.
INDEXES_PER_CLONE = 1_000_000


class CloneBriefs(NamedTuple):
    """One clone's briefs with no row cut, by goal id. The project's own brief is under the empty id."""

    state: State
    briefs: dict[str, Brief]


def combine(clones: Sequence[CloneBriefs]) -> list[Brief]:
    """Return briefs that together hold each of the clones' rows once."""
    combined = []
    shown: dict[str, list[Brief]] = {}
    for position, clone in enumerate(clones):
        others = [other.state for other in clones if other is not clone]
        earlier = [other.state for other in clones[:position]]
        for goal_id, whole_brief in clone.briefs.items():
            brief = _without_decided(whole_brief, clone.state, others)
            if goal_id in shown:
                brief = _additions(brief, shown[goal_id], earlier)
            brief["counts"].update(gates=len(brief["gates"]), decisions=len(brief["decisions"]))
            shown.setdefault(goal_id, []).append(brief)
            combined.append(brief)
    return combined


def _without_decided(brief: Brief, state: State, others: Sequence[State]) -> Brief:
    gates = [
        row
        for row in brief["gates"]
        if not any(gate_decided(str(row["goal_id"]), row["gate_id"], state, other) for other in others)
    ]
    decisions = [
        row for row in brief["decisions"] if not any(_dealt_with(row, state, other) for other in others)
    ]
    waiting = {row["about"] for row in decisions}
    return {
        **brief,
        "counts": dict(brief["counts"]),
        "gates": gates,
        "decisions": decisions,
        "candidates": [row for row in brief["candidates"] if row["packet_id"] in waiting],
    }


def gate_decided(goal_id: str, gate_id: str, state: State, other: State) -> bool:
    """Whether the other clone has decided the gate since this one last opened it."""
    ours = state.gate(goal_id, gate_id)
    theirs = other.gate(goal_id, gate_id)
    # A gate that is stored as approved is asked again when its work is reworded, which is news here.
    if ours is None or theirs is None or ours.status != "open" or theirs.status == "open":
        return False
    return (theirs.decided_at or "") >= (ours.reopened_at or "")


def _dealt_with(row: rows.DecisionRow, state: State, other: State) -> bool:
    """Whether the other clone has closed the rollback or todo that a decision is about."""
    if row["kind"] == needs.ROLLBACK:
        packet = other.get(layout.rollback_path(row["about"]), Rollback)
        return packet is not None and packet.status != "planned"
    goal_id = row["goal_id"]
    todo_id = row["about"]
    if not (goal_id and todo_id and state.status_of(goal_id, todo_id) and other.status_of(goal_id, todo_id)):
        return False
    ours = state.todo(goal_id, todo_id)
    theirs = other.todo(goal_id, todo_id)
    return bool(ours and theirs and theirs.closed and (theirs.closed_at or "") >= (ours.reopened_at or ""))


def _additions(brief: Brief, shown: Sequence[Brief], earlier: Sequence[State]) -> Brief:
    """Keep the rows of `brief` that the same goal's briefs in `shown` lack."""
    gate_ids = {row["gate_id"] for other in shown for row in other["gates"]}
    need_ids = {row["need_id"] for other in shown for row in other["decisions"]}
    packet_ids = {row["packet_id"] for other in shown for row in other["candidates"]}
    risks = {(row["kind"], row["summary"]) for other in shown for row in other["findings"]}
    added = rows.empty()
    added["gates"] = [row for row in brief["gates"] if row["gate_id"] not in gate_ids]
    added["decisions"] = [row for row in brief["decisions"] if row["need_id"] not in need_ids]
    added["candidates"] = [row for row in brief["candidates"] if row["packet_id"] not in packet_ids]
    for todo in brief["todos"]:
        if not any(state.status_of(str(todo["goal_id"]), todo["todo_id"]) for state in earlier):
            added["todos"].append(todo)
    added["counts"].update(rows.todo_counts(added["todos"]))
    for finding in brief["findings"]:
        if (finding["kind"], finding["summary"]) not in risks:
            index = finding["index"] + INDEXES_PER_CLONE * len(earlier)
            rows.add_findings(added, [{**finding, "index": index}])
    return added
