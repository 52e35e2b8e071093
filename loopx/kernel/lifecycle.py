"""Moving a todo between statuses, and recording a monitor's look."""

from loopx.errors import Refused, UsageError
from loopx.kernel import ownership, parents, todos
from loopx.kernel.claims import Explained, already
from loopx.kernel.draft import Draft
from loopx.kernel.operation import option, request, writes
from loopx.kernel.requests import TodoRef
from loopx.kernel.summaries import TodoResult, TodoSummary, todo_summary
from loopx.model import scopes, times
from loopx.model.todo import Todo
from loopx.model.values import Condition, Line, Name, Text


def _own(draft: Draft, todo_id: str) -> Todo:
    todo = draft.todo(todo_id)
    ownership.require_not_closed(todo)
    ownership.require_owner(draft, todo)
    return todo


def _require_not_rejected(draft: Draft, todo: Todo) -> None:
    """Or an agent could undo an operator's "no"."""
    if any(ruling["decision"] == "rejected" for ruling in todo.rulings):
        draft.require_operator("revive work that a gate rejected")


def _park(draft: Draft, todo: Todo, status: str, reason: str | None, **values: object) -> TodoResult:
    """The claim stays, as work may resume. The lease ends, as nobody is writing."""
    if status != "blocked":
        _require_not_rejected(draft, todo)
    if lease := ownership.lease_on(draft, todo):
        ownership.end_lease(draft, lease)
    return {"todo": todo_summary(draft.update(todo, status=status, reason=reason, **values))}


@writes("todo block", proposable=True)
def block(draft: Draft, request: Explained) -> TodoResult:
    """Stop a todo on an obstacle, until someone reopens it."""
    todo = _own(draft, request.todo_id)
    draft.say(f"Block {todo.todo_id}: {todo.title}", todo.goal_id)
    return _park(draft, todo, "blocked", request.reason or todo.reason)


@request
class Defer(Explained):
    resume_when: Condition | None = option("When to offer it for reopening.", default=None)


@writes("todo defer", proposable=True)
def defer(draft: Draft, request: Defer) -> TodoResult:
    """Put a todo aside, for now or until a condition holds."""
    todo = _own(draft, request.todo_id)
    condition = request.resume_when and todos.resolve_condition(
        draft, draft.goal(todo.goal_id), request.resume_when
    )
    same = todo.status == "deferred" and todo.resume_when == condition
    since = todo.waiting_since if same else draft.time
    result = _park(draft, todo, "deferred", request.reason, resume_when=condition, waiting_since=since)
    if condition:
        todos.require_no_cycle(draft, todo)
    draft.say(f"Defer {todo.todo_id}: {todo.title}", todo.goal_id)
    return result


@writes("todo reopen", proposable=True)
def reopen(draft: Draft, request: Explained) -> TodoResult:
    """Open a blocked, deferred or closed todo again."""
    todo = draft.todo(request.todo_id)
    if todo.status == "open":
        return already(todo, "open", request.reason)
    _require_not_rejected(draft, todo)
    if todo.closed:
        todo = ownership.assign(draft, todo, None)
        if todo.closes_with_children:  # so its children did not cover all of it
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
        no_follow_up=False,
        reopened_at=draft.time,
        rulings=tuple(ruling for ruling in todo.rulings if ruling["decision"] != "rejected"),
    )
    todos.require_no_cycle(draft, todo)
    if request.reason:
        todo = ownership.add_note(draft, todo, f"Reopened: {request.reason}")
    draft.say(f"Reopen {todo.todo_id}: {todo.title}", todo.goal_id)
    return {"todo": todo_summary(todo)}


@writes("todo cancel", proposable=True)
def cancel(draft: Draft, request: Explained) -> TodoResult:
    """Close a todo without doing it. What depends on it stays held."""
    todo = draft.todo(request.todo_id)
    if todo.status == "cancelled":
        return already(todo, "cancelled", request.reason)
    todo = ownership.close(draft, _own(draft, todo.todo_id), "cancelled", reason=request.reason)
    draft.say(f"Cancel {todo.todo_id}: {todo.title}", todo.goal_id)
    result: TodoResult = {"todo": todo_summary(todo)}
    if todo.todo_id in draft.base.folder_stats(todo.goal_id)["parents"]:
        listed = f"loopx todo list --parent {todo.todo_id}"
        result["warnings"] = [f"Its children were not cancelled with it. `{listed}` lists them."]
    return result


@request
class Supersede(Explained):
    next: Line | None = option("The new todo's title; the old one's unless given.", default=None)
    description: Text | None = option("The new todo's description.", default=None)
    by: Name | None = option("Use this existing todo as the replacement.", default=None)


class Succeeded(TodoResult):
    successor: TodoSummary | None


@writes("todo supersede", proposable=True)
def supersede(draft: Draft, request: Supersede) -> Succeeded:
    """Replace a todo. The replacement takes over its claim, guards, gates and dependents."""
    if request.by and (request.next or request.description):
        message = "--by names an existing todo, and --next and --description are for a new one."
        raise UsageError("invalid_usage", message, "Drop one. `loopx todo update` changes an existing todo.")
    old = _own(draft, request.todo_id)
    _require_not_rejected(draft, old)
    goal = draft.goal(old.goal_id)
    heir = None if draft.proposing else old.claimed_by
    if request.by:
        new = _own(draft, draft.todo(request.by, goal.goal_id).todo_id)
        if new.todo_id == old.todo_id:
            raise Refused("cycle", "A todo cannot replace itself.", "Name another with --by.")
        lists = {n: tuple(dict.fromkeys((*getattr(new, n), *getattr(old, n)))) for n in _INHERITED_LISTS}
        new = draft.update(
            new,
            **lists,
            rulings=(*new.rulings, *old.rulings),
            action_kind=new.action_kind or old.action_kind,
            write_scopes=scopes.narrowed(old.write_scopes, new.write_scopes),
        )
        if lost := todos.lost_guard(goal, old, new):
            draft.require_operator(f"replace a todo by one that loosens its {lost}")
        new = ownership.hand_on(draft, heir, new)
    else:
        new = todos.create(draft, goal, title=request.next or old.title)
        copied = {name: getattr(old, name) for name in (*todos.TodoFields.__dataclass_fields__, "rulings")}
        copied.update(description=request.description or old.description)
        copied.update(claimed_by=heir, claimed_at=heir and old.claimed_at)
        new = draft.update(new, **copied, waiting_since=old.waiting_since)
    new = parents.move_children(draft, old, new)
    for gate in draft.state.gates(goal.goal_id):
        stored = draft.state.gate(goal.goal_id, gate.gate_id)
        if stored and stored.holding and old.todo_id in stored.blocks:
            blocks = (new.todo_id if each == old.todo_id else each for each in stored.blocks)
            draft.update(stored, blocks=tuple(dict.fromkeys(blocks)))
    old = ownership.close(draft, old, "cancelled", reason=request.reason, superseded_by=new.todo_id)
    todos.require_no_cycle(draft, new)
    todos.require_no_cycle(draft, new, "parent")
    draft.say(f"Supersede {old.todo_id} by {new.todo_id}: {new.title}", goal.goal_id)
    return {"todo": todo_summary(old), "successor": todo_summary(new)}


_INHERITED_LISTS = ("acceptance", "validators", "excluded_agents", "decision_scopes")


@request
class Poll(TodoRef):
    result_hash: Line = option("A digest of what the look found.")


class Polled(TodoResult):
    material_change: bool
    unchanged_polls: int
    next_due_at: str | None


@writes("todo poll")
def poll(draft: Draft, request: Poll) -> Polled:
    """Record a monitor's look, and when the next is due. It costs no quota."""
    todo = _own(draft, request.todo_id)
    if not todo.cadence:
        hint = f"Make it one: loopx todo update {todo.todo_id} --cadence 1h"
        raise Refused("not_a_monitor", f"{todo.todo_id} is not a monitor.", hint)
    changed = todo.result_hash not in (None, request.result_hash)
    todo = draft.update(
        todo,
        next_due_at=times.stamp(draft.now + times.span(todo.cadence)),
        unchanged_polls=todo.unchanged_polls + 1 if todo.result_hash == request.result_hash else 0,
        result_changed_at=draft.time if changed else todo.result_changed_at,
        result_hash=request.result_hash,
    )
    draft.say(f"Poll {todo.todo_id}, {'changed' if changed else 'no change'}: {todo.title}", todo.goal_id)
    return {
        "todo": todo_summary(todo),
        "material_change": changed,
        "unchanged_polls": todo.unchanged_polls,
        "next_due_at": todo.next_due_at,
    }
