"""The complete answer to should-run: the kernel's decision, with the agent context from capabilities."""

from collections.abc import Collection

from loopx.kernel.context import Context
from loopx.kernel.decision import Decision, decision
from loopx.kernel.eligibility import Eligibility


def should_run(context: Context, available_capabilities: Collection[str] = ()) -> Decision:
    """Say whether the acting agent should take a turn now, on what, and when to ask again."""
    agent = context.actor.agent_id
    facts = Eligibility(context, context.goal(), available_capabilities)
    result = decision(facts, agent)
    if not facts.goal.gives_context:
        return result

    # Imported here because most goals have no capability, and should-run is asked before every turn.
    from loopx.capabilities.agent_context import Moment, agent_context

    todo = None
    if result["selected_todo"]:
        todo = context.state.todo(facts.goal.goal_id, result["selected_todo"]["todo_id"])
    guidance = agent_context(Moment("before_plan", facts, agent, todo))
    if guidance:
        result["interaction_contract"]["agent_context"] = {**guidance}
    return result
