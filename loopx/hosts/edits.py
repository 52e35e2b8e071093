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
    """Our part of one file. Each method raises ValueError if it cannot read the text."""

    def state(self, text: str | None) -> State:
        """Whether our part is there, and up to date."""

    def put(self, text: str | None) -> str:
        """The text with our part added or brought up to date."""

    def remove(self, text: str) -> str | None:
        """The text without our part, or None if nothing is left."""


class WholeFile:
    """A file of ours. Its mark holds a digest of the rest, which tells an edit from an old version."""

    def __init__(self, content: str, comment: str) -> None:
        self.content = content
        self.mark = comment.format(f"{MARK} {digest(content, size=12)}; your edits are kept") + "\n"

    def state(self, text: str | None) -> State:
        if text is None:
            return "absent"
        mark = _MARK_LINE.search(text)
        if not mark:
            return "foreign"
        rest = text[: mark.start()] + text[mark.end() :]
        if rest == self.content:
            return "current"
        if mark[1] == digest(rest, size=12):
            return "outdated"
        return "edited"

    def put(self, text: str | None) -> str:
        return self.content + self.mark

    def remove(self, text: str) -> str | None:
        return None


class TomlTable:
    """A table in the user's TOML file, from its header to our mark. The rest is never rewritten."""

    def __init__(self, content: str, *keys: str) -> None:
        self.block = WholeFile(content, "# {}")
        self.keys = keys
        header = re.escape(content.partition("\n")[0])
        # It stops at any other header, so that a table added inside it is never taken for ours.
        self.pattern = re.compile(rf"(?:^\n)?^({header}\n(?:(?!\s*\[).*\n)*?.*{MARK}.*\n?)", re.MULTILINE)

    def state(self, text: str | None) -> State:
        table = self._table(text or "")
        match = self.pattern.search(text or "")
        if not match:
            if table is None:
                return "absent"
            return "foreign"
        if table != self._table(match[1]):  # the user added keys after our mark
            return "edited"
        return self.block.state(match[1])

    def _table(self, text: str) -> Any:
        """The value under our keys, or None."""
        value: Any = tomllib.loads(text)
        for key in self.keys:
            if not isinstance(value, dict):
                return None
            value = value.get(key)
        return value

    def put(self, text: str | None) -> str:
        rest = self.remove(text or "")
        text = self.block.put(None)
        if rest:
            text = rest.removesuffix("\n") + "\n\n" + text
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
        _, ours = self._split(text)
        if ours == self.wanted:
            return "current"
        if not ours:
            return "absent"
        if all(self.wanted.get(key) == entry for key, entry in ours.items()):
            return "outdated"
        return "edited"

    def put(self, text: str | None) -> str:
        rest, _ = self._split(text)
        self.give(rest, copy.deepcopy(self.wanted))
        return _dump(rest, text)

    def remove(self, text: str) -> str | None:
        rest, _ = self._split(text)
        if not rest:
            return None
        return _dump(rest, text)

    def _split(self, text: str | None) -> tuple[Any, Any]:
        """The parsed file without our entries, and those entries."""
        settings = json.loads((text or "").strip() or "{}")
        try:
            return settings, self.take(settings)
        except (AttributeError, LookupError, TypeError):
            raise ValueError("its layout is not the one that the host documents") from None


def _dump(settings: Any, like: str | None) -> str:
    """JSON that is indented in the same way as the text `like`."""
    indent = "  "
    indented_line = re.search(r"\n([ \t]+)", like or "")
    if indented_line:
        indent = indented_line[1]
    return json.dumps(settings, indent=indent, ensure_ascii=False) + "\n"


def mcp_server(server: dict[str, Any]) -> JsonEntries:
    """The entry `loopx` among the MCP servers."""

    def take(settings: Any) -> Any:
        servers = settings.get("mcpServers", {})
        if "loopx" not in servers.keys():  # noqa: SIM118 - a list or a string must fail as a bad layout
            return {}
        ours = {"loopx": servers.pop("loopx")}
        if not servers:
            del settings["mcpServers"]
        return ours

    def give(settings: Any, ours: Any) -> None:
        settings.setdefault("mcpServers", {}).update(ours)

    return JsonEntries({"loopx": server}, take, give)


def hooks(handlers: dict[str, dict[str, Any]], signature: str) -> JsonEntries:
    """One handler for each event. Ours have `signature` in their command."""

    def take(settings: Any) -> Any:
        ours = {}
        events = settings.get("hooks", {})
        for event, groups in list(events.items()):
            for group in groups[:]:
                for handler in list(group.get("hooks", ())):
                    if signature not in handler.get("command", ""):
                        continue
                    ours[event] = handler
                    group["hooks"].remove(handler)
                    if not group["hooks"]:
                        groups.remove(group)
            if event in ours and not groups:
                del events[event]
        if ours and not events:
            del settings["hooks"]
        return ours

    def give(settings: Any, ours: Any) -> None:
        for event, handler in ours.items():
            settings.setdefault("hooks", {}).setdefault(event, []).append({"hooks": [handler]})

    return JsonEntries(handlers, take, give)
