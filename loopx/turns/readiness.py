"""What a run checks before it spends anything."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from typing_extensions import TypedDict

from loopx import local, shell, trust
from loopx.boundary import policy
from loopx.errors import Refused, Unavailable, UsageError
from loopx.git import STATE_REF, Repo, commits, history
from loopx.git.checkouts import status_paths
from loopx.git.transport import tracking_ref
from loopx.kernel import ownership
from loopx.kernel.context import require_registered
from loopx.model.goal import Goal
from loopx.model.values import clip, listing, printable
from loopx.session import Session
from loopx.sharing import transport
from loopx.turns import driver, hosts, staffing
from loopx.turns.options import Once, Running
from loopx.turns.selection import RedBaseEligibility
from loopx.work import branch, following, isolation, landing
from loopx.work.goal_code import GoalCode
from loopx.work.setup import INCLUDE_FILE, included_files

OLDEST_GIT = (2, 38)  # the first that merges without a checkout
BASH_ONLY = ("source", "declare", "typeset", "shopt", "pushd", "let", "mapfile")
SHOWN_FILES = 5


class Ready(TypedDict):
    checks: dict[str, str]  # what was found to be in order, by name
    warnings: list[str]


def check(session: Session, code: GoalCode, agents: tuple[str, ...], options: Running) -> Ready:
    """Everything but the base. The first thing that would waste the run is raised."""
    repo = session.repo
    goal = code.with_base(session.context().goal())
    options.require_sense()
    require_registered(goal, *agents)
    staff = {agent: staffing.require(goal, agent, options) for agent in agents}
    if options.in_place and len(agents) > 1:
        raise UsageError("invalid_usage", "--in-place is for one agent.", "Name it with --agent.")
    if not options.check:
        require_limit(goal, options)
    _require_recent_git(repo)
    host_settings = {text for each in staff.values() for text in each.needs_trust}
    trust.require(repo, sorted(host_settings))  # first, since checking a host may start it
    warnings = []
    for choice in dict.fromkeys(each.choice for each in staff.values()):
        warnings += hosts.require(choice, repo.root)
    # A dry write refuses if git has no identity, or if this clone has no way to claim.
    driver.write(session.child(dry_run=True), Once(), lambda _: {})
    _require_signing(session)
    remote = _push_rights(session)

    todos = session.context().state.todos(goal.goal_id)
    commands = {*replace(goal, agent_settings=()).commands(), *host_settings}
    validators = set(goal.validators)
    for todo in todos:
        commands.update(todo.commands())
        if todo.role == "agent" and not todo.cadence:
            validators.update(ownership.validators(goal, todo))
    trust.require(repo, sorted(commands))
    landing.require_lasting(repo, code.remote)
    if code.remote:
        code.fetch(goal)
    start = code.starting_point(goal)
    obstacle = code.no_base(goal) or landing.immovable(repo, goal.goal_id)
    if obstacle:
        raise Refused("not_ready", f"No work could land: {obstacle}.", "Do that, then run again.")
    isolation.require_isolation(repo, sorted(validators), code.setup(goal))
    for command in sorted(validators):
        warnings += _startable(repo, str(start), command, has_setup=bool(code.setup(goal)))
    warnings += _unseen(code, goal, str(start))
    if not options.in_place:
        warnings += uncommitted(repo, [each.choice.command for each in staff.values() if each.choice.command])

    lands = f"lands on {code.branch.name}"
    if code.remote:
        lands += ", which is shared"
    if goal.base:
        lands += f", and follows {goal.base}"
    checks = {
        "agents": ", ".join(agents),
        "host": _describe_hosts(staff),
        "limit": ", ".join(limits(goal, options)) or "none yet; a run needs one",
        "commands": f"{len(commands)} stored, all trusted",
        "validators": ", ".join(goal.validators)
        or "none for the goal; a todo without its own asks you to sign off",
        "work": lands,
        "remote": remote,
    }
    if options.check and goal.follows_forge:  # a run goes on without its forge
        from loopx.capabilities.forge_work import one_pass

        checks["forge"] = one_pass.check(session, code)
    return {"checks": checks, "warnings": warnings}


def _describe_hosts(staff: dict[str, staffing.Staffing]) -> str:
    hosts_by_agent = {}
    for agent, each in staff.items():
        hosts_by_agent[agent] = each.choice.name or "the command was found"
        if each.choice.model:
            hosts_by_agent[agent] += f", with {each.choice.model}"
    if len(set(hosts_by_agent.values())) == 1:
        return next(iter(hosts_by_agent.values()))
    return "; ".join(f"{agent}: {host}" for agent, host in hosts_by_agent.items())


def _require_recent_git(repo: Repo) -> None:
    version = re.search(r"(\d+)\.(\d+)", repo.git_version())
    if version and (int(version[1]), int(version[2])) < OLDEST_GIT:
        message = f"Landing work needs git 2.38 or later, and this is git {version[0]}."
        raise Refused("git_too_old", message, "Nothing was spent. Upgrade git, then run again.")


def _require_signing(session: Session) -> None:
    """Sign a commit that nothing refers to. A missing key would otherwise show only when work lands."""
    head = session.repo.resolve("HEAD")
    if session.identity.sign and head:
        commits.create_with_git(session.repo, head, "Test the signing key\n", [], session.identity)


def check_base(session: Session, code: GoalCode) -> str:
    """Validate the commit that work would start from. A red one is refused, unless a todo may repair it."""
    context = session.context()
    goal = code.with_base(context.goal())
    if not goal.validators:
        return "the goal has no validator to run on it"
    tip = str(code.starting_point(goal))
    session.progress("Validating the base")
    red = code.base.check(goal, tip, code.validation(goal), code.interrupt)
    if red is None:
        return f"{tip[:10]} passes"
    facts = RedBaseEligibility(context, goal)
    repair = next((todo for todo in facts.todos if facts.may_repair(todo)), None)
    cause = f"{red.reason} Its output ended:\n{red.output}"
    if repair:
        return f"{tip[:10]} is red, and {repair.todo_id} gets to repair it. {cause}"
    if not facts.todos and not goal.issue_label:
        return f"{tip[:10]} is red, so the plan's first todo has to repair it. {cause}"
    raise Refused(
        "base_red",
        f"The base is red: {tip[:10]} fails with no agent's work in it. {cause}",
        "Fix it, or give the job to a todo with `loopx todo update ID --repairs-base`. Validators run in a "
        "clean folder: list the ignored files that they need in .worktreeinclude, and install packages with "
        "`loopx goal configure --setup CMD`.",
    )


def _startable(repo: Repo, start: str, command: str, has_setup: bool) -> Iterator[str]:
    """Refuse a validator that plainly cannot start. What the work or set-up may yet make is a warning."""
    lead = f"The validator `{clip(command, 80)}`"
    faults = []
    first_word = command.split()[0]
    program = None
    if "/" not in first_word:
        program = hosts.missing(command, repo.root)
    if program in BASH_ONLY:
        cure = "put it in `bash -c '...'`"
        if program == "source":
            cure = "write `.` for it"
        message = f"{lead} uses bash's {program}, and validators run under sh."
        raise Refused("validator_unstartable", message, f"Nothing was spent. To go on, {cure}.")
    if program:
        faults.append(f"{lead} needs {program}, which is not on PATH.")
    for path in _scripts(repo, command):
        real = os.path.realpath(os.path.join(repo.root, path))
        names = {os.path.normpath(path), os.path.relpath(real, repo.root)}
        committed = any(repo.resolve(f"{commit}:{name}") for commit in (start, "HEAD") for name in names)
        if not os.path.exists(real):
            if not (committed or has_setup):
                yield f"{lead} runs {path}, which does not exist; the work will have to make it."
        elif not committed and not _is_provided(repo, path):
            faults.append(f"{lead} runs {path}, which is not committed, so the validators' folder lacks it.")
        elif first_word == path and not os.access(real, os.X_OK):
            faults.append(f"{lead} runs {path}, which is not executable.")
    if faults and not has_setup:
        hint = "Nothing was spent. Fix that or the validator, or provide it with --setup CMD."
        raise Refused("validator_unstartable", faults[0], hint)
    for fault in faults:
        yield f"{fault} That is left to --setup."


def _scripts(repo: Repo, command: str) -> list[str]:
    """The project's files that a command runs, as far as it stays at the root."""
    at_root = re.split(r"\bcd ", command)[0]
    paths = dict.fromkeys(match["path"] for pattern in shell.SCRIPTS for match in pattern.finditer(at_root))
    return [
        path
        for path in paths
        if not path.startswith(("/", "-", ".."))
        and ("." in path or "/" in path)
        and not os.path.isdir(os.path.join(repo.root, path))
    ]


def _is_provided(repo: Repo, path: str) -> bool:
    """Whether a validator's folder gets this file although no commit of the project's holds it."""
    from loopx.git.checkouts import own_checkout

    path = os.path.normpath(path)
    in_submodule = any(path.startswith(f"{module}/") for module in own_checkout(repo).submodules())
    return in_submodule or path in included_files(repo)


def _unseen(code: GoalCode, goal: Goal, start: str) -> Iterator[str]:
    """Warnings on what the user has and the agents will not see."""
    repo = code.repo
    if branch.tip(repo, goal.goal_id) and not code.branch.tip:
        yield f"{code.branch.name} was deleted with unmerged work on it; the next turn brings it back."
    if goal.base is None:
        yield "The work follows no branch. Choose one with `loopx goal configure --base BRANCH`."
    elif following.base_commit(repo, goal, code.remote) is None:
        yield f"The work follows no branch: {'; '.join(following.missing_base(goal, code.remote))}."
    head = str(repo.resolve("HEAD"))
    seen = (start, following.base_commit(repo, goal, code.remote) or start)
    if not any(history.is_ancestor(repo, head, commit) for commit in seen):
        followed = goal.base or "no branch"
        if code.remote and goal.base:
            followed = f"{code.remote}/{goal.base}"
        yield (
            f"The agents will not see your latest commits, since the work follows {followed}. "
            "Put them there, or see `loopx goal configure --base`."
        )


def uncommitted(repo: Repo, host_commands: Iterable[str] = ()) -> Iterator[str]:
    """A warning that names the uncommitted files, apart from those that LoopX reads from the checkout."""
    read_here = {INCLUDE_FILE, policy.FILE}
    for command in host_commands:
        scripts = map(os.path.normpath, _scripts(repo, command))
        read_here.update(path for path in scripts if not repo.resolve(f"HEAD:{path}"))
    paths = [printable(path) for path in status_paths(repo) if path not in read_here]
    if paths:
        shown = listing(paths, SHOWN_FILES)
        yield f"The agents and their validators will not see what you have not committed: {shown}."


def require_limit(goal: Goal, options: Running) -> None:
    if not limits(goal, options):
        hint = "Add --max-turns N, --until TIME, --max-usd X or --until-idle, or give the goal a --quota-usd."
        raise UsageError("limit_required", "A run needs a limit.", hint)


def limits(goal: Goal, options: Running) -> list[str]:
    """A run's limits, in words."""
    found = []
    if options.max_turns is not None:
        found.append(f"{options.max_turns} turns")
    if options.until is not None:
        found.append(f"until {options.until[:16]}Z")
    if options.max_usd is not None:
        found.append(f"${options.max_usd:,.2f}")
    if options.until_idle:
        found.append("until idle")
    if goal.quota_usd is not None:
        found.append(f"${goal.quota_usd:,.2f} in {goal.quota_window}")
    return found


def _push_rights(session: Session) -> str:
    """Pushing what the remote already has changes nothing, and needs credentials that may push.

    Git sends no update for it, so branch protection shows only at the first lease, before any spend.
    """
    remote = local.declared_remote(session.repo)
    if not remote:
        return "none; the state stays on this machine"
    session.catch_up()
    theirs = session.repo.ref(tracking_ref(remote, STATE_REF))
    if not theirs:
        return f"{remote} answers; the first lease will test the right to push"
    pushed = transport.push(session.repo, remote, theirs, STATE_REF)
    if pushed.status not in ("accepted", "raced"):
        hint = f"Nothing was spent. Check that `git push {remote}` works with no prompt."
        raise Unavailable("push_failed", f"Cannot push to {remote}: {pushed.said}", hint)
    return f"{remote} takes your credentials; the first lease will test its branch protection"
