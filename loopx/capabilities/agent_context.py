"""Agent context: bounded guidance for a coordinator at three phases of a turn. It permits nothing."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from typing_extensions import TypedDict

from loopx.capabilities.children import STATUSES, Child, Reconciled
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.tree import walk
from loopx.model.observation import Observation
from loopx.model.record import digest
from loopx.model.todo import Todo
from loopx.model.values import WORD, clip

PROVIDER_BYTES = 2_048
CONTEXT_BYTES = 3_072
MOST_PROVIDERS = 8  # so that the context fits even when every one of them fails

Phase = Annotated[Literal["before_plan", "before_delegate", "after_delegate_result"], WORD]


class Moment(NamedTuple):
    """What a provider may look at. `receipts` is None until a host has answered."""

    phase: str
    facts: Eligibility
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
    asked = _providers(moment) if providers is None else providers
    said: list[Contribution] = []
    failed: list[str] = []
    for provider_id, provide in [*asked.items()][:MOST_PROVIDERS]:
        try:
            if (offered := provide(moment)) is not None:
                said.append(_contribution(provider_id, offered))
        except Exception:  # a provider's fault must not stop a turn, and its text may be private
            failed.append(provider_id)
    if not said and not failed:
        return None
    while size(context := _assemble(moment, said, failed)) > CONTEXT_BYTES and said:
        failed.append(said.pop()["provider_id"])
    return context


def size(value: object) -> int:
    """Bytes as compact UTF-8 JSON."""
    return len(json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode())


def _contribution(provider_id: str, offered: Mapping[str, Any]) -> Contribution:
    found: Contribution = {
        "provider_id": provider_id,
        "guidance": offered.get("guidance", []),
        "facts": offered.get("facts", {}),
        "source_refs": offered.get("source_refs", []),
    }
    lists = found["guidance"], found["source_refs"]
    if not (
        {*offered} <= {"guidance", "facts", "source_refs"}
        and all(isinstance(each, list) and all(isinstance(item, str) for item in each) for each in lists)
        and isinstance(found["facts"], dict)
        and all(isinstance(key, str) for key in found["facts"])
        and size(found) <= PROVIDER_BYTES
    ):
        raise ValueError("not a contribution")
    return found


def _assemble(moment: Moment, said: list[Contribution], failed: list[str]) -> AgentContext:
    scope = {
        "goal_id": moment.facts.goal.goal_id,
        "agent_id": moment.agent,
        "todo_id": moment.todo.todo_id if moment.todo else None,
    }
    return {
        "schema_version": "loopx_agent_context_v0",
        "context_id": digest(moment.phase, scope, said, failed, size=32),
        "phase": moment.phase,
        "scope": scope,
        "target": "coordinator",
        "authority": "guidance_only",
        "delivery": "projected",
        "contributions": said,
        "failures": [{"provider_id": each, "code": "context_provider_failed"} for each in failed],
    }


def _providers(moment: Moment) -> dict[str, Provider]:
    goal = moment.facts.goal
    providers: dict[str, Provider] = {"multi_subagent": _multi_subagent} if goal.delegates else {}
    if moment.phase == "before_plan" and goal.capabilities:
        stored = walk(moment.facts.state.tree, f"goals/{goal.goal_id}/observations", Observation)
        advice = sorted((each for each in stored if each.guidance), key=lambda each: each.subject)
        for capability in goal.capabilities:
            if own := [each for each in advice if each.capability == capability]:
                providers.setdefault(capability, partial(_observed, own))
    return providers


def _observed(observations: list[Observation], _: Moment) -> dict[str, Any]:
    """A capability speaks through what it last committed, so none of its code runs in a read."""
    return {
        "guidance": [line for each in observations for line in each.guidance],
        "facts": {each.subject: each.facts for each in observations if each.facts},
        "source_refs": [each.path for each in observations],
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
    goal = moment.facts.goal
    facts: dict[str, Any] = {"max_children": goal.max_children}
    if moment.phase == "before_plan":
        facts["model"] = goal.model and clip(goal.model, 60)
        facts["allowed_domains"] = [clip(each, 30) for each in goal.allowed_domains[:8]]
        facts["allowed_domain_count"] = len(goal.allowed_domains)
    elif moment.phase == "before_delegate":
        facts["admitted_count"] = len(moment.children)
    elif receipts := moment.receipts:
        statuses = [each["status"] for each in receipts["receipts"]]
        facts.update({key: value for key, value in receipts.items() if key != "receipts"})
        facts.update({f"{status}_count": statuses.count(status) for status in STATUSES})
    return {"guidance": GUIDANCE[moment.phase], "facts": facts, "source_refs": [goal.path]}
