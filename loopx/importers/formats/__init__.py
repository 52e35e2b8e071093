"""The file formats that `todo add --from` reads. Each reader turns text into tasks."""

import os
import re

from loopx.importers import files
from loopx.importers.formats import csv_file, fields, structured
from loopx.importers.formats.task import Task, TaskFile
from loopx.store.yamltext import BadText

EXTENSIONS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".md": "markdown",
    ".markdown": "markdown",
}
_JSON_START = re.compile(r"\s*+(?:(?:\[\s*+)?\{|\[\]\s*\Z)")
_YAML_TITLE = re.compile(r"^[ \t]*+(?:- +)?title:\s", re.MULTILINE)


def read(path: str, text: str, named_format: str | None) -> TaskFile:
    """Read the tasks of a file in the format that was named, or else the one that its extension says."""
    chosen = named_format or EXTENSIONS.get(os.path.splitext(path)[1].lower()) or _unnamed_format(text)
    found = TaskFile()
    if chosen == "json":
        for line, record in files.json_objects(text):
            structured.read(found, line, record)
    elif chosen == "yaml":
        from loopx.importers.formats import yaml_data

        for line, document in yaml_data.documents(text):
            structured.read(found, line, document)
    elif chosen == "csv":
        csv_file.read(found, text)
    else:
        from loopx.importers.formats import markdown

        markdown.read(found, text)
    _link(found.tasks)
    for task in found.tasks:
        fields.validate(found, task)
    return found


def _unnamed_format(text: str) -> str:
    """Stdin, and a file with no known extension, hold JSON Lines or a list.

    Any text can be read as a list, so a table or YAML is refused here rather than turned into junk.
    """
    if _JSON_START.match(text):
        return "json"
    if csv_file.starts_with_header(text):
        raise BadText("this looks like a table; give --from-format csv")
    if _YAML_TITLE.search(text) and "[ ]" not in text:
        raise BadText("this looks like YAML; give --from-format yaml")
    return "markdown"


def _link(tasks: list[Task]) -> None:
    """Resolve the references that name a task of the file by something other than its id."""
    ids = {str(task.values.get("todo_id")) for task in tasks}
    named: dict[str, list[Task]] = {}
    for task in tasks:
        for name in {*task.other_names, " ".join(str(task.values.get("title")).split())}:
            named.setdefault(name, []).append(task)

    def find(reference: object, line: int) -> Task | None:
        if not isinstance(reference, str) or reference in ids:
            return None
        reference = " ".join(reference.split())
        if reference not in named:
            if " " in reference:  # it cannot be a stored todo's id either
                raise BadText(f"no task in the file is called {reference[:60]!r}", line)
            return None
        if len(named[reference]) > 1:
            raise BadText(f"several tasks are called {reference[:60]!r}; refer to one by its id", line)
        return named[reference][0]

    by_id = {str(task.values.get("todo_id")): task for task in tasks}
    for task in tasks:
        if task.exported:
            continue
        parent = find(task.values.get("parent"), task.line)
        if parent:
            task.parent = parent
            del task.values["parent"]
        remaining = []
        references = task.values.pop("depends_on", ())
        whole = ", ".join(map(str, references))
        if whole in named:  # one title, which holds a comma
            references = [whole]
        for reference in references:
            blocker = find(reference, task.line)
            if blocker:
                task.after.append(blocker)
            else:
                remaining.append(reference)
        if remaining:
            task.values["depends_on"] = remaining
        for reference in task.blocks:
            blocked = by_id.get(reference) or find(reference, task.line)
            if blocked:
                blocked.after.append(task)
            else:
                task.add("links", f"blocks:{reference}")
