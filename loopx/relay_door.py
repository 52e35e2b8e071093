"""The door for one request from an agent's mailbox: `python -m loopx.relay_door AGENT [GOAL]`.

The request comes on stdin, and its answer goes to stdout. Whatever the request claims, it has only the rights
of that agent through a confined door.
"""

import json
import sys
from dataclasses import fields
from typing import Any

from loopx import catalog, wire
from loopx.errors import LoopxError, Refused, UsageError, internal_error
from loopx.kernel.call import Call
from loopx.kernel.operation import Operation, spelling
from loopx.model.values import label
from loopx.session import Session

# Pure writes touch only the state. These others are known to run nothing and read no file when confined.
CONFINED_WRITES = ("todo add", "todo complete", "dreaming add")
ASK_A_PERSON = "If it is a person's to do, ask with `loopx gate open`."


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
    operation, arguments = _parse(data)
    _require_confined(operation, arguments)
    call, request = wire.parse(operation, arguments, goal_id=goal_id, agent_id=agent_id)
    if call.agent_id != agent_id:
        message = f"This is {agent_id}'s turn, and it cannot act as another agent."
        raise Refused("confined", message, "Leave out --agent-id.")
    return Session(call, confined=True).run(operation, request)


def _parse(data: bytes) -> tuple[Operation[Any, Any, Any], dict[str, Any]]:
    try:
        asked = json.loads(data)
    except (ValueError, RecursionError):
        asked = None
    match asked:
        case {"operation": str(name), "arguments": dict(arguments)}:
            operation = catalog.find(name)
            if operation:
                return operation, arguments
    raise UsageError(
        "invalid_usage", "The request is not a command.", "Use the loopx that started this turn."
    )


def _require_confined(operation: Operation[Any, Any, Any], arguments: dict[str, Any]) -> None:
    if operation.access != "write" or not (operation.pure or operation.name in CONFINED_WRITES):
        raise Refused("confined", f"`{operation.name}` cannot be run during a turn.", ASK_A_PERSON)
    if arguments.get("as_operator"):
        raise Refused("operator_only", "An agent's turn cannot act as the operator.", ASK_A_PERSON)
    for each in fields(operation.request_type):
        if label(each.type) == "PATH" and each.name in arguments:
            message = f"{spelling(each)} names a file, and none is read for an agent during its turn."
            raise Refused("confined", message, "Give the values on the command line.")


if __name__ == "__main__":
    json.dump(answer(sys.stdin.buffer.read(), *sys.argv[1:]), sys.stdout)
