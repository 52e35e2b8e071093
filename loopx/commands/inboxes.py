"""The manager's inboxes, over every listed project. They only read."""

from collections.abc import Callable
from math import ceil
from typing import Any

from typing_extensions import TypedDict

from loopx.attention import inbox, inbox_shapes, portfolio
from loopx.errors import LoopxError, Refused
from loopx.kernel.operation import Listing, option, request, runs
from loopx.model import times
from loopx.model.values import Duration, Names
from loopx.session import Session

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
    call, now = session.call, session.clock()
    goal_ids = tuple(dict.fromkeys(request.goal_id))
    if not goal_ids and call.goal_id:
        goal_ids = (call.goal_id,)
    time_range = _whole(request.time_range) if isinstance(request, Ranged) else None
    envelope = {
        "schema_version": "global_manager_command_response_v0",
        "request": {
            "schema_version": "global_manager_command_request_v0",
            "command": f"/loopx-{name}",
            "legacy_aliases": [f"/loop-{name}"],
            "cli_command": f"loopx {name}",
            "time_range": time_range,
            "goal_filter": list(goal_ids),
            "agent_filter": [call.agent_id] if call.agent_id else [],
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
            time_range=time_range if "progress" in INCLUDES[name] else None,
            with_past_leaks=name in ("global-risks", "global-summary"),
        )
        read = portfolio.read(session, now, asked)
        revision = read.projects[0]["revision"] if len(read.projects) == 1 else None
        return {**envelope, "revision": revision, **view(read)}
    except LoopxError as error:
        error.details.update(envelope)
        raise


def _whole(duration: str) -> str:
    """As `Nh` or `Nd`, rounded up."""
    hours = ceil(times.span(duration).total_seconds() / 3600)
    return f"{hours // 24}d" if duration[-1] in "dw" and not hours % 24 else f"{hours}h"
