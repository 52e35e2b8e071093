"""Asking a host for a turn. Each host has a file here, and `base.py` holds what they share."""

from dataclasses import replace

from loopx.turns.answers import Answer
from loopx.turns.hosts.acp import Acp
from loopx.turns.hosts.acp_gemini import Gemini
from loopx.turns.hosts.assignment import Assignment, HostChoice
from loopx.turns.hosts.base import Host, missing
from loopx.turns.hosts.claude import Claude
from loopx.turns.hosts.codex import Codex
from loopx.turns.hosts.command import Command
from loopx.turns.hosts.events import spent_so_far
from loopx.turns.hosts.failures import FAULTS
from loopx.turns.hosts.messages import Message, Messages
from loopx.turns.hosts.opencode import OpenCode
from loopx.turns.hosts.pi import Pi
from loopx.turns.hosts.prices import Price

__all__ = [
    "FAULTS",
    "Assignment",
    "HostChoice",
    "Message",
    "Messages",
    "Price",
    "ask",
    "missing",
    "require",
    "spent_so_far",
]

HOSTS: dict[str | None, type[Host]] = {
    None: Command,
    "claude": Claude,
    "codex": Codex,
    "pi": Pi,
    "opencode": OpenCode,
    "gemini": Gemini,
    "acp": Acp,
}


def ask(choice: HostChoice, assignment: Assignment) -> Answer:
    """Run a host through one turn. Whatever goes wrong with the host is an answer too."""
    host = HOSTS[choice.name](choice, assignment)
    answer = host.ask()
    if assignment.session_id and host.could_not_resume(answer):
        return ask(choice, replace(assignment, session_id=None))
    return answer


def require(choice: HostChoice, checkout: str) -> list[str]:
    """Raise what would waste a run, such as a missing host. Returns warnings."""
    return HOSTS[choice.name].require(choice, checkout)
