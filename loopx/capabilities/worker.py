"""The only process in which an extension's code runs: `python -m loopx.capabilities.worker FOLDER`."""

import json
import os
import sys
from dataclasses import asdict, is_dataclass
from importlib.metadata import EntryPoint
from pathlib import Path
from typing import Any

from loopx.capabilities.api import KINDS, Extension, View
from loopx.model.todo import Todo


def answer(asked: dict[str, Any]) -> object:
    extension = EntryPoint("extension", asked["target"], "loopx.extensions").load()
    if not isinstance(extension, Extension):
        raise TypeError("the entry point does not name a loopx.capabilities.api.Extension")
    if asked["step"] == "describe":
        return _describe(extension)
    view = View(**{**asked["view"], "todos": [Todo.restore(each) for each in asked["view"]["todos"]]})
    if asked["step"] == "observe":
        return {each.id: each for each in extension.providers}[asked["id"]].observe(view)
    decide = {each.id: each for each in extension.capabilities}[asked["id"]].decide
    proposed: Any = decide(view, asked["seen"]) if decide else None
    return [_plain(each) for each in proposed or ()]


def _plain(proposed: Any) -> object:
    """Whatever is no transition goes back as it is, for the caller to refuse."""
    if is_dataclass(proposed) and not isinstance(proposed, type):
        return {
            "kind": next((name for kind, name in KINDS.items() if kind is type(proposed)), None),
            **asdict(proposed),
        }
    return proposed


def _describe(extension: Extension) -> dict[str, Any]:
    capabilities = [
        {
            "id": each.id,
            "summary": each.summary,
            "settings": [*map(asdict, each.settings)],
            "every": each.every,
        }
        for each in extension.capabilities
    ]
    return {
        "api": extension.api,
        "timeout": extension.timeout,
        "permissions": extension.permissions,
        "capabilities": capabilities,
        "providers": [{"id": each.id, "capability": each.capability} for each in extension.providers],
    }


def main(folder: Path) -> None:
    try:
        said = json.dumps({"answer": answer(json.loads((folder / "request").read_bytes()))})
    except Exception as error:  # outside code
        said = json.dumps({"error": f"{type(error).__name__}: {error}"})
    (folder / "answer").write_text(said)
    os._exit(0)  # a thread that the extension left running must not hold the answer back


if __name__ == "__main__":
    main(Path(sys.argv[1]))
