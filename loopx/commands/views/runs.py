"""`dashboard runs`: the rows of `history`, whole, with each reward on its run and not in a row of its own."""

import sys
from itertools import islice

from typing_extensions import TypedDict

from loopx.attention import markdown
from loopx.attention.health import unreadable_warnings
from loopx.commands.history import RunRow, rated_runs, run_row
from loopx.git import history
from loopx.kernel.context import Context
from loopx.kernel.operation import Listing, runs
from loopx.model.run import FAILURES, Run
from loopx.model.values import printable
from loopx.session import Session

SHOWN_FILES = 10


class Ran(RunRow):
    title: str | None
    report: markdown.Tree  # of its summary
    failed: bool  # so its summary is a claim that did not hold
    files: list[str]
    file_count: int


class Runs(TypedDict):
    revision: str | None
    runs: list[Ran]
    truncated: bool
    warnings: list[str]


@runs("dashboard runs", "read")
def latest(session: Session, request: Listing) -> Runs:
    """A goal's runs, newest first."""
    context = session.context()
    rated = (pair for pair in rated_runs(context.state.runs(context.goal().goal_id)) if not pair[0].reward)
    shown = list(islice(rated, request.limit or None))
    commits = [commit for run, _ in shown for commit in _commits(run)]
    present = set(commits).difference(history.missing(session.repo, commits))
    rows: list[Ran] = []
    for run, reward in shown:
        files = []
        for commit in present.intersection(_commits(run)):
            files = history.changed_paths(session.repo, history.parents(session.repo, commit)[0], commit)
        rows.append(
            {
                **run_row(run, reward, sys.maxsize),
                "title": _title(context, run),
                "report": markdown.tree(run.summary),
                "failed": run.classification in FAILURES,
                "files": [printable(path) for path in files[:SHOWN_FILES]],
                "file_count": len(files),
            }
        )
    return {
        "revision": context.state.revision,
        "runs": rows,
        "truncated": next(rated, None) is not None,
        "warnings": unreadable_warnings(context),
    }


def _commits(run: Run) -> list[str]:
    """The commit that the turn landed or left, if it has one."""
    commit = run.turn and (run.turn.get("commit") or run.turn.get("kept"))
    if not commit:
        return []
    return [commit]


def _title(context: Context, run: Run) -> str | None:
    todo = context.state.todo(run.goal_id, run.todo_id or "")
    if todo is None:
        return None
    return todo.title
