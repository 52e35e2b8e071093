"""`turn plan`, `detail`, `verify`, `run-once` and `log`, and `run`."""

import json
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from loopx.errors import LoopxError, Refused, UsageError
from loopx.git import read_text
from loopx.kernel.draft import Draft
from loopx.kernel.operation import argument, option, request, runs
from loopx.model.goal import Goal
from loopx.model.run import FAILURES
from loopx.model.values import WORD, FilePath, Line, Ref
from loopx.session import Session
from loopx.turns import briefing, envelope, journal
from loopx.turns.options import Once, Planning, Running
from loopx.turns.plan import plan

LARGEST_FILE = 1 << 20
Part = Annotated[Literal["goal", "task", "boundary", "gate_answers", "recent_runs", "agent_context"], WORD]


class Interrupted(LoopxError):
    exit_code = 130


class Planned(TypedDict):
    revision: str | None
    route: str
    state: str
    reason: str
    turn_envelope: dict[str, Any]


@runs("turn plan", "read")
def plan_turn(session: Session, request: Planning) -> Planned:
    """Show the route that an agent's next turn would take, with its signed envelope."""
    session.host = None  # it is the driver's view, even for a host that asks in the middle of its turn
    context = session.context()
    if len(agents := context.goal().agents) == 1:
        context = session.child(agent_id=session.call.agent_id or agents[0]).context()
    draft = Draft(context, "preview")
    found = plan(draft, session.repo, request)
    return {
        "revision": context.state.revision,
        "route": found.route,
        "state": found.state,
        "reason": found.reason,
        "turn_envelope": briefing.sealed(draft, found, context.state.revision)[0],
    }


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
    todo = context.todo(request.todo_id) if request.todo_id else None
    content = briefing.parts(context, context.goal(todo.goal_id if todo else None), todo)[request.part]
    hashed = envelope.content_hash(content)
    return {
        "revision": context.state.revision,
        "part": request.part,
        "content_hash": hashed,
        "content": content,
    }


@request
class Verify:
    file: FilePath = argument("An envelope, or a plan or host request that holds one; - for stdin.")


class Verified(TypedDict):
    valid: bool
    route: str


@runs("turn verify")
def verify(session: Session, request: Verify) -> Verified:
    """Check that an envelope was signed on this machine and has not been altered."""
    from loopx.importers.files import place
    from loopx.store.yamltext import BadText

    if request.file != "-" and (os.path.isdir(request.file) or not os.path.exists(request.file)):
        raise Refused("no_such_file", f"{request.file} is not a file.", "Check the path and try again.")
    with sys.stdin.buffer if request.file == "-" else open(request.file, "rb") as file:
        data = file.read(LARGEST_FILE + 1)
    try:
        given = _object(data)
        sealed = given.get("turn_envelope", given)
        if not isinstance(sealed, dict):
            raise BadText("turn_envelope is not an object")
    except BadText as error:
        hint = "Save one with `loopx turn plan --format json > FILE`."
        raise Refused("envelope_unreadable", f"{place(request.file, error.line)}: {error}.", hint) from None
    envelope.verify(sealed)
    if given.get("route", sealed["route"]) != sealed["route"]:
        raise Refused("envelope_altered", "The route differs from the envelope's.", "Go by the envelope.")
    return {"valid": True, "route": sealed["route"]}


def _object(data: bytes) -> dict[str, Any]:
    """With a key given twice, another reader might go by the value that the signature does not cover."""
    from loopx.importers.files import json_objects
    from loopx.store.yamltext import BadText

    if len(data) > LARGEST_FILE or not data.strip():
        raise BadText("larger than the limit of 1 MB" if data.strip() else "it is empty")
    text = data.decode(json.detect_encoding(data), errors="replace")
    try:
        given = json.loads(text)  # `json_objects` keeps fractions as text, which would alter them
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too long a number, or nested too deep").removesuffix(" at")
        raise BadText(f"invalid JSON: {cause}", getattr(error, "lineno", None)) from None
    if not (isinstance(given, dict) and [*json_objects(text)]):
        raise BadText("expected a JSON object")
    return given


@runs("turn run-once", "write", one_winner=True)
def run_once(session: Session, request: Once) -> dict[str, Any]:
    """Take one turn: lease a todo, run the host, validate, land the work, write back and spend."""
    from loopx.turns.driver import Driver, untaken

    goal = _runnable(session)
    agent = session.call.agent_id or (goal.agents[0] if len(goal.agents) == 1 else session.context().agent())
    session = session.child(agent_id=agent)
    driver = Driver(session, goal.goal_id, agent, request)
    request.require_sense(hostless=not request.has_host and driver.preview().action == "sign_off")
    if session.call.dry_run:
        found = driver.preview()
        return {"changed": False, **untaken(found, agent), "dry_run": True, "would_change": found.runs}
    with _interruptible():
        result = driver.take_turn()
    result.pop("ok", None)
    if driver.interrupted:
        raise Interrupted("interrupted", result["reason"], "Its work is kept for the next turn.", **result)
    if result["result_kind"] in FAILURES:
        hint = f"See what the host printed: loopx turn log {result['turn_id']}"
        raise Refused(result["result_kind"], result["reason"], hint, **result)
    if result["route"] == "contract_error" or result["state"] == "unready":
        step = "Do that, then run again." if result["state"] == "unready" else "Run `loopx check`."
        hint = f"Nothing was spent. {step}"
        raise Refused(result["route"], f"No turn was taken: {result['reason']}.", hint, **result)
    return result


@request
class Shown:
    turn: Line | None = argument("Its id, a prefix, or its key; else the latest.", default=None, label="ID")
    full: bool = option("All that was kept, not only the end.", default=False)


class Logged(TypedDict):
    turn_id: str
    output: str
    cut: bool
    detail: str | None


@runs("turn log")
def log(session: Session, request: Shown) -> Logged:
    """Show what a turn's host printed. It stays on this machine, and is not redacted."""
    repo, named = session.repo, request.turn or ""
    found = journal.files(repo, journal.turn_id(named), "log") if named else []
    prefix = escape(named.removeprefix("turn-").replace("/", "?"))
    found = found or journal.files(repo, f"turn-{prefix}*", "log")
    if not found or (named and len(found) > 1):
        message = f"{'Several turns match' if found else 'This clone has no log of a turn'} {named}".strip()
        raise Refused("turn_not_found", f"{message}.", f"The last {journal.KEPT_TURNS} turns' logs are kept.")
    turn = os.path.basename(found[0]).removesuffix(".log")
    output = os.fsencode(read_text(found[0]) or "").decode(errors="replace")
    shown = output if request.full else output[-8_000:]
    kept = journal.load(journal.path(repo, turn, "json"))
    return {"turn_id": turn, "output": shown, "cut": shown != output, "detail": kept.detail if kept else None}


@runs("run")
def run(session: Session, request: Running) -> dict[str, Any]:
    """Take turns in a loop, agents in parallel, until a limit is reached.

    It needs one: --max-turns, --until, --max-usd, --until-idle, or the goal's --quota-usd.
    """
    from loopx.turns import heartbeat

    goal = _runnable(session)
    if request.stop:
        return {"goal_id": goal.goal_id, "stopping": heartbeat.ask_to_stop(session.repo, goal)}
    beat = heartbeat.Heartbeat(session, request, on_event=lambda event: session.say(heartbeat.line(event)))
    if request.check:
        return {"goal_id": goal.goal_id, "ready": True, **beat.check()}
    with _interruptible():
        summary = beat.run()
    if summary["stopped_by"] == "interrupted":
        raise Interrupted("interrupted", "The run was interrupted.", "Run it again to go on.", **summary)
    if summary["stopped_by"] == "failing":
        raise Refused("run_failing", beat.trouble, "Fix that, then run again.", **summary)
    return dict(summary)


def _runnable(session: Session) -> Goal:
    if session.confined:
        raise Refused("confined", "Turns do not run through this door.", "Run the command from a shell.")
    goal = session.context().goal()
    if not goal.agents:
        raise UsageError(
            "agent_required", f"Goal {goal.goal_id} has no agent.", "Add one: loopx agent add NAME"
        )
    return goal


@contextmanager
def _interruptible() -> Iterator[None]:
    """`kill`, and a closed terminal unless under nohup, end a turn as cleanly as Ctrl-C does."""
    main = threading.current_thread() is threading.main_thread()
    plain = [
        each for each in (signal.SIGTERM, signal.SIGHUP) if main and signal.getsignal(each) == signal.SIG_DFL
    ]
    for each in plain:
        signal.signal(each, signal.default_int_handler)
    try:
        yield
    finally:
        for each in plain:
            signal.signal(each, signal.SIG_DFL)
