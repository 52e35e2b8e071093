"""The door for one request from an agent's mailbox: `python -m loopx.relay_door AGENT [GOAL]`.

The request comes on stdin, and its answer goes to stdout. Whatever the request claims, it has only the rights
of that agent through a confined door.
"""

import base64
import json
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

from loopx import catalog, mailbox, wire
from loopx.errors import LoopxError, Refused, UsageError, internal_error
from loopx.kernel.call import Call
from loopx.kernel.operation import Operation
from loopx.session import Session

# Pure writes touch only the state. These others are known to run nothing and open no file when confined.
CONFINED_WRITES = ("todo add", "todo cancel", "todo complete", "todo reopen", "dreaming add")
ASK_A_PERSON = "If it is a person's to do, ask with `loopx gate open`."
USE_THE_SAME_LOOPX = "Use the loopx that started this turn."


def answer(data: bytes, agent_id: str, goal_id: str | None = None) -> dict[str, Any]:
    """The exit code and the response, a failure included."""
    try:
        return {"exit_code": 0, "response": _run(data, agent_id, goal_id)}
    except LoopxError as error:
        failure = error
    except Exception as bug:
        failure = internal_error(bug)
    return {"exit_code": failure.exit_code, "response": Session(Call()).safe(failure).payload()}


def _run(data: bytes, agent_id: str, goal_id: str | None) -> dict[str, Any]:
    operation, arguments, files = _parse(data)
    _require_confined(operation, arguments)
    paths = {name: arguments.pop(name) for name in mailbox.path_arguments(operation) if name in arguments}
    if not all(isinstance(path, str) and path in files for path in paths.values()):
        message = "The request names a file without its content, and none is opened for an agent."
        raise Refused("confined", message, USE_THE_SAME_LOOPX)
    call, request = wire.parse(operation, arguments, goal_id=goal_id, agent_id=agent_id)
    if call.agent_id != agent_id:
        message = f"This is {agent_id}'s turn, and it cannot act as another agent."
        raise Refused("confined", message, "Leave out --agent-id.")
    session = Session(call, confined=True, sent_files=files)
    return session.run(operation, replace(request, **paths))


def _parse(data: bytes) -> tuple[Operation[Any, Any, Any], dict[str, Any], dict[str, bytes]]:
    """The operation, its arguments, and the content of the files that they name."""
    with suppress(ValueError, TypeError, RecursionError):
        asked = json.loads(data)
        encoded_files = dict(dict(asked).get("files", {}))
        match asked:
            case {"operation": str(name), "arguments": dict(arguments)}:
                operation = catalog.find(name)
                if operation:
                    files = {path: base64.b64decode(content) for path, content in encoded_files.items()}
                    return operation, arguments, files
    raise UsageError("invalid_usage", "The request is not a command.", USE_THE_SAME_LOOPX)


def _require_confined(operation: Operation[Any, Any, Any], arguments: dict[str, Any]) -> None:
    if operation.access != "write" or not (operation.pure or operation.name in CONFINED_WRITES):
        raise Refused("confined", f"`{operation.name}` cannot be run during a turn.", ASK_A_PERSON)
    if arguments.get("as_operator"):
        raise Refused("operator_only", "An agent's turn cannot act as the operator.", ASK_A_PERSON)


if __name__ == "__main__":
    json.dump(answer(sys.stdin.buffer.read(), *sys.argv[1:]), sys.stdout)
