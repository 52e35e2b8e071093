"""Typed reading of one revision of the state."""

from collections.abc import Iterator
from dataclasses import replace
from shlex import quote
from typing import TYPE_CHECKING, TypeVar

from loopx.errors import Refused
from loopx.kernel.folder_stats import FolderStats, commits, folder_stats, statuses
from loopx.kernel.tree import Tree, folders, record_at, walk
from loopx.model.gate import Gate, gate_path
from loopx.model.goal import Goal
from loopx.model.layout import kind_of, stem
from loopx.model.project import Project
from loopx.model.record import Document, Record, Unreadable, digest, shard
from loopx.model.run import Run
from loopx.model.todo import CLOSED, Lease, Todo, todo_path

if TYPE_CHECKING:
    from loopx.model.conflict import Conflict

T = TypeVar("T", bound=Record)


def unreadable(found: Unreadable) -> Refused:
    return Refused(
        "unreadable_record",
        f"Cannot read {found}.",
        f"Repair it with `loopx edit {quote(found.location)}`, or with git on the branch loopx/state.",
    )


class State:
    """Lists leave out what is unreadable, which the census names. Asking for it by id is refused.

    `fault` says what is wrong with the branch as a whole, if anything is.
    """

    def __init__(self, tree: Tree, *, stored: Tree | None = None, fault: str | None = None) -> None:
        self.tree = tree
        self.fault = fault
        # Only a person leaves strays, so they are found in the stored tree, whose census is cached.
        self._stored = stored or tree

    @property
    def revision(self) -> str | None:
        return self.tree.revision

    def get(self, path: str, kind: type[T]) -> T | None:
        found = record_at(self.tree, path)
        if isinstance(found, Unreadable):
            raise unreadable(found)
        return found if isinstance(found, kind) else None

    def project(self) -> Project:
        if project := self.get("loopx.yaml", Project):
            return project
        raise Refused(
            "not_loopx_state",
            "The branch loopx/state has no loopx.yaml.",
            "Restore that file with `git revert`, or rename the branch if it is not loopx's.",
        )

    def goal_ids(self) -> list[str]:
        """Every goal's id, readable or not."""
        return sorted(self.tree.listing("goals")[1])

    def goal(self, goal_id: str) -> Goal | None:
        return self.get(f"goals/{goal_id}/goal.yaml", Goal)

    def goals(self) -> list[Goal]:
        found = (record_at(self.tree, f"goals/{goal_id}/goal.yaml") for goal_id in self.goal_ids())
        return [goal for goal in found if isinstance(goal, Goal)]

    def document(self, goal_id: str) -> Document | None:
        """The goal's `STATE.md`."""
        found = record_at(self.tree, f"goals/{goal_id}/STATE.md")
        return found if isinstance(found, Document) else None

    def folder_stats(self, goal_id: str) -> FolderStats:
        return self.tree.memo(f"goals/{goal_id}", folder_stats)

    def digest(self, goal: Goal) -> str:
        """Changes when the goal or its work really does: not for a claim, lease, spend or run."""
        document = self.document(goal.goal_id)
        defined = goal.objective, goal.guards, goal.write_scopes, goal.authority, document and document.text
        return digest(defined, self.folder_stats(goal.goal_id)["meaning"])

    def todo(self, goal_id: str, todo_id: str) -> Todo | None:
        """One todo, open or closed, by its exact id."""
        return self._find(Todo, goal_id, todo_id, *(todo_path(goal_id, todo_id, c) for c in (False, True)))

    def todos(self, goal_id: str) -> list[Todo]:
        """The todos that are not closed, in no order."""
        found = [
            todo for todo in walk(self.tree, f"goals/{goal_id}/todos", Todo) if todo.status not in CLOSED
        ]
        return found + [todo for todo in self._strays(Todo, goal_id, "archive") if not todo.closed]

    def closed_todos(self, goal_id: str) -> Iterator[Todo]:
        yield from (todo for todo in walk(self.tree, f"goals/{goal_id}/archive", Todo) if todo.closed)
        yield from (todo for todo in self._strays(Todo, goal_id, "todos") if todo.closed)

    def status_of(self, goal_id: str, todo_id: str) -> str | None:
        """A todo's status, without loading closed ones. None if it is missing or unreadable."""
        part = shard(todo_id)
        found = self.tree.records(f"goals/{goal_id}/todos/{part}").get(f"{todo_id}.yaml")
        if found is not None:
            return found.status if isinstance(found, Todo) else None
        if status := self.tree.memo(f"goals/{goal_id}/archive/{part}", statuses).get(todo_id):
            return status
        return next((each.status for each in self._strays(Todo, goal_id) if each.todo_id == todo_id), None)

    def outcome(self, goal_id: str, todo_id: str) -> tuple[str, str | None]:
        """The id and status of a todo, or of whatever replaced it."""
        seen = set()
        while (status := self.status_of(goal_id, todo_id)) == "cancelled" and todo_id not in seen:
            seen.add(todo_id)
            old = self.todo(goal_id, todo_id)
            todo_id = (old and old.superseded_by) or todo_id
        return todo_id, status

    def commit_of(self, goal_id: str, todo_id: str) -> str | None:
        """The commit that holds a closed todo's work, if a turn landed it."""
        return self.tree.memo(f"goals/{goal_id}/archive/{shard(todo_id)}", commits).get(todo_id)

    def gate(self, goal_id: str, gate_id: str) -> Gate | None:
        """One gate as it is stored, by its exact id."""
        return self._find(Gate, goal_id, gate_id, *(gate_path(goal_id, gate_id, c) for c in (False, True)))

    def gates(self, goal_id: str) -> list[Gate]:
        """The gates that hold work, oldest first.

        A gate on a superseded todo holds its replacement. An approved gate whose work was reworded since
        is open again, for that work alone. Both are derived, so they also follow a merge or an edit made
        with plain git.
        """
        stored = [*walk(self.tree, f"goals/{goal_id}/gates", Gate), *self._strays(Gate, goal_id, "archive")]
        holding = {gate.gate_id: self._following(gate) for gate in stored if gate.holding}
        for gate_id, todo_id in self.folder_stats(goal_id)["reworded"]:
            gate = holding.get(gate_id) or self._asked_again(goal_id, gate_id)
            holding[gate_id] = replace(gate, blocks=tuple(dict.fromkeys((*gate.blocks, todo_id))))
        return sorted(holding.values(), key=lambda gate: (gate.created_at or "~", gate.gate_id))

    def _following(self, gate: Gate) -> Gate:
        blocks = tuple(dict.fromkeys(self.outcome(gate.goal_id, each)[0] for each in gate.blocks))
        return gate if blocks == gate.blocks else replace(gate, blocks=blocks)

    def _asked_again(self, goal_id: str, gate_id: str) -> Gate:
        old = record_at(self.tree, gate_path(goal_id, gate_id, True))
        old = old if isinstance(old, Gate) else Gate(goal_id=goal_id, gate_id=gate_id, question="Go ahead?")
        return Gate(
            goal_id=goal_id,
            gate_id=gate_id,
            question=old.question,
            options=old.options,
            asked_by=old.asked_by,
            asked_at_revision=old.asked_at_revision,
            created_at=old.created_at,
            reason="The work was reworded after it was approved.",
        )

    def all_gates(self, goal_id: str) -> list[Gate]:
        stored = (gate for top in ("archive/gates", "gates") for gate in self._below(Gate, goal_id, top))
        return list({gate.gate_id: gate for gate in (*stored, *self.gates(goal_id))}.values())

    def leases(self, goal_id: str) -> dict[str, Lease]:
        """By todo id, the expired and the released too."""
        return {lease.todo_id: lease for lease in self._below(Lease, goal_id, "leases")}

    def runs(self, goal_id: str) -> Iterator[Run]:
        """Newest first, read only as far as the caller goes."""
        for folder in folders(self.tree, f"goals/{goal_id}/runs"):
            day = [run for run in self.tree.records(folder).values() if isinstance(run, Run)]
            yield from sorted(day, key=lambda run: (run.created_at, run.run_id), reverse=True)

    def latest_run(self, goal_id: str) -> Run | None:
        """The run that status goes by. A reward judges a run and is not one itself."""
        return next((run for run in self.runs(goal_id) if not run.reward), None)

    def observed(self, goal_id: str, subject: str) -> bool:
        records = self.tree.records(f"goals/{goal_id}/observations").values()
        return any(getattr(found, "subject", None) == subject for found in records)

    def conflicts(self) -> list["Conflict"]:
        if not self.tree.records("conflicts"):
            return []
        from loopx.model.conflict import Conflict

        return list(walk(self.tree, "conflicts", Conflict))

    def _below(self, kind: type[T], goal_id: str, top: str) -> Iterator[T]:
        return walk(self.tree, f"goals/{goal_id}/{top}", kind)

    def strays(self, goal_id: str) -> list[tuple[str, str]]:
        """The id and path of each record that a person left outside its usual folder."""
        return self._stored.memo(f"goals/{goal_id}", folder_stats)["strays"]

    def _strays(self, kind: type[T], goal_id: str, top: str = "") -> list[T]:
        paths = (path for _, path in self.strays(goal_id) if path.startswith(f"goals/{goal_id}/{top}"))
        return [found for path in paths if isinstance(found := record_at(self.tree, path), kind)]

    def _find(self, kind: type[T], goal_id: str, record_id: str, *homes: str) -> T | None:
        for path in homes:
            if found := self.get(path, kind):
                return found
        broken = self._stored.memo(f"goals/{goal_id}", folder_stats)["unreadable"]
        astray = [(stem(path), path) for path, _, _ in broken if kind_of(path) is kind]
        paths = (path for stray_id, path in (*self.strays(goal_id), *astray) if stray_id == record_id)
        return next(filter(None, (self.get(path, kind) for path in paths)), None)
