"""Packets: instructions that are printed for an agent to follow."""

import re
from textwrap import indent

from loopx.brief.document import quoted
from loopx.hosts import surfaces
from loopx.hosts.briefing import identity
from loopx.hosts.surfaces import HOSTS, REPORTS, SCRATCH
from loopx.hosts.template import render
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.model.values import name

GOAL_FILE = f"{SCRATCH}/goal.txt"


def heartbeat(goal_id: str, agent: str) -> str:
    """The routine for one wake of an agent."""
    who = identity(goal_id, agent)
    opening = (
        f"You are agent {agent} on LoopX goal {goal_id}. Take one turn. "
        f"If the goal is new to you, first run: `loopx agent-onboard {who}`\n\n"
    )
    return opening + render("routine.md", identity=who).strip()


def command_pack(overview: str, surface: str) -> str:
    """The overview, followed by the commands to type in the host and in a terminal."""
    text = overview
    if surface in HOSTS:
        commands = {
            "loopx GOAL": "plan a goal and work on it",
            "loopx resume": "go on after a pause",
            **REPORTS,
        }
        text += "\n\nIn this host:"
        for usage, purpose in commands.items():
            text += f"\n  {surfaces.prefix(surface)}{usage:30}{purpose}"
    text += (
        "\n\nIn a terminal:\n  loopx bootstrap --goal-id GOAL --objective TEXT --agent AGENT"
        "\n  loopx todo add TITLE\n  loopx status\n  loopx gate list\n  loopx doctor"
    )
    return text


def goal_id_for(text: str, goals: list[Goal]) -> str:
    """The id of the active or paused goal with this objective, or else a new id from its first words."""
    for goal in goals:
        if goal.objective.strip() == text and goal.status in ("active", "paused"):
            return goal.goal_id
    taken = {goal.goal_id.lower() for goal in goals}
    slug = "-".join(re.findall("[a-z0-9]+", text.lower())[:5])[:40].strip("-")
    try:
        if name(slug) not in taken:
            return slug
    except ValueError:  # the words make no valid id
        slug = "goal"
    return f"{slug}-{digest(text, len(goals), size=6)}"


def guided(text: str, surface: str, goal_id: str, agent: str, exists: bool) -> str:
    """The steps that take an agent from the text of a goal to its first turn."""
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
