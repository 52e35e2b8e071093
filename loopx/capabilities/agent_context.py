"""Agent context: bounded guidance for a coordinator at three phases of a turn. It permits nothing."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from typing_extensions import TypedDict

from loopx.capabilities.children import STATUSES, Child, Reconciled
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.tree import walk
from loopx.model import layout
from loopx.model.observation import Observation
from loopx.model.record import digest
from loopx.model.todo import Todo
from loopx.model.values import WORD, clip

PROVIDER_BYTES = 2_048
CONTEXT_BYTES = 3_072
MAX_PROVIDERS = 8  # so that the context fits even when every one of them fails

Phase = Annotated[Literal["before_plan", "before_delegate", "after_delegate_result"], WORD]


class Moment(NamedTuple):
    """What a provider may look at. `receipts` is None until a host has answered."""

    phase: str
    eligibility: Eligibility
    agent: str | None
    todo: Todo | None
    children: Sequence[Child] = ()
    receipts: Reconciled | None = None


class Contribution(TypedDict):
    provider_id: str
    guidance: list[str]
    facts: dict[str, Any]
    source_refs: list[str]


class Failure(TypedDict):
    provider_id: str
    code: str


class AgentContext(TypedDict):
    schema_version: str
    context_id: str
    phase: str
    scope: dict[str, str | None]
    target: str
    authority: str
    delivery: str
    contributions: list[Contribution]
    failures: list[Failure]


Provider = Callable[[Moment], Mapping[str, Any] | None]


def agent_context(moment: Moment, providers: Mapping[str, Provider] | None = None) -> AgentContext | None:
    """The context from the goal's providers, or None if none has anything to say."""
    if providers is None:
        providers = _providers(moment)
    contributions: list[Contribution] = []
    failed: list[str] = []
    for provider_id, provide in list(providers.items())[:MAX_PROVIDERS]:
        try:
            offered = provide(moment)
            if offered is not None:
                contributions.append(_contribution(provider_id, offered))
        except Exception:  # a provider's fault must not stop a turn, and its text may be private
            failed.append(provider_id)
    if not contributions and not failed:
        return None
    context = _assemble(moment, contributions, failed)
    while size(context) > CONTEXT_BYTES and contributions:
        failed.append(contributions.pop()["provider_id"])
        context = _assemble(moment, contributions, failed)
    return context


def size(value: object) -> int:
    """Bytes as compact UTF-8 JSON."""
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode())


def _contribution(provider_id: str, offered: Mapping[str, Any]) -> Contribution:
    """A provider's answer, checked. Raises ValueError if it is malformed or too large."""
    contribution: Contribution = {
        "provider_id": provider_id,
        "guidance": offered.get("guidance", []),
        "facts": offered.get("facts", {}),
        "source_refs": offered.get("source_refs", []),
    }
    well_formed = (
        set(offered) <= {"guidance", "facts", "source_refs"}
        and _is_string_list(contribution["guidance"])
        and _is_string_list(contribution["source_refs"])
        and isinstance(contribution["facts"], dict)
        and _is_string_list(list(contribution["facts"]))
    )
    if not well_formed or size(contribution) > PROVIDER_BYTES:
        raise ValueError("not a contribution")
    return contribution


def _is_string_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _assemble(moment: Moment, contributions: list[Contribution], failed: list[str]) -> AgentContext:
    scope = {"goal_id": moment.eligibility.goal.goal_id, "agent_id": moment.agent, "todo_id": None}
    if moment.todo:
        scope["todo_id"] = moment.todo.todo_id
    return {
        "schema_version": "loopx_agent_context_v0",
        "context_id": digest(moment.phase, scope, contributions, failed, size=32),
        "phase": moment.phase,
        "scope": scope,
        "target": "coordinator",
        "authority": "guidance_only",
        "delivery": "projected",
        "contributions": contributions,
        "failures": [{"provider_id": name, "code": "context_provider_failed"} for name in failed],
    }


def _providers(moment: Moment) -> dict[str, Provider]:
    goal = moment.eligibility.goal
    providers: dict[str, Provider] = {}
    if goal.delegates:
        providers["multi_subagent"] = _multi_subagent
    if moment.phase == "before_plan" and goal.capabilities:
        stored = walk(moment.eligibility.state.tree, layout.observations_folder(goal.goal_id), Observation)
        advice = sorted(
            (observation for observation in stored if observation.guidance),
            key=lambda observation: observation.subject,
        )
        for capability in goal.capabilities:
            own = [observation for observation in advice if observation.capability == capability]
            if own:
                providers.setdefault(capability, partial(_observed, own))
    return providers


def _observed(observations: list[Observation], _: Moment) -> dict[str, Any]:
    """The guidance in a capability's stored observations, so that none of its code runs in a read."""
    return {
        "guidance": [line for observation in observations for line in observation.guidance],
        "facts": {
            observation.subject: observation.facts for observation in observations if observation.facts
        },
        "source_refs": [observation.path for observation in observations],
    }


GUIDANCE = {
    "before_plan": [
        "Delegate only parts that are independent, and only when that saves time; working alone is fine.",
        "Keep the hardest part, and the joining of the results, for yourself.",
    ],
    "before_delegate": [
        "Start only the admitted children. Give each its task, its limits and what to report.",
        "A read_only child changes no file. No child claims, completes or spends.",
        "Return child_receipts: one {child_id, status, summary} a child; status is "
        + ", ".join(STATUSES)
        + ".",
    ],
    "after_delegate_result": [
        "A receipt is a child's own word. Check its evidence before you build on it.",
        "A missing receipt means that the outcome is unknown. Only validators complete a todo.",
    ],
}


def _multi_subagent(moment: Moment) -> dict[str, Any]:
    """Guidance on child agents, for a goal that allows them."""
    goal = moment.eligibility.goal
    facts: dict[str, Any] = {"max_children": goal.max_children}
    if moment.phase == "before_plan":
        facts["model"] = goal.model and clip(goal.model, 60)
        facts["allowed_domains"] = [clip(domain, 30) for domain in goal.allowed_domains[:8]]
        facts["allowed_domain_count"] = len(goal.allowed_domains)
    elif moment.phase == "before_delegate":
        facts["admitted_count"] = len(moment.children)
    elif moment.receipts:
        receipts = moment.receipts
        statuses = [receipt["status"] for receipt in receipts["receipts"]]
        facts.update({key: value for key, value in receipts.items() if key != "receipts"})
        facts.update({f"{status}_count": statuses.count(status) for status in STATUSES})
    return {"guidance": GUIDANCE[moment.phase], "facts": facts, "source_refs": [goal.path]}
