"""What all hosts share: running one, watching it, and what its ending means."""

import os
import re
import threading
import time
from collections.abc import Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Literal, NamedTuple

from loopx import shell
from loopx.errors import Refused
from loopx.git import neutral_env
from loopx.model.values import clip
from loopx.process import Lines, Process, Tail
from loopx.turns import answers
from loopx.turns.answers import Answer
from loopx.turns.hosts import failures
from loopx.turns.hosts.assignment import Assignment, HostChoice
from loopx.turns.hosts.events import Denied, Event, EventLog, Ran, Spent
from loopx.turns.hosts.failures import FAULTS, Failure
from loopx.turns.hosts.log import HostLog
from loopx.turns.hosts.meter import Meter
from loopx.turns.hosts.prices import Tokens

ERROR_BYTES = 2_000
MOST_DENIED = 20
WATCH_SECONDS = 0.1
QUERY_SECONDS = 30

# Why LoopX ended a host.
Reason = Literal["interrupted", "timed_out", "over_cap", "silent", "lingered"]


class Ending(NamedTuple):
    reason: Reason | None  # None if the host exited by itself
    exit_code: int
    stderr: str  # its end
    seconds: float


class Host:
    """One turn of a host.

    A subclass gives `argv`, `begin` and `take`. From the host's output it sets `reply`, `failure`,
    `session_id` and `reset_at`, and calls `emit`, `count` and `finish`. `take`, `poll` and `cancel` are
    never called at the same time.
    """

    # How long it may stay once it has given its result.
    linger_seconds = 3.0
    # Whether it prints as it works, so that silence means a stall.
    streams = True
    # Whether it may make any number of requests before it next reports what it has used.
    usage_lags = False

    def __init__(self, choice: HostChoice, assignment: Assignment) -> None:
        self.choice = choice
        self.assignment = assignment
        self.meter = Meter(assignment.prices, free=assignment.cap_usd == 0)
        self.reply = ""  # the text that holds its result
        self.failure: Failure | None = None
        self.session_id: str | None = None
        self.reset_at: str | None = None
        self.finished_at: float | None = None
        self.usage_is_complete = False  # it has reported all that it used so far
        self.result_stands = False  # however it then exits
        self.stopped_itself_at_cap = False
        self.denied: list[str] = []
        self._subagents: set[str] = set()  # those that are running
        self._events = EventLog(assignment.log_path, assignment.redact)
        self.running_a_tool = False  # `emit` sets it, and a subclass clears it when the tool ends
        self._heard_at = time.monotonic()
        self._reason: Reason | None = None
        self._interrupted = False
        self._lock = threading.RLock()

    # What a subclass gives.

    @classmethod
    def require(cls, choice: HostChoice, checkout: str) -> list[str]:
        """Raise what would waste a run. Returns warnings."""
        program = missing(choice.name or str(choice.command), checkout)
        if program and not os.path.isfile(program):
            message = f"The host `{program}` was not found."
            raise Refused("host_missing", message, "Install it, or put it on PATH.")
        return []

    def argv(self) -> list[str]:
        raise NotImplementedError

    def variables(self) -> dict[str, str]:
        """The host's whole environment."""
        request = self.assignment.request
        return {
            **neutral_env(),
            **self.assignment.env,
            "LOOPX_TURN": request["turn_id"],
            "LOOPX_AGENT_ID": request["turn_envelope"]["agent_id"],
            "LOOPX_GOAL_ID": request["turn_envelope"]["goal_id"],
            "PWD": self.assignment.folder,
        }

    def begin(self, process: Process) -> None:
        """Send the host its input."""
        raise NotImplementedError

    def take(self, line: bytes) -> None:
        """Read one line of the host's stdout."""
        raise NotImplementedError

    def poll(self) -> None:
        """Look at what the host does not print. Called often while it runs, and once after."""

    def cancel(self, process: Process) -> None:
        """End the host before its time. SIGTERM lets it save its session and report its cost."""
        process.end()

    # What a subclass calls.

    def emit(self, event: Event) -> None:
        with self._lock:
            event = self._events.add(event)
            if not isinstance(event, Spent):
                self.running_a_tool = isinstance(event, Ran)
            if isinstance(event, Denied) and event.text and len(self.denied) < MOST_DENIED:
                self.denied.append(clip(event.text))
            if self.assignment.on_event:
                self.assignment.on_event(event)

    def count(self, model: str, tokens: Tokens, cost_usd: float | None = None, key: Hashable = None) -> None:
        """Count one request to a model; see `Meter.add`."""
        self.meter.add(model, tokens, cost_usd, key)
        self.usage_is_complete = False
        self.emit(self.running_total())

    def subagent_started(self, name: str) -> None:
        if name not in self._subagents:
            self._subagents.add(name)
            self.emit(self.running_total())

    def subagent_ended(self, name: str) -> None:
        self._subagents.discard(name)

    def running_total(self) -> Spent:
        """The agent and each of its subagents may have a request in flight."""
        return replace(self.meter.total(in_flight=1 + len(self._subagents)), lags=self.usage_lags)

    def finish(self) -> None:
        """The host has given its result, and has only to exit."""
        self.usage_is_complete = True
        if self.finished_at is None:
            self.finished_at = time.monotonic()

    def has_replied(self) -> bool:
        return answers.find(self.reply) is not None

    # The turn.

    def ask(self) -> Answer:
        assignment = self.assignment
        locks = []
        if assignment.lock_fd is not None:
            locks.append(assignment.lock_fd)
        try:
            with (
                HostLog(assignment.log_path) as log,
                Process(self.argv(), assignment.folder, self.variables(), talk=True, locks=locks) as process,
            ):
                self.begin(process)
                ending = self._follow_in_a_thread(process, log)
        except (FileNotFoundError, PermissionError):
            return Answer(fault=FAULTS["host_missing"], excuse="host_missing", cost_usd=0.0)
        answer = self.with_cost(self._outcome(ending), ending)
        return replace(answer, session_id=self.session_id, denied=list(dict.fromkeys(self.denied)))

    def could_not_resume(self, answer: Answer) -> bool:
        """Whether it gave up before it opened the session that it was given, which may be gone."""
        gave_up = answer.kind == "host_failure" and not answer.excuse and self._reason is None
        return gave_up and self.session_id is None and not answer.tokens

    def _follow_in_a_thread(self, process: Process, log: HostLog) -> Ending:
        """Ctrl-C is raised in the main thread, where it could lose a line that reports a cost."""
        with ThreadPoolExecutor(1) as pool:
            following = pool.submit(self._follow, process, log)
            while True:
                try:
                    return following.result()
                except KeyboardInterrupt:
                    self._interrupted = True

    def _follow(self, process: Process, log: HostLog) -> Ending:
        """Read the host's output until it is gone."""
        errors = Tail(ERROR_BYTES)
        lines = Lines(self.take)

        def on_stdout(data: bytes) -> None:
            log.add(data)
            with self._lock:
                lines.add(data)
                if not self.failure:  # retrying for ever is a stall too
                    self._heard_at = time.monotonic()
                self._end_if_due(process)

        def on_stderr(data: bytes) -> None:
            log.add(data)
            errors.add(data)

        gone = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(process, gone), daemon=True)
        watcher.start()
        seconds = self.assignment.timeout_seconds
        try:
            ended = process.wait(seconds, on_stdout, on_stderr)
        finally:
            gone.set()
            watcher.join()
        lines.finish()
        self.poll()
        stderr = errors.data.decode(errors="replace")
        if errors.dropped:  # the scanner would not know half of a secret
            stderr = stderr.partition("\n")[2]
        reason = self._reason
        if reason is None and self._interrupted:
            reason = "interrupted"
        if reason is None and ended.how == "timed_out":
            reason = "timed_out"
        if self.stopped_itself_at_cap:
            reason = "over_cap"
        elif reason not in (None, "interrupted") and self.finished_at is not None and self.has_replied():
            reason = "lingered"
        return Ending(reason, ended.exit_code, stderr, ended.seconds)

    def _watch(self, process: Process, gone: threading.Event) -> None:
        while not gone.wait(WATCH_SECONDS):
            with self._lock:
                self.poll()
                self._events.touch()
                self._end_if_due(process)

    def _end_if_due(self, process: Process) -> None:
        assignment = self.assignment
        now = time.monotonic()
        if self._interrupted or assignment.stop.is_set():
            self._end(process, "interrupted")
        elif self.finished_at is not None and now - self.finished_at > self.linger_seconds:
            self._end(process, "lingered")
        elif self.is_over_cap() and not self.has_replied():
            self._end(process, "over_cap")
        elif self.streams and now - self._heard_at > assignment.silence_seconds:
            self._end(process, "silent")

    def is_over_cap(self) -> bool:
        return self.meter.total().cost_usd > self.assignment.cap_usd

    def _end(self, process: Process, reason: Reason) -> None:
        with self._lock:
            if self._reason is None:
                self._reason = reason
                self.cancel(process)

    def _outcome(self, ending: Ending) -> Answer:
        """The host's result, or why there is none to go by."""
        said = answers.find(self.reply)
        answer = Answer()
        if said:
            answer = answers.read(said, self.assignment.redact)
        exit_code = ending.exit_code
        if ending.reason or self.result_stands:
            exit_code = 0
        host_error = None
        if ending.reason == "interrupted":
            return self._failed(answer, FAULTS["interrupted"], "interrupted", ending)
        if ending.reason == "over_cap":
            return self._failed(answer, "The host was stopped at the turn's cap.", None, ending)
        if self.failure:
            host_error = failures.host_error(self.failure)
        if ending.reason == "timed_out":
            fault = f"The host was stopped after {_duration(self.assignment.timeout_seconds)}."
        elif ending.reason == "silent":
            fault = f"The host was stopped after {_duration(self.assignment.silence_seconds)} of silence."
            if not host_error and not self.running_a_tool:
                return self._failed(answer, fault, "outage", ending)
        elif exit_code or self.failure or answer.kind == "host_failure":
            if exit_code in shell.CANNOT_START and not self.reply:
                host_error = "host_missing"
            elif not self.failure:
                host_error = failures.host_error(failures.from_output(self.complaint(answer, ending)))
            if exit_code:
                fault = f"The host exited with {exit_code}."
            elif said or self.failure:
                fault = answer.fault or "The host reported an error."
            else:
                fault = "The host did not end with a JSON object that has result_kind."
        else:
            return answer
        if host_error:
            fault = FAULTS[host_error]
        return self._failed(answer, fault, host_error, ending)

    def complaint(self, answer: Answer, ending: Ending) -> str:
        """Where to look for the cause when a host fails and reports no error."""
        return f"{answer.summary}\n{ending.stderr}"

    def _failed(self, answer: Answer, fault: str, host_error: str | None, ending: Ending) -> Answer:
        told = ending.stderr
        if self.failure:
            told = self.failure.text
        told = clip(self.assignment.redact(told).strip(), ERROR_BYTES)
        answer = replace(answer, kind="host_failure", fault=fault, excuse=host_error, stderr=told)
        if host_error == "rate_limit":
            answer.reset_at = self.reset_at
        # Running out of time or money is the todo's own affair, however many todos do it.
        if host_error != "interrupted" and (host_error or (told and ending.reason in (None, "lingered"))):
            answer.error_signature = failures.signature(fault, told)
        return answer

    def with_cost(self, answer: Answer, ending: Ending) -> Answer:
        """The cost is by the host's meter, and never the model's word. None means that it is unknown."""
        turned_away = answer.excuse not in (None, "interrupted") and ending.reason != "silent"
        ended_in_order = ending.reason in (None, "lingered") or self.stopped_itself_at_cap
        reported_all = turned_away or (self.usage_is_complete and ended_in_order)
        spent = self.meter.total()
        if not reported_all:
            spent = self.running_total().cut_off()
        # A provider may report no usage at all, and a host may be ended before its first report.
        if not (spent.tokens or spent.cost_usd or self.meter.free or turned_away):
            return replace(answer, cost_usd=None, tokens=0)
        self.emit(spent)
        return replace(answer, cost_usd=spent.cost_usd, tokens=spent.tokens, cost_estimated=spent.estimated)


def _duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("m", 60)):
        if seconds % size == 0:
            return f"{seconds / size:g}{unit}"
    return f"{seconds:g}s"


class Reply(NamedTuple):
    exit_code: int | None  # None if the program could not be started
    output: str


def query(argv: list[str], cwd: str, env: Mapping[str, str] | None = None) -> Reply:
    """Run a short command, such as a host's check of its login, and read its stdout."""
    output = bytearray()
    try:
        with Process(argv, cwd, env or neutral_env()) as process:
            ended = process.wait(QUERY_SECONDS, output.extend)
    except OSError:
        return Reply(None, "")
    return Reply(ended.exit_code, output.decode(errors="replace"))


def missing(command: str, checkout: str) -> str | None:
    """The program of a command, if it is plainly not there. Only the first word can be checked."""
    first = re.match(r"[\w./+-]+(?=\s|$)", command)
    if first and shell.run(f"command -v {first[0]}", checkout, 10).exit_code != 0:
        return first[0]
    return None
