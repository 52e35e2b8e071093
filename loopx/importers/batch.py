"""`todo add --from`: many todos in one commit, from JSON Lines or a Markdown checklist."""

import re
from collections.abc import Iterator
from dataclasses import fields
from difflib import get_close_matches
from typing import Any, NamedTuple

from loopx.errors import Conflict, LoopxError, Refused, UsageError
from loopx.importers import checklist, files
from loopx.importers.cargo import many, table
from loopx.importers.files import located
from loopx.importers.graph import circular, stored_ids
from loopx.kernel import todos
from loopx.kernel.cards import todo_card
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Listing, spelling
from loopx.model.goal import Goal
from loopx.model.project import FORMAT
from loopx.model.todo import Todo
from loopx.model.values import clip
from loopx.session import Session
from loopx.store import codec
from loopx.store.yamltext import BadText, field_name

EXPORTED = "exported"  # the key that marks a line of `loopx export`; its value is the state format
# What only a gate's decision or a completion sets, and so an agent may not simply declare.
EARNED = ("rulings", "no_follow_up", "awaiting_validation")
_JSON = re.compile(r"\s*(?:(?:\[\s*)?\{|\[\]\s*\Z)")
_FLAGS = {field_name(spelling(each).lstrip("-")): each.name for each in fields(todos.TodoFields)}
_FIELDS = [name for name in Todo.__dataclass_fields__ if name not in ("found_at", "leaks")]
SPELLINGS = {
    **_FLAGS,
    **{name.removesuffix("s"): name for name in _FIELDS if name not in ("status", "notes")},
    **{name: name for name in (*_FIELDS, EXPORTED)},
    "id": "todo_id",
    "dependencies": "depends_on",
}


class Entry(NamedTuple):
    line: int
    values: dict[str, Any]  # the tidy value of each field that was given
    exported: bool = False
    under: int | None = None  # the line of its parent, in a checklist


def add_batch(session: Session, source: str, defaults: dict[str, Any]) -> dict[str, Any]:
    """Add every todo in the file, or none. `defaults` fill what a line leaves out."""
    reader = files.Reader(session)
    warnings: list[str] = []
    with located(source):
        text = reader.text(source)
        entries = list(_from_json(text) if _JSON.match(text) else _from_checklist(source, text, warnings))
    reader.seal()
    if defaults and any(entry.exported for entry in entries):
        message = "Exported todos come back as they were, so they take no defaults."
        raise UsageError("invalid_usage", message, "Leave out every option but --from and --goal-id.")
    if not entries:
        warnings.append(f"{files.place(source)} holds no todo.")
    added: dict[int, Todo] = {}

    def decide(draft: Draft) -> dict[str, Any]:
        added.clear()
        notes = list(warnings)
        for goal, own in _by_goal(draft, source, entries, defaults):
            added.update(_add(draft, goal, source, own, defaults, notes))
        goal_ids = {todo.goal_id for todo in added.values()}
        draft.say(f"Add {len(added):,} todo{'s' * (len(added) != 1)}")
        draft.about = goal_ids.pop() if len(goal_ids) == 1 else None
        listing = Listing()
        return {
            "todos": [todo_card(added[line]) for line in listing.cut(sorted(added))],
            **listing.counted(len(added)),
            "added_count": len(added),
            "warnings": [session.screen.redact(each) for each in notes],
        }

    try:
        return session.transact(decide)
    except LoopxError as error:
        if error.code == "boundary_violation":  # the store names the field, and only we know the line
            for index, todo in added.items():
                with located(source, entries[index].line):
                    session.screen.admit(todo, codec.encode(todo), None)
        raise


def _from_json(text: str) -> Iterator[Entry]:
    for line, found in files.json_objects(text):
        listed = (
            found.get("todos") if "ok" in found or len(found) == 1 else None
        )  # what `--format json` prints
        if found.get("truncated") is True:
            raise BadText("this list was cut short; use `loopx export`", line)
        for raw in listed if isinstance(listed, list) else [found]:
            if not isinstance(raw, dict):
                raise BadText("expected a JSON object", line)
            yield _entry(line, raw)


def _from_checklist(source: str, text: str, warnings: list[str]) -> Iterator[Entry]:
    items, outside = checklist.parse(text)
    if text.strip() and not items:
        cause = 'expected lines such as {"title": "Fix it"}, or a checklist of lines such as `- [ ] Fix it`'
        raise BadText(cause, text[: len(text) - len(text.lstrip())].count("\n") + 1)
    heading = checklist.HEADING.match
    if loose := [str(line) for line, block in outside.items() if not heading(block) or "[ ]" in block]:
        lines = clip(", ".join(loose), 1000)
        warnings.append(f"{files.place(source)}, line {lines}: left out, as part of no `- [ ]` item.")
    for item in items:
        if item.mark not in checklist.MARKS:
            raise BadText(f"[{item.mark}] is not one of [ ], [x] and [-]", item.line)
        priority, title = checklist.split_priority(item.text)
        raw = {"title": title, "priority": priority, "description": item.body}
        entry = _entry(item.line, {**raw, "status": checklist.MARKS[item.mark]})
        yield entry._replace(under=item.parent.line if item.parent else None)


def _entry(line: int, raw: dict[str, Any]) -> Entry:
    values: dict[str, Any] = {}
    for key, value in raw.items():
        if not (name := SPELLINGS.get(key) or SPELLINGS.get(field_name(key.lstrip("-")))):
            near = get_close_matches(field_name(key[:60]), _FIELDS, 1)
            raise BadText(
                f"{key[:60]!r} is not a field of a todo" + (f"; try {near[0]}" if near else ""), line
            )
        if name in values:
            raise BadText(f"{name} appears twice, in two spellings", line)
        if files.is_set(value):
            values[name] = value
    exported = values.pop(EXPORTED, None)
    if exported is not None and exported not in range(1, FORMAT + 1):
        raise BadText("exported by a newer loopx; upgrade this one", line)
    if "notes" in values:
        values["notes"] = [table(each) or {"text": each} for each in many(values["notes"])]
    try:
        todo = codec.validate(Todo, {"goal_id": "unset", "todo_id": "unset", **values})
    except BadText as error:
        raise BadText(clip(str(error), 300), line) from None
    for key in files.unknown_keys(values, todo.values()):
        raise BadText(f"{key[:60]!r} is not a field of a todo", line)
    return Entry(line, {name: getattr(todo, name) for name in values}, exported is not None)


def _by_goal(
    draft: Draft, source: str, entries: list[Entry], defaults: dict[str, Any]
) -> Iterator[tuple[Goal, dict[int, Entry]]]:
    """`--goal-id` wins over a line's own goal. An export of one goal may move to a goal of another name."""
    groups: dict[str | None, dict[int, Entry]] = {}
    for index, entry in enumerate(entries):
        groups.setdefault(draft.goal_id or entry.values.get("goal_id"), {})[index] = entry
    for goal_id, own in groups.items():
        first = next(iter(own.values()))
        if first.exported and len(groups) == 1 and goal_id not in draft.state.goal_ids():
            goal_id = None
        if not goal_id and (
            related := defaults.get("parent") or next(iter(defaults.get("depends_on", ())), None)
        ):
            goal_id = draft.todo(related).goal_id
        with located(source, first.line):
            goal = draft.goal(goal_id)
        todos.require_taking_work(goal)
        yield goal, own


def _add(
    draft: Draft,
    goal: Goal,
    source: str,
    entries: dict[int, Entry],
    defaults: dict[str, Any],
    notes: list[str],
) -> dict[int, Todo]:
    """One goal's entries, by their place in the file."""
    ids = _ids(draft, goal, source, entries)
    if left := len(entries) - len(ids):
        notes.append(f"{left:,} exported todo(s) are in goal {goal.goal_id} already, and stay as they are.")
    by_line = {entries[index].line: todo_id for index, todo_id in ids.items()}
    among = set(ids.values())
    added = {}
    for index, todo_id in ids.items():
        entry = entries[index]
        values = {**defaults, **entry.values, "todo_id": todo_id}
        values.pop("goal_id", None)
        if entry.under:
            values["parent"] = by_line[entry.under]
        with located(source, entry.line):
            if earned := next((name for name in EARNED if values.get(name)), None):
                draft.require_operator(f"add a todo with {earned} set")
            added[index] = (
                _restore(draft, goal, values) if entry.exported else _create(draft, goal, values, among)
            )
    for kind, cycle in circular(draft.base, goal.goal_id, added.values()):
        line = max(entries[index].line for index, todo_id in ids.items() if todo_id in cycle)
        with located(source, line):
            raise Refused(
                "cycle", f"That would make a {kind} cycle: {clip(' -> '.join(cycle))}.", "Drop one link."
            )
    claimers = {todo.claimed_by for todo in added.values() if todo.claimed_by and not todo.closed}
    if strangers := " ".join(sorted(claimers - {*goal.agents})):
        notes.append(
            f"Some claims are by unregistered agents: loopx agent add {strangers} --goal-id {goal.goal_id}"
        )
    return added


def _ids(draft: Draft, goal: Goal, source: str, entries: dict[int, Entry]) -> dict[int, str]:
    """The id of each entry that is to be added. Case does not tell ids apart, as it may not files."""
    named = any("todo_id" in entry.values for entry in entries.values())
    stored = stored_ids(draft.base, goal.goal_id) if named else {}
    ids: dict[int, str] = {}
    seen: dict[str, int] = {}
    for index, entry in entries.items():
        todo_id = entry.values.get("todo_id") or draft.new_id("todo")
        with located(source, entry.line):
            if (key := todo_id.lower()) in seen:
                raise BadText(f"the id {todo_id} is also on line {seen[key]}")
            seen[key] = entry.line
            if key not in stored:
                ids[index] = todo_id
            elif not entry.exported:
                raise Conflict("already_exists", f"There is a todo {todo_id} already.", "Give it another id.")
    return ids


def _create(draft: Draft, goal: Goal, values: dict[str, Any], among: set[str]) -> Todo:
    if values.get("status") in ("done", "cancelled"):
        values.setdefault("closed_at", draft.time)
    todo = todos.create(draft, goal, among, **values)
    draft.authored.update(todo.commands())
    return todo


def _restore(draft: Draft, goal: Goal, values: dict[str, Any]) -> Todo:
    """An exported todo comes back exactly as it was, and brings no trust for its commands."""
    todo = Todo(goal_id=goal.goal_id, **values)
    draft.put_file(codec.encode(todo), todo)
    return todo
