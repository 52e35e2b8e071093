"""Commands that print instructions for an agent: `agent-onboard`, `start-goal` and the like."""

import os
import sys
from collections.abc import Iterator
from typing import Any

from typing_extensions import TypedDict

from loopx.errors import UsageError
from loopx.hosts import packets, surfaces
from loopx.hosts.briefing import Briefing, brief, overview, usual_agent
from loopx.hosts.surfaces import HOST_HELP, HOSTS, Surface
from loopx.kernel.call import Revision
from loopx.kernel.operation import option, request, runs
from loopx.kernel.requests import Capable
from loopx.model.goal import Goal
from loopx.model.values import FilePath, Text
from loopx.session import Session
from loopx.text import Result, renders

MAX_GOAL_TEXT = 20_000


@request
class Onboard(Capable):
    agent_type: Surface | None = option(HOST_HELP, default=None)


class Onboarded(Briefing):
    revision: str | None


@runs("agent-onboard", "read")
def onboard(session: Session, request: Onboard) -> Onboarded:
    """Learn the goal, your claim and the next safe step. It is at most 2 KB."""
    briefing = brief(session, surfaces.detect(request.agent_type), request.available_capabilities)
    return {"revision": session.context().state.revision, **briefing}


@renders("agent-onboard")
def render_briefing(result: Result) -> Iterator[str]:
    yield result["briefing"]


@request
class Hosted:
    host_surface: Surface | None = option(HOST_HELP, default=None)


class Packet(TypedDict):
    revision: str | None
    goal_id: str | None
    agent_id: str | None
    host_surface: str
    packet: str


def _revision(session: Session) -> str | None:
    """The revision that is read, or None in a project that has no state yet."""
    if session.call.at:
        return session.context().state.revision
    return session.store.tip().revision


def _packet(session: Session, surface: str, goal_id: str | None, agent: str | None, text: str) -> Packet:
    revision = _revision(session)
    return Packet(revision=revision, goal_id=goal_id, agent_id=agent, host_surface=surface, packet=text)


@runs("heartbeat-prompt", "read")
def heartbeat(session: Session, request: Hosted) -> Packet:
    """Print the routine for each wake. It holds no state, so a scheduler can keep it."""
    surface = surfaces.detect(request.host_surface)
    briefing = brief(session, surface)
    goal_id = briefing["goal_id"]
    agent = briefing["agent_id"]
    text = packets.heartbeat(goal_id, agent or session.context().agent())
    return _packet(session, surface, goal_id, agent, text)


@runs("bootstrap-command-pack", "read")
def command_pack(session: Session, request: Hosted) -> Packet:
    """Show where the project stands, and the commands that connect it. Writes nothing."""
    surface = surfaces.detect(request.host_surface)
    if not _goals(session):
        text = packets.command_pack("This project has no LoopX goal yet.", surface)
        return _packet(session, surface, None, None, text)
    standing = overview(session, surface)
    text = packets.command_pack(standing.text, surface)
    return _packet(session, surface, standing.goal_id, standing.agent_id, text)


def _goals(session: Session) -> list[Goal]:
    if session.call.at or session.store.tip().revision:
        return list(session.context().state.goals())
    return []


@request
class Start(Hosted):
    guided: bool = option("Print the steps for an agent to carry out, and write nothing.", default=False)
    connect: bool = option("Carry out the first step: make the goal and register the agent.", default=False)
    goal_text: Text | None = option("The goal, in the user's words.", default=None)
    goal_file: FilePath | None = option("A file that holds the goal text; - is stdin.", default=None)
    as_of: Revision | None = option(
        "With --guided, read the state as it was then.", default=None, flag="--at"
    )


@runs("start-goal", "write")
def start(session: Session, request: Start) -> dict[str, Any]:
    """Go from a sentence to a running goal: connect, plan ranked todos, write them, enter the loop."""
    _check_options(session, request)
    session = session.child(at=request.as_of)
    surface = surfaces.detect(request.host_surface)
    text = _goal_text(session, request)
    goals = _goals(session)
    goal_id = session.call.goal_id or packets.goal_id_for(text, goals)
    goal = next((goal for goal in goals if goal.goal_id == goal_id), None)
    agent = session.call.agent_id or _default_agent(goal, surface)
    if goal:
        session.child(agent_id=agent).context().goal(goal_id)  # refuses an agent that is not registered
    if request.guided:
        steps = packets.guided(text, surface, goal_id, agent, exists=bool(goal))
        return {**_packet(session, surface, goal_id, agent, steps), "goal_text": text}
    response = _connect(session.child(goal_id=goal_id, agent_id=agent), text, agent, exists=bool(goal))
    packet = _packet(session, surface, goal_id, agent, f"Goal {goal_id} is connected, with agent {agent}.")
    if session.call.dry_run:
        return {**packet, "changed": False, "dry_run": True, "would_change": not goal}
    surfaces.scratch(session.repo.root)
    return {**packet, "changed": response.get("changed", False), "warnings": response.get("warnings", [])}


def _check_options(session: Session, request: Start) -> None:
    if request.guided == request.connect:
        hint = "Try: loopx start-goal --guided --goal-text 'Fix the flaky tests'"
        raise UsageError("invalid_usage", "Give one of --guided and --connect.", hint)
    if request.connect and request.as_of:
        raise UsageError("invalid_usage", "--at is for reading, and --connect writes.", "Drop one.")
    if request.guided and (session.call.idempotency_key or session.call.if_revision):
        message = "--idempotency-key and --if-revision are for writing, and --guided only reads."
        raise UsageError("invalid_usage", message, "Drop them.")


def _default_agent(goal: Goal | None, surface: str) -> str:
    if goal:
        agent = usual_agent(goal.agents, surface)
        if agent:
            return agent
    if surface in HOSTS:
        return surface
    return "agent"


def _connect(session: Session, objective: str, agent: str, exists: bool) -> dict[str, Any]:
    """Bootstrap the session's goal unless it exists. An idempotency key is honoured either way."""
    from loopx.commands.bootstrap import Bootstrap, bootstrap

    asked = Bootstrap(objective=objective, agents=(agent,))
    if exists:
        return session.perform(
            bootstrap.name, lambda child: child.replay() or child.remember({}), request=asked
        )
    return session.run(bootstrap, asked)


def _read_goal_file(path: str) -> str:
    source: int | str = path
    if path == "-":
        source = sys.stdin.fileno()
    elif not os.path.isfile(path):
        raise UsageError("no_such_file", f"There is no file {path}.", "Save the goal text there first.")
    try:
        with open(source, encoding="utf-8-sig") as file:
            return file.read(MAX_GOAL_TEXT + 1)
    except UnicodeError:
        raise UsageError("invalid_value", f"{path} is not UTF-8.", "Save it as UTF-8.") from None


def _goal_text(session: Session, request: Start) -> str:
    if bool(request.goal_text) == bool(request.goal_file):
        raise UsageError("invalid_usage", "Give one of --goal-text and --goal-file.", "Say the goal.")
    text = request.goal_text or ""
    if request.goal_file:
        text = _read_goal_file(request.goal_file)
    if not text.strip() or len(text) > MAX_GOAL_TEXT:
        message = f"The goal text must have from 1 to {MAX_GOAL_TEXT:,} characters."
        raise UsageError("invalid_value", message, "Say it in a few sentences, and name a file for the rest.")
    return session.redactor.redact(text.strip())


@renders("start-goal", "heartbeat-prompt", "bootstrap-command-pack")
def render_packet(result: Result) -> Iterator[str]:
    yield result["packet"]
