"""`demo`: play the story in a scratch folder, and say how to look around in it."""

import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from typing_extensions import TypedDict

from loopx.demo import story
from loopx.demo.stage import Stage
from loopx.errors import Refused
from loopx.kernel.operation import option, request, runs
from loopx.model.values import FilePath
from loopx.session import Session
from loopx.text import Result, count, paint, renders


@request
class Demo:
    dir: FilePath | None = option("A new or empty folder for it; a temporary one unless given.", default=None)


class Played(TypedDict):
    path: str
    done_count: int
    turn_count: int
    explore: list[str]


@runs("demo")
def demo(session: Session, request: Demo) -> Played:
    """Watch scripted agents go from a sentence to merged work, in a scratch repository that stays."""
    folder = Path(request.dir or tempfile.mkdtemp(prefix="loopx-demo-")).resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Refused(
            "not_empty", f"{request.dir} is not an empty folder.", "Name a new one, or leave --dir out."
        )
    stage = Stage(folder, session.say)
    story.play(stage)
    [goal] = stage.ask("status")["goals"]
    return {
        "path": str(stage.repo),
        "done_count": goal["todo_counts"]["done"],
        "turn_count": goal["recent"]["turn_count"],
        "explore": [
            f"cd {shlex.quote(str(stage.repo))}",
            "loopx history",
            "loopx work list",
            "loopx board",
            "git log --stat loopx/state",
        ],
    }


@renders("demo")
def render_demo(result: Result) -> Iterator[str]:
    turns = count(result["turn_count"], "turn")
    yield ""
    yield paint(f"{result['done_count']} todos done in {turns}. Look around:", "bold")
    for command in result["explore"]:
        yield f"  {command}"
