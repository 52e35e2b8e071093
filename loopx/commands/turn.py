"""`loopx turn`: plan, run, stop, verify or read one turn."""

import json
import os
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from loopx.errors import Refused
from loopx.git import read_text
from loopx.kernel import stopping
from loopx.kernel.draft import Draft
from loopx.kernel.ledger import describe_money
from loopx.kernel.operation import argument, option, request, runs, writes
from loopx.model.goal import Goal
from loopx.model.run import FAILURES
from loopx.model.values import WORD, FilePath, Line, Name, Ref
from loopx.session import Session
from loopx.text import Result, block, count, paint, renders
from loopx.turns import activity, briefing, envelope, logs
from loopx.turns.options import Once, Planning
from loopx.turns.starting import interruptible, runnable_goal
from loopx.work import feedback
from loopx.work.failures import COLOUR

SHOWN_LOG_CHARACTERS = 8_000
SHOWN_ACTIVITY = 40
Part = Annotated[Literal["goal", "task", "boundary", "gate_answers", "recent_runs", "agent_context"], WORD]
COLOURS = {
    **dict.fromkeys(("ready_for_host", "validated_completion", "validated_progress"), "green"),
    **dict.fromkeys((*FAILURES, "contract_error"), "red"),
}


def _coloured(word: str) -> str:
    """A route or a result kind, in the colour that says how things stand."""
    return paint(word, COLOURS.get(word, "yellow"))


def _with_default_agent(session: Session, goal: Goal) -> Session:
    """A goal's only agent does not have to be named."""
    if session.call.agent_id is None and len(goal.agents) == 1:
        return session.child(agent_id=goal.agents[0])
    return session


class Planned(TypedDict):
    revision: str | None
    route: str
    state: str
    reason: str
    turn_envelope: dict[str, Any]


@runs("turn plan", "read")
def plan_turn(session: Session, request: Planning) -> Planned:
    """Show the route that an agent's next turn would take, with its signed envelope."""
    from loopx.turns import once
    from loopx.work.goal_code import GoalCode

    goal = session.context().goal()
    session = _with_default_agent(session, goal)
    context = session.as_driver().context()
    draft = Draft(context, "preview")
    chosen = once.next_turn(draft, GoalCode(session.repo, goal.goal_id), request)
    return {
        "revision": context.state.revision,
        "route": chosen.route,
        "state": chosen.state,
        "reason": chosen.reason,
        "turn_envelope": briefing.sealed(draft, chosen, context.state.revision).envelope,
    }


@renders("turn plan")
def render_plan(result: Result) -> Iterator[str]:
    sealed = result["turn_envelope"]
    yield f"{_coloured(result['route'])}: {result['reason']}"
    todo = sealed["action"]["selected_todo"]
    if todo:
        yield f"  {paint(todo['todo_id'], 'cyan')}  {todo['title']}"
    if sealed["cap_usd"]:
        yield f"The turn would reserve up to ${sealed['cap_usd']:,.2f}."
    yield paint("--format json shows the signed envelope.", "dim")


@request
class Detail:
    part: Part = argument("The part that the envelope had no room for.")
    todo_id: Ref | None = option("The turn's todo.", default=None)


class Resolved(TypedDict):
    revision: str | None
    part: str
    content_hash: str
    content: Any


@runs("turn detail", "read")
def detail(session: Session, request: Detail) -> Resolved:
    """Resolve a `detail_ref` of an envelope."""
    context = session.context()
    todo = None
    goal_id = None
    if request.todo_id:
        todo = context.todo(request.todo_id)
        goal_id = todo.goal_id
    content = briefing.parts(context, context.goal(goal_id), todo)[request.part]
    return {
        "revision": context.state.revision,
        "part": request.part,
        "content_hash": envelope.content_hash(content),
        "content": content,
    }


@renders("turn detail")
def render_detail(result: Result) -> Iterator[str]:
    yield json.dumps(result["content"], ensure_ascii=False, indent=2)


@request
class Verify:
    file: FilePath = argument("An envelope, or a plan or host request that holds one; - for stdin.")


class Verified(TypedDict):
    valid: bool
    route: str


@runs("turn verify")
def verify(session: Session, request: Verify) -> Verified:
    """Check that an envelope was signed on this machine and has not been altered."""
    from loopx.turns import saved_envelope

    saved = saved_envelope.read(request.file)
    sealed = saved.get("turn_envelope", saved)
    envelope.verify(sealed)
    if saved.get("route", sealed["route"]) != sealed["route"]:
        raise Refused("envelope_altered", "The route differs from the envelope's.", "Go by the envelope.")
    return {"valid": True, "route": sealed["route"]}


@renders("turn verify")
def render_verified(result: Result) -> Iterator[str]:
    yield f"The envelope is intact. Its route is {result['route']}."


@runs("turn run-once", "write", one_winner=True)
def run_once(session: Session, request: Once) -> dict[str, Any]:
    """Take one turn: lease a todo, run the host, validate, land the work, write back and spend."""
    from loopx.turns import once, staffing
    from loopx.turns.driver import untaken
    from loopx.work.goal_code import GoalCode

    goal = runnable_goal(session)
    session = _with_default_agent(session, goal)
    agent = session.context().agent()
    code = GoalCode(session.repo, goal.goal_id, request.setup, request.share_work)
    warnings: list[str] = []
    code.notify = warnings.append
    request.require_sense()
    # Work that only has to land needs no host.
    if once.waiting_submission(session.context(), code, agent) is None:
        staffing.require(goal, agent, request)
    if session.call.dry_run:
        chosen = once.next_turn(Draft(session.as_driver().context(), "preview"), code, request)
        return {"changed": False, **untaken(chosen, agent), "dry_run": True, "would_change": chosen.runs}
    with interruptible():
        result = once.take_turn(session, code, agent, request)
    result.pop("ok", None)
    if warnings:
        result["warnings"] = [*result.get("warnings", ()), *warnings]
    _raise_failure(result)
    return result


def _raise_failure(result: dict[str, Any]) -> None:
    """Turn a result that should not exit 0 into an error that carries it."""
    if result["result_kind"] in FAILURES:
        hint = f"See what the host printed: loopx turn log {result['turn_id']}"
        raise Refused(result["result_kind"], result["reason"], hint, **result)
    message = f"No turn was taken: {result['reason']}."
    if result["state"] == "unready":
        raise Refused(result["route"], message, "Nothing was spent. Do that, then run again.", **result)
    if result["route"] == "contract_error":
        raise Refused(result["route"], message, "Nothing was spent. Run `loopx check`.", **result)


@renders("turn run-once", on_failure=True)
def render_turn(result: Result) -> Iterator[str]:
    if result.get("unfinished") or "result_kind" not in result:
        return
    if result["result_kind"] is None:
        if result.get("would_change"):
            yield f"Next ({_coloured(result['route'])}): {result['reason']}"
        elif result["ok"]:
            yield f"No turn ({_coloured(result['route'])}): {result['reason']}"
        return
    about = "planning"
    if result["todo"]:
        about = f"{paint(result['todo']['todo_id'], 'cyan')}  {result['todo']['title']}"
    yield f"{_coloured(result['result_kind'])}  {about}"
    if result["summary"]:
        yield from block(result["summary"])
    if result["ok"] and result["reason"]:  # a failure's reason is its error message
        yield from block(result["reason"])
    if result.get("detail"):
        yield from block(result["detail"])
    if result["commit"]:
        yield f"Landed {paint(result['commit'][:10], 'yellow')} on loopx-work/{result['goal_id']}."
    for command in result["denied"]:
        yield from block(f"Denied: {command}")
    if result["flagged"]:
        yield f"{paint('Review:', 'yellow')} it edited tests or build files: {', '.join(result['flagged'])}"
    if result["gate_id"]:
        yield f"A question waits for you as {result['gate_id']}: loopx gate list"
    if result.get("escalated_to"):
        yield f"The todo goes to {result['escalated_to']}."
    money = describe_money(result["cost_usd"], result.get("estimated_usd", 0.0))
    spent = f"{money}, {count(result['slots'], 'slot')}"
    if result["tokens"]:
        spent += f", {count(result['tokens'], 'token')}"
    yield paint(f"{result['turn_id']} spent {spent}.", "dim")


@request
class Stop:
    agent: Name = argument("The agent whose turn is to end.")


class Stopped(TypedDict):
    goal_id: str
    agent: str
    blocked: list[str]
    gate_id: str | None


@writes("turn stop", one_winner=True)
def stop(draft: Draft, request: Stop) -> Stopped:
    """End an agent's turn now, keeping its work and cost. Its todo is blocked until you reopen it."""
    goal = draft.goal()
    blocked, gate_id = stopping.stop_turns(draft, goal, request.agent)
    return {"goal_id": goal.goal_id, "agent": request.agent, "blocked": blocked, "gate_id": gate_id}


@renders("turn stop")
def render_stopped(result: Result) -> Iterator[str]:
    agent = result["agent"]
    yield f"{agent}'s turn is ending. Its work is kept, and it counts as no failure."
    for todo_id in result["blocked"]:
        yield f"{todo_id} is blocked. To go on from the kept work: loopx todo reopen {todo_id}"
    if result["gate_id"]:
        yield f"Planning waits for you: loopx gate approve {result['gate_id']}"
    yield f"In a run, {agent} goes on to other work. To retire it: loopx run --stop --agent {agent}"


@request
class Shown:
    turn: Line | None = argument(
        "A turn's id, prefix or key, an agent, or a todo; else the latest turn.", default=None, label="ID"
    )
    full: bool = option("All that was kept, not only the end.", default=False)
    follow: bool = option("Print its activity as it happens, until the turn ends.", default=False)
    raw: bool = option("Show what the host printed, in place of its activity.", default=False)


class Logged(TypedDict):
    turn_id: str
    agent_id: str | None
    todo_id: str | None
    title: str | None
    running: bool
    activity: list[activity.Entry]
    activity_cut: bool
    cost_usd: float | None
    cost_estimated: bool
    output: str
    cut: bool
    detail: str | None
    shows: str  # what the text form prints: activity, output, or nothing if it was followed


@runs("turn log")
def log(session: Session, request: Shown) -> Logged:
    """Show what a turn's agent said, ran and edited. It stays on this machine.

    The host's own output is in `output`. It is redacted over HTTP, and not on the command line.
    """
    if request.follow and session.confined:
        raise Refused("confined", "A turn cannot be followed through this door.", "Ask again for more.")
    turn = logs.find(session, request.turn or "")
    raw = request.raw or not turn.reports_activity
    if request.follow:
        session.say(_heading(turn.turn_id, turn.agent_id, turn.title))
        for line in logs.follow(session.repo, turn, raw):
            session.say(line)
    output = os.fsencode(read_text(turn.log_path) or "").decode(errors="replace")
    detail = feedback.load(session.repo, turn.turn_id)
    if session.confined:  # before anything is cut, since the scanner would not know half of a secret
        output = session.redactor.redact(COLOUR.sub("", output))
        detail = detail and session.redactor.redact(detail)
    seen = activity.read(turn.log_path)
    shown_output = output
    shown_entries = seen.entries
    if not request.full:
        shown_output = output[-SHOWN_LOG_CHARACTERS:]
        shown_entries = seen.entries[-SHOWN_ACTIVITY:]
    running = turn.is_running(session.repo)
    shows = "activity"
    if request.follow and (raw or seen.entries):
        shows = "nothing"
    elif raw or not (seen.entries or running):  # a host that failed at once has only printed why
        shows = "output"
    return {
        "turn_id": turn.turn_id,
        "agent_id": turn.agent_id,
        "todo_id": turn.todo_id,
        "title": turn.title,
        "running": running,
        "activity": shown_entries,
        "activity_cut": len(shown_entries) < len(seen.entries),
        "cost_usd": seen.cost_usd,
        "cost_estimated": seen.estimated,
        "output": shown_output,
        "cut": shown_output != output,
        "detail": detail,
        "shows": shows,
    }


def _heading(*parts: str | None) -> str:
    return "  ".join(part for part in parts if part)


@renders("turn log")
def render_log(result: Result) -> Iterator[str]:
    lines = [result["output"]]
    is_cut = result["cut"]
    if result["shows"] == "activity":
        lines = [activity.line(entry) for entry in result["activity"]]
        is_cut = result["activity_cut"]
    if result["shows"] != "nothing":
        heading = _heading(result["turn_id"], result["agent_id"], result["title"])
        if is_cut:
            heading += ", the end; --full shows more"
        yield paint(heading, "dim")
        yield from lines
    if result["cost_usd"] is not None:
        yield paint(f"Cost: {activity.price(result['cost_usd'], result['cost_estimated'])}", "dim")
    if result["running"]:
        yield paint("The turn is still running; --follow stays with it.", "dim")
    if result["detail"]:
        yield paint("What the next turn is told:", "dim")
        yield result["detail"]
