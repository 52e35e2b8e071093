"""Claude Code."""

import json
import re
from typing import Any

from loopx.turns import answers
from loopx.turns.hosts.failures import Failure
from loopx.turns.hosts.preset import Preset
from loopx.turns.hosts.prices import Tokens


class Claude(Preset):
    def argv(self) -> list[str]:
        request = self.assignment.request
        argv = ["claude", "-p", "--output-format", "stream-json", "--verbose"]
        argv += ["--json-schema", json.dumps(answers.SCHEMA)]
        if self.assignment.cap_usd:
            argv += ["--max-budget-usd", str(self.assignment.cap_usd)]
        boundary = request["details"].get("boundary", request["turn_envelope"]["boundary"])
        for validator in boundary.get("validators", ()):
            if re.fullmatch(r"[\w ./:=@+-]+", validator):
                argv += ["--allowedTools", f"Bash({validator})"]
        return [*argv, "--permission-mode", "acceptEdits", *self.choice.args]

    def read_event(self, event: Any) -> None:
        if event["type"] != "result":
            return
        self.finish()
        if event.get("structured_output"):
            self.reply = json.dumps(event["structured_output"])
        elif not answers.find(self.reply):
            self.reply = str(event.get("result"))
        if event.get("is_error"):
            self.failure = Failure(str(event.get("result")), status=event.get("api_error_status"))
        usage = event.get("usage") or {}
        tokens = Tokens(sum(count for name, count in usage.items() if name.endswith("_tokens")))
        self.meter.replace_all([("", tokens, event.get("total_cost_usd"))])
