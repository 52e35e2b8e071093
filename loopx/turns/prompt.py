"""A turn's brief, and the prompt that a host makes of it by adding its own rules and form of result."""

from collections.abc import Mapping
from typing import Any

from loopx.brief import document, sections
from loopx.brief.subject import Subject
from loopx.kernel.context import Context
from loopx.model.goal import Goal
from loopx.turns import answers
from loopx.turns.answers import AS_LAST_LINE

HOSTS_OWN_BYTES = 800  # kept free in the brief, for what a host says of its sandbox
NO_SANDBOX = "Write only in the working folder."
OPENING = "You are taking one unattended turn for LoopX. Nobody can answer you during it."
HOW_TO_DELIVER = (
    "Read the code and `git log` before you change anything. Do this todo and no other. Run the validators, "
    "and try the change as its user would. Never weaken a test to make it pass. If you cannot finish, leave "
    "the folder working, and say in `next_action` what is left."
)
GIT_IN_A_CLONE = "The working folder is your own clone. Use git as you like: only its files count."
GIT_IN_PLACE = "The working folder is the user's checkout. Do not commit, stash or switch branches."
CLOSING = """\
## What you may run

{surroundings}

{git} If you need a new dependency, declare it in the project's manifest: the set-up command installs it \
before your work is validated. `loopx` commands read the goal's state and add notes or todos, but do not \
record this turn with them. When you stop, the driver runs the validators and commits what passes; your word \
alone completes nothing.

## Your result

{result_form} `summary` is one or two sentences, with no secret, private path or log in them. \
`result_kind` is one of:
{kinds}
Fill in these only where they apply:
{fields}
"""
REVIEW_CLOSING = """\
## What you may run

{surroundings} A review that leaves a changed or new file behind does not count.

## Your result

{result_form} For a review, `result_kind` is always validated_progress. `summary` is one or two sentences, \
with no secret, private path or log in them. `comments` is a list of objects with `path`, `line` and `text`.
`lessons`: {lessons}
You must give `verdict`, which is one of:
{verdicts}
"""


def add_brief(
    request: dict[str, Any], context: Context, goal: Goal, todo_id: str | None, appendix_path: str
) -> None:
    """Put the brief in a request that is otherwise complete. It leaves room for what `closed` adds.

    If there is a `brief_appendix`, the caller saves it at `appendix_path`, a path from the working folder.
    """
    todo = None
    if todo_id:
        todo = context.state.todo(goal.goal_id, todo_id)
    opening = f"{OPENING} {request['instruction']}"
    if request["turn_envelope"]["action"]["kind"] == "deliver":
        opening += f" {HOW_TO_DELIVER}"
    room = document.MOST_BYTES - document.size(_closing(request, "", AS_LAST_LINE, False)) - HOSTS_OWN_BYTES
    subject = Subject(context, goal, context.actor.agent_id, todo, request)
    brief = sections.build(subject, opening, room, appendix_path)
    request["brief"] = brief.text
    request["brief_appendix"] = brief.appendix or None


def closed(
    request: Mapping[str, Any],
    surroundings: str = NO_SANDBOX,
    result_form: str = AS_LAST_LINE,
    in_place: bool = False,
) -> str:
    """The brief as one host gives it. `surroundings` says what that host lets the agent do."""
    return f"{request['brief']}\n\n{_closing(request, surroundings, result_form, in_place)}"


def _closing(request: Mapping[str, Any], surroundings: str, result_form: str, in_place: bool) -> str:
    if "review" in request:
        return REVIEW_CLOSING.format(
            surroundings=surroundings,
            result_form=result_form,
            lessons=answers.LESSONS["description"],
            verdicts=_listed(answers.VERDICTS),
        )
    git = GIT_IN_A_CLONE
    if in_place:
        git = GIT_IN_PLACE
    # Only the optional fields have a description.
    fields = answers.SCHEMA["properties"]
    optional = {name: each["description"] for name, each in fields.items() if "description" in each}
    return CLOSING.format(
        surroundings=surroundings,
        git=git,
        result_form=result_form,
        kinds=_listed(answers.KINDS),
        fields=_listed(optional),
    )


def _listed(meanings: Mapping[str, str]) -> str:
    return "\n".join(f"- {name}: {meaning}" for name, meaning in meanings.items())
