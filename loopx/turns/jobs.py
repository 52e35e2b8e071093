"""A `loopx` command that runs apart from whoever started it, and is asked about through its files.

Its standard output is a locked file. The lock says that it is alive, and the content is its result.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from tempfile import TemporaryFile
from typing import Any, Literal, get_args

from typing_extensions import TypedDict

from loopx import local
from loopx.errors import ConflictError, Unavailable
from loopx.git import Repo, read_text
from loopx.model import times
from loopx.model.values import map_text
from loopx.turns import activity

Kind = Literal["run", "plan", "land"]
SHOWN_LINES = 40


class Job(TypedDict):
    running: bool
    started_at: str
    options: list[str]
    said: list[str]  # the last lines that it printed for people
    result: dict[str, Any] | None  # its JSON response; null while it runs, and if it was killed


def _path(repo: Repo, goal_id: str, kind: str, suffix: str) -> str:
    return local.clone_path(repo, "jobs", goal_id, f"{kind}.{suffix}")


def start(repo: Repo, goal_id: str, kind: Kind, words: Sequence[str], stdin: str) -> None:
    """Start `loopx WORDS` for a goal, unless its last job of this kind is still going."""
    # -P keeps a folder of the project from being imported in place of loopx or its libraries.
    argv = [sys.executable, "-P", "-m", "loopx", *words, f"--goal-id={goal_id}", "--format=json"]
    log_path = _path(repo, goal_id, kind, "log")
    try:
        with local.Lock(_path(repo, goal_id, kind, "result"), 0.2) as result:
            os.ftruncate(result.fd, 0)
            options = [word for word in words if word.startswith("--")]
            begun = {"started_at": times.stamp(datetime.now(UTC)), "options": options}
            local.write(_path(repo, goal_id, kind, "json"), json.dumps(begun))
            local.write(log_path, "")
            with open(log_path, "ab") as log, TemporaryFile() as given:
                given.write(stdin.encode(errors="replace"))
                given.seek(0)
                process = subprocess.Popen(
                    argv,
                    cwd=repo.root,
                    stdin=given,
                    stdout=result.fd,
                    stderr=log,
                    start_new_session=True,
                )
    except Unavailable:
        raise ConflictError("job_running", "That is already going on.", "Wait for it to end.") from None
    threading.Thread(target=process.wait, daemon=True).start()


def latest(repo: Repo, goal_id: str, redact: Callable[[str], str]) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    for kind in get_args(Kind):
        begun = read_text(_path(repo, goal_id, kind, "json"))
        if not begun:
            continue
        result_path = _path(repo, goal_id, kind, "result")
        running = local.is_locked(result_path)
        result = None
        if not running:
            with suppress(ValueError):
                result = json.loads(read_text(result_path) or "")
        said = activity.last_lines(_path(repo, goal_id, kind, "log"))[-SHOWN_LINES:]
        jobs[kind] = map_text(
            {**json.loads(begun), "running": running, "said": said, "result": result}, redact
        )
    return jobs
