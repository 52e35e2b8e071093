"""The ways to put something of ours in a project's file, find it again, and take it out.

Each is a pure change of text, where None is a file that does not exist.
"""

import copy
import json
import re
import tomllib
from collections.abc import Callable
from typing import Any, Literal, Protocol

from loopx.model.record import digest

# `edited` is ours with the user's changes; `foreign` is the user's own, in the place that ours would take.
State = Literal["absent", "current", "outdated", "edited", "foreign"]
MARK = "loopx:managed"
_MARK_LINE = re.compile(rf"^.*{MARK} (\w+).*\n?", re.MULTILINE)


class Edit(Protocol):
    """A method raises ValueError if it cannot read the text."""

    def state(self, text: str | None) -> State: ...
    def put(self, text: str | None) -> str: ...
    def remove(self, text: str) -> str | None: ...


class Whole:
    """A file of ours. Its mark holds a digest of the rest, which tells an edit from an old version."""

    def __init__(self, content: str, comment: str) -> None:
        self.content = content
        self.mark = comment.format(f"{MARK} {digest(content, size=12)}; your edits are kept") + "\n"

    def state(self, text: str | None) -> State:
        if text is None:
            return "absent"
        if not (mark := _MARK_LINE.search(text)):
            return "foreign"
        rest = text[: mark.start()] + text[mark.end() :]
        if rest == self.content:
            return "current"
        return "outdated" if mark[1] == digest(rest, size=12) else "edited"

    def put(self, text: str | None) -> str:
        return self.content + self.mark

    def remove(self, text: str) -> str | None:
        return None


class TomlTable:
    """A table in the user's TOML file, from its header to our mark. The rest is never rewritten."""

    def __init__(self, content: str, *keys: str) -> None:
        self.block = Whole(content, "# {}")
        self.keys = keys
        header = re.escape(content.partition("\n")[0])
        # It stops at any other header, so that a table added inside it is never taken for ours.
        self.pattern = re.compile(rf"(?:^\n)?^({header}\n(?:(?!\s*\[).*\n)*?.*{MARK}.*\n?)", re.MULTILINE)

    def state(self, text: str | None) -> State:
        found: Any = tomllib.loads(text or "")
        for key in self.keys:
            found = found.get(key) if isinstance(found, dict) else None
        if match := self.pattern.search(text or ""):
            state = self.block.state(match[1])
            own = tomllib.loads(match[1])[self.keys[0]][self.keys[1]]
            return state if found == own else "edited"
        return "absent" if found is None else "foreign"

    def put(self, text: str | None) -> str:
        rest = self.remove(text or "") or ""
        text = (rest.removesuffix("\n") + "\n\n" if rest else "") + self.block.put(None)
        try:
            tomllib.loads(text)
        except tomllib.TOMLDecodeError:  # the file was valid, and the position would be in our addition
            key = self.keys[0]
            raise ValueError(
                f"`{key} = ...` is inline, so TOML lets nothing be added; write it as [{key}.NAME] tables"
            ) from None
        return text

    def remove(self, text: str) -> str | None:
        return self.pattern.sub("", text) or None


class JsonEntries:
    """Entries in the user's JSON file. JSON has no comments, so ours are known by their content.

    `take` removes ours from the parsed file and returns them, and `give` adds them.
    """

    def __init__(self, wanted: Any, take: Callable[[Any], Any], give: Callable[[Any, Any], None]) -> None:
        self.wanted = wanted
        self.take = take
        self.give = give

    def state(self, text: str | None) -> State:
        found = self._split(text)[1]
        if found == self.wanted:
            return "current"
        if not found:
            return "absent"
        return "outdated" if all(self.wanted.get(key) == found[key] for key in found) else "edited"

    def put(self, text: str | None) -> str:
        rest = self._split(text)[0]
        self.give(rest, copy.deepcopy(self.wanted))
        return _dump(rest, text)

    def remove(self, text: str) -> str | None:
        rest = self._split(text)[0]
        return _dump(rest, text) if rest else None

    def _split(self, text: str | None) -> tuple[Any, Any]:
        settings = json.loads((text or "").strip() or "{}")
        try:
            return settings, self.take(settings)
        except (AttributeError, LookupError, TypeError):
            raise ValueError("its layout is not the one that the host documents") from None


def _dump(settings: Any, like: str | None) -> str:
    indent = re.search(r"\n([ \t]+)", like or "")
    return json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"


def mcp_server(server: dict[str, Any]) -> JsonEntries:
    def take(settings: Any) -> Any:
        servers = settings.get("mcpServers", {})
        found = {"loopx": servers.pop("loopx")} if "loopx" in servers.keys() else {}  # noqa: SIM118
        if found and not servers:
            del settings["mcpServers"]
        return found

    def give(settings: Any, ours: Any) -> None:
        settings.setdefault("mcpServers", {}).update(ours)

    return JsonEntries({"loopx": server}, take, give)


def hooks(handlers: dict[str, dict[str, Any]], sign: str) -> JsonEntries:
    """One handler for each event. Ours have `sign` in their command."""

    def take(settings: Any) -> Any:
        found = {}
        events = settings.get("hooks", {})
        for event, groups in list(events.items()):
            for group in groups[:]:
                for handler in [each for each in group.get("hooks", ()) if sign in each.get("command", "")]:
                    found[event] = handler
                    group["hooks"].remove(handler)
                    if not group["hooks"]:
                        groups.remove(group)
            if event in found and not groups:
                del events[event]
        if found and not events:
            del settings["hooks"]
        return found

    def give(settings: Any, ours: Any) -> None:
        for event, handler in ours.items():
            settings.setdefault("hooks", {}).setdefault(event, []).append({"hooks": [handler]})

    return JsonEntries(handlers, take, give)
