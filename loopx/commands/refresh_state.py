"""`refresh-state`: an agent's report of a turn, which is appended to the goal's history."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.kernel import runs
from loopx.kernel.draft import Draft
from loopx.kernel.operation import given, option, request, writes
from loopx.kernel.summaries import RunSummary, run_summary
from loopx.model.run import Outcome
from loopx.model.values import Line, Name, Text
from loopx.text import paint, renders


class RunResult(TypedDict):
    run: RunSummary


@request
class Refresh:
    classification: Line = option("What kind of turn this was.", default="state_refreshed")
    next_action: Text | None = option("The next step, in a sentence.", default=None)
    summary: Text | None = option("A short report.", default=None)
    todo_id: Name | None = option("The todo that it was about.", default=None)
    delivery_outcome: Outcome | None = option("Whether it moved the goal.", default=None)


@writes("refresh-state")
def refresh(draft: Draft, request: Refresh) -> RunResult:
    """Write back: append a run with what happened and what comes next."""
    return {"run": run_summary(runs.report(draft, **given(request)))}


@renders("refresh-state")
def render_run(result: RunResult) -> Iterator[str]:
    yield f"{paint(result['run']['run_id'], 'cyan')}  {result['run']['classification']}"
