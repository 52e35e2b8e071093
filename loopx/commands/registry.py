"""`registry`: the projects that the inboxes cover. It is the one place that shows their folders."""

import os
from collections.abc import Iterator

from typing_extensions import TypedDict

from loopx import projects as registry
from loopx.errors import LoopxError, Refused
from loopx.git import Repo
from loopx.kernel.operation import Counted, Listing, argument, option, request, runs
from loopx.model.values import FilePath, Name
from loopx.session import Session
from loopx.store.store import Store
from loopx.text import Result, paint, renders, table


class Listed(TypedDict):
    name: str
    project_id: str
    folders: list[str]
    missing_folders: list[str]


class Projects(Counted):
    projects: list[Listed]


class Changed(TypedDict):
    changed: bool
    project: Listed


def _listed(clones: list[registry.Entry]) -> Listed:
    home = os.path.join(os.path.realpath(os.path.expanduser("~")), "")
    shown = {clone: clone.folder for clone in clones}
    for clone in clones:
        if clone.folder.startswith(home):
            shown[clone] = f"~/{clone.folder.removeprefix(home)}"
    return {
        "name": clones[0].name,
        "project_id": clones[0].project_id,
        "folders": list(shown.values()),
        "missing_folders": [folder for clone, folder in shown.items() if not os.path.isdir(clone.folder)],
    }


@runs("registry list")
def list_projects(session: Session, request: Listing) -> Projects:
    """List your projects, each with its clones on this machine."""
    listed = [_listed(clones) for clones in registry.projects().values()]
    return {"projects": list(request.cut(listed)), **request.counted(len(listed))}


@request
class Add:
    folder: FilePath | None = argument("A folder in the project; this one unless given.", default=None)
    name: Name | None = option("What the inboxes call it; its folder's name unless given.", default=None)


@runs("registry add")
def add(session: Session, request: Add) -> Changed:
    """List a project, rename it, or say where it has moved to."""
    if request.folder:
        store = Store(Repo.require(request.folder))
    else:
        store = session.store
    name, changed = registry.add(store.repo, store.current().project().project_id, request.name)
    return {"changed": changed, "project": _listed(registry.projects()[name])}


@request
class Remove:
    which: FilePath | None = argument(
        "A project's name, or one clone's folder; this one unless given.", default=None, label="NAME|FOLDER"
    )


@runs("registry remove")
def remove(session: Session, request: Remove) -> Changed:
    """Take a project off the list. Its repository and state stay as they are."""
    dropped = registry.remove(request.which or session.call.project or ".")
    if dropped:
        return {"changed": True, "project": _listed(dropped)}
    raise Refused("project_not_found", "That project is not listed.", "See `loopx registry list`.")


def enrol(session: Session) -> list[str]:
    """List a project that is being set up. A failure is returned as a warning, so that the setup goes on."""
    try:
        registry.add(session.repo, session.store.current().project().project_id)
    except LoopxError as error:
        cause = error.message.rstrip(".")
    except OSError as error:
        cause = str(error.strerror)
    else:
        return []
    return [f"The inboxes will not show this project ({cause}). Fix that, then run `loopx registry add`."]


def _project_rows(project: Result) -> Iterator[tuple[str, str]]:
    name = paint(project["name"], "bold")
    for folder in project["folders"]:
        if folder in project["missing_folders"]:
            folder += paint("  (missing)", "red")
        yield name, folder
        name = ""  # only the first row names the project


@renders("registry list")
def render_list(result: Result) -> Iterator[str]:
    yield from table(row for project in result["projects"] for row in _project_rows(project))
    if not result["projects"]:
        yield "No project is listed. Run `loopx init` or `loopx registry add` in each of yours."


@renders("registry add")
def render_add(result: Result) -> Iterator[str]:
    yield from table(_project_rows(result["project"]))


@renders("registry remove")
def render_remove(result: Result) -> Iterator[str]:
    yield f"No longer listed: {result['project']['name']} at {', '.join(result['project']['folders'])}."
