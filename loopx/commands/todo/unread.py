"""Showing an agent in its own session what people said while it worked, before it completes the todo."""

from loopx import local
from loopx.errors import Refused
from loopx.git import read_text
from loopx.kernel import telling
from loopx.session import Session

MOST_REMEMBERED = 1_000


def require_shown(session: Session, todo_id: str) -> None:
    """Refuse once for each message since the todo was claimed. The refusal is what shows it.

    Should-run writes nothing, so the state cannot say what a session has seen. This clone remembers it.
    """
    context = session.context()
    agent = context.actor.agent_id
    if agent is None:
        return
    try:
        todo = context.todo(todo_id)
    except Refused:  # the write reports that, once it has caught up with other clones
        return
    if todo.closed or todo.claimed_by not in (None, agent):
        return
    since = todo.claimed_at or todo.created_at or ""
    said = telling.said_to(context, context.goal(todo.goal_id), agent, todo)
    recent = [each for each in said if (each["at"] or "") >= since]
    if not recent:
        return
    path = local.clone_path(session.repo, "shown-messages")
    shown = (read_text(path) or "").splitlines()
    unread = telling.shown([each for each in recent if f"{agent} {each['message_id']}" not in shown])
    if not unread:
        return
    if not session.call.dry_run:
        added = [f"{agent} {each['message_id']}" for each in unread]
        local.update(path, lambda text: "\n".join([*text.splitlines(), *added][-MOST_REMEMBERED:]))
    lines = [f"A person has written since the work on {todo.todo_id} began."]
    lines += [f"{each['by'] or 'Someone'}: {each['text']}" for each in unread]
    hint = "The todo is still open. Make sure that the work follows this, then complete it again."
    raise Refused("unread_messages", "\n".join(lines), hint)
