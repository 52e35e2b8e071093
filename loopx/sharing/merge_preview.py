"""What merging one revision into another would give, worked out in memory."""

from functools import cached_property

from loopx.git.commits import NOBODY
from loopx.kernel.changes import Change, change, group_by_record
from loopx.kernel.state import State
from loopx.kernel.tree import Overlay
from loopx.model import layout
from loopx.model.record import Document, Record
from loopx.sharing import merge
from loopx.store.snapshot import Snapshot

# The author of the temporary ancestor of a criss-cross merge. A CI job may have no git identity.


class MergePreview:
    """The revision `head` merged into `base`. `fork` is the revision that both started from.

    `files` has the new content of each path that would change, or None where it would be removed.
    The records of new conflicts are in `conflicts`, and not among the files.
    """

    def __init__(self, base: Snapshot, head: str, fork: Snapshot | None = None) -> None:
        self.base = base
        self.head = head
        self.fork = fork or merge.common_base(base.store, head, str(base.revision), NOBODY)
        merged = merge.merge(self.fork, base.store.snapshot(head, keep=False), base)
        self.conflicts = merged.conflicts
        self.files = {
            path: content for path, content in merged.contents().items() if content != base.content(path)
        }

    @property
    def touched_paths(self) -> list[str]:
        """The paths that would change, and those that are in conflict."""
        return [*self.files, *(conflict.location for conflict in self.conflicts)]

    @cached_property
    def records(self) -> dict[str, Record | None]:
        """The files as records, redacted by the base's boundary policy."""
        return {path: self._decode(path, content) for path, content in self.files.items()}

    @cached_property
    def state(self) -> State:
        overlay = Overlay(self.base)
        for path, record in self.records.items():
            overlay.set(path, record)
        return State(overlay, stored=self.base)

    @cached_property
    def changes(self) -> list[Change]:
        """One change for each record. A file that holds no record is shown as a document."""
        changes = []
        for paths in group_by_record(sorted(self.files)):
            step = change(self.base, self.state.tree, paths)
            if not layout.kind_of(step.path):
                step = step._replace(before=self._decode(step.path, self.base.content(step.path)))
            changes.append(step)
        return changes

    @property
    def adds_nothing(self) -> bool:
        """Whether the base already has every change of the head, apart from `updated_at`."""
        return not self.conflicts and all(map(_changes_only_the_time, self.changes))

    def _decode(self, path: str, content: bytes | None) -> Record | None:
        if content is None:
            return None
        if layout.kind_of(path):
            return self.base.decode(path, content)
        return Document(location=path, text=self.base.redactor.redact(content.decode(errors="replace")))


def _changes_only_the_time(step: Change) -> bool:
    if type(step.before) is not type(step.after) or step.fields():
        return False
    return getattr(step.before, "updated_at", None) != getattr(step.after, "updated_at", None)
