"""`session-runtime FILE`."""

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

MOST_BYTES = 4 << 20


@request
class Source:
    file: FilePath = argument("A JSON object of compact summaries; - is stdin.")


@runs("session-runtime")
def session_runtime(session: Session, request: Source) -> Projections:
    """Project another platform's session summaries as a goal. It needs no state and writes nothing."""
    with files.located(request.file):
        found = [each for _, each in files.json_objects(files.Reader(session).text(request.file, MOST_BYTES))]
        if len(found) != 1:
            raise BadText("expected one JSON object, with goal_id and lists of summaries")
        if unknown := {*found[0]} - {*Summaries.__annotations__, "schema_version"}:
            # A misspelt `approvals` would otherwise read as "nothing is pending".
            raise BadText(f"{min(unknown)} is not one of {', '.join(Summaries.__annotations__)}")
        summaries = codec.validate(Summaries, _without_nulls(found[0]))
    repo = Repo.find(session.call.project)
    # Before anything is clipped: the scanner would not know half of a secret.
    return project(map_text(summaries, Redactor(repo).redact if repo else Scanner().redact))


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [*map(_without_nulls, value)] if isinstance(value, list) else value
