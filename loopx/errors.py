"""Expected failures. The class gives the exit code; `code` is what a program branches on."""


class LoopxError(Exception):
    """Something the user can act on: `message` names the cause and `hint` the next step."""

    exit_code = 1

    def __init__(self, code: str, message: str, hint: str, **details: object) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.details = details

    def payload(self) -> dict[str, object]:
        """The response that every door gives for this failure."""
        error = {"code": self.code, "message": self.message, "hint": self.hint}
        return {"ok": False, "error": error, **self.details}


class Refused(LoopxError):
    """The rules say no, or a check found something."""


class UsageError(LoopxError):
    """The request itself is malformed."""

    exit_code = 2


class ConflictError(LoopxError):
    """Someone else got there first."""

    exit_code = 3


class Unavailable(LoopxError):
    """The job could not be done: git failed, the disk is full, the remote is unreachable."""

    exit_code = 4
