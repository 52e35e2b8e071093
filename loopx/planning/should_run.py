"""The complete answer to should-run: the kernel's decision, with the agent context from capabilities."""

from collections.abc import Collection
from contextlib import suppress

from loopx.errors import Refused
from loopx.kernel import telling
from loopx.kernel.context import Context
from loopx.kernel.decision import Decision, decision
from loopx.kernel.eligibility import Eligibility


def should_run(context: Context, available_capabilities: Collection[str] = ()) -> Decision:
    """Say whether the acting agent should take a turn now, on what, and when to ask again."""
    agent = context.actor.agent_id
    facts = Eligibility(context, context.goal(), available_capabilities)
    result = decision(facts, agent)
    todo = None
    if result["selected_todo"]:
        todo = context.state.todo(facts.goal.goal_id, result["selected_todo"]["todo_id"])
    said = telling.said_to(context, facts.goal, agent, todo)
    if "operator_inbox" in facts.goal.capabilities:
        from loopx.capabilities import inbox, registry

        with suppress(Refused):  # polling the capability reports a bad setting
            said += inbox.reminder(context.state, facts.goal, registry.settings(inbox.CAPABILITY, facts.goal))
    if said:
        result["messages"] = telling.shown(said)
    if not facts.goal.gives_context:
        return result

    # Imported here because most goals have no capability, and should-run is asked before every turn.
    from loopx.capabilities.agent_context import Moment, agent_context

    guidance = agent_context(Moment("before_plan", facts, agent, todo))
    if guidance:
        result["interaction_contract"]["agent_context"] = {**guidance}
    return result
