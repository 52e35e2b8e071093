"""Totals for a folder and everything below it, closed todos and old runs included.

The totals are cached for each folder and summed upward. After a write, only the folders on the changed
path are counted again, so an old goal is as quick to read as a new one.
"""

from typing_extensions import TypedDict

from loopx.kernel.tree import Tree, records_in, subfolders_of
from loopx.model import layout
from loopx.model.record import Leak, Record, Unreadable
from loopx.model.run import Run
from loopx.model.todo import Todo


class FolderStats(TypedDict):
    """The rows are plain tuples, since the cache holds only built-in types."""

    counts: dict[str, int]  # todos by status, and "runs"
    unreadable: list[tuple[str, int | None, str]]  # path, line, cause
    leaks: list[tuple[str, Leak]]  # path, leak
    cut_short: list[tuple[str, str, int]]  # path, field, line
    misplaced: list[tuple[str, str]]  # id and path of each record that is outside its usual folder
    reworded: list[tuple[str, str]]  # gate id and todo id, where the todo was reworded after its approval
    parents: list[str]  # the ids that open todos give as their parent
    closing_parent_count: int  # open todos that will close with their children
    optional_count: int  # open todos that are optional
    meaning: int  # the sum of every todo's `meaning`
    latest: dict[str, str]  # when a todo was last "added", "changed" or "closed_out" (with no follow-up)


def folder_stats(tree: Tree, folder: str) -> FolderStats:
    """Count a folder's records and add the totals of its subfolders. Call it through `Tree.memo`."""
    total = FolderStats(
        counts={},
        unreadable=[],
        leaks=[],
        cut_short=[],
        misplaced=[],
        reworded=[],
        parents=[],
        closing_parent_count=0,
        optional_count=0,
        meaning=0,
        latest={},
    )
    for _, record in sorted(tree.records(folder).items()):
        _add_record(total, record)
    for name in sorted(subfolders_of(tree, folder)):
        _add_subfolder(total, tree.memo(layout.join(folder, name), folder_stats))
    total["parents"] = list(dict.fromkeys(total["parents"]))
    return total


def _add_subfolder(total: FolderStats, part: FolderStats) -> None:
    counts = total["counts"]
    for key, count in part["counts"].items():
        counts[key] = counts.get(key, 0) + count
    for event, time in part["latest"].items():
        _keep_latest(total, event, time)
    total["unreadable"] += part["unreadable"]
    total["leaks"] += part["leaks"]
    total["cut_short"] += part["cut_short"]
    total["misplaced"] += part["misplaced"]
    total["reworded"] += part["reworded"]
    total["parents"] += part["parents"]
    total["closing_parent_count"] += part["closing_parent_count"]
    total["optional_count"] += part["optional_count"]
    total["meaning"] += part["meaning"]


def _add_record(total: FolderStats, record: Record) -> None:
    for leak in record.leaks:
        total["leaks"].append((record.path, leak))
    for field, line in record.cut_short:
        total["cut_short"].append((record.path, field, line))
    if record.found_at:
        total["misplaced"].append((layout.stem(record.found_at), record.found_at))
    if isinstance(record, Unreadable):
        total["unreadable"].append((record.location, record.line, record.cause))
    elif isinstance(record, Run):
        total["counts"]["runs"] = total["counts"].get("runs", 0) + 1
    elif isinstance(record, Todo):
        _add_todo(total, record)


def _add_todo(total: FolderStats, todo: Todo) -> None:
    total["counts"][todo.status] = total["counts"].get(todo.status, 0) + 1
    total["meaning"] += todo.meaning
    _keep_latest(total, "added", todo.reopened_at or todo.created_at)
    _keep_latest(total, "changed", todo.updated_at or todo.created_at)
    if todo.no_follow_up:
        _keep_latest(total, "closed_out", todo.closed_at)
    if todo.closed:
        return
    if todo.closes_with_children:
        total["closing_parent_count"] += 1
    if todo.optional:
        total["optional_count"] += 1
    if todo.parent:
        total["parents"].append(todo.parent)
    for ruling in todo.rulings:
        if ruling["decision"] == "approved" and ruling["wording"] != todo.wording:
            total["reworded"].append((ruling["gate_id"], todo.todo_id))


def _keep_latest(total: FolderStats, event: str, time: str | None) -> None:
    if time and time > total["latest"].get(event, ""):
        total["latest"][event] = time


def statuses(tree: Tree, folder: str) -> dict[str, str]:
    """The status of each todo in one folder, by id. Checking a dependency needs no more than this."""
    return {todo.todo_id: todo.status for todo in records_in(tree, folder, Todo)}


def commits(tree: Tree, folder: str) -> dict[str, str]:
    """The commit that holds the work of each todo in one folder, by id."""
    return {todo.todo_id: todo.commit for todo in records_in(tree, folder, Todo) if todo.commit}
