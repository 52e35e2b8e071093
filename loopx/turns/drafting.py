"""A planning turn whose todos wait for approval: what its host is told, and saving what it answers."""

import json
from typing import Any

from loopx.errors import Refused, UsageError
from loopx.kernel import planned, plans
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.model.goal import Goal
from loopx.planning import drafts, plan_document, project_commands
from loopx.session import Session
from loopx.turns import result
from loopx.turns.answers import PLANNING_ON_A_RED_BASE
from loopx.turns.journal import Journal
from loopx.work.goal_code import GoalCode

INSTRUCTION = "Draft a plan, which a person will read and approve. Change no file. Give it as `todos`."
HOW = """\
Read the code before you plan. Give the whole plan as `todos` in your result, not through `loopx todo add`.

- Make each todo one change that can be tested and merged by itself, small enough for one turn. Another \
agent will do it knowing only the objective and the todo, so name the files and functions in `description`.
- In `acceptance`, write sentences that are true once it is done.
- Agents work in parallel. Use `depends_on` only where one todo needs another's code, and give each \
`write_scopes` that hold every file it has to change, its tests included.
- Give a todo `validators` if a command shows that it is done. They run under sh, in a fresh clone.
- Plan only what is not done or open already. If only a person can settle something that the whole plan \
depends on, answer user_action_required with a `question`."""
COMMANDS = """\
The goal has no test command yet. From the project's files, LoopX proposes:

{proposed}

Check these against the project's own docs and CI, and try them if you can. To correct them, give \
`validators` (commands that test the whole project) or `setup` (one command that prepares a fresh clone, \
and installs only inside it) in your result. If the tests fail on the code as it is, or there are none yet, \
make the first todo one that gets them to pass, and set its `repairs_base` to true."""
EARLIER = """\
This draft waits for approval. Give all of it again, with the changes that are asked for and no others. \
In your result, `depends_on` and `parent` are positions from 0: a todo's `id` here, less one.

{document}"""


def add_request(session: Session, code: GoalCode, goal: Goal, turn: Journal) -> None:
    """If the turn is to draft a plan, put what that takes in its request."""
    if turn.action != "plan" or not goal.drafts_plans:
        return
    parts = [HOW]
    if goal.plan_request:
        parts.insert(0, f"The person who runs this goal asks:\n\n{_quoted(goal.plan_request)}")
    settings: dict[str, Any] = {}
    document = None
    earlier = drafts.find(session, goal)
    if earlier:
        document = plan_document.write(earlier).removeprefix(plan_document.HEADER)
        parts.append(EARLIER.format(document=_quoted(document)))
    elif not goal.validators:
        detected = project_commands.detect(session.repo, str(code.starting_point(goal)))
        settings = {"validators": detected.validators, "setup": goal.setup or detected.setup}
        parts.append(COMMANDS.format(proposed=_quoted(json.dumps(settings, ensure_ascii=False))))
    turn.title = "Draft a plan"
    turn.request["instruction"] = INSTRUCTION
    if turn.request["red_base"]:
        turn.request["instruction"] += f" {PLANNING_ON_A_RED_BASE}"
    turn.request["planning"] = {
        "asked": goal.plan_request,
        "draft": document,
        "proposed": settings,
        "text": "\n\n".join(parts),
    }


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())


def save(session: Session, turn: Journal) -> None:
    """Make the host's todos the goal's draft. The turn fails if they cannot be stored."""
    if not turn.drafts_a_plan:
        return
    context = session.context()
    if result.run_of(context, turn.goal_id, turn.turn_id, turn.started_at):
        return  # it was saved before a crash, and may have been approved since
    try:
        goal = context.goal(turn.goal_id)
        drafts.save(session, goal, _content(context, goal, turn), drafts.find(session, goal))
    except (Refused, UsageError) as error:
        turn.kind = "validation_failed"
        turn.reason = f"The plan could not be stored. {error.message}"


def _content(context: Context, goal: Goal, turn: Journal) -> plans.Content:
    """A host may choose the commands that the goal lacks, and change none that it has."""
    answer = turn.answer
    settings = dict(turn.request["planning"]["proposed"])
    if answer.validators and not goal.validators:
        settings["validators"] = answer.validators
    if answer.setup is not None and not goal.setup:
        settings["setup"] = answer.setup or None
    todos = planned.mended(Draft(context, "rehearsal"), goal, answer.todos)
    for todo in todos:
        todo.pop("claimed_by", None)  # which no proposal may hold
        if goal.validators and not turn.request["red_base"]:  # the mark would hide a later red base
            todo.pop("repairs_base", None)
    return plans.Content(settings, todos, asked=turn.request["planning"]["asked"])
