"""`trust`: show the shell commands in the state, and let the operator accept them for this clone."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx import trust as trusted
from loopx.kernel.operation import option, request, runs
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.session import Session
from loopx.text import Result, block, count, paint, renders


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
    goals = context.goals()
    records: list[Goal | Todo] = list(goals)
    for goal in goals:
        records += context.state.todos(goal.goal_id)
    first_holder: dict[str, Goal | Todo] = {}
    for record in records:
        for command in record.commands():
            first_holder.setdefault(command, record)

    rows: list[Stored] = []
    for command in trusted.untrusted(session.repo, sorted(first_holder)):
        holder = first_holder[command]
        todo_id = None
        if isinstance(holder, Todo):
            todo_id = holder.todo_id
        rows.append({"command": command, "goal_id": holder.goal_id, "todo_id": todo_id})
    return rows


@runs("trust")
def trust(session: Session, request: Trust) -> Commands:
    """Show the stored commands that this clone has not accepted; with --yes, accept them."""
    rows = pending(session)
    if request.yes:
        session.actor.require_operator("trust a command")
        trusted.accept(session.repo, (row["command"] for row in rows))
    return {"revision": session.store.tip().revision, "commands": rows, "accepted": request.yes}


@renders("trust")
def render_trust(result: Result) -> Iterator[str]:
    rows = result["commands"]
    for row in rows:
        yield paint(row["todo_id"] or f"goal {row['goal_id']}", "dim")
        yield from block(row["command"], "  $ ")
    if not rows:
        yield "Every stored command is accepted in this clone."
    elif result["accepted"]:
        yield f"Accepted {count(len(rows), 'command')}."
    else:
        yield "They would run with your rights. To accept them all: loopx trust --yes"
