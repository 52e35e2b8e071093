"""Drafting another tool's parsed records: add what is new, mask what is private, and report the rest."""

from collections import Counter
from copy import copy
from typing import TypeVar

from typing_extensions import TypedDict

from loopx import assets
from loopx.errors import Refused
from loopx.importers import repair
from loopx.importers.linking import Linker
from loopx.importers.parsed import ParsedGoal, Source
from loopx.importers.untyped import (
    Data,
)
from loopx.kernel import goals, parents, todos
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.tree import object_at
from loopx.model import layout
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.record import Document, Record
from loopx.model.run import Run
from loopx.model.todo import STATUSES, Lease
from loopx.store.redactor import Redactor
from loopx.store.yamltext import BadText

T = TypeVar("T", bound=Record)


class GoalReport(TypedDict):
    goal_id: str
    created: bool
    agents: list[str]
    added: dict[str, int]  # todos by status, and other records by kind
    ready_count: int


class Report(TypedDict):
    source: str
    imported_count: int  # todos
    existing_count: int
    skipped_count: int
    redacted_count: int  # records
    goals: list[GoalReport]
    warnings: list[str]


class Import:
    """One attempt to draft a source's records."""

    def __init__(self, draft: Draft, redactor: Redactor, source: Source) -> None:
        self.draft = draft
        self.redactor = redactor
        self.source = copy(source)  # after a lost race, the next attempt starts from the reader's warnings
        self.source.warnings = {reason: list(names) for reason, names in source.warnings.items()}
        self.imported = self.existing = self.redacted = 0

    def run(self, limit: int) -> Report:
        """`limit` is how many records each warning names; 0 for all."""
        reports = [self._import_goal(parsed) for parsed in self.source.goals]
        about = None
        if len(reports) == 1:
            about = reports[0]["goal_id"]
        self.draft.say(f"Import {self.imported:,} todos from {self.source.title}", about)
        for name in self.source.unused_fields:
            self.source.warn("These fields have no place here, and stay behind", name)
        warnings = []
        for reason, names in self.source.warnings.items():
            more = ""
            if 0 < limit < len(names):
                more = f", and {len(names) - limit:,} more (--limit 0 names all)"
            text = f"{reason} ({len(names):,}): {', '.join(names[: limit or None])}{more}."
            warnings.append(self.redactor.redact(text.encode(errors="replace").decode()))
        return {
            "source": self.source.title,
            "imported_count": self.imported,
            "existing_count": self.existing,
            "skipped_count": self.source.skipped,
            "redacted_count": self.redacted,
            "goals": reports,
            "warnings": warnings,
        }

    def _import_goal(self, parsed: ParsedGoal) -> GoalReport:
        goal, created = self._goal(parsed)
        linker = Linker(self.draft, self.redactor, self.source, goal.goal_id, parsed.items)
        new = {todo.todo_id: self._put(todo) for todo in linker.todos()}
        added: Counter[str] = Counter()
        self.imported += len(new)
        self.existing += len(parsed.items) - len(new)
        if new and not created:
            todos.require_taking_work(goal)
            for agent in parsed.goal.get("agents", ()):
                if agent not in goal.agents:
                    self.source.warn(f"Not registered with {goal.goal_id} here; see `loopx agent add`", agent)
        for kind, values in parsed.records:
            record = self._record(kind, {**values, "goal_id": goal.goal_id}, linker.ids)
            if record and self._is_new(record):
                if not created:
                    self.draft.require_operator("import gates, runs or spends into a goal that exists")
                self._put(record)
                if isinstance(record, Run) and record.reward:
                    added["reward"] += 1
                else:
                    added[kind.__name__.lower()] += 1
        # This follows the gates and leases, since they can hold a parent.
        for todo_id in parents.close_added(self.draft, list(new.values())):
            new[todo_id] = self.draft.todo(todo_id, goal.goal_id)
            self.source.warn("Closed, as all their children are; `loopx todo reopen` undoes it", todo_id)
        added.update(todo.status for todo in new.values())
        eligibility = Eligibility(self.draft, goal)
        return {
            "goal_id": goal.goal_id,
            "created": created,
            "agents": list(goal.agents),
            "added": {key: added[key] for key in (*STATUSES, *sorted(added)) if added[key]},
            "ready_count": sum(not eligibility.hold(todo) for todo in eligibility.lane(None)),
        }

    def _goal(self, parsed: ParsedGoal) -> tuple[Goal, bool]:
        """The goal that was named, or else the only one. Also whether it had to be created."""
        draft = self.draft
        known = draft.state.goal_ids()
        goal_id = parsed.goal_id or draft.goal_id
        if (known and not goal_id) or goal_id in known:
            return draft.goal(goal_id), False
        goal_id = goal_id or self.source.tool
        for existing in known:
            if existing.lower() == goal_id.lower():
                return draft.goal(existing), False
        values = {"objective": f"Work through the backlog imported from {self.source.title}.", **parsed.goal}
        try:
            goal = repair.build(
                Goal, {"created_at": draft.time, **values, "goal_id": goal_id}, self.source, goal_id
            )
        except BadText as error:
            raise Refused("invalid_input", f"Goal {goal_id}: {error}.", "Correct it in the source.") from None
        goal = self._put(goal)
        text = parsed.document or goals.first_document(goal, assets.text("templates/STATE.md"))
        self._put(Document(location=layout.state_document_path(goal_id), text=text))
        return goal, True

    def _record(self, kind: type[Record], values: Data, ids: dict[str, str]) -> Record | None:
        name = f"{kind.__name__.lower()} {values.get(kind.ID or '')}"
        if isinstance(values.get("todo_id"), str):
            values["todo_id"] = ids.get(values["todo_id"], values["todo_id"])
        if "blocks" in values:
            values["blocks"] = [ids.get(each, each) for each in values["blocks"]]
        try:
            return repair.build(kind, values, self.source, name)
        except BadText as error:
            if kind is Gate:  # without it, held work would run
                raise Refused("invalid_input", f"{name}: {error}.", "Correct it in the source.") from None
            self.source.skip("as a value could not be read", f"{name} ({error})")
            return None

    def _is_new(self, record: Record) -> bool:
        state = self.draft.state
        if isinstance(record, Gate):
            stored = state.gate(record.goal_id, record.gate_id)
            if stored and stored.status == "open" and record.status != "open":
                self.source.warn(
                    f"Closed in {self.source.title} but not here, and left alone", stored.gate_id
                )
            return not stored
        if object_at(state.tree, record.path):
            return False
        if isinstance(record, Lease):  # it must not undo what was done here since an earlier import
            todo = state.todo(record.goal_id, record.todo_id)
            if not todo or todo.closed or not (record.released or todo.claimed_by == record.owner):
                reason = "A lease was left out, as its todo is closed or not claimed by its owner"
                self.source.warn(reason, f"{record.todo_id} ({record.owner})")
                return False
        return True

    def _put(self, record: T) -> T:
        """Draft the record, redacted. Nobody here wrote its commands, so they stay untrusted."""
        record, content, private = repair.redacted(self.redactor, record)
        if private:
            self.redacted += 1
            name = record.path
            if record.ID:
                name = layout.stem(name)
            self.source.warn("Private text was redacted", name)
        self.draft.put_file(content, record)
        return record
