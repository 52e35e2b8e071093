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
from loopx.model.values import MANY, WORD, Amount, Command, Count, Duration, Form, Line, Lines, Names, line

DEFAULT_CAP_USD = 5.0
LONGEST_TURN = timedelta(hours=20)  # its lease has to outlast it
HostName = Annotated[Literal["claude", "codex", "pi", "opencode", "gemini", "acp"], WORD]


def _domain(value: object) -> str:
    domain = line(value).lower()
    if not re.fullmatch(r"\*|(\*\.)?[\w-]+(\.[\w-]+)*", domain):
        raise ValueError(f"{domain[:60]!r} is not a domain; write example.com, *.example.com or *")
    return domain


Domains = Annotated[tuple[Annotated[str, Form(_domain, "DOMAIN")], ...], MANY]


def require_sensible_host(host: str | None, command: str | None, args: tuple[str, ...]) -> None:
    if host == "acp" and (args or not command):
        hint = "Give its whole command, such as --host-command 'opencode acp', and no --host-arg."
        raise UsageError("invalid_usage", "--host acp needs the command that starts the agent.", hint)
    if command and host not in (None, "acp"):
        raise UsageError("invalid_usage", "Give --host or --host-command, and not both.", "Drop one.")
    if args and not host:
        raise UsageError("invalid_usage", "--host-arg goes with --host.", "Put it in the command.")


@request
class Planning(Capable):
    turn_usd: Amount | None = option(
        f"The cap on one turn's cost, in US dollars; {DEFAULT_CAP_USD:g}, or what is left, unless given. "
        "With 0, turns are free and have no cap.",
        default=None,
    )


@request
class Hosting(Planning):
    host: HostName | None = option(
        "The coding agent to run, in place of each agent's stored one.", default=None
    )
    host_command: Command | None = option(
        "Or any command that reads the request on stdin and prints a JSON result last. "
        "With --host acp, the command that starts the agent.",
        default=None,
    )
    host_args: Lines = option("An extra argument for --host.", default=(), flag="--host-arg")
    model: Line | None = option("The model, as its host names it.", default=None)
    network: Domains = option("A domain that the agents' commands may reach; * for all.", default=())
    timeout: Duration = option("How long the host may take in one turn.", default="30m")
    setup: Command | None = option(
        "Use this in place of the goal's set-up command, such as `npm ci`.", default=None
    )
    in_place: bool = option("Work in this checkout, not in a clone. For one agent.", default=False)
    share_work: bool = option("Fetch and push the work branch through the declared remote.", default=False)

    def require_sense(self) -> None:
        if self.host or self.host_command:
            require_sensible_host(self.host, self.host_command, self.host_args)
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
    clock = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", line(value))
    if clock:
        moment = now.replace(hour=int(clock[1]), minute=int(clock[2]), second=0, microsecond=0)
        if moment <= now:
            moment += timedelta(days=1)
        return times.stamp(moment)
    with suppress(ValueError):
        return times.stamp(now.astimezone() + times.span(line(value)))
    with suppress(ValueError):
        return times.stamp(times.moment(line(value)))
    raise ValueError("give a time of day such as 07:30, a duration such as 8h, or 2027-01-31T09:00Z")


Deadline = Annotated[str, Form(_deadline, "TIME")]


@request
class Running(Hosting):
    all: bool = option("Run every active goal, sharing agents and limits by compute weight.", default=False)
    agents: Names = option("An agent to run; all of the goal's unless given.", default=(), flag="--agent")
    max_turns: Count | None = option("Stop after this many turns in all.", default=None)
    until: Deadline | None = option("Start no turn after this, such as 07:30, 8h or a date.", default=None)
    max_usd: Amount | None = option("Spend at most this much in this run.", default=None)
    until_idle: bool = option("Stop, without planning, when nothing is runnable.", default=False)
    wait_for_plans: bool = option("Do not end when only your approval of a plan is left.", default=False)
    notify: Command | None = option("Run this on a new gate, spent quota or a stop.", default=None)
    check: bool = option("Test that everything is ready, and take no turn.", default=False)
    stop: bool = option("Ask the runs here, or each --agent, to end after their turns.", default=False)
