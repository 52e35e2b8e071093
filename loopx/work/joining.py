"""Joining a team's project from a fresh clone: its state, its agents' code, and an earlier clone's place."""

import os
from contextlib import suppress

from loopx import local
from loopx.errors import LoopxError, Refused, UsageError
from loopx.git import STATE_REF, Repo, transport
from loopx.kernel import reservations
from loopx.kernel.draft import Draft
from loopx.session import Session
from loopx.sharing import code_remote, remote
from loopx.work import branch, spares
from loopx.work.landing import WorkBranch


def declarations(repo: Repo) -> tuple[object, ...]:
    """All that joining settles about a clone, to tell whether it changed anything."""
    state = (local.declared_remote(repo), local.declared_addresses(repo))
    return (*state, code_remote.declared(repo), spares.clone_name(repo))


def declare(repo: Repo, state: str | None, code: str | None) -> list[str]:
    """Declare the remotes, and return warnings. A state's remote that does not answer is refused.

    Going on without it would start a second history, and a mistyped URL would stay declared.
    """
    warnings = []
    if code:
        warnings += remote.require_usable(repo, code)
    if state:
        with remote.added_if_url(repo, state) as name:
            warnings += remote.require_usable(repo, name)
            theirs = transport.fetch(repo, name, STATE_REF)
        remote.declare(repo, name)
        if theirs is None:
            warnings.append(f"{name} has no LoopX state yet. `loopx sync` sends this clone's there.")
        elif remote.seen(repo).revision is None:
            remote.remember(repo, remote.Seen(theirs))
    if code:
        code_remote.declare(repo, code)
    return warnings


def fetch_work(session: Session) -> list[str]:
    """Fetch each goal's work branch if code is shared, and return warnings."""
    repo = session.repo
    declared = code_remote.declared(repo)
    if declared is None:
        shared = next(iter(repo.refs(f"refs/remotes/*/{branch.PREFIX}*")), None)
        if shared is None:
            return []
        name = shared.removeprefix("refs/remotes/").partition("/")[0]
        return [f"{name} has agents' work. To build on it and share yours: loopx remote set {name} --code"]
    try:
        for goal in session.context().state.goals():
            if goal.status != "archived":
                WorkBranch(repo, goal.goal_id, declared.name).fetch()
    except LoopxError as error:
        return [f"The work branches were not fetched. {session.safe(error).message}"]
    return []


def require_nameable(repo: Repo, name: str, state: str | None, code: str | None) -> None:
    if not ((state or local.declared_remote(repo)) and (code or code_remote.declared(repo))):
        message = "--clone-name needs a remote for the state, and one for the code."
        raise UsageError("invalid_usage", message, "Add --state REMOTE and --code REMOTE.")
    if spares.clone_name(repo) != name and os.path.exists(local.clone_path(repo, "turns")):
        message = "This clone has taken turns, and would lose their work under another name."
        raise Refused("clone_in_use", message, "Name a fresh clone.")


def take_name(session: Session, name: str) -> None:
    """Go on as the earlier clones of this name, which are gone. Safe to repeat."""
    repo = session.repo
    declared = code_remote.declared(repo)
    if declared is None or spares.clone_name(repo) == name:
        return
    clone_id = spares.ID_PREFIX + name
    spares.restore(repo, declared.name, name, session.context().state)

    def charge_lost_turns(draft: Draft) -> dict[str, object]:
        """Nothing is left to say what they cost, so each is charged all that it had reserved."""
        for goal in draft.state.goals():
            for reservation in draft.state.reservations(goal.goal_id):
                if reservation.clone == clone_id:
                    reservations.expire(draft, reservation, reservation.usd)
                    draft.say(f"End the turns that {name}'s last machine left unfinished", goal.goal_id)
        return {}

    session.as_driver(goal_id=None).write("init", charge_lost_turns, one_winner=True)
    with suppress(FileNotFoundError):
        os.remove(local.clone_path(repo, "clone-places"))
    local.write(local.clone_path(repo, "clone-id"), clone_id)
