"""`todo complete`: run the validators, outside any lock, then record the completion."""

from collections.abc import Sequence
from typing import Any

from loopx import trust
from loopx.errors import ConflictError, Refused
from loopx.git import Repo
from loopx.kernel import completion, ownership, unmet
from loopx.kernel.completion import Complete, Completed
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.operation import runs
from loopx.model.values import clip
from loopx.session import Session

VALIDATOR_SECONDS = 30 * 60


@runs("todo complete", "write", one_winner=True)
def complete(session: Session, request: Complete) -> dict[str, Any]:
    """Finish a todo, once the goal's validators and its own have passed."""

    def await_validation(draft: Draft) -> Completed:
        _required(session, draft, request)
        return completion.await_validation(draft, request)

    if session.confined:
        return session.transact(await_validation)
    if replayed := session.replay():
        return replayed
    seen = session.context()
    try:
        required = _required(session, seen, request)
    except (Refused, ConflictError):
        session.catch_up()  # another clone may have decided the gate, or handed the todo over
        required = _required(session, session.context(), request)
    trust.require(session.repo, required)
    if session.call.dry_run:
        result = session.transact(lambda draft: completion.complete(draft, request, required))
        warnings = [f"A dry run does not run the validator `{clip(command)}`." for command in required]
        return {**result, "validated_by": [], "warnings": warnings}
    validate(session, required, Repo.require(session.folder).root)  # which may be an agent's clone

    def decide(draft: Draft) -> Completed:
        completed = completion.complete(draft, request, required)
        unmet.require_seen(seen.state, draft.base, draft.todo(request.todo_id), required)
        return completed

    return session.transact(decide)


def _required(session: Session, context: Context, request: Complete) -> tuple[str, ...]:
    """The validators to pass. A todo that is done releases its dependents, so none of its work may wait."""
    todo, required = completion.completable(context, request)
    if todo.closed or not (lease := ownership.lease_on(context, todo)):  # every turn leaves one
        return required
    from loopx.kernel.decision import landing_step, left_unlanded
    from loopx.work import branch as work

    turn = left_unlanded(context, todo)
    if work.unlanded(session.repo, todo.goal_id, todo.todo_id):
        where, discard = "", f"git update-ref -d {work.kept(todo.goal_id, todo.todo_id)}"
    elif turn and lease.clone not in (None, context.actor.clone):
        where, discard = " in another clone", f"loopx todo release {todo.todo_id}"
    else:
        return required
    land = f"loopx {landing_step(todo, turn)} --goal-id {todo.goal_id} --agent-id {lease.owner}"
    raise Refused(
        "work_unlanded",
        f"{todo.todo_id} has work{where} that a turn kept, and that has not landed.",
        f"Land it{where and ' there'} with `{land}`, which completes it, or discard it with `{discard}`.",
    )


def validate(session: Session, commands: Sequence[str], folder: str) -> None:
    """Run trusted validators in order. The first that fails is a refusal, with the end of its output."""
    for command in commands:
        from loopx import shell

        trust.require(session.repo, [command])
        session.progress(f"Validating: {clip(command, 60)}")
        ran = shell.run(command, folder, VALIDATOR_SECONDS)
        if ran.exit_code != 0:
            how = "ran out of time" if ran.exit_code is None else f"exited {ran.exit_code}"
            output = session.redactor.redact(ran.output)
            raise Refused(
                "validation_failed",
                f"The validator `{clip(command)}` {how}."
                + (f" Its output ended:\n{output}" if output else ""),
                "The todo is still open. Fix what it reports, then complete it again.",
            )
