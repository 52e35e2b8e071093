"""OpenCode."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from loopx.model import times
from loopx.turns.hosts.assignment import Assignment, HostChoice
from loopx.turns.hosts.base import query
from loopx.turns.hosts.events import Denied, Said
from loopx.turns.hosts.failures import Failure
from loopx.turns.hosts.preset import UNKNOWN_SHAPE, Preset, activity, describe_call, without_sandbox
from loopx.turns.hosts.prices import Tokens

CONFIG = "OPENCODE_CONFIG_CONTENT"
SUBAGENTS = ("general", "explore")
# How the errors of refused tool calls begin.
REFUSALS = ("The user rejected permission", "The user has specified a rule")


class OpenCode(Preset):
    def __init__(self, choice: HostChoice, assignment: Assignment) -> None:
        super().__init__(choice, assignment)
        self.began_ms = datetime.now(UTC).timestamp() * 1000

    @classmethod
    def require(cls, choice: HostChoice, checkout: str) -> list[str]:
        return [*super().require(choice, checkout), without_sandbox("OpenCode")]

    def argv(self) -> list[str]:
        argv = ["opencode", "run", "--format", "json", "--title", self.assignment.request["turn_id"]]
        if self.choice.model:
            argv.append(f"--model={self.choice.model}")
        if self.assignment.session_id:
            argv.append(f"--session={self.assignment.session_id}")
        return [*argv, *self.choice.args]

    def variables(self) -> dict[str, str]:
        variables = super().variables()
        with suppress(*UNKNOWN_SHAPE):  # the user's own value stays as it is if it is not plain JSON
            config = json.loads(variables.get(CONFIG) or "{}")
            # Otherwise the first refused tool call ends the turn, with no result.
            config.setdefault("experimental", {}).setdefault("continue_loop_on_deny", True)
            if self.assignment.child_model:
                for name in SUBAGENTS:
                    config.setdefault("agent", {}).setdefault(name, {})["model"] = self.assignment.child_model
            variables[CONFIG] = json.dumps(config)
        return variables

    def read_event(self, event: Any) -> None:
        if event["type"] == "step_start":
            self.session_id = event["sessionID"]
            self.reply = ""
            self.finished_at = None
            self.running_a_tool = True  # it may be: a tool call is printed only once it has ended
        elif event["type"] == "text":
            self.reply = event["part"]["text"]
            self.emit(Said(self.reply))
        elif event["type"] == "tool_use":
            self._read_call(event["part"]["tool"], event["part"]["state"])
        elif event["type"] == "step_finish":
            self.running_a_tool = False
            step = event["part"]
            self.count(self.choice.model or "", _tokens(step["tokens"]), step["cost"])
            if step["reason"] == "stop":
                self.settled = True
                if self.has_replied():
                    self.finish()
        elif event["type"] == "error":
            self._read_error(event["error"])

    def _read_call(self, tool: str, state: Any) -> None:
        if state.get("error", "").startswith(REFUSALS):
            self.emit(Denied(describe_call(tool, state["input"])))
            return
        self.emit(activity(tool, state["input"]))
        if tool == "task":
            self._count_subagent(state["metadata"]["sessionId"])

    def _count_subagent(self, session_id: str) -> None:
        """Its steps are not printed, so its session is exported."""
        exported = query(["opencode", "export", session_id], self.assignment.folder, self.variables())
        for message in json.loads(exported.output)["messages"]:
            info = message["info"]
            if info["role"] == "assistant" and info["time"]["created"] >= self.began_ms:
                model = f"{info['providerID']}/{info['modelID']}"
                self.count(model, _tokens(info["tokens"]), info["cost"], key=info["id"])

    def _read_error(self, error: Any) -> None:
        data = error.get("data", {})
        self.failure = Failure(
            str(data.get("message", error)),
            from_provider=error.get("name") == "APIError",
            status=data.get("statusCode"),
            excuse="login" if error.get("name") == "ProviderAuthError" else None,
        )
        wait = timedelta(seconds=float(data["responseHeaders"]["retry-after"]))
        self.reset_at = times.stamp(datetime.now(UTC) + wait)


def _tokens(used: Any) -> Tokens:
    output = used["output"] + used["reasoning"]
    return Tokens(used["input"], output, used["cache"]["read"], used["cache"]["write"])
