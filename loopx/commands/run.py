"""`loopx run`: turns in a loop, agents in parallel."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from loopx.errors import Refused
from loopx.kernel.ledger import describe_money
from loopx.kernel.operation import runs
from loopx.session import Session
from loopx.text import Result, count, paint, renders, table
from loopx.turns.options import Running
from loopx.turns.starting import Interrupted, interruptible, runnable_goal


@runs("run")
def run(session: Session, request: Running) -> dict[str, Any]:
    """Take turns in a loop, agents in parallel, until a limit is reached.

    It needs one: --max-turns, --until, --max-usd, --until-idle, or the goal's --quota-usd.
    """
    from loopx.turns import heartbeat, retiring

    goal = runnable_goal(session)
    if request.stop:
        stopping = retiring.ask_to_stop(session.repo, goal, request.agents)
        return {"goal_id": goal.goal_id, "stopping": stopping}
    view = None
    if session.on_terminal and not request.check:
        from loopx.commands.live_view import LiveView

        view = LiveView(session, goal.goal_id)
        session.say = view.say
        session.progress = lambda _: None  # the view shows all that a status line would
    beat = heartbeat.Heartbeat(session, request, on_event=lambda event: session.say(heartbeat.line(event)))
    with interruptible():
        if request.check:
            return {"goal_id": goal.goal_id, "ready": True, **beat.check()}
        with view.showing(beat) if view else nullcontext():
            summary = beat.run()
    if summary["stopped_by"] == "interrupted":
        raise Interrupted("interrupted", "The run was interrupted.", "Run it again to go on.", **summary)
    if summary["stopped_by"] == "failing":
        raise Refused("run_failing", beat.trouble, "Fix that, then run again.", **summary)
    return dict(summary)


@renders("run", on_failure=True)
def render_run(result: Result) -> Iterator[str]:
    if result.get("stopping"):
        yield f"The run of {', '.join(result['stopping'])} ends once its turns have."
    elif "stopping" in result:
        yield "No run is going on here."
    elif "checks" in result:
        yield from table((paint("ok", "green"), name, finding) for name, finding in result["checks"].items())
        yield "Ready to run."
    elif "stopped_by" in result:
        yield from _render_summary(result)


def _render_summary(result: Result) -> Iterator[str]:
    yield ""
    done = f"{count(result['completed_count'], 'todo')} done in {count(result['turn_count'], 'turn')}"
    yield paint(f"{done}, for {describe_money(result['cost_usd'], result['estimated_usd'])}.", "bold")
    if result["landed_count"]:
        yield f"{count(result['landed_count'], 'commit')} landed on {result['branch']}: loopx work show"
    if result["open_gate_count"]:
        yield f"Waiting for you: {count(result['open_gate_count'], 'question')}. See `loopx gate list`."
        yield from table(
            ((paint(gate["gate_id"], "cyan"), gate["question"]) for gate in result["gates"]), "  "
        )
