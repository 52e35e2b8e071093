"""`todo complete`: run the validators, outside any lock, then record the completion."""

from collections.abc import Sequence
from typing import Any

from loopx.errors import Conflict, Refused
from loopx.kernel import completion
from loopx.kernel.completion import Complete
from loopx.kernel.operation import runs
from loopx.model.values import clip
from loopx.session import Session
from loopx.store import trust

VALIDATOR_SECONDS = 30 * 60


@runs("todo complete", "write", one_winner=True)
def complete(session: Session, request: Complete) -> dict[str, Any]:
    """Finish a todo, once the goal's validators and its own have passed."""
    if session.confined:
        return session.transact(lambda draft: completion.await_validation(draft, request))
    if replayed := session.replay():
        return replayed
    try:
        _, required = completion.completable(session.scope(), request)
    except (Refused, Conflict):
        session.catch_up()  # another clone may have decided the gate, or handed the todo over
        _, required = completion.completable(session.scope(), request)
    trust.require(session.repo, required)
    if session.call.dry_run:
        result = session.transact(lambda draft: completion.complete(draft, request, required))
        warnings = [f"A dry run does not run the validator `{clip(command)}`." for command in required]
        return {**result, "validated_by": [], "warnings": warnings}
    validate(session, required, session.repo.root)
    return session.transact(lambda draft: completion.complete(draft, request, required))


def validate(session: Session, commands: Sequence[str], folder: str) -> None:
    """Run trusted validators in order. The first that fails is a refusal, with the end of its output."""
    for command in commands:
        from loopx import shell

        trust.require(session.repo, [command])
        session.progress(f"Validating: {clip(command, 60)}")
        ran = shell.run(command, folder, VALIDATOR_SECONDS)
        if ran.exit_code != 0:
            how = "ran out of time" if ran.exit_code is None else f"exited {ran.exit_code}"
            output = session.screen.redact(ran.output)
            raise Refused(
                "validation_failed",
                f"The validator `{clip(command)}` {how}."
                + (f" Its output ended:\n{output}" if output else ""),
                "The todo is still open. Fix what it reports, then complete it again.",
            )
