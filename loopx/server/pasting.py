"""The command line that does what a request asked for, to offer when the server will not do it."""

import shlex
from collections.abc import Mapping

from loopx import catalog, wire
from loopx.kernel.operation import spelling
from loopx.server.offered import AnyOperation

LEFT_OUT = ("idempotency_key", "if_revision")


def command_line(operation: AnyOperation, arguments: Mapping[str, object], project: str | None) -> str | None:
    """`project` is a name in the registry. None for an operation that the command line lacks."""
    if catalog.find(operation.name) is None:
        return None
    positional: list[str] = []
    options: list[str] = []
    for name, field in wire.parameters(operation).items():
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
    words += operation.name.split()
    if any(word.startswith("-") for word in positional):
        return shlex.join([*words, *options, "--", *positional])
    return shlex.join([*words, *positional, *options])
