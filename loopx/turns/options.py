"""The options that `turn plan`, `turn run-once` and `run` share."""

import re
from contextlib import suppress
from dataclasses import fields
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from loopx.errors import UsageError
from loopx.kernel.operation import option, request, tidy
from loopx.kernel.requests import Capable
from loopx.model import times
from loopx.model.values import WORD, Amount, Command, Count, Duration, Form, Lines, Names, line
from loopx.turns.hosts import HostChoice

DEFAULT_CAP_USD = 5.0
LONGEST_TURN = timedelta(hours=20)  # its lease has to outlast it
HostName = Annotated[Literal["claude", "codex", "pi", "opencode", "gemini", "acp"], WORD]


@request
class Planning(Capable):
    turn_usd: Amount | None = option(
        f"The cap on one turn's cost, in US dollars; {DEFAULT_CAP_USD:g}, or what is left, unless given.",
        default=None,
    )


@request
class Hosting(Planning):
    host: HostName | None = option("The coding agent to run.", default=None)
    host_command: Command | None = option(
        "Or any command that reads the request on stdin and prints a JSON result last. "
        "With --host acp, the command that starts the agent.",
        default=None,
    )
    host_args: Lines = option("An extra argument for --host.", default=(), flag="--host-arg")
    timeout: Duration = option("How long the host may take in one turn.", default="30m")
    setup: Command | None = option(
        "Use this in place of the goal's set-up command, such as `npm ci`.", default=None
    )
    in_place: bool = option("Work in this checkout, not in a clone. For one agent.", default=False)
    share_work: bool = option("Fetch and push the work branch through the declared remote.", default=False)

    @property
    def has_host(self) -> bool:
        return bool(self.host or self.host_command)

    @property
    def choice(self) -> HostChoice:
        return HostChoice(self.host, self.host_command, tuple(self.host_args))

    def require_sense(self, hostless: bool = False) -> None:
        if not (self.has_host or hostless):
            hint = "Add one, such as --host claude, or your own with --host-command CMD."
            raise UsageError("invalid_usage", "A turn needs a host.", hint)
        if self.host == "acp" and (self.host_args or not self.host_command):
            hint = "Give its whole command, such as --host-command 'opencode acp', and no --host-arg."
            raise UsageError("invalid_usage", "--host acp needs the command that starts the agent.", hint)
        if self.host not in (None, "acp") and self.host_command:
            raise UsageError("invalid_usage", "Give --host or --host-command, and not both.", "Drop one.")
        if self.host_args and not self.host:
            raise UsageError("invalid_usage", "--host-arg goes with --host.", "Put it in the command.")
        if times.span(self.timeout) > LONGEST_TURN:
            raise UsageError("invalid_value", "--timeout: a turn lasts at most 20h.", "Split the todo.")


@request
class Once(Hosting):
    no_planning: bool = option("With no todo left, do not ask the host to plan.", default=False)

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "Once":
        """The options that a turn's journal holds."""
        return tidy(cls(**{each.name: saved[each.name] for each in fields(cls) if each.name in saved}))


def _deadline(value: object) -> str:
    """A time, a duration from now, or the next time that the local clock shows `HH:MM`."""
    now = datetime.now()
    if clock := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", line(value)):
        today = now.replace(hour=int(clock[1]), minute=int(clock[2]), second=0, microsecond=0)
        return times.stamp(today + timedelta(days=today <= now))
    with suppress(ValueError):
        return times.stamp(now.astimezone() + times.span(line(value)))
    with suppress(ValueError):
        return times.stamp(times.moment(line(value)))
    raise ValueError("give a time of day such as 07:30, a duration such as 8h, or 2027-01-31T09:00Z")


Deadline = Annotated[str, Form(_deadline, "TIME")]


@request
class Running(Hosting):
    agents: Names = option("An agent to run; all of the goal's unless given.", default=(), flag="--agent")
    max_turns: Count | None = option("Stop after this many turns in all.", default=None)
    until: Deadline | None = option("Start no turn after this, such as 07:30, 8h or a date.", default=None)
    max_usd: Amount | None = option("Spend at most this much in this run.", default=None)
    until_idle: bool = option("Stop, without planning, when nothing is runnable.", default=False)
    notify: Command | None = option("Run this on a new gate, spent quota or a stop.", default=None)
    check: bool = option("Test that everything is ready, and take no turn.", default=False)
    stop: bool = option("Ask this goal's run to end once its turns have.", default=False)
