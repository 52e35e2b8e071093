"""Blocking, deferring, reopening, cancelling and superseding todos, and recording a monitor's poll."""

from typing import NamedTuple

from loopx.errors import Refused
from loopx.kernel import ownership, parents, todos
from loopx.kernel.draft import Draft
from loopx.kernel.lists import unique
from loopx.model import scopes, times
from loopx.model.todo import Todo

# An existing todo that replaces another gains the items of these lists.
INHERITED_LISTS = ("acceptance", "validators", "excluded_agents", "decision_scopes")


class Supersession(NamedTuple):
    old: Todo
    replacement: Todo


class PollOutcome(NamedTuple):
    monitor: Todo
    changed: bool  # the first poll has nothing to differ from, so it is no change


def block(draft: Draft, todo: Todo, reason: str | None = None) -> Todo:
    """Stop work on a todo until someone reopens it. The claim stays, since the work may resume."""
    _require_changeable(draft, todo)
    ownership.end_lease_on(draft, todo)
    draft.say(f"Block {todo.todo_id}: {todo.title}", todo.goal_id)
    return draft.update(todo, status="blocked", reason=reason or todo.reason)


def defer(draft: Draft, todo: Todo, reason: str | None = None, resume_when: str | None = None) -> Todo:
    """Put a todo aside. Once `resume_when` is true, should-run offers it for reopening."""
    _require_changeable(draft, todo)
    if resume_when:
        resume_when = todos.resolve_condition(draft, draft.goal(todo.goal_id), resume_when)
    waiting_since: str | None = draft.time
    if todo.status == "deferred" and todo.resume_when == resume_when:
        waiting_since = todo.waiting_since
    _require_not_rejected(draft, todo)
    ownership.end_lease_on(draft, todo)
    todo = draft.update(
        todo, status="deferred", reason=reason, resume_when=resume_when, waiting_since=waiting_since
    )
    if resume_when:
        todos.require_no_cycle(draft, todo)
    draft.say(f"Defer {todo.todo_id}: {todo.title}", todo.goal_id)
    return todo


def reopen(draft: Draft, todo: Todo, reason: str | None = None) -> Todo:
    """Make a todo open, unless it is already. One that was closed comes back unclaimed."""
    if todo.status == "open":
        return todo
    _require_not_rejected(draft, todo)
    if todo.closed:
        todo = ownership.assign(draft, todo, None)
        if todo.closes_with_children:
            # Reopening it by hand says that it has work of its own after all.
            todo = draft.update(todo, closes_with_children=False, evidence=None, last_landed_part=None)
    ownership.require_owner(draft, todo)
    todo = draft.update(
        todo,
        status="open",
        reason=None,
        resume_when=None,
        waiting_since=None,
        closed_at=None,
        superseded_by=None,
        checkout=None,
        no_follow_up=False,
        unwanted=todo.awaits_revert,
        reopened_at=draft.time,
        rulings=tuple(ruling for ruling in todo.rulings if ruling["decision"] != "rejected"),
    )
    todos.require_no_cycle(draft, todo)
    if reason:
        todo = ownership.add_note(draft, todo, f"Reopened: {reason}")
    draft.say(f"Reopen {todo.todo_id}: {todo.title}", todo.goal_id)
    return todo


def cancel(draft: Draft, todo: Todo, reason: str | None = None) -> Todo:
    """Close a todo without doing it, unless it is cancelled already."""
    if todo.status == "cancelled":
        return todo
    _require_changeable(draft, todo)
    draft.say(f"Cancel {todo.todo_id}: {todo.title}", todo.goal_id)
    return ownership.close(draft, todo, "cancelled", reason=reason)


def supersede(
    draft: Draft,
    old: Todo,
    reason: str | None = None,
    *,
    existing_id: str | None = None,
    title: str | None = None,
    description: str | None = None,
) -> Supersession:
    """Cancel a todo in favour of an existing one, or of a copy with a new title and description.

    The replacement takes over the claim, guards, children and gates. Dependents need no change, since they
    follow `superseded_by`.
    """
    _require_changeable(draft, old)
    _require_not_rejected(draft, old)
    claimer = old.claimed_by
    if draft.proposing:
        claimer = None  # a proposal holds no claim, so it moves when the proposal is accepted

    if existing_id:
        new = _inherit(draft, old, draft.todo(existing_id, old.goal_id))
        new = ownership.hand_on(draft, claimer, new)
    else:
        new = _copy(draft, old, title or old.title, description or old.description, claimer)
    new = parents.move_children(draft, old, new)
    _move_gates(draft, old, new)
    old = ownership.close(draft, old, "cancelled", reason=reason, superseded_by=new.todo_id)
    todos.require_no_cycle(draft, new)
    todos.require_no_parent_cycle(draft, new)
    draft.say(f"Supersede {old.todo_id} by {new.todo_id}: {new.title}", old.goal_id)
    return Supersession(old, new)


def _inherit(draft: Draft, old: Todo, new: Todo) -> Todo:
    """Add the old todo's guards and rulings to an existing todo."""
    _require_changeable(draft, new)
    if new.todo_id == old.todo_id:
        raise Refused("cycle", "A todo cannot replace itself.", "Name another with --by.")
    combined = {name: unique(getattr(new, name) + getattr(old, name)) for name in INHERITED_LISTS}
    new = draft.update(
        new,
        **combined,
        rulings=(*new.rulings, *old.rulings),
        action_kind=new.action_kind or old.action_kind,
        write_scopes=scopes.narrowed(old.write_scopes, new.write_scopes),
    )
    guard = todos.lost_guard(draft.goal(old.goal_id), old, new)
    if guard:
        draft.require_operator(f"replace a todo by one that loosens its {guard}")
    return new


def _copy(draft: Draft, old: Todo, title: str, description: str | None, claimer: str | None) -> Todo:
    new = todos.create(draft, draft.goal(old.goal_id), title=title)
    copied_fields = (*todos.TodoFields.__dataclass_fields__, "rulings", "waiting_since")
    values = {name: getattr(old, name) for name in copied_fields}
    values["description"] = description
    values["claimed_by"] = claimer
    if claimer:
        values["claimed_at"] = old.claimed_at
    return draft.update(new, **values)


def _move_gates(draft: Draft, old: Todo, new: Todo) -> None:
    for gate in draft.state.gates(old.goal_id):
        # `State.gates` gives derived copies, which must not be written back.
        stored = draft.state.gate(old.goal_id, gate.gate_id)
        if stored and stored.holding and old.todo_id in stored.blocks:
            renamed = {old.todo_id: new.todo_id}
            draft.update(stored, blocks=unique(renamed.get(todo_id, todo_id) for todo_id in stored.blocks))


def poll(draft: Draft, monitor: Todo, result_hash: str) -> PollOutcome:
    """Record a digest of what a monitor saw, and schedule its next poll."""
    _require_changeable(draft, monitor)
    if not monitor.cadence:
        hint = f"Make it one: loopx todo update {monitor.todo_id} --cadence 1h"
        raise Refused("not_a_monitor", f"{monitor.todo_id} is not a monitor.", hint)

    unchanged_polls = 0
    if monitor.result_hash == result_hash:
        unchanged_polls = monitor.unchanged_polls + 1
    changed = monitor.result_hash not in (None, result_hash)
    if changed:
        changed_at: str | None = draft.time
        finding = "changed"
    else:
        changed_at = monitor.result_changed_at
        finding = "no change"
    monitor = draft.update(
        monitor,
        next_due_at=times.stamp(draft.now + times.span(monitor.cadence)),
        unchanged_polls=unchanged_polls,
        result_changed_at=changed_at,
        result_hash=result_hash,
    )
    draft.say(f"Poll {monitor.todo_id}, {finding}: {monitor.title}", monitor.goal_id)
    return PollOutcome(monitor, changed)


def _require_changeable(draft: Draft, todo: Todo) -> None:
    ownership.require_not_closed(todo)
    ownership.require_owner(draft, todo)


def _require_not_rejected(draft: Draft, todo: Todo) -> None:
    """Keep an agent from undoing an operator's rejection."""
    if any(ruling["decision"] == "rejected" for ruling in todo.rulings):
        draft.require_operator("revive work that a gate rejected")
