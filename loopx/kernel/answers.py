"""Approvals that no run announces: those written by hand, and merged ones that are not yet followed up."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from loopx.kernel.state import State
from loopx.kernel.tree import Tree, join
from loopx.kernel.verdict import RECENT_RUNS
from loopx.model.gate import Gate


def unannounced(state: State, goal_id: str, agent: str | None) -> Iterator[dict[str, Any]]:
    """What their runs would have said, newest first, less what the agent has worked past.

    No record tells when one took effect. But the gate held the agent until then, so it has been heard
    once the agent has a later run on a todo. One that names todos goes with those todos instead.
    """
    tops = (f"goals/{goal_id}/{top}" for top in ("gates", "archive/gates"))
    if not (found := [each for top in tops for each in state.tree.memo(top, approvals)]):
        return
    recent = list(islice(state.runs(goal_id), RECENT_RUNS))
    worked = (run.created_at for run in recent if run.todo_id and agent and run.agent_id == agent)
    since = next(worked, recent[-1].created_at if len(recent) == RECENT_RUNS else "")
    for each in sorted(found, key=lambda each: each["at"], reverse=True):
        if each["at"] >= since:
            yield each
        elif each["blocks"]:
            yield {**each, "blocks_agents": ()}


def approvals(tree: Tree, folder: str) -> list[dict[str, Any]]:
    """`proposal accept` puts the operator's name in `decided_by` when it writes the run."""
    found = [each for name in tree.listing(folder)[1] for each in tree.memo(join(folder, name), approvals)]
    return found + [
        {
            "gate_id": gate.gate_id,
            "decision": "approve",
            "answer": gate.answer or gate.reason,
            "blocks": gate.blocks,
            "blocks_agents": gate.blocks_agents,
            "at": gate.decided_at or gate.created_at or "",
        }
        for gate in tree.records(folder).values()
        if isinstance(gate, Gate) and gate.status == "approved" and (gate.answer or gate.reason)
        if gate.decided_by is None or gate.decided_in_proposal
    ]
