"""The link in a notice. It never holds a token."""

import os

from loopx import local, projects
from loopx.attention import links
from loopx.attention.needs import Need
from loopx.git import Repo, read_text
from loopx.kernel import followed
from loopx.model.gate import Gate
from loopx.session import Session

USUAL_PORT = 8765


def remember_port(repo: Repo, port: int) -> None:
    """Note where this clone's dashboard is served, so that a run's notices lead there too."""
    local.write(local.clone_path(repo, "notify", "dashboard-port"), str(port))


def dashboard(session: Session, path: str = "/") -> str:
    port = read_text(local.clone_path(session.repo, "notify", "dashboard-port")) or USUAL_PORT
    return f"http://127.0.0.1:{port}{path}"


def project_name(session: Session) -> str:
    """As the dashboard shows it."""
    folder = session.repo.main_checkout
    listed = (entry for clones in projects.projects().values() for entry in clones)
    name = next((entry.name for entry in listed if entry.folder == folder), os.path.basename(folder))
    return session.redactor.redact(name)


def on_forge(session: Session, need: Need, gate: Gate | None) -> str | None:
    """The pull request or issue of the todo that it is about, which a phone can open."""
    todo_ids: tuple[str, ...] = (need.about,)
    if gate:
        todo_ids = gate.blocks
    state = session.context().state
    for todo_id in todo_ids:
        if need.goal_id and todo_id.startswith("todo-"):
            url = followed.url_of(state, need.goal_id, todo_id)
            if url and not session.redactor.findings(url.encode()):
                return url
    return None


def in_dashboard(session: Session, need: Need) -> str:
    return dashboard(session, links.path_of(need, project_name(session)))
