"""A scripted model on loopback, and the set-up that points the real Pi and OpenCode at it.

    with FakeModel(lambda asked: "done") as model:
        environment = pi_environment(model, home)
        subprocess.run([*PI, "-p", "hello"], env=environment, stdin=subprocess.DEVNULL)

Both hosts wait for an open stdin to end, so close it.
"""

import json
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest

PI = ["pi", "--provider", "fake", "--model", "m", "--approve"]
needs_pi = pytest.mark.skipif(not shutil.which("pi"), reason="pi is not on PATH")
# Without rg, OpenCode tries to download one.
needs_opencode = pytest.mark.skipif(
    not (shutil.which("opencode") and shutil.which("rg")), reason="opencode or rg is not on PATH"
)


class Tool(NamedTuple):
    """An answer that calls a tool. Both hosts have `bash`, which takes `command`."""

    name: str
    arguments: dict


class Failure(NamedTuple):
    """An answer that is an HTTP error. Neither host retries a 400."""

    status: int = 400


class Asked(NamedTuple):
    """One request to the model."""

    body: dict

    @property
    def role(self):
        """Of the last message: `user` at the start of a turn, `tool` after a tool call."""
        return self.body["messages"][-1]["role"]

    @property
    def text(self):
        content = self.body["messages"][-1].get("content") or ""
        return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]


class FakeModel(ThreadingHTTPServer):
    """`answer` turns an `Asked` into text, a `Tool` or a `Failure`.

    It is also the hosts' proxy, and forwards nothing: `strays` lists what they tried to reach elsewhere.
    """

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.asked = []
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


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        if self.path != "/v1/chat/completions":
            return self.refuse()
        asked = Asked(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if not asked.tools:  # OpenCode names an untitled session this way
            return self.stream({"content": "A title"}, "stop")
        self.server.asked.append(asked)
        answer = self.server.answer(asked)
        if isinstance(answer, Failure):
            return self.send(answer.status, "application/json", '{"error":{"message":"scripted failure"}}')
        if isinstance(answer, Tool):
            function = {"name": answer.name, "arguments": json.dumps(answer.arguments)}
            call = {"index": 0, "id": f"c{len(self.server.asked)}", "type": "function", "function": function}
            return self.stream({"tool_calls": [call]}, "tool_calls")
        return self.stream({"content": answer}, "stop")

    def stream(self, delta, finish):
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        chunks = [
            {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage},
        ]
        events = [*(json.dumps({"id": "x", "model": "m", **chunk}) for chunk in chunks), "[DONE]"]
        self.send(200, "text/event-stream", "".join(f"data: {event}\n\n" for event in events))

    def refuse(self):
        self.server.strays.append(f"{self.command} {self.path}")
        self.send(403, "text/plain", "")

    do_GET = do_HEAD = do_CONNECT = refuse

    def send(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def _write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def _environment(model, home):
    kept = ("LOOPX_HOME", "GIT_CONFIG_NOSYSTEM", "GIT_CEILING_DIRECTORIES")
    return {
        **{name: os.environ[name] for name in kept if name in os.environ},
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "HOME": str(home),
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "npm_config_registry"), model.url),
        "NO_PROXY": "127.0.0.1,localhost",
    }


def pi_environment(model, home):
    """The whole environment for `PI`. The fake model is also Pi's default, for a plain `pi`."""
    provider = {"baseUrl": f"{model.url}/v1", "api": "openai-completions", "apiKey": "none"}
    folder = Path(home, ".pi", "agent")
    _write(folder / "models.json", {"providers": {"fake": {**provider, "models": [{"id": "m"}]}}})
    settings = {"defaultProvider": "fake", "defaultModel": "m", "enableAnalytics": False}
    _write(folder / "settings.json", {**settings, "retry": {"enabled": False}})
    return {**_environment(model, home), "PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}


def opencode_environment(model, home, project=None):
    """The whole environment for `opencode`. Give `project` if it has an `.opencode` folder."""
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1", "apiKey": "none"},
        "models": {"m": {}},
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
    return {**_environment(model, home), **{f"OPENCODE_DISABLE_{name}": "1" for name in off}}
