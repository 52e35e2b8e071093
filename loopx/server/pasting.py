"""The command line that does what a request asked for, to offer when the server will not do it."""

import shlex
from collections.abc import Mapping

from loopx import catalog, wire
from loopx.kernel.operation import spelling
from loopx.server.offered import AnyOperation

LEFT_OUT = ("idempotency_key", "if_revision")
# The command that each of the page's own writes stands for, and the arguments that it adds.
STANDS_FOR: dict[str, tuple[str, dict[str, object]]] = {
    "dashboard start-run": ("run", {}),
    "dashboard stop-run": ("run", {"stop": True}),
    "dashboard start-plan": ("plan", {}),
    "dashboard land": ("work land", {}),
}


def command_line(operation: AnyOperation, arguments: Mapping[str, object], project: str | None) -> str | None:
    """`project` is a name in the registry. None for an operation that the command line lacks."""
    command_name, added = STANDS_FOR.get(operation.name, (operation.name, {}))
    command = catalog.find(command_name)
    if command is None:
        return None
    arguments = {**arguments, **added}
    positional: list[str] = []
    options: list[str] = []
    for name, field in wire.parameters(command).items():
        value = arguments.get(name)
        if value is None or name in LEFT_OUT:
            continue
        values = [value]
        if isinstance(value, list):
            values = value
        flag, _, negation = spelling(field).partition("/")
        if field.metadata.get("positional"):
            positional += map(str, values)
        elif value is True:
            options.append(flag)
        elif value is False:
            options += negation.split()
        else:
            for each in values:
                options += [flag, str(each)]
    words = ["loopx"]
    if project:
        words += ["--project", f"@{project}"]
    words += command.name.split()
    if any(word.startswith("-") for word in positional):
        return shlex.join([*words, *options, "--", *positional])
    return shlex.join([*words, *positional, *options])
