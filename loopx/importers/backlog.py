"""A Backlog.md folder: one Markdown file for each task, with YAML front matter."""

import json
import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

from loopx.errors import Refused
from loopx.importers import acceptance, files
from loopx.importers.parsed import ParsedGoal, ParsedTodo, Source
from loopx.importers.untyped import (
    Data,
    as_fields,
    as_keyword,
    as_list,
    as_text,
    take,
)
from loopx.store import codec, yamltext
from loopx.store.yamltext import BadText

FOLDERS = ("tasks", "completed", "drafts", "archive")  # of two records with one id, the earlier keeps it
PRIORITIES = {"critical": "P0", "urgent": "P0", "high": "P1", "medium": "P2", "": "P2", "low": "P3"}
WITHDRAWN = ("won't_do", "wont_do", "won't_fix", "wontfix", "cancelled", "canceled", "rejected", "duplicate")
MOST_REPAIRS = 50
_MARKER = re.compile(r"^[ \t]*<!-- *[A-Z_]+(?::[A-Z_]+)*:(?:BEGIN|END) *-->[ \t]*(?:\n|\Z)", re.MULTILINE)
_VALUE = re.compile(r"(\s*(?:- +|[\w-]+: +))(\S.*)")
# YAML would read parts of `title: !Fix #12` as a tag and a comment.
_TITLE = re.compile(r"^(title:[ \t]+)([^\s'\"|>].*)$(?!\n+[ \t]+\S)", re.IGNORECASE | re.MULTILINE)
_UNCLEAR = re.compile(r"[\"']|[\[{](?!.*[\]}])")  # quoted already, or a list that never ends
_quoted = partial(json.dumps, ensure_ascii=False)
_ID = re.compile(r"(?:([a-z][\w-]*?)-)?(\d{1,18}(?:\.\d{1,18})*)")


class Page(NamedTuple):
    folders: tuple[str, ...]
    path: str
    data: Data
    body: str

    @property
    def archived(self) -> bool:
        return self.folders[:1] == ("archive",)


def read(reader: files.Reader, path: str) -> Source:
    """`path` is the backlog folder, or the project that has it."""
    source = Source("backlog-md", "Backlog.md", missing_blocks=True)
    root, config = _locate(reader, Path(path))
    tasks, milestones = [], {}
    for page in _pages(reader, root, source):
        if {*page.folders[:2]} & {"milestones"}:
            milestones[as_keyword(page.data.get("id"))] = as_text(page.data.get("title"))
            source.warn("A milestone is no todo; its tasks link to its title", as_text(page.data.get("id")))
        elif not as_text(page.data.get("id")).strip() or not as_text(page.data.get("title")).strip():
            source.skip("for want of an id or a title", page.path)
        else:
            tasks.append(page)
    known: dict[tuple[int, ...], list[tuple[str, Page]]] = {}
    for page in tasks:
        prefix, number = _identity(as_text(page.data["id"]))
        known.setdefault(number, []).append((prefix, page))
    items = [_item(page, config, known, milestones) for page in tasks]
    named = as_text(config.get("project_name")).strip()
    source.goals.append(
        ParsedGoal(items, goal={"objective": f"Work through the backlog of {named}."} if named else {})
    )
    return source


def _locate(reader: files.Reader, path: Path) -> tuple[Path, Data]:
    config = _config(reader, path / "backlog.config.yml")
    for root in (path / (as_text(config.get("backlog_directory")) or "backlog"), path / ".backlog", path):
        if any((root / folder).is_dir() for folder in FOLDERS):
            return root, config or _config(reader, root / "config.yml") or _config(
                reader, root / "config.yaml"
            )
    message = f"{files.place(str(path))} has no folder called {', '.join(FOLDERS[:-1])} or archive."
    raise Refused("invalid_input", message, "Name the project's backlog folder.")


def _config(reader: files.Reader, path: Path) -> Data:
    with files.located(str(path)):
        return _yaml(reader.text(str(path), codec.MAX_BYTES)) if path.is_file() else {}


def _pages(reader: files.Reader, root: Path, source: Source) -> list[Page]:
    pages = []
    for path in sorted(root.rglob("*")):
        if (
            path.name.lower() == "readme.md"
            or path.name[0] == "."
            or (path.is_dir() and not path.is_symlink())
        ):
            continue
        name = path.relative_to(root).as_posix()
        markdown = path.suffix.lower() == ".md"
        folders = tuple(name.lower().split("/")[: None if path.is_dir() else -1])
        if not folders or (folders[0] not in FOLDERS and folders[0] != "milestones"):
            if markdown:
                source.skip("as it is not in a folder of tasks", name)
            continue
        if not markdown or not path.is_file() or not path.resolve().is_relative_to(root.resolve()):
            source.skip("as it is not a .md file in the folder", name)
            continue
        try:
            pages.append(Page(folders, name, *_page(reader.text(str(path), codec.MAX_BYTES))))
        except BadText as error:
            source.skip(
                "as it could not be read", f"{name}{f', line {error.line}' if error.line else ''}: {error}"
            )
    return sorted(pages, key=lambda page: (*FOLDERS, "milestones").index(page.folders[0]))


def _page(text: str) -> tuple[Data, str]:
    head, body = codec.front_matter(text)
    above = text[: len(text) - len(text.lstrip())].count("\n") + 1
    try:
        return _yaml(head), _MARKER.sub("", body).lstrip("\n").rstrip()
    except BadText as error:
        raise BadText(str(error), error.line and error.line + above) from None


def _yaml(text: str) -> Data:
    """People and agents write `reporter: @ann` and `title: Fix: it`. Such a value is quoted first."""
    lines = _TITLE.sub(lambda match: match[1] + _quoted(match[2].rstrip()), text).split("\n")
    first = None
    for _ in range(MOST_REPAIRS):
        try:
            return as_fields(yamltext.parse("\n".join(lines))[0])
        except BadText as error:
            first = first or error
            at = min(error.line or 1, len(lines)) - 1
            match = _VALUE.fullmatch(lines[at].rstrip()) if isinstance(error, yamltext.BadSyntax) else None
            if not match or _UNCLEAR.match(match[2]):
                break
            listed = match[2][0] + match[2][-1] == "[]"
            value = [each.strip(" '\"") for each in match[2][1:-1].split(",")] if listed else match[2]
            lines[at] = match[1] + _quoted(value)
    assert first
    raise first


def _identity(spelt: str) -> tuple[str, tuple[int, ...]]:
    """`BACK-355.02` is `back` and (355, 2). An id of another shape is all prefix."""
    match = _ID.fullmatch(spelt.strip().lower())
    return (
        (match[1] or "task", tuple(map(int, match[2].split(".")))) if match else (spelt.strip().lower(), ())
    )


def _target(spelt: str, page: Page, known: dict[tuple[int, ...], list[tuple[str, Page]]]) -> str:
    """Links say `task-8` or `8` whatever the project's prefix is. Archiving frees an id for reuse."""
    prefix, number = _identity(spelt)
    same = known.get(number, [])
    found = [other for its, other in same if its == prefix]
    found = found or [other for its, other in same if number and prefix == "task" and its != "draft"]
    found.sort(key=lambda other: other.archived != page.archived)
    return found[0].path if found else spelt.strip()


def _item(
    page: Page, config: Data, known: dict[tuple[int, ...], list[tuple[str, Page]]], milestones: dict[str, str]
) -> ParsedTodo:
    data = dict(page.data)
    edges = [
        (kind, _target(spelt, page, known))
        for kind, key in (("parent", "parent_task_id"), ("parent", "parent"), ("depends_on", "dependencies"))
        for spelt in _listed(data.pop(key, None))
    ]
    if milestone := as_text(data.pop("milestone", None)).strip():
        edges.append(("milestone", milestones.get(as_keyword(milestone)) or milestone))
    values = take(data, labels="labels", action_kind="type", created_by="reporter")
    values |= take(data, created_at="created_date", updated_at="updated_date", closed_at="completed_date")
    priority = data.pop("priority", None)
    status, reason = _status(page, config)
    values.update(title=as_text(data.pop("title")), description=page.body, status=status, reason=reason)
    values["acceptance"] = acceptance.in_description(page.body)
    values["priority"] = PRIORITIES.get(as_keyword(priority), priority)
    if status in ("done", "cancelled"):
        values["closed_at"] = values["closed_at"] or values["updated_at"] or values["created_at"]
    source_id = as_text(data.pop("id")).strip()
    extra = {key: _joined(value) for key, value in data.items()}
    return ParsedTodo(source_id, values, {**extra, "folder": "/".join(page.folders)}, page.path, edges)


def _listed(value: object) -> list[str]:
    return [each for listed in as_list(value) for each in as_list(as_text(listed).split(","))]


def _joined(value: object) -> object:
    return (
        ", ".join(value)
        if isinstance(value, list) and all(isinstance(each, str) for each in value)
        else value
    )


def _status(page: Page, config: Data) -> tuple[str, str | None]:
    """The folder has the last word on whether a task is live. The last configured status means done."""
    spelt = as_text(page.data.get("status"))
    status = as_keyword(spelt)
    statuses = [as_keyword(each) for each in _listed(config.get("statuses"))] or [
        "to_do",
        "in_progress",
        "done",
    ]
    if status in WITHDRAWN:
        return "cancelled", f"Its status in Backlog.md was {spelt}."
    if status in ("done", statuses[-1]) or page.folders[0] == "completed":
        return "done", None
    if page.archived:
        return "cancelled", "It was archived in Backlog.md."
    if page.folders[0] == "drafts" or status == "draft":
        return "deferred", "It was a draft in Backlog.md."
    if status in (
        "",
        "to_do",
        "todo",
        "open",
        "ready",
        statuses[0],
        as_keyword(config.get("default_status")),
    ):
        return "open", None
    return "blocked", f"Its status in Backlog.md was {spelt}. Reopen it if nobody is on it."
