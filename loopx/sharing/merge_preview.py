"""What merging one revision into another would give, worked out in memory."""

from functools import cached_property

from loopx.kernel.changes import Change, change, record_key
from loopx.kernel.state import State
from loopx.kernel.tree import Overlay
from loopx.model import layout
from loopx.model.record import Document, Record
from loopx.sharing import merge
from loopx.store.commits import Identity
from loopx.store.snapshot import Snapshot

# For the stand-in ancestor of a criss-cross merge, which no ref ever has. CI has no git identity.
NOBODY = Identity("loopx", "loopx <loopx>", "loopx <loopx>", sign=False)


class MergePreview:
    """`head` merged into `base`. The new conflicts are in `conflicts`, and not among the `files`."""

    def __init__(self, base: Snapshot, head: str, fork: Snapshot | None = None) -> None:
        self.base, self.head = base, head
        self.fork = fork or merge.common_base(base.store, head, str(base.revision), NOBODY)
        merged = merge.merge(self.fork, base.store.snapshot(head, keep=False), base)
        self.conflicts = merged.conflicts
        apart = {each.path for each in self.conflicts}
        self.files = {
            path: file and file.content
            for path, file in merged.files.items()
            if path not in apart and (file and file.content) != base.content(path)
        }

    @cached_property
    def records(self) -> dict[str, Record | None]:
        """The files as the base's boundary policy shows them."""
        return {path: None if data is None else self._decode(path, data) for path, data in self.files.items()}

    @cached_property
    def state(self) -> State:
        overlay = Overlay(self.base)
        for path, record in self.records.items():
            overlay.set(path, record)
        return State(overlay, stored=self.base)

    @cached_property
    def changes(self) -> list[Change]:
        """By record. A file that holds no record is shown as a document."""
        groups: dict[str, list[str]] = {}
        for path in sorted(self.files):
            groups.setdefault(record_key(path), []).append(path)
        found = (change(self.base, self.state.tree, paths) for paths in groups.values())
        return [each if layout.kind_of(each.path) else self._plain(each) for each in found]

    @property
    def adds_nothing(self) -> bool:
        """Whether the base already says all that the head does, if perhaps with another time on it."""
        return not self.conflicts and all(map(_only_touched, self.changes))

    def _plain(self, found: Change) -> Change:
        content = self.base.content(found.path)
        return found._replace(before=None if content is None else self._decode(found.path, content))

    def _decode(self, path: str, content: bytes) -> Record:
        if layout.kind_of(path):
            return self.base.decode(path, content)
        return Document(location=path, text=self.base.redactor.redact(content.decode(errors="replace")))


def _only_touched(found: Change) -> bool:
    times = {getattr(each, "updated_at", None) for each in (found.before, found.after)}
    return type(found.before) is type(found.after) and len(times) > 1 and not found.fields()
