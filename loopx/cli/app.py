"""The command line's entry point: find the operation, parse its options, run it and print the result."""

import os
from itertools import pairwise
from typing import Any

from loopx import catalog
from loopx.cli import options, output
from loopx.errors import LoopxError, Refused, UsageError, internal_error
from loopx.kernel.call import Call, common_options
from loopx.kernel.operation import Operation
from loopx.session import Session

# The options that may also come before the command's name, or between its two words.
MOVABLE_OPTIONS = ("--format", "--project", "--goal-id", "--agent-id")
FROM_ENVIRONMENT = {"goal_id": "LOOPX_GOAL_ID", "agent_id": "LOOPX_AGENT_ID"}
# The options whose commands run at the root of the work tree.
STORED_COMMANDS = ("validators", "kind_validators", "path_validators", "setup", "probe", "next_probe")
WELCOME = """LoopX has no goal here yet. In a git repository:

  loopx plan "Add CSV export"    an agent reads the code and drafts todos
  loopx plan approve             once you have read them
  loopx run --max-usd 20         agents work, and what passes your tests lands on a branch

`loopx demo` shows all this with scripted agents. `loopx --help` lists the commands."""


def main(argv: list[str]) -> int:
    """Run one command, and return its exit code."""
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
        return _fail(internal_error(bug, hint), as_json)


def _wants_json(argv: list[str]) -> bool:
    """Look for `--format json` before parsing, so that a usage error can be JSON too."""
    if "--" in argv:
        argv = argv[: argv.index("--")]
    return "--format=json" in argv or ("--format", "json") in pairwise(argv)


def _dispatch(argv: list[str], as_json: bool) -> int:
    moved, words = _take_movable_options(argv)
    operation = None
    if "_LOOPX_COMPLETE" not in os.environ:
        if not argv and not _has_state():
            print(WELCOME)
            return 0
        words = words or ["status"]
        operation = catalog.find(words[0], " ".join(words[:2]))
    if operation is None:
        return _answer_without_operation(words, as_json)
    after_name = words[len(operation.name.split()) :]
    try:
        values = options.Parser(operation).read([*moved, *after_name])
    except UsageError as error:
        return _fail(error, as_json, _help_of(operation))
    if "help" in values:
        print(_help_of(operation))
        return 0
    return _run(operation, values)


def _has_state() -> bool:
    """Whether this folder is in a repository that uses LoopX. Raises if that cannot be told."""
    try:
        return Session(Call()).store.tip().revision is not None
    except Refused as error:
        if error.code != "not_a_repository":
            raise
        return False


def _take_movable_options(argv: list[str]) -> tuple[list[str], list[str]]:
    """Split the arguments into the options that stand before or inside the command's name, and the rest."""
    moved: list[str] = []
    words = list(argv)
    for position in (0, 1):
        while position < len(words):
            name, equals, _ = words[position].partition("=")
            if name not in MOVABLE_OPTIONS:
                break
            moved.append(words.pop(position))
            if not equals and position < len(words):
                moved.append(words.pop(position))
    return moved, words


def _help_of(operation: Operation[Any, Any, Any]) -> str:
    from loopx.cli import help

    return help.of(operation)


def _answer_without_operation(words: list[str], as_json: bool) -> int:
    """Handle `--help`, `--version`, shell completion, a noun without its verb, or a mistyped name."""
    from loopx.cli import help

    mistake = help.answer(words)
    if mistake:
        return _fail(mistake.error, as_json, mistake.usage)
    return 0


def _fail(error: LoopxError, as_json: bool, usage: str | None = None) -> int:
    """Report an error from outside `Session.run`, whose text is not yet redacted."""
    return output.failure(Session(Call()).safe(error), as_json, usage)


def _run(operation: Operation[Any, Any, Any], values: options.Values) -> int:
    printer = output.Printer(operation.name, values.pop("format", "text"))
    common = {name: values.pop(name) for name in common_options(operation) if name in values}
    for name, variable in FROM_ENVIRONMENT.items():
        if os.environ.get(variable):
            common.setdefault(name, os.environ[variable])
    commands = {name: values[name] for name in STORED_COMMANDS if values.get(name)}
    if commands:
        from loopx.cli.subfolder import with_cd

        values.update(with_cd(commands, common.get("project")))
    session = Session(
        Call(**common), progress=output.progress, say=printer.say, on_terminal=printer.on_terminal
    )
    try:
        result = session.run(operation, operation.request_type(**values))
    except LoopxError as error:
        return printer.failure(error)
    printer.success(result)
    if operation.exit_code:
        return operation.exit_code(session.request, result)
    return 0
