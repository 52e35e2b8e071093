"""Editing the list fields of a goal or a todo, and reporting every item that an edit drops."""

from collections.abc import Iterable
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


def unique(items: Iterable[str]) -> tuple[str, ...]:
    """The items in their order, without repeats."""
    return tuple(dict.fromkeys(items))


def edited(
    old: Todo | Goal,
    asked: dict[str, Any],
    edits: ListEdits,
    resettable: set[str],
    additive: tuple[str, ...] = (),
) -> dict[str, Any]:
    """The field values that result from applying `edits.unset` and then the `asked` values.

    An asked list replaces the old one, unless `edits.add` is set or its field is `additive`.
    """
    values = _unset(old, edits.unset, resettable)
    for name, value in asked.items():
        if not isinstance(value, tuple):
            values[name] = value
            continue
        items = value
        if edits.add or name in additive:
            items = (*values.get(name, getattr(old, name)), *value)
        # An item may be a dict, which cannot be a key itself.
        by_text = {_as_text(item): item for item in items}
        values[name] = tuple(by_text.values())
    return values


def dropped(old: Todo | Goal, new: Todo | Goal, asked: dict[str, Any], edits: ListEdits) -> Dropped:
    """The items that each list lost in an edit, with a warning for each such list."""
    lost_by_field = {}
    warnings = []
    for name, old_items in old.values().items():
        if not isinstance(old_items, tuple) or name in ABOUT_THE_FILE:
            continue
        kept = {_as_text(item) for item in getattr(new, name)}
        lost = [text for text in map(_as_text, old_items) if text not in kept]
        if not lost:
            continue
        lost_by_field[name] = lost
        quoted = [f"`{clip(text)}`" for text in lost]
        warning = f"Dropped from {name}: {listing(quoted)}."
        if name in asked and not edits.add:
            warning += " To keep a list and add to it, give --add."
        warnings.append(warning)
    return {"dropped": lost_by_field, "warnings": warnings}


def _as_text(item: Any) -> str:
    """Write an item as on the command line, such as KIND=CMD."""
    if isinstance(item, dict):
        return "=".join(map(str, item.values()))
    return str(item)


def _unset(old: Todo | Goal, arguments: tuple[str, ...], resettable: set[str]) -> dict[str, Any]:
    """The field values that `--unset FIELD[=VALUE]` asks for."""
    values: dict[str, Any] = {}
    for argument in arguments:
        word, equals, text = argument.partition("=")
        name = _field_name(word, resettable)
        current = values.get(name, getattr(old, name))
        if equals and isinstance(current, tuple):
            _require_item(name, current, text)
            values[name] = tuple(item for item in current if _as_text(item) != text)
            continue
        if equals:
            _require_item(name, [current], text)
        values[name] = old.__dataclass_fields__[name].default
    return values


def _require_item(name: str, items: Iterable[Any], text: str) -> None:
    if text not in map(_as_text, items):
        hint = f"Give the item in full, or reset the whole field with --unset {name}."
        raise Refused("not_found", f"{name} does not hold `{clip(text)}`.", hint)


def _field_name(typed: str, resettable: set[str]) -> str:
    """Find the field that was named, by its own name or by its option's."""
    word = typed.lstrip("-").replace("-", "_")
    candidates = (
        word,
        word + "s",  # label: labels
        word[:-1] + "ies",  # required_capability: required_capabilities
        word[:-1] + "ors",  # validate: validators
        word + "ance",  # accept: acceptance
    )
    for name in candidates:
        if name in resettable:
            return name
    raise UsageError("invalid_value", f"Cannot unset {typed}.", f"Use {', '.join(sorted(resettable))}.")
