"""The only process in which an extension's code runs: `python -m loopx.capabilities.worker FOLDER`."""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any

from loopx.capabilities.api import KINDS, Channel, Extension, Notice, View
from loopx.model.todo import Todo


def answer(request: dict[str, Any]) -> object:
    """Load the extension, and run one step: describe, observe, decide, or one of a channel."""
    extension = EntryPoint("extension", request["target"], "loopx.extensions").load()
    if not isinstance(extension, Extension):
        raise TypeError("the entry point does not name a loopx.capabilities.api.Extension")
    if request["step"] == "describe":
        return _describe(extension)
    if request["step"] in ("check", "send", "receive"):
        channels = {channel.scheme: channel for channel in extension.channels}
        return _use(channels[request["id"]], request)
    view = View(**{**request["view"], "todos": [Todo.restore(todo) for todo in request["view"]["todos"]]})
    if request["step"] == "observe":
        providers = {provider.id: provider for provider in extension.providers}
        return providers[request["id"]].observe(view)
    capabilities = {capability.id: capability for capability in extension.capabilities}
    decide = capabilities[request["id"]].decide
    if not decide:
        return []
    return [_as_json(transition) for transition in decide(view, request["seen"]) or ()]


def _use(channel: Channel, request: dict[str, Any]) -> object:
    url = request["url"]
    if request["step"] == "check":
        channel.check(url)
        return None
    if request["step"] == "receive":
        return [asdict(message) for message in channel.receive(url, request["since"])]
    message_ids = []
    try:
        for fields in request["notices"]:
            message_ids.append(channel.send(url, Notice(**fields)))
    except Exception as error:  # those that were sent before it must not be sent again
        return {"message_ids": message_ids, "error": _cause(error)}
    return {"message_ids": message_ids, "error": None}


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _as_json(proposed: Any) -> object:
    """A transition's kind and fields. Any other value goes back as it is, for the caller to refuse."""
    if is_dataclass(proposed) and not isinstance(proposed, type):
        kinds: Mapping[Any, str] = KINDS
        return {"kind": kinds.get(type(proposed)), **asdict(proposed)}
    return proposed


def _describe(extension: Extension) -> dict[str, Any]:
    capabilities = [
        {
            "id": capability.id,
            "summary": capability.summary,
            "settings": [*map(asdict, capability.settings)],
            "every": capability.every,
        }
        for capability in extension.capabilities
    ]
    manifest = {
        "api": extension.api,
        "timeout": extension.timeout,
        "permissions": extension.permissions,
        "capabilities": capabilities,
        "providers": [
            {"id": provider.id, "capability": provider.capability} for provider in extension.providers
        ],
    }
    if extension.channels:
        manifest["channels"] = [{"scheme": each.scheme, "name": each.name} for each in extension.channels]
    return manifest


def main(folder: Path) -> None:
    """Read the file `request` in the folder, and write the file `answer`."""
    try:
        reply = json.dumps({"answer": answer(json.loads((folder / "request").read_bytes()))})
    except Exception as error:  # an extension may raise anything
        reply = json.dumps({"error": _cause(error)})
    (folder / "answer").write_text(reply)
    os._exit(0)  # a thread that the extension left running must not hold the answer back


if __name__ == "__main__":
    main(Path(sys.argv[1]))
