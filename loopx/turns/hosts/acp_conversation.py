"""The client's side of one turn with an ACP agent.

The SDK needs an event loop, so the conversation has a thread of its own. The agent's updates are read in
the thread that follows its output, so that the cap is checked after each one.
"""

import asyncio
import json
import threading
from contextlib import suppress
from typing import Any, Self, cast

import acp
from acp import schema
from acp.client.connection import ClientSideConnection
from pydantic import ValidationError

from loopx import __version__
from loopx.process import Process
from loopx.turns import answers
from loopx.turns.hosts import messages
from loopx.turns.hosts.acp_activity import Activity
from loopx.turns.hosts.acp_base import AcpBase
from loopx.turns.hosts.failures import Failure
from loopx.turns.hosts.preset import UNKNOWN_SHAPE

CHECK_SECONDS = 0.1
AUTHENTICATION_REQUIRED = -32000
ASK_FOR_RESULT = f"Your reply had no result. Do no more work. {answers.AS_LAST_LINE}"
GAVE_UP = {
    "max_tokens": "The agent ran out of tokens.",
    "max_turn_requests": "The agent reached its own limit on requests, or found itself in a loop.",
    "refusal": "The agent's model refused to go on.",
}


class Pipes:
    """The SDK's transport, over a supervised process."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.incoming: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()

    async def send(self, message: dict[str, Any]) -> None:
        self.process.send(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        return await self.incoming.get()

    async def close(self) -> None:
        self.process.close_input()


class Conversation:
    """It runs for the length of a `with` block, which is to end when the agent's output has."""

    def __init__(self, host: AcpBase, process: Process) -> None:
        self.host = host
        self.process = process
        self.activity = Activity(host)
        self.prompted = False
        self._prompting = False
        self._cancelled = False  # the prompt under way
        self._request_was_cut = False
        self._stopping = False
        self._carried: list[messages.Message] = []  # by the prompt under way
        self._last_response: dict[str, Any] = {}
        self._crash: Exception | None = None
        self._pipes = Pipes(process)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="acp", daemon=True)

    # In the host's threads

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._pipes.incoming.put_nowait, None)
        self._thread.join()
        self._loop.close()
        if self._crash:
            raise self._crash

    def take(self, line: bytes) -> None:
        """Agents print other lines too, and updates of kinds that the SDK does not know yet."""
        with suppress(*UNKNOWN_SHAPE, RecursionError):
            message = json.loads(line)
            if message.get("method") == "session/update":
                self._read_update(schema.SessionNotification.model_validate(message["params"]))
            elif "id" in message and "jsonrpc" in message:
                if isinstance(message.get("result"), dict):  # the SDK drops `usage`
                    self._last_response = message["result"]
                self._loop.call_soon_threadsafe(self._pipes.incoming.put_nowait, message)

    def stop(self) -> None:
        self._stopping = True
        if not self._prompting:
            self.process.end()

    def _read_update(self, notification: schema.SessionNotification) -> None:
        update = notification.update
        if isinstance(update, schema.UsageUpdate):
            self.activity.flush()
            cost_usd = None
            if update.cost and update.cost.currency == "USD":
                cost_usd = update.cost.amount
            self.host.usage.update(update.used, cost_usd)
        elif self._prompting:  # before that, a session that is loaded replays its history
            self.activity.add(update)
            if self.activity.calls:  # words prove less, since they may be the agent's error message
                self.host.assignment.messages.mark_given(self._carried)

    # In the conversation's thread

    async def request_permission(
        self, options: list[schema.PermissionOption], tool_call: schema.ToolCallUpdate, **_: Any
    ) -> schema.RequestPermissionResponse:
        """Called by the SDK. An answer holds for one call: an agent may store an `always` in its settings."""
        host = self.host
        chosen = None
        with host.lock:
            call = self.activity.merge(tool_call)
            if not (self._cancelled or self._stopping):
                offered = {option.kind: option.option_id for option in options}
                allowed = "allow_once" in offered and host.policy.allows(call, host.command_of(call))
                self.activity.decide(call, allowed)
                chosen = offered.get("allow_once" if allowed else "reject_once")
        if self._stopping:
            # An agent that is refused before it hears of the cancel would send its model another request.
            await asyncio.sleep(2 * CHECK_SECONDS)
        if chosen is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        outcome = schema.AllowedOutcome(outcome="selected", option_id=chosen)
        return schema.RequestPermissionResponse(outcome=outcome)

    def _run(self) -> None:
        try:
            self._loop.run_until_complete(self._converse())
        except Exception as error:
            self._crash = error
            self.process.end()

    async def _converse(self) -> None:
        failure = None
        async with ClientSideConnection(cast(acp.Client, self), self._pipes) as agent:
            try:
                session_id = await self._open_session(agent)
                failure = await self._work(agent, session_id)
            except acp.RequestError as error:
                failure = self._failure_of(error)
            except ValidationError as error:
                failure = Failure(f"The agent's response does not follow the protocol: {error}")
            except ConnectionError:  # the agent is gone, and its exit says why
                return
            with self.host.lock:
                if self._stopping:
                    self.process.end()
                if not self._stopping or self.host.has_replied():
                    self.host.failure = failure
                    self.host.result_stands = failure is None and self.host.has_replied()
                    self.host.finish()

    async def _open_session(self, agent: ClientSideConnection) -> str:
        host = self.host
        client = schema.Implementation(name="loopx", version=__version__)
        greeting = await agent.initialize(acp.PROTOCOL_VERSION, client_info=client)
        if greeting.agent_info and greeting.agent_info.name == "OpenCode":
            host.usage.reports_last_request_only = True
        offer = greeting.agent_capabilities
        folder = host.assignment.folder
        session_id = host.assignment.session_id
        session: schema.LoadSessionResponse | schema.NewSessionResponse | None = None
        if session_id and offer and offer.load_session:
            with suppress(acp.RequestError):  # it is gone, and the prompt has all that a new one needs
                session = await agent.load_session(folder, session_id, mcp_servers=[])
                host.usage.resume(session_id)
        if session is None or session_id is None:
            session = await agent.new_session(folder, mcp_servers=[])
            session_id = session.session_id
        host.session_id = session_id
        if host.selects_model:
            await self._select_model(agent, session_id, session.config_options or [])
        return session_id

    async def _select_model(self, agent: ClientSideConnection, session_id: str, options: list[Any]) -> None:
        wanted = self.host.choice.model
        for option in options:
            if option.category == "model":
                if wanted:
                    await agent.set_config_option(option.id, session_id, wanted)
                self.host.usage.model = wanted or str(option.current_value)
                return
        if wanted:
            message = "This agent offers no choice of model. Name the model in its command instead."
            raise acp.RequestError(acp.RequestError.invalid_params().code, message)

    async def _work(self, agent: ClientSideConnection, session_id: str) -> Failure | None:
        """Prompt until the agent has given a result and no message waits."""
        host = self.host
        text: str | None = host.first_prompt()
        asked_for_result = False
        while not self._stopping:
            stop_reason = await self._prompt(agent, session_id, text)
            with host.lock:
                if host.is_over_cap():
                    host.stopped_itself_at_cap = not host.has_replied()
                    return None
                if host.assignment.messages.waiting() and self.activity.model_has_answered:
                    text = None
                elif host.has_replied():
                    return None
                elif stop_reason in GAVE_UP:
                    return Failure(GAVE_UP[stop_reason])
                elif asked_for_result:
                    return None
                else:
                    asked_for_result = True
                    text = ASK_FOR_RESULT
        return None

    async def _prompt(self, agent: ClientSideConnection, session_id: str, text: str | None) -> str:
        """Send `text` and the messages that wait. Returns why the agent stopped."""
        host = self.host
        with host.lock:
            self._carried = host.assignment.messages.waiting()
            self._cancelled = False
            self._request_was_cut = False
            self._last_response = {}
            self._prompting = True
            self.prompted = True
            self.activity.begin_prompt()
            host.usage.begin_prompt()
        parts = []
        if text:
            parts.append(text)
        if self._carried:
            parts.append(messages.prompt(self._carried))
        whole = "\n\n".join(parts).encode(errors="replace").decode()
        canceller = asyncio.create_task(self._cancel_when_due(agent, session_id))
        try:
            response = await agent.prompt(session_id, [schema.TextContentBlock(type="text", text=whole)])
        finally:
            canceller.cancel()
            with host.lock:
                self._prompting = False
                self.activity.flush()
                host.poll()
                host.usage.end_prompt(self._last_response, self._request_was_cut)
        if self.activity.model_has_answered:
            host.assignment.messages.mark_given(self._carried)
        return response.stop_reason

    async def _cancel_when_due(self, agent: ClientSideConnection, session_id: str) -> None:
        """The protocol has no way to speak during a prompt, so a message cancels it, and goes in the next."""
        while not self._cancelled:
            await asyncio.sleep(CHECK_SECONDS)
            with self.host.lock:
                waiting = self.host.assignment.messages.waiting()
                # An agent may forget a prompt that is cancelled before its model has answered.
                has_news = self.activity.model_has_answered and bool(set(waiting) - set(self._carried))
                self._cancelled = self._stopping or has_news
                if has_news and not self._stopping:
                    self._request_was_cut = not self.activity.tool_is_running
        with suppress(ConnectionError):
            await agent.cancel(session_id)

    def _failure_of(self, error: acp.RequestError) -> Failure:
        text = str(error)
        if error.data:
            text += f" {json.dumps(error.data, ensure_ascii=False)}"
        if error.code == AUTHENTICATION_REQUIRED:
            return Failure(text, kind="login")
        if error.code in range(400, 600):  # Gemini CLI passes on its provider's status
            return Failure(text, from_provider=True, status=error.code)
        return Failure(text, from_provider=self.prompted)
