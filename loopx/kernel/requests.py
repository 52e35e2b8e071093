"""Request fields that many commands share."""

from loopx.kernel.operation import argument, option, request
from loopx.model.values import Lines, Ref


@request
class TodoRef:
    todo_id: Ref = argument("The todo, or a prefix of its id.", label="ID")


@request
class Capable:
    available_capabilities: Lines = option(
        "Something this host offers, beyond a shell and files.", default=(), flag="--available-capability"
    )
