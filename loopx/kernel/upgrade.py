"""From format 1 to format 2. Format 1 kept a running turn's quota, and work awaiting sign-off, in leases.

The result depends on the state alone, not on the clock or the actor, so every clone makes the same files.
"""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from loopx.kernel.context import Actor, Context
from loopx.kernel.draft import Draft
from loopx.kernel.state import State
from loopx.kernel.tree import Tree, record_at
from loopx.model import layout, times
from loopx.model.project import FORMAT
from loopx.model.todo import Lease, Todo

if TYPE_CHECKING:
    from loopx.model.run import Run

PLANNING_LEASE = "planning"  # the id of a planning turn's lease, which has no todo
NO_TIME = datetime(1970, 1, 1, tzinfo=UTC)


def view(tree: Tree) -> Tree:
    """A format 1 state's records as the upgrade would leave them, for reading without a write."""
    draft = _convert_leases(tree)
    if not draft.changes:
        return tree
    return draft.state.tree


def drafted(tree: Tree) -> Draft:
    """The changes that upgrade a format 1 state."""
    draft = _convert_leases(tree)
    draft.update(draft.state.project(), format=FORMAT)
    return draft


def _convert_leases(tree: Tree) -> Draft:
    draft = Draft(Context(State(tree), Actor(), NO_TIME), "upgrade")
    for goal_id in draft.base.goal_ids():
        leases = draft.base.leases(goal_id)
        if not leases:
            continue
        gated_ids = {todo_id for gate in draft.base.gates(goal_id) for todo_id in gate.blocks}
        for lease in leases.values():
            todo = _open_todo(draft.base, lease)
            run = None
            if todo and (todo.rulings or todo.todo_id in gated_ids):
                run = _request_for_sign_off(draft.base, lease, todo)
            if todo and run:
                _hold_for_sign_off(draft, lease, todo, run)
            elif lease.turn_key and not lease.released:
                _reserve(draft, lease, lease.turn_key, is_planning=not todo and _is_planning(lease))
    return draft


def _is_planning(lease: Lease) -> bool:
    return lease.todo_id == PLANNING_LEASE


def _open_todo(state: State, lease: Lease) -> Todo | None:
    """The lease's todo, unless it is closed, missing or unreadable."""
    if state.status_of(lease.goal_id, lease.todo_id) in (None, "done", "cancelled"):
        return None
    return state.todo(lease.goal_id, lease.todo_id)


def _reserve(draft: Draft, lease: Lease, turn_id: str, is_planning: bool) -> None:
    """Move a running or crashed turn's slot and money from its lease to a reservation."""
    from loopx.model.reservation import Reservation

    todo_id: str | None = lease.todo_id
    if is_planning:
        todo_id = None
        _end(draft, lease)
    else:
        draft.update(lease, reserved_slots=0, reserved_usd=0.0, turn_key=None)
    reservation = Reservation(
        goal_id=lease.goal_id,
        turn_id=turn_id,
        agent_id=lease.owner,
        clone=lease.clone,
        todo_id=todo_id,
        slots=lease.reserved_slots,
        usd=lease.reserved_usd,
        created_at=lease.acquired_at,
        expires_at=lease.expires_at,
    )
    if record_at(draft.state.tree, reservation.path) is None:
        draft.add(reservation)


def _end(draft: Draft, lease: Lease) -> None:
    if not lease.released:
        draft.update(
            lease, released=True, version=lease.version + 1, reserved_slots=0, reserved_usd=0.0, turn_key=None
        )


def _request_for_sign_off(state: State, lease: Lease, todo: Todo) -> "Run | None":
    """The todo's last turn, if it asked for a sign-off and nothing has been done to the todo since."""
    if record_at(state.tree, layout.submission_path(todo.goal_id, todo.todo_id, closed=False)):
        return None
    turns = (run for run in state.runs(todo.goal_id) if run.turn and run.todo_id == todo.todo_id)
    run = next(turns, None)
    if run is None or run.turn is None or not run.turn.get("sign_off"):
        return None
    # Format 1 gave up the claim on work that changed no file.
    unclaimed_by_turn = todo.claimed_by is None and "kept" not in run.turn
    if run.agent_id is None or not (todo.claimed_by == run.agent_id or unclaimed_by_turn):
        return None
    if lease.released:
        return run
    if lease.turn_key:
        # A turn is in flight: either the one that lands approved work, or a new attempt.
        approved = {ruling["gate_id"] for ruling in todo.rulings if ruling["decision"] == "approved"}
        if run.turn.get("gate_id") in approved and not lease.reserved_usd:
            return run
        return None
    if lease.isolated:  # only the driver's leases are
        return run
    return None


def _hold_for_sign_off(draft: Draft, lease: Lease, todo: Todo, run: "Run") -> None:
    """Make the work a held submission. Its gate stays as it is, decided or not."""
    from loopx.kernel.submissions import HELD_LASTS
    from loopx.model.submission import Submission

    assert run.turn and run.agent_id
    turn = run.turn.copy()
    commit = turn.pop("kept", None)
    gate_id = turn.pop("gate_id", None)
    reason = turn.pop("reason", None)
    turn.pop("sign_off", None)
    if lease.turn_key and not lease.released:
        turn["turn_id"] = lease.turn_key  # which names the commit, if that turn got as far as landing it
    submission = Submission(
        goal_id=todo.goal_id,
        todo_id=todo.todo_id,
        status="held",
        reason=reason,
        agent_id=run.agent_id,
        clone=lease.clone,
        commit=commit,
        cost_usd=turn["cost_usd"],
        wording=todo.wording,
        gate_id=gate_id,
        turn=turn,
        turn_recorded=True,
        submitted_at=run.created_at,
        expires_at=times.stamp(times.moment(run.created_at) + HELD_LASTS),
        summary=run.summary or None,
        next_action=run.next_action,
    )
    draft.add(submission)
    _end(draft, lease)
    if todo.claimed_by is None:
        draft.update(todo, claimed_by=run.agent_id, claimed_at=run.created_at, updated_at=run.created_at)
