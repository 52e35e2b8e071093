"""Making an error's text fit to show."""

from collections.abc import Callable

from loopx.boundary.engine import Scanner
from loopx.errors import LoopxError
from loopx.model.values import abridge, map_text

MAX_ERROR_LENGTH = 4_000


def redact_error(error: LoopxError, redact: Callable[[str], str] | None = None) -> LoopxError:
    """Redact and shorten the message and the hint, in place. By default only the built-in rules apply."""
    try:
        error.message, error.hint = map_text((error.message, error.hint), redact or Scanner().redact)
    except LoopxError:
        # The clone's own boundary settings cannot be read, which is probably what the error is about.
        error.message = Scanner().redact(error.message)
    # Shortening comes last, since half of a secret would not be recognised.
    error.message = abridge(error.message, MAX_ERROR_LENGTH)
    error.hint = abridge(error.hint, MAX_ERROR_LENGTH)
    return error
