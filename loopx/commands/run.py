"""`loopx run`: turns in a loop, agents in parallel."""

import gc
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from typing import Any

from loopx.errors import Refused
from loopx.kernel.context import require_registered
from loopx.kernel.ledger import describe_money
from loopx.kernel.operation import runs
from loopx.session import Session
from loopx.text import Result, count, paint, renders, table
from loopx.turns.options import Running
from loopx.turns.starting import Interrupted, interruptible, require_shell


@runs("run")
def run(session: Session, request: Running) -> dict[str, Any]:
    """Take turns in a loop, agents in parallel, until a limit is reached.

    It needs one: --max-turns, --until, --max-usd, --until-idle, or the goal's --quota-usd.
    """
    if request.stop:
        return _stop(session, request)
    from loopx.turns import heartbeat

    gc.set_threshold(20_000)  # a command all but turns the collector off, and a run lasts for days
    view = None
    if session.on_terminal and not request.check:
        from loopx.commands.live_view import LiveView

        view = LiveView(session)
        session.say = view.say
        session.progress = lambda _: None  # the view shows all that a status line would
    beat = heartbeat.Heartbeat(
        session, request, on_event=lambda event: session.say(heartbeat.line(event, request.all))
    )
    with interruptible():
        if request.check:
            return {"goal_id": beat.goal_id, "ready": True, **beat.check()}
        with view.showing(beat) if view else nullcontext():
            summary = beat.run()
    if summary["stopped_by"] == "interrupted":
        raise Interrupted(
            "interrupted", "The run was interrupted.", "No work is lost. Run it again to go on.", **summary
        )
    if summary["stopped_by"] == "failing":
        raise Refused("run_failing", beat.trouble, "Fix that, then run again.", **summary)
    return dict(summary)


def _stop(session: Session, request: Running) -> dict[str, Any]:
    """Unless a goal is named, every run in this clone is meant."""
    from loopx.turns import retiring

    require_shell(session)
    context = session.context()
    goals = context.state.goals()
    if session.call.goal_id or len(goals) < 2:
        goals = [context.goal()]
    for agent in request.agents:
        if not any(agent in goal.agents for goal in goals):
            require_registered(goals[0], agent)
    stopping = {}
    for goal in goals:
        agents = [agent for agent in request.agents if agent in goal.agents]
        if agents or not request.agents:
            stopping[goal.goal_id] = retiring.ask_to_stop(session.repo, goal, agents)
    running = [goal_id for goal_id, agents in stopping.items() if agents] or list(stopping)
    goal_id = None
    if len(running) == 1:
        goal_id = running[0]
    return {"goal_id": goal_id, "stopping": list(dict.fromkeys(chain(*stopping.values())))}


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
    yield paint(_done(result), "bold")
    for goal in result.get("goals", ()):
        yield f"{goal['goal_id']}: {_done(goal)}"
        if goal["landed_count"]:
            yield f"  {_landed(goal)} --goal-id {goal['goal_id']}"
    if result["landed_count"] and result["branch"]:
        yield _landed(result)
    if result["pull_request_count"]:
        yield f"Waiting to be merged: {count(result['pull_request_count'], 'pull request')}."
    if result["open_gate_count"]:
        yield f"Waiting for you: {count(result['open_gate_count'], 'question')}. See `loopx gate list`."
        rows = (
            (paint(gate["gate_id"], "cyan"), f"{gate['question']} {gate['holds'] or ''}")
            for gate in result["gates"]
        )
        yield from table(rows, "  ")


def _done(tally: Result) -> str:
    done = f"{count(tally['completed_count'], 'todo')} done in {count(tally['turn_count'], 'turn')}"
    return f"{done}, for {describe_money(tally['cost_usd'], tally['estimated_usd'])}."


def _landed(tally: Result) -> str:
    return f"{count(tally['landed_count'], 'commit')} landed on {tally['branch']}: loopx work show"
