"""The commit that brings a state of an earlier format up to the current one."""

from loopx.git.commits import Identity
from loopx.kernel.tree import record_at
from loopx.model import layout
from loopx.model.project import FORMAT, Project
from loopx.store import commits, transact
from loopx.store.commits import File
from loopx.store.snapshot import Snapshot


def is_due(snapshot: Snapshot) -> bool:
    """Whether the state is of an earlier format. One with no readable `loopx.yaml` is left as it is."""
    project = record_at(snapshot, layout.PROJECT_FILE)
    return isinstance(project, Project) and project.format < FORMAT


def files(snapshot: Snapshot) -> dict[str, File | None]:
    """What the upgrade changes."""
    if not is_due(snapshot):
        return {}
    from loopx.kernel.upgrade import drafted

    return transact.files(snapshot, drafted(snapshot))


def upgraded(snapshot: Snapshot, who: Identity) -> Snapshot:
    """The state in the current format: the snapshot itself, or a new commit on it that no ref has yet."""
    if not is_due(snapshot):
        return snapshot
    trailers = {"Operation": "upgrade", "Actor": snapshot.redactor.redact(who.name)}
    message = commits.message(f"Upgrade the state to format {FORMAT}", trailers)
    return snapshot.store.snapshot(commits.write(snapshot, files(snapshot), message, who))
