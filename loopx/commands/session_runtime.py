"""`session-runtime`: show a session that runs outside LoopX as if it were a goal."""

import os
from collections.abc import Iterator
from itertools import chain
from typing import Any

from loopx.boundary.engine import Scanner
from loopx.capabilities.session_runtime import Summaries, ask_in_inbox, project
from loopx.errors import UsageError
from loopx.git import Repo
from loopx.hosts import session_files
from loopx.importers import files
from loopx.kernel.operation import argument, option, request, runs
from loopx.model.values import FilePath, Names, map_text
from loopx.session import Session
from loopx.store import codec
from loopx.store.redactor import Redactor
from loopx.store.yamltext import BadText
from loopx.text import Result, fields, paint, renders

MAX_BYTES = 4 << 20
MAX_LINE = 64 << 20


@request
class Source:
    file: FilePath = argument("A session file of Claude Code or Codex, or JSON summaries; - is stdin.")
    open_gates: bool = option(
        "Open a gate for each pending approval, and withdraw answered ones.", default=False
    )
    blocks: Names = option("A todo that those gates hold; none unless given.", default=())


@runs("session-runtime")
def session_runtime(session: Session, request: Source) -> dict[str, Any]:
    """Summarize a session as if it were a goal. Without --open-gates it needs no state and writes nothing."""
    if request.blocks and not request.open_gates:
        raise UsageError("invalid_usage", "--blocks goes with --open-gates.", "Add that, or drop it.")
    repo = Repo.find(session.folder)
    if request.open_gates:
        redact = session.redactor.redact
    elif repo:
        redact = Redactor(repo).redact
    else:
        redact = Scanner().redact
    # Redact before anything is clipped: the scanner would not recognise half of a secret.
    summaries = map_text(_read(session, request.file), redact)
    if not request.open_gates:
        return dict(project(summaries))
    written = session.write("session-runtime", lambda draft: ask_in_inbox(draft, summaries, request.blocks))
    return {**project(summaries), **written, "read_only": False}


def _read(session: Session, path: str) -> Summaries:
    with files.located(path):
        reader = files.Reader(session)
        if not session.confined and os.path.isfile(path) and os.access(path, os.R_OK):
            # A session file can be far larger than summaries may be, so it is read line by line.
            with open(path, encoding="utf-8-sig", errors="replace") as lines:
                found = _of_session_file(session, iter(lambda: lines.readline(MAX_LINE), ""))
            if found:
                return found
        text = reader.text(path, MAX_BYTES)
        return _of_session_file(session, iter(text.split("\n"))) or _parse(text)


def _of_session_file(session: Session, lines: Iterator[str]) -> Summaries | None:
    first = next(lines, "")
    layout = session_files.layout_of(first)
    if layout is None:
        return None
    return session_files.summarize(layout, chain([first], lines), session.call.goal_id or layout)


def _parse(text: str) -> Summaries:
    objects = [value for _, value in files.json_objects(text)]
    if len(objects) != 1:
        raise BadText("expected one JSON object with goal_id, or a session file of Claude Code or Codex")
    [given] = objects
    unknown = set(given) - {*Summaries.__annotations__, "schema_version"}
    if unknown:
        # A misspelt `approvals` would otherwise read as "nothing is pending".
        raise BadText(f"{min(unknown)} is not one of {', '.join(Summaries.__annotations__)}")
    summaries: Summaries = codec.validate(Summaries, _without_nulls(given))
    return summaries


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value


@renders("session-runtime")
def render_projections(result: Result) -> Iterator[str]:
    decision = result["quota_decision"]
    first_screen = result["first_screen"]
    colour = "yellow"
    if decision["should_run"]:
        colour = "green"
    goal_id = paint(result["goal_state"]["goal_id"], "bold")
    yield f"{goal_id}  {paint(decision['state'], colour)}  {decision['reason']}"
    shown = {
        "session": _labelled(result["run_projection"]["latest_session"]),
        "waiting_on": first_screen["waiting_on"],
        "gate": _labelled(result["operator_gate"]),
        "last_validated": _labelled(first_screen["last_validated"]),
        "blocker": _labelled(first_screen["blocker"]),
        "reward": _labelled(result["human_reward"], "reward"),
        "next_action": result["handoff_packet"]["next_action"],
        "suggestion": (result["dreaming_proposal"] or {}).get("title"),
    }
    yield from fields(shown, indent="  ")
    for gate_id in result.get("opened", ()):
        yield f"Opened {paint(gate_id, 'cyan')}; see `loopx gate list`."
    for gate_id in result.get("withdrawn", ()):
        yield f"Withdrew {paint(gate_id, 'cyan')}, which the session no longer waits for."


def _labelled(item: Result | None, key: str = "summary") -> str | None:
    """One of an item's fields, after its id."""
    if not item:
        return None
    return f"{item['id']}  {item[key] or ''}"
