"""Asking a host for a turn: how it is started, and what its ending means."""

import json
import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from loopx import shell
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
# A line of a test report is about the project, whatever it mentions.
TEST_REPORT = re.compile(
    r"^.*(\b(FAIL(ED)?|not ok|[Aa]ssert\w*|[Ee]xpected)\b|\btests?[_/]|[._](test|spec)\.).*", re.M
)
FAULTS = {
    "rate_limit": "The host is rate-limited.",
    "login": "The host is not logged in.",
    "host_missing": "The host could not be started.",
    "interrupted": "The turn was interrupted.",
}


class Host:
    """Any command: it reads the request on stdin, and its last line is its result."""

    def __init__(self, options: Hosting, checkout: str, folder: str, log_path: str) -> None:
        self.options = options
        self.checkout = checkout
        self.folder = folder
        self.log_path = log_path
        self.reply = ""
        self.error = ""
        self.cost: float | None = None
        self.tokens = 0

    def argv(self, request: Mapping[str, Any]) -> list[str]:
        """An uncommitted script, which the worktree lacks, is the one in the user's folder or checkout."""

        def anchored(found: re.Match[str]) -> str:
            folders = (self.folder, os.getcwd(), self.checkout)
            own, *users = (os.path.join(each, found["path"]) for each in folders)
            path = not os.path.exists(own) and next(filter(os.path.isfile, users), None)
            return found["lead"] + shlex.quote(path) if path else found[0]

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
            error = self.error or TEST_REPORT.sub("", f"{answer.summary}\n{last}\n{ended.stderr}")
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


def missing(command: str, checkout: str) -> str | None:
    """The program of a command, if it is plainly not there. Only the first word can be checked."""
    if not (first := re.match(r"[\w./+-]+(?=\s|$)", command)):
        return None
    return first[0] if shell.run(f"command -v {first[0]}", checkout, 10).exit_code != 0 else None


def require(options: Hosting, checkout: str) -> None:
    program = missing(options.host or str(options.host_command), checkout)
    if program and not os.path.isfile(program):
        raise Refused(
            "host_missing", f"The host `{program}` was not found.", "Install it, or put it on PATH."
        )
