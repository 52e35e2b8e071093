"""`todo complete`: run the validators, outside any lock, then record the completion."""

from collections.abc import Iterator, Sequence
from typing import Any

from loopx import trust
from loopx.commands.todo import unread
from loopx.commands.todo.common import not_kept, render_todo
from loopx.errors import ConflictError, Refused, UsageError
from loopx.git import Repo
from loopx.kernel import completion, ownership, unmet
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.operation import option, request, runs
from loopx.kernel.requests import TodoRef
from loopx.kernel.summaries import TodoResult, TodoSummary, todo_summary
from loopx.model.todo import CheckoutWork, Lease, Todo
from loopx.model.values import Line, Name, Names, Text, clip
from loopx.session import Session
from loopx.text import Result, paint, renders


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


@runs("todo complete", "write", one_winner=True)
def complete(session: Session, request: Complete) -> dict[str, Any]:
    """Finish a todo, once the goal's validators and its own have passed."""
    report = _report(request)

    def record_without_running(draft: Draft) -> Completed:
        _required_validators(session, draft, request.todo_id)
        todo = draft.todo(request.todo_id)
        checkout = _checkout(session, draft, request.todo_id)
        return _result(todo, report, completion.complete_without_running(draft, todo, report, checkout))

    replayed = session.replay()
    if replayed:
        return replayed
    if session.confined:
        unread.require_shown(session, request.todo_id)
        return session.transact(record_without_running)

    before = session.context()
    try:
        required = _required_validators(session, before, request.todo_id)
    except (Refused, ConflictError):
        session.catch_up()  # another clone may have decided the gate, or handed the todo over
        required = _required_validators(session, session.context(), request.todo_id)
    trust.require(session.repo, required)

    checkout = _checkout(session, session.context(), request.todo_id)

    def record(draft: Draft) -> Completed:
        todo = draft.todo(request.todo_id)
        return _result(todo, report, completion.complete(draft, todo, report, required, checkout=checkout))

    def record_validated(draft: Draft) -> Completed:
        completed = record(draft)
        unmet.require_seen(before.state, draft.base, draft.todo(request.todo_id), required)
        return completed

    if session.call.dry_run:
        unread.require_shown(session, request.todo_id)
        warnings = [f"A dry run does not run the validator `{clip(command)}`." for command in required]
        return {**session.transact(record), "validated_by": [], "warnings": warnings}
    validate(session, required, Repo.require(session.folder).root)  # which may be an agent's clone
    unread.require_shown(session, request.todo_id)  # last, since a message may come while validators run
    return session.transact(record_validated)


def _checkout(session: Session, context: Context, todo_id: str) -> CheckoutWork | None:
    """Where the work is. An unattended turn may need it, even for a dependent that is not added yet."""
    todo = context.todo(todo_id)
    if todo.role != "agent" or todo.closed:
        return None
    from loopx.work import checkout_work

    repo = session.repo  # a door's own folder need not be in the project
    if not session.confined:
        repo = Repo.require(session.folder)  # which may be an agent's clone
    return checkout_work.describe(repo, context, context.goal(todo.goal_id))


def _report(request: Complete) -> completion.Report:
    if request.next and request.no_follow_up:
        raise UsageError("invalid_usage", "--next and --no-follow-up contradict each other.", "Drop one.")
    successor = None
    if request.next:
        successor = completion.Successor(
            request.next, request.next_claimed_by, request.next_excluded_agents, request.next_action_kind
        )
    elif request.next_claimed_by or request.next_excluded_agents or request.next_action_kind:
        raise UsageError("invalid_usage", "The --next-* options need a successor.", "Add --next TITLE.")
    return completion.Report(request.evidence, successor, request.no_follow_up)


def _required_validators(session: Session, context: Context, todo_id: str) -> tuple[str, ...]:
    """Refuse unless the todo can be completed. Return the validators that must pass first."""
    todo = context.todo(todo_id)
    required = completion.require_completable(context, todo)
    if not todo.closed:
        lease = ownership.lease_on(context, todo)
        if lease:  # every turn leaves one, so a todo without it has no kept work
            _require_work_landed(session, context, todo, lease)
    return required


def _require_work_landed(session: Session, context: Context, todo: Todo, lease: Lease) -> None:
    """Refuse if a turn kept work that has not landed, since the todo's dependents would start without it."""
    # Loaded here, so that completing a todo that had no turn stays quick.
    from loopx.kernel.decision import left_unlanded
    from loopx.kernel.eligibility import has_waiting_work
    from loopx.work import branch as work

    is_submitted = has_waiting_work(context, todo)
    turn = left_unlanded(context, todo)
    if work.unlanded(session.repo, todo.goal_id, todo.todo_id):
        what = "work"
        land_it = "Land it"
        discard = f"loopx work drop {todo.todo_id} --keep-todo --reason TEXT"
    elif (turn or is_submitted) and lease.clone not in (None, context.actor.clone):
        what = "work in another clone"
        land_it = "Land it there"
        discard = f"loopx todo release {todo.todo_id}"
    else:
        return
    land = f"loopx turn run-once --host HOST --goal-id {todo.goal_id} --agent-id {lease.owner}"
    if is_submitted:
        land = f"loopx turn run-once --goal-id {todo.goal_id} --agent-id {lease.owner}"
    raise Refused(
        "work_unlanded",
        f"{todo.todo_id} has {what} that a turn kept, and that has not landed.",
        f"{land_it} with `{land}`, which completes it, or discard it with `{discard}`.",
    )


def validate(session: Session, commands: Sequence[str], folder: str) -> None:
    """Run trusted validators in order. The first that fails is a refusal, with the end of its output."""
    if not commands:
        return
    from loopx.work import checkout_validation, feedback  # loaded only when there is something to run

    failure = checkout_validation.first_failure(session, commands, folder)
    if failure is None:
        return
    message = feedback.describe(failure)
    if failure.output:
        message += f" Its output ended:\n{failure.output}"
    hint = "The todo is still open. Fix what it reports, then complete it again."
    raise Refused("validation_failed", message, hint)


def _result(before: Todo, report: completion.Report, outcome: completion.Completion) -> Completed:
    todo = outcome.todo
    result: Completed = {
        "todo": todo_summary(todo),
        "successor": None,
        "validated_by": list(outcome.validated_by),
        "awaiting_validation": not todo.closed,
    }
    if outcome.successor:
        result["successor"] = todo_summary(outcome.successor)

    warnings = []
    if outcome.children_hold:
        warnings.append(f"{todo.todo_id} stays open: {outcome.children_hold.reason}.")
    if before.closed and report.evidence not in (None, todo.evidence):
        warnings.append(not_kept(todo, "done", "evidence"))
    if before.closed and report.no_follow_up and not todo.no_follow_up:
        warnings.append("It was already done, so --no-follow-up was not kept. See `loopx goal complete`.")
    if warnings:
        result["warnings"] = warnings
    return result


@renders("todo complete")
def render_completed(result: Result) -> Iterator[str]:
    yield from render_todo(result)
    for command in result.get("validated_by", ()):
        yield f"{paint('passed', 'green')} {command}"
