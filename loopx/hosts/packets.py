"""Packets: text for an agent to follow."""

import os
import re
import sys
from textwrap import indent
from typing import Any

from typing_extensions import TypedDict

from loopx.errors import LoopxError, UsageError
from loopx.hosts import surfaces
from loopx.hosts.briefing import Briefing, brief, identity, quoted, usual_agent
from loopx.hosts.surfaces import HOSTS, SCRATCH, Surface
from loopx.hosts.template import render
from loopx.kernel.call import Revision
from loopx.kernel.operation import option, request, runs
from loopx.kernel.requests import Capable
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.values import FilePath, Text, name
from loopx.session import Session

MOST_GOAL_TEXT = 20_000
GOAL_FILE = f"{SCRATCH}/goal.txt"
HOST_HELP = "The host; found from the environment unless given."
REPORTS = {
    "loopx-global-summary [RANGE]": "what moved in all your projects",
    "loopx-global-gates": "what waits on you",
    "loopx-global-todos": "what can run",
    "loopx-global-risks [RANGE]": "what is at risk",
    "loopx-pr-review [OWNER/REPO]": "walk the pull requests",
    "loop-goal-summary [GOAL]": "one goal in depth",
}


@request
class Onboard(Capable):
    agent_type: Surface | None = option(HOST_HELP, default=None)


class Onboarded(Briefing):
    revision: str | None


@runs("agent-onboard", "read")
def onboard(session: Session, request: Onboard) -> Onboarded:
    """Learn the goal, your claim and the next safe step. It is at most 2 KB."""
    found = brief(session, surfaces.detect(request.agent_type), request.available_capabilities)
    return {"revision": session.context().state.revision, **found}


@request
class Hosted:
    host_surface: Surface | None = option(HOST_HELP, default=None)


class Packet(TypedDict):
    revision: str | None
    goal_id: str | None
    agent_id: str | None
    host_surface: str
    packet: str


def _packet(session: Session, surface: str, goal_id: str | None, agent: str | None, text: str) -> Packet:
    revision = session.context().state.revision if session.call.at else session.store.tip().revision
    return Packet(revision=revision, goal_id=goal_id, agent_id=agent, host_surface=surface, packet=text)


@runs("heartbeat-prompt", "read")
def heartbeat(session: Session, request: Hosted) -> Packet:
    """Print the routine for each wake. It holds no state, so a scheduler can keep it."""
    surface = surfaces.detect(request.host_surface)
    found = brief(session, surface)
    goal, agent = found["goal_id"], found["agent_id"]
    who = identity(goal, agent or session.context().agent())
    text = (
        f"You are agent {agent} on LoopX goal {goal}. Take one turn. "
        f"If the goal is new to you, first run: `loopx agent-onboard {who}`\n\n"
    )
    return _packet(session, surface, goal, agent, text + render("routine.md", identity=who).strip())


@runs("bootstrap-command-pack", "read")
def command_pack(session: Session, request: Hosted) -> Packet:
    """Show where the project stands, and the commands that connect it. Writes nothing."""
    surface = surfaces.detect(request.host_surface)
    found = standing(session, surface) if _goals(session) else "This project has no LoopX goal yet."
    text = found if isinstance(found, str) else found["briefing"]
    if surface in HOSTS:
        typed = {"loopx GOAL": "plan a goal and work on it", "loopx resume": "go on after a pause", **REPORTS}
        text += "\n\nIn this host:"
        text += "".join(f"\n  {surfaces.prefix(surface)}{each:30}{does}" for each, does in typed.items())
    text += (
        "\n\nIn a terminal:\n  loopx bootstrap --goal-id GOAL --objective TEXT --agent AGENT"
        "\n  loopx todo add TITLE\n  loopx status\n  loopx gate list\n  loopx doctor"
    )
    goal, agent = (None, None) if isinstance(found, str) else (found["goal_id"], found["agent_id"])
    return _packet(session, surface, goal, agent, text)


def standing(session: Session, surface: str) -> Briefing | str:
    """The briefing, or with several goals and none named, how to get one."""
    try:
        return brief(session, surface)
    except LoopxError as error:
        if error.code != "goal_required":
            raise
        return f"LoopX: {error.message} For one of them: loopx agent-onboard --goal-id GOAL"


def _goals(session: Session) -> list[Goal]:
    return list(session.context().state.goals()) if session.call.at or session.store.tip().revision else []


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
    if request.guided == request.connect:
        hint = "Try: loopx start-goal --guided --goal-text 'Fix the flaky tests'"
        raise UsageError("invalid_usage", "Give one of --guided and --connect.", hint)
    if request.connect and request.as_of:
        raise UsageError("invalid_usage", "--at is for reading, and --connect writes.", "Drop one.")
    if request.guided and (session.call.idempotency_key or session.call.if_revision):
        message = "--idempotency-key and --if-revision are for writing, and --guided only reads."
        raise UsageError("invalid_usage", message, "Drop them.")
    session = session.child(at=request.as_of)
    surface, text = surfaces.detect(request.host_surface), _goal_text(session, request)
    goals = _goals(session)
    goal_id = session.call.goal_id or _goal_id(text, goals)
    goal = next((each for each in goals if each.goal_id == goal_id), None)
    agent = session.call.agent_id or (usual_agent(goal.agents, surface) if goal else None)
    agent = agent or (surface if surface in HOSTS else "agent")
    if goal:
        session.child(agent_id=agent).context().goal(goal_id)  # refuses an agent that is not registered
    if request.guided:
        steps = _guided(text, surface, goal_id, agent, exists=bool(goal))
        return {**_packet(session, surface, goal_id, agent, steps), "goal_text": text}
    from loopx.commands.init import Bootstrap, bootstrap

    new = Bootstrap(objective=text, agents=(agent,))
    founder = session.child(goal_id=goal_id, agent_id=agent)
    if goal is None:
        made = founder.run(bootstrap, new)
    else:
        founder.operation, founder.request = bootstrap, new
        made = founder.replay() or founder.remember({})
    done = _packet(session, surface, goal_id, agent, f"Goal {goal_id} is connected, with agent {agent}.")
    if session.call.dry_run:
        return {**done, "changed": False, "dry_run": True, "would_change": not goal}
    surfaces.scratch(session.repo.root)
    return {**done, "changed": made.get("changed", False), "warnings": made.get("warnings", [])}


def _goal_text(session: Session, request: Start) -> str:
    if bool(request.goal_text) == bool(request.goal_file):
        raise UsageError("invalid_usage", "Give one of --goal-text and --goal-file.", "Say the goal.")
    text = request.goal_text or ""
    if path := request.goal_file:
        if path != "-" and not os.path.isfile(path):
            raise UsageError("no_such_file", f"There is no file {path}.", "Save the goal text there first.")
        try:
            with open(sys.stdin.fileno() if path == "-" else path, encoding="utf-8-sig") as file:
                text = file.read(MOST_GOAL_TEXT + 1)
        except UnicodeError:
            raise UsageError("invalid_value", f"{path} is not UTF-8.", "Save it as UTF-8.") from None
    if not text.strip() or len(text) > MOST_GOAL_TEXT:
        message = f"The goal text must have from 1 to {MOST_GOAL_TEXT:,} characters."
        raise UsageError("invalid_value", message, "Say it in a few sentences, and name a file for the rest.")
    return session.redactor.redact(text.strip())


def _goal_id(text: str, goals: list[Goal]) -> str:
    """The same words find their goal while it is in use. Otherwise the id is their first few."""
    for goal in goals:
        if goal.objective.strip() == text and goal.status in ("active", "paused"):
            return goal.goal_id
    taken = {goal.goal_id.lower() for goal in goals}
    slug = "-".join(re.findall("[a-z0-9]+", text.lower())[:5])[:40].strip("-")
    try:
        if name(slug) not in taken:
            return slug
    except ValueError:
        slug = "goal"
    return f"{slug}-{digest(text, len(goals), size=6)}"


def _guided(text: str, surface: str, goal_id: str, agent: str, exists: bool) -> str:
    who = identity(goal_id, agent)
    connect = (
        f"With your file tool, save the goal text as plain text to `{GOAL_FILE}`. Then run: "
        f"`loopx start-goal --connect --goal-file {GOAL_FILE} {who}`\n"
        "   If that fails with `read_only`, ask the user to allow it outside the sandbox."
    )
    if exists:
        connect = f"The goal exists. Plan only what is missing from: `loopx todo list --status all {who}`"
    if surface not in HOSTS:
        activate = f"Have your scheduler send you this on each wake: `loopx heartbeat-prompt {who}`"
    elif HOSTS[surface].hooked:
        activate = f"Run: `loopx host activate --surface {surface} {who}`"
    else:
        activate = (
            f'Call the tool `loopx_goal_activate` with goalId "{goal_id}", agentId "{agent}", '
            "and the goal text as objective."
        )
    routine = indent(render("routine.md", identity=who), "   ")
    values = {"goal": quoted(text), "connect": connect, "activate": activate, "routine": routine}
    return render("guided.md", identity=who, **values).strip()
