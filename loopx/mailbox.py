"""Asking the driver of a turn to make a write, from a sandbox in which only the agent's folder is writable.

A request is the file `ID.request` in the mailbox, and its answer is `ID.response`. Each is JSON, and appears
whole, by a rename. `turns/relay.py` is the other side.
"""

import base64
import json
import os
import sys
import time
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from loopx.errors import ConflictError, Refused, Unavailable, UsageError
from loopx.git import Repo
from loopx.git.agent_clone import project_of
from loopx.kernel.call import Call, common_options
from loopx.kernel.operation import Operation
from loopx.model.values import label

VARIABLE = "LOOPX_RELAY"
FOLDER = ".loopx-relay"
REQUEST = ".request"
RESPONSE = ".response"
MOST_FILE_BYTES = 16 << 20
MOST_BYTES = 2 * MOST_FILE_BYTES  # a file grows by a third in base64
# Longer than a write waits for its lock.
PATIENCE_SECONDS = 300
POLL_SECONDS = 0.01
LOOK_AND_RETRY = "See whether the change was made, and try again if it was not."
ERRORS = {kind.exit_code: kind for kind in (Refused, UsageError, ConflictError, Unavailable)}


def serves(folder: str | None) -> bool:
    """Whether this turn's mailbox is for the project in `folder`. A host's tests may use other projects."""
    agent_folder = os.path.dirname(os.environ[VARIABLE])
    if not os.path.isdir(agent_folder):
        return False
    ours, asked = Repo.find(agent_folder), Repo.find(folder)
    if ours is None or asked is None:
        return False
    return project_of(ours).common_dir == project_of(asked).common_dir


def ask(operation: Operation[Any, Any, Any], call: Call, request: Any) -> dict[str, Any]:
    """The driver's response. Its refusal is raised here."""
    common = _given(call)
    arguments = {name: common[name] for name in common_options(operation) if name in common}
    arguments.pop("project", None)
    arguments.update(_given(request))
    paths = [arguments[name] for name in path_arguments(operation) if name in arguments]
    files = {path: base64.b64encode(_read(path)).decode() for path in paths}
    asked = {"operation": operation.name, "arguments": arguments, "files": files}
    data = json.dumps(asked, default=str).encode()
    if len(data) > MOST_BYTES:
        message = f"The request is larger than {MOST_BYTES >> 20} MB."
        raise UsageError("invalid_value", message, "Shorten it and try again.")
    answer = json.loads(_exchange(Path(os.environ[VARIABLE]), data))
    response: dict[str, Any] = answer["response"]
    if response["ok"]:
        return response
    del response["ok"]
    error = response.pop("error")
    failure = ERRORS[answer["exit_code"]](error["code"], error["message"], error["hint"])
    failure.details = response
    raise failure


def path_arguments(operation: Operation[Any, Any, Any]) -> list[str]:
    """The arguments that name a file. The driver opens none, so a request carries each file's content."""
    return [field.name for field in fields(operation.request_type) if label(field.type) == "PATH"]


def _read(path: str) -> bytes:
    name = os.path.basename(path)
    if path == "-":
        name = "stdin"
        content = sys.stdin.buffer.read(MOST_FILE_BYTES + 1)
    else:
        try:
            with open(path, "rb") as file:
                content = file.read(MOST_FILE_BYTES + 1)
        except OSError as error:
            message = f"{name}: cannot be read ({error.strerror})."
            raise Refused("invalid_input", message, "Check the path and try again.") from None
    if len(content) > MOST_FILE_BYTES:
        message = f"{name}: larger than the limit of {MOST_FILE_BYTES >> 20} MB during a turn."
        raise Refused("invalid_input", message, "Split it and try again.")
    return content


def _given(values: Any) -> dict[str, Any]:
    return {
        each.name: getattr(values, each.name)
        for each in fields(values)
        if getattr(values, each.name) != each.default
    }


def _exchange(mailbox: Path, data: bytes) -> bytes:
    # It is made here each time, since `git clean` may have removed it. The rule keeps it out of every commit.
    mailbox.mkdir(mode=0o700, exist_ok=True)
    with suppress(FileExistsError), open(mailbox / ".gitignore", "x") as file:
        file.write("*\n")
    draft = mailbox / f"{time.time_ns()}-{os.urandom(4).hex()}"
    request, response = draft.with_suffix(REQUEST), draft.with_suffix(RESPONSE)
    draft.write_bytes(data)
    draft.rename(request)
    deadline = time.monotonic() + PATIENCE_SECONDS
    try:
        while not response.exists():
            if time.monotonic() > deadline or not mailbox.exists():
                raise Unavailable(
                    "relay_silent",
                    "The run that started this turn did not answer.",
                    LOOK_AND_RETRY,
                )
            time.sleep(POLL_SECONDS)
        return response.read_bytes()
    finally:
        request.unlink(missing_ok=True)
        response.unlink(missing_ok=True)
