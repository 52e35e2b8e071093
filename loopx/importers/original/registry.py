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
STATUSES = {"completed": "completed", "done": "completed", "archived": "archived", "paused": "paused"}


def read(reader: files.Reader, path: str, runtime_root: str | None, goal_id: str | None) -> Source:
    """`path` is the project. `goal_id` picks one of its goals, or renames its only one."""
    given = Path(path).resolve()
    places = (given / ".loopx/registry.json", given / "registry.json", given)
    if not (found := next((each for each in places if each.is_file()), None)):
        message = f"{files.place(path)} has no .loopx/registry.json."
        raise Refused("invalid_input", message, "Name the project in which the original LoopX ran.")
    project = found.parent.parent if found.parent.name == ".loopx" else found.parent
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
    for own_id in [goal_id] if goal_id in entries else entries:
        parsed = _read_goal(reader, source, project, runtime, entries[own_id])
        parsed.goal_id = goal_id or own_id
        source.goals.append(parsed)
    return source


def _runtime(registry: Data, project: Path, given: str | None) -> Path | None:
    """The stored path is the old machine's, so the same place under this home is tried too."""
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
    goal_id, repo = as_text(entry["id"]), as_text(entry.get("repo")).rstrip("/")
    roots = (repo,) if repo.startswith("/") else ()
    portable = partial(map_text, change=partial(relative, roots=roots))
    state_file = project / portable(as_text(entry.get("state_file")))
    page = work.Page({}, "", [])
    if os.path.isfile(state_file) and state_file.resolve().is_relative_to(project):
        with files.located(str(state_file)):
            text = reader.text(str(state_file), codec.MAX_BYTES * 16)
            page = work.page(text, source, f"{goal_id}/{state_file.name}")
    else:
        source.skip("as the goal's state file is not in the project", goal_id)
    parsed = ParsedGoal([], goal=portable(_goal(entry, page, source)), document=portable(page.rest))
    rows, leases = page.rows, []
    if runtime:
        folder = runtime / "goals" / goal_id
        if not folder.is_dir():
            source.warn("The runtime folder has no runs of this goal; check --runtime-root", goal_id)
        if (head := _head(reader, source, runtime, goal_id)) is not None:
            rows, leases = (
                [as_fields(each) for each in as_list(head.get("todos"))],
                as_list(head.get("leases")),
            )
            stored = {as_text(row.get("todo_id")) for row in rows}
            for row in (row for row in page.rows if row.get("todo_id") not in stored):
                source.skip("as it is in the Markdown copy but not in the goal's store", row["text"])
        else:
            leases = [history.document(reader, each) for each in sorted(folder.glob("task-leases/*.json"))]
        rows = history.in_order_of_adding(reader, source, folder, rows)
        rows = [{**row, **_validator(reader, folder, row)} for row in rows]
        parsed.records += [
            (kind, portable(values)) for kind, values in history.records(reader, source, folder)
        ]
    for row in rows:  # `./check.sh` is a program, where `check.sh` is not
        for key in row.keys() & {"validation_command", "validation_command_argv"}:
            row[key] = map_text(row[key], partial(relative, roots=roots, prefix="./"))
    work.load(parsed, source, portable(rows), [as_fields(each) for each in leases])
    return parsed


def _validator(reader: files.Reader, folder: Path, row: Data) -> Data:
    """LoopX 2 keeps a todo's validator apart from it."""
    path = folder / "todo-validation-declarations" / f"{Path(as_text(row.get('todo_id'))).name}.json"
    return as_fields(history.document(reader, path).get("declaration")) if os.path.isfile(path) else {}


def _head(reader: files.Reader, source: Source, runtime: Path, goal_id: str) -> Data | None:
    """LoopX 2 keeps a goal's todos and leases in a store, of which the Markdown is only a copy."""
    key, folder = sha256(goal_id.encode()).hexdigest(), runtime / "authority"
    choice = folder / f"provider-{key}.json"
    fenced = (runtime / f"authority-transition/file-v0/legacy-writer-fence-{key[:16]}.json").is_file()
    provider = history.document(reader, choice).get("provider") if choice.is_file() else fenced and "file"
    database, plain = (
        folder / f"sqlite-v0/authority-{key}.sqlite",
        folder / f"file-v0/authority-store-{key[:16]}.json",
    )
    if provider == "sqlite" and database.is_file():
        with files.located(str(database)):
            text = _projection(database)
            reader.saw(text.encode())
            return next(files.json_objects(text), (0, None))[1]
    if provider == "file" and plain.is_file():
        return as_fields(history.document(reader, plain).get("head"))
    if provider:
        source.warn("The goal's store was not found, so its todos come from the Markdown copy", goal_id)
    return None


def _projection(database: Path) -> str:
    """From a copy, log included: even to read a database in WAL mode writes files beside it."""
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
    entry = dict(entry)
    peers, spawn, adapter = (
        as_fields(entry.pop(key, None)) for key in ("coordination", "spawn_policy", "adapter")
    )
    status = as_keyword(entry.get("status")) or "active"
    running = status.startswith(("active", "connected", "planned"))
    agents = (as_fields(each).get("id", each) for each in as_list(peers.pop("registered_agents", None)))
    goal = {
        "objective": page.front.get("objective")
        or entry.get("objective")
        or entry.get("display_name")
        or entry["id"],
        "status": "active" if running else STATUSES.get(status, "paused"),
        "reason": None if running else f"Its status in LoopX was {status}.",
        "agents": list(dict.fromkeys(map(as_text, agents))),
        "authority": _authority(entry, source),
        "orchestration": "multi_subagent"
        if as_keyword(spawn.pop("mode", None)) == "multi_subagent"
        else None,
        **take(peers, write_scopes="write_scope"),
        **take(entry, guards="guards", next_probe="next_probe"),
        **take(adapter, adapter_kind="kind", adapter_status="status"),
        **take(
            spawn, spawn_allowed="allowed", max_children="max_children", allowed_domains="allowed_domains"
        ),
        **_quota(as_fields(entry.pop("quota", None)), source),
    }
    source.note_unused("goal", {**page.front, **entry, **peers, **spawn, **adapter}, *USED)
    return goal


def _quota(given: Data, source: Source) -> Data:
    """There, the allowance is the window's minutes times `compute`, unless `allowed_slots` fixes it."""
    quota = {key: value for key, value in given.items() if value is not None}
    with files.located("registry.json"):
        numbers = {"compute": 1, "window_hours": 24, "slot_minutes": 1, "allowed_slots": 0}
        numbers = codec.validate(
            dict[str, Amount], {key: quota.get(key, usual) for key, usual in numbers.items()}
        )
    source.note_unused("quota", quota, *numbers)
    compute, hours = numbers["compute"], numbers["window_hours"]
    slots = hours * 60 / (numbers["slot_minutes"] or 1)
    if "allowed_slots" in quota and compute:
        slots, compute = numbers["allowed_slots"], 1
    return {"quota_compute": compute, "quota_window": f"{hours:g}h", "quota_slots": round(slots)}


def _authority(entry: Data, source: Source) -> list[Data]:
    topics = as_fields(entry.get("authority_registry")).get("topic_authority")
    topics = topics if isinstance(topics, dict) else {}
    found = []
    for rank, each in enumerate(as_list(entry.pop("authority_sources", None)), 1):
        data = as_fields(each) or {"path": each}
        ref = data.pop("path", None) or data.pop("source_ref", None) or data.pop("url", None)
        source_id = data.pop("id", None) or ref or f"source-{rank}"
        values: dict[str, Any] = {
            "source_id": source_id,
            "rank": rank,
            "source_kind": data.pop("source_kind", None) or data.pop("kind", None),
            "topic": ", ".join(topic for topic, owner in topics.items() if owner == source_id),
            "ref": ref,
            "freshness": as_keyword(data.get("freshness")) in ("current", "stale") and data.pop("freshness"),
            **take(
                data, role="role", boundary="boundary", revision="revision", conflict_rule="conflict_rule"
            ),
            **take(data, ref_sha256="source_ref_sha256"),
        }
        source.note_unused("authority", data, "schema_version")
        found.append({key: value for key, value in values.items() if value})
    return found
