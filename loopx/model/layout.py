"""Which kind of record a path holds. Each record's `home` gives the other direction."""

from functools import cache
from importlib import import_module

from loopx.model.record import Document, Record

# Named, not imported: a command pays only for the kinds that it meets.
PROJECT_FOLDERS = {
    "": "project.Project",
    "keys": "project.Receipt",
    "conflicts": "conflict.Conflict",
    "rollbacks": "rollback.Rollback",
}
GOAL_FOLDERS = {
    "": "goal.Goal",
    "todos": "todo.Todo",
    "archive": "todo.Todo",
    "leases": "todo.Lease",
    "gates": "gate.Gate",
    "runs": "run.Run",
    "spend": "run.Spend",
    "observations": "observation.Observation",
    "bundles": "bundle.Bundle",
}


@cache
def folder_kind(folder: str) -> type[Record] | None:
    parts = [*folder.split("/"), "", ""]
    if parts[0] != "goals":
        name = PROJECT_FOLDERS.get(parts[0])
    elif parts[1]:
        name = GOAL_FOLDERS.get("gates" if parts[2:4] == ["archive", "gates"] else parts[2])
    else:
        name = None
    if name is None:
        return None
    module, _, cls = name.partition(".")
    kind: type[Record] = getattr(import_module(f"loopx.model.{module}"), cls)
    return kind


def kind_of(path: str) -> type[Record] | None:
    """None for a file that loopx carries along without reading."""
    folder, _, name = path.rpartition("/")
    kind = folder_kind(folder)
    if not folder:
        return kind if name == "loopx.yaml" else None
    if folder == f"goals/{goal_of(path)}":
        return {"goal.yaml": kind, "STATE.md": Document}.get(name)
    if kind is None or name.startswith(".") or name == "README.md":
        return None
    return kind if name.lower().endswith(".md" if kind.BODY else (".yaml", ".yml")) else None


def goal_of(path: str) -> str | None:
    parts = path.split("/")
    return parts[1] if parts[0] == "goals" and len(parts) > 2 else None


def stem(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[0]


def is_history(folder: str) -> bool:
    """Folders that grow with a goal's age, and so are not kept in memory."""
    parts = [*folder.split("/"), "", ""]
    return parts[0] == "keys" or parts[2] in ("archive", "runs", "spend")
