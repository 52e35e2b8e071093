"""`loopx tell`: a person's message for an agent, a todo or the goal."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.kernel import stopping, telling
from loopx.kernel.draft import Draft
from loopx.kernel.operation import argument, option, request, writes
from loopx.model.values import Name, Ref, Text
from loopx.text import Result, renders


@request
class Tell:
    text: Text = argument("What you want to say.")
    to: Name | None = option("The agent that it is for.", default=None)
    todo_id: Ref | None = option("The todo that it is about.", default=None)


class Told(TypedDict):
    goal_id: str
    to: str | None
    todo_id: str | None
    running: list[str]  # the agents whose turn it is offered to now
    returns: list[str]  # the todos whose waiting work goes back with it


@writes("tell")
def tell(draft: Draft, request: Tell) -> Told:
    """Send a message to an agent, to whoever works on a todo, or else to all of the goal's agents.

    It reaches a running turn if the host can take one, and the next turn otherwise.
    Work that was done without it goes back instead of landing.
    """
    goal, todo_id = draft.goal_of_todo(request.todo_id)
    todo = None
    if todo_id:
        todo = draft.todo(todo_id, goal.goal_id)
    telling.tell(draft, goal, request.text, request.to, todo)

    def concerns(agent: str, worked_on: str | None) -> bool:
        if todo_id:
            return worked_on == todo_id
        return request.to in (None, agent)

    turns = stopping.running_turns(draft, goal)
    waiting = [each for each in draft.state.submissions(goal.goal_id).values() if each.waiting]
    return {
        "goal_id": goal.goal_id,
        "to": request.to,
        "todo_id": todo_id,
        "running": sorted({turn.agent_id for turn in turns if concerns(turn.agent_id, turn.todo_id)}),
        "returns": [each.todo_id for each in waiting if concerns(each.agent_id, each.todo_id)],
    }


@renders("tell")
def render_told(result: Result) -> Iterator[str]:
    if result["todo_id"]:
        yield f"Every turn on {result['todo_id']} gets the message."
    elif result["to"]:
        yield f"{result['to']} gets the message."
    else:
        yield "Every turn gets the message, until the todos that are open now are closed."
    if result["running"]:
        yield (
            f"In a turn now: {', '.join(result['running'])}. "
            "If a host cannot take it in mid-turn, its work goes back with the message before it lands."
        )
    if result["returns"]:
        yield f"The waiting work on {', '.join(result['returns'])} goes back with it."
