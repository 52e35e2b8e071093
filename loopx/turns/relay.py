"""Serving the writes that a host asks for during its turn. `loopx/mailbox.py` is the host's side.

The driver is outside the host's sandbox, and the host controls the mailbox, so no link in it is followed.
The driver never parses a request: each goes to a process of its own, `loopx/relay_door.py`.
"""

import json
import os
import shutil
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from loopx import mailbox
from loopx.errors import LoopxError, Refused, Unavailable
from loopx.git import neutral_env
from loopx.process import Process
from loopx.session import Session

POLL_SECONDS = 0.04
# The host is to hear of a write that hangs before it gives up waiting.
WRITE_SECONDS = mailbox.PATIENCE_SECONDS - 30


@contextmanager
def serving(
    session: Session, folder: str, agent_id: str, turn_id: str, may_write: bool = True
) -> Iterator[dict[str, str]]:
    """Serve the mailbox in an agent's folder for the length of the block. Gives the host's variables.

    When the block has ended, no write is under way and the mailbox is gone.
    """
    path = os.path.join(os.path.realpath(folder), mailbox.FOLDER)
    _remove(path)  # the requests of a turn that was killed are not this one's
    relay = Relay(session, path, agent_id, turn_id, may_write)
    thread = threading.Thread(target=relay.serve, name=f"relay-{turn_id}", daemon=True)
    thread.start()
    try:
        yield {mailbox.VARIABLE: path, "LOOPX_TURN": turn_id, "LOOPX_AGENT_ID": agent_id}
    finally:
        relay.closed.set()
        thread.join()
        _remove(path)


class Relay:
    def __init__(self, session: Session, path: str, agent_id: str, turn_id: str, may_write: bool) -> None:
        self.path = path
        self.may_write = may_write
        self.project = session.repo.root
        # -P: a folder called loopx in the user's project is not this program.
        self.door = [sys.executable, "-P", "-m", "loopx.relay_door", agent_id]
        if session.call.goal_id:
            self.door.append(session.call.goal_id)
        self.env = {**neutral_env(), "LOOPX_TURN": turn_id}
        self.env.pop(mailbox.VARIABLE, None)
        self.closed = threading.Event()

    def serve(self) -> None:
        while not self.closed.wait(POLL_SECONDS):
            with suppress(OSError):  # there is no mailbox until the first request
                box = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                try:
                    self._answer_all(box)
                finally:
                    os.close(box)

    def _answer_all(self, box: int) -> None:
        for name in sorted(os.listdir(box)):
            if name.endswith(mailbox.REQUEST) and not self.closed.is_set():
                with suppress(OSError):  # one odd entry must not hold up the others
                    answer = self._answer(_take(box, name))
                    _put(box, name.removesuffix(mailbox.REQUEST) + mailbox.RESPONSE, answer)

    def _answer(self, request: bytes) -> bytes:
        if not self.may_write:
            return _encoded(Refused("confined", "This turn changes no state.", "Put it in your result."))
        answer = bytearray()
        with suppress(OSError), Process(self.door, self.project, self.env, talk=True) as door:
            door.send(request)
            door.close_input()
            if door.wait(WRITE_SECONDS, answer.extend).exit_code == 0:
                return bytes(answer)
        failure = Unavailable("relay_failed", "The run could not finish this write.", mailbox.LOOK_AND_RETRY)
        return _encoded(failure)


def _encoded(failure: LoopxError) -> bytes:
    return json.dumps({"exit_code": failure.exit_code, "response": failure.payload()}).encode()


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


def _put(box: int, name: str, answer: bytes) -> None:
    draft = os.urandom(8).hex()
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=box), "wb") as file:
        file.write(answer)
    os.rename(draft, name, src_dir_fd=box, dst_dir_fd=box)


def _remove(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):  # the host may have left a file or a link in its place
        os.unlink(path)
