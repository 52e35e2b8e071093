"""`uninstall`: remove LoopX from this clone."""

import sys
from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.errors import Refused
from loopx.git import Repo
from loopx.git.agent_clone import project_of
from loopx.kernel.context import Actor
from loopx.kernel.operation import option, request, runs
from loopx.model import times
from loopx.services.removal import Removal, restore_command
from loopx.session import Session
from loopx.text import Result, paint, renders


@request
class Uninstall:
    yes: bool = option("Do not ask.", default=False)


class Plan(TypedDict):
    deletes: list[str]
    sole_copies: list[str]
    keeps: list[str]


class Removed(Plan):
    changed: bool
    bundle: str | None


@runs("uninstall")
def uninstall(session: Session, request: Uninstall) -> Removed:
    """Remove LoopX from this clone. It says what it will delete, and asks. Remotes are not changed.

    State and unlanded work that exist nowhere else are first saved in a git bundle.
    """
    call = session.call
    Actor(agent_id=call.agent_id, host=session.host, as_operator=call.as_operator).require_operator(
        "uninstall"
    )
    removal = Removal(project_of(Repo.require(session.folder)))
    plan: Plan = {
        "deletes": removal.deletes(),
        "sole_copies": removal.sole_copies(),
        "keeps": removal.keeps(),
    }
    if not plan["deletes"]:
        return {**plan, "changed": False, "bundle": None}
    for line in _describe(plan):
        session.say(line)
    if not request.yes and not _is_confirmed():
        raise Refused("not_confirmed", "Nothing was removed.", "To go ahead: loopx uninstall --yes", **plan)
    return {**plan, "changed": True, "bundle": removal.carry_out(times.stamp(session.clock()))}


def _describe(plan: Plan) -> Iterator[str]:
    sections = {
        "This deletes:": plan["deletes"],
        "These exist nowhere else, so they are first saved in a git bundle:": plan["sole_copies"],
        "These stay:": plan["keeps"],
    }
    for heading, lines in sections.items():
        if lines:
            yield heading
            yield from (f"  {line}" for line in lines)


def _is_confirmed() -> bool:
    if not sys.stdin.isatty():
        return False
    print("Remove LoopX from this clone? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


@renders("uninstall")
def render_removed(result: Result) -> Iterator[str]:
    if not result["changed"]:
        yield "This clone has nothing of LoopX's."
        return
    yield "LoopX is removed from this clone."
    if result["bundle"]:
        yield f"What existed nowhere else is now only in {result['bundle']}"
        yield paint(f"To bring it back: {restore_command(result['bundle'])}", "dim")
