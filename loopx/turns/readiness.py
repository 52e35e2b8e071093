"""What a run checks before it spends anything."""

from collections.abc import Iterator

from loopx import local
from loopx.errors import Refused, Unavailable, UsageError
from loopx.git import STATE_REF, Repo
from loopx.kernel.scope import require_registered
from loopx.model.goal import Goal
from loopx.session import Session
from loopx.store import trust, work
from loopx.turns import driver, hosts, plan
from loopx.turns.landing import WorkBranch
from loopx.turns.options import Once, Running


def check(session: Session, goal: Goal, agents: tuple[str, ...], options: Running) -> dict[str, str]:
    """What was found to be in order, by name. The first thing that is not is raised."""
    repo = session.repo
    options.require_sense()
    require_registered(goal, *agents)
    if options.in_place and len(agents) > 1:
        raise UsageError("invalid_usage", "--in-place is for one agent.", "Name it with --agent.")
    limits = _limits(goal, options)
    if not limits and not options.check:
        hint = "Add --max-turns N, --until TIME, --max-usd X or --until-idle, or give the goal a --quota-usd."
        raise UsageError("limit_required", "A run needs a limit.", hint)
    hosts.require(options, repo.root)
    # Refuses if there is no identity, or no way to claim.
    driver.write(session.child(dry_run=True), Once(), lambda _: {})
    WorkBranch(session, goal.goal_id, options.share_work)
    remote = _push_rights(session)
    commands = {
        *goal.commands(),
        *(c for todo in session.scope().state.todos(goal.goal_id) for c in todo.commands()),
    }
    trust.require(repo, sorted(commands))
    if why := plan.no_base(repo, goal.goal_id) or plan.checked_out(repo, goal.goal_id):
        raise Refused("not_ready", f"No work could land: {why}.", "Do that, then run again.")
    return {
        "agents": ", ".join(agents),
        "host": options.host or "the command was found",
        "limit": ", ".join(limits) or "none yet; a run needs one",
        "commands": f"{len(commands)} stored, all trusted",
        "validators": ", ".join(goal.validators)
        or "none for the goal; a todo without its own asks you to sign off",
        "work": f"lands on {work.branch(goal.goal_id)}" + (", which is shared" if options.share_work else ""),
        "remote": remote,
    }


def unseen(repo: Repo, goal_id: str, options: Running) -> Iterator[str]:
    """Warnings on what the user has and the agents will not see."""
    tip = repo.ref(work.ref(goal_id))
    if tip and not (repo.is_ancestor("HEAD", tip) or repo.is_ancestor(tip, "HEAD")):
        yield "The agents will not see your latest commits until you run `loopx work update`."
    if not options.in_place and repo.run("--no-optional-locks", "status", "--porcelain", check=False).stdout:
        yield "The agents and their validators will not see what you have not committed."


def _limits(goal: Goal, options: Running) -> list[str]:
    found = [
        options.max_turns is not None and f"{options.max_turns} turns",
        options.until is not None and f"until {options.until[:16]}Z",
        options.max_usd is not None and f"${options.max_usd:,.2f}",
        options.until_idle and "until idle",
        goal.quota_usd is not None and f"${goal.quota_usd:,.2f} in {goal.quota_window}",
    ]
    return [each for each in found if each]


def _push_rights(session: Session) -> str:
    """Pushing what the remote already has changes nothing, and needs credentials that may push.

    Git sends no update for it, so branch protection shows only at the first lease, before any spend.
    """
    if not (remote := local.declared_remote(session.repo)):
        return "none; the state stays on this machine"
    from loopx.store import transport

    session.catch_up()
    if not (theirs := session.repo.ref(transport.tracking_ref(remote, STATE_REF))):
        return f"{remote} answers; the first lease will test the right to push"
    pushed = transport.push(session.repo, remote, theirs, STATE_REF)
    if pushed.status not in ("accepted", "raced"):
        hint = f"Nothing was spent. Check that `git push {remote}` works with no prompt."
        raise Unavailable("push_failed", f"Cannot push to {remote}: {pushed.said}", hint)
    return f"{remote} takes your credentials; the first lease will test its branch protection"
