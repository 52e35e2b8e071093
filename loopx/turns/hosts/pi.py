"""Pi."""

from typing import Any

from loopx.turns.hosts.failures import Failure
from loopx.turns.hosts.preset import Preset
from loopx.turns.hosts.prices import Tokens


class Pi(Preset):
    def argv(self) -> list[str]:
        return ["pi", "--mode", "json", "--no-session", *self.choice.args]

    def read_event(self, event: Any) -> None:
        if event["type"] == "agent_settled":
            self.finish()
        elif event["type"] == "message_end" and event["message"]["role"] == "assistant":
            message = event["message"]
            self.reply = "\n".join(part["text"] for part in message["content"] if part["type"] == "text")
            self.failure = None
            if message["stopReason"] == "error":  # Pi exits 0 all the same
                self.failure = Failure(message.get("errorMessage") or "error", from_provider=True)
            usage = message["usage"]
            self.count(message.get("model", ""), Tokens(usage["totalTokens"]), usage["cost"]["total"])
