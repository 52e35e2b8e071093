"""Editing the lists of a goal or a todo, so that no item goes without a word."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from loopx.errors import Refused, UsageError
from loopx.kernel.operation import option, request
from loopx.model.goal import Goal
from loopx.model.record import ABOUT_THE_FILE
from loopx.model.todo import Todo
from loopx.model.values import Lines, clip, listing


@request
class ListEdits:
    add: bool = option("Add to each list that you give, and replace none.", default=False)
    unset: Lines = option("Reset a field, or with FIELD=VALUE drop one item of a list.", default=())


class Dropped(TypedDict):
    dropped: dict[str, list[str]]  # by field, the items that the edit took away
    warnings: NotRequired[list[str]]


def edited(
    old: Todo | Goal,
    asked: dict[str, Any],
    edits: ListEdits,
    allowed: set[str],
    additive: tuple[str, ...] = (),
) -> dict[str, Any]:
    """The new field values: first what is unset, then what is asked. `additive` lists are never replaced."""
    values = _unset(old, edits.unset, allowed)
    for name, value in asked.items():
        if isinstance(value, tuple):
            kept = values.get(name, getattr(old, name)) if edits.add or name in additive else ()
            value = tuple({_spelt(item): item for item in (*kept, *value)}.values())
        values[name] = value
    return values


def dropped(old: Todo | Goal, new: Todo | Goal, asked: dict[str, Any], edits: ListEdits) -> Dropped:
    """What each list lost, with a warning for those that were replaced."""
    result: Dropped = {"dropped": {}, "warnings": []}
    for name, before in old.values().items():
        if not isinstance(before, tuple) or name in ABOUT_THE_FILE:
            continue
        kept = {_spelt(item) for item in getattr(new, name)}
        lost = [item for item in map(_spelt, before) if item not in kept]
        if not lost:
            continue
        result["dropped"][name] = lost
        warning = f"Dropped from {name}: {listing([f'`{clip(item)}`' for item in lost])}."
        if name in asked and not edits.add:
            warning += " To keep a list and add to it, give --add."
        result["warnings"].append(warning)
    return result


def _spelt(item: Any) -> str:
    """An item as the command line spells it, such as KIND=CMD."""
    if isinstance(item, dict):
        return "=".join(map(str, item.values()))
    return str(item)


def _unset(old: Todo | Goal, items: tuple[str, ...], allowed: set[str]) -> dict[str, Any]:
    """The field values that `--unset FIELD[=VALUE]` asks for."""
    values: dict[str, Any] = {}
    for item in items:
        word, has_value, value = item.partition("=")
        name = _field_name(word, allowed)
        current = values.get(name, getattr(old, name))
        values[name] = old.__dataclass_fields__[name].default
        if not has_value:
            continue
        held = current if isinstance(current, tuple) else (current,)
        if value not in map(_spelt, held):
            hint = f"Give the item in full, or reset the whole field with --unset {name}."
            raise Refused("not_found", f"{name} does not hold `{clip(value)}`.", hint)
        if isinstance(current, tuple):
            values[name] = tuple(each for each in current if _spelt(each) != value)
    return values


def _field_name(spelt: str, allowed: set[str]) -> str:
    """The option's name will do for the field's: label, capability, validate, accept."""
    word = spelt.lstrip("-").replace("-", "_")
    for name in (word, word + "s", word[:-1] + "ies", word[:-1] + "ors", word + "ance"):
        if name in allowed:
            return name
    raise UsageError("invalid_value", f"Cannot unset {spelt}.", f"Use {', '.join(sorted(allowed))}.")
