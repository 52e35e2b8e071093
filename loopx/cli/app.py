"""From arguments to an exit code."""

import os
from itertools import pairwise
from typing import Any

from loopx import catalog
from loopx.cli import options, output
from loopx.errors import LoopxError, Unavailable, UsageError
from loopx.kernel.call import Call, common_options
from loopx.kernel.operation import Operation
from loopx.session import Session

LEADING = ("--format", "--project", "--goal-id", "--agent-id")
FROM_ENVIRONMENT = {"goal_id": "LOOPX_GOAL_ID", "agent_id": "LOOPX_AGENT_ID"}


def main(argv: list[str]) -> int:
    as_json = _wants_json(argv)
    try:
        return _dispatch(argv, as_json)
    except LoopxError as error:
        return output.failure(error, as_json)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        raise
    except Exception as bug:
        if os.environ.get("LOOPX_DEBUG"):
            raise
        hint = "This is a bug in loopx. Please report it; LOOPX_DEBUG=1 shows where it is."
        error_ = Unavailable("internal_error", f"{type(bug).__name__}: {bug}", hint)
        return output.failure(Session(Call()).safe(error_), as_json)


def _wants_json(argv: list[str]) -> bool:
    """Known before parsing, so that a usage error is JSON too."""
    before = argv[: argv.index("--")] if "--" in argv else argv
    return "--format=json" in before or ("--format", "json") in pairwise(before)


def _dispatch(argv: list[str], as_json: bool) -> int:
    leading, words = _words(argv)
    completing = "_LOOPX_COMPLETE" in os.environ
    operation = catalog.find(words[0], " ".join(words[:2])) if words and not completing else None
    mistake = None
    if operation:
        try:
            values = options.Parser(operation).read([*leading, *words[operation.name.count(" ") + 1 :]])
        except UsageError as error:
            mistake = error
        if not mistake and "help" not in values:
            return _run(operation, values)
    from loopx.cli import help

    mistake, text = (mistake, help.of(operation)) if operation else help.answer(words)
    if mistake:
        return output.failure(Session(Call()).safe(mistake), as_json, text)
    if text:
        print(text)
    return 0


def _words(argv: list[str]) -> tuple[list[str], list[str]]:
    """Take the common options that come before the command's name, or between its two words."""
    leading: list[str] = []
    words = list(argv)
    for at in (0, 1):
        while words[at:] and words[at].partition("=")[0] in LEADING:
            count = 1 if "=" in words[at] else 2
            leading += words[at : at + count]
            del words[at : at + count]
    return leading, words


def _run(operation: Operation[Any, Any, Any], values: options.Values) -> int:
    printer = output.Printer(operation.name, values.pop("format", "text"))
    common = {name: values.pop(name) for name in common_options(operation) if name in values}
    for name, variable in FROM_ENVIRONMENT.items():
        if os.environ.get(variable):
            common.setdefault(name, os.environ[variable])
    session = Session(Call(**common))
    session.progress, session.say = output.progress, printer.say
    try:
        result = session.run(operation, operation.request_type(**values))
    except LoopxError as error:
        return printer.failure(error)
    printer.success(result)
    return operation.exit_code(session.request, result) if operation.exit_code else 0
