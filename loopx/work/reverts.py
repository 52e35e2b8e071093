"""The landing queue's reverts: a new commit that takes an unwanted todo's work off the work branch.

The todo's record says that a revert is owed, and the revert's trailers say that it has landed. So any
process can go on after a kill.
"""

from collections.abc import Callable
from typing import NamedTuple

from loopx import local, trust
from loopx.git import commits, history, merges, refs
from loopx.kernel import ownership, removals
from loopx.kernel.context import Context
from loopx.kernel.draft import Draft
from loopx.kernel.undone import undone
from loopx.model.goal import Goal
from loopx.model.todo import Todo
from loopx.work import branch, unwanted, waiting
from loopx.work.goal_code import GoalCode
from loopx.work.outcomes import Outcomes
from loopx.work.stack import Patch


class Revert(NamedTuple):
    """A revert that fits on the tip, and has yet to pass."""

    todo: Todo
    patch: Patch
    commands: tuple[str, ...]

    @property
    def key(self) -> str:
        return f"revert-{self.todo.commit}"


def pending(context: Context, goal: Goal, code: GoalCode) -> list[Todo]:
    """The unwanted todos that this clone's queue can do something about now."""
    found = []
    for todo in undone(context.state, goal.goal_id):
        if not todo.unwanted or not is_ours(context, code, todo):
            continue
        if todo.removed_by:
            is_due = context.state.outcome(goal.goal_id, todo.removed_by)[1] == "done"
        else:
            is_due = not trust.untrusted(code.repo, stored_commands(goal, code))
        if is_due:
            found.append(todo)
    return found


def stored_commands(goal: Goal, code: GoalCode) -> list[str]:
    """Every command that validating a revert may run."""
    for_paths = [validator["command"] for validator in goal.path_validators]
    return [*goal.validators, *for_paths, *code.stored_commands(goal)]


def is_ours(context: Context, code: GoalCode, todo: Todo) -> bool:
    """Whether this clone's work branch is the one to lose the work. Unshared code is where it landed."""
    submission = context.state.submission(todo.goal_id, todo.todo_id)
    if not local.declared_remote(code.repo) or (submission and submission.clone == context.actor.clone):
        return True
    if submission and not code.remote:
        return False
    tip = code.branch.tip
    return tip is not None and history.is_ancestor(code.repo, str(todo.commit), tip)


class Reverts:
    """Builds reverts, and records what becomes of them."""

    def __init__(self, outcomes: Outcomes) -> None:
        self.outcomes = outcomes
        self.repo = outcomes.repo
        self._built: dict[str, Revert] = {}  # by todo id

    def build(self, goal: Goal, todo: Todo, tip: str) -> Revert | None:
        """The revert to validate. None if there is none, in which case the outcome has been recorded."""
        known = self._built.get(todo.todo_id)
        if known and known.patch.base == tip and known.todo.commit == todo.commit:
            return known._replace(commands=self._validators(goal, known.patch))
        unmerged = unwanted.unmerged(self.repo, goal, tip)
        for commit in unmerged:
            if todo.commit in commit.trailer_values(branch.REVERT_TRAILER):
                self.landed(todo, commit.id)
                return None
        own = unwanted.commits_of(todo, unmerged)
        if not own and unwanted.is_merged(self.repo, goal, str(todo.commit)):
            self.outcomes.code.notify(f"The work on {todo.todo_id} is merged already, so it stays.")
            self._write(todo, removals.too_late)
            return None
        if todo.removed_by:  # which is done
            self.landed(todo, None)
            return None
        tree = history.tree_of(self.repo, tip)
        for commit in own:
            merged = merges.merge(self.repo, tree, commit.parents[0], base=commit.id)
            if merged.conflicts:
                self.failed(todo, f"Its revert conflicts in {self.outcomes.listed(merged.conflicts)}.")
                return None
            tree = merged.tree
        if tree == history.tree_of(self.repo, tip):
            self.landed(todo, None)
            return None
        trailers = "".join(f"{branch.REVERT_TRAILER}: {commit.id}\n" for commit in own)
        message = f'Revert "{own[0].subject}"\n\n{trailers}'
        patch = Patch(commits.scratch(self.repo, tree, [tip]), tip, message)
        self._built[todo.todo_id] = Revert(todo, patch, self._validators(goal, patch))
        return self._built[todo.todo_id]

    def _validators(self, goal: Goal, patch: Patch) -> tuple[str, ...]:
        """The goal's, and those of the changed paths that are still there. The todo's own would fail."""
        commit = str(patch.commit)
        paths = history.changed_paths(self.repo, patch.base, commit)
        without_own = Todo(goal_id=goal.goal_id, todo_id="revert", title="Revert")
        gone = waiting.validators_for_new_paths(self.repo, goal, commit)
        commands = ownership.validators(goal, without_own, paths)
        return tuple(command for command in commands if command in goal.validators or command not in gone)

    def landed(self, todo: Todo, revert: str | None) -> None:
        """The work is off the branch. An open todo keeps it, for its next turn to start from."""
        kept = branch.kept(todo.goal_id, todo.todo_id)
        if not todo.closed and not self.repo.ref(kept):
            work = self._as_one_commit(todo, revert)
            if work:
                refs.force(self.repo, kept, work)
                self.outcomes.code.save_spares()
        self._write(todo, removals.removed)

    def _as_one_commit(self, todo: Todo, revert: str | None) -> str | None:
        if revert is None:
            return self.repo.resolve(f"{todo.commit}^{{commit}}")
        before = history.tree_of(self.repo, history.parents(self.repo, revert)[0])
        message = history.commit(self.repo, str(todo.commit)).message
        return commits.create(self.repo, before, message, [revert], self.outcomes.session.identity)

    def failed(self, todo: Todo, trouble: str, output: str = "") -> None:
        redact = self.outcomes.session.redactor.redact

        def offer(draft: Draft, now: Todo) -> None:
            if now.unwanted and not now.removed_by:
                removals.offer_todo(draft, now, redact(trouble), redact(output))

        self._write(todo, offer)

    def _write(self, todo: Todo, change: Callable[[Draft, Todo], None]) -> None:
        """Change the todo, unless another clone has recorded this outcome meanwhile."""
        self._built.pop(todo.todo_id, None)

        def decide(draft: Draft) -> None:
            now = draft.state.todo(todo.goal_id, todo.todo_id)
            if now and now.commit == todo.commit:
                change(draft, now)

        self.outcomes.write_as(None, decide)
