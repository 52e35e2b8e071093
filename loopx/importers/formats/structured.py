"""Tasks in JSON or YAML: plain records, `gh issue list --json`, Taskmaster and Ralph."""

import math
import re
from typing import Any

from loopx.importers.formats import fields
from loopx.importers.formats.task import Task, TaskFile
from loopx.importers.untyped import Data, as_fields, as_list, as_text, is_set
from loopx.store.yamltext import BadText

LIST_KEYS = ("todos", "tasks", "issues", "items", "stories", "subtasks", "children")
LEFT_OUT = "these keys belong to no task, and are left out"
_RANK = re.compile(r"\d{1,9}(?:\.\d+)?")


class LocatedRecord(dict[str, Any]):
    """A mapping that knows the line it starts on."""

    line: int


def read(found: TaskFile, line: int, document: object) -> None:
    """Add the tasks of one top-level value: a task, a list of them, or an object that holds the list."""
    if not isinstance(document, dict):
        _read_list(found, line, document)
        return
    if document.get("truncated") is True:
        raise BadText("this list was cut short; use `loopx export`", line)
    keys = {fields.key_name(key): key for key in document}
    lists = _list_keys(document)
    if "user_stories" in keys:
        _read_ralph(found, line, document[keys["user_stories"]])
        _name_others(found, document, keys["user_stories"])
    elif _is_taskmaster(document):
        _read_taskmaster(found, line, "master", document)
    elif document and all("tasks" in as_fields(each) for each in document.values()):
        for tag, tagged in document.items():
            _read_taskmaster(found, line, tag, as_fields(tagged))
    elif lists and "title" not in keys and "id" not in keys:
        for key in lists:
            _read_list(found, line, document[key])
        if "ok" not in document:  # the rest of what `--format json` prints is about the command
            _name_others(found, document, *lists)
    else:
        _read_task(found, line, document)


def _list_keys(record: Data) -> list[str]:
    return [key for key in record if fields.key_name(key) in LIST_KEYS and isinstance(record[key], list)]


def _name_others(found: TaskFile, document: Data, *used: str) -> None:
    for key, value in document.items():
        if key not in used and is_set(value):
            found.warn(LEFT_OUT, key)


def _records(line: int, listed: object) -> list[tuple[int, Data]]:
    """A copy of each record of a list, with its line if that is known. Text alone is a title."""
    records = []
    for each in as_list(listed):
        if isinstance(each, dict):
            records.append((getattr(each, "line", line), dict(each)))
        elif isinstance(each, str) and isinstance(listed, list):
            records.append((line, {"title": each}))
        else:
            raise BadText("expected a list of tasks, each a title or an object with one", line)
    return records


def _read_list(found: TaskFile, line: int, listed: object, parent: Task | None = None) -> None:
    for own_line, record in _records(line, listed):
        _read_task(found, own_line, record, parent)


def _read_task(found: TaskFile, line: int, record: Data, parent: Task | None = None) -> None:
    children = [record.pop(key) for key in _list_keys(record)]
    if _is_github_issue(record):
        task = _read_github_issue(found, line, record)
    else:
        task = fields.read(found, line, record)
    if parent:
        _make_part_of(task, parent)
    for listed in children:
        _read_list(found, line, listed, task)


def _make_part_of(task: Task, parent: Task) -> None:
    """A part cannot start before its whole may, and is not wanted if the whole is not."""
    task.parent = parent
    if parent.values.get("depends_on"):
        task.add("depends_on", *parent.values["depends_on"])
    if parent.values.get("status") in ("cancelled", "deferred") and task.holds_later_work:
        task.values["status"] = parent.values["status"]


def _is_github_issue(record: Data) -> bool:
    return type(record.get("number")) is int and "title" in record


def _read_github_issue(found: TaskFile, line: int, record: Data) -> Task:
    repository = as_text(record.get("url")).rpartition("/issues/")[0]

    def references(value: object) -> list[str]:
        """`gh-12` for an issue of this repository, and the address of any other."""
        names = []
        for issue in as_list(as_fields(value).get("nodes", value)):
            url = as_text(as_fields(issue).get("url"))
            if repository and url and not url.startswith(f"{repository}/"):
                names.append(url)
            else:
                names.append(f"gh-{as_fields(issue).get('number', issue)}")
        return names

    record["node_id"] = record.pop("id", None)
    record["id"] = f"gh-{record.pop('number')}"
    record["issueType"] = as_fields(record.get("issueType")).get("name")
    record["blocking"] = references(record.get("blocking"))
    blocked_by = record.pop("blockedBy", None)
    blockers = as_list(as_fields(blocked_by).get("nodes", blocked_by))
    open_blockers = [each for each in blockers if as_fields(each).get("state") != "CLOSED"]
    related = {"parent": references(record.pop("parent", None)), "depends_on": references(open_blockers)}
    task = fields.read(found, line, record, from_tracker=True)
    for blocker in blockers:
        if blocker not in open_blockers:
            task.add("links", *(f"depends_on:{name}" for name in references(blocker)))
    for field, names in related.items():
        for name in names:
            if "/" in name:
                task.add("links", f"{field}:{name}")
                if field == "depends_on" and task.holds_later_work:
                    task.values.update(status="blocked", reason=f"It is blocked by {name}.")
            elif field == "parent":
                task.values["parent"] = name
            else:
                task.add("depends_on", name)
    return task


def _is_taskmaster(document: Data) -> bool:
    """Its older files have no tags. Their tasks are numbered, and have a test strategy or subtasks."""
    for task in as_list(document.get("tasks")):
        if not isinstance(task, dict) or not as_text(task.get("id")).isdecimal():
            return False
        if "testStrategy" in task or "subtasks" in task:
            return True
    return False


def _read_taskmaster(found: TaskFile, line: int, tag: str, document: Data) -> None:
    """Each tag numbers its tasks from 1, and each task its subtasks, so the ids get prefixes."""
    prefix = "task"
    if tag != "master":
        prefix = re.sub(r"[^A-Za-z0-9]+", "-", tag).strip("-") or "tag"
    for own_line, record in _records(line, document["tasks"]):
        number = as_text(record.get("id"))
        subtasks = _records(own_line, record.pop("subtasks", None))
        if number:
            record["id"] = f"{prefix}-{number}"
        record["dependencies"] = [f"{prefix}-{each}" for each in as_list(record.get("dependencies"))]
        task = fields.read(found, own_line, record)
        siblings = {as_text(subtask.get("id")) for _, subtask in subtasks}
        for subtask_line, subtask in subtasks:
            if number and is_set(subtask.get("id")):
                subtask["id"] = f"{prefix}-{number}.{as_text(subtask['id']).rpartition('.')[2]}"
            needed = []
            for reference in map(as_text, as_list(subtask.get("dependencies"))):
                if reference in siblings and "." not in reference:
                    reference = f"{number}.{reference}"
                needed.append(f"{prefix}-{reference}")
            subtask["dependencies"] = needed
            subtask.setdefault("priority", task.values.get("priority"))
            _make_part_of(fields.read(found, subtask_line, subtask), task)
    _name_others(found, document, "tasks")


def _read_ralph(found: TaskFile, line: int, stories: object) -> None:
    """Ralph's `priority` is a rank. Stories run one by one in that order, unless they name dependencies."""

    def rank(story: Data) -> float:
        given = as_text(story.get("priority"))
        if _RANK.fullmatch(given):
            return float(given)
        return math.inf

    tasks = []
    for own_line, story in sorted(_records(line, stories), key=lambda located: rank(located[1])):
        kept = {}
        if rank(story) < math.inf:
            kept["priority"] = as_text(story.pop("priority"))
        task = fields.read(found, own_line, story)
        task.kept.update(kept)
        tasks.append(task)
    if any(task.values.get("depends_on") for task in tasks):
        return
    previous: list[Task] = []
    for task in tasks:
        if task.holds_later_work:
            task.after += previous
            previous = [task]
