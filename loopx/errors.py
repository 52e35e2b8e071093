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


class UnidentifiedActor(Refused):
    """Only an operator may do it, and the caller named no agent, so it may be either."""


class UsageError(LoopxError):
    """The request itself is malformed."""

    exit_code = 2


class ConflictError(LoopxError):
    """Someone else got there first."""

    exit_code = 3


class Unavailable(LoopxError):
    """The job could not be done: git failed, the disk is full, the remote is unreachable."""

    exit_code = 4


def internal_error(bug: Exception, hint: str = "This is a bug in loopx. Please report it.") -> Unavailable:
    """What a door reports for an exception that nothing expected. Its text is not yet redacted."""
    return Unavailable("internal_error", f"{type(bug).__name__}: {bug}", hint)


def explain(error: OSError) -> Unavailable:
    """A failure of this machine, such as a full disk, with what to do about it."""
    import errno

    cause = f"{error.strerror or error}"
    if isinstance(error.filename, str):
        _, _, name = error.filename.rpartition("/")
        cause += f" ({name})"
    if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
        return Unavailable(
            "read_only",
            f"A file could not be opened: {cause}. State is written under .git, which must be writable.",
            "In a sandbox such as Codex's, use the MCP server (`loopx mcp`), allow the loopx command by a "
            "rule, or add the result of `git rev-parse --git-common-dir` to the writable roots.",
        )
    hint = "Nothing was lost. Fix that and try again."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Unavailable("disk_full", f"{cause}.", hint)
    return Unavailable("system_error", f"{cause}.", hint)
