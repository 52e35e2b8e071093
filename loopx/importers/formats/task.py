"""What every format's reader produces."""

from dataclasses import dataclass, field

from loopx.importers import files
from loopx.importers.untyped import Data, as_list
from loopx.model.values import clip


@dataclass(eq=False)
class Task:
    """One todo to be. Tasks refer to each other directly, because most have no id yet."""

    line: int
    values: Data = field(default_factory=dict)  # the fields of `Todo` that were given
    kept: dict[str, str] = field(default_factory=dict)  # what a todo has no field for
    parent: "Task | None" = None
    after: "list[Task]" = field(default_factory=list)  # the tasks that must be done first
    blocks: list[str] = field(default_factory=list)  # references to the tasks that wait for it
    other_names: list[str] = field(default_factory=list)  # what references may call it, besides id and title
    exported: bool = False  # a line of `loopx export`
    from_tracker: bool = False  # other people may be working on it, and its relatives may not be in the file

    def add(self, name: str, *items: object) -> None:
        """Append to a field that is a list."""
        self.values[name] = [*as_list(self.values.get(name)), *items]

    @property
    def holds_later_work(self) -> bool:
        """Whether the tasks after it should wait. A cancelled or optional one would hold them for ever."""
        return self.values.get("status", "open") in ("open", "blocked") and not self.values.get("optional")


@dataclass
class TaskFile:
    tasks: list[Task] = field(default_factory=list)
    notices: dict[str, dict[str, None]] = field(default_factory=dict)  # the names to warn of, by reason

    def add(self, task: Task) -> None:
        if len(self.tasks) >= files.MAX_RECORDS:
            raise files.too_many()
        self.tasks.append(task)

    def warn(self, reason: str, name: object) -> None:
        self.notices.setdefault(reason, {})[clip(str(name), 60)] = None

    def warnings(self, path: str) -> list[str]:
        return [
            f"{files.place(path)}: {reason}: {clip(', '.join(names), 2000)}."
            for reason, names in self.notices.items()
        ]
