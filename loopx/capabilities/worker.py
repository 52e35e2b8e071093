"""The only process in which an extension's code runs: `python -m loopx.capabilities.worker FOLDER`."""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any

from loopx.capabilities.api import KINDS, Extension, View
from loopx.model.todo import Todo


def answer(request: dict[str, Any]) -> object:
    """Load the extension, and run one step: describe, observe or decide."""
    extension = EntryPoint("extension", request["target"], "loopx.extensions").load()
    if not isinstance(extension, Extension):
        raise TypeError("the entry point does not name a loopx.capabilities.api.Extension")
    if request["step"] == "describe":
        return _describe(extension)
    view = View(**{**request["view"], "todos": [Todo.restore(todo) for todo in request["view"]["todos"]]})
    if request["step"] == "observe":
        providers = {provider.id: provider for provider in extension.providers}
        return providers[request["id"]].observe(view)
    capabilities = {capability.id: capability for capability in extension.capabilities}
    decide = capabilities[request["id"]].decide
    if not decide:
        return []
    return [_as_json(transition) for transition in decide(view, request["seen"]) or ()]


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
    return {
        "api": extension.api,
        "timeout": extension.timeout,
        "permissions": extension.permissions,
        "capabilities": capabilities,
        "providers": [
            {"id": provider.id, "capability": provider.capability} for provider in extension.providers
        ],
    }


def main(folder: Path) -> None:
    """Read the file `request` in the folder, and write the file `answer`."""
    try:
        reply = json.dumps({"answer": answer(json.loads((folder / "request").read_bytes()))})
    except Exception as error:  # an extension may raise anything
        reply = json.dumps({"error": f"{type(error).__name__}: {error}"})
    (folder / "answer").write_text(reply)
    os._exit(0)  # a thread that the extension left running must not hold the answer back


if __name__ == "__main__":
    main(Path(sys.argv[1]))
