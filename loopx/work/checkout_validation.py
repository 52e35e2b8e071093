"""Running validators in the user's own checkout, for work that was done there."""

from collections.abc import Sequence

from loopx import shell, trust
from loopx.model.values import clip
from loopx.session import Session
from loopx.work.failures import Failure, FailureReader

VALIDATOR_SECONDS = 30 * 60


def first_failure(session: Session, commands: Sequence[str], folder: str) -> Failure | None:
    """Run trusted validators in order, until one fails."""
    for command in commands:
        trust.require(session.repo, [command])
        session.progress(f"Validating: {clip(command, 60)}")
        reader = FailureReader()
        ran = shell.run(command, folder, VALIDATOR_SECONDS, on_line=reader.read)
        if ran.exit_code != 0:
            return reader.failure(command, ran.exit_code, ran.output, session.redactor.redact)
    return None
