"""Closing a parent with its last child, and reopening it with any of them.

This applies only to a parent with no work of its own. `Todo.closes_with_children` remembers which those
are: it is unset until it matters, true once a child has finished, and false for a parent that is known to
have work left of its own. `family.py` defines a part.
"""

from collections.abc import Iterator
from functools import cached_property

from loopx.kernel import family, ownership
from loopx.kernel.draft import Draft
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.state import State
from loopx.kernel.tree import record_at
from loopx.model import layout
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.todo import Todo, waits_for

# A change to one of these on any todo can be what a parent was waiting for.
RELEASING_FIELDS = ("status", "parent", "optional", "cadence", "depends_on", "resume_when")
# These are set when a parent closes with its children, and cleared when it reopens.
CLOSING_FIELDS = ("reason", "evidence", "closed_at", "last_landed_part")


def follow_children(draft: Draft) -> None:
    """Close and reopen parents as the draft's changes require. Every write ends with this."""
    if draft.proposing:
        return  # the children may have changed by the time that the proposal is accepted
    goal_ids = set()
    for new in list(draft.changes.values()):
        if isinstance(new, Gate):
            goal_ids.add(new.goal_id)
        elif isinstance(new, Todo):
            old = _readable_todo(draft.base, new.goal_id, new.todo_id)
            _update_parent(draft, old, new)
            if old and (new.closes_with_children or _may_release_a_parent(old, new)):
                goal_ids.add(new.goal_id)
    for goal_id in sorted(goal_ids):
        _close_finished(draft, goal_id)


def close_added(draft: Draft, added: list[Todo]) -> list[str]:
    """Close the parents that come from a file with their children finished already. Returns their ids."""
    if draft.proposing:
        return []
    open_todos = {(todo.goal_id, todo.todo_id): todo for todo in added if not todo.closed}
    parents = []
    for child in added:
        if child.closed and child.parent and family.is_part(child):
            parent = open_todos.pop((child.goal_id, child.parent), None)
            if parent:
                parents.append(parent)
    if not parents:
        return []
    for parent in parents:
        _mark_closing(draft, parent)
    for goal_id in sorted({parent.goal_id for parent in parents}):
        _close_finished(draft, goal_id)
    were_open = [todo for todo in added if not todo.closed]
    return [todo.todo_id for todo in were_open if draft.todo(todo.todo_id, todo.goal_id).closed]


def catch_up(draft: Draft, goal_id: str) -> None:
    """Close and reopen parents after a merge, a hand edit or a wait. Call it before handing out work."""
    parent_ids = set(draft.state.folder_stats(goal_id)["parents"])
    if parent_ids:
        todos = draft.state.todos(goal_id)
        closed_parent_ids = parent_ids - {todo.todo_id for todo in todos}
        for child in todos:
            if child.parent not in closed_parent_ids:
                continue
            # A child with waits or children of its own may be a follow-up, which outlives its parent.
            if not waits_for(child) and child.todo_id not in parent_ids:
                _reopen_ancestors(draft, child)
    _close_finished(draft, goal_id)


def follow_merged(draft: Draft, todos: list[tuple[Todo | None, Todo]]) -> None:
    """Close and reopen parents after a merge by plain git, given each todo before and after it."""
    for old, new in todos:
        _update_parent(draft, old, new)
    follow_children(draft)
    for goal_id in sorted({new.goal_id for _, new in todos}):
        _close_finished(draft, goal_id)


def move_children(draft: Draft, old: Todo, new: Todo) -> Todo:
    """Give a replacement the superseded todo's children, and its parent if the replacement needs one."""
    goal_id = old.goal_id
    ancestor_ids = [ancestor.todo_id for ancestor in _ancestors(draft, new)]
    if old.todo_id in ancestor_ids or (new.parent is None and old.parent != new.todo_id):
        new = draft.update(new, parent=old.parent)

    child_ids = family.closed_children(draft.state, goal_id).get(old.todo_id, [])
    if old.todo_id in draft.state.folder_stats(goal_id)["parents"]:
        child_ids += [todo.todo_id for todo in draft.state.todos(goal_id) if todo.parent == old.todo_id]
    for child_id in child_ids:
        draft.update(draft.todo(child_id, goal_id), parent=new.todo_id)
    if child_ids and new.closes_with_children is None:
        new = draft.update(new, closes_with_children=old.closes_with_children)
    return new


def has_own_work(goal: Goal, todo: Todo) -> bool:
    """Whether something is left to do or to check once the todo's children are finished."""
    if todo.closes_with_children is False or todo.role == "user" or todo.cadence:
        return True
    if todo.acceptance or todo.validators:
        return True
    if any(validator["action_kind"] == todo.action_kind for validator in goal.kind_validators):
        return True
    if _is_epic(todo):
        return False  # its description only describes its children
    return bool(todo.description and todo.description.strip())


def _is_epic(todo: Todo) -> bool:
    return (todo.action_kind or "").lower() == "epic"


def _may_release_a_parent(old: Todo, new: Todo) -> bool:
    return any(getattr(old, name) != getattr(new, name) for name in RELEASING_FIELDS)


def _readable_todo(state: State, goal_id: str, todo_id: str | None) -> Todo | None:
    """Like `State.todo`, but an unreadable file gives None, so that it does not fail an unrelated write."""
    if todo_id is None or state.status_of(goal_id, todo_id) is None:
        return None
    return state.todo(goal_id, todo_id)


def readable_goal(state: State, goal_id: str) -> Goal | None:
    """Like `State.goal`, but an unreadable file gives None."""
    goal = record_at(state.tree, layout.goal_path(goal_id))
    if isinstance(goal, Goal):
        return goal
    return None


def _ancestors(draft: Draft, todo: Todo) -> Iterator[Todo]:
    seen = {todo.todo_id}  # a hand edit can make a cycle
    parent = _readable_todo(draft.state, todo.goal_id, todo.parent)
    while parent and parent.todo_id not in seen:
        seen.add(parent.todo_id)
        yield parent
        parent = _readable_todo(draft.state, todo.goal_id, parent.parent)


def _waiting_parent_id(todo: Todo | None) -> str | None:
    if todo and family.is_pending_part(todo):
        return todo.parent
    return None


def _update_parent(draft: Draft, old: Todo | None, new: Todo) -> None:
    """Update the parent of a todo that has become an unfinished part of it, or has ceased to be one."""
    old_parent_id = _waiting_parent_id(old)
    new_parent_id = _waiting_parent_id(new)
    if new_parent_id and new_parent_id != old_parent_id:
        _reopen_ancestors(draft, new)
        if old is None or old.parent != new_parent_id:
            _note_new_child(draft, new.goal_id, new_parent_id)

    if old is None or old.closed or not family.is_part(old):
        return
    left_parent = old_parent_id not in (None, new_parent_id)
    if new.closed or left_parent:
        _mark_closing(draft, _readable_todo(draft.state, new.goal_id, old.parent))


def _note_new_child(draft: Draft, goal_id: str, parent_id: str) -> None:
    """Keep a parent from closing by itself if the new child may not be all of its work."""
    stored = _readable_todo(draft.base, goal_id, parent_id)
    parent = _readable_todo(draft.state, goal_id, parent_id)
    if stored is None or parent is None or stored.closed or parent.closed:
        return
    # What is left of a todo that an agent has begun is work, even after the agent releases it.
    begun = parent.claimed_by is not None and not _is_epic(parent)
    # An excluded agent must not finish the parent by giving it a child and finishing that.
    added_by_excluded_agent = draft.actor.agent_id in parent.excluded_agents
    if begun or added_by_excluded_agent:
        draft.update(parent, closes_with_children=False)


def _mark_closing(draft: Draft, parent: Todo | None) -> None:
    """Mark an open parent to close with its children, unless it has work of its own."""
    if parent is None or parent.closed:
        return
    goal = readable_goal(draft.state, parent.goal_id)
    if goal and not has_own_work(goal, parent):
        draft.update(parent, closes_with_children=True)


def _reopen_ancestors(draft: Draft, child: Todo) -> None:
    """Going up from a pending part, reopen each parent that closed with its children."""
    for parent in _ancestors(draft, child):
        if not (family.is_pending_part(child) and parent.closed and parent.closes_with_children):
            return
        child = draft.update(parent, status="open", reopened_at=draft.time, **dict.fromkeys(CLOSING_FIELDS))


def _close_finished(draft: Draft, goal_id: str) -> None:
    """Close each parent that has no work of its own, and that nothing holds any more."""
    if not _has_closing_parent(draft, goal_id):
        return
    goal = readable_goal(draft.state, goal_id)
    if goal is None or draft.state.folder_stats(goal_id)["unreadable"]:
        return  # an unreadable file could be a child, or a gate
    # A parent that closes may be another's dependency, so sweep until none does.
    while _Sweep(draft, goal).run():
        pass


def _has_closing_parent(draft: Draft, goal_id: str) -> bool:
    """A quick test that spares most goals the sweep."""
    for record in draft.changes.values():
        if isinstance(record, Todo) and record.closes_with_children and not record.closed:
            return True
    return draft.base.folder_stats(goal_id)["closing_parent_count"] > 0


class _Sweep:
    """One pass that closes a goal's finished parents, going upward from each that closes."""

    def __init__(self, draft: Draft, goal: Goal) -> None:
        self.draft = draft
        self.goal = goal
        self.eligibility = Eligibility(draft, goal)
        self.family = self.eligibility.family
        self.awaited = dict(self.family.awaited)

    @cached_property
    def closed_children(self) -> dict[str, list[str]]:
        return family.closed_children(self.draft.state, self.goal.goal_id)

    def run(self) -> bool:
        """Return whether any parent closed."""
        candidates = sorted(self.family.outline["closing_parents"])
        closed_any = False
        while candidates:
            parent_id = candidates.pop()
            if self.awaited.get(parent_id):
                continue
            parent = self._todo(parent_id)
            if not self._is_finished(parent) or not self._close(parent):
                continue
            closed_any = True
            grandparent_id = parent.parent
            if grandparent_id in self.awaited and family.is_part(parent):
                self.awaited[grandparent_id] = [
                    part_id for part_id in self.awaited[grandparent_id] if part_id != parent_id
                ]
                self.closed_children.setdefault(grandparent_id, []).append(parent_id)
                _mark_closing(self.draft, self._todo(grandparent_id))
                candidates.append(grandparent_id)
        return closed_any

    def _todo(self, todo_id: str) -> Todo:
        return self.draft.todo(todo_id, self.goal.goal_id)

    def _is_finished(self, parent: Todo) -> bool:
        """Whether a parent that waits for no child is free to close."""
        if parent.closed or has_own_work(self.goal, parent):
            return False
        lease = self.eligibility.leases.get(parent.todo_id)
        if lease and lease.live(self.draft.lease_time):
            return False
        if parent.claimed_by and not _is_epic(parent):
            return False  # its claimer says when it is done
        hold = self.eligibility.gate_hold(parent, parent.claimed_by) or self.eligibility.waiting_hold(parent)
        return hold is None

    def _close(self, parent: Todo) -> bool:
        """Close a parent as done if any part is, or as cancelled if all were. Return whether it closed."""
        children = map(self._todo, self.closed_children.get(parent.todo_id, ()))
        parts = [child for child in children if family.is_part(child)]
        done_parts = [part for part in parts if part.status == "done"]
        if done_parts:
            status = "done"
            values = {
                "evidence": "Its children are finished.",
                "last_landed_part": self._last_landed(done_parts),
            }
        elif parts and not parent.awaiting_validation and not self._has_open_child(parent):
            status = "cancelled"
            values = {"reason": "Its children were cancelled."}
        else:
            self.draft.update(parent, closes_with_children=None)
            return False
        ownership.close(self.draft, parent, status, closes_with_children=True, **values)
        return True

    def _has_open_child(self, parent: Todo) -> bool:
        # This sweep may have closed a child since the family was loaded.
        children = self.family.children.get(parent.todo_id, ())
        return any(not self._todo(child.todo_id).closed for child in children)

    def _last_landed(self, done_parts: list[Todo]) -> str | None:
        """The id of the part that landed last. Its commit holds the others' work too."""
        landed = []
        for part in done_parts:
            # A part that closed with children of its own has no commit, and names the one that has.
            source = _readable_todo(self.draft.state, self.goal.goal_id, part.last_landed_part) or part
            if source.commit:
                landed.append(source)
        if not landed:
            return None
        return max(landed, key=lambda part: part.closed_at or "").todo_id
