"""What a person says to agents: who has to hear it, for how long, and which work has missed it.

A person's note on a todo is for every turn on that todo. A message to an agent is for its next turn, and
then becomes a note on the work that it bore on. A message to the goal is for every turn, until the todos
that were open when it was sent are closed.
"""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from typing_extensions import TypedDict

from loopx.errors import Refused, UsageError
from loopx.kernel import ownership
from loopx.kernel.context import Context, require_registered
from loopx.kernel.draft import Draft
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.todo import Note, Todo
from loopx.model.values import clip

if TYPE_CHECKING:
    from loopx.model.message import Message
    from loopx.model.submission import Submission

LONGEST_TEXT = 4_000
MOST_STANDING = 20  # messages to the goal that are repeated after a turn has had them
MOST_SHOWN = 50


class Said(TypedDict):
    """A message or a note, as an agent is given it."""

    message_id: str
    by: str | None
    at: str | None
    text: str


def tell(draft: Draft, goal: Goal, text: str, agent: str | None, todo: Todo | None) -> None:
    from loopx.model.message import Message

    draft.require_operator("send agents a message")
    require_registered(goal, agent)
    if not text.strip():
        raise UsageError("invalid_value", "The message is empty.", "Say what the agent should know.")
    if len(text) > LONGEST_TEXT:
        hint = "Put the details in a file of the repository, and name that file."
        raise UsageError("invalid_value", f"A message has at most {LONGEST_TEXT:,} characters.", hint)
    if goal.status in ("completed", "archived"):
        message = f"Goal {goal.goal_id} is {goal.status}, so no turn would read this."
        raise Refused("goal_closed", message, "See `loopx goal --help` to take it up again.")
    if todo is None:
        draft.add(
            Message(
                goal_id=goal.goal_id,
                message_id=draft.new_id("message"),
                text=text,
                to=agent,
                by=draft.actor.name,
                created_at=draft.time,
            )
        )
        draft.say(f"Tell {agent or 'every agent'}: {clip(text.splitlines()[0], 60)}", goal.goal_id)
        return
    if todo.closed:
        message = f"{todo.todo_id} is {todo.status}, so no turn would read this."
        raise Refused("todo_closed", message, f"Reopen it first: loopx todo reopen {todo.todo_id}")
    if agent:
        text = f"For {agent}: {text}"
    ownership.add_note(draft, todo, text)
    draft.say(f"Add a message to {todo.todo_id}: {todo.title}", goal.goal_id)


def said_to(context: Context, goal: Goal, agent: str | None, todo: Todo | None) -> list[Said]:
    """All that the agent has to know of when it works on the todo, oldest first."""
    notes: list[Note] = []
    if todo:
        notes += [note for note in todo.notes if is_a_persons(goal, todo, note)]
    notes += [_as_note(message) for message in _in_force(context, goal) if message.to in (None, agent)]
    return _as_said(notes)


def notes_on(goal: Goal, todo: Todo) -> list[Said]:
    """What people have said about this todo in particular, oldest first."""
    return _as_said(note for note in todo.notes if is_a_persons(goal, todo, note))


def _as_said(notes: Iterable[Note]) -> list[Said]:
    by_id = {_id(note): note for note in notes}
    said = [
        Said(message_id=message_id, by=note.get("by"), at=note.get("at"), text=note["text"])
        for message_id, note in by_id.items()
    ]
    return sorted(said, key=lambda each: each["at"] or "")


def shown(said: list[Said], most: int = MOST_SHOWN) -> list[Said]:
    """The newest, within bounds. An imported todo can have any number of comments, of any length."""
    return [{**each, "text": _bounded(each["text"])} for each in said[-most:]]


def _bounded(text: str) -> str:
    if len(text) <= 2 * LONGEST_TEXT:
        return text
    return clip(text, 2 * LONGEST_TEXT)


def missed(said: Iterable[Said], submission: "Submission") -> list[Said]:
    """What the turn that made this submission was never given."""
    if submission.heard is None:  # format 1 did not record that
        return [each for each in said if (each["at"] or "") > submission.submitted_at]
    return [each for each in said if each["message_id"] not in submission.heard]


def news(context: Context, goal: Goal, todo: Todo, submission: "Submission") -> str | None:
    """Why the work is stale, if a person has said something that it was done without."""
    unheard = missed(said_to(context, goal, submission.agent_id, todo), submission)
    if not unheard:
        return None
    return f"This work was done without a person's message: {clip(unheard[-1]['text'], 300)}"


def record_heard(draft: Draft, goal: Goal, agent: str, todo_id: str | None, heard: Collection[str]) -> None:
    """Record that the agent's turn was given the messages with these ids."""
    for message in draft.state.messages(goal.goal_id):
        if _id(_as_note(message)) in heard:
            _mark_heard(draft, message, agent, todo_id)
    _remove_spent(draft, goal)


def record_session_turn(draft: Draft, goal: Goal, agent: str, todo_id: str | None) -> None:
    """Should-run writes nothing, so a session has surely seen a message only at its second write-back."""
    for message in draft.state.messages(goal.goal_id):
        if message.heard or message.to not in (None, agent):
            continue
        if agent in message.offered_to:
            _mark_heard(draft, message, agent, todo_id)
        else:
            draft.update(message, offered_to=(*message.offered_to, agent))
    _remove_spent(draft, goal)


def _mark_heard(draft: Draft, message: "Message", agent: str, todo_id: str | None) -> None:
    if message.to is None:
        draft.update(message, heard=True)
        return
    # A later turn on the same work needs it too, and so does the agent's work that has not landed.
    todo_ids = [
        submission.todo_id
        for submission in draft.state.submissions(message.goal_id).values()
        if submission.agent_id == agent
    ]
    if todo_id:
        todo_ids.append(todo_id)
    note = _as_note(message)
    for each in todo_ids:
        todo = draft.state.todo(message.goal_id, each)
        if todo and not todo.closed:
            draft.update(todo, notes=todo.notes_with(note))
    draft.remove(message)


def _in_force(context: Context, goal: Goal) -> list["Message"]:
    messages = context.state.messages(goal.goal_id)
    unheard = [message for message in messages if not message.heard]
    if len(unheard) == len(messages):
        return messages
    # A monitor is never closed, so it would keep every message in force.
    opened = [todo.created_at or "" for todo in context.state.todos(goal.goal_id) if not todo.cadence]
    if not opened:
        return unheard
    oldest = min(opened)
    standing = [message for message in messages if message.heard and message.created_at >= oldest]
    return standing[-MOST_STANDING:] + unheard


def _remove_spent(draft: Draft, goal: Goal) -> None:
    in_force = {message.message_id for message in _in_force(draft, goal)}
    for message in draft.state.messages(goal.goal_id):
        if message.message_id not in in_force:
            draft.remove(message)


def is_a_persons(goal: Goal, todo: Todo, note: Note) -> bool:
    """An agent's note has no `source` if an earlier release wrote it."""
    return todo.source_of(note) == "person" and note.get("by") not in (*goal.agents, "unidentified-agent")


def _as_note(message: "Message") -> Note:
    return Note(text=message.text, by=message.by, at=message.created_at)


def _id(note: Note) -> str:
    """A message keeps this id when it becomes a note, and gets a new one if it is edited."""
    return digest(note["text"], note.get("by"), note.get("at"))
