"""`reward`: a person's rating of a run."""

from loopx.commands.refresh_state import RunResult, render_run
from loopx.kernel import runs
from loopx.kernel.draft import Draft
from loopx.kernel.operation import given, option, request, writes
from loopx.kernel.summaries import run_summary
from loopx.model.run import Rating
from loopx.model.values import Line, Name, Text
from loopx.text import renders


@request
class Rate:
    reward: Rating = option("The verdict.", default="neutral")
    run_id: Name | None = option("The run, or a prefix of its id; the newest unless given.", default=None)
    decision: Line | None = option("A label for what you decided.", default=None)
    reason_summary: Text | None = option("Why.", default=None)
    follow_up: Text | None = option("What should happen next.", default=None)
    lesson_kind: Line | None = option("Such as route, priority or safety_boundary.", default=None)
    lesson_summary: Text | None = option("What to avoid and what to prefer.", default=None)


@writes("reward")
def reward(draft: Draft, request: Rate) -> RunResult:
    """Record a person's verdict on a run. The run itself is left alone.

    The verdict and the follow-up go into the next briefs, and the lesson is remembered.
    """
    return {"run": run_summary(runs.add_reward(draft, **given(request)))}


renders("reward")(render_run)
