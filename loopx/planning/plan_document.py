"""A plan as one YAML document, for a person or an agent to edit. JSON of the same shape is read too."""

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from loopx.errors import UsageError
from loopx.kernel import planned, plans
from loopx.kernel.planned import Planned
from loopx.kernel.plans import Content
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.model.values import clip, conform, line
from loopx.planning.drafts import PlanDraft
from loopx.store import yamltext
from loopx.store.yamltext import BadText

MOST_BYTES = 2 << 20
MOST_TODOS = 500
OWN_KEYS = ("id", "title", "blocked")
SHOWN_ONLY = ("todo_id", "goal_id", "status")  # `plan show` gives these, and a caller may send them back
HEADER = """\
# Change, add, remove or reorder anything, then save. An empty file changes nothing.
# `validators` test the whole project after every todo, and `setup` prepares a fresh clone for them.
# A todo takes the fields of `loopx todo add`. `depends_on` and `parent` name other todos by `id`.
"""


def labels(todos: Iterable[Todo]) -> dict[str, str]:
    """The short name of each todo of a draft, by its id."""
    return {todo.todo_id: str(number) for number, todo in enumerate(todos, 1)}


def write(draft: PlanDraft) -> str:
    label_of = labels(draft.todos)
    settings = {name: getattr(draft.goal, name) for name in plans.SETTINGS}
    todos = []
    for todo in draft.todos:
        given = todo.given()
        given["depends_on"] = [label_of.get(each, each) for each in todo.depends_on]
        given["parent"] = label_of.get(todo.parent or "", todo.parent)
        entry = {"id": label_of[todo.todo_id], "title": todo.title}
        if todo.status == "blocked":
            entry["blocked"] = todo.reason or "No reason was given."
        todos.append({**entry, **{name: given[name] for name in planned.FIELDS if given.get(name)}})
    return HEADER + yamltext.dump({**settings, "todos": todos})


def read(text: str, old: PlanDraft | None) -> Content:
    """What the document says. It raises `BadText`. A todo whose `id` the `old` draft has is the same todo."""
    data = _parse(text)
    _require_known(data, (*plans.SETTINGS, "todos"), "")
    entries = data.get("todos")
    if not isinstance(entries, list) or not entries:
        raise BadText("`todos` has to list at least one todo; to drop the plan, run `loopx plan reject`")
    if len(entries) > MOST_TODOS:
        raise BadText(f"more than the limit of {MOST_TODOS} todos")
    entries = [_as_mapping(entry) for entry in entries]
    old_ids = {}
    if old:
        old_ids = {label: todo_id for todo_id, label in labels(old.todos).items()}
    positions = _positions(entries, old_ids)
    removed = {*old_ids, *old_ids.values()} - positions.keys()
    return Content(
        {name: _setting(name, data[name]) for name in plans.SETTINGS if name in data},
        [_todo(entry, number, positions, removed) for number, entry in enumerate(entries, 1)],
        [old_ids.get(str(entry.get("id"))) for entry in entries],
    )


def says_the_same(content: Content, draft: PlanDraft) -> bool:
    """Whether saving the content would leave the draft as it is."""
    stored = read(write(draft), draft)
    return content._replace(settings={**stored.settings, **content.settings}) == stored


def _parse(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("{"):
        try:
            found: dict[str, Any] = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise BadText(f"invalid JSON: {error}") from None
        return found
    data, entries = yamltext.parse(text)
    for entry in entries.values():
        cut_at = yamltext.cut_short_at(text, entry)
        if cut_at:
            raise BadText(
                "YAML reads an unquoted # as the start of a comment; put the text in quotes", cut_at
            )
    return data


def _as_mapping(entry: object) -> dict[str, Any]:
    if isinstance(entry, dict):
        return entry
    return {"title": entry}


def _require_known(given: Iterable[str], known: Iterable[str], where: str) -> None:
    known = list(known)
    for key in given:
        if key not in known:
            similar = get_close_matches(key, known, 1) or known
            raise BadText(f"{where}there is no field `{clip(key, 60)}`; write {' or '.join(similar)}")


def _positions(entries: list[dict[str, Any]], old_ids: Mapping[str, str]) -> dict[str, int]:
    """Where each todo is in the list, by its `id` and by the todo id that goes with that."""
    positions = {}
    for position, entry in enumerate(entries):
        if entry.get("id") is None:
            continue
        label = str(entry["id"])
        if label in positions:
            raise BadText(f"two todos have the id {clip(label, 60)}")
        positions[label] = position
        positions[old_ids.get(label, label)] = position
    return positions


def _setting(name: str, value: object) -> Any:
    declared = Goal.__dataclass_fields__[name]
    if value in planned.UNSET and name != "objective":
        return declared.default
    try:
        if name == "objective":
            line(clip(str(value or "")))  # refuses an empty one
        return conform(declared.type, value)
    except ValueError as error:
        raise BadText(f"{name}: {error}") from None


def _todo(entry: dict[str, Any], number: int, positions: Mapping[str, int], removed: set[str]) -> Planned:
    where = f"todo {clip(str(entry.get('id') or number), 60)}: "
    _require_known(entry, (*OWN_KEYS, *SHOWN_ONLY, *planned.FIELD_BY_KEY), where)
    if not entry.get("title"):
        raise BadText(f"{where}it needs a title")

    def resolve(reference: object) -> int | str:
        name = str(reference)
        if name in removed:
            raise BadText(f"{where}it refers to todo {name}, which is no longer in the plan")
        return positions.get(name, name)

    given = {"title": entry["title"], **planned.fields_of(entry)}
    given["depends_on"] = [resolve(each) for each in given.get("depends_on", ())]
    if "parent" in given:
        given["parent"] = resolve(given["parent"])
    try:
        todo = {name: planned.checked(name, value) for name, value in given.items()}
        if entry.get("blocked"):
            todo["blocked"] = planned.checked("reason", entry["blocked"])
    except UsageError as error:
        raise BadText(where + error.message.removesuffix(".")) from None
    return todo
