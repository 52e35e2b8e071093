"""Codex. It prints usage only at the end, and errors only as words, so its session files are read too."""

import json
import os
import re
import shlex
import sys
import time
import tomllib
from contextlib import suppress
from datetime import datetime, timedelta
from glob import escape, glob
from typing import Any

from loopx import local
from loopx.errors import Refused
from loopx.git import read_text
from loopx.model import times
from loopx.turns import answers
from loopx.turns.answers import Answer
from loopx.turns.hosts import sandbox
from loopx.turns.hosts.assignment import Assignment, HostChoice
from loopx.turns.hosts.base import query
from loopx.turns.hosts.events import Denied, Edited, Ran, Said
from loopx.turns.hosts.failures import Failure
from loopx.turns.hosts.preset import UNKNOWN_SHAPE, Preset
from loopx.turns.hosts.prices import Tokens
from loopx.turns.hosts.records import Records

# By `codex_error_info`.
HOST_ERRORS = {
    "usage_limit_exceeded": "rate_limit",
    "server_overloaded": "rate_limit",
    "unauthorized": "login",
    "internal_server_error": "outage",
}
NOT_THE_PROVIDERS = ("context_window_exceeded", "bad_request", "sandbox_error", "other")
# Arguments that may choose a provider which needs no login.
PROVIDER_ARGS = ("--oss", "-p", "--profile", "-c", "--config")
# "Try again at 3:05 PM.", or on a later day "Try again at Jan 5th, 2027 3:05 PM.", in local time.
RETRY_TIME = re.compile(r"try again at (?:(\w{3} \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)", re.I)


class Codex(Preset):
    result_form = "Your last message is your result, in the JSON schema that you were given."

    def __init__(self, choice: HostChoice, assignment: Assignment) -> None:
        super().__init__(choice, assignment)
        self.has_proxy = _has_proxy(assignment.folder)
        self.scratch = sandbox.Scratch(assignment)
        self.sessions = os.path.join(_home(), "sessions")
        self.days = {time.strftime("%Y/%m/%d")}
        # Of this session and its subagents; None for a file that is known to be another's.
        self.files: dict[str, Records | None] = {}
        self.commands: dict[str, str] = {}
        self.recorded_failure: Failure | None = None
        self.has_only_totals = False

    @classmethod
    def require(cls, choice: HostChoice, checkout: str) -> list[str]:
        warnings = super().require(choice, checkout)
        if _needs_login(choice) and query(["codex", "login", "status"], checkout).exit_code == 1:
            raise Refused("host_logged_out", "Codex is not logged in.", "Run `codex login`.")
        if sys.platform == "linux" and query(["codex", "sandbox", "true"], checkout).exit_code != 0:
            warnings.append(
                "Codex's sandbox cannot start: update Codex, install bubblewrap, and allow it to create "
                "namespaces. Until then its agent can run no command."
            )
        if not _has_proxy(checkout):
            warnings.append(
                "This Codex cannot allow loopback or single domains alone: update it. Until then its agent "
                "has the whole network or none."
            )
        return warnings

    def ask(self) -> Answer:
        self.files = dict.fromkeys(self._recent_files())
        if self.assignment.session_id:
            pattern = f"{escape(self.sessions)}/*/*/*/*-{escape(self.assignment.session_id)}.jsonl"
            for path in glob(pattern):
                self.files[path] = Records(path, from_end=True)
        try:
            return super().ask()
        finally:
            self.scratch.remove_temporary()

    def argv(self) -> list[str]:
        schema = os.path.join(self.scratch.temporary, "result.schema")
        local.write(schema, json.dumps(answers.schema("review" in self.assignment.request)))
        argv = ["codex", "exec", "--json", "--sandbox", "workspace-write", "--output-schema", schema]
        for name, value in self._settings().items():
            argv += ["-c", f"{name}={value}"]
        if self.choice.model:
            argv.append(f"--model={self.choice.model}")
        argv += self.choice.args
        if self.assignment.session_id:
            argv += ["resume", self.assignment.session_id]
        return [*argv, "-"]

    def _settings(self) -> dict[str, str]:
        """The values are TOML."""
        writable = self.scratch.folders
        if not self.assignment.in_place:  # the user's own .git stays read-only
            writable.append(os.path.join(self.assignment.folder, ".git"))
        settings = {
            "approval_policy": '"never"',  # nobody is there to let a command out of the sandbox
            "allow_login_shell": "false",  # it would replace the PATH that leads to the clone's tools
            "sandbox_workspace_write.writable_roots": json.dumps(writable, ensure_ascii=False),
            "sandbox_workspace_write.exclude_slash_tmp": "true",
            "sandbox_workspace_write.network_access": json.dumps(self._is_open() or self.has_proxy),
        }
        if self.has_proxy and not self._is_open():
            # Behind the proxy, a command has a loopback of its own, and reaches only these domains.
            domains = ", ".join(f'{json.dumps(domain)} = "allow"' for domain in self.choice.network)
            settings["features.network_proxy"] = f"{{enabled = true, domains = {{{domains}}}}}"
        if self.assignment.child_model:
            settings["agents.default_subagent_model"] = json.dumps(self.assignment.child_model)
        return settings

    def _is_open(self) -> bool:
        return "*" in self.choice.network

    def variables(self) -> dict[str, str]:
        return {**super().variables(), **self.scratch.variables()}

    def surroundings(self) -> str:
        if self._is_open():
            return sandbox.describe(self.choice.network, loopback=True)
        if self.has_proxy:
            return sandbox.describe(self.choice.network, loopback=sys.platform == "linux")
        return sandbox.describe((), loopback=False)

    def read_event(self, event: Any) -> None:
        if event["type"] == "thread.started":
            self.session_id = event["thread_id"]
        elif event["type"] in ("item.started", "item.completed"):
            self._read_item(event["item"], started=event["type"] == "item.started")
        elif event["type"] == "error":  # it may yet recover
            self.failure = Failure(event["message"], from_provider=True)
        elif event["type"] == "turn.failed":
            self.failure = Failure(event["error"]["message"], from_provider=True)
            self.poll()
            self.reset_at = self.reset_at or _reset_in_words(event["error"]["message"])
            self.finish()
        elif event["type"] == "turn.completed":
            self.failure = None
            self.poll()
            if not self.meter.charges:  # it keeps no session file
                self.count(self.choice.model or _config().get("model", ""), _tokens(event["usage"]))
                self.has_only_totals = True
            self.finish()

    def _read_item(self, item: Any, started: bool) -> None:
        if item["type"] == "error":
            return
        self.failure = None
        self.running_a_tool = False
        if item["type"] == "agent_message" and not started:
            self.reply = item["text"]
            result = answers.find(self.reply) or {}
            self.emit(Said(str(result.get("summary", self.reply))))
        elif item["type"] == "command_execution" and started:
            self.emit(Ran(_without_shell(item["command"])))
        elif item["type"] == "file_change" and item["status"] == "completed":
            for change in item["changes"]:
                self.emit(Edited(change["path"]))
        elif item["type"] in ("mcp_tool_call", "collab_tool_call") and started:
            self.emit(Ran(item["tool"]))

    def poll(self) -> None:
        if not self.session_id or self.has_only_totals:
            return
        for path in self._recent_files():
            if path not in self.files:
                self._adopt(path)
        for path, records in self.files.items():
            if records is None:
                continue
            for record in records.new():
                with suppress(*UNKNOWN_SHAPE):
                    self._read_record(record, path)
        if self.failure and self.recorded_failure:
            self.failure = self.recorded_failure

    def _recent_files(self) -> list[str]:
        self.days.add(time.strftime("%Y/%m/%d"))
        return [path for day in self.days for path in glob(f"{escape(self.sessions)}/{day}/*.jsonl")]

    def _adopt(self, path: str) -> None:
        """Follow a new file if its first record, once that is written, names this session."""
        first = next(Records(path).new(), None)
        if first is None:
            return
        self.files[path] = None
        with suppress(*UNKNOWN_SHAPE):
            if self.session_id in (first["payload"].get("session_id"), first["payload"].get("id")):
                self.files[path] = Records(path)

    def _read_record(self, record: Any, path: str) -> None:
        is_main = path.endswith(f"{self.session_id}.jsonl")
        payload = record["payload"]
        kind = payload.get("type", record["type"])
        if kind == "token_usage_record":
            self.count(payload["model"], _tokens(payload["usage"]), key=payload["response_id"])
        elif kind == "token_count":
            self._read_limits(payload["rate_limits"])
        elif kind == "function_call_output":
            # It prints no event for a command that its sandbox refused.
            output = str(payload["output"])
            if sandbox.REFUSAL.search(output) and "Process exited with code 0" not in output:
                self.emit(Denied(self.commands[payload["call_id"]]))
        elif kind in ("function_call", "custom_tool_call"):
            if is_main:
                self.reply = ""  # under a schema, even a remark on the way looks like a result
            self.commands[payload["call_id"]] = json.loads(payload["arguments"])["cmd"]
        elif kind == "message" and is_main and payload["role"] == "assistant":
            self.reply = "".join(part["text"] for part in payload["content"])
        elif kind == "task_started" and not is_main:
            self.subagent_started(path)
        elif kind == "task_complete" and not is_main:
            self.subagent_ended(path)
        elif kind == "task_complete" and payload.get("error"):
            self.recorded_failure = _failure(payload["error"])

    def _read_limits(self, limits: Any) -> None:
        windows = filter(None, (limits["primary"], limits["secondary"]))
        resets = [window["resets_at"] for window in windows if window["used_percent"] >= 100]
        if resets:
            self.reset_at = times.from_seconds(max(resets))


def _failure(error: Any) -> Failure:
    info = error.get("codex_error_info")
    if isinstance(info, dict):  # one key, which names the kind
        (details,) = info.values()
        return Failure(error["message"], from_provider=True, status=details.get("http_status_code"))
    return Failure(error["message"], from_provider=info not in NOT_THE_PROVIDERS, kind=HOST_ERRORS.get(info))


def _reset_in_words(message: str) -> str | None:
    """A reset time that the provider sent in its error, and not in a header, is in no field of Codex's."""
    found = RETRY_TIME.search(message)
    if found is None:
        return None
    day = time.strftime("%b %d, %Y")
    if found[1]:
        day = found[1] + found[2]
    try:
        moment = datetime.strptime(f"{day} {found[3]}", "%b %d, %Y %I:%M %p").astimezone()
    except ValueError:
        return None
    return times.stamp(moment + timedelta(minutes=1))  # its seconds were cut off


def _tokens(usage: Any) -> Tokens:
    read = usage.get("cached_input_tokens", 0)
    written = usage.get("cache_write_input_tokens", 0)
    return Tokens(max(usage["input_tokens"] - read - written, 0), usage["output_tokens"], read, written)


def _without_shell(command: str) -> str:
    """It shows a command as `/bin/bash -c 'make test'`."""
    with suppress(ValueError):
        words = shlex.split(command)
        if len(words) == 3 and words[1] in ("-c", "-lc"):
            return words[2]
    return command


def _home() -> str:
    return os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")


def _config() -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(os.path.join(_home(), "config.toml")) or "")
    except ValueError:
        return {}  # Codex will say what is wrong with it


def _needs_login(choice: HostChoice) -> bool:
    if os.environ.get("CODEX_API_KEY") or any(each.startswith(PROVIDER_ARGS) for each in choice.args):
        return False
    config = _config()
    return config.get("model_provider", "openai") == "openai" and "profile" not in config


def _has_proxy(folder: str) -> bool:
    """A Codex without it would ignore the list of domains, and open the whole network."""
    features = query(["codex", "features", "list"], folder).output
    return re.search(r"^network_proxy\s+(experimental|stable)\b", features, re.M) is not None
