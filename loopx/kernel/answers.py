"""Gate approvals that have no run to tell agents of them.

These were written by hand, or were merged with a proposal that has not been followed up yet.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from loopx.kernel.state import State
from loopx.kernel.tree import Tree
from loopx.kernel.verdict import RECENT_RUNS
from loopx.model import layout
from loopx.model.gate import Gate

# The keys of a run's resume contract that agents are told, and "at", the time of the decision.
Approval = dict[str, Any]


def unannounced(state: State, goal_id: str, agent: str | None) -> Iterator[Approval]:
    """The approvals without a run that the agent may not have seen, newest first.

    Nothing records when such an approval took effect. But its gate held the agent until then, so the agent
    has seen it once it has a later run on a todo. After that it is kept only for the todos that it names.
    """
    approvals = [
        *state.tree.memo(layout.gates_folder(goal_id), _approvals_in),
        *state.tree.memo(layout.archived_gates_folder(goal_id), _approvals_in),
    ]
    if not approvals:
        return
    seen_until = _last_worked_at(state, goal_id, agent)
    for approval in sorted(approvals, key=lambda approval: approval["at"], reverse=True):
        if approval["at"] >= seen_until:
            yield approval
        elif approval["blocks"]:
            yield {**approval, "blocks_agents": ()}


def _last_worked_at(state: State, goal_id: str, agent: str | None) -> str:
    """The time of the agent's last run on a todo. Failing that, the start of the recent history."""
    recent_runs = list(islice(state.runs(goal_id), RECENT_RUNS))
    for run in recent_runs:
        if agent and run.agent_id == agent and run.todo_id:
            return run.created_at
    if len(recent_runs) == RECENT_RUNS:
        return recent_runs[-1].created_at
    return ""


def _approvals_in(tree: Tree, folder: str) -> list[Approval]:
    approvals: list[Approval] = []
    _, subfolders = tree.listing(folder)
    for name in subfolders:
        approvals += tree.memo(layout.join(folder, name), _approvals_in)
    for gate in tree.records(folder).values():
        if isinstance(gate, Gate) and _is_unannounced_approval(gate):
            approval = {
                "gate_id": gate.gate_id,
                "decision": "approve",
                "answer": gate.answer or gate.reason,
                "blocks": gate.blocks,
                "blocks_agents": gate.blocks_agents,
                "at": gate.decided_at or gate.created_at or "",
            }
            approvals.append(approval)
    return approvals


def _is_unannounced_approval(gate: Gate) -> bool:
    if gate.status != "approved" or not (gate.answer or gate.reason):
        return False
    # Whatever writes the run also puts the operator's name in `decided_by`.
    return gate.decided_by is None or gate.decided_in_proposal
