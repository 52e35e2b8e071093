"""Codex."""

import json
import os
from typing import Any

from loopx import local
from loopx.turns import answers
from loopx.turns.hosts.failures import Failure
from loopx.turns.hosts.preset import Preset
from loopx.turns.hosts.prices import Tokens


class Codex(Preset):
    def argv(self) -> list[str]:
        schema = os.path.join(os.path.dirname(self.assignment.log_path), "result.schema")
        local.write(schema, json.dumps(answers.SCHEMA))
        flags = ["--json", "--sandbox", "workspace-write", "--output-schema", schema]
        return ["codex", "exec", *flags, *self.choice.args, "-"]

    def read_event(self, event: Any) -> None:
        if event["type"] == "item.completed" and event["item"]["type"] == "agent_message":
            self.reply = str(event["item"]["text"])
        elif event["type"] == "turn.completed":
            self.finish()
            usage = event["usage"]
            self.count(self.choice.model or "", Tokens(usage["input_tokens"], usage["output_tokens"]))
        elif event["type"] == "turn.failed":
            self.failure = Failure(event["error"]["message"], from_provider=True)
