"""Requirements that one clone added to a todo while another, not knowing of them, completed it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from loopx.errors import ConflictError
from loopx.kernel import ownership
from loopx.kernel.state import State
from loopx.model import scopes
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.model.values import clip

ADDED_TO_LIST = {
    "depends_on": "a dependency on",
    "required_capabilities": "the required capability",
    "decision_scopes": "the decision scope",
}


class Terms(NamedTuple):
    """A todo and its goal, as one revision has them."""

    goal: Goal
    todo: Todo


def unmet(before: Terms, done: Terms, asked: Terms) -> Iterator[str]:
    """Describe each requirement in `asked` that is new since `before`, and that `done` did not have."""
    known = {*ownership.validators(*before), *ownership.validators(*done)}
    for command in ownership.validators(*asked):
        if command not in known:
            yield f"added the validator `{clip(command)}`, which never ran"
    for guard in asked.goal.guards:
        if guard not in before.goal.guards and guard not in done.goal.guards:
            yield f"added the guard `{clip(guard)}` to the goal"
    if _narrowed(before.goal.write_scopes, done.goal.write_scopes, asked.goal.write_scopes):
        yield "narrowed the goal's write scope"
    yield from _unmet_on_todo(before.todo, done.todo, asked.todo)


def _unmet_on_todo(before: Todo, done: Todo, asked: Todo) -> Iterator[str]:
    if asked.wording not in (before.wording, done.wording):
        yield "reworded it"
    for field, phrase in ADDED_TO_LIST.items():
        for item in getattr(asked, field):
            if item not in getattr(before, field) and item not in getattr(done, field):
                yield f"added {phrase} {item}"
    if done.claimed_by in asked.excluded_agents and done.claimed_by not in before.excluded_agents:
        yield f"excluded {done.claimed_by}"
    if _narrowed(before.write_scopes, done.write_scopes, asked.write_scopes):
        yield "narrowed its write scope"
    if asked.resume_when not in (None, before.resume_when, done.resume_when) and asked.status == "open":
        yield f"made it wait for {asked.resume_when}"
    if asked.role == "user" and "user" not in (before.role, done.role):
        yield "gave it to a person"


def _narrowed(before: tuple[str, ...], done: tuple[str, ...], asked: tuple[str, ...]) -> bool:
    """Whether `asked` is a new scope that forbids a file which the work was free to change."""
    if asked in (before, done):
        return False
    if any(glob.startswith("!") and glob not in done for glob in asked):
        return True
    allowed = [glob for glob in done if not glob.startswith("!")] or ["**"]
    return not all(glob in asked or scopes.contains(asked, glob) for glob in allowed)


def require_seen(seen: State, now: State, todo: Todo, passed: tuple[str, ...]) -> None:
    """Refuse to complete a todo on terms that came after `seen`. `passed` are the validators that ran."""
    before = _open_terms(seen, todo)
    if before is None:
        return
    asked = _open_terms(now, todo)
    if asked is None:
        return
    done = Terms(before.goal, replace(before.todo, validators=passed))
    requirement = next(unmet(before, done, asked), None)
    if requirement:
        raise ConflictError(
            "todo_changed",
            f"{todo.todo_id} is not completed, as someone has just {requirement}.",
            f"Read it again with `loopx todo show {todo.todo_id}`. If it is still done, repeat the command.",
        )


def _open_terms(state: State, todo: Todo) -> Terms | None:
    """The todo and its goal in this state, unless either is missing or the todo is closed."""
    goal = state.goal(todo.goal_id)
    stored = state.todo(todo.goal_id, todo.todo_id)
    if goal is None or stored is None or stored.closed:
        return None
    return Terms(goal, stored)
