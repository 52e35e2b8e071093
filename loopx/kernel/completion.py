"""Finishing a todo. Running its validators is the caller's part; requiring them is ours."""

from collections.abc import Collection

from loopx.errors import ConflictError, Refused, UsageError
from loopx.kernel import ownership, todos
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import HINTS, Eligibility, Hold
from loopx.kernel.operation import option, request
from loopx.kernel.requests import TodoRef
from loopx.kernel.summaries import TodoResult, TodoSummary, todo_summary
from loopx.model.todo import Todo
from loopx.model.values import Line, Name, Names, Text


@request
class Complete(TodoRef):
    evidence: Text | None = option("What shows that it is done.", default=None)
    next: Line | None = option("Add a successor with this title, in the same commit.", default=None)
    next_claimed_by: Name | None = option("Give the successor to this agent.", default=None)
    next_excluded_agents: Names = option(
        "An agent that may not do the successor.", default=(), flag="--next-excluded-agent"
    )
    next_action_kind: Line | None = option("The successor's kind of work.", default=None)
    no_follow_up: bool = option("Nothing follows. With no other work left, the loop ends.", default=False)


class Completed(TodoResult):
    successor: TodoSummary | None
    validated_by: list[str]
    awaiting_validation: bool


def completable(context: Context, request: Complete) -> tuple[Todo, tuple[str, ...]]:
    """The todo and the validators it still has to pass, or the reason that it cannot be completed.

    A pause or spent quota stops new work, and not the recording of work that is done.
    """
    if request.next and request.no_follow_up:
        raise UsageError("invalid_usage", "--next and --no-follow-up contradict each other.", "Drop one.")
    if not request.next and (
        request.next_claimed_by or request.next_excluded_agents or request.next_action_kind
    ):
        raise UsageError("invalid_usage", "The --next-* options need a successor.", "Add --next TITLE.")
    todo = context.todo(request.todo_id)
    goal, agent = context.goal(todo.goal_id), context.actor.agent_id
    ownership.require_owner(context, todo)
    if todo.status == "done":
        return todo, ()
    ownership.require_not_closed(todo)
    lease = ownership.lease_on(context, todo)
    if lease and (refusal := ownership.turn_refusal(context, lease)):
        raise refusal
    if not context.actor.operator:
        if agent is None or todo.role == "user":
            context.actor.require_operator("complete a todo that is not the caller's own claim")
        if todo.claimed_by != agent:
            hint = f"Claim it first: loopx todo claim {todo.todo_id}"
            raise Refused("not_claimed", f"{agent} has no claim on {todo.todo_id}.", hint)
        facts = Eligibility(context, goal, todo.required_capabilities)
        broken = facts.goal_hold if facts.goal_hold and facts.goal_hold.code == "blocked_health" else None
        hold = broken or facts.gate_hold(todo, agent) or facts.work_hold(todo, agent)
        if hold and hold.code not in ("monitor", "lease_overlap", "children"):
            raise hold.error(todo)
    # A turn's work is paid for, so it is recorded, and the todo then waits for its children.
    in_turn = lease is not None and lease.turn_key is not None and ownership.is_ours(context, lease)
    waiting = _children_hold(context, todo)
    if waiting and not in_turn:
        raise Refused("children", f"Cannot complete {todo.todo_id}: {waiting.reason}.", HINTS["children"])
    return todo, ownership.validators(goal, todo)


def _children_hold(context: Context, todo: Todo) -> Hold | None:
    if todo.todo_id not in context.state.folder_stats(todo.goal_id)["parents"]:
        return None
    return Eligibility(context, context.goal(todo.goal_id)).children_hold(todo)


def _wait_for_children(draft: Draft, todo: Todo, evidence: str | None, hold: Hold) -> Completed:
    """The todo's own work is finished. Once its children are too, it needs only its validators."""
    todo = ownership.assign(draft, todo, None)
    todo = draft.update(todo, awaiting_validation=True, evidence=evidence or todo.evidence)
    draft.say(f"Await the children of {todo.todo_id}: {todo.title}", todo.goal_id)
    return {
        "todo": todo_summary(todo),
        "successor": None,
        "validated_by": [],
        "awaiting_validation": True,
        "warnings": [f"{todo.todo_id} stays open: {hold.reason}."],
    }


def complete(
    draft: Draft, request: Complete, passed: Collection[str], commit: str | None = None
) -> Completed:
    """`passed` are the commands that the caller just saw exit 0; `commit` holds the work."""
    todo, required = completable(draft, request)
    successor = None
    if todo.status != "done":
        if not {*required} <= {*passed}:
            message = f"The validators of {todo.todo_id} changed while they ran."
            raise ConflictError("validators_changed", message, "Run the same command again.")
        waiting = _children_hold(draft, todo)
        if waiting:
            return _wait_for_children(draft, _keep_follow_up(draft, todo, request), request.evidence, waiting)
        if request.next:
            successor = todos.create(
                draft,
                draft.goal(todo.goal_id),
                title=request.next,
                priority=todo.priority,
                claimed_by=request.next_claimed_by,
                excluded_agents=request.next_excluded_agents,
                action_kind=request.next_action_kind,
                links=(f"follows:{todo.todo_id}",),
            )
        todo = ownership.close(
            draft,
            todo,
            "done",
            reason=None,
            evidence=request.evidence or todo.evidence,
            commit=commit,
            no_follow_up=request.no_follow_up,
            successors=(*todo.successors, successor.todo_id) if successor else todo.successors,
        )
    elif request.next:
        earlier = (draft.state.todo(todo.goal_id, each) for each in todo.successors)
        successor = next((each for each in earlier if each and each.title == request.next), None)
        if successor is None:
            hint = "Add the successor with `loopx todo add`."
            raise Refused("todo_closed", f"{todo.todo_id} was already done, with no such successor.", hint)
    draft.say(f"Complete {todo.todo_id}: {todo.title}", todo.goal_id)
    result: Completed = {
        "todo": todo_summary(todo),
        "successor": successor and todo_summary(successor),
        "validated_by": list(required),
        "awaiting_validation": False,
    }
    warnings = []
    if not draft.changes and request.evidence not in (None, todo.evidence):
        how = f"loopx todo update {todo.todo_id} --note TEXT"
        warnings.append(f"It was already done, so this evidence was not kept. To add it: {how}")
    if request.no_follow_up and not todo.no_follow_up:
        warnings.append("It was already done, so --no-follow-up was not kept. See `loopx goal complete`.")
    if warnings:
        result["warnings"] = warnings
    return result


def await_validation(draft: Draft, request: Complete) -> Completed:
    """For a door that may run no command: keep the evidence, and leave the todo open."""
    todo, required = completable(draft, request)
    if not required:
        return complete(draft, request, ())
    todo = draft.update(todo, awaiting_validation=True, evidence=request.evidence or todo.evidence)
    todo = _keep_follow_up(draft, todo, request)
    draft.say(f"Await validation of {todo.todo_id}: {todo.title}", todo.goal_id)
    return {"todo": todo_summary(todo), "successor": None, "validated_by": [], "awaiting_validation": True}


def _keep_follow_up(draft: Draft, todo: Todo, request: Complete) -> Todo:
    """Note what should follow a todo that cannot close yet, for whoever closes it."""
    if request.no_follow_up:
        return ownership.add_note(draft, todo, "Once validated, complete it with --no-follow-up.")
    if not request.next:
        return todo
    lines = [f"Once validated, follow with: {request.next}"]
    if request.next_claimed_by:
        lines.append(f"Claimed by: {request.next_claimed_by}")
    if request.next_excluded_agents:
        lines.append(f"Excluded agents: {', '.join(request.next_excluded_agents)}")
    if request.next_action_kind:
        lines.append(f"Action kind: {request.next_action_kind}")
    return ownership.add_note(draft, todo, "\n".join(lines))
