"""Asking the driver of a turn to make a write, from a sandbox in which only the agent's folder is writable.

A request is the file `ID.request` in the mailbox, and its answer is `ID.response`. Each is JSON, and appears
whole, by a rename. `turns/relay.py` is the other side.
"""

import json
import os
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

VARIABLE = "LOOPX_RELAY"
FOLDER = ".loopx-relay"
REQUEST = ".request"
RESPONSE = ".response"
MOST_BYTES = 1_000_000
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
    data = json.dumps({"operation": operation.name, "arguments": arguments}, default=str).encode()
    if len(data) > MOST_BYTES:
        raise UsageError("invalid_value", "The request is larger than 1 MB.", "Shorten it and try again.")
    answer = json.loads(_exchange(Path(os.environ[VARIABLE]), data))
    response: dict[str, Any] = answer["response"]
    if response["ok"]:
        return response
    del response["ok"]
    error = response.pop("error")
    failure = ERRORS[answer["exit_code"]](error["code"], error["message"], error["hint"])
    failure.details = response
    raise failure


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
