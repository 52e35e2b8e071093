"""`registry`: the projects that the inboxes cover. It is the one place that shows their folders."""

import os

from typing_extensions import TypedDict

from loopx import projects as registry
from loopx.errors import LoopxError, Refused
from loopx.git import Repo
from loopx.kernel.operation import Counted, Listing, argument, option, request, runs
from loopx.model.values import FilePath, Name
from loopx.session import Session
from loopx.store.store import Store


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
    shown = {c: f"~/{c.folder.removeprefix(home)}" if c.folder.startswith(home) else c.folder for c in clones}
    return {
        "name": clones[0].name,
        "project_id": clones[0].project_id,
        "folders": list(shown.values()),
        "missing_folders": [folder for clone, folder in shown.items() if not os.path.isdir(clone.folder)],
    }


@runs("registry list")
def list_projects(session: Session, request: Listing) -> Projects:
    """List your projects, each with its clones on this machine."""
    found = [_listed(clones) for clones in registry.projects().values()]
    return {"projects": list(request.cut(found)), **request.counted(len(found))}


@request
class Add:
    folder: FilePath | None = argument("A folder in the project; this one unless given.", default=None)
    name: Name | None = option("What the inboxes call it; its folder's name unless given.", default=None)


@runs("registry add")
def add(session: Session, request: Add) -> Changed:
    """List a project, rename it, or say where it has moved to."""
    store = Store(Repo.require(request.folder)) if request.folder else session.store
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
    if dropped := registry.remove(request.which or session.call.project or "."):
        return {"changed": True, "project": _listed(dropped)}
    raise Refused("project_not_found", "That project is not listed.", "See `loopx registry list`.")


def enrol(session: Session) -> list[str]:
    """For a command that sets a project up, which must not fail over the list. Returns warnings."""
    try:
        registry.add(session.repo, session.store.current().project().project_id)
    except (LoopxError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error.message.rstrip(".")
        return [f"The inboxes will not show this project ({cause}). Fix that, then run `loopx registry add`."]
    return []
