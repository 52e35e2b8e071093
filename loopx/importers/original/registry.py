"""Finding the original's files, and reading its goals."""

import os
import re
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from loopx.errors import Refused
from loopx.importers import files
from loopx.importers.original import history, work
from loopx.importers.parsed import ParsedGoal, Source
from loopx.importers.untyped import (
    Data,
    as_fields,
    as_keyword,
    as_list,
    as_text,
    take,
)
from loopx.model.values import Amount, Name, map_text, relative
from loopx.store import codec
from loopx.store.yamltext import BadText

RUNTIME_FOLDERS = (".loopx", ".codex/loopx")
USED = ("id", "objective", "display_name", "status", "repo", "state_file", "authority_registry")
QUOTA_DEFAULTS = {"compute": 1, "window_hours": 24, "slot_minutes": 1, "allowed_slots": 0}
STATUSES = {"completed": "completed", "done": "completed", "archived": "archived", "paused": "paused"}


def read(reader: files.Reader, path: str, runtime_root: str | None, goal_id: str | None) -> Source:
    """`path` is the project. `goal_id` picks one of its goals, or renames its only one."""
    given = Path(path).resolve()
    places = (given / ".loopx/registry.json", given / "registry.json", given)
    found = next((each for each in places if each.is_file()), None)
    if not found:
        message = f"{files.place(path)} has no .loopx/registry.json."
        raise Refused("invalid_input", message, "Name the project in which the original LoopX ran.")
    project = found.parent
    if project.name == ".loopx":
        project = project.parent
    registry = history.document(reader, found)
    entries = {as_text(as_fields(each).get("id")): as_fields(each) for each in as_list(registry.get("goals"))}
    with files.located(str(found)):
        if not entries or len(entries) < len(as_list(registry.get("goals"))):
            raise BadText("expected a list of goals, each with an id of its own")
        for own_id in entries:
            codec.validate(Name, own_id)
    if goal_id and goal_id not in entries and len(entries) > 1:
        message = f"The source has no goal {goal_id}; it has {', '.join(list(entries)[:10])}."
        raise Refused("goal_not_found", message, "Name one of those, or leave --goal-id out to import all.")
    source = Source("loopx", "LoopX")
    runtime = _runtime(registry, project, runtime_root)
    if runtime is None:
        reason = "The runtime folder was not found; pass --runtime-root to import the runs, spends and leases"
        source.warn(reason, ", ".join(entries))
    if goal_id and goal_id in entries:
        entries = {goal_id: entries[goal_id]}
    for own_id, entry in entries.items():
        parsed = _read_goal(reader, source, project, runtime, entry)
        parsed.goal_id = goal_id or own_id
        source.goals.append(parsed)
    return source


def _runtime(registry: Data, project: Path, given: str | None) -> Path | None:
    """Find the runtime folder. The stored path may be another machine's, so this home is tried too."""
    stored = as_text(registry.get("common_runtime_root"))
    if given:
        places = [Path(given) / folder for folder in ("", *RUNTIME_FOLDERS)]
    elif stored:
        places = [project / stored, Path.home() / re.sub(r"^(?:~|/root|/(?:home|Users)/[^/]+)/", "", stored)]
    else:
        places = [Path.home() / folder for folder in RUNTIME_FOLDERS]
    marks = ("goals", "authority", "registry.global.json")
    found = next((place for place in places if any(os.path.exists(place / mark) for mark in marks)), None)
    if given and not found:
        message = f"--runtime-root: {files.place(given)} has no goals folder."
        raise Refused("invalid_input", message, "It is ~/.loopx for LoopX 2, and ~/.codex/loopx before that.")
    return found


def _read_goal(
    reader: files.Reader, source: Source, project: Path, runtime: Path | None, entry: Data
) -> ParsedGoal:
    goal_id = as_text(entry["id"])
    old_root = as_text(entry.get("repo")).rstrip("/")
    roots: tuple[str, ...] = ()
    if old_root.startswith("/"):
        roots = (old_root,)

    def with_relative_paths(value: Any, prefix: str = "") -> Any:
        return map_text(value, partial(relative, roots=roots, prefix=prefix))

    state_file = project / with_relative_paths(as_text(entry.get("state_file")))
    page = work.Page({}, "", [])
    if os.path.isfile(state_file) and state_file.resolve().is_relative_to(project):
        with files.located(str(state_file)):
            text = reader.text(str(state_file), codec.MAX_BYTES * 16)
            page = work.page(text, source, f"{goal_id}/{state_file.name}")
    else:
        source.skip("as the goal's state file is not in the project", goal_id)
    goal = with_relative_paths(_goal(entry, page, source))
    parsed = ParsedGoal([], goal=goal, document=with_relative_paths(page.rest))
    rows = page.rows
    leases: list[Data] = []
    if runtime:
        rows, leases = _runtime_work(reader, source, runtime, goal_id, page.rows)
        for kind, values in history.records(reader, source, runtime / "goals" / goal_id):
            parsed.records.append((kind, with_relative_paths(values)))
    for row in rows:
        for key in row.keys() & {"validation_command", "validation_command_argv"}:
            row[key] = with_relative_paths(row[key], "./")  # `./check.sh` is a program; `check.sh` is not
    work.load(parsed, source, with_relative_paths(rows), leases)
    return parsed


def _runtime_work(
    reader: files.Reader, source: Source, runtime: Path, goal_id: str, markdown_rows: list[Data]
) -> tuple[list[Data], list[Data]]:
    """A goal's todos and leases. Where the goal has a store, its todos replace those of the Markdown."""
    folder = runtime / "goals" / goal_id
    if not folder.is_dir():
        source.warn("The runtime folder has no runs of this goal; check --runtime-root", goal_id)
    store = _read_store(reader, source, runtime, goal_id)
    if store is None:
        rows = markdown_rows
        leases = [history.document(reader, each) for each in sorted(folder.glob("task-leases/*.json"))]
    else:
        rows = [as_fields(each) for each in as_list(store.get("todos"))]
        leases = as_list(store.get("leases"))
        stored = {as_text(row.get("todo_id")) for row in rows}
        for row in markdown_rows:
            if row.get("todo_id") not in stored:
                source.skip("as it is in the Markdown copy but not in the goal's store", row["text"])
    rows = history.in_order_of_adding(reader, source, folder, rows)
    return [{**row, **_validator(reader, folder, row)} for row in rows], [as_fields(each) for each in leases]


def _validator(reader: files.Reader, folder: Path, row: Data) -> Data:
    """The fields of a todo's validator, which LoopX 2 keeps in a file of its own."""
    path = folder / "todo-validation-declarations" / f"{Path(as_text(row.get('todo_id'))).name}.json"
    if not os.path.isfile(path):
        return {}
    return as_fields(history.document(reader, path).get("declaration"))


def _read_store(reader: files.Reader, source: Source, runtime: Path, goal_id: str) -> Data | None:
    """The current content of the store in which LoopX 2 keeps a goal's todos and leases, if there is one."""
    key = sha256(goal_id.encode()).hexdigest()
    folder = runtime / "authority"
    provider_file = folder / f"provider-{key}.json"
    provider = None
    if provider_file.is_file():
        provider = history.document(reader, provider_file).get("provider")
    elif (runtime / f"authority-transition/file-v0/legacy-writer-fence-{key[:16]}.json").is_file():
        provider = "file"
    database = folder / f"sqlite-v0/authority-{key}.sqlite"
    if provider == "sqlite" and database.is_file():
        with files.located(str(database)):
            text = _projection(database)
            reader.include(text.encode())
            for _, content in files.json_objects(text):
                return content
            return None
    json_file = folder / f"file-v0/authority-store-{key[:16]}.json"
    if provider == "file" and json_file.is_file():
        return as_fields(history.document(reader, json_file).get("head"))
    if provider:
        source.warn("The goal's store was not found, so its todos come from the Markdown copy", goal_id)
    return None


def _projection(database: Path) -> str:
    """The store's content as JSON. A copy is opened, since reading in WAL mode writes files beside it."""
    with TemporaryDirectory() as scratch:
        for each in (database, Path(f"{database}-wal")):
            if each.is_file():
                shutil.copyfile(each, Path(scratch, each.name))
        try:
            with closing(sqlite3.connect(Path(scratch, database.name))) as connection:
                return "".join(str(row[0]) for row in connection.execute("select projection from head"))
        except sqlite3.Error as error:
            raise BadText(f"cannot be read as LoopX's store ({error})") from None


def _goal(entry: Data, page: work.Page, source: Source) -> Data:
    """The fields of a goal, from its entry in the registry."""
    entry = dict(entry)
    coordination = as_fields(entry.pop("coordination", None))
    spawn = as_fields(entry.pop("spawn_policy", None))
    adapter = as_fields(entry.pop("adapter", None))
    agents = [
        as_fields(each).get("id", each) for each in as_list(coordination.pop("registered_agents", None))
    ]
    objective = page.front.get("objective") or entry.get("objective") or entry.get("display_name")
    goal = {
        "objective": objective or entry["id"],
        "status": "active",
        "agents": list(dict.fromkeys(map(as_text, agents))),
        "authority": _authority(entry, source),
        **take(coordination, write_scopes="write_scope"),
        **take(entry, guards="guards", next_probe="next_probe"),
        **take(adapter, adapter_kind="kind", adapter_status="status"),
        **take(spawn, spawn_allowed="allowed", max_children="max_children"),
        **take(spawn, allowed_domains="allowed_domains"),
        **_quota(as_fields(entry.pop("quota", None)), source),
    }
    status = as_keyword(entry.get("status")) or "active"
    if not status.startswith(("active", "connected", "planned")):
        goal.update(status=STATUSES.get(status, "paused"), reason=f"Its status in LoopX was {status}.")
    if as_keyword(spawn.pop("mode", None)) == "multi_subagent":
        goal["orchestration"] = "multi_subagent"
    source.note_unused("goal", {**page.front, **entry, **coordination, **spawn, **adapter}, *USED)
    return goal


def _quota(given: Data, source: Source) -> Data:
    """In the original, the allowance is the window's minutes times `compute`, or else `allowed_slots`."""
    quota = {key: value for key, value in given.items() if value is not None}
    numbers = {key: quota.get(key, default) for key, default in QUOTA_DEFAULTS.items()}
    with files.located("registry.json"):
        numbers = codec.validate(dict[str, Amount], numbers)
    source.note_unused("quota", quota, *numbers)
    compute = numbers["compute"]
    hours = numbers["window_hours"]
    slots = hours * 60 / (numbers["slot_minutes"] or 1)
    if "allowed_slots" in quota and compute:
        slots = numbers["allowed_slots"]
        compute = 1
    return {"quota_compute": compute, "quota_window": f"{hours:g}h", "quota_slots": round(slots)}


def _authority(entry: Data, source: Source) -> list[Data]:
    """The goal's authority sources, ranked in the order that they are listed."""
    topics = as_fields(entry.get("authority_registry")).get("topic_authority")
    if not isinstance(topics, dict):
        topics = {}
    found = []
    for rank, each in enumerate(as_list(entry.pop("authority_sources", None)), 1):
        data = as_fields(each) or {"path": each}
        ref = data.pop("path", None) or data.pop("source_ref", None) or data.pop("url", None)
        source_id = data.pop("id", None) or ref or f"source-{rank}"
        values: Data = {
            "source_id": source_id,
            "rank": rank,
            "source_kind": data.pop("source_kind", None) or data.pop("kind", None),
            "topic": ", ".join(topic for topic, owner in topics.items() if owner == source_id),
            "ref": ref,
            **take(data, role="role", boundary="boundary", revision="revision"),
            **take(data, conflict_rule="conflict_rule", ref_sha256="source_ref_sha256"),
        }
        if as_keyword(data.get("freshness")) in ("current", "stale"):
            values["freshness"] = data.pop("freshness")
        source.note_unused("authority", data, "schema_version")
        found.append({key: value for key, value in values.items() if value})
    return found
