"""`agent`: the agents that are registered with a goal, and how unattended turns run each."""

from collections.abc import Iterator
from typing import Annotated, Any, cast

from typing_extensions import TypedDict

from loopx.errors import UsageError
from loopx.kernel import costs, roster
from loopx.kernel.context import Context, require_registered
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Counted, Listing, argument, given, option, reads, request, writes
from loopx.model.agent import OF_THE_HOST, OF_THE_MODEL, AgentSettings, TokenPrice, needing_trust
from loopx.model.values import Amount, Command, Form, Line, Lines, Name, Names, conform, line
from loopx.text import paint, renders, table
from loopx.turns.options import Domains, HostName, require_sensible_host

# The command line's name for each setting, in the order in which they are shown.
FLAGS = {
    "host": "host",
    "host_command": "host-command",
    "host_args": "host-arg",
    "model": "model",
    "capabilities": "capability",
    "escalate_to": "escalate-to",
    "reviews": "reviews",
    "network": "network",
    "price": "price",
    "turn_usd": "turn-usd",
}


class Agents(TypedDict):
    goal_id: str
    agents: list[str]


@request
class Roster:
    agents: Names = argument("Agent ids.", label="AGENT")


@writes("agent add", proposable=True)
def add_agents(draft: Draft, request: Roster) -> Agents:
    """Register agents with the goal. All are peers."""
    goal = roster.add_agents(draft, draft.goal(), request.agents)
    return {"goal_id": goal.goal_id, "agents": list(goal.agents)}


@writes("agent remove", proposable=True)
def remove_agents(draft: Draft, request: Roster) -> Agents:
    """Remove agents, and release what they had claimed."""
    goal = roster.remove_agents(draft, draft.goal(), request.agents)
    return {"goal_id": goal.goal_id, "agents": list(goal.agents)}


@renders("agent add", "agent remove")
def render_agents(result: Agents) -> Iterator[str]:
    yield f"Agents of {result['goal_id']}: {', '.join(result['agents']) or 'none'}"


def _parse_price(text: str) -> TokenPrice:
    rates = [conform(Amount, rate.strip().removeprefix("$")) for rate in text.split("/")]
    if not 2 <= len(rates) <= len(TokenPrice.__annotations__):
        raise ValueError("write INPUT/OUTPUT, such as 3/15, or INPUT/OUTPUT/CACHE_READ/CACHE_WRITE")
    return cast(TokenPrice, dict(zip(TokenPrice.__annotations__, rates, strict=False)))


def _price_text(value: object) -> str:
    text = line(value)
    _parse_price(text)  # raises if it is no price
    return text


PriceText = Annotated[str, Form(_price_text, "IN/OUT")]


@request
class Configure:
    agent: Name = argument("The agent.", label="AGENT")
    host: HostName | None = option("The coding agent to run.", default=None)
    host_command: Command | None = option(
        "Or a command of your own. With --host acp, the command that starts the agent.", default=None
    )
    host_args: Lines = option("An extra argument for --host.", default=(), flag="--host-arg")
    model: Line | None = option("The model, as its host names it.", default=None)
    capabilities: Names = option("Something that it has, such as a GPU.", default=(), flag="--capability")
    escalate_to: Name | None = option("The agent that gets a todo which this one fails twice.", default=None)
    reviews: bool | None = option("It reviews all work before that lands, and takes no todos.", default=None)
    network: Domains = option("A domain that its commands may reach; * for all.", default=())
    price: PriceText | None = option(
        "US dollars for a million tokens: INPUT/OUTPUT[/CACHE_READ[/CACHE_WRITE]].", default=None
    )
    turn_usd: Amount | None = option("The cap on one turn's cost; 0 if its turns are free.", default=None)
    unset: Lines = option("Drop a setting, named like its option.", default=())


class Configured(TypedDict):
    goal_id: str
    settings: AgentSettings
    warnings: list[str]


@writes("agent configure", proposable=True)
def configure(draft: Draft, request: Configure) -> Configured:
    """Store an agent's host and model, so that `loopx run` needs no flags. A list replaces the stored one."""
    draft.require_operator("configure an agent")
    goal = draft.goal()
    require_registered(goal, request.agent, request.escalate_to)
    asked = given(request, without=("agent", "unset"))
    if request.price:
        asked["price"] = _parse_price(request.price)
    unset = [_setting_named(name) for name in request.unset]
    if not asked and not unset:
        raise UsageError("nothing_to_change", "No change was given.", "Add a flag such as --host claude.")

    stored: dict[str, Any] = {**goal.settings_of(request.agent)}
    outdated = [name for name in _outdated(stored, asked) if name in stored and name not in asked]
    kept = {name: value for name, value in stored.items() if name not in (*unset, *outdated)}
    settings = cast(AgentSettings, {**kept, **asked})
    require_sensible_host(settings.get("host"), settings.get("host_command"), settings.get("host_args", ()))
    settings = roster.configure(draft, goal, settings).settings_of(request.agent)
    draft.authored.update(text for name, text in needing_trust(settings).items() if name in asked)
    warnings = []
    if outdated:
        names = ", ".join(f"--{FLAGS[name]}" for name in outdated)
        warnings.append(f"Dropped with the earlier host or model: {names}.")
    return {"goal_id": goal.goal_id, "settings": settings, "warnings": warnings}


def _setting_named(word: str) -> str:
    for name, flag in FLAGS.items():
        if word.removeprefix("--").replace("_", "-") in (flag, name.replace("_", "-")):
            return name
    hint = f"Name one of: {', '.join(FLAGS.values())}."
    raise UsageError("invalid_value", f"--unset: an agent has no setting {word}.", hint)


def _outdated(stored: dict[str, Any], asked: dict[str, Any]) -> tuple[str, ...]:
    """The settings that go with a host or a model that is being replaced."""
    old_host = stored.get("host"), stored.get("host_command")
    new_host = asked.get("host"), asked.get("host_command")
    if any(old_host) and any(new_host) and old_host != new_host:
        return OF_THE_HOST
    if "model" in stored and asked.get("model", stored["model"]) != stored["model"]:
        return OF_THE_MODEL
    return ()


@renders("agent configure")
def render_configured(result: Configured) -> Iterator[str]:
    settings = result["settings"]
    yield f"{paint(settings['agent_id'], 'bold')}  {describe_settings(settings) or 'has no settings'}"


def describe_settings(settings: AgentSettings) -> str:
    values: dict[str, Any] = {**settings}
    if "price" in values:
        values["price"] = "/".join(f"{rate:g}" for rate in values["price"].values())
    parts = []
    for name, flag in FLAGS.items():
        value = values.get(name)
        if isinstance(value, list | tuple):
            value = " ".join(value)
        if value is not None:
            parts.append(f"{flag}: {value}")
    return "; ".join(parts)


class AgentRow(TypedDict):
    settings: AgentSettings
    cost: costs.Cost  # in the goal's current window


class AgentList(Agents, Counted):
    window: str
    details: dict[str, AgentRow]


@reads("agent list")
def list_agents(context: Context, request: Listing) -> AgentList:
    """List the goal's agents, with what each has spent and how it is run."""
    goal = context.goal()
    agents = list(request.cut(goal.agents))
    spent = costs.by_agent(context.state, goal, agents, context.now)
    return {
        "goal_id": goal.goal_id,
        "agents": agents,
        "window": goal.quota_window,
        "details": {agent: {"settings": goal.settings_of(agent), "cost": spent[agent]} for agent in agents},
        **request.counted(len(goal.agents)),
    }


@renders("agent list")
def render_list(result: AgentList) -> Iterator[str]:
    yield from render_agents(result)
    rows = []
    for agent, row in result["details"].items():
        spent = f"{costs.describe(row['cost'])} in {result['window']}"
        rows.append((paint(agent, "bold"), spent, describe_settings(row["settings"])))
    yield from table(rows, "  ")
