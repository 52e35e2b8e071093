"""Turning a record with any tool's keys into a task with a todo's fields."""

import re
import unicodedata
from dataclasses import fields
from difflib import get_close_matches
from functools import lru_cache

from loopx.importers import acceptance
from loopx.importers.formats import vocabulary
from loopx.importers.formats.task import Task, TaskFile
from loopx.importers.untyped import Data, as_fields, as_list, as_text, is_set, unknown_keys
from loopx.kernel.operation import spelling
from loopx.kernel.todos import TodoFields
from loopx.model.project import FORMAT
from loopx.model.record import ABOUT_THE_FILE
from loopx.model.todo import Todo
from loopx.model.values import clip
from loopx.store import codec
from loopx.store.yamltext import BadText, field_name

EXPORTED = "exported"  # the key that marks a line of `loopx export`; its value is the state format
_FIELDS = [name for name in Todo.__dataclass_fields__ if name not in ABOUT_THE_FILE]
# A field may be given by its name, its singular or its flag.
SPELLINGS = {
    **{field_name(spelling(each).lstrip("-")): each.name for each in fields(TodoFields)},
    **{name.removesuffix("s"): name for name in _FIELDS if name not in ("status", "notes")},
    **{name: name for name in (*_FIELDS, EXPORTED)},
    "id": "todo_id",
    "dependencies": "depends_on",
}
# Other tools' names for a field, best first. One is used only if the field is not given by a better name.
SYNONYMS = {
    "title": ("summary", "task_name", "task", "name", "subject", "todo", "item", "content", "text"),
    "todo_id": ("issue_key", "key", "identifier", "task_id"),
    "description": ("body", "details"),
    "status": ("state",),
    "action_kind": ("issue_type",),
    "labels": ("tags",),
    "parent": ("parent_key", "parent_issue", "parent_id", "parent_task", "custom_field_(epic_link)"),
    "depends_on": ("blocked_by", "inward_issue_link_(blocks)", "depends", "predecessors"),
    "acceptance": ("acceptance_criteria", "custom_field_(acceptance_criteria)", "test_strategy"),
    "notes": ("comments", "comment", "note"),
}
KNOWN_KEYS = {*SPELLINGS, *(key for keys in SYNONYMS.values() for key in keys)}
TITLE_KEYS = ("title", *SYNONYMS["title"])
BLOCKS_KEYS = ("blocks", "blocking", "outward_issue_link_(blocks)")
DONE_KEYS = ("done", "completed", "complete", "passes", "closed", "completed_at")
ROW_NUMBER_KEYS = ("issue_id", "#")
KEPT = "these are not fields of a todo, and are kept under `imported`"
_GUARD_KEYS = [key for key, name in SPELLINGS.items() if Todo.policy(name).guard]
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SEPARATOR = re.compile(r"[,;\n]")


@lru_cache(maxsize=4096)
def key_name(key: str) -> str:
    """`Depends-On`, `dependsOn` and `--depends-on` are all `depends_on`."""
    key = unicodedata.normalize("NFKC", key)
    return field_name(_WORD_START.sub("_", key.strip().lstrip("-").rstrip("?:")))


def read(found: TaskFile, line: int, record: Data, from_tracker: bool = False) -> Task:
    """Add the task that a record describes."""
    task = Task(line, from_tracker=from_tracker)
    others = _take_fields(task, record)
    version = task.values.pop(EXPORTED, None)
    if version is not None and as_text(version) not in map(str, range(1, FORMAT + 1)):
        raise BadText("exported by a newer loopx; upgrade this one", line)
    task.exported = version is not None
    if not task.exported:
        _take_synonyms(task, record, others)
        _read_status(found, task, {name: record[key] for name, key in others.items()})
        _read_values(task)
    if "title" not in task.values:
        raise BadText(_missing_title(record), line)
    for name, key in others.items():
        _refuse_misspelt_guard(name, key, line)
        task.kept[clip(key.strip(), 200) or "unnamed"] = as_text(record[key])
        says_whether_done = name in DONE_KEYS and vocabulary.switch(record[key]) is not None
        if not says_whether_done:
            found.warn(KEPT, key)
        if name in ROW_NUMBER_KEYS:
            task.other_names.append(as_text(record[key]))
    found.add(task)
    return task


def _take_fields(task: Task, record: Data) -> dict[str, str]:
    """Copy the record's todo fields to the task. Returns its other keys, each by its tidy name."""
    others: dict[str, str] = {}
    for key, value in record.items():
        if not is_set(value):
            continue
        name = key_name(key)
        # A tracker's `createdAt` is kept as text: as `created_at` it would override the file's order.
        foreign_time = name.endswith("_at") and name != field_name(key)
        if name not in SPELLINGS or foreign_time:
            if name in others:
                name = f"{name} {len(others)}"
            others[name] = key
        elif SPELLINGS[name] in task.values:
            raise BadText(f"{SPELLINGS[name]} appears twice, in two spellings", task.line)
        else:
            task.values[SPELLINGS[name]] = value
    return others


def _take_synonyms(task: Task, record: Data, others: dict[str, str]) -> None:
    for field, synonyms in SYNONYMS.items():
        for name in synonyms:
            if name in others and field not in task.values:
                task.values[field] = record[others.pop(name)]
    if "details" in others:
        details = as_text(record[others.pop("details")])
        task.values["description"] = f"{as_text(task.values['description'])}\n\n{details.strip()}"
    if "test_strategy" in others:
        criteria = acceptance.sentences(task.values["acceptance"])
        task.values["acceptance"] = criteria + acceptance.sentences(record[others.pop("test_strategy")])
    for name in BLOCKS_KEYS:
        if name in others:
            task.blocks += map(as_text, _split(record[others.pop(name)]))


def _read_status(found: TaskFile, task: Task, others: Data) -> None:
    """Work out the status from the field itself, and from the fields that trackers qualify it with."""
    given = task.values.get("status")
    status = vocabulary.status(given) or _implied_status(others)
    if status == "done":
        for name in ("resolution", "state_reason"):
            if vocabulary.status(others.get(name)) == "cancelled":
                status = "cancelled"
    if status is None and given is None:
        return
    if status is None:
        status = "blocked"
        task.values.setdefault("reason", f"Its status was {as_text(given)}. Reopen it if it is still to do.")
        found.warn("todos with these unknown statuses are blocked", given)
    elif status == vocabulary.STARTED and task.from_tracker:
        status = "blocked"
        task.values.setdefault("reason", f"Its status was {as_text(given)}. Reopen it if nobody is on it.")
    elif status == vocabulary.STARTED:
        status = "open"
        task.kept["status"] = as_text(given)
    task.values["status"] = status


def _implied_status(others: Data) -> str | None:
    if "canceled" in others and vocabulary.switch(others["canceled"]) is not False:
        return "cancelled"
    for name in DONE_KEYS:
        holds_date = re.search(r"\d{4}|\d/\d+/\d", as_text(others.get(name)))
        if holds_date or (name in others and vocabulary.switch(others[name])):
            return "done"
    return vocabulary.status(others.get("status_category"))


def _read_values(task: Task) -> None:
    """Read each value as its writer meant it."""
    values = task.values
    if "priority" in values:
        values["priority"] = vocabulary.priority(values["priority"])
    if "optional" in values and vocabulary.switch(values["optional"]) is not None:
        values["optional"] = vocabulary.switch(values["optional"])
    if "labels" in values:
        values["labels"] = [as_fields(each).get("name", each) for each in _split(values["labels"])]
    if "depends_on" in values:
        values["depends_on"] = _split(values["depends_on"])
    if "notes" in values:
        values["notes"] = [_note(each) for each in as_list(values["notes"])]
    if "acceptance" in values:
        values["acceptance"] = acceptance.sentences(values["acceptance"])
    else:
        add_stated_acceptance(task)


def add_stated_acceptance(task: Task) -> None:
    criteria = acceptance.in_description(as_text(task.values.get("description")))
    if criteria:
        task.add("acceptance", *criteria)


def _split(value: object) -> list[object]:
    """`bug, api` is two items. The items of a real list are left whole."""
    if isinstance(value, str):
        return as_list([part.strip() for part in _SEPARATOR.split(value)])
    return as_list(value)


def _note(value: object) -> Data:
    note = as_fields(value)
    if "body" in note:  # a comment on GitHub
        author = as_fields(note.get("author")).get("login")
        note = {"text": note["body"] or "", "by": author, "at": note.get("createdat")}
        return {key: each for key, each in note.items() if each or key == "text"}
    return note or {"text": value}


def _missing_title(record: Data) -> str:
    for key in record:
        if key_name(key) != "title" and get_close_matches(key_name(key[:60]), ["title"], 1):
            return f"title: is missing; for {key[:60]!r}, try title"
    if len(record) == 1:
        key = next(iter(record))
        if key_name(key) not in SPELLINGS:
            return f"title: is missing; if {key[:60]!r} and its colon begin the title, put it all in quotes"
    return "title: is missing"


@lru_cache(maxsize=4096)
def _guard_meant(name: str) -> str | None:
    for meant in get_close_matches(name[:60], _GUARD_KEYS, 1, cutoff=0.88):
        return SPELLINGS[meant]
    return None


def _refuse_misspelt_guard(name: str, key: str, line: int) -> None:
    """Kept as text, `depend_on` would let the todo run early."""
    meant = _guard_meant(name)
    if meant:
        raise BadText(f"{key[:60]!r} is not a field of a todo, and would guard nothing; try {meant}", line)


def validate(found: TaskFile, task: Task) -> None:
    """Replace the task's values by their tidy forms, or raise `BadText`."""
    values = task.values
    try:
        todo = codec.validate(Todo, {"goal_id": "unset", "todo_id": "unset", **values})
        if task.kept:
            codec.validate(
                Todo, {"goal_id": "unset", "todo_id": "unset", "title": "-", "imported": task.kept}
            )
    except BadText as error:
        # The title tells apart the tasks of a document that has only one line number.
        title = clip(as_text(values.get("title")), 60)
        raise BadText(f"{clip(str(error), 300)} (in {title!r})", task.line) from None
    for key in unknown_keys(values, todo.values()):
        task.kept[clip(key, 200)] = as_text(values.get(key.partition(".")[0]))
        found.warn(KEPT, key)
    task.values = {name: getattr(todo, name) for name in values}
