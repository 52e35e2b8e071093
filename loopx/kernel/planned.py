"""Adding the todos of a plan, which refer to each other by their positions in its list."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

from loopx.errors import LoopxError, Refused, UsageError
from loopx.kernel import graph, todos
from loopx.kernel.draft import Draft
from loopx.kernel.operation import spelling
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.model.values import clip, compact, conform, line

# A title and any of `FIELDS`. In `depends_on` and `parent`, a number is a position in the
# same list, and a text is the id of a stored todo. `blocked` is the reason why it may not run yet.
Planned = dict[str, Any]

FIELDS = tuple(todos.TodoFields.__dataclass_fields__)
# Each field by its own name and by that of its `todo add` option, such as `decision_scope`.
FIELD_BY_KEY = {
    **{spelling(each).removeprefix("--").replace("-", "_"): each.name for each in fields(todos.TodoFields)},
    **{name: name for name in FIELDS},
}
UNSET: tuple[object, ...] = (None, "", [], ())


def fields_of(given: Mapping[str, Any]) -> Planned:
    """The fields that are set, under their own names. Other keys are left out."""
    found = {
        FIELD_BY_KEY[key]: value for key, value in given.items() if key in FIELD_BY_KEY and value not in UNSET
    }
    if not isinstance(found.get("depends_on", []), list | tuple):
        found["depends_on"] = [found["depends_on"]]
    return found


def renumbered(kept: Mapping[int, Planned]) -> list[Planned]:
    """The todos that were kept of a longer list, as a list of their own. A link to no todo is dropped."""
    new_positions = {old: new for new, old in enumerate(kept)}

    def moved(references: Sequence[object]) -> list[object]:
        found = [each for each in references if type(each) is not int]
        return found + [new for old, new in new_positions.items() if old in references]

    result = []
    for planned in kept.values():
        links: Planned = {"depends_on": moved(planned.get("depends_on", ()))}
        if "parent" in planned:
            links["parent"] = next(iter(moved([planned["parent"]])), None)
        result.append({name: value for name, value in {**planned, **links}.items() if value not in UNSET})
    return result


def checked(name: str, value: Any) -> Any:
    """A field's value in its standard form."""
    try:
        if name == "depends_on":
            return tuple(map(_reference, value))
        if name == "parent":
            return _reference(value)
        return conform(Todo.__dataclass_fields__[name].type, value)
    except ValueError as error:
        raise UsageError("invalid_value", f"{name}: {error}.", "Correct it and try again.") from None


def _reference(value: object) -> int | str:
    if type(value) is int:
        return value
    return line(value)


def add(draft: Draft, goal: Goal, plan: Sequence[Planned], kept_ids: Sequence[str | None] = ()) -> list[Todo]:
    """Add every todo, in order. One that has an id at its position in `kept_ids` keeps it."""
    ids = [draft.new_id("todo") for _ in plan]
    for position, kept_id in enumerate(kept_ids):
        ids[position] = kept_id or ids[position]
    for cycle in _cycles(plan):
        titles = [f'"{clip(plan[position]["title"], 60)}"' for position in cycle]
        raise Refused(
            "cycle", f"These todos wait for each other: {graph.describe(titles)}.", "Drop one link."
        )

    def id_of(reference: int | str) -> str:
        if isinstance(reference, int):
            return ids[reference]
        return reference

    added = []
    for todo_id, planned in zip(ids, plan, strict=True):
        values = {**planned, "todo_id": todo_id}
        values["depends_on"] = tuple(map(id_of, planned.get("depends_on", ())))
        if "parent" in planned:
            values["parent"] = id_of(planned["parent"])
        if "blocked" in planned:
            values.update(status="blocked", reason=values.pop("blocked"))
        try:
            added.append(todos.create(draft, goal, ids, **values))
        except LoopxError as error:
            error.message = f'"{clip(planned["title"], 60)}": {error.message}'
            raise
    return added


def _cycles(plan: Sequence[Planned]) -> Iterator[list[int]]:
    """The positions on each cycle. A todo waits for its dependencies, and a parent for its children."""
    waits_for: dict[str, list[str]] = {str(position): [] for position in range(len(plan))}
    for position, planned in enumerate(plan):
        needed = planned.get("depends_on", ())
        waits_for[str(position)] += [str(each) for each in needed if isinstance(each, int)]
        if isinstance(planned.get("parent"), int):
            waits_for[str(planned["parent"])].append(str(position))
    for cycle in graph.cycles(waits_for, waits_for.__getitem__):
        yield [int(node) for node in cycle]


def mended(draft: Draft, goal: Goal, plan: Sequence[Planned]) -> list[Planned]:
    """The plan without what `add` would refuse, so that a paid turn is not lost to one bad field.

    A todo that loses a field which would have held it back is blocked, and says why.
    """
    result = [_without_bad_fields(draft, goal, planned) for planned in plan]
    while True:
        cycle = next(_cycles(result), None)
        if cycle is None:
            return result
        for position in cycle:
            unlinked = {key: value for key, value in result[position].items() if key != "parent"}
            stored = [each for each in unlinked.get("depends_on", ()) if isinstance(each, str)]
            reason = "The plan had it wait for itself, so its links within the plan were dropped."
            result[position] = {**unlinked, "depends_on": stored, "blocked": reason}


def _without_bad_fields(draft: Draft, goal: Goal, planned: Planned) -> Planned:
    kept: Planned = {}
    faults = []
    for name, given in planned.items():
        try:
            value = checked(name, given)
            _rehearse(draft, goal, {**kept, name: value})
        except LoopxError as error:
            policy = Todo.policy(name)
            if policy.guard or policy.restricts or policy.holds_work:
                faults.append(f"The plan's {name}, {clip(compact(given))}, was refused. {error.message}")
        else:
            kept[name] = value
    if faults:
        kept["blocked"] = " ".join(faults)
    return kept


def _rehearse(draft: Draft, goal: Goal, planned: Planned) -> None:
    """Raise if a todo with these fields would be refused."""
    references = (*planned.get("depends_on", ()), planned.get("parent"))
    stored = tuple(each for each in references if isinstance(each, str))
    values = {"title": "Any", **planned, "parent": None, "depends_on": stored}
    todos.create(Draft(draft, "rehearsal", draft.roots), goal, **values)
