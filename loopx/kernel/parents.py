"""A parent with no work of its own closes with its last child, and opens again with any of them.

`Todo.closes_with_children` remembers which parents those are. It is unset until it matters, true once a
child has finished, and false for a parent that is known to have work left of its own.
"""

from collections.abc import Iterator
from functools import cached_property

from loopx.kernel import family, ownership
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.state import State
from loopx.kernel.tree import record_at
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.todo import Todo, waits_for

# A change to one of these on any todo can be what a parent was waiting for.
RELEASING_FIELDS = ("status", "parent", "optional", "cadence", "depends_on", "resume_when")


def follow_children(draft: Draft) -> None:
    """Bring parents into line with the draft's changes. Every write ends with this."""
    if draft.proposing:  # the children may be others by the time that it is accepted
        return
    goal_ids = set()
    for new in list(draft.changes.values()):
        if isinstance(new, Gate):
            goal_ids.add(new.goal_id)
        if not isinstance(new, Todo):
            continue
        old = _readable(draft.base, new.goal_id, new.todo_id)
        _tell_parent(draft, old, new)
        if old and (new.closes_with_children or _differ(old, new)):
            goal_ids.add(new.goal_id)
    for goal_id in sorted(goal_ids):
        _close_finished(draft, goal_id)


def catch_up(draft: Draft, goal_id: str) -> None:
    """Before work is handed out, act on what no write has: a merge, a hand edit, or the clock."""
    parent_ids = set(draft.state.folder_stats(goal_id)["parents"])
    if parent_ids:
        todos = draft.state.todos(goal_id)
        closed_parents = parent_ids - {todo.todo_id for todo in todos}
        for child in todos:
            # One with waits or children of its own may be a follow-up, which the parent rightly left behind.
            if child.parent in closed_parents and not waits_for(child) and child.todo_id not in parent_ids:
                _reopen_ancestors(draft, child)
    _close_finished(draft, goal_id)


def follow_merged(draft: Draft, todos: list[tuple[Todo | None, Todo]]) -> None:
    """Do what a write would have after a merge by plain git, given each todo before and after it."""
    for old, new in todos:
        _tell_parent(draft, old, new)
    follow_children(draft)
    for goal_id in sorted({new.goal_id for _, new in todos}):
        _close_finished(draft, goal_id)


def _close_finished(draft: Draft, goal_id: str) -> None:
    """Close each parent that has no work of its own, and that nothing holds any more."""
    if not _may_have_finished(draft, goal_id):
        return
    goal = record_at(draft.state.tree, f"goals/{goal_id}/goal.yaml")
    if not isinstance(goal, Goal) or draft.state.folder_stats(goal_id)["unreadable"]:
        return  # an unreadable file could be a child, or a gate
    while _Sweep(draft, goal).run():  # a parent that closes may be another's dependency
        pass


def move_children(draft: Draft, old: Todo, new: Todo) -> Todo:
    """Put a replacement in the place that the superseded todo has among parents and children."""
    ancestors = [each.todo_id for each in _ancestors(draft, new)]
    if old.todo_id in ancestors or (new.parent is None and old.parent != new.todo_id):
        new = draft.update(new, parent=old.parent)
    children = family.closed_children(draft.state, old.goal_id).get(old.todo_id, [])
    if old.todo_id in draft.state.folder_stats(old.goal_id)["parents"]:
        children += [each.todo_id for each in draft.state.todos(old.goal_id) if each.parent == old.todo_id]
    for child_id in children:
        draft.update(draft.todo(child_id, old.goal_id), parent=new.todo_id)
    if children and new.closes_with_children is None:
        new = draft.update(new, closes_with_children=old.closes_with_children)
    return new


def has_own_work(goal: Goal, todo: Todo) -> bool:
    """An epic's description only describes its children."""
    if todo.closes_with_children is False or todo.role == "user" or todo.cadence:
        return True
    if todo.acceptance or todo.validators:
        return True
    if any(each["action_kind"] == todo.action_kind for each in goal.kind_validators):
        return True
    return bool(todo.description and todo.description.strip()) and not _is_epic(todo)


def _is_epic(todo: Todo) -> bool:
    return (todo.action_kind or "").lower() == "epic"


def _differ(old: Todo, new: Todo) -> bool:
    return any(getattr(old, name) != getattr(new, name) for name in RELEASING_FIELDS)


def _readable(state: State, goal_id: str, todo_id: str | None) -> Todo | None:
    if todo_id is None or state.status_of(goal_id, todo_id) is None:
        return None
    return state.todo(goal_id, todo_id)


def _ancestors(draft: Draft, todo: Todo) -> Iterator[Todo]:
    seen = {todo.todo_id}
    parent = _readable(draft.state, todo.goal_id, todo.parent)
    while parent and parent.todo_id not in seen:
        seen.add(parent.todo_id)
        yield parent
        parent = _readable(draft.state, todo.goal_id, parent.parent)


def _pending_under(todo: Todo | None) -> str | None:
    if todo and family.is_pending_part(todo):
        return todo.parent
    return None


def _tell_parent(draft: Draft, old: Todo | None, new: Todo) -> None:
    """Act on a todo's becoming, or ceasing to be, an unfinished part of its parent."""
    before, after = _pending_under(old), _pending_under(new)
    if after and after != before:
        _reopen_ancestors(draft, new)
        if old is None or old.parent != after:
            _note_split(draft, new.goal_id, after)
    was_unfinished_part = old is not None and not old.closed and family.is_part(old)
    if old and was_unfinished_part and (new.closed or before not in (None, after)):
        _expect_closing(draft, _readable(draft.state, new.goal_id, old.parent))


def _note_split(draft: Draft, goal_id: str, parent_id: str) -> None:
    """What is left of a todo that an agent has begun is work, even after the agent lets go of it."""
    stored = _readable(draft.base, goal_id, parent_id)
    parent = _readable(draft.state, goal_id, parent_id)
    if not stored or not parent or stored.closed or parent.closed:
        return
    begun = parent.claimed_by is not None and not _is_epic(parent)
    # An excluded agent must not finish the parent by giving it a child and finishing that.
    if begun or draft.actor.agent_id in parent.excluded_agents:
        draft.update(parent, closes_with_children=False)


def _expect_closing(draft: Draft, parent: Todo | None) -> None:
    if parent is None or parent.closed:
        return
    goal = record_at(draft.state.tree, f"goals/{parent.goal_id}/goal.yaml")
    if isinstance(goal, Goal) and not has_own_work(goal, parent):
        draft.update(parent, closes_with_children=True)


def _reopen_ancestors(draft: Draft, child: Todo) -> None:
    for parent in _ancestors(draft, child):
        if not (family.is_pending_part(child) and parent.closed and parent.closes_with_children):
            return
        cleared = dict.fromkeys(("reason", "evidence", "closed_at", "last_landed_part"))
        child = draft.update(parent, status="open", reopened_at=draft.time, **cleared)


def _may_have_finished(draft: Draft, goal_id: str) -> bool:
    """Whether any parent closes with its children. Most goals have none, and need not load their todos."""
    changed = (each for each in draft.changes.values() if isinstance(each, Todo))
    if any(todo.closes_with_children and not todo.closed for todo in changed):
        return True
    return draft.base.folder_stats(goal_id)["closing_parent_count"] > 0


class _Sweep:
    """One pass over a goal's parents, upward from each that closes."""

    def __init__(self, draft: Draft, goal: Goal) -> None:
        self.draft = draft
        self.goal = goal
        self.facts = Eligibility(draft, goal)
        self.awaited = {parent: set(children) for parent, children in self.facts.family.awaited.items()}

    @cached_property
    def closed_children(self) -> dict[str, list[str]]:
        return family.closed_children(self.draft.state, self.goal.goal_id)

    def run(self) -> bool:
        """Returns whether any parent closed."""
        queue = sorted(todo.todo_id for todo in self.facts.unordered if todo.closes_with_children)
        closed_any = False
        while queue:
            parent = self.draft.todo(queue.pop(), self.goal.goal_id)
            if not self._is_finished(parent) or not self._close(parent):
                continue
            closed_any = True
            if parent.parent in self.awaited and family.is_part(parent):
                self.awaited[parent.parent].discard(parent.todo_id)
                self.closed_children.setdefault(parent.parent, []).append(parent.todo_id)
                _expect_closing(self.draft, self.draft.todo(parent.parent, self.goal.goal_id))
                queue.append(parent.parent)
        return closed_any

    def _is_finished(self, parent: Todo) -> bool:
        if parent.closed or self.awaited.get(parent.todo_id) or has_own_work(self.goal, parent):
            return False
        lease = self.facts.leases.get(parent.todo_id)
        if lease and lease.live(self.draft.lease_time):
            return False
        if parent.claimed_by and not _is_epic(parent):  # its claimer says when it is done
            return False
        return not (self.facts.gate_hold(parent, parent.claimed_by) or self.facts.waiting_hold(parent))

    def _close(self, parent: Todo) -> bool:
        """Close it as its parts did. With none done, it stays open unless every child was cancelled."""
        draft, goal_id = self.draft, self.goal.goal_id
        children = [draft.todo(each, goal_id) for each in self.closed_children.get(parent.todo_id, ())]
        parts = [child for child in children if family.is_part(child)]
        done = [part for part in parts if part.status == "done"]
        others = self.facts.family.children.get(parent.todo_id, ())
        all_closed = all(draft.todo(each.todo_id, goal_id).closed for each in others)
        if done:
            status = "done"
            values = {"evidence": "Its children are finished.", "last_landed_part": self._last_landed(done)}
        elif parts and all_closed and not parent.awaiting_validation:
            status = "cancelled"
            values = {"reason": "Its children were cancelled."}
        else:
            draft.update(parent, closes_with_children=None)
            return False
        ownership.close(draft, parent, status, closes_with_children=True, **values)
        return True

    def _last_landed(self, done: list[Todo]) -> str | None:
        """The work branch only moves forward, so the last part's commit holds the others' work too."""
        landed = [
            _readable(self.draft.state, self.goal.goal_id, part.last_landed_part) or part for part in done
        ]
        with_commits = [part for part in landed if part.commit]
        if not with_commits:
            return None
        return max(with_commits, key=lambda part: part.closed_at or "").todo_id
