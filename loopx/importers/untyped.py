"""Helpers for reading data whose shape has not been validated."""

import json
import unicodedata
from collections.abc import Iterator
from typing import Any

from loopx.store.yamltext import field_name

Data = dict[str, Any]


def is_set(value: object) -> bool:
    """Whether a field was given. A null, blank text and an empty list all mean that it was not."""
    if isinstance(value, str):
        return bool(value.strip())
    return value not in (None, [], (), {})


def as_fields(value: object) -> Data:
    """A copy of a mapping with its keys spelt as fields are. A second spelling of one key stays as it is."""
    if not isinstance(value, dict):
        return {}
    found: Data = {}
    for key, each in value.items():
        name = field_name(key)
        if name in found or name in value:
            name = key
        found[name] = each
    return found


def as_list(value: object) -> list[Any]:
    """The items that are set. One value alone is a list of one."""
    if not isinstance(value, list | tuple):
        value = [value]
    return [each for each in value if is_set(each)]


def as_text(value: object) -> str:
    """Text as it is, nothing for a null, and any other value as JSON."""
    if isinstance(value, str):
        return str(value)
    if value is None:
        return ""
    return json.dumps(value, ensure_ascii=False, default=str)


def as_keyword(value: object) -> str:
    """A status or a type in one spelling: `In Progress` becomes `in_progress`."""
    text = unicodedata.normalize("NFKC", as_text(value)).lower().replace("’", "'")
    return "_".join(text.replace("-", " ").strip(". ").split())


def is_yes(value: object) -> bool:
    return as_keyword(value) in ("true", "yes", "1")


def take(data: Data, **names: str) -> Data:
    """Remove fields from `data` and return them under new names, given as `ours="theirs"`."""
    return {ours: data.pop(theirs, None) for ours, theirs in names.items()}


def unknown_keys(given: object, read: object) -> Iterator[str]:
    """The keys of `given`, at any depth, that are missing from `read`, its validated form."""
    if isinstance(read, tuple):
        if not isinstance(given, list):
            given = [given]
        for given_item, read_item in zip(given, read, strict=False):
            yield from unknown_keys(given_item, read_item)
    elif isinstance(given, dict) and isinstance(read, dict):
        for key, value in given.items():
            name = key
            if name not in read:
                name = field_name(key)
            if name in read:
                for inner in unknown_keys(value, read[name]):
                    yield f"{key}.{inner}"
            elif is_set(value):
                yield key
