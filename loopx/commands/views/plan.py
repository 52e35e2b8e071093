"""`dashboard plan` and `dashboard start-plan`: a draft with its Markdown rendered, and asking for one."""

from loopx.attention import markdown
from loopx.commands.plan.review import show
from loopx.commands.plan.shown import Shown
from loopx.commands.views.jobs import Started, start
from loopx.errors import Refused
from loopx.kernel import plans
from loopx.kernel.operation import Nothing, option, request, runs
from loopx.model.values import Amount, Text
from loopx.session import Session
from loopx.turns import staffing
from loopx.turns.options import Once


class Rendered(Shown):
    descriptions: list[markdown.Tree]  # in the order of `todos`
    questions: list[str]  # what the planner has asked, in place of drafting


@runs("dashboard plan", "read")
def rendered(session: Session, request: Nothing) -> Rendered:
    """The plan that waits for approval, as `plan show` gives it."""
    shown = show(session, request)
    context = session.context()
    return {
        **shown,
        "descriptions": [markdown.tree(todo["description"]) for todo in shown["todos"]],
        "questions": [gate.question for gate in plans.questions(context, context.goal())],
    }


@request
class Wanted:
    text: Text = option("What you want done or, while a draft waits, changed.")
    max_usd: Amount = option("Spend at most this much on the draft.")


@runs("dashboard start-plan", "write")
def start_plan(session: Session, request: Wanted) -> Started:
    """Start `loopx plan` with the agents' stored hosts. It outlives the server."""
    goal = session.context().goal()
    # By itself, `loopx plan` would store a host for each agent that has none.
    hostless = [agent for agent in goal.agents if not staffing.of(goal, agent, Once()).has_host]
    if hostless or not goal.agents:
        hint = f"Store one: loopx agent configure {next(iter(hostless), 'NAME')} --host claude"
        raise Refused("host_required", "Each agent needs a stored host first.", hint)
    words = ["plan", "--from=-", f"--max-usd={request.max_usd}"]
    return start(session, "plan", goal.goal_id, words, request.text)
