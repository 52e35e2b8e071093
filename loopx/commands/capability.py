"""`capability`: what can be switched on for a goal, and what each has found."""

from collections.abc import Mapping
from typing import Any

from typing_extensions import TypedDict

from loopx.capabilities import registry
from loopx.capabilities.api import Capability
from loopx.capabilities.builtin import BuiltIn
from loopx.capabilities.poll import poll
from loopx.capabilities.registry import CapabilityRegistry
from loopx.capabilities.switches import GoalSwitch, is_on
from loopx.errors import Refused, UsageError
from loopx.kernel.draft import Draft
from loopx.kernel.operation import Counted, Listing, argument, option, request, runs
from loopx.model.goal import Goal
from loopx.model.values import Lines, Name
from loopx.session import Session

__all__ = ["disable", "enable", "list_capabilities", "poll", "show"]


class SettingCard(TypedDict):
    name: str
    help: str
    value: str | None
    default: str | None


class CapabilityCard(TypedDict):
    capability_id: str
    summary: str
    enabled: bool
    available: bool  # false if the goal names it and no extension enabled in this clone brings it
    extension: str | None
    providers: list[str]
    settings: list[SettingCard]


class Listed(Counted):
    revision: str | None
    goal_id: str
    capabilities: list[CapabilityCard]


def _card(known: CapabilityRegistry, goal: Goal, capability_id: str) -> CapabilityCard:
    found = known.capabilities.get(capability_id)
    capability = found or Capability(capability_id, "No extension that is enabled in this clone brings it.")
    values = registry.stored_settings(goal, capability_id)
    if isinstance(capability, GoalSwitch):
        values = {each.name: _spelt(getattr(goal, each.name)) for each in capability.settings}
    return {
        "capability_id": capability_id,
        "summary": capability.summary,
        "enabled": is_on(capability, goal),
        "available": found is not None,
        "extension": known.extension_of(found) if found else None,
        "providers": [each.id for each in known.providers_of(capability)],
        "settings": [
            {"name": s.name, "help": s.help, "value": values.get(s.name, s.default), "default": s.default}
            for s in capability.settings
        ],
    }


def _spelt(value: object) -> str:
    return ",".join(value) if isinstance(value, tuple) else "" if value is None else str(value)


@runs("capability list", "read")
def list_capabilities(session: Session, request: Listing) -> Listed:
    """List the capabilities, and which are on for the goal."""
    context, known = session.context(), CapabilityRegistry.of(session.repo)
    goal = context.goal()
    names = [*dict.fromkeys((*known.capabilities, *goal.capabilities))]
    return {
        "revision": context.state.revision,
        "goal_id": goal.goal_id,
        "capabilities": [_card(known, goal, each) for each in request.cut(names)],
        **request.counted(len(names)),
    }


@request
class CapabilityRef:
    capability_id: Name = argument("The capability.", label="ID")


@request
class Show(Listing, CapabilityRef):
    pass


class Shown(Counted):
    revision: str | None
    goal_id: str
    capability: CapabilityCard
    report: dict[str, Any] | None


@runs("capability show", "read")
def show(session: Session, request: Show) -> Shown:
    """Show a capability's settings, and what it found when it last ran."""
    context, known = session.context(), CapabilityRegistry.of(session.repo)
    goal = context.goal()
    card = _card(known, goal, _id(known, goal, request))
    capability = known.capabilities.get(card["capability_id"])
    report: Mapping[str, Any] = {}
    if capability and card["enabled"] and not isinstance(capability, GoalSwitch):
        view = registry.view(capability, context, goal, session.repo)
        if isinstance(capability, BuiltIn) and capability.report:
            report = capability.report(view)
        else:
            own = (pair for pair in view.observations.items() if pair[0].startswith(f"{capability.id}:"))
            report = {"observations": [{"subject": subject, "facts": facts} for subject, facts in own]}
    return {
        "revision": context.state.revision,
        "goal_id": goal.goal_id,
        "capability": card,
        "report": {k: request.cut(v) if isinstance(v, list) else v for k, v in report.items()} or None,
        **request.counted(sum(len(each) for each in report.values() if isinstance(each, list))),
    }


def _id(known: CapabilityRegistry, goal: Goal, request: CapabilityRef) -> str:
    named = request.capability_id
    return named if named in goal.capabilities else known.capability(named).id


@request
class Enable(CapabilityRef):
    settings: Lines = option("NAME=VALUE; NAME= restores the default.", default=(), flag="--set")


@runs("capability enable", "write", proposable=True)
def enable(session: Session, request: Enable) -> dict[str, Any]:
    """Switch a capability on for the goal, or change its settings."""
    known = CapabilityRegistry.of(session.repo)
    capability = known.capability(request.capability_id)
    given = _given(capability, request.settings)

    def decide(draft: Draft) -> dict[str, CapabilityCard]:
        goal = draft.goal()
        draft.require_operator("enable a capability; an agent can propose it with --propose NAME")
        if isinstance(capability, GoalSwitch):
            goal = draft.update(goal, **capability.on, **{k: _field(k, v) for k, v in given.items()})
            if not capability.is_on(goal):
                raise Refused("bad_setting", "max_children is 0.", "Add --set max_children=3.")
        else:
            needs = capability.needs if isinstance(capability, BuiltIn) else ()
            stored = {
                **(goal.capability_settings or {}),
                **{f"{capability.id}.{k}": v for k, v in given.items()},
            }
            goal = draft.update(
                goal,
                capabilities=tuple(dict.fromkeys((*goal.capabilities, *needs, capability.id))),
                capability_settings={key: value for key, value in stored.items() if value} or None,
            )
            registry.settings(capability, goal)
            if capability.decide:
                known.provider(capability, goal)
        draft.say(f"Enable {capability.id} for {goal.goal_id}", goal.goal_id)
        return {"capability": _card(known, goal, capability.id)}

    return session.transact(decide)


def _given(capability: Capability, settings: tuple[str, ...]) -> dict[str, str]:
    names = [*(each.name for each in capability.settings), *(("provider",) if capability.decide else ())]
    given = {}
    for name, sign, value in (each.partition("=") for each in settings):
        if not sign or name.strip() not in names:
            hint = f"Write --set NAME=VALUE. Its settings: {', '.join(names) or 'none'}."
            raise UsageError("invalid_value", f"--set: {capability.id} has no setting {name + sign!r}.", hint)
        given[name.strip()] = value.strip()
    return given


def _field(name: str, spelt: str) -> object:
    default = Goal.__dataclass_fields__[name].default
    if isinstance(default, tuple):
        return tuple(filter(str.strip, spelt.split(",")))
    return spelt or default


@runs("capability disable", "write", proposable=True)
def disable(session: Session, request: CapabilityRef) -> dict[str, Any]:
    """Switch a capability off for the goal. Its settings and what it observed stay."""
    known = CapabilityRegistry.of(session.repo)

    def decide(draft: Draft) -> dict[str, CapabilityCard]:
        goal = draft.goal()
        draft.require_operator("disable a capability")
        name = _id(known, goal, request)
        capability = known.capabilities.get(name)
        values = capability.off if isinstance(capability, GoalSwitch) else {}
        goal = draft.update(goal, **values, capabilities=tuple(c for c in goal.capabilities if c != name))
        draft.say(f"Disable {name} for {goal.goal_id}", goal.goal_id)
        return {"capability": _card(known, goal, name)}

    return session.transact(decide)
