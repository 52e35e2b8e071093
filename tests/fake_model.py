"""A scripted model on loopback, and the set-up that points each real host at it.

    with FakeModel(script(Shell("make test"), "done")) as model:
        environment = pi_environment(model, home)
        subprocess.run([*PI, "-p", "hello"], env=environment, stdin=subprocess.DEVNULL)

It speaks OpenAI's chat completions (Pi, OpenCode), OpenAI's responses (Codex) and Anthropic's messages
(Claude Code). The hosts wait for an open stdin to end, so close it.

Only the copies that `.ci/run` installs are ever run, and never a host on the user's PATH, which may be
logged in. `LOOPX_TEST_HOSTS` names their `node_modules`.
"""

import json
import os
import shutil
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest

MODULES = os.environ.get("LOOPX_TEST_HOSTS")
PROGRAMS = {
    "claude": "@anthropic-ai/claude-code-linux-x64/claude",
    "codex": ".bin/codex",
    "pi": ".bin/pi",
    "opencode": "opencode-linux-x64/bin/opencode",
}
PI = ["pi", "--provider", "fake", "--model", "m", "--approve"]
CLAUDE_MODEL = "claude-sonnet-4-5"
CODEX_MODEL = "gpt-5"


def _needs(host, *tools):
    installed = MODULES and Path(MODULES, PROGRAMS[host]).exists() and all(map(shutil.which, tools))
    return pytest.mark.skipif(
        not installed, reason=f"needs {host} in LOOPX_TEST_HOSTS, and {', '.join(tools)}"
    )


needs_claude = _needs("claude", "bwrap", "socat")
needs_codex = _needs("codex", "bwrap", "node")
needs_pi = _needs("pi", "node")
needs_opencode = _needs("opencode", "rg")  # without it, OpenCode tries to download one
HOSTS = {
    "claude": pytest.param("claude", marks=needs_claude),
    "codex": pytest.param("codex", marks=needs_codex),
    "pi": pytest.param("pi", marks=needs_pi),
    "opencode": pytest.param("opencode", marks=needs_opencode),
}
# For a million input and output tokens of each host's model. Pi's and OpenCode's has no list price.
PRICES = {"claude": (3, 15), "codex": (1.25, 10), "pi": (15, 75), "opencode": (15, 75)}


class Tool(NamedTuple):
    """An answer that calls a tool."""

    name: str
    arguments: dict


class Shell(NamedTuple):
    """An answer that runs a command, with whichever tool the host has for that."""

    command: str


class Result(NamedTuple):
    """An answer that gives a turn's result, in the way that the host asks for it."""

    fields: dict


class Failure(NamedTuple):
    """An answer that is an HTTP error. No host retries a 400."""

    status: int = 400
    error: dict | None = None
    headers: dict | None = None


class Usage(NamedTuple):
    input: int = 100
    output: int = 20


class Asked(NamedTuple):
    """One request to the model."""

    body: dict

    @property
    def last(self):
        messages = self.body.get("messages") or self.body["input"]
        return [each for each in messages if each.get("role") not in ("system", "developer")][-1]

    @property
    def role(self):
        """Of the last message: `user` at the start of a turn, `tool` after a tool call."""
        content = self.last.get("content")
        if isinstance(content, list) and any(part["type"] == "tool_result" for part in content):
            return "tool"
        return self.last.get("role", "tool")

    @property
    def text(self):
        return _text(self.last)

    @property
    def tools(self):
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools", ())]

    @property
    def model(self):
        return self.body["model"]


def _text(part):
    if isinstance(part, str):
        return part
    if isinstance(part, list):
        return "\n".join(map(_text, part))
    return _text(part.get("text") or part.get("content") or part.get("output") or "")


def script(*answers):
    """A model that gives these answers in order, and then the last for ever."""
    waiting = list(answers)

    def answer(asked):
        if len(waiting) > 1:
            return waiting.pop(0)
        return waiting[0]

    return answer


class FakeModel(ThreadingHTTPServer):
    """`answer` turns an `Asked` into text, a `Tool`, a `Shell`, a `Result` or a `Failure`.

    `metered` holds the usage of each answer that was no failure, as a provider would bill it.
    It is also the hosts' proxy, and forwards nothing: `strays` lists what they tried to reach elsewhere.
    """

    def __init__(self, answer, usage=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.usage = usage or Usage()
        self.asked = []
        self.metered = []
        self.strays = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def prompts(self):
        """The message that began each turn."""
        return [asked.text for asked in self.asked if asked.role == "user"]

    def cost_usd(self, input_price, output_price):
        """Of all that was metered, at these prices for a million tokens."""
        return sum(used.input * input_price + used.output * output_price for used in self.metered) / 1e6


def _as_text_or_tool(answer, asked):
    if isinstance(answer, Shell):
        if "exec_command" in asked.tools:
            return Tool("exec_command", {"cmd": answer.command, "yield_time_ms": 30_000})
        name = "Bash" if "Bash" in asked.tools else "bash"
        return Tool(name, {"command": answer.command, "description": "Run it"})
    if isinstance(answer, Result):
        if "StructuredOutput" in asked.tools:
            return Tool("StructuredOutput", answer.fields)
        return json.dumps(answer.fields)
    return answer


def _chat_completion(answer, model, used, call_id):
    delta, finish = {"content": answer}, "stop"
    if isinstance(answer, Tool):
        function = {"name": answer.name, "arguments": json.dumps(answer.arguments)}
        call = {"index": 0, "id": call_id, "type": "function", "function": function}
        delta, finish = {"tool_calls": [call]}, "tool_calls"
    usage = {"prompt_tokens": used.input, "completion_tokens": used.output, "total_tokens": sum(used)}
    chunks = [
        {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage},
    ]
    events = [*(json.dumps({"id": "x", "model": model, **chunk}) for chunk in chunks), "[DONE]"]
    return "".join(f"data: {event}\n\n" for event in events)


def _response(answer, model, used, call_id):
    if isinstance(answer, Tool):
        arguments = json.dumps(answer.arguments)
        namespace, _, name = answer.name.rpartition(".")
        item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
        if namespace:
            item["namespace"] = namespace
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": answer}]}
    usage = {"input_tokens": used.input, "output_tokens": used.output, "total_tokens": sum(used)}
    return _named_events(
        {"type": "response.created", "response": {"id": f"resp_{call_id}"}},
        {"type": "response.output_item.done", "item": {"id": f"item_{call_id}", **item}},
        {"type": "response.completed", "response": {"id": f"resp_{call_id}", "usage": usage}},
    )


def _message(answer, model, used, call_id):
    block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer}, "end_turn"
    if isinstance(answer, Tool):
        block = {"type": "tool_use", "id": f"toolu_{call_id}", "name": answer.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(answer.arguments)}
        stop = "tool_use"
    message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": model, "content": []}
    # As with the real API, the count of output tokens comes only at the end.
    usage = {"input_tokens": used.input, "output_tokens": 1}
    return _named_events(
        {"type": "message_start", "message": {**message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": used.output}},
        {"type": "message_stop"},
    )


def _named_events(*events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


PROTOCOLS = {"/v1/chat/completions": _chat_completion, "/v1/responses": _response, "/v1/messages": _message}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        protocol = PROTOCOLS.get(self.path.partition("?")[0])
        if not protocol:
            return self.refuse()
        server = self.server
        asked = Asked(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        answer = "A title"  # a request with no tools names a session
        if asked.tools:
            server.asked.append(asked)
            answer = _as_text_or_tool(server.answer(asked), asked)
        if isinstance(answer, Failure):
            body = {"type": "error", "error": answer.error or {"message": "scripted failure"}}
            return self.send(answer.status, "application/json", json.dumps(body), answer.headers)
        server.metered.append(server.usage)
        events = protocol(answer, asked.model, server.usage, os.urandom(6).hex())
        return self.send(200, "text/event-stream", events)

    def refuse(self):
        if not self.path.startswith("/"):  # a host may probe the provider for what else it offers
            self.server.strays.append(f"{self.command} {self.path}")
        self.send(403, "text/plain", "")

    do_GET = do_HEAD = do_CONNECT = refuse

    def send(self, status, kind, body, headers=None):
        with suppress(ConnectionError):  # the host was stopped
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body.encode())))
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def _write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def _environment(model, home, host=None):
    programs = Path(home, "hosts")
    programs.mkdir(parents=True, exist_ok=True)
    if host and not (programs / host).exists():
        (programs / host).symlink_to(Path(MODULES, PROGRAMS[host]).resolve(strict=True))
    kept = ("LOOPX_HOME", "GIT_CONFIG_NOSYSTEM", "GIT_CEILING_DIRECTORIES")
    return {
        **{name: os.environ[name] for name in kept if name in os.environ},
        "PATH": os.pathsep.join([str(programs), os.path.dirname(sys.executable), os.environ["PATH"]]),
        "HOME": str(home),
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "npm_config_registry"), model.url),
        "NO_PROXY": "127.0.0.1,localhost",
    }


def claude_environment(model, home):
    """The whole environment for `claude`."""
    off = ("AUTOUPDATER", "TELEMETRY", "ERROR_REPORTING")
    return {
        **_environment(model, home, "claude"),
        **{f"DISABLE_{name}": "1" for name in off},
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "made-up",
        "ANTHROPIC_MODEL": CLAUDE_MODEL,
    }


def codex_environment(model, home):
    """The whole environment for `codex`."""
    folder = Path(home, ".codex")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.toml").write_text(
        f"""
model = "{CODEX_MODEL}"
model_provider = "fake"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false

[model_providers.fake]
name = "fake"
base_url = "{model.url}/v1"
env_key = "FAKE_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
    )
    return {**_environment(model, home, "codex"), "FAKE_KEY": "made-up"}


def pi_environment(model, home):
    """The whole environment for `PI`. The fake model is also Pi's default, for a plain `pi`."""
    provider = {"baseUrl": f"{model.url}/v1", "api": "openai-completions", "apiKey": "none"}
    folder = Path(home, ".pi", "agent")
    models = [{"id": "m"}, {"id": "other"}]
    _write(folder / "models.json", {"providers": {"fake": {**provider, "models": models}}})
    settings = {"defaultProvider": "fake", "defaultModel": "m", "enableAnalytics": False}
    _write(folder / "settings.json", {**settings, "retry": {"enabled": False}})
    quiet = {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}
    return {**_environment(model, home, "pi"), **quiet}


def opencode_environment(model, home, project=None):
    """The whole environment for `opencode`. Give `project` if it has an `.opencode` folder."""
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1", "apiKey": "none"},
        "models": {"m": {}, "other": {}},
    }
    folder = Path(home, ".config", "opencode")
    config = {"provider": {"fake": provider}, "enabled_providers": ["fake"], "share": "disabled"}
    config |= {"model": "fake/m", "small_model": "fake/m", "autoupdate": False, "lsp": False}
    _write(folder / "opencode.json", {**config, "formatter": False})
    for each in (folder, *([Path(project, ".opencode")] if project else [])):
        # OpenCode downloads its plugin package into each config folder, unless it seems to be there.
        locked = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        _write(each / "package-lock.json", locked)
        (each / "node_modules").mkdir(exist_ok=True)
    off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE")
    return {**_environment(model, home, "opencode"), **{f"OPENCODE_DISABLE_{name}": "1" for name in off}}


ENVIRONMENTS = {
    "claude": claude_environment,
    "codex": codex_environment,
    "pi": pi_environment,
    "opencode": opencode_environment,
}
