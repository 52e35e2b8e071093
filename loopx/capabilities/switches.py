"""Capabilities that observe nothing, and whose switch and settings are fields of the goal."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from loopx.capabilities.api import Capability, Setting
from loopx.model.goal import Goal


@dataclass(frozen=True, kw_only=True)
class GoalSwitch(Capability):
    """A capability that is switched by setting the goal's fields to `on` or `off`."""

    is_on: Callable[[Goal], bool]
    on: Mapping[str, object]
    off: Mapping[str, object]

    def values(self, goal: Goal) -> dict[str, str]:
        """The goal's value for switch setting, as `--set` would spell it."""
        return {setting.name: _as_text(getattr(goal, setting.name)) for setting in self.settings}

    def fields(self, settings: Mapping[str, str]) -> dict[str, object]:
        """The goal's fields that switch it on with these settings. An empty setting means the default."""
        fields = dict(self.on)
        for name, text in settings.items():
            default = Goal.__dataclass_fields__[name].default
            if isinstance(default, tuple):
                fields[name] = tuple(item for item in text.split(",") if item.strip())
            else:
                fields[name] = text or default
        return fields


def _as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, tuple):
        return ",".join(value)
    return str(value)


SWITCHES = {
    switch.id: switch
    for switch in (
        GoalSwitch(
            "multi_subagent",
            "Let an agent start child agents within its turn.",
            settings=(
                Setting("max_children", "How many children at once.", "3"),
                Setting("model", "The model preferred for children.", ""),
                Setting(
                    "allowed_domains", "The kinds of work for children, with commas; any unless given.", ""
                ),
            ),
            is_on=lambda goal: goal.delegates,
            on={"orchestration": "multi_subagent", "spawn_allowed": True},
            off={"orchestration": "default", "spawn_allowed": False},
        ),
        GoalSwitch(
            "explore_harness",
            "Share out todos as parallel branches, which `explore plan` shows.",
            settings=(Setting("explore_profile", "generic, adaptive-resilient or moe-router.", "generic"),),
            is_on=lambda goal: goal.explore_harness,
            on={"explore_harness": True},
            off={"explore_harness": False},
        ),
    )
}


def is_on(capability: Capability, goal: Goal) -> bool:
    """Whether a capability of any kind is switched on for the goal."""
    if isinstance(capability, GoalSwitch):
        return capability.is_on(goal)
    return capability.id in goal.capabilities
