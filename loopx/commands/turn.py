"""`loopx turn`: plan, run, verify or read one turn."""

import json
import os
import sys
from collections.abc import Iterator
from glob import escape
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from loopx.errors import Refused
from loopx.git import read_text
from loopx.kernel.draft import Draft
from loopx.kernel.operation import argument, option, request, runs
from loopx.model.run import FAILURES
from loopx.model.values import WORD, FilePath, Line, Ref
from loopx.session import Session
from loopx.text import Result, block, count, paint, renders
from loopx.turns import briefing, envelope, journal
from loopx.turns.options import Once, Planning
from loopx.turns.starting import Interrupted, interruptible, runnable_goal
from loopx.work import feedback

LARGEST_FILE = 1 << 20
Part = Annotated[Literal["goal", "task", "boundary", "gate_answers", "recent_runs", "agent_context"], WORD]


COLOURS = {
    **dict.fromkeys(("ready_for_host", "validated_completion", "validated_progress"), "green"),
    **dict.fromkeys((*FAILURES, "contract_error"), "red"),
}


def _coloured(word: str) -> str:
    """A route or a result kind."""
    return paint(word, COLOURS.get(word, "yellow"))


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
    if session.call.agent_id is None and len(goal.agents) == 1:
        session = session.child(agent_id=goal.agents[0])
    context = session.as_driver().context()
    draft = Draft(context, "preview")
    found = once.next_turn(draft, GoalCode(session.repo, goal.goal_id), request)
    return {
        "revision": context.state.revision,
        "route": found.route,
        "state": found.state,
        "reason": found.reason,
        "turn_envelope": briefing.sealed(draft, found, context.state.revision)[0],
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
    todo = context.todo(request.todo_id) if request.todo_id else None
    content = briefing.parts(context, context.goal(todo.goal_id if todo else None), todo)[request.part]
    hashed = envelope.content_hash(content)
    return {
        "revision": context.state.revision,
        "part": request.part,
        "content_hash": hashed,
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


@renders("turn verify")
def render_verified(result: Result) -> Iterator[str]:
    yield f"The envelope is intact. Its route is {result['route']}."


@runs("turn run-once", "write", one_winner=True)
def run_once(session: Session, request: Once) -> dict[str, Any]:
    """Take one turn: lease a todo, run the host, validate, land the work, write back and spend."""
    from loopx.turns import once
    from loopx.turns.driver import untaken
    from loopx.work.goal_code import GoalCode

    goal = runnable_goal(session)
    if session.call.agent_id is None and len(goal.agents) == 1:
        session = session.child(agent_id=goal.agents[0])
    agent = session.context().agent()
    code = GoalCode(session.repo, goal.goal_id, request.setup, request.share_work)
    warnings: list[str] = []
    code.notify = warnings.append
    only_lands = not request.has_host and once.unsettled(session.context(), code, agent) is not None
    request.require_sense(hostless=only_lands)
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
    if result["excuse"] == "interrupted" and not result["replayed"]:
        raise Interrupted("interrupted", result["reason"], "Its work is kept for the next turn.", **result)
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
    if result["flagged"]:
        yield f"{paint('Review:', 'yellow')} it edited tests or build files: {', '.join(result['flagged'])}"
    if result["gate_id"]:
        yield f"A question waits for you as {result['gate_id']}: loopx gate list"
    spent = f"{count(result['slots'], 'slot')}, ${result['cost_usd']:,.2f}"
    if not result["cost_known"]:
        spent += " (not reported, so the cap)"
    if result["tokens"]:
        spent += f", {count(result['tokens'], 'token')}"
    yield paint(f"{result['turn_id']} spent {spent}.", "dim")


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
    return {"turn_id": turn, "output": shown, "cut": shown != output, "detail": feedback.load(repo, turn)}


@renders("turn log")
def render_log(result: Result) -> Iterator[str]:
    yield paint(result["turn_id"] + (", the end; --full shows more" if result["cut"] else ""), "dim")
    yield result["output"]
    if result["detail"]:
        yield paint("What the next turn is told:", "dim")
        yield result["detail"]
