"""Claude Code."""

import json
import os
from contextlib import suppress
from glob import escape, glob
from typing import Any

from loopx.errors import Refused
from loopx.model import times
from loopx.process import Process
from loopx.turns import answers
from loopx.turns.answers import Answer
from loopx.turns.hosts import claude_input, claude_sandbox, sandbox
from loopx.turns.hosts.assignment import Assignment, HostChoice
from loopx.turns.hosts.base import query
from loopx.turns.hosts.events import Denied, Said
from loopx.turns.hosts.failures import Failure
from loopx.turns.hosts.meter import Charge
from loopx.turns.hosts.preset import UNKNOWN_SHAPE, Preset, activity, describe_call
from loopx.turns.hosts.prices import Tokens
from loopx.turns.hosts.records import Records

RESULT_TOOL = "StructuredOutput"
SUBAGENT_TOOLS = ("Agent", "Task")
# By the `error` field of a message.
HOST_ERRORS = {"rate_limit": "rate_limit", "billing_error": "rate_limit", "authentication_failed": "login"}


class Claude(Preset):
    result_form = f"When you have finished, call the {RESULT_TOOL} tool with your result."

    def __init__(self, choice: HostChoice, assignment: Assignment) -> None:
        super().__init__(choice, assignment)
        self.sandboxed = claude_sandbox.obstacle() is None
        self.scratch = sandbox.Scratch(assignment)
        # Claude stops itself at the cap, with exact totals, but it knows only its own prices.
        self.stops_itself = bool(assignment.cap_usd) and not assignment.prices
        self.reported: list[Charge] = []  # as of its last result
        self.usage: dict[str, dict[str, Any]] = {}  # of each message
        self.streaming: tuple[str, str] | None = None  # the id and model of the message that is arriving
        self.calls: dict[str, str] = {}
        self.transcripts: dict[str, Records] = {}
        self.input: claude_input.Input

    @classmethod
    def require(cls, choice: HostChoice, checkout: str) -> list[str]:
        warnings = super().require(choice, checkout)
        # Settings on the command line may hold a login that `auth status` does not see.
        if not any(each.startswith("--settings") for each in choice.args) and _is_logged_out(checkout):
            hint = "Run `claude auth login`, or set ANTHROPIC_API_KEY."
            raise Refused("host_logged_out", "Claude Code is not logged in.", hint)
        obstacle = claude_sandbox.obstacle()
        if obstacle:
            warnings.append(
                f"Claude Code's sandbox {obstacle}. Until then its agent can edit files and run the "
                "validators, but no single test, other tool, git write or loopx command."
            )
        return warnings

    def ask(self) -> Answer:
        for path in self._transcript_paths(self.assignment.session_id):
            self.transcripts[path] = Records(path, from_end=True)
        try:
            with claude_sandbox.placeholders_hidden(self.assignment):
                return super().ask()
        finally:
            self.scratch.remove_temporary()

    def argv(self) -> list[str]:
        settings = {"permissions": claude_sandbox.permissions(self.assignment, self.choice)}
        if self.sandboxed:
            settings["sandbox"] = claude_sandbox.settings(self.scratch, self.choice)
        argv = ["claude", "-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"]
        argv += [
            "--json-schema",
            json.dumps(answers.lenient(answers.schema("review" in self.assignment.request))),
        ]
        argv += ["--permission-mode", "acceptEdits", "--settings", json.dumps(settings)]
        argv += ["--add-dir", self.scratch.temporary]
        if self.stops_itself:
            argv.append(f"--max-budget-usd={self.assignment.cap_usd}")
        if self.choice.model:
            argv.append(f"--model={self.choice.model}")
        if self.assignment.session_id:
            argv.append(f"--resume={self.assignment.session_id}")
        # --add-dir takes any number of values, so an option has to follow it.
        return [*argv, *claude_input.FLAGS, *self.choice.args]

    def variables(self) -> dict[str, str]:
        variables = {**super().variables(), **self.scratch.variables()}
        variables["CLAUDE_CODE_TMPDIR"] = self.scratch.temporary
        # A background job would keep Claude alive for ten minutes after its result.
        variables["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"
        if self.assignment.child_model:
            variables["CLAUDE_CODE_SUBAGENT_MODEL"] = self.assignment.child_model
        return variables

    def begin(self, process: Process) -> None:
        self.input = claude_input.Input(process, self.assignment.messages)
        self.input.say(self.prompt())

    def surroundings(self) -> str:
        if not self.sandboxed:
            return (
                "You can read and edit files in the working folder, and run the validators exactly as they "
                "are written. Most other commands will be refused."
            )
        return (
            f"{sandbox.describe(self.choice.network, loopback=True)} A command line that holds a shell "
            "variable or $(...) may be refused: write the values out, or run it from a script in "
            f"{self.scratch.temporary}. Write and edit files with your file tools, not with the shell."
        )

    def is_over_cap(self) -> bool:
        if not self.stops_itself:
            return super().is_over_cap()
        # Step in only if it has plainly failed to stop, by a price that is no guess.
        allowed = self.assignment.cap_usd + self.meter.dearest_usd
        return not self.meter.guessed and self.meter.total().cost_usd > allowed

    def read_event(self, event: Any) -> None:
        if event["type"] == "system":
            self._read_notice(event)
        elif event["type"] == "stream_event":
            self._read_partial(event["event"])
        elif event["type"] == "assistant":
            self._read_message(event)
        elif event["type"] == "user" and event.get("isReplay"):
            self.input.printed_back(event["uuid"])
        elif event["type"] == "user":
            self._read_tool_results(event["message"]["content"])
        elif event["type"] == "control_request" and event["request"]["subtype"] == "can_use_tool":
            self._refuse(event["request_id"], event["request"])
        elif event["type"] == "rate_limit_event" and event["rate_limit_info"]["status"] == "rejected":
            self.reset_at = times.from_seconds(event["rate_limit_info"]["resetsAt"])
        elif event["type"] == "result":
            self.input.close()
            if self.input.queued and not event.get("is_error"):
                self.reply = ""  # it goes on to another result, and the cap must hold until then
            else:
                self._read_result(event)
            self._read_totals(event)

    def poll(self) -> None:
        if self.usage:  # before its first request, it would merge a message into the prompt
            self.input.send_waiting()
        self._read_transcripts()

    def _read_transcripts(self) -> None:
        """A subagent's output tokens are not printed until the result, but its transcript has them."""
        if self.usage_is_complete:
            return
        for path in self._transcript_paths(self.session_id):
            for record in self.transcripts.setdefault(path, Records(path)).new():
                with suppress(*UNKNOWN_SHAPE):
                    message = record["message"]
                    self._count_message(message["id"], message["model"], message["usage"])

    def _transcript_paths(self, session_id: str | None) -> list[str]:
        if not session_id:
            return []
        home = self.variables().get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
        pattern = f"{escape(home)}/projects/*/{escape(session_id)}/subagents/**/*.jsonl"
        return glob(pattern, recursive=True)

    def _read_notice(self, event: Any) -> None:
        if event["subtype"] == "init":
            self.session_id = event["session_id"]
        elif event["subtype"] == "permission_denied":
            self.emit(Denied(self.calls.get(event["tool_use_id"], event["tool_name"])))
        elif event["subtype"] == "api_retry":
            self._fail(Failure(event["error"], True, event["error_status"], HOST_ERRORS.get(event["error"])))

    def _refuse(self, request_id: str, request: Any) -> None:
        """Its sandbox asks before a command reaches a domain that was not opened to it."""
        self.input.refuse(request_id)
        if request["tool_name"] == "SandboxNetworkAccess":
            self.emit(Denied(f"a connection to {request['input']['host']}"))
        else:
            self.emit(Denied(describe_call(request["tool_name"], request["input"])))

    def _read_partial(self, event: Any) -> None:
        if event["type"] == "message_start":
            message = event["message"]
            self.failure = None
            self.streaming = (message["id"], message["model"])
            self._count_message(*self.streaming, message["usage"])
        elif event["type"] == "message_delta" and self.streaming:
            self._count_message(*self.streaming, event["usage"])

    def _read_message(self, event: Any) -> None:
        message = event["message"]
        is_subagents = event.get("parent_tool_use_id") is not None
        if event.get("error"):
            if not is_subagents:
                self._fail(Failure(event["error"], True, kind=HOST_ERRORS.get(event["error"])))
            return
        self._count_message(message["id"], message["model"], message["usage"])
        if not is_subagents:
            self.input.model_answered()
        for part in message["content"]:
            if part["type"] == "text":
                self.emit(Said(part["text"]))
            elif part["type"] == "tool_use" and part["name"] != RESULT_TOOL:
                self.calls[part["id"]] = describe_call(part["name"], part["input"])
                self.emit(activity(part["name"], part["input"]))
                if part["name"] in SUBAGENT_TOOLS:
                    self.subagent_started(part["id"])
            elif part["type"] == "tool_use" and not is_subagents:
                self.reply = json.dumps(part["input"])

    def _read_tool_results(self, parts: Any) -> None:
        self.running_a_tool = False
        for part in parts:
            self.subagent_ended(part.get("tool_use_id"))
            if part.get("is_error") and sandbox.REFUSAL.search(str(part["content"])):
                self.emit(Denied(self.calls[part["tool_use_id"]]))

    def _read_result(self, event: Any) -> None:
        """There may be several. The first that holds the turn's result stands."""
        if self.result_stands:
            return
        if event.get("structured_output"):
            self.reply = json.dumps(event["structured_output"])
        elif not event.get("is_error") and not answers.find(self.reply):
            self.reply = str(event.get("result"))
        if answers.find(self.reply):
            self.result_stands = True
            self.failure = None
        elif event["subtype"] == "error_max_budget_usd":
            self.stopped_itself_at_cap = True
        elif event.get("is_error"):
            text = event.get("result") or " ".join(event.get("errors", ())) or event["subtype"]
            # It calls a turn that a failed request ended a success, and an error as well.
            from_provider = event["subtype"] == "success"
            kind = None
            if self.failure:
                kind = self.failure.kind
            self.failure = Failure(text, from_provider, event.get("api_error_status"), kind)
        else:
            return
        self.finish()

    def _read_totals(self, event: Any) -> None:
        # The other figures are running totals, which include the earlier turns of a resumed session.
        if "model_usage_since_last_result" in event:
            self.reported += self._charges(event["model_usage_since_last_result"])
        elif event.get("modelUsage"):
            self.reported = self._charges(event["modelUsage"])
        else:
            tokens = _tokens(event.get("usage") or {})
            self.reported = [self.meter.charge(self.choice.model or "", tokens, event.get("total_cost_usd"))]
        # After a crash its totals are empty, and what was streamed is all there is.
        if any(charge.tokens or charge.cost_usd for charge in self.reported):
            self.meter.replace_all(self.reported)
            if self.finished_at is None:
                self.emit(self.running_total())
            else:
                self.emit(self.meter.total())
        self.usage_is_complete = True

    def _charges(self, by_model: Any) -> list[Charge]:
        charges = []
        for model, used in by_model.items():
            tokens = Tokens(
                input=used["inputTokens"],
                output=used["outputTokens"],
                cache_read=used["cacheReadInputTokens"],
                cache_write=used["cacheCreationInputTokens"],
            )
            charge = self.meter.charge(model, tokens, used["costUSD"])
            if used.get("costBasis") == "unknown" and charge.cost_usd:
                charge = charge._replace(estimated=True)
            charges.append(charge)
        return charges

    def _count_message(self, message_id: str, model: str, usage: Any) -> None:
        """A message's usage is told several times and in several places, and only ever grows."""
        known = self.usage.setdefault(message_id, {})
        before = _tokens(known)
        for name, count in usage.items():
            if isinstance(count, int):
                known[name] = max(count, known.get(name, 0))
        if _tokens(known) != before:
            self.count(model, _tokens(known), key=message_id)

    def _fail(self, failure: Failure) -> None:
        if not self.result_stands:
            self.failure = failure


def _tokens(usage: Any) -> Tokens:
    return Tokens(
        input=usage.get("input_tokens", 0),
        output=usage.get("output_tokens", 0),
        cache_read=usage.get("cache_read_input_tokens", 0),
        cache_write=usage.get("cache_creation_input_tokens", 0),
    )


def _is_logged_out(checkout: str) -> bool:
    try:
        status = json.loads(query(["claude", "auth", "status"], checkout).output)
        return status["loggedIn"] is False and status["apiProvider"] == "firstParty"
    except UNKNOWN_SHAPE:
        return False
