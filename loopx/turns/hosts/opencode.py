"""OpenCode."""

import json
import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from loopx.model import times
from loopx.turns.answers import Answer
from loopx.turns.hosts.assignment import Assignment, HostChoice
from loopx.turns.hosts.base import Ending, query
from loopx.turns.hosts.events import Denied, Said
from loopx.turns.hosts.failures import Failure
from loopx.turns.hosts.preset import UNKNOWN_SHAPE, Preset, activity, describe_call, without_sandbox
from loopx.turns.hosts.prices import Tokens

CONFIG = "OPENCODE_CONFIG_CONTENT"
SUBAGENTS = ("general", "explore")
# How the errors of refused tool calls begin.
REFUSALS = ("The user rejected permission", "The user has specified a rule")


class OpenCode(Preset):
    usage_lags = True  # it prints nothing of a subagent until that has ended

    def __init__(self, choice: HostChoice, assignment: Assignment) -> None:
        super().__init__(choice, assignment)
        self.began_ms = datetime.now(UTC).timestamp() * 1000
        self.unfinished_steps = 0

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
            self.count(self.choice.model or "", _tokens(step["tokens"]), step["cost"], key=step["messageID"])
            if step["reason"] == "stop":
                self.usage_is_complete = True
                if self.has_replied():
                    self.finish()
        elif event["type"] == "error":
            self._read_error(event["error"])

    def _read_call(self, tool: str, state: Any) -> None:
        if state.get("error", "").startswith(REFUSALS):
            self.emit(Denied(describe_call(tool, state["input"])))
            return
        self.emit(activity(tool, state["input"]))
        if tool == "task":  # a subagent's steps are not printed
            self._count_session(state["metadata"]["sessionId"])

    def with_cost(self, answer: Answer, ending: Ending) -> Answer:
        # A step is printed only once its tool has ended, and that tool may have been a subagent.
        if self.session_id and ending.reason and self.running_a_tool:
            with suppress(*UNKNOWN_SHAPE):
                self._count_session(self.session_id)
            for _ in range(self.unfinished_steps):
                self.meter.add_unreported()
        return super().with_cost(answer, ending)

    def _count_session(self, session_id: str) -> None:
        """Count this turn's messages in a session, and in those of its subagents."""
        for message in self._export(session_id)["messages"]:
            info = message["info"]
            if info["role"] != "assistant" or info["time"]["created"] < self.began_ms:
                continue
            if info["id"] not in self.meter.charges:
                model = f"{info['providerID']}/{info['modelID']}"
                tokens = _tokens(info["tokens"])
                self.count(model, tokens, info["cost"], key=info["id"])
                if not any(tokens):
                    self.unfinished_steps += 1
                for part in message["parts"]:
                    if part.get("tool") == "task":
                        with suppress(*UNKNOWN_SHAPE):
                            self._count_session(part["state"]["metadata"]["sessionId"])

    def _export(self, session_id: str) -> Any:
        # Into a pipe it may write only the start of a long session.
        with tempfile.NamedTemporaryFile(prefix="loopx-") as file:
            argv = ["sh", "-c", 'opencode export "$1" > "$2"', "sh", session_id, file.name]
            query(argv, self.assignment.folder, self.variables())
            return json.load(file)

    def _read_error(self, error: Any) -> None:
        data = error.get("data", {})
        self.failure = Failure(
            str(data.get("message", error)),
            from_provider=error.get("name") == "APIError",
            status=data.get("statusCode"),
            kind="login" if error.get("name") == "ProviderAuthError" else None,
        )
        wait = timedelta(seconds=float(data["responseHeaders"]["retry-after"]))
        self.reset_at = times.stamp(datetime.now(UTC) + wait)


def _tokens(used: Any) -> Tokens:
    output = used["output"] + used["reasoning"]
    return Tokens(used["input"], output, used["cache"]["read"], used["cache"]["write"])
