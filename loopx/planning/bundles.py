"""Bundles: todos that peers work on together, under a coordinator who gains no other right."""

from collections.abc import Sequence

from loopx.errors import ConflictError, Refused, UsageError
from loopx.kernel import ownership, runs
from loopx.kernel.context import Context, require_registered
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.tree import walk
from loopx.model import layout
from loopx.model.bundle import Bundle
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.todo import Todo
from loopx.model.values import clip

MAX_TODOS = 50


def coordinator(goal: Goal, bundle: Bundle) -> str | None:
    """The agent that coordinates an open bundle.

    It is the bundle's named coordinator, or else the goal's, while that agent is registered.
    Otherwise the todos' ids decide, so that every clone makes the same choice.
    """
    if bundle.closed_at or not goal.agents:
        return None
    for named in (bundle.coordinator, goal.coordinator):
        if named in goal.agents:
            return named
    position = int(digest(sorted(bundle.todos)), 16) % len(goal.agents)
    return sorted(goal.agents)[position]


def of_goal(context: Context, goal: Goal) -> list[Bundle]:
    """A goal's bundles, newest first."""
    bundles = walk(context.state.tree, layout.bundles_folder(goal.goal_id), Bundle)
    return sorted(bundles, key=lambda bundle: (bundle.created_at or "", bundle.bundle_id), reverse=True)


def in_context(context: Context) -> list[Bundle]:
    """The bundles of every goal that the command is about."""
    return [bundle for goal in context.goals() for bundle in of_goal(context, goal)]


def find(context: Context, prefix: str) -> Bundle:
    """The one bundle whose id starts with `prefix`."""
    matches = [bundle for bundle in in_context(context) if bundle.bundle_id.startswith(prefix)]
    if len(matches) > 1:
        message = f"{prefix} could be any of {len(matches)} bundles."
        raise Refused("ambiguous_id", message, "Give more of the id.")
    if not matches:
        raise Refused("bundle_not_found", f"There is no bundle {prefix}.", "See `loopx bundle list --all`.")
    return matches[0]


def goal_of(context: Context, bundle: Bundle) -> Goal:
    """The goal that a bundle belongs to."""
    return next(goal for goal in context.state.goals() if goal.goal_id == bundle.goal_id)


def todos_of(context: Context, bundle: Bundle) -> list[Todo]:
    """The bundle's todos that still exist."""
    todos = (context.state.todo(bundle.goal_id, todo_id) for todo_id in bundle.todos)
    return [todo for todo in todos if todo]


def create(draft: Draft, refs: Sequence[str], title: str | None, coordinator_id: str | None) -> Bundle:
    """Bundle these todos. Asking again for an open bundle returns it unchanged."""
    if not 0 < len(refs) <= MAX_TODOS:
        raise UsageError("invalid_value", f"A bundle holds 1 to {MAX_TODOS} todos.", "Name that many.")
    goal = draft.goal(draft.todo(refs[0]).goal_id)
    require_registered(goal, coordinator_id)
    todos = [draft.todo(ref, goal.goal_id) for ref in refs]
    todo_ids = tuple(dict.fromkeys(todo.todo_id for todo in todos))
    for other in of_goal(draft, goal):
        shared = set(other.todos).intersection(todo_ids)
        if other.closed_at or not shared:
            continue
        same_options = coordinator_id in (None, other.coordinator) and title in (None, other.title)
        if same_options and set(other.todos) == set(todo_ids):
            return other
        hint = f"Close that first: loopx bundle close {other.bundle_id}"
        raise ConflictError("already_bundled", f"{min(shared)} is in {other.bundle_id} already.", hint)
    for todo in todos:
        ownership.require_not_closed(todo)
    bundle = Bundle(
        goal_id=goal.goal_id,
        bundle_id=draft.new_id("bundle"),
        title=title,
        todos=todo_ids,
        coordinator=coordinator_id,
        created_at=draft.time,
    )
    draft.say(f"Bundle {len(todo_ids)} todo(s) as {bundle.bundle_id}", goal.goal_id)
    return draft.add(bundle)


def close(draft: Draft, bundle: Bundle, summary: str | None) -> Bundle:
    """Close a bundle, and gather its todos' evidence into one run. Its coordinator or an operator may."""
    if bundle.closed_at:
        return bundle
    goal = goal_of(draft, bundle)
    coordinator_id = coordinator(goal, bundle)
    if draft.actor.agent_id is None or draft.actor.agent_id != coordinator_id:
        draft.require_operator(f"close a bundle in place of its coordinator, {coordinator_id}")
    lines = [summary or bundle.title or bundle.bundle_id, ""]
    for todo in todos_of(draft, bundle):
        evidence = " ".join((todo.evidence or todo.title).split())
        lines.append(f"- {todo.todo_id} {todo.status}: {clip(evidence, 300)}")
    bundle = draft.update(bundle, closed_at=draft.time, summary=summary)
    runs.append(draft, goal, "bundle_closed", summary="\n".join(lines))
    draft.say(f"Close {bundle.bundle_id}", goal.goal_id)
    return bundle


def assign_peers(eligibility: Eligibility, todos: Sequence[Todo]) -> dict[str, str]:
    """The id of a different runnable todo for each agent that could start one. Claimed todos go first."""
    assigned: dict[str, str] = {}
    for todo in sorted(todos, key=lambda todo: (not todo.claimed_by, todo.order)):
        for agent in sorted(eligibility.goal.agents):
            if agent not in assigned and not eligibility.hold(todo, agent):
                assigned[agent] = todo.todo_id
                break
    return assigned
