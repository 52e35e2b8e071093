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
DEFAULT_STATUSES = ["to_do", "in_progress", "done"]
EDGES = {"parent_task_id": "parent", "parent": "parent", "dependencies": "depends_on"}
MOST_REPAIRS = 50
_MARKER = re.compile(r"^[ \t]*<!-- *[A-Z_]+(?::[A-Z_]+)*:(?:BEGIN|END) *-->[ \t]*(?:\n|\Z)", re.MULTILINE)
_VALUE = re.compile(r"(\s*(?:- +|[\w-]+: +))(\S.*)")
# YAML would read parts of `title: !Fix #12` as a tag and a comment.
_TITLE = re.compile(r"^(title:[ \t]+)([^\s'\"|>].*)$(?!\n+[ \t]+\S)", re.IGNORECASE | re.MULTILINE)
_UNCLEAR = re.compile(r"[\"']|[\[{](?!.*[\]}])")  # quoted already, or a list that never ends
_quoted = partial(json.dumps, ensure_ascii=False)
_ID = re.compile(r"(?:([a-z][\w-]*?)-)?(\d{1,18}(?:\.\d{1,18})*)")


class Page(NamedTuple):
    """One Markdown file."""

    folders: tuple[str, ...]  # those that it is in, outermost first and in lower case
    path: str
    data: Data  # its front matter
    body: str

    @property
    def archived(self) -> bool:
        return self.folders[:1] == ("archive",)


# The prefix and the page of each task, by the numbers in its id.
TasksByNumber = dict[tuple[int, ...], list[tuple[str, Page]]]


def read(reader: files.Reader, path: str) -> Source:
    """`path` is the backlog folder, or the project that has it."""
    source = Source("backlog-md", "Backlog.md", missing_blocks=True)
    root, config = _locate(reader, Path(path))
    tasks = []
    milestones = {}
    for page in _pages(reader, root, source):
        page_id = as_text(page.data.get("id"))
        title = as_text(page.data.get("title"))
        if "milestones" in page.folders[:2]:
            milestones[as_keyword(page_id)] = title
            source.warn("A milestone is no todo; its tasks link to its title", page_id)
        elif not page_id.strip() or not title.strip():
            source.skip("for want of an id or a title", page.path)
        else:
            tasks.append(page)
    known: TasksByNumber = {}
    for page in tasks:
        prefix, number = _split_id(as_text(page.data["id"]))
        known.setdefault(number, []).append((prefix, page))
    parsed = ParsedGoal([_item(page, config, known, milestones) for page in tasks])
    project_name = as_text(config.get("project_name")).strip()
    if project_name:
        parsed.goal["objective"] = f"Work through the backlog of {project_name}."
    source.goals.append(parsed)
    return source


def _locate(reader: files.Reader, path: Path) -> tuple[Path, Data]:
    """The backlog folder and its configuration."""
    config = _config(reader, path / "backlog.config.yml")
    configured = as_text(config.get("backlog_directory")) or "backlog"
    for root in (path / configured, path / ".backlog", path):
        if any((root / folder).is_dir() for folder in FOLDERS):
            config = config or _config(reader, root / "config.yml") or _config(reader, root / "config.yaml")
            return root, config
    message = f"{files.place(str(path))} has no folder called {', '.join(FOLDERS[:-1])} or archive."
    raise Refused("invalid_input", message, "Name the project's backlog folder.")


def _config(reader: files.Reader, path: Path) -> Data:
    if not path.is_file():
        return {}
    with files.located(str(path)):
        return _lenient_yaml(reader.text(str(path), codec.MAX_BYTES))


def _pages(reader: files.Reader, root: Path, source: Source) -> list[Page]:
    """The tasks and milestones that can be read, in the order of `FOLDERS`."""
    top_folders = (*FOLDERS, "milestones")
    pages = []
    for path in sorted(root.rglob("*")):
        is_real_folder = path.is_dir() and not path.is_symlink()
        if is_real_folder or path.name.lower() == "readme.md" or path.name.startswith("."):
            continue
        name = path.relative_to(root).as_posix()
        is_markdown = path.suffix.lower() == ".md"
        folders = tuple(name.lower().split("/"))
        if not path.is_dir():
            folders = folders[:-1]
        if not folders or folders[0] not in top_folders:
            if is_markdown:
                source.skip("as it is not in a folder of tasks", name)
            continue
        if not is_markdown or not path.is_file() or not path.resolve().is_relative_to(root.resolve()):
            source.skip("as it is not a .md file in the folder", name)
            continue
        try:
            data, body = _split_page(reader.text(str(path), codec.MAX_BYTES))
        except BadText as error:
            if error.line:
                name += f", line {error.line}"
            source.skip("as it could not be read", f"{name}: {error}")
        else:
            pages.append(Page(folders, name, data, body))
    return sorted(pages, key=lambda page: top_folders.index(page.folders[0]))


def _split_page(text: str) -> tuple[Data, str]:
    """A file's front matter, and its body without Backlog.md's section markers."""
    head, body = codec.front_matter(text)
    lines_above = text[: len(text) - len(text.lstrip())].count("\n") + 1
    try:
        data = _lenient_yaml(head)
    except BadText as error:
        raise BadText(str(error), error.line and error.line + lines_above) from None
    return data, _MARKER.sub("", body).lstrip("\n").rstrip()


def _lenient_yaml(text: str) -> Data:
    """Parse front matter, quoting values such as `reporter: @ann` that people and agents leave bare."""
    lines = _TITLE.sub(lambda match: match[1] + _quoted(match[2].rstrip()), text).split("\n")
    errors = []
    for _ in range(MOST_REPAIRS):
        try:
            return as_fields(yamltext.parse("\n".join(lines))[0])
        except BadText as error:
            errors.append(error)
            index = min(error.line or 1, len(lines)) - 1
            repaired = _quote_value(lines[index])
            if repaired is None or not isinstance(error, yamltext.BadSyntax):
                break
            lines[index] = repaired
    raise errors[0]


def _quote_value(line: str) -> str | None:
    """The line with its value in quotes, or None if it is not clear what the value is."""
    match = _VALUE.fullmatch(line.rstrip())
    if not match or _UNCLEAR.match(match[2]):
        return None
    key, value = match.groups()
    if value.startswith("[") and value.endswith("]"):
        return key + _quoted([each.strip(" '\"") for each in value[1:-1].split(",")])
    return key + _quoted(value)


def _split_id(task_id: str) -> tuple[str, tuple[int, ...]]:
    """`BACK-355.02` is `back` and (355, 2). An id of another shape is all prefix."""
    task_id = task_id.strip().lower()
    match = _ID.fullmatch(task_id)
    if not match:
        return task_id, ()
    return match[1] or "task", tuple(map(int, match[2].split(".")))


def _target(reference: str, page: Page, known: TasksByNumber) -> str:
    """The key of the task that `page` refers to. `task-8` and `8` fit whatever the project's prefix is."""
    prefix, number = _split_id(reference)
    candidates = known.get(number, [])
    found = [other for other_prefix, other in candidates if other_prefix == prefix]
    if not found and number and prefix == "task":
        found = [other for other_prefix, other in candidates if other_prefix != "draft"]
    if not found:
        return reference.strip()
    # Archiving frees an id for reuse, so a live task means a live one, and an archived task an archived one.
    return min(found, key=lambda other: other.archived != page.archived).path


def _item(page: Page, config: Data, known: TasksByNumber, milestones: dict[str, str]) -> ParsedTodo:
    data = dict(page.data)
    edges = []
    for key, kind in EDGES.items():
        for reference in _comma_list(data.pop(key, None)):
            edges.append((kind, _target(reference, page, known)))
    milestone = as_text(data.pop("milestone", None)).strip()
    if milestone:
        edges.append(("milestone", milestones.get(as_keyword(milestone)) or milestone))
    values = take(
        data,
        labels="labels",
        action_kind="type",
        created_by="reporter",
        created_at="created_date",
        updated_at="updated_date",
        closed_at="completed_date",
    )
    priority = data.pop("priority", None)
    status, reason = _status(page, config)
    values.update(title=as_text(data.pop("title")), description=page.body, status=status, reason=reason)
    values["acceptance"] = acceptance.in_description(page.body)
    values["priority"] = PRIORITIES.get(as_keyword(priority), priority)
    if status in ("done", "cancelled"):
        values["closed_at"] = values["closed_at"] or values["updated_at"] or values["created_at"]
    source_id = as_text(data.pop("id")).strip()
    extra = {key: _joined(value) for key, value in data.items()}
    extra["folder"] = "/".join(page.folders)
    return ParsedTodo(source_id, values, extra, page.path, edges)


def _comma_list(value: object) -> list[str]:
    items = []
    for each in as_list(value):
        items += as_list(as_text(each).split(","))
    return items


def _joined(value: object) -> object:
    """A list of texts as one text. Any other value stays as it is."""
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return ", ".join(value)
    return value


def _status(page: Page, config: Data) -> tuple[str, str | None]:
    """The todo's status, and the reason for it. The last configured status means done."""
    written = as_text(page.data.get("status"))
    status = as_keyword(written)
    statuses = [as_keyword(each) for each in _comma_list(config.get("statuses"))] or DEFAULT_STATUSES
    if status in WITHDRAWN:
        return "cancelled", f"Its status in Backlog.md was {written}."
    if status in ("done", statuses[-1]) or page.folders[0] == "completed":
        return "done", None
    if page.archived:
        return "cancelled", "It was archived in Backlog.md."
    if page.folders[0] == "drafts" or status == "draft":
        return "deferred", "It was a draft in Backlog.md."
    default = as_keyword(config.get("default_status"))
    if status in ("", "to_do", "todo", "open", "ready", statuses[0], default):
        return "open", None
    return "blocked", f"Its status in Backlog.md was {written}. Reopen it if nobody is on it."
