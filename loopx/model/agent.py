"""How unattended turns run one of a goal's agents."""

from typing import NotRequired

from typing_extensions import TypedDict

from loopx.model.values import Amount, Command, Line, Lines, Name, Names, Switch

# The settings that describe one model or one host, and would be wrong for another.
OF_THE_MODEL = ("model", "price", "turn_usd")
OF_THE_HOST = ("host", "host_command", "host_args", *OF_THE_MODEL)


class TokenPrice(TypedDict):
    """US dollars for a million tokens."""

    input: Amount
    output: Amount
    cache_read: NotRequired[Amount]
    cache_write: NotRequired[Amount]


class AgentSettings(TypedDict):
    agent_id: Name
    host: NotRequired[Line]
    host_command: NotRequired[Command]
    host_args: NotRequired[Lines]
    model: NotRequired[Line]
    capabilities: NotRequired[Names]
    escalate_to: NotRequired[Name]  # gets the todos that this agent fails
    reviews: NotRequired[Switch]  # it reviews the others' work, and takes no todos
    network: NotRequired[Lines]  # the domains that its commands may reach; `*` for all
    price: NotRequired[TokenPrice]
    turn_usd: NotRequired[Amount]


def needing_trust(settings: AgentSettings) -> dict[str, str]:
    """By setting, the text that a clone has to trust. Like a command, these widen what runs on a machine."""
    texts = {}
    if settings.get("host_command"):
        texts["host_command"] = settings["host_command"]
    if settings.get("host_args"):
        texts["host_args"] = _as_options("--host-arg", settings["host_args"])
    if settings.get("network"):
        texts["network"] = _as_options("--network", settings["network"])
    return texts


def _as_options(flag: str, values: tuple[str, ...]) -> str:
    import shlex

    return shlex.join(f"{flag}={value}" for value in values)
