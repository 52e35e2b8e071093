"""Making the writes that a host asks for during its turn. `loopx/mailbox.py` is the host's side.

The driver is outside the host's sandbox, and the host controls the mailbox. So no link in it is followed, and
a request has only the rights of that agent through a confined door, whatever it claims.
"""

import json
import os
import shutil
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from typing import Any

from loopx import catalog, mailbox
from loopx.errors import LoopxError, Refused, Unavailable, UsageError
from loopx.kernel.call import Call
from loopx.kernel.operation import Operation, spelling
from loopx.model.values import label
from loopx.session import Session
from loopx.store.store import Store

HOST_MARKER = "LOOPX_TURN"
POLL_SECONDS = 0.04
# Pure writes touch only the state. These others are known to run nothing and read no file when confined.
CONFINED_WRITES = ("todo add", "todo complete", "dreaming add")
ASK_A_PERSON = "If it is a person's to do, ask with `loopx gate open`."


@contextmanager
def serving(session: Session, folder: str, agent_id: str, turn_id: str) -> Iterator[dict[str, str]]:
    """Serve the mailbox in an agent's folder for the length of the block. Gives the host's variables.

    When the block has ended, no write is under way and the mailbox is gone.
    """
    path = os.path.join(os.path.realpath(folder), mailbox.FOLDER)
    _remove(path)  # the requests of a turn that was killed are not this one's
    relay = Relay(session, path, agent_id)
    thread = threading.Thread(target=relay.serve, name=f"relay-{turn_id}", daemon=True)
    thread.start()
    try:
        yield {mailbox.VARIABLE: path, HOST_MARKER: turn_id, "LOOPX_AGENT_ID": agent_id}
    finally:
        relay.closed.set()
        thread.join()
        _remove(path)


class Relay:
    def __init__(self, session: Session, path: str, agent_id: str) -> None:
        self.repo = session.repo
        self.goal_id = session.call.goal_id
        self.clock = session.clock
        self.path = path
        self.agent_id = agent_id
        self.closed = threading.Event()

    def serve(self) -> None:
        store = Store(self.repo)  # its cache's connection belongs to one thread
        while not self.closed.wait(POLL_SECONDS):
            with suppress(OSError):  # there is no mailbox until the first request
                box = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                try:
                    self._answer_all(box, store)
                finally:
                    os.close(box)

    def _answer_all(self, box: int, store: Store) -> None:
        for name in sorted(os.listdir(box)):
            if name.endswith(mailbox.REQUEST) and not self.closed.is_set():
                with suppress(OSError):  # one odd entry must not hold up the others
                    answer = self._answer(_take(box, name), store)
                    _put(box, name.removesuffix(mailbox.REQUEST) + mailbox.RESPONSE, answer)

    def _answer(self, data: bytes, store: Store) -> dict[str, Any]:
        try:
            return {"exit_code": 0, "response": self._run(data, store)}
        except LoopxError as error:
            failure = error
        except Exception as bug:
            hint = "This is a bug in loopx. Please report it."
            failure = Unavailable("internal_error", f"{type(bug).__name__}: {bug}", hint)
        return {"exit_code": failure.exit_code, "response": Session(Call(), store).safe(failure).payload()}

    def _run(self, data: bytes, store: Store) -> dict[str, Any]:
        from loopx import wire  # loads pydantic, and most turns ask for nothing

        operation, arguments = _parse(data)
        _require_confined(operation, arguments)
        call, request = wire.parse(operation, arguments, goal_id=self.goal_id, agent_id=self.agent_id)
        if call.agent_id != self.agent_id:
            message = f"This is {self.agent_id}'s turn, and it cannot act as another agent."
            raise Refused("confined", message, "Leave out --agent-id.")
        session = Session(call, store, confined=True)
        session.host = HOST_MARKER
        session.clock = self.clock
        return session.run(operation, request)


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


def _take(box: int, name: str) -> bytes:
    """Read a request and remove it, so that it runs once. What is not a small plain file reads as empty."""
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=box)
    try:
        found = os.fstat(descriptor)
        os.unlink(name, dir_fd=box)
        if not stat.S_ISREG(found.st_mode) or found.st_nlink > 1 or found.st_size > mailbox.MOST_BYTES:
            return b""
        return os.read(descriptor, mailbox.MOST_BYTES)
    finally:
        os.close(descriptor)


def _put(box: int, name: str, answer: dict[str, Any]) -> None:
    draft = os.urandom(8).hex()
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=box), "w") as file:
        json.dump(answer, file)
    os.rename(draft, name, src_dir_fd=box, dst_dir_fd=box)


def _remove(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):  # the host may have left a file or a link in its place
        os.unlink(path)
