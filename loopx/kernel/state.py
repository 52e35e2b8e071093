"""Reading the records of one revision of the state."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from shlex import quote
from typing import TYPE_CHECKING, TypeVar

from loopx.errors import Refused
from loopx.kernel.folder_stats import FolderStats, commits, folder_stats, statuses
from loopx.kernel.tree import Tree, folders, record_at, records_in, subfolders_of, walk
from loopx.model import layout
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.project import Project
from loopx.model.record import Document, Record, Unreadable, digest
from loopx.model.run import Run
from loopx.model.todo import CLOSED, Lease, Todo

if TYPE_CHECKING:
    from loopx.model.conflict import Conflict
    from loopx.model.message import Message
    from loopx.model.reservation import Reservation
    from loopx.model.submission import Submission

T = TypeVar("T", bound=Record)


def unreadable(file: Unreadable) -> Refused:
    """The error for a command that needs a file which cannot be read."""
    return Refused(
        "unreadable_record",
        f"Cannot read {file}.",
        f"Repair it with `loopx edit {quote(file.location)}`, or with git on the branch loopx/state.",
    )


class State:
    """Finds records in a tree, including *misplaced* ones, which a person left outside their usual folder.

    Lists leave out unreadable files, which `folder_stats` names. Asking for one by id is refused.
    `fault` says what is wrong with the branch as a whole, if anything is.
    """

    def __init__(self, tree: Tree, *, stored: Tree | None = None, fault: str | None = None) -> None:
        self.tree = tree
        # Where records are read from. It differs from `tree` only until an old format is upgraded.
        self.view = tree
        self.fault = fault
        # A draft never misplaces a record, so those are looked up in the stored tree, whose stats are cached.
        self._stored = stored or tree

    @property
    def revision(self) -> str | None:
        return self.tree.revision

    def get(self, path: str, kind: type[T]) -> T | None:
        """The record at a path, if it is of this kind."""
        record = record_at(self.view, path)
        if isinstance(record, Unreadable):
            raise unreadable(record)
        if isinstance(record, kind):
            return record
        return None

    def _readable(self, path: str, kind: type[T]) -> T | None:
        """Like `get`, but an unreadable file counts as missing."""
        record = record_at(self.view, path)
        if isinstance(record, kind):
            return record
        return None

    # The project and its goals

    def project(self) -> Project:
        project = self.get(layout.PROJECT_FILE, Project)
        if project is None:
            raise Refused(
                "not_loopx_state",
                f"The branch loopx/state has no {layout.PROJECT_FILE}.",
                "Restore that file with `git revert`, or rename the branch if it is not loopx's.",
            )
        return project

    def goal_ids(self) -> list[str]:
        """Every goal's id, readable or not."""
        return sorted(subfolders_of(self.view, layout.GOALS))

    def goal(self, goal_id: str) -> Goal | None:
        return self.get(layout.goal_path(goal_id), Goal)

    def goals(self) -> list[Goal]:
        """Every readable goal, in order of id."""
        goals = (self._readable(layout.goal_path(goal_id), Goal) for goal_id in self.goal_ids())
        return [goal for goal in goals if goal]

    def document(self, goal_id: str) -> Document | None:
        """The goal's `STATE.md`."""
        return self._readable(layout.state_document_path(goal_id), Document)

    def folder_stats(self, goal_id: str) -> FolderStats:
        return self.view.memo(layout.goal_folder(goal_id), folder_stats)

    def digest(self, goal: Goal) -> str:
        """A hash of what the goal and its todos ask for. Claims, leases, spends and runs do not change it."""
        document = self.document(goal.goal_id)
        text = None
        if document:
            text = document.text
        definition = (goal.objective, goal.guards, goal.write_scopes, goal.authority, text)
        return digest(definition, self.folder_stats(goal.goal_id)["meaning"])

    # Todos

    def todo(self, goal_id: str, todo_id: str) -> Todo | None:
        """One todo, open or closed, by its exact id."""
        return self._find(Todo, goal_id, todo_id, layout.todo_paths(goal_id, todo_id))

    def todos(self, goal_id: str) -> list[Todo]:
        """The todos that are not closed, in no order."""
        in_place = walk(self.view, layout.todos_folder(goal_id), Todo)
        misplaced = self._misplaced_in(Todo, goal_id, layout.archive_folder(goal_id))
        return [todo for todo in (*in_place, *misplaced) if todo.status not in CLOSED]

    def closed_todos(self, goal_id: str) -> Iterator[Todo]:
        """The done and cancelled todos, in no order. This loads the whole archive."""
        for todo in walk(self.view, layout.archive_folder(goal_id), Todo):
            if todo.closed:
                yield todo
        for todo in self._misplaced_in(Todo, goal_id, layout.todos_folder(goal_id)):
            if todo.closed:
                yield todo

    def status_of(self, goal_id: str, todo_id: str) -> str | None:
        """A todo's status, without loading closed todos. None if it is missing or unreadable."""
        open_shard = self.view.records(layout.todo_folder(goal_id, todo_id, closed=False))
        record = open_shard.get(layout.record_file(todo_id))
        if isinstance(record, Todo):
            return record.status
        if record is not None:
            return None
        archived = self.view.memo(layout.todo_folder(goal_id, todo_id, closed=True), statuses)
        if todo_id in archived:
            return archived[todo_id]
        for todo in self._misplaced_in(Todo, goal_id, layout.goal_folder(goal_id)):
            if todo.todo_id == todo_id:
                return todo.status
        return None

    def outcome(self, goal_id: str, todo_id: str) -> tuple[str, str | None]:
        """The id and status of a todo or, if it was superseded, of its last replacement."""
        seen = set()
        status = self.status_of(goal_id, todo_id)
        while status == "cancelled" and todo_id not in seen:
            seen.add(todo_id)
            cancelled = self.todo(goal_id, todo_id)
            if cancelled and cancelled.superseded_by:
                todo_id = cancelled.superseded_by
                status = self.status_of(goal_id, todo_id)
        return todo_id, status

    def commit_of(self, goal_id: str, todo_id: str) -> str | None:
        """The commit that holds a closed todo's work, if a turn landed it."""
        return self.view.memo(layout.todo_folder(goal_id, todo_id, closed=True), commits).get(todo_id)

    # Gates

    def gate(self, goal_id: str, gate_id: str) -> Gate | None:
        """One gate as it is stored, by its exact id."""
        return self._find(Gate, goal_id, gate_id, layout.gate_paths(goal_id, gate_id))

    def gates(self, goal_id: str) -> list[Gate]:
        """The gates that hold work, oldest first.

        A gate on a superseded todo holds its replacement. An approved gate whose todo was reworded
        afterwards is open again, for that todo alone. Neither is stored, so both also apply after a merge
        or an edit made with plain git.
        """
        in_place = walk(self.view, layout.gates_folder(goal_id), Gate)
        misplaced = self._misplaced_in(Gate, goal_id, layout.archive_folder(goal_id))
        holding = {
            gate.gate_id: self._on_replacements(gate) for gate in (*in_place, *misplaced) if gate.holding
        }
        for gate_id, todo_id in self.folder_stats(goal_id)["reworded"]:
            gate = holding.get(gate_id) or self._reopened_gate(goal_id, gate_id)
            holding[gate_id] = replace(gate, blocks=tuple(dict.fromkeys((*gate.blocks, todo_id))))
        # "~" sorts after every time, so a hand-written gate without one comes last.
        return sorted(holding.values(), key=lambda gate: (gate.created_at or "~", gate.gate_id))

    def _on_replacements(self, gate: Gate) -> Gate:
        """The gate, with each superseded todo that it blocks exchanged for its replacement."""
        outcomes = (self.outcome(gate.goal_id, todo_id) for todo_id in gate.blocks)
        blocks = tuple(dict.fromkeys(todo_id for todo_id, _ in outcomes))
        if blocks == gate.blocks:
            return gate
        return replace(gate, blocks=blocks)

    def _reopened_gate(self, goal_id: str, gate_id: str) -> Gate:
        """An open gate that asks an archived gate's question again."""
        archived = self._readable(layout.gate_path(goal_id, gate_id, closed=True), Gate)
        if archived is None:
            archived = Gate(goal_id=goal_id, gate_id=gate_id, question="Go ahead?")
        return Gate(
            goal_id=goal_id,
            gate_id=gate_id,
            question=archived.question,
            options=archived.options,
            asked_by=archived.asked_by,
            asked_at_revision=archived.asked_at_revision,
            created_at=archived.created_at,
            reason="The work was reworded after it was approved.",
        )

    def all_gates(self, goal_id: str) -> list[Gate]:
        """Every gate. Those that hold work are as `gates` gives them."""
        archived = walk(self.view, layout.archived_gates_folder(goal_id), Gate)
        current = walk(self.view, layout.gates_folder(goal_id), Gate)
        by_id = {gate.gate_id: gate for gate in (*archived, *current, *self.gates(goal_id))}
        return list(by_id.values())

    # Other records

    def leases(self, goal_id: str) -> dict[str, Lease]:
        """The goal's leases by todo id, expired and released ones included."""
        return {lease.todo_id: lease for lease in walk(self.view, layout.leases_folder(goal_id), Lease)}

    def reservations(self, goal_id: str) -> list["Reservation"]:
        """Those of the goal's running turns, expired ones included."""
        folder = layout.reservations_folder(goal_id)
        if not self.view.records(folder):
            return []
        from loopx.model.reservation import Reservation  # most reads meet none

        return list(walk(self.view, folder, Reservation))

    def submissions(self, goal_id: str) -> dict[str, "Submission"]:
        """The submissions that wait or were returned, by todo id."""
        folder = layout.submissions_folder(goal_id)
        if not self.view.records(folder):
            return {}
        from loopx.model.submission import Submission  # most reads meet none

        return {found.todo_id: found for found in walk(self.view, folder, Submission) if not found.closed}

    def open_submission(self, goal_id: str, todo_id: str) -> "Submission | None":
        """One of `submissions`, without listing the others."""
        path = layout.submission_path(goal_id, todo_id, closed=False)
        if not self.view.records(layout.submissions_folder(goal_id)):
            return None
        from loopx.model.submission import Submission  # most reads meet none

        submission = self._readable(path, Submission)
        if submission is None or submission.closed:
            return None
        return submission

    def submission(self, goal_id: str, todo_id: str) -> "Submission | None":
        """A todo's latest submission, whatever its status."""
        path = layout.submission_path(goal_id, todo_id, closed=False)
        archived_path = layout.submission_path(goal_id, todo_id, closed=True)
        if not (record_at(self.view, path) or record_at(self.view, archived_path)):
            return None
        from loopx.model.submission import Submission  # most todos have none

        return self.get(path, Submission) or self.get(archived_path, Submission)

    def messages(self, goal_id: str) -> list["Message"]:
        """The stored messages to the goal and its agents, oldest first."""
        folder = layout.section_folder(goal_id, layout.MESSAGES)
        if not self.view.records(folder):
            return []
        from loopx.model.message import Message  # most reads meet none

        return sorted(walk(self.view, folder, Message), key=lambda message: message.created_at)

    def runs(self, goal_id: str) -> Iterator[Run]:
        """The goal's runs, newest first. Each day is loaded only when the caller reaches it."""
        for folder in folders(self.view, layout.runs_folder(goal_id)):
            runs = records_in(self.view, folder, Run)
            yield from sorted(runs, key=lambda run: (run.created_at, run.run_id), reverse=True)

    def latest_run(self, goal_id: str) -> Run | None:
        """The newest run that is not a reward for another."""
        return next((run for run in self.runs(goal_id) if not run.reward), None)

    def observed(self, goal_id: str, subject: str) -> bool:
        """Whether the goal has an observation of this subject."""
        records = self.view.records(layout.observations_folder(goal_id)).values()
        return any(getattr(record, "subject", None) == subject for record in records)

    def conflicts(self) -> list["Conflict"]:
        """The project's unresolved merge conflicts."""
        if not self.view.records(layout.CONFLICTS):
            return []
        from loopx.model.conflict import Conflict  # seldom needed, and slow to import

        return list(walk(self.view, layout.CONFLICTS, Conflict))

    # Misplaced records

    def misplaced(self, goal_id: str) -> list[tuple[str, str]]:
        """The id and path of each record that a person left outside its usual folder."""
        return self._stored_stats(goal_id)["misplaced"]

    def _stored_stats(self, goal_id: str) -> FolderStats:
        return self._stored.memo(layout.goal_folder(goal_id), folder_stats)

    def _misplaced_in(self, kind: type[T], goal_id: str, folder: str) -> list[T]:
        paths = (path for _, path in self.misplaced(goal_id) if layout.is_inside(path, folder))
        records = (self._readable(path, kind) for path in paths)
        return [record for record in records if record]

    def _find(self, kind: type[T], goal_id: str, record_id: str, usual_paths: Iterable[str]) -> T | None:
        for path in self._possible_paths(kind, goal_id, record_id, usual_paths):
            record = self.get(path, kind)
            if record:
                return record
        return None

    def _possible_paths(
        self, kind: type[T], goal_id: str, record_id: str, usual_paths: Iterable[str]
    ) -> Iterator[str]:
        """Where a record might be. Unreadable files count, so that the error names the broken file."""
        yield from usual_paths
        for misplaced_id, path in self.misplaced(goal_id):
            if misplaced_id == record_id:
                yield path
        for path, _, _ in self._stored_stats(goal_id)["unreadable"]:
            if layout.stem(path) == record_id and layout.kind_of(path) is kind:
                yield path
