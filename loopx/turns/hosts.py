"""The hosts: how each is started, and how its output is read. Each keeps its own permission checks."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from loopx import local
from loopx.errors import Refused
from loopx.git import neutral_env
from loopx.model import times
from loopx.model.values import clip
from loopx.turns import answers, process
from loopx.turns.answers import Answer
from loopx.turns.options import Hosting

# The files that a shell line runs: a program by its path, or the script given to an interpreter.
SCRIPTS = (
    re.compile(r"(?P<lead>\b(sh|bash|python[\d.]*|node|uv run) +(-[A-Zeux]+ +)*)(?P<path>[\w./-]+)"),
    re.compile(r"(?P<lead>^|[;&|]\s*)(?P<path>[\w.-]+/[\w./-]+)"),
)
# Looked for only in the error of a host that failed.
EXCUSES = {
    "rate_limit": r"rate[ _-]?limit(?!er|ing|\.\w)|too many requests|usage[ _]limit"
    r"|hit your \w* ?limit|overloaded"
    r"|insufficient_quota|exceeded your .{0,20}quota|credit balance|(^|status\D{0,9}|HTTP |Error:? )[45]29\b",
    "login": r"unauthori[sz]ed|authentication[ _](error|failed)|not logged in|(log|sign) ?in again|/login\b"
    r"|(invalid|incorrect|no|missing)[ _](x-)?api[ _-]key"
    r"|(token|login|session|credentials?) (has |is )?expired|(^|status\D{0,9}|HTTP |Error:? )401\b",
}
FAULTS = {
    "rate_limit": "The host is rate-limited.",
    "login": "The host is not logged in.",
    "host_missing": "The host could not be started.",
    "interrupted": "The turn was interrupted.",
}


class Host:
    """Any command: it reads the request on stdin, and its last line is its result."""

    def __init__(self, options: Hosting, folder: str, log_path: str) -> None:
        self.options = options
        self.folder = folder
        self.log_path = log_path
        self.reply = ""
        self.error = ""
        self.cost: float | None = None
        self.tokens = 0

    def argv(self, request: Mapping[str, Any]) -> list[str]:
        """A script that the worktree lacks, as it is not committed, is the one in the user's folder."""

        def anchored(found: re.Match[str]) -> str:
            path = os.path.abspath(found["path"])
            only_here = os.path.isfile(path) and not os.path.exists(os.path.join(self.folder, found["path"]))
            return found["lead"] + shlex.quote(path) if only_here else found[0]

        command = str(self.options.host_command)
        for script in SCRIPTS:
            command = script.sub(anchored, command)
        return ["sh", "-c", command]

    def stdin(self, request: Mapping[str, Any]) -> str:
        return json.dumps(request, ensure_ascii=False) + "\n"

    def take(self, line: bytes) -> None:
        self.reply = line.decode(errors="replace") if line.strip() else self.reply

    def ask(self, request: Mapping[str, Any], redact: Callable[[str], str], lock_fd: int) -> Answer:
        """Run the host through one turn. Whatever goes wrong with it is an answer too."""
        sent = request["turn_envelope"]
        identity = {"LOOPX_TURN": request["turn_id"], "LOOPX_AGENT_ID": sent["agent_id"]}

        def on_line(line: bytes) -> bool:
            self.take(line)
            return (self.cost or 0) <= sent["cap_usd"] or answers.find(self.reply) is not None

        try:
            ended = process.run(
                self.argv(request),
                cwd=self.folder,
                env={**neutral_env(), **identity, "LOOPX_GOAL_ID": sent["goal_id"], "PWD": self.folder},
                stdin=self.stdin(request).encode(errors="replace"),
                seconds=times.span(self.options.timeout).total_seconds(),
                log_path=self.log_path,
                on_line=on_line,
                lock_fd=lock_fd,
            )
        except (FileNotFoundError, PermissionError):
            return Answer(fault=FAULTS["host_missing"], excuse="host_missing", cost_usd=0.0)
        return self._answer(ended, redact)

    def _answer(self, ended: process.Ended, redact: Callable[[str], str]) -> Answer:
        said = answers.find(self.reply)
        answer = answers.read(said, redact) if said else Answer()
        if self.options.host:  # the host's meter, and never the model's word
            answer = replace(answer, cost_usd=self.cost, tokens=self.tokens)
        excuse = None
        if ended.how == "interrupted":
            excuse = "interrupted"
        elif ended.how == "timed_out":
            fault = f"The host was stopped after {self.options.timeout}."
        elif ended.how == "stopped":
            fault = "The host was stopped at the turn's cap."
        elif ended.exit_code or self.error or answer.kind == "host_failure":
            last = "" if said or self.options.host else self.reply
            error = self.error or f"{answer.summary}\n{last}\n{ended.stderr}"
            excuse = next(
                (name for name, words in EXCUSES.items() if re.search(words, error, re.I | re.M)), None
            )
            excuse = "host_missing" if ended.exit_code in (126, 127) and not self.reply else excuse
            if ended.exit_code:
                fault = f"The host exited with {ended.exit_code}."
            elif said or self.error:
                fault = answer.fault or "The host reported an error."
            else:
                fault = "The host did not end with a JSON object that has result_kind."
        else:
            return answer
        told, fault = redact(self.error or ended.stderr).strip(), FAULTS[excuse] if excuse else fault
        return replace(answer, kind="host_failure", excuse=excuse, fault=fault, stderr=clip(told, 2_000))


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


def make(options: Hosting, folder: str, log_path: str) -> Host:
    return PRESETS.get(options.host, Host)(options, folder, log_path)


def require(options: Hosting, folder: str) -> None:
    """Refuse a host that is plainly not there. Only a command's first word can be checked."""
    if options.host:
        program, found = str(options.host), bool(shutil.which(options.host))
    else:
        from loopx import shell

        if not (first := re.match(r"[\w./+-]+(?=\s|$)", str(options.host_command))):
            return
        program, found = (
            first[0],
            os.path.isfile(first[0]) or shell.run(f"command -v {first[0]}", folder, 10).exit_code == 0,
        )
    if not found:
        raise Refused(
            "host_missing", f"The host `{program}` was not found.", "Install it, or put it on PATH."
        )
