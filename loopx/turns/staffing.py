"""Which host and model take an agent's turns: what `agent configure` stored, unless a flag overrides it."""

from dataclasses import replace
from typing import NamedTuple

from loopx.errors import UsageError
from loopx.model.agent import OF_THE_HOST, OF_THE_MODEL, AgentSettings, needing_trust
from loopx.model.goal import Goal
from loopx.model.record import digest
from loopx.turns.hosts import HostChoice, Price
from loopx.turns.options import Hosting, Planning, require_sensible_host


class Staffing(NamedTuple):
    choice: HostChoice
    prices: dict[str, Price]
    turn_usd: float | None  # the cap that the user gave, if any
    needs_trust: list[str]  # the stored settings in use that a clone has to trust

    @property
    def has_host(self) -> bool:
        return bool(self.choice.name or self.choice.command)

    @property
    def host_name(self) -> str:
        return self.choice.name or "command"

    @property
    def host_id(self) -> str:
        """The same for all agents on one host, which share its outages and its limits."""
        return digest(self.choice.name, self.choice.command)


def of(goal: Goal, agent: str | None, options: Planning) -> Staffing:
    flags = options
    if not isinstance(flags, Hosting):
        flags = Hosting(turn_usd=options.turn_usd)
    stored = _not_overridden(goal.settings_of(agent), flags)
    choice = HostChoice(
        name=flags.host or stored.get("host"),
        command=flags.host_command or stored.get("host_command"),
        args=tuple(flags.host_args or stored.get("host_args", ())),
        model=flags.model or stored.get("model"),
        network=tuple(flags.network or stored.get("network", ())),
    )
    prices = {}
    if "price" in stored:
        prices["*"] = Price(**stored["price"])
    turn_usd = flags.turn_usd
    if turn_usd is None:
        turn_usd = stored.get("turn_usd")
    return Staffing(choice, prices, turn_usd, list(needing_trust(stored).values()))


def with_free_turns(goal: Goal, agent: str | None, options: Planning) -> Goal:
    """The goal as if `--turn-usd 0`, if given, were stored for the agent. The quota's rules read it there."""
    if agent is None or options.turn_usd != 0:
        return goal
    own: AgentSettings = {**goal.settings_of(agent), "agent_id": agent, "turn_usd": 0.0}
    others = [settings for settings in goal.agent_settings if settings["agent_id"] != agent]
    return replace(goal, agent_settings=(*others, own))


def _not_overridden(stored: AgentSettings, flags: Hosting) -> AgentSettings:
    overridden: list[str] = []
    if flags.host or flags.host_command:
        overridden += ["host", "host_command"]
        if (flags.host, flags.host_command) != (stored.get("host"), stored.get("host_command")):
            overridden += OF_THE_HOST
    if flags.model and flags.model != stored.get("model"):
        overridden += OF_THE_MODEL
    if flags.host_args:
        overridden.append("host_args")
    if flags.network:
        overridden.append("network")
    kept = stored.copy()
    for name in overridden:
        kept.pop(name, None)  # type: ignore[misc]
    return kept


def require(goal: Goal, agent: str, options: Hosting) -> Staffing:
    """The agent's staffing, which must include a host."""
    staffing = of(goal, agent, options)
    if not staffing.has_host:
        hint = (
            f"Store one with `loopx agent configure {agent} --host claude`, "
            "or add --host NAME or --host-command CMD."
        )
        raise UsageError("invalid_usage", f"A turn needs a host, and {agent} has none.", hint)
    require_sensible_host(staffing.choice.name, staffing.choice.command, staffing.choice.args)
    return staffing
