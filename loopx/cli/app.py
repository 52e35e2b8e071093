"""From arguments to an exit code."""

import os
from functools import partial
from itertools import pairwise
from typing import Any

import typer

from loopx import catalog
from loopx.cli import commands, output
from loopx.errors import LoopxError, Unavailable, UsageError
from loopx.kernel.call import Call
from loopx.kernel.operation import Operation
from loopx.session import Session

LEADING = ("--format", "--project", "--goal-id", "--agent-id")
FROM_ENVIRONMENT = {"goal_id": "LOOPX_GOAL_ID", "agent_id": "LOOPX_AGENT_ID"}


def main(argv: list[str]) -> int:
    as_json = _wants_json(argv)
    try:
        return _dispatch(argv) or 0
    except typer.Exit as done:
        return done.exit_code
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        usage = UsageError(
            "invalid_usage",
            error.format_message(),
            f"See `{context.command_path if context else 'loopx'} --help`.",
        )
        return output.failure(Session(Call()).safe(usage), as_json, context and context.get_help())
    except LoopxError as error:
        return output.failure(error, as_json)
    except (KeyboardInterrupt, typer.Abort):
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
    options = argv[: argv.index("--")] if "--" in argv else argv
    return "--format=json" in options or ("--format", "json") in pairwise(options)


def _dispatch(argv: list[str]) -> int | None:
    leading, words = _words(argv)
    completing = "_LOOPX_COMPLETE" in os.environ
    operation = catalog.find(words[0], " ".join(words[:2])) if words and not completing else None
    if operation:
        command, name = _command(operation), f"loopx {operation.name}"
        with command.make_context(name, [*leading, *words[operation.name.count(" ") + 1 :]]) as context:
            return command.invoke(context)  # type: ignore[no-any-return]
    from loopx.cli import tree

    return tree.root(_command).main(words, "loopx", "_LOOPX_COMPLETE", standalone_mode=False)  # type: ignore[no-any-return]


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


def _command(operation: Operation[Any, Any, Any]) -> Any:
    return commands.build(operation, partial(_run, operation))


def _run(operation: Operation[Any, Any, Any], values: commands.Values) -> int:
    printer = output.Printer(operation.name, values.pop("format", "text"))
    try:
        common, request = commands.split(operation, values)
        for name, variable in FROM_ENVIRONMENT.items():
            if os.environ.get(variable):
                common.setdefault(name, os.environ[variable])
        session = Session(Call(**common))
        session.progress, session.say = output.progress, printer.say
        result = session.run(operation, request)
    except LoopxError as error:
        return printer.failure(error)
    printer.success(result)
    return operation.exit_code(session.request, result) if operation.exit_code else 0
