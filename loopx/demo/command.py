"""`demo`: play the story in a scratch folder, and say how to look around in it."""

import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from typing_extensions import TypedDict

from loopx.demo.story import Story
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
    """Watch three scripted agents work a small goal in a scratch repository, which stays to explore."""
    folder = Path(request.dir or tempfile.mkdtemp(prefix="loopx-demo-")).resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Refused(
            "not_empty", f"{request.dir} is not an empty folder.", "Name a new one, or leave --dir out."
        )
    story = Story(folder, session.say)
    turns = [run["classification"] for run in story.play() if run["agent_id"]]
    return {
        "path": str(story.repo),
        "done_count": turns.count("validated_completion"),
        "turn_count": len(turns),
        "explore": [
            f"cd {shlex.quote(str(story.repo))}",
            "loopx history",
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
