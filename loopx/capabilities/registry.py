"""The capabilities and providers that this clone has, and their settings for a goal."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from loopx import local
from loopx.capabilities import experiments, extensions, inbox, issue_fix, pr_watch
from loopx.capabilities.api import Capability, Provider, View
from loopx.capabilities.builtin import BuiltIn
from loopx.capabilities.extensions import Grant
from loopx.capabilities.switches import SWITCHES, GoalSwitch
from loopx.capabilities.transitions import observations
from loopx.errors import Refused
from loopx.git import Repo
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.model.goal import Goal
from loopx.model.values import RESUME_KINDS


class CapabilityRegistry:
    """The built-ins, and what each extension declared when it was enabled. No extension's code runs."""

    def __init__(self, grants: Mapping[str, Grant]) -> None:
        self.capabilities: dict[str, Capability] = {}
        self.providers: dict[str, Provider] = {}
        self.extensions = dict(grants)
        self._origins: dict[int, str] = {}  # extension ids, by the identity of what they brought
        self._add(
            (pr_watch.CAPABILITY, experiments.CAPABILITY, inbox.CAPABILITY, issue_fix.CAPABILITY),
            (pr_watch.PROVIDER, experiments.PROVIDER, inbox.PROVIDER),
        )
        self._add((issue_fix.FOLLOWING, *SWITCHES.values()), ())
        for extension_id, grant in grants.items():
            self._add(*extensions.parts(extension_id, grant), extension_id)

    @classmethod
    def of(cls, repo: Repo) -> Self:
        return cls(extensions.grants(repo))

    def _add(
        self, capabilities: Iterable[Capability], providers: Iterable[Provider], origin: str = ""
    ) -> None:
        reserved = set(RESUME_KINDS)
        for existing in self.capabilities.values():
            reserved.update(subject_kinds(existing))
        for capability in capabilities:
            if capability.id in reserved or capability.id in self.capabilities:
                raise _name_taken(origin, capability.id)
            self.capabilities[capability.id] = capability
            self._origins[id(capability)] = origin
        for provider in providers:
            if provider.id in self.providers:
                raise _name_taken(origin, provider.id)
            self.providers[provider.id] = provider
            self._origins[id(provider)] = origin

    def extension_of(self, part: Capability | Provider) -> str | None:
        """The id of the extension that brought it, or None for a built-in."""
        return self._origins[id(part)] or None

    def capability(self, capability_id: str) -> Capability:
        """The capability with this id, in which a hyphen may stand for an underscore."""
        for spelling in (capability_id, capability_id.replace("-", "_")):
            if spelling in self.capabilities:
                return self.capabilities[spelling]
        hint = "See `loopx capability list`. If an extension brings it, enable that: `loopx extension list`."
        raise Refused("capability_not_found", f"This clone has no capability {capability_id}.", hint)

    def providers_of(self, capability: Capability) -> list[Provider]:
        return [provider for provider in self.providers.values() if provider.capability == capability.id]

    def provider(self, capability: Capability, goal: Goal) -> Provider:
        """The provider that the goal chose with the setting `provider`, or else the first."""
        chosen = stored_settings(goal, capability.id).get("provider")
        for provider in self.providers_of(capability):
            if chosen in (None, provider.id):
                return provider
        message = f"This clone has no provider for {capability.id}."
        if chosen:
            message = f"This clone has no provider {chosen} for {capability.id}."
        raise Refused("provider_not_found", message, "Enable the extension that brings one.")

    def enable(self, draft: Draft, goal: Goal, capability: Capability, given: Mapping[str, str]) -> Goal:
        """Switch a capability on with the `given` settings, unless it could not run with them."""
        if isinstance(capability, GoalSwitch):
            goal = draft.update(goal, **capability.fields(given))
            if not capability.is_on(goal):
                raise Refused("bad_setting", "max_children is 0.", "Add --set max_children=3.")
            return goal
        enabled = list(goal.capabilities)
        if isinstance(capability, BuiltIn):
            enabled.extend(capability.needs)
        enabled.append(capability.id)
        stored = dict(goal.capability_settings or {})
        for name, value in given.items():
            stored[f"{capability.id}.{name}"] = value
        goal = draft.update(
            goal,
            capabilities=tuple(dict.fromkeys(enabled)),
            capability_settings={key: value for key, value in stored.items() if value} or None,
        )
        # Both raise now what the first poll would otherwise raise later.
        settings(capability, goal)
        if capability.decide:
            self.provider(capability, goal)
        return goal

    def disable(self, draft: Draft, goal: Goal, capability_id: str) -> Goal:
        """Switch a capability off, even one that this clone lacks."""
        capability = self.capabilities.get(capability_id)
        fields: Mapping[str, object] = {}
        if isinstance(capability, GoalSwitch):
            fields = capability.off
        remaining = tuple(name for name in goal.capabilities if name != capability_id)
        return draft.update(goal, **fields, capabilities=remaining)


def _name_taken(extension_id: str, name: str) -> Refused:
    message = f"The extension {extension_id} declares {name}, and that name is taken."
    return Refused("extension_invalid", message, "Rename it, or disable the extension that has it.")


def subject_kinds(capability: Capability) -> tuple[str, ...]:
    """What the subjects of a capability's observations may start with."""
    if isinstance(capability, BuiltIn):
        return (capability.id, *capability.subjects)
    return (capability.id,)


def stored_settings(goal: Goal, capability_id: str) -> dict[str, str]:
    """The settings that the goal gives a capability, without defaults."""
    prefix = f"{capability_id}."
    stored = (goal.capability_settings or {}).items()
    return {key.removeprefix(prefix): value for key, value in stored if key.startswith(prefix)}


def settings(capability: Capability, goal: Goal) -> dict[str, str]:
    """Every setting's value. They may have been edited by hand, so they are checked at each use."""
    stored = stored_settings(goal, capability.id)
    values = {}
    try:
        for setting in capability.settings:
            value = stored.get(setting.name, setting.default)
            if value is None:
                raise ValueError(f"{setting.name} must be set ({setting.help.rstrip('.').lower()})")
            values[setting.name] = value
        if isinstance(capability, BuiltIn) and capability.check:
            capability.check(values)
    except ValueError as error:
        hint = f"Set it: loopx capability enable {capability.id} --set NAME=VALUE"
        raise Refused("bad_setting", f"{capability.id}: {error}.", hint) from None
    return values


def view(capability: Capability, context: Context, goal: Goal, repo: Repo) -> View:
    """What a capability and its provider are told about the goal."""
    return View(
        goal_id=goal.goal_id,
        now=context.time,
        root=repo.root,
        private=local.clone_path(repo),
        settings=settings(capability, goal),
        todos=sorted(context.state.todos(goal.goal_id), key=lambda todo: todo.order),
        observations=observations(context.state, goal.goal_id),
    )


def report(capability: Capability, view: View) -> Mapping[str, Any]:
    """What a capability last found: a built-in's own report, or else its observations."""
    if isinstance(capability, BuiltIn) and capability.report:
        return capability.report(view)
    rows = []
    for subject, facts in view.observations.items():
        if subject.startswith(f"{capability.id}:"):
            rows.append({"subject": subject, "facts": facts})
    return {"observations": rows}
