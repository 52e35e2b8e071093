"""Capabilities that observe nothing, and whose switch and settings are fields of the goal."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from loopx.capabilities.api import Capability, Setting
from loopx.model.goal import Goal


@dataclass(frozen=True, kw_only=True)
class GoalSwitch(Capability):
    is_on: Callable[[Goal], bool]
    on: Mapping[str, object]
    off: Mapping[str, object]


SWITCHES = {
    each.id: each
    for each in (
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
            "Plan parallel branches of work with `explore plan`.",
            settings=(Setting("explore_profile", "generic, adaptive-resilient or moe-router.", "generic"),),
            is_on=lambda goal: goal.explore_harness,
            on={"explore_harness": True},
            off={"explore_harness": False},
        ),
    )
}


def is_on(capability: Capability, goal: Goal) -> bool:
    return (
        capability.is_on(goal) if isinstance(capability, GoalSwitch) else capability.id in goal.capabilities
    )
