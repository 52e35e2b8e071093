"""`work land`: serve the landing queue until it is empty, with no run."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.kernel.operation import Nothing, runs
from loopx.session import Session
from loopx.text import Result, paint, renders


class Drained(TypedDict):
    branch: str
    tip: str | None
    changed: bool
    warnings: list[str]


@runs("work land")
def land(session: Session, request: Nothing) -> Drained:
    """Validate and land what waits in this clone's queue, and take in the base branch. It takes no turn."""
    from loopx import trust
    from loopx.work import landing, reverts, waiting
    from loopx.work.goal_code import GoalCode
    from loopx.work.queue import Queue

    code = GoalCode(session.repo, session.context().goal().goal_id)
    goal = code.with_base(session.context().goal())
    warnings: list[str] = []
    code.notify = warnings.append
    trust.require(session.repo, reverts.stored_commands(goal, code))
    landing.require_lasting(session.repo, code.remote)
    before = code.branch.tip
    code.fetch(goal)
    queue = Queue(session, code)

    def is_empty() -> bool:
        context = queue.session.context()
        return not (waiting.pending(context, context.goal(), code) or queue.has_reverts())

    session.progress("Validating")
    queue.catch_up()
    queue.serve(is_empty)
    tip = code.branch.tip
    return {"branch": code.branch.name, "tip": tip, "changed": tip != before, "warnings": warnings}


@renders("work land")
def render_landed(result: Result) -> Iterator[str]:
    if result["changed"]:
        yield f"{result['branch']} is now at {paint(result['tip'][:10], 'yellow')}. See `loopx work list`."
    else:
        yield "Nothing landed. `loopx work list` says what each submission waits for."
