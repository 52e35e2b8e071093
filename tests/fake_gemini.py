"""The scripted model of `fake_model.py`, speaking Google's API, and the set-up that points Gemini CLI at it.

Only the copy that `.ci/run` installs is ever run. `LOOPX_TEST_GEMINI` names its program.
"""

import json
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from tests import fake_model
from tests.fake_model import Failure, FakeModel, Result, Shell, Tool

PROGRAM = os.environ.get("LOOPX_TEST_GEMINI")
MODEL = "gemini-2.5-pro"

needs_gemini = pytest.mark.skipif(
    not (PROGRAM and shutil.which("node") and shutil.which("bwrap")),
    reason="needs Gemini CLI in LOOPX_TEST_GEMINI, node and bwrap",
)


class Asked(NamedTuple):
    """One request to the model."""

    model: str
    body: dict

    @property
    def text(self):
        """The last message, as JSON."""
        return json.dumps(self.body["contents"][-1])

    @property
    def history(self):
        return json.dumps(self.body["contents"])


class FakeGemini(FakeModel):
    def __init__(self, answer, usage=None):
        super().__init__(answer, usage)
        self.RequestHandlerClass = _Handler
        self.cached = 0  # of each request's input tokens
        self.thoughts = 0  # beside its output tokens


def _part(answer):
    if isinstance(answer, Shell):
        answer = Tool("run_shell_command", {"command": answer.command})
    if isinstance(answer, Tool):
        return {"functionCall": {"name": answer.name, "args": answer.arguments}}
    if isinstance(answer, Result):
        return {"text": json.dumps(answer.fields)}
    return {"text": answer}


class _Handler(fake_model._Handler):
    def do_POST(self):
        route = re.match(r"/v1beta/models/([^:]+):streamGenerateContent", self.path)
        if not route:
            return self.refuse()
        server = self.server
        asked = Asked(route[1], json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        server.asked.append(asked)
        answer = server.answer(asked)
        if isinstance(answer, Failure):
            error = {"code": answer.status, "message": "scripted failure", **(answer.error or {})}
            return self.send(answer.status, "application/json", json.dumps({"error": error}))
        used = server.usage
        server.metered.append(used)
        chunk = {
            "candidates": [{"content": {"role": "model", "parts": [_part(answer)]}, "finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": used.input,
                "candidatesTokenCount": used.output,
                "cachedContentTokenCount": server.cached,
                "thoughtsTokenCount": server.thoughts,
                "totalTokenCount": used.input + used.output + server.thoughts,
            },
            "modelVersion": asked.model,
        }
        return self.send(200, "text/event-stream", f"data: {json.dumps(chunk)}\n\n")


def gemini_environment(model, home):
    """The whole environment for `gemini`."""
    environment = fake_model._environment(model, home)
    link = Path(home, "hosts", "gemini")
    if not link.exists():
        link.symlink_to(Path(PROGRAM).resolve(strict=True))
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 1},
        "privacy": {"usageStatisticsEnabled": False},
        "model": {"name": MODEL},
    }
    Path(home, ".gemini").mkdir(exist_ok=True)
    Path(home, ".gemini", "settings.json").write_text(json.dumps(settings))
    return {**environment, "GEMINI_API_KEY": "made-up", "GOOGLE_GEMINI_BASE_URL": model.url}
