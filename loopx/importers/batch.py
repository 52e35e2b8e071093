"""`todo add --from`: add the tasks of a file in one commit."""

from collections.abc import Iterator
from typing import Any

from loopx.errors import ConflictError, LoopxError, Refused, UsageError
from loopx.importers import files, formats
from loopx.importers.files import located
from loopx.importers.formats.task import Task, TaskFile
from loopx.importers.graph import new_cycles, stored_ids
from loopx.importers.untyped import Data
from loopx.kernel import additions, parents, todos
from loopx.kernel.draft import Draft
from loopx.kernel.graph import describe
from loopx.kernel.operation import Listing
from loopx.kernel.summaries import todo_summary
from loopx.model.goal import Goal
from loopx.model.todo import CLOSED, Todo
from loopx.model.values import clip
from loopx.session import Session
from loopx.store import codec
from loopx.store.redactor import Redactor
from loopx.store.yamltext import BadText

# Only a gate's decision or a completion sets these, so an agent may not simply declare them.
OPERATOR_FIELDS = ("rulings", "no_follow_up", "awaiting_validation")


def add_batch(session: Session, path: str, named_format: str | None, defaults: Data) -> dict[str, Any]:
    """Add every todo in the file, or none. `defaults` fill what a task leaves out."""
    reader = files.Reader(session)
    with located(path):
        found = formats.read(path, reader.text(path), named_format)
    reader.seal()
    if defaults and any(task.exported for task in found.tasks):
        message = "Exported todos come back as they were, so they take no defaults."
        raise UsageError("invalid_usage", message, "Leave out every option but --from and --goal-id.")
    _redact_kept_text(session.redactor, found)
    file_warnings = [*reader.warnings, *found.warnings(path)]
    if not found.tasks:
        file_warnings.append(f"{files.place(path)} holds no todo.")
    added: dict[Task, Todo] = {}

    def decide(draft: Draft) -> dict[str, Any]:
        added.clear()
        warnings = list(file_warnings)
        for goal, tasks in _by_goal(draft, path, found.tasks, defaults):
            batch = _GoalBatch(draft, goal, path, defaults)
            own = batch.add(tasks)
            additions.hold(draft, goal, own.values())
            added.update(own)
            warnings += batch.warnings
        goal_ids = {todo.goal_id for todo in added.values()}
        draft.say(f"Add {len(added):,} todo{'s' * (len(added) != 1)}")
        draft.about = None
        if len(goal_ids) == 1:
            draft.about = goal_ids.pop()
        listing = Listing()
        in_order = [added[task] for task in found.tasks if task in added]
        return {
            "todos": [todo_summary(todo) for todo in listing.cut(in_order)],
            **listing.counted(len(added)),
            "added_count": len(added),
            "warnings": [
                session.redactor.redact(each.encode(errors="replace").decode()) for each in warnings
            ],
        }

    try:
        return session.transact(decide)
    except LoopxError as error:
        if error.code == "boundary_violation":  # the store names the field, and only we know the line
            for task, todo in added.items():
                with located(path, task.line):
                    session.redactor.admit(todo, codec.encode(todo), None)
        raise


def _redact_kept_text(redactor: Redactor, found: TaskFile) -> None:
    """A private address in a column that nobody asked for is no reason to refuse a whole export."""
    kept = "\n".join(f"{key}: {value}" for task in found.tasks for key, value in task.kept.items())
    if not kept or not redactor.findings(kept.encode(errors="replace")):
        return
    for task in found.tasks:
        masked = redactor.mask(task.kept, redactor.redact)
        if masked != task.kept:
            task.kept = masked
            found.warn("private text under `imported` is redacted, from these lines", task.line)


def _by_goal(draft: Draft, path: str, tasks: list[Task], defaults: Data) -> Iterator[tuple[Goal, list[Task]]]:
    """Group the tasks by goal. `--goal-id` wins over a task's own goal."""
    groups: dict[str | None, list[Task]] = {}
    for task in tasks:
        outermost = task
        for _ in range(files.MAX_DEPTH):
            if "goal_id" in outermost.values or outermost.parent is None:
                break
            outermost = outermost.parent
        groups.setdefault(draft.goal_id or outermost.values.get("goal_id"), []).append(task)
    related = defaults.get("parent") or next(iter(defaults.get("depends_on", ())), None)
    for goal_id, own in groups.items():
        if own[0].exported and len(groups) == 1 and goal_id not in draft.state.goal_ids():
            goal_id = None  # an export of one goal may move to a goal of another name
        if related and not goal_id:
            goal_id = draft.todo(related).goal_id
        with located(path, own[0].line):
            goal = draft.goal(goal_id)
        todos.require_taking_work(goal)
        todos.require_not_planning(draft, goal)
        yield goal, own


class _GoalBatch:
    """Drafts the tasks that go into one goal."""

    def __init__(self, draft: Draft, goal: Goal, path: str, defaults: Data) -> None:
        self.draft = draft
        self.goal = goal
        self.path = path
        self.defaults = defaults
        self.warnings: list[str] = []
        self.stored: dict[str, str] = {}  # the goal's ids, by their lower case
        self.ids: dict[Task, str] = {}  # of the tasks that are to be added
        self.new_ids: set[str] = set()
        self.missing: list[str] = []  # relatives that a tracker's export refers to and does not hold

    def add(self, tasks: list[Task]) -> dict[Task, Todo]:
        self._assign_ids(tasks)
        added = {}
        for task in self.ids:
            with located(self.path, task.line):
                added[task] = self._draft_todo(task)
        for kind, cycle in new_cycles(self.draft.base, self.goal.goal_id, added.values()):
            members = set(cycle)
            line = max(task.line for task, todo_id in self.ids.items() if todo_id in members)
            with located(self.path, line):
                message = f"That would make a {kind} cycle: {describe(cycle)}."
                raise Refused("cycle", message, "Drop one link.")
        self._close_finished_parents(added)
        self._warn(len(tasks) - len(added), list(added.values()))
        return added

    def _close_finished_parents(self, added: dict[Task, Todo]) -> None:
        from_elsewhere = [todo for task, todo in added.items() if not task.exported]
        closed_ids = parents.close_added(self.draft, from_elsewhere)
        if not closed_ids:
            return
        for task, todo in added.items():
            added[task] = self.draft.todo(todo.todo_id, todo.goal_id)
        names = clip(", ".join(closed_ids), 2000)
        self.warnings.append(f"Closed, as all their children are; `loopx todo reopen` undoes it: {names}.")

    def _assign_ids(self, tasks: list[Task]) -> None:
        """Ids that differ only in case are the same id, as they are the same file on some systems."""
        if any("todo_id" in task.values or task.from_tracker for task in tasks):
            self.stored = stored_ids(self.draft.base, self.goal.goal_id)
        lines: dict[str, int] = {}
        for task in tasks:
            todo_id = task.values.get("todo_id") or self.draft.new_id("todo")
            key = todo_id.lower()
            with located(self.path, task.line):
                if key in lines:
                    raise BadText(f"the id {todo_id} is also on line {lines[key]}")
                lines[key] = task.line
                if key not in self.stored:
                    self.ids[task] = todo_id
                elif not task.exported:
                    message = f"There is a todo {todo_id} already."
                    raise ConflictError("already_exists", message, "Give it another id.")
        self.new_ids = set(self.ids.values())

    def _draft_todo(self, task: Task) -> Todo:
        values = {**self.defaults, **task.values, "todo_id": self.ids[task]}
        values.pop("goal_id", None)
        if task.kept:
            values["imported"] = {**task.kept, **values.get("imported", {})}
        if task.from_tracker:
            self._link_missing_relatives(task, values)
        if values.get("notes"):
            values["notes"] = self._attributed(task, values["notes"])
        if task.parent:
            values["parent"] = self._id_of(task.parent)
        if task.after:
            values["depends_on"] = (*values.get("depends_on", ()), *map(self._id_of, task.after))
        for name in OPERATOR_FIELDS:
            if values.get(name):
                self.draft.require_operator(f"add a todo with {name} set")
        if task.exported:
            # It comes back exactly as it was, and brings no trust for its commands.
            todo = Todo(goal_id=self.goal.goal_id, **values)
            self.draft.put_file(codec.encode(todo), todo)
            return todo
        if values.get("status") in CLOSED:
            values.setdefault("closed_at", self.draft.time)
        todo = todos.create(self.draft, self.goal, self.new_ids, **values)
        self.draft.authored.update(todo.commands())
        return todo

    def _attributed(self, task: Task, notes: tuple[Data, ...]) -> tuple[Data, ...]:
        """Agents follow a person's note, so no other may pass for one, whatever name it gives."""
        marks = {}
        if task.from_tracker:
            marks = {"source": "outside"}
        elif not self.draft.actor.operator:
            marks = {"source": "agent"}
        return tuple({**note, **marks} for note in notes)

    def _id_of(self, task: Task) -> str:
        if task not in self.ids:
            raise BadText(f"it refers to the task on line {task.line}, which is not added to this goal")
        return self.ids[task]

    def _link_missing_relatives(self, task: Task, values: Data) -> None:
        """An export is often filtered. A parent or blocker that it lacks becomes a link."""

        def is_missing(todo_id: str) -> bool:
            return todo_id not in self.new_ids and todo_id.lower() not in self.stored

        links = []
        if "parent" in task.values and is_missing(values["parent"]):
            links.append(f"parent:{values.pop('parent')}")
        for blocker in filter(is_missing, task.values.get("depends_on", ())):
            links.append(f"depends_on:{blocker}")
            values["depends_on"] = tuple(each for each in values["depends_on"] if each != blocker)
            if values.get("status", "open") == "open":
                reason = (
                    f"It is blocked by {blocker}, which was not in the file. Reopen it once that is done."
                )
                values.update(status="blocked", reason=reason)
        if links:
            values["links"] = (*values.get("links", ()), *links)
            self.missing += [f"{values['todo_id']} -> {link}" for link in links]

    def _warn(self, existing: int, added: list[Todo]) -> None:
        goal_id = self.goal.goal_id
        if existing:
            self.warnings.append(
                f"{existing:,} exported todo(s) are in goal {goal_id} already, and stay as they are."
            )
        if self.missing:
            names = clip(", ".join(self.missing), 2000)
            self.warnings.append(
                f"These are not in the file, and are kept as links. A missing blocker blocks: {names}."
            )
        claimers = {todo.claimed_by for todo in added if todo.claimed_by and not todo.closed}
        unregistered = " ".join(sorted(claimers - set(self.goal.agents)))
        if unregistered:
            self.warnings.append(
                f"Some claims are by unregistered agents: loopx agent add {unregistered} --goal-id {goal_id}"
            )
