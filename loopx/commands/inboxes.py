"""The four `global-*` inboxes, over every listed project or the one that `--project` names."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import ceil
from typing import Any

from typing_extensions import TypedDict

from loopx.attention import inbox, inbox_shapes, portfolio
from loopx.errors import LoopxError, Refused
from loopx.kernel.ledger import describe_money
from loopx.kernel.operation import Listing, option, request, runs
from loopx.model import times
from loopx.model.values import Duration, Names
from loopx.session import Session
from loopx.sharing.remote import standing
from loopx.text import Result, ago, count, paint, renders, table

COLOURS = {"high": "red", "action": "yellow", "warning": "dim"}
TODO_GROUPS = {"runnable": "Runnable", "deferred_ready": "Ready to resume", "blocked": "Blocked"}
INCLUDES = {
    "global-summary": ["progress", "gates", "todos", "risks", "next_actions"],
    "global-gates": ["gates", "next_actions"],
    "global-todos": ["runnable", "blocked", "deferred_ready", "review"],
    "global-risks": ["stale_runs", "boundary_warnings", "failing_checks", "rollback_candidates"],
}


@request
class Filtered(Listing):
    goal_id: Names = option("Only goals with this id; also LOOPX_GOAL_ID.", default=())


@request
class Ranged(Filtered):
    time_range: Duration = option("How far back to look, in whole hours or days.", default="24h")


class Envelope(TypedDict):
    schema_version: str
    request: dict[str, Any]
    generated_at: str
    revision: str | None  # of the one project; with several, see `projects`


class Summary(Envelope, inbox_shapes.Summary):
    pass


class Gates(Envelope, inbox_shapes.Gates):
    pass


class Todos(Envelope, inbox_shapes.Todos):
    pass


class Risks(Envelope, inbox_shapes.Risks):
    pass


@runs("global-summary", "read")
def summary(session: Session, request: Ranged) -> Summary:
    """Show what moved in all your projects, what it cost, and what to decide next."""
    return _answer(session, "global-summary", request, inbox.summary)  # type: ignore[no-any-return]


@runs("global-gates", "read")
def gates(session: Session, request: Filtered) -> Gates:
    """Show the open gates of all your projects, and what each blocks."""
    return _answer(session, "global-gates", request, inbox.gates)  # type: ignore[no-any-return]


@runs("global-todos", "read")
def todos(session: Session, request: Filtered) -> Todos:
    """Show the runnable, resumable, blocked and review todos of all your projects."""
    return _answer(session, "global-todos", request, inbox.todos)  # type: ignore[no-any-return]


@runs("global-risks", "read")
def risks(session: Session, request: Ranged) -> Risks:
    """Show leaks, failing checks, stale runs and planned rollbacks in all your projects; 100 at most."""

    def verified(read: inbox.Portfolio) -> inbox_shapes.Risks:
        if session.call.agent_id and read.count("unverified_goals"):
            message = "A goal's file cannot be read, so it is unknown whether this agent belongs to it."
            raise Refused("agent_scope_unavailable", message, "Run it without --agent-id to see which.")
        return inbox.risks(read)

    return _answer(session, "global-risks", request, verified)  # type: ignore[no-any-return]


def _answer(session: Session, name: str, request: Filtered, view: Callable[[inbox.Portfolio], Any]) -> Any:
    call = session.call
    now = session.clock()
    goal_ids = tuple(dict.fromkeys(request.goal_id))
    if not goal_ids and call.goal_id:
        goal_ids = (call.goal_id,)
    time_range = None
    if isinstance(request, Ranged):
        time_range = _rounded_up(request.time_range)
    envelope = {
        "schema_version": "global_manager_command_response_v0",
        "request": {
            "schema_version": "global_manager_command_request_v0",
            "command": f"/loopx-{name}",
            "legacy_aliases": [f"/loop-{name}"],
            "cli_command": f"loopx {name}",
            "time_range": time_range,
            "goal_filter": list(goal_ids),
            "agent_filter": list(filter(None, [call.agent_id])),
            "include": INCLUDES[name],
            "privacy_mode": "public_safe_summary",
            "dry_run": True,
        },
        "generated_at": times.stamp(now),
    }
    try:
        asked = inbox.Portfolio(
            limit=request.limit,
            goal_ids=goal_ids,
            time_range=None,
            with_clone_needs=name == "global-summary",
            with_past_leaks=name in ("global-risks", "global-summary"),
        )
        if "progress" in INCLUDES[name]:
            asked.time_range = time_range
        read = portfolio.read(session, now, asked)
        revision = None
        if len(read.projects) == 1:
            revision = read.projects[0]["revision"]
        return {**envelope, "revision": revision, **view(read)}
    except LoopxError as error:
        error.details.update(envelope)
        raise


def _rounded_up(duration: str) -> str:
    """Round a duration up to whole hours. One that was given in days or weeks is written in days."""
    hours = ceil(times.span(duration).total_seconds() / 3600)
    if duration[-1] in "dw" and not hours % 24:
        return f"{hours // 24}d"
    return f"{hours}h"


def _where(row: Result) -> str:
    return paint("/".join(filter(None, (row["project"], row["goal_id"]))), "bold")


def _line(text: str) -> str:
    return " ".join(text.split())


def _heading(result: Result) -> Iterator[str]:
    asked = result["request"]
    totals = result["summary"]
    filters = [
        *(f"goal {each}" for each in asked["goal_filter"]),
        *(f"agent {a}" for a in asked["agent_filter"]),
    ]
    about = ", ".join((count(totals["project_count"], "project"), *filters))
    yield f"{paint(totals['headline'], 'bold')} {paint(f'({about})', 'dim')}"


def _section(title: str, lines: Iterable[str], hidden: int = 0, see: str = "") -> Iterator[str]:
    """Yield a section, unless it has no lines. `see` is the command that shows the hidden rows."""
    shown = list(lines)
    if not shown:
        return
    yield from ("", paint(title, "bold"), *shown)
    if hidden > 0 and see:
        yield paint(f"  and {hidden:,} more; see `loopx {see}`", "dim")
    elif hidden > 0:
        yield paint(f"  and {hidden:,} more", "dim")


def _gaps(result: Result, shown_risks: Sequence[Result] = ()) -> Iterator[str]:
    """Say what may be missing: other clones' work, and what could not be read and is not shown as a risk."""
    shared = [project for project in result["projects"] if project["sharing"]]
    if shared:
        rows = table(((project["project"], standing(project["sharing"])) for project in shared), "  ")
        yield from _section("Shared", (*rows, _command("loopx sync --all")))
    shown = {(risk["project"], risk["kind"]) for risk in shown_risks}
    lines = []
    for warning in result["source_warnings"]:
        if not warning["project"]:
            lines.append(f"  {warning['message']}")
        elif (warning["project"], warning["kind"]) not in shown:
            lines.append(f"  {_where(warning)}  {warning['message']}")
    hidden = result["summary"]["source_warning_count"] - len(result["source_warnings"])
    yield from _section(paint("Warnings", "yellow"), lines, hidden, "global-risks")


def _command(command: str) -> str:
    return paint(f"    {command}", "cyan")


def _handle(agent_id: str | None, otherwise: str = "") -> str:
    if agent_id:
        return f"@{agent_id}"
    return otherwise


def _gate(gate: Result) -> Iterator[str]:
    heading = f"  {_where(gate)}  {_line(gate['question'])}"
    if gate["created_at"]:
        heading += paint(f"  (asked {ago(gate['created_at'])})", "dim")
    yield heading
    held = [f"@{agent}" for agent in gate["blocks_agents"]]
    if gate["blocked_todo_count"]:
        held += gate["blocks"][:3]
    if gate["blocked_todo_count"] > 3:
        held.append(f"and {gate['blocked_todo_count'] - 3:,} more")
    if gate["goal_wide"]:
        held = ["the whole goal"]
    yield f"    Holds {', '.join(held) or 'no open todo'}."
    if gate["options"]:
        yield f"    Options, for --answer: {' | '.join(gate['options'])}"
    yield _command(gate["command"])


def _todo_row(todo: Result) -> tuple[str, ...]:
    notes = []
    if todo["work_kind"] == "review":
        notes.append("review")
    if todo["readiness"] == "blocked":
        notes.append(todo["next_safe_action"])
    title = todo["title"]
    if notes:
        title += paint(f"  ({'; '.join(notes)})", "dim")
    return _where(todo), paint(todo["todo_id"], "cyan"), todo["priority"], _handle(todo["claimed_by"]), title


def _risk(risk: Result) -> Iterator[str]:
    severity = paint(risk["severity"], COLOURS.get(risk["severity"], "dim"))
    yield f"  {severity}  {_where(risk)}  {_line(risk['summary'])}"
    if risk["command"]:
        yield _command(risk["command"])
    else:
        yield f"    {risk['next_safe_action']}"


def _decisions(actions: Iterable[Result], gates: Iterable[Result]) -> Iterator[str]:
    gates_by_command = {gate["command"]: gate for gate in gates}
    for action in actions:
        if action["command"] in gates_by_command:
            yield from _gate(gates_by_command[action["command"]])
        else:
            yield f"  {_where(action)}  {_line(action['preview'])}"
            yield _command(action["command"])


@renders("global-gates")
def render_gates(result: Result) -> Iterator[str]:
    yield from _heading(result)
    for gate in result["gates"]:
        yield from ("", *_gate(gate))
    if result["gates"]:
        yield from (
            "",
            paint("To say no or not yet, write reject or defer for approve, and add --reason.", "dim"),
        )
    yield from _gaps(result)


@renders("global-todos")
def render_todos(result: Result) -> Iterator[str]:
    yield from _heading(result)
    for group, title in TODO_GROUPS.items():
        shown = result["groups"][group]
        yield from _section(
            title, table(map(_todo_row, shown), "  "), result["summary"][f"{group}_count"] - len(shown)
        )
    queued = result["summary"]["queued_count"]
    if queued:
        yield from ("", paint(f"{count(queued, 'more todo')} could run next; `loopx board` has them.", "dim"))
    yield from _gaps(result)


@renders("global-risks")
def render_risks(result: Result) -> Iterator[str]:
    yield from _heading(result)
    for group in ("boundary_warnings", "failing_checks", "stale_runs"):
        lines = (line for risk in result["groups"][group] for line in _risk(risk))
        yield from _section(group.replace("_", " ").capitalize(), lines)
    if len(result["risks"]) < result["matched_count"]:
        yield paint("  At most 100 are shown at any --limit; narrow with --goal-id.", "dim")
    planned = result["groups"]["rollback_candidates"]
    lines = (
        line
        for each in planned
        for line in (f"  {_where(each)}  {each['summary']}", _command(each["command"]))
    )
    yield from _section("Planned rollbacks", lines)
    yield from _gaps(result, result["risks"])


@renders("global-summary")
def render_summary(result: Result) -> Iterator[str]:
    totals = result["summary"]
    spend = result["spend"]
    yield from _heading(result)
    decisions = [action for action in result["actions"] if action["requires_user_approval"]]
    lines: Iterable[str] = _decisions(decisions, result["gates"])
    yield from _section("Decide", lines, totals["decision_count"] - len(decisions))
    risky = result["risks"]
    lines = (line for risk in risky for line in _risk(risk))
    yield from _section("At risk", lines, totals["risk_count"] - len(risky), "global-risks")
    moved = result["recent_progress"]
    title = (
        f"Moved: {count(totals['completed_todo_count'], 'todo')} done, {count(totals['run_count'], 'run')}"
    )
    yield from _section(title, table(map(_event, moved), "  "), totals["progress_count"] - len(moved))
    states = ", ".join(f"{n:,} {state.replace('_', ' ')}" for state, n in totals["lane_states"].items())
    if states:
        yield from ("", paint(f"Lanes: {states}", "bold"), *table(_lanes(result["lanes"]), "  "))
    money = describe_money(spend["cost_usd"], spend["estimated_usd"], spend["reserved_usd"])
    spent = f"{money}, {count(spend['slots'], 'slot')}, {count(spend['tokens'], 'token')}"
    yield from ("", f"{paint('Spent', 'bold')} in {result['request']['time_range']}: {spent}")
    yield from _gaps(result, risky)


def _lanes(lanes: Iterable[Result]) -> Iterator[tuple[str, str, str]]:
    """Agents with the same next step share a line, and idle ones get none."""
    alike: dict[tuple[str, str], list[str]] = {}
    for lane in lanes:
        if lane["status"] not in ("waiting", "terminal"):
            agent = _handle(lane["agent_id"], "any agent")
            alike.setdefault((_where(lane), lane["next_safe_action"]), []).append(agent)
    for (where, step), agents in alike.items():
        if len(agents) > 3:
            agents = [*agents[:3], "…"]
        yield where, " ".join(agents), step


def _event(event: Result) -> tuple[str, ...]:
    what = event["kind"].replace("_", " ")
    if event["kind"] == "todo_done":
        what = paint("done", "green")
    who = _handle(event["agent_id"])
    return _where(event), paint(ago(event["at"]), "dim"), who, f"{what}: {event['summary']}".rstrip(": ")
