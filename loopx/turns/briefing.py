"""What goes into a turn's envelope, and into the request that a host reads."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from loopx.kernel import ownership
from loopx.kernel.context import Context
from loopx.kernel.decision import gate_answers
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.summaries import run_summary
from loopx.kernel.verdict import Verdict
from loopx.model import scopes
from loopx.model.goal import Goal
from loopx.model.run import Run
from loopx.model.todo import Todo
from loopx.model.values import clip
from loopx.turns import answers, envelope
from loopx.turns.plan import Plan

SHOWN_RUNS = 5
SEARCHED_RUNS = 50
SHOWN_NOTES = 10
LARGEST_DETAIL_BYTES = 64_000


class Sealed(NamedTuple):
    envelope: envelope.Envelope
    details: dict[str, Any]  # the parts that the envelope had to shrink, if a request can carry them


def parts(context: Context, goal: Goal, todo: Todo | None) -> dict[str, Any]:
    """The parts of the envelope that may shrink.

    They depend only on the state's revision, so `turn detail` can build them again.
    """
    facts = Eligibility(context, goal)
    agent = context.actor.agent_id
    guidance = None
    if goal.gives_context:
        from loopx.capabilities.agent_context import Moment, agent_context

        guidance = agent_context(Moment("before_plan", facts, agent, todo))
    return {
        "goal": _goal_part(context, goal),
        "task": _task_part(todo),
        "boundary": _boundary_part(goal, todo),
        "gate_answers": gate_answers(facts, agent, Verdict("eligible", "normal_run", "", todo)),
        "recent_runs": [run_summary(run) for run in _recent_runs(context, goal, todo)],
        "agent_context": guidance,
    }


def _goal_part(context: Context, goal: Goal) -> dict[str, Any]:
    document = context.state.document(goal.goal_id)
    state_text = None
    if document:
        state_text = document.text
    return {"objective": goal.objective, "state": state_text, "authority": goal.authority}


def _task_part(todo: Todo | None) -> dict[str, Any] | None:
    if todo is None:
        return None
    return {
        "title": todo.title,
        "description": todo.description,
        "acceptance": todo.acceptance,
        "action_kind": todo.action_kind,
        "notes": todo.notes[-SHOWN_NOTES:],
    }


def _boundary_part(goal: Goal, todo: Todo | None) -> dict[str, Any]:
    todo_scopes: tuple[str, ...] = ()
    validators = goal.validators
    if todo:
        todo_scopes = todo.write_scopes
        validators = ownership.validators(goal, todo)
    return {
        "write_scopes": scopes.narrowed(goal.write_scopes, todo_scopes),
        "guards": goal.guards,
        "validators": validators,
    }


def _recent_runs(context: Context, goal: Goal, todo: Todo | None) -> list[Run]:
    """The todo's latest runs, or the goal's for a planning turn."""
    runs: Iterable[Run] = islice(context.state.runs(goal.goal_id), SEARCHED_RUNS)
    if todo:
        runs = (run for run in runs if run.todo_id == todo.todo_id)
    return list(islice(runs, SHOWN_RUNS))


def sealed(context: Context, plan: Plan, revision: str | None) -> Sealed:
    """Build and sign the envelope of a planned turn."""
    agent = context.actor.agent_id
    flags = f"--goal-id {plan.goal.goal_id}"
    if agent:
        flags += f" --agent-id {agent}"
    selected_todo = None
    if plan.todo:
        flags += f" --todo-id {plan.todo.todo_id}"
        selected_todo = {"todo_id": plan.todo.todo_id, "title": clip(plan.todo.title, 120)}
    core = {
        "goal_id": plan.goal.goal_id,
        "agent_id": agent,
        "revision": revision,
        "route": plan.route,
        "action": {"kind": plan.action, "reason": clip(plan.reason), "selected_todo": selected_todo},
        "cap_usd": plan.cap_usd,
        "scheduler": plan.decision["scheduler_hint"],
    }
    whole_parts = parts(context, plan.goal, plan.todo)
    signed = envelope.seal(
        core, whole_parts, lambda name: f"loopx turn detail {name} {flags} --at {revision}"
    )
    details = {}
    for name, part in whole_parts.items():
        was_shrunk = signed[name] is not part
        if was_shrunk and envelope.size(part) < LARGEST_DETAIL_BYTES:
            details[name] = part
    return Sealed(signed, details)


def host_request(draft: Draft, plan: Plan, capabilities: tuple[str, ...]) -> dict[str, Any]:
    """The fields of a host's request that come from the state. The driver adds the rest."""
    signed, details = sealed(draft, plan, draft.base.revision)
    return {
        "schema_version": answers.REQUEST_SCHEMA,
        "route": plan.route,
        "instruction": answers.INSTRUCTIONS.get(plan.action),
        "turn_envelope": signed,
        "details": details,
        **_delegation(draft, plan, capabilities),
        "result_contract": {
            "result_kinds": answers.KINDS,
            "fields": list(answers.schema(plan.action == "review")["properties"]),
        },
    }


def _delegation(context: Context, plan: Plan, capabilities: tuple[str, ...]) -> dict[str, Any]:
    """The child agents that the host may start, and the guidance for them."""
    no_children: dict[str, Any] = {"children": [], "agent_context": None}
    if not plan.goal.gives_context or plan.action != "deliver":
        return no_children
    from loopx.capabilities.agent_context import Moment, agent_context
    from loopx.capabilities.children import admit

    facts = Eligibility(context, plan.goal, capabilities)
    agent = context.actor.agent_id
    children = admit(facts, agent, plan.todo)
    if not children:
        return no_children
    guidance = agent_context(Moment("before_delegate", facts, agent, plan.todo, children))
    return {"children": children, "agent_context": guidance}
