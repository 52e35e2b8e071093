"""Asking a host for a turn: how it is started, and what its ending means."""

import json
import os
import re
import shlex
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from loopx import shell
from loopx.errors import Refused
from loopx.git import neutral_env
from loopx.model import times
from loopx.model.values import clip
from loopx.process import GRACE_SECONDS, Lines, Process, Tail
from loopx.turns import answers
from loopx.turns.answers import Answer
from loopx.turns.host_log import HostLog
from loopx.turns.options import Hosting

ERROR_BYTES = 2_000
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


class Ending(NamedTuple):
    how: str  # exited, timed_out, over_cap or interrupted
    exit_code: int
    stderr: str  # its end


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

    def ask(
        self,
        request: Mapping[str, Any],
        redact: Callable[[str], str],
        lock_fd: int,
        stop: threading.Event | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Answer:
        """Run the host through one turn. Whatever goes wrong with it is an answer too.

        `lock_fd` stays locked until the host is gone, so that a repeat after a crash never runs beside it.
        Setting `stop` interrupts the turn, as Ctrl-C does. `env` holds extra variables.
        """
        sent = request["turn_envelope"]
        variables = {
            **neutral_env(),
            **(env or {}),
            "LOOPX_TURN": request["turn_id"],
            "LOOPX_AGENT_ID": sent["agent_id"],
            "LOOPX_GOAL_ID": sent["goal_id"],
            "PWD": self.folder,
        }
        try:
            with (
                HostLog(self.log_path) as log,
                Process(self.argv(request), self.folder, variables, talk=True, locks=[lock_fd]) as host,
            ):
                host.send(self.stdin(request).encode(errors="replace"))
                host.close_input()
                ended = self._follow(host, log, sent["cap_usd"], stop)
        except (FileNotFoundError, PermissionError):
            return Answer(fault=FAULTS["host_missing"], excuse="host_missing", cost_usd=0.0)
        return self._answer(ended, redact)

    def _follow(self, host: Process, log: HostLog, cap_usd: float, stop: threading.Event | None) -> Ending:
        """Read the host's output until it is gone. A host that passes its cap with no result is ended."""
        errors = Tail(ERROR_BYTES)
        over_cap = False

        def on_line(line: bytes) -> None:
            nonlocal over_cap
            self.take(line)
            if (self.cost or 0) > cap_usd and answers.find(self.reply) is None:
                over_cap = True
                host.end()

        lines = Lines(on_line)

        def on_stdout(data: bytes) -> None:
            log.add(data)
            lines.add(data)

        def on_stderr(data: bytes) -> None:
            log.add(data)
            errors.add(data)

        seconds = times.span(self.options.timeout).total_seconds()
        try:
            # A host that handles SIGTERM gets time to save its session and report its cost.
            ended = host.wait(seconds, on_stdout, on_stderr, stop, stop_grace=GRACE_SECONDS)
        except KeyboardInterrupt:
            host.end()
            ended = host.wait(seconds, on_stdout, on_stderr)
        how: str = ended.how
        if ended.how == "stopped":
            how = "over_cap" if over_cap else "interrupted"
        lines.finish()
        stderr = errors.data.decode(errors="replace")
        if errors.dropped:  # the scanner would not know half of a secret
            stderr = stderr.partition("\n")[2]
        return Ending(how, ended.exit_code, stderr)

    def _answer(self, ended: Ending, redact: Callable[[str], str]) -> Answer:
        said = answers.find(self.reply)
        answer = answers.read(said, redact) if said else Answer()
        if self.options.host:  # the host's meter, and never the model's word
            answer = replace(answer, cost_usd=self.cost, tokens=self.tokens)
        excuse = None
        if ended.how == "interrupted":
            excuse = "interrupted"
        elif ended.how == "timed_out":
            fault = f"The host was stopped after {self.options.timeout}."
        elif ended.how == "over_cap":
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
