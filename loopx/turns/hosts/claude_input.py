"""Claude Code's stdin, which stays open so that it can be given messages in mid-turn."""

import json
import uuid
from typing import Any

from loopx.process import Process
from loopx.turns.hosts import messages
from loopx.turns.hosts.messages import Message, Messages

# It queues each user message until its next request to the model, and then prints it back.
FLAGS = ("--input-format=stream-json", "--replay-user-messages")


class Input:
    def __init__(self, process: Process, source: Messages) -> None:
        self.process = process
        self.source = source
        self.queued: dict[str, Message] = {}  # by the id that Claude prints back
        self._taken: list[Message] = []
        self._closed = False

    def say(self, text: str) -> str:
        """Send a user message. Returns its id."""
        line_id = str(uuid.uuid4())
        self._send({"type": "user", "uuid": line_id, "message": {"role": "user", "content": text}})
        return line_id

    def refuse(self, request_id: str) -> None:
        """Say no to a request for a permission. The command that needs it waits until there is an answer."""
        verdict = {"behavior": "deny", "message": "Nobody is there to allow this."}
        response = {"subtype": "success", "request_id": request_id, "response": verdict}
        if not self._closed:
            self._send({"type": "control_response", "response": response})

    def _send(self, line: dict[str, Any]) -> None:
        self.process.send(json.dumps(line, ensure_ascii=False).encode(errors="replace") + b"\n")

    def send_waiting(self) -> None:
        if self._closed:
            return
        for message in self.source.waiting():
            if message not in self._taken and message not in self.queued.values():
                self.queued[self.say(messages.prompt([message]))] = message

    def printed_back(self, line_id: str) -> None:
        if line_id in self.queued:
            self._taken.append(self.queued.pop(line_id))

    def model_answered(self) -> None:
        self.source.mark_given(self._taken)

    def close(self) -> None:
        """Claude exits once it has worked through what is queued."""
        self._closed = True
        self.process.close_input()
