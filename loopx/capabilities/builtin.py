"""What a built-in capability has beyond an extension's, and what the built-ins share."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopx.capabilities.api import Capability, View
from loopx.errors import Refused
from loopx.store.codec import validate
from loopx.store.yamltext import BadText

MAX_FILES = 10_000


@dataclass(frozen=True)
class BuiltIn(Capability):
    """A capability that ships with LoopX, and runs in its process."""

    report: Callable[[View], Mapping[str, Any]] | None = None  # for `capability show`; reads only the state
    check: Callable[[Mapping[str, str]], object] | None = None  # raises ValueError for bad settings
    subjects: Sequence[str] = ()  # kinds of subject that it owns, besides its id
    needs: Sequence[str] = ()  # capabilities that are switched on with it


def checked(kind: Any, data: object, source: str = "The provider's answer") -> Any:
    """Validate outside data as the type `kind`. `source` names the data in the error."""
    try:
        return validate(kind, data)
    except BadText as error:
        message = f"{source} is malformed: {error}."
        raise Refused("bad_observation", message, "Correct it, then run the capability again.") from None


def inside(folder: str) -> str:
    """Refuse a folder setting that points outside the project, since it comes from shared state."""
    if folder.startswith(("/", "~")) or ".." in folder.split("/"):
        raise ValueError("folder: give a path inside the project, relative to its root")
    return folder


def files(folder: str) -> list[Path] | None:
    """The files directly in a folder, less hidden ones and editors' backups. None if it is missing."""
    if not os.path.isdir(folder):
        return None
    paths = [
        path
        for path in Path(folder).iterdir()
        if not path.name.startswith(".") and not path.name.endswith("~")
    ]
    if len(paths) > MAX_FILES:
        raise Refused("too_many_files", f"The folder has over {MAX_FILES:,} files.", "Move old ones away.")
    return sorted(path for path in paths if path.is_file())
