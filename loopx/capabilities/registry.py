"""Which capabilities, providers and extensions there are in this clone. The three are held apart."""

from collections.abc import Iterable, Mapping
from typing import Self

from loopx import local
from loopx.capabilities import experiments, extensions, inbox, issue_fix, pr_watch
from loopx.capabilities.api import Capability, Provider, View
from loopx.capabilities.builtin import BuiltIn
from loopx.capabilities.extensions import Grant
from loopx.capabilities.switches import SWITCHES
from loopx.capabilities.transitions import observations
from loopx.errors import Refused
from loopx.git import Repo
from loopx.kernel.context import Context
from loopx.model.goal import Goal
from loopx.model.values import RESUME_KINDS


class CapabilityRegistry:
    """Building it runs no extension's code: it goes by what was recorded when each was enabled."""

    def __init__(self, grants: Mapping[str, Grant]) -> None:
        self.capabilities: dict[str, Capability] = {}
        self.providers: dict[str, Provider] = {}
        self.extensions = dict(grants)
        self._origins: dict[int, str] = {}
        watching = pr_watch, experiments, inbox
        self._add(
            (*(each.CAPABILITY for each in watching), issue_fix.CAPABILITY), (e.PROVIDER for e in watching)
        )
        self._add(SWITCHES.values(), ())
        for extension_id, grant in grants.items():
            self._add(*extensions.parts(extension_id, grant), extension_id)

    @classmethod
    def of(cls, repo: Repo) -> Self:
        return cls(extensions.grants(repo))

    def _add(
        self, capabilities: Iterable[Capability], providers: Iterable[Provider], origin: str = ""
    ) -> None:
        owned = {kind for each in self.capabilities.values() for kind in subject_kinds(each)}
        parts: list[Capability | Provider] = [*capabilities, *providers]
        for part in parts:
            taken = (
                {*owned, *self.capabilities, *RESUME_KINDS}
                if isinstance(part, Capability)
                else self.providers
            )
            if part.id in taken:
                message = f"The extension {origin} declares {part.id}, and that name is taken."
                raise Refused(
                    "extension_invalid", message, "Rename it, or disable the extension that has it."
                )
            if isinstance(part, Capability):
                self.capabilities[part.id] = part
            else:
                self.providers[part.id] = part
            self._origins[id(part)] = origin

    def extension_of(self, part: Capability | Provider) -> str | None:
        return self._origins[id(part)] or None

    def capability(self, capability_id: str) -> Capability:
        if found := self.capabilities.get(capability_id) or self.capabilities.get(
            capability_id.replace("-", "_")
        ):
            return found
        hint = "See `loopx capability list`. If an extension brings it, enable that: `loopx extension list`."
        raise Refused("capability_not_found", f"This clone has no capability {capability_id}.", hint)

    def providers_of(self, capability: Capability) -> list[Provider]:
        return [each for each in self.providers.values() if each.capability == capability.id]

    def provider(self, capability: Capability, goal: Goal) -> Provider:
        """The one that the goal chose with the setting `provider`, or else the first."""
        chosen = stored_settings(goal, capability.id).get("provider")
        if found := next((each for each in self.providers_of(capability) if chosen in (None, each.id)), None):
            return found
        message = f"This clone has no provider {chosen + ' ' if chosen else ''}for {capability.id}."
        raise Refused("provider_not_found", message, "Enable the extension that brings one.")


def subject_kinds(capability: Capability) -> tuple[str, ...]:
    """What the subjects of its observations may start with."""
    return (capability.id, *(capability.subjects if isinstance(capability, BuiltIn) else ()))


def stored_settings(goal: Goal, capability_id: str) -> dict[str, str]:
    prefix = f"{capability_id}."
    stored = (goal.capability_settings or {}).items()
    return {key.removeprefix(prefix): value for key, value in stored if key.startswith(prefix)}


def settings(capability: Capability, goal: Goal) -> dict[str, str]:
    """Every setting's value. They may have been edited by hand, so they are checked at each use."""
    stored, found = stored_settings(goal, capability.id), {}
    try:
        for each in capability.settings:
            if (value := stored.get(each.name, each.default)) is None:
                raise ValueError(f"{each.name} must be set ({each.help.rstrip('.').lower()})")
            found[each.name] = value
        if isinstance(capability, BuiltIn) and capability.check:
            capability.check(found)
    except ValueError as error:
        hint = f"Set it: loopx capability enable {capability.id} --set NAME=VALUE"
        raise Refused("bad_setting", f"{capability.id}: {error}.", hint) from None
    return found


def view(capability: Capability, context: Context, goal: Goal, repo: Repo) -> View:
    return View(
        goal_id=goal.goal_id,
        now=context.time,
        root=repo.root,
        private=local.clone_path(repo),
        settings=settings(capability, goal),
        todos=sorted(context.state.todos(goal.goal_id), key=lambda todo: todo.order),
        observations=observations(context.state, goal.goal_id),
    )
