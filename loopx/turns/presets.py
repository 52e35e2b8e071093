"""The coding agents that `--host` names. Each keeps its own permission checks."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from loopx import local
from loopx.turns import answers
from loopx.turns.hosts import Host


class Preset(Host):
    """A coding agent: it reads a prompt on stdin and prints events as JSON lines."""

    def stdin(self, request: Mapping[str, Any]) -> str:
        return answers.prompt(request)

    def take(self, line: bytes) -> None:
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # not an event that we know
            self.event(json.loads(line))

    def event(self, event: Any) -> None:
        raise NotImplementedError

    def meter(self, cost: object, *tokens: object) -> None:
        self.tokens += int(sum(answers.amount(each) or 0 for each in tokens))
        if (known := answers.amount(cost)) is not None:
            self.cost = (self.cost or 0) + known


class Claude(Preset):
    def argv(self, request: Mapping[str, Any]) -> list[str]:
        sent = request["turn_envelope"]
        # It may run the validators, as the driver will. A rule has no way to quote other characters.
        validators = request["details"].get("boundary", sent["boundary"]).get("validators", ())
        rules = [f"Bash({each})" for each in validators if re.fullmatch(r"[\w ./:=@+-]+", each)]
        return [
            *("claude", "-p", "--output-format", "stream-json", "--verbose"),
            *("--json-schema", json.dumps(answers.SCHEMA), "--max-budget-usd", str(sent["cap_usd"])),
            *(("--allowedTools", *rules) if rules else ()),
            *("--permission-mode", "acceptEdits", *self.options.host_args),
        ]

    def event(self, event: Any) -> None:
        if event["type"] == "result":
            self.reply = (
                json.dumps(said) if (said := event.get("structured_output")) else str(event.get("result"))
            )
            if event.get("is_error") or event["subtype"] != "success":
                told = (event.get(key) for key in ("api_error_status", "subtype", "result", "errors"))
                self.error = " ".join(str(each) for each in told if each)
            usage = event.get("usage") or {}
            self.meter(event.get("total_cost_usd"), *(usage[key] for key in usage if key.endswith("_tokens")))


class Codex(Preset):
    def argv(self, request: Mapping[str, Any]) -> list[str]:
        schema = os.path.join(os.path.dirname(self.log_path), "result.schema")
        local.write(schema, json.dumps(answers.SCHEMA))
        flags = ("--json", "--sandbox", "workspace-write", "--output-schema", schema)
        return ["codex", "exec", *flags, *self.options.host_args, "-"]

    def event(self, event: Any) -> None:
        if event["type"] == "item.completed" and event["item"]["type"] == "agent_message":
            self.reply = str(event["item"]["text"])
        elif event["type"] == "turn.completed":
            self.error = ""  # it has recovered from any that came before
            self.meter(None, event["usage"]["input_tokens"], event["usage"]["output_tokens"])
        elif event["type"] in ("turn.failed", "error"):
            self.error = str(event.get("error", event)["message"])


class Pi(Preset):
    def argv(self, request: Mapping[str, Any]) -> list[str]:
        return ["pi", "--mode", "json", "--no-session", *self.options.host_args]

    def event(self, event: Any) -> None:
        if event["type"] == "message_end" and (message := event["message"])["role"] == "assistant":
            self.reply = "\n".join(part["text"] for part in message["content"] if part["type"] == "text")
            failed = message["stopReason"] in ("error", "aborted")  # Pi exits 0 all the same
            self.error = str(message.get("errorMessage") or "error") if failed else ""
            self.meter(message["usage"]["cost"]["total"], message["usage"]["totalTokens"])


class OpenCode(Preset):
    def argv(self, request: Mapping[str, Any]) -> list[str]:
        return ["opencode", "run", "--format", "json", "--title", request["turn_id"], *self.options.host_args]

    def event(self, event: Any) -> None:
        if event["type"] == "text":
            self.reply = str(event["part"]["text"])
        elif event["type"] == "step_finish":
            used = event["part"]["tokens"]
            counts = (used["input"], used["output"], used["reasoning"], *used["cache"].values())
            self.meter(event["part"]["cost"], *counts)
        elif event["type"] == "error":
            data = event["error"].get("data", {})
            self.error = f"{data.get('statusCode', '')} {data.get('message', event['error'])}".strip()


PRESETS: dict[str | None, type[Host]] = {"claude": Claude, "codex": Codex, "pi": Pi, "opencode": OpenCode}
