"""OpenCode."""

from typing import Any

from loopx.turns.hosts.failures import Failure
from loopx.turns.hosts.preset import Preset
from loopx.turns.hosts.prices import Tokens


class OpenCode(Preset):
    def argv(self) -> list[str]:
        title = self.assignment.request["turn_id"]
        return ["opencode", "run", "--format", "json", "--title", title, *self.choice.args]

    def read_event(self, event: Any) -> None:
        if event["type"] == "text":
            self.reply = str(event["part"]["text"])
        elif event["type"] == "step_finish":
            used = event["part"]["tokens"]
            cache = used["cache"]
            tokens = Tokens(used["input"], used["output"] + used["reasoning"], cache["read"], cache["write"])
            self.count(self.choice.model or "", tokens, event["part"]["cost"])
            if event["part"]["reason"] == "stop":
                self.finish()
        elif event["type"] == "error":
            data = event["error"].get("data", {})
            text = str(data.get("message", event["error"]))
            self.failure = Failure(text, from_provider=True, status=data.get("statusCode"))
