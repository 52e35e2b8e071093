"""Pi."""

from typing import Any

from loopx.turns.hosts.assignment import HostChoice
from loopx.turns.hosts.events import Said
from loopx.turns.hosts.failures import Failure
from loopx.turns.hosts.preset import Preset, activity, without_sandbox
from loopx.turns.hosts.prices import Tokens


class Pi(Preset):
    @classmethod
    def require(cls, choice: HostChoice, checkout: str) -> list[str]:
        return [*super().require(choice, checkout), without_sandbox("Pi")]

    def argv(self) -> list[str]:
        argv = ["pi", "--mode", "json"]
        if self.choice.model:
            argv += ["--model", self.choice.model]
        if self.assignment.session_id:
            argv += ["--session-id", self.assignment.session_id]
        return [*argv, *self.choice.args]

    def read_event(self, event: Any) -> None:
        if event["type"] == "session":
            self.session_id = event["id"]
        elif event["type"] == "tool_execution_start":
            self.reply = ""
            self.emit(activity(event["toolName"], event["args"]))
        elif event["type"] == "tool_execution_end":
            self.running_a_tool = False
        elif event["type"] == "message_end" and event["message"]["role"] == "assistant":
            self._read_message(event["message"])
        elif event["type"] == "compaction_end":
            self._count(self.choice.model or "", event["result"]["usage"])
        elif event["type"] == "agent_settled":
            self.finish()

    def _read_message(self, message: Any) -> None:
        self.reply = "\n".join(part["text"] for part in message["content"] if part["type"] == "text")
        if self.reply.strip():
            self.emit(Said(self.reply))
        self.failure = None
        if message["stopReason"] == "error":  # Pi exits 0 all the same
            self.failure = Failure(message.get("errorMessage") or "error", from_provider=True)
        elif message["stopReason"] == "aborted":
            self.failure = Failure(message.get("errorMessage") or "aborted")
        self._count(f"{message['provider']}/{message['model']}", message["usage"])

    def _count(self, model: str, usage: Any) -> None:
        tokens = Tokens(usage["input"], usage["output"], usage["cacheRead"], usage["cacheWrite"])
        self.count(model, tokens, usage["cost"]["total"])
