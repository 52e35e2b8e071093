"""Adding and editing todos."""

from collections.abc import Callable, Container
from itertools import pairwise
from typing import Any, NamedTuple

from loopx.errors import Refused, UsageError
from loopx.kernel import lists, ownership
from loopx.kernel.context import require_registered
from loopx.kernel.draft import Draft
from loopx.kernel.graph import cycles, describe
from loopx.kernel.operation import option, request
from loopx.model import scopes, times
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

# An update adds to these lists. It replaces the others.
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
    # The fields that a todo's author sets. Importers and merges go by this list too.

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
    repairs_base: bool | None = option(
        "It may run while the goal's validators fail without it.", default=None
    )
    own_pr: bool | None = option("It gets a pull request of its own, and is done at the merge.", default=None)


class Edited(NamedTuple):
    todo: Todo
    dropped: lists.Dropped


def require_taking_work(goal: Goal) -> None:
    """Refuse if the goal is closed to new todos."""
    if goal.status in ("completed", "archived"):
        hint = "An operator can run `loopx goal resume`."
        raise Refused("goal_closed", f"Goal {goal.goal_id} is {goal.status}.", hint)


def require_not_planning(draft: Draft, goal: Goal) -> None:
    """Refuse an agent's todos if they would be a plan, and the goal's plans wait for approval."""
    if not goal.drafts_plans or draft.actor.operator or draft.proposing:
        return
    turns = draft.state.reservations(goal.goal_id)
    in_planning_turn = any(turn.agent_id == draft.actor.agent_id and turn.todo_id is None for turn in turns)
    if in_planning_turn or not draft.base.todos(goal.goal_id):
        hint = "Give the todos in your turn's result, or in a session use `loopx plan edit --from FILE`."
        raise Refused("plan_needs_approval", f"The plans of goal {goal.goal_id} wait for approval.", hint)


def create(draft: Draft, goal: Goal, upcoming_ids: Container[str] = (), /, **values: Any) -> Todo:
    """Add a todo with these field values.

    A reference to another todo is a prefix of a stored todo's id, or one of the `upcoming_ids`, which the
    caller will add to the same draft.
    """
    require_taking_work(goal)
    values = _resolve_references(draft, goal, values, upcoming_ids)
    if values.get("claimed_by"):
        values["claimed_at"] = draft.time
    defaults = {
        "goal_id": goal.goal_id,
        "todo_id": draft.new_id("todo"),
        "created_by": draft.actor.name,
        "created_at": draft.tick(),
    }
    todo = draft.add(Todo(**{**defaults, **values}))
    _require_valid(goal, todo, values)
    draft.say(f"Add {todo.todo_id}: {todo.title}", goal.goal_id)
    return todo


def update(
    draft: Draft, old: Todo, asked: dict[str, Any], edits: lists.ListEdits, note: str | None = None
) -> Edited:
    """Set the `asked` fields, and append the note. Only the fields need the todo's owner."""
    goal = draft.goal(old.goal_id)
    asked = _resolve_references(draft, goal, asked)
    values = lists.edited(old, asked, edits, set(TodoFields.__dataclass_fields__), ADDITIVE)
    if not values and note is None:
        raise UsageError("nothing_to_change", "No change was given.", "Add a flag such as --title or --note.")

    todo = old
    if values:
        ownership.require_owner(draft, old)
        todo = ownership.assign(draft, old, values.pop("claimed_by", old.claimed_by))
        todo = draft.update(todo, **values)
        todo = _bring_poll_forward(draft, todo, old.cadence)
        _require_valid(goal, todo, asked)
        if "depends_on" in asked or "resume_when" in asked:
            require_no_cycle(draft, todo)
        if "parent" in asked:
            require_no_parent_cycle(draft, todo)
        guard = lost_guard(goal, old, todo)
        if guard:
            draft.require_operator(f"loosen a todo's {guard}")
    if note:
        todo = ownership.add_note(draft, todo, note)
    draft.say(f"Update {todo.todo_id}: {todo.title}", goal.goal_id)
    return Edited(todo, lists.dropped(old, todo, asked, edits))


def _bring_poll_forward(draft: Draft, monitor: Todo, old_cadence: str | None) -> Todo:
    """After a change of cadence, make the next poll due at most one new cadence after the last."""
    if not monitor.cadence or not monitor.next_due_at or monitor.cadence == old_cadence:
        return monitor
    due = times.moment(monitor.next_due_at)
    # The time of the last poll is not stored, but it was one old cadence before the due time.
    last_poll = draft.now
    if old_cadence:
        last_poll = min(last_poll, due - times.span(old_cadence))
    due = min(due, last_poll + times.span(monitor.cadence))
    return draft.update(monitor, next_due_at=times.stamp(due))


def resolve_condition(draft: Draft, goal: Goal, condition: str) -> str:
    """Expand the id prefix in a resume condition that is about a todo."""
    kind, _, subject = condition.partition(":")
    if kind in ("todo_done", "monitor_changed"):
        return f"{kind}:{draft.todo(subject, goal.goal_id).todo_id}"
    return condition


def _resolve_references(
    draft: Draft, goal: Goal, values: dict[str, Any], upcoming_ids: Container[str] = ()
) -> dict[str, Any]:
    """Copy the values with full ids in place of prefixes. A resume condition also gets its start time."""

    def full_id(ref: str) -> str:
        if ref in upcoming_ids:
            return ref
        return draft.todo(ref, goal.goal_id).todo_id

    resolved = dict(values)
    if values.get("parent"):
        resolved["parent"] = full_id(values["parent"])
    if values.get("depends_on"):
        resolved["depends_on"] = lists.unique(map(full_id, values["depends_on"]))
    condition = values.get("resume_when")
    if condition:
        _, _, subject = condition.partition(":")
        if subject not in upcoming_ids:
            resolved["resume_when"] = resolve_condition(draft, goal, condition)
        resolved["waiting_since"] = draft.time
    return resolved


def _require_valid(goal: Goal, todo: Todo, asked: dict[str, Any]) -> None:
    require_registered(goal, asked.get("claimed_by"), *asked.get("excluded_agents", ()))
    if todo.claimed_by in todo.excluded_agents:
        message = f"{todo.claimed_by} cannot both hold this todo and be excluded from it."
        raise Refused("excluded", message, "Give it to another agent, or release it first.")
    outside = scopes.outside(goal.write_scopes, asked.get("write_scopes", ()))
    if outside:
        message = f"{outside} reaches outside the goal's write scope ({listing(goal.write_scopes)})."
        raise Refused("write_scope", message, "Narrow it, or ask an operator to widen the goal's.")


def lost_guard(goal: Goal, old: Todo, new: Todo) -> str | None:
    """Name a constraint on agents that `old` has and `new` lacks, if there is one."""
    if not set(ownership.validators(goal, old)).issubset(ownership.validators(goal, new)):
        return "validators"
    if old.role == "user" and new.role != "user":
        return "role"
    if old.own_pr and not new.own_pr:
        return "own pull request"
    if scopes.widens(old.write_scopes, new.write_scopes):
        return "write scope"
    for name in ("acceptance", "excluded_agents", "decision_scopes"):
        if not set(getattr(old, name)).issubset(getattr(new, name)):
            return name
    return None


# For each todo that a todo links to, the argument of `--unset` that drops the link.
# None stands for a link that cannot be dropped.
Links = dict[str, str | None]


def require_no_cycle(draft: Draft, todo: Todo) -> None:
    """Refuse if the todo, as the draft has it, waits for itself."""
    _require_acyclic(draft, todo, "dependency", _dependency_links)


def require_no_parent_cycle(draft: Draft, todo: Todo) -> None:
    """Refuse if the todo, as the draft has it, is its own ancestor."""
    _require_acyclic(draft, todo, "parent", _parent_links)


def _dependency_links(todo: Todo) -> Links:
    if todo.superseded_by:
        return {todo.superseded_by: None}
    links: Links = dict.fromkeys(waits_for(todo), "resume_when")
    for needed in todo.depends_on:
        links[needed] = f"depends_on={needed}"
    return links


def _parent_links(todo: Todo) -> Links:
    if todo.parent:
        return {todo.parent: "parent"}
    return {}


def _require_acyclic(draft: Draft, todo: Todo, kind: str, links_of: Callable[[Todo], Links]) -> None:
    def edges(todo_id: str) -> Links:
        linked = draft.state.todo(todo.goal_id, todo_id)
        if linked is None:
            return {}
        return links_of(linked)

    def hint(cycle: list[str]) -> str:
        for source_id, target_id in pairwise(cycle):
            # Only a link that is already stored can be dropped.
            source = draft.base.todo(todo.goal_id, source_id)
            if source is None:
                continue
            unset = links_of(source).get(target_id)
            if unset:
                command = f"loopx todo update {source_id} --goal-id {todo.goal_id} --unset {unset}"
                return f"Drop a link first: {command}"
        return "Leave this link out."

    for cycle in cycles([todo.todo_id], edges):
        if todo.todo_id in cycle:
            raise Refused("cycle", f"That would make a {kind} cycle: {describe(cycle)}.", hint(cycle))
