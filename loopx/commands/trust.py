"""`trust`: reviewing stored commands."""

from typing_extensions import TypedDict

from loopx import trust as trusted
from loopx.kernel.operation import option, request, runs
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.session import Session


@request
class Trust:
    yes: bool = option("Accept them, so that they may run in this clone.", default=False)


class Stored(TypedDict):
    command: str
    goal_id: str
    todo_id: str | None


class Commands(TypedDict):
    revision: str | None
    commands: list[Stored]
    accepted: bool


def pending(session: Session) -> list[Stored]:
    """Each command that is not yet trusted, with the first record that holds it."""
    context = session.context()
    holders: list[Goal | Todo] = [*context.goals()]
    holders += [todo for goal in context.goals() for todo in context.state.todos(goal.goal_id)]
    first = {command: holder for holder in reversed(holders) for command in holder.commands()}
    return [
        {"command": each, "goal_id": first[each].goal_id, "todo_id": getattr(first[each], "todo_id", None)}
        for each in trusted.untrusted(session.repo, sorted(first))
    ]


@runs("trust")
def trust(session: Session, request: Trust) -> Commands:
    """Show the stored commands that this clone has not accepted; with --yes, accept them."""
    found = pending(session)
    if request.yes:
        session.actor.require_operator("trust a command")
        trusted.accept(session.repo, (each["command"] for each in found))
    return {"revision": session.store.tip().revision, "commands": found, "accepted": request.yes}
