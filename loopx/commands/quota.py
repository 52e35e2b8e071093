"""The check before every turn."""

from loopx.kernel.context import Context
from loopx.kernel.decision import Decision, decision
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.operation import option, reads, request
from loopx.kernel.requests import Capable
from loopx.model.values import Line


@request
class ShouldRun(Capable):
    runtime_profile: Line | None = option(
        "The kind of host that asks. All get the same answer.", default=None
    )
    exit_code: bool = option('Exit 1 when the answer is "no".', default=False)


@reads(
    "quota should-run", exit_code=lambda request, result: int(request.exit_code and not result["should_run"])
)
def should_run(context: Context, request: ShouldRun) -> Decision:
    """Say whether an agent should take a turn now, on what, and when to ask again."""
    facts = Eligibility(context, context.goal(), request.available_capabilities)
    found = decision(facts, context.actor.agent_id)
    if facts.goal.gives_context:
        from loopx.capabilities.agent_context import Moment, agent_context

        card = found["selected_todo"]
        todo = context.state.todo(facts.goal.goal_id, card["todo_id"]) if card else None
        if guidance := agent_context(Moment("before_plan", facts, context.actor.agent_id, todo)):
            found["interaction_contract"]["agent_context"] = {**guidance}
    return found
