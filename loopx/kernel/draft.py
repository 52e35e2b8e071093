"""A change being decided: records added, updated and removed in memory, to become one commit."""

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
ID_LETTERS = "0123456789abcdefghjkmnpqrstvwxyz"


class Draft(Context):
    """A scope whose `state` shows the changes made so far.

    `seed` makes the ids, so deciding again after a lost race, or in another clone with the same
    idempotency key, gives the same ones. `roots` are the project's folders on this machine.
    """

    def __init__(
        self, context: Context, seed: str, roots: tuple[str, ...] = (), proposing: bool = False
    ) -> None:
        self.base = context.state
        self._overlay = Overlay(self.base.tree)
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
        self._ids = 0
        self._ticks = 0

    def new_id(self, prefix: str) -> str:
        """60 random bits: a million ids have less than one chance in a million of a collision."""
        self._ids += 1
        bits = int(digest(self._seed, self._ids), 16)
        return f"{prefix}-{''.join(ID_LETTERS[bits >> 5 * n & 31] for n in range(12))}"

    def tick(self) -> str:
        """Now, a microsecond later at each call, which keeps the order of things added together."""
        self._ticks += 1
        return times.stamp(self.now + timedelta(microseconds=self._ticks - 1))

    def say(self, subject: str, goal_id: str | None = None) -> None:
        """Set the commit's subject. The last word stands, so the outermost decision has it."""
        self.subject = subject
        self.about = goal_id or self.about

    def require_operator(self, act: str) -> None:
        """Anyone may propose an operator's act, since only an operator accepts a proposal."""
        if not self.proposing:
            self.actor.require_operator(act)

    def add(self, new: T) -> T:
        new = replace(new, **self._tidy(new, new.given()))
        self._place(new)
        return new

    def update(self, old: T, **values: Any) -> T:
        """Change some fields. With nothing new, it changes nothing, not even `updated_at`."""
        values = {name: new for name, new in self._tidy(old, values).items() if new != getattr(old, name)}
        if not values:
            return old
        if hasattr(old, "updated_at"):
            values.setdefault("updated_at", self.time)
        new = replace(old, **values, found_at=None)
        origin = self.origins.get(old.path) if old.path in self.changes else old
        self.remove(old)
        self._place(new)
        if origin:
            self.origins[new.path] = origin
        return new

    def remove(self, old: Record) -> None:
        self.origins.pop(old.path, None)
        self.files.pop(old.path, None)
        self._set(old.path, None)
        if object_at(self.base.tree, old.path) is None:
            del self.changes[old.path]

    def put_file(self, content: bytes, decoded: Record) -> None:
        """Store bytes as they are, over whatever is at the path. `decoded` is what they say."""
        self.origins.pop(decoded.path, None)
        self.files[decoded.path] = content
        self._set(decoded.path, decoded)

    def _place(self, new: Record) -> None:
        path = new.path
        if self.changes[path] if path in self.changes else object_at(self.base.tree, path):
            raise ConflictError("already_exists", f"{path} already exists.", "Run `loopx check`.")
        self._set(path, new)

    def _set(self, path: str, new: Record | None) -> None:
        self.changes[path] = new
        self._overlay.set(path, new)

    def _tidy(self, record: Record, values: dict[str, Any]) -> dict[str, Any]:
        """Nothing is stored that would not read back the same."""
        tidy = {}
        for name, value in values.items():
            if any(root in repr(value) for root in self.roots):
                prefix = "./" if record.policy(name).command else ""
                value = map_text(value, partial(relative, roots=self.roots, prefix=prefix))
            try:
                tidy[name] = conform(record.__dataclass_fields__[name].type, value)
            except ValueError as error:
                raise UsageError("invalid_value", f"{name}: {error}.", "Correct it and try again.") from None
        return tidy
