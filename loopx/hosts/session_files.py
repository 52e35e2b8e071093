"""Summaries of the session files of Claude Code and Codex.

No prompt, reply or tool output is kept. The only words taken are those of a request that waits for a person.
"""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from loopx.capabilities.session_runtime import Approval, Outcome, SessionSummary, Summaries, Summary
from loopx.hosts import transcripts
from loopx.model import times
from loopx.text import count

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
NAMES = {"claude": "Claude Code", "codex": "Codex"}
CLAUDE_EDITS = ("Edit", "Write", "NotebookEdit")
CLAUDE_GUARDED = ("Bash", "WebFetch", "WebSearch", *CLAUDE_EDITS)  # and the tools of MCP servers
# What Claude Code gives as a tool's result when it would have asked, but nobody was there.
NOBODY_TO_ASK = re.compile(r"(needs|requires?) approval|haven't granted it yet")
PATCHED_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)$", re.M)


def layout_of(first_line: str) -> str | None:
    """The host whose session file starts like this, if any does."""
    with suppress(*MALFORMED):
        entry = json.loads(first_line)
        if entry["type"] == "session_meta":
            return "codex"
        if not entry.keys().isdisjoint(("sessionId", "uuid", "leafUuid", "messageId")):
            return "claude"
    return None


def summarize(layout: str, lines: Iterable[str], goal_id: str) -> Summaries:
    session = _Session(layout)
    follow = {"claude": _follow_claude, "codex": _follow_codex}[layout]
    for line in lines:
        with suppress(*MALFORMED):  # a line of another kind, or one that the host is still writing
            entry = json.loads(line)
            if "timestamp" in entry:
                session.at = times.stamp(times.moment(entry["timestamp"]))
            follow(session, entry)
            for use in transcripts.PARSERS[layout](entry):
                session.tokens[use.key] = sum(use.tokens)
    return session.summaries(goal_id)


class _Session:
    """What is known of a session after each line of its file."""

    def __init__(self, layout: str) -> None:
        self.host = NAMES[layout]
        self.session_id = layout
        self.at = ""
        self.folder = ""
        self.asks_first = True  # whether the host is in a mode in which it asks for approval
        self.in_a_turn = False
        self.tokens: dict[str, int] = {}  # by request
        self.calls: list[Summary] = []
        self.approvals: dict[str, Approval] = {}
        self.outcomes: list[Outcome] = []
        self.files: dict[str, Summary] = {}
        self._calls_before_turn = 0

    def _summary(self, name: object, text: str) -> Summary:
        summary = Summary(id=str(name), summary=text)
        if self.at:
            summary["at"] = self.at
        return summary

    def begin_turn(self) -> None:
        """A person has spoken, so nothing from before waits for them."""
        self.in_a_turn = True
        self._calls_before_turn = len(self.calls)
        self.settle_all()

    def end_turn(self, has_failed: bool) -> None:
        """LoopX has validated nothing of it."""
        if not self.in_a_turn:
            return
        self.in_a_turn = False
        calls = count(len(self.calls) - self._calls_before_turn, "tool call")
        outcome = Outcome(id=f"turn-{len(self.outcomes) + 1}", summary=calls, status="unvalidated")
        if self.at:
            outcome["at"] = self.at
        if has_failed:
            outcome["status"] = "failed"
        self.outcomes.append(outcome)

    def call(self, call_id: str, tool: str) -> None:
        self.calls.append(self._summary(call_id, f"called {tool}"))

    def edit(self, path: str) -> str:
        """Returns how to name the file. A path outside the session's folder is this machine's alone."""
        name = os.path.relpath(os.path.join(self.folder, path), self.folder or ".")
        if name.startswith("../"):
            return "a file outside its folder"
        self.files[name] = self._summary(name, "the target of an edit")
        return name

    def ask(self, call_id: str, request: str) -> None:
        self.approvals[call_id] = {
            **self._summary(call_id, f"{self.host} asks {request}"),
            "status": "pending",
        }

    def settle(self, call_id: str) -> None:
        """It waits no longer. A refusal counts too: the session goes on after one."""
        if call_id in self.approvals:
            self.approvals[call_id] = {"id": call_id, "status": "approved"}

    def settle_all(self) -> None:
        for approval in self._pending():
            self.settle(approval["id"])

    def _pending(self) -> list[Approval]:
        return [approval for approval in self.approvals.values() if approval["status"] == "pending"]

    def summaries(self, goal_id: str) -> Summaries:
        used = f"{count(len(self.calls), 'tool call')}, {count(sum(self.tokens.values()), 'token')}"
        text = f"{self.host}: {count(len(self.outcomes) + self.in_a_turn, 'turn')}, {used}"
        session: SessionSummary = {**self._summary(self.session_id, text), "status": "idle"}
        if self.in_a_turn:
            session["status"] = "running"
        elif self.outcomes and self.outcomes[-1]["status"] == "failed":
            session["status"] = "failed"
        return {
            "goal_id": goal_id,
            "sessions": (session,),
            "events": tuple(self.calls),
            "approvals": tuple(self.approvals.values()),
            "outcomes": tuple(self.outcomes),
            "artifacts": tuple(self.files.values()),
        }


def _questions(given: Any) -> str:
    return "you: " + " ".join(str(each["question"]) for each in given["questions"])


def _follow_claude(session: _Session, entry: Any) -> None:
    session.session_id = entry.get("sessionId") or session.session_id
    session.folder = session.folder or entry.get("cwd", "")
    if "permissionMode" in entry:
        session.asks_first = entry["permissionMode"] not in ("bypassPermissions", "dontAsk", "auto")
    if entry["type"] not in ("user", "assistant") or entry.get("isMeta") or entry.get("isCompactSummary"):
        return
    message = entry["message"]
    blocks = message["content"]
    if isinstance(blocks, str):
        blocks = [{"type": "text", "text": blocks}]
    for block in blocks:
        if block["type"] == "tool_use":
            _claude_call(session, block["id"], block["name"], block["input"])
        elif block["type"] == "tool_result" and not _was_not_asked(block):
            session.settle(block["tool_use_id"])
        elif block["type"] == "text" and entry["type"] == "user":
            _claude_prompt(session, block["text"])
    if entry.get("isApiErrorMessage") or message.get("stop_reason") in ("end_turn", "stop_sequence"):
        session.end_turn(has_failed=bool(entry.get("isApiErrorMessage")))


def _claude_prompt(session: _Session, text: str) -> None:
    if text.startswith("[Request interrupted"):
        session.settle_all()
        session.end_turn(has_failed=False)
    elif not text.startswith(("<command-name>", "<local-command")):  # these are not for the model
        session.begin_turn()


def _claude_call(session: _Session, call_id: str, tool: str, given: Any) -> None:
    """The file does not say whether a call with no result is running or waiting, so it counts as waiting."""
    session.call(call_id, tool)
    target = given.get("command") or given.get("file_path") or given.get("notebook_path") or given.get("url")
    if tool in CLAUDE_EDITS:
        target = session.edit(target)
    if tool == "AskUserQuestion":
        session.ask(call_id, _questions(given))
    elif tool == "ExitPlanMode":
        session.ask(call_id, "you to approve its plan")
    elif session.asks_first and (tool in CLAUDE_GUARDED or tool.startswith("mcp__")):
        session.ask(call_id, f"to use {tool}: {_first_line(target)}".removesuffix(": "))


def _first_line(text: object) -> str:
    """What follows in a command is often a file's content."""
    first, _, rest = str(text or "").strip().partition("\n")
    if rest:
        return f"{first} …"
    return first


def _was_not_asked(result: Any) -> bool:
    text = str(result.get("content"))
    return bool(result.get("is_error") and not text.startswith("Exit code") and NOBODY_TO_ASK.search(text))


def _follow_codex(session: _Session, entry: Any) -> None:
    payload = entry["payload"]
    kind = payload.get("type")
    if entry["type"] == "session_meta":
        session.session_id = payload["id"]
        session.folder = payload.get("cwd", "")
    elif entry["type"] == "turn_context":
        session.asks_first = payload.get("approval_policy") != "never"
    elif kind == "task_started":
        session.begin_turn()
    elif kind in ("task_complete", "turn_aborted"):
        session.settle_all()
        session.end_turn(has_failed=bool(payload.get("error")))
    elif kind in ("function_call_output", "custom_tool_call_output"):
        session.settle(payload["call_id"])
    elif kind == "custom_tool_call":
        session.call(payload["call_id"], payload["name"])
        for path in PATCHED_FILE.findall(payload["input"]):
            session.edit(path)
    elif kind == "function_call":
        session.call(payload["call_id"], payload["name"])
        _codex_call(session, payload["call_id"], payload["name"], json.loads(payload["arguments"]))


def _codex_call(session: _Session, call_id: str, tool: str, given: Any) -> None:
    if tool == "request_user_input":
        session.ask(call_id, _questions(given))
    elif session.asks_first and given.get("sandbox_permissions") == "require_escalated":
        command = _first_line(given.get("cmd") or given.get("command"))
        session.ask(call_id, f"to run outside its sandbox: {command}")
