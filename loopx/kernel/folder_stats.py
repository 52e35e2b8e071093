"""Everything that must be known about a whole folder, history included.

A census is remembered per folder and summed upward. After a write only the folders on the changed
path are counted again, which is why a goal's age costs nothing.
"""

from typing_extensions import TypedDict

from loopx.kernel.tree import Tree, join
from loopx.model.layout import stem
from loopx.model.record import Leak, Record, Unreadable
from loopx.model.run import Run
from loopx.model.todo import Todo


class FolderStats(TypedDict):
    counts: dict[str, int]  # todos by status, and "runs"
    unreadable: list[tuple[str, int | None, str]]  # path, line, cause
    leaks: list[tuple[str, Leak]]
    cut_short: list[tuple[str, str, int]]  # path, field, line
    strays: list[tuple[str, str]]  # id and path of records that are not at home
    reworded: list[tuple[str, str]]  # gate and todo, where an approval no longer stands
    parents: list[str]  # the ids that open todos give as their parent
    closing_parent_count: int  # open todos that will close with their children
    optional_count: int  # of open todos
    meaning: int  # the sum of the todos' checksums
    latest: dict[str, str]  # when a todo was last "added", "changed" or "closed_out"


def folder_stats(tree: Tree, folder: str) -> FolderStats:
    total = FolderStats(
        counts={},
        unreadable=[],
        leaks=[],
        cut_short=[],
        strays=[],
        reworded=[],
        parents=[],
        closing_parent_count=0,
        optional_count=0,
        meaning=0,
        latest={},
    )
    for _, found in sorted(tree.records(folder).items()):
        _count(total, found)
    for name in sorted(tree.listing(folder)[1]):
        part = tree.memo(join(folder, name), folder_stats)
        for key, count in part["counts"].items():
            total["counts"][key] = total["counts"].get(key, 0) + count
        for key, time in part["latest"].items():
            _note(total, key, time)
        total["unreadable"] += part["unreadable"]
        total["leaks"] += part["leaks"]
        total["cut_short"] += part["cut_short"]
        total["strays"] += part["strays"]
        total["reworded"] += part["reworded"]
        total["parents"] += part["parents"]
        total["closing_parent_count"] += part["closing_parent_count"]
        total["optional_count"] += part["optional_count"]
        total["meaning"] += part["meaning"]
    total["parents"] = list(dict.fromkeys(total["parents"]))
    return total


def _count(total: FolderStats, found: Record) -> None:
    if found.leaks:
        total["leaks"] += [(found.path, leak) for leak in found.leaks]
    if found.cut_short:
        total["cut_short"] += [(found.path, field, line) for field, line in found.cut_short]
    if found.found_at:
        total["strays"].append((stem(found.found_at), found.found_at))
    if isinstance(found, Unreadable):
        total["unreadable"].append((found.location, found.line, found.cause))
    elif isinstance(found, Run):
        total["counts"]["runs"] = total["counts"].get("runs", 0) + 1
    elif isinstance(found, Todo):
        total["counts"][found.status] = total["counts"].get(found.status, 0) + 1
        total["meaning"] += found.meaning
        if not found.closed:
            total["closing_parent_count"] += bool(found.closes_with_children)
            total["optional_count"] += found.optional
            if found.parent:
                total["parents"].append(found.parent)
        _note(total, "added", found.reopened_at or found.created_at)
        _note(total, "changed", found.updated_at or found.created_at)
        _note(total, "closed_out", found.closed_at if found.no_follow_up else None)
        total["reworded"] += [
            (ruling["gate_id"], found.todo_id)
            for ruling in found.rulings
            if not found.closed and ruling["decision"] == "approved" and ruling["wording"] != found.wording
        ]


def _note(total: FolderStats, key: str, time: str | None) -> None:
    if time and time > total["latest"].get(key, ""):
        total["latest"][key] = time


def statuses(tree: Tree, folder: str) -> dict[str, str]:
    """The status of each todo in one folder: all that a dependent needs from the archive."""
    return {each.todo_id: each.status for each in tree.records(folder).values() if isinstance(each, Todo)}


def commits(tree: Tree, folder: str) -> dict[str, str]:
    todos = (each for each in tree.records(folder).values() if isinstance(each, Todo))
    return {todo.todo_id: todo.commit for todo in todos if todo.commit}
