"""Adding and editing todos."""

from collections.abc import Container
from itertools import pairwise
from typing import Any

from loopx.errors import Refused, UsageError
from loopx.kernel import lists, ownership
from loopx.kernel.context import require_registered
from loopx.kernel.draft import Draft
from loopx.kernel.graph import cycles, describe
from loopx.kernel.operation import given, option, request, writes
from loopx.kernel.requests import TodoRef
from loopx.kernel.summaries import TodoResult, todo_summary
from loopx.model import scopes
from loopx.model.goal import Goal
from loopx.model.todo import Role, Todo, waits_for
from loopx.model.values import (
    Command,
    Commands,
    Condition,
    Duration,
    Globs,
    Line,
    Lines,
    Name,
    Names,
    Priority,
    Text,
    listing,
)

ADDITIVE = (
    "acceptance",
    "labels",
    "links",
    "depends_on",
    "excluded_agents",
    "required_capabilities",
    "decision_scopes",
)


@request
class TodoFields:
    description: Text | None = option("What to do, and what done means.", default=None)
    acceptance: Lines = option("A sentence that is true once it is done.", default=(), flag="--accept")
    optional: bool | None = option("It holds no parent, and is done only when asked for.", default=None)
    role: Role | None = option("Who must act; an agent unless given.", default=None)
    priority: Priority | None = option("P0 goes first; P1 unless given.", default=None)
    action_kind: Line | None = option("The kind of work, such as review_pr.", default=None)
    labels: Lines = option("A label.", default=(), flag="--label")
    links: Lines = option("A relation that holds nothing up, such as pr:#12.", default=(), flag="--link")
    parent: Name | None = option("The todo that this is part of.", default=None)
    depends_on: Names = option("A todo that must be done first.", default=())
    claimed_by: Name | None = option("Give it to this agent.", default=None)
    excluded_agents: Names = option("An agent that may not do it.", default=(), flag="--excluded-agent")
    write_scopes: Globs = option(
        "Files that it may change; !GLOB excludes.", default=(), flag="--write-scope"
    )
    required_capabilities: Lines = option(
        "What the host must offer.", default=(), flag="--required-capability"
    )
    decision_scopes: Lines = option("A gate on this scope holds it.", default=(), flag="--decision-scope")
    validators: Commands = option(
        "A command that must pass before it is done.", default=(), flag="--validate"
    )
    resume_when: Condition | None = option("Hold it until todo_done:ID, resume_at:TIME, ...", default=None)
    cadence: Duration | None = option("Make it a monitor that is due this often.", default=None)
    probe: Command | None = option("A monitor's read-only command, for `loopx run`.", default=None)


def require_taking_work(goal: Goal) -> None:
    if goal.status in ("completed", "archived"):
        hint = "An operator can run `loopx goal resume`."
        raise Refused("goal_closed", f"Goal {goal.goal_id} is {goal.status}.", hint)


def create(draft: Draft, goal: Goal, among: Container[str] = (), /, **values: Any) -> Todo:
    """Add one todo. `values` are its fields; ids in them may be prefixes, or `among` those yet to come."""
    require_taking_work(goal)
    values = _resolved(draft, goal, values, among)
    if values.get("claimed_by"):
        values["claimed_at"] = draft.time
    stamps = {"created_by": draft.actor.name, "created_at": draft.tick()}
    todo = draft.add(Todo(**{"goal_id": goal.goal_id, "todo_id": draft.new_id("todo"), **stamps, **values}))
    _require_valid(goal, todo, values)
    draft.say(f"Add {todo.todo_id}: {todo.title}", goal.goal_id)
    return todo


@request
class Update(lists.ListEdits, TodoFields, TodoRef):
    title: Line | None = option("A new title.", default=None)
    note: Text | None = option("Append a note. Any registered agent may.", default=None)


class Updated(TodoResult, lists.Dropped):
    pass


@writes("todo update", proposable=True)
def update(draft: Draft, request: Update) -> Updated:
    """Change a todo, or append a note.

    Acceptance, labels, links, dependencies, exclusions, capabilities and decision scopes add to the todo's.
    Validators and write scopes replace its own, unless you give --add.
    """
    old = todo = draft.todo(request.todo_id)
    goal = draft.goal(old.goal_id)
    asked = _resolved(draft, goal, given(request, without=("todo_id", "note", "add", "unset")))
    values = lists.edited(old, asked, request, set(TodoFields.__dataclass_fields__), ADDITIVE)
    if not values and request.note is None:
        raise UsageError("nothing_to_change", "No change was given.", "Add a flag such as --title or --note.")
    if values:
        ownership.require_owner(draft, old)
        todo = ownership.assign(draft, old, values.pop("claimed_by", old.claimed_by))
        todo = draft.update(todo, **values)
        _require_valid(goal, todo, asked)
        _require_acyclic(draft, todo, asked)
        if lost := lost_guard(goal, old, todo):
            draft.require_operator(f"loosen a todo's {lost}")
    if request.note:
        todo = ownership.add_note(draft, todo, request.note)
    draft.say(f"Update {todo.todo_id}: {todo.title}", goal.goal_id)
    return {"todo": todo_summary(todo), **lists.dropped(old, todo, asked, request)}


def resolve_condition(draft: Draft, goal: Goal, condition: str) -> str:
    kind, _, subject = condition.partition(":")
    if kind in ("todo_done", "monitor_changed"):
        return f"{kind}:{draft.todo(subject, goal.goal_id).todo_id}"
    return condition


def _resolved(draft: Draft, goal: Goal, values: dict[str, Any], among: Container[str] = ()) -> dict[str, Any]:
    def full(ref: str) -> str:
        return ref if ref in among else draft.todo(ref, goal.goal_id).todo_id

    values = dict(values)
    if parent := values.get("parent"):
        values["parent"] = full(parent)
    if needed := values.get("depends_on"):
        values["depends_on"] = tuple(dict.fromkeys(map(full, needed)))
    if condition := values.get("resume_when"):
        if condition.partition(":")[2] not in among:
            condition = resolve_condition(draft, goal, condition)
        values.update(resume_when=condition, waiting_since=draft.time)
    return values


def _require_valid(goal: Goal, todo: Todo, asked: dict[str, Any]) -> None:
    require_registered(goal, asked.get("claimed_by"), *asked.get("excluded_agents", ()))
    if todo.claimed_by in todo.excluded_agents:
        message = f"{todo.claimed_by} cannot both hold this todo and be excluded from it."
        raise Refused("excluded", message, "Give it to another agent, or release it first.")
    outside = scopes.outside(goal.write_scopes, asked.get("write_scopes", ()))
    if outside:
        message = f"{outside} reaches outside the goal's write scope ({listing(goal.write_scopes)})."
        raise Refused("write_scope", message, "Narrow it, or ask an operator to widen the goal's.")


def _require_acyclic(draft: Draft, todo: Todo, asked: dict[str, Any]) -> None:
    if "depends_on" in asked or "resume_when" in asked:
        require_no_cycle(draft, todo)
    if "parent" in asked:
        require_no_cycle(draft, todo, "parent")


def require_no_cycle(draft: Draft, todo: Todo, kind: str = "dependency") -> None:
    def edges(todo_id: str) -> tuple[str, ...]:
        if (found := draft.state.todo(todo.goal_id, todo_id)) is None:
            return ()
        if kind == "parent":
            return (found.parent,) if found.parent else ()
        return (found.superseded_by,) if found.superseded_by else waits_for(found)

    if cycle := next((each for each in cycles([todo.todo_id], edges) if todo.todo_id in each), None):
        stored = ((draft.base.todo(todo.goal_id, source), target) for source, target in pairwise(cycle))
        ways = (_unlinking(source, target, kind) for source, target in stored if source)
        hint = next(filter(None, ways), "Leave this link out.")
        raise Refused("cycle", f"That would make a {kind} cycle: {describe(cycle)}.", hint)


def _unlinking(todo: Todo, target: str, kind: str) -> str | None:
    """How to drop the todo's link to `target`, if it has one."""
    links = {"parent": todo.parent == target}
    if kind != "parent":
        links = {f"depends_on={target}": target in todo.depends_on, "resume_when": target in waits_for(todo)}
    hint = f"Drop a link first: loopx todo update {todo.todo_id} --goal-id {todo.goal_id} --unset "
    return next((hint + field for field, linked in links.items() if linked), None)


def lost_guard(goal: Goal, old: Todo, new: Todo) -> str | None:
    """What an edit took away that was there to constrain agents."""
    if not {*ownership.validators(goal, old)} <= {*ownership.validators(goal, new)}:
        return "validators"
    if old.role == "user" and new.role != "user":
        return "role"
    if scopes.widens(old.write_scopes, new.write_scopes):
        return "write scope"
    kept = ("acceptance", "excluded_agents", "decision_scopes")
    return next((name for name in kept if not {*getattr(old, name)} <= {*getattr(new, name)}), None)
