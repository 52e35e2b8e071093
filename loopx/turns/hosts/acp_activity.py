"""Turning an ACP agent's updates into events."""

from acp import schema

from loopx.turns.hosts import sandbox
from loopx.turns.hosts.acp_base import AcpBase
from loopx.turns.hosts.acp_policy import EDITING, ToolCall
from loopx.turns.hosts.events import Denied, Edited, Ran, Said

ENDED = ("completed", "failed")


class Activity:
    """Its caller holds the host's lock."""

    def __init__(self, host: AcpBase) -> None:
        self.host = host
        self.calls: dict[str, ToolCall] = {}
        self.model_has_answered = False  # in the prompt under way
        self._chunks: list[str] = []
        self._flushed = 0

    @property
    def tool_is_running(self) -> bool:
        return any(call.status not in ENDED for call in self.calls.values())

    def begin_prompt(self) -> None:
        self.calls.clear()
        self.model_has_answered = False
        self._forget_reply()

    def add(self, update: object) -> None:
        if isinstance(update, schema.AgentMessageChunk):
            if isinstance(update.content, schema.TextContentBlock):
                self.model_has_answered = True
                self._chunks.append(update.content.text)
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            self._show(self.merge(update))
            self.host.running_a_tool = self.tool_is_running

    def flush(self) -> None:
        """Words arrive in small pieces, and make one event when something else happens."""
        said = "".join(self._chunks[self._flushed :])
        self._flushed = len(self._chunks)
        if said.strip():
            self.host.emit(Said(said))
            self.host.reply = "".join(self._chunks)

    def merge(self, told: schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate) -> ToolCall:
        """The call, with what the agent has just told of it."""
        self.model_has_answered = True
        known = self.calls.get(told.tool_call_id)
        if known is None or (isinstance(told, schema.ToolCallStart) and known.status in ENDED):
            self.flush()
            self._forget_reply()  # only its last words are its result
            self.calls[told.tool_call_id] = ToolCall()
        call = self.calls[told.tool_call_id]
        call.kind = told.kind or call.kind
        call.title = told.title or call.title
        call.status = told.status or call.status
        if isinstance(told.raw_input, dict):
            call.arguments.update(told.raw_input)
        if told.locations:
            call.locations = [location.path for location in told.locations]
        texts = []
        for part in told.content or ():
            if isinstance(part, schema.FileEditToolCallContent):
                call.changed_files.append(part.path)
            elif isinstance(part, schema.ContentToolCallContent):
                texts.append(getattr(part.content, "text", ""))
        if texts:
            call.text = "\n".join(texts)
        return call

    def decide(self, call: ToolCall, allowed: bool) -> None:
        """Show the answer to a request for permission."""
        if allowed:
            self._show_start(call)
        else:
            call.refused = True
            self.host.emit(Denied(call.describe()))

    def _show(self, call: ToolCall) -> None:
        if call.status in ENDED:
            self.host.usage.next_request()
        if call.refused:
            return
        if call.status != "pending" or call.command:
            self._show_start(call)
        if call.kind in EDITING and call.status == "completed" and not call.shown:
            call.shown = True
            for path in call.paths:
                self.host.emit(Edited(path))
        if call.kind == "execute" and call.status in ENDED and sandbox.REFUSAL.search(call.text):
            self.decide(call, allowed=False)

    def _show_start(self, call: ToolCall) -> None:
        if call.kind not in EDITING and not call.shown:
            call.shown = True
            self.host.emit(Ran(call.describe()))

    def _forget_reply(self) -> None:
        self._chunks = []
        self._flushed = 0
        self.host.reply = ""
