"""What a run checks before it spends anything."""

import os
import re
from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx import local, trust
from loopx.errors import Refused, Unavailable, UsageError
from loopx.git import STATE_REF, Repo
from loopx.kernel import ownership
from loopx.kernel.context import require_registered
from loopx.model.goal import Goal
from loopx.model.values import clip
from loopx.session import Session
from loopx.turns import driver, hosts, plan
from loopx.turns.landing import WorkBranch
from loopx.turns.options import Once, Running
from loopx.work import branch as work

BASH_ONLY = ("source", "declare", "typeset", "shopt", "pushd", "let", "mapfile")


class Ready(TypedDict):
    checks: dict[str, str]  # what was found to be in order, by name
    warnings: list[str]


def check(session: Session, goal: Goal, agents: tuple[str, ...], options: Running) -> Ready:
    """The first thing that would waste the run is raised."""
    repo = session.repo
    options.require_sense()
    require_registered(goal, *agents)
    if options.in_place and len(agents) > 1:
        raise UsageError("invalid_usage", "--in-place is for one agent.", "Name it with --agent.")
    limits = _limits(goal, options)
    if not limits and not options.check:
        hint = "Add --max-turns N, --until TIME, --max-usd X or --until-idle, or give the goal a --quota-usd."
        raise UsageError("limit_required", "A run needs a limit.", hint)
    hosts.require(options.choice, repo.root)
    # Refuses if there is no identity, or no way to claim.
    driver.write(session.child(dry_run=True), Once(), lambda _: {})
    WorkBranch(session, goal.goal_id, options.share_work)
    remote = _push_rights(session)
    todos = session.context().state.todos(goal.goal_id)
    commands = {*goal.commands(), *(c for todo in todos for c in todo.commands())}
    trust.require(repo, sorted(commands))
    if why := plan.no_base(repo, goal.goal_id) or plan.immovable(repo, goal.goal_id):
        raise Refused("not_ready", f"No work could land: {why}.", "Do that, then run again.")
    validated = (todo for todo in todos if todo.role == "agent" and not todo.cadence)
    validators = {*goal.validators, *(c for todo in validated for c in ownership.validators(goal, todo))}
    warnings = [w for each in sorted(validators) for w in _startable(repo, goal.goal_id, each, options)]
    checks = {
        "agents": ", ".join(agents),
        "host": options.host or "the command was found",
        "limit": ", ".join(limits) or "none yet; a run needs one",
        "commands": f"{len(commands)} stored, all trusted",
        "validators": ", ".join(goal.validators)
        or "none for the goal; a todo without its own asks you to sign off",
        "work": f"lands on {work.branch(goal.goal_id)}" + (", which is shared" if options.share_work else ""),
        "remote": remote,
    }
    return {"checks": checks, "warnings": [*warnings, *_unseen(repo, goal.goal_id, options)]}


def _startable(repo: Repo, goal_id: str, command: str, options: Running) -> Iterator[str]:
    """Refuse a validator that plainly cannot start. What the work or --setup may yet make is a warning."""
    lead = f"The validator `{clip(command, 80)}`"
    faults = []
    if "/" not in command.split()[0] and (program := hosts.missing(command, repo.root)):
        if program in BASH_ONLY:
            cure = "write `.` for it" if program == "source" else "put it in `bash -c '...'`"
            message = f"{lead} uses bash's {program}, and validators run under sh."
            raise Refused("validator_unstartable", message, f"Nothing was spent. To go on, {cure}.")
        faults.append(f"{lead} needs {program}, which is not on PATH.")
    at_root = re.split(r"\bcd ", command)[0]
    for path in dict.fromkeys(found["path"] for each in hosts.SCRIPTS for found in each.finditer(at_root)):
        real = os.path.realpath(os.path.join(repo.root, path))
        if path.startswith(("/", "-", "..")) or not ("." in path or "/" in path) or os.path.isdir(real):
            continue
        names = {os.path.normpath(path), os.path.relpath(real, repo.root)}
        tips = (work.base(repo, goal_id), "HEAD")
        committed = any(repo.resolve(f"{tip}:{name}") for tip in tips for name in names)
        if not os.path.exists(real):
            if not (committed or options.setup):
                yield f"{lead} runs {path}, which does not exist; the work will have to make it."
        elif not (committed or options.in_place):
            faults.append(f"{lead} runs {path}, which is not committed, so the agents will not have it.")
        elif command.split()[0] == path and not os.access(real, os.X_OK):
            faults.append(f"{lead} runs {path}, which is not executable.")
    if faults and not options.setup:
        hint = "Nothing was spent. Fix that or the validator, or provide it with --setup CMD."
        raise Refused("validator_unstartable", faults[0], hint)
    yield from (f"{fault} That is left to --setup." for fault in faults)


def _unseen(repo: Repo, goal_id: str, options: Running) -> Iterator[str]:
    """Warnings on what the user has and the agents will not see."""
    if (tip := work.tip(repo, goal_id)) and not repo.ref(work.ref(goal_id)):
        yield f"{work.branch(goal_id)} was deleted with unmerged work on it; the next turn brings it back."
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
    from loopx.sharing import transport

    session.catch_up()
    if not (theirs := session.repo.ref(transport.tracking_ref(remote, STATE_REF))):
        return f"{remote} answers; the first lease will test the right to push"
    pushed = transport.push(session.repo, remote, theirs, STATE_REF)
    if pushed.status not in ("accepted", "raced"):
        hint = f"Nothing was spent. Check that `git push {remote}` works with no prompt."
        raise Unavailable("push_failed", f"Cannot push to {remote}: {pushed.said}", hint)
    return f"{remote} takes your credentials; the first lease will test its branch protection"
