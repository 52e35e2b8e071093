"""`session-runtime`: show another platform's session summaries as if they were a goal."""

from collections.abc import Iterator
from typing import Any

from loopx.boundary.engine import Scanner
from loopx.capabilities.session_runtime import Projections, Summaries, project
from loopx.git import Repo
from loopx.importers import files
from loopx.kernel.operation import argument, request, runs
from loopx.model.values import FilePath, map_text
from loopx.session import Session
from loopx.store import codec
from loopx.store.redactor import Redactor
from loopx.store.yamltext import BadText
from loopx.text import Result, fields, paint, renders

MAX_BYTES = 4 << 20


@request
class Source:
    file: FilePath = argument("A JSON object of compact summaries; - is stdin.")


@runs("session-runtime")
def session_runtime(session: Session, request: Source) -> Projections:
    """Project another platform's session summaries as a goal. It needs no state and writes nothing."""
    summaries = _read(session, request.file)
    repo = Repo.find(session.folder)
    if repo:
        redact = Redactor(repo).redact
    else:
        redact = Scanner().redact
    # Redact before anything is clipped: the scanner would not recognise half of a secret.
    return project(map_text(summaries, redact))


def _read(session: Session, path: str) -> Summaries:
    with files.located(path):
        text = files.Reader(session).text(path, MAX_BYTES)
        objects = [value for _, value in files.json_objects(text)]
        if len(objects) != 1:
            raise BadText("expected one JSON object, with goal_id and lists of summaries")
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
        "waiting_on": first_screen["waiting_on"],
        "gate": _labelled(result["operator_gate"]),
        "last_validated": _labelled(first_screen["last_validated"]),
        "blocker": _labelled(first_screen["blocker"]),
        "reward": _labelled(result["human_reward"], "reward"),
        "next_action": result["handoff_packet"]["next_action"],
        "suggestion": (result["dreaming_proposal"] or {}).get("title"),
    }
    yield from fields(shown, indent="  ")


def _labelled(item: Result | None, key: str = "summary") -> str | None:
    """One of an item's fields, after its id."""
    if not item:
        return None
    return f"{item['id']}  {item[key] or ''}"
