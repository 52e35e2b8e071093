"""What goes into a turn's envelope, and into the request that a host reads."""

from itertools import islice
from typing import Any

from loopx.kernel import ownership
from loopx.kernel.context import Context
from loopx.kernel.decision import gate_answers
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.summaries import run_summary
from loopx.kernel.verdict import Verdict
from loopx.model import scopes
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.model.values import clip
from loopx.turns import answers, envelope
from loopx.turns.plan import Plan

SHOWN_RUNS = 5
SHOWN_NOTES = 10
INLINE_BYTES = 64_000


def parts(context: Context, goal: Goal, todo: Todo | None) -> dict[str, Any]:
    """The envelope's optional parts. They follow from the revision alone, so `turn detail` can redo them."""
    facts, agent = Eligibility(context, goal), context.actor.agent_id
    document = context.state.document(goal.goal_id)
    recent = islice(context.state.runs(goal.goal_id), 10 * SHOWN_RUNS)
    related = (run for run in recent if todo is None or run.todo_id == todo.todo_id)
    guidance = None
    if goal.gives_context:
        from loopx.capabilities.agent_context import Moment, agent_context

        guidance = agent_context(Moment("before_plan", facts, agent, todo))
    return {
        "goal": {
            "objective": goal.objective,
            "state": document and document.text,
            "authority": goal.authority,
        },
        "task": todo
        and {
            "title": todo.title,
            "description": todo.description,
            "acceptance": todo.acceptance,
            "action_kind": todo.action_kind,
            "notes": todo.notes[-SHOWN_NOTES:],
        },
        "boundary": {
            "write_scopes": scopes.narrowed(goal.write_scopes, todo.write_scopes if todo else ()),
            "guards": goal.guards,
            "validators": ownership.validators(goal, todo) if todo else goal.validators,
        },
        "gate_answers": gate_answers(facts, agent, Verdict("eligible", "normal_run", "", todo)),
        "recent_runs": [run_summary(run) for run in islice(related, SHOWN_RUNS)],
        "agent_context": guidance,
    }


def sealed(context: Context, found: Plan, revision: str | None) -> tuple[envelope.Envelope, dict[str, Any]]:
    """The envelope, and the parts that it had to shrink, as far as a request can carry them."""
    agent, todo = context.actor.agent_id, found.todo
    core = {
        "goal_id": found.goal.goal_id,
        "agent_id": agent,
        "revision": revision,
        "route": found.route,
        "action": {
            "kind": found.action,
            "reason": clip(found.reason),
            "selected_todo": todo and {"todo_id": todo.todo_id, "title": clip(todo.title, 120)},
        },
        "cap_usd": found.cap_usd,
        "scheduler": found.decision["scheduler_hint"],
    }
    where = {"--goal-id": found.goal.goal_id, "--agent-id": agent, "--todo-id": todo and todo.todo_id}
    flags = " ".join(f"{flag} {value}" for flag, value in where.items() if value)
    whole = parts(context, found.goal, todo)
    made = envelope.seal(core, whole, lambda name: f"loopx turn detail {name} {flags} --at {revision}")
    shrunk = {name: part for name, part in whole.items() if made[name] is not part}
    return made, {
        name: part for name, part in shrunk.items() if len(envelope.serialized(part)) < INLINE_BYTES
    }


def host_request(draft: Draft, found: Plan, capabilities: tuple[str, ...]) -> dict[str, Any]:
    """What a host reads, as far as it follows from the state."""
    sent, details = sealed(draft, found, draft.base.revision)
    return {
        "schema_version": answers.REQUEST_SCHEMA,
        "route": found.route,
        "instruction": answers.INSTRUCTIONS.get(found.action),
        "turn_envelope": sent,
        "details": details,
        **_delegation(draft, found, capabilities),
        "result_contract": {"result_kinds": answers.KINDS, "fields": [*answers.SCHEMA["properties"]]},
    }


def _delegation(context: Context, found: Plan, capabilities: tuple[str, ...]) -> dict[str, Any]:
    """The children that the host may start, and its guidance for them."""
    if found.goal.gives_context and found.action == "deliver":
        from loopx.capabilities.agent_context import Moment, agent_context
        from loopx.capabilities.children import admit

        facts, agent = Eligibility(context, found.goal, capabilities), context.actor.agent_id
        if children := admit(facts, agent, found.todo):
            guidance = agent_context(Moment("before_delegate", facts, agent, found.todo, children))
            return {"children": children, "agent_context": guidance}
    return {"children": [], "agent_context": None}
