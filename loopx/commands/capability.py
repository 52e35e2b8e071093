"""`capability`: what can be switched on for a goal, and what each has found."""

from collections.abc import Iterator
from typing import Any

from typing_extensions import TypedDict

from loopx.capabilities import poll, registry
from loopx.capabilities.api import Capability
from loopx.capabilities.registry import CapabilityRegistry
from loopx.capabilities.switches import GoalSwitch, is_on
from loopx.errors import UsageError
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Counted, Listing, argument, option, request, runs
from loopx.model.goal import Goal
from loopx.model.values import Lines, Name, Names
from loopx.session import Session
from loopx.text import Result, fields, paint, plain, renders, table


class SettingSummary(TypedDict):
    name: str
    help: str
    value: str | None
    default: str | None


class CapabilitySummary(TypedDict):
    capability_id: str
    summary: str
    enabled: bool
    available: bool  # false if the goal names it and no extension enabled in this clone brings it
    extension: str | None
    providers: list[str]
    settings: list[SettingSummary]


class Listed(Counted):
    revision: str | None
    goal_id: str
    capabilities: list[CapabilitySummary]


def _summary(known: CapabilityRegistry, goal: Goal, capability_id: str) -> CapabilitySummary:
    capability = known.capabilities.get(capability_id)
    available = capability is not None
    extension = None
    if capability:
        extension = known.extension_of(capability)
    else:
        capability = Capability(capability_id, "No extension that is enabled in this clone brings it.")
    if isinstance(capability, GoalSwitch):
        values = capability.values(goal)
    else:
        values = registry.stored_settings(goal, capability_id)
    return {
        "capability_id": capability_id,
        "summary": capability.summary,
        "enabled": is_on(capability, goal),
        "available": available,
        "extension": extension,
        "providers": [provider.id for provider in known.providers_of(capability)],
        "settings": [
            {
                "name": setting.name,
                "help": setting.help,
                "value": values.get(setting.name, setting.default),
                "default": setting.default,
            }
            for setting in capability.settings
        ],
    }


def on_or_off(enabled: bool) -> str:
    if enabled:
        return paint("on", "green")
    return paint("off", "dim")


@runs("capability list", "read")
def list_capabilities(session: Session, request: Listing) -> Listed:
    """List the capabilities, and which are on for the goal."""
    context = session.context()
    known = CapabilityRegistry.of(session.repo)
    goal = context.goal()
    names = list(dict.fromkeys((*known.capabilities, *goal.capabilities)))
    return {
        "revision": context.state.revision,
        "goal_id": goal.goal_id,
        "capabilities": [_summary(known, goal, name) for name in request.cut(names)],
        **request.counted(len(names)),
    }


@renders("capability list")
def render_list(result: Result) -> Iterator[str]:
    rows = []
    for capability in result["capabilities"]:
        name = paint(capability["capability_id"], "cyan")
        origin = ""
        if capability["extension"]:
            origin = f"({capability['extension']})"
        rows.append((name, on_or_off(capability["enabled"]), capability["summary"], origin))
    yield from table(rows)


@request
class CapabilityRef:
    capability_id: Name = argument("The capability.", label="ID")


@request
class Show(Listing, CapabilityRef):
    pass


class Shown(Counted):
    revision: str | None
    goal_id: str
    capability: CapabilitySummary
    report: dict[str, Any] | None


@runs("capability show", "read")
def show(session: Session, request: Show) -> Shown:
    """Show a capability's settings, and what it found when it last ran."""
    context = session.context()
    known = CapabilityRegistry.of(session.repo)
    goal = context.goal()
    summary = _summary(known, goal, _resolve(known, goal, request.capability_id))
    capability = known.capabilities.get(summary["capability_id"])
    report: dict[str, Any] = {}
    if capability and summary["enabled"] and not isinstance(capability, GoalSwitch):
        report.update(registry.report(capability, registry.view(capability, context, goal, session.repo)))
    row_count = 0
    for name, value in report.items():
        if isinstance(value, list):
            row_count += len(value)
            report[name] = request.cut(value)
    return {
        "revision": context.state.revision,
        "goal_id": goal.goal_id,
        "capability": summary,
        "report": report or None,
        **request.counted(row_count),
    }


def _resolve(known: CapabilityRegistry, goal: Goal, name: str) -> str:
    """The id of the capability that was named. The goal may have one that this clone lacks."""
    if name in goal.capabilities:
        return name
    return known.capability(name).id


@request
class Enable(CapabilityRef):
    settings: Lines = option("NAME=VALUE; NAME= restores the default.", default=(), flag="--set")


@runs("capability enable", "write", proposable=True)
def enable(session: Session, request: Enable) -> dict[str, Any]:
    """Switch a capability on for the goal, or change its settings."""
    known = CapabilityRegistry.of(session.repo)
    capability = known.capability(request.capability_id)
    settings = _parse_settings(capability, request.settings)

    def decide(draft: Draft) -> dict[str, Any]:
        goal = draft.goal()
        draft.require_operator("enable a capability; an agent can propose it with --propose NAME")
        accounted_for = (*goal.capabilities, capability.id)
        goal = known.enable(draft, goal, capability, settings)
        draft.say(f"Enable {capability.id} for {goal.goal_id}", goal.goal_id)
        also_enabled = [name for name in goal.capabilities if name not in accounted_for]
        return {"capability": _summary(known, goal, capability.id), "also_enabled": also_enabled}

    return session.transact(decide)


def _parse_settings(capability: Capability, assignments: tuple[str, ...]) -> dict[str, str]:
    """The values of `--set NAME=VALUE`, by name."""
    names = [setting.name for setting in capability.settings]
    if capability.decide:
        names.append("provider")
    settings = {}
    for assignment in assignments:
        name, sign, value = assignment.partition("=")
        if not sign or name.strip() not in names:
            hint = f"Write --set NAME=VALUE. Its settings: {', '.join(names) or 'none'}."
            raise UsageError("invalid_value", f"--set: {capability.id} has no setting {name + sign!r}.", hint)
        settings[name.strip()] = value.strip()
    return settings


@runs("capability disable", "write", proposable=True)
def disable(session: Session, request: CapabilityRef) -> dict[str, Any]:
    """Switch a capability off for the goal. Its settings and what it observed stay."""
    known = CapabilityRegistry.of(session.repo)

    def decide(draft: Draft) -> dict[str, CapabilitySummary]:
        goal = draft.goal()
        draft.require_operator("disable a capability")
        name = _resolve(known, goal, request.capability_id)
        goal = known.disable(draft, goal, name)
        draft.say(f"Disable {name} for {goal.goal_id}", goal.goal_id)
        return {"capability": _summary(known, goal, name)}

    return session.transact(decide)


@renders("capability show", "capability enable", "capability disable")
def render_capability(result: Result) -> Iterator[str]:
    capability = result["capability"]
    name = paint(capability["capability_id"], "cyan")
    yield f"{name}  {on_or_off(capability['enabled'])}  {capability['summary']}"
    rows = [
        (setting["name"], setting["value"] or "-", paint(setting["help"], "dim"))
        for setting in capability["settings"]
    ]
    if capability["providers"]:
        rows.append(("provider", ", ".join(capability["providers"]), ""))
    yield from table(rows, "  ")
    for other in result.get("also_enabled", ()):
        yield f"It needs {other}, so that is switched on too."
    if result.get("report"):
        yield ""
        yield from _report_lines(result["report"])
    elif "changed" in result and capability["enabled"] and capability["providers"]:
        yield paint("`loopx run` polls it; to look now: loopx capability run", "dim")


def _report_lines(report: Result) -> Iterator[str]:
    """The report's single values, then each of its lists as a table headed by the keys."""
    lists = {name: value for name, value in report.items() if isinstance(value, list)}
    yield from fields(report, without=(*lists, "schema_version", "enabled"))
    for name, rows in lists.items():
        if not rows:
            yield f"No {name.replace('_', ' ')} yet."
            continue
        keys = list(rows[0])
        heading = [paint(key.replace("_", " "), "dim") for key in keys]
        cells = ([_cell(row.get(key)) for key in keys] for row in rows)
        yield from table([heading, *cells])


def _cell(value: object) -> str:
    if value is None:
        return ""
    return plain(value)


@request
class Poll:
    capability_ids: Names = argument("Which to run; all that are on unless given.", default=(), label="ID")


def _any_failed(_: Poll, result: dict[str, Any]) -> int:
    return int(any(polled["error"] for polled in result["capabilities"]))


@runs("capability run", "write", exit_code=_any_failed)
def run(session: Session, request: Poll) -> dict[str, Any]:
    """Look at the outside world now, and commit what follows. One that fails stops no other."""
    return session.replay() or poll.poll(session, request.capability_ids)


@renders("capability run")
def render_polled(result: Result) -> Iterator[str]:
    if not result["capabilities"]:
        yield "No capability is on. See `loopx capability list`."
    for polled in result["capabilities"]:
        name = paint(polled["capability_id"], "cyan")
        error = polled["error"]
        if error:
            yield from (f"{name}  {line}" for line in polled["changes"])
            yield f"{name}  {paint('failed', 'red')}  {error['message']}"
            yield paint(f"  {error['hint']}", "dim")
        else:
            yield from (f"{name}  {line}" for line in polled["changes"] or ["no news"])
