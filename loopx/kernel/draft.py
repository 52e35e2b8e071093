"""A write in the making: records that are added, updated and removed in memory, then become one commit."""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from loopx.errors import ConflictError, LoopxError, UsageError
from loopx.kernel.context import Context
from loopx.kernel.state import State
from loopx.kernel.tree import Overlay, object_at
from loopx.model import times
from loopx.model.record import Record, digest
from loopx.model.values import conform, map_text, relative

T = TypeVar("T", bound=Record)
ID_LETTERS = "0123456789abcdefghjkmnpqrstvwxyz"  # Crockford's base 32
ID_LENGTH = 12


class Draft(Context):
    """A context that can be changed. Its `state` shows the changes so far, and `base` is without them.

    New ids are derived from `seed`, so a retry after a lost race gives the same ids, and so does another
    clone with the same idempotency key. `roots` are the project's folders on this machine: paths under
    them are stored as relative paths.
    """

    def __init__(
        self, context: Context, seed: str, roots: tuple[str, ...] = (), proposing: bool = False
    ) -> None:
        self.base = context.state
        self._overlay = Overlay(self.base.view)
        state = State(self._overlay, stored=self.base.tree, fault=self.base.fault)
        super().__init__(state, context.actor, context.now, context.goal_id, context.grace, context.has_work)
        self.roots = roots
        self.proposing = proposing
        self.changes: dict[str, Record | None] = {}  # by path; None removes the file
        self.origins: dict[str, Record] = {}  # by new path, the stored record that a change rewrites
        self.files: dict[str, bytes] = {}  # by path, exact bytes to store instead of encoding
        self.authored: set[str] = set()  # commands that the actor typed, as opposed to copied
        self.subject = ""
        self.about: str | None = None  # the goal, for the commit's trailer
        self.refusal: LoopxError | None = None  # raised once the changes are committed
        self._seed = seed
        self._id_count = 0
        self._tick_count = 0

    def new_id(self, prefix: str) -> str:
        """A new id with 60 random bits. A million ids collide with a chance of under one in a million."""
        self._id_count += 1
        bits = int(digest(self._seed, self._id_count), 16)
        letters = ""
        for _ in range(ID_LENGTH):
            bits, index = divmod(bits, len(ID_LETTERS))
            letters += ID_LETTERS[index]
        return f"{prefix}-{letters}"

    def tick(self) -> str:
        """The current time, a microsecond later at each call, so that records added together keep order."""
        self._tick_count += 1
        return times.stamp(self.now + timedelta(microseconds=self._tick_count - 1))

    def say(self, subject: str, goal_id: str | None = None) -> None:
        """Set the commit's subject and goal. The last call wins, so a rule can replace those it builds on."""
        self.subject = subject
        self.about = goal_id or self.about

    def require_operator(self, act: str) -> None:
        """Refuse anyone but the operator, except in a proposal, which only an operator can accept."""
        if not self.proposing:
            self.actor.require_operator(act)

    def add(self, new: T) -> T:
        """Add a record, and return it as it will be stored."""
        new = replace(new, **self._tidy(new, new.given()))
        self._place(new)
        return new

    def update(self, old: T, **values: Any) -> T:
        """Change some fields and return the new record. If all are the same, not even `updated_at` moves."""
        values = {name: new for name, new in self._tidy(old, values).items() if new != getattr(old, name)}
        if not values:
            return old
        if hasattr(old, "updated_at"):
            values.setdefault("updated_at", self.time)
        new = replace(old, **values, found_at=None)
        origin: Record | None = old
        if old.path in self.changes:
            origin = self.origins.get(old.path)
        self.remove(old)
        self._place(new)
        if origin:
            self.origins[new.path] = origin
        return new

    def remove(self, old: Record) -> None:
        """Remove a record. One that this draft added leaves no change behind."""
        self.origins.pop(old.path, None)
        self.files.pop(old.path, None)
        self._set(old.path, None)
        if object_at(self.base.tree, old.path) is None:
            del self.changes[old.path]

    def put_file(self, content: bytes, decoded: Record) -> None:
        """Store exact bytes, replacing any file at the path. `decoded` is the record that they hold."""
        self.origins.pop(decoded.path, None)
        self.files[decoded.path] = content
        self._set(decoded.path, decoded)

    def _place(self, new: Record) -> None:
        """Put a record at its path, which must be free."""
        path = new.path
        if path in self.changes:
            taken = self.changes[path] is not None
        else:
            taken = bool(object_at(self.base.tree, path))
        if taken:
            raise ConflictError("already_exists", f"{path} already exists.", "Run `loopx check`.")
        self._set(path, new)

    def _set(self, path: str, new: Record | None) -> None:
        self.changes[path] = new
        self._overlay.set(path, new)

    def _tidy(self, record: Record, values: dict[str, Any]) -> dict[str, Any]:
        """Validate and normalise field values, so that the stored file reads back as the same record."""
        tidy = {}
        for name, value in values.items():
            if any(root in repr(value) for root in self.roots):
                prefix = ""
                if record.policy(name).command:
                    prefix = "./"  # or a shell would look for the program on PATH
                value = map_text(value, partial(relative, roots=self.roots, prefix=prefix))
            try:
                tidy[name] = conform(record.__dataclass_fields__[name].type, value)
            except ValueError as error:
                raise UsageError("invalid_value", f"{name}: {error}.", "Correct it and try again.") from None
        return tidy
