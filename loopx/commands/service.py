"""`service`: a run and the dashboard as a systemd user unit or a launchd agent."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import fields, replace
from importlib.util import find_spec
from typing import Annotated, Any, ClassVar, Literal

from typing_extensions import TypedDict

from loopx import local
from loopx.commands.run import run
from loopx.errors import LoopxError, Unavailable, UsageError
from loopx.git import read_text
from loopx.kernel.call import Call
from loopx.kernel.operation import Nothing, argument, option, request, runs, spelling
from loopx.model import times
from loopx.model.values import WORD, Count, FilePath
from loopx.notify import courier
from loopx.services import limits, managers, records
from loopx.services.records import Kind, Service
from loopx.session import Session
from loopx.sharing import code_remote
from loopx.text import Result, block, count, paint, renders
from loopx.turns import readiness, starting
from loopx.turns.options import Running
from loopx.turns.report import ENDINGS

Only = Annotated[Literal["run", "dashboard"], WORD]
LONGEST_LOG_BYTES = 10 << 20
STATE_COLOURS = {"running": "green", "restarting": "red", "stopped": "dim", "unknown": "yellow"}


@request
class Installing:
    only: Only | None = option("Install this one, and not both.", default=None)
    port: Count | None = option("The dashboard's port. Unless given, 8765 if it is free.", default=None)
    allow_writes: bool = option("Let the dashboard accept writes.", default=False)
    preview: bool = option("Print the files, and change nothing.", default=False, flag="--dry-run")


@request
class Install(Running, Installing):
    # `run --check` and `run --stop` mean nothing here. As class variables they are not options.
    check: ClassVar[bool] = False  # type: ignore[misc]
    stop: ClassVar[bool] = False  # type: ignore[misc]
    wait_for_plans: ClassVar[bool] = False  # type: ignore[misc]  # a service always does


class Row(TypedDict):
    name: str
    kind: str
    summary: str
    state: str
    path: str
    log: str
    text: str | None  # the file, in a dry run
    link: str | None  # the dashboard's
    spent_usd: float | None
    turn_count: int | None
    outcome: str | None


class Shown(TypedDict):
    services: list[Row]
    warnings: list[str]


class Services(Shown):
    changed: bool


@runs("service install")
def install(session: Session, request: Install) -> Services:
    """Keep a run and the dashboard alive, after logout and reboot. It takes the options of `run`.

    The run's limits count from now, across restarts. Installing again starts them afresh.
    """
    session.actor.require_operator("install a service")
    starting.require_shell(session)
    _check_options(request)
    wanted = []
    warnings: list[str] = []
    if request.only != "dashboard":
        service, warnings = _checked_run(session, request)
        wanted.append(service)
    if request.only != "run":
        session.context()  # there has to be a state to serve
        missing = "The dashboard needs starlette and uvicorn, which are not installed."
        hint = "Add them beside loopx, as in `pipx inject loopx-git starlette uvicorn`."
        if find_spec("starlette") and find_spec("uvicorn"):
            options = {"port": request.port, "allow_writes": request.allow_writes}
            wanted.append(_new(session, "dashboard", ["dashboard"], "the dashboard", options))
        elif request.only:
            raise Unavailable("missing_extra", missing, hint)
        else:
            warnings.append(f"{missing} {hint}")

    manager = managers.current()
    if request.preview:
        rows = [_row(manager, service, "absent", manager.text(service)) for service in wanted]
        return {"changed": False, "services": rows, "warnings": warnings}
    for service in wanted:
        managers.uninstall(manager, service)  # the earlier one books its last turn before this one counts
        service.installed_at = times.stamp(session.clock())
        try:
            managers.install(manager, service)
        except Unavailable as error:
            error.message += " Its file is written, and it is not running."
            error.hint += " `loopx service uninstall` removes the file."
            raise
    warnings += filter(None, [manager.outlast_logout(arrange=True), _ssh_agent_warning(session)])
    rows = [_row(manager, service, manager.state(service)) for service in wanted]
    return {"changed": True, "services": rows, "warnings": warnings}


def _check_options(request: Install) -> None:
    if request.port and request.port > 65535:
        raise UsageError("invalid_value", "--port: the highest is 65535.", "0 picks a free one.")
    unused = {
        "dashboard": fields(Running),
        "run": [each for each in fields(Installing) if each.name in ("port", "allow_writes")],
    }
    for field in unused.get(request.only or "", ()):
        if getattr(request, field.name) != field.default:
            message = f"{spelling(field)} is not for the {request.only}."
            raise UsageError("invalid_usage", message, "Drop it, or --only.")


def _checked_run(session: Session, request: Install) -> tuple[Service, list[str]]:
    """The run's service, and warnings. A run that could not start is refused while a person is here."""
    values = {field.name: getattr(request, field.name) for field in fields(Running)}
    options = Running(**values)
    goals = starting.goals_to_run(session, options)
    for goal in goals:
        readiness.require_limit(goal, options)
    warnings = session.child().run(run, replace(options, check=True))["warnings"]
    within = ", ".join(readiness.limits(goals[0], options))
    if options.all:
        return _new(session, "run", ["all"], f"a run of all goals ({within})", values), warnings
    goal_id = goals[0].goal_id
    service = _new(session, "run", ["run", goal_id], f"a run of {goal_id} ({within})", values)
    return replace(service, goal_id=goal_id), warnings


def _new(session: Session, kind: Kind, name: list[str], summary: str, options: dict[str, Any]) -> Service:
    repo = session.repo
    return Service(
        name=records.name_for(repo, *name),
        kind=kind,
        checkout=repo.root,
        git_folder=repo.common_dir,
        options=options,
        summary=summary,
        installed_at=times.stamp(session.clock()),
        environment=records.capture_environment(),
    )


def _ssh_agent_warning(session: Session) -> str | None:
    addresses = local.declared_addresses(session.repo)
    code = code_remote.declared(session.repo)
    if code:
        addresses += code.addresses
    uses_ssh = any(re.match(r"ssh://|[^/]+:(?!//)", address) for address in addresses)
    if uses_ssh and os.environ.get("SSH_AUTH_SOCK"):
        return "Your SSH agent may end with this login. The remote then needs a key that works without it."
    return None


def _row(manager: managers.Manager, service: Service, state: str, text: str | None = None) -> Row:
    return {
        "name": service.name,
        "kind": service.kind,
        "summary": service.summary,
        "state": state,
        "path": manager.path(service),
        "log": service.log,
        "text": text,
        "link": None,
        "spent_usd": None,
        "turn_count": None,
        "outcome": None,
    }


@renders("service install")
def render_installed(result: Result) -> Iterator[str]:
    for row in result["services"]:
        if row["text"]:
            yield paint(row["path"], "bold")
            yield from block(row["text"])
        else:
            yield f"Installed {paint(row['name'], 'cyan')}: {row['summary']}."
    if result["changed"]:
        yield "This shell's environment, keys included, is saved for them in a file that only you can read."
        yield paint("Next: loopx service status", "dim")


@runs("service status")
def status(session: Session, request: Nothing) -> Shown:
    """Show this clone's services: whether they run, what they have used, and the dashboard's link."""
    session.actor.require_operator("see the services, since the dashboard's link acts as the operator")
    manager = managers.current()
    rows = []
    for service in records.listed(session.repo):
        row = _row(manager, service, manager.state(service))
        row["outcome"] = service.outcome
        if records.is_orphan(service):
            row["outcome"] = "Its clone was moved or deleted. Remove it with `loopx service uninstall`."
        elif service.kind == "run":
            row["spent_usd"], row["turn_count"] = limits.used(session.repo, session.context(), service)
        elif row["state"] == "running":
            row["link"] = next(iter(re.findall(r"(?m)^http://\S+", read_text(service.log) or "")), None)
        rows.append(row)
    warnings = []
    if rows:
        warnings = list(filter(None, [manager.outlast_logout(arrange=False)]))
    return {"services": rows, "warnings": warnings}


@renders("service status")
def render_status(result: Result) -> Iterator[str]:
    if not result["services"]:
        yield "This clone has no service. See `loopx service install --help`."
    for row in result["services"]:
        yield f"{paint(row['name'], 'cyan')}  {paint(row['state'], STATE_COLOURS[row['state']])}"
        yield f"  It is {row['summary']}."
        if row["spent_usd"] is not None:
            yield f"  Used so far: ${row['spent_usd']:,.2f} in {count(row['turn_count'], 'turn')}."
        if row["outcome"]:
            yield f"  Last ending: {row['outcome']}"
        if row["link"]:
            yield f"  {row['link']}"
        yield paint(f"  Log: {row['log']}", "dim")


@request
class Uninstall:
    only: Only | None = option("Remove this one, and not both.", default=None)


@runs("service uninstall")
def uninstall(session: Session, request: Uninstall) -> Services:
    """Stop and remove this clone's services; with --goal-id, that goal's run. Turns keep their work."""
    session.actor.require_operator("remove a service")
    manager = managers.current()
    rows = []
    for service in records.listed(session.repo):
        if request.only in (None, service.kind) and session.call.goal_id in (None, service.goal_id):
            managers.uninstall(manager, service)
            rows.append(_row(manager, service, "absent"))
    return {"changed": bool(rows), "services": rows, "warnings": []}


@renders("service uninstall")
def render_uninstalled(result: Result) -> Iterator[str]:
    if not result["services"]:
        yield "This clone has no such service."
    for row in result["services"]:
        yield f"Removed {paint(row['name'], 'cyan')}: {row['summary']}."


@request
class Exec:
    record: FilePath = argument("The service's record.", label="FILE")


@runs("service exec")
def execute(session: Session, request: Exec) -> dict[str, Any]:
    """Be a service. This is what its unit starts; a person has no need of it."""
    service = records.load(request.record)
    records.restore_environment(service)
    _write_output_to_log(service)
    if not os.path.isdir(service.checkout):
        return {"outcome": "The clone was moved or deleted."}  # a success, so that it is not restarted
    os.chdir(service.checkout)
    session.actor.require_operator("start a service")
    if service.kind == "dashboard":
        argv = [sys.executable, "-P", "-m", "loopx", "serve"]
        if service.options["port"] is not None:
            argv.append(f"--port={service.options['port']}")
        if service.options["allow_writes"]:
            argv.append("--allow-writes")
        os.execv(argv[0], argv)
    return _keep_running(Session(Call(goal_id=service.goal_id), say=session.say), service)


def _write_output_to_log(service: Service) -> None:
    """Others may read the system's log, and the dashboard's first line is its link."""
    if os.path.exists(service.log):
        is_stale = service.kind == "dashboard" or os.path.getsize(service.log) > LONGEST_LOG_BYTES
        if is_stale:
            os.replace(service.log, f"{service.log}.old")
    descriptor = os.open(service.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(descriptor, stream.fileno())
    os.close(descriptor)


def _keep_running(session: Session, service: Service) -> dict[str, Any]:
    repo = session.repo
    try:
        options = limits.options_of(service)
        if (
            options.max_usd
            and options.turn_usd != 0
            and limits.has_crashed_turn(repo, session.context(), service)
        ):
            # With no money, a run only books those turns. Their cost has to be known before any other starts.
            session.child().run(run, replace(options, max_usd=0.0, until_idle=True))
        remaining = limits.remaining(repo, session.context(), service)
        summary = session.child().run(run, replace(remaining, wait_for_plans=True))
    except starting.Interrupted:
        raise
    except LoopxError as error:
        _report(session, service, f"The run is failing, and is restarted each minute. {error.message}")
        raise
    outcome = f"The run has stopped: {ENDINGS[summary['stopped_by']]}."
    _report(session, service, outcome)
    return {"outcome": outcome}


def _report(session: Session, service: Service, outcome: str) -> None:
    """Nobody watches a service, so a new ending goes to the notifications."""
    if outcome != service.outcome:
        service.record_outcome(outcome)
        courier.announce(session, service.goal_id, outcome)


@renders("service exec")
def render_executed(result: Result) -> Iterator[str]:
    yield result["outcome"]
