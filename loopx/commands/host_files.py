"""`slash-commands` and `workflow-skills`: install, show and remove a host's files."""

import os
from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx.errors import UsageError
from loopx.hosts import files, installer, surfaces
from loopx.hosts.files import Files
from loopx.hosts.installer import Action, FileStatus
from loopx.hosts.surfaces import HOSTS, Installable
from loopx.kernel.operation import option, request, runs
from loopx.model.values import FilePath
from loopx.session import Session
from loopx.text import Result, paint, renders, table

COLOURS = {"created": "green", "updated": "green", "removed": "red", "current": "dim", "absent": "dim"}


@request
class Install:
    install: bool = option("Add the files, or bring them up to date.", default=False)
    uninstall: bool = option("Take them out again.", default=False)
    surface: Installable | None = option("The host.", default=None)
    force: bool = option("Also replace or remove LoopX's files that you have edited.", default=False)
    preview: bool = option("Say what would happen, and write nothing.", default=False, flag="--dry-run")


@request
class InstallAdapter(Install):
    pi_project: FilePath | None = option("For Pi, the folder that it starts in.", default=None)


class Installed(TypedDict):
    changed: bool | None  # None when it only looked
    dry_run: bool
    files: list[FileStatus]
    next_step: str | None
    warnings: list[str]


@runs("slash-commands")
def slash_commands(session: Session, request: InstallAdapter) -> Installed:
    """Install /loopx and its loop in a host, or remove it. With neither, show what is installed."""
    surface = request.surface
    if request.pi_project:
        surface = surface or "pi"
        if surface != "pi" or not os.path.isdir(request.pi_project):
            raise UsageError(
                "invalid_usage", "--pi-project takes a folder, for Pi alone.", "Check the options."
            )
    root = request.pi_project or session.repo.root
    if surface is None:
        if request.install:
            raise UsageError("invalid_usage", "Which host?", f"Add --surface {'|'.join(HOSTS)}.")
        present: Files = {}
        for adapter in installer.installed(root).values():
            present.update(adapter)
        return _apply(session, root, present, request)
    result = _apply(session, root, files.adapter(surface), request)
    if request.install:
        result["next_step"] = HOSTS[surface].next_step
        result["warnings"] += installer.missing_requirements(surface)
        if not request.preview:
            surfaces.scratch(root)
    return result


@runs("workflow-skills")
def workflow_skills(session: Session, request: Install) -> Installed:
    """Install the skills that teach an agent to plan and take turns, for one host or for all."""
    if request.surface:
        wanted = files.skills(request.surface)
    else:
        wanted = files.skills(*HOSTS)
    return _apply(session, session.repo.root, wanted, request)


def _apply(session: Session, root: str, wanted: Files, request: Install) -> Installed:
    if request.install and request.uninstall:
        raise UsageError("invalid_usage", "--install and --uninstall contradict each other.", "Drop one.")
    action: Action = "show"
    if request.install:
        action = "install"
    elif request.uninstall:
        action = "uninstall"
    plan = installer.Plan(session.repo, root, wanted, action, request.force)
    if not request.preview:
        plan.write()
    changed = None
    if action != "show":
        changed = bool(plan.contents) and not request.preview
    return Installed(
        changed=changed, dry_run=request.preview, files=plan.statuses, next_step=None, warnings=plan.warnings
    )


@renders("slash-commands", "workflow-skills")
def render_installed(result: Result) -> Iterator[str]:
    rows = result["files"]
    yield from table(
        (paint(row["status"], COLOURS.get(row["status"], "yellow")), row["path"]) for row in rows
    )
    if not rows:
        yield "No adapter is installed. Add one: loopx slash-commands --install --surface HOST"
    if result["next_step"] and not result["dry_run"]:
        yield f"\n{result['next_step']}"
